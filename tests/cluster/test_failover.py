"""A node dies or freezes under clients of the other nodes, which keep their connections (C7)."""

import pytest

from rig import assert_holds, fill, start_publish, stays_silent
from support import payloads
from support.client import bodies, channel_error, dead_letters_to
from support.traffic import Consumer, Publisher
from support.waiting import Stopwatch, wait_until

# Several times what a failover needs on an idle machine; scripts/bench --cluster measures that.
LONGEST_WAIT_S = 5


@pytest.mark.parametrize("fault, cure", [("kill", "start"), ("freeze", "thaw"), ("stop", "start")])
@pytest.mark.parametrize("victim", [0, 1], ids=["leader", "mirror"])
def test_nothing_is_lost_when_a_replica_goes_and_returns(cluster, victim, fault, cure):
    queue = cluster.declare(cluster.nodes[0])
    victim = cluster.nodes[victim]
    one, other = cluster.others(victim)
    with Consumer(one.endpoint, queue) as consumer:
        with Publisher(other.endpoint, queue) as publisher:
            publisher.wait_for_confirms()
            getattr(victim, fault)()
            publisher.wait_for_confirms()
            getattr(victim, cure)()
            publisher.wait_for_confirms(300)
        consumer.assert_gets_all_from(publisher)
    assert not publisher.nacked
    assert publisher.longest_wait_s() < LONGEST_WAIT_S


def test_resent_publishes_are_not_stored_twice(cluster, queue_type):
    leader, second, third = cluster.nodes
    queue = cluster.declare(leader, queue_type=queue_type)
    with Publisher(second.endpoint, queue, window=200, pause_s=0) as publisher:
        publisher.wait_for_confirms()
        leader.kill()
        publisher.wait_for_confirms()
    assert not publisher.nacked
    assert_holds(cluster.channel(third), queue, publisher.confirmed)


def test_leaders_die_in_turn(cluster, queue_type):
    queue = cluster.declare(cluster.nodes[0], queue_type=queue_type)
    for turn in range(4):
        leader = cluster.replicas(queue).leader
        leader.kill()
        fill(cluster.channel(cluster.others(leader)[0]), queue, range(turn * 10, turn * 10 + 10))
        leader.start()
        cluster.wait_for_replicas(queue)
    assert_holds(cluster.channel(leader), queue, range(40))


def test_oldest_mirror_takes_over(cluster, name):
    leader, younger, older = cluster.nodes
    cluster.set_policy(name, ha_mode="nodes", ha_params=[leader.node_name, older.node_name])
    cluster.wait_for_replicas(cluster.declare(leader, name), [leader, older])
    cluster.set_policy(name, ha_mode="all", ha_sync_mode="automatic")
    cluster.wait_for_replicas(name)
    leader.kill()
    fill(cluster.channel(younger), name, range(1))
    assert cluster.replicas(name).leader is older


def test_only_a_consumer_that_asked_is_cancelled(cluster):
    leader, second, third = cluster.nodes
    queue = cluster.declare(leader)
    asking, other = cluster.channel(second), cluster.channel(third)
    tag = asking.consume(queue, arguments={"x-cancel-on-ha-failover": True})
    other.consume(queue)
    leader.kill()
    assert asking.expect("basic.cancel").consumer_tag == tag
    asking.publish_confirmed(queue, "ab")
    assert [each.body for each in other.deliveries(2)] == [b"a", b"b"]


def test_single_active_consumer_stays_active(cluster):
    leader, successor, third = cluster.nodes
    queue = cluster.declare(leader, single_active_consumer=True)
    active, standby = cluster.channel(third), cluster.channel(successor)
    active.consume(queue)
    standby.consume(queue)
    cluster.set_policy(queue, ha_mode="nodes", ha_params=[successor.node_name])
    cluster.wait_for_replicas(queue, [successor])
    wait_until(lambda: standby.inspect(queue).consumer_count == 2, "both to be back")
    standby.publish_confirmed(queue, "a")
    assert bodies(active.deliveries(1)) == ["a"]
    active.close()
    assert bodies(standby.deliveries(1)) == ["a"]


def test_acknowledging_what_a_dead_leader_delivered_is_no_error(cluster):
    leader, second, _ = cluster.nodes
    queue = cluster.declare(leader)
    channel = cluster.channel(second)
    channel.publish_confirmed(queue, "a")
    held = channel.get(queue)
    leader.kill()
    channel.publish_confirmed(queue, "b")
    channel.ack(held.delivery_tag)
    rest = [(each.body, each.redelivered) for each in iter(lambda: channel.get(queue, True), None)]
    assert [body for body, _ in rest][-1] == b"b"
    assert rest[:-1] in ([], [(b"a", True)])


def test_queues_state_outlives_its_leader(cluster, unique):
    leader, second, third = cluster.nodes
    channel = cluster.channel(second)
    priorities = cluster.declare(leader, max_priority=5)
    unique_ids = cluster.declare(leader, deduplication_window=10)
    counted = cluster.declare(leader, queue_type="quorum")
    for priority in (1, 5):
        channel.publish_confirmed(priorities, [str(priority)], priority=priority, delivery_mode=1)
    channel.publish_confirmed(unique_ids, ["first"], message_id="same")
    assert channel.drain(unique_ids) == ["first"]
    channel.publish_confirmed(counted, ["again"])
    channel.reject(channel.get(counted), requeue=True)
    for queue in (unique_ids, counted):
        channel.publish_confirmed(queue, ["last"])
    leader.kill()

    channel = cluster.channel(third)
    channel.publish_confirmed(unique_ids, ["second"], message_id="same")
    assert channel.drain(priorities) == ["5", "1"]
    assert channel.drain(unique_ids) == ["last"]
    assert channel.get(counted).headers["x-delivery-count"] >= 1


