"""Opening and closing connections: protocol header, login, tuning and heartbeats."""

import re
from dataclasses import replace

import pytest

from support import wire
from support.client import Disconnected, Refused, connection_error, login_refused

CAPABILITIES_IN_USE = [
    "authentication_failure_close",
    "basic.nack",
    "connection.blocked",
    "consumer_cancel_notify",
    "consumer_priorities",
    "direct_reply_to",
    "exchange_exchange_bindings",
    "per_consumer_qos",
    "publisher_confirms",
]


def amqplain(**fields):
    return {"mechanism": "AMQPLAIN", "response": wire.encode_table_entries(fields)}


def turned_away():
    """Early in the handshake, connection.close before the hang-up is optional."""
    return pytest.raises((Disconnected, Refused))


def test_start_offers_0_9_1_with_plain_and_amqplain(dial):
    start = dial().start()
    assert (start.version_major, start.version_minor) == (0, 9)
    assert {"PLAIN", "AMQPLAIN"} <= set(start.mechanisms.split())
    assert start.locales == "en_US"


def test_server_properties_are_what_client_libraries_look_for(dial):
    properties = dial().start().server_properties
    assert properties["product"] == "RabbitMQ"
    assert re.fullmatch(r"4\.2\.\d+", properties["version"])
    assert {"cluster_name", "copyright", "information", "platform"} <= properties.keys()
    for capability in CAPABILITIES_IN_USE:
        assert properties["capabilities"][capability] is True


@pytest.mark.warren_only(reason="names warren")
def test_warren_names_itself_in_platform_and_information(dial):
    properties = dial().start().server_properties
    assert "warren" in properties["platform"].lower()
    assert "warren" in properties["information"].lower()


@pytest.mark.warren_only(reason="RabbitMQ has more features")
def test_only_capabilities_that_these_tests_exercise_are_advertised(dial):
    capabilities = dial().start().server_properties["capabilities"]
    assert sorted(name for name in capabilities if capabilities[name]) == CAPABILITIES_IN_USE


def test_default_tuning(dial):
    connection = dial()
    connection.start()
    assert connection.log_in().arguments == {
        "channel_max": 2047, "frame_max": 131072, "heartbeat": 60,
    }


@pytest.mark.parametrize("header", [
    b"AMQP\x00\x00\x09\x02",
    pytest.param(b"GET / HTTP/1.1\r\n\r\n",
                 marks=pytest.mark.warren_only(reason="RabbitMQ proposes AMQP 1.0")),
    pytest.param(b"AMQP\x03\x01\x00\x00",
                 marks=pytest.mark.warren_only(reason="RabbitMQ speaks AMQP 1.0")),
])
def test_wrong_protocol_header_is_answered_with_the_right_one(dial, header):
    connection = dial()
    connection.write(header)
    assert connection.read_until_disconnected() == wire.PROTOCOL_HEADER


def test_amqplain_logs_in(dial, endpoint):
    connection = dial()
    connection.start()
    connection.open(connection.log_in(**amqplain(LOGIN=endpoint.user, PASSWORD=endpoint.password)))
    connection.channel().sync()


@pytest.mark.parametrize("change", [{"password": "wrong"}, {"password": ""}, {"user": "nobody"}])
def test_bad_plain_login_is_refused(connect, endpoint, change):
    with login_refused():
        connect(replace(endpoint, **change))


def test_bad_amqplain_login_is_refused(dial, endpoint):
    connection = dial()
    connection.start()
    with login_refused("AMQPLAIN"):
        connection.log_in(**amqplain(LOGIN=endpoint.user, PASSWORD="wrong"))


def test_bad_login_is_a_bare_hang_up_without_authentication_failure_close(connect, endpoint):
    with pytest.raises(Disconnected):
        connect(replace(endpoint, password="wrong"), capabilities={})


@pytest.mark.parametrize("start_ok", [
    pytest.param({"mechanism": "UNHEARD-OF"}, id="unknown mechanism"),
    pytest.param({"response": "no separators"}, id="malformed PLAIN"),
    pytest.param(amqplain(LOGIN="guest"), id="AMQPLAIN without password"),
    pytest.param({"mechanism": "AMQPLAIN", "response": b"\x05LOG"}, id="truncated AMQPLAIN"),
])
def test_unusable_login_ends_the_connection(dial, start_ok):
    connection = dial()
    connection.start()
    with turned_away():
        connection.log_in(**start_ok)


