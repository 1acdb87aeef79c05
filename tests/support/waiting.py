"""Waiting for a condition that gives no notice of its own."""

import time
from typing import Callable, Optional, TypeVar

T = TypeVar("T")

# Only a failing test waits this long, so it can be generous to slow and busy machines.
PATIENCE_S = 20.0
POLL_INTERVAL_S = 0.01


def wait_until(probe: Callable[[], Optional[T]], what: str, timeout_s: float = PATIENCE_S) -> T:
    """Returns the first true result of probe(), or raises TimeoutError naming `what`."""
    deadline = time.monotonic() + timeout_s
    while True:
        result = probe()
        if result:
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s:g} s for {what}")
        time.sleep(POLL_INTERVAL_S)


class Stopwatch:
    """Started before whatever sets a broker's timer, it can prove that the timer was not early."""

    # Brokers count whole milliseconds.
    _ROUNDING_MS = 1

    def __init__(self) -> None:
        self._start = time.monotonic()

    @property
    def elapsed_ms(self) -> float:
        return (time.monotonic() - self._start) * 1000

    def assert_reached(self, duration_ms: int) -> None:
        elapsed_ms = self.elapsed_ms
        assert elapsed_ms >= duration_ms - self._ROUNDING_MS, (
            f"{elapsed_ms:.1f} ms is too early for {duration_ms} ms")


def in_time(steps: Callable[[int], T], duration_ms: int) -> T:
    """For steps that set a broker's timer to the duration they are given, and must end before it
    runs out. If the machine was too slow for that, they are repeated with a longer one."""
    while True:
        stopwatch = Stopwatch()
        try:
            result = steps(duration_ms)
            if stopwatch.elapsed_ms < duration_ms:
                return result
        except Exception:
            if not duration_ms <= stopwatch.elapsed_ms < PATIENCE_S * 1000:
                raise
        duration_ms = 2 * round(stopwatch.elapsed_ms)
        if duration_ms > PATIENCE_S * 1000:
            raise TimeoutError(f"the steps took {duration_ms // 2} ms")


def outlast(duration_ms: int) -> None:
    """Lets a broker's timer run out, where that has, or must have, no effect to wait for."""
    time.sleep(duration_ms / 1000 + 0.05)
