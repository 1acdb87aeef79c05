"""One node's disk is damaged, full, failing or stalled: nothing is lost, and it is repaired."""

import contextlib
import errno
import itertools
import random
import shutil
import signal

from rig import assert_holds, assert_replica_holds, fill
from support import payloads
from support.client import Disconnected
from support.disks import DAMAGES, FaultyDisk, check_data, complaints
from support.power import Disk
from support.traffic import Consumer, Publisher
from support.waiting import outlast, wait_until

CONFIG = {"journal.file_size": "64KiB"}
SIZE = 20_000
BACKLOG = range(30)  # most of it is in segments
FILES = ["journal/*", "spool/*", "ledger/*", "ledger/data.mdb", "member", "last-sync1"]
# Even for an overwrite, as on a copy-on-write file system: or the journal might never need space.
FAULTS = {"full": lambda disk: disk.failing("write", code=errno.ENOSPC),
          "write": lambda disk: disk.failing("write"),
          "sync": lambda disk: disk.failing("sync"),
          "stall": FaultyDisk.stalled}
ROLES = ["leader", "mirror"]
STEPS = range(1, 300)  # a member's first start takes about 130 file operations


def pytest_generate_tests(metafunc):
    """An ordinary run takes a sample."""
    cases = {
        "damage": ([(role, files, kind, how) for role in ROLES for files in FILES
                    for kind in DAMAGES for how in ("stop", "kill")],
                   [("leader", "journal/*", "missing", "kill"),
                    ("mirror", "ledger/data.mdb", "flipped", "stop")]),
        "fault": ([(role, fault) for role in ROLES for fault in FAULTS], [("leader", "sync")]),
        "copied": ([(role, state) for role in ROLES for state in ("stopped", "running")],
                   [("leader", "stopped")]),
        "unreadable": ([(role,) for role in ROLES], [("leader",)]),
        "step": ([(step,) for step in STEPS[::5]], [(201,)]),
        "seed": ([(seed,) for seed in range(10)], [(0,)]),
    }
    for name, (every, sample) in cases.items():
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, every if metafunc.config.getoption("long") else sample,
                                 ids=lambda case: "-".join(map(str, case)))


def end_all(cluster, how):
    cluster.close_clients()
    for node in cluster.nodes:
        node.freeze() if how == "kill" else node.stop()
    for node in cluster.nodes:
        if node.running:
            node.kill()


def in_role(cluster, queue, role):
    replicas = cluster.replicas(queue)
    return replicas.leader if role == "leader" else cluster.others(replicas.leader)[0]


def declare_with_backlog(cluster):
    queue = cluster.declare(cluster.nodes[0])
    channel = cluster.channel(cluster.nodes[0])
    first_files = [min(node.data_dir.glob("journal/*.log*")) for node in cluster.nodes]
    for number in BACKLOG:
        fill(channel, queue, [number], SIZE)

    def is_checkpointed():
        """A file that a checkpoint has let go keeps its name until the journal needs another."""
        if not any(file.exists() for file in first_files):
            return True
        fill(channel, channel.declare_durable("filler"), range(4), SIZE)
        channel.call("queue.delete", queue="filler")

    wait_until(is_checkpointed, "a checkpoint on every node")
    return queue


def assert_is_repaired(cluster, node, queue):
    fill(cluster.channel(node), queue, [len(BACKLOG)])
    cluster.wait_for_replicas(queue)
    assert_replica_holds(cluster, node, queue, [*BACKLOG, len(BACKLOG)])
    end_all(cluster, "stop")
    checked = check_data(node.data_dir)
    assert checked.returncode == 0, checked.stderr


def test_damaged_node_loses_nothing_and_is_repaired(start_cluster, damage):
    role, files, kind, how = damage
    cluster = start_cluster(config=CONFIG)
    queue = declare_with_backlog(cluster)
    damaged = in_role(cluster, queue, role)
    end_all(cluster, how)
    paths = sorted(damaged.data_dir.glob(files))
    assert paths
    for path in paths[-1:] if files == "journal/*" else paths:
        DAMAGES[kind](path, random.Random(1))
    if files == "ledger/*":  # beyond repair, but etcd has it all
        shutil.rmtree(damaged.data_dir / "ledger")

    cluster.start()
    cluster.wait_until_serving()
    if files == "spool/*":
        damaged.wait_for_log("to a damaged or missing file")
    assert_is_repaired(cluster, damaged, queue)


def test_queue_serves_while_one_disk_does_not(make_cluster, long, fault):
    role, kind = fault
    cluster = make_cluster(config=CONFIG)
    disks = {node: FaultyDisk(node) for node in cluster.nodes}
    cluster.start()
    queue = cluster.declare(cluster.nodes[0])
    sick = in_role(cluster, queue, role)
    healthy = cluster.others(sick)
    with Consumer(healthy[0].endpoint, queue) as consumer:
        with Publisher(healthy[1].endpoint, queue, pause_s=0.005) as publisher:
            publisher.wait_for_confirms(10)
            with FAULTS[kind](disks[sick]):
                wait_until(lambda: cluster.replicas(queue, healthy[0]).in_sync == set(healthy),
                           "the others to go on without it")
                publisher.wait_for_confirms(10)
                outlast(30_000 if kind == "stall" and long else 0)
            if kind in ("write", "sync"):
                sick.restart()
            cluster.wait_for_replicas(queue, asked=healthy[0])
        consumer.assert_gets_all_from(publisher)
    assert not publisher.nacked


