"""What the console asks of a cluster: sessions, orders for other nodes, troubles, the appliance."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

from rig import assert_holds, fill, names
from support.api import Api, Session, path
from support.waiting import wait_until


def troubles(api):
    return [(row["name"], row["trouble"]) for row in api.get("troubled-queues", sort="trouble")]


def test_session_holds_on_every_node_until_its_logout_or_a_new_password(shared, name):
    first, second, third = shared.nodes
    shared.api(first).put("users", name, password="secret", tags="management")
    with Api(first.management_url, None) as stranger:
        staying, *leaving = (Session(stranger, name, "secret") for _ in range(4))

    def ask(node, session, method, word):
        # As through a balancer, which shows every node under one address.
        headers = {**session.headers, "Host": f"vip:{first.management_port}"}
        return shared.api(node).request(method, path(word), headers=headers).status

    def statuses(*sessions):
        return {ask(node, session, "GET", "whoami")
                for node in shared.nodes for session in sessions}

    assert statuses(staying, *leaving) == {200}
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(lambda node, session: ask(node, session, "DELETE", "session"),
                            shared.nodes, leaving)) == {204}
    assert (statuses(staying), statuses(*leaving)) == ({200}, {401})
    shared.api(second).put("users", name, password="other", tags="management")
    assert statuses(staying) == {401}
    shared.api(third).delete("users", name)


def test_any_node_gives_the_log_and_the_checks_of_another(shared, name):
    first, second, _ = shared.nodes
    api, there = shared.api(first), {"node": second.node_name}
    with Api(second.management_url, name, "wrong") as stranger:
        assert stranger.status("GET", "whoami") == 401
    assert name in str(api.get("node", "log", **there))
    assert name not in str(api.get("node", "log"))

    assert api.get("health", "checks", "port-listener", str(second.port), **there)["status"] == "ok"
    assert api.request("POST", path("node", "ping", **there)).json["round_trip_us"] > 0
    shared.set_policy(name, ha_mode="exactly", ha_params=1)
    shared.declare(second, name)
    check = api.request("GET", path("health", "checks", "node-is-quorum-critical", **there))
    assert check.status == 503 and name in [queue["name"] for queue in check.json["queues"]]
    api.delete("queues", "/", name)
    api.delete("policies", "/", name)


def test_failing_checks_name_only_the_queues_of_the_callers_vhosts(cluster):
    first, second, third = cluster.nodes
    admin = cluster.api(first)
    for vhost in ["own", "secret"]:
        admin.put("vhosts", vhost)
        channel = cluster.connect(third, dataclasses.replace(third.endpoint, vhost=vhost)).channel()
        channel.declare_durable(f"{vhost}-classic")
        channel.declare_durable(f"{vhost}-quorum", queue_type="quorum")
        channel.declare_durable(f"{vhost}-lone", queue_type="quorum", quorum_initial_group_size=1)
        for kind in ["classic", "quorum"]:
            cluster.wait_for_replicas(f"{vhost}-{kind}", vhost=vhost)
    admin.put("users", "tenant", password="password", tags="management")
    admin.put("permissions", "own", "tenant", configure=".*", write=".*", read=".*")
    third.kill()

    def ask(api, *check, **query):
        return api.request("GET", path("health", "checks", *check, **query))

    def named(reply):
        return {queue["name"] for queue in reply.json.get("queues", [])}

    leaders = "quorum-queues-without-elected-leaders"
    with Api(first.management_url, "tenant", "password") as tenant:
        for kind, check, query in [
            ("lone", [leaders, "all-vhosts"], {}),
            *((kind, [check], query) for query in ({}, {"node": second.node_name})
              for kind, check in [("quorum", "node-is-quorum-critical"),
                                  ("classic", "node-is-mirror-sync-critical")])
        ]:
            wait_until(lambda: {f"own-{kind}", f"secret-{kind}"}
                       <= named(ask(admin, *check, **query)), f"{check} to fail")
            reply = ask(tenant, *check, **query)
            assert reply.status == 503 and f"own-{kind}" in named(reply)
            assert b"secret" not in reply.body
        assert named(ask(tenant, leaders, "vhost", "own")) == {"own-lone"}
        assert b"secret-" not in ask(tenant, leaders, "vhost", "secret").body


def test_messages_move_between_other_nodes_queues(shared):
    first, second, third = shared.nodes
    source, destination = shared.declare(second, queue_type="quorum"), shared.declare(third)
    fill(shared.channel(first), source, range(300))
    assert shared.api(first).post("queues", "/", source, "move", destination=destination).json == {
        "moved": 300, "kept": 0}
    assert_holds(shared.channel(first), destination, range(300))


def test_any_node_tells_of_and_gives_orders_to_the_others(make_cluster):
    rig = make_cluster(config={"collect_statistics_interval": 100})
    rig.start()
    first, second, third = rig.nodes
    api, channel = rig.api(first), rig.channel(third)
    for queue in ["growing", "lone"]:
        rig.set_policy(queue, ha_mode="exactly", ha_params=1)
    rig.declare(first, "replicated", queue_type="quorum")
    rig.declare(second, "growing")
    rig.declare(third, "lone")
    rig.wait_for_replicas("replicated")

    def grow():
        channel.publish_confirmed("growing", [b""])
        return troubles(api)

    assert wait_until(grow, "a trouble") == [("growing", "growing")]
    consumer = rig.channel(first)
    consumer.call("basic.qos", prefetch_count=1)
    consumer.consume("growing")
    assert grow() == []

    def order(verb, node):
        return api.request("POST", path("node", verb, node=node)).status

    def standing(field):
        return {row["name"]: row.get(field) for row in api.get("appliance")["nodes"]}

    assert order("drain", third.node_name) == 204
    assert standing("being_drained") == {node.node_name: node is third for node in rig.nodes}
    assert order("revive", third.node_name) == 204
    rig.wait_until_serving(third)
    assert order("drain", "absent@localhost") == 400
    assert set(standing("being_drained")) == set(names(rig.nodes))

    third.kill()
    wait_until(lambda: troubles(api) == [("lone", "down"), ("replicated", "short_of_replicas")],
               "the troubles of a lost node")
    assert standing("running") == {node.node_name: node is not third for node in rig.nodes}
    assert order("revive", third.node_name) == 400
