"""Each kind of link over a slow or broken network, and with a crash at either end."""

import socket
import threading

import pytest

from support.client import numbered
from support.waiting import PATIENCE_S, Stopwatch

pytestmark = pytest.mark.warren_only(reason="test_links_rabbitmq.py runs RabbitMQ with its plugins")

KINDS = ["shovel that pulls", "shovel that pushes", "exchange", "queue"]


class Transfer:
    """A link, through a relay, that brings what `send` is given to the receiver's queue."""

    def __init__(self, kind, sender, receiver, delay_s, prefetch):
        self.kind, self.sender, self.receiver = kind, sender, receiver
        self.runner, far = (sender, receiver) if "pushes" in kind else (receiver, sender)
        self.gate = threading.Event()
        self.gate.set()
        self.relay, url = far.relay(self.gate, delay_s)
        receiver.listen("amq.direct", "q")
        if kind == "exchange":
            receiver.federate("^amq.direct$", url, prefetch_count=prefetch)
        else:
            sender.listen("amq.direct", "q")
        if kind == "queue":
            receiver.federate("^q$", url, prefetch_count=prefetch)
        elif "shovel" in kind:
            uris = (sender.local, url) if "pushes" in kind else (url, receiver.local)
            self.runner.shovel(src_uri=uris[0], src_queue="q", dest_uri=uris[1], dest_queue="q",
                               src_prefetch_count=prefetch)
        self.wait_for(failure=False)

    def wait_for(self, failure):
        if "shovel" in self.kind:
            return self.runner.wait_for_shovel("terminated" if failure else "running")
        return self.runner.wait_for_links(status="error" if failure else "running")[0]

    def restart(self):
        """Spares the reconnect delay."""
        status = self.wait_for(failure=True)
        where = ["s"] if "shovel" in self.kind else [status["id"], status["node"]]
        self.runner.api.delete("shovels" if "shovel" in self.kind else "federation-links", "vhost",
                               self.runner.vhost, *where, "restart")

    def send(self, count):
        """They start to cross only when all are there."""
        self.gate.clear()
        self.sender.channel.publish_confirmed("q", numbered(count), exchange="amq.direct")
        self.consume()
        self.stopwatch = Stopwatch()
        self.gate.set()

    def consume(self):
        """Nothing is acknowledged, so a new consumer sees all that the receiver has kept."""
        self.consumer = self.receiver.connect()
        self.consumer.consume("q")

    def receive(self, count):
        """Returns that many different messages in order of arrival, and how many were repeats."""
        seen, total = {}, 0
        while len(seen) < count:
            seen[self.consumer.receive("basic.deliver").body.decode()] = total = total + 1
        return list(seen), total - count


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("victim", ["network", "sender", "receiver"])
def test_failure_mid_transfer_loses_nothing(start_broker, make_site, kind, victim):
    sender, receiver = (
        make_site(start_broker({"journal.file_size": "256KiB"}) if victim == role else None)
        for role in ("sender", "receiver"))
    transfer = Transfer(kind, sender, receiver, delay_s=0.002, prefetch=20)
    transfer.send(400)
    transfer.receive(40)
    transfer.gate.clear()
    killed = {"sender": sender, "receiver": receiver}.get(victim)
    if killed is sender:
        sender.fill("synced", [""])  # or acks that wait for a slow disk would be repeats too
    if killed:
        killed.broker.kill()
    transfer.relay.sever()
    transfer.gate.set()
    if killed:
        killed.start_again()
    if killed is not transfer.runner:
        transfer.restart()
    if killed is not receiver:
        transfer.consumer.close()
    transfer.consume()
    texts, repeats = transfer.receive(400)
    assert sorted(texts, key=int) == numbered(400) and repeats <= 60


def test_silent_peer_is_noticed_and_tried_again(here, there):
    gate = threading.Event()
    gate.set()
    _, url = there.relay(gate)
    here.shovel(src_uri=url + "?heartbeat=1", src_queue="q", dest_uri=here.local, dest_queue="q")
    here.wait_for_shovel()
    gate.clear()
    there.fill("q", ["m"])
    assert "heartbeats" in here.wait_for_shovel("terminated")["reason"]
    gate.set()
    assert here.take("q", 1) == ["m"]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_round_trip_of_100_ms_carries_a_whole_prefetch(here, there, kind):
    transfer = Transfer(kind, there, here, delay_s=0.05, prefetch=250)
    transfer.send(1000)
    assert transfer.receive(1000) == (numbered(1000), 0)
    transfer.stopwatch.assert_reached(300)
    # One message to a round trip would take 100 s.
    assert transfer.stopwatch.elapsed_ms < 5000


def test_attempts_on_a_peer_that_hangs_up_grow_further_apart(here):
    with socket.create_server(("127.0.0.1", 0)) as peer:
        peer.settimeout(PATIENCE_S)
        since_start = Stopwatch()
        here.shovel(src_uri=here.local, src_queue="q", reconnect_delay=1,
                    dest_uri=f"amqp://127.0.0.1:{peer.getsockname()[1]}")
        for _ in range(3):
            peer.accept()[0].close()
        since_start.assert_reached(1000 + 2000)
