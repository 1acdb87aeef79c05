"""How long warrenctl, listings, an import and the console take, and hold up another client."""

import json
import os
import statistics
import subprocess
import time
from typing import Callable

from support.api import Api, path
from support.brokers import REPOSITORY, Broker, Warren
from support.client import Channel

from .measure import IDLE_QUEUES, SETTLE_S, PerfError
from .probe import PROBE, Prober
from .table import Row
from .targets import Target

REPEATS = 9
PAGE_SIZE = 100
LIST = Target("`warrenctl list_queues` on an idle node", "ms", at_most=20)
IMPORT = Target("importing the queues, each with a binding", "s", at_most=5)
PAGE = Target("a page of 100 queues", "ms", at_most=50)
ALL = Target("all the queues", "s", at_most=2)
DELAY = Target("longest delay beside those listings", "ms", at_most=10)
OPENING = Target("the console shows their list, from a click", "ms", at_most=500)
RELOADING = Target("the same, from a reload", "ms", at_most=500)
SEARCHING = Target("it shows a search's result, from the last key", "ms", at_most=500)
TYPING = Target("longest time from a key to its letter", "ms", at_most=100)
CONSOLE = {"opening": OPENING, "reloading": RELOADING, "searching": SEARCHING, "typing": TYPING}


def _median_s(action: Callable[[], object], repeats: int = REPEATS) -> float:
    def duration_s() -> float:
        start = time.monotonic()
        action()
        return time.monotonic() - start

    return statistics.median(duration_s() for _ in range(repeats))


def request(api: Api, method: str, target: str, body: object = None) -> bytes:
    reply = api.request(method, target, body)
    if not 200 <= reply.status < 300:
        raise PerfError(f"{method} {target} gave {reply.status}: {reply.body[:200]!r}")
    return reply.body


def definitions_of(numbers: range) -> bytes:
    """A queue and a binding for each."""
    names = [f"{IDLE_QUEUES}-{number}" for number in numbers]
    return json.dumps({
        "queues": [{"vhost": "/", "name": name, "durable": True, "auto_delete": False,
                    "arguments": {}} for name in names],
        "bindings": [{"vhost": "/", "source": "amq.direct", "destination": name,
                      "destination_type": "queue", "routing_key": name, "arguments": {}}
                     for name in names],
    }).encode()


class Management(Prober):
    def rows(self) -> list[Row]:
        with self._attempt(LIST.key), self._fresh_broker() as broker:
            self._record(LIST.key, 1e3 * _median_s(lambda: self._list_queues(broker)))
        with self._attempt(IMPORT.key, PAGE.key, ALL.key, DELAY.key), self._connected() as both:
            self._many_queues(*both)
        browsing = [target.key for target in CONSOLE.values()]
        with self._attempt(*browsing), self._fresh_broker() as broker:
            self._browse(broker)
        return [self._row(target) for target in (LIST, IMPORT, PAGE, ALL, DELAY, *CONSOLE.values())]

    def _browse(self, broker: Broker) -> None:
        with Api(broker.management_url) as api:
            request(api, "POST", path("definitions"), definitions_of(range(self.settings.queues)))
        time.sleep(SETTLE_S)
        url = broker.management_url.replace("//", "//guest:guest@")
        result = subprocess.run(["node", REPOSITORY / "tests" / "console" / "timings.mjs"],
                                env={**os.environ, "MANAGEMENT_URL": url}, stdout=subprocess.PIPE)
        if result.returncode != 0:
            raise PerfError("the browser failed; scripts/setup test installs what it needs")
        for name, duration_ms in json.loads(result.stdout).items():
            self._record(CONSOLE[name].key, float(duration_ms))

    def _list_queues(self, broker: Broker) -> None:
        if subprocess.run([Warren.program("warrenctl"), "list_queues"], stdout=subprocess.DEVNULL,
                          env={**os.environ, **broker.environment}).returncode != 0:
            raise PerfError("warrenctl list_queues failed")

    def _many_queues(self, broker: Broker, channel: Channel) -> None:
        count = self.settings.queues
        definitions = definitions_of(range(count))
        middle = path("queues", page=max(1, count // PAGE_SIZE // 2), page_size=PAGE_SIZE)
        with Api(broker.management_url) as api:
            self._record(IMPORT.key, _median_s(
                lambda: request(api, "POST", path("definitions"), definitions), repeats=1))
            if len(json.loads(request(api, "GET", path("queues")))) != count:
                raise PerfError("the listing does not hold the imported queues")
            time.sleep(SETTLE_S)
            with self._probe(broker, channel, channel.declare_durable(PROBE)) as report:
                self._record(PAGE.key, 1e3 * _median_s(lambda: request(api, "GET", middle)))
                self._record(ALL.key, _median_s(lambda: request(api, "GET", path("queues")), 3))
                time.sleep(SETTLE_S)
            self._record(DELAY.key, report["latency_us"]["max"] / 1e3)
