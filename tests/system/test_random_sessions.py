"""Whatever several clients pipeline at shared queues, the broker answers and then stops cleanly.

Most of the worth is in a sanitized build. WARREN_TEST_SEED repeats a run's choices, though not its
timing.
"""

import contextlib
import random
import select
import threading
import time

import pytest

from support import wire
from support.client import Connection, Disconnected, Refused, x_arguments
from support.seeds import chosen_seed

pytestmark = pytest.mark.warren_only(reason="uses exchange types that RabbitMQ lacks")

SETTINGS = {"journal.file_size": "64KiB", "queue_memory_limit": "1MiB"}
REPLY_TO = "amq.rabbitmq.reply-to"
EXCHANGE_TYPES = ["direct", "fanout", "topic", "headers", "x-consistent-hash", "x-modulus-hash"]
EXCHANGES = [*EXCHANGE_TYPES, "delayed"]
SHARDED = "x-modulus-hash"
SHARDS = [f"sharding: {SHARDED} - {number}" for number in range(2)]
QUEUES = ["1", "2", "3", "4", *SHARDS]  # digits, so that they are weights as well as keys
CHANNELS = [1, 2, 3]
TAGS = ["a", "b", "c"]
NOT_ALLOWED = 530  # for a consumer tag in use: the only connection error that is asked for


class Dice(random.Random):
    def chance(self, probability=0.5):
        return self.random() < probability

    def some(self, probability, **choices):
        """Each of the names with that probability, with one of its values."""
        return {name: self.choice(values) for name, values in choices.items()
                if self.chance(probability)}

    def flags(self, probability, *names):
        return {name: self.chance(probability) for name in names}


def random_queue(dice):
    arguments = dice.some(
        0.2, message_ttl=[0, 5, 50], expires=[5, 200], max_length=[0, 1, 20],
        max_length_bytes=[100_000], overflow=["reject-publish", "reject-publish-dlx"],
        queue_mode=["lazy"], single_active_consumer=[True], consumer_timeout=[20],
        deduplication_window=[3])
    arguments |= dice.some(0.5, dead_letter_exchange=["", *EXCHANGES])
    if dice.chance(0.25):
        arguments |= {"queue_type": "quorum", **dice.some(0.5, delivery_limit=[0, 2])}
        return {"durable": True, "arguments": x_arguments(**arguments)}
    arguments |= dice.some(0.3, max_priority=[3])
    return {"durable": dice.chance(), "auto_delete": dice.chance(0.3),
            "exclusive": dice.chance(0.05), "arguments": x_arguments(**arguments)}


def random_exchange(dice, name):
    arguments = {"alternate-exchange": dice.choice(EXCHANGES)} if dice.chance(0.3) else {}
    if name == "delayed":
        arguments["x-delayed-type"] = dice.choice(EXCHANGE_TYPES)
    if name == SHARDED:
        arguments["x-shards-per-node"] = len(SHARDS) + 1
    return {"type": "x-delayed-message" if name == "delayed" else name, "arguments": arguments,
            "durable": dice.chance(), "auto_delete": dice.chance(0.3)}


