"""A tenant with every right that one vhost can give learns and changes nothing in a busy other one,
through the API, links, or the broker's own exchanges. Every name over there contains MARK."""

import base64
import dataclasses
import itertools
import re
from urllib.parse import quote

import pytest

from support.access import EVERYTHING
from support.brokers import LOOPBACK
from support.certificates import Authority
from support.client import CAPABILITIES, channel_error, dead_letters_to
from support.links import keys
from support.waiting import wait_until

pytestmark = pytest.mark.warren_only(reason="RabbitMQ does not list its routes, and shows more")

MARK = "theirs"
POLICY = {"pattern": "", "definition": {"max-length": 0}}
# One body for all: each route finds in it what it needs.
BODY = {**EVERYTHING, **POLICY, "value": POLICY, "durable": True, "type": "direct", "tags": "",
        "routing_key": f"{MARK}-queue", "properties": {}, "payload": "", "count": 9,
        "payload_encoding": "string", "ackmode": "ack_requeue_false", "encoding": "auto",
        "destination": f"{MARK}-queue"}


class Neighbour:
    """A vhost with one of everything, and a client that holds a message."""

    def __init__(self, site, user, dial):
        self.site, self.api, self.vhost, self.user = site, site.api, site.vhost, user
        self.queue, self.exchange, self.name = (f"{MARK}-{word}" for word in ("queue", "x", "name"))
        self.api.put("vhosts", self.vhost, description=self.name, tracing=True)
        self.api.put("permissions", self.vhost, user, **EVERYTHING)
        self.api.put("topic-permissions", self.vhost, user, exchange=self.name, write="", read="")
        self.api.put("user-limits", user, "max-channels", value=9)
        self.api.put("vhost-limits", self.vhost, "max-queues", value=9)
        for kind in "policies", "operator-policies":
            self.api.put(kind, self.vhost, self.name, pattern=self.name, definition={"expires": 1})
        nowhere = f"amqp:///{self.name}"
        site.shovel(self.name, src_uri=nowhere, src_queue=self.queue, dest_uri=nowhere)
        site.federate("^amq.match$", nowhere)
        self.link = wait_until(lambda: self.api.get("federation-links", self.vhost), "a link")[0]

        client = dial(dataclasses.replace(site.endpoint, user=user, password="secret"))
        client.start()
        client.open(client.log_in(client_properties={"capabilities": CAPABILITIES, MARK: MARK}))
        self.connection = "%s:%d -> %s:%d" % (*client.socket.getsockname(),
                                              *client.socket.getpeername())
        self.channel = client.channel()
        self.channel.declare_exchange(self.exchange, durable=True, arguments={MARK: 1})
        self.channel.bind(self.channel.declare_durable(self.queue), self.exchange, self.name)
        self.channel.publish_confirmed(self.queue, [MARK] * 3)
        self.channel.call("basic.qos", prefetch_count=1)
        self.channel.consume(self.queue, consumer_tag=self.name)
        self.channel.deliveries(1)

    def names(self, parameter):
        """What a route's parameter could be. One that is not known here gets every name."""
        known = {"vhost": [self.vhost], "queue": [self.queue], "user": [self.user],
                 "exchange": [self.exchange, "amq.default"], "source": [self.exchange],
                 "component": ["shovel", "policy"], "node": [self.link["node"]],
                 "id": [self.link["id"]], "connection": [self.connection],
                 "channel": [f"{self.connection} (1)"]}
        return known.get(parameter, [self.name, self.queue, self.user, self.vhost, self.connection,
                                     f"{self.connection} (1)"])

    def state(self):
        return (self.api.get("definitions", self.vhost), self.api.get("users", self.user),
                self.api.get("vhosts", self.vhost, columns="metadata,tracing"),
                self.api.get("vhosts", self.vhost, "permissions"),
                self.api.get("vhosts", self.vhost, "topic-permissions"),
                self.channel.inspect(self.queue).arguments)


@pytest.fixture
def neighbour(api, make_site, dial, name):
    user = f"{MARK}-{name}"
    api.put("users", user, password="secret", tags="management")
    made = Neighbour(make_site(vhost=f"{MARK}-vhost-{name}"), user, dial)
    before = made.state()
    yield made
    after = made.state()
    api.delete("users", user)
    assert after == before


