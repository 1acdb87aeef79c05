"""Takes the brokers through every shape in every way, and through HTTP and their CLIs."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Collection, Iterator, Optional, Sequence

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
GLANCE_S, MOST_GLANCES = 0.1, 50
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


def _stages() -> list[list[Case]]:
    """The cases of a stage share a broker."""
    listings = sorted(cases_of([HTTP_PAGE, HTTP_LIST, CLI_LIST]), key=lambda case: case.size)
    return [*(cases_of(shapes.SHAPES, way) for way in Way), cases_of([COLD]),
            [*cases_of([HTTP_PUBLISH]), *listings]]


def all_cases() -> list[Case]:
    return [case for stage in _stages() for case in stage]


Measure = Callable[[Case], float]


@dataclass
class WideMeasurer(ClusterMeasurer):
    client_busy: dict[str, float] = field(default_factory=dict)  # of one core, by title
    _stage: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    _measure: Optional[Measure] = None
    _listed_queues: int = 0

    def take(self, case: Case) -> None:
        if (self.kind, case.way) == (LavinMQ, Way.CLUSTER):  # its followers serve no clients
            return
        with self._attempt(case.title):
            self._measure = self._measure or self._begin_stage(case)
            _wait_for_quiet()
            self._record(case.title, self._measure(case))
        if isinstance(self.figures[case.title], str):
            self.end_stage()  # or what is left of the failure would weigh on the next cases

    def end_stage(self) -> None:
        self._measure = None
        self._stage.close()

    def _begin_stage(self, case: Case) -> Measure:
        enter = self._stage.enter_context
        if case.shape is COLD:
            return self._cold_drain
        if case.shape in MANAGEMENT:
            kind = ManagedRabbitMQ if self.kind is RabbitMQ else None
            broker = enter(self._fresh_broker(kind=kind))
            self._listed_queues = 0
            return functools.partial(self._management, broker, enter(Api(broker.management_url)))
        return functools.partial(self._shape, *enter(self._reached(case.way)))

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

    def _shape(self, broker: Broker, url: str, case: Case) -> float:
        shape = case.shape
        declare = shape.declare_replicated if case.way is Way.CLUSTER else None
        if declare := declare or shape.declare:
            with Connection(broker.endpoint) as connection:
                channel = connection.handshake().channel()
                shapes.forget(channel)
                declare(channel, case.size)
        workload, *options = shape.options(case.size)
        report = self._perf(broker, workload, *TIMING, *self.settings.perf_options, *options,
                            url=url)
        self.client_busy[case.title] = report["client_busy"]
        return float(report["rate"])

    def _cold_drain(self, case: Case) -> float:
        backlog = (f"--queue={BACKLOG}", f"--messages={case.size}", "--body-bytes=1024")
        with self._fresh_broker() as broker, concurrent.futures.ThreadPoolExecutor() as pool:
            self._perf(broker, "fill", *backlog)
            broker.stop()
            _evict(broker.data_dir)
            broker.start()
            publisher = pool.submit(self._perf, broker, "fill", *backlog, "--queue=beside")
            rate = self._perf(broker, "drain", *backlog)["rate"]
            publisher.result()
        return float(rate)

    def _management(self, broker: Broker, api: Api, case: Case) -> float:
        if case.shape is HTTP_PUBLISH:
            api.put("queues", "/", shapes.QUEUE, durable=True, arguments={"x-max-length": 100})
            return rate_of(lambda: api.post(
                "exchanges", "/", "amq.default", "publish", routing_key=shapes.QUEUE,
                properties={}, payload="x" * case.size, payload_encoding="string"))
        for start in range(self._listed_queues, case.size, HTTP_PAGE.size):
            self._listed_queues = start + HTTP_PAGE.size
            request(api, "POST", path("definitions"),
                    definitions_of(range(start, self._listed_queues)))
        if case.shape is CLI_LIST:
            return rate_of(lambda: _list_queues(broker))
        paging = {"page": 2, "page_size": 100} if case.shape is HTTP_PAGE else {}
        return rate_of(lambda: request(api, "GET", path("queues", **paging)))


def measure_in_turn(measurers: Collection[WideMeasurer], wanted: "re.Pattern[str]") -> None:
    """Every broker takes a case before any takes the next, since a shared host changes speed."""
    for stage in _stages():
        with contextlib.ExitStack() as ending:
            for measurer in measurers:
                ending.callback(measurer.end_stage)
            for case, measurer in itertools.product(stage, measurers):
                if wanted.search(case.title):
                    measurer.take(case)


def _busy_s() -> float:
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def _wait_for_quiet() -> None:
    """A broker may still be tidying up after its last case."""
    for _ in range(MOST_GLANCES):
        before_s = _busy_s()
        time.sleep(GLANCE_S)
        if _busy_s() - before_s < GLANCE_S / 3:
            return


def _list_queues(broker: Broker) -> None:
    program = Warren.program("warrenctl") if isinstance(broker, Warren) else f"{broker.name}ctl"
    if subprocess.run([str(program), "list_queues"], stdout=subprocess.DEVNULL,
                      env={**os.environ, **broker.environment}).returncode != 0:
        raise PerfError("list_queues failed")


def _evict(directory: Path) -> None:
    """Drops these files from the page cache."""
    for file in itertools.filterfalse(Path.is_dir, directory.rglob("*")):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
