"""warren-perf runs its workloads, reports them, and notices a broker that misbehaves."""

import contextlib
import dataclasses
import json
import os
import pty
import re
import signal
import socket
import struct
import subprocess

import pytest

from support.brokers import LOOPBACK, Endpoint, Warren, free_port
from support.client import channel_error
from support.waiting import PATIENCE_S, wait_until

PERF = str(Warren.program("warren-perf"))
BRIEFLY = ("--rounds=1", "--seconds=0.1", "--warm-up=0")
STEADY = ["small", "acked", "durable", "durable-100q", "durable-sync", "fanout", "topic", "large",
          "latency"]


def perf(url, *arguments, **options):
    options.setdefault("stderr", subprocess.PIPE)
    return subprocess.run([PERF, f"--url={url}", *arguments], stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, text=True, timeout=120, **options)


def reports(endpoint, *arguments):
    result = perf(endpoint.url, "--json", *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return [json.loads(line) for line in result.stdout.splitlines()]


def report_with_traffic(endpoint, *arguments):
    """On a busy machine, nothing may arrive within a brief round."""
    [report] = wait_until(lambda: [each for each in reports(endpoint, *arguments) if each["count"]],
                          "a run that delivers something")
    return report


def failure(url, *arguments, status=1):
    result = perf(url, *arguments)
    assert (result.returncode, result.stdout) == (status, "")
    return result.stderr


@contextlib.contextmanager
def running(endpoint, *arguments, stderr=subprocess.PIPE):
    with subprocess.Popen([PERF, f"--url={endpoint.url}", *arguments], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@dataclasses.dataclass
class Load:
    """A gentle load whose standard error is a terminal."""

    process: subprocess.Popen
    terminal: int
    shown: str = ""

    def wait_for(self, pattern):
        while not (match := re.search(pattern, self.shown)):
            self.shown += os.read(self.terminal, 4096).decode()
        return match

    def fails_with(self, pattern, status=1):
        assert self.process.wait(PATIENCE_S) == status
        assert self.process.stdout.read() == ""
        assert re.search(pattern, self.wait_for(r"warren-perf: .*\n")[0])


@contextlib.contextmanager
def load_on(endpoint, *arguments, workload="latency --rate=500"):
    """Yields the load, once it is measuring, and the name of its queue."""
    terminal, its_end = pty.openpty()
    with open(terminal), running(endpoint, *workload.split(), "--rounds=1", "--seconds=60",
                                 "--warm-up=0", *arguments, stderr=its_end) as process:
        os.close(its_end)
        load = Load(process, terminal)
        yield load, load.wait_for(r": round 1 of 1 on (perf-\w+)-\*; \d+ so far")[1] + "-0"


@pytest.fixture
def nowhere():
    """The URL of a port of ours that refuses connections."""
    with socket.socket() as unused:
        unused.bind((LOOPBACK, free_port()))
        yield Endpoint(LOOPBACK, unused.getsockname()[1], password="s3cret").url


def test_every_steady_workload_runs_by_default(endpoint):
    results = reports(endpoint, *BRIEFLY, "--seconds=0.3", "--bindings=20")
    assert [result["workload"] for result in results] == STEADY
    assert results[0]["count"] > 0 or report_with_traffic(endpoint, STEADY[0], *BRIEFLY)


def test_json_holds_the_median_of_the_rounds_and_the_shape(endpoint):
    report = report_with_traffic(endpoint, "acked", *BRIEFLY, "--rounds=3", "--window=50",
                                 "--prefetch=7")
    assert set(report) == {"workload", "broker", "unit", "rate", "count", "seconds", "latency_us",
                           "client_busy", "shape", "rounds"}
    assert report["rate"] == sorted(each["rate"] for each in report["rounds"])[1]
    assert report["count"] == sum(each["count"] for each in report["rounds"])
    assert list(report["latency_us"]) == ["p50", "p95", "p99", "p99.9", "max"]
    assert list(report["latency_us"].values()) == sorted(report["latency_us"].values())
    assert report["shape"].items() >= {"body-bytes": 256, "window": 50, "prefetch": 7}.items()


@pytest.mark.warren_only(reason="it is about warren's name")
def test_warren_is_named_by_its_own_version(endpoint):
    assert re.fullmatch(r"warren \d\S+", reports(endpoint, "latency", *BRIEFLY)[0]["broker"])


def test_text_is_a_line_per_workload(endpoint):
    result = perf(endpoint.url, "latency", "durable-sync", *BRIEFLY)
    assert re.fullmatch(r"latency +\d+ messages/s .*\ndurable-sync +\d+ messages/s .*\n",
                        result.stdout)


def test_a_rate_is_not_exceeded(endpoint):
    [report] = reports(endpoint, "latency", *BRIEFLY, "--seconds=0.3", "--rate=100")
    assert report["count"] <= report["seconds"] * 100 + 5


@pytest.mark.parametrize("shape", [
    ("large", "--body-bytes=400000", "--window=4"),
    ("durable", "--prefetch=3", "--window=20"),
    ("topic", "--queues=3", "--bindings=2", "--window=1", "--unconfirmed=1"),
], ids=["bodies of several frames", "prefetch below the ack interval", "window of one"])
def test_awkward_shapes_do_not_stall(endpoint, shape):
    assert reports(endpoint, *shape, *BRIEFLY)


def test_drain_consumes_what_fills_left(endpoint, channel, name):
    for messages in (1234, 66):
        reports(endpoint, "fill", f"--queue={name}", f"--messages={messages}")
    assert channel.count(name) == 1300
    assert "holds 1300 messages instead of 5" in failure(
        endpoint.url, "drain", f"--queue={name}", "--messages=5")
    assert reports(endpoint, "drain", f"--queue={name}")[0]["count"] == 1300
    assert channel.count(name) == 0


@pytest.mark.parametrize("body_bytes", [16, 10000])
def test_messages_carry_the_properties_of_their_variant(endpoint, channel, name, body_bytes):
    reports(endpoint, "fill", f"--queue={name}", "--messages=3", f"--body-bytes={body_bytes}",
            "--variants=2", "--priorities=2", "--message-ids=1", "--expiration-ms=60000",
            "--delay-ms=5", "--delay-step-ms=2", "--header=a=b=c")
    for number, variant in enumerate([0, 1, 0]):
        assert channel.take(name).properties == {
            "headers": {"a": "b=c", "x-delay": 5 + 2 * variant}, "delivery_mode": 2,
            "priority": variant, "expiration": "60000", "message_id": f"{number:016x}"}


def test_existing_queues_share_the_variants_and_are_left(endpoint, channel, unique):
    exchange = channel.declare_exchange(unique())
    queues = [channel.declare_durable(unique()) for _ in range(2)]
    for variant, queue in enumerate(queues):
        channel.bind(queue, exchange, f"key-{variant}")
    route = ("acked", *BRIEFLY, f"--exchange={exchange}", "--routing-key=key", "--variants=2",
             *(f"--consume={queue}" for queue in queues))
    assert reports(endpoint, *route)
    assert [channel.count(queue) for queue in queues] == [0, 0]
    channel.bind(queues[0], exchange, "key-1")
    assert "duplicated" in failure(endpoint.url, *route, "--seconds=20")


def test_a_held_load_shows_a_message_that_came_early(endpoint, api, queue):
    with running(endpoint, "latency", f"--consume={queue}", "--delay-ms=60000", "--hold",
                 "--json") as process:
        wait_until(lambda: api.get("queues", "/", queue).get("message_stats", {}).get(
            "deliver_get"), "a delivery")
        report = json.loads(process.communicate(timeout=PATIENCE_S)[0])
    assert len(report["rounds"]) == 1 and -60e6 < report["least_latency_us"] < 0


def test_queues_are_left_in_place(endpoint, channel, name):
    [report] = reports(endpoint, "queues", f"--queue={name}", "--queues=5")
    assert (report["count"], report["unit"], report["latency_us"]) == (5, "queues", None)
    assert [channel.count(f"{name}-{number}") for number in range(5)] == [0] * 5


def test_connections_are_held_until_standard_input_ends(endpoint):
    with running(endpoint, "connections", "--connections=20", "--hold", "--json") as process:
        assert json.loads(process.stdout.readline())["count"] == 20
        assert len(os.listdir(f"/proc/{process.pid}/fd")) > 20
        process.stdin.close()
        assert process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("numbers, complaint", [
    ([0, 1, 3], "lost or reordered: queue .* delivered number 3 instead of 2"),
    ([0, 2, 1], "lost or reordered: queue .* delivered number 2 instead of 1"),
    ([0, 1, 1], "duplicated or reordered: queue .* delivered number 1 instead of 2"),
])
def test_a_broken_sequence_is_noticed(endpoint, channel, queue, numbers, complaint):
    for number in numbers:
        channel.publish(queue, struct.pack(">QQ", number, 0))
    channel.wait_for_count(queue, len(numbers))
    assert re.search(complaint, failure(endpoint.url, "drain", f"--queue={queue}"))


def test_a_stolen_message_is_noticed(endpoint, channel):
    with load_on(endpoint) as (load, queue):
        channel.call("basic.qos", prefetch_count=1)
        channel.consume(queue)
        load.fails_with("lost or reordered")


def test_a_foreign_message_is_noticed(endpoint, channel):
    with load_on(endpoint) as (load, queue):
        channel.publish(queue, "stray")
        load.fails_with("foreign or damaged body of 5 bytes")


def test_a_deleted_queue_is_noticed(endpoint, channel):
    with load_on(endpoint) as (load, queue):
        channel.call("queue.delete", queue=queue)
        load.fails_with("cancelled a consumer")


def test_an_interrupted_run_deletes_its_queue(endpoint, channel):
    with load_on(endpoint) as (load, queue):
        load.process.send_signal(signal.SIGINT)
        load.fails_with("interrupted", status=128 + signal.SIGINT)
    with channel_error("queue.declare", 404):
        channel.inspect(queue)


def test_a_broker_that_dies_is_reported(start_broker):
    broker = start_broker()
    with load_on(broker.endpoint) as (load, _):
        broker.kill()
        load.fails_with(r"(hung up|reset by peer|Broken pipe).*; queues named perf-.* may remain")


def test_a_broker_that_freezes_is_reported(start_broker):
    broker = start_broker()
    with load_on(broker.endpoint, "--timeout=2") as (load, _):
        os.kill(broker.pid, signal.SIGSTOP)
        try:
            load.fails_with("the broker sent nothing for 2 s")
        finally:
            os.kill(broker.pid, signal.SIGCONT)


def test_a_refused_login_is_reported_without_the_password(endpoint):
    message = failure(dataclasses.replace(endpoint, password="s3cret").url, "small")
    assert "403 ACCESS_REFUSED" in message and "s3cret" not in message


def test_a_missing_queue_is_reported(endpoint, name):
    assert "404 NOT_FOUND" in failure(endpoint.url, "drain", f"--queue={name}")


def test_a_closed_port_is_reported(nowhere):
    message = failure(nowhere, "small")
    assert "Connection refused" in message and "s3cret" not in message


def test_a_server_of_another_protocol_is_reported():
    with socket.create_server((LOOPBACK, 0)) as server:
        endpoint = Endpoint(*server.getsockname())
        with running(endpoint, "small") as process, server.accept()[0] as peer:
            peer.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            wait_until(lambda: process.poll() == 1, "warren-perf to fail")
            assert "other than an AMQP 0-9-1 frame" in process.stderr.read()


@pytest.mark.parametrize("old, new, complaint", [
    ("amqp:", "http:", "must start with amqp://"),
    ("%2F", "%2F?cacertfile=ca.pem", "needs amqps://"),
    ("s3cret", "s3cret/more", "not of the form"),
    ("s3cret", "s3cret%zz", "not of the form"),
    ("%2F", "a/b", "%2F"),
    ("%2F", "%2F?heartbeat=soon", "heartbeat"),
])
def test_a_bad_url_is_refused_without_the_password(nowhere, old, new, complaint):
    message = failure(nowhere.replace(old, new), status=2)
    assert complaint in message and "s3cret" not in message


@pytest.mark.parametrize("argument, complaint", [
    ("--colour", "--colour"),
    ("tiny", "no workload named 'tiny'"),
    ("--rounds=0", "--rounds"),
    ("--seconds=soon", "--seconds"),
    ("--body-bytes=15", "--body-bytes"),
    ("--prefetch=65536", "--prefetch"),
    ("--queue=" + "q" * 256, "--queue"),
    ("--header=bare", "NAME=VALUE"),
    ("--variants=2", "need fill or --consume"),
    ("--routing-key=key", "needs --consume"),
    ("--consume=queue", "does not go with fanout"),
], ids=lambda text: text[:20])
def test_a_bad_option_is_refused(nowhere, argument, complaint):
    assert complaint in failure(nowhere, argument, status=2)


@pytest.mark.parametrize("shape", [
    "crowd --connections=3 --channels=4 --consumers=101 --window=5",
    "crowd --connections=1 --unconfirmed=50 --ack-every=20 --prefetch=30 --body-bytes=0",
    "crowd --connections=2 --commit-every=3",
    "polling --consumers=2",
    "rpc --connections=2 --channels=2",
    "connection-churn --connections=2",
    "queue-churn --channels=2 --persistent=1",
    "binding-churn --bindings=5",
])
def test_a_crowd_accounts_for_all_that_it_began(endpoint, shape):
    [report] = reports(endpoint, *shape.split(), *BRIEFLY)
    assert report["workload"] == shape.split()[0]


def test_a_crowd_notices_a_message_that_it_did_not_send(endpoint, channel):
    with load_on(endpoint, "--connections=1", "--seconds=2", workload="crowd") as (load, queue):
        channel.publish_confirmed(queue, [b"x" * 256])
        load.fails_with("duplicated or lost")
