"""Clients that begin things and never finish them."""

import concurrent.futures
import contextlib
import selectors
import socket

import pytest

from support import wire
from support.brokers import LOOPBACK
from support.caps import MIB, capped
from support.certificates import Authority
from support.client import Channel, channel_error, connection_error
from support.node import is_sanitized
from support.stalling import assert_all_are_dropped, client_hello, stall
from support.tls import TlsNode
from support.waiting import wait_until

pytestmark = pytest.mark.warren_only(reason="warren's own limits")

CROWD = 300
BALANCER = "127.0.0.2"
# Together, clients may hold half of the watermark.
SMALL_NODE = {"vm_memory_high_watermark.absolute": "64MiB", "max_message_size": "8MiB",
              "queue_memory_limit": "4MiB", "journal.file_size": "1MiB"}
PIECE = bytes(64 * 1024)

needs_true_memory_use = pytest.mark.skipif(
    is_sanitized(), reason="the sanitizer's own memory raises the alarm")


def test_crowd_that_never_finishes_a_handshake_is_dropped(make_broker, dial, tmp_path):
    node = TlsNode(make_broker(), Authority(tmp_path), {
        "handshake_timeout": 500, "ssl_handshake_timeout": 500,
        "proxy_protocol.trusted.1": BALANCER}, dial)
    broker = node.broker
    broker.start()
    half_a_login = wire.PROTOCOL_HEADER + wire.method_frame(
        0, "connection.start-ok", client_properties={"a": "x" * 8000})[:-1]
    half_a_header = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\xff\xff" + bytes(65000)
    with capped(broker, 48 * MIB), contextlib.ExitStack() as cleanup:
        crowd = [stall(cleanup, (LOOPBACK, port), text, source) for port, text, source in [
            (broker.port, b"", None), (broker.port, half_a_login, None),
            (node.port, client_hello(), None), (broker.port, half_a_header, BALANCER),
        ] for _ in range(CROWD // 4)]
        assert_all_are_dropped(crowd)


def test_crowd_that_never_finishes_a_request_makes_way(start_broker, open_api, long):
    broker = start_broker()
    with capped(broker, 48 * MIB), contextlib.ExitStack() as cleanup:
        crowd = [stall(cleanup, (LOOPBACK, broker.management_port),
                       b"GET /api/whoami HTTP/1.1\r\nPadding: " + b"x" * 30_000)
                 for _ in range(CROWD)]
        assert open_api(broker).get("whoami")["name"] == "guest"
        assert_all_are_dropped(crowd if long else crowd[:CROWD - 256])


def begin_upload(cleanup, api, broker, size):
    """Returns the socket, and the status with which the server asks for the body or refuses it."""
    peer = stall(cleanup, (LOOPBACK, broker.management_port),
                 api.head("POST", "/api/definitions", size)[:-2] + b"Expect: 100-continue\r\n\r\n")
    return peer, int(peer.recv(4096).split()[1])


def test_bodies_in_progress_end_at_256_mib(start_broker, open_api, long):
    if not long:
        pytest.skip("needs --long")
    broker = start_broker({"vm_memory_high_watermark.absolute": "4GiB"})
    api = open_api(broker)
    with capped(broker, 400 * MIB), contextlib.ExitStack() as cleanup:
        for _ in range(2):
            begin_upload(cleanup, api, broker, 128 * MIB)[0].sendall(b" " * (120 * MIB))
        wait_until(lambda: begin_upload(cleanup, api, broker, 20 * MIB)[1] == 503, "a refusal")
        assert begin_upload(cleanup, api, broker, 16 * MIB)[1] == 100


def test_requests_in_progress_end_at_512(start_broker, open_api):
    broker = start_broker()
    api = open_api(broker)
    with capped(broker, 64 * MIB), contextlib.ExitStack() as cleanup:
        crowd, statuses = zip(*(begin_upload(cleanup, api, broker, 2) for _ in range(512)))
        assert set(statuses) == {100} and count_dropped(crowd) == 0
        wait_until(lambda: begin_upload(cleanup, api, broker, 2)[1] == 100, "one to make way")
        wait_until(lambda: count_dropped(crowd) == 1, "that one to be dropped")


def count_dropped(peers):
    with selectors.DefaultSelector() as selector:
        for peer in peers:
            selector.register(peer, selectors.EVENT_READ)
        return len(selector.select(0))


def begin_message(number, size):
    return (wire.method_frame(number, "channel.open")
            + wire.method_frame(number, "basic.publish", exchange="", routing_key="")
            + wire.header_frame(number, size, wire.encode_properties()))


def begin_messages(connection, channels, size):
    """Announces a message on each of that many new channels."""
    numbers = range(1, channels + 1)
    connection.write(b"".join(begin_message(number, size) for number in numbers))
    return numbers


def test_announcing_the_largest_message_on_every_channel_costs_little(start_broker, connect):
    broker = start_broker()
    with capped(broker, 48 * MIB):
        connection = connect(broker.endpoint)
        for number in begin_messages(connection, 2046, 128 * MIB):
            connection.write(wire.body_frame(number, b"x"))
        connection.channel(2047).sync()


@needs_true_memory_use
def test_half_a_message_on_every_channel_ends_at_the_connections_limit(start_broker, connect):
    broker = start_broker({"vm_memory_high_watermark.absolute": "4GiB"})
    with capped(broker, 640 * MIB):
        connection = connect(broker.endpoint)
        for number in begin_messages(connection, 2047, 10 * len(PIECE))[:1700]:
            connection.write(wire.body_frame(number, PIECE) * 5)
        with channel_error("basic.publish", 406, (
            "PRECONDITION_FAILED - this connection has more than 536870912 bytes of incomplete or "
            "uncommitted messages"
        )):
            Channel(connection, 512 * MIB // (5 * len(PIECE)) + 1).receive("channel.close")


@needs_true_memory_use
def test_half_messages_of_many_connections_end_at_the_nodes_limit(start_broker, connect):
    """No alarm would stop them, since they have all begun."""
    broker = start_broker(SMALL_NODE)
    modest, *hoarders = (connect(broker.endpoint) for _ in range(9))
    for connection in modest, *hoarders:
        begin_messages(connection, 8, 8 * MIB)
        connection.channel(9)
    modest.write(wire.body_frame(1, PIECE))
    with capped(broker, 160 * MIB):  # of the 320 that they send
        for connection in hoarders:
            with contextlib.suppress(ConnectionError):
                for number in range(1, 9):
                    connection.write(wire.body_frame(number, PIECE) * 80)
            with connection_error(None, 506):
                connection.control.receive("connection.close")
    modest.write(wire.body_frame(1, PIECE) * 127)
    Channel(modest, 1).sync()


@needs_true_memory_use
def test_room_for_bodies_that_never_come_counts_towards_the_nodes_limit(start_broker, connect):
    """Each is given the memory that the whole message before it has left resident."""
    broker = start_broker(SMALL_NODE)
    connection = connect(broker.endpoint)
    whole = connection.channel()
    with capped(broker, 160 * MIB):
        with contextlib.suppress(ConnectionError):
            for number in range(2, 42):
                whole.publish("nowhere", bytes(8 * MIB))
                connection.write(begin_message(number, 8 * MIB))
        broker.wait_for_log("and this connection the most")


@needs_true_memory_use
def test_many_clients_that_never_read_a_large_message_are_dropped(start_broker, connect, long):
    if not long:
        pytest.skip("needs --long")
    broker = start_broker(SMALL_NODE)
    channel = connect(broker.endpoint).channel()
    queue = channel.declare_queue("q")
    channel.publish_confirmed(queue, [bytes(8 * MIB)] * 20)
    deaf = [connect(broker.endpoint).channel() for _ in range(20)]
    with capped(broker, 200 * MIB):
        for each in deaf:
            each.connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            each.send("basic.get", queue=queue)
        broker.wait_for_log("and this connection the most")
    for each in deaf:
        each.connection.drop()
    channel.wait_for_count(queue, 20)


@needs_true_memory_use
@pytest.mark.parametrize("method, count", [("basic.consume", 900_000), ("basic.get", 150_000)])
def test_client_that_never_acknowledges_is_closed_and_loses_nothing(
    start_broker, connect, long, method, count
):
    if method == "basic.consume" and not long:
        pytest.skip("needs --long")
    broker = start_broker(SMALL_NODE)
    channel = connect(broker.endpoint).channel()
    queue = channel.declare_queue("q")
    channel.connection.write(channel.publish_frames(queue) * count)
    channel.wait_for_count(queue, count)
    with capped(broker, 128 * MIB):
        hoarder = connect(broker.endpoint).channel()
        requests = hoarder.frame(method, queue=queue) * (count if method == "basic.get" else 1)
        with concurrent.futures.ThreadPoolExecutor() as background:
            background.submit(hoarder.connection.write, requests)
            assert b"RESOURCE_ERROR" in hoarder.connection.read_until_disconnected()
    channel.wait_for_count(queue, count)
