"""A dead letter that its target refuses waits in its source, whatever the queue type."""

import pytest

from support.caps import MIB, capped
from support.client import bodies, dead_letters_to, deaths, numbered
from support.waiting import outlast, wait_until

pytestmark = pytest.mark.warren_only(
    reason="RabbitMQ drops a refused dead letter or, at best, retries after minutes")

WAITING_MAX = 100_000
# Long enough for a repeated attempt to show, if the broker were to make one.
QUIET_MS = 200


def declare_full(channel, name):
    """A queue that refuses everything until its one message is taken."""
    channel.declare_durable(name, max_length=1, overflow="reject-publish")
    channel.publish_confirmed(name, ["plug"])
    return name


@pytest.fixture
def full(channel, unique):
    return declare_full(channel, unique())


@pytest.mark.parametrize("reason, cause", [
    ("rejected", {}), ("expired", {"message_ttl": 1}), ("maxlen", {"max_length": 0}),
])
def test_dead_letters_arrive_in_order_once_there_is_room(
    channel, declare, full, queue_type, reason, cause
):
    source = declare(queue_type=queue_type, **cause, **dead_letters_to(full))
    channel.publish_confirmed(source, "abc")
    if reason == "rejected":
        for _ in "abc":
            channel.reject(channel.take(source))
    channel.wait_for_count(source, 0)
    assert channel.get(source) is None

    assert channel.collect(full, 1) == ["plug"]
    for text in [b"a", b"b", b"c"]:
        dead = channel.take(full, no_ack=True)
        assert (dead.body, deaths(dead)) == (text, [(source, reason, 1)])
    assert channel.get(full) is None


def test_waiting_dead_letters_are_outside_the_length_limit(channel, declare, full):
    source = declare(max_length=1, max_length_bytes=1, overflow="reject-publish",
                     **dead_letters_to(full))
    for text in "abc":
        assert channel.offer(source, text) == [True]
        channel.reject(channel.take(source))
    assert channel.offer(source, "de") == [True, False]
    assert channel.drain(source) == ["d"]
    assert channel.collect(full, 4) == ["plug", "a", "b", "c"]


def test_target_with_room_gets_one_copy_however_long_another_refuses(
    channel, declare, full, queue, name, queue_type
):
    channel.declare_exchange(name, "fanout")
    for target in [full, queue]:
        channel.bind(target, name)
    texts = numbered(5)
    channel.publish_confirmed(
        declare(queue_type=queue_type, max_length=0, dead_letter_exchange=name), texts)
    outlast(QUIET_MS)
    assert channel.collect(full, 6) == ["plug", *texts]
    assert channel.collect(queue, 5) == texts
    outlast(QUIET_MS)
    assert [channel.count(full), channel.count(queue)] == [0, 0]


def test_several_sources_wait_for_one_target(channel, declare, full):
    for texts in ["abc", "xyz"]:
        channel.publish_confirmed(declare(max_length=0, **dead_letters_to(full)), texts)
    arrived = channel.collect(full, 7)
    for texts in [list("abc"), list("xyz")]:
        assert [text for text in arrived if text in texts] == texts


def test_large_letters_of_many_sources_wait_on_disk(start_broker, connect):
    broker = start_broker({"queue_memory_limit": "4MiB", "journal.file_size": "4MiB"})
    channel = connect(broker.endpoint).channel()
    full = declare_full(channel, "full")
    letters = [text.ljust(2 * MIB) for text in numbered(40)]
    with capped(broker, 64 * MIB):
        for letter in letters:
            channel.declare_durable(letter.strip(), max_length=0, **dead_letters_to(full))
            channel.publish_confirmed(letter.strip(), [letter])
        outlast(QUIET_MS)
    channel.consume(full, no_ack=True)
    assert sorted(bodies(channel.deliveries(41))) == sorted(["plug", *letters])


def test_deleting_the_source_ends_the_wait(channel, declare, full):
    source = declare(max_length=0, **dead_letters_to(full))
    channel.publish_confirmed(source, "abc")
    assert channel.call("queue.delete", queue=source).message_count == 0
    outlast(QUIET_MS)  # in a cluster, a last attempt may be on its way to another node
    assert channel.collect(full, 1) == ["plug"]
    outlast(QUIET_MS)
    assert channel.count(full) == 0


def test_source_refuses_publishes_while_too_many_wait(channel, declare, full):
    source = declare(max_length=0, **dead_letters_to(full))
    publisher = channel.connection.channel()
    publisher.call("confirm.select")
    thousand = publisher.publish_frames(source, "x") * 1000
    for last in range(1000, WAITING_MAX + 1, 1000):
        publisher.connection.write(thousand)
        publisher.wait_for_confirms(last - 999, last)
    wait_until(lambda: channel.offer(source, "x") == [False], "the source to refuse")
    # That makes the waiting ones unroutable.
    channel.call("queue.delete", queue=full)
    wait_until(lambda: channel.offer(source, "x") == [True], "the source to accept again")


@pytest.mark.parametrize("checkpointed", [False, True])
def test_waiting_dead_letters_survive_a_restart(node, how, queue_type, checkpointed):
    channel = node.channel
    declare_full(channel, "full")
    channel.declare_durable("source", queue_type=queue_type, **dead_letters_to("full"))
    channel.publish_confirmed("source", "abcd")
    for _ in "abc":
        channel.reject(channel.take("source"))
    if checkpointed:
        node.force_checkpoints()
    node.sync_journal()

    channel = node.restart(how)
    assert channel.drain("source") == ["d"]
    assert channel.collect("full", 1) == ["plug"]
    for text in [b"a", b"b", b"c"]:
        dead = channel.take("full", no_ack=True)
        assert (dead.body, deaths(dead)) == (text, [("source", "rejected", 1)])
    assert channel.get("full") is None


def test_crash_while_dead_letters_are_moving_loses_none(node):
    channel = node.channel
    channel.declare_durable("target")
    channel.declare_durable("source", **dead_letters_to("target"))
    texts = numbered(3000)
    channel.publish_confirmed("source", ["holds back the rest"])
    channel.publish_confirmed("source", texts, expiration="1")
    channel.reject(channel.take("source"))
    wait_until(lambda: channel.count("target") > 1, "dead letters to start moving")

    channel = node.restart("kill")
    channel.drain("source")
    channel.consume("target", no_ack=True)
    missing = set(texts)
    while missing:
        missing.discard(channel.receive("basic.deliver").body.decode())
