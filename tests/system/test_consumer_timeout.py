"""A delivery that stays unacknowledged for too long costs its channel."""

import pytest

from support.client import channel_error
from support.waiting import Stopwatch

TIMEOUT_MS = 200


def timed_out(channel, timeout_ms):
    return channel_error(None, 406, (
        f"PRECONDITION_FAILED - delivery acknowledgement on channel {channel.number} timed out. "
        f"Timeout value used: {timeout_ms} ms. This timeout value can be configured, "
        "see consumers doc guide to learn more"))


def hold_until_timed_out(channel, queue, timeout_ms, reader="consume"):
    channel.publish_confirmed(queue, "a")
    stopwatch = Stopwatch()
    with timed_out(channel, timeout_ms):
        if reader == "get":
            channel.take(queue)
        else:
            channel.consume(queue)
        channel.receive("channel.close")
    stopwatch.assert_reached(timeout_ms)
    channel.send("channel.close-ok")


@pytest.mark.parametrize("queue_type, reader", [("classic", "get"), ("quorum", "consume")])
def test_overdue_delivery_closes_the_channel_and_is_requeued(
    connection, channel, declare, queue_type, reader
):
    queue = declare(queue_type=queue_type, consumer_timeout=TIMEOUT_MS)
    hold_until_timed_out(connection.channel(), queue, TIMEOUT_MS, reader)
    assert channel.take(queue).redelivered


def test_channels_that_owe_nothing_overdue_are_spared(connection, channel, declare, queue):
    prompt, carefree = (declare(consumer_timeout=1000) for _ in range(2))
    channel.consume(prompt)
    channel.publish(prompt)
    channel.ack(channel.receive("basic.deliver").delivery_tag)
    channel.consume(carefree, no_ack=True)
    channel.consume(queue)
    for each in [carefree, queue]:
        channel.publish(each)
    channel.deliveries(2)
    hold_until_timed_out(connection.channel(), declare(consumer_timeout=1100), 1100)
    channel.sync()


def test_setting_applies_where_the_queue_names_no_timeout(start_broker, connect):
    connection = connect(start_broker({"consumer_timeout": TIMEOUT_MS}).endpoint)
    patient, hasty = connection.channel(), connection.channel()
    patient.publish_confirmed(patient.declare_durable("patient", consumer_timeout=600_000), "a")
    patient.take("patient")
    hold_until_timed_out(hasty, hasty.declare_durable("plain"), TIMEOUT_MS)
    patient.sync()
