"""Takes one kind of broker through every shape in every way, and through HTTP and its CLI."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterator, Sequence

from support.api import Api, path
from support.brokers import Broker, RabbitMQ, Warren
from support.client import Connection

from . import shapes
from .balancer import balancer_before
from .cluster import ClusterMeasurer
from .features import tls_settings
from .lavinmq import LavinMQ
from .limits import rate_of
from .management import definitions_of, request
from .measure import BACKLOG, PerfError
from .shapes import Shape, Way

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
    shape: Shape
    size: int
    way: Way

    @property
    def title(self) -> str:
        return f"{self.way.value}: {self.shape.title_at(self.size)}"

    @property
    def is_usual(self) -> bool:
        return self.size == self.shape.size


def cases_of(group: Sequence[Shape], way: Way = Way.DIRECT) -> list[Case]:
    return [Case(shape, size, way) for shape in group for size in shape.sizes()]


def all_cases() -> list[Case]:
    return [*(case for way in Way for case in cases_of(shapes.SHAPES, way)),
            *cases_of([COLD, *MANAGEMENT])]


@dataclass
class WideMeasurer(ClusterMeasurer):
    wanted: "re.Pattern[str]" = field(default_factory=lambda: re.compile(""))
    client_busy: dict[str, float] = field(default_factory=dict)  # of one core, by title

    def wide(self) -> None:
        for way in Way:
            cases = cases_of(shapes.SHAPES, way)
            # LavinMQ's followers serve no clients.
            if (titles := self._titles(cases)) and (self.kind, way) != (LavinMQ, Way.CLUSTER):
                with self._attempt(*titles), self._reached(way) as (broker, url):
                    for case in cases:
                        self._one(case, functools.partial(self._shape, case, broker, url))
        for case in cases_of([COLD]):
            self._one(case, self._cold_drain)
        if titles := self._titles(cases_of(MANAGEMENT)):
            kind = ManagedRabbitMQ if self.kind is RabbitMQ else None
            with self._attempt(*titles), self._fresh_broker(kind=kind) as broker:
                self._management(broker)

    @contextlib.contextmanager
    def _reached(self, way: Way) -> Iterator[tuple[Broker, str]]:
        """A fresh broker, and the URL that leads there this way."""
        if way is Way.CLUSTER:
            with self._fresh_cluster() as nodes:
                yield nodes[0], nodes[0].url
        elif way is Way.TLS:
            with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
                config, url = tls_settings(Path(scratch))
                with self._fresh_broker(config) as broker:
                    yield broker, url
        elif way is Way.BALANCER:
            with self._fresh_broker() as broker, balancer_before(broker.port) as port:
                yield broker, dataclasses.replace(broker.endpoint, port=port).url
        else:
            with self._fresh_broker() as broker:
                yield broker, broker.url

    def _titles(self, cases: Sequence[Case]) -> list[str]:
        return [case.title for case in cases if self.wanted.search(case.title)]

    def _one(self, case: Case, measure: Callable[[int], float]) -> None:
        if self.wanted.search(case.title):
            with self._attempt(case.title):
                self._record(case.title, measure(case.size))

    def _shape(self, case: Case, broker: Broker, url: str, size: int) -> float:
        with Connection(broker.endpoint) as connection:
            channel = connection.handshake().channel()
            if case.shape.declare:
                shapes.forget(channel)
                case.shape.declare(channel, size)
        report = self._perf(broker, *TIMING, *self.settings.perf_options,
                            *case.shape.options(size), url=url)
        self.client_busy[case.title] = report["client_busy"]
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
            for case in cases_of([HTTP_PUBLISH]):
                self._one(case, lambda size: rate_of(lambda: api.post(
                    "exchanges", "/", "amq.default", "publish", routing_key=shapes.QUEUE,
                    properties={}, payload="x" * size, payload_encoding="string")))
            for page, whole, listed in zip(*(cases_of([shape]) for shape in MANAGEMENT[1:])):
                for start in range(0, page.size, HTTP_PAGE.size):
                    request(api, "POST", path("definitions"),
                            definitions_of(range(start, start + HTTP_PAGE.size)))
                self._one(page, lambda _: rate_of(
                    lambda: request(api, "GET", path("queues", page=2, page_size=100))))
                self._one(whole, lambda _: rate_of(lambda: request(api, "GET", path("queues"))))
                self._one(listed, lambda _: rate_of(lambda: _list_queues(broker)))


def _list_queues(broker: Broker) -> None:
    program = str(Warren.program("warrenctl")) if isinstance(broker, Warren) else f"{broker.name}ctl"
    if subprocess.run([program, "list_queues"], stdout=subprocess.DEVNULL,
                      env={**os.environ, **broker.environment}).returncode != 0:
        raise PerfError("list_queues failed")


def _evict(directory: Path) -> None:
    """Drops these files from the page cache."""
    for file in itertools.filterfalse(Path.is_dir, directory.rglob("*")):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
