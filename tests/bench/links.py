"""How fast a link takes a backlog of persistent 1 KiB messages to another node, with on-confirm."""

import contextlib
import statistics
import time
from typing import Callable

from support.links import RabbitMQWithLinks, Site
from support.waiting import wait_until

from .measure import Measurer
from .table import Row
from .targets import Figures, Target

MOST_MESSAGES = 300_000
QUEUE, EXCHANGE = "backlog", "amq.fanout"
TARGET = Target("link", "msg/s", {"rabbitmq": 5})

# Each prepares the way for a backlog in `far`, and returns what starts the link.
Starter = Callable[[], None]


def _shovel(near: Site, far: Site) -> Starter:
    far.listen(EXCHANGE, "", queue=QUEUE)
    return lambda: near.shovel(src_uri=far.url, src_queue=QUEUE, dest_uri=near.local,
                               dest_queue=QUEUE)


def _federation(near: Site, far: Site) -> Starter:
    def start() -> None:
        near.federate(f"^{EXCHANGE}$", far.url, resource_cleanup_mode="never")

    start()
    near.wait_for_links()
    far.wait_for_bindings(EXCHANGE, "")
    near.api.delete("policies", near.vhost, "links")
    [waiting] = far.names("queues")
    wait_until(lambda: not far.channel.inspect(waiting).consumer_count, "the link to stop")
    return start


LINKS = {"shovel": _shovel, "federated exchange": _federation}


class Links(Measurer):
    def rows(self) -> list[Row]:
        measurers = {"warren": self}
        if RabbitMQWithLinks.find():
            measurers["rabbitmq"] = Links(RabbitMQWithLinks, self.settings)
        for measurer in measurers.values():
            measurer._measure()
        return [_row(link, {name: each.figures[link] for name, each in measurers.items()})
                for link in LINKS]

    def _measure(self) -> None:
        with self._attempt(*LINKS), self._fresh_broker() as first, self._fresh_broker() as second:
            for link, prepare in LINKS.items():
                rates = []
                for _ in range(self.settings.failovers):
                    with (contextlib.closing(Site(first)) as near,
                          contextlib.closing(Site(second)) as far):
                        near.listen(EXCHANGE, "", queue=QUEUE)
                        rates.append(self._rate(near, far, prepare(near, far)))
                self._record(link, statistics.median(rates))

    def _rate(self, near: Site, far: Site, start: Starter) -> float:
        """From the first arrival to the last. Draining them then checks for loss and order."""
        count = min(self.settings.messages, MOST_MESSAGES)
        shape = (f"--queue={QUEUE}", f"--messages={count}")
        self._perf(far.broker, "fill", *shape, "--body-bytes=1024", f"--exchange={EXCHANGE}",
                   url=far.url)
        start()
        early = wait_until(lambda: near.channel.count(QUEUE), "the first message")
        began = time.monotonic()
        wait_until(lambda: near.channel.count(QUEUE) >= count, "the rest", self.settings.cap_s)
        rate = (count - early) / (time.monotonic() - began)
        self._perf(near.broker, "drain", *shape, url=near.url)
        return rate


def _row(link: str, figures: Figures) -> Row:
    return {"Link": link, "warren, msg/s": figures["warren"],
            "RabbitMQ, msg/s": figures.get("rabbitmq", "not run"),
            "× RabbitMQ": TARGET.ratio(figures, "rabbitmq") or "",
            "Target": f"{TARGET.times['rabbitmq']}×", "Result": TARGET.verdict(figures)}
