"""A lone node on a disk that is full, fails, stalls, or has damaged its files."""

import random
import re
import select
import shutil
import struct

import pytest

from support import payloads
from support.client import PERSISTENT, connection_error
from support.disks import DAMAGES, FaultyDisk, check_data, complaints, damage_text, snapshot
from support.node import Node
from support.waiting import outlast, wait_until

pytestmark = pytest.mark.warren_only(reason="the files are warren's")

CONFIG = {"journal.file_size": "64KiB", "queue_memory_limit": "1MiB"}
SIZE = 20_000
# The first ends up in segments, and the second stays in the journal.
CONTENTS = {"old": range(30), "new": range(3)}


def body(queue, number):
    return payloads.make(number, SIZE + (queue == "old"))


def fill(channel, queue, numbers):
    channel.publish_confirmed(queue, (body(queue, number) for number in numbers))


def drain(channel, queue):
    return [payloads.number_of(message.body)
            for message in iter(lambda: channel.get(queue, no_ack=True), None)]


def start_publish(node, queue, *numbers):
    channel = node.open_channel()
    channel.call("confirm.select")
    for number in numbers:
        channel.publish(queue, body(queue, number), delivery_mode=PERSISTENT)
    return channel


def is_answered(channel):
    return bool(select.select([channel.connection.socket], [], [], 0)[0])


def assert_holds_all(channel, **more):
    for queue, numbers in CONTENTS.items():
        assert drain(channel, queue) == [*numbers, *more.get(queue, [])]


class FilledNode(Node):
    def __init__(self, broker, connect):
        self._connections = []
        broker.start()
        super().__init__(broker, connect)
        fill(self.channel, self.channel.declare_durable("old"), CONTENTS["old"])
        self.outgrow_journal()
        self.channel.call("queue.delete", queue="filler")
        fill(self.channel, self.channel.declare_durable("new"), CONTENTS["new"])

    def open_channel(self):
        channel = super().open_channel()
        self._connections.append(channel.connection)
        return channel

    def stop(self, how):
        """Hangs up first, or the broker would wait for its clients to answer."""
        for connection in self._connections:
            connection.drop()
        super().stop(how)

    def is_all_marked_as_synced(self):
        mark = (self.broker.data_dir / "last-sync1").read_bytes()
        generation, offset = struct.unpack(">QQ", mark[16:])
        newest = max(self.broker.data_dir.glob("journal/*"))
        return (int(newest.name[:16], 16) == generation
                and newest.read_bytes().find(body("new", CONTENTS["new"][-1])) < offset)


@pytest.fixture
def broker(make_broker):
    return make_broker(CONFIG)


@pytest.fixture
def disk(broker):
    return FaultyDisk(broker)


@pytest.fixture
def node(broker, disk, connect):
    return FilledNode(broker, connect)


class TestFull:
    @pytest.fixture
    def node(self, node):
        wait_until(lambda: len(list(node.broker.data_dir.glob("reserve-*"))) == 8, "the reserve")
        return node

    def test_confirms_wait_for_room(self, node, disk):
        with disk.full(-64 << 20):
            waiting = start_publish(node, "new", *range(3, 40))
            node.broker.wait_for_log("No space left on device")
        waiting.wait_for_confirms(1, 37)
        assert_holds_all(node.restart("kill"), new=range(3, 40))

    def test_node_restarts_and_frees_space_by_a_deletion(self, node, disk):
        node.stop("kill")
        with disk.full():
            node.start().call("queue.delete", queue="old")
            wait_until(lambda: not any(node.broker.data_dir.glob("spool/*")), "its files to go")
            fill(node.channel, "new", [3])
        assert drain(node.restart("kill"), "new") == list(range(4))
        node.channel.wait_until_deleted("old")

    def test_node_restarts_with_no_room_for_its_latest_definitions(self, node, disk):
        node.channel.declare_durable("latest")
        node.stop("kill")
        main = node.broker.data_dir / "catalog/data.mdb"
        main.write_bytes(main.read_bytes())  # as a copy would, it loses the room set aside for it
        with disk.full():
            assert node.start().count("latest") == 0
            node.stop("kill")
            (node.broker.data_dir / "catalog/spare1").write_bytes(b"")
            assert node.start().count("latest") == 0
        node.channel.declare_durable("later")
        assert_holds_all(node.restart("kill"))
        assert node.channel.count("latest") == node.channel.count("later") == 0

    def test_definition_that_does_not_fit_is_refused_and_fits_later(self, node, disk):
        def declare():
            channel = node.open_channel()
            for number in range(20):
                channel.declare_durable(f"large{number}", note="x" * 100_000)

        with disk.full(-64 << 20), connection_error(
                "queue.declare", 541,
                "INTERNAL_ERROR - cannot write the catalog: No space left on device"):
            declare()
        declare()
        assert_holds_all(node.restart("kill"))
        assert node.channel.count("large19") == 0


