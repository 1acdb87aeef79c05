"""Which queue arguments are accepted, which are refused, and which a redeclaration must repeat."""

import pytest

from support.client import (
    channel_error, no_such, precondition_failed, precondition_failed_naming, x_arguments,
)
from support.wire import Field

TEN_YEARS_MS = 315_360_000_000
NOT_AN_INTEGER = '"expected integer, got longstr"'
NOT_A_STRING = "{unacceptable_type,signedint}"

# The queue type, the argument, a bad value, and the complaint.
BAD_VALUES = [
    ("classic", "x-message-ttl", -1, "{value_negative,-1}"),
    ("quorum", "x-message-ttl", TEN_YEARS_MS + 1, "{value_too_large,315360000001}"),
    ("classic", "x-message-ttl", "5", NOT_AN_INTEGER),
    ("classic", "x-message-ttl", 1.5, '"expected integer, got double"'),
    ("classic", "x-message-ttl", True, '"expected integer, got bool"'),
    ("classic", "x-message-ttl", None, '"expected integer, got void"'),
    ("classic", "x-expires", 0, "{value_zero,0}"),
    ("quorum", "x-expires", -1, "{value_negative,-1}"),
    ("classic", "x-expires", TEN_YEARS_MS + 1, "{value_too_large,315360000001}"),
    ("classic", "x-max-length", -1, "{value_negative,-1}"),
    ("quorum", "x-max-length", "5", NOT_AN_INTEGER),
    ("quorum", "x-max-length-bytes", -1, "{value_negative,-1}"),
    ("classic", "x-max-length-bytes", "5", NOT_AN_INTEGER),
    ("classic", "x-overflow", "explode", "invalid_overflow"),
    ("quorum", "x-overflow", 1, NOT_A_STRING),
    ("classic", "x-dead-letter-routing-key", "key", "routing_key_but_no_dlx_defined"),
    ("classic", "x-dead-letter-routing-key", 1, NOT_A_STRING),
    ("quorum", "x-dead-letter-strategy", "twice", "invalid_dlx_strategy"),
    ("classic", "x-max-priority", 256, "{max_value_exceeded,256}"),
    ("classic", "x-max-priority", -1, "{value_negative,-1}"),
    ("classic", "x-max-priority", "5", NOT_AN_INTEGER),
    ("classic", "x-single-active-consumer", "true", "{unacceptable_type,longstr}"),
    ("classic", "x-queue-mode", "idle", "\"unsupported queue mode 'idle'\""),
    ("classic", "x-queue-version", 3, "\"unsupported queue version '3'\""),
    ("classic", "x-queue-leader-locator", "nearest", "invalid_queue_locator_arg"),
    ("quorum", "x-quorum-initial-group-size", 0, "{value_zero,0}"),
    ("classic", "x-queue-type", "heap", "\"unsupported queue type 'heap'\""),
    ("classic", "x-queue-type", 1, NOT_A_STRING),
]

OLD_ARGUMENTS = {
    "classic": x_arguments(queue_mode="lazy", queue_version=1, ha_policy="all",
                           queue_master_locator="client-local"),
    "quorum": x_arguments(max_in_memory_length=10, max_in_memory_bytes=1000, ha_policy="all"),
}


def declare_as(channel, name, queue_type, arguments):
    return channel.declare_queue(name, durable=True,
                                 arguments={"x-queue-type": queue_type, **arguments})


def assert_works(channel, queue):
    channel.publish_confirmed(queue, "ab")
    assert channel.drain(queue) == ["a", "b"]


@pytest.mark.parametrize("queue_type, argument, value, complaint", BAD_VALUES)
def test_bad_value_is_refused_and_creates_nothing(
    connection, name, queue_type, argument, value, complaint
):
    with precondition_failed("queue.declare", f"invalid arg '{argument}' for queue '{name}' "
                                              f"in vhost '/': {complaint}"):
        declare_as(connection.channel(), name, queue_type, {argument: value})
    with channel_error("queue.declare", 404, no_such("queue", name)):
        connection.channel().inspect(name)


def test_dead_letter_exchange_must_be_a_string(channel, name):
    with precondition_failed("queue.declare", "invalid type 'signedint' for arg "
                             f"'x-dead-letter-exchange' in queue '{name}' in vhost '/'"):
        channel.declare_durable(name, dead_letter_exchange=1)


