"""The power fails between any two file operations of a real node, and again while it recovers.

One node does seeded work while its file operations are traced. For a step of that trace, another is
started on what a power cut may have left, and must keep every promise made before that step. An
ordinary run tries a few steps, and --long every one.
"""

import fcntl
import os
import random
import re

import pytest

from power_workload import DEAD, Workload
from support import payloads
from support.api import Api
from support.client import Connection
from support.disks import complaints, snapshot
from support.node import is_sanitized
from support.power import Disk
from support.waiting import wait_until

pytestmark = [pytest.mark.warren_only(reason="the files are warren's"), pytest.mark.timeout(1800)]

CONFIG = {"journal.file_size": "64KiB", "queue_memory_limit": "1MiB"}
LONG_SEEDS = range(1, 13)
KNOWN_FILE = re.compile(r"format|last-sync1|reserve-\d|catalog/(data\.mdb|recent1|spare1)"
                        r"|journal/[-0-9a-f]+\.log1")
MOST_JOURNAL_BYTES = 2 << 20


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", LONG_SEEDS if metafunc.config.getoption("long") else [1])


class Audit:
    """Of a node that has started on what was left at this time."""

    def __init__(self, broker, workload, time):
        self.broker, self.workload, self.time = broker, workload, time

    def run(self):
        with Api(self.broker.management_url) as api:
            definitions = api.get("definitions")
        queues = {queue["name"] for queue in definitions["queues"]}
        assert [user["name"] for user in definitions["users"]] == ["guest"]
        if queues or not self.workload.reset.may_count(self.time):
            assert not self.workload.reset.must_count(self.time), "the reset is undone"
            self.check_definitions({
                *(("queue", name) for name in queues),
                *(("binding", binding["destination"]) for binding in definitions["bindings"])})
            with Connection(self.broker.endpoint) as connection:
                self.check_messages(connection.handshake().channel(), queues)
                connection.close()
        self.check_files()
        assert not complaints(self.broker), "S2: a power cut is no damage"

    def check_definitions(self, found):
        for definition in found | set(self.workload.definitions):
            things = self.workload.definitions[definition]
            if definition in found:
                assert any(t.may_exist(self.time) for t in things), f"{definition} is back"
            else:
                assert not any(t.must_exist(self.time) for t in things), f"{definition} is lost"

    def drain(self, channel, queue):
        count = channel.count(queue)
        channel.call("basic.qos", prefetch_count=max(count, 1))
        tag = channel.consume(queue)
        deliveries = channel.deliveries(count)
        channel.call("basic.cancel", consumer_tag=tag)
        numbers = [payloads.number_of(delivery.body) for delivery in deliveries]
        for number, delivery in zip(numbers, deliveries):
            thing = self.workload.messages[queue].get(number)
            assert thing and thing.may_exist(self.time), f"S4, S6: {number} is in {queue}"
            assert delivery.redelivered or thing.delivered > self.time, f"S4: {number} is unmarked"
        if deliveries:
            channel.ack(deliveries[-1].delivery_tag, multiple=True)
        return numbers

    def check_messages(self, channel, queues):
        owed = set()
        for queue, things in self.workload.messages.items():
            numbers = self.drain(channel, queue) if queue in queues - {DEAD} else []
            assert numbers == sorted(set(numbers)), f"{queue} is out of order"
            for number in things.keys() - numbers:
                assert not things[number].must_exist(self.time), f"S1: {queue} has lost {number}"
                if things[number].is_rejected and things[number].added.must_count(self.time):
                    owed.add(number)

        # Dead letters that were on their way leave their files only once they have arrived.
        def has_drained():
            if DEAD in queues:
                owed.difference_update(self.drain(channel.connection.channel(), DEAD))
            return not owed and not any((self.broker.data_dir / "spool").iterdir())

        try:
            wait_until(has_drained, "the dead letters")
        except TimeoutError:
            assert not owed, f"S5: dead letters {owed} are lost"
            raise AssertionError("S3: the segments of empty queues stay") from None

    def check_files(self):
        descriptor = os.open(self.broker.data_dir, os.O_RDONLY)
        with pytest.raises(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # S7
        os.close(descriptor)
        self.broker.kill()
        sizes = {str(path.relative_to(self.broker.data_dir)): path.stat().st_size
                 for path in self.broker.data_dir.rglob("*") if path.is_file()}
        strays = [name for name in sizes
                  if not KNOWN_FILE.fullmatch(name) and not name.startswith("spool/")]
        assert not strays, "S3, S7: files without a purpose or a version"
        assert sum(sizes[name] for name in sizes if name.startswith("journal")) < MOST_JOURNAL_BYTES
        assert (self.broker.data_dir / "format").read_text() == "1\n"


class PowerCuts:
    def __init__(self, broker, workload, rng, recovery_share):
        self.broker, self.workload, self.rng = broker, workload, rng
        self.recovery_share = recovery_share
        self.count = self.count_in_recovery = 0

    def cut(self, disk, time, in_recovery=False):
        left = disk.after_power_cut(self.rng)
        cuts_again = self.rng.random() < self.recovery_share / (20 if in_recovery else 1)
        trace = left.install(self.broker, traces=cuts_again)
        self.broker.start()
        recovered = trace.stat().st_size
        Audit(self.broker, self.workload, time).run()
        self.count += 1
        self.count_in_recovery += in_recovery
        for position in left.follow(trace):
            if position <= recovered and self.rng.random() < 0.25:
                self.cut(left, time, in_recovery=True)


def test_every_promise_outlives_a_power_cut_at_any_step(make_broker, long, seed):
    rng = random.Random(seed)
    workload = Workload(make_broker(CONFIG), rng)
    cuts = PowerCuts(make_broker(CONFIG), workload, random.Random(seed), recovery_share=0.05)
    disk = Disk()
    for ending in ["kill", "stop", "kill", "reset"] if long else ["kill", "stop"]:
        trace = disk.install(workload.broker)
        actions = workload.choose_actions(40 if long else 25)
        workload.live(trace, [a for a in actions if long or a != "leave_stragglers"], ending)
        for position in disk.follow(trace):
            if long or cuts.rng.random() < (0.015 if is_sanitized() else 0.06):
                cuts.cut(disk, workload.earlier_lives + position)
        workload.earlier_lives = workload.now
        if ending != "kill":
            written = {name: data.rstrip(b"\0")
                       for name, data in snapshot(workload.broker.data_dir).items()}
            assert disk.contents() == written, "the trace has missed a file operation"
            cuts.cut(disk, workload.now)
    print(f"seed {seed}: {cuts.count} power cuts, {cuts.count_in_recovery} of them in recovery")
