"""How a quorum queue differs from a classic one, as far as a client can see."""

import pytest

from support.client import (
    bodies, dead_letters_to, deaths, precondition_failed, x_arguments,
)
from support.waiting import outlast
from support.wire import Field

QUORUM = x_arguments(queue_type="quorum")


@pytest.fixture
def quorum(declare):
    return declare(queue_type="quorum")


def give_back(channel, message, way):
    if way == "reject":
        channel.reject(message, requeue=True)
    elif way == "nack":
        channel.send("basic.nack", delivery_tag=message.delivery_tag, requeue=True)
    elif way == "recover":
        channel.call("basic.recover", requeue=True)
    elif way == "close":
        channel.close()
    else:
        channel.connection.drop()


@pytest.mark.parametrize("flags, complaint", [
    ({}, "non-durable"),
    ({"durable": True, "exclusive": True}, "exclusive-owner"),
    ({"durable": True, "auto_delete": True}, "auto-delete"),
    ({"exclusive": True, "auto_delete": True}, "auto-delete"),
])
def test_quorum_queue_must_be_lasting(channel, name, flags, complaint):
    with precondition_failed("queue.declare",
                             f"invalid property '{complaint}' for queue '{name}' in vhost '/'"):
        channel.declare_queue(name, arguments=QUORUM, **flags)


def test_quorum_queue_needs_a_name(channel):
    with precondition_failed("queue.declare",
                             "Cannot declare a server-named queue for type rabbit_quorum_queue"):
        channel.declare_queue(durable=True, arguments=QUORUM)


def test_redeclaration_ignores_the_arguments_of_the_other_type(channel, declare, quorum):
    channel.declare_durable(quorum, queue_type="quorum", max_priority=5)
    channel.declare_durable(declare(), delivery_limit=5)


def test_redeclaration_without_a_type_means_classic(channel, quorum):
    with precondition_failed("queue.declare", "inequivalent arg 'x-queue-type' for "
                             f"queue '{quorum}' in vhost '/': "
                             "received 'classic' but current is 'quorum'"):
        channel.declare_durable(quorum)


@pytest.mark.parametrize("way", ["reject", "nack", "recover", "close", "drop"])
def test_delivery_count_tells_how_often_a_message_came_back(connect, channel, quorum, way):
    channel.publish_confirmed(quorum, "a", headers={"own": "kept"})
    for count in range(3):
        reader = connect().channel()
        message = reader.take(quorum)
        counted = {"x-delivery-count": Field("l", count)} if count else {}
        assert message.typed_headers == {"own": "kept", **counted}
        assert message.redelivered == (count > 0)
        give_back(reader, message, way)


def test_delivery_count_replaces_the_publishers_own(channel, quorum):
    channel.publish(quorum, headers={"x-delivery-count": 7})
    channel.reject(channel.take(quorum), requeue=True)
    message = channel.take(quorum)
    assert message.headers == {"x-delivery-count": 1}
    assert message.encoded_properties.count(b"x-delivery-count") == 1


def test_classic_queue_neither_counts_nor_limits_deliveries(channel, quorum, queue, exchange):
    for each in [quorum, queue]:
        channel.bind(each, exchange)
    channel.publish_confirmed("", "a", exchange=exchange)
    channel.reject(channel.take(quorum), requeue=True)
    assert channel.take(quorum).headers == {"x-delivery-count": 1}
    for _ in range(25):
        message = channel.take(queue)
        assert message.headers == {}
        channel.reject(message, requeue=True)


@pytest.mark.parametrize("arguments, deliveries", [
    pytest.param({}, 21, id="default"),
    pytest.param({"delivery_limit": 2}, 3, id="two"),
    pytest.param({"delivery_limit": 0}, 1, id="zero"),
])
def test_message_is_dead_lettered_past_the_delivery_limit(
    channel, declare, queue, arguments, deliveries
):
    source = declare(queue_type="quorum", **arguments, **dead_letters_to(queue))
    channel.consume(source)
    channel.publish(source, "poison")
    for _ in range(deliveries):
        channel.reject(channel.receive("basic.deliver"), requeue=True)
    assert deaths(channel.take(queue)) == [(source, "delivery_limit", 1)]
    assert not channel.inbox


def test_message_that_crashes_its_consumers_is_dropped_in_the_end(connect, channel, declare):
    queue = declare(queue_type="quorum", delivery_limit=1)
    channel.publish_confirmed(queue, ["poison"])
    for _ in range(2):
        reader = connect().channel()
        reader.take(queue)
        reader.close()
    channel.publish_confirmed(queue, ["sound"])
    assert channel.drain(queue) == ["sound"]


def test_negative_delivery_limit_means_none(channel, declare):
    queue = declare(queue_type="quorum", delivery_limit=-1)
    channel.consume(queue)
    channel.publish(queue)
    for _ in range(300):
        channel.reject(channel.receive("basic.deliver"), requeue=True)
    assert channel.receive("basic.deliver").headers["x-delivery-count"] == 300


def test_delivery_limit_into_the_same_queue_is_a_cycle(channel, declare):
    queue = declare(queue_type="quorum", delivery_limit=0, dead_letter_exchange="")
    channel.publish(queue)
    channel.reject(channel.take(queue), requeue=True)
    outlast(0)
    assert channel.get(queue) is None


def test_requeued_messages_go_before_fresh_ones(channel, quorum):
    channel.publish_confirmed(quorum, "abc")
    for message in [channel.take(quorum) for _ in "ab"]:
        channel.reject(message, requeue=True)
    channel.wait_for_count(quorum, 3)
    assert channel.drain(quorum) == list("abc")


def test_priority_above_four_overtakes_without_any_argument(channel, quorum):
    channel.publish_confirmed(quorum, "ab", priority=4)
    channel.publish_confirmed(quorum, "XY", priority=5)
    assert channel.drain(quorum) == list("XYab")


def test_transaction_spans_both_queue_types(channel, quorum, queue):
    channel.call("tx.select")
    for each in [quorum, queue]:
        channel.publish(each, "a")
    assert channel.get(quorum) is None
    channel.call("tx.commit")
    assert channel.collect(quorum, 1) == channel.collect(queue, 1) == ["a"]


def test_transient_message_keeps_its_delivery_mode(channel, quorum):
    channel.publish(quorum, delivery_mode=1)
    assert channel.take(quorum).properties == {"delivery_mode": 1}


@pytest.mark.warren_only(reason="RabbitMQ's quorum queues refuse a channel-wide prefetch")
def test_channel_prefetch_applies(channel, quorum):
    channel.publish_confirmed(quorum, "abc")
    channel.call("basic.qos", prefetch_count=1, is_global=True)
    channel.consume(quorum)
    assert bodies(channel.deliveries(1)) == ["a"]
    assert channel.count(quorum) == 2
    channel.call("basic.qos", prefetch_count=3, is_global=True)
    assert bodies(channel.deliveries(2)) == ["b", "c"]
