"""Shovels and federation links run on one member, and move when it fails or is drained."""

import pytest

from support.brokers import Warren
from support.client import numbered
from support.links import sites
from support.waiting import wait_until


@pytest.fixture
def far(tmp_path):
    with Warren(tmp_path / "far", {"journal.file_size": "1MiB"}) as broker:
        with sites(lambda: broker) as make:
            yield make()


@pytest.mark.parametrize("kind", ["shovel", "exchange", "queue"])
def test_link_runs_once_and_moves_when_its_node_goes(cluster, far, kind):
    with sites(lambda: None) as make:
        homes = [make(node, "v") for node in cluster.nodes]
        home = homes[0]
        home.channel.bind(home.channel.declare_durable("q", queue_type="quorum"), "amq.direct", "k")
        if kind == "shovel":
            home.shovel(src_uri=far.url, src_exchange="amq.direct", src_exchange_key="k",
                        dest_uri=home.local, dest_queue="q")
        elif kind == "exchange":
            home.federate("^amq.direct$", far.url)
        else:
            far.listen("amq.direct", "k")
            home.federate("^q$", far.url)

        def runner(site):
            status = site.wait_for_shovel() if kind == "shovel" else site.wait_for_links()[0]
            wait_until(lambda: len(far.api.get("vhosts", far.vhost, "connections")) == 2,
                       "one connection besides the test's")
            return cluster.node(status["node"]), status

        [victim] = {runner(site)[0] for site in homes}
        home = next(site for site in homes if site.broker is not victim)
        if kind == "shovel":
            assert home.api.get("shovels", "vhost", "v", "s")["node"] == victim.node_name
            cluster.ctl(home.broker)("restart_shovel", "-p", "v", "s")
        else:
            cluster.ctl(home.broker)("restart_federation_link", runner(home)[1]["id"])
        victim.wait_for_log("is restarted on request")
        runner(home)

        def move_away(node, remove, texts):
            site = make(cluster.others(node)[0], "v")
            far.channel.publish_confirmed("k", texts[:500], exchange="amq.direct")
            remove()
            wait_until(lambda: runner(site)[0] is not node, "the link to move")
            far.channel.publish_confirmed("k", texts[500:], exchange="amq.direct")
            channel = site.connect()
            channel.consume("q", no_ack=True)
            missing = set(texts)
            while missing:
                missing.discard(channel.receive("basic.deliver").body.decode())
            channel.connection.close()
            assert len(far.names("queues")) == 1

        move_away(victim, victim.kill, numbered(600))
        victim.start()
        cluster.wait_until_serving()
        cluster.wait_for_replicas("q", vhost="v")
        drained = runner(home)[0]
        move_away(drained, lambda: cluster.ctl(drained)("drain"), numbered(1200)[600:])


def test_migration_fills_replicated_queues(cluster, far):
    queues = [f"q{number}" for number in range(6)]
    for queue in queues:
        far.fill(queue, numbered(200))
    first, second, _ = cluster.nodes
    rows = cluster.ctl(first).json("migrate", far.broker.management_url, far.url)
    assert [(row["name"], row["moved"], row["at_source"], row["here"]) for row in rows] == [
        (queue, 200, 0, 200) for queue in queues]
    with sites(lambda: second) as make:
        home = make(vhost=far.vhost)
        assert home.api.get("parameters", "shovel", far.vhost) == []
        for queue in queues:
            cluster.wait_for_replicas(queue, vhost=far.vhost)
            assert home.take(queue, 200) == numbered(200)
