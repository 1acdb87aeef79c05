"""How the image's first-boot program reads cloud-init's data. These need no image."""

import runpy
from pathlib import Path

import pytest

PROGRAM = Path(__file__).resolve().parents[2] / "deploy/image/root/usr/local/sbin/warren-configure"
GOOD = {"vip": "192.0.2.100", "peers": ["192.0.2.1", "192.0.2.2", "192.0.2.3"], "secret": "s" * 32}


@pytest.fixture
def program(tmp_path):
    names = runpy.run_path(str(PROGRAM))["main"].__globals__
    names.update(INSTANCE=tmp_path, SECRETS=tmp_path / "secrets")
    return names


@pytest.mark.parametrize("data, reason", [
    (None, "must be a mapping"),
    ({"vip": GOOD["vip"]}, "vip needs peers"),
    ({"peers": GOOD["peers"]}, "secret must be"),
    (GOOD | {"secret": "s" * 31}, "at least 32"),
    (GOOD | {"secret": 10 ** 40}, "must be a text"),
    (GOOD | {"peers": GOOD["peers"][:2]}, "odd number"),
    (GOOD | {"peers": "192.0.2.1"}, "must list"),
    (GOOD | {"peers": ["192.0.2.1", "two", "192.0.2.3"]}, "entry 2 of peers")])
def test_bad_data_is_refused(program, data, reason):
    with pytest.raises(program["BadData"], match=reason):
        program["check_data"](data)


def test_data_that_cloud_init_skipped_does_not_make_a_single_node(program, tmp_path):
    (tmp_path / "user-data.txt").write_text("warren:\n  vip: 192.0.2.100\n")
    with pytest.raises(program["BadData"], match="start with #cloud-config"):
        program["read_data"]()


def test_a_host_finds_itself_among_the_peers(program):
    assert program["make_inventory"](GOOD, ["10.0.0.1", "192.0.2.2"])[0] == "node2"
    with pytest.raises(program["Failure"], match="10.0.0.1, which is not among the peers"):
        program["make_inventory"](GOOD, ["10.0.0.1"])


def test_another_secret_changes_nothing(program):
    program["write_shared_secrets"]("s" * 32)
    before = {file: file.read_text() for file in program["SECRETS"].iterdir()}
    assert len(set(before.values())) == 7
    with pytest.raises(program["BadData"], match="another secret"):
        program["write_shared_secrets"]("t" * 32)
    assert before == {file: file.read_text() for file in program["SECRETS"].iterdir()}
