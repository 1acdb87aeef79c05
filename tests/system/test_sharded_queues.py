"""An x-modulus-hash exchange whose name also stands for all of its queues together."""

import pytest

from support.client import (
    PERSISTENT, bodies, channel_error, no_such, numbered, precondition_failed_naming,
)
from support.waiting import wait_until

pytestmark = pytest.mark.warren_only(
    reason="RabbitMQ's plugin needs a policy, and feeds a consumer from one shard only")

SHARDS = 4
KEYS = numbered(100)


def declare_sharded(channel, name, count=SHARDS, durable=True):
    return channel.declare_exchange(name, "x-modulus-hash", durable=durable,
                                    arguments={"x-shards-per-node": count})


def shards(name, count=SHARDS):
    return [f"sharding: {name} - {number}" for number in range(count)]


def publish_keys(channel, exchange):
    """Publishes each of KEYS with itself as the body."""
    channel = channel.connection.channel()
    channel.call("confirm.select")
    for key in KEYS:
        channel.publish(key, key, exchange=exchange, delivery_mode=PERSISTENT)
    channel.wait_for_confirms(1, len(KEYS))


@pytest.fixture
def sharded(channel, name):
    """A sharded queue that holds KEYS."""
    publish_keys(channel, declare_sharded(channel, name))
    return name


@pytest.mark.parametrize("count, durable", [(1, True), (SHARDS, False), (1024, False)])
def test_shards_exist_by_declare_ok(channel, name, count, durable):
    for _ in range(2):
        declare_sharded(channel, name, count, durable)
    *present, absent = shards(name, count + 1)
    for shard in present:
        channel.inspect(shard)
    channel.declare_queue(present[0], durable=durable)
    with channel_error("queue.declare", 404, no_such("queue", absent)):
        channel.inspect(absent)


@pytest.mark.parametrize("count", [0, -1, 1025, "4"])
def test_bad_shard_count_is_refused_and_creates_nothing(connection, name, count):
    with precondition_failed_naming("x-shards-per-node"):
        declare_sharded(connection.channel(), name, count)
    with channel_error("exchange.declare", 404):
        connection.channel().declare_exchange(name, passive=True)


def test_every_shard_gets_a_share(channel, sharded):
    counts = [channel.count(shard) for shard in shards(sharded)]
    assert sum(counts) == len(KEYS) and all(counts)


def test_one_consumer_is_fed_from_all_shards(channel, sharded):
    tag = channel.consume(sharded)
    messages = channel.deliveries(len(KEYS))
    assert sorted(bodies(messages)) == sorted(KEYS)
    assert {message.consumer_tag for message in messages} == {tag}
    channel.ack(0, multiple=True)
    channel.close()
    assert channel.connection.channel().count(sharded) == 0


def test_messages_of_one_key_keep_their_order(channel, name):
    channel.consume(declare_sharded(channel, name), no_ack=True)
    for text in numbered(20):
        for key in "abcde":
            channel.publish(key, text, exchange=name)
    messages = channel.deliveries(100)
    for key in "abcde":
        assert bodies(each for each in messages if each.routing_key == key) == numbered(20)


@pytest.mark.parametrize("prefetch", [1, 6])
def test_one_prefetch_covers_all_shards(channel, sharded, prefetch):
    channel.call("basic.qos", prefetch_count=prefetch)
    channel.consume(sharded)
    held = channel.deliveries(prefetch)
    # In a cluster each shard sends some ahead, which go back when there is no credit for them.
    wait_until(lambda: channel.count(sharded) == len(KEYS) - prefetch, "the rest to be ready")
    while len(held) < len(KEYS):
        channel.ack(held[-prefetch].delivery_tag)
        held += channel.deliveries(1)
    assert sorted(bodies(held)) == sorted(KEYS)
    assert not any(each.redelivered for each in held)


def test_idle_shards_do_not_hold_on_to_the_prefetch(channel, name):
    channel.call("basic.qos", prefetch_count=1)
    channel.consume(declare_sharded(channel, name))
    for key in KEYS[:20]:
        channel.publish(key, exchange=name)
        channel.ack(channel.receive("basic.deliver").delivery_tag)


def test_cancel_leaves_every_shard_and_close_requeues_to_each(connection, channel, sharded):
    before = [channel.count(shard) for shard in shards(sharded)]
    reader = connection.channel()
    tag = reader.consume(sharded)
    reader.deliveries(len(KEYS))
    reader.call("basic.cancel", consumer_tag=tag)
    assert [channel.inspect(shard).consumer_count for shard in shards(sharded)] == [0] * SHARDS
    reader.close()
    for shard, count in zip(shards(sharded), before):
        channel.wait_for_count(shard, count)


def test_consumer_outlives_the_deletion_of_one_shard(channel, name):
    channel.consume(declare_sharded(channel, name), no_ack=True)
    channel.call("queue.delete", queue=shards(name)[0])
    publish_keys(channel, name)
    assert sorted(bodies(channel.deliveries(len(KEYS)))) == sorted(KEYS)


def test_get_empties_all_shards_and_counts_them_together(channel, sharded):
    messages = [channel.get(sharded) for _ in KEYS]
    assert sorted(bodies(messages)) == sorted(KEYS)
    assert [message.message_count for message in messages] == list(reversed(range(len(KEYS))))
    assert channel.get(sharded) is None


@pytest.mark.parametrize("passive", [False, True])
def test_declare_sums_the_shards_and_creates_no_queue(channel, sharded, passive):
    reply = channel.call("queue.declare", queue=sharded, passive=passive, durable=True)
    assert (reply.queue, reply.message_count) == (sharded, len(KEYS))
    assert not channel.is_routable(sharded)


def test_purge_empties_all_shards(channel, sharded):
    assert channel.call("queue.purge", queue=sharded).message_count == len(KEYS)
    assert [channel.count(shard) for shard in shards(sharded)] == [0] * SHARDS


def test_queues_bound_by_hand_are_shards_too(channel, declare, name):
    channel.declare_exchange(name, "x-modulus-hash")
    for queue_type in ["classic", "quorum"]:
        channel.bind(declare(queue_type=queue_type), name)
    publish_keys(channel, name)
    channel.consume(name)
    assert sorted(bodies(channel.deliveries(len(KEYS)))) == sorted(KEYS)


def test_real_queue_of_the_same_name_comes_first(channel, queue):
    publish_keys(channel, declare_sharded(channel, queue))
    channel.publish_confirmed(queue, ["real"])
    assert channel.drain(queue) == ["real"]


def test_name_of_an_ordinary_exchange_is_no_queue(channel, queue, exchange):
    channel.bind(queue, exchange)
    with channel_error("basic.consume", 404, no_such("queue", exchange)):
        channel.consume(exchange)


def test_shards_and_placement_survive_a_restart(node, how):
    publish_keys(node.channel, declare_sharded(node.channel, "jobs"))

    channel = node.restart(how)
    assert channel.count("jobs") == len(KEYS)
    publish_keys(channel, "jobs")
    for shard in shards("jobs"):
        texts = channel.drain(shard)
        assert texts[:len(texts) // 2] == texts[len(texts) // 2:]
