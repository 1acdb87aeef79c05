"""How fast a link takes a backlog of persistent 1 KiB messages to another node, with on-confirm."""

import contextlib
import statistics
import time
from typing import Callable

from support.links import RabbitMQWithLinks, Site
from support.waiting import wait_until

from .lavinmq import LavinMQ
from .measure import Measurer
from .table import PEERS, TITLES, Row
from .targets import Figures, Target

SIZES = (30_000, 300_000)
QUEUE, EXCHANGE = "backlog", "amq.fanout"
TARGET = Target("link", "msg/s", {"rabbitmq": 5, "lavinmq": 2})

# Each prepares the way for a backlog in `far`, and returns what starts the link.
Starter = Callable[[], None]


def _shovel(near: Site, far: Site) -> Starter:
    far.listen(EXCHANGE, "", queue=QUEUE)
    # LavinMQ takes a URI without a host for the default port.
    here = near.url if isinstance(near.broker, LavinMQ) else near.local
    return lambda: near.shovel(src_uri=far.url, src_queue=QUEUE, dest_uri=here, dest_queue=QUEUE)


def _federation(near: Site, far: Site) -> Starter:
    """A link that is removed may take its queue along, so its node is frozen instead."""
    near.federate(f"^{EXCHANGE}$", far.url)
    wait_until(lambda: any(row["source"] == EXCHANGE for row in far.api.get("bindings", far.vhost)),
               "the link's binding")
    near.broker.freeze()
    return near.broker.thaw


LINKS = {"Shovel": _shovel, "Federated exchange": _federation}
CASES = {f"{link}, {count:,} messages": (prepare, count)
         for link, prepare in LINKS.items() for count in SIZES}


class Links(Measurer):
    def rows(self) -> list[Row]:
        measurers = {"warren": self}
        if RabbitMQWithLinks.find():
            measurers["rabbitmq"] = Links(RabbitMQWithLinks, self.settings)
        if LavinMQ.find():
            measurers["lavinmq"] = Links(LavinMQ, self.settings)
        for measurer in measurers.values():
            for title, (prepare, count) in CASES.items():
                with measurer._attempt(title):
                    measurer._record(title, statistics.median(
                        measurer._round(prepare, count) for _ in range(self.settings.failovers)))
        return [_row(title, {name: each.figures[title] for name, each in measurers.items()})
                for title in CASES]

    def _round(self, prepare: Callable[[Site, Site], Starter], count: int) -> float:
        with (self._fresh_broker() as first, self._fresh_broker() as second,
              contextlib.closing(Site(first)) as near, contextlib.closing(Site(second)) as far):
            near.listen(EXCHANGE, "", queue=QUEUE)
            return self._rate(near, far, prepare(near, far), count)

    def _rate(self, near: Site, far: Site, start: Starter, count: int) -> float:
        """From the first arrival to the last. Draining them then checks for loss and order."""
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
    return {"Link": link,
            **{f"{title}, msg/s": figures.get(name, "not run") for name, title in TITLES.items()},
            **{f"× {TITLES[peer]} (target {TARGET.times[peer]})": TARGET.ratio(figures, peer) or ""
               for peer in PEERS},
            "Result": TARGET.verdict(figures)}
