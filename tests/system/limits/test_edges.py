"""Each limit on a size or a depth: the largest that fits is taken, and the next is refused."""

import contextlib
import dataclasses
import json
import socket
import subprocess
from typing import Any, Callable, NamedTuple

import pytest

from support import wire
from support.api import Api, path
from support.brokers import LOOPBACK, Warren
from support.caps import MIB, capped
from support.client import Connection, Refused, numbered
from support.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.warren_only(reason="warren's own limits")

KIB = 1024
TEN_YEARS_MS = 315_360_000_000


class Client:
    """Each method tries something in a vhost of its own, and gives 200 or the refusal's code."""

    def __init__(self, broker, vhost, cleanup):
        self.broker, self.vhost, self.cleanup = broker, vhost, cleanup
        self.api = cleanup.enter_context(Api(broker.management_url))
        self.api.put("vhosts", vhost)

    def dial(self):
        endpoint = dataclasses.replace(self.broker.endpoint, vhost=self.vhost)
        return self.cleanup.enter_context(Connection(endpoint))

    def amqp(self, deed):
        try:
            deed(self.dial())
        except Refused as refusal:
            return refusal.close.reply_code
        return 200

    def on_channel(self, deed):
        return self.amqp(lambda connection: deed(connection.handshake().channel()))

    def declare(self, **arguments):
        return self.on_channel(lambda channel: channel.declare_durable("", **arguments))

    def publish(self, body=b"", **properties):
        return self.on_channel(lambda channel: channel.publish_confirmed("", [body], **properties))

    def http(self, method, *segments, body=None, headers=None, **query):
        where = [self.vhost if segment is ... else segment for segment in segments]
        status = self.api.request(method, path(*where, **query), body, headers).status
        return 200 if status < 300 else status

    def upload(self, method, *segments, size, text):
        """Pads the text to that size, and sends it only if the server asks for it."""
        target = path(*(self.vhost if segment is ... else segment for segment in segments))
        head = self.api.head(method, target, size)[:-2] + b"Expect: 100-continue\r\n\r\n"
        with socket.create_connection((LOOPBACK, self.broker.management_port), PATIENCE_S) as peer:
            peer.sendall(head)
            with peer.makefile("rb") as answer:
                status = int(answer.readline().split()[1])
                if status == 100:
                    answer.readline()
                    peer.sendall(text.ljust(size))
                    status = int(answer.readline().split()[1])
        return 200 if status < 300 else status


def nested(depth):
    return {"a": nested(depth - 1)} if depth > 1 else {}


def log_in_with_a_frame_of(client, size):
    def log_in(connection):
        fields = {"mechanism": "PLAIN", "response": "\0guest\0guest", "locale": "en_US"}
        empty = wire.encode_method("connection.start-ok", client_properties={"a": ""}, **fields)
        connection.start()
        connection.log_in(client_properties={"a": "x" * (size - len(empty))})

    return client.amqp(log_in)


def send_a_frame_of(client, size):
    def send(channel):
        channel.connection.frame_max = size + wire.FRAME_OVERHEAD
        channel.publish("", bytes(size))
        channel.sync()

    return client.on_channel(send)


def open_channels(client, count):
    def open_all(connection):
        connection.handshake().write(b"".join(
            wire.method_frame(number, "channel.open") for number in range(1, count)))
        connection.channel(count)

    return client.amqp(open_all)


def put_shovel(client, uris):
    return client.http("PUT", "parameters", "shovel", ..., "s", body={"value": {
        "src-uri": ["amqp:///absent"] * uris, "src-queue": "q", "dest-uri": "amqp:///absent"}})


def sort_bindings(client, count):
    """Each row's key is nine names of 255 bytes and a few short ones: about 2,500 bytes."""
    channel = client.dial().handshake().channel()
    queue = channel.declare_queue(str(count))
    channel.connection.write(b"".join(
        channel.frame("queue.bind", queue=queue, exchange="amq.direct", nowait=True,
                      routing_key=str(number).ljust(255)) for number in range(count)))
    channel.sync()
    status = client.http("GET", "bindings", ..., page=1, sort=",".join(["routing_key"] * 8))
    channel.call("queue.delete", queue=queue)
    return status


