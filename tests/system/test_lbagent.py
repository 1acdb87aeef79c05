"""warren-lbagent: its verdict on a node, as HAProxy's agent check and HTTP checks hear it."""

import contextlib
import ctypes
import http.client
import os
import re
import signal
import socket
import subprocess
import time

import pytest

from support.brokers import LOOPBACK, SANITIZER_REPORT, Warren, free_port
from support.ctl import Ctl
from support.monitoring import wait_for_match
from support.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.warren_only(reason="the agent is a part of warren")

PROGRAM = Warren.program("warren-lbagent")
INTERVAL_S = 0.02
VERDICT = re.compile(r"(up ready|up drain|down ready) \d+% #[ -~]+\n")
UP, DRAINING, DOWN = "up ready", "up drain", "down ready"
# /health, /ready, and the exit status of the probe command.
ANSWERS = {UP: (200, 200, 0), DRAINING: (200, 503, 2), DOWN: (503, 503, 1)}
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_FOR_ALL = 17, 0x4206, 0x4207, 0x40000000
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

    def __init__(self, log_file, data_dir, *options, misses=500, slow_start_ms=0):
        self.log_file = log_file
        self.agent_port, self.http_port = free_port(), free_port()
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [PROGRAM, f"--agent-listen={LOOPBACK}:{self.agent_port}",
                 f"--http-listen={LOOPBACK}:{self.http_port}",
                 f"--interval-ms={INTERVAL_S * 1000:.0f}", f"--misses={misses}",
                 f"--slow-start-ms={slow_start_ms}", *options],
                env={**os.environ, "WARREN_DATA_DIR": str(data_dir)}, stdout=log, stderr=log)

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
        return re.findall(r"the node is (up|draining|down)", self.log())

    def ask(self, question=b"weighted\n"):
        with dial(self.agent_port) as peer:
            peer.sendall(question)
            return read_to_end(peer).decode()

    def get(self, path):
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self.http_port)) as peer:
            peer.request("GET", path)
            response = peer.getresponse()
            return response.status, response.read().decode()

    def weight(self):
        return int(self.get("/weight")[1].split()[0])

    def probe(self, *options):
        return run_agent("probe", f"{LOOPBACK}:{self.http_port}", *options)

    def wait_for(self, state, reason=""):
        """Also makes sure that every kind of check agrees."""
        wait_until(lambda: re.match(f"{state} .*#.*{reason}", self.ask()),
                   f"the agent to say {state}, {reason!r}; see {self.log_file}")
        assert VERDICT.fullmatch(self.ask())
        assert (self.get("/health")[0], self.get("/ready")[0],
                self.probe().returncode) == ANSWERS[state]


def dial(port):
    return socket.create_connection((LOOPBACK, port), PATIENCE_S)


def read_to_end(peer):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while chunk := peer.recv(4096):
            received += chunk
    return received


def run_agent(*options):
    result = subprocess.run([PROGRAM, *options], capture_output=True, text=True, timeout=PATIENCE_S)
    assert not SANITIZER_REPORT.search(result.stderr)
    return result


@contextlib.contextmanager
def workers_stopped(pid):
    """Stops every thread but the loop's, which to the node is a disk that does not answer."""
    ptrace = ctypes.CDLL(None).ptrace
    with contextlib.ExitStack() as cleanup:
        for thread in {int(name) for name in os.listdir(f"/proc/{pid}/task")} - {pid}:
            if ptrace(PTRACE_SEIZE, thread, None, None) != 0:
                pytest.skip("this machine does not allow ptrace")
            cleanup.callback(ptrace, PTRACE_DETACH, thread, None, None)
            ptrace(PTRACE_INTERRUPT, thread, None, None)
            os.waitpid(thread, WAIT_FOR_ALL)
        yield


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
        def start(broker, *options, **settings):
            agent = Agent(tmp_path / f"{unique()}.log", broker.data_dir, *options, **settings)
            cleanup.callback(agent.stop)
            wait_until(lambda: " probes " in agent.log(), f"the agent; see {agent.log_file}")
            return agent

        yield start


@pytest.fixture
def broker(start_broker):
    """Its disk limit leaves the weight alone, however full this machine is."""
    return start_broker({"disk_free_limit.absolute": "1MB"})


@pytest.fixture
def agent(broker, start_agent):
    """An agent whose node is up."""
    agent = start_agent(broker)
    agent.wait_for(UP)
    return agent


def test_healthy_node_is_up(agent):
    def read_metrics():
        return dict(re.findall(r"(?m)^warren_lbagent_(\S+) (\S+)$", agent.get("/metrics")[1]))

    # On a busy machine the weight can dip again at any time.
    wait_for_match(lambda: [agent.ask(), agent.ask(b"")], ["up ready 100% #AMQP answers\n"] * 2)
    assert agent.get("/ready?from=lb1") == (200, "AMQP answers\n")
    wait_for_match(lambda: agent.get("/weight"), (200, "100\nAMQP answers\n"))
    metrics = wait_for_match(read_metrics, {"ready": "1", "weight_percent": "100"})
    assert 0 < float(metrics["round_trip_seconds"]) < PATIENCE_S
    assert 0 < float(metrics['load_ratio{resource="loop"}']) < 1


