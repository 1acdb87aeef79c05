"""amq.rabbitmq.event and amq.rabbitmq.log, where the broker tells what it does."""

import dataclasses
import json
import time

import pytest

from support.client import channel_error, login_refused
from support.waiting import wait_until

EVENT, LOG = "amq.rabbitmq.event", "amq.rabbitmq.log"
ACTOR = "user_who_performed_action"


class Listener:
    """Everything that an exchange publishes from now on."""

    def __init__(self, channel, exchange, key="#"):
        self.channel = channel
        queue = channel.declare_queue(exclusive=True)
        channel.bind(queue, exchange, key)
        channel.consume(queue, no_ack=True)
        self.seen = []

    def find(self, accepts):
        """Takes the oldest message that is accepted, waiting for it if need be."""
        for message in self.seen:
            if accepts(message):
                self.seen.remove(message)
                return message
        while not accepts(message := self.channel.receive("basic.deliver")):
            self.seen.append(message)
        return message

    def expect(self, key, /, **headers):
        """Takes an event with this key and at least these headers."""
        try:
            return self.find(lambda event: event.routing_key == key
                             and headers.items() <= event.headers.items())
        except TimeoutError:
            others = [event.headers for event in self.seen if event.routing_key == key]
            raise AssertionError(f"no {key} with {headers} among {others}") from None


@pytest.fixture
def events(connect):
    return Listener(connect().channel(), EVENT)


def name_of(connection):
    return "{}:{} -> {}:{}".format(*connection.socket.getsockname(),
                                   *connection.socket.getpeername())


def test_event_is_an_empty_persistent_message_with_the_time(events, channel, name):
    channel.declare_queue(name)
    event = events.expect("queue.created", name=name)
    assert (event.exchange, event.body, event.properties["delivery_mode"]) == (EVENT, b"", 2)
    assert event.properties["timestamp"] == event.headers["timestamp_in_ms"] // 1000
    assert abs(event.properties["timestamp"] - time.time()) < 60


def test_queues_exchanges_and_bindings(events, connect_to, make_user, vhost):
    user = make_user("", vhost)
    channel = connect_to(vhost, user).channel()
    by_user = {"vhost": vhost, ACTOR: user.name}
    binding = {"source_name": "x", "source_kind": "exchange", "destination_name": "q",
               "destination_kind": "queue", "routing_key": "k"}
    for _ in range(2):
        channel.declare_durable("q")
        channel.declare_exchange("x", "topic", internal=True)
        channel.bind("q", "x", "k")
    events.expect("queue.created", name="q", durable=True, auto_delete=False, exclusive=False,
                  **by_user)
    events.expect("exchange.created", name="x", type="topic", durable=False, auto_delete=False,
                  internal=True, **by_user)
    events.expect("binding.created", **binding, **by_user)

    channel.call("exchange.bind", destination="x", source="amq.direct")
    events.expect("binding.created", destination_name="x", destination_kind="exchange", **by_user)
    channel.call("queue.delete", queue="q")
    channel.call("exchange.delete", exchange="x")
    events.expect("binding.deleted", vhost=vhost, **binding)
    events.expect("queue.deleted", name="q", **by_user)
    events.expect("exchange.deleted", name="x", **by_user)
    assert not [event for event in events.seen
                if event.routing_key == "queue.created" and event.headers["vhost"] == vhost]


def test_queue_that_goes_by_itself(events, channel, name):
    channel.declare_durable(name, expires=50)
    events.expect("queue.deleted", name=name, **{ACTOR: "rmq-internal"})


@pytest.mark.parametrize("ending", ["orderly", pytest.param(
    "abrupt", marks=pytest.mark.warren_only(reason="RabbitMQ does not report the consumer"))])
