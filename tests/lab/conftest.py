"""Fixtures of the lab tests, which need root: python3 -m pytest tests/lab

They use labs of their own, so one that the user has up is not disturbed.
"""

import sys

import pytest

from lab_driver import Lab
from support.brokers import REPOSITORY

sys.path.insert(0, str(REPOSITORY / "scripts"))


def pytest_addoption(parser):
    parser.addoption("--faults", type=int, default=130,
                     help="how many the long chaos run causes in each partition mode")


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("labs")) as lab:
        lab.run("up")
        yield lab


@pytest.fixture
def lab(shared_lab):
    """A lab in which everything runs. The test may break it."""
    yield shared_lab
    print(shared_lab.run("status"))  # pytest shows this only if the test fails
    shared_lab.repair()


@pytest.fixture
def spare_lab(tmp_path):
    """A lab that is not up."""
    with Lab(tmp_path) as lab:
        yield lab
