"""What a soak measures between its rounds, and when that counts as flat."""

import os
from pathlib import Path

from support.api import Api

KIB, MIB = 1024, 1024 * 1024
# How much each may rise. An idle HTTP client holds three descriptors; journal files come and go.
ALLOWANCES = {
    "heap bytes": 96 * KIB,
    "resident bytes": 8 * MIB,
    "descriptors": 8,
    "threads": 0,
    "disk bytes": 6 * MIB,
    "files": 4,
    "keys": 0,
    "placements": 6,  # each queue that lasts gets one at its first failover
}


def count_keys(etcd):
    keys = etcd.keys()
    placements = sum(b"/keys/q/" in key for key in keys)
    return {"keys": len(keys) - placements, "placements": placements}


class NodeGauges:
    """Made before the node starts."""

    def __init__(self, node):
        self.node = node
        self._fifo = node.directory / "heap"
        os.mkfifo(self._fifo)
        heap_gauge = node.program().parents[1] / "tests" / "libheap_gauge.so"
        assert heap_gauge.exists(), f"{heap_gauge} is missing: build with WARREN_TESTS"
        # Both caches would count as allocated what the broker has freed.
        node.env.update(LD_PRELOAD=str(heap_gauge), WARREN_HEAP_GAUGE=str(self._fifo),
                        G_SLICE="always-malloc", MALLOC_CONF="tcache:false")

    def read(self):
        self.node.check()
        process = Path(f"/proc/{self.node.pid}")
        with self._fifo.open() as fifo:
            heap_bytes = int(fifo.readline())
        return {
            "descriptors": len(os.listdir(process / "fd")),
            "heap bytes": heap_bytes - self._history_bytes(),
            "resident bytes": self.node.anonymous_rss_bytes(),
            "threads": len(os.listdir(process / "task")),
            "disk bytes": self.node.disk_use_bytes(),
            "files": sum(len(names) for _, _, names in os.walk(self.node.data_dir)),
        }

    def _history_bytes(self):
        """The history of rates fills for a day, up to a limit of its own."""
        with Api(self.node.management_url) as api:
            name = self.node.environment["WARREN_NODENAME"]
            return api.get("nodes", name, "memory")["memory"]["mgmt_db"]


class Floors:
    """The lowest reading of each gauge in each period. Work in progress lifts a reading, but only
    a leak lifts the lowest."""

    def __init__(self, sources):
        self._sources = sources
        self._periods = []

    def begin_period(self):
        self._periods.append({})

    def read(self):
        lowest = self._periods[-1]
        for place, source in self._sources.items():
            for gauge, value in source().items():
                lowest[place, gauge] = min(value, lowest.get((place, gauge), value))

    def risen(self):
        first, last = self._periods[0], self._periods[-1]
        return [(place, gauge) for place, gauge in first
                if last[place, gauge] - first[place, gauge] > ALLOWANCES[gauge]]

    def table(self, rows=None):
        return "\n".join(f"{place:7}{gauge:15}"
                         + "".join(f"{period[place, gauge]:12,}" for period in self._periods)
                         for place, gauge in rows or self._periods[0])
