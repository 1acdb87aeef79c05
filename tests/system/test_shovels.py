"""Dynamic shovels. What holds for every kind of link is in test_link_failures.py."""

import dataclasses
import json
import os
import time

import pytest

from support.api import path
from support.brokers import LOOPBACK, free_port
from support.caps import MIB, capped
from support.certificates import Authority
from support.client import numbered
from support.links import keys
from support.node import is_sanitized
from support.tls import TlsNode
from support.waiting import outlast, wait_until

pytestmark = pytest.mark.warren_only(reason="test_links_rabbitmq.py runs RabbitMQ with its plugins")


def pull(here, there, **settings):
    here.channel.declare_durable("q")
    here.shovel(**{"src_uri": there.url, "src_queue": "q", "dest_uri": here.local,
                   "dest_queue": "q", **settings})


def wait_until_gone(site):
    wait_until(lambda: not site.api.get("parameters", "shovel", site.vhost), "the shovel's end")
    assert site.api.get("shovels", site.vhost) == []


@pytest.mark.parametrize("ack_mode", ["on-confirm", "on-publish", "no-ack"])
@pytest.mark.parametrize("source, destination", [("url", "local"), ("local", "url")])
def test_moves_a_queue_in_order(here, there, ack_mode, source, destination):
    texts = [*numbered(300), "x" * 300_000]
    there.fill("q", texts)
    pull(here, there, src_uri=getattr(there, source), dest_uri=getattr(here, destination),
         ack_mode=ack_mode, src_prefetch_count=7)
    assert here.take("q", len(texts)) == texts
    here.wait_for_shovel(forwarded=len(texts), remaining_unacked=0)
    wait_until(lambda: there.api.get("queues", there.vhost, "q")["messages"] == 0, "the acks")


def test_declares_missing_queues_with_their_arguments(here, there):
    here.shovel(src_uri=there.url, src_queue="a", src_queue_args={"x-max-length": 5},
                src_consumer_args={"x-priority": 3}, dest_uri=here.url, dest_queue="b",
                dest_queue_args={"x-queue-type": "quorum"})
    here.wait_for_shovel()
    assert there.api.get("queues", there.vhost, "a")["arguments"]["x-max-length"] == 5
    assert there.api.get("consumers", there.vhost)[0]["arguments"] == {"x-priority": 3}
    assert here.api.get("queues", here.vhost, "b")["type"] == "quorum"


def test_source_exchange_has_a_queue_for_as_long_as_it_is_wanted(here, there):
    here.listen("amq.topic", "#")
    for wanted in ("a.*", "b.*"):
        here.shovel(src_uri=there.url, src_exchange="amq.topic", src_exchange_key=wanted,
                    dest_uri=here.local)
        here.wait_for_shovel(src_exchange_key=wanted)
        assert len(there.names("queues")) == 1
        for key in ("a.1", "b.1"):
            there.channel.publish(key, exchange="amq.topic")
        message = here.channel.take("q", no_ack=True)
        assert (message.exchange, message.routing_key) == ("amq.topic", wanted[0] + ".1")
    here.api.delete("shovels", "vhost", here.vhost, "s")
    wait_until(lambda: not there.names("queues"), "the queue's deletion")


def test_backlog_outlasts_changes_of_the_source_exchange(node, make_site, there):
    here = make_site(node.broker)
    here.channel.declare_durable("q")
    here.channel.declare_durable("full", max_length=0, overflow="reject-publish")
    here.shovel(src_uri=there.url, src_exchange="amq.direct", src_exchange_key="old",
                dest_uri=here.local, dest_queue="full", src_prefetch_count=1)
    here.wait_for_shovel()
    there.channel.publish_confirmed("old", numbered(20), exchange="amq.direct")

    here.shovel(src_uri=there.url, src_exchange="later", dest_uri=here.local, dest_queue="q")
    assert "no exchange 'later'" in here.wait_for_shovel("terminated")["reason"]
    node.broker.stop()
    there.channel.declare_exchange("later", "fanout")
    here.start_again()
    here.wait_for_shovel()
    assert not there.channel.is_routable("old", exchange="amq.direct")
    there.channel.publish_confirmed("", ["new"], exchange="later")
    assert here.take("q", 21) == [*numbered(20), "new"]

    pull(here, there)
    here.wait_for_shovel(src_queue="q")
    assert not there.channel.is_routable("", exchange="later")


