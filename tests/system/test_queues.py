"""Declaring, purging and deleting queues."""

import re

import pytest

from support.client import channel_error, no_such
from support.wire import Field

BINDING = {"exchange": "amq.direct", "routing_key": "unused"}
METHODS_ON_A_QUEUE = [
    ("queue.bind", BINDING),
    ("queue.unbind", BINDING),
    ("queue.purge", {}),
    ("queue.delete", {}),
    ("basic.get", {}),
    ("basic.consume", {}),
]


def assert_absent(channel, queue):
    with channel_error("queue.declare", 404, no_such("queue", queue)):
        channel.connection.channel().inspect(queue)


def locked(method, queue):
    return channel_error(
        method, 405,
        f"RESOURCE_LOCKED - cannot obtain exclusive access to locked queue '{queue}' in vhost '/'. "
        "It could be originally declared on another connection or the exclusive property value "
        "does not match that of the original declaration.")


def undeletable(queue, why):
    return channel_error("queue.delete", 406,
                         f"PRECONDITION_FAILED - queue '{queue}' in vhost '/' {why}")


@pytest.mark.parametrize("passive", [False, True])
def test_declare_reports_ready_messages_and_consumers(channel, queue, passive):
    channel.fill(queue, "abc")
    channel.call("basic.qos", prefetch_count=1)
    channel.consume(queue)
    channel.deliveries(1)
    assert channel.call("queue.declare", queue=queue, passive=passive).arguments == {
        "queue": queue, "message_count": 2, "consumer_count": 1,
    }


def test_server_named_queues_are_distinct(channel):
    names = {channel.declare_queue(exclusive=True) for _ in range(10)}
    assert len(names) == 10
    assert all(re.fullmatch(r"amq\.gen-[\w-]{22}", name) for name in names)


@pytest.mark.parametrize("suffix", [" with spaces/and.slashes", "é兎", "x" * 238, "/../.."],
                         ids=["punctuation", "unicode", "longest", "dots"])
def test_any_text_can_name_a_durable_queue(channel, name, suffix):
    queue = channel.declare_queue(name + suffix, durable=True)
    assert queue == name + suffix
    channel.fill(queue, "a", delivery_mode=2)
    assert channel.call("queue.delete", queue=queue).message_count == 1


def test_line_breaks_are_dropped_from_queue_names(channel, exchange, name):
    broken = f"{name[:4]}\r\n{name[4:]}"
    assert channel.declare_queue(broken) == name
    assert channel.inspect(broken).queue == name
    channel.bind(broken, exchange)
    channel.publish("", "a", exchange=exchange)
    channel.publish(broken, "routing keys stay as they are")
    assert channel.drain(name) == ["a"]
    channel.call("queue.delete", queue=broken)
    assert_absent(channel, name)


@pytest.mark.parametrize("reserved", ["amq.mine", "a\nmq.mine"])
def test_amq_prefix_is_reserved(channel, reserved):
    with channel_error("queue.declare", 403, "ACCESS_REFUSED - queue name 'amq.mine' "
                                             "contains reserved prefix 'amq.*'"):
        channel.declare_queue(reserved)


def test_server_named_queue_can_be_redeclared_only_passively(channel):
    queue = channel.declare_queue(exclusive=True)
    channel.inspect(queue)
    with channel_error("queue.declare", 403, f"ACCESS_REFUSED - queue name '{queue}' "
                                             "contains reserved prefix 'amq.*'"):
        channel.declare_queue(queue, exclusive=True)


@pytest.mark.parametrize("method, arguments", [
    ("queue.declare", {"passive": True}),
    ("queue.purge", {}),
    ("basic.get", {}),
    ("basic.consume", {}),
])
def test_absent_queue_is_not_found(channel, name, method, arguments):
    with channel_error(method, 404, no_such("queue", name)):
        channel.call(method, queue=name, **arguments)


def test_passive_declare_ignores_everything_but_the_name(channel, queue):
    channel.declare_queue(queue, passive=True, durable=True, exclusive=True, auto_delete=True)


