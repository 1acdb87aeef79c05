"""Federated exchanges and queues. What holds for every link is in test_link_failures.py."""

import json
import threading

import pytest

from support.api import path
from support.brokers import LOOPBACK
from support.certificates import Authority
from support.client import bodies, numbered
from support.links import keys
from support.tls import TlsNode
from support.waiting import outlast, wait_until

pytestmark = pytest.mark.warren_only(reason="test_links_rabbitmq.py runs RabbitMQ with its plugins")

X = "amq.topic"
ONLY_X = "^amq.topic$"


def send(site, *routing_keys, exchange=X, **properties):
    for key in routing_keys:
        site.channel.publish_confirmed(key, [key], exchange=exchange, **properties)


def trail(message):
    return [entry["vhost"] for entry in message.headers.get("x-received-from", [])]


class TestExchanges:
    def test_only_what_is_bound_crosses(self, here, there):
        here.listen(X, "a.*")
        here.federate(ONLY_X, there.url)
        there.wait_for_bindings(X, "a.*")
        here.listen(X, "a.*", "b.*", queue="other")
        there.wait_for_bindings(X, "a.*", "b.*")
        here.channel.call("queue.delete", queue="other")
        there.wait_for_bindings(X, "a.*")
        there.channel.declare_durable("later")  # a binding leaves the listing before its commit
        send(there, "b.1", "a.1", headers={"own": 1}, user_id="guest")
        message = here.channel.take("q")
        assert (message.exchange, message.routing_key, message.body) == (X, "a.1", b"a.1")
        assert "user_id" not in message.properties
        assert message.headers == {"own": 1, "x-received-from": [{
            "uri": there.url.replace("guest:guest@", ""), "exchange": X, "redelivered": False,
            "cluster-name": there.api.get("cluster-name")["name"], "vhost": there.vhost}]}
        here.wait_for_links(forwarded=1, type="exchange", exchange=X, upstream="u0")

    def test_headers_bindings_and_a_missing_exchange_of_another_name(self, here, there):
        here.channel.declare_exchange("x", "headers", durable=True)
        here.channel.bind(here.channel.declare_durable("q"), "x", arguments={"colour": "red"})
        here.federate("^x$", there.local, exchange="y", trust_user_id=True)
        there.wait_for_bindings("y", "")
        for colour in ("blue", "red"):
            send(there, colour, exchange="y", headers={"colour": colour}, user_id="guest")
        message = here.channel.take("q")
        assert (message.body, message.properties["user_id"]) == (b"red", "guest")
        here.wait_for_links(forwarded=1)

    def test_policy_chooses_the_upstreams(self, here, there):
        for name in ("a1", "a2", "b"):
            here.set_parameter("federation-upstream", name, uri=there.url, exchange=name)
        here.api.put("parameters", "federation-upstream-set", here.vhost, "set", value=[
            {"upstream": "a1", "exchange": "other"}, {"upstream": "b"}, {"upstream": "absent"}])
        for definition, exchanges in [
            ({"federation_upstream": "b"}, ["b"]),
            ({"federation_upstream_pattern": "^a"}, ["a1", "a2"]),
            ({"federation_upstream_set": "set"}, ["other", "b"]),
            ({"federation_upstream_set": "all"}, ["a1", "a2", "b"]),
        ]:
            here.set_policy(ONLY_X, **definition)
            links = here.wait_for_links(len(exchanges))
            assert [link["upstream_exchange"] for link in links] == exchanges
        here.api.delete("parameters", "federation-upstream", here.vhost, "b")
        here.wait_for_links(2)

    def test_policy_for_everything_spares_what_cannot_be_federated(self, here, there):
        here.channel.declare_queue("", exclusive=True)
        here.federate("", there.url)
        assert [link["exchange"] for link in here.wait_for_links(5)] == [
            "amq.direct", "amq.fanout", "amq.headers", "amq.match", "amq.topic"]

    @pytest.mark.parametrize("definition", [
        keys(federation_upstream="a", federation_upstream_set="b"), keys(federation_upstream=1),
        keys(federation_upstream_pattern="(")])
    def test_invalid_policy_is_refused(self, api, name, definition):
        assert api.status("PUT", "policies", "/", name, pattern="x", definition=definition) == 400

    @pytest.mark.parametrize("removed", ["policy", "upstream", "exchange", "vhost"])
    def test_removal_cleans_up_upstream(self, here, there, removed):
        here.listen(here.channel.declare_exchange("x", durable=True), "k")
        here.federate("^x$", there.url)
        here.wait_for_links()
        here.api.delete(*{"policy": ("policies", here.vhost, "links"),
                          "upstream": ("parameters", "federation-upstream", here.vhost, "u0"),
                          "exchange": ("exchanges", here.vhost, "x"),
                          "vhost": ("vhosts", here.vhost)}[removed])
        wait_until(lambda: there.names("queues") + there.names("exchanges") == ["x"], "clean-up")

    def test_messages_wait_upstream_within_limits(self, here, there):
        here.listen(X, "#")
        here.federate(ONLY_X, there.url, message_ttl=100, expires=2500,
                      resource_cleanup_mode="never")
        here.wait_for_links()
        here.api.delete("policies", here.vhost, "links")
        [queue] = there.names("queues")
        wait_until(lambda: not there.api.get("consumers", there.vhost), "the link's end")
        send(there, "late")
        wait_until(lambda: there.api.get("queues", there.vhost, queue)["messages"] == 0, "the TTL")
        wait_until(lambda: not there.names("queues"), "the queue's expiry")
        assert here.channel.count("q") == 0

    def test_outage_keeps_messages_and_catches_up_with_bindings(self, here, there, ctl):
        gate = threading.Event()
        gate.set()
        relay, url = there.relay(gate)
        here.listen(X, "kept", "old")
        here.federate(ONLY_X, url, reconnect_delay=600)
        here.wait_for_links()
        relay.sever()
        [link] = here.wait_for_links(status="error")
        assert link["error"] and "guest" not in json.dumps(link)
        assert here.api.get("federation-links", here.vhost, "state", "down") == [link]
        assert [row["id"] for row in ctl.json("federation_status", "--only-down", "-p",
                                              here.vhost)] == [link["id"]]
        send(there, "kept")
        here.channel.call("queue.unbind", queue="q", exchange=X, routing_key="old")
        here.listen(X, "new")

        ctl("restart_federation_link", link["id"])
        there.wait_for_bindings(X, "kept", "new")
        send(there, "old", "new")
        assert here.take("q", 2) == ["kept", "new"]
        assert ctl.json("federation_status", "--only-down", "-p", here.vhost) == []
        assert "not found" in ctl.fails(69, "restart_federation_link", "absent")

    def test_pair_sends_nothing_back(self, here, there):
        for site, other in ((here, there), (there, here)):
            site.listen(X, "#")
            site.federate(ONLY_X, other.url, max_hops=5)
        for site in (here, there):
            site.wait_for_bindings(X, "#")
            site.wait_for_links()
        for site, other in ((here, there), (there, here)) * 2:
            send(site, site.vhost)
            assert site.take("q", 1) == other.take("q", 1) == [site.vhost]
        for site in (here, there):
            site.wait_for_links(forwarded=2)

    def test_tree_carries_bindings_up_and_messages_down_within_max_hops(self, make_site):
        root, branch, far_leaf, near_leaf = (make_site() for _ in range(4))
        branch.federate(ONLY_X, root.url, max_hops=2)
        for leaf, hops, key in ((far_leaf, 2, "#"), (near_leaf, 1, "*")):
            leaf.listen(X, key)
            leaf.federate(ONLY_X, branch.url, max_hops=hops)
        branch.wait_for_bindings(X, "#", "*")
        root.wait_for_bindings(X, "#")
        send(root, "root")
        assert trail(far_leaf.channel.take("q")) == [branch.vhost, root.vhost]
        send(branch, "branch")
        assert near_leaf.take("q", 1) == ["branch"]
        far_leaf.channel.call("queue.delete", queue="q")
        root.wait_for_bindings(X)

    @pytest.mark.parametrize("max_hops", [2, 9])
    def test_ring_of_three_brokers_gives_each_one_copy(self, start_broker, make_site, max_hops):
        ring = [make_site(start_broker({"journal.file_size": "64KiB"}), "/") for _ in range(3)]
        for site, upstream in zip(ring, ring[1:] + ring):
            site.listen(X, "#")
            site.federate(ONLY_X, upstream.url, max_hops=max_hops)
        for site in ring:
            site.wait_for_bindings(X, "#", "#")
        for text, origin in zip(numbered(6), ring * 2):
            send(origin, text)
            assert [site.take("q", 1) for site in ring] == [[text]] * 3
        for site in ring:
            site.wait_for_links(forwarded=4)
            site.channel.call("queue.delete", queue="q")
        for site in ring:
            site.wait_for_bindings(X)

    def test_local_upstream_has_only_its_creators_permissions(self, here, there, make_user):
        user = make_user("policymaker", here.vhost)
        here.federate(ONLY_X, here.local, exchange="x")
        here.wait_for_links()
        user.api.request("PUT", path("parameters", "federation-upstream-set", here.vhost, "set"),
                         {"value": [{"upstream": "u0", "uri": there.local}]})
        here.set_policy(ONLY_X, federation_upstream_set="set")
        [link] = here.wait_for_links(status="error")
        assert f"refused for user '{user.name}'" in link["error"]


