"""warren-lbagent: its verdict on a node, as HAProxy's agent check and HTTP checks hear it."""

import contextlib
import dataclasses
import http.client
import os
import re
import select
import signal
import socket
import subprocess
import time

import pytest

from support.brokers import LOOPBACK, SANITIZER_REPORT, Endpoint, Warren, free_port
from support.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.warren_only(reason="the agent is a part of warren")

PROGRAM = Warren.program("warren-lbagent")
INTERVAL_S = 0.02
VERDICT = re.compile(r"(up|down) ready 100% #[ -~]+\n")
JUNK = [
    b"\x00\xff" * 100,
    b"\r\n\r\n",
    b"GET\r\n\r\n",
    b"GET /%00%ff HTTP/9.9\r\n\r\n",
    b"GET /ready HTTP/1.1\r\nX: " + b"x" * 1_000_000,
    b"POST /ready HTTP/1.1\r\nHost: x\r\nContent-Length: 99999999999999999999999\r\n\r\n",
]


class Agent:
    """Probes often, but unless told otherwise is too patient to mind a busy machine."""

    def __init__(self, log_file, url, *options, misses=500):
        self.log_file = log_file
        self.agent_port, self.http_port = free_port(), free_port()
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [PROGRAM, f"--agent-listen={LOOPBACK}:{self.agent_port}",
                 f"--http-listen={LOOPBACK}:{self.http_port}",
                 f"--interval-ms={INTERVAL_S * 1000:.0f}", f"--misses={misses}", *options],
                env={**os.environ, "WARREN_LBAGENT_URL": url}, stdout=log, stderr=log)

    def stop(self):
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()
        assert status == 0 and not SANITIZER_REPORT.search(self.log()), self.log()

    def log(self):
        return self.log_file.read_text()

    def changes(self):
        return re.findall(r"the node is (up|down)", self.log())

    def ask(self):
        with dial(self.agent_port) as peer:
            return read_to_end(peer).decode()

    def get(self, path):
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self.http_port)) as peer:
            peer.request("GET", path)
            response = peer.getresponse()
            return response.status, response.read().decode()

    def wait_for(self, word):
        """Returns the reason, having checked that every kind of check agrees."""
        wait_until(lambda: self.ask().startswith(word), f"the agent to say {word}")
        line = self.ask()
        assert VERDICT.fullmatch(line) and line.startswith(word)
        for path in ("/ready", "/health"):
            assert self.get(path)[0] == (200 if word == "up" else 503)
        return line.partition("#")[2]


def dial(port):
    return socket.create_connection((LOOPBACK, port), PATIENCE_S)


def read_to_end(peer):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while chunk := peer.recv(4096):
            received += chunk
    return received


def relay(agent, node, probes):
    """Passes bytes both ways until that many probes have come back."""
    while probes > 0:
        source = select.select([agent, node], [], [], PATIENCE_S)[0][0]
        data = source.recv(4096)
        assert data
        (node if source is agent else agent).sendall(data)
        probes -= source is node and b"probe" in data


def run_agent(*options, url="amqp://127.0.0.1:1"):
    return subprocess.run([PROGRAM, *options], env={**os.environ, "WARREN_LBAGENT_URL": url},
                          capture_output=True, text=True, timeout=PATIENCE_S)


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.fixture
def start_agent(tmp_path, unique):
    with contextlib.ExitStack() as cleanup:
        def start(url, *options, **settings):
            agent = Agent(tmp_path / f"{unique()}.log", url, *options, **settings)
            cleanup.callback(agent.stop)
            wait_until(lambda: " probes " in agent.log(), f"the agent; see {agent.log_file}")
            return agent

        yield start


@pytest.fixture
def agent(endpoint, start_agent):
    """An agent whose node is up."""
    agent = start_agent(endpoint.url)
    agent.wait_for("up")
    return agent


@pytest.fixture
def mute_node():
    """Takes connections and says nothing."""
    with socket.create_server((LOOPBACK, 0)) as listener:
        listener.settimeout(PATIENCE_S)
        yield listener


def url_of(listener):
    return Endpoint(*listener.getsockname()).url


def test_healthy_node_is_up(agent):
    assert agent.ask() == "up ready 100% #messages pass\n"
    assert agent.get("/ready?from=lb1") == (200, "messages pass\n")


def test_request_without_headers_is_answered_as_haproxy_sends_it(agent):
    with dial(agent.http_port) as peer:
        peer.sendall(b"GET /ready HTTP/1.0\r\n\r\n")
        assert re.match(rb"HTTP/1\.[01] 200 ", read_to_end(peer))


def test_other_paths_are_not_found(agent):
    assert [agent.get(path)[0] for path in ("/", "/ready/", "/readyz")] == [404] * 3


def test_verdict_follows_a_node_that_starts_stops_and_crashes(make_broker, start_agent):
    broker = make_broker()
    agent = start_agent(broker.url)
    assert "Connection refused" in agent.wait_for("down")
    assert "Connection refused" in agent.get("/ready")[1]
    for end in (broker.stop, broker.kill):
        broker.start()
        agent.wait_for("up")
        end()
        agent.wait_for("down")
    assert agent.changes() == ["down", "up", "down", "up", "down"]


def test_frozen_node_is_down_until_it_thaws(start_broker, start_agent):
    broker = start_broker()
    agent = start_agent(broker.url, misses=50)
    agent.wait_for("up")
    with frozen(broker.pid):
        agent.wait_for("down")
    agent.wait_for("up")
    assert "no probe came back for 1 s" in agent.log()


