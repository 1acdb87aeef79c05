"""librabbitmq (rabbitmq-c), unchanged. The scenarios are in clients/c/scenarios.c."""

import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent / "clients" / "c" / "scenarios.c"
SCENARIOS = re.findall(r'\{"(\w+)",\s+\1\}', SOURCE.read_text())


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("librabbitmq") / "scenarios"
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "librabbitmq"], text=True)
    subprocess.run(["cc", "-Wall", "-Wextra", "-o", path, SOURCE, *flags.split()], check=True)
    return path


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(program, endpoint, name, scenario):
    subprocess.run([program, scenario, endpoint.url, name], check=True, timeout=60)
