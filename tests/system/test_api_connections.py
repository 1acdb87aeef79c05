"""Connections, channels and consumers in the HTTP API, and who may see and close them."""

import time

import pytest

from support.api import path
from support.brokers import LOOPBACK
from support.certificates import Authority
from support.client import connection_error
from support.monitoring import connection_name, wait_for
from support.tls import TlsNode, ssl_options

NOT_YOURS = {"error": "not_authorised", "reason": "User not authorised to access object"}


def closed_with(reason):
    return connection_error(None, 320, f"CONNECTION_FORCED - {reason}")


def test_connection_shows_what_was_agreed(api, dial, endpoint):
    before_ms = time.time() * 1000 - 1000
    connection = dial()
    connection.start()
    properties = {"connection_name": "shop", "nested": {"n": 1}}
    connection.open(connection.log_in(client_properties=properties),
                    heartbeat=30, channel_max=9, frame_max=8192)
    connection.channel()
    name = connection_name(connection)
    shown = wait_for(api, "connections", name, expected={
        "name": name, "user": "guest", "vhost": "/", "state": "running", "type": "network",
        "protocol": "AMQP 0-9-1", "auth_mechanism": "PLAIN", "channels": 1,
        "timeout": 30, "channel_max": 9, "frame_max": 8192, "send_pend": 0,
        "host": LOOPBACK, "port": endpoint.port, "node": api.get("overview")["node"],
        "peer_host": LOOPBACK, "peer_port": connection.socket.getsockname()[1],
        "client_properties": properties, "user_provided_name": "shop",
        "ssl": False, "recv_oct_details": {}, "send_oct_details": {},
    })
    assert before_ms <= shown["connected_at"] <= time.time() * 1000
    assert shown["recv_oct"] > 100 > shown["recv_cnt"] > 0
    assert shown["send_oct"] > 100 > shown["send_cnt"] > 0
    assert not shown["ssl_protocol"] and not shown["peer_cert_subject"]


def test_tls_connection_shows_its_cipher_and_certificate(make_broker, dial, open_api, tmp_path):
    authority = Authority(tmp_path)
    node = TlsNode(make_broker(), authority, ssl_options(verify="verify_peer"), dial)
    node.broker.start()
    connection = node.secure(authority.issue("/CN=shop")).handshake()
    shown = wait_for(open_api(node.broker), "connections", connection_name(connection), expected={
        "ssl": True, "ssl_protocol": "tlsv1.3", "peer_cert_subject": "CN=shop"})
    assert shown["peer_cert_issuer"].startswith("CN=authority")
    assert shown["peer_cert_validity"].count("Z") == 2
    assert shown["ssl_cipher"] in ("aes_128_gcm", "aes_256_gcm") and shown["ssl_hash"] == "aead"


def test_channel_shows_its_modes_and_counts(api, channel, queue):
    channel.call("confirm.select")
    for key in (queue, queue, queue, "nowhere"):
        channel.publish(key)
    channel.wait_for_confirms(1, 4)
    channel.call("basic.qos", prefetch_count=2)
    tag = channel.consume(queue)
    channel.ack(channel.deliveries(2)[0].delivery_tag)
    channel.deliveries(1)
    name = connection_name(channel.connection)
    wait_for(api, "channels", f"{name} (1)", expected={
        "name": f"{name} (1)", "number": 1, "user": "guest", "vhost": "/", "state": "running",
        "confirm": True, "transactional": False, "prefetch_count": 2, "consumer_count": 1,
        "messages_unacknowledged": 2, "messages_unconfirmed": 0,
        "connection_details": {"name": name, "peer_host": LOOPBACK},
        "consumer_details": [{"consumer_tag": tag}],
        "message_stats": {"publish": 4, "confirm": 4, "drop_unroutable": 1, "deliver": 3,
                          "deliver_get": 3, "ack": 1, "get": 0},
    })


def test_channel_shows_what_is_uncommitted(api, channel, queue):
    channel.fill(queue, "a")
    channel.call("tx.select")
    channel.ack(channel.take(queue).delivery_tag)
    channel.publish(queue)
    channel.publish(queue)
    name = connection_name(channel.connection)
    wait_for(api, "connections", name, expected={"name": name})
    wait_for(api, "connections", name, "channels", expected=[
        {"transactional": True, "messages_uncommitted": 2, "acks_uncommitted": 1}])


def test_consumers_show_their_options_and_which_one_is_active(api, vhost, connect_to):
    channel = connect_to(vhost).channel()
    channel.declare_durable("q", single_active_consumer=True)
    channel.call("basic.qos", prefetch_count=5)
    channel.consume("q", consumer_tag="a", arguments={"x-priority": 3})
    channel.consume("q", consumer_tag="b", no_ack=True)
    name = connection_name(channel.connection)
    expected = [
        {"consumer_tag": "a", "queue": {"name": "q", "vhost": vhost}, "ack_required": True,
         "prefetch_count": 5, "exclusive": False, "arguments": {"x-priority": 3},
         "active": True, "activity_status": "single_active", "consumer_timeout": 1800000,
         "channel_details": {"name": f"{name} (1)", "connection_name": name, "number": 1,
                             "user": "guest", "peer_host": LOOPBACK}},
        {"consumer_tag": "b", "ack_required": False, "active": False, "activity_status": "waiting"},
    ]
    wait_for(api, "consumers", vhost, sort="consumer_tag", expected=expected)
    wait_for(api, "queues", vhost, "q", expected={
        "consumers": 2, "single_active_consumer_tag": "a", "consumer_details": [{}, {}]})


