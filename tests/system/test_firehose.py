"""While a vhost is traced, amq.rabbitmq.trace gets a copy of each publish and delivery."""

import pytest

from support.client import PERSISTENT, bodies, channel_error, dead_letters_to, numbered
from support.waiting import outlast

TRACE = "amq.rabbitmq.trace"


@pytest.fixture
def set_tracing(api, vhost, pytestconfig):
    def set_to(tracing):
        api.put("vhosts", vhost, tracing=tracing)
        if pytestconfig.getoption("broker") == "rabbitmq":
            outlast(100)

    return set_to


@pytest.fixture
def channel(connect_to, vhost, set_tracing):
    """In a traced vhost, with an empty queue q, and the queue traces for all of the firehose."""
    channel = connect_to(vhost).channel()
    channel.declare_queue("q")
    channel.bind(channel.declare_queue("traces"), TRACE, "#")
    set_tracing(True)
    return channel


def traces(channel, count):
    return [channel.take("traces", no_ack=True) for _ in range(count)]


def keys_until_now(channel):
    """The routing keys of all traces so far. The vhost must be traced."""
    channel.publish("", exchange="amq.match")
    return list(iter(lambda: traces(channel, 1)[0].routing_key, "publish.amq.match"))


def test_publish_and_delivery_are_described(api, connect_to, make_user, vhost, channel):
    user = make_user("", vhost)
    connection = connect_to(vhost, user)
    publisher, consumer = connection.channel(3), connection.channel(7)
    channel.bind("q", "amq.direct", "key")
    channel.bind(channel.declare_queue("copy"), "amq.direct", "cc")
    properties = {"content_type": "text/plain", "headers": {"CC": ["cc"], "n": 1},
                  "delivery_mode": PERSISTENT, "priority": 3, "expiration": "60000",
                  "message_id": "m", "timestamp": 1_700_000_000, "user_id": user.name}
    publisher.publish("key", "body", exchange="amq.direct", **properties)
    published, = traces(channel, 1)
    consumer.consume("q")
    delivered, = traces(channel, 1)

    common = {
        "exchange_name": "amq.direct", "routing_keys": ["key", "cc"], "properties": properties,
        "node": api.get("overview")["node"], "vhost": vhost, "user": user.name,
        "connection": "{}:{} -> {}:{}".format(*connection.socket.getsockname(),
                                              *connection.socket.getpeername()),
    }
    headers = published.headers
    assert sorted(headers.pop("routed_queues")) == ["copy", "q"]
    assert headers == {**common, "channel": 3}
    assert delivered.properties == {"headers": {**common, "channel": 7, "redelivered": 0}}
    assert [(each.exchange, each.routing_key, each.body) for each in [published, delivered]] == [
        (TRACE, "publish.amq.direct", b"body"), (TRACE, "deliver.q", b"body")]
    assert consumer.deliveries(1)[0].properties == properties


def test_gets_and_redeliveries_are_traced(channel):
    channel.publish("q")
    channel.reject(channel.take("q"), requeue=True)
    channel.take("q")
    assert [(each.routing_key, each.headers.get("redelivered")) for each in traces(channel, 3)] == [
        ("publish.", None), ("deliver.q", 0), ("deliver.q", 1)]


def test_unroutable_message_is_traced(channel):
    channel.publish("nowhere", exchange="amq.direct")
    assert traces(channel, 1)[0].headers["routed_queues"] == []


def test_binding_key_picks_the_traces(channel):
    channel.bind(channel.declare_queue("picked"), TRACE, "deliver.q")
    for name in [channel.declare_queue("other"), "q"]:
        channel.publish(name, name)
        channel.take(name)
    keys_until_now(channel)
    assert channel.drain("picked") == ["q"]


def test_traces_are_not_traced(channel):
    channel.publish("q")
    channel.reject(channel.take("traces"), requeue=True)
    assert keys_until_now(channel) == ["publish."]
    assert keys_until_now(channel) == []


