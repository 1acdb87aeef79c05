"""Studies of warren alone that watch a light second client while something heavy goes on."""

import contextlib
import json
import subprocess
import time
from typing import Any, Callable, Iterator

from support.brokers import Broker
from support.client import Channel, Connection

from .measure import Measurer, PerfError
from .table import Row
from .targets import Target

PROBE = "bench-probe"
PROBE_RATE = 1000
# Slow, so that asking takes no core from the broker or the probe.
POLL_S = 0.05


class Prober(Measurer):
    def _row(self, target: Target) -> Row:
        figure, limits = self.figures[target.key], target.limits()
        return {"Measure": target.key, "Unit": target.unit, "warren": figure, "Target": limits,
                "Result": target.verdict({"warren": figure}) if limits else ""}

    def _wait(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + self.settings.cap_s
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"{what} took more than {self.settings.cap_s:g} s")
            time.sleep(POLL_S)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[tuple[Broker, Channel]]:
        with self._fresh_broker() as broker, Connection(broker.endpoint) as connection:
            connection.socket.settimeout(self.settings.cap_s)
            yield broker, connection.handshake().channel()

    @contextlib.contextmanager
    def _probe(self, broker: Broker, channel: Channel, queue: str,
               *options: str) -> Iterator[dict[str, Any]]:
        """Runs `latency` throughout the block, after which the yielded report is filled in."""
        command = self._command(broker.url, "latency", "--hold", f"--rate={PROBE_RATE}",
                                f"--consume={queue}", *options)
        report: dict[str, Any] = {}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as probe:
            try:
                self._wait(lambda: probe.poll() or channel.inspect(queue).consumer_count,
                           "starting the probe")
                yield report
                output, _ = probe.communicate()
            finally:
                probe.kill()
        if probe.returncode != 0:
            raise PerfError("the probe failed")
        report.update(json.loads(output))
        self.version = report["broker"]
