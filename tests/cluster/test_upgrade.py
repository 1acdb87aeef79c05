"""A member's data directory of each format opens whole. support/samples.py writes them."""

import shutil
from pathlib import Path

import pytest

from support import samples
from support.disks import check_data

SAMPLES = sorted((Path(__file__).parent / "data").glob("ledger-*.tar.xz"))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_members_directory_opens_whole(make_cluster, sample):
    """Its etcd is gone, so every definition has to come from the directory."""
    cluster = make_cluster(size=1)
    (node,) = cluster.nodes
    node.cookie = samples.COOKIE
    shutil.unpack_archive(sample, node.directory)
    assert check_data(node.data_dir).returncode == 0
    written = samples.formats_in(node.data_dir)
    cluster.etcd.start()
    node.launch()
    node.wait_for_log("reseed")
    cluster.ctl(node)("reseed_etcd")
    node.wait_until_ready()
    node.restart()
    if sample == SAMPLES[-1]:
        assert samples.formats_in(node.data_dir) == written, "the current formats need a sample"
    samples.assert_whole(node)
