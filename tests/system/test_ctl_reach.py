"""How warrenctl finds a node, and what it makes of a node that misbehaves."""

import contextlib
import http.server
import json
import os
import signal
import subprocess
import threading

import pytest

from support.brokers import LOOPBACK, BrokerError, Warren, free_port
from support.certificates import Authority
from support.ctl import Ctl
from support.node import is_sanitized

pytestmark = pytest.mark.warren_only(reason="rabbitmqctl reaches a node through Erlang")


def name_of(ctl, *options):
    return ctl.json(*options, "status")["name"]


def test_name_chooses_among_the_users_nodes(start_broker):
    first, second = (Ctl.of(start_broker()) for _ in range(2))
    assert name_of(first) == name_of(first, "-n", "rabbit") == first.node
    assert name_of(first, "-n", second.node) == second.node
    assert name_of(first, "-n", second.node.split("@")[0]) == second.node
    assert name_of(first.with_variables(WARREN_DATA_DIR=None)) == first.node
    assert name_of(first.with_variables(WARREN_NODENAME=None), "-n", first.node) == first.node
    assert "--username" in first.fails(69, "-n", first.node.replace("localhost", "far"), "status")

    rabbit = start_broker(env={"WARREN_NODENAME": "rabbit@localhost"})
    assert name_of(first, "-n", "rabbit") == "rabbit@localhost"
    rabbit.kill()
    rabbit.env["WARREN_NODENAME"] = "heir@localhost"
    rabbit.start()
    assert name_of(first, "-n", "rabbit") == first.node


def test_failed_start_of_a_namesake_leaves_the_name_to_the_running_node(start_broker):
    running = start_broker()
    ctl = Ctl.of(running).with_variables(WARREN_DATA_DIR=None)
    with pytest.raises(BrokerError, match="in use"):
        start_broker({"listeners.tcp.default": f"{LOOPBACK}:{running.port}"},
                     env={"WARREN_NODENAME": ctl.node})
    assert name_of(ctl) == ctl.node


def test_long_path_and_proxy_variables_are_no_obstacle(tmp_path):
    with Warren(tmp_path / ("deep" * 40)) as broker:
        proxy = f"http://{LOOPBACK}:{free_port()}"
        ctl = Ctl.of(broker).with_variables(http_proxy=proxy, ALL_PROXY=proxy, no_proxy=None)
        assert ctl.rows("list_vhosts") == [["/"]]
        assert ctl.rows("--url", broker.management_url, "--username", "guest",
                        "--password", "guest", "list_vhosts") == [["/"]]


def test_frozen_node_times_out(start_broker):
    broker = start_broker()
    os.kill(broker.pid, signal.SIGSTOP)
    try:
        assert "timed out" in Ctl.of(broker).fails(75, "-t", 1, "list_queues")
    finally:
        os.kill(broker.pid, signal.SIGCONT)


def test_remote_user_has_the_rights_of_the_api(ctl, shared_broker, make_user, vhost):
    def as_user(user):
        return Ctl(env={"WARRENCTL_USERNAME": user.name, "WARRENCTL_PASSWORD": user.password})

    where = ("-n", ctl.node, "--port", shared_broker.management_port)
    administrator, member = as_user(make_user("administrator")), make_user("management", vhost)
    assert name_of(administrator, *where) == ctl.node
    for command in ("stop", "stop_app"):
        assert "control socket" in administrator.fails(69, *where, command)
    assert "refused the login" in administrator.fails(
        69, *where, "--password", "wrong", "await_startup")
    assert f"is '{ctl.node}'" in administrator.fails(69, *where, "-n", "other@localhost", "status")

    assert as_user(member).rows(*where, "list_vhosts") == [[vhost]]
    assert "administrator" in as_user(member).fails(69, *where, "list_users")


def test_https_is_verified(start_broker, tmp_path):
    authority, port = Authority(tmp_path), free_port()
    identity = authority.issue(names="DNS:localhost")
    start_broker({"management.ssl.port": port, "management.ssl.ip": LOOPBACK,
                  "management.ssl.certfile": identity.certfile,
                  "management.ssl.keyfile": identity.keyfile})
    ctl = Ctl(env={"WARRENCTL_URL": f"https://guest:guest@localhost:{port}/"})
    trusting = ctl.with_variables(WARRENCTL_CA_FILE=str(authority.certfile))
    assert trusting.rows("list_vhosts") == [["/"]]
    assert "certificate" in ctl.fails(69, "list_vhosts")
    assert "certificate" in trusting.fails(69, "--url", f"https://{LOOPBACK}:{port}", "list_vhosts")


@contextlib.contextmanager
def node_answering(body):
    """Returns a Ctl for a mock whose every listing is this body."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}" if "overview" in self.path else body)

    with http.server.HTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield Ctl(env={"WARRENCTL_URL": f"http://{LOOPBACK}:{server.server_port}"})
        finally:
            server.shutdown()


@pytest.mark.parametrize("body, words", [
    (b'[{"name":"a"},{"name":"b', "breaks off"),
    (b"<html>", "not a JSON array"),
    (b'[{"name":}]', "not JSON"),
    (b'[{"name":' + b"[" * 5000 + b"]" * 5000 + b"}]", "not JSON"),
], ids=["cut", "html", "malformed", "deep"])
def test_broken_listing_fails_and_is_not_valid_json(body, words):
    with node_answering(body) as ctl:
        done = ctl.run("list_queues", "--formatter", "json")
    assert done.returncode == 69
    assert words in json.loads(done.stderr)["message"]
    assert not done.stdout.rstrip().endswith("]")


@pytest.mark.parametrize("formatter", ["json", "pretty_table"])
def test_long_listing_needs_no_more_memory_than_a_short_one(formatter):
    """The output fills its pipe, so the process is still there to be measured near its end."""
    def peak_kib(count):
        rows = [{"name": f'{number}]}}\\"' + "x" * 100, "messages": 1} for number in range(count)]
        with node_answering(json.dumps(rows).encode()) as ctl, subprocess.Popen(
            ctl.command("list_queues", "--formatter", formatter), env=ctl.env,
            stdout=subprocess.PIPE,
        ) as process:
            lines = [process.stdout.readline() for _ in range(count - 2000)]
            with open(f"/proc/{process.pid}/status") as status:
                peak = int(status.read().split("VmHWM:")[1].split()[0])
            lines += process.stdout.readlines()
        assert process.returncode == 0
        assert sum(b"xxx" in line for line in lines) == count
        return peak

    short, long = peak_kib(3000), peak_kib(10_000 if is_sanitized() else 100_000)
    assert is_sanitized() or long < short + 2048
