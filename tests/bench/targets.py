"""What warren must reach, and whether a run's figures do."""

from dataclasses import dataclass, field
from typing import Mapping, Optional, Union

# A measurement, or a few words on why there is none.
Figure = Union[float, str]
# One row's figures, by broker. A broker that did not run is absent.
Figures = Mapping[str, Figure]


@dataclass(frozen=True)
class Target:
    key: str
    unit: str
    # How many times better than each peer warren must be, in the same run.
    times: Mapping[str, float] = field(default_factory=dict)
    at_most: Optional[float] = None
    at_least: Optional[float] = None

    def limits(self) -> str:
        bounds = {"at most": self.at_most, "at least": self.at_least}
        return ", ".join(f"{word} {at:.3g}" for word, at in bounds.items() if at is not None)

    def ratio(self, figures: Figures, peer: str) -> Optional[float]:
        """How many times better warren did: a higher rate, or less of anything else."""
        ours, theirs = figures.get("warren"), figures.get(peer)
        if not isinstance(ours, float) or not isinstance(theirs, float) or min(ours, theirs) <= 0:
            return None
        return ours / theirs if self.unit.endswith("/s") else theirs / ours

    def verdict(self, figures: Figures) -> str:
        """Says "met" only if every figure that the target needs was measured."""
        ours = figures.get("warren")
        if not isinstance(ours, float):
            return "unknown" if ours is None else "failed"
        ratios = {peer: self.ratio(figures, peer) for peer in self.times}
        if self.at_most is not None and ours > self.at_most:
            return "short"
        if self.at_least is not None and ours < self.at_least:
            return "short"
        if any(ratio is not None and ratio < self.times[peer] for peer, ratio in ratios.items()):
            return "short"
        return "unknown" if None in ratios.values() else "met"


# Each key names a workload of warren-perf.
SPEED = [
    Target("small", "msg/s", {"rabbitmq": 28, "lavinmq": 4}),
    Target("acked", "msg/s", {"rabbitmq": 50, "lavinmq": 3}),
    Target("durable", "msg/s", {"rabbitmq": 12, "lavinmq": 3}),
    Target("durable-100q", "msg/s", {"rabbitmq": 10, "lavinmq": 3}),
    Target("durable-sync", "msg/s", {"rabbitmq": 3, "lavinmq": 1.8}),
    Target("fanout", "msg/s", {"rabbitmq": 50, "lavinmq": 5}),
    Target("topic", "msg/s", {"rabbitmq": 40}),
    Target("large", "msg/s", {"rabbitmq": 2, "lavinmq": 2.5}),
    Target("latency", "µs at p99", {"rabbitmq": 30, "lavinmq": 1}),
]

SIZE = [
    Target("fill", "msg/s", {"lavinmq": 2}),
    Target("drain", "msg/s", {"lavinmq": 2}),
    Target("backlog-memory", "MB", at_most=32),
    Target("backlog-restart", "s", at_most=0.15),
    Target("connection-memory", "kB each", at_most=4),
    Target("connections", "opened/s", {"lavinmq": 3}),
    Target("queue-memory", "kB each", at_most=2),
    Target("queues", "declared/s", {"lavinmq": 2}),
    Target("queues-restart", "s", at_most=0.5),
]

# RabbitMQ's figure for this one is that of `durable`, with its clients on the leader.
REMOTE = Target("durable-remote", "msg/s", {"rabbitmq": 7})
CLUSTER = [
    Target("durable", "msg/s", {"rabbitmq": 10}),
    REMOTE,
    Target("durable-100q", "msg/s", {"rabbitmq": 10}),
    Target("durable-sync", "msg/s", {"rabbitmq": 3}),
    Target("leader-killed", "s", at_most=0.1),
    Target("leader-frozen", "s", at_most=1.5),
    Target("false-failovers", "leaders lost", at_most=0),
    Target("queues-failover", "s", at_most=3),
]
