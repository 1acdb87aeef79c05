"""A vhost keeps its things from the AMQP clients of every other."""

import dataclasses

import pytest

from support.access import NOTHING, REPLY_TO, not_allowed, perform
from support.client import bodies, channel_error, connection_error, dead_letters_to


@pytest.fixture
def other(connect_to, make_vhost):
    return connect_to(make_vhost()).channel()


def test_same_names_are_different_things(admin, other):
    admin.declare_exchange("x", "direct")
    other.declare_exchange("x", "fanout")
    admin.declare_queue("q", exclusive=True)
    other.declare_durable("q", max_length=5)
    for channel, text in [(admin, "mine"), (other, "theirs")]:
        for exchange in ["x", "amq.topic"]:
            channel.bind("q", exchange, "q")
        for exchange in ["", "x", "amq.topic"]:
            channel.publish_confirmed("q", [text], exchange=exchange)
    assert other.drain("q") == ["theirs"] * 3
    other.call("queue.delete", queue="q")
    other.call("exchange.delete", exchange="x")
    assert admin.drain("q") == ["mine"] * 3
    assert admin.is_routable("q", exchange="x")


@pytest.mark.parametrize("method, arguments", [
    ("queue.declare", {"queue": "q", "passive": True}),
    ("exchange.declare", {"exchange": "x", "passive": True}),
    ("queue.bind", {"queue": "q", "exchange": "amq.direct"}),
    ("exchange.bind", {"destination": "amq.direct", "source": "x"}),
    ("queue.purge", {"queue": "q"}),
    ("basic.get", {"queue": "q"}),
    ("basic.consume", {"queue": "q"}),
    ("basic.publish", {"routing_key": "", "exchange": "x"}),
])
def test_what_another_vhost_has_is_not_found(admin, other, method, arguments):
    other.declare_queue("q")
    other.declare_exchange("x")
    with channel_error(method, 404):
        perform(admin, method, **arguments)


def test_no_detour_leads_into_another_vhost(admin, other):
    other.bind(other.declare_queue("q"), other.declare_exchange("x", "fanout"))
    assert not admin.is_routable("q")
    assert not admin.is_routable("nowhere", headers={"CC": ["q"], "BCC": ["q"]})
    admin.declare_exchange("front", arguments={"alternate-exchange": "x"})
    assert not admin.is_routable("", exchange="front")
    for name, target in [("a", dead_letters_to("q")), ("b", {"dead_letter_exchange": "x"})]:
        admin.publish_confirmed(admin.declare_durable(name, max_length=1, **target), "12")
        assert admin.drain(name) == ["2"]
    other.publish_confirmed("q", ["own"])
    assert other.drain("q") == ["own"]


@pytest.mark.warren_only(reason="RabbitMQ's reply addresses are valid in every vhost")
def test_reply_address_means_nothing_in_another_vhost(
    request, balancer, endpoint, connect, connect_to, vhost, make_vhost
):
    home = make_vhost()
    requester = connect_to(home).channel()
    requester.consume(REPLY_TO, no_ack=True)
    requester.publish(requester.declare_queue("q"), reply_to=REPLY_TO)
    address = requester.take("q").properties["reply_to"]
    for entrance in ([node.endpoint for node in request.getfixturevalue("shared_cluster").nodes]
                     if balancer else [endpoint]):
        intruder, responder = (connect(dataclasses.replace(entrance, vhost=each)).channel()
                               for each in (vhost, home))
        # A node does not wait to hear whether another knows the address.
        assert not intruder.is_routable(address) or balancer
        # This takes the same way between the nodes, so a leak would arrive before it.
        responder.publish(address, "barrier")
        assert bodies(requester.deliveries(1)) == ["barrier"]
    requester.sync()
    assert not requester.inbox


def test_user_has_rights_of_its_own_in_each_vhost(
    api, connect_to, make_vhost, user, open_channel
):
    second = make_vhost()
    api.put("permissions", second, user.name, **NOTHING)
    open_channel().declare_queue("q")
    with channel_error("queue.declare", 403):
        connect_to(second, user).channel().declare_queue("q")


def test_vhost_without_a_permission_is_refused(connect_to, make_user, vhost):
    stranger = make_user("administrator")
    with not_allowed("connection.open",
                     f"access to vhost '{vhost}' refused for user '{stranger.name}'"):
        connect_to(vhost, stranger)


def test_vhost_made_again_is_empty(api, connect_to, vhost, admin, user):
    admin.publish_confirmed(admin.declare_durable("q"), "a")
    admin.declare_exchange("x", durable=True)
    api.put("policies", vhost, "p", pattern="", definition={"max-length": 0})
    api.put("vhost-limits", vhost, "max-queues", value=0)
    api.delete("vhosts", vhost)
    with not_allowed("connection.open", f"vhost {vhost} not found"):
        connect_to(vhost)

    api.put("vhosts", vhost)
    channel = connect_to(vhost).channel()
    channel.declare_exchange("x", "fanout")
    channel.publish_confirmed(channel.declare_durable("q"), "b")
    assert channel.drain("q") == ["b"]
    with connection_error("connection.open", 530):
        connect_to(vhost, user)