def test_backlog_outlasts_a_new_cluster_name(node, make_site, there):
    here = make_site(node.broker)
    here.channel.declare_durable("full", max_length=0, overflow="reject-publish")
    ends = {"src_uri": there.url, "src_exchange": "amq.fanout", "dest_uri": here.local}
    here.shovel(**ends, dest_queue="full", src_prefetch_count=1)
    here.wait_for_shovel()
    there.channel.publish_confirmed("", numbered(20), exchange="amq.fanout")

    here.api.put("cluster-name", name="renamed")
    node.broker.stop()
    here.start_again()
    here.channel.declare_durable("q")
    here.shovel(**ends, dest_queue="q")
    assert here.take("q", 20) == numbered(20)
    assert len(there.names("queues")) == 1


def test_own_queue_bears_the_cluster_name_of_the_same_import(node, make_site, there):
    here = make_site(node.broker)
    here.api.post("definitions", global_parameters=[{"name": "cluster_name", "value": "imported"}],
                  parameters=[{"component": "shovel", "vhost": here.vhost, "name": "s",
                               "value": keys(src_uri=there.url, src_exchange="amq.fanout",
                                             dest_uri=here.local, dest_queue="q")}])
    here.wait_for_shovel()
    assert there.names("queues") == [f"shovel: amq.fanout () -> imported:{here.vhost}:s"]


def test_keeps_properties_and_adds_nothing_unasked(here, there):
    there.fill("q", ["m"], headers={"a": [1, {"b": True}]}, priority=3, message_id="i",
               user_id="guest", timestamp=5)
    original = there.channel.take("q")
    there.channel.reject(original, requeue=True)
    pull(here, there)
    assert here.channel.take("q").encoded_properties == original.encoded_properties


def test_adds_headers_and_overrides(here, there):
    here.listen("amq.direct", "new")
    there.fill("q", ["m"], app_id="old", type="kept",
               headers={"own": 1, "x-shovelled": [{"shovel-name": "earlier"}]})
    here.shovel(src_uri=there.url, src_queue="q", dest_uri=here.local, dest_exchange="amq.direct",
                dest_exchange_key="new", dest_add_forward_headers=True,
                dest_add_timestamp_header=True,
                dest_publish_properties={"app_id": "new", "delivery_mode": 1})
    message = here.channel.take("q")
    assert {"app_id": "new", "type": "kept", "delivery_mode": 1}.items() <= (
        message.properties.items())
    assert message.headers["own"] == 1
    assert abs(message.headers["x-shovelled-timestamp"] - time.time()) < 60
    newest, earlier = message.headers["x-shovelled"]
    assert earlier == {"shovel-name": "earlier"}
    assert keys(shovel_name="s", shovel_type="dynamic", shovel_vhost=here.vhost, src_queue="q",
                src_uri=there.url.replace("guest:guest@", ""),
                dest_exchange="amq.direct").items() <= newest.items()


@pytest.mark.parametrize("ack_mode", ["on-confirm", "on-publish"])
@pytest.mark.parametrize("limit, moved", [("queue-length", 50), (0, 0), (3, 3), (25, 25)])
def test_deletes_itself_after(here, there, limit, moved, ack_mode):
    there.fill("q", numbered(50))
    pull(here, there, src_delete_after=limit, src_prefetch_count=10, ack_mode=ack_mode)
    wait_until_gone(here)
    there.channel.wait_for_count("q", 50 - moved)
    here.channel.wait_for_count("q", moved)
    assert here.channel.drain("q") + there.channel.drain("q") == numbered(50)


def test_tries_each_uri_at_once(here, there):
    there.fill("q", ["m"])
    dead = dataclasses.replace(there.endpoint, port=free_port()).url
    pull(here, there, src_uri=[dead, there.url + "-absent", there.url], reconnect_delay=600)
    assert here.take("q", 1) == ["m"]


def test_full_destination_loses_nothing(here, there):
    there.channel.publish_confirmed(
        there.channel.declare_durable("q", queue_type="quorum", delivery_limit=1), numbered(30))
    here.channel.declare_durable("full", max_length=10, overflow="reject-publish")
    pull(here, there, dest_queue="full")
    here.wait_for_shovel(forwarded=10, pending=20)
    assert sorted(here.channel.collect("full", 30), key=int) == numbered(30)
    here.wait_for_shovel(forwarded=30, remaining_unacked=0)


