"""Every route of the HTTP API, tried under every role, with and without permissions in the vhost.

Each request is a valid one about things that exist, so it must succeed or be refused with 401.
"""

import contextlib
import dataclasses
import re
import uuid
from typing import Any, NamedTuple
from urllib.parse import quote

import pytest

from support.api import Api
from support.brokers import REPOSITORY
from support.client import Connection
from support.waiting import wait_until

TAGS = ["", "management", "policymaker", "monitoring", "administrator"]
STRANGER = (None, False)  # gives no credentials


def callers(*tags, permitted=(False, True)):
    return {(tag, has_permissions) for tag in tags for has_permissions in permitted}


ADMINISTRATOR = callers("administrator")
MONITORING = callers("monitoring") | ADMINISTRATOR
POLICYMAKER = callers("policymaker") | ADMINISTRATOR
MANAGEMENT = callers(*TAGS[1:])
ANYONE = callers(*TAGS) | {STRANGER}
PERMITTED = callers(*TAGS[1:], permitted=[True])
VHOST = PERMITTED | ADMINISTRATOR
VHOST_POLICYMAKER = VHOST & POLICYMAKER
OPERATOR: set[Any] = set()

ALL = {"configure": ".*", "write": ".*", "read": ".*"}
POLICY = {"pattern": "^none", "definition": {"max-length": 1}}
QUEUE = {"durable": True, "auto_delete": False, "arguments": {}}
EXCHANGE = {**QUEUE, "type": "direct"}


class Route(NamedTuple):
    method: str
    path: str
    allowed: set[Any]
    body: Any
    is_warrens: bool
    is_harmless: bool  # if not, only those who must be refused try it


def routes(methods, allowed, *paths, body=None, is_warrens=False, is_harmless=True):
    return [Route(method, path if path.startswith("/") else f"/api/{path}".rstrip("/"), allowed,
                  None if method in ("GET", "DELETE") else body or {}, is_warrens, is_harmless)
            for method in methods.split() for path in paths]


def checks(*names):
    return [f"health/checks/{name}" for name in names]


BETWEEN = ["bindings/{vhost}/e/{source}/q/{queue}", "bindings/{vhost}/e/{source}/e/{exchange}"]
SHOVEL = "shovels/vhost/{vhost}/{shovel}"
LEADERS = "quorum-queues-without-elected-leaders"

