"""Where connections through the VIP land, as the nodes' own kernels count them."""

import collections
import contextlib
import dataclasses
import http.client
import json
import re
import ssl
import subprocess
import threading
from pathlib import Path

import pytest

from lab_driver import NODES
from support.client import Connection
from support.waiting import wait_until
from warren_lab.topology import SUBNET, VIP, find_host

pytestmark = pytest.mark.long

PORTS = {"amqp": 5672, "amqps": 5671, "management": 15672}
WEIGHTS = {node: find_host(node).weight for node in NODES}
COUNT = 336  # whole rounds, with weights and without
SOURCES = [f"{SUBNET}.{number}" for number in range(150, 210)]
ESTABLISHED = "01"


class Clients(contextlib.ExitStack):
    """Connections from the client host, which last until the end of the block."""

    def __init__(self, lab):
        super().__init__()
        self.lab = lab
        self.endpoint = lab.endpoint()
        self.tls = ssl.create_default_context(cafile=lab.directory / "certificate.pem")

    def open(self, service="amqp", source=None):
        """Returns once a node has answered."""
        with self.lab.on("client"):
            if service == "management":
                peer = http.client.HTTPConnection(VIP, PORTS[service], 20, source and (source, 0))
                self.callback(peer.close)
                peer.request("GET", "/api/health/checks/is-in-service")
                assert json.load(peer.getresponse())["status"] == "ok"
                return peer
            endpoint = dataclasses.replace(self.endpoint, port=PORTS[service])
            connection = self.enter_context(Connection(endpoint, source))
        return (connection.start_tls(self.tls) if service == "amqps" else connection).handshake()


def counts(lab, service="amqp"):
    """Of each node, the established connections from other hosts."""
    def count(node):
        with lab.on(node):
            rows = [line.split() for name in ("tcp", "tcp6")
                    for line in Path(f"/proc/thread-self/net/{name}").read_text().splitlines()]
        return sum(local.endswith(f":{PORTS[service]:04X}") and state == ESTABLISHED and
                   local[:-5] != remote[:-5] for _, local, remote, state, *_ in rows)

    return {node: count(node) for node in NODES}


def ask_haproxy(lab, balancer, command):
    return subprocess.run(["socat", "-", "UNIX-CONNECT:haproxy.sock"], input=f"{command}\n",
                          cwd=lab.directory / balancer, capture_output=True, text=True).stdout


def weights(lab, service="amqp"):
    """As the balancer with the VIP uses them now."""
    answer = ask_haproxy(lab, lab.active_balancer(),
                         "; ".join(f"get weight {service}/{node}" for node in NODES))
    return dict(zip(NODES, map(int, re.findall(r"(?m)^(\d+) ", answer))))


def sessions(lab, service):
    """The source address and node of each connection, oldest first."""
    found = re.findall(rf"src=([\d.]+):(\d+) fe={service} be=\S+ srv=(\S+)",
                       ask_haproxy(lab, lab.active_balancer(), "show sess"))
    return [(source, node) for source, _, node in found]


def spread(lab, service="amqp", count=COUNT):
    """Opens connections, and returns how many each node has, and in which order they got them."""
    wait_until(lambda: not any(counts(lab, service).values()), "earlier connections to end")
    with Clients(lab) as clients:
        for _ in range(count):
            clients.open(service)
        counted = counts(lab, service)
        assert sum(counted.values()) == count
        return counted, [node for _, node in sessions(lab, service)]


def placement(lab, service):
    wait_until(lambda: not sessions(lab, service), "earlier connections to end")
    with Clients(lab) as clients:
        for source in SOURCES * 2:
            clients.open(service, source)
        pairs = set(sessions(lab, service))
    assert len(pairs) == len(SOURCES), "a client's connections went to different nodes"
    return dict(pairs)


@pytest.fixture
def lab(lab):
    yield lab
    lab.run("balance", "round-robin")


@pytest.fixture
def show(capsys):
    def show(*words):
        with capsys.disabled():
            print("\n", *words, end="")

    return show


@pytest.mark.parametrize("algorithm, tolerance", [
    ("round-robin", 0), ("weighted-round-robin", 15), ("random", 50), ("weighted-random", 50)])
def test_connections_follow_the_algorithm(lab, show, algorithm, tolerance):
    lab.run("balance", algorithm)
    shares = WEIGHTS if algorithm.startswith("weighted") else dict.fromkeys(NODES, 100)
    for service in PORTS:
        wait_until(lambda: weights(lab, service) == shares, "idle nodes' full weights")
        counted, order = spread(lab, service)
        show(algorithm, service, counted)
        for node in NODES:
            assert abs(counted[node] - COUNT * shares[node] / sum(shares.values())) <= tolerance
        if algorithm.endswith("random"):
            assert ("node2", "node2") in zip(order, order[1:]), "that was no draw, but a rota"