@pytest.fixture
def tenant(make_user, here):
    return make_user("management,policymaker,impersonator", here.vhost)


def targets(route, neighbour, own_vhost):
    """Each path that fits the route, with the names that were put in it."""
    parameters = re.findall("{(.*?)}", route["path"])
    choices = [neighbour.names(each) + [own_vhost] * (each == "vhost") for each in parameters]
    for choice in itertools.product(*choices):
        names = dict(zip(parameters, choice))
        yield route["path"].format(**{key: quote(names[key], safe="") for key in names}), names


def log_in_to_console(client, user):
    """Returns the headers that the console's requests then have."""
    reply = client.post("session", username=user.name, password=user.password)
    return {"Cookie": reply.headers["Set-Cookie"].split(";")[0],
            "X-Warren-Session": reply.json["token"]}


@pytest.mark.parametrize("login", ["password", "console"])
def test_no_route_shows_or_changes_anything_of_theirs(
    api, open_api, here, neighbour, tenant, login
):
    client = tenant.api if login == "password" else open_api(user=None)
    headers = log_in_to_console(client, tenant) if login == "console" else {}
    # Reading comes first, before the tenant has made things of its own with their names.
    order = ["GET", "POST", "PUT", "PATCH", "DELETE"]
    leaks, deeds = [], set()
    for route in sorted(api.get(), key=lambda route: order.index(route["method"])):
        method = route["method"]
        body = None if method in ("GET", "DELETE") else {**BODY, "vhost": neighbour.vhost}
        for target, names in targets(route, neighbour, here.vhost):
            reply = client.request(method, target, body, headers)
            text = reply.body.decode(errors="replace")
            if reply.status >= 400 or method != "GET":
                echoes = map(re.escape, [*names.values(), neighbour.vhost])
                text = re.sub("|".join(echoes), "", text)
            if method != "GET" and reply.status < 400:
                deeds.add((method, names.get("vhost")))
            if MARK in text or (method, neighbour.vhost) in deeds or reply.status == 500:
                leaks.append(f"{method} {target}: {reply.status} {text[:300]}")
    assert not leaks, "\n".join(leaks)
    assert {(method, here.vhost) for method in ("POST", "PUT", "DELETE")} <= deeds


def test_console_session_cannot_be_turned_into_theirs(api, open_api, neighbour, tenant):
    browser = open_api(user=None)
    own = log_in_to_console(browser, tenant)
    token = base64.b64decode(own["X-Warren-Session"])
    renamed = base64.b64encode(token.replace(tenant.name.encode(), neighbour.user.encode()))

    def status(**changed):
        return browser.request("GET", "/api/whoami", headers={**own, **changed}).status

    assert status() == 200
    assert status(**{"X-Warren-Session": renamed.decode()}) == 401
    assert status(Cookie=own["Cookie"].split("=")[0] + "=") == 401
    api.put("users", tenant.name, password="another", tags="management")
    assert status() == 401


def test_filters_and_totals_count_nothing_of_theirs(neighbour, tenant):
    for kind in "queues", "connections", "channels", "consumers", "policies":
        page = tenant.api.get(kind, page=1, name=MARK)
        assert (page["total_count"], page["filtered_count"]) == (0, 0), kind
    overview = tenant.api.get("overview")
    totals = {**overview["object_totals"], **overview["queue_totals"], **overview["message_stats"]}
    assert [name for name, count in totals.items() if isinstance(count, int) and count] == [
        "exchanges"]
    assert totals["exchanges"] == len(tenant.api.get("exchanges"))
    assert "churn_rates" not in overview
    assert tenant.api.request("GET", "/metrics").status == 401


def test_cluster_name_which_is_in_their_links_queues_stays(api, tenant):
    before = api.get("cluster-name")
    for method in "PUT", "DELETE":
        assert tenant.api.status(method, "global-parameters", "cluster_name", value="mine") == 401
    assert api.get("cluster-name") == before


