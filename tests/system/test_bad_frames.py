"""Malformed, misordered and oversized frames close their own connection and no other."""

import random
import socket
import struct

import pytest

from support import wire
from support.client import Disconnected, Refused, bodies, connection_error, connection_error_among
from support.wire import FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD, Frame

MAX_TABLE_DEPTH = 32

PUBLISH = wire.method_frame(1, "basic.publish", routing_key="nowhere")
QOS = wire.method_frame(1, "basic.qos")
DECLARE = wire.encode_method("queue.declare", queue="abc")

EXPECTED_METHOD = "UNEXPECTED_FRAME - expected method frame, got non method frame instead"
EXPECTED_HEADER = ("UNEXPECTED_FRAME - expected content header for class 60, "
                   "got non content header frame instead")
EXPECTED_BODY = "UNEXPECTED_FRAME - expected content body, got non content body frame instead"

BAD_TABLES = {
    "unknown type": b"\x01aZ",
    "key past the end": b"\x09a",
    "key without value": b"\x01a",
    "short integer": b"\x01aI\x00",
    "string past the end": b"\x01aS\xff\xff\xff\xffx",
    "table past the end": b"\x01aF\x00\x00\x00\x09",
    "bad array item": b"\x01aA\x00\x00\x00\x01Z",
}


def each(cases):
    return [pytest.param(value, id=label) for label, value in cases.items()]


def nested(depth, tag):
    """The entries of a table that is `depth` levels deep, itself included."""
    key = b"\x01k" if tag == b"F" else b""
    value = b"V"
    for _ in range(depth - 1):
        value = tag + wire.sized(key + value)
    return b"\x01k" + value


@pytest.fixture
def provoke(connect, channel, queue):
    """Sends bytes on a new connection and awaits the answer; then checks on a bystander."""
    channel.consume(queue)

    def send(data):
        offender = connect()
        offender.channel(1)
        offender.write(data)
        offender.read_method()

    yield send
    channel.publish(queue, "unharmed")
    assert bodies(channel.deliveries(1)) == ["unharmed"]


@pytest.mark.parametrize("data", each({
    "bad frame end": QOS[:-1] + b"\x00",
    "unknown type": Frame(9, 1, b"abc").encode(),
    "unknown type on channel 0": Frame(0, 0, b"").encode(),
    "heartbeat with payload": Frame(FRAME_HEARTBEAT, 0, b"x").encode(),
    "empty method": Frame(FRAME_METHOD, 1, b"").encode(),
    "half a method id": Frame(FRAME_METHOD, 1, b"\x00\x32\x00").encode(),
    "short content header": PUBLISH + Frame(FRAME_HEADER, 1, b"\x00\x3c").encode(),
    "oversized, payload unsent": struct.pack(">BHI", FRAME_METHOD, 1, 1_000_000),
    "largest size, payload unsent": struct.pack(">BHI", FRAME_METHOD, 1, 0xFFFFFFFF),
    "oversized body": PUBLISH + wire.header_frame(1, 131073) + struct.pack(">BHI", 3, 1, 131073),
}))
def test_malformed_frame_is_a_frame_error(provoke, data):
    with connection_error(None, 501):
        provoke(data)


def test_broker_hangs_up_unasked_once_framing_is_lost(connection):
    connection.write(wire.heartbeat_frame()[:-1] + b"\x00")
    with connection_error(None, 501):
        connection.read_method()
    assert connection.read_until_disconnected() == b""


def test_negotiated_frame_max_is_enforced(connect):
    channel = connect(frame_max=8192).channel()
    with connection_error(None, 501):
        channel.declare_queue(arguments={"padding": "x" * 8192})


def test_client_that_forgets_the_frame_overhead_is_tolerated(connection, channel, queue):
    body = bytes(connection.frame_max)
    connection.write(channel.frame("basic.publish", routing_key=queue)
                     + wire.header_frame(channel.number, len(body))
                     + wire.body_frame(channel.number, body))
    assert channel.take(queue).body == body


@pytest.mark.parametrize("payload", each({
    "no arguments": DECLARE[:4],
    "cut in a string": DECLARE[:8],
    "cut in a table size": DECLARE[:-1],
    "trailing byte": DECLARE + b"x",
}))
def test_arguments_that_do_not_fit_the_frame_are_a_frame_error(provoke, payload):
    with connection_error("queue.declare", 501):
        provoke(Frame(FRAME_METHOD, 1, payload).encode())


@pytest.mark.parametrize("method, argument", [
    ("queue.declare", "queue"),
    ("exchange.declare", "exchange"),
    ("queue.bind", "routing_key"),
    ("basic.consume", "consumer_tag"),
])
def test_name_that_is_not_utf8_is_a_frame_error(provoke, method, argument):
    with connection_error(None, 501, "FRAME_ERROR - Malformed UTF-8 in shortstr"):
        provoke(wire.method_frame(1, method, **{argument: b"\xff\xfe"}))


@pytest.mark.parametrize("data", each({
    "header on channel 0": wire.header_frame(0, 0),
    "body on channel 0": wire.body_frame(0, b"x"),
    "heartbeat on channel 1": wire.heartbeat_frame(1),
}))
def test_frame_on_the_wrong_kind_of_channel_is_unexpected(provoke, data):
    with connection_error(None, 505):
        provoke(data)


