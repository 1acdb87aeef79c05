"""A replicated queue deletes itself when it really is unused, whatever its leader sees."""

import pytest

from rig import fill, names
from support.client import bodies, channel_error
from support.waiting import outlast, wait_until

EXPIRES_MS = 3000
KINDS = pytest.mark.parametrize("options", ids=["auto_delete", "expires"], argvalues=[
    {"auto_delete": True}, {"arguments": {"x-expires": EXPIRES_MS}}])


@pytest.fixture
def cluster(start_with):
    return start_with("ignore")


def declare_with_consumer(cluster, leader, node, queue, options):
    consumer = cluster.channel(node)
    cluster.channel(leader).declare_queue(queue, durable=True, **options)
    return consumer, consumer.consume(queue, no_ack=True)


def assert_lasts_until_cancelled(cluster, queue, consumer, tag):
    outlast(500)  # for a deletion that was waiting
    cluster.channel(cluster.nodes[0]).publish_confirmed(queue, ["kept"])
    assert bodies(consumer.deliveries(1)) == ["kept"]
    consumer.call("basic.cancel", consumer_tag=tag)
    outlast(EXPIRES_MS + 100)
    consumer.wait_until_deleted(queue)


@KINDS
def test_deposed_leader_deletes_nothing(cluster, name, options):
    leader, second, third = cluster.nodes
    consumer, tag = declare_with_consumer(cluster, leader, third, name, options)
    cluster.cut(leader)
    wait_until(lambda: cluster.replicas(name, second).leader is not leader, "a failover")
    outlast(EXPIRES_MS + 500)
    cluster.heal()
    cluster.wait_until_serving()
    assert_lasts_until_cancelled(cluster, name, consumer, tag)


@KINDS
def test_consumer_that_is_out_of_reach_still_counts(cluster, name, options):
    leader, _, third = cluster.nodes
    consumer, tag = declare_with_consumer(cluster, leader, third, name, options)
    cluster.cut(third, leader)
    leader.wait_for_log("network partition")
    outlast(EXPIRES_MS + 500)
    cluster.heal()
    cluster.wait_until_serving()
    assert_lasts_until_cancelled(cluster, name, consumer, tag)


def test_get_that_waits_through_a_partition_renews_the_queue(cluster):
    leader, _, third = cluster.nodes
    poller, queue = cluster.channel(third), cluster.declare(leader, expires=EXPIRES_MS)
    poller.publish_confirmed(queue, ["kept"])
    cluster.cut(third, leader)
    poller.send("basic.get", queue=queue)
    outlast(EXPIRES_MS + 500)
    cluster.heal()
    assert poller.expect("basic.get-ok").body == b"kept"


def test_handovers_keep_an_auto_delete_queue(cluster, name):
    first, second, third = cluster.nodes
    consumer, tag = declare_with_consumer(cluster, first, third, name, {"auto_delete": True})
    for node in [second, first] * 3:
        cluster.set_policy(name, ha_mode="nodes", ha_params=[node.node_name])
        cluster.wait_for_replicas(name, [node])
    assert_lasts_until_cancelled(cluster, name, consumer, tag)


def test_deletion_that_is_cut_off_cannot_hit_the_next_leader(cluster, name):
    leader, second, third = cluster.nodes
    consumer, tag = declare_with_consumer(cluster, leader, leader, name, {"auto_delete": True})
    successor = cluster.channel(third)
    successor.count(name)  # so that its request is cut off, rather than never sent
    cluster.cut(leader, cluster.etcd)
    outlast(3000)  # until it has given up on etcd, and so sends nothing that could land later
    consumer.call("basic.cancel", consumer_tag=tag)
    cluster.cut(leader)
    successor.consume(name, no_ack=True)
    cluster.channel(second).publish_confirmed(name, "abc")
    cluster.heal()
    cluster.wait_until_serving()
    outlast(500)
    cluster.channel(second).publish_confirmed(name, "d")
    assert bodies(successor.deliveries(4)) == ["a", "b", "c", "d"]


