"""Fixtures for the packages and the playbooks. `scripts/test deploy` builds and runs it all."""

import contextlib
import os
from pathlib import Path

import pytest
from containers import Hosts, fill_cache
from playbooks import REPOSITORY, Inventory

BUILD = Path(os.environ.get("WARREN_BUILD_DIR", REPOSITORY / "build"))
CACHE = Path(os.environ.get("WARREN_DEPLOY_CACHE", BUILD / "deploy"))


@pytest.fixture(scope="session")
def packages():
    folder = BUILD / "packages"
    assert list(folder.glob("*.deb")), "run scripts/package first"
    fill_cache(CACHE, folder.glob("*.deb"))
    return folder


@pytest.fixture(scope="module")
def hosts(packages, tmp_path_factory):
    with Hosts(tmp_path_factory.mktemp("hosts"), CACHE) as hosts:
        yield hosts


@pytest.fixture(scope="module")
def site(request, hosts, packages, tmp_path_factory):
    """The module's EXAMPLE, set up from bare hosts. Its tests change it, one after another."""
    example = request.module.EXAMPLE
    inventory = Inventory(example, tmp_path_factory.mktemp(example), packages, hosts)
    hosts.create(**inventory.addresses())
    try:
        inventory.first_run = inventory.run("site.yml")
        yield inventory
    finally:
        for name in hosts.names():
            with contextlib.suppress(AssertionError):
                logs = hosts.run(name, "journalctl --no-pager; cat /var/log/warren/*.log || true")
                (inventory.folder / f"{name}.log").write_text(logs)
