"""The network falls silent between nodes, and heals with no operator (C11, C12)."""

import pytest

from rig import assert_holds, fill, start_publish, stays_silent
from support.client import connection_error
from support.traffic import Consumer, Publisher
from support.waiting import wait_until


def assert_paused(cluster, node, client):
    with connection_error(None, 320):
        client.control.receive()
    assert not cluster.is_in_service(node) and not cluster.accepts_clients(node)
    node.wait_for_log("partition")


def heal(cluster):
    cluster.heal()
    cluster.wait_until_serving()


@pytest.mark.parametrize("mode, settings", [
    (None, {}),
    ("pause_if_all_down", {"nodes.1": "node2@localhost", "nodes.2": "node3@localhost",
                           "recover": "ignore"}),
    ("pause_if_all_down", {"nodes.1": "node2@localhost", "recover": "autoheal"}),
], ids=["pause_minority", "pause_if_all_down", "pause_if_all_down_then_autoheal"])
@pytest.mark.parametrize("keeps_etcd", [False, True], ids=["alone", "with_etcd"])
def test_cut_off_leader_pauses_and_rejoins(start_with, mode, settings, keeps_etcd):
    cluster = start_with(mode, **settings)
    leader, second, third = cluster.nodes
    queue = cluster.declare(leader)
    client = cluster.connect(leader)
    with Consumer(third.endpoint, queue) as consumer:
        with Publisher(second.endpoint, queue) as publisher:
            publisher.wait_for_confirms()
            cluster.cut(leader, *([second, third] if keeps_etcd else []))
            assert_paused(cluster, leader, client)
            publisher.wait_for_confirms()
            made_meanwhile = cluster.declare(second)
            heal(cluster)
            publisher.wait_for_confirms()
        consumer.assert_gets_all_from(publisher)
    fill(cluster.channel(leader), made_meanwhile, range(1))


def test_majority_pauses_without_the_listed_node(start_with):
    cluster = start_with("pause_if_all_down", **{"nodes.1": "node1@localhost", "recover": "ignore"})
    listed, *others = cluster.nodes
    kept, *clients = (cluster.connect(node).channel() for node in cluster.nodes)
    cluster.cut(listed, *others)
    for node, client in zip(others, clients):
        assert_paused(cluster, node, client.connection)
    kept.sync()
    heal(cluster)
    fill(kept, cluster.declare(others[0]), range(1))


def test_ignore_keeps_clients_but_confirms_only_on_one_side(start_with):
    cluster = start_with("ignore")
    leader, second, third = cluster.nodes
    queue = cluster.declare(leader)
    stranded, majority = cluster.channel(leader), cluster.channel(second)
    fill(stranded, queue, [0])
    cluster.cut(leader)
    waiting = start_publish(stranded, queue, 2)
    fill(majority, queue, [1])
    assert stays_silent(waiting, 2)
    heal(cluster)
    waiting.expect("basic.ack")
    assert_holds(cluster.channel(third), queue, range(3))


def test_partition_shows_in_status_and_api_until_it_heals(start_with):
    cluster = start_with("ignore")
    first, second, third = cluster.nodes
    cluster.cut(first, second)

    def partitions():
        return {row["name"]: row["partitions"] for row in cluster.api(third).get("nodes")
                if row["partitions"]}

    expected = {first.node_name: [second.node_name], second.node_name: [first.node_name]}
    wait_until(lambda: partitions() == expected, "the API to show it")
    assert cluster.status(third)["partitions"] == expected
    heal(cluster)
    wait_until(lambda: not partitions() and not cluster.status(first)["partitions"], "it to go")


def wait_for_loser(cluster, pair):
    (loser,) = wait_until(lambda: [node for node in pair if not cluster.is_in_service(node)],
                          "a loser")
    return loser


@pytest.mark.parametrize("mode", ["pause_minority", "ignore"])
def test_one_of_two_nodes_that_lose_each_other_steps_aside(start_with, mode):
    cluster = start_with(mode)
    *pair, third = cluster.nodes
    queues = [cluster.declare(node) for node in pair]
    with Publisher(third.endpoint, queues[0]) as one, Publisher(third.endpoint, queues[1]) as other:
        cluster.cut(*pair)
        loser = wait_for_loser(cluster, pair)
        (winner,) = cluster.others(loser, third)
        for publisher in (one, other):
            publisher.wait_for_confirms()
        for queue, publisher in zip(queues, (one, other)):
            assert cluster.channel(winner).count(queue) > 0
        assert cluster.is_in_service(winner) and not cluster.is_in_service(loser)
        heal(cluster)
    for queue, publisher in zip(queues, (one, other)):
        assert_holds(cluster.channel(loser), queue, publisher.confirmed)


@pytest.mark.parametrize("busier", [0, 1])
def test_autoheal_restarts_the_side_with_fewer_clients(start_with, busier):
    cluster = start_with("autoheal")
    winner, loser = cluster.nodes[busier], cluster.nodes[1 - busier]
    kept = [cluster.channel(winner) for _ in range(5)]
    closed = cluster.channel(loser)
    fill(closed, closed.declare_durable("orders"), range(10))
    # Each node learns the others' client counts from their heartbeats.
    stays_silent(closed, 0.5)
    cluster.cut(winner, loser)
    assert wait_for_loser(cluster, (winner, loser)) is loser
    fill(kept[0], "orders", range(10, 20))
    heal(cluster)
    with connection_error(None, 320):
        closed.receive()
    for channel in kept:
        channel.sync()
    assert_holds(cluster.channel(loser), "orders", range(20))


def test_connection_counts_lapse_with_a_link_and_return_with_it(start_cluster):
    cluster = start_cluster(size=2, cuttable=True, config={"cluster_partition_handling": "ignore"})
    first, second = cluster.nodes
    cluster.api(first).put("vhost-limits", "/", "max-connections", value=1)
    held = cluster.connect(second)
    wait_until(lambda: not cluster.accepts_clients(first), "the count to arrive")
    cluster.cut(first, second)
    wait_until(lambda: cluster.accepts_clients(first), "the count to lapse")
    cluster.heal()
    wait_until(lambda: not cluster.accepts_clients(first), "the count to return")
    held.channel()
