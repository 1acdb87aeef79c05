"""scripts/lab itself: isolation, errors and cleaning up."""

import contextlib
import stat
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from lab_driver import SCRIPT
from support.brokers import Warren
from support.waiting import wait_until


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def processes_in(lab):
    names = [path.name for path in Path("/run/netns").glob(f"*{lab.name}*")]
    return {pid for name in names for pid in output_of("ip", "netns", "pids", name).split()}


def is_alive(pid):
    with contextlib.suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False


def assert_gone(lab):
    assert lab.name not in output_of("ip", "netns", "list")
    assert not lab.directory.exists()


def test_down_ends_all_that_the_lab_started_and_nothing_else(lab, spare_lab):
    links = output_of("ip", "-brief", "link")
    assert "balance source-hash" in spare_lab.run("up", "--balance", "source-hash")
    assert output_of("ip", "-brief", "link") == links
    spare_lab.run("exec", "client", "sh", "-c", "setsid sleep 60 >/dev/null 2>&1 &")
    spare_lab.run("kill", "lb1")
    spare_lab.run("cut", "node1")
    started = processes_in(spare_lab)

    with subprocess.Popen(["ip", "netns", "exec", f"warren.{spare_lab.name}.client",
                           "sleep", "60"]) as visitor:
        try:
            wait_until(lambda: str(visitor.pid) in processes_in(spare_lab), "the visitor")
            spare_lab.run("down")
            assert visitor.poll() is None
        finally:
            visitor.kill()

    assert started and not any(map(is_alive, started))
    assert_gone(spare_lab)
    assert lab.hosts_with("warren-server running")


def test_failed_up_says_why_and_leaves_nothing(spare_lab, tmp_path):
    (tmp_path / "warren-lbagent").symlink_to(Warren.program("warren-lbagent"))
    (tmp_path / "warren-server").write_text("#!/bin/sh\necho out of order\nexit 3\n")
    (tmp_path / "warren-server").chmod(0o755)
    spare_lab.env["WARREN_BIN_DIR"] = str(tmp_path)
    assert "out of order" in spare_lab.complaint("up")
    assert_gone(spare_lab)


def test_directory_of_someone_else_is_left_alone(spare_lab):
    spare_lab.directory.mkdir()
    assert "is not a lab's directory" in spare_lab.complaint("up")
    spare_lab.run("down")
    assert spare_lab.directory.exists()


def test_hosts_have_no_route_out(lab):
    for host in lab.hosts():
        (route,) = lab.run("exec", host, "ip", "route").splitlines()
        assert "scope link" in route


def test_password_is_private(lab):
    assert stat.S_IMODE(lab.directory.stat().st_mode) == 0o700
    password = urlsplit(lab.urls()["AMQP_URL"]).password
    assert password not in output_of("ps", "-eww", "-o", "args") + lab.run("status")


def test_exec_passes_on_arguments_and_status(lab):
    result = lab.attempt("exec", "client", "sh", "-c", 'echo "$AMQP_URL" "$0"; exit 7', "--help")
    assert (result.returncode, result.stdout) == (7, f"{lab.urls()['AMQP_URL']} --help\n")


def test_mistakes_are_explained(lab, spare_lab):
    assert "already up" in lab.complaint("up")
    assert "unknown host 'lb9'" in lab.complaint("kill", "lb9")
    assert "it runs haproxy, keepalived" in lab.complaint("kill", "lb1", "nginx")
    assert "round-robin" in spare_lab.complaint("up", "--balance", "fair")
    assert "not up" in spare_lab.complaint("status")
    lab.run("kill", "client")
    assert "client is off" in lab.complaint("exec", "client", "true")


def test_root_is_required(spare_lab):
    # In a new user namespace the files stay readable, but the user is nobody.
    result = subprocess.run(["unshare", "--user", SCRIPT, "up"], env=spare_lab.env,
                            capture_output=True, text=True)
    assert result.returncode == 1 and "need root" in result.stderr
