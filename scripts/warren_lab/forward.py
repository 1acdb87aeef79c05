"""Lets this machine's own clients reach the VIP, though no route leads there.

One socat listens on loopback and another dials from the switch. A Unix socket joins them, since
files belong to no network namespace.
"""

import socket
from pathlib import Path

from . import processes
from .network import SWITCH, Network
from .topology import LOOPBACK, VIP


def two_free_ports() -> tuple[int, int]:
    with socket.create_server((LOOPBACK, 0)) as one, socket.create_server((LOOPBACK, 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


def start(lab_name: str, network: Network, directory: Path, local_port: int, vip_port: int) -> None:
    joint = f"forward-{vip_port}.sock"
    socat = ["socat", "-b131072"]
    inside = [*network.enter(SWITCH), *socat, f"UNIX-LISTEN:{joint},fork,backlog=128",
              f"TCP:{VIP}:{vip_port},nodelay,connect-timeout=2"]
    outside = [*socat, f"TCP-LISTEN:{local_port},bind={LOOPBACK},fork,backlog=128,nodelay",
               f"UNIX-CONNECT:{joint}"]
    for command in (inside, outside):
        processes.spawn(processes.label(lab_name, SWITCH, "forward"), command, {},
                        directory / "forward.log")