def test_slow_probes_do_not_take_the_node_down(start_broker, start_agent):
    broker = start_broker()
    agent = start_agent(broker.url)
    agent.wait_for("up")
    with frozen(broker.pid):
        time.sleep(10 * INTERVAL_S)
        agent.wait_for("up")
    assert agent.changes() == ["up"]


def test_pause_of_the_agent_is_not_held_against_the_node(endpoint, start_agent):
    agent = start_agent(endpoint.url, misses=50)
    agent.wait_for("up")
    with frozen(agent.process.pid):
        time.sleep(60 * INTERVAL_S)
    agent.wait_for("up")
    assert agent.changes() == ["up"]


def test_lost_connection_is_replaced_without_a_verdict_of_down(endpoint, start_agent, mute_node):
    agent = start_agent(dataclasses.replace(endpoint, port=mute_node.getsockname()[1]).url)
    for _ in range(2):
        with mute_node.accept()[0] as near, dial(endpoint.port) as far:
            relay(near, far, probes=3)
        assert agent.changes() == ["up"]


def test_agent_check_is_silent_until_the_first_verdict(start_agent, mute_node):
    agent = start_agent(url_of(mute_node))
    assert agent.ask() == ""
    assert agent.get("/ready") == (503, "the first probe has not finished\n")


def test_open_port_is_not_enough(start_agent, mute_node):
    assert "connection.start" in start_agent(url_of(mute_node), misses=5).wait_for("down")


def test_wrong_password_is_down_and_seldom_retried(start_broker, start_agent):
    broker = start_broker()
    agent = start_agent(dataclasses.replace(broker.endpoint, password="s3cret").url)
    assert "ACCESS_REFUSED" in agent.wait_for("down")
    time.sleep(20 * INTERVAL_S)
    assert broker.log().count("ACCESS_REFUSED") <= 1
    assert "s3cret" not in agent.log() + agent.ask()


def test_probes_and_checks_leave_nothing_in_the_logs(start_broker, start_agent):
    broker = start_broker()
    agent = start_agent(broker.url)
    agent.wait_for("up")
    logs = broker.log(), agent.log()
    for _ in range(50):
        agent.wait_for("up")
        time.sleep(INTERVAL_S)
    assert (broker.log(), agent.log()) == logs


def test_url_may_come_from_a_file(endpoint, start_agent, tmp_path):
    (tmp_path / "url").write_text(endpoint.url + "\n")
    start_agent("ignored", f"--url-file={tmp_path}/url").wait_for("up")


def test_proxy_header_admits_an_agent_at_a_balancers_address(start_broker, start_agent):
    broker = start_broker({"proxy_protocol.trusted.1": LOOPBACK,
                           "default_user": "agent", "default_pass": "agent"})
    start_agent(broker.url, "--proxy-header").wait_for("up")
    start_agent(broker.url).wait_for("down")


def test_junk_harms_nobody(agent):
    for port in (agent.agent_port, agent.http_port):
        for junk in JUNK:
            with dial(port) as peer:
                with contextlib.suppress(ConnectionError):
                    peer.sendall(junk)
                agent.wait_for("up")
    assert agent.changes() == ["up"]


def test_clients_that_never_finish_are_dropped(agent):
    def is_dropped(peer):
        try:
            peer.sendall(b"x")
        except OSError:
            return True
        time.sleep(0.1)
        return False

    with dial(agent.agent_port) as agent_peer, dial(agent.http_port) as http_peer:
        http_peer.sendall(b"GET /")
        wait_until(lambda: all([is_dropped(agent_peer), is_dropped(http_peer)]), "a hang-up")


def test_crowd_of_idle_clients_does_not_keep_a_check_out(agent):
    with contextlib.ExitStack() as cleanup:
        crowd = [cleanup.enter_context(dial(agent.http_port)) for _ in range(400)]
        agent.wait_for("up")
        crowd[0].setblocking(False)
        assert crowd[0].recv(1) == b""


def test_help_and_version():
    assert "--agent-listen" in run_agent("--help").stdout
    assert re.fullmatch(r"warren-lbagent [\d.]+\n", run_agent("--version").stdout)


@pytest.mark.parametrize("option, complaint", [
    ("--nonsense", "--nonsense"),
    ("--misses=1", "--misses"),
    ("--interval-ms=soon", "--interval-ms"),
    ("--http-listen=127.0.0.1:0", "--http-listen"),
    ("--url-file=/nonexistent", "/nonexistent"),
    ("amqp://user:s3cret@127.0.0.1", "WARREN_LBAGENT_URL"),
])
def test_bad_option_is_named(option, complaint):
    result = run_agent(option)
    assert result.returncode == 2 and complaint in result.stderr
    assert "s3cret" not in result.stderr


def test_bad_url_is_refused_without_quoting_it():
    result = run_agent(url="http://user:s3cret@127.0.0.1")
    assert result.returncode == 2 and "WARREN_LBAGENT_URL" in result.stderr
    assert "s3cret" not in result.stderr


def test_busy_port_is_named(mute_node):
    busy = "{}:{}".format(*mute_node.getsockname())
    result = run_agent(f"--agent-listen={LOOPBACK}:{free_port()}", f"--http-listen={busy}")
    assert result.returncode == 1 and busy in result.stderr
    assert not SANITIZER_REPORT.search(result.stderr)
