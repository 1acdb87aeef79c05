"""A run: episodes of overlapping faults, after most of which everything must work again."""

import collections
import contextlib
import random
import time

from support.api import Api
from support.client import Connection, dead_letters_to
from support.waiting import wait_until
from warren_lab.programs import MANAGEMENT_PORT
from warren_lab.topology import BALANCERS, NODES

from . import timeline
from .clients import Consumer, Operator, Publisher
from .faults import SERVERS, Faults
from .ledger import Ledger

RECOVERY_S = 120
# Prompt consumers would have a message before the broker could lose it. So that of `held` is away
# during each episode, and that of `deep` until the end.
QUEUES = {
    "classic": {},
    "quorum": {"queue_type": "quorum", "delivery_limit": -1},
    "held": {"queue_type": "quorum", "delivery_limit": -1},
    "deep": {"max_priority": 2},
    "moving": {},
    "deduplicated": {"deduplication_window": 100_000},
    "dead-letters": {},
}
EXPIRING = "expiring"


class Run:
    def __init__(self, lab, driver, seed, vital=()):
        """The partition mode pauses every node while one of the `vital` hosts is out."""
        self._lab, self._driver, self._vital = lab, driver, vital
        self._random = random.Random(seed)
        self._faults = Faults(lab, driver, self._random)
        self._began = time.monotonic()
        self._spans, self._recoveries_s, self._failovers_s = [], [], []
        self._ledgers = {queue: Ledger(queue, is_deduplicated=queue == "deduplicated",
                                       is_forwarded=queue == "dead-letters") for queue in QUEUES}
        self._consumers = {queue: Consumer(driver, seed, ledger, 1)
                           for queue, ledger in self._ledgers.items()}
        self._operator = Operator(driver, seed, "moving")
        self._clients = [
            self._operator, *self._consumers.values(),
            Consumer(driver, seed, self._ledgers["quorum"], 2),
            *(Publisher(driver, seed, ledger, EXPIRING if queue == "dead-letters" else queue)
              for queue, ledger in self._ledgers.items())]

    def __enter__(self):
        with self._driver.on("client"), Connection(self._driver.endpoint()) as connection:
            channel = connection.handshake().channel()
            for queue, arguments in QUEUES.items():
                channel.declare_durable(queue, queue_leader_locator="balanced", **arguments)
            channel.declare_durable(EXPIRING, message_ttl=300, **dead_letters_to("dead-letters"))
        self._consumers["deep"].is_wanted.clear()
        for client in self._clients:
            client.start()
        return self

    def __exit__(self, *exception):
        for client in self._clients:
            client.stop()

    def play(self, fault_count, longest_s):
        self._wait_for_service()
        while len(self._spans) < fault_count:
            self._consumers["held"].is_wanted.clear()
            self._play_episode(longest_s)
            # Otherwise the next faults hit while it recovers.
            if self._random.random() < 0.7:
                self._wait_for_service()
        self._wait_for_service()
        deep, now = self._ledgers["deep"], time.monotonic()
        self._consumers["deep"].is_wanted.set()
        self._wait_for("the backlog", lambda: (f"deep: {message} confirmed and not delivered"
                                               for message in deep.missing(now)[:5]))
        self._wait_for("every replica to be in sync", self._lagging_queues)

    def summary(self):
        def total(measure):
            return f"{sum(map(measure, self._ledgers.values())):,}"

        longest_s = max(self._recoveries_s + self._failovers_s, default=0)
        kinds = collections.Counter(fault.kind for fault, _, _ in self._spans)
        return (f"{len(self._spans)} faults in {time.monotonic() - self._began:.0f} s: "
                f"{dict(kinds)}\n{total(lambda each: len(each.confirm_times))} confirmed, "
                f"{total(lambda each: each.resends)} sent again, "
                f"{total(lambda each: each.marked_repeats)} marked repeats, "
                f"{len(self._operator.change_times)} policy changes; "
                f"{len(self._failovers_s)} outages were served through; "
                f"the longest recovery took {longest_s:.1f} s")

    def draw(self, title):
        return timeline.draw(title, self._began, time.monotonic(), self._ledgers.values(),
                             self._spans)

    def _play_episode(self, longest_s):
        faults, starts = [], {}
        for _ in range(self._random.choice([1, 1, 2, 2, 3, 4])):
            faults.append(fault := self._faults.draw(faults))
            self._tell(fault)
            starts[id(fault)] = time.monotonic()
            fault.effect.__enter__()
            self._pause(1.5)
        if len(faults) == 1 and fault.is_outage_of_one and fault.hosts[0] not in self._vital:
            self._wait_for_failover()
        self._pause(longest_s)
        for fault in self._random.sample(faults, len(faults)):
            self._tell(f"end of {fault}")
            fault.effect.__exit__(None, None, None)
            self._spans.append((fault, starts[id(fault)], time.monotonic()))
            self._pause(1)

    def _pause(self, longest_s):
        """Mostly short, since races are; sometimes long enough for every timeout."""
        time.sleep(longest_s * self._random.random() ** 3)
        self._check()

    def _check(self):
        for host in SERVERS:
            self._lab.machine(host).check_alive()
        violations = [client.failure for client in self._clients if client.failure]
        violations += [each for ledger in self._ledgers.values() for each in ledger.violations[:5]]
        assert not violations, "The chaos run found:\n" + "\n".join(violations)

    def _wait_for_failover(self):
        began = time.monotonic()
        self._wait_for("confirms while the fault lasts", lambda: (
            f"{queue}: no confirm" for queue, ledger in self._ledgers.items()
            if queue != "moving" and not ledger.has_confirmed_one_sent_after(began)))
        self._failovers_s.append(time.monotonic() - began)

    def _wait_for_service(self):
        self._consumers["held"].is_wanted.set()
        began = time.monotonic()

        def shortcomings():
            for queue, ledger in self._ledgers.items():
                if not ledger.has_confirmed_one_sent_after(began):
                    yield f"{queue}: no confirm"
                if queue != "deep" and (lost := ledger.missing(began)):
                    yield f"{queue}: {len(lost)} confirmed and not delivered, from {lost[:5]}"
            if max(self._operator.change_times, default=0) < began:
                yield "no policy can be changed"
            if not self._lab.is_settled(*([self._lab.machine(host) for host in hosts]
                                          for hosts in (NODES, BALANCERS))):
                yield "the balancers are not settled"

        self._wait_for("service", shortcomings)
        self._recoveries_s.append(time.monotonic() - began)
        self._tell(f"served again after {self._recoveries_s[-1]:.1f} s")

    def _lagging_queues(self):
        for queue in QUEUES.keys() - {"moving"}:
            replicas = self._ask("queues", "/", queue).get("replicas", [])
            if sum(replica["in_sync"] for replica in replicas) < len(NODES):
                yield f"{queue}: {replicas}"

    def _wait_for(self, what, shortcomings):
        def is_done():
            time.sleep(0.1)
            self._check()
            return not any(shortcomings())

        with contextlib.suppress(TimeoutError):
            return wait_until(is_done, what, RECOVERY_S)
        print(self._lab.status(), *(f"{each.name}: {each.state}" for each in self._clients),
              sep="\n")
        with contextlib.suppress(OSError, AssertionError):
            for queue in [*QUEUES, EXPIRING]:
                print(self._ask("queues", "/", queue,
                                columns="name,state,messages,messages_ready,consumers,replicas"))
        raise AssertionError(f"The chaos run found, after waiting {RECOVERY_S} s for {what}:\n"
                             + "\n".join(shortcomings()))

    def _ask(self, *segments, **query):
        endpoint = self._driver.endpoint()
        with self._driver.on("client"), Api(f"http://{endpoint.host}:{MANAGEMENT_PORT}",
                                            endpoint.user, endpoint.password) as api:
            return api.get(*segments, **query)

    @staticmethod
    def _tell(event):
        print(f"{time.strftime('%T')}.{int(time.time() % 1 * 1000):03} {event}", flush=True)
