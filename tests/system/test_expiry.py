"""Time to live, of messages and of queues."""

import pytest

from support.client import bodies, dead_letters_to, numbered, precondition_failed
from support.waiting import Stopwatch, in_time, outlast, wait_until

TTL_MS = 100
HOUR_MS = 3_600_000
# For what must not expire between two steps of a test, even on a busy machine.
ROOMY_TTL_MS = 1000


def wait_until_expired(channel, queue):
    """Probes by publishing, because a passive declare would count as use."""
    wait_until(lambda: not channel.is_routable(queue), f"{queue} to expire")


@pytest.mark.parametrize("queue_ttl, expiration", [
    (TTL_MS, None), (None, TTL_MS), (TTL_MS, HOUR_MS), (HOUR_MS, TTL_MS),
])
def test_message_expires_after_the_shorter_ttl(
    channel, declare, queue, queue_type, queue_ttl, expiration
):
    source = declare(queue_type=queue_type, **dead_letters_to(queue),
                     **({"message_ttl": queue_ttl} if queue_ttl else {}))
    channel.consume(queue)
    stopwatch = Stopwatch()
    channel.publish(source, "a", **({"expiration": str(expiration)} if expiration else {}))
    assert bodies(channel.deliveries(1)) == ["a"]
    stopwatch.assert_reached(TTL_MS)
    assert channel.get(source) is None


def test_message_without_a_dead_letter_exchange_just_goes(channel, declare, queue_type):
    queue = declare(queue_type=queue_type, message_ttl=TTL_MS)
    channel.publish_confirmed(queue, "abc")
    channel.wait_for_count(queue, 0)


def test_ttl_is_not_cut_to_32_bits(channel, declare, queue_type):
    queue = declare(queue_type=queue_type, message_ttl=2**32 + 1, expires=2**32 + 1)
    channel.publish_confirmed(queue, "a", expiration=str(2**32 + 1))
    outlast(1)
    assert channel.take(queue).properties["expiration"] == str(2**32 + 1)


def test_zero_ttl_reaches_only_a_consumer_that_is_ready(channel, declare, queue, queue_type):
    source = declare(queue_type=queue_type, message_ttl=0, **dead_letters_to(queue))
    channel.publish(source, "nobody there")
    assert channel.collect(queue, 1) == ["nobody there"]
    channel.call("basic.qos", prefetch_count=1)
    channel.consume(source)
    channel.publish(source, "ready")
    assert bodies(channel.deliveries(1)) == ["ready"]
    channel.publish(source, "busy")
    assert channel.collect(queue, 1) == ["busy"]


@pytest.mark.parametrize("reader", ["get", "consume"])
def test_message_that_expired_behind_another_is_never_delivered(
    channel, declare, queue, queue_type, reader
):
    source = declare(queue_type=queue_type, **dead_letters_to(queue))
    channel.publish_confirmed(source, "a")
    channel.publish_confirmed(source, ["stale"], expiration="1")
    channel.publish_confirmed(source, "b")
    outlast(1)
    if reader == "get":
        assert channel.drain(source) == ["a", "b"]
    else:
        channel.consume(source)
        assert bodies(channel.deliveries(2)) == ["a", "b"]
    assert channel.collect(queue, 1) == ["stale"]


def test_new_head_expires_on_its_own_time(channel, declare, queue):
    source = declare(**dead_letters_to(queue))
    channel.publish_confirmed(source, ["patient"], expiration=str(HOUR_MS))
    channel.publish_confirmed(source, ["hasty"], expiration=str(TTL_MS))
    assert channel.collect(source, 1) == ["patient"]
    assert channel.collect(queue, 1) == ["hasty"]


def test_held_message_expires_only_once_requeued(channel, declare, queue, queue_type):
    def deliver(ttl_ms):
        """In a cluster the message ages while its replicas sync it."""
        source = declare(queue_type=queue_type, message_ttl=ttl_ms, **dead_letters_to(queue))
        tag = channel.consume(source)
        channel.publish(source, "a")
        wait_until(lambda: channel.count(queue) or channel.inbox, "a delivery or a dead letter")
        channel.call("basic.cancel", consumer_tag=tag)
        return source, ttl_ms

    source, ttl_ms = deliver(TTL_MS)
    if not channel.inbox:
        assert channel.collect(queue, 1) == ["a"]
        source, ttl_ms = deliver(3 * ROOMY_TTL_MS)
    held = channel.receive("basic.deliver")
    outlast(ttl_ms)
    assert channel.count(queue) == 0
    channel.reject(held, requeue=True)
    assert channel.get(source) is None
    assert channel.collect(queue, 1) == ["a"]


