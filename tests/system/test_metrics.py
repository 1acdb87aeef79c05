"""Prometheus metrics: their names, values and form, and who may read them."""

import re
import subprocess

import pytest

from support.api import Api
from support.brokers import LOOPBACK, REPOSITORY, free_port
from support.client import dead_letters_to
from support.monitoring import Metrics, connection_name, tool, wait_for_match

# All that the queries of RabbitMQ's Overview dashboard for Grafana name.
DASHBOARD = {f"rabbitmq_{name}" for name in [
    "identity_info", "build_info", "erlang_uptime_seconds", "process_resident_memory_bytes",
    "resident_memory_limit_bytes", "disk_space_available_bytes", "process_open_fds",
    "process_max_fds", "queue_messages_ready", "queue_messages_unacked", "global_publishers",
    "global_consumers", "queues", "queues_declared_total", "queues_created_total",
    "queues_deleted_total",
    *(f"{kind}{end}" for kind in ("connections", "channels")
      for end in ("", "_opened_total", "_closed_total")),
    *(f"message_size_bytes_{part}" for part in ("bucket", "sum", "count")),
    *(f"global_messages_{event}_total" for event in (
        "received", "received_confirm", "confirmed", "routed", "unroutable_dropped",
        "unroutable_returned", "delivered", "redelivered", "acknowledged", "get_empty",
        "delivered_consume_auto_ack", "delivered_consume_manual_ack", "delivered_get_auto_ack",
        "delivered_get_manual_ack")),
]}
AWKWARD_NAME = 'a "b" \\n \\ é {c="d"}'

own_metrics = pytest.mark.warren_only(reason="RabbitMQ has no metrics on the management port")


def scrape(api, target="/metrics"):
    reply = api.request("GET", target)
    assert reply.status == 200 and reply.headers["Content-Type"].startswith("text/plain")
    return Metrics(reply.body.decode())


@pytest.fixture
def start_exporting(start_broker):
    """Starts a broker with a Prometheus port, and gives a client of that port too."""
    def start(config=None):
        port = free_port()
        broker = start_broker({"prometheus.tcp.ip": LOOPBACK, "prometheus.tcp.port": port,
                               **(config or {})})
        return broker, Api(f"http://{LOOPBACK}:{port}", user=None)

    return start


def test_totals_tell_what_has_happened(start_exporting, connect):
    broker, exporter = start_exporting()
    channel = connect(broker.endpoint).channel()
    for queue in ("a", "b", "b"):
        channel.declare_durable(queue)
        channel.bind(queue, "amq.fanout")
    channel.publish_confirmed("", ["x" * 100, "x" * 101, "x" * 2000], exchange="amq.fanout")
    channel.publish("nowhere")
    channel.publish("nowhere", mandatory=True)
    channel.expect("basic.return")
    channel.reject(channel.get("a"), requeue=True)
    channel.ack(channel.get("a").delivery_tag)
    channel.drain("a")
    channel.call("basic.qos", prefetch_count=1)
    channel.consume("b")
    channel.deliveries(1)
    channel.call("queue.delete", queue="a")
    connect(broker.endpoint).close()

    expected = {
        "connections": 1, "connections_opened_total": 2, "connections_closed_total": 1,
        "channels": 1, "channels_opened_total": 2, "channels_closed_total": 1, "queues": 1,
        "queues_declared_total": 3, "queues_created_total": 2, "queues_deleted_total": 1,
        "queue_messages_ready": 2, "queue_messages_unacked": 1, "queue_messages_bytes": 2201,
        "global_publishers": 1, "global_consumers": 1, "alarms_memory_used_watermark": 0,
        "message_size_bytes_count": 5, "message_size_bytes_sum": 2201,
        **{f"global_messages_{event}_total": count for event, count in {
            "received": 5, "received_confirm": 3, "confirmed": 3, "routed": 6,
            "unroutable_dropped": 1, "unroutable_returned": 1, "delivered": 5, "redelivered": 1,
            "delivered_get_manual_ack": 2, "delivered_get_auto_ack": 2, "get_empty": 1,
            "delivered_consume_manual_ack": 1, "delivered_consume_auto_ack": 0, "acknowledged": 1,
        }.items()},
    }

    def read():
        metrics = scrape(exporter)
        return {name: metrics.sum(f"rabbitmq_{name}") for name in expected}

    wait_for_match(read, expected)
    metrics = scrape(exporter)
    assert DASHBOARD <= metrics.names
    buckets = {float(labels["le"]): count for name, labels, count in metrics.series
               if name == "rabbitmq_message_size_bytes_bucket" and labels["protocol"] == "amqp091"}
    assert buckets == {100: 3, 1e3: 4, **dict.fromkeys([1e4, 1e5, 1e6, 1e7, 5e7, 1e8, 1e999], 5)}
    assert metrics.labels("rabbitmq_identity_info")[0]["rabbitmq_endpoint"] == "aggregated"

    assert scrape(exporter, "/metrics/per-object").sum(
        "rabbitmq_queue_messages_ready", vhost="/", queue="b") == 2
    families = "/metrics/detailed?family=queue_coarse_metrics&family=queue_consumer_count"
    detailed = scrape(exporter, f"{families}&vhost=none&vhost=%2F")
    assert detailed.sum("rabbitmq_detailed_queue_messages", queue="b") == 3
    assert detailed.sum("rabbitmq_detailed_queue_consumers", queue="b") == 1
    assert "rabbitmq_detailed_queue_messages_bytes" not in detailed.names
    assert not scrape(exporter, f"{families}&vhost=none").labels("rabbitmq_detailed_queue_messages")
    assert exporter.request("GET", "/api/overview").status == 404


