"""The commands about a node itself: its status, health checks, thresholds and life cycle."""

import os
import socket
import subprocess

import pytest

from support.api import Api
from support.brokers import LOOPBACK, free_port
from support.certificates import Authority
from support.client import CAPABILITIES, connection_error
from support.ctl import Ctl
from support.waiting import PATIENCE_S


@pytest.fixture
def broker(start_broker):
    return start_broker()


@pytest.fixture
def own(broker):
    return Ctl.of(broker)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def test_status(ctl, shared_broker):
    status = ctl.json("status")
    assert status["pid"] == shared_broker.pid
    assert (status["alarms"], status["is_under_maintenance"]) == ([], False)
    assert status["config_files"] == [str(shared_broker.config_file)]
    assert status["totals"]["virtual_host_count"] >= 1
    assert 0 < status["memory"]["total"]["rss"] < status["vm_memory_high_watermark_limit"]
    lines = ctl("status").splitlines()
    assert lines[0] == f"Status of node {ctl.node} ..."
    assert f"RabbitMQ version: {status['rabbitmq_version']}" in lines
    assert f"OS PID: {shared_broker.pid}" in lines
    assert ctl("version") == f"{status['rabbitmq_version']}\n"

    cluster = ctl.json("cluster_status")
    assert cluster["running_nodes"] == cluster["disk_nodes"] == [ctl.node]
    assert cluster["partitions"] == {}
    assert f"Running Nodes\n\n{ctl.node}\n" in ctl("cluster_status")


def test_checks_of_a_healthy_node(ctl, shared_broker):
    check = ctl.named("rabbitmq-diagnostics")
    assert check("-q", "ping").splitlines()[0] == "Ping succeeded"
    assert check("-q", "check_running").endswith("is fully booted and running\n")
    assert check("-q", "check_local_alarms") == f"Node {ctl.node} reported no local alarms\n"
    assert check("-s", "check_alarms") == check("-s", "check_virtual_hosts") == ""
    assert check.json("is_running")["result"] is True
    assert check.json("is_booting")["result"] is False
    assert check.json("server_version")["value"] == ctl("version").strip()
    assert {"amqp": shared_broker.port, "http": shared_broker.management_port}.items() <= {
        each["protocol"]: each["port"] for each in check.json("listeners")["listeners"]}.items()
    assert sum(part["bytes"] for part in check.json("memory_breakdown").values()) > 0

    check("check_port_listener", shared_broker.port)
    assert str(shared_broker.port) in check.fails(69, "check_port_listener", 1)
    check("check_protocol_listener", "amqp091")
    assert "amqp/ssl" in check.fails(69, "check_protocol_listener", "amqps")
    assert str(shared_broker.port) in check("check_port_connectivity")
    check.fails(69, "check_port_connectivity", "--address", "127.0.0.2")


@pytest.mark.warren_only(reason="RabbitMQ's ping makes no round trip")
def test_ping_reports_its_time(ctl):
    assert 0 < ctl.json("ping")["round_trip_us"] < PATIENCE_S * 1e6
    assert ctl("-q", "ping").splitlines()[1].startswith("AMQP round trip: ")


def test_report_covers_every_vhost(ctl, api, vhost, name):
    api.put("queues", vhost, name, durable=True)
    report = ctl("report")
    assert f"Listing queues for vhost {vhost} ...\nname\tdurable\t" in report
    assert f"\n{name}\ttrue\t" in report


def test_thresholds_raise_and_clear_alarms(broker, own, connect):
    check = own.named("rabbitmq-diagnostics")
    capabilities = {**CAPABILITIES, "connection.blocked": True}
    channel = connect(broker.endpoint, capabilities=capabilities).channel()
    for alarm, command, tight, loose in [
        ("Memory", "set_vm_memory_high_watermark", ["absolute", "1kB"], ["0.5"]),
        ("Free disk space", "set_disk_free_limit", ["900000GB"], ["mem_relative", "0.001"]),
    ]:
        own(command, *tight)
        assert f"{alarm} alarm on node {own.node}" in check.fails(69, "check_local_alarms")
        assert f"{alarm} alarm" in check("alarms")
        assert own.run("node_health_check").returncode == (69 if broker.name == "warren" else 0)
        check("ping")
        channel.publish("nowhere")
        channel.connection.control.expect("connection.blocked")
        own(command, *loose)
        check("check_alarms")
        own("node_health_check")
        channel.connection.control.expect("connection.unblocked")
    assert own.json("status")["vm_memory_high_watermark_setting"] == {"relative": 0.5}


