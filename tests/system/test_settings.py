"""Settings that clients can observe."""

import re
import socket
from dataclasses import replace

import pytest

from support import wire
from support.brokers import free_port
from support.client import Refused, channel_error, connection_error, login_refused


def require_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")


@pytest.mark.parametrize("host, written", [
    ("127.0.0.1", "127.0.0.1"),
    ("::1", "::1"),
    pytest.param("::1", "[::1]", marks=pytest.mark.warren_only(reason="not RabbitMQ's syntax")),
])
def test_second_listener_reaches_the_same_queues(start_broker, connect, host, written):
    if ":" in host:
        require_ipv6()
    port = free_port()
    broker = start_broker({"listeners.tcp.second": f"{written}:{port}"})
    first = connect(broker.endpoint).channel()
    first.publish(first.declare_queue("shared"), "a")
    second = connect(replace(broker.endpoint, host=host, port=port)).channel()
    assert second.take("shared").body == b"a"


def test_named_first_account_and_vhost_replace_guest_and_the_root(start_broker, connect):
    endpoint = start_broker({
        "default_user": "lab", "default_pass": "s3cret", "default_vhost": "shop",
    }).endpoint
    connect(endpoint).channel().sync()
    with login_refused():
        connect(replace(endpoint, user="guest", password="guest"))
    with connection_error("connection.open", 530, "NOT_ALLOWED - vhost / not found"):
        connect(replace(endpoint, vhost="/"))


def test_first_account_gets_the_configured_tags_and_permissions(start_broker, connect, open_api):
    broker = start_broker({
        "default_user_tags.auditor": True, "default_permissions.configure": "^mine",
        "default_permissions.write": ".*", "default_permissions.read": ".*",
    })
    assert open_api(broker).status("GET", "extensions") == 401
    channel = connect(broker.endpoint).channel()
    channel.declare_durable("mine")
    with channel_error("queue.declare", 403):
        channel.declare_durable("theirs")


@pytest.mark.warren_only(reason="RabbitMQ answers 500, and imports the vhosts that fit")
def test_vhost_max_also_binds_an_import_and_counts_deletions(start_broker, open_api):
    api = open_api(start_broker({"vhost_max": 2}))
    refused = api.request("POST", "/api/definitions", {"vhosts": [{"name": "a"}, {"name": "b"}]})
    assert "cannot create vhost 'b': vhost limit of 2 is reached" in refused.reason
    assert [api.status("PUT", "vhosts", name) for name in "aab"] == [201, 204, 400]
    api.post("definitions", vhosts=[{"name": "/"}, {"name": "a"}])
    api.delete("vhosts", "a")
    assert api.status("PUT", "vhosts", "b") == 201


def test_default_queue_type_yields_to_the_vhost_and_the_argument(start_broker, connect, open_api):
    broker = start_broker({"default_queue_type": "quorum"})
    api, channel = open_api(broker), connect(broker.endpoint).channel()
    channel.declare_durable("plain")
    channel.declare_durable("chosen", queue_type="classic")
    channel.declare_queue("own", exclusive=True)
    api.put("vhosts", "old", default_queue_type="classic")
    api.put("queues", "old", "elsewhere", durable=True)
    assert {queue["name"]: queue["type"] for queue in api.get("queues")} == {
        "plain": "quorum", "chosen": "classic", "own": "classic", "elsewhere": "classic"}
    channel.declare_durable("plain")


@pytest.mark.warren_only(reason="RabbitMQ hangs up on some of these, and counts with a delay")
def test_node_limits_refuse_one_more(start_broker, connect):
    endpoint = start_broker({
        "connection_max": 3, "channel_max_per_node": 2, "consumer_max_per_channel": 1,
    }).endpoint
    first, second, third = (connect(endpoint) for _ in range(3))
    with pytest.raises(Refused, match="limit"):
        connect(endpoint)
    channel, _ = first.channel(), second.channel()
    with pytest.raises(Refused, match="limit"):
        third.channel()
    channel.consume(channel.declare_queue("shared"))
    with pytest.raises(Refused, match="consumers"):
        channel.consume("shared")


def test_policy_headers_come_with_the_api_s_answers(start_broker, open_api):
    broker = start_broker({
        "management.hsts.policy": "max-age=60; includeSubDomains",
        "management.csp.policy": "default-src 'self'",
        "management.headers.frame_options": "DENY",
    })
    headers = open_api(broker).request("GET", "/api/extensions").headers
    assert headers["Strict-Transport-Security"] == "max-age=60; includeSubDomains"
    assert headers["Content-Security-Policy"] == "default-src 'self'"
    assert headers["X-Frame-Options"] == "DENY"


def test_configured_tuning_is_offered(start_broker, dial):
    tuning = {"channel_max": 10, "frame_max": 16384, "heartbeat": 7}
    connection = dial(start_broker(tuning).endpoint)
    connection.start()
    assert connection.log_in().arguments == tuning


def test_unfinished_handshake_times_out_at_every_stage(start_broker, dial, connect):
    endpoint = start_broker({"handshake_timeout": 1000}).endpoint
    finished = connect(endpoint)
    silent, mid_header, started, logged_in, tuned = stalled = [dial(endpoint) for _ in range(5)]
    mid_header.write(wire.PROTOCOL_HEADER[:4])
    for connection in (started, logged_in, tuned):
        connection.start()
    logged_in.log_in()
    tuned.control.send("connection.tune-ok", **tuned.log_in().arguments)
    for connection in stalled:
        connection.read_until_disconnected()
    finished.channel().sync()


@pytest.mark.warren_only(reason="warren's own settings")
def test_product_and_version_are_configurable(start_broker, dial):
    broker = start_broker({
        "server_properties.product": "Burrow", "server_properties.version": "9.8.7",
    })
    properties = dial(broker.endpoint).start().server_properties
    assert (properties["product"], properties["version"]) == ("Burrow", "9.8.7")


@pytest.mark.warren_only(reason="warren's own log")
def test_log_lines_have_a_level_and_never_a_password(start_broker, connect):
    broker = start_broker({
        "default_user": "lab", "default_pass": "right-secret", "log.console.level": "debug",
    })
    connect(broker.endpoint).close()
    with login_refused():
        connect(replace(broker.endpoint, user="lab\nforged line", password="wrong-secret")).close()
    broker.stop()
    assert "secret" not in broker.log()
    for line in broker.log().splitlines():
        assert re.match(r"\d.* \[(debug|info|warning|error)\] \S", line)