@pytest.fixture
def pair(api, vhost, make_user, connect_to):
    """Two management users of one vhost, each with a consumer: (user, connection) twice."""
    made = []
    for _ in range(2):
        user = make_user("management", vhost)
        channel = connect_to(vhost, user).channel()
        channel.consume(channel.declare_queue(exclusive=True))
        made.append((user, channel.connection))
    for listing in (("consumers", vhost), ("vhosts", vhost, "channels"),
                    ("vhosts", vhost, "connections")):
        wait_for(api, *listing, expected=[{}, {}])
    return made


def test_management_user_sees_only_own_connections(pair, vhost):
    (user, own), (other, theirs) = pair
    for listing in (("connections",), ("channels",), ("vhosts", vhost, "connections"),
                    ("vhosts", vhost, "channels"), ("connections", "username", user.name),
                    ("connections", connection_name(own), "channels")):
        assert [row["user"] for row in user.api.get(*listing)] == [user.name], listing
    for listing in (("consumers",), ("consumers", vhost)):
        assert [row["channel_details"]["user"] for row in user.api.get(*listing)] == [user.name]
    name = connection_name(theirs)
    for target in (("connections", name), ("connections", name, "channels"),
                   ("channels", f"{name} (1)"), ("connections", "username", other.name)):
        reply = user.api.request("GET", path(*target))
        assert (reply.status, reply.json) == (401, NOT_YOURS), target


def test_monitoring_user_sees_all_connections_but_closes_none(pair, make_user):
    monitor = make_user("monitoring").api
    users = {user.name for user, _ in pair}
    assert users <= {row["user"] for row in monitor.get("connections")}
    assert users <= {row["user"] for row in monitor.get("channels")}
    assert users <= {row["channel_details"].get("user") for row in monitor.get("consumers")}
    user, connection = pair[0]
    assert monitor.get("connections", connection_name(connection))["user"] == user.name
    assert monitor.status("DELETE", "connections", connection_name(connection)) == 401
    assert monitor.status("DELETE", "connections", "username", user.name) == 401


def test_user_closes_only_own_connection(pair):
    (user, own), (_, theirs) = pair
    assert user.api.status("DELETE", "connections", connection_name(theirs)) == 401
    assert user.api.status("DELETE", "connections", connection_name(own)) == 204
    with closed_with("Closed via management plugin"):
        own.channel()
    theirs.channel()


def test_all_connections_of_a_user_are_closed_with_the_reason(api, pair, vhost, connect_to):
    (user, first), (_, theirs) = pair
    second = connect_to(vhost, user)
    wait_for(api, "connections", "username", user.name, expected=[{"vhost": vhost}] * 2)
    reply = api.request("DELETE", path("connections", "username", user.name),
                        headers={"X-Reason": "100% %s done"})
    assert reply.status == 204
    for connection in (first, second):
        with closed_with("100% %s done"):
            connection.control.expect("connection.blocked")
    theirs.channel()


def test_connections_are_paged_and_filtered(pair, api):
    name = connection_name(pair[0][1])
    page = api.get("connections", page=1, page_size=1, name=name, columns="name")
    assert (page["items"], page["filtered_count"]) == ([{"name": name}], 1)
    assert page["total_count"] >= 2


@pytest.mark.parametrize("target", [
    ("connections", "none"), ("channels", "none"), ("channels", "none (1)"), ("consumers", "none"),
    ("vhosts", "none", "connections"), ("vhosts", "none", "channels"), ("nodes", "none"),
    ("nodes", "none", "memory"), ("aliveness-test", "none"), ("healthchecks", "node", "none"),
])
def test_what_does_not_exist_is_not_found(api, target):
    reply = api.request("GET", path(*target))
    assert (reply.status, reply.json) == (404, {"error": "Object Not Found", "reason": "Not Found"})


@pytest.mark.warren_only(reason="RabbitMQ's listings lag")
def test_listings_are_live_and_survive_any_bytes(api, vhost, connect_to):
    connection = connect_to(vhost)
    channel = connection.channel()
    channel.consume(channel.declare_queue(), consumer_tag='"\n\0', arguments={"k": b"\xfe"})
    [shown] = api.get("consumers", vhost)
    assert shown["consumer_tag"] == '"\n\0'
    assert shown["arguments"] == {"k": "Not UTF-8, base64 is: /g=="}
    connection.close()
    assert api.get("vhosts", vhost, "connections") == []
