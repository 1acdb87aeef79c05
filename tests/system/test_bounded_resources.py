"""Memory is bounded by settings and disk by live data, whatever the clients do."""

import contextlib
import os
import shutil

import pytest

from support import payloads
from support.client import PERSISTENT
from support.waiting import wait_until

MIB = 1024 * 1024
SETTINGS = {"queue_memory_limit": "4MiB", "journal.file_size": "4MiB"}
BODY_SIZE = 32 * 1024
BACKLOG = range(192 * MIB // BODY_SIZE)
# The queues' limit, with room for the journal's, the spools' and the sockets' buffers.
MEMORY_GROWTH_MAX = 64 * MIB
DISK_GROWTH_MAX = 48 * MIB


class MemoryWatch:
    """Checks the broker's growth since it was idle, unless its size says nothing about warren."""

    def __init__(self, broker):
        self.broker = broker
        self.idle_bytes = broker.anonymous_rss_bytes()
        self.applies = broker.name == "warren" and os.environ.get("WARREN_SANITIZED") != "1"

    def check(self):
        if self.applies:
            assert self.broker.anonymous_rss_bytes() - self.idle_bytes < MEMORY_GROWTH_MAX

    def during(self, steps):
        for index, step in enumerate(steps):
            if index % 100 == 0:
                self.check()
            yield step
        self.check()


@pytest.fixture
def broker(start_broker):
    broker = start_broker(SETTINGS)
    yield broker
    broker.stop()
    # pytest keeps the directories of its last few runs, and these are large.
    shutil.rmtree(broker.data_dir)


@pytest.fixture
def memory(broker):
    return MemoryWatch(broker)


@pytest.fixture
def channel(broker, connect):
    return connect(broker.endpoint).channel()


def publish_backlog(channel, memory, queues, **properties):
    """Deals the backlog out as fast as the broker takes it, without confirms to pace it."""
    for number in memory.during(BACKLOG):
        body = payloads.make(number, BODY_SIZE)
        channel.publish(queues[number % len(queues)], body, **properties)


def receive_backlog(channel, memory, redelivered=False):
    for number in memory.during(BACKLOG):
        message = channel.receive("basic.deliver")
        assert payloads.number_of(message.body) == number
        assert message.redelivered == redelivered


def wait_for_disk_to_shrink(broker, idle_bytes):
    wait_until(lambda: broker.disk_use_bytes() - idle_bytes < DISK_GROWTH_MAX, "disk to be freed")


@pytest.mark.parametrize("durable, delivery_mode", [
    pytest.param(True, PERSISTENT, id="persistent"),
    pytest.param(True, 1, id="transient message"),
    pytest.param(False, 1, id="transient queue"),
])
def test_backlog_far_above_the_memory_limit_comes_back_in_order(
    channel, memory, durable, delivery_mode
):
    queue = channel.declare_queue(durable=durable)
    publish_backlog(channel, memory, [queue], delivery_mode=delivery_mode)
    channel.wait_for_count(queue, len(BACKLOG))
    channel.consume(queue, no_ack=True)
    receive_backlog(channel, memory)


def test_memory_limit_covers_all_queues_together(channel, memory):
    queues = [channel.declare_queue() for _ in range(128)]
    publish_backlog(channel, memory, queues)
    for queue in memory.during(queues):
        channel.wait_for_count(queue, len(BACKLOG) // len(queues))


@pytest.mark.warren_only(reason="checks nothing but warren's memory")
def test_backlog_of_tiny_messages_costs_no_memory_for_each(channel, memory):
    queue = channel.declare_queue("tiny", durable=True)
    thousand = channel.publish_frames(queue, "x", delivery_mode=PERSISTENT) * 1000
    for _ in memory.during(range(1000)):
        channel.connection.write(thousand)
    channel.wait_for_count(queue, 1_000_000)
    memory.check()
    assert channel.call("queue.purge", queue=queue).message_count == 1_000_000


def test_backlog_stays_on_disk_across_a_restart(broker, channel, memory, connect):
    channel.declare_queue("backlog", durable=True)
    channel.publish_confirmed("backlog", (payloads.make(n, BODY_SIZE) for n in BACKLOG))
    channel.connection.close()
    broker.restart()
    channel = connect(broker.endpoint).channel()
    assert channel.count("backlog") == len(BACKLOG)
    channel.consume("backlog", no_ack=True)
    receive_backlog(channel, memory)


@pytest.mark.parametrize("durable", [False, True])
def test_unacknowledged_bodies_page_out_and_can_be_requeued(channel, memory, durable):
    queue = channel.declare_queue(durable=durable)
    channel.consume(queue)
    for number in memory.during(BACKLOG):
        channel.publish(queue, payloads.make(number, BODY_SIZE), delivery_mode=PERSISTENT)
        channel.expect("basic.deliver")
    channel.call("basic.recover", requeue=True)
    receive_backlog(channel, memory, redelivered=True)


@pytest.mark.parametrize("no_ack", [False, True])
def test_consumer_that_stops_reading_costs_no_memory_and_can_catch_up(
    broker, channel, memory, connect, no_ack
):
    queue = channel.declare_queue()
    stalled = connect(broker.endpoint).channel()
    stalled.consume(queue, no_ack=no_ack)
    publish_backlog(channel, memory, [queue])
    assert channel.count(queue) > 0
    memory.check()
    receive_backlog(stalled, memory)


@pytest.mark.warren_only(reason="checks nothing but warren's memory")
@pytest.mark.parametrize("replies", ["returns", "gets"])
def test_client_that_never_reads_its_replies_costs_no_memory(
    broker, channel, memory, connect, replies
):
    deaf = connect(broker.endpoint).channel()
    if replies == "returns":
        request = deaf.publish_frames("nowhere", bytes(BODY_SIZE), mandatory=True)
    else:
        queue = channel.declare_queue()
        publish_backlog(channel, memory, [queue])
        channel.wait_for_count(queue, len(BACKLOG))
        request = deaf.frame("basic.get", queue=queue, no_ack=True)
    # The broker is expected to stop reading, which shows only as a write that makes no progress.
    deaf.connection.socket.settimeout(0.5)
    with contextlib.suppress(TimeoutError):
        for _ in memory.during(BACKLOG):
            deaf.connection.write(request)
    for _ in memory.during(range(1000)):
        channel.sync()


@pytest.mark.warren_only(reason="checks nothing but warren's memory")
def test_publishes_behind_many_slow_methods_cost_no_memory(channel, memory):
    queue = channel.declare_queue()
    slow = channel.frame("exchange.declare", exchange="x", type="topic", durable=True, nowait=True)
    slow += channel.frame("exchange.delete", exchange="x", nowait=True)
    channel.connection.socket.settimeout(150)  # a write waits for all 3,000 commits
    channel.connection.write(slow * 1500)
    for _ in memory.during(range(1200)):
        channel.publish(queue, bytes(120 * 1024))
    channel.wait_for_count(queue, 1200)


@pytest.mark.warren_only(reason="warren's own files")
def test_one_ancient_unacknowledged_message_does_not_pin_the_disk(broker, channel, connect):
    idle_bytes = broker.disk_use_bytes()
    channel.publish_confirmed(channel.declare_queue("work", durable=True), ["ancient"])
    channel.take("work")
    worker = connect(broker.endpoint).channel()
    # Each batch is twice the memory limit, so that it passes through the spool.
    batch = [bytes(BODY_SIZE)] * (8 * MIB // BODY_SIZE)
    for _ in range(len(BACKLOG) // len(batch)):
        worker.publish_confirmed("work", batch)
        tag = worker.consume("work")
        worker.ack(worker.deliveries(len(batch))[-1].delivery_tag, multiple=True)
        worker.call("basic.cancel", consumer_tag=tag)
    wait_for_disk_to_shrink(broker, idle_bytes)
    broker.kill()
    broker.start()
    assert connect(broker.endpoint).channel().take("work").body == b"ancient"


@pytest.mark.warren_only(reason="warren's own files")
@pytest.mark.parametrize("ending", ["queue.purge", "queue.delete", "crash"])
def test_discarded_backlog_gives_its_disk_back(broker, channel, memory, ending):
    idle_bytes = broker.disk_use_bytes()
    queue = channel.declare_queue(durable=ending != "crash")
    publish_backlog(channel, memory, [queue], delivery_mode=PERSISTENT)
    channel.wait_for_count(queue, len(BACKLOG))
    if ending == "crash":
        broker.kill()
        broker.start()
    else:
        assert channel.call(ending, queue=queue).message_count == len(BACKLOG)
    wait_for_disk_to_shrink(broker, idle_bytes)
