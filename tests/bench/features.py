"""What each feature costs, as a share of the rate of the plain path."""

import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Mapping

from support.brokers import LOOPBACK, free_port
from support.client import Channel, Connection, dead_letters_to

from .measure import Measurer
from .table import Row, share

WORKLOADS = {"Transient": "acked", "Persistent": "durable"}
# Options that come later override these.
TIMING = ("--rounds=3", "--seconds=0.7", "--warm-up=0.5")
QUEUE, EXCHANGE = "work", "front"
MORE_QUEUES = [f"{QUEUE}-{number}" for number in (1, 2, 3)]
HOUR_MS = 3_600_000
MATCH = {"region": "north", "kind": "order"}
THROUGH = f"--exchange={EXCHANGE}"
BY_KEY = f"{THROUGH} --variants=100"


def _queue(**arguments: Any) -> Callable[[Channel], object]:
    return lambda channel: channel.declare_durable(QUEUE, **arguments)


def _exchange(channel: Channel, kind: str, arguments: Mapping[str, object]) -> str:
    return channel.declare_exchange(EXCHANGE, kind, durable=True, arguments=arguments)


def _dead_letters(channel: Channel) -> None:
    channel.declare_durable(QUEUE)
    channel.declare_durable("doomed", message_ttl=0, **dead_letters_to(QUEUE))


def _alternate(channel: Channel) -> None:
    channel.bind(channel.declare_durable(QUEUE), "amq.fanout")
    _exchange(channel, "direct", {"alternate-exchange": "amq.fanout"})


def _headers(channel: Channel) -> None:
    channel.bind(channel.declare_durable(QUEUE), _exchange(channel, "headers", {}),
                 arguments={"x-match": "all", **MATCH})


def _consistent_hash(channel: Channel) -> None:
    _exchange(channel, "x-consistent-hash", {})
    for queue in (QUEUE, *MORE_QUEUES):
        channel.bind(channel.declare_durable(queue), EXCHANGE, "1")


def _sharded(channel: Channel) -> None:
    channel.declare_exchange(QUEUE, "x-modulus-hash", durable=True,
                             arguments={"x-shards-per-node": 4})


def declare_delayed(channel: Channel) -> None:
    _exchange(channel, "x-delayed-message", {"x-delayed-type": "fanout"})
    channel.bind(channel.declare_durable(QUEUE), EXCHANGE)


@dataclass(frozen=True)
class Feature:
    title: str
    declare: Callable[[Channel], object] = field(default_factory=_queue)
    perf_options: str = ""  # besides --consume=QUEUE
    tls: bool = False


# Loss is always checked. So is order: with --variants, within each priority or routing key.
FEATURES = [
    Feature("plain"),
    Feature("queue TTL", _queue(message_ttl=HOUR_MS)),
    Feature("per-message expiration", _queue(), f"--expiration-ms={HOUR_MS}"),
    Feature("length limit with reject-publish, not reached",
            _queue(max_length=10_000_000, overflow="reject-publish")),
    Feature("dead-lettering, each message expiring once", _dead_letters, "--routing-key=doomed"),
    Feature("priority queue, 10 levels", _queue(max_priority=9), "--variants=10 --priorities=10"),
    Feature("single active consumer", _queue(single_active_consumer=True)),
    Feature("quorum queue", _queue(queue_type="quorum")),
    Feature("lazy queue", _queue(queue_mode="lazy")),
    Feature("deduplication, window of 100,000", _queue(deduplication_window=100_000),
            "--message-ids=1"),
    Feature("alternate exchange", _alternate, THROUGH),
    Feature("headers exchange, 2 headers", _headers,
            " ".join([THROUGH, *(f"--header={name}={value}" for name, value in MATCH.items())])),
    Feature("consistent hash, 4 queues and consumers", _consistent_hash,
            " ".join([BY_KEY, *(f"--consume={queue}" for queue in MORE_QUEUES)])),
    Feature("sharded queue, 4 shards", _sharded, f"--exchange={QUEUE} --variants=100"),
    # The usual window, turned over ten times a second, would set the rate.
    Feature("delayed 100 ms, window of 500,000", declare_delayed,
            f"{THROUGH} --delay-ms=100 --window=500000"),
    Feature("TLS", tls=True),
]


class Features(Measurer):
    def rows(self) -> list[Row]:
        rows = []
        for feature in FEATURES:
            row: Row = {"Feature": feature.title}
            for kind, workload in WORKLOADS.items():
                key = f"{feature.title}, {workload}"
                with self._attempt(key):
                    self._record(key, self._rate(feature, workload))
                row[f"{kind} (`{workload}`), msg/s"] = self.figures[key]
                row[f"{kind}, % of plain"] = share(self.figures[key],
                                                   self.figures[f"plain, {workload}"])
            rows.append(row)
        return rows

    def _rate(self, feature: Feature, workload: str) -> float:
        options = [*TIMING, *self.settings.perf_options, f"--consume={QUEUE}",
                   *feature.perf_options.split()]
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
            config, url = tls_settings(Path(scratch)) if feature.tls else ({}, None)
            with self._fresh_broker(config) as broker:
                with Connection(broker.endpoint) as connection:
                    feature.declare(connection.handshake().channel())
                return float(self._perf(broker, workload, *options, url=url)["rate"])


def self_signed(directory: Path) -> tuple[Path, Path]:
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1",
                    "-subj", "/CN=localhost", "-addext", f"subjectAltName=IP:{LOOPBACK}",
                    "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


def tls_settings(directory: Path) -> tuple[dict[str, object], str]:
    """The broker's settings and the client's URL, for a new self-signed certificate."""
    (certificate, key), port = self_signed(directory), free_port()
    return ({"listeners.ssl.default": f"{LOOPBACK}:{port}", "ssl_options.certfile": certificate,
             "ssl_options.keyfile": key}, f"amqps://{LOOPBACK}:{port}?cacertfile={certificate}")
