"""Publishing, getting and purging messages over HTTP."""

import base64

import pytest

from support.api import path
from support.client import dead_letters_to, numbered
from support.monitoring import connection_name, wait_for

MIB = 1024 * 1024
PROPERTIES = {
    "content_type": "text/plain", "content_encoding": "gzip", "delivery_mode": 2, "priority": 7,
    "headers": {"text": "é", "number": 5, "flag": True, "list": [1, "a"], "table": {"k": "v"}},
    "correlation_id": "c", "reply_to": "r", "expiration": "600000", "message_id": "m",
    "timestamp": 1700000000, "type": "t", "user_id": "guest", "app_id": "a",
}


def publish(api, key, exchange="amq.default", vhost="/", **members):
    return api.request("POST", path("exchanges", vhost, exchange, "publish"), {
        "routing_key": key, "properties": {}, "payload": "", "payload_encoding": "string",
        **members})


def get(api, queue, vhost="/", **members):
    return api.request("POST", path("queues", vhost, queue, "get"), {
        "count": 1, "ackmode": "ack_requeue_false", "encoding": "auto", **members})


def outcome(reply):
    return reply.status, reply.reason


def test_published_message_arrives_with_its_properties(api, channel, queue):
    assert publish(api, queue, payload="é\0", properties=PROPERTIES).json == {"routed": True}
    message = channel.get(queue)
    assert (message.body, message.properties) == ("é\0".encode(), PROPERTIES)


def test_got_message_shows_its_properties(api, channel, queue, exchange):
    channel.bind(queue, exchange, "key")
    channel.publish("key", "é", exchange=exchange, **PROPERTIES)
    channel.publish(queue)
    channel.wait_for_count(queue, 2)
    first, second = get(api, queue, count="5").json
    assert first == {"payload": "é", "payload_encoding": "string", "payload_bytes": 2,
                     "exchange": exchange, "routing_key": "key", "redelivered": False,
                     "message_count": 1, "properties": PROPERTIES}
    assert (second["payload"], second["message_count"]) == ("", 0) and not second["properties"]
    assert get(api, queue).json == []


def test_large_binary_payload_makes_the_round_trip(api, queue):
    payload = base64.b64encode(bytes(range(256)) * 4099).decode()
    assert publish(api, queue, payload=payload, payload_encoding="base64").json == {"routed": True}
    [message] = get(api, queue).json
    assert (message["payload_encoding"], message["payload"]) == ("base64", payload)


@pytest.mark.parametrize("payload, body", [("", b""), ("YQ==", b"a"), ("YWJj\nZGU=\n", b"abcde")])
def test_base64_payload_is_decoded(api, channel, queue, payload, body):
    publish(api, queue, payload=payload, payload_encoding="base64")
    assert channel.get(queue).body == body


def test_large_text_payload_makes_the_round_trip(api, queue):
    payload = 'é"€\n\U0001f430' * 100_000
    publish(api, queue, payload=payload)
    assert get(api, queue).json[0]["payload"] == payload


@pytest.mark.parametrize("options, encoding, payload", [
    ({"encoding": "base64"}, "base64", "YWLDqQ=="),
    ({"truncate": 2}, "string", "ab"),
    ({"truncate": 3}, "base64", "YWLD"),
    ({"truncate": 0}, "string", ""),
    ({"truncate": "50000"}, "string", "abé"),
])
def test_payload_is_truncated_and_then_encoded(api, channel, queue, options, encoding, payload):
    channel.fill(queue, ["abé"])
    [message] = get(api, queue, **options).json
    assert (message["payload_bytes"], message["payload_encoding"], message["payload"]) == (
        4, encoding, payload)


@pytest.mark.parametrize("ackmode, left, dead", [
    ("ack_requeue_true", "abc", ""), ("reject_requeue_true", "abc", ""),
    ("ack_requeue_false", "c", ""), ("reject_requeue_false", "c", "ab"),
])
def test_ackmode_decides_what_becomes_of_messages(api, channel, queue, name, ackmode, left, dead):
    channel.declare_durable(name, **dead_letters_to(queue))
    channel.fill(name, "abc")
    assert [message["payload"] for message in get(api, name, count=2, ackmode=ackmode).json] == [
        "a", "b"]
    channel.wait_for_count(name, len(left))
    assert channel.drain(name) == list(left)
    assert channel.collect(queue, len(dead)) == list(dead)
    assert channel.count(queue) == 0


def test_unroutable_and_refused_publishes_are_reported(api, declare, name):
    assert publish(api, name).json == {"routed": False}
    full = declare(max_length=1, overflow="reject-publish")
    assert publish(api, full).json == {"routed": True}
    assert outcome(publish(api, full)) == (
        400, "rejected Unable to publish message. Check queue limits.")
    assert outcome(publish(api, name, properties={"user_id": "other"})) == (
        400, "406 PRECONDITION_FAILED - user_id property set to 'other' but authenticated user "
             "was 'guest'")


def test_missing_objects_are_named(api, name):
    assert outcome(publish(api, "", exchange=name)) == (404, "exchange_not_found")
    assert outcome(publish(api, "", vhost=name)) == (404, "vhost_not_found")
    assert outcome(get(api, name)) == (404, "queue_not_found")
    assert api.status("DELETE", "queues", "/", name, "contents") == 404


