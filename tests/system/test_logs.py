"""Where the log goes, in what form, and how its file rotates."""

import json
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
import time
from dataclasses import replace

import pytest

from support.brokers import LOOPBACK, Warren
from support.client import Refused, login_refused
from support.waiting import wait_until

pytestmark = pytest.mark.warren_only(reason="warren's own log")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "node.log"


def wait_for(path, text):
    wait_until(lambda: path.exists() and text in path.read_text(), f"{text!r} in {path}")


def test_log_base_adds_a_private_file_named_after_the_node(start_broker, log):
    broker = start_broker({"log.dir": "/nowhere"}, env={"WARREN_LOG_BASE": str(log.parent)})
    broker.stop()
    [path] = log.parent.iterdir()
    assert path.name == f"{broker.environment['WARREN_NODENAME']}.log"
    assert path.read_text() == broker.log() and broker.log().endswith("[info] stopped\n")
    assert [stat.S_IMODE(p.stat().st_mode) for p in (log.parent, path)] == [0o700, 0o600]


def test_api_gives_the_latest_lines_without_a_file(start_broker, open_api):
    broker = start_broker()
    api = open_api(broker)
    assert any("is ready" in line["msg"] for line in api.get("node", "log"))
    for _ in range(1000):
        api.put("node", "log-level", level="info")
    assert open_api(broker, user="a\nb").status("GET", "whoami") == 401

    *others, last = api.get("node", "log")
    assert len(others) == 999 and "log level" in others[0]["msg"]
    assert last["level"] != "info" and "\n" not in last["msg"] and last["msg"] in wait_until(
        lambda: "a\\" in broker.log() and broker.log(), "the same line on the console")


def test_log_file_false_keeps_to_the_console(start_broker, log):
    start_broker({"log.file": False, "log.dir": log.parent})
    assert not log.parent.exists()


def test_outputs_have_their_own_levels_and_forms(start_broker, dial, log):
    broker = start_broker({
        "log.dir": log.parent, "log.file": log.name,
        "log.file.level": "critical", "log.file.formatter": "json",
    })
    stranger = dial(replace(broker.endpoint, user='é"\n\x1b'))
    with login_refused():
        stranger.handshake()
    stranger.drop()
    broker.stop()
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert {(*line, line["level"]) for line in lines} == {("time", "level", "msg", "error")}
    assert 'é"\\x0a\\x1b' in lines[0]["msg"]
    assert f"{lines[0]['time']} [error] {lines[0]['msg']}\n" in broker.log()


@pytest.mark.parametrize("quiet, other", [("connection", "channel"), ("channel", "connection")])
def test_topic_can_be_quieter_than_the_rest(start_broker, connect, quiet, other):
    broker = start_broker({f"log.{quiet}.level": "error"})
    with pytest.raises(Refused):
        connect(broker.endpoint).channel().declare_queue("absent", passive=True)
    broker.wait_for_log({"connection": "opened by user", "channel": "closing channel"}[other])
    assert ("opened by user" in broker.log()) != ("closing channel" in broker.log())


@pytest.mark.parametrize("quiet", [{"log.console": False}, {"log.default.level": "none"}])
def test_failed_start_is_told_however_quiet_the_log(make_broker, log, quiet):
    broker = make_broker({"log.file": log, **quiet})
    with socket.create_server((LOOPBACK, broker.port)):
        assert broker.start_expecting_failure() == 1
    [line] = broker.log().splitlines()
    assert "cannot start" in line and log.read_text().endswith(line + "\n")


def test_unwritable_log_file_stops_start_up(make_broker):
    broker = make_broker({"log.file": "/dev/null/node.log"})
    assert broker.start_expecting_failure() == 1
    assert "cannot open the log file /dev/null/node.log" in broker.log()


def test_full_disk_is_told_once_on_the_console(start_broker, connect):
    broker = start_broker({"log.file": "/dev/full"})
    connect(broker.endpoint).close()
    broker.stop()
    assert broker.log().count("the log file is losing lines") == 1