def test_connections_channels_and_consumers(events, connect_to, make_user, vhost, ending):
    user = make_user("", vhost)
    connection = connect_to(vhost, user)
    name, port = name_of(connection), connection.socket.getsockname()[1]
    channel = connection.channel(5)
    channel.call("basic.qos", prefetch_count=7)
    channel.consume(channel.declare_queue("q"), consumer_tag="t", exclusive=True)

    events.expect("user.authentication.success", name=user.name, connection_name=name,
                  auth_mechanism="PLAIN", peer_port=port, ssl=False)
    opened = events.expect("connection.created", name=name, user=user.name, vhost=vhost,
                           peer_port=port, port=connection.endpoint.port, timeout=0,
                           frame_max=connection.frame_max).headers
    channel_id = events.expect("channel.created", name=f"{name} (5)", number=5, user=user.name,
                               vhost=vhost, connection=opened["pid"]).headers["pid"]
    consumer = {"consumer_tag": "t", "queue": "q", "vhost": vhost, "channel": channel_id}
    events.expect("consumer.created", ack_required=True, exclusive=True, prefetch_count=7,
                  **consumer)

    if ending == "orderly":
        channel.call("basic.cancel", consumer_tag="t")
        channel.close()
        connection.close()
    connection.drop()
    events.expect("consumer.deleted", **consumer)
    events.expect("channel.closed", pid=channel_id)
    events.expect("connection.closed", name=name, pid=opened["pid"], node=opened["node"])


def test_refused_login(events, connect_to, make_user):
    user = make_user()
    with login_refused():
        connect_to("/", dataclasses.replace(user, password="secret-guess"))
    event = events.expect("user.authentication.failure", name=user.name, auth_mechanism="PLAIN")
    assert b"secret-guess" not in event.encoded_properties


def test_vhosts_users_and_permissions(events, api, shared_broker, name):
    by_guest = {ACTOR: "guest"}
    patterns = {"write": "^w", "read": "^r"}
    api.put("vhosts", name, description="first")
    events.expect("vhost.created", name=name, description="first", tracing=False, **by_guest)
    api.put("vhosts", name, description="second")
    events.expect("vhost.updated", name=name, description="second", **by_guest)

    api.put("users", name, password="secret-first", tags="monitoring")
    hashed = api.get("users", name)["password_hash"]
    told = [events.expect("user.created", name=name, **by_guest),
            events.expect("user.tags.set", name=name, tags=["monitoring"], **by_guest)]
    api.put("users", name, password="secret-second", tags="management")
    told += [events.expect("user.password.changed", name=name, **by_guest),
             events.expect("user.tags.set", name=name, tags=["management"])]
    api.put("users", name, password_hash="", tags="management")
    if shared_broker.name == "warren":  # RabbitMQ tells of this only when rabbitmqctl does it
        events.expect("user.password.cleared", name=name)

    api.put("permissions", name, name, configure="^c", **patterns)
    api.put("topic-permissions", name, name, exchange="x", **patterns)
    api.delete("topic-permissions", name, name)
    api.delete("permissions", name, name)
    whose = {"user": name, "vhost": name, **by_guest}
    events.expect("permission.created", configure="^c", **patterns, **whose)
    events.expect("topic.permission.created", exchange="x", **patterns, **whose)
    events.expect("topic.permission.deleted", **whose)
    events.expect("permission.deleted", **whose)

    api.delete("users", name)
    api.delete("vhosts", name)
    told += [events.expect("user.deleted", name=name, **by_guest)]
    events.expect("vhost.deleted", name=name, **by_guest)
    for event in told + events.seen:
        for secret in ["secret-", hashed, "password_hash"]:
            assert secret.encode() not in event.encoded_properties


