"""site.yml with LVS, over SSH. The balancer is a guest, for IPVS; the brokers are containers."""

import pytest
from clients import ask, assert_nothing_lost, publishing
from guests import BAD_DATA, LIFETIME_S, BridgedGuest, SeededHosts, eventually
from playbooks import Inventory

pytestmark = pytest.mark.timeout(LIFETIME_S)
QUEUES = ["orders.quorum"]


@pytest.fixture(scope="module")
def site(image, root, tmp_path_factory):
    folder = tmp_path_factory.mktemp
    with SeededHosts(folder("brokers"), root, BAD_DATA) as hosts:
        site = Inventory("two-tier", folder("site"), "", hosts)
        del site.group("balancers")["lb2"]
        # Emulation is slow: one port's probes are load enough.
        site.variables |= {"warren_balancer": "lvs", "warren_amqps_port": 0,
                           "warren_management_tls_port": 0, "ansible_ssh_timeout": 120}
        brokers = site.addresses()
        with BridgedGuest(image, folder("lb1"), hosts, "lb1", brokers.pop("lb1")) as balancer:
            hosts.create(**brokers)
            balancer.await_console("warren is not set up")
            eventually(lambda: hosts.run("lb1", "true"), [AssertionError])
            site.run("site.yml")
            yield site


def test_a_client_of_the_vip_keeps_its_address_and_outlasts_its_broker(site):
    with publishing(site, QUEUES) as summary:
        connection, = ask(site, "node1", "list_connections node host peer_host")
        assert (connection["host"], connection["peer_host"]) == ("192.0.2.100", "192.0.2.1")
        site.hosts.destroy(connection["node"].removeprefix("warren@"))
    assert summary["connections"] > 1
    eventually(lambda: assert_nothing_lost(site, summary, QUEUES), [AssertionError], 60)
