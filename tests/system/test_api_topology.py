"""The HTTP API's routes for exchanges, queues and bindings."""

from urllib.parse import quote, unquote, urljoin

import pytest

from support.api import path
from support.wire import Field


@pytest.fixture
def tenant(connect_to, vhost):
    """A channel in the test's vhost."""
    return connect_to(vhost).channel()


@pytest.fixture
def ends(api, vhost):
    """The exchanges x and y, and the queue q."""
    api.put("exchanges", vhost, "x", type="topic")
    api.put("exchanges", vhost, "y", type="fanout")
    api.put("queues", vhost, "q", durable=True)


def includes(document, expected):
    return {name: document.get(name) for name in expected} == expected


def test_exchange_is_declared_shown_and_deleted(api, vhost, tenant):
    settings = {"type": "topic", "durable": True, "auto_delete": False, "internal": True,
                "arguments": {"alternate-exchange": "other"}}
    assert api.status("PUT", "exchanges", vhost, "x", **settings) == 201
    assert api.status("PUT", "exchanges", vhost, "x", **settings) == 204
    assert includes(api.get("exchanges", vhost, "x"), {"name": "x", "vhost": vhost, **settings})
    tenant.declare_exchange("x", **settings)

    reply = api.request("PUT", path("exchanges", vhost, "x"), {**settings, "type": "direct"})
    assert (reply.status, reply.reason) == (400, (
        f"inequivalent arg 'type' for exchange 'x' in vhost '{vhost}': received 'direct' but "
        "current is 'topic'"))
    assert [api.status("DELETE", "exchanges", vhost, "x") for _ in range(2)] == [204, 404]


def test_built_in_exchanges_are_listed_and_cannot_be_changed(api, vhost):
    assert [exchange["name"] for exchange in api.get("exchanges", vhost)] == [
        "", "amq.direct", "amq.fanout", "amq.headers", "amq.match", "amq.rabbitmq.trace",
        "amq.topic"]
    assert api.get("exchanges", vhost, "amq.default")["name"] == ""
    assert api.status("PUT", "exchanges", vhost, "amq.new", type="direct") == 401
    assert api.status("DELETE", "exchanges", vhost, "amq.topic") == 401
    assert api.status("DELETE", "exchanges", vhost, "amq.default") == 401


def test_exchange_in_use_is_spared_on_request(api, vhost, ends):
    api.post("bindings", vhost, "e", "x", "q", "q")
    assert api.request("DELETE", path("exchanges", vhost, "x") + "?if-unused=true").status == 400
    assert api.request("DELETE", path("exchanges", vhost, "y") + "?if-unused=true").status == 204


def test_queue_is_declared_shown_and_deleted(api, vhost, tenant, queue_type):
    arguments = {"x-queue-type": queue_type, "x-message-ttl": 2**37,
                 "ours": {"list": [1, 0.1, "é", True, {"deep": -2**63}]}}
    assert api.status("PUT", "queues", vhost, "q", durable=True, arguments=arguments) == 201
    assert api.status("PUT", "queues", vhost, "q", durable="true", arguments=arguments) == 204
    shown = api.get("queues", vhost, "q")
    assert includes(shown, {"name": "q", "vhost": vhost, "type": queue_type, "durable": True,
                            "auto_delete": False, "exclusive": False, "arguments": arguments,
                            "state": "running"})
    assert shown.get("members") == ([shown["node"]] if queue_type == "quorum" else None)
    tenant.declare_queue("q", durable=True, arguments=arguments)
    assert api.status("PUT", "queues", vhost, "q", durable=True) == 400
    assert [api.status("DELETE", "queues", vhost, "q") for _ in range(2)] == [204, 404]


def test_queue_gets_its_vhost_s_default_type(api, make_vhost):
    vhost = make_vhost(default_queue_type="quorum")
    api.put("queues", vhost, "lasting", durable=True)
    api.put("queues", vhost, "passing", durable=False)
    assert [(queue["type"], queue["arguments"]) for queue in api.get("queues", vhost)] == [
        (kind, {"x-queue-type": kind}) for kind in ("quorum", "classic")]


def test_exclusive_queue_is_shown_but_left_to_its_owner(api, vhost, tenant):
    tenant.declare_queue("mine", exclusive=True)
    assert api.get("queues", vhost, "mine")["exclusive"] is True
    assert api.status("DELETE", "queues", vhost, "mine") == 400


@pytest.mark.parametrize("queue, body, status", [
    ("q" * 256, {}, 400),
    ("amq.q", {}, 401),
    ("q", {"arguments": {"x-max-length": "five"}}, 400),
    ("q", {"durable": 3}, 400),
    ("q", {"node": "nobody@localhost"}, 400),
])
def test_bad_queue_is_refused(api, vhost, queue, body, status):
    assert api.status("PUT", "queues", vhost, queue, **body) == status
    assert api.get("queues", vhost) == []


def test_changes_need_the_caller_s_amqp_permissions(api, vhost, ends, make_user):
    limited = make_user("management", vhost, configure="^mine", write="^mine", read="^x$").api
    assert limited.status("PUT", "queues", vhost, "mine", durable=True) == 201
    assert limited.status("PUT", "queues", vhost, "other", durable=True) == 401
    assert limited.status("DELETE", "queues", vhost, "q") == 401
    assert limited.status("DELETE", "exchanges", vhost, "x") == 401
    assert limited.status("POST", "bindings", vhost, "e", "x", "q", "mine") == 201
    assert limited.status("POST", "bindings", vhost, "e", "y", "q", "mine") == 401
    assert limited.status("POST", "bindings", vhost, "e", "x", "q", "q") == 401


