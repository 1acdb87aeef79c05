"""Bodies, properties and field types reach the consumer intact; unroutable messages return."""

import random

import pytest

from support import wire
from support.client import bodies, channel_error, connection_error
from support.wire import Field

MIB = 1024 * 1024
FULL_FRAME = 131072 - wire.FRAME_OVERHEAD

PROPERTIES = {
    "content_type": "application/json",
    "content_encoding": "gzip",
    "headers": {"key": "value"},
    "delivery_mode": 2,
    "priority": 255,
    "correlation_id": "c" * 255,
    "reply_to": "replies",
    "expiration": "600000",
    "message_id": b"\xff\x00 not text",
    "timestamp": 2**40,
    "type": "",
    "app_id": "é",
    "cluster_id": "cluster",
}

# Sorted by key, because RabbitMQ sorts the headers of a message.
EVERY_FIELD_TYPE = {
    "array": [1, "two", [3.5], {"four": None}, []],
    "boolean": True,
    "bytes": bytes(range(256)),
    "decimal": Field("D", (2, 31415)),
    "double": -2.5e300,
    "float": Field("f", 1.5),
    "int16": Field("s", -2**15),
    "int32": Field("I", -2**31),
    "int64": Field("l", -2**63),
    "int8": Field("b", -2**7),
    "string": Field("S", b"\xff\x00 not text"),
    "table": {"z": 1, "a": {}, "": ""},
    "timestamp": Field("T", 2**63),
    "uint16": Field("u", 2**16 - 1),
    "uint32": Field("i", 2**32 - 1),
    "uint8": Field("B", 2**8 - 1),
    "void": None,
}


def assert_passes_through(channel, queue, **properties):
    channel.publish(queue, **properties)
    assert channel.take(queue).encoded_properties == wire.encode_properties(**properties)


@pytest.mark.parametrize("size", [0, 1, FULL_FRAME - 1, FULL_FRAME, FULL_FRAME + 1, 5 * MIB])
@pytest.mark.parametrize("durable", [False, True])
def test_body_arrives_whole(channel, name, size, durable):
    body = random.Random(size).randbytes(size)
    channel.consume(channel.declare_queue(name, durable=durable, auto_delete=True))
    channel.publish(name, body, delivery_mode=2)
    assert channel.expect("basic.deliver").body == body


def test_large_bodies_of_changing_sizes_arrive_whole(channel, queue):
    for size in (MIB + 1, 2 * MIB, 4 * MIB + 1, MIB + 9, 13 * MIB, 3):
        body = random.Random(size).randbytes(size)
        channel.publish(queue, body)
        is_intact = channel.take(queue, no_ack=True).body == body
        assert is_intact, size


def test_body_may_come_in_frames_of_any_size(connection, channel, queue):
    connection.write(b"".join([
        channel.frame("basic.publish", routing_key=queue),
        wire.header_frame(channel.number, 4),
        *(wire.body_frame(channel.number, part) for part in [b"a", b"", b"bcd"]),
    ]))
    assert channel.take(queue).body == b"abcd"


def test_frames_may_come_a_byte_at_a_time(connection, channel, queue):
    for byte in channel.publish_frames(queue, "trickle", headers={"key": "value"}):
        connection.write(bytes([byte]))
    assert channel.take(queue).body == b"trickle"


def test_content_of_different_channels_may_interleave(connection, channel, queue):
    a, b = connection.channel().number, connection.channel().number
    connection.write(b"".join([
        wire.method_frame(a, "basic.publish", routing_key=queue),
        wire.method_frame(b, "basic.publish", routing_key=queue),
        wire.header_frame(a, 2),
        wire.header_frame(b, 2),
        *[wire.body_frame(a, b"a"), wire.body_frame(b, b"b")] * 2,
    ]))
    assert sorted(bodies([channel.take(queue), channel.take(queue)])) == ["aa", "bb"]


@pytest.mark.parametrize("key", PROPERTIES)
def test_each_property_passes_through_alone(channel, queue, key):
    assert_passes_through(channel, queue, **{key: PROPERTIES[key]})


def test_all_properties_pass_through_together(channel, queue, endpoint):
    assert_passes_through(channel, queue, **PROPERTIES, user_id=endpoint.user)


def test_absent_and_empty_headers_stay_distinct(channel, queue):
    assert_passes_through(channel, queue)
    assert_passes_through(channel, queue, headers={})


def test_every_field_type_passes_through_byte_for_byte(channel, queue):
    assert_passes_through(channel, queue, headers=EVERY_FIELD_TYPE)