@pytest.mark.parametrize("first, second, argument, difference", [
    ({}, {"durable": True, "auto_delete": True}, "durable",
     "received 'true' but current is 'false'"),
    ({"durable": True}, {}, "durable", "received 'false' but current is 'true'"),
    ({}, {"auto_delete": True}, "auto_delete", "received 'true' but current is 'false'"),
    ({"arguments": {"x-max-length": 1}}, {"arguments": {"x-max-length": 2}}, "x-max-length",
     "received '2' but current is '1'"),
    ({}, {"arguments": {"x-max-length": 1}}, "x-max-length",
     "received the value '1' of type 'signedint' but current is none"),
    ({"arguments": {"x-dead-letter-exchange": "a"}}, {}, "x-dead-letter-exchange",
     "received none but current is the value 'a' of type 'longstr'"),
])
def test_redeclaration_names_its_first_difference(
    channel, name, first, second, argument, difference
):
    channel.declare_queue(name, **first)
    with channel_error("queue.declare", 406, f"PRECONDITION_FAILED - inequivalent arg '{argument}' "
                                             f"for queue '{name}' in vhost '/': {difference}"):
        channel.declare_queue(name, **second)


@pytest.mark.parametrize("first, second", [
    pytest.param({"x-max-length": 1}, {"x-max-length": Field("l", 1)}, id="integer width"),
    pytest.param({"colour": 1, "x-colour": 1}, {"x-colour": 2}, id="unknown arguments"),
    pytest.param({}, {"x-queue-type": "classic"}, id="default type named later"),
    pytest.param({"x-queue-type": "classic"}, {}, id="default type named first"),
])
def test_redeclaration_overlooks_immaterial_differences(channel, name, first, second):
    channel.declare_queue(name, arguments=first)
    channel.declare_queue(name, arguments=second)


def test_arguments_of_older_clients_are_accepted(channel, name):
    channel.declare_queue(name, arguments={
        "x-queue-mode": "lazy", "x-ha-policy": "all", "x-queue-master-locator": "client-local",
    })


def test_empty_name_means_the_queue_last_declared_on_the_channel(connection, channel, queue, name):
    channel.declare_queue(name)
    channel.inspect(queue)
    connection.channel().inspect(name)
    channel.fill(queue, "abc")
    assert channel.take("").body == b"a"
    assert channel.call("queue.purge").message_count == 2
    channel.consume("")
    assert channel.inspect(queue).consumer_count == 1
    channel.call("queue.delete")
    assert_absent(channel, queue)


def test_empty_name_and_key_bind_the_last_queue_by_its_name(channel, exchange, queue):
    channel.bind("", exchange)
    channel.publish(queue, "a", exchange=exchange)
    channel.call("queue.unbind", exchange=exchange)
    channel.publish(queue, "b", exchange=exchange)
    assert channel.drain(queue) == ["a"]


@pytest.mark.parametrize("method, arguments", METHODS_ON_A_QUEUE)
def test_empty_name_needs_an_earlier_declare(channel, method, arguments):
    with channel_error(method, 404, "NOT_FOUND - no previously declared queue"):
        channel.call(method, **arguments)


def test_passive_declare_takes_the_empty_name_literally(channel, queue):
    with channel_error("queue.declare", 404, no_such("queue", "")):
        channel.inspect("")


@pytest.mark.parametrize("method, arguments", [
    ("queue.declare", {"exclusive": True}),
    ("queue.declare", {}),
    ("queue.declare", {"passive": True}),
    *METHODS_ON_A_QUEUE,
])
def test_exclusive_queue_is_locked_to_other_connections(connect, channel, name, method, arguments):
    channel.declare_queue(name, exclusive=True)
    channel.bind(name, **BINDING)
    with locked(method, name):
        connect().channel().call(method, queue=name, **arguments)


@pytest.mark.parametrize("exclusive", [False, True])
def test_exclusivity_cannot_be_changed(channel, name, exclusive):
    channel.declare_queue(name, exclusive=exclusive)
    with locked("queue.declare", name):
        channel.declare_queue(name, exclusive=not exclusive)


def test_exclusive_queue_ignores_durability(channel, name):
    channel.declare_queue(name, exclusive=True, durable=True)
    channel.declare_queue(name, exclusive=True, durable=False)


