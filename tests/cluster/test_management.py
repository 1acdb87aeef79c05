"""The API and warrenctl speak for the whole cluster, on whichever node they are asked."""

import contextlib
import dataclasses
import re
import socket
import subprocess
import time

import pytest

from rig import fill, names
from support.api import Api, path
from support.brokers import LOOPBACK, Warren, free_port
from support.client import connection_error, x_arguments
from support.monitoring import Metrics, connection_name, wait_for
from support.waiting import PATIENCE_S, wait_until

ALL = {"configure": ".*", "write": ".*", "read": ".*"}


class Tenant:
    """A vhost, and a user of that name who has only the management tag."""

    def __init__(self, rig, name):
        self.rig, self.name = rig, name

    def connect(self, node):
        return self.rig.connect(node, dataclasses.replace(
            node.endpoint, vhost=self.name, user=self.name, password="secret"))

    def channels(self):
        return [self.connect(node).channel() for node in self.rig.nodes]

    def api(self, node):
        return Api(node.management_url, self.name, "secret")


@pytest.fixture
def tenant(shared, name):
    api = shared.api(shared.nodes[0])
    api.put("vhosts", name)
    api.put("users", name, password="secret", tags="management")
    api.put("permissions", name, name, **ALL)
    yield Tenant(shared, name)
    api.delete("vhosts", name)
    api.delete("users", name)


def metrics(rig, node, target="/metrics"):
    return Metrics(rig.api(node).request("GET", target).body.decode())


@pytest.mark.parametrize("is_reversed", [False, True])
def test_pages_of_connections_are_sorted_across_the_nodes(shared, tenant, is_reversed):
    connections = [tenant.connect(node) for node in shared.nodes * 4]
    for count, connection in enumerate(connections):
        for _ in range(count):
            connection.channel()
    api = shared.api(shared.nodes[1])
    pages = [api.get("vhosts", tenant.name, "connections", page=page, page_size=5, sort="channels",
                     sort_reverse=is_reversed, columns="name") for page in (1, 2, 3)]
    expected = [{"name": connection_name(each)} for each in connections]
    assert [row for page in pages for row in page["items"]] == expected[::-1 if is_reversed else 1]
    assert {(page["filtered_count"], page["page_count"]) for page in pages} == {(12, 3)}

    page = api.get("vhosts", tenant.name, "connections", page=1, name=f":{shared.nodes[2].port}$",
                   use_regex=True, columns="node")
    assert page["items"] == [{"node": shared.nodes[2].node_name}] * 4 and page["total_count"] == 12
    beyond = path("vhosts", tenant.name, "connections", page=4, page_size=5)
    assert api.request("GET", beyond).status == 400


def test_list_that_takes_many_parts_arrives_whole(shared, tenant):
    expected = []
    for connection in map(tenant.connect, shared.nodes):
        expected += [f"{connection_name(connection)} ({connection.channel().number})"
                     for _ in range(300)]
    api = shared.api(shared.nodes[0])
    assert [row["name"] for row in api.get("vhosts", tenant.name, "channels")] == sorted(expected)
    assert len(api.get("connections", connection_name(connection), "channels")) == 300


def test_user_reaches_only_their_own_on_other_nodes(shared, tenant):
    first, second, third = shared.nodes
    own, foreign = tenant.connect(second), shared.connect(third)
    fill(own.channel(), own.channel().declare_durable("q"), range(2))
    fill(foreign.channel(), shared.declare(third), range(5))
    with tenant.api(first) as api:
        assert [row["name"] for row in api.get("connections")] == [connection_name(own)]
        assert {row["user"] for row in api.get("channels")} == {tenant.name}
        assert [row["name"] for row in api.get("queues")] == ["q"]
        assert api.get("channels", f"{connection_name(own)} (1)")["node"] == second.node_name
        for method in ("GET", "DELETE"):
            assert api.status(method, "connections", connection_name(foreign)) == 401
            assert api.status(method, "connections", "nobody") == 404
        overview = wait_for(api, "overview", expected={
            "queue_totals": {"messages": 2}, "message_stats": {"publish": 2},
            "object_totals": {"queues": 1, "connections": 1, "channels": 2}})
        assert "listeners" not in overview


def test_users_connections_are_closed_on_every_node_with_the_reason(shared, tenant):
    connections = [tenant.connect(node) for node in shared.nodes]
    shared.ctl(shared.nodes[0])("close_all_connections", "-p", tenant.name, "here")
    assert len(shared.api(shared.nodes[0]).get("connections", "username", tenant.name)) == 2
    shared.ctl(shared.nodes[0])("close_all_user_connections", tenant.name, "everywhere")
    for connection, reason in zip(connections, ("here", "everywhere", "everywhere")):
        with connection_error(None, 320, f"CONNECTION_FORCED - {reason}"):
            connection.control.receive()


