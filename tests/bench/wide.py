"""Takes one kind of broker through the shapes, and through HTTP and its command-line tool."""

import concurrent.futures
import functools
import itertools
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Optional, Sequence

from support.api import Api, path
from support.brokers import Broker, RabbitMQ, Warren
from support.client import Connection

from . import shapes
from .cluster import ClusterMeasurer
from .features import tls_settings
from .lavinmq import LavinMQ
from .limits import rate_of
from .management import definitions_of, request
from .measure import BACKLOG, PerfError
from .shapes import Bound, Shape

# Options that come later override these.
TIMING = ("--rounds=3", "--seconds=0.5", "--warm-up=0.5")
COLD = Shape("Draining {} messages from a cold cache, beside a publisher", 200_000, "")
HTTP_PUBLISH = Shape("HTTP, publishing {} B", 1000, "")
HTTP_PAGE = Shape("HTTP, a page of {} queues", 500, "")
HTTP_LIST = Shape("HTTP, listing {} queues", 500, "")
CLI_LIST = Shape("CLI, listing {} queues", 500, "")
MANAGEMENT = [HTTP_PUBLISH, HTTP_PAGE, HTTP_LIST, CLI_LIST]


class ManagedRabbitMQ(RabbitMQ):
    """Only for the rows that need the plugin, which slows the others."""

    plugins = ("rabbitmq_management",)


@dataclass(frozen=True)
class Case:
    title: str
    size: int
    is_usual: bool
    bound: Optional[Bound]

    @staticmethod
    def both(shape: Shape) -> list["Case"]:
        return [Case(shape.title_at(size), size, size == shape.size, shape.bound)
                for size in shape.sizes()]


def all_cases() -> list[Case]:
    return [case for shape in (*shapes.SHAPES, COLD, *shapes.OVER_TLS, *shapes.ON_A_CLUSTER,
                               *MANAGEMENT) for case in Case.both(shape)]


@dataclass
class WideMeasurer(ClusterMeasurer):
    wanted: "re.Pattern[str]" = field(default_factory=lambda: re.compile(""))
    client_busy: dict[str, float] = field(default_factory=dict)  # of one core, by title

    def wide(self) -> None:
        if titles := self._titles(shapes.SHAPES):
            with self._attempt(*titles), self._fresh_broker() as broker:
                self._shapes(shapes.SHAPES, broker)
        self._each(COLD, self._cold_drain)
        if titles := self._titles(shapes.OVER_TLS):
            with self._attempt(*titles), tempfile.TemporaryDirectory(prefix="bench-") as scratch:
                config, url = tls_settings(Path(scratch))
                with self._fresh_broker(config) as broker:
                    self._shapes(shapes.OVER_TLS, broker, url)
        # LavinMQ's followers serve no clients.
        if self.kind is not LavinMQ and (titles := self._titles(shapes.ON_A_CLUSTER)):
            with self._attempt(*titles), self._fresh_cluster() as nodes:
                self._shapes(shapes.ON_A_CLUSTER, nodes[0])
        if titles := self._titles(MANAGEMENT):
            kind = ManagedRabbitMQ if self.kind is RabbitMQ else None
            with self._attempt(*titles), self._fresh_broker(kind=kind) as broker:
                self._management(broker)

    def _titles(self, group: Sequence[Shape]) -> list[str]:
        return [case.title for shape in group for case in Case.both(shape)
                if self.wanted.search(case.title)]

    def _one(self, case: Case, measure: Callable[[int], float]) -> None:
        if self.wanted.search(case.title):
            with self._attempt(case.title):
                self._record(case.title, measure(case.size))

    def _each(self, shape: Shape, measure: Callable[[int], float]) -> None:
        for case in Case.both(shape):
            self._one(case, measure)

    def _shapes(self, group: Sequence[Shape], broker: Broker, url: Optional[str] = None) -> None:
        for shape in group:
            self._each(shape, functools.partial(self._shape, shape, broker, url))

    def _shape(self, shape: Shape, broker: Broker, url: Optional[str], size: int) -> float:
        with Connection(broker.endpoint) as connection:
            channel = connection.handshake().channel()
            if shape.declare:
                shapes.forget(channel)
                shape.declare(channel, size)
        report = self._perf(broker, *TIMING, *self.settings.perf_options, *shape.options(size),
                            url=url)
        self.client_busy[shape.title_at(size)] = report["client_busy"]
        return float(report["rate"])

    def _cold_drain(self, messages: int) -> float:
        backlog = (f"--queue={BACKLOG}", f"--messages={messages}", "--body-bytes=1024")
        with self._fresh_broker() as broker, concurrent.futures.ThreadPoolExecutor() as pool:
            self._perf(broker, "fill", *backlog)
            broker.stop()
            _evict(broker.data_dir)
            broker.start()
            publisher = pool.submit(self._perf, broker, "fill", *backlog, "--queue=beside")
            rate = self._perf(broker, "drain", *backlog)["rate"]
            publisher.result()
        return float(rate)

    def _management(self, broker: Broker) -> None:
        with Api(broker.management_url) as api:
            api.put("queues", "/", shapes.QUEUE, durable=True, arguments={"x-max-length": 100})
            self._each(HTTP_PUBLISH, lambda size: rate_of(lambda: api.post(
                "exchanges", "/", "amq.default", "publish", routing_key=shapes.QUEUE,
                properties={}, payload="x" * size, payload_encoding="string")))
            for page, whole, listed in zip(*map(Case.both, (HTTP_PAGE, HTTP_LIST, CLI_LIST))):
                for start in range(0, page.size, HTTP_PAGE.size):
                    request(api, "POST", path("definitions"),
                            definitions_of(range(start, start + HTTP_PAGE.size)))
                self._one(page, lambda _: rate_of(
                    lambda: request(api, "GET", path("queues", page=2, page_size=100))))
                self._one(whole, lambda _: rate_of(lambda: request(api, "GET", path("queues"))))
                if self.kind is not LavinMQ:
                    self._one(listed, lambda _: rate_of(lambda: _list_queues(broker)))


def _list_queues(broker: Broker) -> None:
    program = str(Warren.program("warrenctl")) if isinstance(broker, Warren) else "rabbitmqctl"
    if subprocess.run([program, "list_queues"], stdout=subprocess.DEVNULL,
                      env={**os.environ, **broker.environment}).returncode != 0:
        raise PerfError("list_queues failed")


def _evict(directory: Path) -> None:
    """Drops these files from the page cache."""
    for file in itertools.filterfalse(Path.is_dir, directory.rglob("*")):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
