"""A client on any node uses any queue. The first node holds it unless a test says otherwise."""

import pytest

from rig import assert_holds, fill
from support import payloads
from support.client import (
    PERSISTENT, bodies, channel_error, dead_letters_to, deaths, numbered, x_arguments,
)
from support.waiting import Stopwatch, outlast, wait_until

REPLY_TO = "amq.rabbitmq.reply-to"
KINDS = {
    "transient": {},
    "durable": {"durable": True},
    "quorum": {"durable": True, "arguments": x_arguments(queue_type="quorum")},
}


@pytest.fixture
def channels(shared):
    return shared.channels()


@pytest.fixture(params=KINDS)
def queue(request, channels, name):
    return channels[0].declare_queue(name, **KINDS[request.param])


def test_every_node_publishes_to_and_consumes_from_a_queue(channels, queue):
    for publisher in channels:
        for consumer in channels:
            fill(publisher, queue, range(50))
            assert consumer.count(queue) == 50
            assert_holds(consumer, queue, range(50))


def test_large_message_and_its_properties_cross_two_links(channels, queue):
    _, publisher, consumer = channels
    properties = {"headers": {"a": 1}, "message_id": "m", "delivery_mode": PERSISTENT}
    publisher.publish_confirmed(queue, [payloads.make(7, 20_000_000)], **properties)
    message = consumer.get(queue, no_ack=True)
    assert payloads.number_of(message.body) == 7
    assert properties.items() <= message.properties.items()


def test_lost_connections_messages_return_in_place(channels, queue):
    _, holder, other = channels
    other.publish_confirmed(queue, "abc")
    holder.get(queue), holder.get(queue)
    holder.connection.drop()
    other.wait_for_count(queue, 3)
    messages = [other.get(queue) for _ in range(3)]
    assert [(m.body, m.redelivered) for m in messages] == [(b"a", 1), (b"b", 1), (b"c", 0)]


def test_purge_and_deletion_reach_other_nodes_clients(channels, queue):
    _, operator, consumer = channels
    operator.publish_confirmed(queue, "abc")
    assert operator.call("queue.purge", queue=queue).message_count == 3
    tag = consumer.consume(queue)
    assert operator.inspect(queue).consumer_count == 1
    with channel_error("queue.delete", 406):
        operator.connection.channel().call("queue.delete", queue=queue, if_unused=True)
    operator.call("queue.delete", queue=queue)
    assert consumer.expect("basic.cancel").consumer_tag == tag


def test_prefetch_shares_a_queue_fairly_between_nodes(channels, queue):
    for channel in channels:
        channel.call("basic.qos", prefetch_count=5)
        channel.consume(queue)
    channels[1].publish_confirmed(queue, numbered(20))
    held = [channel.deliveries(5) for channel in channels]
    assert sorted(int(each.body) for some in held for each in some) == list(range(15))
    assert channels[2].count(queue) == 5
    channels[2].ack(held[2][0].delivery_tag)
    assert channels[2].expect("basic.deliver").body == b"15"
    for channel in channels:
        assert channel.count(queue) == 4 and not channel.inbox


def test_consumers_without_prefetch_take_turns_across_nodes(channels, queue):
    for channel in channels:
        channel.consume(queue, no_ack=True)
    assert all(channels[0].offer(queue, numbered(30)))
    for channel in channels:
        assert len({int(each.body) % 3 for each in channel.deliveries(10)}) == 1


def test_channel_wide_prefetch_covers_queues_of_several_nodes(channels, unique):
    queues = [channel.declare_durable(unique()) for channel in channels]
    consumer = channels[0]
    consumer.call("basic.qos", prefetch_count=4, is_global=True)
    for queue in queues:
        consumer.publish_confirmed(queue, numbered(5))
        consumer.consume(queue)
    held = consumer.deliveries(4)
    for _ in range(11):
        consumer.sync()
        assert not consumer.inbox
        consumer.ack(held.pop(0).delivery_tag)
        held.append(consumer.receive("basic.deliver"))


def test_exclusive_queue_is_locked_routable_and_deleted_everywhere(channels):
    owner, publisher, other = channels
    queue = owner.declare_queue(exclusive=True)
    with channel_error("basic.consume", 405):
        other.connection.channel().consume(queue)
    publisher.publish_confirmed(queue, ["hello"])
    assert owner.drain(queue) == ["hello"]
    owner.connection.close()
    other.wait_until_deleted(queue)


def test_exclusive_consumer_shuts_out_other_nodes(channels, name):
    first, second, third = channels
    second.consume(first.declare_durable(name), exclusive=True)
    with channel_error("basic.consume", 403):
        third.consume(name)


def test_auto_delete_waits_for_the_last_consumer_of_any_node(channels, name):
    first, second, third = channels
    first.declare_queue(name, auto_delete=True)
    tag = second.consume(name)
    third.consume(name)
    second.call("basic.cancel", consumer_tag=tag)
    assert second.inspect(name).consumer_count == 1
    third.connection.drop()
    second.wait_until_deleted(name)