def test_queues_are_sorted_by_their_leaders_counts(shared, tenant):
    channels = tenant.channels()
    for count in range(6):
        queue = channels[count % 3].declare_queue(f"q{9 - count}", durable=count < 3)
        fill(channels[0], queue, range(count), size=100)
    for node in shared.nodes:
        page = shared.api(node).get("queues", tenant.name, page=1, page_size=5, sort="messages",
                                    sort_reverse=True, columns="name,node,message_bytes")
        assert page["items"] == [{"name": f"q{9 - count}", "message_bytes": 100 * count,
                                  "node": shared.nodes[count % 3].node_name}
                                 for count in (5, 4, 3, 2, 1)]
    assert shared.ctl(shared.nodes[1]).rows(
        "list_queues", "-p", tenant.name, "--local", "name", "messages") == [
            ["q5", "4"], ["q8", "1"]]


def test_vhosts_and_exchanges_sum_up_the_nodes(shared, tenant):
    channels = tenant.channels()
    channels[0].declare_exchange("own", "fanout")
    for exchange in ("own", "amq.fanout"):
        channels[0].bind(channels[0].declare_durable("q"), exchange)
        for channel in channels:
            channel.publish_confirmed("", ["a", "b"], exchange=exchange)
    for api in map(shared.api, shared.nodes):
        wait_for(api, "vhosts", tenant.name, expected={
            "messages": 12, "message_stats": {"publish": 12},
            "cluster_state": dict.fromkeys(names(shared.nodes), "running")})
        assert {row["name"]: row["message_stats"]["publish_in"]
                for row in api.get("exchanges", tenant.name) if "message_stats" in row} == {
                    "own": 6, "amq.fanout": 6}
        assert api.get("exchanges", tenant.name, "own")["message_stats"]["publish_out"] == 6


@pytest.mark.parametrize("durable", [False, True])
def test_queue_shows_its_consumers_on_every_node(shared, tenant, durable):
    channels = tenant.channels()
    channels[0].declare_queue("q", durable=durable,
                              arguments=x_arguments(single_active_consumer=True))
    for tag, channel in zip("abc", reversed(channels)):
        channel.consume("q", consumer_tag=tag)

    def assert_consumers(**statuses):
        for api in map(shared.api, shared.nodes):
            queue = wait_for(api, "queues", tenant.name, "q", expected={
                "consumers": len(statuses), "single_active_consumer_tag": next(iter(statuses))})
            for rows in (queue["consumer_details"], api.get("consumers", tenant.name)):
                assert sorted((row["consumer_tag"], row["activity_status"])
                              for row in rows) == sorted(statuses.items())

    assert_consumers(a="single_active", b="waiting", c="waiting")
    channels[2].call("basic.cancel", consumer_tag="a")
    assert_consumers(b="single_active", c="waiting")


def test_exclusive_queue_shows_its_owner_elsewhere(shared, tenant):
    connection = tenant.connect(shared.nodes[1])
    channel = connection.channel()
    channel.consume(channel.declare_queue("q", exclusive=True), consumer_tag="t", exclusive=True)
    wait_for(shared.api(shared.nodes[0]), "queues", tenant.name, "q", expected={
        "owner_pid_details": {"name": connection_name(connection)}, "exclusive_consumer_tag": "t"})


def test_path_or_body_that_names_a_node_reaches_it(shared, tenant):
    first, second, _ = shared.nodes
    api = shared.api(first)
    assert api.put("queues", tenant.name, "q", durable=True, node=second.node_name).status == 201
    assert api.get("queues", tenant.name, "q")["node"] == second.node_name
    assert api.status("PUT", "queues", tenant.name, "r", node="nobody@localhost") == 400
    rows = api.get("nodes")
    assert len({row["os_pid"] for row in rows}) == 3
    assert api.get("nodes", second.node_name)["os_pid"] == rows[1]["os_pid"]
    assert len(rows[1]["cluster_links"]) == 2
    assert sorted(row["node"] for row in api.get("overview")["listeners"]
                  if row["protocol"] == "amqp") == names(shared.nodes)
    assert api.status("GET", "nodes", "nobody@localhost") == 404


