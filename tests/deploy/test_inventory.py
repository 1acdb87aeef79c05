"""A bad inventory stops the site playbook before it connects to anything. These need no root."""

import pytest
from playbooks import Inventory


@pytest.fixture
def example(tmp_path):
    return lambda name: Inventory(name, tmp_path, packages="")


def assert_refused(inventory, *reasons):
    # Should the check let it through, it still reaches no host.
    outcome = inventory.attempt("site.yml", "-e", "ansible_ssh_executable=/bin/false")
    assert not outcome.succeeded
    assert [reason for reason in reasons if reason not in outcome.output] == [], outcome.output
    assert "Generate the secrets" not in outcome.output
    return outcome


def test_no_brokers(example):
    inventory = example("single")
    inventory.group("brokers").clear()
    assert_refused(inventory, "The group brokers is empty")


def test_every_fault_of_the_hosts_is_named_at_once(example):
    inventory = example("two-tier")
    inventory.group("etcd").pop("node3")
    inventory.group("retired").update(lb2={}, old={"ansible_host": "192.0.2.12"})
    inventory.group("brokers")["node1"] |= {"warren_weight": 300, "ansible_host": "node1.example"}
    inventory.group("brokers")["node2"]["ansible_host"] = "192.0.2.23"
    inventory.group("balancers")["lb2"]["warren_priority"] = 200
    inventory.variables["warren_vip"] = "192.0.2.11"
    assert_refused(
        inventory, "etcd has 2 hosts, but needs an odd number", "lb2 is retired",
        "node1's warren_weight is '300'", "node1 has no IPv4 address",
        "node2 and node3 have the same address", "lb1 and lb2 have the same warren_priority",
        "The VIP 192.0.2.11 is lb1's own address", "old is retired, but has the address of lb2")


def test_every_fault_of_the_variables_is_named_at_once(example, tmp_path):
    inventory = example("all-in-one")
    inventory.group("etcd").clear()
    inventory.variables |= {
        "warren_vip": "192.0.2.100/24", "warren_balancer": "lvs", "warren_balance": "random",
        "warren_balence": "x", "warren_amqps_port": 5672, "warren_stats_port": "8404",
        "warren_package_dir": str(tmp_path), "warren_vhosts": ["shop"],
        "warren_users": [{"name": "guest", "password": "not for the log"}, {"name": "alice"}]}
    outcome = assert_refused(
        inventory, "Several brokers need etcd", "Balancers need warren_vip",
        "warren_balance is 'random', but must be one of", "no variable warren_balence",
        "node1 cannot be both a broker and an LVS balancer", "have the same port, 5672",
        "warren_stats_port is '8404', but must be an unquoted number", "run scripts/package",
        "Entry 1 of warren_vhosts has no name", "Entry 2 of warren_users has no password",
        "must not have 'guest'", "A policy is for 'shop', which is not in warren_vhosts")
    assert "not for the log" not in outcome.output
