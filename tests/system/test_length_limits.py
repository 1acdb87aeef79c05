"""x-max-length, x-max-length-bytes and the three ways to overflow."""

import pytest

from support.client import bodies, dead_letters_to, deaths, numbered, precondition_failed

TEXTS = ["aa", "bb", "cc", "dd"]
room_for_two = pytest.mark.parametrize("limits", [
    pytest.param({"max_length": 2}, id="length"),
    pytest.param({"max_length_bytes": 4}, id="bytes"),
    pytest.param({"max_length": 2, "max_length_bytes": 100}, id="length first"),
    pytest.param({"max_length": 100, "max_length_bytes": 5}, id="bytes first"),
])


@room_for_two
def test_drop_head_dead_letters_the_oldest(channel, declare, queue, queue_type, limits):
    source = declare(queue_type=queue_type, **limits, **dead_letters_to(queue))
    channel.publish_confirmed(source, TEXTS, headers={"not counted": "x" * 200})
    assert channel.drain(source) == ["cc", "dd"]
    for text in [b"aa", b"bb"]:
        dead = channel.take(queue)
        assert (dead.body, deaths(dead)) == (text, [(source, "maxlen", 1)])


def test_large_message_pushes_out_several_and_an_oversized_one_everything(
    channel, declare, queue_type
):
    queue = declare(queue_type=queue_type, max_length_bytes=4)
    channel.publish_confirmed(queue, ["a", "b", "c", "d", "eee"])
    assert channel.drain(queue) == ["d", "eee"]
    channel.publish_confirmed(queue, ["a", "too large"])
    assert channel.drain(queue) == []


@room_for_two
def test_unacknowledged_messages_do_not_count(channel, declare, queue_type, limits):
    queue = declare(queue_type=queue_type, **limits)
    channel.call("basic.qos", prefetch_count=2)
    channel.consume(queue)
    channel.publish_confirmed(queue, TEXTS)
    assert bodies(channel.deliveries(2)) == ["aa", "bb"]
    assert channel.drain(queue) == ["cc", "dd"]


def test_requeue_into_a_full_queue_drops_the_head(channel, declare, queue, queue_type):
    source = declare(queue_type=queue_type, max_length=2, **dead_letters_to(queue))
    channel.publish_confirmed(source, "a")
    held = channel.take(source)
    channel.publish_confirmed(source, "bc")
    channel.reject(held, requeue=True)
    assert channel.collect(queue, 1) == ["a"]
    assert channel.drain(source) == ["b", "c"]


def test_length_zero_feeds_only_a_consumer_that_is_ready(channel, declare, queue_type):
    queue = declare(queue_type=queue_type, max_length=0)
    channel.publish_confirmed(queue, "a")
    channel.consume(queue)
    channel.publish_confirmed(queue, "b")
    assert bodies(channel.deliveries(1)) == ["b"]


@room_for_two
@pytest.mark.parametrize("overflow, dead", [
    ("reject-publish", []), ("reject-publish-dlx", ["cc", "dd"]),
])
def test_full_queue_refuses_until_there_is_room(channel, declare, queue, limits, overflow, dead):
    source = declare(overflow=overflow, **limits, **dead_letters_to(queue))
    assert channel.offer(source, TEXTS) == [True, True, False, False]
    assert channel.collect(source, 1) == ["aa"]
    assert channel.offer(source, ["ee"]) == [True]
    assert channel.drain(source) == ["bb", "ee"]
    assert channel.collect(queue, len(dead)) == dead
    assert channel.count(queue) == 0


def test_refused_publish_is_dead_lettered_as_maxlen_even_without_confirms(channel, declare, queue):
    source = declare(overflow="reject-publish-dlx", max_length=0, **dead_letters_to(queue))
    channel.publish(source, "a")
    assert deaths(channel.take(queue)) == [(source, "maxlen", 1)]


def test_smaller_message_still_fits(channel, declare):
    queue = declare(overflow="reject-publish", max_length_bytes=5)
    assert channel.offer(queue, ["aaaa", "bb", "c"]) == [True, False, True]


def test_quorum_queue_keeps_exactly_what_it_confirmed(channel, declare):
    queue = declare(queue_type="quorum", overflow="reject-publish", max_length=2)
    texts = numbered(30)
    accepted = channel.offer(queue, texts)
    # RabbitMQ lets a few more in before the publisher's channel learns of the limit.
    assert accepted[:2] == [True, True] and not accepted[-1]
    assert channel.drain(queue) == [text for text, kept in zip(texts, accepted) if kept]


@pytest.mark.warren_only(reason="RabbitMQ's quorum queues drop the head instead")
def test_quorum_queue_honours_reject_publish_dlx(channel, declare, queue):
    source = declare(queue_type="quorum", overflow="reject-publish-dlx", max_length=0,
                     **dead_letters_to(queue))
    assert not channel.offer(source, "abc")[-1]
    assert "c" not in channel.drain(source)
    assert deaths(channel.take(queue)) == [(source, "maxlen", 1)]


def test_requeue_may_overfill_a_queue_that_refuses(channel, declare):
    queue = declare(overflow="reject-publish", max_length=1)
    channel.publish_confirmed(queue, "a")
    held = channel.take(queue)
    channel.publish_confirmed(queue, "b")
    channel.reject(held, requeue=True)
    channel.wait_for_count(queue, 2)
    assert channel.drain(queue) == ["a", "b"]


@pytest.mark.parametrize("relief", ["purge", "expiry"])
def test_purge_and_expiry_make_room(channel, declare, relief):
    queue = declare(overflow="reject-publish", max_length=1, max_length_bytes=1)
    channel.publish_confirmed(queue, "a", **({"expiration": "1"} if relief == "expiry" else {}))
    if relief == "purge":
        channel.call("queue.purge", queue=queue)
    channel.wait_for_count(queue, 0)
    assert channel.offer(queue, "bc") == [True, False]


def test_one_full_queue_means_a_nack_but_the_others_get_their_copy(
    channel, declare, queue, exchange
):
    for each in [declare(overflow="reject-publish", max_length=0), queue]:
        channel.bind(each, exchange)
    assert channel.offer("", "a", exchange=exchange) == [False]
    assert channel.collect(queue, 1) == ["a"]


def test_pipelined_publishes_are_each_answered_once(channel, declare, queue):
    full = declare(overflow="reject-publish", max_length=0)
    open_ended = declare()
    channel.call("confirm.select")
    for number in range(1, 101):
        channel.publish(full if number % 3 == 0 else open_ended, delivery_mode=2)
    waiting, refused = set(range(1, 101)), set()
    while waiting:
        answer = channel.receive()
        assert answer.delivery_tag in waiting
        covered = {number for number in waiting if number == answer.delivery_tag
                   or answer.multiple and number < answer.delivery_tag}
        waiting -= covered
        if answer.name == "basic.nack":
            refused |= covered
    assert refused == set(range(3, 101, 3))


def test_refusal_fails_a_transaction(channel, declare):
    queue = declare(overflow="reject-publish", max_length=0)
    channel.call("tx.select")
    channel.publish(queue)
    with precondition_failed("tx.commit", "partial tx completion"):
        channel.call("tx.commit")