def test_policies_parameters_and_limits(events, api, vhost, make_user, name):
    here = {"vhost": vhost, ACTOR: "guest"}
    policy = {"pattern": "^q", "priority": 2, "apply-to": "queues", "definition": {"max-length": 3}}
    api.put("queues", vhost, "q", durable=True)
    for kind, cleared in [("policies", "policy.cleared"),
                          ("operator-policies", "operator.policy.cleared")]:
        api.put(kind, vhost, kind, body=policy)
        events.expect("policy.set", name=kind, **policy, **here)
        events.expect("queue.policy.updated", name="q", vhost=vhost, **policy)
        api.delete(kind, vhost, kind)
        events.expect(cleared, name=kind, **here)
        events.expect("queue.policy.cleared", name="q", vhost=vhost)

    api.put("global-parameters", name, value=1)
    api.delete("global-parameters", name)
    events.expect("parameter.set", name=name, component="global")
    events.expect("parameter.cleared", name=name, component="global")

    api.put("vhost-limits", vhost, "max-queues", value=10)
    events.expect("parameter.set", name="limits", component="vhost-limits", **here)
    events.expect("vhost.limits.set", **{"max-queues": 10}, **here)
    api.delete("parameters", "vhost-limits", vhost, "limits")
    events.expect("vhost.limits.cleared", **here)

    user = make_user().name
    api.put("user-limits", user, "max-channels", value=10)
    events.expect("user.limits.set", username=user, **{"max-channels": 10})
    api.delete("user-limits", user, "max-channels")
    events.expect("user.limits.cleared", username=user)


@pytest.mark.warren_only(reason="RabbitMQ publishes the value")
def test_value_of_a_parameter_is_kept_back(events, api, name):
    api.put("global-parameters", name, value="amqp://user:secret@localhost")
    event = events.expect("parameter.set", name=name)
    api.delete("global-parameters", name)
    assert b"secret" not in event.encoded_properties


@pytest.mark.parametrize("exchange", [EVENT, LOG])
def test_clients_cannot_forge_announcements(channel, exchange):
    with channel_error("basic.publish", 403):
        channel.publish("user.created", exchange=exchange)
        channel.sync()


@pytest.mark.warren_only(reason="RabbitMQ lets anyone with read permission listen")
@pytest.mark.parametrize("exchange", [EVENT, LOG])
def test_only_monitoring_users_may_listen(api, connect_to, make_user, name, exchange):
    Listener(connect_to("/", make_user("monitoring", "/")).channel(), exchange)
    connection = connect_to("/", make_user("policymaker", "/"))
    with channel_error("queue.bind", 403):
        Listener(connection.channel(), exchange)
    with channel_error("exchange.bind", 403):
        connection.channel().call("exchange.bind", destination="amq.fanout", source=exchange)
    api.put("policies", "/", name, pattern=exchange, definition={"alternate-exchange": name})
    applied = api.get("exchanges", "/", exchange).get("policy")
    api.delete("policies", "/", name)
    assert not applied


@pytest.mark.warren_only(reason="RabbitMQ prints arguments as Erlang terms")
def test_arguments_are_a_table_unless_too_deep_or_large(events, channel, unique):
    deep = {}
    for _ in range(31):
        deep = {"a": deep}
    for arguments, told in [({"a": [1]}, {"a": [1]}), (deep, None), ({"a": "x" * 130_000}, None)]:
        name = channel.declare_exchange(unique(), arguments=arguments)
        assert events.expect("exchange.created", name=name).headers.get("arguments") == told


@pytest.mark.warren_only(reason="RabbitMQ reports only AMQP logins")
def test_only_refused_http_logins_are_told(events, open_api, make_user):
    user = make_user("management")
    user.api.get("whoami")
    assert open_api(user=user.name, password="wrong").status("GET", "whoami") == 401
    events.expect("user.authentication.failure", name=user.name, protocol="HTTP")
    assert not [event for event in events.seen if event.routing_key.endswith("success")
                and event.headers["name"] == user.name]


def test_events_are_in_the_default_vhost_only(connect_to, vhost):
    with channel_error("exchange.declare", 404):
        connect_to(vhost).channel().declare_exchange(EVENT, passive=True)