def test_dead_lettering_is_not_a_publish(channel):
    channel.publish(channel.declare_durable("full", max_length=0, **dead_letters_to("q")))
    channel.take("q")
    assert keys_until_now(channel) == ["publish.", "deliver.q"]


def test_nothing_is_traced_while_off_or_in_another_vhost(
    channel, set_tracing, connect_to, make_vhost
):
    connect_to(make_vhost()).channel().publish_confirmed("q", "a")
    set_tracing(False)
    channel.publish("q")
    channel.take("q")
    set_tracing(True)
    assert keys_until_now(channel) == []


def test_tracing_with_nothing_bound_changes_nothing(channel):
    channel.call("queue.delete", queue="traces")
    channel.publish_confirmed("q", "ab")
    assert channel.drain("q") == ["a", "b"]


def test_clients_cannot_forge_traces(channel):
    with channel_error("basic.publish", 403):
        channel.publish("publish.x", exchange=TRACE)
        channel.sync()


def test_burst_is_traced_whole_and_in_order(channel):
    texts = [*numbered(3000), "x" * 1_000_000]
    channel.connection.write(b"".join(channel.publish_frames("q", text) for text in texts))
    channel.consume("traces", no_ack=True)
    assert bodies(channel.deliveries(len(texts))) == texts


@pytest.mark.warren_only(reason="RabbitMQ makes a routing key that it cannot send")
def test_key_of_a_long_name_is_cut_between_characters(channel):
    name = channel.declare_exchange("é" * 127)
    channel.publish("", exchange=name)
    trace, = traces(channel, 1)
    assert (trace.routing_key, trace.headers["exchange_name"]) == (f"publish.{name[:123]}", name)


@pytest.mark.warren_only(reason="RabbitMQ does not limit the nesting of tables")
def test_headers_too_deep_to_wrap_are_left_out(channel):
    headers = {}
    for _ in range(31):
        headers = {"a": headers}
    channel.publish("q", headers=headers, message_id="m")
    assert traces(channel, 1)[0].headers["properties"] == {"message_id": "m"}
    assert channel.take("q").headers == headers


@pytest.mark.warren_only(reason="RabbitMQ's traces wait without a bound")
def test_traces_past_the_bound_are_dropped_and_counted(start_broker, open_api, connect):
    broker = start_broker()
    channel = connect(broker.endpoint).channel()
    channel.bind(channel.declare_queue("traces"), TRACE, "deliver.#")
    consumers = [connect(broker.endpoint).channel() for _ in range(3)]
    for consumer in consumers:
        consumer.bind(consumer.declare_queue(), "amq.fanout")
        consumer.consume("", no_ack=True)
    open_api(broker).put("vhosts", "/", tracing=True)
    # Three deliveries in one turn, of which two fill the 32 MiB.
    channel.publish("", bytes(16 << 20), exchange="amq.fanout")
    broker.wait_for_log(f"{TRACE} came faster than its queues could take them: 1 dropped")
    for consumer in consumers:
        consumer.deliveries(1)
    channel.wait_for_count("traces", 2)


@pytest.mark.warren_only(reason="RabbitMQ makes a frame that is too large")
def test_headers_too_large_to_wrap_are_left_out(channel):
    channel.publish("q", headers={"a": "x" * 131_000}, message_id="m")
    assert traces(channel, 1)[0].headers["properties"] == {"message_id": "m"}


def test_tracing_ends_with_a_restart(node, open_api):
    api = open_api(node.broker)
    api.put("vhosts", "/", tracing=True)
    node.channel.connection.close()
    channel = node.restart("stop")
    channel.bind(channel.declare_queue("traces"), TRACE, "#")
    channel.publish_confirmed("nowhere", "a")
    assert not api.get("vhosts", "/")["tracing"]
    assert channel.count("traces") == 0
