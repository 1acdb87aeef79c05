"""x-deduplication-window: a publish whose id the queue has lately accepted is dropped."""

import pytest

from support.client import PERSISTENT, dead_letters_to, numbered, precondition_failed_naming

pytestmark = pytest.mark.warren_only(reason="RabbitMQ does not deduplicate")


def send(channel, key, ids, **options):
    """Publishes each id as its own body, and insists that all are confirmed."""
    channel = channel.connection.channel()
    channel.call("confirm.select")
    for each in ids:
        channel.publish(key, each, message_id=each, delivery_mode=PERSISTENT, **options)
    channel.wait_for_confirms(1, len(ids))
    channel.close()


def test_duplicate_is_confirmed_and_dropped(connect, channel, declare, queue, queue_type):
    source = declare(queue_type=queue_type, deduplication_window=10, **dead_letters_to(queue))
    send(channel, source, "aabab")
    connect().channel().publish_confirmed(source, ["another body"], message_id="a")
    assert channel.is_routable(source, message_id="a")
    assert channel.drain(source) == ["a", "b"]
    assert channel.count(queue) == 0


def test_id_is_remembered_after_its_message_is_consumed(channel, declare):
    queue = declare(deduplication_window=10)
    send(channel, queue, "a")
    channel.ack(channel.take(queue).delivery_tag)
    send(channel, queue, "ab")
    assert channel.drain(queue) == ["b"]


@pytest.mark.parametrize("window, sent, kept", [
    (1, "aaba", "aba"),
    (2, "abab", "ab"),
    (2, "abca", "abca"),
    pytest.param(2, "abaca", "abca", id="a duplicate does not renew its id"),
    (1_000_000, "abcabc", "abc"),
])
def test_window_holds_the_last_accepted_ids(channel, declare, window, sent, kept):
    queue = declare(deduplication_window=window)
    send(channel, queue, sent)
    assert channel.drain(queue) == list(kept)


def test_window_is_exact_after_sliding_far(channel, declare):
    queue = declare(deduplication_window=1000)
    ids = numbered(3500)
    send(channel, queue, ids + ids[-1000:])
    assert channel.count(queue) == 3500
    send(channel, queue, [ids[-1001]])
    assert channel.count(queue) == 3501


def test_long_ids_are_compared_whole(channel, declare):
    queue = declare(deduplication_window=10)
    ids = ["x" * 254 + last for last in "ab"]
    send(channel, queue, ids * 2)
    assert channel.drain(queue) == ids


def test_messages_without_an_id_all_pass_and_take_no_place(channel, declare):
    queue = declare(deduplication_window=1)
    send(channel, queue, "a")
    channel.publish_confirmed(queue, "xx")
    send(channel, queue, "a")
    assert channel.drain(queue) == list("axx")


def test_each_queue_decides_for_itself(channel, declare, queue, exchange):
    knowing, fresh = (declare(deduplication_window=10) for _ in range(2))
    send(channel, knowing, "a")
    channel.collect(knowing, 1)
    for each in [knowing, fresh, queue]:
        channel.bind(each, exchange)
    send(channel, "", "aa", exchange=exchange)
    assert [channel.count(each) for each in [knowing, fresh, queue]] == [0, 1, 2]


def test_refused_publish_may_be_sent_again(channel, declare):
    queue = declare(deduplication_window=10, max_length=1, overflow="reject-publish")
    send(channel, queue, "aa")
    assert channel.offer(queue, "b", message_id="b") == [False]
    assert channel.drain(queue) == ["a"]
    send(channel, queue, "b")
    assert channel.drain(queue) == ["b"]


def test_duplicate_pushes_nothing_out(channel, declare):
    queue = declare(deduplication_window=10, max_length=2)
    send(channel, queue, "abb")
    assert channel.drain(queue) == ["a", "b"]


def test_rolled_back_publish_is_not_remembered(channel, declare):
    queue = declare(deduplication_window=10)
    channel.call("tx.select")
    for text, ending in [("withdrawn", "tx.rollback"), ("final", "tx.commit")]:
        for _ in range(2):
            channel.publish(queue, text, message_id="a")
        channel.call(ending)
    assert channel.drain(queue) == ["final"]


def test_requeued_and_retried_messages_are_no_duplicates(channel, declare, name):
    pause = declare(message_ttl=1, **dead_letters_to(name))
    channel.declare_durable(name, deduplication_window=10, **dead_letters_to(pause))
    send(channel, name, "a")
    for requeue in [True, False, False]:
        channel.reject(channel.take(name), requeue)
    assert channel.collect(name, 1) == ["a"]


def test_new_queue_of_the_same_name_remembers_nothing(channel, name):
    for _ in range(2):
        send(channel, channel.declare_durable(name, deduplication_window=10), "a")
        assert channel.call("queue.delete", queue=name).message_count == 1


@pytest.mark.parametrize("window", [0, -1, 1_000_001, "10"])
def test_bad_window_is_refused(declare, window):
    with precondition_failed_naming("'x-deduplication-window'"):
        declare(deduplication_window=window)


def test_redeclaration_must_repeat_the_window(channel, declare):
    queue = declare(deduplication_window=10)
    with precondition_failed_naming("inequivalent arg 'x-deduplication-window'"):
        channel.declare_durable(queue, deduplication_window=20)


@pytest.mark.parametrize("checkpointed", [False, True])
def test_window_survives_restarts(node, how, checkpointed):
    channel = node.channel
    send(channel, channel.declare_durable("once", deduplication_window=3), "abcd")
    assert channel.collect("once", 3) == list("abc")
    if checkpointed:
        node.force_checkpoints()
    node.sync_journal()

    node.restart(how)
    channel = node.restart(how)
    send(channel, "once", "dcbab")
    assert channel.drain("once") == list("dab")


def test_id_that_went_straight_to_a_consumer_survives_a_crash(node):
    channel = node.channel
    channel.consume(channel.declare_durable("once", deduplication_window=10), no_ack=True)
    send(channel, "once", "a")
    channel.deliveries(1)

    channel = node.restart("kill")
    channel.drain("once")
    send(channel, "once", "ab")
    assert channel.drain("once") == ["b"]


def test_resending_everything_after_a_crash_leaves_one_copy_of_each(node):
    channel = node.channel
    channel.declare_durable("once", deduplication_window=10_000)
    ids = numbered(2000)
    channel.call("confirm.select")
    for each in ids:
        channel.publish("once", each, message_id=each, delivery_mode=PERSISTENT)
    channel.receive("basic.ack")

    channel = node.restart("kill")
    send(channel, "once", ids)
    assert channel.drain("once") == ids
