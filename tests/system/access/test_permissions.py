"""The configure, write and read permissions, as an AMQP client meets them."""

import dataclasses

import pytest

from support.access import EVERYTHING, NOTHING, REPLY_TO, not_allowed, perform
from support.client import (
    channel_error, connection_error, login_refused, precondition_failed, x_arguments,
)

Q, X, NEW_Q, NEW_X = "queue 'q'", "exchange 'x'", "queue 'new'", "exchange 'new'"
Y, DEFAULT = "exchange 'y'", "exchange 'amq.default'"
# Each method with all that it needs, in the order of checking. q, x and y exist.
NEEDS = [
    ("exchange.declare", {"exchange": "new", "type": "direct"}, [("configure", NEW_X)]),
    ("exchange.declare", {"exchange": "x", "type": "direct"}, [("configure", X)]),
    ("exchange.declare",
     {"exchange": "new", "type": "direct", "arguments": {"alternate-exchange": "y"}},
     [("configure", NEW_X), ("read", NEW_X), ("write", Y)]),
    ("exchange.declare", {"exchange": "x", "passive": True}, []),
    ("exchange.delete", {"exchange": "x"}, [("configure", X)]),
    ("exchange.delete", {"exchange": "new"}, [("configure", NEW_X)]),
    ("exchange.bind", {"destination": "y", "source": "x"}, [("write", Y), ("read", X)]),
    ("exchange.unbind", {"destination": "y", "source": "x"}, [("write", Y), ("read", X)]),
    ("queue.declare", {"queue": "new"}, [("configure", NEW_Q)]),
    ("queue.declare", {"queue": "q"}, [("configure", Q)]),
    ("queue.declare", {"queue": "new", "arguments": x_arguments(dead_letter_exchange="y")},
     [("configure", NEW_Q), ("read", NEW_Q), ("write", Y)]),
    ("queue.declare", {"queue": "new", "arguments": x_arguments(dead_letter_exchange="")},
     [("configure", NEW_Q), ("read", NEW_Q), ("write", DEFAULT)]),
    ("queue.declare", {"queue": "q", "passive": True}, []),
    ("queue.delete", {"queue": "q"}, [("configure", Q)]),
    ("queue.delete", {"queue": "new"}, [("configure", NEW_Q)]),
    ("queue.bind", {"queue": "q", "exchange": "x"}, [("write", Q), ("read", X)]),
    ("queue.unbind", {"queue": "q", "exchange": "x"}, [("write", Q), ("read", X)]),
    ("queue.purge", {"queue": "q"}, [("read", Q)]),
    ("basic.get", {"queue": "q"}, [("read", Q)]),
    ("basic.consume", {"queue": "q"}, [("read", Q)]),
    ("basic.consume", {"queue": REPLY_TO, "no_ack": True}, []),
    ("basic.publish", {"routing_key": "k", "exchange": "x"}, [("write", X)]),
    ("basic.publish", {"routing_key": "q"}, [("write", DEFAULT)]),
]


def name_in(resource):
    return resource.split("'")[1]


@pytest.mark.parametrize("method, arguments, needs", NEEDS, ids=[row[0] for row in NEEDS])
def test_method_needs_exactly(
    admin, grant, open_channel, refused, method, arguments, needs
):
    admin.declare_queue("q")
    for exchange in "xy":
        admin.declare_exchange(exchange)
    for permission, resource in needs:
        grant(**{**EVERYTHING, permission: f"^(?!{name_in(resource)}$)"})
        with refused(method, permission, resource):
            perform(open_channel(), method, **arguments)
    grant(**{permission: f"^{name_in(resource)}$" for permission, resource in needs})
    perform(open_channel(), method, **arguments)


@pytest.mark.parametrize("method, arguments, permission, resource", [
    ("basic.get", {"queue": "new"}, "read", NEW_Q),
    ("basic.consume", {"queue": "new"}, "read", NEW_Q),
    ("queue.purge", {"queue": "new"}, "read", NEW_Q),
    ("queue.bind", {"queue": "new", "exchange": "new"}, "write", NEW_Q),
    ("basic.publish", {"routing_key": "", "exchange": "new"}, "write", NEW_X),
])
def test_refusal_comes_before_not_found(
    grant, open_channel, refused, method, arguments, permission, resource
):
    grant()
    with refused(method, permission, resource):
        perform(open_channel(), method, **arguments)


@pytest.mark.parametrize("pattern, allowed, denied", [
    ("b", "abc", "aBc"), ("^a|c$", "bc", "bca"), (r"(?i)^A\d+$", "a12", "a1b"),
    ("^é", "état", "etat"),
])
def test_pattern_is_searched_for(grant, open_channel, refused, pattern, allowed, denied):
    grant(configure=pattern)
    channel = open_channel()
    channel.declare_queue(allowed)
    with refused("queue.declare", "configure", f"queue '{denied}'"):
        channel.declare_queue(denied)


def test_generated_name_is_what_is_checked(grant, open_channel):
    grant(configure="^mine")
    with channel_error("queue.declare", 403):
        open_channel().declare_queue()
    grant(configure=r"^amq\.gen-")
    open_channel().declare_queue()


