"""x-single-active-consumer: one consumer is fed and the others stand by."""

import pytest

from support.client import bodies, channel_error


@pytest.fixture
def single(declare, queue_type):
    return declare(queue_type=queue_type, single_active_consumer=True)


def receivers(channel, count):
    return [message.consumer_tag for message in channel.deliveries(count)]


def test_consumers_become_active_in_order_of_arrival(channel, single):
    for tag in "abc":
        channel.consume(single, consumer_tag=tag, no_ack=True)
    for tag in "abc":
        channel.publish_confirmed(single, "123")
        assert receivers(channel, 3) == [tag] * 3
        channel.call("basic.cancel", consumer_tag=tag)


def test_standby_gets_nothing_while_the_active_one_is_full(channel, single):
    channel.call("basic.qos", prefetch_count=1)
    for tag in "ab":
        channel.consume(single, consumer_tag=tag)
    channel.publish_confirmed(single, "123")
    for _ in range(3):
        message = channel.receive("basic.deliver")
        assert message.consumer_tag == "a"
        channel.ack(message.delivery_tag)


def test_standby_that_leaves_changes_nothing(channel, single):
    for tag in "abc":
        channel.consume(single, consumer_tag=tag, no_ack=True)
    channel.call("basic.cancel", consumer_tag="b")
    channel.publish(single)
    assert receivers(channel, 1) == ["a"]
    channel.call("basic.cancel", consumer_tag="a")
    channel.publish(single)
    assert receivers(channel, 1) == ["c"]


@pytest.mark.parametrize("ending", ["channel closed", "connection dropped"])
def test_successor_starts_with_what_was_unacknowledged(connect, channel, single, ending):
    active = connect().channel()
    active.call("basic.qos", prefetch_count=2)
    active.consume(single)
    channel.consume(single)
    channel.publish_confirmed(single, "abcd")
    active.deliveries(2)
    if ending == "channel closed":
        active.close()
    else:
        active.connection.drop()
    messages = channel.deliveries(4)
    assert bodies(messages) == list("abcd")
    assert [message.redelivered for message in messages] == [True, True, False, False]


def test_every_consumer_is_told_of_the_queues_deletion(channel, declare):
    queue = declare(single_active_consumer=True)
    for tag in "ab":
        channel.consume(queue, consumer_tag=tag)
    assert channel.inspect(queue).consumer_count == 2
    channel.call("queue.delete", queue=queue)
    assert {channel.receive("basic.cancel").consumer_tag for _ in "ab"} == {"a", "b"}


@pytest.mark.parametrize("queue_type, winner", [("classic", "first"), ("quorum", "urgent")])
def test_only_a_quorum_queue_hands_over_to_a_higher_priority(channel, single, winner):
    channel.consume(single, consumer_tag="first")
    channel.consume(single, consumer_tag="urgent", arguments={"x-priority": 5})
    channel.publish(single)
    assert receivers(channel, 1) == [winner]


def test_quorum_queue_hands_over_only_when_nothing_is_unacknowledged(channel, declare):
    queue = declare(queue_type="quorum", single_active_consumer=True)
    channel.consume(queue, consumer_tag="first")
    channel.publish(queue)
    held = channel.receive("basic.deliver")
    channel.consume(queue, consumer_tag="urgent", arguments={"x-priority": 5})
    channel.publish_confirmed(queue, "a")
    assert channel.count(queue) == 1
    channel.ack(held.delivery_tag)
    assert receivers(channel, 1) == ["urgent"]


def test_exclusive_consumer_is_refused(channel, declare):
    queue = declare(single_active_consumer=True)
    with channel_error("basic.consume", 403,
                       f"ACCESS_REFUSED - queue '{queue}' in vhost '/' in exclusive use"):
        channel.consume(queue, exclusive=True)


def test_false_means_that_consumers_take_turns(channel, declare):
    queue = declare(single_active_consumer=False)
    for tag in "ab":
        channel.consume(queue, consumer_tag=tag)
    channel.publish_confirmed(queue, "12")
    assert receivers(channel, 2) == ["a", "b"]