def test_single_active_consumer_passes_to_another_node(channels, name):
    first, active, standby = channels
    active.consume(first.declare_durable(name, single_active_consumer=True))
    standby.consume(name)
    first.publish_confirmed(name, "ab")
    assert bodies(active.deliveries(2)) == ["a", "b"]
    active.connection.drop()
    assert bodies(standby.deliveries(2)) == ["a", "b"]


def test_direct_reply_finds_its_requester_on_another_node(channels, queue):
    witness, requester, responder = channels
    requester.consume(REPLY_TO, no_ack=True)
    requester.publish(queue, "question", reply_to=REPLY_TO)
    address = responder.take(queue, no_ack=True).properties["reply_to"]
    assert witness.inspect(address).consumer_count == 1
    responder.publish(address, "answer")
    assert requester.expect("basic.deliver").body == b"answer"
    requester.connection.close()
    witness.wait_until_deleted(address)


def test_priorities_hold_across_nodes(channels, name):
    first, second, third = channels
    first.declare_durable(name, max_priority=5)
    for channel, priority in ((second, 1), (third, 5), (first, 3)):
        channel.publish_confirmed(name, [str(priority)], priority=priority)
    assert second.drain(name) == ["5", "3", "1"]


def test_dead_letter_goes_to_a_queue_of_another_node(channels, unique, queue_type):
    first, second, third = channels
    target = second.declare_durable(unique())
    source = first.declare_durable(unique(), queue_type=queue_type, **dead_letters_to(target))
    third.publish_confirmed(source, ["rejected"])
    third.reject(third.get(source))
    third.publish_confirmed(source, ["expired"], expiration="1")
    assert [deaths(third.take(target, no_ack=True)) for _ in range(2)] == [
        [(source, "rejected", 1)], [(source, "expired", 1)]]
    assert third.get(target) is None


def test_refused_dead_letters_keep_their_order_on_disk(channels, unique):
    first, second, _ = channels
    target = second.declare_durable(unique(), max_length=2000, overflow="reject-publish")
    fill(second, target, range(2000))
    source = first.declare_durable(unique(), max_length=0, **dead_letters_to(target))
    fill(first, source, range(2000), size=10_000)
    outlast(300)
    second.call("queue.purge", queue=target)
    assert_holds(second, target, range(2000))


def test_delayed_message_arrives_once_and_not_early(channels, name):
    first, second, third = channels
    first.declare_exchange(name, "x-delayed-message", durable=True,
                           arguments={"x-delayed-type": "fanout"})
    second.bind(second.declare_durable(name), name)
    stopwatch = Stopwatch()
    for channel, delay_ms in ((third, 300), (second, 100)):
        channel.publish_confirmed("", [str(delay_ms)], exchange=name, headers={"x-delay": delay_ms})
    assert sorted(third.collect(name, 2)) == ["100", "300"]
    stopwatch.assert_reached(300)
    assert third.get(name) is None


def test_duplicate_from_another_node_is_dropped(channels, name):
    channels[0].declare_durable(name, deduplication_window=10)
    for channel, text in zip(reversed(channels), "abc"):
        channel.publish_confirmed(name, [text], message_id="same")
    assert channels[1].drain(name) == ["a"]


def test_transaction_spans_queues_of_several_nodes(channels, unique):
    source, target = (channel.declare_durable(unique()) for channel in channels[:2])
    channel = channels[2]
    channel.publish_confirmed(source, ["work"])
    channel.call("tx.select")
    tag = channel.get(source).delivery_tag
    for ending, count in (("tx.rollback", 0), ("tx.commit", 1)):
        channel.ack(tag)
        channel.publish(target, "done", delivery_mode=PERSISTENT)
        channel.call(ending)
        assert channels[0].count(target) == count
    channel.close()
    assert channels[1].count(source) == 0


def test_sharded_queue_is_consumed_whole_from_any_node(channels, name):
    first, publisher, consumer = channels
    first.declare_exchange(name, "x-modulus-hash", durable=True,
                           arguments={"x-shards-per-node": 2})
    for key in numbered(30):
        publisher.publish_confirmed(key, [key], exchange=name)
    assert consumer.count(name) == 30
    consumer.consume(name, no_ack=True)
    assert sorted(bodies(consumer.deliveries(30))) == sorted(numbered(30))
    wait_until(lambda: publisher.count(name) == 0, "the shards to be empty")


def test_single_active_successor_does_not_overtake_what_was_on_its_way(cluster):
    leader, slow, _ = cluster.nodes
    queue = cluster.declare(leader, single_active_consumer=True)
    cluster.set_policy(queue, ha_mode="exactly", ha_params=1)
    cluster.wait_for_replicas(queue, [leader])
    active, successor = cluster.channel(slow), cluster.channel(leader)
    active.consume(queue)
    successor.consume(queue, no_ack=True)
    slow.freeze()
    try:
        active.connection.drop()
        fill(cluster.channel(leader), queue, range(200), size=10_000)
    finally:
        slow.thaw()
    arrived = [payloads.number_of(message.body) for message in successor.deliveries(200)]
    assert arrived == list(range(200))
