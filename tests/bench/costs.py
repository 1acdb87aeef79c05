"""Processor time for a message, a byte and a connection, from which a node can be sized."""

import tempfile
from pathlib import Path
from typing import Optional, Sequence

from support.brokers import Broker
from support.client import Connection

from .cluster import ClusterMeasurer
from .features import tls_settings
from .table import Row

# Every message is then counted.
TIMING = ("--rounds=1", "--warm-up=0")
ALONE = {
    "16 B, transient, in a stream": "small",
    "256 B, acknowledged, in a stream": "acked",
    "1 KiB, persistent and confirmed, in a stream": "durable",
    "64 KiB, transient, in a stream": "large",
    "256 B, persistent, one at a time on each of 1,000 connections": "crowd",
    "256 B, alone, waking an idle node": "latency",
    "A connection with a channel, opened and closed": "connection-churn --connections=10",
}
OVER_TLS = {
    "TLS: 64 KiB, transient, in a stream": "large",
    "TLS: a connection with a channel": "connection-churn --connections=10",
}


def _busy_us(broker: Broker) -> tuple[float, float]:
    """Of the loop, which is the main thread, and of all threads."""
    threads = {int(task.name): int((task / "schedstat").read_text().split()[0]) / 1e3
               for task in Path(f"/proc/{broker.pid}/task").iterdir()}
    return threads[broker.pid], sum(threads.values())


class Costs(ClusterMeasurer):
    def rows(self) -> list[Row]:
        rows = []
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
            config, tls_url = tls_settings(Path(scratch))
            with self._fresh_broker(config) as broker:
                for workloads, url in ((ALONE, None), (OVER_TLS, tls_url)):
                    for title, workload in workloads.items():
                        rows += self._costs({title: broker}, broker, workload.split(), url)
        with self._fresh_cluster() as nodes:
            with Connection(nodes[0].endpoint) as connection:
                queue = connection.handshake().channel().declare_durable("costs")
            load = ["durable", f"--consume={queue}"]
            rows += self._costs({"Replicated 1 KiB: the leader, with the clients": nodes[0],
                                 "Replicated 1 KiB: a mirror": nodes[1]}, nodes[0], load)
            rows += self._costs({"Replicated 1 KiB: the leader, without them": nodes[0],
                                 "Replicated 1 KiB: a mirror, with the clients": nodes[1]},
                                nodes[1], load)
        return rows

    def _costs(self, watched: dict[str, Broker], served_by: Broker, workload: Sequence[str],
               url: Optional[str] = None) -> list[Row]:
        before = {title: _busy_us(broker) for title, broker in watched.items()}
        count = self._perf(served_by, *workload, *self.settings.perf_options, *TIMING,
                           url=url)["count"]
        rows: list[Row] = []
        for title, broker in watched.items():
            loop, whole = ((now - then) / count
                           for now, then in zip(_busy_us(broker), before[title]))
            rows.append({"Work": title, "Loop, µs": loop, "All threads, µs": whole})
        return rows
