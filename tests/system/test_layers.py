"""The build refuses an include that breaks the layering, however it is spelt."""

import subprocess

import pytest

from support.brokers import REPOSITORY

pytestmark = pytest.mark.warren_only(reason="it tests warren's build")

PROJECT = {
    "CMakeLists.txt": f"""
        cmake_minimum_required(VERSION 3.25)
        project(layers C)
        include("{REPOSITORY}/cmake/layers.cmake")
        warren_layer(lib/low)
        warren_layer(lib/high low)
        warren_program(program tool low)""",
    "lib/low/low.h": "",
    "lib/low/low_internal.h": "",
    "lib/low/low.c": '#include "lib/low/low.h"\n#include "lib/low/low_internal.h"',
    "lib/high/high.h": "",
    "lib/high/high.c": '#include "lib/high/high.h"\n#include "lib/low/low.h"',
    "tool/main.c": '#include "lib/low/low.h"\nint main(void) { return 0; }',
}


def cmake(root, *words):
    return subprocess.run(["cmake", *words], cwd=root, text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT)


@pytest.fixture
def root(tmp_path):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    for words in (["-G", "Ninja", "-B", "build"], ["--build", "build"]):
        done = cmake(tmp_path, *words)
        assert done.returncode == 0, done.stdout
    return tmp_path


def test_no_path_leads_to_a_higher_layer(root):
    for name, header in [
        ("lib/low/low.c", '"lib/high/high.h"'),
        ("lib/low/low.c", '"../high/high.h"'),
        ("lib/low/low.c", '"lib/low/../high/high.h"'),
        ("lib/low/low.c", f'"{root}/lib/high/high.h"'),
        ("lib/low/low.h", f"<{root}/lib/high/high.h>"),
        ("tool/main.c", '"../lib/high/high.h"'),
    ]:
        (root / name).write_text(f"#include {header}\n{PROJECT[name]}\n")
        done = cmake(root, "--build", "build", "--clean-first")
        assert done.returncode != 0 and header[1:-1] in done.stdout, (name, header, done.stdout)
        (root / name).write_text(PROJECT[name] + "\n")


def test_internal_header_is_for_its_own_folder(root):
    (root / "lib/high/high.c").write_text('#include "lib/low/low_internal.h"\n')
    done = cmake(root, "--build", "build", "--clean-first")
    assert done.returncode != 0 and "private to lib/low" in " ".join(done.stdout.split())