def test_exclusive_queue_outlives_its_channel_and_takes_anyones_messages(connect, channel, name):
    channel.declare_queue(name, exclusive=True)
    channel.close()
    connect().channel().publish(name, "a")
    assert channel.connection.channel().take(name).body == b"a"


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_exclusive_queue_goes_with_its_connection(connect, channel, name, ending):
    owner = connect()
    owner.channel().declare_queue(name, exclusive=True)
    getattr(owner, ending)()
    channel.wait_until_deleted(name)
    channel.declare_queue(name, exclusive=True)


def test_auto_delete_queue_goes_with_its_last_consumer(channel, name):
    channel.declare_queue(name, auto_delete=True)
    for tag in [channel.consume(name), channel.consume(name)]:
        channel.inspect(name)
        channel.call("basic.cancel", consumer_tag=tag)
    assert_absent(channel, name)


@pytest.mark.parametrize("ending", ["channel closed", "connection dropped"])
def test_auto_delete_queue_goes_when_its_consumer_vanishes(connect, channel, name, ending):
    consumer = connect().channel()
    consumer.consume(consumer.declare_queue(name, auto_delete=True, durable=True))
    if ending == "channel closed":
        consumer.close()
    else:
        consumer.connection.drop()
    channel.wait_until_deleted(name)


@pytest.mark.parametrize("ending", ["cancelled", "channel closed"])
@pytest.mark.parametrize("durable", [False, True])
def test_auto_delete_queue_can_be_declared_again_at_once(channel, name, ending, durable):
    """Celery does so with its reply queue. The late deletion must not take the new one."""
    for _ in range(10):
        consumer = channel.connection.channel()
        consumer.declare_queue(name, auto_delete=True, durable=durable)
        tag = consumer.consume(name, no_ack=True)
        consumer.publish_confirmed(name, "a")
        assert consumer.receive("basic.deliver").body == b"a"
        if ending == "cancelled":
            consumer.call("basic.cancel", consumer_tag=tag)
        else:
            consumer.close()
    assert channel.call("queue.delete", queue=name).message_count == 0


def test_auto_delete_queue_that_never_had_a_consumer_stays(connect, channel, name):
    declarer = connect()
    declaring = declarer.channel()
    declaring.get(declaring.declare_queue(name, auto_delete=True))
    declarer.close()
    channel.inspect(name)


def test_purge_spares_unacknowledged_messages(channel, queue):
    channel.fill(queue, "abc")
    held = channel.take(queue)
    assert channel.call("queue.purge", queue=queue).message_count == 2
    channel.send("basic.reject", delivery_tag=held.delivery_tag, requeue=True)
    channel.wait_for_count(queue, 1)
    channel.publish(queue, "d")
    assert channel.drain(queue) == ["a", "d"]


def test_delete_reports_ready_messages_and_removes_bindings(channel, exchange, queue):
    channel.bind(queue, exchange)
    channel.fill(queue, "abc")
    channel.take(queue)
    assert channel.call("queue.delete", queue=queue).message_count == 2
    channel.declare_queue(queue)
    channel.publish("", "d", exchange=exchange)
    assert channel.drain(queue) == []


def test_deleting_an_absent_queue_succeeds(channel, name):
    assert channel.call("queue.delete", queue=name, if_empty=True).message_count == 0


def test_delete_if_empty_refuses_ready_messages(connection, channel, queue):
    channel.fill(queue, "a")
    with undeletable(queue, "not empty"):
        connection.channel().call("queue.delete", queue=queue, if_empty=True)
    channel.take(queue)
    channel.call("queue.delete", queue=queue, if_empty=True)


def test_delete_if_unused_refuses_consumers(connection, channel, queue):
    tag = channel.consume(queue)
    with undeletable(queue, "in use"):
        connection.channel().call("queue.delete", queue=queue, if_unused=True)
    channel.call("basic.cancel", consumer_tag=tag)
    channel.call("queue.delete", queue=queue, if_unused=True)


def test_messages_of_a_deleted_queue_can_be_settled_and_never_return(channel, queue):
    channel.fill(queue, "ab")
    first, second = channel.take(queue), channel.take(queue)
    channel.call("queue.delete", queue=queue)
    channel.declare_queue(queue)
    channel.ack(first.delivery_tag)
    channel.send("basic.reject", delivery_tag=second.delivery_tag, requeue=True)
    assert channel.drain(queue) == []
