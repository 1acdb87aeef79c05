"""What this machine allows any broker: bare sockets, handshakes, syncs and etcd's commits."""

import contextlib
import dataclasses
import http.client
import itertools
import mmap
import multiprocessing
import os
import socket
import ssl
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Optional

from support.brokers import LOOPBACK
from support.etcd import Etcd

from .balancer import balancer_before
from .cluster import SIZE
from .features import self_signed
from .shapes import MIB, Bound, Way

BLOCK_BYTES = 4096
HUGE_PAGE_BYTES = 2 * MIB
FILE_BYTES = 32 * MIB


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
        with listener.accept()[0] as caller, contextlib.suppress(ConnectionError):
            while count := caller.recv_into(room):
                caller.sendall(room[:count])


@contextlib.contextmanager
def _echo_server() -> Iterator[int]:
    with socket.create_server((LOOPBACK, 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = multiprocessing.Process(target=_echo, args=(listener,), daemon=True)
        server.start()
        try:
            yield listener.getsockname()[1]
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


def _shake_hands(accepting: ssl.SSLContext, dialling: ssl.SSLContext) -> None:
    """Both ends in this process, with no socket between them."""
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = [dialling.wrap_bio(back, there, server_hostname=LOOPBACK),
            accepting.wrap_bio(there, back, server_side=True)]
    while not all(end.version() for end in ends):
        for end in ends:
            with contextlib.suppress(ssl.SSLWantReadError):
                end.do_handshake()


def _handshake_s() -> float:
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        certificate, key = self_signed(Path(scratch))
        accepting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        accepting.load_cert_chain(certificate, key)
        dialling = ssl.create_default_context(cafile=certificate)
    return 1 / rate_of(lambda: _shake_hands(accepting, dialling))


def _sync_s(directory: Path, size: int) -> float:
    """Of the fastest kind: an overwrite, past the page cache, from a huge page."""
    with (tempfile.NamedTemporaryFile(dir=directory) as file,
          mmap.mmap(-1, 2 * HUGE_PAGE_BYTES, mmap.MAP_PRIVATE) as memory):
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory.write(os.urandom(len(memory)))
        file.write(bytes(FILE_BYTES))
        file.flush()
        direct = os.open(file.name, os.O_WRONLY | os.O_DIRECT | os.O_DSYNC)
        os.fsync(direct)
        offsets = itertools.cycle(range(0, FILE_BYTES, size))
        try:
            return 1 / rate_of(lambda: os.pwrite(direct, memoryview(memory)[:size], next(offsets)))
        finally:
            os.close(direct)


def _agreement_s(directory: Path) -> float:
    """One small put to the leader of three members."""
    with (tempfile.TemporaryDirectory(prefix="bench-", dir=directory) as scratch,
          Etcd(Path(scratch), SIZE, syncs=True) as etcd,
          contextlib.closing(http.client.HTTPConnection(etcd.leader().address)) as line):
        def put() -> None:
            line.request("POST", "/v3/kv/put", b'{"key": "AAAA", "value": "AAAA"}')
            line.getresponse().read()

        return 1 / rate_of(put)


def _network_figures(port: int) -> dict[str, float]:
    with socket.create_connection((LOOPBACK, port)) as line:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        round_trip_s = 1 / rate_of(lambda: _round_trip(line))
        bytes_per_s = _echoed_bytes_per_s(line)
    return {"round_trip_s": round_trip_s, "bytes_per_s": bytes_per_s,
            "connect_s": 1 / rate_of(lambda: _visit((LOOPBACK, port))) - round_trip_s}


@dataclass(frozen=True)
class Limits:
    round_trip_s: float
    connect_s: float
    bytes_per_s: float
    sync_s: float
    synced_bytes_per_s: float
    agreement_s: float = 0

    def rate(self, bound: Bound, size: int, is_usual: bool) -> Optional[float]:
        if not (is_usual or bound.at_both_sizes or bound.shares_trips):
            return None
        storing_s = max(bound.syncs * self.sync_s, bound.definitions * self.agreement_s)
        return (size if bound.shares_trips else 1) / (
            bound.round_trips * self.round_trip_s + bound.connects * self.connect_s + storing_s
            + bound.copies_body * size / self.bytes_per_s
            + bound.syncs_body * size / self.synced_bytes_per_s)

    def __str__(self) -> str:
        agreement = f" A commit to etcd takes {self.agreement_s * 1e6:.0f} µs."
        return (f"A round trip takes {self.round_trip_s * 1e6:.0f} µs, a connection "
                f"{self.connect_s * 1e6:.0f} µs and a sync {self.sync_s * 1e6:.0f} µs. An echo "
                f"server returns {self.bytes_per_s / 1e9:.1f} GB a second, and the disk syncs "
                f"{self.synced_bytes_per_s / 1e9:.1f}.{agreement if self.agreement_s else ''}")


def measure_limits(directory: Path) -> dict[Way, Limits]:
    with _echo_server() as port:
        direct = Limits(**_network_figures(port), sync_s=_sync_s(directory, BLOCK_BYTES),
                        synced_bytes_per_s=HUGE_PAGE_BYTES / _sync_s(directory, HUGE_PAGE_BYTES))
        with balancer_before(port) as front:
            balanced = dataclasses.replace(direct, **_network_figures(front))
    return {
        Way.DIRECT: direct,
        Way.TLS: dataclasses.replace(direct, connect_s=direct.connect_s + _handshake_s()),
        Way.BALANCER: balanced,
        # Its replicas share the one disk.
        Way.CLUSTER: dataclasses.replace(direct, agreement_s=_agreement_s(directory),
                                         synced_bytes_per_s=direct.synced_bytes_per_s / SIZE),
    }