def test_name_left_out_stands_for_the_last_queue(admin, grant, open_channel, refused):
    grant(read="^$")
    channel = open_channel()
    channel.inspect(admin.declare_queue("q"))
    with refused("basic.get", "read", Q):
        channel.get("")


def test_redeclaring_needs_no_right_to_the_dead_letter_exchange(
    admin, grant, open_channel
):
    admin.declare_durable("q", dead_letter_exchange="y")
    grant(configure="^q$")
    open_channel().declare_durable("q", dead_letter_exchange="y")


def test_only_the_first_exchange_is_checked(admin, grant, open_channel):
    admin.bind(admin.declare_queue("q"), "amq.fanout")
    admin.call("exchange.bind", destination="amq.fanout", source=admin.declare_exchange("x"))
    grant(write="^x$")
    assert open_channel().is_routable("", exchange="x")


def test_one_allowed_exchange_does_not_vouch_for_the_next(grant, open_channel, refused):
    grant(write="direct")
    channel = open_channel()
    with refused("basic.publish", "write", "exchange 'amq.fanout'"):
        for exchange in ["amq.direct", "amq.direct", "amq.fanout"]:
            channel.publish("", exchange=exchange)
        channel.sync()


def test_transaction_is_checked_too(admin, grant, open_channel, refused):
    admin.declare_queue("q")
    grant()
    channel = open_channel()
    channel.call("tx.select")
    with refused("basic.publish", "write", DEFAULT):
        channel.publish("q")
        channel.call("tx.commit")
    assert admin.count("q") == 0


@pytest.mark.warren_only(reason="RabbitMQ's plugin has no x-shards-per-node")
@pytest.mark.parametrize("method", ["basic.get", "basic.consume", "queue.purge"])
def test_sharded_queue_opens_its_own_shards_only(
    admin, grant, open_channel, refused, method
):
    admin.declare_exchange("new", "x-modulus-hash", arguments=x_arguments(shards_per_node=2))
    grant(write=".*")
    with refused(method, "read", NEW_Q):
        perform(open_channel(), method, queue="new")
    grant(write=".*", read="^new$")
    perform(open_channel(), method, queue="new")
    open_channel().bind(admin.declare_queue("q"), "new")
    with refused(method, "read", Q):
        perform(open_channel(), method, queue="new")


def test_only_an_impersonator_may_claim_another_user_id(
    admin, connect_to, make_user, vhost
):
    admin.declare_queue("q")
    with precondition_failed(
        "basic.publish", "user_id property set to 'boss' but authenticated user was 'guest'"
    ):
        perform(admin.connection.channel(), "basic.publish", routing_key="q", user_id="boss")
    connect_to(vhost, make_user("impersonator", vhost)).channel().publish("q", user_id="boss")
    assert admin.take("q").properties["user_id"] == "boss"


@pytest.mark.warren_only(reason="RabbitMQ gives a match all the time it wants")
def test_pattern_that_backtracks_is_refused_or_denies(
    api, vhost, user, grant, open_channel
):
    assert api.status("PUT", "permissions", vhost, user.name,
                      **{**NOTHING, "read": "^(a|a?)+$"}) == 400
    grant(configure="^x-(a|a?)+$|!")
    with channel_error("queue.declare", 403):
        open_channel().declare_queue("x-" + "a" * 200 + "!")


def test_access_survives_a_restart(node, open_api, connect, how):
    api = open_api(node.broker)
    for vhost in ["kept", "deleted"]:
        api.put("vhosts", vhost)
        api.put("users", vhost, password="secret", tags="impersonator")
    api.put("permissions", "kept", "kept", configure="^mine", write=".*", read=".*")
    api.put("permissions", "/", "kept", **EVERYTHING)
    api.put("topic-permissions", "kept", "kept", exchange="amq.topic", write="^a", read="")
    api.put("vhost-limits", "kept", "max-queues", value=1)
    api.put("user-limits", "kept", "max-connections", value=1)

    def connect_as(user, vhost):
        password = "guest" if user == "guest" else "secret"
        return connect(dataclasses.replace(node.broker.endpoint, user=user, password=password,
                                           vhost=vhost))

    for vhost in ["kept", "deleted"]:
        channel = connect_as("guest", vhost).channel()
        channel.publish_confirmed(channel.declare_durable("q"), [vhost])
        channel.connection.close()
    node.channel.connection.close()
    api.delete("permissions", "/", "kept")
    api.delete("vhosts", "deleted")
    api.delete("users", "deleted")
    node.restart(how)

    with login_refused():
        connect_as("deleted", "/")
    with not_allowed("connection.open", "vhost deleted not found"):
        connect_as("guest", "deleted")
    with not_allowed("connection.open", "access to vhost '/' refused for user 'kept'"):
        connect_as("kept", "/")
    connection = connect_as("kept", "kept")
    assert connection.channel().drain("q") == ["kept"]
    perform(connection.channel(), "basic.publish", routing_key="a", exchange="amq.topic",
            user_id="boss")
    with channel_error("basic.publish", 403):
        perform(connection.channel(), "basic.publish", routing_key="b", exchange="amq.topic")
    with channel_error("queue.declare", 403):
        connection.channel().declare_queue("theirs")
    with channel_error("queue.declare", 406):
        connection.channel().declare_queue("mine")
    with connection_error("connection.open", 530):
        connect_as("kept", "kept")
