"""Sockets that say a little and then nothing more."""

import contextlib
import socket
import ssl
from typing import Iterable, Optional

from .waiting import PATIENCE_S

LONGEST_TIMEOUT_S = 30  # HTTP's


def client_hello() -> bytes:
    """The first flight of a TLS client."""
    sent = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client = context.wrap_bio(ssl.MemoryBIO(), sent, False, "warren")
    with contextlib.suppress(ssl.SSLWantReadError):
        client.do_handshake()
    return sent.read()


def stall(cleanup: contextlib.ExitStack, address: tuple[str, int], text: bytes,
          source: Optional[str] = None) -> socket.socket:
    peer = cleanup.enter_context(socket.create_connection(
        address, LONGEST_TIMEOUT_S + PATIENCE_S, (source, 0) if source else None))
    with contextlib.suppress(ConnectionError):
        peer.sendall(text)
    return peer


def assert_all_are_dropped(peers: Iterable[socket.socket]) -> None:
    """Raises TimeoutError otherwise."""
    for peer in peers:
        with contextlib.suppress(ConnectionError):
            while peer.recv(65536):
                pass
