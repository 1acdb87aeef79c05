"""The Debian packages on a bare host, with no Ansible."""

import os

import pytest
from containers import run
from playbooks import REPOSITORY
from support.waiting import wait_until

pytestmark = pytest.mark.timeout(900)
INSTALL = "DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends"
MAIN_PID = "systemctl show --value --property MainPID warren"


@pytest.fixture(scope="module")
def host(hosts, packages):
    hosts.create(node1="192.0.2.21")
    hosts.copy("node1", *packages.glob("*.deb"))
    hosts.run("node1", f"apt-get update; {INSTALL} logrotate /tmp/warren_* /tmp/warren-lbagent_*")
    return lambda script: hosts.run("node1", script)


def test_the_node_runs_unprivileged_and_root_reaches_it_without_settings(host):
    assert host("ps -o user= -C warren-server,warren-lbagent").split() == ["warren", "warren"]
    assert host(f"grep CapBnd /proc/$({MAIN_PID})/status").endswith("0000000000000000")
    host("warrenctl ping; warrenctl -n warren@node1 ping; warrenctl -n rabbit ping")
    host("! warrenctl -n another ping")
    assert "Permission denied" in host("! runuser -u nobody warrenctl ping 2>&1")
    for unit in "warren", "warren-lbagent":
        host(f"systemd-analyze security --threshold=20 {unit}")


def test_the_agent_finds_the_node(host):
    wait_until(lambda: host("warren-lbagent probe 127.0.0.1:5691 >&2 && echo ready || true"),
               "the agent to report the node ready")


def test_the_console_is_served(host):
    fetch = "python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read())'"
    assert "console.js" in host(f"{fetch} http://127.0.0.1:15672/")
    assert "preact: " in host(f"{fetch} http://127.0.0.1:15672/console.js")


def test_manuals_and_completion_are_installed(host):
    host("cd /usr/share; ls man/man1/warrenctl.1.gz man/man1/warren-perf.1.gz "
         "man/man8/warren-server.8.gz man/man8/warren-lbagent.8.gz "
         "bash-completion/completions/warrenctl zsh/vendor-completions/_warrenctl")


def test_rabbitmqs_names_are_a_package_of_their_own(host):
    host("! command -v rabbitmqctl")
    host(f"{INSTALL} /tmp/warren-rabbitmq-commands_*; rabbitmq-diagnostics check_running")


def test_the_log_goes_on_after_rotation(host):
    host("logrotate --force /etc/logrotate.d/warren; test -s /var/log/warren/warren@node1.log.1")
    wait_until(lambda: host("warrenctl -q suspend_listeners; warrenctl -q resume_listeners; "
                            "cat /var/log/warren/warren@node1.log || true"), "a new log")


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_a_killed_or_frozen_node_is_restarted(host, signal):
    old = host(MAIN_PID)
    host(f"kill -{signal} {old}")
    wait_until(lambda: host(MAIN_PID) not in ("0", old), "systemd to restart the node", 90)
    host("warrenctl --timeout 60 await_startup")


def test_an_upgrade_leaves_the_node_running(host):
    old = host(MAIN_PID)
    host("dpkg --install /tmp/warren_*")
    assert host(MAIN_PID) == old


def test_the_data_outlives_removal_and_purge(host):
    host("warren-perf fill --messages 100 --queue kept")
    host("apt-get remove --yes warren warren-lbagent; ! pgrep warren")
    host("dpkg --purge warren warren-lbagent")
    host(f"{INSTALL} /tmp/warren_*")
    assert host("warrenctl --silent list_queues").split() == ["kept", "100"]


def test_a_build_keeps_the_earlier_packages(tmp_path):
    builder = tmp_path / "dpkg-buildpackage"
    builder.write_text("""#!/bin/sh -e
        mkdir -p -m 755 empty/DEBIAN
        printf '%s\\n' 'Package: warren' "Version: $VERSION" 'Architecture: all' \\
            >empty/DEBIAN/control
        dpkg-deb --build empty ..""")
    builder.chmod(0o755)
    for version in "123":
        run(REPOSITORY / "scripts/package", env=os.environ | {
            "PATH": f"{tmp_path}:{os.environ['PATH']}", "WARREN_BUILD_DIR": str(tmp_path),
            "VERSION": version})
    folder = tmp_path / "packages"
    assert sorted(str(file.relative_to(folder)) for file in folder.rglob("*.deb")) == [
        "previous/1/warren_1_all.deb", "previous/2/warren_2_all.deb", "warren_3_all.deb"]