def test_each_queue_expires_its_own_copy(channel, declare, queue, exchange):
    hasty = declare(message_ttl=1)
    for each in [hasty, queue]:
        channel.bind(each, exchange)
    channel.publish_confirmed("", "a", exchange=exchange)
    channel.wait_for_count(hasty, 0)
    assert channel.drain(queue) == ["a"]


def test_mass_expiry_keeps_order_and_loses_nothing(channel, declare, queue, long):
    source = declare(**dead_letters_to(queue))
    texts = numbered(50_000 if long else 5000)
    channel.publish(source, "holds back the rest")
    for text in texts:
        channel.publish(source, text, expiration="1")
    channel.sync()
    outlast(1)
    channel.collect(source, 1)
    channel.consume(queue, no_ack=True)
    assert bodies(channel.deliveries(len(texts))) == texts


@pytest.mark.parametrize("expiration", ["0", "+5", "315360000000"])
def test_expiration_is_accepted(channel, queue, expiration):
    channel.publish_confirmed(queue, "a", expiration=expiration)


@pytest.mark.parametrize("expiration, complaint", [
    ("", "no_integer"),
    ("soon", "no_integer"),
    (" 5", "no_integer"),
    ("1.5", '{leftover_string,".5"}'),
    ("-1", "{value_negative,-1}"),
    ("315360000001", "{value_too_large,315360000001}"),
])
def test_bad_expiration_is_refused(channel, name, expiration, complaint):
    channel.publish(name, expiration=expiration)
    with precondition_failed("basic.publish", f"invalid expiration '{expiration}': {complaint}"):
        channel.sync()


def test_unused_queue_expires_without_dead_letters(channel, declare, queue, queue_type):
    stopwatch = Stopwatch()
    unused = declare(queue_type=queue_type, expires=TTL_MS, **dead_letters_to(queue))
    channel.publish(unused, "a")
    # RabbitMQ counts a publish as use of a quorum queue, so this must not probe often.
    wait_until(lambda: outlast(2 * TTL_MS) or not channel.is_routable(unused), "expiry")
    stopwatch.assert_reached(TTL_MS)
    assert channel.count(queue) == 0


def test_expired_queue_takes_its_bindings_along(channel, declare, exchange):
    def declare_and_bind(expires_ms):
        queue = declare(expires=expires_ms)
        channel.connection.channel().bind(queue, exchange)
        return queue

    queue = in_time(declare_and_bind, ROOMY_TTL_MS)
    wait_until_expired(channel, queue)
    channel.declare_durable(queue)
    assert not channel.is_routable("", exchange=exchange)


def test_get_and_declare_keep_a_queue_alive(channel, declare):
    def declare_all(expires_ms):
        queues = [declare(expires=expires_ms + extra_ms) for extra_ms in (0, 0, 0, TTL_MS)]
        for queue in queues:  # or the first would have next to no time left
            channel.connection.channel().inspect(queue)
        return expires_ms, *queues

    expires_ms, got, declared, inspected, witness = in_time(declare_all, ROOMY_TTL_MS)
    channel.publish(declared, "a")

    def use_until_the_witness_is_gone():
        channel.get(got)
        channel.declare_durable(declared, expires=expires_ms)
        channel.inspect(inspected)
        return not channel.is_routable(witness)

    wait_until(use_until_the_witness_is_gone, "the unused queue to expire")
    assert [channel.count(queue) for queue in [got, declared, inspected]] == [0, 1, 0]


def test_queue_expires_only_after_its_last_consumer_has_left(channel, declare):
    queue = declare(expires=ROOMY_TTL_MS)
    tag = channel.consume(queue)
    outlast(ROOMY_TTL_MS)
    assert channel.is_routable(queue)
    stopwatch = Stopwatch()
    channel.call("basic.cancel", consumer_tag=tag)
    wait_until_expired(channel, queue)
    stopwatch.assert_reached(ROOMY_TTL_MS)


def test_exclusive_queue_expires_under_its_owner(channel):
    queue = channel.declare_queue(exclusive=True, arguments={"x-expires": TTL_MS})
    wait_until_expired(channel, queue)


def test_ttl_of_zero_behind_a_backlog_expires_before_a_later_consumer(channel, queue):
    channel.publish(queue, "first")
    channel.publish(queue, "now or never", expiration="0")
    channel.publish(queue, "last")
    channel.wait_for_count(queue, 3)
    outlast(2)
    channel.consume(queue, no_ack=True)
    assert bodies(channel.deliveries(2)) == ["first", "last"]
