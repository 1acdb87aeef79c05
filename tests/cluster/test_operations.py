"""Any node answers an operator for the whole cluster; and taking a node out for maintenance."""

import pytest

from rig import assert_holds, fill, names, start_publish, stays_silent
from support.client import CAPABILITIES, connection_error
from support.traffic import Consumer, Publisher
from support.waiting import wait_until


def rows_by_node(api, listing, connections):
    """The rows of these connections, which their ports tell apart from other tests'."""
    ports = {connection.socket.getsockname()[1] for connection in connections}
    return {row["node"]: row for row in api.get(listing)
            if row.get("connection_details", row)["peer_port"] in ports}


def test_listings_cover_every_node(shared, unique):
    channels = shared.channels()
    queues = [channel.declare_durable(unique()) for channel in channels]
    for count, (channel, queue) in enumerate(zip(channels[1:] + channels[:1], queues), 1):
        fill(channel, queue, range(count))
        channel.consume(queue)
        channel.deliveries(count)

    for node in shared.nodes:
        api = shared.api(node)
        assert sorted(row["name"] for row in api.get("nodes") if row["running"]) == names(
            shared.nodes)
        for listing in ("connections", "channels"):
            rows = rows_by_node(api, listing, [channel.connection for channel in channels])
            assert sorted(rows) == names(shared.nodes)
        assert sorted(row["queue"]["name"] for row in api.get("consumers")
                      if row["queue"]["name"] in queues) == sorted(queues)
        expected = [[queue, str(count), "1"] for count, queue in enumerate(queues, 1)]
        wait_until(lambda: sorted(expected) == [
            row for row in shared.ctl(node).rows("list_queues", "name", "messages", "consumers")
            if row[0] in queues], "the queues' counts")


def test_overview_counts_each_message_once(cluster):
    for leader, channel in zip(reversed(cluster.nodes), cluster.channels()):
        fill(channel, cluster.declare(leader), range(10))

    def totals(api):
        overview = api.get("overview")
        return (overview["queue_totals"]["messages"], overview["message_stats"]["publish"],
                overview["object_totals"]["queues"], overview["object_totals"]["connections"])

    for api in map(cluster.api, cluster.nodes):
        wait_until(lambda: totals(api) == (30, 30, 3, 6), "the totals")


def test_connection_is_closed_from_another_node(shared):
    first, second, _ = shared.nodes
    connection, api = shared.connect(second), shared.api(first)
    row = rows_by_node(api, "connections", [connection])[second.node_name]
    api.delete("connections", row["name"])
    with connection_error(None, 320):
        connection.control.receive()


def test_firehose_carries_every_nodes_traffic(cluster):
    first, second, third = cluster.nodes
    queue = cluster.declare(first)
    listener = cluster.channel(first)
    traces = listener.declare_queue(exclusive=True)
    listener.bind(traces, "amq.rabbitmq.trace", "#")
    cluster.ctl(first)("trace_on")
    cluster.channel(second).publish_confirmed(queue, ["traced"])
    cluster.channel(third).get(queue)
    seen = [listener.take(traces, no_ack=True) for _ in range(2)]
    assert {(each.routing_key, each.headers["node"], each.body) for each in seen} == {
        ("publish.", second.node_name, b"traced"), (f"deliver.{queue}", third.node_name, b"traced")}


@pytest.mark.parametrize("ending", ["cleared", "killed"])
def test_alarm_on_one_node_blocks_publishers_on_all(cluster, ending):
    first, second, alarmed = cluster.nodes
    queue = cluster.declare(first)
    connection = cluster.connect(second, capabilities={**CAPABILITIES, "connection.blocked": True})
    cluster.ctl(alarmed)("set_vm_memory_high_watermark", "0")
    wait_until(lambda: cluster.api(second).status("GET", "health", "checks", "alarms") == 503,
               "the alarm to be known")
    assert cluster.api(second).status("GET", "health", "checks", "local-alarms") == 200
    waiting = start_publish(connection.channel(), queue, 0)
    connection.control.expect("connection.blocked")
    assert stays_silent(waiting, 0.3)
    if ending == "killed":
        alarmed.kill()
    else:
        cluster.ctl(alarmed)("set_vm_memory_high_watermark", "0.6")
    connection.control.expect("connection.unblocked")
    waiting.expect("basic.ack")


