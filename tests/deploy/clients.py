"""What the tests ask of a site: as its clients do, and as its operator does."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

from containers import CONTROLLER, run

CLIENT = Path(__file__).with_name("client.py")
QUEUES = ["load.classic", "load.quorum"]


def endpoint(site):
    return site.variables.get("warren_vip") or site.addresses()["node1"]


def _client(site, verb, queues):
    url = f"amqp://admin:{site.secret('admin-password')}@{endpoint(site)}"
    return site.hosts.on_controller("env", f"AMQP_URL={url}", sys.executable, CLIENT, verb, *queues)


@contextlib.contextmanager
def publishing(site, queues=QUEUES):
    """Afterwards, the dictionary has client.py's summary."""
    summary = {}
    with open(site.folder / "publisher.log", "a") as log, subprocess.Popen(
            _client(site, "publish", queues), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=log, text=True) as publisher:
        try:
            assert publisher.stdout.readline() == "started\n"
            yield summary
            summary |= json.loads(publisher.communicate(timeout=120)[0])
        finally:
            publisher.kill()
    print(summary)


def assert_nothing_lost(site, summary, queues=QUEUES):
    assert summary["confirmed"] > 0
    for queue, numbers in json.loads(run(*_client(site, "read", queues), timeout=300)).items():
        assert set(range(summary["confirmed"])) - set(numbers) == set(), queue


def ask(site, host, command):
    return json.loads(site.hosts.run(host, f"warrenctl {command} --formatter json"))


def names(site, host, command):
    return sorted(next(iter(row.values())) for row in ask(site, host, command))


def curl(site, *arguments, origin=CONTROLLER):
    command = ["curl", "--silent", "--fail", "--noproxy", "*", "--max-time", "10", *arguments]
    return subprocess.run(site.hosts.in_network_of(origin, *command), capture_output=True,
                          text=True)


def back_up(site, *options):
    site.run("backup.yml", *options)
    return max((site.folder / "backups").iterdir())
