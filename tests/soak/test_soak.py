"""Mixed load, with connections, queues and tenants coming and going, leaves nothing behind."""

import contextlib
import os
import random
import time
from pathlib import Path

import pytest

from gauges import Floors, NodeGauges, count_keys
from support.brokers import Warren
from support.certificates import Authority
from support.cluster import Cluster
from support.seeds import chosen_seed
from support.tls import TlsNode
from support.waiting import outlast, wait_until
from workload import Workload

QUICK_ROUNDS = 12
WARM_UP_ROUNDS = 120  # which fill each node's ring of recent log lines
PERIODS = 6
LINGERING_MS = 2200  # closed sockets, spare buffers and queues that expire
CORE_SHARE = 0.1  # of a long soak, for its clients and nodes together
# Small, so that checkpoints and paging happen in every round.
SETTINGS = {"journal.file_size": "1MiB", "queue_memory_limit": "1MiB"}


class Pace:
    def __init__(self, nodes):
        self._nodes = nodes
        self._began, self._used_before_s = time.monotonic(), self._used_s()

    def rest(self):
        due = self._began + (self._used_s() - self._used_before_s) / CORE_SHARE
        time.sleep(max(0, due - time.monotonic()))

    def _used_s(self):
        ticks = sum(int(field) for node in self._nodes
                    for field in Path(f"/proc/{node.pid}/stat").read_text().split()[13:15])
        return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def soak_briefly(work, floors):
    """Flat out, so the floors show only when the nodes have come to rest."""
    for _ in range(2):
        for _ in range(QUICK_ROUNDS):
            work.run_round()
        floors.begin_period()
        outlast(LINGERING_MS)
        floors.read()
    with contextlib.suppress(TimeoutError):
        wait_until(lambda: floors.read() or not floors.risen(), "the nodes to come to rest")


def soak(work, floors, minutes):
    for _ in range(WARM_UP_ROUNDS):
        work.run_round()
    pace = Pace(work.nodes)
    for _ in range(PERIODS):
        floors.begin_period()
        deadline = time.monotonic() + 60 * minutes / PERIODS
        while time.monotonic() < deadline:
            work.run_round(pace.rest)
            floors.read()


@pytest.mark.timeout(0)
@pytest.mark.parametrize("kind", ["node", "cluster"])
def test_memory_descriptors_and_disk_stay_flat(kind, tmp_path, pytestconfig):
    cluster = Cluster(tmp_path, config=SETTINGS) if kind == "cluster" else None
    nodes = cluster.nodes if cluster else [Warren(tmp_path / "node", SETTINGS)]
    authority = Authority(tmp_path)
    tls_ports = {node: TlsNode(node, authority, {}, None).port for node in nodes}
    sources = {node.directory.name: NodeGauges(node).read for node in nodes}
    if cluster:
        sources["etcd"] = lambda: count_keys(cluster.etcd)
    floors = Floors(sources)

    with cluster or nodes[0], contextlib.closing(
        Workload(nodes, tls_ports, authority.client_context(), random.Random(chosen_seed()))
    ) as work:
        if minutes := pytestconfig.getoption("minutes"):
            soak(work, floors, minutes)
        else:
            soak_briefly(work, floors)

    print(f"{work.messages:,} messages, {work.connections:,} connections, {work.queues:,} queues, "
          f"{work.requests:,} HTTP requests. The lowest reading of each period:\n{floors.table()}")
    assert not floors.risen(), f"The soak found growth:\n{floors.table(floors.risen())}"
