"""Three hosts with the same data form a cluster. They boot the image's root as containers."""

import json
import secrets
import time
from types import SimpleNamespace

import pytest
from clients import assert_nothing_lost, publishing
from containers import NETWORK
from guests import SeededHosts, admin_password, eventually

pytestmark = pytest.mark.timeout(1500)
PEERS = {f"node{number}": f"{NETWORK}.2{number}" for number in (1, 2, 3)}
DATA = {"vip": f"{NETWORK}.100", "peers": list(PEERS.values()), "secret": secrets.token_hex(32)}
QUEUES = ["orders.quorum"]


@pytest.fixture(scope="module")
def hosts(root, tmp_path_factory):
    with SeededHosts(tmp_path_factory.mktemp("peers"), root, DATA) as hosts:
        hosts.create(**PEERS)
        for name in PEERS:
            console = hosts.folder / f"{name}.console"
            while "warren is set up" not in (text := console.read_text(errors="replace")):
                assert "warren is not set up" not in text, text
                time.sleep(1)
        yield hosts


def test_they_are_one_cluster(hosts):
    status = json.loads(hosts.run("node3", "warrenctl cluster_status --formatter json"))
    assert sorted(status["running_nodes"]) == [f"warren@{name}" for name in PEERS]


def test_each_has_keys_and_an_identity_of_its_own(hosts):
    script = "sha256sum /etc/machine-id /etc/ssh/ssh_host_ed25519_key /etc/warren/tls.pem"
    assert len({line for name in PEERS for line in hosts.run(name, script).splitlines()}) == 9


def test_confirmed_messages_outlast_the_host_with_the_vip(hosts):
    site = SimpleNamespace(hosts=hosts, folder=hosts.folder, variables={"warren_vip": DATA["vip"]},
                           secret=lambda name: admin_password(DATA["secret"]))
    with publishing(site, QUEUES) as summary:
        holder, = [name for name in PEERS if DATA["vip"] in hosts.run(name, "ip address")]
        hosts.destroy(holder)
    eventually(lambda: assert_nothing_lost(site, summary, QUEUES), [AssertionError], 60)
