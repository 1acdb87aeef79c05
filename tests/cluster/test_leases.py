"""A node that may have missed something neither routes nor delivers, and makes way (C8)."""

import pytest

from rig import assert_holds, fill, stays_silent

HOLDING = "holding publishers and deliveries"


@pytest.fixture
def cluster(start_with):
    return start_with("ignore")


def test_leader_that_has_lost_only_etcd_makes_way_once_it_is_behind(cluster):
    leader, second, third = cluster.nodes
    queue = cluster.declare(leader)
    cluster.cut(leader, cluster.etcd)
    cluster.declare(second)
    leader.wait_for_log(HOLDING)
    fill(cluster.channel(second), queue, range(3))
    assert_holds(cluster.channel(third), queue, range(3))
    assert cluster.replicas(queue, second).leader is not leader


@pytest.mark.parametrize("source", ["delay", "dead_letter"])
def test_broker_forwards_nothing_by_stale_bindings(cluster, name, source):
    leader, second, _ = cluster.nodes
    target, channel = cluster.declare(second), cluster.channel(second)
    if source == "delay":
        cluster.channel(leader).declare_exchange(name, "x-delayed-message", durable=True,
                                                 arguments={"x-delayed-type": "fanout"})
        route = {"exchange": name, "headers": {"x-delay": 1}}
    else:
        channel.declare_exchange(name, "fanout", durable=True)
        cluster.declare(leader, name, message_ttl=0, dead_letter_exchange=name)
        route = {}
    cluster.cut(leader, cluster.etcd)
    channel.bind(target, name)
    channel.publish_confirmed(name, ["kept"], **route)
    assert channel.collect(target, 1) == ["kept"]


@pytest.mark.parametrize("method, reply", [("basic.get", "basic.get-empty"),
                                           ("queue.purge", "queue.purge-ok")])
def test_cut_off_leader_leaves_its_backlog_alone(cluster, method, reply):
    leader, second, _ = cluster.nodes
    queue = cluster.declare(leader)
    stranded = cluster.channel(leader)
    fill(stranded, queue, range(3))
    cluster.cut(leader)
    leader.wait_for_log(HOLDING)
    stranded.send(method, queue=queue)
    assert_holds(cluster.channel(second), queue, range(3))
    assert stays_silent(stranded, 0.2)
    cluster.heal()
    assert not getattr(stranded.expect(reply), "message_count", 0)


def test_purge_through_a_leader_that_has_just_been_cut_off_takes_effect(cluster):
    leader, second, _ = cluster.nodes
    queue = cluster.declare(leader)
    stranded, survivor = cluster.channel(leader), cluster.channel(second)
    fill(stranded, queue, range(3))
    cluster.cut(leader)
    stranded.send("queue.purge", queue=queue)
    fill(survivor, queue, [3])
    cluster.heal()
    assert stranded.expect("queue.purge-ok").message_count == 4
    assert survivor.count(queue) == 0
