"""Declaring, deleting and binding exchanges."""

import pytest

from support.client import channel_error, no_such
from support.wire import Field

PREDECLARED = {
    "amq.direct": "direct",
    "amq.fanout": "fanout",
    "amq.topic": "topic",
    "amq.headers": "headers",
    "amq.match": "headers",
}


def assert_absent(channel, exchange):
    with channel_error("exchange.declare", 404, no_such("exchange", exchange)):
        channel.connection.channel().declare_exchange(exchange, passive=True)


def inequivalent(exchange, argument, difference):
    return channel_error(
        "exchange.declare", 406,
        f"PRECONDITION_FAILED - inequivalent arg '{argument}' for exchange '{exchange}' "
        f"in vhost '/': {difference}")


@pytest.mark.parametrize("predeclared, kind", PREDECLARED.items())
def test_predeclared_exchange_is_durable_and_routes(channel, queue, predeclared, kind):
    channel.declare_exchange(predeclared, kind, durable=True)
    channel.bind(queue, predeclared, queue)
    channel.publish(queue, "a", exchange=predeclared)
    assert channel.drain(queue) == ["a"]
    channel.call("queue.delete", queue=queue)


def test_identical_redeclaration_keeps_the_bindings(channel, exchange, queue):
    channel.bind(queue, exchange)
    channel.declare_exchange(exchange)
    channel.publish("", "a", exchange=exchange)
    assert channel.drain(queue) == ["a"]


def test_passive_declare_ignores_everything_but_the_name(channel, exchange):
    channel.declare_exchange(exchange, "unheard-of", passive=True, durable=True, internal=True)


def test_passive_declare_creates_nothing(channel, name):
    assert_absent(channel, name)
    assert_absent(channel, name)
    assert_absent(channel, "amq.absent")


@pytest.mark.parametrize("argument, changes, difference", [
    ("type", {"type": "fanout", "durable": True}, "received 'fanout' but current is 'direct'"),
    ("durable", {"durable": True, "auto_delete": True}, "received 'true' but current is 'false'"),
    ("auto_delete", {"auto_delete": True, "internal": True},
     "received 'true' but current is 'false'"),
    ("internal", {"internal": True}, "received 'true' but current is 'false'"),
    ("alternate-exchange", {"arguments": {"alternate-exchange": "other"}},
     "received the value 'other' of type 'longstr' but current is none"),
])
def test_redeclaration_names_its_first_difference(channel, exchange, argument, changes, difference):
    with inequivalent(exchange, argument, difference):
        channel.declare_exchange(exchange, **changes)


def test_predeclared_exchange_is_checked_for_equivalence(channel):
    with inequivalent("amq.direct", "durable", "received 'false' but current is 'true'"):
        channel.declare_exchange("amq.direct")


def test_unknown_arguments_do_not_count_for_equivalence(channel, exchange):
    channel.declare_exchange(exchange, arguments={"colour": "red", "x-colour": "red"})


def test_unknown_type_is_refused(channel, name):
    with channel_error("exchange.declare", 406,
                       "PRECONDITION_FAILED - unknown exchange type 'unheard-of'"):
        channel.declare_exchange(name, "unheard-of")


def test_amq_prefix_is_reserved(channel):
    with channel_error("exchange.declare", 403, "ACCESS_REFUSED - exchange name 'amq.mine' "
                                                "contains reserved prefix 'amq.*'"):
        channel.declare_exchange("amq.mine")


@pytest.mark.parametrize("reserved", ["amq.direct", "amq.absent"])
def test_amq_exchanges_cannot_be_deleted(channel, reserved):
    with channel_error("exchange.delete", 403, "ACCESS_REFUSED - deletion of system exchange "
                                               f"'{reserved}' in vhost '/' not allowed"):
        channel.call("exchange.delete", exchange=reserved)


@pytest.mark.parametrize("method, arguments", [
    ("exchange.declare", {"type": "direct", "durable": True}),
    ("exchange.declare", {"passive": True}),
    ("exchange.declare", {"exchange": "\n", "type": "direct"}),
    ("exchange.delete", {}),
    ("exchange.bind", {"source": "amq.direct"}),
    ("exchange.bind", {"destination": "amq.direct"}),
    ("exchange.unbind", {"source": "amq.direct"}),
    ("exchange.unbind", {"destination": "amq.direct"}),
    ("queue.bind", {}),
    ("queue.unbind", {}),
])
def test_default_exchange_can_only_be_published_to(channel, queue, method, arguments):
    with channel_error(method, 403,
                       "ACCESS_REFUSED - operation not permitted on the default exchange"):
        channel.call(method, **arguments)