class Script:
    """Makes the frames of one random act on a channel, declaring what it needs most of the time."""

    def __init__(self, dice, definitions, channel):
        self.dice, self.definitions, self.channel = dice, definitions, channel
        self.frames = []
        self.reset()

    def reset(self):
        self.unsettled, self.tags, self.mode = [], set(), None

    def add(self, name, **arguments):
        self.frames.append(self.channel.frame(name, **arguments))

    def add_maybe_nowait(self, name, **arguments):
        self.add(name, nowait=self.dice.chance(), **arguments)

    def act(self):
        acts = {self.publish: 30, self.settle: 20, self.get: 10, self.consume: 8, self.bind: 8,
                self.cancel: 4, self.select_or_commit: 8, self.qos: 2, self.recover: 1,
                self.purge: 1, self.delete: 3, self.unbind: 2, self.reopen: 2, self.request: 1}
        self.dice.choices(list(acts), list(acts.values()))[0]()
        frames, self.frames = self.frames, []
        return b"".join(frames)

    def queue(self):
        name = self.dice.choice(QUEUES)
        if self.dice.chance(0.9):
            self.add_maybe_nowait("queue.declare", queue=name, **self.definitions[name])
        return name

    def exchange(self, *names):
        name = self.dice.choice(names or EXCHANGES)
        if self.dice.chance(0.95):
            self.add_maybe_nowait("exchange.declare", exchange=name, **self.definitions[name])
        return name

    def source(self):
        return self.exchange(SHARDED) if self.dice.chance(0.2) else self.queue()

    def publish(self, **properties):
        dice = self.dice
        exchange = self.exchange() if dice.chance() else ""
        for _ in range(dice.choice([1, 1, 8])):
            headers = dice.some(0.2, CC=[QUEUES[:2]], BCC=[QUEUES[2:]], k=[1], **{"x-delay": [9]})
            self.frames.append(self.channel.publish_frames(
                dice.choice(QUEUES), bytes(dice.choice([0, 10, 10, 1000, 40_000])), exchange,
                mandatory=dice.chance(0.2), headers=headers, **properties,
                **dice.some(0.4, delivery_mode=[2], priority=[1, 9], message_id=list("abcdefgh"),
                            expiration=["0", "10", "60000"])))

    def request(self):
        if "replies" not in self.tags:
            self.tags.add("replies")
            self.add("basic.consume", queue=REPLY_TO, consumer_tag="replies", no_ack=True)
        self.publish(reply_to=REPLY_TO)

    def receive(self, method):
        if method.name == "channel.close":
            self.add("channel.close-ok")
            self.add("channel.open")
            self.reset()
        elif method.name in ("basic.deliver", "basic.get-ok"):
            if method.name == "basic.get-ok" or method.consumer_tag in TAGS:
                self.unsettled.append(method.delivery_tag)
            if "reply_to" in method.properties:
                self.frames.append(self.channel.publish_frames(method.properties["reply_to"]))

    def settle(self):
        if not self.unsettled:
            return
        index = self.dice.randrange(len(self.unsettled))
        tag, multiple = self.unsettled[index], self.dice.chance()
        del self.unsettled[0 if multiple else index:index + 1]
        if self.dice.chance():
            self.add("basic.ack", delivery_tag=tag, multiple=multiple)
        else:
            self.add("basic.nack", delivery_tag=tag, multiple=multiple, requeue=self.dice.chance())

    def get(self):
        self.add("basic.get", queue=self.source(), no_ack=self.dice.chance(0.1))

    def consume(self):
        tag = self.dice.choice([*TAGS, ""])
        if tag in self.tags:
            return
        self.tags |= {tag} - {""}
        self.add_maybe_nowait(
            "basic.consume", queue=self.source(), consumer_tag=tag, no_ack=not tag,
            exclusive=self.dice.chance(0.05),
            arguments=x_arguments(**self.dice.some(0.3, priority=[-1, 1])))

    def cancel(self):
        tag = self.dice.choice([*TAGS, "replies"])
        self.tags.discard(tag)
        self.add_maybe_nowait("basic.cancel", consumer_tag=tag)

    def binding(self):
        return {"routing_key": self.dice.choice(QUEUES[:4] * 4 + ["#", "*"]),
                "arguments": self.dice.some(0.2, k=[1])}

    def bind(self, verb="bind"):
        if self.dice.chance(0.8):
            self.add(f"queue.{verb}", queue=self.queue(), exchange=self.exchange(),
                     **self.binding())
        else:
            self.add_maybe_nowait(f"exchange.{verb}", destination=self.exchange(),
                                  source=self.exchange(), **self.binding())

    def unbind(self):
        self.bind("unbind")

    def select_or_commit(self):
        if not self.mode:
            self.mode = self.dice.choice(["tx", "confirm"])
            self.add(f"{self.mode}.select")
        elif self.mode == "tx":
            self.add("tx.commit" if self.dice.chance(0.8) else "tx.rollback")

    def qos(self):
        self.add("basic.qos", prefetch_count=self.dice.choice([0, 1, 5]),
                 is_global=self.dice.chance())

    def recover(self):
        self.unsettled = []
        self.add(self.dice.choice(["basic.recover", "basic.recover-async"]), requeue=True)

    def purge(self):
        self.add_maybe_nowait("queue.purge", queue=self.source())

    def delete(self):
        if self.dice.chance(0.7):
            self.add_maybe_nowait("queue.delete", queue=self.dice.choice(QUEUES),
                                  **self.dice.flags(0.1, "if_unused", "if_empty"))
        else:
            self.add_maybe_nowait("exchange.delete", exchange=self.dice.choice(EXCHANGES),
                                  if_unused=self.dice.chance(0.1))

    def reopen(self):
        self.add("channel.close")
        self.add("channel.open")
        self.reset()