def test_log_lines_are_keyed_by_level(start_broker, connect, open_api):
    # Where RabbitMQ's variable names an output, that is the only one.
    broker = start_broker({"log.exchange": True, "log.console": True}, env={"RABBITMQ_LOGS": ""})
    everything, errors = (Listener(connect(broker.endpoint).channel(), LOG, key)
                          for key in ["#", "error"])
    newcomer = name_of(connect(broker.endpoint)).encode()
    with login_refused():
        connect(dataclasses.replace(broker.endpoint, user="stranger"))

    line = everything.find(lambda line: newcomer in line.body)
    assert (line.exchange, line.routing_key) == (LOG, "info")
    assert line.properties["content_type"] == "text/plain"
    assert line.headers == {"node": open_api(broker).get("overview")["node"]}
    assert abs(line.properties["timestamp"] - time.time()) < 60
    assert b"stranger" in errors.find(lambda line: True).body


@pytest.mark.warren_only(reason="RabbitMQ's JSON has other members")
def test_log_exchange_has_a_level_and_a_format_of_its_own(start_broker, connect):
    broker = start_broker({"log.exchange.level": "error", "log.exchange.formatter": "json"})
    log = Listener(connect(broker.endpoint).channel(), LOG)
    with login_refused():
        connect(dataclasses.replace(broker.endpoint, user='a"\nb'))
    line = log.find(lambda line: True)
    assert (line.routing_key, line.properties["content_type"]) == ("error", "application/json")
    assert "login refused for user 'a\"" in json.loads(line.body)["msg"]


@pytest.mark.warren_only(reason="RabbitMQ then has no such exchange")
def test_log_exchange_can_be_silenced(start_broker, connect):
    broker = start_broker({"log.exchange": False})
    channel = connect(broker.endpoint).channel()
    channel.bind(channel.declare_queue("log"), LOG, "#")
    with login_refused():
        connect(dataclasses.replace(broker.endpoint, user="stranger"))
    broker.wait_for_log("stranger")
    channel.sync()
    assert channel.count("log") == 0


def test_durable_queue_keeps_listening_after_a_restart(node):
    node.channel.bind(node.channel.declare_durable("audit"), EVENT, "exchange.created")
    node.channel.connection.close()
    channel = node.restart("stop")
    channel.declare_exchange("x")
    wait_until(lambda: channel.take("audit", no_ack=True).headers["name"] == "x", "the event")


@pytest.mark.warren_only(reason="RabbitMQ stops its plugins before it closes connections")
def test_connections_closed_by_a_stop_are_told(node):
    node.channel.bind(node.channel.declare_durable("audit"), EVENT, "connection.closed")
    name = name_of(node.channel.connection)
    assert node.restart("stop").take("audit").headers["name"] == name


@pytest.mark.warren_only(reason="RabbitMQ's thresholds cannot be set over HTTP")
@pytest.mark.parametrize("source, threshold, raising, clearing", [
    ("memory", "memory-watermark", 1, 2**50), ("disk", "disk-free-limit", 2**60, 1),
])
def test_alarms(start_broker, open_api, connect, source, threshold, raising, clearing):
    broker = start_broker()
    api, events = open_api(broker), Listener(connect(broker.endpoint).channel(), EVENT, "alarm.*")
    for amount, key in [(raising, "alarm.set"), (clearing, "alarm.cleared")]:
        api.put("node", threshold, absolute=amount)
        events.expect(key, source=source, node=api.get("overview")["node"])
    assert not events.seen


@pytest.mark.warren_only(reason="RabbitMQ declares the exchanges only as it starts")
def test_default_vhost_made_again_has_its_exchanges(start_broker, open_api, connect):
    broker = start_broker()
    api = open_api(broker)
    for user in ["first", "second"]:
        channel = connect(broker.endpoint).channel()
        events, log = Listener(channel, EVENT), Listener(channel.connection.channel(), LOG)
        with login_refused():
            connect(dataclasses.replace(broker.endpoint, user=user))
        events.expect("user.authentication.failure", name=user)
        log.find(lambda line: user.encode() in line.body)
        api.put("vhosts", "/", tracing=True)
        api.delete("vhosts", "/")
        api.put("vhosts", "/")
