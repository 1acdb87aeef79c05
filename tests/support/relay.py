"""A TCP relay on loopback that can be slow, break or fall silent, as a failed network does."""

import contextlib
import queue
import socket
import threading
import time
from typing import Callable, Iterator, Optional

from .brokers import LOOPBACK, free_port

Address = tuple[str, int]
# From a caller's host to where it is sent, and to the gate: an event, set while bytes may pass.
Route = Callable[[str], tuple[Address, threading.Event]]

OPEN_GATE = threading.Event()
OPEN_GATE.set()


class Relay:
    """While a gate is shut, bytes and closes are held back. They arrive when it opens again.

    `delay_s` is added in each direction.
    """

    def __init__(self, route: Route, delay_s: float = 0) -> None:
        self.port = free_port()
        self._route = route
        self._delay_s = delay_s
        self._sockets: set[socket.socket] = set()
        self._listener = socket.create_server((LOOPBACK, self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        """Connections last until either end closes them."""
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def sever(self) -> None:
        """Ends the connections, and loses what is under way."""
        for each in list(self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                caller, (host, _) = self._listener.accept()
                threading.Thread(target=self._serve, args=(caller, *self._route(host)),
                                 daemon=True).start()

    def _serve(self, caller: socket.socket, target: Address, gate: threading.Event) -> None:
        gate.wait()
        with caller, contextlib.suppress(OSError), socket.create_connection(target) as callee:
            self._sockets.update((caller, callee))
            back = threading.Thread(target=_copy, args=(callee, caller, gate, self._delay_s),
                                    daemon=True)
            back.start()
            _copy(caller, callee, gate, self._delay_s)
            back.join()
            self._sockets.difference_update((caller, callee))


def _chunks(source: socket.socket) -> Iterator[bytes]:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 18):
            yield data


def _delayed(chunks: Iterator[bytes], delay_s: float) -> Iterator[bytes]:
    """Reads ahead, so that the delays overlap as on a long wire."""
    wire: "queue.SimpleQueue[Optional[tuple[float, bytes]]]" = queue.SimpleQueue()

    def read() -> None:
        for data in chunks:
            wire.put((time.monotonic() + delay_s, data))
        wire.put(None)

    threading.Thread(target=read, daemon=True).start()
    for due, data in iter(wire.get, None):
        time.sleep(max(0, due - time.monotonic()))
        yield data


def _copy(source: socket.socket, sink: socket.socket, gate: threading.Event,
          delay_s: float) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for data in _delayed(_chunks(source), delay_s) if delay_s else _chunks(source):
            gate.wait()
            sink.sendall(data)
    gate.wait()
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