def test_replica_that_cannot_be_read_loses_nothing_and_is_repaired(make_cluster, unreadable):
    cluster = make_cluster(config=CONFIG)
    disks = {node: FaultyDisk(node) for node in cluster.nodes}
    cluster.start()
    queue = declare_with_backlog(cluster)
    sick = in_role(cluster, queue, *unreadable)
    end_all(cluster, "kill")  # so that nothing is left in memory
    with disks[sick].failing("read", "spool"):
        cluster.start()
        cluster.wait_until_serving()
        channel = cluster.channel(cluster.others(sick)[0])
        channel.consume(queue)
        assert {payloads.number_of(each.body)
                for each in channel.deliveries(len(BACKLOG))} == set(BACKLOG)
        channel.close()
        sick.wait_for_log("to a damaged or missing file")
    assert_is_repaired(cluster, sick, queue)


def test_earlier_copy_of_a_data_directory_is_refilled(start_cluster, tmp_path, copied):
    role, state = copied
    cluster = start_cluster(config=CONFIG)
    queue = cluster.declare(cluster.nodes[0])
    fill(cluster.channel(cluster.nodes[1]), queue, range(10))
    restored = in_role(cluster, queue, role)
    cluster.close_clients()
    restored.stop() if state == "stopped" else restored.freeze()
    shutil.copytree(restored.data_dir, tmp_path / "copy", ignore=shutil.ignore_patterns("*.sock*"))
    cluster.start() if state == "stopped" else restored.thaw()
    cluster.wait_for_replicas(queue)
    fill(cluster.channel(restored), queue, range(10, 20))

    end_all(cluster, "kill")
    restored.wipe()
    shutil.copytree(tmp_path / "copy", restored.data_dir)
    cluster.start()
    cluster.wait_until_serving()
    assert state == "running" or "is an earlier copy" in restored.log()
    fill(cluster.channel(restored), queue, [20])
    cluster.wait_for_replicas(queue)
    assert_replica_holds(cluster, restored, queue, range(21))


def assert_is_undamaged(node):
    """A cut early in its first start leaves a directory that is not yet a node's."""
    checked = check_data(node.data_dir)
    assert checked.returncode == 0 or "not a node's" in checked.stderr, checked.stderr


def test_member_rejoins_after_a_power_cut_at_one_of_its_steps(make_cluster, step):
    """It dies in its first start, or else as the leader of one queue and a mirror of another."""
    cluster = make_cluster(config=CONFIG)
    victim, survivor, _ = cluster.nodes
    disk = Disk()
    trace = disk.install(victim, last_step=step[0])
    cluster.start(cluster.others(victim))
    victim.launch()
    wait_until(lambda: not victim.running or victim.ready_marker in victim.log(), "its start")
    queues = ["led", "mirrored"]
    with contextlib.suppress(ConnectionError, Disconnected):
        cluster.declare(victim, "led")
    channel = cluster.channel(survivor)
    for queue in queues:
        channel.declare_durable(queue)
    for last in itertools.count():
        for queue in queues:
            fill(channel, queue, [last], SIZE)
        if not victim.running:
            break
    assert victim.wait_for_exit() == -signal.SIGKILL

    assert sum(1 for _ in disk.follow(trace)) == step[0]
    disk.after_power_cut(random.Random(*step)).install(victim, traces=False)
    assert_is_undamaged(victim)
    cluster.start()
    cluster.wait_until_serving()
    for queue in queues:
        cluster.wait_for_replicas(queue)
        assert_replica_holds(cluster, victim, queue, range(last + 1))
    assert not [line for line in complaints(victim) if "[error]" in line]


def test_every_node_loses_power_at_once(make_cluster, long, seed):
    """With --long, one node's files are also checked after a cut at each of its steps."""
    rng = random.Random(*seed)
    cluster = make_cluster(config=CONFIG)
    disks = {node: Disk() for node in cluster.nodes}
    traces = {node: disk.install(node) for node, disk in disks.items()}
    cluster.start()
    channel = cluster.channel(cluster.nodes[0])
    counts = {}
    for node in cluster.nodes:
        queue = cluster.declare(node)
        counts[queue] = rng.randint(1, 20)
        fill(channel, queue, range(counts[queue]), SIZE)
    end_all(cluster, "kill")

    steps = 0
    for node, disk in disks.items():
        for _ in disk.follow(traces[node]):
            if long and node is cluster.nodes[0]:
                disk.after_power_cut(rng).install(node)
                assert_is_undamaged(node)
                steps += 1
        disk.after_power_cut(rng).install(node, traces=False)
    print(f"checked {steps} power cuts of a member")
    cluster.start()
    cluster.wait_until_serving()
    for queue, count in counts.items():
        assert_holds(cluster.channel(cluster.nodes[2]), queue, range(count))
    assert not [line for node in cluster.nodes for line in complaints(node) if "[error]" in line]
