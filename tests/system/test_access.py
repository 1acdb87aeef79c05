"""Vhosts, permissions and limits, as an AMQP client meets them."""

import dataclasses
import re

import pytest

from support.client import (
    Refused, bodies, channel_error, connection_error, dead_letters_to, login_refused,
    precondition_failed, x_arguments,
)
from support.waiting import wait_until

REPLY_TO = "amq.rabbitmq.reply-to"
EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}
NOTHING = {"configure": "", "write": "", "read": ""}
STRICTER = pytest.mark.warren_only(reason="RabbitMQ leaves alone what is already running")


@pytest.fixture
def admin(connect_to, vhost):
    """A channel that may do anything in the vhost."""
    return connect_to(vhost).channel()


@pytest.fixture
def user(make_user, vhost):
    return make_user("", vhost)


@pytest.fixture
def grant(api, vhost, user):
    """Gives the user these patterns and no others."""
    return lambda **patterns: api.put("permissions", vhost, user.name, **{**NOTHING, **patterns})


@pytest.fixture
def open_channel(connect_to, vhost, user):
    """Opens a channel as the user, on a new connection."""
    return lambda: connect_to(vhost, user).channel()


@pytest.fixture
def refused(vhost, user):
    def expect(cause, permission, resource):
        return channel_error(cause, 403, (
            f"ACCESS_REFUSED - {permission} access to {resource} in vhost '{vhost}' "
            f"refused for user '{user.name}'"))

    return expect


def not_allowed(cause, text):
    return connection_error(cause, 530, f"NOT_ALLOWED - {text}")


def perform(channel, method, **arguments):
    if method == "basic.publish":
        channel.publish(**arguments)
        channel.sync()
    elif method == "basic.get":
        channel.get(**arguments)
    else:
        channel.call(method, **arguments)


def once_allowed(action):
    """For limits, whose counts may fall a moment after a client has been answered."""
    def attempt():
        try:
            return action()
        except Refused:
            return None

    return wait_until(attempt, "room under the limit")


class TestIsolation:
    @pytest.fixture
    def other(self, connect_to, make_vhost):
        return connect_to(make_vhost()).channel()

    def test_same_names_are_different_things(self, admin, other):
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
    def test_what_another_vhost_has_is_not_found(self, admin, other, method, arguments):
        other.declare_queue("q")
        other.declare_exchange("x")
        with channel_error(method, 404):
            perform(admin, method, **arguments)

    def test_no_detour_leads_into_another_vhost(self, admin, other):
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
    def test_reply_address_means_nothing_in_another_vhost(self, admin, other):
        other.consume(REPLY_TO, no_ack=True)
        other.publish(other.declare_queue("q"), reply_to=REPLY_TO)
        address = other.take("q").properties["reply_to"]
        assert not admin.is_routable(address)
        other.publish(address, "own")
        assert bodies(other.deliveries(1)) == ["own"]

    def test_user_has_rights_of_its_own_in_each_vhost(
        self, api, connect_to, make_vhost, user, open_channel
    ):
        second = make_vhost()
        api.put("permissions", second, user.name, **NOTHING)
        open_channel().declare_queue("q")
        with channel_error("queue.declare", 403):
            connect_to(second, user).channel().declare_queue("q")

    def test_vhost_without_a_permission_is_refused(self, connect_to, make_user, vhost):
        stranger = make_user("administrator")
        with not_allowed("connection.open",
                         f"access to vhost '{vhost}' refused for user '{stranger.name}'"):
            connect_to(vhost, stranger)

    def test_vhost_made_again_is_empty(self, api, connect_to, vhost, admin, user):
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


