"""What the API tells without changing anything: routes, a policy's matches, troubled queues."""

import pytest

from support.api import path
from support.client import x_arguments
from support.waiting import wait_until

pytestmark = pytest.mark.warren_only(reason="RabbitMQ has no such routes")


@pytest.fixture
def channel(connect_to, vhost):
    return connect_to(vhost).channel()


@pytest.fixture
def route(api, vhost):
    def preview(exchange, key, **headers):
        found = api.post("exchanges", vhost, exchange, "route", routing_key=key,
                         properties={"headers": headers}).json
        return {kind: sorted(names) for kind, names in found.items() if names}

    return preview


def test_route_follows_bindings_alternates_and_headers_and_publishes_nothing(channel, route):
    channel.declare_exchange("spare", "fanout")
    channel.declare_exchange("by-header", "headers")
    channel.declare_exchange("x", "topic", arguments={"alternate-exchange": "spare"})
    channel.call("exchange.bind", destination="by-header", source="x", routing_key="a.#")
    for queue in ["one", "red", "rest"]:
        channel.declare_queue(queue)
    channel.bind("one", "x", "*.b")
    channel.bind("red", "by-header", arguments={"colour": "red"})
    channel.bind("rest", "spare")

    assert route("x", "a.b") == {"queues": ["one"], "exchanges": ["by-header"]}
    assert route("x", "a.b", colour="red")["queues"] == ["one", "red"]
    assert route("x", "z") == {"queues": ["rest"], "exchanges": ["spare"]}
    assert route("x", "z", CC=["z.b"]) == {"queues": ["one"]}
    assert route("amq.default", "red") == {"queues": ["red"]}
    assert route("amq.direct", "red") == {}
    assert [channel.count(queue) for queue in ["one", "red", "rest"]] == [0, 0, 0]


def test_route_names_the_exchange_that_would_delay(channel, route):
    channel.declare_exchange("later", "x-delayed-message", arguments={"x-delayed-type": "fanout"})
    assert route("later", "", **{"x-delay": 100}) == {"delayed_by": ["later"]}


def test_route_refuses_what_a_publish_would(api, vhost):
    target = ["POST", "exchanges", vhost, "amq.topic", "route"]
    assert api.status(*target) == 400
    assert api.status(*target, routing_key="k" * 256) == 400
    assert api.status(*target, routing_key="k", properties={"headers": {"CC": 1}}) == 400
    assert api.status("POST", "exchanges", vhost, "absent", "route", routing_key="k") == 404


def test_policy_preview_is_what_the_policy_then_does(api, vhost, channel):
    for name in ["a1", "a2", "a3", "b"]:
        channel.declare_durable(name)
    channel.declare_durable("a-quorum", queue_type="quorum")
    channel.declare_exchange("a-exchange")
    for name, pattern, priority in [("high", "a1", 2), ("equal", "a2", 1), ("later", "a3", 1),
                                    ("it", "a3", 9)]:
        api.put("policies", vhost, name, pattern=pattern, priority=priority,
                definition={"max-length": 1})

    draft = {"name": "it", "pattern": r"^a(?!mq)", "priority": 1}

    def preview(**changes):
        return {row["name"]: row["outranked_by"]
                for row in api.post("policy-matches", vhost, body={**draft, **changes}).json}

    assert set(preview()) == {"a1", "a2", "a3", "a-quorum", "a-exchange"}
    assert preview(**{"apply-to": "exchanges"}) == {"a-exchange": None}
    assert preview(operator=True) == dict.fromkeys(["a1", "a2", "a3", "a-quorum"])

    classic_only = {"queue-mode": "lazy"}
    foretold = preview(definition=classic_only, **{"apply-to": "queues"})
    assert foretold == {"a1": "high", "a2": "equal", "a3": None}
    api.put("policies", vhost, "it", **draft, definition=classic_only)
    assert {row["name"]: row["policy"] for row in api.get("queues", vhost) if row["policy"]} == {
        name: winner or "it" for name, winner in foretold.items()}


@pytest.mark.parametrize("body, words", [
    ({}, "pattern"), ({"pattern": "("}, "pattern"), ({"pattern": "a", "priority": "x"}, "priority"),
    ({"pattern": "a", "apply-to": "x"}, "apply-to"),
    ({"pattern": "a", "definition": {"misspelt": 1}}, "misspelt")])
def test_policy_preview_names_what_is_wrong(api, vhost, body, words):
    reply = api.request("POST", path("policy-matches", vhost), body)
    assert reply.status == 400 and words in reply.reason


def test_queue_is_troubled_while_it_grows_with_no_consumer(start_broker, open_api, connect):
    broker = start_broker({"collect_statistics_interval": 100})
    api, channel = open_api(broker), connect(broker.endpoint).channel()
    channel.declare_queue("idle")
    channel.declare_queue("growing")
    channel.declare_queue("waiting-room", arguments=x_arguments(message_ttl=600_000))

    def troubles():
        for queue in ["waiting-room", "growing"]:
            channel.publish(queue)
        return {row["name"]: row["trouble"] for row in api.get("troubled-queues")}

    assert wait_until(troubles, "a trouble") == {"growing": "growing"}
    channel.call("basic.qos", prefetch_count=1)
    channel.consume("growing")
    assert troubles() == {}


def test_search_looks_in_the_fields_that_it_is_given(api, vhost, channel):
    channel.bind(channel.declare_queue("hay"), "amq.direct", "needle")
    channel.bind(channel.declare_queue("straw"), "amq.direct", "pin")
    page = api.get("bindings", vhost, page=1, name="NEEDLE", name_in="absent,source,routing_key")
    assert [row["destination"] for row in page["items"]] == ["hay"]


def test_names_of_dots_have_a_spelling_that_browsers_leave_alone(api, vhost, channel):
    for name, spelling in [(".", "Lg=="), ("..", "Li4=")]:
        channel.declare_queue(name)
        assert api.get("queues", vhost, f"Not UTF-8, base64 is: {spelling}")["name"] == name
