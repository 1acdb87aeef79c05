"""Takes one kind of broker through the workloads, each time from an empty data directory."""

import contextlib
import json
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterator, Optional, Sequence

from support import brokers
from support.api import Failed
from support.brokers import Broker, BrokerError, Config, Warren
from support.client import Connection, Disconnected, Refused
from support.waiting import wait_until

from .table import format_figure
from .targets import Figure

BACKLOG = "bench-backlog"
IDLE_QUEUES = "bench-idle"
# Lets a broker finish writing and collect its garbage before its memory is read.
SETTLE_S = 2.0


class PerfError(Exception):
    """warren-perf failed, and has said why on standard error."""


@dataclass(frozen=True)
class Settings:
    directory: Path
    perf_options: Sequence[str]
    messages: int
    connections: int
    queues: int
    cap_s: float
    failovers: int


@dataclass
class Measurer:
    kind: type[Broker]
    settings: Settings
    figures: dict[str, Figure] = field(default_factory=dict)
    version: Optional[str] = None

    def speed(self, workloads: Sequence[str]) -> None:
        with self._attempt(*workloads), self._fresh_broker() as broker:
            for name in workloads:
                with self._attempt(name):
                    report = self._perf(broker, name, *self.settings.perf_options)
                    self._record(name, _p99_us(report) if name == "latency" else report["rate"])

    def size(self) -> None:
        with self._attempt("fill", "backlog-memory", "backlog-restart", "drain"):
            self._backlog()
        with self._attempt("connections", "connection-memory"):
            self._connections()
        with self._attempt("queues", "queue-memory", "queues-restart"):
            self._queues()

    def _backlog(self) -> None:
        arguments = (f"--queue={BACKLOG}", f"--messages={self.settings.messages}")
        with self._fresh_broker() as broker:
            self._record("fill", self._perf(broker, "fill", *arguments)["rate"])
            self._record("backlog-memory", settled_memory(broker) / 1e6)
            with self._attempt("backlog-restart"):
                self._restart("backlog-restart", broker, BACKLOG, self.settings.messages)
            if isinstance(self.figures["backlog-restart"], float):
                self._record("drain", self._perf(broker, "drain", *arguments)["rate"])
                return
        # The backlog did not come back, which says nothing about how fast one drains.
        with self._fresh_broker() as broker:
            self._perf(broker, "fill", *arguments)
            self._record("drain", self._perf(broker, "drain", *arguments)["rate"])

    def _connections(self) -> None:
        count = self.settings.connections
        with self._fresh_broker() as broker:
            before = settled_memory(broker)
            with self._perf_held(broker, "connections", f"--connections={count}",
                                 "--hold") as report:
                self._record("connections", report["rate"])
                self._record("connection-memory", (settled_memory(broker) - before) / count / 1e3)

    def _queues(self) -> None:
        count = self.settings.queues
        with self._fresh_broker() as broker:
            before = settled_memory(broker)
            report = self._perf(broker, "queues", f"--queue={IDLE_QUEUES}", f"--queues={count}")
            self._record("queues", report["rate"])
            self._record("queue-memory", (settled_memory(broker) - before) / count / 1e3)
            self._restart("queues-restart", broker, f"{IDLE_QUEUES}-{count - 1}", 0)

    def _restart(self, key: str, broker: Broker, queue: str, count: int) -> None:
        """Times from the new process's start until the queue answers with the right count."""
        broker.kill()
        start = time.monotonic()
        broker.start()
        left_s = self.settings.cap_s - (time.monotonic() - start)
        wait_until(lambda: _count(broker, queue) == count, f"{count} messages in {queue}", left_s)
        self._record(key, time.monotonic() - start)

    def _record(self, key: str, figure: Figure) -> None:
        self.figures[key] = figure
        print(f"{self.kind.name}: {key}: {format_figure(figure)}", file=sys.stderr)

    @contextlib.contextmanager
    def _attempt(self, *keys: str) -> Iterator[None]:
        """Carries on after a failure, which becomes the figure of the keys that have none."""
        try:
            yield
        except (OSError, BrokerError, PerfError, Disconnected, Refused, Failed) as error:
            print(f"{self.kind.name}: {error}", file=sys.stderr)
            missing = [key for key in keys if key not in self.figures]
            self.figures.update(dict.fromkeys(missing, "failed"))
            if missing and isinstance(error, TimeoutError):
                self.figures[missing[0]] = f"over {self.settings.cap_s:g} s"

    @contextlib.contextmanager
    def _fresh_broker(self, config: Optional[Config] = None,
                      kind: Optional[type[Broker]] = None) -> Iterator[Broker]:
        brokers.START_TIMEOUT_S = self.settings.cap_s
        with tempfile.TemporaryDirectory(prefix="bench-", dir=self.settings.directory) as scratch:
            broker = (kind or self.kind)(Path(scratch), config)
            try:
                broker.start()
                yield broker
            finally:
                # A clean stop can take a peer minutes, and the data is about to be removed.
                with contextlib.suppress(AssertionError):
                    broker.kill()

    def _command(self, url: str, *arguments: str) -> list[str]:
        return [str(Warren.program("warren-perf")), f"--url={url}", "--json",
                f"--timeout={self.settings.cap_s}", *arguments]

    def _perf(self, broker: Broker, *arguments: str, url: Optional[str] = None) -> Any:
        with self._perf_held(broker, *arguments, url=url) as report:
            return report

    @contextlib.contextmanager
    def _perf_held(self, broker: Broker, *arguments: str,
                   url: Optional[str] = None) -> Iterator[Any]:
        """Yields warren-perf's report while any connections that it counted are still open."""
        cap_s = self.settings.cap_s
        command = self._command(url or broker.url, *arguments)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as perf:
            assert perf.stdout is not None
            cap = threading.Timer(cap_s, perf.kill)
            cap.start()
            try:
                line = perf.stdout.readline()
            except BaseException:
                perf.kill()
                raise
            finally:
                cap.cancel()
            if line:
                report = json.loads(line)
                self.version = report["broker"]
                yield report
        if perf.returncode == -signal.SIGKILL:
            raise TimeoutError(f"{arguments[0]} took more than {cap_s:g} s")
        if perf.returncode != 0:
            broker.check()
            raise PerfError(f"{arguments[0]} failed")


def _p99_us(report: Any) -> Figure:
    return float(report["latency_us"]["p99"]) if report["latency_us"] else "failed"


def settled_memory(broker: Broker) -> int:
    time.sleep(SETTLE_S)
    broker.check()
    return broker.anonymous_rss_bytes()


def _count(broker: Broker, queue: str) -> Optional[int]:
    """None while the broker or the queue is not there."""
    broker.check()
    try:
        with Connection(broker.endpoint) as connection:
            return connection.handshake().channel().count(queue)
    except (OSError, Disconnected, Refused):
        return None