def test_full_queue_does_not_flood_its_neighbours(here, there):
    here.channel.bind(here.channel.declare_durable("full", max_length=0, overflow="reject-publish"),
                      "amq.fanout")
    here.listen("amq.fanout", "")
    there.fill("q", numbered(100))
    here.shovel(src_uri=there.url, src_queue="q", dest_uri=here.local, dest_exchange="amq.fanout")
    here.channel.take("q")
    outlast(300)
    assert here.channel.count("q") < 110


def test_stops_pulling_while_the_destination_is_blocked(start_broker, make_site, here):
    far = make_site(start_broker())
    far.channel.declare_durable("q")
    far.api.put("node", "memory-watermark", absolute=1)
    here.fill("q", numbered(50))
    here.shovel(src_uri=here.local, src_queue="q", dest_uri=far.url, dest_queue="q",
                src_prefetch_count=5)
    here.wait_for_shovel(blocked_status="blocked")
    assert here.channel.count("q") >= 40
    far.api.put("node", "memory-watermark", relative=0.9)
    assert far.take("q", 50) == numbered(50)
    here.wait_for_shovel(blocked_status="running")


def test_verifies_the_certificate(make_broker, make_site, dial, tmp_path, here):
    authority = Authority(tmp_path)
    node = TlsNode(make_broker(), authority, {}, dial)
    node.broker.start()
    far = make_site(node.broker, "/")
    trusting = f"{node.url}?cacertfile={authority.certfile}"
    for number, uri in enumerate([node.url, trusting + "&server_name_indication=other"]):
        pull(here, far, src_uri=uri, src_queue=str(number))
        assert "certificate" in here.wait_for_shovel("terminated", src_queue=str(number))["reason"]
    for number, uri in enumerate([trusting, node.url + "?verify=verify_none"]):
        far.fill(str(number), ["m"])
        pull(here, far, src_uri=uri, src_queue=str(number))
        assert here.take("q", 1) == ["m"]


@pytest.mark.parametrize("change, reason", [
    ({"port": 0}, "refused"), ({"password": "wrong"}, "ACCESS_REFUSED"),
    ({"vhost": "absent"}, "NOT_ALLOWED"), ({}, "no queue 'q'")])
def test_status_and_log_tell_why_but_no_password(here, there, make_user, ctl, change, reason):
    user = make_user("", there.vhost)
    endpoint = dataclasses.replace(there.endpoint, user=user.name, password=user.password)
    endpoint = dataclasses.replace(endpoint, **{
        key: value or free_port() for key, value in change.items()})
    pull(here, there, src_uri=endpoint.url, src_predeclared=True)
    status = here.wait_for_shovel("terminated")
    assert reason in status["reason"]
    here.broker.wait_for_log(f"vhost '{here.vhost}' has failed: {status['reason']}")
    shown = ctl("shovel_status", "-p", here.vhost)
    assert reason in shown
    assert f":{endpoint.password}" not in json.dumps(status) + shown + here.broker.log()


def test_is_restarted_and_deleted_by_command(here, there, ctl):
    pull(here, there, src_predeclared=True, reconnect_delay=0)
    here.wait_for_shovel("terminated")
    there.fill("q", ["m"])
    ctl("restart_shovel", "-p", here.vhost, "s")
    assert here.take("q", 1) == ["m"]
    assert here.api.get("shovels", "vhost", here.vhost, "s")["state"] == "running"
    assert [(row["name"], row["state"], row["source_queue"])
            for row in ctl.json("shovel_status", "-p", here.vhost)] == [("s", "running", "q")]
    ctl("delete_shovel", "-p", here.vhost, "s")
    wait_until_gone(here)
    for command in ("restart_shovel", "delete_shovel"):
        assert "was not found" in ctl.fails(69, command, "-p", here.vhost, "s")


@pytest.mark.parametrize("end", ["source", "destination"])
def test_deleted_queue_is_declared_again(here, there, end):
    pull(here, there, reconnect_delay=0)
    here.wait_for_shovel()
    (there if end == "source" else here).channel.call("queue.delete", queue="q")
    there.fill("q", ["m"])
    assert here.wait_for_shovel("terminated")["reason"].startswith(end)
    here.api.delete("shovels", "vhost", here.vhost, "s", "restart")
    here.wait_for_shovel()
    assert here.take("q", 1) == ["m"]