def test_application_stops_starts_and_resets(broker, own, connect):
    channel = connect(broker.endpoint).channel()
    channel.publish_confirmed(channel.declare_durable("q"), [b"kept"])
    channel.connection.close()
    own("add_vhost", "v")

    for _ in range(2):
        own("stop_app")
    assert not is_listening(broker.port) and not is_listening(broker.management_port)
    assert "start_app" in own.fails(64, "list_queues")
    own.named("rabbitmq-diagnostics").fails(69, "check_running")
    own("ping")

    for _ in range(2):
        own("start_app")
    assert own.rows("list_queues") == [["q", "1"]]

    own("stop_app")
    own("reset")
    own("start_app")
    assert own.rows("list_vhosts") == [["/"]]
    channel = connect(broker.endpoint).channel()
    assert channel.count(channel.declare_durable("q")) == 0


def test_drained_node_serves_no_clients_until_revived(broker, own, connect):
    upgrade = own.named("rabbitmq-upgrade")
    channel = connect(broker.endpoint).channel()
    own("suspend_listeners")
    assert not is_listening(broker.port)
    channel.sync()
    own("resume_listeners")
    connect(broker.endpoint)

    upgrade("await_online_quorum_plus_one")
    for _ in range(2):
        upgrade("drain")
    with connection_error(None, 320, "CONNECTION_FORCED - Node was put into maintenance mode"):
        channel.receive("basic.deliver")
    assert not is_listening(broker.port)
    assert own.json("status")["is_under_maintenance"]

    for _ in range(2):
        upgrade("revive")
    assert not own.json("status")["is_under_maintenance"]
    connect(broker.endpoint)
    upgrade("post_upgrade")


def test_certificate_that_expires_soon_fails_the_check(start_broker, tmp_path):
    identity = Authority(tmp_path).issue()
    check = Ctl.of(start_broker({
        "listeners.ssl.default": f"{LOOPBACK}:{free_port()}",
        "ssl_options.certfile": identity.certfile, "ssl_options.keyfile": identity.keyfile,
    })).named("rabbitmq-diagnostics")
    check("check_certificate_expiration", "--within", 1, "--unit", "days")
    check.fails(69, "check_certificate_expiration")