class TestPermissions:
    @pytest.mark.parametrize("method, arguments, needs", NEEDS, ids=[row[0] for row in NEEDS])
    def test_method_needs_exactly(
        self, admin, grant, open_channel, refused, method, arguments, needs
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
        self, grant, open_channel, refused, method, arguments, permission, resource
    ):
        grant()
        with refused(method, permission, resource):
            perform(open_channel(), method, **arguments)

    @pytest.mark.parametrize("pattern, allowed, denied", [
        ("b", "abc", "aBc"), ("^a|c$", "bc", "bca"), (r"(?i)^A\d+$", "a12", "a1b"),
        ("^é", "état", "etat"),
    ])
    def test_pattern_is_searched_for(self, grant, open_channel, refused, pattern, allowed, denied):
        grant(configure=pattern)
        channel = open_channel()
        channel.declare_queue(allowed)
        with refused("queue.declare", "configure", f"queue '{denied}'"):
            channel.declare_queue(denied)

    def test_generated_name_is_what_is_checked(self, grant, open_channel):
        grant(configure="^mine")
        with channel_error("queue.declare", 403):
            open_channel().declare_queue()
        grant(configure=r"^amq\.gen-")
        open_channel().declare_queue()

    def test_name_left_out_stands_for_the_last_queue(self, admin, grant, open_channel, refused):
        grant(read="^$")
        channel = open_channel()
        channel.inspect(admin.declare_queue("q"))
        with refused("basic.get", "read", Q):
            channel.get("")

    def test_redeclaring_needs_no_right_to_the_dead_letter_exchange(
        self, admin, grant, open_channel
    ):
        admin.declare_durable("q", dead_letter_exchange="y")
        grant(configure="^q$")
        open_channel().declare_durable("q", dead_letter_exchange="y")

    def test_only_the_first_exchange_is_checked(self, admin, grant, open_channel):
        admin.bind(admin.declare_queue("q"), "amq.fanout")
        admin.call("exchange.bind", destination="amq.fanout", source=admin.declare_exchange("x"))
        grant(write="^x$")
        assert open_channel().is_routable("", exchange="x")

    def test_one_allowed_exchange_does_not_vouch_for_the_next(self, grant, open_channel, refused):
        grant(write="direct")
        channel = open_channel()
        with refused("basic.publish", "write", "exchange 'amq.fanout'"):
            for exchange in ["amq.direct", "amq.direct", "amq.fanout"]:
                channel.publish("", exchange=exchange)
            channel.sync()

    def test_transaction_is_checked_too(self, admin, grant, open_channel, refused):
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
        self, admin, grant, open_channel, refused, method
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
        self, admin, connect_to, make_user, vhost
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
        self, api, vhost, user, grant, open_channel
    ):
        assert api.status("PUT", "permissions", vhost, user.name,
                          **{**NOTHING, "read": "^(a|a?)+$"}) == 400
        grant(configure="^x-(a|a?)+$|!")
        with channel_error("queue.declare", 403):
            open_channel().declare_queue("x-" + "a" * 200 + "!")


