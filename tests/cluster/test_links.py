"""Shovels and federation links run on one member, and move when it fails."""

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
def test_link_runs_once_and_moves_when_its_node_dies(cluster, far, kind):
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

        far.channel.publish_confirmed("k", numbered(500), exchange="amq.direct")
        victim.kill()
        far.channel.publish_confirmed("k", numbered(600)[500:], exchange="amq.direct")
        home.channel.consume("q", no_ack=True)
        missing = set(numbered(600))
        while missing:
            missing.discard(home.channel.receive("basic.deliver").body.decode())
        assert runner(home)[0] is not victim and len(far.names("queues")) == 1

        victim.start()
        cluster.wait_until_serving()
        runner(home)
