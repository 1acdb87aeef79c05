"""The limits of a vhost, a user and a node on connections, channels and queues."""

import re

import pytest

from support.access import NOTHING, not_allowed
from support.client import (
    Refused, channel_error, connection_error, precondition_failed, x_arguments,
)
from support.waiting import wait_until


def once_allowed(action):
    """For limits, whose counts may fall a moment after a client has been answered."""
    def attempt():
        try:
            return action()
        except Refused:
            return None

    return wait_until(attempt, "room under the limit")


def test_vhost_connections(api, connect_to, make_vhost, vhost, user):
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


def test_user_connections_count_across_vhosts(api, connect_to, make_vhost, vhost, user):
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


def test_user_channels_count_across_connections(api, user, open_channel):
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


def test_vhost_queues(api, vhost, admin):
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
def test_simultaneous_declarations_cannot_pass_the_queue_limit(api, vhost, admin):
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
def test_shards_count_as_queues(api, vhost, admin):
    api.put("vhost-limits", vhost, "max-queues", value=3)
    with channel_error("exchange.declare", 406):
        admin.declare_exchange("x", "x-modulus-hash", arguments=x_arguments(shards_per_node=4))
    assert len(api.get("queues", vhost)) <= 3


def test_zero_admits_nobody_but_closes_nothing(api, connect_to, vhost, admin):
    for lift in [lambda: api.put("vhost-limits", vhost, "max-connections", value=-1),
                 lambda: api.delete("vhost-limits", vhost, "max-connections")]:
        api.put("vhost-limits", vhost, "max-connections", value=0)
        with connection_error("connection.open", 530):
            connect_to(vhost)
        admin.sync()
        lift()
        connect_to(vhost)


def test_setting_one_limit_keeps_the_other(api, vhost, admin):
    api.put("vhost-limits", vhost, "max-queues", value=0)
    api.put("vhost-limits", vhost, "max-connections", value=5)
    api.delete("vhost-limits", vhost, "max-connections")
    with channel_error("queue.declare", 406):
        admin.declare_queue("q")


def test_limits_of_the_node(start_broker, open_api, connect):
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