def test_permissions_are_those_of_the_caller(api, vhost, make_user):
    api.put("queues", vhost, "q")
    user = make_user("management", vhost, configure="", write="", read="")
    refused = f"in vhost '{vhost}' refused for user '{user.name}'"
    assert outcome(publish(user.api, "q", vhost=vhost)) == (
        400, f"403 ACCESS_REFUSED - write access to exchange 'amq.default' {refused}")
    assert outcome(get(user.api, "q", vhost=vhost)) == (
        401, f"ACCESS_REFUSED - read access to queue 'q' {refused}")
    for target in (path("queues", vhost, "q", "contents"),
                   path("queues", vhost, "q", **{"if-empty": True})):
        assert outcome(user.api.request("DELETE", target)) == (401, "Access refused.")
    for stranger in (make_user("monitoring"), make_user("administrator")):
        assert publish(stranger.api, "q", vhost=vhost).status == 401
        assert get(stranger.api, "q", vhost=vhost).status == 401
        assert stranger.api.status("GET", "aliveness-test", vhost) == 401
    assert user.api.get("aliveness-test", vhost) == {"status": "ok"}


def test_exclusive_queue_is_left_alone(api, channel):
    queue = channel.declare_queue(exclusive=True)
    for reply in (get(api, queue), api.request("DELETE", path("queues", "/", queue, "contents"))):
        assert reply.status == 400 and "cannot obtain exclusive access" in reply.reason


def test_purge_leaves_unacknowledged_messages(api, channel, queue):
    channel.fill(queue, "abc")
    held = channel.get(queue)
    assert api.status("DELETE", "queues", "/", queue, "contents") == 204
    channel.reject(held, requeue=True)
    channel.wait_for_count(queue, 1)


def test_conditional_deletion_spares_a_queue_that_is_in_use(api, channel, queue):
    def delete(condition):
        return api.request("DELETE", path("queues", "/", queue, **{condition: True}))

    channel.fill(queue, "a")
    assert outcome(delete("if-empty")) == (400, f"queue '{queue}' in vhost '/' not empty")
    channel.consume(queue, no_ack=True)
    channel.deliveries(1)
    assert outcome(delete("if-unused")) == (400, f"queue '{queue}' in vhost '/' in use")
    assert delete("if-empty").status == 204
    channel.expect("basic.cancel")


@pytest.mark.warren_only(reason="RabbitMQ answers some with 500, or with an Erlang term")
@pytest.mark.parametrize("send, members, cause", [
    (publish, {"payload": 1}, "payload"),
    (publish, {"payload_encoding": "hex"}, "payload_encoding"),
    (publish, {"payload_encoding": "base64", "payload": "a!b="}, "base64"),
    (publish, {"payload_encoding": "base64", "payload": "YWJj-WJj"}, "base64"),
    (publish, {"payload_encoding": "base64", "payload": "YWJjY"}, "base64"),
    (publish, {"routing_key": None}, "routing_key"),
    (publish, {"routing_key": "k" * 256}, "routing_key"),
    (publish, {"properties": "none"}, "properties"),
    (publish, {"properties": {"priority": 256}}, "priority"),
    (publish, {"properties": {"timestamp": "now"}}, "timestamp"),
    (publish, {"properties": {"message_id": 3}}, "message_id"),
    (publish, {"properties": {"type": "t" * 256}}, "type"),
    (publish, {"properties": {"headers": "none"}}, "headers"),
    (publish, {"properties": {"headers": {"large": "h" * 131_050}}}, "properties"),
    (get, {"count": "many"}, "count"),
    (get, {"count": -1}, "count"),
    (get, {"truncate": -1}, "truncate"),
    (get, {"ackmode": "keep"}, "ackmode"),
    (get, {"encoding": "hex"}, "encoding"),
])
def test_bad_request_names_its_cause(api, channel, queue, send, members, cause):
    channel.fill(queue, "a")
    reply = send(api, queue, **members)
    assert reply.status == 400 and cause in reply.reason
    assert channel.count(queue) == 1


@pytest.mark.warren_only(reason="RabbitMQ holds whatever is asked for in memory")
def test_get_stops_at_its_size_limit_and_loses_nothing(api, channel, queue):
    channel.fill(queue, [text.ljust(MIB) for text in numbered(20)])
    got = [message["payload"].strip() for message in get(api, queue, count=20).json]
    assert 10 < len(got) < 20
    assert got + [body.strip() for body in channel.drain(queue)] == numbered(20)


@pytest.mark.warren_only(reason="RabbitMQ never answers a publish during an alarm")
def test_alarm_refuses_publishes_and_nothing_else(start_broker, open_api, connect):
    broker = start_broker({"vm_memory_high_watermark.absolute": 100_000})
    api, publisher = open_api(broker), connect(broker.endpoint)
    wait_for(api, "nodes", expected=[{"mem_alarm": True}])
    api.put("queues", "/", "q")
    assert outcome(publish(api, "q")) == (503, "publishing is blocked: low on memory")
    assert get(api, "q").json == []
    assert api.post("node", "ping").json["round_trip_us"] > 0

    wait_for(api, "connections", expected=[{"state": "blocking"}])
    publisher.channel().publish("q")
    wait_for(api, "connections", expected=[{"state": "blocked"}])


@pytest.mark.warren_only(reason="warren's own route")
def test_ping_times_a_round_trip_and_leaves_no_trace(api, vhost, connect_to):
    connection = connect_to(vhost)
    assert 0 < api.post("node", "ping", vhost=vhost).json["round_trip_us"] < 5_000_000
    assert 0 < api.post("node", "ping").json["round_trip_us"] < 5_000_000
    wait_for(api, "queues", vhost, expected=[])
    assert [row["name"] for row in api.get("vhosts", vhost, "connections")] == [
        connection_name(connection)]