@pytest.mark.warren_only(reason="RabbitMQ accepts these and misbehaves later")
@pytest.mark.parametrize("argument", ["x-delivery-limit", "x-consumer-timeout"])
def test_limits_that_rabbitmq_leaves_unchecked_must_be_integers(channel, name, argument):
    with precondition_failed_naming(f"'{argument}'"):
        declare_as(channel, name, "quorum", {argument: "5"})


@pytest.mark.parametrize("queue_type, argument, value", [
    ("quorum", "x-max-priority", 5),
    ("classic", "x-delivery-limit", 5),
    ("classic", "x-dead-letter-strategy", "at-least-once"),
    ("classic", "x-max-age", "1D"),
    ("quorum", "x-max-age", "1D"),
])
def test_argument_of_another_queue_type_is_refused(channel, name, queue_type, argument, value):
    with precondition_failed("queue.declare", f"invalid arg '{argument}' for queue '{name}' in "
                                              f"vhost '/' of queue type rabbit_{queue_type}_queue"):
        declare_as(channel, name, queue_type, {argument: value})


def test_largest_values_are_accepted(channel, declare, queue_type):
    assert_works(channel, declare(queue_type=queue_type, message_ttl=TEN_YEARS_MS,
                                  expires=TEN_YEARS_MS, max_length=2**40, max_length_bytes=2**40))


@pytest.mark.parametrize("tag", "bBsuIil")
def test_any_integer_type_will_do(channel, declare, tag):
    queue = declare(max_length=Field(tag, 1))
    channel.declare_durable(queue, max_length=1)
    channel.publish_confirmed(queue, "ab")
    assert channel.drain(queue) == ["b"]


def test_passive_declare_ignores_arguments(channel, queue):
    channel.declare_queue(queue, passive=True, arguments={"x-max-length": "many"})


@pytest.mark.parametrize("queue_type, argument, value, other", [
    ("classic", "x-message-ttl", 60_000, 60_000 + 2**32),
    ("classic", "x-expires", 60_000, 70_000),
    ("quorum", "x-max-length", 1, 2),
    ("classic", "x-max-length-bytes", 1, 2),
    ("classic", "x-overflow", "drop-head", "reject-publish"),
    ("classic", "x-dead-letter-routing-key", "a", "b"),
    ("classic", "x-max-priority", 1, 2),
    ("classic", "x-single-active-consumer", True, False),
    ("classic", "x-queue-mode", "lazy", "default"),
    ("classic", "x-queue-type", "classic", "quorum"),
    ("quorum", "x-delivery-limit", 1, 2),
    ("quorum", "x-dead-letter-strategy", "at-most-once", "at-least-once"),
])
def test_redeclaration_must_repeat(connection, name, queue_type, argument, value, other):
    def declare(given):
        declare_as(connection.channel(), name, queue_type,
                   {"x-dead-letter-exchange": "", argument: given})

    declare(value)
    with precondition_failed("queue.declare", f"inequivalent arg '{argument}' for queue '{name}' "
                             f"in vhost '/': received '{str(other).lower()}' "
                             f"but current is '{str(value).lower()}'"):
        declare(other)
    declare(value)


def test_redeclaration_may_omit_what_is_not_compared(channel, declare):
    channel.declare_durable(declare(consumer_timeout=60_000, ha_policy="all", unheard_of=1))


def test_old_arguments_are_accepted(channel, name, queue_type):
    for _ in range(2):
        declare_as(channel, name, queue_type, OLD_ARGUMENTS[queue_type])
    assert_works(channel, name)
    channel.consume(name, arguments={"x-cancel-on-ha-failover": True})


@pytest.mark.warren_only(reason="RabbitMQ ties each old argument to one queue type")
def test_old_arguments_are_accepted_on_either_type(channel, name, queue_type):
    declare_as(channel, name, queue_type, {**OLD_ARGUMENTS["classic"], **OLD_ARGUMENTS["quorum"]})
    assert_works(channel, name)


def test_anonymous_queue_of_spring_amqp_is_accepted(channel, name):
    assert_works(channel, channel.declare_queue(
        name, exclusive=True, auto_delete=True,
        arguments={"x-queue-master-locator": "client-local"}))


@pytest.mark.warren_only(reason="RabbitMQ has streams")
def test_stream_is_refused_in_plain_words(declare):
    with precondition_failed_naming("streams are not supported"):
        declare(queue_type="stream", max_age="1D")


def test_stream_offset_is_refused_on_a_queue(channel, queue):
    with precondition_failed("basic.consume", f"invalid arg 'x-stream-offset' for queue '{queue}' "
                                              "in vhost '/' of queue type rabbit_classic_queue"):
        channel.consume(queue, arguments={"x-stream-offset": "first"})
