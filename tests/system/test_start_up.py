"""Whatever stops warren from starting is named in its last words."""

import socket

import pytest

from support.brokers import LOOPBACK, free_port

pytestmark = pytest.mark.warren_only(reason="warren's own messages and files")


def assert_refuses_to_start(broker, *mentions):
    assert broker.start_expecting_failure() == 1
    for mention in mentions:
        assert str(mention) in broker.log()


def snapshot(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def use_config_text(broker, text):
    """Gives the broker a file of its listeners on lines 1 to 3, followed by the text."""
    path = broker.directory / "verbatim.conf"
    path.write_text(f"listeners.tcp.default = {LOOPBACK}:{broker.port}\n"
                    f"management.tcp.ip = {LOOPBACK}\n"
                    f"management.tcp.port = {broker.management_port}\n{text}")
    broker.env["WARREN_CONFIG_FILE"] = str(path)
    return path


@pytest.mark.parametrize("line", [
    "no_such_setting = 1",
    "heartbeat",
    "heartbeat = soon",
    "heartbeat = -1",
    "channel_max = 65536",
    "frame_max = 4095",
    "listeners.tcp.other = 127.0.0.1:70000",
    "loopback_users.guest = perhaps",
    "log.console.level = loud",
    "proxy_protocol.trusted.1 = 127.0.0.0/33",
    "journal.file_size = 1KiB",
    "queue_memory_limit = 1000",
])
def test_bad_config_line_is_named_with_its_place(make_broker, line):
    broker = make_broker()
    path = use_config_text(broker, f"# A comment and a blank line count too.\n\n{line}\n")
    assert_refuses_to_start(broker, f"{path}:6", line.split()[0])


def test_config_may_have_comments_and_loose_spacing(make_broker, dial):
    broker = make_broker()
    use_config_text(broker, "  # heartbeat = 1\n\n\theartbeat=7  \nchannel_max   =   9")
    broker.start()
    connection = dial(broker.endpoint)
    connection.start()
    tune = connection.log_in()
    assert (tune.heartbeat, tune.channel_max) == (7, 9)


def test_busy_port_is_named(make_broker):
    port = free_port()
    with socket.create_server((LOOPBACK, port)):
        assert_refuses_to_start(make_broker({"listeners.tcp.default": f"{LOOPBACK}:{port}"}), port)


def test_unusable_data_directory_is_named(make_broker):
    broker = make_broker()
    broker.data_dir.write_text("a file is in the way")
    assert_refuses_to_start(broker, broker.data_dir)


def test_data_directory_in_use_is_named_and_left_to_its_holder(make_broker, start_broker, connect):
    holder = start_broker()
    channel = connect(holder.endpoint).channel()
    channel.publish_confirmed(channel.declare_queue("kept", durable=True), "a")
    intruder = make_broker()
    intruder.data_dir = holder.data_dir
    assert_refuses_to_start(intruder, holder.data_dir)
    channel.publish_confirmed("kept", "b")
    holder.kill()
    holder.start()
    assert connect(holder.endpoint).channel().drain("kept") == ["a", "b"]


def test_new_data_directory_is_laid_out_and_versioned(start_broker):
    data_dir = start_broker().data_dir
    assert (data_dir / "format").read_text().strip() == "1"
    for folder in ["catalog", "journal", "spool"]:
        assert (data_dir / folder).is_dir()


def test_newer_format_is_refused_untouched(start_broker):
    broker = start_broker({"journal.file_size": "64KiB"})
    broker.stop()
    (broker.data_dir / "format").write_text("3\n")
    before = snapshot(broker.data_dir)
    assert_refuses_to_start(broker, broker.data_dir)
    assert snapshot(broker.data_dir) == before