def test_every_field_type_is_accepted_in_arguments(channel, exchange, name):
    channel.declare_queue(name, arguments=EVERY_FIELD_TYPE)
    channel.bind(name, exchange, arguments=EVERY_FIELD_TYPE)
    channel.consume(name, arguments=EVERY_FIELD_TYPE)


@pytest.mark.warren_only(reason="RabbitMQ sorts headers, drops repeated keys and fails on NaN")
def test_headers_are_never_normalised(channel, queue):
    entries = wire.encode_table_entries({"z": float("nan"), "a": 1})
    assert_passes_through(channel, queue, headers=entries * 2)


def test_routing_key_may_be_any_bytes(channel, queue, name):
    key = bytes(range(255))
    channel.bind(queue, channel.declare_exchange(name, "fanout"))
    channel.publish(key, exchange=name)
    assert wire.to_bytes(channel.take(queue).routing_key) == key


def test_user_id_must_be_the_publishers(channel, queue, endpoint):
    channel.publish(queue, user_id="somebody")
    with channel_error("basic.publish", 406, "PRECONDITION_FAILED - user_id property set to "
                       f"'somebody' but authenticated user was '{endpoint.user}'"):
        channel.receive()


@pytest.mark.parametrize("fault", [{"user_id": "somebody"}, {"expiration": "soon"}])
def test_missing_exchange_is_reported_before_a_fault_of_the_message(channel, name, fault):
    channel.publish("key", exchange=name, **fault)
    with channel_error("basic.publish", 404):
        channel.receive()


@pytest.mark.parametrize("body", [b"", b"x" * 200_000], ids=["empty", "large"])
def test_unroutable_mandatory_message_is_returned_whole(channel, exchange, body):
    channel.publish("key", body, exchange=exchange, mandatory=True, **PROPERTIES)
    returned = channel.expect("basic.return")
    assert returned.arguments == {
        "reply_code": 312, "reply_text": "NO_ROUTE", "exchange": exchange, "routing_key": "key",
    }
    assert returned.encoded_properties == wire.encode_properties(**PROPERTIES)
    assert returned.body == body


def test_only_unroutable_mandatory_messages_are_returned(channel, queue, name):
    channel.publish(queue, "routed", mandatory=True)
    channel.publish(name, "dropped")
    channel.publish(name, "returned", mandatory=True)
    assert channel.expect("basic.return").body == b"returned"


def test_reaching_only_an_exchange_is_unroutable(channel, exchange, name):
    channel.call("exchange.bind", source=exchange, destination=channel.declare_exchange(name))
    channel.publish("", exchange=exchange, mandatory=True)
    assert channel.expect("basic.return").exchange == exchange


def test_immediate_is_not_implemented(channel, queue):
    channel.publish(queue, immediate=True)
    with connection_error("basic.publish", 540, "NOT_IMPLEMENTED - immediate=true"):
        channel.receive()


def test_message_above_max_message_size_closes_only_its_channel(start_broker, connect):
    limit = 300_000
    connection = connect(start_broker({"max_message_size": limit}).endpoint)
    channel, bystander = connection.channel(), connection.channel()
    queue = channel.declare_queue()
    channel.publish(queue, bytes(limit))
    channel.publish(queue, bytes(limit + 1))
    with channel_error("basic.publish", 406, f"PRECONDITION_FAILED - message size {limit + 1} "
                                             f"is larger than configured max size {limit}"):
        channel.receive()
    assert len(bystander.take(queue).body) == limit
    assert bystander.get(queue) is None


@pytest.mark.warren_only(reason="RabbitMQ's limit is 16 MiB, checked once the body is in")
@pytest.mark.parametrize("size", [128 * MIB + 1, 2**64 - 1])
def test_oversized_message_is_refused_from_its_header(connection, channel, size):
    connection.write(channel.frame("basic.publish") + wire.header_frame(channel.number, size))
    with channel_error("basic.publish", 406, f"PRECONDITION_FAILED - message size {size} "
                                             f"is larger than configured max size {128 * MIB}"):
        channel.receive()


@pytest.mark.warren_only(reason="RabbitMQ's limit is 16 MiB")
def test_message_of_128_mib_survives_a_restart(start_broker, connect):
    broker = start_broker()
    body = random.Random(0).randbytes(MIB) * 128
    with connect(broker.endpoint) as connection:
        channel = connection.channel()
        channel.call("confirm.select")
        channel.publish(channel.declare_queue("large", durable=True), body, delivery_mode=2)
        channel.wait_for_confirms(1, 1)
    broker.restart()
    channel = connect(broker.endpoint).channel()
    is_intact = channel.take("large").body == body  # Keeps pytest from printing a difference.
    assert is_intact
    channel.call("queue.delete", queue="large")