@pytest.mark.parametrize("routing_key, key", [
    ("", "~"), ("a.b-c_d", "a.b-c_d"), ("a b/c~*#é", "a+b%2Fc%7E%2A%23%C3%A9"),
    ("%41+", "%2541%2B"),
])
@pytest.mark.parametrize("letter, destination, kind", [("q", "q", "queue"), ("e", "y", "exchange")])
def test_binding_is_found_by_its_location(api, vhost, ends, routing_key, key, letter, destination,
                                          kind):
    between = ("bindings", vhost, "e", "x", letter, destination)
    reply = api.post(*between, routing_key=routing_key)
    location = reply.headers["Location"]
    assert reply.status == 201 and unquote(location.rpartition("/")[2]) == key
    binding = {"source": "x", "vhost": vhost, "destination": destination, "arguments": {},
               "destination_type": kind, "routing_key": routing_key, "properties_key": key}
    assert api.get(*between) == [binding]
    target = urljoin(path(*between), location)
    assert api.request("GET", target).json == binding
    assert [api.request("DELETE", target).status for _ in range(2)] == [204, 404]


def test_binding_is_found_by_its_plain_routing_key(api, vhost, ends):
    api.post("bindings", vhost, "e", "x", "q", "q", routing_key="a.*.#")
    assert api.status("DELETE", "bindings", vhost, "e", "x", "q", "q", "a.*.#") == 204


def test_arguments_tell_bindings_apart(api, vhost, ends, tenant):
    between = ("bindings", vhost, "e", "amq.headers", "q", "q")
    first = api.post(*between, arguments={"a": 1, "b": "x"}).headers["Location"]
    tenant.bind("q", "amq.headers", arguments={"a": 2})
    keys = {row["arguments"]["a"]: row["properties_key"] for row in api.get(*between)}
    assert first == "q/" + quote(keys[1]) and keys[1] != keys[2]
    assert tenant.is_routable("", exchange="amq.headers", headers={"a": 1, "b": "x"})

    api.delete(*between, keys[2])
    assert [row["arguments"] for row in api.get(*between)] == [{"a": 1, "b": "x"}]


def test_bindings_are_listed_from_either_end(api, vhost, ends):
    for source, letter, destination in ("x", "q", "q"), ("x", "e", "y"), ("y", "q", "q"):
        api.post("bindings", vhost, "e", source, letter, destination, routing_key="k")

    def pairs(*where):
        return [(row["source"], row["destination"]) for row in api.get(*where)
                if row["vhost"] == vhost]

    assert pairs("bindings") == pairs("bindings", vhost) == [
        ("", "q"), ("x", "q"), ("x", "y"), ("y", "q")]
    assert pairs("queues", vhost, "q", "bindings") == [("", "q"), ("x", "q"), ("y", "q")]
    assert pairs("exchanges", vhost, "x", "bindings", "source") == [("x", "q"), ("x", "y")]
    assert pairs("exchanges", vhost, "y", "bindings", "destination") == [("x", "y")]
    assert pairs("exchanges", vhost, "amq.default", "bindings", "source") == [("", "q")]
    assert pairs("bindings", vhost, "e", "y", "q", "q") == [("y", "q")]
    assert api.get("bindings", vhost, "e", "amq.default", "q", "q", "q")["routing_key"] == "q"
    assert api.status("DELETE", "bindings", vhost, "e", "amq.default", "q", "q", "q") == 401


def test_binding_needs_both_ends(api, vhost, ends):
    reply = api.request("POST", path("bindings", vhost, "e", "x", "q", "none"), {})
    assert (reply.status, reply.reason) == (404, f"no queue 'none' in vhost '{vhost}'")
    assert api.status("POST", "bindings", vhost, "e", "none", "q", "q") == 404


@pytest.mark.warren_only(reason="RabbitMQ does not read its own spelling back")
def test_bytes_that_are_not_utf8_are_shown_and_read_back(api, vhost, tenant):
    raw, spelt = "a\udcffb", "Not UTF-8, base64 is: Yf9i"
    headers = {raw: raw, "nul\0": "a\0b", "look-alike": spelt}
    tenant.bind(tenant.declare_queue("q"), "amq.headers", arguments=headers)
    between = ("bindings", vhost, "e", "amq.headers", "q", "q")
    [binding] = api.get(*between)
    assert binding["arguments"][spelt] == spelt != binding["arguments"]["look-alike"]

    api.delete(*between, binding["properties_key"])
    api.post(*between, arguments=binding["arguments"])
    assert api.get(*between) == [binding]
    assert tenant.is_routable("", exchange="amq.headers", headers=headers)


@pytest.mark.warren_only(reason="RabbitMQ cannot show some of these")
def test_every_type_of_field_is_shown(api, vhost, tenant):
    fields = {"byte": (Field("b", -1), -1), "unsigned": (Field("i", 2**32 - 1), 2**32 - 1),
              "time": (Field("T", 1700000000), 1700000000), "float": (Field("f", 0.5), 0.5),
              "decimal": (Field("D", (2, 125)), 1.25), "bytes": (b"text", "text"),
              "void": (None, None), "third": (1 / 3, 1 / 3), "endless": (float("inf"), "Infinity")}
    tenant.declare_queue("q", arguments={name: sent for name, (sent, _) in fields.items()})
    assert api.get("queues", vhost, "q")["arguments"] == {
        "x-queue-type": "classic", **{name: shown for name, (_, shown) in fields.items()}}
