"""A broker's TLS listener: its settings, and connections to it."""

import ssl
from dataclasses import replace
from typing import Callable, Optional

from .brokers import LOOPBACK, Broker, Config, Endpoint, free_port
from .certificates import Authority, Identity
from .client import Connection


def ssl_options(**options: object) -> dict[str, object]:
    return {f"ssl_options.{name}": value for name, value in options.items()}


def numbered(key: str, *values: object) -> dict[str, object]:
    return {f"{key}.{number}": value for number, value in enumerate(values, 1)}


class TlsNode:
    """A broker, not yet started, whose certificate and trust come from `authority`."""

    def __init__(
        self,
        broker: Broker,
        authority: Authority,
        config: Config,
        dial: Callable[[Endpoint], Connection],
    ) -> None:
        self.broker = broker
        self.authority = authority
        self.identity = authority.issue()
        self.port = free_port()
        self._dial = dial
        broker.config.update(ssl_options(cacertfile=authority.certfile,
                                         certfile=self.identity.certfile,
                                         keyfile=self.identity.keyfile))
        broker.config["listeners.ssl.default"] = f"{LOOPBACK}:{self.port}"
        broker.config.update(config)

    @property
    def endpoint(self) -> Endpoint:
        return replace(self.broker.endpoint, port=self.port)

    @property
    def url(self) -> str:
        return self.endpoint.url.replace("amqp:", "amqps:")

    def dial(self) -> Connection:
        """A bare socket to the TLS port."""
        return self._dial(self.endpoint)

    def secure(
        self, identity: Optional[Identity] = None, version: Optional[ssl.TLSVersion] = None
    ) -> Connection:
        """After the TLS handshake, and before AMQP's."""
        return self.dial().start_tls(self.authority.client_context(identity, version))
