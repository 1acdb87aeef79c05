"""Consuming, getting, cancelling and prefetch."""

import re

import pytest

from support.client import bodies, channel_error, connection_error


def assert_delivers(channel, queue, count, leaving):
    """Exactly `count` more messages arrive, since the others are still ready afterwards."""
    delivered = channel.deliveries(count)
    assert channel.count(queue) == leaving
    return delivered


def test_consume_ok_precedes_deliveries_which_describe_the_publish(channel, exchange, queue):
    channel.bind(queue, exchange, "key")
    channel.publish("key", "a", exchange=exchange)
    channel.send("basic.consume", queue=queue, consumer_tag="mine")
    assert channel.expect("basic.consume-ok").consumer_tag == "mine"
    assert channel.expect("basic.deliver").arguments == {
        "consumer_tag": "mine", "delivery_tag": 1, "redelivered": False,
        "exchange": exchange, "routing_key": "key",
    }


def test_messages_arrive_in_order_with_consecutive_tags(channel, queue):
    texts = [str(number) for number in range(3000)]
    channel.fill(queue, texts)
    channel.consume(queue)
    delivered = channel.deliveries(len(texts))
    assert bodies(delivered) == texts
    assert [message.delivery_tag for message in delivered] == list(range(1, len(texts) + 1))


def test_get_counts_what_remains_and_shares_tags_with_consumers(channel, queue):
    assert channel.get(queue) is None
    channel.fill(queue, "ab")
    assert channel.get(queue, no_ack=True).arguments == {
        "delivery_tag": 1, "redelivered": False, "exchange": "", "routing_key": queue,
        "message_count": 1,
    }
    channel.consume(queue)
    assert channel.expect("basic.deliver").delivery_tag == 2


def test_consumers_take_turns(channel, queue):
    tags = [channel.consume(queue, no_ack=True) for _ in range(3)]
    for _ in range(9):
        channel.publish(queue)
    assert [message.consumer_tag for message in channel.deliveries(9)] == tags * 3


def test_generated_consumer_tags_are_distinct(channel, queue):
    tags = {channel.consume(queue) for _ in range(10)}
    assert len(tags) == 10
    assert all(re.fullmatch(r"amq\.ctag-[\w-]{22}", tag) for tag in tags)


def test_empty_queue_name_is_refused_before_a_reused_tag(connection, queue):
    channel = connection.channel()
    channel.consume(queue, consumer_tag="tag")
    with channel_error("basic.consume", 404, "NOT_FOUND - no previously declared queue"):
        channel.consume("", consumer_tag="tag")


def test_consumer_tag_is_unique_among_a_channels_consumers(connection, channel, queue):
    channel.consume(queue, consumer_tag="tag")
    connection.channel().consume(queue, consumer_tag="tag")
    channel.call("basic.cancel", consumer_tag="tag")
    channel.consume(queue, consumer_tag="tag")
    with connection_error("basic.consume", 530,
                          "NOT_ALLOWED - attempt to reuse consumer tag 'tag'"):
        channel.consume(queue, consumer_tag="tag")


def test_no_local_is_ignored(channel, queue):
    channel.consume(queue, no_local=True)
    channel.publish(queue, "a")
    assert bodies(channel.deliveries(1)) == ["a"]


@pytest.mark.parametrize("first, second", [(True, False), (False, True), (True, True)])
def test_exclusive_consumer_shares_with_no_other(connection, channel, queue, first, second):
    tag = channel.consume(queue, exclusive=first)
    with channel_error("basic.consume", 403,
                       f"ACCESS_REFUSED - queue '{queue}' in vhost '/' in exclusive use"):
        connection.channel().consume(queue, exclusive=second)
    assert connection.channel().get(queue) is None
    channel.call("basic.cancel", consumer_tag=tag)
    connection.channel().consume(queue, exclusive=second)


def test_cancelling_an_unknown_consumer_succeeds(channel):
    assert channel.call("basic.cancel", consumer_tag="unknown").consumer_tag == "unknown"


def test_cancelled_consumer_keeps_what_it_holds_and_gets_no_more(channel, queue):
    channel.fill(queue, "a")
    tag = channel.consume(queue)
    held = channel.expect("basic.deliver")
    channel.call("basic.cancel", consumer_tag=tag)
    channel.publish(queue, "b")
    assert channel.drain(queue) == ["b"]
    channel.ack(held.delivery_tag)
    channel.sync()


def test_messages_in_flight_arrive_before_cancel_ok(channel, queue):
    total = 2000
    channel.fill(queue, ["x" * 500] * total)
    channel.send("basic.cancel", consumer_tag=channel.consume(queue, no_ack=True))
    delivered = 0
    while channel.receive().name != "basic.cancel-ok":
        delivered += 1
    assert delivered + channel.count(queue) == total
    assert not channel.inbox


def test_consumer_is_told_when_its_queue_is_deleted(connect, channel, queue, name):
    channel.consume(queue, consumer_tag="tag")
    connect().channel().call("queue.delete", queue=queue)
    assert channel.expect("basic.cancel").arguments == {"consumer_tag": "tag", "nowait": True}
    channel.consume(channel.declare_queue(name), consumer_tag="tag")