def test_local_end_has_only_its_creators_permissions(here, there, make_user):
    user = make_user("policymaker", here.vhost, read="^mine$", write="^amq.default$")
    here.channel.declare_durable("out")
    for site, queue in ((there, "mine"), (here, "secret"), (here, "mine")):
        site.fill(queue, [queue])

    def put(uri, queue):
        user.api.put("parameters", "shovel", here.vhost, "s", creator="guest", value=keys(
            src_uri=uri, src_queue=queue, dest_uri=here.local, dest_queue="out"))

    put(there.local.replace("//", "//guest:guest@"), "mine")
    assert f"refused for user '{user.name}'" in here.wait_for_shovel("terminated")["reason"]
    put(here.local, "secret")
    assert "ACCESS_REFUSED" in here.wait_for_shovel("terminated", src_queue="secret")["reason"]
    put(here.local, "mine")
    assert here.take("out", 1) == ["mine"]
    for shown in (here.api.get("definitions"), here.api.get("definitions", here.vhost),
                  here.api.get("parameters"),
                  here.api.get("parameters", "shovel", here.vhost, "s")):
        assert "creator" not in json.dumps(shown)
    here.api.delete("permissions", here.vhost, user.name)
    here.wait_for_shovel("terminated")


def test_creator_is_remembered_and_a_file_starts_links_at_boot(make_broker, make_site, tmp_path):
    file = tmp_path / "definitions.json"
    file.write_text(json.dumps({
        "users": [{"name": name, "password": "guest", "tags": "administrator"}
                  for name in ("guest", "other")],
        "vhosts": [{"name": "/"}, {"name": "v"}],
        "permissions": [{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*",
                         "read": ".*"}],
        "parameters": [{"component": "shovel", "vhost": "/", "name": "s", "creator": "other",
                        "value": keys(src_uri="amqp://", src_queue="a", dest_uri="amqp://",
                                      dest_queue="b")}]}))
    broker = make_broker({"load_definitions": file})
    broker.start()
    site = make_site(broker, "/")
    site.wait_for_shovel()
    site.fill("a", ["m"])
    assert site.take("b", 1) == ["m"]

    site.shovel(src_uri="amqp:///v", src_queue="a", dest_uri="amqp://", dest_queue="b")
    broker.config["load_definitions"] = None
    broker.restart()
    assert "refused for user 'guest'" in site.wait_for_shovel("terminated")["reason"]


@pytest.mark.warren_only(reason="RabbitMQ gives them back, and so loses them")
def test_refusing_destination_costs_a_quorum_source_no_deliveries(here, make_user):
    user = make_user("policymaker", here.vhost, read=".*", write="")
    here.channel.declare_durable("in", queue_type="quorum", delivery_limit=0)
    here.channel.declare_durable("out")
    texts = [str(number) for number in range(50)]
    here.channel.publish_confirmed("in", texts)
    user.api.put("parameters", "shovel", here.vhost, "s", value=keys(
        src_uri=here.local, src_queue="in", dest_uri=here.local, dest_queue="out",
        reconnect_delay=1))
    assert "ACCESS_REFUSED" in here.wait_for_shovel("terminated")["reason"]
    outlast(1500)
    here.api.put("permissions", here.vhost, user.name, configure="", read=".*", write=".*")
    assert here.take("out", len(texts)) == texts
    here.wait_for_shovel()


def test_header_that_outgrows_the_destinations_frames_is_kept(here, there):
    there.channel.declare_durable("q", queue_type="quorum", delivery_limit=1)
    filler = "x" * (there.channel.connection.frame_max - 60)
    there.channel.publish_confirmed("q", ["large"], headers={"h": filler})
    there.channel.publish_confirmed("q", numbered(5))
    pull(here, there, dest_add_forward_headers=True)
    assert "FRAME_ERROR" in here.wait_for_shovel("terminated")["reason"]
    outlast(2500)
    here.api.delete("parameters", "shovel", here.vhost, "s")
    assert there.take("q", 6) == ["large", *numbered(5)]


