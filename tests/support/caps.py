"""Holds a running broker to an allowance of memory and of CPU time, and measures both."""

import contextlib
import math
import resource
import time
from pathlib import Path
from typing import Iterator

from .brokers import Broker
from .node import is_sanitized

MIB = 1024 * 1024
CPU_ALLOWANCE_S = 20  # a hundred times what most need, so that only a runaway meets it


def cpu_s(broker: Broker) -> float:
    """Of all its threads. Unlike the time of day, it does not depend on who else is running."""
    process_clock = (~broker.pid << 3) | 2  # as clock_getcpuclockid() makes it
    return time.clock_gettime(process_clock)


def _peak_bytes(broker: Broker) -> int:
    return int(Path(f"/proc/{broker.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


class Usage:
    """Since it was made."""

    def __init__(self, broker: Broker) -> None:
        Path(f"/proc/{broker.pid}/clear_refs").write_text("5")  # forgets the peak so far
        self._broker, self._bytes, self._cpu_s = broker, _peak_bytes(broker), cpu_s(broker)

    @property
    def peak_growth_bytes(self) -> int:
        return _peak_bytes(self._broker) - self._bytes

    @property
    def cpu_s(self) -> float:
        return cpu_s(self._broker) - self._cpu_s


@contextlib.contextmanager
def capped(broker: Broker, memory_bytes: int) -> Iterator[Usage]:
    """The kernel ends a broker that overruns its time. Memory is judged by its peak, afterwards."""
    usual = resource.prlimit(broker.pid, resource.RLIMIT_CPU)
    resource.prlimit(broker.pid, resource.RLIMIT_CPU,
                     (math.ceil(cpu_s(broker)) + CPU_ALLOWANCE_S, usual[1]))
    usage = Usage(broker)
    yield usage
    resource.prlimit(broker.pid, resource.RLIMIT_CPU, usual)
    assert is_sanitized() or usage.peak_growth_bytes < memory_bytes, (
        f"it grew by {usage.peak_growth_bytes / MIB:.1f} MiB")
