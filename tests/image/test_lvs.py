"""LVS, in a guest because the test machine's kernel may have no IPVS."""

import json
from collections import Counter
from pathlib import Path

import pytest
from guests import BAD_DATA, LIFETIME_S, Guest, eventually

pytestmark = pytest.mark.timeout(LIFETIME_S)
LAB = Path(__file__).with_name("lvs_lab.py").read_text()
NODES = ["node1", "node2", "node3"]
FORWARDING = {"DR": " -g ", "TUN": " -i "}


@pytest.fixture(scope="module")
def guest(image, tmp_path_factory):
    with Guest(image, tmp_path_factory.mktemp("lvs"), warren=BAD_DATA) as guest:
        guest.await_console("warren is not set up: .*\n")
        eventually(lambda: guest.run("true"), [AssertionError])
        guest.run("python3 - up", LAB)
        yield guest


def spread(guest, mode, balance, scheduler):
    """node1 is drained under direct routing, and killed under the tunnel."""
    found = json.loads(guest.run(f"python3 - spread {mode} {balance}", LAB))
    print(mode, scheduler, found["weights"], counts(found["first"]), counts(found["without node1"]))
    assert f"-s {scheduler}" in found["table"] and found["table"].count(FORWARDING[mode]) == 3
    assert set(found["without node1"]) == {"node2", "node3"}
    return found


def counts(places):
    return [Counter(places)[node] for node in NODES]


def test_bad_data_is_named_on_the_console_and_starts_nothing(guest):
    assert "secret must be a text of at least 32 characters" in guest.console()
    assert BAD_DATA["secret"] not in guest.console()
    assert guest.run("systemctl is-active warren etcd || true").split() == ["inactive"] * 2


@pytest.mark.parametrize("mode", FORWARDING)
def test_round_robin(guest, mode):
    assert counts(spread(guest, mode, "round-robin", "rr")["first"]) == [20, 20, 20]


@pytest.mark.parametrize("mode", FORWARDING)
def test_weighted_round_robin(guest, mode):
    found = spread(guest, mode, "weighted-round-robin", "wrr")
    # The agents' measured load has a say, too.
    assert counts(found["first"] + found["second"]) == pytest.approx([20, 40, 60], abs=8)


@pytest.mark.parametrize("mode", FORWARDING)
def test_source_hash_moves_only_a_lost_nodes_clients(guest, mode):
    found = spread(guest, mode, "source-hash", "sh")
    assert found["first"] == found["second"] and min(counts(found["first"])) >= 10
    moved = {old for old, new in zip(found["first"], found["without node1"]) if old != new}
    assert moved == {"node1"}


def test_a_connection_outlasts_its_balancer(guest):
    found = json.loads(guest.run("python3 - move", LAB))
    assert found["greeted"] and set(found["new"]) == set(NODES)
