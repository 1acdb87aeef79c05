"""Reading a broker's statistics, which in RabbitMQ lag behind the facts."""

import os
import re
from pathlib import Path
from typing import Any, Callable, Mapping

from .api import Api, Segment, path
from .brokers import REPOSITORY
from .client import Connection
from .waiting import wait_until

_SERIES = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def tool(name: str) -> Path:
    """A program that scripts/setup has unpacked."""
    program = Path(os.environ.get("WARREN_BUILD_DIR", REPOSITORY / "build")) / "tools" / name
    assert program.exists(), f"{program} is missing: run scripts/setup test"
    return program


def connection_name(connection: Connection) -> str:
    client, server = connection.socket.getsockname(), connection.socket.getpeername()
    return f"{client[0]}:{client[1]} -> {server[0]}:{server[1]}"


def narrowed(actual: Any, model: Any) -> Any:
    """`actual`, without the members that `model` does not name, at any depth."""
    if isinstance(actual, dict) and isinstance(model, dict):
        return {key: narrowed(actual[key], model[key]) for key in model if key in actual}
    if isinstance(actual, list) and isinstance(model, list) and len(actual) == len(model):
        return [narrowed(*pair) for pair in zip(actual, model)]
    return actual


def wait_for_match(read: Callable[[], Any], expected: Any) -> Any:
    """Waits until read() has all that is expected, and returns the whole of it."""
    actual = None

    def matches() -> bool:
        nonlocal actual
        actual = read()
        return bool(narrowed(actual, expected) == expected)

    try:
        wait_until(matches, "statistics")
    except TimeoutError:
        raise AssertionError(
            f"\nexpected {expected}\n but got {narrowed(actual, expected)}") from None
    return actual


def wait_for(api: Api, *segments: Segment, expected: Any, **query: Any) -> Any:
    """Like wait_for_match, for what a GET gives."""
    return wait_for_match(lambda: api.request("GET", path(*segments, **query)).json, expected)


def _unescape(value: str) -> str:
    return re.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[1], value)


class Metrics:
    """A page in Prometheus's text format."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.series: list[tuple[str, Mapping[str, str], float]] = []
        for line in text.split("\n"):
            if line and not line.startswith("#"):
                match = _SERIES.fullmatch(line)
                assert match, f"not a series: {line!r}"
                labels = {name: _unescape(value) for name, value in _LABEL.findall(match[2] or "")}
                self.series.append((match[1], labels, float(match[3])))

    @property
    def names(self) -> set[str]:
        return {name for name, _, _ in self.series}

    def labels(self, name: str) -> list[Mapping[str, str]]:
        return [labels for found, labels, _ in self.series if found == name]

    def sum(self, name: str, **wanted: str) -> float:
        """Over the series that have these labels."""
        return sum(value for found, labels, value in self.series
                   if found == name and wanted.items() <= labels.items())
