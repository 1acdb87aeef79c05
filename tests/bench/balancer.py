"""HAProxy on loopback, moving bytes as the appliance's does, in front of any server."""

import contextlib
import re
import socket
import subprocess
import tempfile
from typing import Iterator

from support.brokers import LOOPBACK, REPOSITORY, free_port
from support.waiting import wait_until

_TEMPLATE = REPOSITORY / "deploy/haproxy/haproxy.cfg.j2"


def _as_in_the_appliance(words: str) -> list[str]:
    return re.findall(rf"^ +(?:{words}).*", _TEMPLATE.read_text(), re.MULTILINE)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextlib.contextmanager
def balancer_before(server_port: int) -> Iterator[int]:
    """Yields its own port."""
    port = free_port()
    with tempfile.NamedTemporaryFile("w", prefix="bench-") as config:
        print("global", *_as_in_the_appliance("tune|maxpipes"),
              "listen bench", *_as_in_the_appliance("option splice"),
              "timeout connect 10s", "timeout client 1h", "timeout server 1h",
              f"bind {LOOPBACK}:{port}", f"server only {LOOPBACK}:{server_port}",
              sep="\n", file=config, flush=True)
        with subprocess.Popen(["haproxy", "-db", "-q", "-f", config.name]) as haproxy:
            try:
                wait_until(lambda: _is_listening(port), "HAProxy to listen")
                yield port
            finally:
                haproxy.kill()
