"""Runs in a guest: Keepalived's LVS, from the image's templates, before three real nodes.

    lvs_lab.py up                    makes a network namespace for each host, and starts the nodes
    lvs_lab.py spread MODE BALANCE   prints where clients land, also while node1 is drained or dead
    lvs_lab.py move                  prints what becomes of a connection when its balancer goes
"""

import ctypes
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import jinja2

ROLES = Path("/usr/share/warren-ansible/roles")
NETWORK = "198.51.100"
VIP = f"{NETWORK}.100"
NODES = [{"name": f"node{n}", "address": f"{NETWORK}.2{n}", "weight": 10 * n} for n in (1, 2, 3)]
BALANCERS = [{"name": f"lb{n}", "address": f"{NETWORK}.1{n}", "priority": 200 - n} for n in (1, 2)]
CLIENTS = [f"{NETWORK}.{n}" for n in range(130, 190)]
PATIENCE_S = 180


def shell(script, host=None):
    prefix = ["nsenter", f"--net=/run/netns/{host}"] if host else []
    return subprocess.run([*prefix, "sh", "-ec", script], check=True, stdout=subprocess.PIPE,
                          text=True).stdout


def wait_until(probe, what):
    deadline = time.monotonic() + PATIENCE_S
    while not probe():
        if time.monotonic() > deadline:
            sys.exit(f"waited for {what}: {shell('ipvsadm -Ln; journalctl -n 40', 'lb1')}")
        time.sleep(0.5)


def start(host, unit, command):
    shell(f"systemd-run --quiet --collect --unit {unit} -p NetworkNamespacePath=/run/netns/{host} "
          f"-E WARREN_DATA_DIR=/var/tmp/{host} -E WARREN_CONFIG_FILE=/run/lab.conf {command}")


def start_node(name):
    start(name, name, f"-p Type=notify -E WARREN_NODENAME=warren@{name} warren-server")


def up():
    Path("/run/lab.conf").write_text(
        "listeners.tcp.default = 0.0.0.0:5672\nloopback_users = none\nhandshake_timeout = 120000\n")
    shell("modprobe -a ip_vs ipip; ip netns add switch; ip -n switch link add br0 up type bridge")
    for host in [*NODES, *BALANCERS, {"name": "client", "address": f"{NETWORK}.2"}]:
        name = host["name"]
        shell(f"ip netns add {name}; ip -n switch link add {name} master br0 up type veth "
              f"peer name eth0 netns {name}")
        # Strict filtering, which lvs-node.sh must relax for a tunnel.
        shell(f"ip link set lo up; ip address add {host['address']}/24 dev eth0; "
              "ip link set eth0 up; echo 1 > /proc/sys/net/ipv4/conf/all/rp_filter", name)
    batch = "".join(f"address add {address}/24 dev eth0\n" for address in CLIENTS)
    subprocess.run(["ip", "-n", "client", "-batch", "-"], input=batch, text=True, check=True)
    for node in NODES:
        start_node(node["name"])
        start(node["name"], f"{node['name']}-agent",
              f"warren-lbagent --http-listen {node['address']}:5691 --slow-start-ms 0 "
              "--interval-ms 2000")


def weights(host="lb1"):
    rows = [line.split() for line in shell("cat /proc/net/ip_vs", host).splitlines()]
    found = {row[1][:8]: int(row[3]) for row in rows if row[0] == "->" and row[3].isdigit()}
    return [found.get(socket.inet_aton(node["address"]).hex().upper(), 0) for node in NODES]


def holds_vip(host):
    return VIP in shell("ip -4 address", host)


