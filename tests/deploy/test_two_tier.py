"""Two balancers and three brokers: set-up, changes of members, and backups."""

import re
from pathlib import Path

import pytest
from clients import QUEUES, ask, assert_nothing_lost, back_up, names, publishing
from support.waiting import wait_until

EXAMPLE = "two-tier"
pytestmark = pytest.mark.timeout(1800)


def assert_members(site):
    """The brokers, etcd and the balancers all agree with the inventory."""
    brokers = sorted(site.group("brokers"))
    status = ask(site, "node1", "cluster_status")
    nodes = [f"warren@{name}" for name in brokers]
    assert sorted(status["disk_nodes"]) == sorted(status["running_nodes"]) == nodes
    members = site.hosts.run("node1", "warren-etcdctl endpoint health >&2; "
                                      "warren-etcdctl member list | cut -d, -f3")
    assert sorted(members.split()) == sorted(site.group("etcd"))
    servers = site.hosts.run("lb2", "awk '$1 == \"server\" {print $2}' /etc/haproxy/haproxy.cfg")
    assert sorted(set(servers.split())) == brokers


def test_a_second_run_changes_nothing(site):
    assert_members(site)
    assert site.run("site.yml").changes == {}


def test_a_broker_drops_the_vip_that_lvs_no_longer_sends_it(site):
    def vips():
        return re.findall(r"inet (\S+)/32", site.hosts.run("node1", "ip address show dev lo"))

    for vip in "192.0.2.101", "192.0.2.102":
        site.run(Path(__file__).with_name("lvs-node.yml"), "-e", f"warren_vip={vip}")
        assert vips() == [vip]
    site.run("configure.yml", "--limit", "node1")
    assert vips() == []
    assert site.hosts.run("node1", "! systemctl is-enabled warren-lvs-node") == "disabled"


def test_nodes_are_added_removed_and_replaced_under_load(site):
    with publishing(site) as summary:
        site.group("brokers")["node4"] = {"ansible_host": "192.0.2.24"}
        site.hosts.create(node4="192.0.2.24")
        site.run("add-node.yml")
        assert_members(site)

        site.group("retired")["node3"] = site.group("brokers").pop("node3")
        site.group("etcd")["node4"] = site.group("etcd").pop("node3")
        site.run("remove-node.yml")
        assert_members(site)
        assert site.hosts.attempt("node3", "pgrep 'warren|etcd'").returncode == 1
        site.hosts.destroy("node3")

        site.hosts.destroy("node2")
        site.hosts.create(node2="192.0.2.22")
        site.run("replace-node.yml", "-e", "warren_node=node2")
        assert_members(site)
    assert_nothing_lost(site, summary)
    wait_until(lambda: all(
        sorted(row["online"]) == ["warren@node1", "warren@node2", "warren@node4"]
        for row in ask(site, "node1", "list_queues name online") if row["name"] == QUEUES[1]),
        "the replicas to be rebuilt")


def test_a_backup_with_messages_takes_the_site_back(site):
    queues = ["saved.classic", "saved.quorum"]
    with publishing(site, queues) as summary:
        pass
    backup = back_up(site, "-e", "warren_with_messages=true")
    site.hosts.run("node1", "warrenctl delete_queue saved.classic; "
                            "warrenctl purge_queue saved.quorum; warrenctl add_vhost later")

    site.run("restore.yml", "-e", f"warren_backup={backup} warren_with_messages=true")
    assert names(site, "node1", "list_vhosts") == ["/"]
    assert_nothing_lost(site, summary, queues)


def test_a_dead_node_gives_way_to_a_new_one_under_load(site):
    queues = ["bereft.classic", "bereft.quorum"]
    with publishing(site, queues) as summary:
        site.hosts.destroy("node2")
        site.group("retired")["node2"] = site.group("brokers").pop("node2")
        site.group("etcd")["lb1"] = site.group("etcd").pop("node2")
        site.group("brokers")["node5"] = {"ansible_host": "192.0.2.25"}
        site.hosts.create(node5="192.0.2.25")
        site.run("remove-node.yml")
    assert_members(site)
    assert_nothing_lost(site, summary, queues)


def test_a_machine_that_took_a_retired_hosts_address_is_left_alone(site):
    site.hosts.destroy("node5")
    site.hosts.create(other="192.0.2.25")
    site.hosts.run("other", "mkdir /etc/warren /var/lib/warren; touch /var/lib/warren/kept; "
                            "echo WARREN_NODENAME=warren@other >/etc/warren/environment")
    site.group("retired").clear()
    site.group("retired")["node5"] = site.group("brokers").pop("node5")
    output = site.run("remove-node.yml").output
    assert "node5 is removed: delete it from the inventory. It does not answer" in output
    assert_members(site)
    site.hosts.run("other", "test -e /var/lib/warren/kept")


def test_neither_of_two_brokers_is_restarted_unless_downtime_is_accepted(site):
    old = site.hosts.run("node1", "pidof warren-server")
    refused = site.attempt("site.yml", "-e", "warren_restart=true warren_timeout_s=10")
    assert not refused.succeeded and "bereft.quorum" in refused.output
    assert site.hosts.run("node1", "pidof warren-server") == old
    site.run("site.yml", "-e", "warren_restart=true warren_accept_downtime=true")
    assert site.hosts.run("node1", "pidof warren-server") != old
