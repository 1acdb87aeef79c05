"""etcd away, wiped, or behind TLS (C9)."""

import shutil

from rig import assert_holds, fill, start_publish, stays_silent
from support.traffic import Consumer, Publisher
from support.waiting import outlast, wait_until

# Longer than a node's lease.
LEASE_MS = 3000


def test_messages_flow_and_definitions_wait_while_etcd_is_down(cluster, name):
    first, second, third = cluster.nodes
    queue = cluster.declare(first)
    with Consumer(third.endpoint, queue) as consumer:
        with Publisher(second.endpoint, queue) as publisher:
            cluster.etcd.kill()
            declaring = cluster.channel(second)
            declaring.declare_durable(queue)
            declaring.send("queue.declare", queue=name, durable=True)
            assert stays_silent(declaring, LEASE_MS / 1000)
            publisher.wait_for_confirms()
        consumer.assert_gets_all_from(publisher)
    assert publisher.longest_wait_s() < 1
    cluster.etcd.start()
    declaring.expect("queue.declare-ok")
    fill(cluster.channel(third), name, range(1))


def test_failover_waits_for_etcd(cluster):
    leader, second, third = cluster.nodes
    queue = cluster.declare(leader)
    channel = cluster.channel(second)
    fill(channel, queue, range(10))
    cluster.etcd.kill()
    leader.kill()
    waiting = start_publish(channel, queue, 10)
    assert stays_silent(waiting, 1.5)
    cluster.etcd.start()
    waiting.expect("basic.ack")
    assert_holds(cluster.channel(third), queue, range(11))


def test_three_members_over_mutual_tls_can_lose_their_leader(start_cluster):
    cluster = start_cluster(etcd_size=3, etcd_tls=True)
    first, second, third = cluster.nodes
    queue = cluster.declare(first)
    with Publisher(second.endpoint, queue) as publisher:
        publisher.wait_for_confirms()
        cluster.etcd.leader().kill()
        first.kill()
        publisher.wait_for_confirms()
    assert_holds(cluster.channel(third), queue, publisher.confirmed)
    fill(cluster.channel(second), cluster.declare(third), range(1))


def test_node_without_a_certificate_waits_and_says_so(make_cluster):
    cluster = make_cluster(size=1, etcd_tls=True)
    (node,) = cluster.nodes
    for key in ("certfile", "keyfile"):
        del node.config[f"cluster_formation.etcd.ssl_options.{key}"]
    cluster.etcd.start()
    node.launch()
    node.wait_for_log("waiting for etcd")
    assert not cluster.accepts_clients(node) and not cluster.etcd.keys()


def assert_counts_as_down_until_reseeded(cluster, queue):
    """The queue holds messages 0 to 9, and the first node leads it."""
    first, second, third = cluster.nodes
    declaring = cluster.channel(second)
    declaring.send("queue.declare", queue="new", durable=True)
    outlast(LEASE_MS)
    fill(cluster.channel(third), queue, range(10, 20))
    assert stays_silent(declaring, 0)
    wait_until(lambda: "reseed" in second.log(), "the log to name the cure")

    cluster.ctl(third)("reseed_etcd")
    declaring.expect("queue.declare-ok")
    first.kill()
    fill(declaring, queue, range(20, 30))
    first.start()
    assert_holds(cluster.channel(first), queue, range(30))


def test_wiped_etcd_counts_as_down_until_it_is_reseeded(cluster):
    queue = cluster.declare(cluster.nodes[0])
    fill(cluster.channel(cluster.nodes[1]), queue, range(10))
    cluster.etcd.wipe()
    cluster.etcd.start()
    assert_counts_as_down_until_reseeded(cluster, queue)


def test_etcd_from_an_old_backup_counts_as_down_until_it_is_reseeded(cluster, tmp_path):
    (member,) = cluster.etcd.members
    member.kill()
    shutil.copytree(member.data_dir, tmp_path / "backup")
    member.start()
    queue = cluster.declare(cluster.nodes[0])
    fill(cluster.channel(cluster.nodes[1]), queue, range(10))
    cluster.etcd.wipe()
    shutil.copytree(tmp_path / "backup", member.data_dir)
    member.start()
    assert_counts_as_down_until_reseeded(cluster, queue)


def test_stopped_cluster_that_lost_its_etcd_is_reseeded(cluster):
    first, _, third = cluster.nodes
    queue = cluster.declare(first)
    fill(cluster.channel(first), queue, range(10))
    third.stop()  # which saves its copy; a killed node's can lack the latest moments
    cluster.kill()
    cluster.etcd.wipe()
    cluster.etcd.start()
    for node in cluster.nodes:
        node.launch()
    third.wait_for_log("reseed")
    assert not cluster.accepts_clients(third)
    cluster.ctl(third)("reseed_etcd")
    for node in cluster.nodes:
        node.wait_until_ready()
    assert_holds(cluster.channel(third), queue, range(10))
