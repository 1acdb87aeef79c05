"""amqplib for Node.js, unchanged. The scenarios are in clients/node/scenarios.js."""

import re
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent / "clients" / "node" / "scenarios.js"
SCENARIOS = re.findall(r"^  async (\w+)\(", SCRIPT.read_text(), re.MULTILINE)


def run(scenario, url, name):
    assert (SCRIPT.parent / "node_modules").is_dir(), f"run `npm ci` in {SCRIPT.parent}"
    subprocess.run(["node", SCRIPT, scenario, url, name], check=True, timeout=60)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(endpoint, name, scenario):
    run(scenario, endpoint.url, name)


@pytest.mark.warren_only(reason="RabbitMQ's minimum is 8192")
def test_frame_max_of_older_releases_is_accepted(endpoint, name):
    run("propertiesAndALargeBodyRoundTrip", f"{endpoint.url}?frameMax=4096", name)