@pytest.mark.parametrize("data", each({
    "header": wire.header_frame(1, 0),
    "body": wire.body_frame(1, b"x"),
    "header on an unopened channel": wire.header_frame(5, 0),
    "body after an empty message": PUBLISH + wire.header_frame(1, 0) + wire.body_frame(1, b""),
}))
def test_content_without_a_publish_is_unexpected(provoke, data):
    with connection_error(None, 505, EXPECTED_METHOD):
        provoke(data)


@pytest.mark.parametrize("data, text", [
    pytest.param(QOS, EXPECTED_HEADER, id="method for header"),
    pytest.param(wire.body_frame(1, b"x"), EXPECTED_HEADER, id="body for header"),
    pytest.param(wire.header_frame(1, 3) + QOS, EXPECTED_BODY, id="method for body"),
    pytest.param(wire.header_frame(1, 3) * 2, EXPECTED_BODY, id="header for body"),
    pytest.param(wire.header_frame(1, 3) + wire.body_frame(1, b"ab") + QOS, EXPECTED_BODY,
                 id="body too short"),
    pytest.param(wire.header_frame(1, 0, class_id=50),
                 "UNEXPECTED_FRAME - expected content header for class 60, "
                 "got one for class 50 instead", id="header of another class"),
])
def test_interrupted_publish_is_unexpected(provoke, data, text):
    with connection_error("basic.publish", 505, text):
        provoke(PUBLISH + data)


@pytest.mark.warren_only(reason="RabbitMQ waits for more body frames")
def test_body_longer_than_announced_closes_the_connection(provoke):
    with connection_error_among(501, 505):
        provoke(PUBLISH + wire.header_frame(1, 3) + wire.body_frame(1, b"abcd"))


@pytest.mark.warren_only(reason="RabbitMQ hangs up without a reply code")
@pytest.mark.parametrize("number, class_id, method_id", [(1, 60, 999), (1, 999, 10), (0, 10, 999)])
def test_unknown_method_closes_the_connection(provoke, number, class_id, method_id):
    with connection_error_among(501, 503, 540):
        provoke(Frame(FRAME_METHOD, number, struct.pack(">HH", class_id, method_id)).encode())


@pytest.mark.warren_only(reason="RabbitMQ hangs up without a reply code")
@pytest.mark.parametrize("table", each(BAD_TABLES))
def test_malformed_arguments_table_closes_the_connection(provoke, table):
    with connection_error_among(501, 502):
        provoke(wire.method_frame(1, "queue.declare", arguments=table))


@pytest.mark.warren_only(reason="RabbitMQ fails with 541")
@pytest.mark.parametrize("properties", each({
    "flag without value": b"\x80\x00",
    "trailing bytes": b"\x00\x00xx",
    **{label: wire.encode_properties(headers=table) for label, table in BAD_TABLES.items()},
}))
def test_malformed_properties_close_the_connection(provoke, properties):
    with connection_error_among(501, 502):
        provoke(PUBLISH + wire.header_frame(1, 0, properties))


@pytest.mark.parametrize("tag", [b"F", b"A"])
def test_table_at_the_depth_limit_passes(channel, queue, tag):
    headers = nested(MAX_TABLE_DEPTH, tag)
    channel.publish(queue, headers=headers)
    assert channel.take(queue).encoded_properties == wire.encode_properties(headers=headers)


@pytest.mark.warren_only(reason="RabbitMQ has no depth limit")
@pytest.mark.parametrize("depth", [MAX_TABLE_DEPTH + 2, 10000])
@pytest.mark.parametrize("tag", [b"F", b"A"])
def test_table_nested_too_deep_closes_the_connection(provoke, tag, depth):
    table = nested(depth, tag)
    with connection_error_among(501, 502):
        provoke(wire.method_frame(1, "queue.declare", arguments=table))
    with connection_error_among(501, 502):
        provoke(PUBLISH + wire.header_frame(1, 0, wire.encode_properties(headers=table)))


def test_half_published_message_never_arrives(connect, channel, name):
    channel.declare_queue(name)
    publisher = connect().channel()
    private = publisher.declare_queue(exclusive=True)
    publisher.connection.write(publisher.publish_frames(name, bytes(200_000))[:-10])
    publisher.connection.drop()
    channel.wait_until_deleted(private)
    assert channel.count(name) == 0


@pytest.mark.warren_only(reason="RabbitMQ takes three seconds over many of the rounds")
def test_corrupted_conversations_leave_the_broker_serving(start_broker, connect):
    broker = start_broker()
    seed = 1
    print("seed", seed)
    rng = random.Random(seed)
    for _ in range(300):
        with connect(broker.endpoint) as offender:
            channel = offender.channel()
            data = bytearray(b"".join([
                channel.frame("queue.declare", queue="q", arguments={"a": [1, {"b": "c"}]}),
                channel.frame("queue.bind", queue="q", exchange="amq.match", arguments={"k": 1}),
                channel.frame("basic.consume", queue="q"),
                channel.publish_frames("", "body", exchange="amq.match", headers={"k": 1}),
                channel.frame("basic.nack", multiple=True),
            ]))
            for _ in range(rng.randint(1, 3)):
                data[rng.randrange(len(data))] = rng.choice([0, 1, 255, rng.randrange(256)])
            offender.write(data)
            offender.socket.shutdown(socket.SHUT_WR)
            with pytest.raises((Disconnected, Refused)):
                while True:
                    offender.read_method()
    connect(broker.endpoint).channel().sync()
