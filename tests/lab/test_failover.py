"""A client publishes through the VIP while parts of the appliance die, and loses nothing."""

import re
import signal

import pytest

from lab_driver import NODES
from support.waiting import wait_until
from warren_lab import processes


@pytest.fixture
def report(capsys):
    def show(event, gap_s):
        with capsys.disabled():
            print(f"\n{event}: {gap_s:.3f} s between confirms")

    return show


@pytest.mark.parametrize("event, command, program", [
    ("balancer loses power", "kill", []),
    ("balancer is cut off", "cut", []),
    ("Keepalived is killed", "kill", ["keepalived"]),
    ("HAProxy is killed", "kill", ["haproxy"]),
], ids=["power", "cut", "keepalived", "haproxy"])
def test_other_balancer_takes_over(lab, report, event, command, program):
    first = lab.active_balancer()
    with lab.publishing() as publisher:
        gap_s = publisher.gap_s(lambda: lab.run(command, first, *program))
    report(event, gap_s)
    assert gap_s < 1

    (second,) = set(lab.hosts_with("holds the VIP")) - {first}
    lab.repair()
    # After a partition both hold the VIP, and the higher priority keeps it.
    assert lab.active_balancer() == ("lb1" if command == "cut" else second)


def test_frozen_haproxy_loses_the_vip(lab, report):
    first = lab.active_balancer()

    def signal_haproxy(number):
        processes.send_signal(processes.label(lab.name, first, "haproxy"), number)

    try:
        with lab.publishing() as publisher:
            gap_s = publisher.gap_s(lambda: signal_haproxy(signal.SIGSTOP))
    finally:
        signal_haproxy(signal.SIGCONT)
    report("HAProxy freezes", gap_s)
    assert gap_s < 2
    assert lab.active_balancer() != first


@pytest.mark.parametrize("event, program", [
    ("leader loses power", []),
    ("leader is killed", ["warren-server"]),
], ids=["power", "broker"])
def test_node_dies_and_returns(lab, report, event, program):
    with lab.publishing(leader="node1") as publisher:
        gap_s = publisher.gap_s(lambda: lab.run("kill", "node1", *program))
        lab.wait_until_balancers_see("node1", "DOWN")
        lab.run("start", "node1")
    report(event, gap_s)
    assert gap_s < 3


def test_cut_off_node_is_down_until_the_network_heals(lab, report):
    with lab.publishing(leader="node2") as publisher:
        gap_s = publisher.gap_s(lambda: lab.run("cut", "node2"))
        paused = re.compile(r"^node2 .*agent says down: it is paused", re.MULTILINE)
        wait_until(lambda: paused.search(lab.run("status")), "the agent to report the partition")
        lab.wait_until_balancers_see("node2", "DOWN")
        lab.run("heal")
    report("leader is cut off", gap_s)
    assert gap_s < 3
    assert lab.hosts_with("agent says up: AMQP answers") == list(NODES)


def test_every_node_loses_power(lab):
    with lab.publishing():
        for node in NODES:
            lab.run("kill", node)
        for node in reversed(NODES):
            lab.run("start", node)
