"""What the tests of shovels and federation do at each end of a link.

    here.shovel(src_uri=there.url, src_queue="q", dest_uri=here.local, dest_queue="q")
    here.federate("^x$", there.url, max_hops=2)

Keywords are a parameter's keys, with _ for -.
"""

import contextlib
import dataclasses
import threading
import uuid
from typing import Any, Callable, Iterator, Optional
from urllib.parse import quote

from .api import Api, path
from .brokers import LOOPBACK, Broker, RabbitMQ
from .client import Channel, Connection
from .relay import OPEN_GATE, Relay
from .waiting import wait_until


class RabbitMQWithLinks(RabbitMQ):
    plugins = ("rabbitmq_management", "rabbitmq_shovel", "rabbitmq_shovel_management",
               "rabbitmq_federation", "rabbitmq_federation_management")


def keys(**settings: Any) -> dict[str, Any]:
    return {name.replace("_", "-"): value for name, value in settings.items()}


class Site:
    """A new vhost on a broker."""

    def __init__(self, broker: Broker, vhost: Optional[str] = None) -> None:
        self.broker = broker
        self.vhost = vhost or f"site-{uuid.uuid4().hex[:12]}"
        self.endpoint = dataclasses.replace(broker.endpoint, vhost=self.vhost)
        self.url = self.endpoint.url
        self.local = f"amqp:///{quote(self.vhost, safe='')}"
        self._cleanup = contextlib.ExitStack()
        self.api = self._cleanup.enter_context(Api(broker.management_url))
        self.api.put("vhosts", self.vhost)
        self.channel = self.connect()

    def close(self) -> None:
        with self._cleanup:
            if self.broker.running:
                self.api.request("DELETE", path("vhosts", self.vhost))

    def connect(self) -> Channel:
        return self._cleanup.enter_context(Connection(self.endpoint)).handshake().channel()

    def start_again(self) -> None:
        self.broker.start()
        self.channel = self.connect()

    def relay(self, gate: threading.Event = OPEN_GATE, delay_s: float = 0) -> tuple[Relay, str]:
        """With the URL that leads through it."""
        relay = Relay(lambda _: ((LOOPBACK, self.broker.port), gate), delay_s)
        self._cleanup.callback(relay.close)
        return relay, dataclasses.replace(self.endpoint, port=relay.port).url

    def fill(self, queue: str, texts: list[str], **properties: Any) -> None:
        self.channel.publish_confirmed(self.channel.declare_durable(queue), texts, **properties)

    def take(self, queue: str, count: int) -> list[str]:
        """Removes them with a consumer, and leaves the rest."""
        channel = self.connect()
        channel.call("basic.qos", prefetch_count=min(count, 65535))
        tag = channel.consume(queue)
        deliveries = channel.deliveries(count)
        channel.call("basic.cancel", consumer_tag=tag)
        channel.ack(deliveries[-1].delivery_tag, multiple=True)
        channel.close()
        return [delivery.body.decode() for delivery in deliveries]

    def listen(self, exchange: str, *routing_keys: str, queue: str = "q") -> None:
        self.channel.declare_durable(queue)
        for routing_key in routing_keys:
            self.channel.bind(queue, exchange, routing_key)

    def names(self, kind: str) -> list[str]:
        """Of its queues or exchanges, apart from the built-in ones."""
        return [row["name"] for row in self.api.get(kind, self.vhost, columns="name")
                if row["name"] and not row["name"].startswith("amq.")]

    def wait_for_bindings(self, exchange: str, *routing_keys: str) -> None:
        """Until links have bound exactly these."""
        def bound() -> list[str]:
            return sorted(row["routing_key"] for row in self.api.get("bindings", self.vhost)
                          if row["source"] == exchange and row["destination_type"] == "exchange")

        wait_until(lambda: bound() == sorted(routing_keys), f"the bindings {routing_keys}")

    def set_parameter(self, component: str, name: str, **settings: Any) -> None:
        self.api.put("parameters", component, self.vhost, name,
                     value=keys(**{"reconnect_delay": 1, **settings}))

    def shovel(self, name: str = "s", **settings: Any) -> None:
        self.set_parameter("shovel", name, **settings)

    def set_policy(self, pattern: str, **definition: Any) -> None:
        self.api.put("policies", self.vhost, "links", pattern=pattern,
                     definition=keys(**definition))

    def federate(self, pattern: str, *uris: Any, **settings: Any) -> None:
        """From the upstreams u0, u1 and so on."""
        for number, uri in enumerate(uris):
            self.set_parameter("federation-upstream", f"u{number}", uri=uri, **settings)
        self.set_policy(pattern, federation_upstream_set="all")

    def wait_for_shovel(self, state: str = "running", **members: Any) -> Any:
        return self._wait_for("shovels", 1, state=state, **members)[0]

    def wait_for_links(self, count: int = 1, status: str = "running", **members: Any) -> Any:
        return self._wait_for("federation-links", count, status=status, **members)

    def _wait_for(self, listing: str, count: int, **members: Any) -> Any:
        rows: list[Any] = []

        def are_so() -> bool:
            rows[:] = self.api.get(listing, self.vhost)
            return len(rows) == count and all(members.items() <= row.items() for row in rows)

        try:
            wait_until(are_so, f"{count} {listing} with {members}")
        except TimeoutError as error:
            raise TimeoutError(f"{error}: {rows}") from None
        return rows


@contextlib.contextmanager
def sites(default: Callable[[], Broker]) -> Iterator[Callable[..., Site]]:
    """Makes sites, and closes them at the end."""
    with contextlib.ExitStack() as cleanup:
        yield lambda broker=None, vhost=None: cleanup.enter_context(
            contextlib.closing(Site(broker or default(), vhost)))
