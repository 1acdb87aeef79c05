"""`cmake --install`, from a clone of a local git URL."""

import os
import shutil
import subprocess

import pytest
from containers import run
from playbooks import REPOSITORY
from support.waiting import wait_until


@pytest.mark.timeout(1800)
def test_what_is_installed_runs_without_the_checkout(tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    run("git", "clone", "--depth=1", REPOSITORY.as_uri(), clone)
    # Unoptimised, since that builds several times faster.
    run("cmake", "-G", "Ninja", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug", cwd=clone)
    run("cmake", "--build", "build", cwd=clone)
    run("cmake", "--install", "build", "--prefix", prefix, cwd=clone)
    shutil.rmtree(clone)

    environment = {"HOME": str(tmp_path), "WARREN_DATA_DIR": str(tmp_path / "data"),
                   "PATH": f"{prefix}/bin:{prefix}/rabbitmq-bin:{os.environ['PATH']}"}
    # A network namespace of its own keeps the default ports free.
    server = subprocess.Popen(["unshare", "--net", "sh", "-c",
                               "ip link set lo up && exec timeout 300 warren-server"],
                              env=environment, cwd="/")
    try:
        wait_until((tmp_path / "data/control.sock").exists, "the node")
        run("rabbitmqctl", "--timeout", "60", "await_startup", env=environment, cwd="/")
        run("nsenter", "--net", "--target", server.pid, "warren-perf", "fill", "--messages", "100",
            env=environment, cwd="/")
        assert "console.js" in run("nsenter", "--net", "--target", server.pid, "curl", "--silent",
                                   "--fail", "--noproxy", "*", "http://127.0.0.1:15672/")
        assert run("warrenctl", "--silent", "list_queues", "messages", env=environment) == "100\n"
        run("warren-lbagent", "--version", env=environment)
        assert (prefix / "share/man/man1/warrenctl.1").stat().st_size > 0
    finally:
        server.terminate()
        server.wait()