def test_delayed_and_expiring_messages_outlive_their_leader(cluster, name):
    leader, second, third = cluster.nodes
    target = cluster.declare(third)
    delay_ms = 2500  # what falls due just before the kill may rightly come twice
    expiring = cluster.declare(leader, message_ttl=delay_ms, **dead_letters_to(target))
    cluster.channel(leader).declare_exchange(name, "x-delayed-message", durable=True,
                                             arguments={"x-delayed-type": "fanout"})
    channel = cluster.channel(second)
    channel.bind(target, name)
    stopwatch = Stopwatch()
    channel.publish_confirmed("", ["delayed"], exchange=name, headers={"x-delay": delay_ms})
    channel.publish_confirmed(expiring, ["expired"])
    leader.kill()
    first = channel.collect(target, 1)
    stopwatch.assert_reached(delay_ms)
    assert sorted(first + channel.collect(target, 1)) == ["delayed", "expired"]


def test_confirms_wait_for_half_the_replicas(start_cluster):
    """C1. With `ignore`, the one node left keeps its clients."""
    cluster = start_cluster(config={"cluster_partition_handling": "ignore"})
    leader, second, third = cluster.nodes
    queue = cluster.declare(leader)
    channel = cluster.channel(leader)
    second.kill()
    fill(channel, queue, range(1))
    third.kill()
    waiting = start_publish(channel, queue, 1)
    assert stays_silent(waiting, 2)
    second.start()
    waiting.expect("basic.ack")
    assert_holds(cluster.channel(second), queue, range(2))


def test_dead_nodes_passing_things_are_cleared_away(cluster, unique):
    """C10."""
    doomed, survivor, _ = cluster.nodes
    there, here = cluster.channel(doomed), cluster.channel(survivor)
    passing = [there.declare_queue(exclusive=True), there.declare_queue(unique())]
    queue = cluster.declare(survivor)
    here.publish_confirmed(queue, ["held"])
    there.consume(queue)
    there.expect("basic.deliver")
    tag = here.consume(passing[1])
    doomed.kill()

    assert here.receive("basic.cancel").consumer_tag == tag
    assert here.take(queue).redelivered
    for each in passing:
        here.wait_until_deleted(each)
    here.declare_queue(passing[1])


def test_unreplicated_queue_is_away_with_its_node(cluster, name):
    """C10."""
    home, other, _ = cluster.nodes
    cluster.set_policy(name, ha_mode="exactly", ha_params=1)
    channel = cluster.channel(other)
    channel.publish_confirmed(cluster.declare(home, name), ["kept"])
    home.kill()
    assert channel.offer(name, ["refused"]) == [False]
    with channel_error("queue.declare", 404):
        channel.connection.channel().declare_durable(name)
    home.start()
    wait_until(lambda: channel.offer(name, ["accepted"]) == [True], "the queue to be back")
    assert channel.drain(name) == ["kept", "accepted"]


def take_in_transaction(cluster, node, queue):
    fill(cluster.channel(node), queue, [0])
    channel = cluster.channel(node)
    channel.call("tx.select")
    return channel, channel.take(queue)


def test_transaction_is_rolled_back_if_a_failover_has_voided_its_acknowledgement(cluster):
    leader, second, third = cluster.nodes
    source, target = cluster.declare(leader), cluster.declare(second)
    channel, message = take_in_transaction(cluster, second, source)
    channel.publish(target, "result")
    channel.ack(message.delivery_tag)
    leader.kill()
    fill(cluster.channel(second), source, [1])
    with channel_error("tx.commit", 406):
        channel.call("tx.commit")
    assert channel.connection.channel().count(target) == 0
    assert_holds(cluster.channel(third), source, [0, 1])


def test_transaction_fails_if_the_leader_dies_with_its_acknowledgement(cluster):
    leader, second, third = cluster.nodes
    queue = cluster.declare(leader)
    channel, message = take_in_transaction(cluster, second, queue)
    channel.ack(message.delivery_tag)
    leader.freeze()
    channel.send("tx.commit")
    channel.connection.channel()  # so the commit is under way
    leader.kill()
    with channel_error("tx.commit", 406):
        channel.expect("tx.commit-ok")
    assert_holds(cluster.channel(third), queue, [0])


def test_transaction_commits_if_a_failover_or_a_deletion_has_cost_it_nothing(cluster):
    leader, second, third = cluster.nodes
    requeued, deleted = cluster.declare(leader), cluster.declare(leader)
    fill(cluster.channel(second), deleted, [0])
    channel, message = take_in_transaction(cluster, second, requeued)
    channel.reject(message, requeue=True)
    channel.ack(channel.take(deleted).delivery_tag)
    channel.publish(requeued, payloads.make(2, 100))
    channel.call("queue.delete", queue=deleted)
    leader.kill()
    fill(cluster.channel(second), requeued, [1])
    channel.call("tx.commit")
    assert_holds(cluster.channel(third), requeued, range(3))


def test_transaction_commits_before_its_node_has_heard_of_a_deletion(start_with):
    cluster = start_with("ignore")
    leader, second, _ = cluster.nodes
    queue = cluster.declare(leader)
    channel, message = take_in_transaction(cluster, second, queue)
    channel.ack(message.delivery_tag)
    cluster.cut(second, cluster.etcd)
    cluster.channel(leader).call("queue.delete", queue=queue)
    channel.send("tx.commit")
    channel.connection.channel()  # so the commit is under way
    cluster.heal()
    channel.expect("tx.commit-ok")
