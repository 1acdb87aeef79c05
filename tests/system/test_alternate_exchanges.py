"""An alternate exchange takes what its exchange has no binding for."""

import pytest

from support.client import precondition_failed


@pytest.fixture
def backed_by(channel, unique):
    """Declares a direct exchange with the given alternate."""
    return lambda alternate: channel.declare_exchange(
        unique(), arguments={"alternate-exchange": alternate})


@pytest.fixture
def catch_all(channel, queue, unique):
    """An internal exchange that sends everything to `queue`."""
    exchange = channel.declare_exchange(unique(), "fanout", internal=True)
    channel.bind(queue, exchange)
    return exchange


def test_only_unmatched_messages_go_to_the_alternate(channel, declare, queue, backed_by, catch_all):
    front, matched = backed_by(catch_all), declare()
    channel.bind(matched, front, "known")
    for key in ["known", "unknown"]:
        assert channel.is_routable(key, exchange=front)
    assert channel.count(matched) == channel.count(queue) == 1
    message = channel.take(queue)
    assert (message.exchange, message.routing_key) == (front, "unknown")


def test_alternates_chain_and_each_applies_its_own_bindings(channel, queue, exchange, backed_by):
    channel.bind(queue, exchange, "known")
    front = backed_by(backed_by(exchange))
    assert channel.is_routable("known", exchange=front)
    assert channel.is_routable("unknown", exchange=front, headers={"CC": ["known"]})
    assert not channel.is_routable("unknown", exchange=front)


def test_alternate_may_come_and_go(channel, queue, name, backed_by):
    front = backed_by(name)
    assert not channel.is_routable("", exchange=front)
    channel.bind(queue, channel.declare_exchange(name))
    assert channel.is_routable("", exchange=front)
    channel.call("exchange.delete", exchange=name)
    assert not channel.is_routable("", exchange=front)


def test_default_exchange_is_no_alternate(channel, queue, backed_by):
    assert not channel.is_routable(queue, exchange=backed_by(""))


def test_cycle_of_alternates_ends(channel, name, backed_by):
    channel.declare_exchange(name, arguments={"alternate-exchange": backed_by(name)})
    assert not channel.is_routable("", exchange=name)


def test_binding_that_leads_nowhere_still_counts_as_a_match(
    channel, exchange, backed_by, catch_all
):
    front = backed_by(catch_all)
    channel.call("exchange.bind", source=front, destination=exchange)
    assert not channel.is_routable("", exchange=front)


def test_inner_exchange_uses_its_alternate_whatever_the_outer_one_reached(
    channel, declare, queue, exchange, backed_by, catch_all
):
    channel.bind(declare(), exchange)
    channel.call("exchange.bind", source=exchange, destination=backed_by(catch_all))
    channel.publish_confirmed("", "a", exchange=exchange)
    assert channel.drain(queue) == ["a"]


def test_alternate_must_be_a_string(channel, name):
    with precondition_failed("exchange.declare", "invalid type 'signedint' for arg "
                             f"'alternate-exchange' in exchange '{name}' in vhost '/'"):
        channel.declare_exchange(name, arguments={"alternate-exchange": 1})


def test_redeclaration_must_repeat_the_alternate(channel, backed_by):
    front = backed_by("one")
    with precondition_failed("exchange.declare", "inequivalent arg 'alternate-exchange' for "
                             f"exchange '{front}' in vhost '/': "
                             "received 'two' but current is 'one'"):
        channel.declare_exchange(front, arguments={"alternate-exchange": "two"})