PUBLICATION = json.dumps(
    {"properties": {}, "routing_key": "", "payload": "", "payload_encoding": "string"}).encode()


class Edge(NamedTuple):
    name: str
    largest: int
    refusal: int
    attempt: Callable[[Client, int], Any]
    memory_mib: int = 16
    is_slow: bool = False


EDGES = [
    Edge("frame before login", 8 * KIB, 501, log_in_with_a_frame_of),
    Edge("frame", 128 * KIB, 501, send_a_frame_of),
    Edge("channels", 2047, 530, open_channels),
    Edge("message", 128 * MIB, 406, lambda c, n: c.publish(bytes(n)), 200, is_slow=True),
    Edge("nested headers", 32, 501, lambda c, n: c.publish(headers=nested(n))),
    Edge("expiration", TEN_YEARS_MS, 406, lambda c, n: c.publish(expiration=str(n))),
    Edge("message TTL", TEN_YEARS_MS, 406, lambda c, n: c.declare(message_ttl=n)),
    Edge("priorities", 255, 406, lambda c, n: c.declare(max_priority=n)),
    Edge("deduplication window", 1_000_000, 406, lambda c, n: c.declare(deduplication_window=n)),
    Edge("shards", 1024, 406, lambda c, n: c.on_channel(lambda channel: channel.declare_exchange(
        f"x{n}", "x-modulus-hash", arguments={"x-shards-per-node": n}))),
    Edge("sharded name", 200, 406, lambda c, n: c.on_channel(
        lambda channel: channel.declare_exchange("x" * n, "x-modulus-hash",
                                                 arguments={"x-shards-per-node": 1}))),

    Edge("HTTP body", MIB, 413, lambda c, n: c.upload("PUT", "vhosts", ..., size=n, text=b"{}")),
    Edge("HTTP publish", 20 * MIB, 413, lambda c, n: c.upload(
        "POST", "exchanges", ..., "amq.direct", "publish", size=n, text=PUBLICATION), 80),
    Edge("definitions file", 128 * MIB, 413,
         lambda c, n: c.upload("POST", "definitions", size=n, text=b"{}"), 400, is_slow=True),
    Edge("JSON values", 10_000, 400,
         lambda c, n: c.http("PUT", "vhosts", ..., body={"a": [0] * (n - 1)})),
    Edge("values in a file", 8_000_000, 400, lambda c, n: c.http(
        "POST", "definitions", body=b'{"a":[' + b"0," * (n - 2) + b"0]}"), 600, is_slow=True),
    Edge("nested JSON", 48, 400, lambda c, n: c.http("PUT", "vhosts", ..., body=nested(n))),
    Edge("nested arguments", 32, 400,
         lambda c, n: c.http("PUT", "queues", ..., f"q{n}", body={"arguments": nested(n)})),
    Edge("arguments", 128 * KIB, 400, lambda c, n: c.http(
        "PUT", "exchanges", ..., f"x{n}",
        body={"type": "direct", "arguments": {"a": "x" * (n - 7)}})),
    Edge("parameter", 256 * KIB, 400, lambda c, n: c.http(
        "PUT", "global-parameters", "p", body={"value": "x" * (n - len('{"value":""}'))})),
    Edge("name", 255, 400, lambda c, n: c.http("PUT", "queues", ..., "q" * n, body={})),
    Edge("pattern", 16 * KIB, 400, lambda c, n: c.http(
        "PUT", "policies", ..., "p", body={"pattern": "a" * n, "definition": {"expires": 9}})),
    Edge("tags", 32, 400, lambda c, n: c.http(
        "PUT", "vhosts", ..., body={"tags": [str(tag) for tag in range(n)]})),
    Edge("URIs", 64, 400, put_shovel),
    Edge("hops", 100, 400, lambda c, n: c.http(
        "PUT", "parameters", "federation-upstream", ..., "u",
        body={"value": {"uri": "amqp://", "max-hops": n}})),
    Edge("page", 500, 400, lambda c, n: c.http("GET", "queues", ..., page=1, page_size=n)),
    Edge("sorted lists, in 10,000 rows", 10, 503, lambda c, n: sort_bindings(c, n * 10_000), 900,
         is_slow=True),
    Edge("samples", 500, 400,
         lambda c, n: c.http("GET", "vhosts", ..., lengths_age=n, lengths_incr=1)),
    Edge("HTTP head, in 2 KiB", 15, 431,
         lambda c, n: c.http("GET", "whoami", headers={"Padding": "x" * 2 * KIB * n})),
]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Warren(tmp_path_factory.mktemp("edges"), {"journal.file_size": "1MiB"}) as broker:
        yield broker


