"""Where leaders and mirrors go, and how policies and commands move them."""

import subprocess
from collections import Counter

import pytest

from rig import assert_holds, fill, names
from support.traffic import Consumer, Publisher
from support.waiting import outlast, wait_until


def leaders(cluster, queues):
    return Counter(cluster.replicas(queue).leader for queue in queues)


def test_durable_queue_has_three_replicas_and_others_one(start_cluster, name):
    cluster = start_cluster(size=4)
    node = cluster.nodes[3]
    for queue_type in ("classic", "quorum"):
        leader, members, in_sync = cluster.replicas(cluster.declare(node, queue_type=queue_type))
        assert leader is node and len(members) == 3 and in_sync == members
    assert cluster.replicas(cluster.channel(node).declare_queue(name)).members == {node}


@pytest.mark.parametrize("arguments", [
    {"queue_leader_locator": "balanced"}, {"queue_master_locator": "min-masters"},
], ids=["leader", "master"])
def test_locator_spreads_leaders(cluster, arguments):
    queues = [cluster.declare(cluster.nodes[0], **arguments) for _ in range(9)]
    assert leaders(cluster, queues) == dict.fromkeys(cluster.nodes, 3)


def test_random_locator_uses_other_nodes(shared):
    queues = [shared.declare(shared.nodes[0], queue_leader_locator="random") for _ in range(20)]
    assert len(leaders(shared, queues)) > 1


def test_client_local_overrides_the_setting(start_cluster):
    cluster = start_cluster(config={"queue_leader_locator": "balanced"})
    node = cluster.nodes[1]
    assert len(leaders(cluster, [cluster.declare(node) for _ in range(3)])) == 3
    queues = [cluster.declare(node, queue_leader_locator="client-local") for _ in range(3)]
    assert leaders(cluster, queues) == {node: 3}


def test_shards_spread_over_the_nodes(shared, name):
    shared.channel(shared.nodes[0]).declare_exchange(name, "x-modulus-hash", durable=True,
                                                     arguments={"x-shards-per-node": 6})
    bindings = shared.api(shared.nodes[1]).get("exchanges", "/", name, "bindings", "source")
    spread = leaders(shared, [binding["destination"] for binding in bindings])
    assert spread == dict.fromkeys(shared.nodes, len(bindings) // 3)


def test_policy_moves_a_queue_under_its_clients(shared):
    first, second, third = shared.nodes
    queue = shared.declare(first)
    with Consumer(first.endpoint, queue) as consumer:
        with Publisher(second.endpoint, queue) as publisher:
            for mode, nodes in (({"ha_mode": "exactly", "ha_params": 1}, [first]),
                                ({"ha_mode": "nodes", "ha_params": names([second, third])},
                                 [second, third]),
                                ({"ha_mode": "all"}, shared.nodes)):
                shared.set_policy(queue, **mode, ha_sync_mode="automatic")
                shared.wait_for_replicas(queue, nodes)
                publisher.wait_for_confirms()
        consumer.assert_gets_all_from(publisher)
    assert not publisher.nacked


def test_quorum_queue_starts_at_its_group_size_and_grows_by_policy(shared):
    first, second, _ = shared.nodes
    queue = shared.declare(first, queue_type="quorum", quorum_initial_group_size=1)
    fill(shared.channel(second), queue, range(100))
    assert shared.replicas(queue).members == {first}
    shared.set_policy(queue, target_group_size=3)
    shared.wait_for_replicas(queue)
    assert_holds(shared.channel(second), queue, range(100))


def test_quorum_queue_grows_to_its_target_size(shared):
    queue = shared.declare(shared.nodes[0], queue_type="quorum", quorum_initial_group_size=1,
                           quorum_target_group_size=3)
    shared.wait_for_replicas(queue)
    assert shared.replicas(queue).in_sync == set(shared.nodes)


def add_manual_mirrors(cluster, name, numbers, size):
    first = cluster.nodes[0]
    cluster.set_policy(name, ha_mode="exactly", ha_params=1)
    fill(cluster.channel(first), cluster.declare(first, name), numbers, size)
    cluster.set_policy(name, ha_mode="all", ha_sync_mode="manual")
    wait_until(lambda: cluster.replicas(name).members == set(cluster.nodes), "the new mirrors")


def test_manual_mirrors_catch_up_on_command(cluster, name):
    first, second, third = cluster.nodes
    add_manual_mirrors(cluster, name, range(100), 100)
    outlast(500)
    assert cluster.replicas(name).in_sync == {first}
    cluster.ctl(second)("sync_queue", name)
    cluster.wait_for_replicas(name)
    first.kill()
    assert_holds(cluster.channel(third), name, range(100))


def test_catching_up_shows_its_progress_and_can_be_cancelled(cluster, name):
    first, second, _ = cluster.nodes
    numbers = range(1000)
    add_manual_mirrors(cluster, name, numbers, 100_000)
    ctl, api = cluster.ctl(second), cluster.api(first)
    with subprocess.Popen(ctl.command("sync_queue", name), env=ctl.env):
        wait_until(lambda: "sync_messages" in api.get("queues", "/", name), "progress")
        ctl("cancel_sync_queue", name)
    outlast(500)
    assert cluster.replicas(name).in_sync == {first}
    assert "sync_messages" not in api.get("queues", "/", name)
    assert_holds(cluster.channel(second), name, numbers)


def test_rebalance_spreads_leaders_and_loses_nothing(cluster):
    first, second, third = cluster.nodes
    queues = [cluster.declare(first, queue_type=kind) for kind in ("classic", "quorum") * 3]
    for queue in queues:
        fill(cluster.channel(second), queue, range(10))
    cluster.ctl(third)("rebalance", "all")
    wait_until(lambda: leaders(cluster, queues) == dict.fromkeys(cluster.nodes, 2), "the balance")
    for queue in queues:
        assert_holds(cluster.channel(third), queue, range(10))