def test_unknown_vhost_is_refused(connect, endpoint):
    with connection_error("connection.open", 530, "NOT_ALLOWED - vhost absent not found"):
        connect(replace(endpoint, vhost="absent"))


@pytest.mark.parametrize("frame", [
    pytest.param(wire.method_frame(0, "connection.tune-ok", channel_max=1, frame_max=8192),
                 id="tune-ok"),
    pytest.param(wire.method_frame(0, "connection.open", vhost="/"), id="open"),
    pytest.param(wire.method_frame(1, "channel.open"), id="channel.open"),
])
def test_login_cannot_be_skipped(dial, frame):
    connection = dial()
    connection.start()
    connection.write(frame)
    with turned_away():
        connection.read_method()


def test_channel_cannot_open_before_the_vhost(dial):
    connection = dial()
    connection.start()
    connection.control.send("connection.tune-ok", **connection.log_in().arguments)
    with connection_error(None, 505):
        connection.channel()


@pytest.mark.parametrize("tuning", [
    {"frame_max": 4095},
    {"frame_max": 131073},
    {"frame_max": 0},
    {"channel_max": 2048},
    {"channel_max": 0},
], ids=str)
def test_tuning_outside_the_offered_limits_ends_the_connection(connect, tuning):
    with turned_away():
        connect(**tuning)


@pytest.mark.parametrize("frame_max", [
    pytest.param(4096, marks=pytest.mark.warren_only(reason="RabbitMQ's minimum is 8192")),
    8192,
    10001,
])
def test_bodies_are_split_to_each_connections_frame_max(connect, channel, queue, frame_max):
    body = bytes(range(256)) * 600
    narrow = connect(frame_max=frame_max).channel()
    channel.publish(queue, body)
    assert narrow.take(queue).body == body
    narrow.publish(queue, body)
    assert channel.take(queue).body == body


def test_channel_max_limits_how_many_channels_are_open(connect):
    connection = connect(channel_max=2)
    connection.channel(1).close()
    connection.channel(1)
    connection.channel(2)
    with connection_error(None, 530, "NOT_ALLOWED - number of channels opened (2) has reached "
                                     "the negotiated channel_max (2)"):
        connection.channel(3)


def test_idle_broker_sends_heartbeats_and_keeps_a_client_that_answers(connect):
    connection = connect(heartbeat=1)
    for _ in range(7):
        assert connection.read_frame() == (wire.FRAME_HEARTBEAT, 0, b"")
        connection.write(wire.heartbeat_frame())
    connection.channel().sync()


def test_silent_client_is_dropped_and_loses_what_it_held(connect, channel, queue):
    channel.fill(queue, "a")
    silent = connect(heartbeat=1)
    holder = silent.channel()
    holder.take(queue)
    private = holder.declare_queue(exclusive=True)
    assert silent.read_until_disconnected().replace(wire.heartbeat_frame(), b"") == b""
    assert channel.take(queue).redelivered
    channel.wait_until_deleted(private)


def test_heartbeats_are_accepted_at_any_point(dial):
    connection = dial()
    connection.start()
    connection.write(wire.heartbeat_frame())
    connection.open(connection.log_in())
    channel = connection.channel()
    queue = channel.declare_queue(exclusive=True)
    connection.write(wire.heartbeat_frame().join([
        channel.frame("basic.publish", routing_key=queue),
        wire.header_frame(channel.number, 1),
        wire.body_frame(channel.number, b"a"),
    ]))
    assert channel.take(queue).body == b"a"


def test_broker_hangs_up_once_its_close_is_acknowledged(connection):
    with pytest.raises(Refused):
        connection.control.call("basic.qos")
    connection.control.send("connection.close-ok")
    assert connection.read_until_disconnected() == b""


def test_crossing_connection_close_is_answered(connection):
    with pytest.raises(Refused):
        connection.control.call("basic.qos")
    connection.close()