ROUTES = [
    *routes("GET", ANYONE, "version", "auth", *checks(
        "is-in-service", "ready-to-serve-clients", "below-node-connection-limit",
        "reached-target-cluster-size")),
    *routes("GET", MANAGEMENT, "overview", "whoami", "cluster-name", "extensions", "feature-flags",
            "deprecated-features", "deprecated-features/used", "vhosts", "vhost-limits",
            "user-limits", "user-limits/{user}", "policies", "operator-policies", "exchanges",
            "queues", "queues/detailed", "bindings", "connections", "channels", "consumers",
            "consumers/{vhost}", "healthchecks/node", "healthchecks/node/{node}", *checks(
                "alarms", "local-alarms", "certificate-expiration/{within}/{unit}",
                "port-listener/{port}", "protocol-listener/{protocol}", "virtual-hosts",
                "metadata-store/initialized", "metadata-store/initialized/with-data",
                "node-is-quorum-critical", f"{LEADERS}/all-vhosts", LEADERS + "/vhost/{vhost}")),

    *routes("GET", VHOST, "exchanges/{vhost}", "exchanges/{vhost}/{exchange}", "queues/{vhost}",
            "queues/{vhost}/{queue}", "bindings/{vhost}", "queues/{vhost}/{queue}/bindings",
            "exchanges/{vhost}/{source}/bindings/source",
            "exchanges/{vhost}/{exchange}/bindings/destination",
            *BETWEEN, *(path + "/{key}" for path in BETWEEN), "policies/{vhost}",
            "operator-policies/{vhost}", "vhosts/{vhost}/connections", "vhosts/{vhost}/channels"),
    *routes("GET", VHOST | MONITORING, "vhost-limits/{vhost}"),

    *routes("PUT DELETE", PERMITTED, "exchanges/{vhost}/{exchange}", body=EXCHANGE),
    *routes("PUT DELETE", PERMITTED, "queues/{vhost}/{queue}", body=QUEUE),
    *routes("POST", PERMITTED, *BETWEEN, body={"routing_key": "k"}),
    *routes("DELETE", PERMITTED, *(path + "/{key}" for path in BETWEEN),
            "queues/{vhost}/{queue}/contents"),
    *routes("POST", PERMITTED, "exchanges/{vhost}/{exchange}/publish", body={
        "properties": {}, "routing_key": "", "payload": "", "payload_encoding": "string"}),
    *routes("POST", PERMITTED, "queues/{vhost}/{queue}/get",
            body={"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}),

    *routes("GET", POLICYMAKER, "parameters", "parameters/{component}", "global-parameters"),
    *routes("GET PUT DELETE", POLICYMAKER, "global-parameters/{name}", body={"value": 1}),
    *routes("GET PUT DELETE", VHOST_POLICYMAKER, "policies/{vhost}/{name}", body=POLICY),
    *routes("GET", VHOST_POLICYMAKER, "parameters/{component}/{vhost}",
            "parameters/{component}/{vhost}/{name}"),

    *routes("GET", MONITORING, "nodes", "nodes/{node}", "nodes/{node}/memory",
            "nodes/{node}/memory/relative", "connections/{connection}",
            "connections/{connection}/channels", "connections/username/{client}",
            "channels/{channel}"),

    *routes("DELETE", ADMINISTRATOR, "connections/{connection}", "connections/username/{client}"),
    *routes("GET", ADMINISTRATOR, "users", "users/without-permissions", "permissions",
            "topic-permissions", "users/{user}/permissions", "users/{user}/topic-permissions",
            "vhosts/{vhost}/permissions", "vhosts/{vhost}/topic-permissions",
            "auth/hash_password/{name}"),
    *routes("GET PUT DELETE", ADMINISTRATOR, "vhosts/{spare}"),
    *routes("POST DELETE", ADMINISTRATOR, "vhosts/{vhost}/deletion/protection"),
    *routes("POST", ADMINISTRATOR, "vhosts/{vhost}/start/{node}", "rebalance/queues"),
    *routes("GET PUT DELETE", ADMINISTRATOR, "users/{user}", body={"tags": "", "password": "p"}),
    *routes("POST", ADMINISTRATOR, "users/bulk-delete", body={"users": []}),
    *routes("GET PUT DELETE", ADMINISTRATOR, "permissions/{vhost}/{user}",
            "topic-permissions/{vhost}/{user}", body={**ALL, "exchange": "x"}),
    *routes("GET DELETE", ADMINISTRATOR, "topic-permissions/{vhost}/{user}/{exchange}"),
    *routes("PUT DELETE", ADMINISTRATOR, "vhost-limits/{vhost}/{limit}",
            "user-limits/{user}/{limit}", body={"value": 99}),
    *routes("GET PUT DELETE", ADMINISTRATOR, "operator-policies/{vhost}/{name}", body=POLICY),
    *routes("GET POST", ADMINISTRATOR, "definitions", "definitions/{vhost}", "all-configuration"),
    *routes("PUT", ADMINISTRATOR, "feature-flags/{flag}/enable"),
    *routes("PUT", ADMINISTRATOR, "cluster-name", body={"name": "n"}, is_harmless=False),
    *routes("DELETE", ADMINISTRATOR, "reset", "reset/{node}", is_harmless=False),

    # RabbitMQ lacks these, or does something else.
    *routes("GET", MANAGEMENT, "", is_warrens=True),
    *routes("GET", PERMITTED, "aliveness-test/{vhost}", is_warrens=True),
    *routes("POST", PERMITTED, "node/ping", body={"vhost": "{vhost}"}, is_warrens=True),
    *routes("PUT DELETE", VHOST_POLICYMAKER, "parameters/{policy}/{vhost}/{name}",
            body={"value": POLICY}, is_warrens=True),
    *routes("GET", MANAGEMENT, *checks("node-is-mirror-sync-critical"), is_warrens=True),
    *routes("GET", MONITORING, "cluster", is_warrens=True),
    *routes("POST", ADMINISTRATOR, "cluster/rebalance", is_warrens=True),
    *routes("POST", ADMINISTRATOR, "queues/{vhost}/{queue}/actions", body={"action": "sync"},
            is_warrens=True),
    *routes("DELETE", ADMINISTRATOR, "cluster/nodes/{node}", is_warrens=True, is_harmless=False),
    *routes("PUT", OPERATOR, "node/type", is_warrens=True),
    *routes("POST", OPERATOR, "node/join", "cluster/reseed", is_warrens=True),
    *routes("GET", MONITORING, "/metrics", "/metrics/per-object", "/metrics/detailed",
            is_warrens=True),
    *routes("PATCH", ADMINISTRATOR, "vhosts/{spare}", "users/{user}", is_warrens=True),
    *routes("GET", ADMINISTRATOR, "node", "node/environment", "node/log", is_warrens=True),
    *routes("POST", ADMINISTRATOR, "auth/hash_password", body={"password": "p"}, is_warrens=True),
    *routes("PUT", ADMINISTRATOR, "node/memory-watermark", "node/disk-free-limit", "node/log-level",
            is_warrens=True, is_harmless=False),
    *routes("POST", ADMINISTRATOR, "node/authenticate", "node/rotate-logs", "node/drain",
            "node/revive", "node/suspend-listeners", "node/resume-listeners",
            is_warrens=True, is_harmless=False),
    *routes("GET", MONITORING, "shovels", "shovels/{vhost}", SHOVEL, "federation-links",
            "federation-links/{vhost}", "federation-links/state/down",
            "federation-links/{vhost}/state/down", is_warrens=True),
    *routes("DELETE", VHOST_POLICYMAKER, SHOVEL, SHOVEL + "/restart",
            "federation-links/vhost/{vhost}/{link}/{node}/restart", is_warrens=True),
    *routes("POST", VHOST_POLICYMAKER, SHOVEL + "/finish", is_warrens=True, is_harmless=False),
    *routes("POST", ADMINISTRATOR, "node/check-definitions", is_warrens=True),
    *routes("GET", OPERATOR, "node/vitals", is_warrens=True),
    *routes("PUT", OPERATOR, "node/agent", is_warrens=True),
    *routes("POST", ANYONE, "session", body={"username": "guest", "password": "guest"},
            is_warrens=True),
    *routes("DELETE", ANYONE, "session", is_warrens=True),
    *routes("GET", MONITORING, "channels/{channel}/consumers/{tag}", is_warrens=True),
    *routes("GET", MONITORING, "appliance", is_warrens=True),
    *routes("GET", MANAGEMENT, "troubled-queues", is_warrens=True),
    *routes("GET", VHOST, "troubled-queues/{vhost}", is_warrens=True),
    *routes("POST", VHOST, "exchanges/{vhost}/{exchange}/route", body={"routing_key": "k"},
            is_warrens=True),
    *routes("POST", VHOST_POLICYMAKER, "policy-matches/{vhost}", body=POLICY, is_warrens=True),
    *routes("POST", PERMITTED, "queues/{vhost}/{queue}/move", "queues/{vhost}/{queue}/send-back",
            body={"destination": "other", "destinations": []}, is_warrens=True),
    *routes("POST", OPERATOR, "node/stop", "node/stop-app", "node/start-app", "node/reset",
            "node/force-reset",
            is_warrens=True),
]


class Stage:
    """The callers, and the things that the routes name."""

    def __init__(self, broker, cleanup):
        self.broker, self.cleanup = broker, cleanup
        self.admin = cleanup.enter_context(Api(broker.management_url))
        prefix = uuid.uuid4().hex[:12]
        self.words = {
            **{word: f"{prefix}-{word}" for word in ("vhost", "spare", "user", "client", "name")},
            "queue": "q", "exchange": "x", "source": "amq.direct", "key": "k", "policy": "policy",
            "component": "operator_policy", "limit": "max-connections", "flag": "quorum_queue",
            "within": "1", "unit": "days", "port": str(broker.port), "protocol": "amqp",
            "node": self.admin.get("overview")["node"]}
        self.restore()
        self.clients = {STRANGER: cleanup.enter_context(Api(broker.management_url, None))}
        for tag, has_permissions in callers(*TAGS):
            user = self.add_user(f"{prefix}-{tag}-{has_permissions}", tag, has_permissions)
            self.clients[tag, has_permissions] = cleanup.enter_context(
                Api(broker.management_url, user, "secret"))
        self.add_user(self.words["client"], "", True)

    def add_user(self, name, tags, has_permissions):
        self.admin.put("users", name, password="secret", tags=tags)
        self.cleanup.callback(self.admin.delete, "users", name)
        if has_permissions:
            self.admin.put("permissions", self.words["vhost"], name, **ALL)
        return name

    def restore(self):
        vhost, user, name = (self.words[word] for word in ("vhost", "user", "name"))
        here = {"vhost": vhost}
        self.admin.post(
            "definitions", vhosts=[{"name": vhost}, {"name": self.words["spare"]}],
            users=[{"name": user, "password": "secret", "tags": ""}],
            permissions=[{**here, "user": user, **ALL}],
            topic_permissions=[{**here, "user": user, "exchange": "x", "write": "", "read": ""}],
            global_parameters=[{"name": name, "value": 1}],
            policies=[{**here, "name": name, **POLICY}],
            parameters=[{**here, "component": "operator_policy", "name": name,
                         "value": {**POLICY, "priority": 0, "apply-to": "queues"}}],
            queues=[{**here, "name": queue, **QUEUE} for queue in ("q", "other")],
            exchanges=[{**here, "name": "x", **EXCHANGE}],
            bindings=[{**here, "source": "amq.direct", "destination": destination,
                       "destination_type": kind, "routing_key": "k", "arguments": {}}
                      for destination, kind in (("q", "queue"), ("x", "exchange"))])

    def clear(self):
        self.admin.delete("vhosts", self.words["vhost"], "deletion", "protection")
        for kind, word in (("vhosts", "vhost"), ("vhosts", "spare"), ("users", "user"),
                           ("global-parameters", "name")):
            self.admin.delete(kind, self.words[word])

    def connect(self):
        """Opens a connection that is none of the callers'."""
        connection = self.cleanup.enter_context(Connection(dataclasses.replace(
            self.broker.endpoint, vhost=self.words["vhost"], user=self.words["client"],
            password="secret")))
        channel = connection.handshake().channel()
        channel.consume(channel.declare_queue("", exclusive=True), consumer_tag="t")
        ends = connection.socket.getsockname() + connection.socket.getpeername()
        name = "%s:%d -> %s:%d" % ends
        self.words.update(connection=name, channel=f"{name} (1)", tag="t")
        wait_until(lambda: self.admin.status("GET", "channels", f"{name} (1)") == 200, "a channel")

    def link(self):
        """Starts a shovel and a federation link, which fail for want of a vhost."""
        vhost, uri = self.words["vhost"], "amqp:///absent"
        self.admin.put("parameters", "shovel", vhost, "s",
                       value={"src-uri": uri, "src-queue": "q", "dest-uri": uri})
        self.admin.put("parameters", "federation-upstream", vhost, "u", value={"uri": uri})
        self.admin.put("policies", vhost, "links", pattern="^amq.match$",
                       definition={"federation-upstream": "u"})
        links = wait_until(lambda: self.admin.get("federation-links", vhost), "a link")
        self.words.update(shovel="s", link=links[0]["id"])

    def status(self, caller, route):
        target = route.path.format(**{word: quote(value, safe="")
                                      for word, value in self.words.items()})
        body = route.body and {key: self.words["vhost"] if value == "{vhost}" else value
                               for key, value in route.body.items()}
        return self.clients[caller].request(route.method, target, body).status


@pytest.fixture(scope="module")
def stage(request):
    if request.config.getoption("url"):
        pytest.skip("needs the management URL of a broker that the tests started")
    with contextlib.ExitStack() as cleanup:
        made = Stage(request.getfixturevalue("shared_broker"), cleanup)
        yield made
        made.clear()


def as_parameter(route):
    marks = [pytest.mark.warren_only(reason="warren's own")] if route.is_warrens else []
    return pytest.param(route, id=f"{route.method} {route.path}", marks=marks)


@pytest.mark.parametrize("route", [as_parameter(route) for route in ROUTES])
def test_route_admits_exactly_its_roles(stage, route):
    names_connection = re.search("{(connection|channel|client)}", route.path)
    put_back = stage.connect if names_connection else stage.restore
    if re.search("{(shovel|link)}", route.path):
        put_back = stage.link
    put_back()
    refused = ANYONE - route.allowed
    statuses = {caller: stage.status(caller, route) for caller in refused}
    assert statuses == dict.fromkeys(refused, 401)

    for caller in route.allowed if route.is_harmless else []:
        assert 200 <= stage.status(caller, route) < 300, caller
        if route.method == "DELETE":
            put_back()


def outline(method, path):
    return method, re.sub("{[^}]*}", "*", path)


@pytest.mark.warren_only(reason="RabbitMQ does not list its routes")
def test_table_above_has_every_route(api):
    assert sorted(outline(route.method, route.path) for route in ROUTES) == sorted(
        outline(route["method"], route["path"]) for route in api.get())


@pytest.mark.warren_only(reason="RabbitMQ does not list its routes")
def test_manual_gives_every_route_with_its_rule(api):
    manual = (REPOSITORY / "docs" / "http-api.md").read_text()
    rows = re.findall(r"^\| (`/.*`) \| ([A-Z, ]+) \| ([a-z-]+) \|", manual, re.MULTILINE)
    assert {(method, path, rule) for paths, methods, rule in rows for method in methods.split(", ")
            for path in re.findall("`([^`]*)`", paths)} == {
        (route["method"], route["path"], route["access"]) for route in api.get()}
