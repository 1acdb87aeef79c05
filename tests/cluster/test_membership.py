"""Who belongs to the cluster, and how a node comes to."""

import contextlib
import socket
import ssl

import pytest

from rig import assert_holds, fill, names
from support.caps import MIB, capped
from support.client import channel_error
from support.cluster import ETCD_KEY
from support.stalling import assert_all_are_dropped, client_hello, stall
from support.waiting import PATIENCE_S, wait_until


def take_etcd_settings(node):
    return {key: node.config.pop(key) for key in list(node.config) if key.startswith(ETCD_KEY)}


def stores_definition(node, name):
    return any(name.encode() in file.read_bytes() for file in node.data_dir.glob("ledger/*"))


def test_every_node_tells_the_same_status(shared, name):
    shared.ctl(shared.nodes[0])("set_cluster_name", name)
    for node in shared.nodes:
        status = shared.status(node)
        assert sorted(status["disk_nodes"]) == names(shared.nodes)
        assert sorted(status["running_nodes"]) == names(shared.nodes)
        assert status["cluster_name"] == name and not status["partitions"]


def test_node_with_a_wrong_cookie_is_refused(start_cluster):
    cluster = start_cluster(size=2)
    first, second = cluster.nodes
    queue = cluster.declare(second)
    stranger = cluster.add_node()
    stranger.cookie = "not-the-clusters-cookie"
    assert stranger.start_expecting_failure() != 0
    assert "cookie differs" in stranger.log()
    stored = (path.read_bytes() for path in stranger.data_dir.rglob("*") if path.is_file())
    assert not any(queue.encode() in content for content in stored)
    fill(cluster.channel(first), queue, range(1))
    assert sorted(cluster.status(first)["disk_nodes"]) == names([first, second])
    assert cluster.cookie not in cluster.log_tails(1000)
    assert not any(cluster.cookie.encode() in value for value in cluster.etcd.keys().values())


def test_port_between_nodes_serves_no_stranger(shared):
    node = shared.nodes[0]
    address = (node.dist_host, node.dist_port)
    anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
    with socket.create_connection(address, PATIENCE_S) as plain, pytest.raises(ssl.SSLError):
        anonymous.wrap_socket(plain).close()
    node.wait_for_log("on the port between nodes")
    fill(shared.channel(shared.nodes[1]), shared.declare(node), range(1))


def test_strangers_that_stall_on_the_port_between_nodes_are_dropped(shared):
    node = shared.nodes[0]
    with capped(node, 32 * MIB), contextlib.ExitStack() as cleanup:
        assert_all_are_dropped([stall(cleanup, (node.dist_host, node.dist_port), text)
                                for text in (b"", client_hello()[:-1]) * 100])
    fill(shared.channel(shared.nodes[1]), shared.declare(node), range(1))


def test_standalone_node_becomes_the_first_member_with_its_data(make_cluster):
    cluster = make_cluster()
    first, second, third = cluster.nodes
    etcd_settings = take_etcd_settings(first)
    first.start()
    channel = cluster.channel(first)
    channel.bind(cluster.declare(first, "orders"), "amq.direct", "key")
    fill(channel, "orders", range(500))
    cluster.api(first).put("users", "alice", password="secret", tags="")
    first.stop()

    first.config.update(etcd_settings)
    cluster.start([first])
    cluster.start()
    assert cluster.api(third).get("users", "alice")["name"] == "alice"
    assert cluster.api(third).get("queues", "/", "orders", "bindings")[-1]["routing_key"] == "key"
    cluster.wait_for_replicas("orders")
    first.kill()
    assert_holds(cluster.channel(second), "orders", range(500))


def test_node_joins_by_command_and_leaves_by_reset(start_cluster):
    cluster = start_cluster(size=2)
    first, second = cluster.nodes
    queue = cluster.declare(first)
    fill(cluster.channel(second), queue, range(10))
    newcomer = cluster.add_node()
    take_etcd_settings(newcomer)
    newcomer.start()
    ctl = cluster.ctl(newcomer)
    ctl("stop_app")
    ctl("join_cluster", first.node_name)
    ctl("start_app")
    newcomer.restart()
    wait_until(lambda: sorted(cluster.status(first)["running_nodes"]) == names(cluster.nodes),
               "the newcomer to be linked again")
    cluster.wait_for_replicas(queue)
    assert cluster.channel(newcomer).count(queue) == 10

    for command in ("stop_app", "reset", "start_app"):
        ctl(command)
    wait_until(lambda: sorted(cluster.status(first)["disk_nodes"]) == names([first, second]),
               "the others to forget it")
    with channel_error("queue.declare", 404):
        cluster.channel(newcomer).inspect(queue)
    assert_holds(cluster.channel(second), queue, range(10))


def test_running_node_cannot_be_forgotten(shared):
    first, second, _ = shared.nodes
    assert shared.ctl(first).run("forget_cluster_node", second.node_name).returncode != 0
    assert sorted(shared.status(first)["disk_nodes"]) == names(shared.nodes)


@pytest.fixture
def with_ram_node(make_cluster):
    cluster = make_cluster()
    cluster.nodes[2].config["cluster_formation.node_type"] = "ram"
    cluster.start(cluster.nodes[:2])
    cluster.start()
    return cluster


def test_ram_node_stores_messages_but_no_definitions(with_ram_node, name):
    cluster = with_ram_node
    disc, _, ram = cluster.nodes
    cluster.set_policy(name, ha_mode="exactly", ha_params=1)
    fill(cluster.channel(disc), cluster.declare(ram, name), range(10))
    ram.kill()
    wait_until(lambda: stores_definition(disc, name), "the disc node's copy")
    assert not stores_definition(ram, name)
    ram.start()
    assert_holds(cluster.channel(ram), name, range(10))


def test_disc_node_becomes_a_ram_node(cluster):
    disc, _, ram = cluster.nodes
    queue = cluster.declare(ram)
    fill(cluster.channel(ram), queue, range(10))
    wait_until(lambda: stores_definition(ram, queue), "its copy")
    for words in (["stop_app"], ["change_cluster_node_type", "ram"], ["start_app"]):
        cluster.ctl(ram)(*words)
    wait_until(lambda: cluster.status(disc)["ram_nodes"] == [ram.node_name], "a RAM node")
    later = cluster.declare(ram)
    wait_until(lambda: stores_definition(disc, later), "the disc node's copy")
    assert not stores_definition(ram, later)
    assert_holds(cluster.channel(ram), queue, range(10))


def test_ram_node_becomes_a_disc_node(with_ram_node):
    cluster = with_ram_node
    disc, _, ram = cluster.nodes
    queue = cluster.declare(disc)
    assert cluster.status(disc)["ram_nodes"] == [ram.node_name]
    del ram.config["cluster_formation.node_type"]
    ram.write_config()
    for words in (["stop_app"], ["change_cluster_node_type", "disc"], ["start_app"]):
        cluster.ctl(ram)(*words)
    wait_until(lambda: sorted(cluster.status(disc)["disk_nodes"]) == names(cluster.nodes),
               "three disc nodes")
    wait_until(lambda: stores_definition(ram, queue), "its copy")