def test_client_without_consumer_cancel_notify_is_not_told(connect, channel, queue):
    consumer = connect(capabilities={}).channel()
    consumer.consume(queue)
    channel.call("queue.delete", queue=queue)
    consumer.declare_queue(exclusive=True)
    assert not consumer.inbox


@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize("settle", ["basic.ack", "basic.nack", "basic.reject"])
def test_each_settled_message_makes_room_for_one_more(channel, queue, is_global, settle):
    channel.fill(queue, "abcdef")
    channel.call("basic.qos", prefetch_count=2, is_global=is_global)
    channel.consume(queue)
    assert_delivers(channel, queue, 2, leaving=4)
    channel.send(settle, delivery_tag=2)
    assert_delivers(channel, queue, 1, leaving=3)
    channel.ack(3, multiple=True)
    assert_delivers(channel, queue, 2, leaving=1)


def test_consumer_prefetch_applies_to_each_consumer(channel, queue):
    channel.fill(queue, "abcdef")
    channel.call("basic.qos", prefetch_count=2)
    tags = [channel.consume(queue), channel.consume(queue)]
    delivered = assert_delivers(channel, queue, 4, leaving=2)
    assert sorted(message.consumer_tag for message in delivered) == sorted(tags * 2)


def test_consumer_prefetch_is_fixed_when_the_consumer_starts(channel, queue):
    channel.fill(queue, "abcdef")
    channel.call("basic.qos", prefetch_count=1)
    channel.consume(queue)
    channel.call("basic.qos", prefetch_count=3)
    assert_delivers(channel, queue, 1, leaving=5)
    channel.consume(queue)
    assert_delivers(channel, queue, 3, leaving=2)


def test_channel_prefetch_is_shared_across_queues(channel, queue, name):
    channel.fill(queue, "ab")
    channel.fill(channel.declare_queue(name), "cde")
    channel.call("basic.qos", prefetch_count=3, is_global=True)
    channel.consume(queue)
    assert_delivers(channel, queue, 2, leaving=0)
    channel.consume(name)
    assert_delivers(channel, name, 1, leaving=2)
    channel.ack(1)
    assert_delivers(channel, name, 1, leaving=1)


def test_channel_prefetch_changes_for_running_consumers(channel, queue):
    channel.fill(queue, "abcdefgh")
    channel.call("basic.qos", prefetch_count=1, is_global=True)
    channel.consume(queue)
    assert_delivers(channel, queue, 1, leaving=7)
    channel.call("basic.qos", prefetch_count=3, is_global=True)
    assert_delivers(channel, queue, 2, leaving=5)
    channel.call("basic.qos", prefetch_count=1, is_global=True)
    channel.ack(3, multiple=True)
    assert_delivers(channel, queue, 1, leaving=4)
    channel.call("basic.qos", prefetch_count=0, is_global=True)
    assert_delivers(channel, queue, 4, leaving=0)


def test_channel_prefetch_adds_to_consumer_prefetch(channel, queue):
    channel.fill(queue, "abcdef")
    channel.call("basic.qos", prefetch_count=2)
    channel.call("basic.qos", prefetch_count=3, is_global=True)
    channel.consume(queue)
    assert_delivers(channel, queue, 2, leaving=4)
    channel.consume(queue)
    assert_delivers(channel, queue, 1, leaving=3)


def test_consumer_prefetch_replaces_an_earlier_channel_prefetch(channel, queue):
    channel.fill(queue, "abcdef")
    channel.call("basic.qos", prefetch_count=1, is_global=True)
    channel.call("basic.qos", prefetch_count=2)
    channel.consume(queue)
    assert_delivers(channel, queue, 2, leaving=4)


@pytest.mark.parametrize("is_global", [False, True])
def test_prefetch_does_not_limit_a_consumer_without_acks(channel, queue, is_global):
    channel.fill(queue, "abc")
    channel.call("basic.qos", prefetch_count=1, is_global=is_global)
    channel.consume(queue, no_ack=True)
    assert bodies(channel.deliveries(3)) == ["a", "b", "c"]


def test_prefetch_neither_limits_nor_counts_gets(channel, queue):
    channel.fill(queue, "abcde")
    channel.call("basic.qos", prefetch_count=1, is_global=True)
    assert channel.get(queue) and channel.get(queue)
    channel.consume(queue)
    assert_delivers(channel, queue, 1, leaving=2)
    channel.ack(2, multiple=True)
    assert channel.count(queue) == 2


def test_full_consumer_is_passed_over(connect, channel, queue):
    full = connect().channel()
    full.call("basic.qos", prefetch_count=1)
    full.consume(queue)
    channel.consume(queue)
    for text in "abcd":
        channel.publish(queue, text)
    assert bodies(full.deliveries(1)) == ["a"]
    assert bodies(channel.deliveries(3)) == ["b", "c", "d"]


def test_prefetch_size_is_not_implemented(channel):
    with connection_error("basic.qos", 540, "NOT_IMPLEMENTED - prefetch_size!=0 (4096)"):
        channel.call("basic.qos", prefetch_size=4096)