def test_destination_that_keeps_hanging_up_costs_a_quorum_source_one_delivery(here, there):
    here.channel.declare_durable("in", queue_type="quorum", delivery_limit=1)
    there.channel.declare_durable("full", max_length=1, overflow="reject-publish")
    here.channel.publish_confirmed("in", numbered(3))
    relay, url = there.relay()
    here.shovel(src_uri=here.local, src_queue="in", dest_uri=url, dest_queue="full")
    for _ in range(2):
        here.wait_for_shovel(forwarded=1, pending=2)
        relay.sever()
        here.wait_for_shovel("terminated")
    assert sorted(there.channel.collect("full", 3)) == numbered(3)


def test_link_outwaits_the_consumer_timeout(here):
    here.channel.declare_durable("in", queue_type="quorum", delivery_limit=0, consumer_timeout=50)
    here.channel.declare_durable("full", max_length=1, overflow="reject-publish")
    here.channel.publish_confirmed("in", numbered(3))
    here.shovel(src_uri=here.local, src_queue="in", dest_uri=here.local, dest_queue="full")
    here.wait_for_shovel(forwarded=1, pending=2)
    outlast(300)
    assert sorted(here.channel.collect("full", 3)) == numbered(3)


@pytest.mark.skipif(is_sanitized(), reason="the sanitizer's own memory raises the alarm")
def test_stuck_links_share_a_budget_and_leave_room_for_others(start_broker, make_site):
    broker = start_broker({"vm_memory_high_watermark.absolute": "128MiB",
                           "queue_memory_limit": "4MiB", "journal.file_size": "1MiB"})
    site = make_site(broker)
    site.channel.declare_durable("full", max_length=0, overflow="reject-publish")
    stuck = numbered(6)
    for queue in stuck:
        site.fill(queue, ["x" * (MIB // 4)] * 120)
    with capped(broker, 80 * MIB):
        for queue in stuck:
            site.shovel(queue, src_uri=site.local, src_queue=queue, dest_uri=site.local,
                        dest_queue="full")
        wait_until(lambda: [row["pending"] > 0 for row in site.api.get("shovels")] == [True] * 6,
                   "every link to be refused")
        outlast(500)
        site.fill("in", numbered(100))
        site.channel.declare_durable("out")
        site.shovel(src_uri=site.local, src_queue="in", dest_uri=site.local, dest_queue="out")
        assert site.take("out", 100) == numbered(100)


def test_authorities_are_read_from_a_regular_file_only(here, there, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    pull(here, there, src_uri=f"amqps://{LOOPBACK}:{there.broker.port}?cacertfile={tmp_path}/pipe")
    assert "not a regular file" in here.wait_for_shovel("terminated")["reason"]


VALID = keys(src_uri="amqp://", src_queue="a", dest_uri="amqp://")


@pytest.mark.parametrize("component, value, reason", [
    *(("shovel", {**VALID, **change}, reason) for change, reason in [
        (keys(src_uri="http://u:hunter2@h"), "src-uri"), (keys(dest_uri=[]), "dest-uri"),
        (keys(src_uri="amqp://u:hunter2@h:port"), "src-uri"), (keys(src_uri=[1]), "src-uri"),
        (keys(src_queue=None), "src-queue"), (keys(src_exchange="x"), "cannot go with"),
        (keys(ack_mode="never"), "ack-mode"), (keys(src_prefetch_count=-1), "src-prefetch-count"),
        (keys(ack_mode="no-ack", src_delete_after=1), "no-ack"),
        (keys(src_delete_after="soon"), "src-delete-after"), (keys(creator="guest"), "creator"),
        (keys(src_protocol="amqp10"), "src-protocol"),
        (keys(dest_publish_properties={"colour": 1}), "colour")]),
    ("shovel", [], "object"), ("shovel", None, "value"),
    ("federation-upstream", {}, "uri"),
    ("federation-upstream", keys(uri="amqp://", max_hops=0), "max-hops"),
    ("federation-upstream-set", {}, "list"), ("federation-upstream-set", [{}], "upstream"),
    ("federation-upstream-set", [keys(upstream="u", creator="guest")], "creator"),
])
def test_invalid_definition_is_refused(api, name, component, value, reason):
    reply = api.request("PUT", path("parameters", component, "/", name), {"value": value})
    assert reply.status == 400 and reason in reply.reason and "hunter2" not in reply.reason