def start_balancers(balancers, mode, balance):
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ROLES / "warren_keepalived/templates"), trim_blocks=True,
        undefined=jinja2.StrictUndefined)
    variables = json.loads((ROLES / "warren/defaults/main/10-appliance.json").read_text()) | {
        "warren_balancer": "lvs", "warren_lvs_mode": mode, "warren_balance": balance,
        "warren_vip": VIP, "warren_nodes": NODES, "warren_balancers": balancers,
        # Emulation is slow: one port's probes are load enough, and advertisements come late.
        "warren_amqps_port": 0, "warren_management_port": 0, "warren_management_tls_port": 0,
        "warren_vrrp_interval_s": 1}
    for node in NODES:
        shell(f"ip address flush to {VIP}; ip link set tunl0 down\n"
              + templates.get_template("lvs-node.sh.j2").render(variables), node["name"])
    for name in (balancer["name"] for balancer in balancers):
        Path(f"/run/{name}.conf").write_text(
            templates.get_template("keepalived.conf.j2").render(variables, inventory_hostname=name))
        start(name, name,
              f"keepalived --dont-fork --use-file /run/{name}.conf --pid /run/{name}.pid "
              f"--vrrp_pid /run/{name}-vrrp.pid --checkers_pid /run/{name}-check.pid")
        wait_until(lambda: holds_vip("lb1") and all(weights(name)), f"{name} to serve")


def connect(source):
    return socket.create_connection((VIP, 5672), 30, (source, 0))


def greet(connection):
    connection.sendall(b"AMQP\0\0\x09\x01")
    return connection.recv(11, socket.MSG_WAITALL)[7:] == b"\0\x0a\0\x0a"


def place_clients():
    """For each client, the node that greets it and sees its own address."""
    connections = [connect(source) for source in CLIENTS]
    assert all(map(greet, connections))
    seen = {peer: node["name"] for node in NODES
            for peer in shell(f"ss -Htn state established src {VIP}", node["name"]).split()[3::4]}
    places = [seen["%s:%d" % connection.getsockname()] for connection in connections]
    for connection in connections:
        connection.close()
    return places


def spread(mode, balance):
    start_balancers(BALANCERS[:1], mode, balance)
    if balance == "weighted-round-robin":
        wait_until(lambda: min(weights()) > 1, "the agents' weights")
    found = {"table": shell("ipvsadm --save -n", "lb1"), "weights": weights(),
             "first": place_clients(), "second": place_clients()}
    # The nodes are no cluster, so a client with several connections needs them on one node.
    if balance == "source-hash":
        shell(f"AMQP_URL=amqp://guest:guest@{VIP} warren-perf durable-sync --rounds 1 "
              "--seconds 0.5 --warm-up 0 --timeout 60")

    control = "WARREN_DATA_DIR=/var/tmp/node1 WARREN_NODENAME=warren@node1 warrenctl"
    shell(f"{control} drain" if mode == "DR" else "systemctl kill --signal KILL node1")
    wait_until(lambda: weights()[0] == 0 and all(weights()[1:]), "node1 to leave")
    found["without node1"] = place_clients()
    if mode == "DR":
        shell(f"{control} revive")
    else:
        start_node("node1")
    wait_until(lambda: all(weights()), "node1 to return")
    return found


def move():
    start_balancers(BALANCERS, "DR", "round-robin")
    with connect(CLIENTS[0]) as connection:
        port = f":{connection.getsockname()[1]} "
        # The kernel tells the standby of a connection once it has carried a few packets.
        for byte in b"AMQP\0\0\x09":
            connection.sendall(bytes([byte]))
            time.sleep(0.3)
        wait_until(lambda: port in shell("ipvsadm -Lnc", "lb2"), "the standby to learn of it")
        shell("ip link set lb1 down", "switch")
        try:
            wait_until(lambda: holds_vip("lb2"), "the VIP to move")
            connection.sendall(b"\x01")
            return {"greeted": connection.recv(1) == b"\x01", "new": place_clients()}
        finally:
            shell("ip link set lb1 up", "switch")


def as_client(experiment, *arguments):
    # Python has os.setns only from 3.12.
    assert ctypes.CDLL(None).setns(os.open("/run/netns/client", os.O_RDONLY), 0) == 0
    try:
        print(json.dumps(experiment(*arguments)))
    finally:
        shell("systemctl stop 'lb[12].service'")


if __name__ == "__main__":
    if sys.argv[1] == "up":
        up()
    else:
        as_client({"spread": spread, "move": move}[sys.argv[1]], *sys.argv[2:])
