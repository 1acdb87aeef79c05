"""Runs the short commands that build and inspect a lab, and waits for their effects."""

import subprocess
import time
from pathlib import Path
from typing import Callable, Optional

PATIENCE_S = 30.0
POLL_INTERVAL_S = 0.05


class LabError(Exception):
    """Something that the user can act on; it is shown without a traceback."""


def run(*command: str, stdin: str = "", cwd: Optional[Path] = None) -> str:
    """Returns what the command printed, or raises LabError with its complaint."""
    result = subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, text=True)
    if result.returncode != 0:
        raise LabError(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
    return result.stdout


def attempt(*command: str, stdin: str = "", cwd: Optional[Path] = None) -> str:
    """Like run(), for questions to something that may be dead: a failure gives no text."""
    try:
        return run(*command, stdin=stdin, cwd=cwd)
    except LabError:
        return ""


def wait_until(condition: Callable[[], bool], complaint: Callable[[], str]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"after {PATIENCE_S:g} s, {complaint()}")
        time.sleep(POLL_INTERVAL_S)
