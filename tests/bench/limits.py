"""What this machine allows any broker: bare sockets between processes, and a bare sync."""

import contextlib
import mmap
import multiprocessing
import os
import socket
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Optional

from support.brokers import LOOPBACK

from .shapes import MIB, Bound

BLOCK_BYTES = 4096
BLOCKS = 1024


def rate_of(action: Callable[[], object], seconds: float = 1) -> float:
    """How many times a second it can be done."""
    start, count = time.monotonic(), 0
    while (elapsed_s := time.monotonic() - start) < seconds:
        action()
        count += 1
    return count / elapsed_s


def _echo(listener: socket.socket) -> None:
    room = memoryview(bytearray(MIB))
    while True:
        with listener.accept()[0] as caller:
            while count := caller.recv_into(room):
                caller.sendall(room[:count])


@contextlib.contextmanager
def _echo_server() -> Iterator[tuple[str, int]]:
    with socket.create_server((LOOPBACK, 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = multiprocessing.Process(target=_echo, args=(listener,), daemon=True)
        server.start()
        try:
            yield listener.getsockname()
        finally:
            server.kill()


def _round_trip(line: socket.socket) -> None:
    line.send(b"x")
    line.recv(1)


def _visit(address: tuple[str, int]) -> None:
    with socket.socket() as line:
        line.connect(address)
        _round_trip(line)


def _echoed_bytes_per_s(line: socket.socket) -> float:
    """Half a piece is always on its way, so that both ends work at once."""
    piece = bytearray(MIB // 4)
    line.sendall(piece)

    def exchange() -> None:
        line.sendall(piece)
        line.recv_into(piece, len(piece), socket.MSG_WAITALL)

    rate = rate_of(exchange) * len(piece)
    line.recv_into(piece, len(piece), socket.MSG_WAITALL)
    return rate


def _sync_s(directory: Path) -> float:
    with tempfile.NamedTemporaryFile(dir=directory) as file, mmap.mmap(-1, BLOCK_BYTES) as block:
        file.write(bytes(BLOCK_BYTES * BLOCKS))
        file.flush()
        direct = os.open(file.name, os.O_WRONLY | os.O_DIRECT | os.O_DSYNC)
        os.fsync(direct)
        try:
            return 1 / rate_of(lambda: os.pwrite(
                direct, block, time.monotonic_ns() % BLOCKS * BLOCK_BYTES))
        finally:
            os.close(direct)


@dataclass(frozen=True)
class Limits:
    round_trip_s: float
    connect_s: float
    sync_s: float
    bytes_per_s: float

    @staticmethod
    def measure(directory: Path) -> "Limits":
        with _echo_server() as address:
            with socket.create_connection(address) as line:
                line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                round_trip_s = 1 / rate_of(lambda: _round_trip(line))
                bytes_per_s = _echoed_bytes_per_s(line)
            connect_s = 1 / rate_of(lambda: _visit(address)) - round_trip_s
        return Limits(round_trip_s, connect_s, _sync_s(directory), bytes_per_s)

    def rate(self, bound: Bound, size: int, is_usual: bool) -> Optional[float]:
        if bound.copies_body:
            return self.bytes_per_s / size
        if not is_usual:
            return None
        return 1 / (bound.round_trips * self.round_trip_s + bound.connects * self.connect_s
                    + bound.syncs * self.sync_s)

    def __str__(self) -> str:
        return (f"A loopback round trip takes {self.round_trip_s * 1e6:.0f} µs, a connection "
                f"{self.connect_s * 1e6:.0f} µs and a sync {self.sync_s * 1e6:.0f} µs; an echo "
                f"server returns {self.bytes_per_s / 1e9:.1f} GB a second.")
