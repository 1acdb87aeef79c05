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
