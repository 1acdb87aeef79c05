"""A TCP relay on loopback that can fall silent, as a failed network does."""

import contextlib
import os
import socket
import threading
from pathlib import Path
from typing import Callable, Iterable, Optional

from .brokers import LOOPBACK, free_port

# Given an accepted connection, returns the event that is set while its bytes may pass.
ChooseGate = Callable[[socket.socket], Optional[threading.Event]]


class Relay:
    """While a gate is shut, bytes and closes are held back. They arrive when it opens again."""

    def __init__(self, target_port: int, choose_gate: ChooseGate) -> None:
        self.port = free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self._target = (LOOPBACK, target_port)
        self._choose_gate = choose_gate
        self._listener = socket.create_server((LOOPBACK, self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        """Connections last until either end closes them."""
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(caller,), daemon=True).start()

    def _serve(self, caller: socket.socket) -> None:
        with caller, contextlib.suppress(OSError):
            gate = self._choose_gate(caller)
            if gate is None:
                return
            gate.wait()
            with socket.create_connection(self._target) as callee:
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


def calling_process(accepted: socket.socket, pids: Iterable[int]) -> Optional[int]:
    """Which of these processes holds the other end of a loopback connection."""
    ports = (f"{accepted.getpeername()[1]:04X}", f"{accepted.getsockname()[1]:04X}")
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    sockets = {f"socket:[{row[9]}]" for row in rows if (row[1][-4:], row[2][-4:]) == ports}
    for pid in pids:
        with contextlib.suppress(OSError):
            for descriptor in list(Path(f"/proc/{pid}/fd").iterdir()):
                with contextlib.suppress(OSError):
                    if os.readlink(descriptor) in sockets:
                        return pid
    return None
