"""What the brokers do with the connections of a balancer that has vanished."""

import contextlib
import dataclasses
import time

import pytest

from support.client import Connection
from support.waiting import outlast
from warren_lab.topology import find_host

pytestmark = pytest.mark.long

REAPING_S = 10
# More than the sockets between a node and a client that does not read can hold.
FLOOD = [bytes(100_000)] * 300


def test_vanished_balancers_connections_are_reaped_but_a_slow_reader_is_not(lab, capsys):
    """None of the clients has heartbeats."""
    vip, holder = lab.endpoint(), lab.active_balancer()
    with contextlib.ExitStack() as cleanup:
        def open_channel(endpoint):
            with lab.on("client"):
                connection = cleanup.enter_context(Connection(endpoint))
            return connection.handshake(heartbeat=0).channel()

        def consume(queue, bodies):
            direct.publish_confirmed(direct.declare_durable(queue), bodies)
            consumer = open_channel(vip)
            consumer.consume(queue)
            return consumer

        direct = open_channel(dataclasses.replace(vip, host=find_host("node1").address))
        open_channel(vip).declare_queue("exclusive", exclusive=True)
        consume("idle", ["held"]).deliveries(1)
        consume("written-to", ["held"]).deliveries(1)
        consume("stalled", FLOOD)
        outlast(15_000)
        assert direct.inspect("stalled").consumer_count == 1
        consume("just-stalled", FLOOD)

        began = time.monotonic()
        lab.run("kill", holder)
        direct.publish_confirmed("written-to", ["sent into the void"])
        direct.wait_until_deleted("exclusive")
        waiting = {"idle": 1, "written-to": 2, "stalled": len(FLOOD), "just-stalled": len(FLOOD)}
        for queue, count in waiting.items():
            direct.wait_for_count(queue, count)
        elapsed_s = time.monotonic() - began
    with capsys.disabled():
        print(f"\nreaped after {elapsed_s:.1f} s")
    assert elapsed_s < REAPING_S


def test_balancer_that_has_lost_the_vip_lets_go_of_its_connections(lab):
    vip, holder = lab.endpoint(), lab.active_balancer()
    with lab.on("client"):
        stranded = Connection(vip)
        direct = Connection(dataclasses.replace(vip, host=find_host("node1").address))
    with stranded, direct:
        stranded.handshake(heartbeat=0).channel().declare_queue("stranded", exclusive=True)
        lab.run("kill", holder, "keepalived")
        lab.run("start", holder)
        began = time.monotonic()
        direct.handshake().channel().wait_until_deleted("stranded")
        assert time.monotonic() - began < REAPING_S