def abandon_without_a_verdict(cluster, queue):
    """The third node, which has no replica, is left frozen, so the roll call cannot end."""
    leader, second, third = cluster.nodes
    cluster.set_policy(queue, ha_mode="nodes", ha_params=names([leader, second]))
    consumer, tag = declare_with_consumer(cluster, leader, leader, queue, {"auto_delete": True})
    third.freeze()
    consumer.call("basic.cancel", consumer_tag=tag)
    fill(consumer, queue, [0])  # so the mirror has heard
    return consumer


def test_next_leader_deletes_a_queue_whose_last_consumer_had_left(cluster, name):
    leader, second, third = cluster.nodes
    abandon_without_a_verdict(cluster, name)
    leader.kill()
    third.thaw()
    cluster.channel(second).wait_until_deleted(name)


def test_next_leader_keeps_a_queue_that_had_found_another_consumer(cluster, name):
    leader, second, third = cluster.nodes
    consumer = abandon_without_a_verdict(cluster, name)
    consumer.consume(name)
    fill(consumer, name, [1])
    leader.kill()
    third.thaw()
    leader.start()
    cluster.wait_for_replicas(name, [leader, second])
    outlast(500)
    assert cluster.channel(second).count(name) == 2


def test_consumer_that_dies_with_its_node_ends_the_queue(cluster, name):
    leader, second, third = cluster.nodes
    declare_with_consumer(cluster, leader, third, name, {"auto_delete": True})
    third.kill()
    cluster.channel(second).wait_until_deleted(name)


def test_queue_is_gone_for_the_next_method_and_can_be_declared_anew(shared, name):
    leader, second, _ = shared.nodes
    for _ in range(5):
        consumer, tag = declare_with_consumer(shared, leader, second, name, {"auto_delete": True})
        consumer.call("basic.cancel", consumer_tag=tag)
        with channel_error("queue.declare", 404):
            consumer.inspect(name)


def test_publishes_are_confirmed_while_the_deletion_waits_for_etcd(cluster, name):
    leader, second, _ = cluster.nodes
    consumer, tag = declare_with_consumer(cluster, leader, second, name, {"auto_delete": True})
    for node in cluster.nodes:
        cluster.cut(node, cluster.etcd)
    consumer.call("basic.cancel", consumer_tag=tag)
    fill(consumer, name, range(3))
    cluster.heal()
    consumer.wait_until_deleted(name)


@pytest.mark.parametrize("condition", ["if_empty", "if_unused"])
def test_conditional_deletion_sees_what_arrives_while_it_waits_for_etcd(cluster, condition):
    leader, second, _ = cluster.nodes
    queue = cluster.declare(leader)
    deleter = cluster.channel(second)
    user = deleter.connection.channel()  # so that its methods follow the deletion
    user.count(queue)
    for node in cluster.nodes:
        cluster.cut(node, cluster.etcd)
    deleter.send("queue.delete", queue=queue, **{condition: True})
    user.publish_confirmed(queue, ["kept"])
    if condition == "if_unused":
        user.consume(queue)
    cluster.heal()
    with channel_error("queue.delete", 406):
        deleter.expect("queue.delete-ok")
    kept = user.deliveries(1) if condition == "if_unused" else [user.take(queue)]
    assert bodies(kept) == ["kept"]


@pytest.mark.parametrize("condition, count", [("if_empty", 0), ("if_unused", 3)])
def test_conditional_deletion_goes_through(shared, condition, count):
    leader, second, third = shared.nodes
    queue, channel = shared.declare(leader), shared.channel(second)
    fill(channel, queue, range(count))
    assert channel.call("queue.delete", queue=queue, **{condition: True}).message_count == count
    with channel_error("queue.declare", 404):
        shared.channel(third).inspect(queue)
