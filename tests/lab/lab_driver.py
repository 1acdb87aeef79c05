"""Drives scripts/lab from outside, as a user would."""

import contextlib
import ctypes
import json
import os
import subprocess
import time
import uuid
from pathlib import Path

from support.brokers import REPOSITORY, Endpoint
from support.waiting import wait_until

SCRIPT = REPOSITORY / "scripts" / "lab"
PUBLISHER = ["/usr/bin/python3", "-B", str(Path(__file__).with_name("publisher.py"))]
COMMAND_TIMEOUT_S = 150
NODES = ("node1", "node2", "node3")


class Lab:
    """A lab with a name of its own. Leaving the block takes it down."""

    def __init__(self, parent):
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.directory = parent / self.name
        self.env = {**os.environ, "WARREN_LAB_NAME": self.name, "WARREN_LAB_DIR": str(parent)}
        self._endpoint = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.run("down")

    def attempt(self, *words):
        return subprocess.run([SCRIPT, *words], env=self.env, capture_output=True, text=True,
                              timeout=COMMAND_TIMEOUT_S)

    def run(self, *words):
        result = self.attempt(*words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def complaint(self, *words):
        result = self.attempt(*words)
        assert result.returncode != 0 and "Traceback" not in result.stderr, result.stderr
        return result.stderr

    def urls(self):
        return dict(line.split("=", 1) for line in self.run("env").splitlines())

    def endpoint(self):
        self._endpoint = self._endpoint or Endpoint.from_url(self.urls()["AMQP_URL"])
        return self._endpoint

    @contextlib.contextmanager
    def on(self, host):
        """Sockets made in the block belong to that host, for as long as they last."""
        def enter(namespace):
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

        with (open("/proc/thread-self/ns/net") as own,
              open(f"/run/netns/warren.{self.name}.{host}") as other):
            enter(other)
            try:
                yield
            finally:
                enter(own)

    def hosts(self):
        """Each host's address, and the list of what `status` says of it."""
        rows = (line.split(None, 2) for line in self.run("status").splitlines()[1:])
        return {name: (address, facts.split(", ")) for name, address, facts in rows}

    def hosts_with(self, fact):
        return [name for name, (_, facts) in self.hosts().items() if fact in facts]

    def active_balancer(self):
        (name,) = self.hosts_with("holds the VIP")
        return name

    def log(self, host, program):
        return (self.directory / host / f"{program}.log").read_text()

    def broker_logs(self):
        return "".join(self.log(node, "warren-server") for node in NODES)

    def wait_until_balancers_see(self, node, state):
        wait_until(lambda: self.run("status").count(f"sees {node} {state}") == 2,
                   f"both balancers to see {node} {state}")

    def repair(self):
        for name, (_, facts) in self.hosts().items():
            if "cut off" in facts:
                self.run("heal")
            if any(fact == "off" or fact.endswith(" dead") for fact in facts):
                self.run("start", name)

    @contextlib.contextmanager
    def publishing(self, leader="node1"):
        """Publishes from the client host during the block, then checks that nothing is lost."""
        queue = f"numbers-{uuid.uuid4().hex[:8]}"
        local_url = self.urls()["AMQP_URL"].partition("@")[0] + "@127.0.0.1"
        self.run("exec", leader, "env", f"AMQP_URL={local_url}", *PUBLISHER, "declare", queue)
        publisher = Publisher(self.directory / f"{queue}.txt")
        with publisher.record.open("w") as record, subprocess.Popen(
            [SCRIPT, "exec", "client", *PUBLISHER, "publish", queue], env=self.env, stdout=record
        ) as process:
            try:
                publisher.wait_for_confirms()
                yield publisher
                publisher.wait_for_confirms()
            finally:
                process.kill()

        confirmed = len(publisher.confirm_times())
        stored = json.loads(self.run("exec", "client", *PUBLISHER, "drain", queue))
        # A message whose confirm was lost is sent again, so it may be there twice.
        assert list(dict.fromkeys(stored))[:confirmed] == list(range(confirmed))


class Publisher:
    """What publisher.py has reported."""

    def __init__(self, record):
        self.record = record

    def confirm_times(self):
        return [float(line) for line in self.record.read_text().split("\n")[:-1]]

    def wait_for_confirms(self, count=20):
        now = time.monotonic()
        wait_until(lambda: sum(at > now for at in self.confirm_times()) >= count, "confirms")

    def gap_s(self, fault):
        """Calls fault(), and returns the longest wait for a confirm from then until they resume."""
        began = time.monotonic()
        fault()
        self.wait_for_confirms()
        times = self.confirm_times()
        return max(after - before for before, after in zip(times, times[1:]) if after > began)
