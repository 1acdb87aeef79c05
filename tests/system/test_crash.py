"""SIGKILL under confirmed load, again and again, loses and reorders nothing.

The journal and the memory limit are tiny, so most kills land amid checkpoints and paging.
"""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest

from support import payloads
from support.client import PERSISTENT, Disconnected

ROUNDS, LONG_ROUNDS = 6, 60
UNCONFIRMED_MAX = 64
# The share of its deliveries that each queue's consumer acknowledges; None for no consumer.
ACKED_SHARES = {"drained": 1.0, "patchy": 0.7, "backlog": None}


@dataclass
class Ledger:
    """What the clients know about one queue, by message number."""

    published: set = field(default_factory=set)
    confirmed: set = field(default_factory=set)
    delivered: set = field(default_factory=set)
    acked: set = field(default_factory=set)


def random_size(rng):
    """Mostly small; now and then larger than a frame and than a journal file."""
    return rng.randint(payloads.MIN_SIZE, rng.choices([200, 5_000, 200_000], [70, 29, 1])[0])


class CrashTest:
    def __init__(self, broker, connect, seed):
        self.broker = broker
        self.connect = connect
        self.rng = random.Random(seed)
        self.ledgers = {queue: Ledger() for queue in ACKED_SHARES}
        self.last_number = 0
        with connect(broker.endpoint) as connection:
            channel = connection.channel()
            for queue in self.ledgers:
                channel.bind(channel.declare_queue(queue, durable=True), "amq.fanout")

    def channel(self):
        return self.connect(self.broker.endpoint).channel()

    def load_and_kill(self):
        with ThreadPoolExecutor(1) as pool:
            consuming = pool.submit(self.consume, self.channel(), random.Random(self.rng.random()))
            try:
                self.publish(self.channel(), self.rng.randint(100, 1200))
            finally:
                self.broker.kill()
            consuming.result()
        self.broker.start()

    def publish(self, channel, count):
        """Returns with publishes still in flight."""
        channel.call("confirm.select")
        unconfirmed = {}
        for sequence in range(1, count + 1):
            while len(unconfirmed) == UNCONFIRMED_MAX:
                for confirmed in channel.take_confirm(set(unconfirmed)):
                    number, queues = unconfirmed.pop(confirmed)
                    for queue in queues:
                        self.ledgers[queue].confirmed.add(number)
            unconfirmed[sequence] = self.publish_one(channel)

    def publish_one(self, channel):
        self.last_number += 1
        key = self.rng.choice([*self.ledgers, ""])
        queues = [key] if key else list(self.ledgers)
        for queue in queues:
            self.ledgers[queue].published.add(self.last_number)
        channel.publish(key, payloads.make(self.last_number, random_size(self.rng)),
                        exchange="" if key else "amq.fanout", delivery_mode=PERSISTENT)
        return self.last_number, queues

    def consume(self, channel, rng):
        """Runs until the broker dies."""
        latest = dict.fromkeys(self.ledgers, 0)
        with contextlib.suppress(Disconnected, ConnectionError):
            for queue, share in ACKED_SHARES.items():
                if share:
                    channel.consume(queue, consumer_tag=queue)
            while True:
                message = channel.receive("basic.deliver")
                queue = message.consumer_tag
                latest[queue] = number = self.check(message, after=latest[queue])
                if rng.random() < ACKED_SHARES[queue]:
                    self.ledgers[queue].acked.add(number)
                    channel.ack(message.delivery_tag)

    def check(self, message, after):
        queue, number = message.consumer_tag, payloads.number_of(message.body)
        ledger = self.ledgers[queue]
        assert number in ledger.published, f"{number} does not belong in {queue}"
        assert number > after, f"{number} came after {after} in {queue}"
        assert message.redelivered or number not in ledger.delivered, f"{number} is not marked"
        ledger.delivered.add(number)
        return number

    def audit(self):
        """Reads every queue to its end, then acknowledges its older half."""
        for queue, ledger in self.ledgers.items():
            channel = self.channel()
            count = channel.count(queue)
            channel.consume(queue, consumer_tag=queue)
            numbers = []
            for message in channel.deliveries(count):
                numbers.append(self.check(message, after=numbers[-1] if numbers else 0))
            lost = ledger.confirmed - ledger.acked - set(numbers)
            assert not lost, f"{queue} lost {len(lost)} confirmed messages: {sorted(lost)[:20]}"
            if half := count // 2:
                ledger.acked.update(numbers[:half])
                channel.ack(half, multiple=True)
            channel.connection.close()


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("seed, journal_file_size", [(1, "64KiB"), (2, "256KiB"), (3, "1MiB")])
def test_every_confirmed_message_comes_back_whole_and_in_order(
    start_broker, connect, pytestconfig, seed, journal_file_size
):
    broker = start_broker({"journal.file_size": journal_file_size, "queue_memory_limit": "1MiB"})
    test = CrashTest(broker, connect, seed)
    for number in range(1, 1 + (LONG_ROUNDS if pytestconfig.getoption("long") else ROUNDS)):
        print(f"seed {seed}, round {number}")
        test.load_and_kill()
        # An audit delivers everything, so most rounds go without, leaving the backlog untouched.
        if number % 3 == 0:
            test.audit()