def test_each_event_is_published_once(shared, tenant):
    listener = shared.channel(shared.nodes[0])
    queue = listener.declare_queue(exclusive=True)
    listener.bind(queue, "amq.rabbitmq.event", "#")
    listener.consume(queue, no_ack=True)
    channels = tenant.channels()
    for number, (channel, node) in enumerate(zip(channels, shared.nodes)):
        channel.declare_queue(f"q{number}")
        shared.api(node).put("policies", tenant.name, f"p{number}", pattern=f"^q{number}$",
                             definition={"max-length": 1})
    for number, channel in enumerate(channels):
        channel.call("queue.delete", queue=f"q{number - 1 if number else 2}")
    for channel in channels:  # each node's last word
        channel.declare_exchange(f"end{channels.index(channel)}")

    keys = []
    while keys.count("exchange.created") < 3:
        event = listener.expect("basic.deliver")
        if event.headers.get("vhost") == tenant.name:
            keys.append(event.routing_key)
    assert {key: keys.count(key) for key in keys} == dict.fromkeys([
        "connection.created", "channel.created", "queue.created", "policy.set",
        "queue.policy.updated", "queue.deleted", "exchange.created"], 3)


def test_metrics_count_each_queue_on_its_leaders_node(shared, tenant):
    first, second, _ = shared.nodes
    channel = tenant.connect(second).channel()
    fill(channel, channel.declare_durable("q"), range(3))
    pages = [metrics(shared, node, "/metrics/per-object") for node in shared.nodes]
    assert [[value for name, labels, value in page.series
             if name == "rabbitmq_queue_messages" and labels["vhost"] == tenant.name]
            for page in pages] == [[], [3], []]
    api = shared.api(first)
    # Earlier tests' queues may still be going with their connections.
    wait_until(lambda: sum(metrics(shared, node, "/metrics/per-object").sum("rabbitmq_queues")
                           for node in shared.nodes) == len(api.get("queues")), "equal counts")
    assert len({(labels["rabbitmq_cluster"], labels["rabbitmq_cluster_permanent_id"])
                for page in pages for labels in page.labels("rabbitmq_identity_info")}) == 1


def test_commands_tell_of_replicas_and_refuse_what_is_unsafe(shared, tenant):
    first, second, _ = shared.nodes
    tenant.connect(second).channel().declare_durable("q")
    ctl = shared.ctl(first).named("rabbitmq-queues")
    assert {row["Node Name"]: (row["Raft State"], row["In Sync"])
            for row in ctl.json("quorum_status", "-p", tenant.name, "q")} == {
        node.node_name: ("leader" if node is second else "follower", True) for node in shared.nodes}
    assert ctl.json("rebalance", "classic", "--vhost-pattern", tenant.name) == [
        {"Node name": second.node_name, "Number of queues": 1}]
    ctl("sync_queue", "-p", tenant.name, "q")
    ctl("await_online_nodes", "3")
    assert "already a member" in ctl("join_cluster", second.node_name)
    assert "in sync" in ctl.fails(69, "force_promote", "-p", tenant.name, "q")
    assert "was not found" in ctl.fails(65, "sync_queue", "-p", tenant.name, "absent")
    assert "classic or quorum" in ctl.fails(64, "rebalance", "some")
    assert "another cluster" in ctl.fails(69, "join_cluster", "nobody@localhost")
    ctl.fails(69, "reseed_etcd")


def test_frozen_or_dead_node_fails_no_answer(start_cluster):
    cluster = start_cluster(config={"collect_statistics_interval": 100})
    first, second, third = cluster.nodes
    api, ctl = cluster.api(first), cluster.ctl(first)
    cluster.set_policy("alone", ha_mode="exactly", ha_params=1)
    channel = cluster.channel(third)
    fill(channel, cluster.declare(third, "alone"), range(2))
    cluster.declare(second, "mirrored")

    def has_rates():
        fill(channel, "mirrored", range(1))
        details = [stats["message_stats"]["publish_details"] for stats in (
            api.get("overview", msg_rates_age=5, msg_rates_incr=1),
            api.get("queues", "/", "mirrored", msg_rates_age=5, msg_rates_incr=1))]
        return all(each["rate"] > 0 and each["samples"][0]["sample"] > 0 for each in details)

    wait_until(has_rates, "the other nodes' rates")
    assert "'alone'" in cluster.ctl(third).fails(69, "check_if_node_is_quorum_critical")
    cluster.ctl(third)("check_if_node_is_mirror_sync_critical")
    cluster.ctl(third)("await_online_quorum_plus_one")
    cluster.ctl(third)("set_disk_free_limit", "mem_relative", "1000")
    wait_until(lambda: third.node_name in ctl.run("check_alarms").stderr, "the alarm to be known")
    ctl("check_local_alarms")

    third.freeze()
    began = time.monotonic()
    assert {row["node"] for row in api.get("connections")} == {second.node_name}
    assert time.monotonic() - began < 3
    third.kill()
    alone = wait_for(api, "queues", "/", "alone", expected={"state": "down"})
    assert "messages" not in alone and alone["node"] == third.node_name
    assert ctl.rows("list_queues", "--offline", "name") == [["alone"]]
    wait_for(api, "queues", "/", "mirrored", expected={
        "state": "running", "slave_nodes": [first.node_name],
        "recoverable_slaves": [third.node_name]})
    assert [row["running"] for row in api.get("nodes")] == [True, True, False]
    assert api.get("nodes", third.node_name)["running"] is False
    assert cluster.status(first)["running_nodes"] == names([first, second])
    assert "'mirrored'" in ctl.fails(69, "check_if_node_is_mirror_sync_critical")
    page = metrics(cluster, second)
    assert [page.sum(f"warren_cluster_{name}") for name in (
        "members", "members_reachable", "etcd_reachable", "queues_short_of_replicas",
        "queues_unavailable")] == [3, 2, 1, 1, 1]