def test_line_breaks_are_dropped_from_exchange_names(channel, queue, name):
    broken = f"{name[:4]}\r\n{name[4:]}"
    channel.declare_exchange(broken)
    channel.declare_exchange(broken, passive=True)
    channel.bind(queue, broken)
    channel.publish("", "a", exchange=name)
    assert channel.drain(queue) == ["a"]
    channel.call("exchange.delete", exchange=broken)
    assert_absent(channel, name)


def test_deleting_an_absent_exchange_succeeds(channel, name):
    channel.call("exchange.delete", exchange=name, if_unused=True)


def test_deleted_exchange_takes_its_bindings_along(channel, exchange, queue, name):
    upstream = channel.declare_exchange(name)
    channel.call("exchange.bind", source=upstream, destination=exchange)
    channel.bind(queue, exchange)
    channel.call("exchange.delete", exchange=exchange)
    assert_absent(channel, exchange)
    channel.declare_exchange(exchange)
    channel.publish("", "a", exchange=exchange)
    assert channel.drain(queue) == []
    channel.call("exchange.delete", exchange=upstream, if_unused=True)


def test_delete_if_unused_refuses_the_source_of_a_binding(channel, exchange, queue):
    channel.bind(queue, exchange)
    with channel_error("exchange.delete", 406,
                       f"PRECONDITION_FAILED - exchange '{exchange}' in vhost '/' in use"):
        channel.call("exchange.delete", exchange=exchange, if_unused=True)


def test_delete_if_unused_accepts_a_mere_destination(channel, exchange, name):
    channel.call("exchange.bind", source=channel.declare_exchange(name), destination=exchange)
    channel.call("exchange.delete", exchange=exchange, if_unused=True)


def test_auto_delete_exchange_goes_with_its_last_binding(channel, queue, name):
    channel.declare_exchange(name, auto_delete=True)
    channel.call("queue.unbind", queue=queue, exchange=name, routing_key="never bound")
    for key in "ab":
        channel.bind(queue, name, key)
    for key in "ab":
        channel.declare_exchange(name, passive=True)
        channel.call("queue.unbind", queue=queue, exchange=name, routing_key=key)
    assert_absent(channel, name)


def test_auto_delete_cascades_from_a_deleted_queue(channel, queue, unique):
    first, second = (channel.declare_exchange(unique(), auto_delete=True) for _ in range(2))
    channel.call("exchange.bind", source=first, destination=second)
    channel.bind(queue, second)
    channel.call("queue.delete", queue=queue)
    assert_absent(channel, second)
    assert_absent(channel, first)


def test_auto_delete_exchange_outlives_its_source(channel, exchange, name):
    channel.declare_exchange(name, auto_delete=True)
    channel.call("exchange.bind", source=exchange, destination=name)
    channel.call("exchange.delete", exchange=exchange)
    channel.declare_exchange(name, passive=True)


def test_binding_to_an_absent_exchange_fails(channel, queue, name):
    with channel_error("queue.bind", 404, no_such("exchange", name)):
        channel.bind(queue, name)


def test_binding_an_absent_queue_fails(channel, exchange, name):
    with channel_error("queue.bind", 404, no_such("queue", name)):
        channel.bind(name, exchange)


@pytest.mark.parametrize("absent", ["source", "destination"])
def test_exchange_binding_needs_both_ends(channel, exchange, name, absent):
    with channel_error("exchange.bind", 404, no_such("exchange", name)):
        channel.call("exchange.bind", **{"source": exchange, "destination": exchange, absent: name})


def test_unbinding_absent_things_succeeds(channel, exchange, queue, name):
    channel.call("queue.unbind", queue=queue, exchange=exchange)
    channel.call("queue.unbind", queue=name, exchange=exchange)
    channel.call("queue.unbind", queue=queue, exchange=name)
    channel.call("exchange.unbind", source=exchange, destination=name)
    channel.call("exchange.unbind", source=name, destination=exchange)


@pytest.mark.parametrize("kind", ["direct", "fanout", "topic", "headers"])
@pytest.mark.parametrize("key, arguments, is_same", [
    pytest.param("key", {"a": 1, "b": 2}, True, id="identical"),
    pytest.param("key", {"b": 2, "a": 1}, True, id="reordered"),
    pytest.param("other", {"a": 1, "b": 2}, False, id="other key"),
    pytest.param("key", {}, False, id="no arguments"),
    pytest.param("key", {"a": 1, "b": Field("l", 2)}, False, id="other type"),
])
def test_binding_is_identified_by_key_and_arguments(
    channel, queue, name, kind, key, arguments, is_same
):
    channel.declare_exchange(name, kind)
    channel.bind(queue, name, "key", arguments={"a": 1, "b": 2})
    channel.bind(queue, name, key, arguments=arguments)
    channel.call("queue.unbind", queue=queue, exchange=name, routing_key=key, arguments=arguments)
    channel.publish("key", "a", exchange=name, headers={"a": 1, "b": 2})
    assert channel.drain(queue) == ([] if is_same else ["a"])
