"""What the balancer and TLS cost, and how long a client waits when one of the lab's hosts dies."""

import json
import statistics
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lab.lab_driver import Lab
from support.brokers import Warren
from warren_lab.programs import CERTIFICATE
from warren_lab.topology import BALANCERS, NODES, VIP, find_host

from .measure import Measurer, PerfError
from .table import Row, share
from .targets import Figure, Target

# Replication is most of a message's cost, so the balancer's share shows best without it.
CASES = {f"`{workload}`, {name}": (workload, replicas)
         for name, replicas in (("one replica", 1), ("three replicas", 3))
         for workload in ("acked", "durable")}
DIRECT, BALANCED, ENCRYPTED = ROUTES = ("direct", "through the VIP", "over TLS")
TURNS = 3
SHARE = Target("VIP", "% of direct", at_least=100 * 2 / 3)
GAP = Target("gap", "s", at_most=3)
LOSSES = {host.name: f"gap when {host.name} loses power" for host in BALANCERS + NODES}


class Vip(Measurer):
    def rows(self) -> list[Row]:
        keys = [f"{case}, {route}" for case in CASES for route in ROUTES]
        with (tempfile.TemporaryDirectory(prefix="bench-", dir=self.settings.directory) as scratch,
              self._attempt(*keys, *LOSSES.values())):
            try:
                with Lab(Path(scratch)) as lab:
                    lab.env["WARREN_BIN_DIR"] = str(Warren.program().parent)
                    lab.run("up", "--balance", "source-hash")
                    self._measure_rates(lab)
                    self._measure_gaps(lab)
            except AssertionError as failure:
                raise PerfError(f"the lab failed: {failure}") from None
        return [*(self._rate_row(case, route) for route in ROUTES[1:] for case in CASES),
                *map(self._gap_row, LOSSES.values())]

    def _measure_rates(self, lab: Any) -> None:
        """Source hash keeps the client on one node, so the routes differ by the balancer alone."""
        urls = lab.urls()
        overview = lab.run("exec", "client", "curl", "-q", "--silent", "--noproxy", "*",
                           f"{urls['MANAGEMENT_URL']}/api/node")
        node = find_host(json.loads(overview)["name"].partition("@")[2])
        direct = urlsplit(urls["AMQP_URL"].replace(VIP, node.address))
        encrypted = (f"amqps://{direct.username}:{direct.password}@{node.address}"
                     f"?cacertfile={lab.directory / CERTIFICATE}")
        routes = {DIRECT: direct.geturl(), BALANCED: urls["AMQP_URL"], ENCRYPTED: encrypted}
        for case, (workload, replicas) in CASES.items():
            lab.run("exec", node.name, "warrenctl", "set_policy", "replicas", "^perf",
                    json.dumps({"ha-mode": "exactly", "ha-params": replicas}))
            rates: dict[str, list[float]] = {route: [] for route in ROUTES}
            for route in ROUTES * TURNS:
                command = self._command(routes[route], workload, *self.settings.perf_options)
                report = json.loads(lab.run("exec", "client", *command))
                self.version = report["broker"]
                rates[route].append(report["rate"])
            for route in ROUTES:
                self._record(f"{case}, {route}", statistics.median(rates[route]))

    def _measure_gaps(self, lab: Any) -> None:
        """A balancer holds the VIP when it dies, and a node leads the client's queue."""
        for turn in range(len(LOSSES)):
            node = NODES[turn].name if turn < len(NODES) else None
            victim = node or lab.active_balancer()
            with lab.publishing(leader=node or NODES[0].name) as publisher:
                gap_s = publisher.gap_s(lambda: lab.run("kill", victim))
                lab.repair()
            self._record(LOSSES[victim], gap_s)

    def _rate_row(self, case: str, route: str) -> Row:
        direct, other = (self.figures[f"{case}, {each}"] for each in (DIRECT, route))
        return _row(f"{case}, {route}", SHARE, share(other, direct), direct, other)

    def _gap_row(self, key: str) -> Row:
        return _row(key, GAP, self.figures[key])


def _row(name: str, target: Target, figure: Figure, direct: Figure = "",
         other: Figure = "") -> Row:
    return {"Workload": name, "direct, msg/s": direct, "this way, msg/s": other,
            "Figure": figure, "Unit": target.unit, "Target": target.limits(),
            "Result": target.verdict({"warren": figure})}
