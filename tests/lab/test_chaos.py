"""Nothing confirmed is lost, nothing is invented, repeats are marked, and service returns.

Each run leaves its timeline in build/chaos. One that fails leaves the hosts' logs, data and core
files there too. WARREN_TEST_SEED repeats the faults, though not their timing.
"""

import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

from chaos.run import Run
from support.brokers import REPOSITORY, Warren
from support.seeds import chosen_seed
from warren_lab.lab import Lab
from warren_lab.programs import PARTITION_MODES
from warren_lab.topology import NODES

RESULTS = Path(os.environ.get("WARREN_BUILD_DIR", REPOSITORY / "build")) / "chaos"


@pytest.fixture
def play(spare_lab, monkeypatch):
    """The lab runs in this process, which so learns how each program ends."""
    for variable in ("WARREN_LAB_NAME", "WARREN_LAB_DIR"):
        monkeypatch.setenv(variable, spare_lab.env[variable])
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin:/sbin:{RESULTS.parent}/tools")
    _, largest = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (largest, largest))
    RESULTS.mkdir(parents=True, exist_ok=True)

    def play_in(mode, fault_count, longest_s):
        seed, lab = chosen_seed(), Lab()
        lab.up("round-robin", mode, Warren.program().parent)
        vital = NODES[:1] if mode == "pause_if_all_down" else ()
        with Run(lab, spare_lab, f"{seed} {mode}", vital) as run:
            try:
                run.play(fault_count, longest_s)
            except BaseException:
                shutil.rmtree(RESULTS / mode, ignore_errors=True)
                subprocess.run(["cp", "--archive", spare_lab.directory, RESULTS / mode])
                raise
            finally:
                print(run.summary())
                (RESULTS / f"{mode}.svg").write_text(run.draw(f"{mode}, seed {seed}"))

    return play_in


@pytest.mark.timeout(600)
def test_a_few_faults(play):
    play(PARTITION_MODES[0], fault_count=5, longest_s=3)


@pytest.mark.long
@pytest.mark.timeout(0)
@pytest.mark.parametrize("mode", PARTITION_MODES)
def test_many_faults(play, mode, pytestconfig):
    play(mode, pytestconfig.getoption("faults"), longest_s=12)
