"""x-delayed-message holds each message for its x-delay, then routes it as x-delayed-type."""

import random
import shutil

import pytest

from support import payloads
from support.client import PERSISTENT, bodies, numbered, precondition_failed_naming
from support.node import is_sanitized
from support.waiting import Stopwatch, in_time, outlast
from support.wire import Field

pytestmark = pytest.mark.warren_only(reason="RabbitMQ's plugin for this is archived")

MIB = 1024 * 1024
DELAY_MS = 100
# For what must still be pending some steps later, even on a busy machine.
ROOMY_DELAY_MS = 1500
HOUR_MS = 3_600_000


def declare_delayed(channel, name, kind="direct", **arguments):
    return channel.declare_exchange(name, "x-delayed-message", durable=True,
                                    arguments={"x-delayed-type": kind, **arguments})


def send(channel, exchange, texts, delay, key="", **options):
    channel.publish_confirmed(key, texts, exchange=exchange, headers={"x-delay": delay}, **options)


def declare_pair(channel):
    """A delayed exchange "later" that feeds a queue "work"."""
    channel.bind(channel.declare_durable("work"), declare_delayed(channel, "later"))


@pytest.fixture
def delayed(channel, queue, unique):
    """A delayed exchange that sends the empty key to `queue`."""
    exchange = declare_delayed(channel, unique())
    channel.bind(queue, exchange)
    return exchange


@pytest.mark.parametrize("delay", [
    *(Field(tag, DELAY_MS) for tag in "bBsuIilfd"), str(DELAY_MS),
], ids=repr)
def test_message_arrives_after_its_delay_with_the_delay_negated(channel, queue, delayed, delay):
    channel.consume(queue)
    stopwatch = Stopwatch()
    channel.publish("", "a", exchange=delayed, message_id="id",
                    headers={"x-delay": delay, "own": "kept"})
    message = channel.receive("basic.deliver")
    stopwatch.assert_reached(DELAY_MS)
    assert (message.body, message.exchange, message.redelivered) == (b"a", delayed, False)
    assert message.typed_headers == {"x-delay": Field("I", -DELAY_MS), "own": "kept"}
    assert message.properties["message_id"] == "id"


@pytest.mark.parametrize("headers", [{}, {"x-delay": 0}, {"x-delay": -HOUR_MS}], ids=repr)
def test_message_without_a_positive_delay_is_routed_at_once(channel, queue, delayed, headers):
    channel.publish_confirmed("", "a", exchange=delayed, headers=headers)
    assert channel.drain(queue) == ["a"]
    assert not channel.is_routable("unbound", exchange=delayed, headers=headers)


@pytest.mark.parametrize("delay", [
    "soon", "", None, [1], float("nan"), float("inf"), 1e300, 2**63 - 1, -2**63, "9" * 40,
], ids=repr)
def test_absurd_delay_does_not_hold_up_other_messages(connection, channel, queue, delayed, delay):
    connection.channel().publish("unbound", exchange=delayed, headers={"x-delay": delay})
    send(channel, delayed, "a", 1)
    assert channel.collect(queue, 1) == ["a"]


def test_short_delay_overtakes_long_ones(channel, queue, delayed):
    for delay in [2**32 + 1, HOUR_MS, DELAY_MS]:
        send(channel, delayed, [str(delay)], delay)
    assert channel.collect(queue, 1) == [str(DELAY_MS)]
    assert channel.count(queue) == 0


def test_none_of_many_different_delays_is_early(channel, queue, delayed):
    delays = random.Random(1).sample(range(1, 1200), 300)
    channel.consume(queue, no_ack=True)
    stopwatches = {}
    for delay in delays:
        stopwatches[delay] = Stopwatch()
        channel.publish("", str(delay), exchange=delayed, headers={"x-delay": delay})
    for _ in delays:
        delay = int(channel.receive("basic.deliver").body)
        stopwatches.pop(delay).assert_reached(delay)


def test_equal_delays_keep_their_order(channel, queue, delayed):
    texts = numbered(3000)
    send(channel, delayed, texts, DELAY_MS)
    channel.consume(queue, no_ack=True)
    assert bodies(channel.deliveries(len(texts))) == texts


@pytest.mark.parametrize("kind, binding, reached", [
    ("direct", {"routing_key": "a.b"}, ["a.b"]),
    ("topic", {"routing_key": "*.b"}, ["c.b", "a.b"]),
    ("headers", {"arguments": {"key": "a.b"}}, ["a.b"]),
    ("fanout", {}, ["c.d", "c.b", "a.b"]),
    ("x-consistent-hash", {"routing_key": "1"}, ["c.d", "c.b", "a.b"]),
])
def test_delayed_type_decides_the_routing(channel, queue, name, kind, binding, reached):
    channel.bind(queue, declare_delayed(channel, name, kind), **binding)
    for key in ["c.d", "c.b", "a.b"]:
        channel.publish(key, key, exchange=name, headers={"x-delay": 10, "key": key})
    assert channel.collect(queue, len(reached)) == reached


def test_bindings_count_when_the_message_is_due(channel, declare, queue, delayed):
    late = declare()
    send(channel, delayed, "a", ROOMY_DELAY_MS)
    channel.call("queue.unbind", queue=queue, exchange=delayed)
    channel.bind(late, delayed)
    assert channel.collect(late, 1) == ["a"]
    assert channel.count(queue) == 0


def test_mandatory_does_not_return_a_delayed_message(channel, queue, delayed):
    assert channel.is_routable("unbound", exchange=delayed, headers={"x-delay": 1})


