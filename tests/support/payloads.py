"""Numbered message bodies whose every byte can be checked from the body alone."""

import hashlib
import struct

_PREFIX = struct.Struct(">QI")
MIN_SIZE = _PREFIX.size


def make(number: int, size: int) -> bytes:
    prefix = _PREFIX.pack(number, size)
    pattern = hashlib.sha256(prefix).digest()
    return (prefix + pattern * (size // len(pattern) + 1))[:size]


def number_of(body: bytes) -> int:
    """Fails unless the body is whole."""
    number, size = _PREFIX.unpack_from(body)
    assert len(body) == size and body == make(number, size), f"message {number} is damaged"
    return int(number)
