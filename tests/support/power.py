"""What a power cut may leave of a real warren's data directory, at any step of its life.

    disk = Disk()
    trace = disk.install(broker)
    ...                                     # start the broker, use it, and end it
    for position in disk.follow(trace):
        disk.after_power_cut(rng).install(another_broker)

A write that no sync of its file has followed is kept, dropped, or torn by sector. A creation,
renaming or removal that no sync of its directory has followed is kept or dropped. Each is decided
on its own, so later ones outlive earlier ones.
"""

import os
import random
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, NamedTuple, Optional

from .brokers import Broker
from .disks import preload

SECTOR_BYTES = 512
_SHARES_KEPT = (0, 0.5, 0.95, 1)


class _Write(NamedTuple):
    offset: int
    data: Optional[bytes]  # None empties the file, and b"" only makes it this long

    def torn(self, rng: random.Random) -> list["_Write"]:
        share = rng.choice(_SHARES_KEPT)
        if not self.data or share in (0, 1):
            return [self] if rng.random() < share else []
        end = self.offset + len(self.data)
        starts = [self.offset, *range(self.offset - self.offset % SECTOR_BYTES + SECTOR_BYTES, end,
                                      SECTOR_BYTES)]
        return [_Write(start, self.data[start - self.offset:stop - self.offset])
                for start, stop in zip(starts, [*starts[1:], end]) if rng.random() < share]


@dataclass(eq=False)
class _File:
    is_directory: bool = False
    data: bytes = b""
    size: int = 0  # zeros follow the data
    unsynced: list[_Write] = field(default_factory=list)

    def with_writes(self, writes: list[_Write]) -> "_File":
        data, size = bytearray(self.data), self.size
        for offset, written in writes:
            if written is None:
                data, size = bytearray(), 0
                continue
            if written:
                data.extend(bytes(max(offset - len(data), 0)))
                data[offset:offset + len(written)] = written
            size = max(size, offset + len(written))
        return _File(self.is_directory, bytes(data), size)

    def sync(self) -> None:
        synced = self.with_writes(self.unsynced)
        self.data, self.size, self.unsynced = synced.data, synced.size, []


class _Renaming(NamedTuple):
    old: Optional[str]  # None for a creation
    new: Optional[str]  # None for a removal
    file: _File

    @property
    def directory(self) -> str:
        return os.path.dirname(self.new or self.old or "")


def _renamed(names: dict[str, _File], renamings: list[_Renaming]) -> dict[str, _File]:
    names = dict(names)
    for old, new, file in renamings:
        names.pop(old or "", None)
        if new:
            names[new] = file
    return names


class Disk:
    def __init__(self, names: Optional[dict[str, _File]] = None) -> None:
        self._names = names or {".": _File(is_directory=True)}
        self._unsynced: list[_Renaming] = []
        self._by_inode: dict[int, _File] = {}

    def install(self, broker: Broker, traces: bool = True, last_step: int = 0) -> Path:
        """Makes it the stopped broker's directory. Returns where its next run will be traced.
        With `last_step`, that run is killed as soon as it has taken so many."""
        shutil.rmtree(broker.data_dir, ignore_errors=True)
        self._by_inode = {}
        for name, file in sorted(_renamed(self._names, self._unsynced).items()):
            path = broker.data_dir / name
            if file.is_directory:
                path.mkdir(0o700)
            else:
                seen = file.with_writes(file.unsynced)
                path.write_bytes(seen.data)
                os.truncate(path, seen.size)
            self._by_inode[path.stat().st_ino] = file

        trace = broker.directory / "trace"
        trace.write_bytes(b"")
        preload(broker)
        broker.env["FAULTY_DISK_LAST_STEP"] = str(last_step)
        broker.env.pop("FAULTY_DISK_TRACE", None)
        if traces:
            broker.env["FAULTY_DISK_TRACE"] = str(trace)
        return trace

    def follow(self, trace: Path) -> Iterator[int]:
        """Takes one step at a time, and yields the size that the trace had after it."""
        recorded, position = trace.read_bytes(), 0
        while (line_end := recorded.find(b"\n", position)) >= 0:
            kind, inode, offset, length, path, other = recorded[position:line_end].decode().split()
            position = line_end + 1 + (int(length) if kind == "write" else 0)
            if position > len(recorded):
                return  # the process was killed while it recorded this
            if kind in ("create", "mkdir"):
                self._by_inode[int(inode)] = _File(is_directory=kind == "mkdir")
            file = self._by_inode[int(inode)]
            if kind in ("write", "allocate", "empty"):
                file.unsynced.append({"write": _Write(int(offset), recorded[line_end + 1:position]),
                                      "allocate": _Write(int(offset) + int(length), b""),
                                      "empty": _Write(0, None)}[kind])
            elif kind == "sync":
                self._sync(file, path)
            else:
                old, new = {"rename": (path, other), "remove": (path, None)}.get(kind, (None, path))
                self._unsynced.append(_Renaming(old, new, file))
            yield position

    def after_power_cut(self, rng: random.Random) -> "Disk":
        share = rng.choice((0, 0.5, 0.5, 1))
        names = _renamed(self._names, [each for each in self._unsynced if rng.random() < share])
        return Disk({
            name: file.with_writes([part for write in file.unsynced for part in write.torn(rng)])
            for name, file in names.items() if name == "." or os.path.dirname(name) in names})

    def contents(self) -> dict[str, bytes]:
        """As disks.snapshot() would find them, but for the zeros at the end of each file."""
        return {name.removeprefix("./"): file.with_writes(file.unsynced).data.rstrip(b"\0")
                for name, file in _renamed(self._names, self._unsynced).items()
                if not file.is_directory}

    def _sync(self, file: _File, path: str) -> None:
        file.sync()
        if file.is_directory:
            self._names = _renamed(self._names,
                                   [each for each in self._unsynced if each.directory == path])
            self._unsynced = [each for each in self._unsynced if each.directory != path]