@pytest.mark.parametrize("edge", EDGES, ids=[edge.name for edge in EDGES])
def test_largest_is_taken_and_the_next_refused(broker, name, long, edge):
    if edge.is_slow and not long:
        pytest.skip("needs --long")
    with contextlib.ExitStack() as cleanup:
        client = Client(broker, name, cleanup)
        with capped(broker, edge.memory_mib * MIB) as usage:
            assert edge.attempt(client, edge.largest + 1) == edge.refusal
            print(f"{edge.name}: refused in {usage.cpu_s * 1000:.1f} ms of CPU")
            assert edge.attempt(client, edge.largest) == 200


def test_policy_shards_no_exchange_with_a_longer_name(broker, name):
    with Api(broker.management_url) as api:
        api.put("vhosts", name)
        api.put("policies", name, "p", pattern="", definition={"shards-per-node": 1})
        for length in (201, 200):
            api.put("exchanges", name, "x" * length, type="x-modulus-hash")
        queues = wait_until(lambda: api.get("queues", name), "the shard")
        assert [queue["name"] for queue in queues] == [f"sharding: {'x' * 200} - 0"]


def test_send_back_names_a_thousand_unlisted_queues_and_keeps_all(broker, name):
    with contextlib.ExitStack() as cleanup:
        client = Client(broker, name, cleanup)
        channel = client.dial().handshake().channel()
        morgue, queues = channel.declare_queue("morgue"), numbered(1001)
        for queue in queues:
            channel.send("queue.declare", queue=queue, exclusive=True, nowait=True)
        for queue in [*queues, queues[0]]:
            channel.publish(morgue, headers={"x-last-death-queue": queue})
        channel.wait_for_count(morgue, 1002)
        outcome = client.api.post("queues", name, morgue, "send-back", destinations=[]).json
        assert (outcome["moved"], outcome["kept"]) == (0, 1002)
        assert outcome["unlisted"].keys() == set(queues[:1000])
        assert outcome["unlisted"][queues[0]]["messages"] == 2


@pytest.mark.parametrize("largest, complaint, write", [
    (MIB, "is larger than", lambda folder, n: (folder / "0").write_text("#" * n)),
    (5000, "more than 5000 settings", lambda folder, n: (folder / "0").write_text(
        "".join(f"loopback_users.u{number} = true\n" for number in range(n)))),
    (4, "more than 4 deep", lambda folder, n: [
        (folder / str(depth)).write_text(f"include {depth + 1}" * (depth < n))
        for depth in range(n + 1)]),
], ids=["bytes", "settings", "includes"])
def test_config_file(tmp_path, largest, complaint, write):
    def check(size):
        write(tmp_path, size)
        return subprocess.run([Warren.program("warren-server"), "--check-config", tmp_path / "0"],
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                              timeout=PATIENCE_S)

    assert check(largest).returncode == 0
    assert complaint in check(largest + 1).stdout