@own_metrics
def test_only_monitors_see_any_on_the_management_port(open_api, make_user, vhost, connect_to):
    channel = connect_to(vhost).channel()
    channel.fill(channel.declare_queue("secret"), "ab")
    anyone, monitor = open_api(user=None), make_user("monitoring").api
    totals = scrape(monitor).text
    assert "rabbitmq_queue_messages_ready " in totals
    assert vhost not in totals and "secret" not in totals
    for target in ("/metrics", "/metrics/per-object", "/metrics/detailed?family=queue_metrics"):
        assert anyone.request("GET", target).status == 401
        assert make_user("management", vhost).api.request("GET", target).status == 401

    metrics = scrape(monitor, "/metrics/per-object")
    name = connection_name(channel.connection)
    assert metrics.sum("rabbitmq_queue_messages", vhost=vhost, queue="secret") == 2
    assert metrics.sum("rabbitmq_exchange_messages_published_total", vhost=vhost, exchange="") == 2
    assert metrics.sum("rabbitmq_connection_channels", connection=name) == 1
    assert metrics.sum("rabbitmq_channel_messages_published_total", channel=f"{name} (1)") == 2


@own_metrics
def test_setting_gives_objects_in_place_of_totals(start_exporting, open_api):
    broker, exporter = start_exporting({"prometheus.return_per_object_metrics": True})
    open_api(broker).put("queues", "/", "secret")
    assert "secret" in scrape(exporter).text
    assert "secret" in scrape(open_api(broker)).text


@own_metrics
@pytest.mark.parametrize("target", ["/metrics", "/metrics/per-object"])
def test_promtool_accepts_the_metrics_whatever_the_names(api, make_vhost, connect_to, name, target):
    vhost = make_vhost(name + AWKWARD_NAME)
    connect_to(vhost).channel().declare_queue(AWKWARD_NAME)
    metrics = scrape(api, target)
    checked = subprocess.run([tool("promtool"), "check", "metrics"], input=metrics.text.encode(),
                             capture_output=True)
    assert checked.returncode == 0, checked.stderr.decode()
    if target != "/metrics":
        assert {"vhost": vhost, "queue": AWKWARD_NAME} in metrics.labels("rabbitmq_queue_messages")


@own_metrics
def test_dead_letters_are_counted_and_so_are_those_dropped(api, channel, declare, name):
    counted = ["rabbitmq_global_messages_dead_lettered_expired_total",
               "warren_dead_letters_unroutable_total"]
    before = scrape(api)
    channel.publish(declare(message_ttl=0, **dead_letters_to(name)))
    wait_for_match(lambda: [scrape(api).sum(metric) > before.sum(metric) for metric in counted],
                   [True, True])
    assert scrape(api).sum("warren_loop_busy_seconds_total") > 0


@own_metrics
def test_manual_lists_every_metric(api):
    served = set(re.findall(r"^# TYPE (\w+)", scrape(api, "/metrics/per-object").text, re.M))
    manual = (REPOSITORY / "docs" / "monitoring.md").read_text()
    listed = {prefix + name
              for prefix, names in re.findall(r"^\| `(\w+_)` \|([^|]*)\|", manual, re.M)
              for name in re.findall(r"`(\w+)`", names)}
    assert listed == served
