"""The overview, nodes, and the counts and rates of queues, exchanges and vhosts."""

import time

import pytest

from support.api import path
from support.client import dead_letters_to
from support.monitoring import connection_name, narrowed, wait_for
from support.waiting import wait_until


def make_traffic(channel):
    """Leaves queue q with 2 ready messages and 1 unacknowledged, of 3 bytes each."""
    channel.declare_durable("q")
    channel.bind("q", "amq.direct", "key")
    channel.publish_confirmed("key", ["abc"] * 5, exchange="amq.direct")
    channel.publish("nowhere", exchange="amq.direct")
    channel.get("q", no_ack=True)
    channel.ack(channel.get("q").delivery_tag)
    channel.reject(channel.get("q"), requeue=True)
    channel.call("basic.qos", prefetch_count=1)
    channel.consume("q", consumer_tag="only", exclusive=True)
    channel.deliveries(1)


LENGTHS = {"messages": 3, "messages_ready": 2, "messages_unacknowledged": 1}
DELIVERIES = {"get": 2, "get_no_ack": 1, "deliver": 1, "deliver_get": 4, "redeliver": 1, "ack": 1}
TRAFFIC = {**DELIVERIES, "publish": 6, "confirm": 5, "drop_unroutable": 1, "return_unroutable": 0}
QUEUE = {**LENGTHS, "consumers": 1, "message_bytes": 9, "message_bytes_ready": 6,
         "message_bytes_unacknowledged": 3, "messages_persistent": 3, "state": "running",
         "exclusive_consumer_tag": "only", "message_stats": {**DELIVERIES, "publish": 5}}


def test_queue_exchange_and_vhost_count_their_traffic(api, vhost, connect_to):
    make_traffic(connect_to(vhost).channel())
    wait_for(api, "queues", vhost, "q", expected=QUEUE)
    wait_for(api, "queues", vhost, expected=[LENGTHS])
    wait_for(api, "exchanges", vhost, "amq.direct",
             expected={"message_stats": {"publish_in": 6, "publish_out": 5}})
    shown = wait_for(api, "vhosts", vhost, expected={**LENGTHS, "message_stats": TRAFFIC})
    assert shown["recv_oct"] > 0 and shown["send_oct"] > 0


@pytest.mark.warren_only(reason="RabbitMQ's counts are seconds old")
def test_counts_are_live_and_outlast_the_connection(api, vhost, connect_to):
    connection = connect_to(vhost)
    make_traffic(connection.channel())
    assert narrowed(api.get("queues", vhost, "q"), QUEUE) == QUEUE
    received = api.get("connections", connection_name(connection))["recv_oct"]
    connection.close()
    shown = api.get("vhosts", vhost)
    assert (shown["messages_ready"], shown["messages_unacknowledged"]) == (3, 0)
    assert narrowed(shown["message_stats"], TRAFFIC) == TRAFFIC
    assert shown["recv_oct"] >= received
    api.delete("queues", vhost, "q")
    assert api.get("vhosts", vhost)["messages"] == 0


@pytest.mark.warren_only(reason="RabbitMQ's counts are seconds old")
def test_vhost_backlog_follows_every_way_out_of_a_queue(api, vhost, connect_to):
    channel = connect_to(vhost).channel()
    for queue, arguments in {"short": {"max_length": 2}, "brief": {"message_ttl": 0},
                             "purged": {}, "dead": dead_letters_to("short")}.items():
        channel.publish_confirmed(channel.declare_durable(queue, **arguments), "abc")
    channel.call("queue.purge", queue="purged")
    channel.reject(channel.get("dead"))
    channel.get("dead")
    wait_for(api, "vhosts", vhost, expected={"messages_ready": 3, "messages_unacknowledged": 1})
    channel.ack(2)
    channel.sync()
    assert api.get("vhosts", vhost)["messages"] == 3


def test_queue_shows_its_owner_and_the_age_of_its_head(api, channel):
    queue = channel.declare_queue(exclusive=True)
    channel.publish(queue, timestamp=1700000000)
    channel.publish(queue, timestamp=1700000001)
    shown = wait_for(api, "queues", "/", queue, expected={
        "messages": 2, "head_message_timestamp": 1700000000, "consumer_utilisation": 0,
        "owner_pid_details": {"name": connection_name(channel.connection)}})
    assert shown["memory"] > 0 and shown["messages_ram"] + shown["messages_paged_out"] == 2


