"""Bad disks for a real warren process: faults while it runs, and damage while it does not."""

import contextlib
import errno
import os
import random
import re
import subprocess
from pathlib import Path
from typing import Callable, ContextManager, Iterator

from .brokers import SANITIZER_REPORT, Broker, Warren


def preload(broker: Broker) -> None:
    """From its next start, the broker runs on tests/preload/faulty_disk.c."""
    library = Warren.program().parent.parent / "tests" / "libfaulty_disk.so"
    assert library.exists(), f"{library} is missing: configure with -DWARREN_TESTS=ON"
    broker.env["LD_PRELOAD"] = str(library)
    broker.env["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"


class FaultyDisk:
    """Make it before the broker starts. Each fault lasts for a `with` block."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._fault = broker.directory / "fault"
        preload(broker)
        broker.env["FAULTY_DISK_FAULT"] = str(self._fault)

    def failing(self, operation: str, prefix: str = "",
                code: int = errno.EIO) -> ContextManager[None]:
        """An error on "read", "write" or "sync", of the paths that start with the prefix."""
        return self._during(f"{operation} {code} ./{prefix}")

    def stalled(self) -> ContextManager[None]:
        return self._during("stall 0 .")

    def full(self, free_bytes: int = 0) -> ContextManager[None]:
        """Unknown to statvfs(), as with a quota, so no alarm comes first."""
        return self._during(f"full {self._broker.disk_use_bytes() + free_bytes} .")

    @contextlib.contextmanager
    def _during(self, fault: str) -> Iterator[None]:
        draft = self._fault.with_suffix(".new")
        draft.write_text(fault)
        draft.rename(self._fault)
        try:
            yield
        finally:
            self._fault.unlink()


def flip_bits(file: Path, rng: random.Random) -> None:
    """Ten, among the bytes that are not zero: most of the others are padding."""
    data = bytearray(file.read_bytes())
    places = [at for at, byte in enumerate(data) if byte]
    for at in rng.sample(places, min(len(places), 10)):
        data[at] ^= 1 << rng.randrange(8)
    file.write_bytes(data)


def truncate(file: Path, rng: random.Random) -> None:
    os.truncate(file, rng.randrange(max(len(file.read_bytes().rstrip(b"\0")) // 2, 1)))


DAMAGES: dict[str, Callable[[Path, random.Random], None]] = {
    "flipped": flip_bits,
    "truncated": truncate,
    "missing": lambda file, _: file.unlink(),
}


def damage_text(data_dir: Path, text: bytes) -> None:
    """Flips a bit wherever the journal or a segment holds this text."""
    found = False
    for file in [*data_dir.glob("journal/*"), *data_dir.glob("spool/*")]:
        data = file.read_bytes()
        if text in data:
            file.write_bytes(data.replace(text, text[:-1] + bytes([text[-1] ^ 1])))
            found = True
    assert found, "the message is not on disk"


def snapshot(directory: Path) -> dict[str, bytes]:
    """Leaves out the contents of the reserve, which are many zeros."""
    return {str(path.relative_to(directory)): b"" if "reserve" in path.name else path.read_bytes()
            for path in directory.rglob("*") if path.is_file()}


def check_data(data_dir: Path) -> "subprocess.CompletedProcess[str]":
    done = subprocess.run([Warren.program(), "--check-data", data_dir], capture_output=True,
                          text=True, timeout=120)
    assert not SANITIZER_REPORT.search(done.stderr), done.stderr
    return done


def complaints(broker: Broker) -> list[str]:
    """The warnings and errors since its latest start, other than about clients."""
    return re.findall(r"\[(?:error|warning)\] (?!connection).*", broker.log())
