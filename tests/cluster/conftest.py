"""Fixtures of the cluster tests: python3 -m pytest tests/cluster -n 4

A test that leaves the cluster healthy asks for `shared`. One that breaks it makes its own.
"""

import contextlib
import itertools
import uuid

import pytest

from rig import Rig

MODE = "cluster_partition_handling"


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="try every kind of fault, not a sample")


@pytest.fixture
def long(pytestconfig):
    return pytestconfig.getoption("long")


@contextlib.contextmanager
def watched(rig):
    try:
        yield rig
    finally:
        rig.close_clients()
        print(rig.log_tails(40))  # pytest shows this only if the test fails
    rig.check()


@pytest.fixture(scope="session")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("shared")) as rig:
        yield rig


@pytest.fixture
def shared(shared_rig):
    shared_rig.start()  # replaces a node that an earlier test has crashed
    with watched(shared_rig):
        yield shared_rig


@pytest.fixture
def make_cluster(tmp_path):
    """Makes clusters for this test alone, not yet started. The options are Cluster's."""
    numbers = itertools.count(1)
    with contextlib.ExitStack() as cleanup:
        def make(**options):
            rig = Rig(tmp_path / str(next(numbers)), **options)
            cleanup.callback(rig.close)
            return cleanup.enter_context(watched(rig))

        yield make


@pytest.fixture
def start_cluster(make_cluster):
    def start(**options):
        rig = make_cluster(**options)
        rig.start()
        return rig

    return start


@pytest.fixture
def start_with(start_cluster):
    """Starts a cluster that can be cut, in a partition mode (None for the default)."""
    def start(mode, **settings):
        cluster = start_cluster(cuttable=True, config={
            **({MODE: mode} if mode else {}),
            **{f"{MODE}.{mode}.{key}": value for key, value in settings.items()}})
        cluster.wait_until_serving()
        return cluster

    return start


@pytest.fixture
def cluster(start_cluster):
    return start_cluster()


@pytest.fixture
def unique():
    return lambda: f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def name(unique):
    return unique()


@pytest.fixture(params=["classic", "quorum"])
def queue_type(request):
    return request.param