def pullers(site):
    return site.channel.inspect("q").consumer_count


class TestQueues:
    def test_pulls_only_for_an_idle_consumer(self, here, there, queue_type):
        there.fill("q", ["first"], user_id="guest")
        here.channel.declare_durable("q", queue_type=queue_type)
        here.federate("^q$", there.url)
        here.wait_for_links(type="queue", queue="q", upstream_queue="q")
        assert here.channel.get("q") is None
        outlast(0)
        assert (pullers(there), there.channel.count("q")) == (0, 1)

        here.channel.call("basic.qos", prefetch_count=1)
        tag = here.channel.consume("q")
        [first] = here.channel.deliveries(1)
        assert first.headers["x-original-routing-key"] == "q" and "user_id" not in first.properties
        wait_until(lambda: pullers(there) == 0, "the link to stop for a busy consumer")
        there.fill("q", ["second"])
        assert there.channel.count("q") == 1
        here.channel.ack(first.delivery_tag)
        [second] = here.channel.deliveries(1)
        here.channel.ack(second.delivery_tag)
        wait_until(lambda: pullers(there) == 1, "the link to wait for more")
        here.channel.call("basic.cancel", consumer_tag=tag)
        wait_until(lambda: pullers(there) == 0, "the link to stop without consumers")

    def test_consumers_upstream_come_first(self, here, there):
        here.channel.consume(here.channel.declare_durable("q"), no_ack=True)
        here.federate("^q$", there.url, consumer_tag="mine")
        here.wait_for_links()
        [consumer] = wait_until(lambda: there.api.get("consumers", there.vhost), "the link")
        assert consumer["consumer_tag"] == "mine"
        there.channel.consume("q", no_ack=True)
        there.fill("q", numbered(20))
        assert bodies(there.channel.deliveries(20)) == numbered(20)

    def test_message_moves_any_number_of_times_but_only_on_demand(self, here, there):
        for site, other in ((here, there), (there, here)):
            site.channel.declare_durable("q")
            site.federate("^q$", other.url)
        there.fill("q", ["m"])
        for site, other in ((here, there), (there, here)) * 3:
            channel = site.connect()
            channel.consume("q")
            [message] = channel.deliveries(1)
            channel.close()
            wait_until(lambda: pullers(other) == 0, "the link to stop")
        assert [entry["visit-count"] for entry in message.headers["x-received-from"]] == [3, 3]
        for site in (here, there):
            site.wait_for_links(forwarded=3)

    def test_slow_consumer_gets_everything_in_order(self, here, there):
        there.fill("q", numbered(300))
        here.federate("^q$", there.url, prefetch_count=7)
        here.channel.call("basic.qos", prefetch_count=1)
        here.channel.consume(here.channel.declare_durable("q"))
        for text in numbered(300):
            [message] = here.channel.deliveries(1)
            assert message.body.decode() == text
            here.channel.ack(message.delivery_tag)
        here.channel.call("queue.delete", queue="q")
        here.wait_for_links(0)


def test_both_kinds_log_in_by_certificate(make_broker, make_site, dial, tmp_path, here):
    authority = Authority(tmp_path)
    node = TlsNode(make_broker(), authority, {
        "ssl_options.verify": "verify_peer", "ssl_options.fail_if_no_peer_cert": True,
        "auth_mechanisms.1": "PLAIN", "auth_mechanisms.2": "EXTERNAL",
        "ssl_cert_login_from": "common_name"}, dial)
    node.broker.start()
    far = make_site(node.broker, "v")
    client = authority.issue("/CN=guest")
    far.fill("q", ["pulled"])
    here.listen(X, "#")
    here.federate("^(amq.topic|q)$", f"amqps://{LOOPBACK}:{node.port}/v?auth_mechanism=external"
                  f"&cacertfile={authority.certfile}&certfile={client.certfile}"
                  f"&keyfile={client.keyfile}")
    here.wait_for_links(2)
    far.wait_for_bindings(X, "#")
    send(far, "copied")
    assert sorted(here.take("q", 2)) == ["copied", "pulled"]
    assert [row["auth_mechanism"] for row in far.api.get("connections") if row["ssl"]] == [
        "EXTERNAL"] * 2
