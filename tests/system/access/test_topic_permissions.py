"""Permissions on the routing keys of a topic exchange."""

import pytest

from support.access import EVERYTHING, perform
from support.client import channel_error


@pytest.fixture
def restrict(api, vhost, user):
    return lambda exchange="amq.topic", write="", read="": api.put(
        "topic-permissions", vhost, user.name, exchange=exchange, write=write, read=read)


@pytest.fixture
def topic_refused(refused):
    return lambda cause, permission, key: refused(
        cause, permission, f"topic '{key}' in exchange 'amq.topic'")


@pytest.mark.parametrize("routing_key, headers", [
    ("b.1", {}), ("a.1", {"CC": ["a.2", "b.1"]}), ("a.1", {"BCC": ["b.1"]}),
])
def test_publish_needs_write_on_every_key(
    admin, restrict, open_channel, topic_refused, routing_key, headers
):
    admin.bind(admin.declare_queue("q"), "amq.topic", "#")
    restrict(write=r"^a\.", read=".*")
    channel = open_channel()
    with topic_refused("basic.publish", "write", "b.1"):
        channel.publish("a.1", "allowed", exchange="amq.topic")
        channel.publish(routing_key, "denied", exchange="amq.topic", headers=headers)
        channel.sync()
    admin.publish_confirmed("q", ["end"])
    assert sorted(admin.collect("q", 2) + admin.drain("q")) == ["allowed", "end"]


@pytest.mark.parametrize("method", ["queue.bind", "queue.unbind", "exchange.bind",
                                    "exchange.unbind"])
def test_binding_needs_read_on_its_key(
    admin, restrict, open_channel, topic_refused, method
):
    ends = ({"queue": admin.declare_queue("q"), "exchange": "amq.topic"}
            if method.startswith("queue") else
            {"destination": "amq.fanout", "source": "amq.topic"})
    restrict(write=".*", read=r"^a\.")
    channel = open_channel()
    channel.call(method, routing_key="a.#", **ends)
    with topic_refused(method, "read", "#"):
        channel.call(method, routing_key="#", **ends)


def test_other_exchanges_and_types_are_free(admin, restrict, open_channel):
    admin.declare_queue("q")
    restrict("amq.topic")
    restrict("amq.direct")
    channel = open_channel()
    for exchange in ["amq.direct", channel.declare_exchange("x", "topic")]:
        channel.bind("q", exchange, "k")
        assert channel.is_routable("k", exchange=exchange)


def test_empty_pattern_allows_only_the_empty_key(restrict, open_channel, topic_refused):
    restrict()
    channel = open_channel()
    perform(channel, "basic.publish", routing_key="", exchange="amq.topic")
    with topic_refused("basic.publish", "write", "k"):
        perform(channel, "basic.publish", routing_key="k", exchange="amq.topic")


def test_variables_stand_for_their_values_as_plain_text(
    api, connect_to, make_vhost, user, name
):
    vhost = make_vhost(f"{name}.(+")
    pattern = r"^{vhost}/{username}/\d{2}$"
    api.put("permissions", vhost, user.name, **EVERYTHING)
    api.put("topic-permissions", vhost, user.name, exchange="amq.topic", write=pattern,
            read=pattern)
    connection = connect_to(vhost, user)
    channel = connection.channel()
    own = f"{vhost}/{user.name}/42"
    channel.bind(channel.declare_queue("q"), "amq.topic", own)
    assert channel.is_routable(own, exchange="amq.topic")
    for key in [own.replace(".", "x"), f"{vhost}/guest/42", "{vhost}/{username}/42"]:
        with channel_error("basic.publish", 403):
            perform(connection.channel(), "basic.publish", routing_key=key,
                    exchange="amq.topic")


def test_clearing_lifts_the_restriction(api, vhost, user, restrict, open_channel):
    restrict()
    api.delete("topic-permissions", vhost, user.name)
    perform(open_channel(), "basic.publish", routing_key="k", exchange="amq.topic")


@pytest.mark.warren_only(reason="RabbitMQ leaves alone what is already running")
def test_restriction_reaches_a_running_publisher(restrict, open_channel, topic_refused):
    channel = open_channel()
    perform(channel, "basic.publish", routing_key="k", exchange="amq.topic")
    restrict()
    with topic_refused("basic.publish", "write", "k"):
        perform(channel, "basic.publish", routing_key="k", exchange="amq.topic")
