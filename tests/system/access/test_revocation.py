"""What happens to open connections when rights are taken away."""

import dataclasses

import pytest

from support.access import NOTHING, REPLY_TO, perform
from support.client import Refused, bodies, connection_error, login_refused
from support.waiting import wait_until

STRICTER = pytest.mark.warren_only(reason="RabbitMQ leaves alone what is already running")


def test_deleting_a_user_closes_its_connections(api, admin, user, open_channel):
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
    api, dial, endpoint, vhost, user
):
    connection = dial(dataclasses.replace(endpoint, user=user.name, password=user.password,
                                          vhost=vhost))
    connection.start()
    tune = connection.log_in()
    api.delete("users", user.name)
    with pytest.raises(Refused):
        connection.open(tune)


def test_user_made_again_has_no_rights(api, user, open_channel):
    api.delete("users", user.name)
    api.put("users", user.name, password=user.password, tags="")
    with connection_error("connection.open", 530):
        open_channel()


def test_deleting_a_vhost_closes_its_connections_only(
    api, vhost, admin, channel, queue_type
):
    admin.publish_confirmed(admin.declare_durable("q", queue_type=queue_type), "ab")
    admin.take("q")
    api.delete("vhosts", vhost)
    with pytest.raises(Refused) as refusal:
        admin.receive("connection.close")
    assert refusal.value.close.reply_code == 320
    assert refusal.value.close.reply_text.startswith(f"CONNECTION_FORCED - vhost '{vhost}' is")
    channel.sync()


def test_new_password_leaves_connections_open(api, user, open_channel):
    channel = open_channel()
    api.put("users", user.name, password="another", tags="")
    channel.declare_queue("q")
    with login_refused():
        open_channel()


def test_open_channel_gains_and_loses_rights(grant, open_channel, refused):
    grant()
    channel = open_channel()
    grant(configure=".*")
    channel.declare_queue("q")
    grant()
    with refused("queue.declare", "configure", "queue 'new'"):
        channel.declare_queue("new")


@STRICTER
def test_losing_write_stops_a_running_publisher(grant, open_channel, refused):
    channel = open_channel()
    perform(channel, "basic.publish", routing_key="q")
    grant(read=".*")
    with refused("basic.publish", "write", "exchange 'amq.default'"):
        perform(channel, "basic.publish", routing_key="q")


@STRICTER
def test_losing_read_closes_the_channels_that_consume(
    admin, grant, open_channel, refused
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
    with refused(None, "read", "queue 'q'"):
        losing.receive()
    assert admin.collect("q", 2) == ["before", "after"]
    admin.publish("kept", "still")
    assert bodies(keeping.deliveries(1)) == ["still"]


@STRICTER
def test_losing_a_vhost_closes_the_connections_to_it(
    api, connect_to, make_vhost, vhost, admin, user, open_channel
):
    second = make_vhost()
    api.put("permissions", second, user.name, **NOTHING)
    here, elsewhere = open_channel(), connect_to(second, user).channel()
    api.delete("permissions", vhost, user.name)
    with connection_error(None, 320):
        here.receive()
    elsewhere.sync()
    admin.sync()
