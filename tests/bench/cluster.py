"""Three nodes on this machine with three replicas of each queue: rates, and failover times."""

import contextlib
import secrets
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Iterator, Sequence

from support import brokers
from support.brokers import Broker, RabbitMQ, free_port
from support.client import PERSISTENT, Channel, Connection
from support.cluster import Cluster
from support.traffic import Publisher

from .measure import IDLE_QUEUES, SETTLE_S, Measurer, PerfError
from .targets import REMOTE

SIZE = 3
# The node on which a queue is declared leads it.
CONFIG = {"default_queue_type": "quorum", "queue_leader_locator": "client-local"}
WORKLOADS = ("durable", "durable-100q", "durable-sync")


class RabbitMQMember(RabbitMQ):
    """Finds the others through a port mapper that they share, and that outlives each of them."""

    def _start_epmd(self) -> None:
        pass

    def start_shared_epmd(self) -> "subprocess.Popen[bytes]":
        return self._run(["epmd"])


@contextlib.contextmanager
def _rabbitmq_cluster(directory: Path) -> Iterator[Sequence[Broker]]:
    epmd_port, cookie = str(free_port()), secrets.token_hex(16)
    nodes = [RabbitMQMember(directory / f"node{number}", CONFIG, {"ERL_EPMD_PORT": epmd_port})
             for number in range(SIZE)]
    discovery = {f"cluster_formation.classic_config.nodes.{number}":
                 node.environment["RABBITMQ_NODENAME"] for number, node in enumerate(nodes, 1)}
    with nodes[0].start_shared_epmd() as epmd:
        try:
            for node in nodes:
                node.config.update(discovery)
                node.config["cluster_formation.peer_discovery_backend"] = "classic_config"
                (node.directory / ".erlang.cookie").touch(0o600)
                (node.directory / ".erlang.cookie").write_text(cookie)
                node.launch()
            for node in nodes:
                node.wait_until_ready()
            yield nodes
        finally:
            _kill(nodes)
            epmd.kill()


@contextlib.contextmanager
def _warren_cluster(directory: Path) -> Iterator[Sequence[Broker]]:
    cluster = Cluster(directory, SIZE, CONFIG, etcd_size=SIZE, etcd_syncs=True)
    try:
        cluster.start()
        yield cluster.nodes
    finally:
        _kill(cluster.nodes)
        cluster.etcd.kill()


def _kill(nodes: Sequence[Broker]) -> None:
    for node in nodes:
        with contextlib.suppress(AssertionError):
            node.kill()


@contextlib.contextmanager
def _channel_to(node: Broker) -> Iterator[Channel]:
    with Connection(node.endpoint) as connection:
        yield connection.handshake().channel()


def _declare(leader: Broker) -> str:
    with _channel_to(leader) as channel:
        return channel.declare_durable(f"bench-{secrets.token_hex(4)}")


class ClusterMeasurer(Measurer):
    def cluster(self) -> None:
        is_warren = self.kind is not RabbitMQ
        with self._attempt(*WORKLOADS, REMOTE.key), self._fresh_cluster() as nodes:
            for name in WORKLOADS:
                with self._attempt(name):
                    self._record(name, self._rate(nodes[0], name))
            self._record(REMOTE.key, self._rate(nodes[1], "durable",
                                                f"--consume={_declare(nodes[0])}")
                         if is_warren else self.figures["durable"])
        with self._attempt("leader-killed", "leader-frozen"), self._fresh_cluster() as nodes:
            for key, freezes in (("leader-killed", False), ("leader-frozen", True)):
                self._record(key, max(self._failover_s(nodes, freezes)
                                      for _ in range(self.settings.failovers)))
        if is_warren:
            with self._attempt("false-failovers"), self._fresh_cluster() as nodes:
                self._record("false-failovers", self._false_failovers(nodes))
            with self._attempt("queues-failover"), self._fresh_cluster() as nodes:
                self._record("queues-failover", self._queues_failover_s(nodes))

    def _rate(self, node: Broker, *arguments: str) -> float:
        return float(self._perf(node, *arguments, *self.settings.perf_options)["rate"])

    def _failover_s(self, nodes: Sequence[Broker], freezes: bool) -> float:
        """The longest wait of a client on another node that publishes one message at a time."""
        leader = nodes[0]
        queue = _declare(leader)
        time.sleep(SETTLE_S)
        with Publisher(nodes[1].endpoint, queue, window=1) as publisher:
            publisher.wait_for_confirms()
            if freezes:
                leader.freeze()
            else:
                leader.kill()
            publisher.wait_for_confirms()
        if freezes:
            leader.kill()
        leader.start()
        time.sleep(SETTLE_S)
        return publisher.longest_wait_s()

    def _false_failovers(self, nodes: Sequence[Broker]) -> float:
        """Each node leads an idle queue, whose consumer is cancelled if that ever changes."""
        with contextlib.ExitStack() as cleanup:
            watchers = [cleanup.enter_context(_channel_to(node)) for node in nodes]
            for leader, watcher in zip(nodes, watchers[1:] + watchers[:1]):
                watcher.consume(_declare(leader), arguments={"x-cancel-on-ha-failover": True})
            for node, workload in zip(nodes, ("durable", "durable-100q", "large")):
                self._rate(node, workload)
            for watcher in watchers:
                watcher.sync()
        return float(sum(len(watcher.inbox) for watcher in watchers))

    def _queues_failover_s(self, nodes: Sequence[Broker]) -> float:
        """From the death of the node that leads them all, until each has confirmed a message."""
        count = self.settings.queues
        self._perf(nodes[0], "queues", f"--queue={IDLE_QUEUES}", f"--queues={count}")
        with _channel_to(nodes[1]) as channel:
            channel.connection.socket.settimeout(self.settings.cap_s)
            channel.call("confirm.select")
            publishes = b"".join(
                channel.publish_frames(f"{IDLE_QUEUES}-{number}", mandatory=True,
                                       delivery_mode=PERSISTENT) for number in range(count))
            time.sleep(SETTLE_S)
            start = time.monotonic()
            nodes[0].kill()
            channel.connection.write(publishes)
            _wait_for_confirms(channel, count)
            return time.monotonic() - start

    @contextlib.contextmanager
    def _fresh_cluster(self) -> Iterator[Sequence[Broker]]:
        brokers.START_TIMEOUT_S = self.settings.cap_s
        run = _rabbitmq_cluster if self.kind is RabbitMQ else _warren_cluster
        with tempfile.TemporaryDirectory(prefix="bench-", dir=self.settings.directory) as scratch:
            with run(Path(scratch)) as nodes:
                time.sleep(SETTLE_S)
                yield nodes


def _wait_for_confirms(channel: Channel, count: int) -> None:
    """In linear time, so that the client adds little to the figure."""
    confirmed, ahead = 0, set()
    while confirmed < count:
        answer = channel.receive()
        if answer.name != "basic.ack":
            raise PerfError(f"a publish was answered with {answer.name}")
        if answer.multiple:
            confirmed = max(confirmed, answer.delivery_tag)
        else:
            ahead.add(answer.delivery_tag)
        while confirmed + 1 in ahead:
            confirmed += 1