def test_file_rotates_by_size_and_keeps_so_many(start_broker, connect, log):
    broker = start_broker({
        "log.file": log, "log.file.rotation.size": 1000, "log.file.rotation.count": 2,
    })
    for _ in range(30):
        connect(broker.endpoint).close()
    broker.stop()
    oldest_first = [log.with_suffix(suffix) for suffix in [".log.1", ".log.0", ".log"]]
    assert set(log.parent.iterdir()) == set(oldest_first)
    assert all(0 < path.stat().st_size <= 1000 for path in oldest_first)
    assert broker.log().endswith("".join(path.read_text() for path in oldest_first))


@pytest.mark.parametrize("age_s, rotates", [(25 * 3600, True), (0, False)])
def test_file_rotates_once_its_date_has_passed(start_broker, log, age_s, rotates):
    log.parent.mkdir()
    log.write_text("earlier\n")
    log.chmod(0o644)
    os.utime(log, (time.time() - age_s,) * 2)
    far_hour = (time.localtime().tm_hour + 12) % 24
    start_broker({"log.file": log, "log.file.rotation.date": f"$D{far_hour}"}).stop()
    assert ("earlier" not in log.read_text()) == log.with_suffix(".log.0").exists() == rotates
    assert not any(path.stat().st_mode & stat.S_IROTH for path in log.parent.iterdir())


def test_hang_up_reopens_a_file_that_was_moved(start_broker, log):
    broker = start_broker({"log.file": log})
    wait_for(log, "is ready")
    moved = log.rename(log.with_suffix(".moved"))
    os.kill(broker.pid, signal.SIGHUP)
    wait_for(log, "reopening")
    broker.stop()
    assert "stopped" in log.read_text() and "stopped" not in moved.read_text()


def test_stalled_output_holds_nobody_up_and_owns_up_to_its_losses(make_broker, connect, log):
    log.parent.mkdir()
    os.mkfifo(log)
    with open(os.open(log, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        broker = make_broker({"log.file": log, "channel_max": 0})
        broker.start()
        connection = connect(broker.endpoint)
        for count in range(1, 4001):
            channel = connection.channel()
            with pytest.raises(Refused):
                channel.declare_queue("x" * 255, passive=True)
            if count % 1000 == 0:  # or the console could fall behind and drop lines too
                wait_until(lambda: broker.log().count("closing channel") == count, "the console")
        received = bytearray()

        def has_told():
            while chunk := pipe.read(65536):
                received.extend(chunk)
            return re.search(rb"dropped \d+ log line", received)

        wait_until(has_told, "the count of dropped lines")
        broker.stop()
        has_told()
    dropped = sum(map(int, re.findall(rb"dropped (\d+) log line", received)))
    kept = [line for line in received.splitlines() if b"dropped" not in line]
    assert dropped + len(kept) == len(broker.log().splitlines())


def test_journald_gets_text_and_priority_instead_of_the_console(make_broker, tmp_path_factory):
    """A socket of the test's own stands in for journald, in a mount namespace."""
    isolated = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode != 0:
        pytest.skip("needs a mount namespace")
    run = tmp_path_factory.mktemp("run")
    (run / "systemd" / "journal").mkdir(parents=True)
    broker = make_broker({"log.journald": True, "log.journald.level": "warning",
                          "hipe_compile": False, "log.syslog": True})
    broker.data_dir.write_text("a file is in the way")
    broker.write_config()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journald:
        journald.bind(str(run / "systemd" / "journal" / "socket"))
        journald.settimeout(10)
        console = subprocess.run(
            [*isolated, "sh", "-c", 'mount --bind "$0" /run && exec "$1"', run, Warren.program()],
            env={**os.environ, **broker.environment}, capture_output=True, text=True, timeout=30)
        first, last = (journald.recv(4096).decode().splitlines() for _ in range(2))
    assert "log.syslog is not applied" in first[0]
    assert first[1:3] == ["PRIORITY=4", "SYSLOG_IDENTIFIER=warren-server"]
    assert last[0].startswith("MESSAGE=cannot start") and last[1] == "PRIORITY=3"
    assert "log.syslog" not in console.stderr and "cannot start" in console.stderr
