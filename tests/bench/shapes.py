"""Workloads unlike the headline ones, each at a usual size and at ten times that."""

import enum
from dataclasses import dataclass
from typing import Callable, Optional

from support.client import Channel, dead_letters_to

QUEUE, EXCHANGE = "wide", "wide-front"
HOPS = [f"{QUEUE}-hop-{number}" for number in range(20)]
GIVEN = f"--consume={QUEUE}"
MIB = 1 << 20


class Way(enum.Enum):
    """How the client reaches its queues."""

    DIRECT = "Direct"
    TLS = "Over TLS"
    BALANCER = "Through HAProxy"
    CLUSTER = "On a cluster"


@dataclass(frozen=True)
class Bound:
    """What one operation cannot do without, one after the other."""

    round_trips: int = 0
    syncs: int = 0
    connects: int = 0
    definitions: int = 0  # made or removed, which a cluster has to agree on
    copies_body: bool = False
    syncs_body: bool = False
    at_both_sizes: bool = False  # otherwise the larger has many operations under way at once
    shares_trips: bool = False  # and on one connection, so that a round trip serves them all


@dataclass(frozen=True)
class Shape:
    """In `title` and `perf`, {} stands for the size."""

    title: str
    size: int
    perf: str
    declare: Optional[Callable[[Channel, int], object]] = None
    headers: Callable[[int], int] = lambda size: 0
    bound: Optional[Bound] = None
    declare_replicated: Optional[Callable[[Channel, int], object]] = None  # if it differs

    def sizes(self) -> tuple[int, int]:
        return self.size, self.size * 10

    def title_at(self, size: int) -> str:
        return self.title.format(f"{size:,}")

    def options(self, size: int) -> list[str]:
        return [*self.perf.format(size).split(),
                *(f"--header=name{n}=value{n}" for n in range(self.headers(size)))]


def _headers_exchange(channel: Channel, bindings: int) -> None:
    """Only the first binding matches."""
    channel.declare_exchange(EXCHANGE, "headers")
    channel.declare_durable(QUEUE)
    for number in range(bindings):
        channel.bind(QUEUE, EXCHANGE, arguments={
            "x-match": "all", "name0": "value0", "name1": f"value{number + 1}"})


def _priorities(channel: Channel, levels: int) -> None:
    channel.declare_durable(QUEUE, max_priority=levels - 1)


def _built_in_priorities(channel: Channel, _levels: int) -> None:
    """A quorum queue takes no number of levels."""
    channel.declare_durable(QUEUE)


def _chain(channel: Channel, hops: int) -> None:
    for queue, target in zip(HOPS[:hops], [*HOPS[1:hops], QUEUE]):
        channel.declare_durable(queue, message_ttl=1, **dead_letters_to(target))
    channel.declare_durable(QUEUE)


def forget(channel: Channel) -> None:
    """Deletes whatever a shape may have declared."""
    channel.call("exchange.delete", exchange=EXCHANGE)
    for queue in (*HOPS, QUEUE):
        channel.call("queue.delete", queue=queue)


STREAM = "crowd --connections=1 --persistent=0 --unconfirmed=1000"
# For shapes that deliver too seldom for short rounds.
LONG = "--rounds=1 --seconds=1.5"
COPY = Bound(copies_body=True, at_both_sizes=True)
SHAPES = [
    Shape("Empty bodies, consumers: {}", 1,
          STREAM + " --body-bytes=0 --ack-every=0 --consumers={}"),
    Shape("Bodies of {} B", 4096, "large --window=500 --body-bytes={}", bound=COPY),
    Shape("Bodies of {} B", 16 * MIB // 10, f"large {LONG} --window=4 --body-bytes={{}}",
          bound=COPY),
    Shape("Persistent bodies of {} B", 100_000,
          "durable --unconfirmed=16 --window=32 --ack-every=1 --body-bytes={}",
          bound=Bound(syncs_body=True, at_both_sizes=True)),
    Shape("{} headers", 20, "acked --window=2000", headers=lambda size: size),
    # With a prefetch, this would time the one consumer's round trips among the crowd.
    Shape("{} connections, one persistent message at a time", 500,
          f"crowd {LONG} --warm-up=1 --prefetch=0 --connections={{}}"),
    Shape("{} channels of one connection, likewise", 200, "crowd --connections=1 --channels={}"),
    Shape("{} consumers on one queue, prefetch 10", 1000,
          STREAM + " --prefetch=10 --consumers={}"),
    Shape("Prefetch 1, consumers: {}", 1, STREAM + " --prefetch=1 --window=2000 --consumers={}",
          bound=Bound(round_trips=1, shares_trips=True)),
    Shape("Acks shuffled among {}", 1000, STREAM + " --prefetch=0 --ack-every={}"),
    Shape("basic.get, pollers: {}", 1, "polling --consumers={}",
          bound=Bound(round_trips=1, shares_trips=True)),
    Shape("Persistent transactions of {}", 1,
          "crowd --connections=1 --commit-every={}", bound=Bound(round_trips=1, syncs=1)),
    Shape("Transactions of 10, {} connections", 10, "crowd --commit-every=10 --connections={}"),
    Shape("Request and reply, callers: {}", 1, "rpc --connections={}", bound=Bound(round_trips=2)),
    Shape("Connection churn, {} at a time", 1, "connection-churn --connections={}",
          bound=Bound(round_trips=5, connects=1)),
    Shape("Exclusive queue churn, {} at a time", 1, "queue-churn --connections={}",
          bound=Bound(round_trips=2, definitions=2)),
    Shape("Durable queue churn, {} at a time", 1, "queue-churn --persistent=1 --connections={}",
          bound=Bound(round_trips=2, syncs=2, definitions=2)),
    Shape("Binding churn among {}", 500, "binding-churn --bindings={}",
          bound=Bound(round_trips=2, definitions=2, at_both_sizes=True)),
    Shape("Durable binding churn among {}", 500, "binding-churn --persistent=1 --bindings={}",
          bound=Bound(round_trips=2, syncs=2, definitions=2, at_both_sizes=True)),
    Shape("Headers exchange with {} bindings", 100,
          f"acked --window=2000 {GIVEN} --exchange={EXCHANGE}", _headers_exchange, lambda size: 2),
    Shape("{} priorities", 5, f"durable {GIVEN} --variants={{0}} --priorities={{0}}", _priorities,
          declare_replicated=_built_in_priorities),
    Shape("A chain of {} queues with TTL and dead-lettering", 2,
          f"acked {LONG} --window=2000 {GIVEN} --routing-key={HOPS[0]}", _chain),
]