def test_node_shows_its_agents_verdict_and_who_keeps_asking(broker, open_api, start_agent):
    api = open_api(broker)

    def report():
        return api.get("appliance")["nodes"][0]["agent"] or {}

    assert not report()
    agent = start_agent(broker, "--capacity=70")
    wait_until(lambda: 0 < report().get("weight", 0) <= 70, "the agent's weight")
    assert report()["checkers"] == []
    (checker,) = wait_until(lambda: agent.ask() and report()["checkers"], "a regular checker")
    assert checker["address"] == LOOPBACK

    api.post("node", "drain")
    wait_until(lambda: report()["state"] == "draining", "the agent's new verdict")
    assert (report()["weight"], report()["reason"]) == (0, "it is drained for maintenance")


def test_request_without_headers_is_answered_as_haproxy_sends_it(agent):
    with dial(agent.http_port) as peer:
        peer.sendall(b"GET /ready HTTP/1.0\r\n\r\n")
        assert re.match(rb"HTTP/1\.[01] 200 ", read_to_end(peer))


def test_other_paths_are_not_found(agent):
    assert [agent.get(path)[0] for path in ("/", "/ready/", "/readyz")] == [404] * 3


def test_verdict_follows_a_node_that_starts_stops_and_crashes(make_broker, start_agent):
    broker = make_broker()
    agent = start_agent(broker)
    agent.wait_for(DOWN, "not running")
    assert "control.sock" in agent.probe().stderr
    for end in (broker.stop, broker.kill):
        broker.start()
        agent.wait_for(UP)
        end()
        agent.wait_for(DOWN, "not running")


def test_stopped_application_is_down(broker, agent):
    Ctl.of(broker)("stop_app")
    agent.wait_for(DOWN, "application is stopped")
    Ctl.of(broker)("start_app")
    agent.wait_for(UP)


def test_member_that_waits_for_etcd_is_starting(make_broker, start_agent):
    broker = make_broker({"cluster_formation.etcd.endpoints.1": f"{LOOPBACK}:{free_port()}"},
                         env={"WARREN_COOKIE": "c" * 32, "WARREN_DIST_PORT": str(free_port())})
    broker.launch()
    start_agent(broker).wait_for(DOWN, "starting.*etcd")


@pytest.mark.parametrize("order, reason, undo", [
    ("drain", "maintenance", "revive"),
    ("suspend_listeners", "no AMQP listener", "resume_listeners"),
])
def test_node_that_takes_no_clients_is_drained_and_not_down(broker, agent, order, reason, undo):
    ctl = Ctl.of(broker).named("warrenctl")
    ctl(order)
    agent.wait_for(DRAINING, reason)
    assert agent.weight() == 0
    ctl(undo)
    agent.wait_for(UP)
    assert agent.changes() == ["up", "draining", "up"]


def test_listener_that_turns_connections_away_drains_the_node(start_broker, start_agent):
    broker = start_broker(descriptor_limit=100)
    agent = start_agent(broker)
    agent.wait_for(UP)
    with contextlib.ExitStack() as cleanup:
        for _ in range(100):
            cleanup.enter_context(dial(broker.port))
        # A probe that was under way has given its descriptor back since.
        wait_until(lambda: cleanup.enter_context(dial(broker.port)) and "listener" in agent.ask(),
                   "a probe to be turned away")
        agent.wait_for(DRAINING, f"listener on {LOOPBACK}:{broker.port}")
    agent.wait_for(UP)
    assert "down" not in agent.changes()


def test_connections_cost_weight_until_the_node_is_full(start_broker, start_agent, connect):
    broker = start_broker({"connection_max": 5})
    agent = start_agent(broker)
    for _ in range(4):
        connect(broker.endpoint)
    wait_until(lambda: 0 < agent.weight() <= 30, "a low weight")
    connect(broker.endpoint)
    agent.wait_for(DRAINING, "connection limit")


@pytest.mark.parametrize("order", [("set_vm_memory_high_watermark", "0"),
                                   ("set_disk_free_limit", "1000000GB")])
def test_alarm_lowers_the_weight_but_lets_consumers_in(broker, agent, order):
    Ctl.of(broker)(*order)
    agent.wait_for(UP, "publishers are blocked")
    wait_until(lambda: agent.weight() == 10, "the least weight")
    assert agent.ask().startswith("up ready 10% ")
    assert agent.ask(b"even\n").startswith("up ready 100% ")
    assert agent.probe("--weight=5").returncode == 2 + 1
    assert agent.changes() == ["up"]


