"""A TCP relay on loopback that can fall silent, as a failed network does."""

import contextlib
import socket
import threading
from typing import Callable

from .brokers import LOOPBACK, free_port

Address = tuple[str, int]
# From a caller's host to where it is sent, and to the gate: an event, set while bytes may pass.
Route = Callable[[str], tuple[Address, threading.Event]]

OPEN_GATE = threading.Event()
OPEN_GATE.set()


class Relay:
    """While a gate is shut, bytes and closes are held back. They arrive when it opens again."""

    def __init__(self, route: Route) -> None:
        self.port = free_port()
        self._route = route
        self._listener = socket.create_server((LOOPBACK, self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        """Connections last until either end closes them."""
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                caller, (host, _) = self._listener.accept()
                threading.Thread(target=_serve, args=(caller, *self._route(host)),
                                 daemon=True).start()


def _serve(caller: socket.socket, target: Address, gate: threading.Event) -> None:
    gate.wait()
    with caller, contextlib.suppress(OSError), socket.create_connection(target) as callee:
        back = threading.Thread(target=_copy, args=(callee, caller, gate), daemon=True)
        back.start()
        _copy(caller, callee, gate)
        back.join()


def _copy(source: socket.socket, sink: socket.socket, gate: threading.Event) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 18):
            gate.wait()
            sink.sendall(data)
    gate.wait()
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
