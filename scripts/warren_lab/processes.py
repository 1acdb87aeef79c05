"""Starts, finds and ends the lab's processes, and no others.

Each carries a label, LAB/HOST/PROGRAM/, in its environment. Unlike a file of process ids, a label
is inherited by children and can never come to mean someone else's process.
"""

import contextlib
import os
import select
import signal
import subprocess
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from .shell import LabError

LABEL_VARIABLE = "WARREN_LAB_PROCESS"
EXIT_TIMEOUT_S = 30


def label(*parts: str) -> str:
    """With fewer than three parts, it matches everything in that lab or on that host."""
    return "".join(f"{part}/" for part in parts)


def spawn(process_label: str, command: Sequence[str], env: Mapping[str, str],
          log_file: Path) -> "subprocess.Popen[bytes]":
    """Starts a process that outlives this one, in the directory of its log."""
    with log_file.open("ab") as log:
        return subprocess.Popen(
            command,
            env={"PATH": os.environ["PATH"], **env, LABEL_VARIABLE: process_label},
            cwd=log_file.parent,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def find(wanted: str) -> list[int]:
    pids = (int(entry) for entry in os.listdir("/proc") if entry.isdigit())
    return [pid for pid in pids if pid != os.getpid() and _has_label(pid, wanted)]


def send_signal(wanted: str, number: signal.Signals) -> None:
    with _handles(find(wanted), wanted) as handles:
        _signal_all(handles, number)


def kill(wanted: str) -> None:
    """Returns once they have all exited, and so released their ports and locks."""
    while pids := find(wanted):
        with _handles(pids, wanted) as handles:
            # All stop before any dies, or a child would notice and say goodbye for its parent.
            _signal_all(handles, signal.SIGSTOP)
            _signal_all(handles, signal.SIGKILL)
            for handle in handles:
                if not select.select([handle], [], [], EXIT_TIMEOUT_S)[0]:
                    raise LabError(f"one of the processes {pids} does not exit on SIGKILL")


@contextlib.contextmanager
def _handles(pids: Sequence[int], wanted: str) -> Iterator[list[int]]:
    with contextlib.ExitStack() as cleanup:
        handles = []
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                handle = os.pidfd_open(pid)
                cleanup.callback(os.close, handle)
                if _has_label(pid, wanted):  # the id may have been reused since find()
                    handles.append(handle)
        yield handles


def _signal_all(handles: Sequence[int], number: signal.Signals) -> None:
    for handle in handles:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, number)


def _has_label(pid: int, wanted: str) -> bool:
    try:
        environment = Path(f"/proc/{pid}/environ").read_bytes()
    except OSError:
        return False
    return f"\0{LABEL_VARIABLE}={wanted}".encode() in b"\0" + environment