def test_drain_closes_clients_gradually_and_the_totals_follow_the_leaders(cluster):
    drained, second, _ = cluster.nodes
    queues = [cluster.declare(drained) for _ in range(3)]
    for queue in queues:
        fill(cluster.channel(second), queue, range(5))
    clients = 160  # whose closing lasts long enough to be seen on a busy machine
    for _ in range(clients):
        cluster.connect(drained)
    api, ctl = cluster.api(drained), cluster.ctl(drained)
    counts = set()
    with subprocess.Popen(ctl.command("-q", "drain"), env=ctl.env) as drain:
        while drain.poll() is None:
            counts.add(sum(row["node"] == drained.node_name
                           for row in api.get("connections", columns="node")))
    assert drain.returncode == 0 and any(0 < count < clients for count in counts)
    assert drained.node_name not in {row["node"] for row in api.get("queues")}
    wait_for(api, "overview", expected={"queue_totals": {"messages": 15}})
    wait_for(cluster.api(second), "nodes", drained.node_name, expected={"being_drained": True})


def test_agent_keeps_new_clients_from_a_drained_a_losing_and_a_paused_node(start_cluster):
    cluster = start_cluster(cuttable=True)
    first, _, third = cluster.nodes
    port = free_port()

    def verdict():
        with contextlib.suppress(ConnectionError), socket.create_connection(
                (LOOPBACK, port), PATIENCE_S) as peer:
            peer.sendall(b"weighted\n")
            return peer.makefile().readline()
        return ""

    def wait_for_verdict(pattern):
        wait_until(lambda: re.match(pattern, verdict()), f"the agent to say {pattern!r}")

    with subprocess.Popen(
            [Warren.program("warren-lbagent"), f"--agent-listen={LOOPBACK}:{port}",
             f"--http-listen={LOOPBACK}:{free_port()}", "--interval-ms=50", "--misses=200"],
            env=cluster.ctl(third).env) as agent:
        try:
            cluster.ctl(third)("drain")
            wait_for_verdict("up drain .*maintenance")
            cluster.ctl(third)("revive")
            wait_for_verdict("up ready")
            cluster.cut(first, third)
            wait_for_verdict("up drain .*loser")
            wait_until(lambda: "loser" in cluster.status(cluster.nodes[1])["out_of_service"].get(
                third.node_name, ""), "the status to say so")
            wait_until(lambda: third.node_name in cluster.status(first)["link_faults"].get(
                first.node_name, {}), "the status to say why the link is down")
            cluster.cut(third)
            wait_for_verdict("down .*paused")
        finally:
            agent.terminate()


def test_starting_node_says_what_it_waits_for(make_cluster):
    cluster = make_cluster(size=1)
    (node,) = cluster.nodes
    node.launch()
    ctl = cluster.ctl(node)
    wait_until(lambda: "Waiting for: etcd" in ctl.run("cluster_status").stdout, "its status")
    assert cluster.status(node)["etcd"][node.node_name]["state"] == "down"
    assert "waits for etcd" in ctl.fails(64, "list_queues")
    with Api(node.data_dir / "control.sock") as api:
        reply = api.request("GET", path("health", "checks", "is-in-service"))
    assert reply.status == 503 and "waiting for etcd" in reply.reason
    cluster.etcd.start()
    node.wait_until_ready()
    status = cluster.status(node)
    assert "waiting_for" not in status and status["running_nodes"] == [node.node_name]


def test_running_node_joins_with_one_command_or_stays_as_it_was(start_cluster):
    cluster = start_cluster(size=1)
    (first,) = cluster.nodes
    newcomer = cluster.add_node()
    newcomer.config = {key: value for key, value in newcomer.config.items() if ".etcd." not in key}
    newcomer.start()
    ctl = cluster.ctl(newcomer)
    queue = cluster.declare(newcomer)
    assert "cannot join" in ctl.fails(69, "join_cluster", f"nobody@127.0.0.1:{newcomer.port}")
    assert ctl.rows("list_queues", "name") == [[queue]]
    ctl("join_cluster", "--ram", first.node_name)
    status = cluster.status(newcomer)
    assert (status["ram_nodes"], status["cluster_name"]) == ([newcomer.node_name], first.node_name)
