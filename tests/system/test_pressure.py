"""Short of memory, disk or descriptors, the broker holds back publishers and serves the rest."""

import contextlib
import fcntl
import os
import select
import shutil
import socket
import struct
import tempfile

import pytest

from support.client import CAPABILITIES, PERSISTENT, Disconnected, Refused, bodies
from support.node import Node, is_sanitized
from support.waiting import PATIENCE_S, outlast, wait_until

MIB = 1024 * 1024
GIB = 1024 * MIB
SMALL_STORE = {"queue_memory_limit": "4MiB", "journal.file_size": "4MiB"}
NO_MEMORY = {"vm_memory_high_watermark.absolute": 100_000}
# Long enough for a publish that should be held back to show, if it were let through.
QUIET_MS = 200

needs_true_memory_use = pytest.mark.skipif(
    is_sanitized(), reason="the sanitizer's own memory is large and does not shrink")


@pytest.fixture
def open_channel(connect):
    """Opens a channel on a new connection that asks to be told when it is blocked."""
    capabilities = {**CAPABILITIES, "connection.blocked": True}
    return lambda broker: connect(broker.endpoint, capabilities=capabilities).channel()


@pytest.fixture
def start_bulky(start_broker):
    """Starts a broker whose data is too large to be left among pytest's recent runs."""
    with contextlib.ExitStack() as cleanup:
        def start(config):
            broker = start_broker({**SMALL_STORE, **config})
            cleanup.callback(shutil.rmtree, broker.data_dir)
            cleanup.callback(broker.stop)
            return broker

        yield start


@pytest.fixture
def ballast(tmp_path):
    """An open, nameless file to fill the disk with. Concurrent runs take turns."""
    turn = os.open(tempfile.gettempdir(), os.O_RDONLY)
    try:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if shutil.disk_usage(tmp_path).free < 8 * GIB:
            pytest.skip("needs 8 GiB of free disk")
        with tempfile.TemporaryFile(dir=tmp_path) as file:
            yield file
    finally:
        os.close(turn)


def has_news(channel):
    """Whether the broker has said anything about the connection that is not yet taken."""
    connection = channel.connection
    return bool(connection.control.inbox or select.select([connection.socket], [], [], 0)[0])


def blocked_reason(channel):
    return channel.connection.control.expect("connection.blocked").reason


def publish_until_blocked(channel, queue):
    """Returns how many messages that took."""
    published = []

    def publish_one_more():
        channel.publish(queue, "x")
        published.append("x")
        return has_news(channel)

    wait_until(publish_one_more, "connection.blocked")
    return len(published)


def reset(channel):
    """Hangs up in a way that overtakes whatever the broker has not read."""
    channel.connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                                         struct.pack("ii", 1, 0))
    channel.connection.drop()


@pytest.mark.parametrize("config, reason", [
    (NO_MEMORY, "low on memory"),
    ({"vm_memory_high_watermark.relative": "0.000001"}, "low on memory"),
    ({"disk_free_limit.absolute": 2**60}, "low on disk"),
    ({"disk_free_limit.relative": "100000.0"}, "low on disk"),
], ids=["memory absolute", "memory relative", "disk absolute", "disk relative"])
def test_publisher_is_blocked_and_told_why(start_broker, open_channel, config, reason):
    broker = start_broker(config)
    publisher, bystander = open_channel(broker), open_channel(broker)
    publish_until_blocked(publisher, publisher.declare_queue("work"))
    assert blocked_reason(publisher) == reason
    publisher.publish("work", "held back")
    outlast(QUIET_MS)
    assert "held back" not in bystander.drain("work")
    assert not has_news(bystander)


def test_consumers_carry_on_during_an_alarm(node, open_channel):
    node.channel.publish_confirmed(node.channel.declare_durable("work"), "abc")
    node.broker.config.update(NO_MEMORY)
    consumer = node.restart("stop")
    publisher = open_channel(node.broker)
    publish_until_blocked(publisher, "nowhere")

    consumer.call("basic.qos", prefetch_count=1)
    consumer.consume("work")
    for text in [b"a", b"b", b"c"]:
        message = consumer.receive("basic.deliver")
        assert message.body == text
        consumer.ack(message.delivery_tag)
    consumer.call("queue.delete", queue=consumer.declare_durable("new"))


def test_client_without_the_capability_is_blocked_untold(start_broker, connect, open_channel):
    broker = start_broker(NO_MEMORY)
    publish_until_blocked(open_channel(broker), "nowhere")
    publisher = connect(broker.endpoint).channel()
    publisher.call("confirm.select")
    publisher.publish("nowhere", "a")
    outlast(QUIET_MS)
    assert not has_news(publisher)


@pytest.mark.warren_only(reason="without heartbeats, RabbitMQ does not notice")
@pytest.mark.parametrize("hang_up", [lambda channel: channel.connection.drop(), reset],
                         ids=["close", "reset"])
def test_blocked_client_that_hangs_up_is_noticed(start_broker, open_channel, hang_up):
    broker = start_broker(NO_MEMORY)
    publisher = open_channel(broker)
    queue = publisher.declare_queue("own", exclusive=True)
    publish_until_blocked(publisher, queue)
    blocked_reason(publisher)
    publisher.publish(queue, "unread")
    hang_up(publisher)
    open_channel(broker).wait_until_deleted(queue)


