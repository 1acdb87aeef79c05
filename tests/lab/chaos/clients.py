"""Clients that reconnect through the VIP, each on a thread.

They give up on a connection only when it breaks or its heartbeats stop. One on which the broker
stays silent about a confirm or a delivery is kept, so that a reconnect cannot hide that fault.
"""

import contextlib
import http.client
import itertools
import random
import select
import threading
import time
import traceback

from support import payloads, wire
from support.api import Api, path
from support.client import PERSISTENT, Connection, Disconnected, Refused
from warren_lab.programs import MANAGEMENT_PORT

HEARTBEAT_S = 2
CONNECT_TIMEOUT_S = 1
RETRY_S = 0.2
TICK_S = 0.05


class BeatingConnection(Connection):
    def __init__(self, endpoint):
        super().__init__(endpoint, connect_timeout_s=CONNECT_TIMEOUT_S)
        self.socket.settimeout(2 * HEARTBEAT_S)
        self._heard = self._beaten = time.monotonic()

    def listen(self, seconds):
        """Moves what arrives in that time to the inboxes."""
        deadline = time.monotonic() + seconds
        while self.has_buffered_input or select.select(
                [self.socket], [], [], max(0, deadline - time.monotonic()))[0]:
            self._fill(1)
            if self._received[0] == wire.FRAME_HEARTBEAT:
                self.read_frame()
            else:
                self.read_method()
            self._heard = time.monotonic()
        if time.monotonic() - self._heard > 2 * HEARTBEAT_S:
            raise TimeoutError("no heartbeat")
        if time.monotonic() - self._beaten > HEARTBEAT_S / 4:
            self.write(wire.heartbeat_frame())
            self._beaten = time.monotonic()


class Client(threading.Thread):
    def __init__(self, lab, name, seed):
        super().__init__(name=name, daemon=True)
        self.is_wanted = threading.Event()
        self.is_wanted.set()
        self.state = "new"
        self.failure = None
        self._lab, self._endpoint = lab, lab.endpoint()
        self._random = random.Random(f"{seed} {name}")
        self._is_stopped = False

    def stop(self):
        self._is_stopped = True

    def run(self):
        with self._lab.on("client"):
            while not self._is_stopped:
                try:
                    if self.is_wanted.wait(RETRY_S):
                        self._attempt()
                except (OSError, Disconnected, Refused, http.client.HTTPException) as error:
                    self.state = f"{time.strftime('%T')} {error!r}"
                    time.sleep(RETRY_S)
                except Exception:
                    self.failure = f"{self.name}: {traceback.format_exc()}"
                    return

    def _attempt(self):
        with BeatingConnection(self._endpoint) as connection:
            self._work(connection.handshake(heartbeat=HEARTBEAT_S).channel())

    def _ticks(self, connection):
        self.state = f"{time.strftime('%T')} connected from {connection.socket.getsockname()}"
        while self.is_wanted.is_set() and not self._is_stopped:
            yield
            connection.listen(TICK_S)


class Publisher(Client):
    WINDOW = 60
    PER_TICK = 3
    SIZES = [20, 100, 100, 100, 500, 500, 2000, 20_000]

    def __init__(self, lab, seed, ledger, routing_key):
        super().__init__(lab, f"publisher of {ledger.queue}", seed)
        self._ledger, self._routing_key = ledger, routing_key
        self._numbers = itertools.count()
        self._unconfirmed = {}  # number: its latest attempt

    def _work(self, channel):
        channel.call("confirm.select")
        tags, in_flight, again = itertools.count(1), {}, list(self._unconfirmed)
        for _ in self._ticks(channel.connection):
            while channel.inbox:
                answer = channel.receive()
                assert answer.name in ("basic.ack", "basic.nack"), answer
                last = answer.delivery_tag
                for tag in [t for t in in_flight if t < last and answer.multiple] + [last]:
                    number = in_flight.pop(tag)
                    if answer.name == "basic.ack":
                        self._ledger.note_confirmed(number, self._unconfirmed.pop(number))
                    else:
                        again.append(number)
            for _ in range(min(self.PER_TICK, self.WINDOW - len(in_flight))):
                in_flight[next(tags)] = number = again.pop(0) if again else next(self._numbers)
                self._publish(channel, number)

    def _publish(self, channel, number):
        attempt = self._unconfirmed[number] = self._unconfirmed.get(number, -1) + 1
        self._ledger.note_sent(number, attempt)
        channel.publish(self._routing_key, payloads.make(number, self._random.choice(self.SIZES)),
                        mandatory=True, delivery_mode=PERSISTENT, message_id=str(number),
                        priority=self._random.randrange(3),
                        headers={"for": self._ledger.queue, "attempt": attempt})


class Consumer(Client):
    """Acknowledges at one tick in four, so that a fault finds deliveries unacknowledged."""

    def __init__(self, lab, seed, ledger, number):
        super().__init__(lab, f"consumer {number} of {ledger.queue}", seed)
        self._ledger, self._number = ledger, number

    def _work(self, channel):
        channel.call("basic.qos", prefetch_count=1000)
        channel.consume(self._ledger.queue)
        tag = None
        try:
            for _ in self._ticks(channel.connection):
                tag = self._take_deliveries(channel) or tag
                if channel.inbox:
                    channel.expect("basic.cancel")
                    return
                if tag and self._random.random() < 0.25:
                    channel.ack(tag, multiple=True)
                    tag = None
        finally:
            self._take_deliveries(channel)

    def _take_deliveries(self, channel):
        tag = None
        while channel.inbox and channel.inbox[0].name == "basic.deliver":
            delivery = channel.inbox.popleft()
            self._ledger.note_delivered(self._number, delivery)
            tag = delivery.delivery_tag
        return tag


class Operator(Client):
    """Moves one queue's replicas by policy, rebalances the leaders, and makes and lists queues."""

    REPLICAS = [{"ha-mode": "all"},
                *({"ha-mode": "exactly", "ha-params": count} for count in (1, 1, 2)),
                *({"ha-mode": "nodes", "ha-params": [f"warren@node{n}"]} for n in (1, 3))]

    def __init__(self, lab, seed, queue):
        super().__init__(lab, "operator", seed)
        self.change_times = []
        self._queue = queue

    def _attempt(self):
        endpoint = self._endpoint
        with Api(f"http://{endpoint.host}:{MANAGEMENT_PORT}", endpoint.user, endpoint.password,
                 timeout_s=2 * HEARTBEAT_S) as api:
            reply = api.request("PUT", path("policies", "/", "moving"), {
                "pattern": f"^{self._queue}$", "definition": self._random.choice(self.REPLICAS)})
            self.state = f"{time.strftime('%T')} {reply.status} {reply.body}"
            if reply.status < 300:
                self.change_times.append(time.monotonic())
            with contextlib.suppress(TimeoutError):
                api.request(*self._random.choice([
                    ("POST", path("rebalance", "queues"), {}), ("GET", path("queues")),
                    ("PUT", path("queues", "/", "passing"), {"durable": True}),
                    ("DELETE", path("queues", "/", "passing"))]))
        time.sleep(self._random.uniform(0.2, 1.5))