def test_management_user_gets_the_totals_of_own_vhosts(make_vhost, make_user, connect_to):
    own, other = make_vhost(), make_vhost()
    user = make_user("management", own)
    make_traffic(connect_to(own, user).channel())
    make_traffic(connect_to(other).channel())
    connect_to(own).channel()
    overview = wait_for(user.api, "overview", expected={
        "queue_totals": LENGTHS, "message_stats": TRAFFIC,
        "object_totals": {"queues": 1, "connections": 1, "channels": 1,
                          "exchanges": len(user.api.get("exchanges"))}})
    assert not {"node", "listeners", "contexts"} & set(overview)
    assert user.api.request("GET", path("nodes")).reason == "Not monitor user"


def test_overview_describes_the_node(api, endpoint, connection):
    overview = api.get("overview")
    assert overview["rabbitmq_version"].startswith("4.2.")
    assert overview["cluster_name"] == api.get("cluster-name")["name"]
    assert (overview["disable_stats"], overview["rates_mode"]) == (False, "basic")
    assert {"direct", "topic"} <= {kind["name"] for kind in overview["exchange_types"]}
    listeners = {listener["protocol"]: listener for listener in overview["listeners"]}
    assert narrowed(listeners["amqp"], {"port": 0, "ip_address": 0, "node": 0}) == {
        "port": endpoint.port, "ip_address": endpoint.host, "node": overview["node"]}
    assert api.url.endswith(f":{listeners['http']['port']}")
    wait_until(lambda: api.get("overview")["churn_rates"]["connection_created"], "churn")
    assert set(overview["object_totals"]) == {
        "connections", "channels", "consumers", "exchanges", "queues"}


def test_node_shows_its_resources(api, shared_broker):
    name = api.get("overview")["node"]
    node = wait_for(api, "nodes", name, expected={
        "name": name, "type": "disc", "running": True, "being_drained": False, "partitions": [],
        "os_pid": str(shared_broker.pid), "mem_alarm": False, "disk_free_alarm": False,
        "mem_used_details": {}})
    assert 0 < node["mem_used"] < node["mem_limit"]
    assert 0 < node["disk_free_limit"] < node["disk_free"]
    assert 0 < node["fd_used"] < node["fd_total"]
    assert node["uptime"] > 0 and node["processors"] > 0
    assert {"run_queue", "proc_total", "sockets_used", "enabled_plugins", "rates_mode"} <= set(node)
    assert [row["name"] for row in api.get("nodes")] == [name]
    assert api.get("nodes", name, "memory")["memory"]["total"]["rss"] > 0
    assert api.get("nodes", name, memory=True)["memory"]["total"]["rss"] > 0
    assert api.get("nodes", name, "memory", "relative")["memory"]["total"] == 100


@pytest.mark.parametrize("age, incr", [(1000, 1), (0, 1), (10, -1)])
def test_impossible_range_is_refused(api, age, incr):
    for listing in ("overview", "queues", "connections"):
        reply = api.request("GET", path(listing, lengths_age=age, lengths_incr=incr))
        assert (reply.status, reply.reason) == (
            400, f"Invalid range parameters: age {age}, incr {incr}")


def test_history_has_a_sample_for_each_step(api, channel, queue):
    channel.fill(queue, "abc")

    def read_history():
        shown = api.get("queues", "/", queue, lengths_age=60, lengths_incr=1)
        details = shown.get("messages_details", {})
        return details.get("samples", [{}])[0].get("sample") == 3 and details

    details = wait_until(read_history, "a sample of 3")
    times = [sample["timestamp"] for sample in details["samples"]]
    values = [sample["sample"] for sample in details["samples"]]
    assert times == list(range(times[0], times[0] - 60_001, -1000)) and times[0] % 1000 == 0
    assert abs(times[0] - time.time() * 1000) < 10_000
    assert values[-1] == 0
    assert details["avg_rate"] == pytest.approx(3 / 60)
    assert details["avg"] == pytest.approx(sum(values) / 61, abs=1e-5)


def test_rates_rise_with_traffic_and_fall_without(start_broker, open_api, connect):
    broker = start_broker({"collect_statistics_interval": 200})
    api, channel = open_api(broker), connect(broker.endpoint).channel()
    channel.declare_queue("q")
    name = connection_name(channel.connection)
    places = {
        ("overview",): "message_stats.publish_details",
        ("queues", "/", "q"): "messages_details",
        ("vhosts", "/"): "recv_oct_details",
        ("exchanges", "/", "amq.default"): "message_stats.publish_in_details",
        ("connections", name): "recv_oct_details",
        ("channels", f"{name} (1)"): "message_stats.publish_details",
    }

    def rate(place):
        found = api.request("GET", path(*place)).json
        for member in places[place].split("."):
            found = found.get(member, {})
        return found.get("rate", 0)

    def publish_and_read_rates():
        channel.publish("q")
        return all(rate(place) > 0 for place in places)

    wait_until(publish_and_read_rates, "every rate to rise")
    wait_until(lambda: not any(rate(place) for place in places), "every rate to fall")