def test_blocked_client_is_not_dropped_for_missing_heartbeats(start_broker, connect):
    broker = start_broker(NO_MEMORY)
    publisher = connect(broker.endpoint, capabilities={"connection.blocked": True},
                        heartbeat=1).channel()
    publish_until_blocked(publisher, "nowhere")
    blocked_reason(publisher)
    # The broker sends two a second, and gives up on a silent client within three seconds.
    for _ in range(7):
        assert publisher.connection.read_frame().payload == b""


def test_disk_alarm_clears_by_itself_and_loses_nothing(
    ballast, start_broker, open_channel, tmp_path
):
    # The margin allows for whatever else writes to this disk meanwhile.
    broker = start_broker({"disk_free_limit.absolute": shutil.disk_usage(tmp_path).free - 2 * GIB})
    publisher, consumer = open_channel(broker), open_channel(broker)
    publisher.publish_confirmed(publisher.declare_durable("work"), ["before"])

    os.posix_fallocate(ballast.fileno(), 0, 4 * GIB)
    count = publish_until_blocked(publisher, "work")
    assert blocked_reason(publisher) == "low on disk"
    publisher.publish("work", "held back", delivery_mode=PERSISTENT)
    assert consumer.collect("work", 1) == ["before"]

    ballast.truncate(0)
    publisher.connection.control.expect("connection.unblocked")
    publisher.publish_confirmed("work", ["after"])
    assert consumer.drain("work") == ["x"] * count + ["held back", "after"]
    assert not has_news(consumer)


@needs_true_memory_use
@pytest.mark.warren_only(reason="the watermark is sized for warren")
@pytest.mark.parametrize("arguments", [{}, {"max_priority": 3}, {"queue_type": "quorum"}], ids=repr)
def test_backlog_pages_out_instead_of_raising_the_alarm(start_bulky, open_channel, arguments):
    broker = start_bulky({"vm_memory_high_watermark.absolute": "96MiB", "queue_memory_limit": None})
    channel = open_channel(broker)
    channel.declare_durable("backlog", **arguments)
    for number in range(6000):
        channel.publish("backlog", bytes(32 * 1024), priority=number % 4)
    channel.wait_for_count("backlog", 6000)
    assert not has_news(channel)


@needs_true_memory_use
@pytest.mark.warren_only(reason="the watermark is sized for warren")
def test_memory_that_cannot_page_raises_the_alarm_until_it_is_freed(start_bulky, open_channel):
    broker = start_bulky({"vm_memory_high_watermark.absolute": "64MiB"})
    hoarder, publisher = open_channel(broker), open_channel(broker)
    queue = hoarder.declare_queue("work")
    hoarder.call("tx.select")
    message = hoarder.publish_frames(queue, bytes(16 * 1024))
    for _ in range(256 * MIB // len(message)):
        watched = [hoarder.connection.socket]
        if select.select(watched, watched, [], PATIENCE_S)[0]:
            break
        hoarder.connection.write(message)
    count = publish_until_blocked(publisher, queue)
    assert blocked_reason(publisher) == "low on memory"

    reset(hoarder)
    publisher.connection.control.expect("connection.unblocked")
    publisher.wait_for_count(queue, count)


@pytest.mark.warren_only(reason="RabbitMQ shows the state only through its management API")
def test_publisher_that_outruns_the_disk_is_slowed_alone(start_bulky, open_channel):
    broker = start_bulky({"log.console.level": "debug"})
    flooder, bystander = open_channel(broker), open_channel(broker)
    flooder.declare_durable("flooded")
    bystander.declare_durable("quiet")
    burst = flooder.publish_frames("flooded", bytes(MIB), delivery_mode=PERSISTENT) * 32
    for bursts in range(1, 17):
        flooder.connection.write(burst)
        bystander.publish_confirmed("quiet", "a")
        if "is in state flow" in broker.log():
            break
    broker.wait_for_log("is in state flow")
    slowed = [line for line in broker.log().splitlines() if "is in state flow" in line]
    assert not any(f":{bystander.connection.socket.getsockname()[1]}" in line for line in slowed)
    flooder.wait_for_count("flooded", bursts * 32)
    assert not has_news(flooder)


@pytest.mark.warren_only(reason="depends on warren's own reserve of descriptors")
def test_out_of_descriptors_new_connections_are_closed_and_old_ones_work(
    start_broker, connect, dial
):
    limit = 256
    node = Node(start_broker({"journal.file_size": "64KiB"}, descriptor_limit=limit), connect)
    crowd = []
    with pytest.raises((Disconnected, Refused, ConnectionError)):
        for _ in range(limit):
            crowd.append(connect(node.broker.endpoint))
    for _ in range(50):
        assert dial(node.broker.endpoint).read_until_disconnected() == b""

    channel = crowd[-1].channel()
    channel.publish_confirmed(channel.declare_durable("kept"), "ab")
    node.force_checkpoints()
    assert bodies([channel.take("kept")]) == ["a"]

    def is_accepted():
        with contextlib.suppress(Disconnected, Refused, ConnectionError):
            return connect(node.broker.endpoint)

    for connection in crowd[:10]:
        connection.drop()
    wait_until(is_accepted, "room for a new connection")
    assert node.restart("kill").drain("kept") == ["a", "b"]
