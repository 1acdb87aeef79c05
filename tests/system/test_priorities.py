"""Priorities among a classic queue's messages, and among any queue's consumers."""

import random

import pytest

from support.client import bodies, dead_letters_to, numbered, precondition_failed
from support.waiting import outlast


def publish_ranked(channel, queue, priorities, **options):
    """Each body is its message's place in the order of publishing."""
    for number, priority in enumerate(priorities):
        ranking = {} if priority is None else {"priority": priority}
        channel.publish_confirmed(queue, [str(number)], **ranking, **options)


def consume_with(channel, queue, tag, priority, prefetch=0):
    channel.call("basic.qos", prefetch_count=prefetch)
    channel.consume(queue, consumer_tag=tag, arguments={"x-priority": priority})


def receivers(channel, queue, count):
    """Publishes one message at a time and tells which consumer got each."""
    tags = []
    for _ in range(count):
        channel.publish(queue)
        tags.append(channel.receive("basic.deliver").consumer_tag)
    return tags


@pytest.mark.parametrize("maximum", [1, 9, 255])
def test_higher_priority_goes_first_and_equals_keep_their_order(channel, declare, maximum):
    queue = declare(max_priority=maximum)
    priorities = random.Random(maximum).choices(range(maximum + 1), k=200)
    for number, priority in enumerate(priorities):
        channel.publish(queue, str(number), priority=priority)
    channel.wait_for_count(queue, 200)
    channel.consume(queue, no_ack=True)
    assert bodies(channel.deliveries(200)) == sorted(
        numbered(200), key=lambda text: -priorities[int(text)])


def test_no_priority_is_zero_and_too_high_is_the_maximum(channel, declare):
    queue = declare(max_priority=2)
    publish_ranked(channel, queue, [0, None, 0, 2, 200, 2])
    messages = [channel.take(queue) for _ in range(6)]
    assert bodies(messages) == list("345012")
    assert messages[1].properties["priority"] == 200
    assert [message.message_count for message in messages] == [5, 4, 3, 2, 1, 0]


def test_maximum_of_zero_counts_as_one(channel, declare):
    queue = declare(max_priority=0)
    publish_ranked(channel, queue, [0, 1, 5])
    assert channel.drain(queue) == list("120")


def test_queue_without_priorities_ignores_them(channel, declare):
    queue = declare()
    publish_ranked(channel, queue, [1, 9, 5])
    assert channel.drain(queue) == list("012")


def test_urgent_message_overtakes_the_backlog_of_a_busy_consumer(channel, declare):
    queue = declare(max_priority=5)
    channel.call("basic.qos", prefetch_count=1)
    channel.consume(queue)
    publish_ranked(channel, queue, [0, 0, 5])
    for expected in [b"0", b"2", b"1"]:
        message = channel.receive("basic.deliver")
        assert message.body == expected
        channel.ack(message.delivery_tag)


def test_requeued_message_returns_to_its_place_within_its_priority(channel, declare):
    queue = declare(max_priority=5)
    publish_ranked(channel, queue, [1, 1, 3])
    for _ in range(2):
        channel.take(queue)
    channel.publish_confirmed(queue, ["urgent"], priority=5)
    channel.send("basic.nack", multiple=True, requeue=True)
    channel.wait_for_count(queue, 4)
    assert channel.drain(queue) == ["urgent", "2", "0", "1"]


def test_length_limit_spans_all_priorities_and_drops_the_most_urgent(channel, declare):
    queue = declare(max_priority=5, max_length=2)
    publish_ranked(channel, queue, [1, 5, 3])
    assert channel.drain(queue) == ["2", "0"]


def test_purge_empties_every_priority(channel, declare):
    queue = declare(max_priority=5)
    publish_ranked(channel, queue, [1, 5, 3])
    assert channel.call("queue.purge", queue=queue).message_count == 3
    assert channel.get(queue) is None


def test_expired_message_of_low_priority_is_never_delivered(channel, declare, queue):
    source = declare(max_priority=5, **dead_letters_to(queue))
    channel.publish_confirmed(source, ["urgent"], priority=5)
    channel.publish_confirmed(source, ["stale"], expiration="1")
    outlast(1)
    assert channel.drain(source) == ["urgent"]
    assert channel.collect(queue, 1) == ["stale"]


def test_dead_letters_are_ranked_in_their_target(channel, declare):
    target = declare(max_priority=5)
    publish_ranked(channel, declare(max_length=0, **dead_letters_to(target)), [1, 5, 3])
    channel.wait_for_count(target, 3)
    assert channel.drain(target) == list("120")


def test_lower_consumers_get_only_what_higher_ones_have_no_room_for(channel, declare, queue_type):
    queue = declare(queue_type=queue_type)
    consume_with(channel, queue, "low", -1)
    channel.call("basic.qos", prefetch_count=1)
    channel.consume(queue, consumer_tag="default")
    consume_with(channel, queue, "high", 10, prefetch=2)
    assert receivers(channel, queue, 5) == ["high", "high", "default", "low", "low"]
    channel.ack(1)
    channel.sync()
    assert receivers(channel, queue, 2) == ["high", "low"]


def test_consumers_of_equal_priority_take_turns(channel, queue):
    for tag, priority in [("a", 2**40), ("low", 1), ("b", 2**40)]:
        consume_with(channel, queue, tag, priority)
    assert receivers(channel, queue, 4) == ["a", "b", "a", "b"]


def test_lower_consumer_takes_over_from_a_cancelled_one(channel, declare, queue_type):
    queue = declare(queue_type=queue_type)
    consume_with(channel, queue, "low", 1)
    consume_with(channel, queue, "high", 2)
    channel.call("basic.cancel", consumer_tag="high")
    assert receivers(channel, queue, 1) == ["low"]


def test_consumer_priority_must_be_an_integer(channel, queue):
    with precondition_failed("basic.consume", f"invalid arg 'x-priority' for queue '{queue}' in "
                                              "vhost '/': \"expected integer, got longstr\""):
        channel.consume(queue, arguments={"x-priority": "high"})
