"""What the image holds before it has ever booted."""

import re
import socket
import subprocess

import pytest
import yaml
from containers import run


@pytest.mark.parametrize("pattern", [
    "etc/ssh/ssh_host_*", "etc/ssl/private/*", "etc/warren/cookie", "etc/warren/**/*.pem",
    "etc/warren-site", "home/*", "root/.ssh/*", "root/.ansible", "var/lib/cloud/*",
    "var/lib/dbus/machine-id", "var/lib/etcd/*/*", "var/lib/systemd/random-seed",
    "var/lib/systemd/credential.secret", "var/lib/warren/*", "usr/share/warren-ansible/**/secrets"])
def test_there_is_no_secret_or_state(root, pattern):
    assert list(root.glob(pattern)) == []


def test_no_file_holds_a_private_key(root):
    # A header that is followed by data: programs that parse keys hold only the header.
    search = subprocess.run(
        ["grep", "-rlPza", r"BEGIN [A-Z ]*PRIVATE KEY-----\r?\n[A-Za-z0-9+/]{40}", "."],
        cwd=root, capture_output=True, text=True)
    # GnuTLS has published keys for its self-tests.
    assert [file for file in search.stdout.split() if "/libgnutls.so" not in file] == []
    assert search.stderr == ""


def test_no_account_has_a_password(root):
    hashes = {line.split(":")[1] for line in (root / "etc/shadow").read_text().splitlines()}
    assert all(re.fullmatch(r"[!*]+", field) for field in hashes), hashes


def test_it_has_no_identity_nor_the_builders(root):
    assert (root / "etc/machine-id").read_text() == ""
    assert (root / "etc/hostname").read_text() == "warren\n"
    assert (root / "etc/resolv.conf").is_symlink()
    assert run("find", root / "var/log", "-type", "f") == ""
    assert socket.gethostname() not in set((root / "etc/hosts").read_text().split()) - {"localhost"}
    assert subprocess.run(["grep", "-rqi", "proxy", root / "etc/apt"]).returncode == 1


def test_no_service_starts_before_it_is_configured(root):
    enabled = {link.stem for link in root.glob("etc/systemd/system/*.wants/*.service")}
    assert "warren-configure" in enabled
    assert not enabled & {"warren", "warren-lbagent", "etcd", "haproxy", "keepalived"}


def test_cloud_init_asks_no_metadata_service(root):
    settings = {}
    for file in [root / "etc/cloud/cloud.cfg", *sorted(root.glob("etc/cloud/cloud.cfg.d/*.cfg"))]:
        settings |= yaml.safe_load(file.read_text()) or {}
    assert settings["datasource_list"] == ["NoCloud", "None"]
