"""Replicas that fell behind, were wiped or are damaged; and restarts of everything."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig import assert_holds, assert_replica_holds, fill, names, start_publish, stays_silent
from support import payloads
from support.client import bodies, channel_error, numbered
from support.disks import damage_text
from support.traffic import Publisher
from support.waiting import wait_until

BACKLOG = range(4000)
SIZE = 5000  # so that the backlog is in files


def test_killed_mirror_catches_up_with_a_backlog(cluster):
    leader, second, mirror = cluster.nodes
    queue = cluster.declare(leader)
    channel = cluster.channel(second)
    fill(channel, queue, BACKLOG[:100], SIZE)
    mirror.kill()
    for _ in range(50):
        channel.get(queue, no_ack=True)
    fill(channel, queue, BACKLOG[100:], SIZE)
    assert cluster.replicas(queue).in_sync == {leader, second}
    with Publisher(second.endpoint, queue) as publisher:
        mirror.start()
        cluster.wait_for_replicas(queue)
        publisher.wait_for_confirms()
    assert_replica_holds(cluster, mirror, queue, [*BACKLOG[50:], *publisher.confirmed])


@pytest.mark.parametrize("position", [0, 2], ids=["leader", "mirror"])
def test_wiped_node_returns_as_a_stranger_and_is_refilled(cluster, position):
    queue = cluster.declare(cluster.nodes[0])
    fill(cluster.channel(cluster.nodes[1]), queue, range(500))
    wiped = cluster.nodes[position]
    wiped.kill()
    wiped.wipe()
    wiped.start()
    fill(cluster.channel(wiped), queue, range(500, 510))
    cluster.wait_for_replicas(queue)
    assert sorted(cluster.status(wiped)["disk_nodes"]) == names(cluster.nodes)
    assert_replica_holds(cluster, wiped, queue, range(510))


def test_forgotten_nodes_replicas_are_rebuilt_elsewhere(cluster, queue_type):
    lost, second, third = cluster.nodes
    queue = cluster.declare(lost, queue_type=queue_type)
    fill(cluster.channel(second), queue, range(500))
    spare = cluster.add_node()
    spare.start()
    lost.kill()
    wait_until(lambda: lost.node_name not in cluster.status(second)["running_nodes"], "its absence")
    cluster.ctl(second)("forget_cluster_node", lost.node_name)
    cluster.wait_for_replicas(queue, [second, third, spare])
    assert sorted(cluster.status(third)["disk_nodes"]) == names([second, third, spare])
    assert_holds(cluster.channel(spare), queue, range(500))


@pytest.mark.parametrize("numbers", [range(100), BACKLOG], ids=["journal", "segment"])
@pytest.mark.parametrize("position", [0, 2], ids=["leader", "mirror"])
def test_damaged_replica_is_repaired_from_a_healthy_one(cluster, position, numbers):
    """C4."""
    queue = cluster.declare(cluster.nodes[0])
    channel = cluster.channel(cluster.nodes[1])
    for part in (numbers[:50], numbers[50:]):
        fill(channel, queue, part, SIZE)
    cluster.kill()
    damaged = cluster.nodes[position]
    damage_text(damaged.data_dir, payloads.make(20, SIZE)[:100])
    cluster.start()
    cluster.wait_until_serving()
    if numbers is BACKLOG:
        # Segments are read only when their messages are wanted.
        assert_holds(cluster.channel(damaged), queue, numbers)
    else:
        cluster.wait_for_replicas(queue)
        assert_replica_holds(cluster, damaged, queue, numbers)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))),
                         ids=lambda order: "".join(map(str, order)))
def test_cluster_restarts_in_any_order_after_sigkill(cluster, order):
    queues = [cluster.declare(node) for node in cluster.nodes]
    channel = cluster.channel(cluster.nodes[0])
    passing = channel.declare_queue("passing")
    channel.bind(queues[1], "amq.direct", "key")
    for queue in queues:
        fill(channel, queue, range(100))
    cluster.kill()

    first, *rest = (cluster.nodes[position] for position in order)
    first.launch()
    first.wait_for_log("waiting for etcd")
    cluster.etcd.start()
    first.wait_until_ready()
    for node in rest:
        node.start()
    cluster.wait_until_serving()
    channel = cluster.channel(first)
    channel.publish_confirmed("key", [payloads.make(100, 100)], exchange="amq.direct")
    for queue, count in zip(queues, (100, 101, 100)):
        assert_holds(channel, queue, range(count))
    channel.wait_until_deleted(passing)


def test_clean_restart_repeats_nothing_that_was_acknowledged(start_cluster):
    cluster = start_cluster(cuttable=True)
    leader, consumers_node, _ = cluster.nodes
    queue = cluster.declare(leader)
    channel = cluster.channel(consumers_node)
    fill(channel, queue, range(20))
    tags = [channel.get(queue).delivery_tag for _ in range(10)]

    cluster.cut(leader, consumers_node)  # so that the acknowledgements are still on their way
    for tag in tags:
        channel.ack(tag)
    channel.connection.close()
    with ThreadPoolExecutor() as pool:
        stopped = pool.submit(leader.stop)
        leader.wait_for_log("stopping on signal")
        cluster.heal()
        stopped.result()
    for node in cluster.nodes:
        node.stop()
    cluster.start()
    cluster.wait_until_serving()
    assert_holds(cluster.channel(cluster.nodes[2]), queue, range(10, 20))


@pytest.fixture
def only_a_stale_replica(start_cluster):
    """The third node has messages 0 to 9. The others, which have 10 too, are dead."""
    cluster = start_cluster(config={"cluster_partition_handling": "ignore"})
    leader, second, stale = cluster.nodes
    channel = cluster.channel(leader)
    fill(channel, cluster.declare(leader, "orders"), range(10))
    stale.kill()
    fill(channel, "orders", [10])
    cluster.kill()
    cluster.start([stale])
    return cluster


def test_stale_replica_waits_for_one_that_is_in_sync(only_a_stale_replica):
    """C3."""
    cluster = only_a_stale_replica
    _, second, stale = cluster.nodes
    waiting = start_publish(cluster.channel(stale), "orders", 11)
    assert stays_silent(waiting, 2)
    second.start()
    waiting.expect("basic.ack")
    assert_holds(waiting, "orders", range(12))


def test_operator_may_accept_the_loss(only_a_stale_replica):
    cluster = only_a_stale_replica
    leader, second, stale = cluster.nodes
    cluster.ctl(stale)("force_promote", "orders")
    assert cluster.replicas("orders").leader is stale
    cluster.start()
    cluster.wait_for_replicas("orders")
    fill(cluster.channel(second), "orders", [11])
    assert_holds(cluster.channel(leader), "orders", [*range(10), 11])


def test_purge_with_too_few_replicas_is_done_at_once_and_answered_later(cluster):
    leader, second, third = cluster.nodes
    queue = cluster.declare(leader)
    purging, watching = cluster.channel(leader), cluster.channel(leader)
    fill(purging, queue, range(3))
    second.stop()
    third.stop()
    purging.send("queue.purge", queue=queue)
    watching.wait_for_count(queue, 0)
    assert stays_silent(purging, 0.2)
    third.start()
    assert purging.expect("queue.purge-ok").message_count == 3


def declare_unreplicated_shards(cluster, node, name):
    cluster.api(node).put("policies", "/", "one", pattern="^sharding",
                          definition={"ha-mode": "exactly", "ha-params": 1})
    channel = cluster.channel(node)
    channel.declare_exchange(name, "x-modulus-hash", durable=True,
                             arguments={"x-shards-per-node": 3})
    return channel


def test_purge_fails_if_it_leaves_a_shard_out(cluster, name):
    first, _, third = cluster.nodes
    channel = declare_unreplicated_shards(cluster, first, name)
    third.kill()
    with channel_error("queue.purge", 404):
        channel.call("queue.purge", queue=name)


@pytest.mark.parametrize("subscribes", ["before", "meanwhile"])
def test_sharded_consumer_waits_for_a_shard_whose_node_is_down(cluster, name, subscribes):
    first, _, third = cluster.nodes
    channel, consumer = declare_unreplicated_shards(cluster, first, name), cluster.channel(first)
    if subscribes == "before":
        consumer.consume(name, no_ack=True)
    third.kill()

    def offer(keys):
        return [key for key in keys if channel.offer(key, [key], exchange=name) == [True]]

    keys = numbered(30)
    confirmed = offer(keys)
    assert 0 < len(confirmed) < len(keys)
    if subscribes == "meanwhile":
        consumer.consume(name, no_ack=True)
    third.start()
    wait_until(lambda: confirmed.extend(offer(set(keys) - set(confirmed))) or
               len(confirmed) == len(keys), "the shard to return")
    assert sorted(bodies(consumer.deliveries(len(keys)))) == sorted(keys)