class TestInputOutputErrors:
    @pytest.mark.parametrize("operation", ["write", "sync"])
    def test_failed_journal_confirms_nothing_more_until_a_restart(self, node, disk, open_api,
                                                                  operation):
        node.channel.declare_durable("doubtful")
        with disk.failing(operation, "journal/"):
            start_publish(node, "doubtful", 0).expect("basic.nack")
        start_publish(node, "doubtful", 1).expect("basic.nack")
        node.broker.wait_for_log("Input/output error")
        assert open_api(node.broker).status("GET", "health", "checks", "virtual-hosts") == 503
        assert payloads.number_of(node.channel.get("old").body) == 0
        fill(node.restart("stop"), "new", [3])
        assert_holds_all(node.channel, new=[3])

    def test_segments_that_cannot_be_written_are_tried_again(self, node, disk):
        with disk.failing("write", "spool"):
            waiting = start_publish(node, "old", *range(30, 50))
            wait_until(lambda: node.sync_journal() or "will keep trying" in node.broker.log(),
                       "a checkpoint")
        waiting.wait_for_confirms(1, 20)
        assert_holds_all(node.restart("kill"), old=range(30, 50))

    def test_segments_that_cannot_be_synced_stay_in_the_journal(self, node, disk):
        accepted = []
        with disk.failing("sync", "spool"):
            while start_publish(node, "old", 30 + len(accepted)).receive().name == "basic.ack":
                accepted.append(30 + len(accepted))
        assert drain(node.restart("kill"), "old")[:30 + len(accepted)] == [*range(30), *accepted]

    @pytest.mark.parametrize("operation", ["write", "sync"])
    def test_definition_that_cannot_be_stored_is_refused(self, node, disk, operation):
        with disk.failing(operation, "catalog"), connection_error(
                "queue.delete", 541,
                "INTERNAL_ERROR - cannot write the catalog: Input/output error"):
            node.open_channel().call("queue.delete", queue="old")
        node.channel.declare_durable("later")
        assert_holds_all(node.restart("kill"))
        assert node.channel.count("later") == 0

    def test_spare_that_could_not_be_written_catches_up(self, node, disk):
        with disk.failing("write", "catalog/spare"):
            node.channel.declare_durable("later")
        node.stop("stop")
        (node.broker.data_dir / "catalog" / "data.mdb").unlink()
        assert node.start().count("later") == 0

    def test_segment_that_cannot_be_read_for_a_moment_costs_nothing(self, node, disk):
        channel = node.restart("stop")
        with disk.failing("read", "spool"):
            channel.consume("old", no_ack=True)
            node.broker.wait_for_log("will keep trying")
        assert [payloads.number_of(each.body) for each in channel.deliveries(30)] == [*range(30)]

    @pytest.mark.parametrize("operation, prefix", [("read", "journal"), ("read", "catalog"),
                                                   ("write", ""), ("sync", "")])
    def test_start_on_a_dead_disk_fails_and_costs_nothing(self, node, disk, operation, prefix):
        node.stop("kill")
        with disk.failing(operation, prefix):
            assert node.broker.start_expecting_failure() == 1
        assert "Input/output error" in node.broker.log()
        assert_holds_all(node.start())

    def test_unreadable_catalog_is_made_up_for_by_its_spare(self, node, disk):
        node.stop("kill")
        with disk.failing("read", "catalog/data.mdb"):
            node.broker.launch()
            node.broker.wait_for_log("its spare makes up for it")
            node.broker.wait_for_exit()
        assert_holds_all(node.start())


def test_stalled_disk_holds_up_only_what_needs_it(node, disk, open_api, long):
    with disk.stalled():
        waiting = start_publish(node, "new", 3)
        declaring = node.open_channel()
        declaring.send("queue.declare", queue="later", durable=True)
        outlast(30_000 if long else 200)

        passing = node.channel.declare_queue("passing")
        node.channel.publish_confirmed(passing, ["still served"])
        assert node.channel.drain(passing) == ["still served"]
        assert open_api(node.broker).get("overview")
        assert not is_answered(waiting) and not is_answered(declaring)
    waiting.expect("basic.ack")
    declaring.expect("queue.declare-ok")
    assert_holds_all(node.restart("kill"), new=[3])


