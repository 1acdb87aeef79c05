"""What the load balancer costs: the lab's client, straight to a node and through the VIP."""

import json
import os
import subprocess
import tempfile

from support.brokers import REPOSITORY, Warren
from warren_lab.topology import NODES, VIP

from .measure import Measurer, PerfError
from .table import Row, share
from .targets import Target

WORKLOADS = ("acked", "durable")
ROUTES = {"direct": NODES[0].address, "through the VIP": VIP}
SHARE = Target("VIP", "% of direct", at_least=100 * 2 / 3)


class Vip(Measurer):
    def rows(self) -> list[Row]:
        keys = [f"{workload}, {route}" for workload in WORKLOADS for route in ROUTES]
        with tempfile.TemporaryDirectory(prefix="bench-", dir=self.settings.directory) as scratch:
            with self._attempt(*keys):
                self._measure(scratch)
        return [self._row(workload) for workload in WORKLOADS]

    def _measure(self, directory: str) -> None:
        try:
            _lab(directory, "up")
            url = dict(line.split("=", 1) for line in _lab(directory, "env").split())["AMQP_URL"]
            for workload in WORKLOADS:
                for route, address in ROUTES.items():
                    command = self._command(url.replace(VIP, address), workload,
                                            *self.settings.perf_options)
                    report = json.loads(_lab(directory, "exec", "client", *command))
                    self.version = report["broker"]
                    self._record(f"{workload}, {route}", report["rate"])
        finally:
            _lab(directory, "down")

    def _row(self, workload: str) -> Row:
        rates = {f"{route}, msg/s": self.figures[f"{workload}, {route}"] for route in ROUTES}
        direct, balanced = rates.values()
        percent = share(balanced, direct)
        return {"Workload": f"`{workload}`", **rates, SHARE.unit: percent,
                "Target": SHARE.limits(), "Result": SHARE.verdict({"warren": percent})}


def _lab(directory: str, *arguments: str) -> str:
    env = {**os.environ, "WARREN_LAB_NAME": f"bench-{os.getpid()}", "WARREN_LAB_DIR": directory,
           "WARREN_BIN_DIR": str(Warren.program().parent)}
    result = subprocess.run([str(REPOSITORY / "scripts" / "lab"), *arguments], env=env, text=True,
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if result.returncode != 0:
        raise PerfError(f"scripts/lab {arguments[0]} failed")
    return result.stdout
