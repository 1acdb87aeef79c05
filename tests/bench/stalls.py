"""How long one client's heavy work holds up another, and how punctual delayed messages are."""

import time
from typing import Callable

from support.brokers import Broker
from support.client import Channel, dead_letters_to

from .features import EXCHANGE, HOUR_MS, QUEUE, declare_delayed
from .measure import BACKLOG, SETTLE_S, PerfError, settled_memory
from .probe import PROBE, Prober
from .table import Row
from .targets import Target

DEAD = "bench-dead"
RUN_S = 3
FLOOD = ("--body-bytes=16", "--window=0", "--rounds=1", "--warm-up=0", f"--seconds={RUN_S}")
PENDING_VARIANTS = 10_000
MEMORY = Target("delayed messages pending: anonymous memory", "MB")
EARLIEST = Target("delays of 0.1 to 3 s beside them: least lateness", "ms", at_least=0)
LATEST = Target("delays of 0.1 to 3 s beside them: worst lateness", "ms", at_most=50)

# Prepares a broker, and returns what to do while the probe runs.
Scene = Callable[[Broker, Channel], Callable[[], object]]


class Stalls(Prober):
    def rows(self) -> list[Row]:
        scenes: dict[str, Scene] = {
            "nothing": lambda *_: lambda: time.sleep(RUN_S),
            "a flood to one queue": self._flood("small"),
            "a flood to a fanout of 100 queues": self._flood("fanout", "--queues=100"),
            "a purge": self._purge,
            "a mass expiry": self._expiry(dead_lettered=False),
            "a mass expiry with dead-lettering": self._expiry(dead_lettered=True),
        }
        stalls = [Target(f"longest delay beside {name}", "ms", at_most=10) for name in scenes]
        for target, scene in zip(stalls, scenes.values()):
            with self._attempt(target.key), self._connected() as (broker, channel):
                work = scene(broker, channel)
                with self._probe(broker, channel, channel.declare_durable(PROBE)) as report:
                    work()
                    time.sleep(SETTLE_S)  # takes in what the broker does after it has answered
                self._record(target.key, report["latency_us"]["max"] / 1e3)
        with self._attempt(MEMORY.key, EARLIEST.key, LATEST.key), self._connected() as both:
            self._delayed(*both)
        return [self._row(target) for target in (*stalls, MEMORY, EARLIEST, LATEST)]

    def _flood(self, *workload: str) -> Scene:
        return lambda broker, _: lambda: self._perf(broker, *workload, *FLOOD,
                                                    *self.settings.perf_options)

    def _purge(self, broker: Broker, channel: Channel) -> Callable[[], object]:
        self._fill(broker, BACKLOG)
        return lambda: channel.call("queue.purge", queue=BACKLOG)

    def _expiry(self, dead_lettered: bool) -> Scene:
        """Messages expire only at the head, so taking one that never does lets all go at once."""
        def prepare(broker: Broker, channel: Channel) -> Callable[[], object]:
            channel.declare_durable(DEAD)
            channel.declare_durable(BACKLOG, **(dead_letters_to(DEAD) if dead_lettered else {}))
            channel.bind(BACKLOG, "amq.fanout")
            channel.publish_confirmed(BACKLOG, ["head"])
            self._fill(broker, DEAD, "--exchange=amq.fanout", "--expiration-ms=1")
            if channel.count(BACKLOG) != self.settings.messages + 1:
                raise PerfError("messages expired before the probe had started")
            return lambda: expire(channel)

        def expire(channel: Channel) -> None:
            channel.get(BACKLOG, no_ack=True)
            counts = (0, self.settings.messages if dead_lettered else 0)
            self._wait(lambda: (channel.count(BACKLOG), channel.count(DEAD)) == counts, "expiry")
        return prepare

    def _delayed(self, broker: Broker, channel: Channel) -> None:
        declare_delayed(channel)
        self._fill(broker, QUEUE, f"--exchange={EXCHANGE}", f"--variants={PENDING_VARIANTS}",
                   f"--delay-ms={HOUR_MS}", f"--delay-step-ms={24 * HOUR_MS // PENDING_VARIANTS}")
        self._record(MEMORY.key, settled_memory(broker) / 1e6)
        with self._probe(broker, channel, QUEUE, f"--exchange={EXCHANGE}", "--persistent=1",
                         "--variants=30", "--delay-ms=100", "--delay-step-ms=100") as report:
            time.sleep(2 * RUN_S)
        self._record(EARLIEST.key, report["least_latency_us"] / 1e3)
        self._record(LATEST.key, report["latency_us"]["max"] / 1e3)

    def _fill(self, broker: Broker, queue: str, *options: str) -> None:
        self._perf(broker, "fill", f"--queue={queue}", f"--messages={self.settings.messages}",
                   *options)