def reported_losses(text):
    losses = dict.fromkeys(CONTENTS, 0)
    for count, queue in re.findall(r"lost (\d+) message\(s\) of queue '(\w+)' in vhost '/'", text):
        losses[queue] += int(count)
    return losses


class TestDamage:
    @pytest.fixture
    def node(self, broker, connect):
        node = FilledNode(broker, connect)
        wait_until(node.is_all_marked_as_synced, "the sync mark")
        return node

    def serve_the_rest(self, node):
        """Returns how many messages each queue lacks, and what was said about that."""
        before = snapshot(node.broker.data_dir)
        checked = check_data(node.broker.data_dir)
        assert snapshot(node.broker.data_dir) == before

        served = {queue: drain(channel, queue) for channel in [node.start()] for queue in CONTENTS}
        assert f"with {sum(map(len, served.values()))} intact" in checked.stdout, checked
        for queue, numbers in served.items():
            assert numbers == sorted(set(numbers) & set(CONTENTS[queue]))
        old_journal = [node.broker.data_dir / name for name in before if name.startswith("journal")]
        wait_until(lambda: fill(node.channel, "new", range(4))
                   or not any(file.exists() for file in old_journal), "checkpoints")
        node.stop("stop")

        said = "\n".join(complaints(node.broker))
        assert checked.returncode == bool(said), checked
        assert reported_losses(checked.stderr) == reported_losses(said)
        assert check_data(node.broker.data_dir).returncode == 0
        return {queue: len(CONTENTS[queue]) - len(served[queue]) for queue in CONTENTS}, said

    @pytest.mark.timeout(1800)
    def test_damage_to_any_file_is_reported_and_the_rest_is_served(self, node, how, long, tmp_path):
        node.stop(how)
        data_dir, whole = node.broker.data_dir, tmp_path / "whole"
        shutil.copytree(data_dir, whole, ignore=shutil.ignore_patterns("*.sock*", "reserve-*"))
        names = sorted(snapshot(whole))
        cases = [(name, kind) for name in names for kind in DAMAGES if name != "format"]
        rng = random.Random(how)
        for name, kind in cases * 10 if long else rng.sample(cases, 5):
            print(f"{name} is {kind}")
            shutil.rmtree(data_dir)
            shutil.copytree(whole, data_dir)
            DAMAGES[kind](data_dir / name, rng)
            lost, said = self.serve_the_rest(node)
            if name.startswith("journal"):
                assert "journal" in said or not any(lost.values())
            else:
                assert lost == reported_losses(said)
                assert name.startswith("spool") or not any(lost.values())

    @pytest.mark.parametrize("queue, number", [("old", 20), ("new", 1)])
    def test_lost_message_is_counted_for_its_queue(self, node, how, queue, number):
        node.stop(how)
        damage_text(node.broker.data_dir, body(queue, number)[:100])
        lost, said = self.serve_the_rest(node)
        assert lost[queue] == 1 and lost == reported_losses(said)

    def test_loss_of_the_newest_journal_file_is_reported(self, node):
        node.stop("stop")
        max(node.broker.data_dir.glob("journal/*")).unlink()
        _, said = self.serve_the_rest(node)
        assert "are missing" in said

    def test_damaged_format_file_is_written_again(self, node):
        node.stop("stop")
        (node.broker.data_dir / "format").write_text("\x11\n")
        lost, said = self.serve_the_rest(node)
        assert "format is damaged" in said and not any(lost.values())

    def test_catalog_beyond_repair_costs_no_message(self, node, tmp_path):
        node.stop("stop")
        catalog = node.broker.data_dir / "catalog"
        shutil.copytree(catalog, tmp_path / "backup")
        for file in catalog.iterdir():
            file.write_bytes(file.read_bytes()[:10])
        assert check_data(node.broker.data_dir).returncode == 1
        assert node.broker.start_expecting_failure() == 1
        assert "restore their folder, or remove it" in node.broker.log()

        shutil.rmtree(catalog)
        assert "keeping 30 message(s)" in check_data(node.broker.data_dir).stderr
        node.start()
        node.force_checkpoints()
        node.stop("stop")
        shutil.rmtree(catalog)
        shutil.copytree(tmp_path / "backup", catalog)
        assert_holds_all(node.start())

    def test_check_needs_the_directory_of_a_stopped_node(self, node, tmp_path):
        for directory, reason in [(node.broker.data_dir, "another process is using it"),
                                  (tmp_path, "not a node's data directory"),
                                  (tmp_path / "absent", "No such file")]:
            checked = check_data(directory)
            assert checked.returncode == 2 and reason in checked.stderr
        assert not (tmp_path / "absent").exists()