def test_cc_and_bcc_apply_when_the_message_is_due(channel, declare, delayed):
    queues = {key: declare() for key in ["copy", "blind"]}
    for key, queue in queues.items():
        channel.bind(queue, delayed, key)
    channel.publish("", exchange=delayed, headers={"x-delay": 1, "CC": ["copy"], "BCC": ["blind"]})
    for queue in queues.values():
        assert channel.take(queue).headers == {"x-delay": -1, "CC": ["copy"]}


def test_alternate_takes_an_unroutable_message_when_it_is_due(channel, queue, exchange, name):
    channel.bind(queue, exchange)
    declare_delayed(channel, name, **{"alternate-exchange": exchange})
    stopwatch = Stopwatch()
    send(channel, name, "a", DELAY_MS)
    assert channel.collect(queue, 1) == ["a"]
    stopwatch.assert_reached(DELAY_MS)
    assert channel.count(queue) == 0


def test_exchange_behind_another_one_delays_only_its_own_share(
    channel, declare, queue, exchange, delayed
):
    prompt = declare()
    channel.bind(prompt, exchange)
    channel.call("exchange.bind", source=exchange, destination=delayed)
    stopwatch = Stopwatch()
    send(channel, exchange, "a", DELAY_MS)
    assert channel.take(prompt).headers == {"x-delay": DELAY_MS}
    assert channel.collect(queue, 1) == ["a"]
    stopwatch.assert_reached(DELAY_MS)
    assert channel.count(prompt) == 0


def test_expiration_starts_when_the_delay_ends(channel, queue, delayed):
    channel.consume(queue)
    send(channel, delayed, "a", 3 * DELAY_MS, expiration=str(2 * DELAY_MS))
    assert bodies(channel.deliveries(1)) == ["a"]


def test_rolled_back_message_is_never_due(channel, queue, delayed):
    channel.call("tx.select")
    for text, ending in [("withdrawn", "tx.rollback"), ("final", "tx.commit")]:
        channel.publish("", text, exchange=delayed, headers={"x-delay": 1})
        channel.call(ending)
    assert channel.collect(queue, 1) == ["final"]


def test_deleting_the_exchange_drops_what_is_pending(channel, queue, delayed):
    send(channel, delayed, ["dropped"], ROOMY_DELAY_MS)
    channel.call("exchange.delete", exchange=delayed)
    channel.bind(queue, declare_delayed(channel, delayed))
    send(channel, delayed, ["kept"], ROOMY_DELAY_MS)
    assert channel.collect(queue, 1) == ["kept"]


@pytest.mark.parametrize("arguments", [
    {}, *({"x-delayed-type": kind} for kind in ["unheard-of", "x-delayed-message", 1]),
], ids=repr)
def test_delayed_type_must_name_another_exchange_type(channel, name, arguments):
    with precondition_failed_naming("x-delayed-type"):
        channel.declare_exchange(name, "x-delayed-message", arguments=arguments)


@pytest.mark.parametrize("checkpointed", [False, True])
def test_pending_messages_survive_a_restart(node, how, checkpointed):
    channel = node.channel

    def leave_pending(delay_ms):
        """A crash just after they fell due could rightly repeat them."""
        channel.call("exchange.delete", exchange="later")
        channel.call("queue.delete", queue="work")
        declare_pair(channel)
        send(channel, "later", ["distant"], HOUR_MS)
        stopwatch = Stopwatch()
        send(channel, "later", "abc", delay_ms)
        if checkpointed:
            node.force_checkpoints()
        return stopwatch, delay_ms

    stopwatch, delay_ms = in_time(leave_pending, ROOMY_DELAY_MS)
    channel = node.restart(how)
    first = channel.take("work")
    stopwatch.assert_reached(delay_ms)
    assert (first.body, first.headers) == (b"a", {"x-delay": -delay_ms})
    assert channel.collect("work", 2) == ["b", "c"]
    assert channel.count("work") == 0


def test_what_fell_due_while_the_broker_was_down_arrives_after_the_start(node, how):
    declare_pair(node.channel)
    send(node.channel, "later", "abc", 5 * DELAY_MS)
    node.stop(how)
    outlast(5 * DELAY_MS)
    assert node.start().collect("work", 3) == list("abc")


def test_clean_restart_repeats_nothing_that_was_already_routed(node):
    declare_pair(node.channel)
    send(node.channel, "later", "ab", 1)
    assert node.channel.collect("work", 2) == ["a", "b"]

    channel = node.restart("stop")
    send(channel, "later", "c", 1)
    assert channel.collect("work", 1) == ["c"]


def test_pending_messages_stay_out_of_memory(start_broker, connect, long):
    broker = start_broker({"queue_memory_limit": "4MiB", "journal.file_size": "4MiB"})
    channel = connect(broker.endpoint).channel()
    declare_pair(channel)
    idle_bytes = broker.anonymous_rss_bytes()

    def distant(body, number):
        return channel.publish_frames("", body, exchange="later", delivery_mode=PERSISTENT,
                                      headers={"x-delay": HOUR_MS + number * 10_000})

    thousand = b"".join(distant("x", number) for number in range(1000))
    for _ in range(10_000 if long else 100):
        channel.connection.write(thousand)
    large = range(3000)
    send(channel, "later", (payloads.make(number, 32 * 1024) for number in large), ROOMY_DELAY_MS)
    if not is_sanitized():
        assert broker.anonymous_rss_bytes() - idle_bytes < 64 * MIB
    channel.consume("work", no_ack=True)
    for number in large:
        assert payloads.number_of(channel.receive("basic.deliver").body) == number
    broker.stop()
    shutil.rmtree(broker.data_dir)