def test_weight_rises_slowly_to_the_capacity_after_a_revival(broker, start_agent):
    agent = start_agent(broker, "--capacity=200", slow_start_ms=3000)
    ctl = Ctl.of(broker).named("warrenctl")
    ctl("drain")
    agent.wait_for(DRAINING)
    ctl("revive")
    weights = []
    wait_until(lambda: weights.append(agent.weight()) or weights[-1] == 200, "the full weight")
    assert any(0 < weight < 100 for weight in weights)
    assert [agent.probe(f"--weight={n}").returncode for n in (50, 200)] == [2 + 100, 255]


def test_stalled_disk_drains_the_node_and_then_takes_it_down(broker, start_agent, connect):
    channel = connect(broker.endpoint).channel()
    queue = channel.declare_queue("stalled", durable=True)
    channel.publish(queue, b"starts the journal's thread", delivery_mode=2)
    agent = start_agent(broker, misses=25)
    agent.wait_for(UP)
    with workers_stopped(broker.pid):
        channel.publish(queue, b"waits", delivery_mode=2)
        agent.wait_for(DOWN, "disk has stalled")
    agent.wait_for(UP)
    assert agent.changes()[-3:] == ["draining", "down", "up"]


def test_frozen_node_is_down_until_it_thaws(broker, start_agent):
    agent = start_agent(broker, misses=50)
    agent.wait_for(UP)
    with frozen(broker.pid):
        agent.wait_for(DOWN, "no probe was answered for 1 s")
    agent.wait_for(UP)


def test_slow_probes_do_not_take_the_node_down(broker, agent):
    with frozen(broker.pid):
        time.sleep(10 * INTERVAL_S)
        agent.wait_for(UP)
    assert agent.changes() == ["up"]


def test_pause_of_the_agent_is_not_held_against_the_node(broker, start_agent):
    agent = start_agent(broker, misses=50)
    agent.wait_for(UP)
    with frozen(agent.process.pid):
        time.sleep(60 * INTERVAL_S)
    agent.wait_for(UP)
    assert agent.changes() == ["up"]


def test_agent_check_is_silent_until_the_first_verdict(broker, start_agent):
    with frozen(broker.pid):
        agent = start_agent(broker)
        assert agent.ask() == ""
        assert agent.get("/ready") == (503, "the first probe has not finished\n")


def test_probes_and_checks_leave_nothing_in_the_logs(broker, agent):
    logs = broker.log(), agent.log()
    for _ in range(25):
        assert agent.ask().startswith(UP) and agent.get("/health")[0] == 200
        time.sleep(INTERVAL_S)
    assert (broker.log(), agent.log()) == logs


def test_agent_needs_no_account_even_at_a_balancers_address(start_broker, start_agent):
    broker = start_broker({"proxy_protocol.trusted.1": LOOPBACK})
    Ctl.of(broker)("delete_user", "guest")
    start_agent(broker).wait_for(UP)
    Ctl.of(broker)("delete_vhost", "/")
    start_agent(broker).wait_for(UP)


def test_junk_harms_nobody(agent):
    for port in (agent.agent_port, agent.http_port):
        for junk in JUNK:
            with dial(port) as peer:
                with contextlib.suppress(ConnectionError):
                    peer.sendall(junk)
                agent.wait_for(UP)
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
        agent.wait_for(UP)
        crowd[0].setblocking(False)
        assert crowd[0].recv(1) == b""


def test_help_and_version():
    assert "--agent-listen" in run_agent("--help").stdout
    assert re.fullmatch(r"warren-lbagent [\d.]+\n", run_agent("--version").stdout)


@pytest.mark.parametrize("option, complaint", [
    ("--nonsense", "--nonsense"),
    ("--misses=1", "--misses"),
    ("--interval-ms=soon", "--interval-ms"),
    ("--capacity=0", "--capacity"),
    ("--http-listen=127.0.0.1:0", "--http-listen"),
    ("nonsense", "the only command"),
])
def test_bad_option_is_named(option, complaint):
    result = run_agent(option)
    assert result.returncode == 2 and complaint in result.stderr


def test_probe_fails_with_the_reason_unless_an_agent_answers(broker):
    for words, complaint in [([], "HOST:PORT"),
                             ([f"{LOOPBACK}:{free_port()}"], "connect"),
                             ([f"{LOOPBACK}:{broker.management_port}"], "not an agent's"),
                             ([f"{LOOPBACK}:{broker.port}", "--weight=0"], "--weight")]:
        result = run_agent("probe", *words)
        assert result.returncode == 1 and complaint in result.stderr


def test_busy_port_is_named():
    with socket.create_server((LOOPBACK, 0)) as listener:
        busy = "{}:{}".format(*listener.getsockname())
        result = run_agent(f"--agent-listen={LOOPBACK}:{free_port()}", f"--http-listen={busy}")
    assert result.returncode == 1 and busy in result.stderr