class TestTopicPermissions:
    @pytest.fixture
    def restrict(self, api, vhost, user):
        return lambda exchange="amq.topic", write="", read="": api.put(
            "topic-permissions", vhost, user.name, exchange=exchange, write=write, read=read)

    @pytest.fixture
    def topic_refused(self, refused):
        return lambda cause, permission, key: refused(
            cause, permission, f"topic '{key}' in exchange 'amq.topic'")

    @pytest.mark.parametrize("routing_key, headers", [
        ("b.1", {}), ("a.1", {"CC": ["a.2", "b.1"]}), ("a.1", {"BCC": ["b.1"]}),
    ])
    def test_publish_needs_write_on_every_key(
        self, admin, restrict, open_channel, topic_refused, routing_key, headers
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
        self, admin, restrict, open_channel, topic_refused, method
    ):
        ends = ({"queue": admin.declare_queue("q"), "exchange": "amq.topic"}
                if method.startswith("queue") else
                {"destination": "amq.fanout", "source": "amq.topic"})
        restrict(write=".*", read=r"^a\.")
        channel = open_channel()
        channel.call(method, routing_key="a.#", **ends)
        with topic_refused(method, "read", "#"):
            channel.call(method, routing_key="#", **ends)

    def test_other_exchanges_and_types_are_free(self, admin, restrict, open_channel):
        admin.declare_queue("q")
        restrict("amq.topic")
        restrict("amq.direct")
        channel = open_channel()
        for exchange in ["amq.direct", channel.declare_exchange("x", "topic")]:
            channel.bind("q", exchange, "k")
            assert channel.is_routable("k", exchange=exchange)

    def test_empty_pattern_allows_only_the_empty_key(self, restrict, open_channel, topic_refused):
        restrict()
        channel = open_channel()
        perform(channel, "basic.publish", routing_key="", exchange="amq.topic")
        with topic_refused("basic.publish", "write", "k"):
            perform(channel, "basic.publish", routing_key="k", exchange="amq.topic")

    def test_variables_stand_for_their_values_as_plain_text(
        self, api, connect_to, make_vhost, user, name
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

    def test_clearing_lifts_the_restriction(self, api, vhost, user, restrict, open_channel):
        restrict()
        api.delete("topic-permissions", vhost, user.name)
        perform(open_channel(), "basic.publish", routing_key="k", exchange="amq.topic")

    @STRICTER
    def test_restriction_reaches_a_running_publisher(self, restrict, open_channel, topic_refused):
        channel = open_channel()
        perform(channel, "basic.publish", routing_key="k", exchange="amq.topic")
        restrict()
        with topic_refused("basic.publish", "write", "k"):
            perform(channel, "basic.publish", routing_key="k", exchange="amq.topic")


class TestLimits:
    def test_vhost_connections(self, api, connect_to, make_vhost, vhost, user):
        api.put("vhost-limits", vhost, "max-connections", value=2)
        first, _ = connect_to(vhost), connect_to(vhost, user)
        with not_allowed("connection.open", (
            f"access to vhost '{vhost}' refused for user '{user.name}': "
            "connection limit (2) is reached"
        )):
            connect_to(vhost, user)
        connect_to(make_vhost())
        first.drop()
        once_allowed(lambda: connect_to(vhost))

    def test_user_connections_count_across_vhosts(self, api, connect_to, make_vhost, vhost, user):
        second = make_vhost()
        api.put("permissions", second, user.name, **NOTHING)
        api.put("user-limits", user.name, "max-connections", value=1)
        first = connect_to(second, user)
        with not_allowed("connection.open", f"connection refused for user '{user.name}': "
                                            "user connection limit (1) is reached"):
            connect_to(vhost, user)
        connect_to(vhost)
        first.close()
        once_allowed(lambda: connect_to(vhost, user))

    def test_user_channels_count_across_connections(self, api, user, open_channel):
        api.put("user-limits", user.name, "max-channels", value=2)
        first, second = open_channel(), open_channel()
        with pytest.raises(Refused) as refusal:
            open_channel()
        close = refusal.value.close
        assert (close.name, close.reply_code) == ("connection.close", 530)
        assert re.fullmatch(r"NOT_ALLOWED - number of channels opened for user '.*' has reached "
                            r"the maximum allowed user limit of \(2\)", close.reply_text)
        first.close()
        once_allowed(open_channel)
        second.connection.drop()
        once_allowed(open_channel)

    def test_vhost_queues(self, api, vhost, admin):
        api.put("vhost-limits", vhost, "max-queues", value=2)
        admin.declare_durable("a")
        admin.declare_queue("b", exclusive=True)
        admin.declare_durable("a")
        with precondition_failed("queue.declare", "cannot declare queue 'c': "
                                                  f"queue limit in vhost '{vhost}' (2) is reached"):
            admin.connection.channel().declare_queue("c")
        admin.call("queue.delete", queue="a")
        admin.declare_queue("c")

    @pytest.mark.warren_only(reason="RabbitMQ counts before it declares, without a lock")
    def test_simultaneous_declarations_cannot_pass_the_queue_limit(self, api, vhost, admin):
        api.put("vhost-limits", vhost, "max-queues", value=3)
        channels = [admin.connection.channel() for _ in range(10)]
        admin.connection.write(b"".join(
            each.frame("queue.declare", queue=f"q{each.number}", durable=True)
            for each in channels))
        declared = 0
        for each in channels:
            try:
                declared += bool(each.receive("queue.declare-ok"))
            except Refused as refusal:
                assert refusal.close.reply_code == 406
        assert declared == 3

    @pytest.mark.warren_only(reason="RabbitMQ's plugin has no x-shards-per-node")
    def test_shards_count_as_queues(self, api, vhost, admin):
        api.put("vhost-limits", vhost, "max-queues", value=3)
        with channel_error("exchange.declare", 406):
            admin.declare_exchange("x", "x-modulus-hash", arguments=x_arguments(shards_per_node=4))
        assert len(api.get("queues", vhost)) <= 3

    def test_zero_admits_nobody_but_closes_nothing(self, api, connect_to, vhost, admin):
        for lift in [lambda: api.put("vhost-limits", vhost, "max-connections", value=-1),
                     lambda: api.delete("vhost-limits", vhost, "max-connections")]:
            api.put("vhost-limits", vhost, "max-connections", value=0)
            with connection_error("connection.open", 530):
                connect_to(vhost)
            admin.sync()
            lift()
            connect_to(vhost)

    def test_setting_one_limit_keeps_the_other(self, api, vhost, admin):
        api.put("vhost-limits", vhost, "max-queues", value=0)
        api.put("vhost-limits", vhost, "max-connections", value=5)
        api.delete("vhost-limits", vhost, "max-connections")
        with channel_error("queue.declare", 406):
            admin.declare_queue("q")

    def test_limits_of_the_node(self, start_broker, open_api, connect):
        broker = start_broker({"connection_max": 2, "channel_max_per_node": 2,
                               "consumer_max_per_channel": 1, "vhost_max": 2})
        api = open_api(broker)
        api.put("vhosts", "second")
        assert api.status("PUT", "vhosts", "third") >= 400
        assert len(api.get("vhosts")) == 2

        first, second = (connect(broker.endpoint).channel() for _ in range(2))
        with not_allowed("connection.open",
                         "connection refused: node connection limit (2) is reached"):
            connect(broker.endpoint)
        with connection_error(None, 530):
            first.connection.channel()
        second.consume(second.declare_queue("q"))
        with not_allowed("basic.consume", "reached maximum (1) of consumers per channel"):
            second.consume("q")


class TestRevocation:
    def test_deleting_a_user_closes_its_connections(self, api, admin, user, open_channel):
        admin.publish_confirmed(admin.declare_queue("q"), "a")
        holder, idler = open_channel(), open_channel()
        holder.take("q")
        idler.declare_queue("private", exclusive=True)
        api.delete("users", user.name)
        for channel in [holder, idler]:
            with connection_error(None, 320, f"CONNECTION_FORCED - user '{user.name}' is deleted"):
                channel.receive()
            channel.connection.control.send("connection.close-ok")
        assert admin.take("q").redelivered
        wait_until(lambda: api.status("GET", "queues", admin.connection.endpoint.vhost,
                                      "private") == 404, "the exclusive queue to go")
        with login_refused():
            open_channel()

    def test_user_deleted_during_the_handshake_gets_no_further(
        self, api, dial, endpoint, vhost, user
    ):
        connection = dial(dataclasses.replace(endpoint, user=user.name, password=user.password,
                                              vhost=vhost))
        connection.start()
        tune = connection.log_in()
        api.delete("users", user.name)
        with pytest.raises(Refused):
            connection.open(tune)

    def test_user_made_again_has_no_rights(self, api, user, open_channel):
        api.delete("users", user.name)
        api.put("users", user.name, password=user.password, tags="")
        with connection_error("connection.open", 530):
            open_channel()

    def test_deleting_a_vhost_closes_its_connections_only(
        self, api, vhost, admin, channel, queue_type
    ):
        admin.publish_confirmed(admin.declare_durable("q", queue_type=queue_type), "ab")
        admin.take("q")
        api.delete("vhosts", vhost)
        with pytest.raises(Refused) as refusal:
            admin.receive("connection.close")
        assert refusal.value.close.reply_code == 320
        assert refusal.value.close.reply_text.startswith(f"CONNECTION_FORCED - vhost '{vhost}' is")
        channel.sync()

    def test_new_password_leaves_connections_open(self, api, user, open_channel):
        channel = open_channel()
        api.put("users", user.name, password="another", tags="")
        channel.declare_queue("q")
        with login_refused():
            open_channel()

    def test_open_channel_gains_and_loses_rights(self, grant, open_channel, refused):
        grant()
        channel = open_channel()
        grant(configure=".*")
        channel.declare_queue("q")
        grant()
        with refused("queue.declare", "configure", NEW_Q):
            channel.declare_queue("new")

    @STRICTER
    def test_losing_write_stops_a_running_publisher(self, grant, open_channel, refused):
        channel = open_channel()
        perform(channel, "basic.publish", routing_key="q")
        grant(read=".*")
        with refused("basic.publish", "write", DEFAULT):
            perform(channel, "basic.publish", routing_key="q")

    @STRICTER
    def test_losing_read_closes_the_channels_that_consume(
        self, admin, grant, open_channel, refused
    ):
        losing = open_channel()
        keeping = losing.connection.channel()
        losing.consume(admin.declare_queue("q"))
        keeping.consume(admin.declare_queue("kept"))
        keeping.consume(REPLY_TO, no_ack=True)
        admin.publish("q", "before")
        losing.deliveries(1)
        grant(read="^kept$")
        admin.publish("q", "after")
        with refused(None, "read", Q):
            losing.receive()
        assert admin.collect("q", 2) == ["before", "after"]
        admin.publish("kept", "still")
        assert bodies(keeping.deliveries(1)) == ["still"]

    @STRICTER
    def test_losing_a_vhost_closes_the_connections_to_it(
        self, api, connect_to, make_vhost, vhost, admin, user, open_channel
    ):
        second = make_vhost()
        api.put("permissions", second, user.name, **NOTHING)
        here, elsewhere = open_channel(), connect_to(second, user).channel()
        api.delete("permissions", vhost, user.name)
        with connection_error(None, 320):
            here.receive()
        elsewhere.sync()
        admin.sync()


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
