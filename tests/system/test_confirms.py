"""Publisher confirms."""

import itertools

import pytest

from support.client import PERSISTENT, channel_error, no_such


@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize("delivery_mode", [1, PERSISTENT])
def test_confirmed_message_is_in_its_queue(connect, channel, name, durable, delivery_mode):
    channel.declare_queue(name, durable=durable)
    channel.call("confirm.select")
    channel.publish(name, "a", delivery_mode=delivery_mode)
    channel.wait_for_confirms(1, 1)
    assert connect().channel().drain(name) == ["a"]


def test_every_publish_of_a_mixed_stream_is_confirmed_exactly_once(channel, queue, unique):
    durable, absent = channel.declare_queue(unique(), durable=True), unique()
    channel.call("confirm.select")
    for key, mode in list(itertools.product([durable, queue, absent], [PERSISTENT, 1])) * 200:
        channel.publish(key, delivery_mode=mode)
    channel.wait_for_confirms(1, 1200)
    assert (channel.count(durable), channel.count(queue)) == (400, 400)
    assert not channel.inbox


def test_message_routed_to_several_queues_is_confirmed_once(channel, exchange, unique):
    queues = [channel.declare_queue(unique(), durable=durable) for durable in (True, True, False)]
    for queue in queues:
        channel.bind(queue, exchange)
    channel.call("confirm.select")
    channel.publish("", exchange=exchange, delivery_mode=PERSISTENT)
    channel.wait_for_confirms(1, 1)
    assert [channel.count(queue) for queue in queues] == [1, 1, 1]
    assert not channel.inbox


def test_numbering_starts_at_the_first_select_of_each_channel(connection, queue):
    for channel in [connection.channel(), connection.channel()]:
        channel.publish(queue)
        for number in [1, 2]:
            channel.call("confirm.select")
            channel.publish(queue)
            assert channel.expect("basic.ack").delivery_tag == number


def test_return_comes_before_the_confirm(channel, name):
    channel.call("confirm.select")
    channel.publish(name, mandatory=True)
    channel.expect("basic.return")
    assert channel.expect("basic.ack").delivery_tag == 1


def test_refused_publish_is_not_confirmed(channel, name):
    channel.call("confirm.select")
    channel.publish("", exchange=name)
    with channel_error("basic.publish", 404, no_such("exchange", name)):
        channel.receive()


def test_publishes_to_a_queue_deleted_meanwhile_are_still_answered(connection, channel, name):
    channel.declare_queue(name, durable=True)
    channel.call("confirm.select")
    connection.write(channel.publish_frames(name, delivery_mode=PERSISTENT) * 100
                     + channel.frame("queue.delete", queue=name))
    channel.wait_for_confirms(1, 100)


def test_confirms_of_a_closed_channel_never_reach_its_successor(connection, channel, name):
    channel.declare_queue(name, durable=True)
    channel.call("confirm.select")
    connection.write(channel.publish_frames(name, delivery_mode=PERSISTENT) * 100
                     + channel.frame("channel.close"))
    while channel.receive().name != "channel.close-ok":
        pass
    successor = connection.channel(channel.number)
    successor.call("confirm.select")
    successor.publish(name, delivery_mode=PERSISTENT)
    successor.wait_for_confirms(1, 1)
    assert successor.count(name) == 101
    assert not successor.inbox
