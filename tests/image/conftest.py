"""Fixtures for the disk image. `scripts/test image` builds it and runs them all."""

import os
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WARREN_BUILD_DIR", REPOSITORY / "build"))
sys.path.append(str(REPOSITORY / "tests/deploy"))

from containers import run  # noqa: E402


@pytest.fixture(scope="session")
def image():
    file = BUILD / "warren.qcow2"
    assert file.exists(), "run deploy/image/build first"
    return file


@pytest.fixture(scope="module")
def root(image, tmp_path_factory):
    """The image's file system, mounted read-only."""
    folder = tmp_path_factory.mktemp("image")
    raw, base = folder / "disk.raw", folder / "base"
    base.mkdir()
    run("qemu-img", "convert", "-O", "raw", image, raw)
    run("mount", "-o", f"ro,loop,offset={1 << 20}", raw, base)
    raw.unlink()
    yield base
    run("umount", base)