def test_source_hash_moves_only_a_failed_nodes_clients(lab, show):
    lab.run("exec", "client", "sh", "-ec",
            "; ".join(f"ip address replace {source}/24 dev eth0" for source in SOURCES))
    lab.run("balance", "source-hash")
    before = placement(lab, "amqp")
    show("source-hash", dict(collections.Counter(before.values())))
    assert set(before.values()) == set(NODES)
    assert placement(lab, "amqps") == placement(lab, "management") == before

    with Clients(lab) as clients:
        held = {source: clients.open("amqp", source) for source in SOURCES}
        assert counts(lab) == collections.Counter(before.values())
        lab.run("kill", "node2", "warren-server")
        lab.wait_until_balancers_see("node2", "DOWN")
        for source, connection in held.items():
            if before[source] != "node2":
                connection.channel()
    for service in PORTS:
        after = placement(lab, service)
        moved = {source for source in SOURCES if after[source] != before[source]}
        assert moved == {source for source in SOURCES if before[source] == "node2"}

    lab.run("start", "node2")
    lab.run("kill", lab.active_balancer())
    wait_until(lambda: lab.hosts_with("holds the VIP"), "the other balancer")
    assert placement(lab, "amqp") == before


def test_load_shifts_away_from_a_strained_node_and_back(lab, show):
    def set_watermark(*words):
        lab.run("exec", "node3", "warrenctl", "set_vm_memory_high_watermark", *words)

    lab.run("balance", "weighted-round-robin")
    vitals = lab.run("exec", "node3", "sh", "-c", 'cd "$WARREN_DATA_DIR" && curl -q --silent '
                     "--unix-socket control.sock http://localhost/api/node/vitals")
    set_watermark("absolute", str(int(json.loads(vitals)["mem_used"] * 1.08)))
    try:
        wait_until(lambda: weights(lab)["node3"] <= 50, "the strained node to lose weight", 40)
        counted, _ = spread(lab, count=100)
    finally:
        set_watermark("0.4")
    show("node3 short of memory", counted)
    assert 0 < counted["node3"] < 30  # of the 57 that it gets otherwise
    wait_until(lambda: weights(lab) == WEIGHTS, "its weight to return", 40)


def test_drained_node_gets_no_clients_until_it_is_revived(lab):
    lab.run("exec", "node1", "warrenctl", "drain")
    try:
        lab.wait_until_balancers_see("node1", "DRAIN")
        assert spread(lab, count=30)[0] == {"node1": 0, "node2": 15, "node3": 15}
    finally:
        lab.run("exec", "node1", "warrenctl", "revive")
    lab.wait_until_balancers_see("node1", "UP")
    assert spread(lab, count=30)[0] == dict.fromkeys(NODES, 10)


def test_alarm_on_every_node_still_lets_a_consumer_in(lab):
    def set_watermarks(share):
        for node in NODES:
            lab.run("exec", node, "warrenctl", "set_vm_memory_high_watermark", share)

    lab.run("balance", "weighted-round-robin")
    with Clients(lab) as clients:
        channel = clients.open().channel()
        queue = channel.declare_durable("alarmed")
        channel.publish_confirmed(queue, ["waits"])
        set_watermarks("0")
        try:
            least = {node: weight // 10 for node, weight in WEIGHTS.items()}
            wait_until(lambda: weights(lab) == least, "the least weights", 40)
            assert clients.open().channel().take(queue, no_ack=True).body == b"waits"
        finally:
            set_watermarks("0.4")


def test_reloads_drop_nothing(lab, show):
    holder = lab.active_balancer()
    outcomes, has_finished = [], threading.Event()

    def connect_again_and_again(clients):
        while not has_finished.wait(0.005):
            try:
                clients.open().close()
                outcomes.append(None)
            except Exception as failure:
                outcomes.append(failure)

    with Clients(lab) as clients, Clients(lab) as passers_by:
        held = []
        thread = threading.Thread(target=connect_again_and_again, args=[passers_by])
        thread.start()
        try:
            for algorithm in ("weighted-random", "source-hash", "random", "round-robin"):
                held += [clients.open(service) for service in ("amqp", "amqps") * 3]
                lab.run("balance", algorithm)
        finally:
            has_finished.set()
            thread.join()
        for connection in held:
            connection.channel()
    show(len(outcomes), "connections during four reloads")
    assert outcomes and not any(outcomes)
    assert lab.active_balancer() == holder
