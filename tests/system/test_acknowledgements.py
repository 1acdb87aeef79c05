"""Ack, nack, reject and recover, and where requeued messages land."""

import pytest

from support.client import Refused, bodies, channel_error, connection_error

SETTLEMENTS = ["basic.ack", "basic.nack", "basic.reject"]


@pytest.fixture
def holder(connect, channel, queue):
    """A channel holding a to d, unacknowledged and tagged 1 to 4, while e is still ready."""
    channel.fill(queue, "abcde")
    holder = connect().channel()
    for _ in range(4):
        holder.take(queue)
    return holder


def contents(channel, queue, count):
    """Waits for `count` ready messages and spells them out, the redelivered ones in capitals."""
    channel.wait_for_count(queue, count)
    messages = [channel.take(queue, no_ack=True) for _ in range(count)]
    return "".join((m.body.upper() if m.redelivered else m.body).decode() for m in messages)


def unknown_tag(method, tag):
    return channel_error(method, 406, f"PRECONDITION_FAILED - unknown delivery tag {tag}")


@pytest.mark.parametrize("method, arguments, left", [
    ("basic.ack", {"delivery_tag": 2}, "ACDe"),
    ("basic.ack", {"delivery_tag": 3, "multiple": True}, "De"),
    ("basic.ack", {"delivery_tag": 0, "multiple": True}, "e"),
    ("basic.reject", {"delivery_tag": 2}, "ACDe"),
    ("basic.nack", {"delivery_tag": 2}, "ACDe"),
    ("basic.nack", {"delivery_tag": 3, "multiple": True}, "De"),
    ("basic.nack", {"delivery_tag": 0, "multiple": True}, "e"),
])
def test_settled_messages_are_gone_for_good(holder, channel, queue, method, arguments, left):
    holder.send(method, **arguments)
    holder.close()
    assert contents(channel, queue, len(left)) == left


@pytest.mark.parametrize("method, arguments, ready", [
    ("basic.reject", {"delivery_tag": 2}, "Be"),
    ("basic.nack", {"delivery_tag": 2}, "Be"),
    ("basic.nack", {"delivery_tag": 3, "multiple": True}, "ABCe"),
    ("basic.nack", {"delivery_tag": 0, "multiple": True}, "ABCDe"),
    ("basic.recover", {}, "ABCDe"),
    ("basic.recover-async", {}, "ABCDe"),
])
def test_requeued_messages_come_back_marked(holder, channel, queue, method, arguments, ready):
    holder.send(method, requeue=True, **arguments)
    assert contents(channel, queue, len(ready)) == ready


def test_requeued_messages_keep_their_place_whatever_the_order(holder, channel, queue):
    for tag in [3, 1, 4, 2]:
        holder.send("basic.reject", delivery_tag=tag, requeue=True)
    assert contents(channel, queue, 5) == "ABCDe"


def test_messages_requeued_by_different_channels_merge_in_order(connection, channel, queue):
    channel.fill(queue, "abcde")
    holders = [connection.channel(), connection.channel()]
    for holder in holders * 2:
        holder.take(queue)
    for holder in holders:
        holder.close()
    assert contents(channel, queue, 5) == "ABCDe"


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_ending_a_connection_requeues_what_it_held(holder, channel, queue, ending):
    getattr(holder.connection, ending)()
    assert contents(channel, queue, 5) == "ABCDe"


def test_channel_error_requeues_what_the_channel_held(holder, channel, queue, name):
    with pytest.raises(Refused):
        holder.inspect(name)
    holder.send("channel.close-ok")
    assert contents(channel, queue, 5) == "ABCDe"


def test_messages_taken_without_acks_never_return(connection, channel, queue):
    channel.fill(queue, "ab")
    taker = connection.channel()
    taker.take(queue, no_ack=True)
    taker.consume(queue, no_ack=True)
    taker.deliveries(1)
    taker.close()
    assert channel.count(queue) == 0


def test_multiple_skips_messages_already_settled(holder, channel, queue):
    holder.ack(2)
    holder.send("basic.nack", delivery_tag=3, multiple=True, requeue=True)
    assert contents(channel, queue, 3) == "ACe"


def test_multiple_spans_queues(connection, channel, queue, name):
    channel.fill(queue, "ab")
    channel.fill(channel.declare_queue(name), "cd")
    holder = connection.channel()
    for source in [queue, name] * 2:
        holder.take(source)
    holder.ack(3, multiple=True)
    holder.close()
    assert contents(channel, name, 1) == "D"
    assert channel.count(queue) == 0


def test_acknowledging_everything_when_nothing_is_held_succeeds(channel):
    channel.ack(0, multiple=True)
    channel.sync()


@pytest.mark.parametrize("method", SETTLEMENTS)
@pytest.mark.parametrize("tag", [0, 5, 2**64 - 1])
def test_tag_that_was_never_issued_closes_the_channel(holder, method, tag):
    with unknown_tag(method, tag):
        holder.call(method, delivery_tag=tag)


@pytest.mark.parametrize("method", SETTLEMENTS)
def test_settling_twice_closes_the_channel(holder, method):
    holder.ack(2)
    with unknown_tag(method, 2):
        holder.call(method, delivery_tag=2)


@pytest.mark.parametrize("tag", [2, 5], ids=["settled", "never issued"])
def test_multiple_must_name_a_held_message_and_otherwise_settles_none(holder, channel, queue, tag):
    holder.ack(2)
    holder.ack(tag, multiple=True)
    with unknown_tag("basic.ack", tag):
        holder.receive()
    holder.send("channel.close-ok")
    assert contents(channel, queue, 4) == "ACDe"


def test_tag_belongs_to_its_channel(holder):
    with unknown_tag("basic.ack", 1):
        holder.connection.channel().call("basic.ack", delivery_tag=1)


def test_message_taken_without_acks_cannot_be_acknowledged(channel, queue):
    channel.fill(queue, "a")
    with unknown_tag("basic.ack", 1):
        channel.call("basic.ack", delivery_tag=channel.take(queue, no_ack=True).delivery_tag)


def test_recover_redelivers_under_new_tags(channel, queue):
    channel.fill(queue, "ab")
    channel.call("basic.qos", prefetch_count=2)
    channel.consume(queue)
    channel.deliveries(2)
    channel.call("basic.recover", requeue=True)
    again = channel.deliveries(2)
    assert bodies(again) == ["a", "b"]
    assert [(m.delivery_tag, m.redelivered) for m in again] == [(3, True), (4, True)]
    with unknown_tag("basic.ack", 1):
        channel.call("basic.ack", delivery_tag=1)


@pytest.mark.parametrize("method", ["basic.recover", "basic.recover-async"])
def test_recover_without_requeue_is_not_implemented(channel, method):
    with connection_error(method, 540, "NOT_IMPLEMENTED - requeue=false"):
        channel.call(method, requeue=False)