@pytest.mark.warren_only(reason="these rest on warren's files, settings and process")
class TestProcess:
    @pytest.mark.parametrize("before, command", [("ping", "stop"), ("stop_app", "shutdown")])
    def test_stop_returns_once_the_process_has_ended(self, broker, own, before, command):
        own(before)
        own(command)
        assert not broker.running
        assert broker.wait_for_exit() == 0
        assert not (broker.data_dir / "control.sock").exists()
        assert "not running" in own.fails(69, "stop")
        assert "no longer running" in own("stop", "--idempotent")

    def test_node_itself_refuses_a_reset_while_running_and_bad_values(self, broker, own):
        with Api(broker.data_dir / "control.sock") as api:
            assert api.status("POST", "node", "reset") == 409
            assert api.status("POST", "node", "rotate-logs") == 409
            for body in [{}, {"relative": 2}, {"relative": "x"}, {"absolute": -1},
                         {"relative": 0.5, "absolute": 1}]:
                assert api.status("PUT", "node", "memory-watermark", **body) == 400
            assert api.status("PUT", "node", "log-level", level=3) == 400
            assert api.status("POST", "node", "authenticate", username="guest") == 400
        assert own.json("status")["vm_memory_high_watermark_setting"] == {"relative": 0.4}

    def test_failed_revival_leaves_the_node_drained(self, broker, own):
        own("drain")
        with socket.create_server((LOOPBACK, broker.port)):
            assert "Address already in use" in own.fails(69, "revive")
        assert own.json("status")["is_under_maintenance"]

    def test_signal_ends_a_stopped_application(self, broker, own):
        own("stop_app")
        broker.stop()
        own.fails(69, "status")

    def test_failed_start_is_reported_and_can_be_repeated(self, broker, own, connect):
        own("stop_app")
        with socket.create_server((LOOPBACK, broker.port)):
            assert "Address already in use" in own.fails(69, "start_app")
        settings = broker.config_file.read_text()
        broker.config_file.write_text(settings + "heartbeat = soon\n")
        assert "heartbeat" in own.fails(69, "start_app")

        broker.config_file.write_text(settings + "heartbeat = 7\ndefault_pass = hunter2\n")
        own("start_app")
        connect(broker.endpoint)
        assert "heartbeat = 7\n" in own("environment")
        assert "hunter2" not in own("report")

    def test_interrupted_reset_is_finished_at_the_next_start(self, broker, own, connect):
        channel = connect(broker.endpoint).channel()
        channel.publish_confirmed(channel.declare_durable("q"), [b"gone"])
        broker.kill()
        (broker.data_dir / "resetting").touch()
        (broker.data_dir / "catalog" / "data.mdb").unlink()
        broker.start()
        channel = connect(broker.endpoint).channel()
        assert channel.count(channel.declare_durable("q")) == 0
        channel.connection.close()
        broker.restart()
        assert own.rows("list_queues") == [["q", "0"]]

    def test_waiting_ends_when_the_node_runs(self, make_broker, tmp_path):
        pid_file = tmp_path / "pid"
        broker = make_broker(env={"WARREN_PID_FILE": str(pid_file)})
        ctl = Ctl.of(broker)
        assert "timed out" in ctl.fails(75, "await_startup", "-t", 0)
        with subprocess.Popen(["true"]) as ended:
            assert "not running" in ctl.fails(69, "wait", "--pid", ended.pid)

        with subprocess.Popen(ctl.command("await_startup", "-t", 60), env=ctl.env) as first, \
                subprocess.Popen(ctl.command("wait", pid_file, "-t", 60), env=ctl.env) as second:
            broker.start()
        assert (first.returncode, second.returncode) == (0, 0)
        assert pid_file.read_text() == f"{broker.pid}\n"
        ctl("stop", pid_file)
        assert broker.wait_for_exit() == 0
        assert not pid_file.exists()

    def test_log_is_rotated_and_changes_its_level(self, start_broker, tmp_path):
        log = tmp_path / "logs" / "node.log"
        ctl = Ctl.of(start_broker({"log.file": log, "log.console": True}))
        assert ctl("-q", "log_location") == f"{log}\n"
        ctl("set_log_level", "error")
        ctl("add_user", "unlogged", "x")
        ctl("set_log_level", "info")
        ctl("rotate_logs")
        [rotated] = set(log.parent.iterdir()) - {log}
        assert "is ready" in rotated.read_text() and "unlogged" not in rotated.read_text()
        log.write_text("one\ntwo\nthree\n")
        assert ctl("-q", "log_tail", "-N", 2) == "two\nthree\n"

    def test_systemd_hears_of_readiness_life_and_the_end(self, make_broker):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            address = f"warren-test-{os.getpid()}"
            systemd.bind("\0" + address)
            systemd.settimeout(PATIENCE_S)
            broker = make_broker(env={"NOTIFY_SOCKET": "@" + address, "WATCHDOG_USEC": "400000"})

            def hear(word):
                while word not in systemd.recv(4096).split():
                    continue

            broker.start()
            hear(b"READY=1")
            hear(b"WATCHDOG=1")
            Ctl.of(broker)("stop_app")
            hear(b"stopped")
            hear(b"WATCHDOG=1")
            broker.stop()
            hear(b"STOPPING=1")