def test_drain_hands_over_leaders_and_clients_until_revive(cluster):
    drained, second, third = cluster.nodes
    queue = cluster.declare(drained)
    client = cluster.connect(drained)
    with Consumer(third.endpoint, queue) as consumer:
        with Publisher(second.endpoint, queue) as publisher:
            publisher.wait_for_confirms()
            cluster.ctl(drained)("drain")
            with connection_error(None, 320):
                client.control.receive()
            assert cluster.replicas(queue).leader is not drained
            publisher.wait_for_confirms()
        consumer.assert_gets_all_from(publisher)
    assert not cluster.accepts_clients(drained) and not cluster.is_in_service(drained)
    assert drained not in {
        cluster.replicas(cluster.declare(second, queue_leader_locator="balanced")).leader
        for _ in range(3)}

    cluster.ctl(drained)("revive")
    cluster.wait_until_serving(drained)
    wait_until(lambda: cluster.replicas(cluster.declare(drained)).leader is drained, "it to lead")


def test_check_says_whether_a_node_can_be_spared(cluster, queue_type):
    first, second, third = cluster.nodes
    queue = cluster.declare(first, queue_type=queue_type)

    def check(node):
        return cluster.ctl(node).run("check_if_node_is_quorum_critical")

    assert check(second).returncode == 0
    third.stop()
    fill(cluster.channel(first), queue, range(1))
    for node in (first, second):
        refusal = check(node)
        assert refusal.returncode == 69 and queue in refusal.stdout + refusal.stderr
    third.start()
    cluster.ctl(second)("await_online_quorum_plus_one")
    assert check(second).returncode == 0


def test_quorum_queue_shrinks_and_grows_with_its_messages(shared, name):
    first, second, third = shared.nodes
    ctl = shared.ctl(third)
    channel = shared.channel(third)
    shared.declare(first, name, queue_type="quorum")
    fill(channel, name, range(100))
    ctl("delete_member", name, "node1")
    assert shared.replicas(name, third).members == {second, third}
    fill(channel, name, range(100, 200))
    ctl("delete_member", name, third.node_name)
    assert "the last node" in ctl.fails(69, "delete_member", name, "node2")
    assert "no member of the cluster" in ctl.fails(69, "add_member", name, "node9")

    only = ["--queue-pattern", name]
    assert ctl.rows("grow", "node1", "even", *only) == []
    assert ctl.rows("grow", "node1", "all", *only) == [["/", name, "2", "ok"]]
    ctl("add_member", name, "node3")
    ctl("delete_member", name, "node2")
    shared.wait_for_replicas(name, [first, third])
    assert_holds(channel, name, range(200))
    assert "classic" in ctl.fails(69, "add_member", shared.declare(first), "node2")


def test_shrink_empties_a_stopped_node_and_tells_what_it_cannot(cluster):
    first, second, third = cluster.nodes
    ctl = cluster.ctl(first)
    cluster.declare(third, "usual", queue_type="quorum")
    cluster.declare(third, "targeted", queue_type="quorum", quorum_target_group_size=3)
    cluster.declare(third, "lone", queue_type="quorum", quorum_initial_group_size=1)
    assert ctl.rows("list_unresponsive_queues") == []
    third.stop()
    wait_until(lambda: ctl.rows("list_unresponsive_queues") == [["lone"]], "one queue to be down")
    assert ctl.rows("shrink", "node3") == [
        ["/", "lone", "1", "error: the last node cannot be removed"],
        ["/", "targeted", "3", "error: its target group size asks for that many"],
        ["/", "usual", "2", "ok"]]
    cluster.start()
    cluster.wait_for_replicas("targeted")
    cluster.wait_for_replicas("usual", [first, second])