class Client:
    def __init__(self, dice, definitions, endpoint):
        self.dice = dice
        self.connection = Connection(endpoint).handshake()
        self.scripts = [Script(dice, definitions, self.connection.channel(n)) for n in CHANNELS]

    def catch_up(self, wait_s):
        while select.select([self.connection.socket], [], [], wait_s)[0]:
            self.connection.read_method()
            wait_s = 0
        for script in self.scripts:
            while script.channel.inbox:
                script.receive(script.channel.inbox.popleft())

    def play(self):
        """Sends a burst. Returns false if the connection has ended, one way or another."""
        dice = self.dice
        self.catch_up(dice.choice([0, 0, 0.001]))
        burst = b"".join(dice.choice(self.scripts).act() for _ in range(dice.randint(1, 12)))
        ending = dice.choices([None, "drop", "close", "offend"], [97, 1, 1, 1])[0]
        self.connection.write(burst[:dice.randint(0, len(burst))] if ending == "drop" else burst)
        if ending == "close":
            self.close()
        elif ending == "offend":
            self.connection.write(wire.heartbeat_frame(1))
        return ending is None

    def close(self):
        """The reply waits for every channel's earlier methods, so it shows that none is stuck."""
        with tolerating_a_reused_tag():
            self.connection.close()


@contextlib.contextmanager
def tolerating_a_reused_tag():
    try:
        yield
    except Refused as refusal:
        assert refusal.close.reply_code == NOT_ALLOWED, refusal


def play_round(dice, broker, seconds):
    definitions = {name: random_queue(dice) for name in QUEUES}
    definitions |= {name: random_exchange(dice, name) for name in EXCHANGES}
    if dice.chance(0.7):  # or else they clash with those that the exchange declares
        definitions |= {name: {"durable": definitions[SHARDED]["durable"]} for name in SHARDS}
    with Connection(broker.endpoint).handshake() as connection:
        channel = connection.channel()
        for name in [*EXCHANGES, *QUEUES]:
            kind = "queue" if name in QUEUES else "exchange"
            channel.call(f"{kind}.delete", **{kind: name})

    clients = [Client(dice, definitions, broker.endpoint) for _ in range(4)]
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        index, goes_on = dice.randrange(len(clients)), False
        with tolerating_a_reused_tag():
            goes_on = clients[index].play()
        if not goes_on:
            clients[index].connection.drop()
            clients[index] = Client(dice, definitions, broker.endpoint)
    return clients


def test_random_sessions_leave_the_broker_answering_and_able_to_stop(start_broker, long):
    dice = Dice(chosen_seed())
    broker = start_broker(SETTINGS)
    for _ in range(100 if long else 8):
        clients = play_round(dice, broker, seconds=0.5)
        if dice.chance(0.7):
            for client in clients:
                client.close()
        else:
            stop_under(clients, broker)
            broker.start()
        drop_all(clients)


def drop_all(clients):
    for client in clients:
        client.connection.drop()


def stop_under(clients, broker):
    """Stops the broker with work in flight."""
    for client in clients:
        with contextlib.suppress(Refused, Disconnected):
            client.play()
    # The broker would wait two seconds for them to hang up.
    hang_up = threading.Timer(0.1, drop_all, [clients])
    hang_up.start()
    broker.stop()
    hang_up.join()