@pytest.mark.parametrize("host", [None, "127.0.0.1", "localhost"])
def test_no_link_reaches_them_with_the_default_user(here, neighbour, tenant, host):
    """`guest` has rights in their vhost, and a link connects from the broker's own machine."""
    theirs = neighbour.site
    uri = dataclasses.replace(theirs.endpoint, host=host).url if host else theirs.local
    refusal = "only an administrator's link" if host else f"refused for user '{tenant.name}'"
    assert_links_are_refused(here, neighbour, tenant, uri, refusal)


def test_no_link_shows_a_certificate_that_the_node_can_read(here, neighbour, tenant, tmp_path):
    theirs = Authority(tmp_path).issue(f"/CN={neighbour.user}")
    uri = (f"amqps://{LOOPBACK}:{here.broker.port}/{neighbour.vhost}?auth_mechanism=external"
           f"&certfile={theirs.certfile}&keyfile={theirs.keyfile}")
    assert_links_are_refused(here, neighbour, tenant, uri, "may use a certfile or keyfile")


def assert_links_are_refused(here, neighbour, tenant, uri, refusal):
    here.fill("mine", ["intruder"])
    for name, ends in {
        "out": keys(src_uri=uri, src_queue=neighbour.queue, dest_uri=here.local, dest_queue="loot"),
        "in": keys(src_uri=here.local, src_queue="mine", dest_uri=uri, dest_queue=neighbour.queue),
    }.items():
        tenant.api.put("parameters", "shovel", here.vhost, name, value=ends)
    tenant.api.put("parameters", "federation-upstream", here.vhost, "u",
                   value={"uri": uri, "exchange": neighbour.exchange})
    here.set_policy("^amq.direct$", federation_upstream="u")

    def have_all_been_refused():
        links = here.api.get("shovels", here.vhost) + here.api.get("federation-links", here.vhost)
        return [refusal in row.get("reason", row.get("error", "")) for row in links] == [True] * 3

    wait_until(have_all_been_refused, "three links to be refused")


def test_firehose_carries_only_the_own_vhost(api, here, connect_to, neighbour, tenant):
    api.put("vhosts", here.vhost, tracing=True)
    channel = connect_to(here.vhost, tenant).channel()
    channel.bind(channel.declare_queue("traces"), "amq.rabbitmq.trace", "publish.#")
    neighbour.channel.publish_confirmed("", [MARK], exchange="amq.fanout")
    channel.publish_confirmed("", ["own"], exchange="amq.fanout")
    assert channel.collect("traces", 1) + channel.drain("traces") == ["own"]


@pytest.mark.parametrize("exchange", ["amq.rabbitmq.event", "amq.rabbitmq.log"])
def test_events_and_log_are_out_of_reach_even_in_the_default_vhost(
    api, here, connect_to, tenant, name, exchange
):
    api.put("permissions", "/", tenant.name, **EVERYTHING)
    for vhost, code in (here.vhost, 404), ("/", 403):
        connection = connect_to(vhost, tenant)
        queue = connection.channel().declare_queue(exclusive=True)
        for method, ends in [("queue.bind", {"queue": queue, "exchange": exchange}),
                             ("exchange.bind", {"destination": "amq.topic", "source": exchange})]:
            with channel_error(method, code):
                connection.channel().call(method, routing_key="#", **ends)
        assert tenant.api.status("POST", "bindings", vhost, "e", exchange, "e", "amq.topic",
                                 routing_key="#") == {403: 401}.get(code, code)

    tenant.api.put("parameters", "shovel", here.vhost, name, value=keys(
        src_uri="amqp:///%2F", src_exchange=exchange, src_exchange_key="#", dest_uri=here.local,
        dest_queue="loot"))
    assert "ACCESS_REFUSED" in here.wait_for_shovel("terminated")["reason"]


def test_policy_sends_no_dead_letter_and_no_alternate_to_them(here, neighbour, tenant):
    tenant.api.put("policies", here.vhost, "p", pattern="", definition=keys(
        max_length=0, alternate_exchange=neighbour.exchange, **dead_letters_to(neighbour.queue)))
    here.fill("mine", ["intruder"])
    assert not here.channel.is_routable(neighbour.name, exchange="amq.direct")
    here.channel.wait_for_count("mine", 0)
