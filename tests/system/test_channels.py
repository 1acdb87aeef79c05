"""Channel life cycle, pipelining and nowait."""

import pytest

from support import wire
from support.client import Channel, bodies, channel_error, connection_error, no_such

NOT_OPEN = "CHANNEL_ERROR - expected 'channel.open'"


def test_channel_number_is_reusable_and_starts_afresh(connection, channel, queue):
    channel.fill(queue, "a")
    assert channel.take(queue).delivery_tag == 1
    channel.close()
    assert connection.channel(channel.number).take(queue).delivery_tag == 1


def test_many_channels_work_side_by_side(connection, channel, queue):
    for other in [connection.channel() for _ in range(100)] + [connection.channel(2047)]:
        other.publish(queue)
    channel.wait_for_count(queue, 101)


def test_opening_an_open_channel_closes_the_connection(channel):
    with connection_error("channel.open", 504, "CHANNEL_ERROR - second 'channel.open' seen"):
        channel.call("channel.open")


@pytest.mark.parametrize("method", ["queue.declare", "channel.close", "channel.close-ok"])
def test_method_on_an_unopened_channel_closes_the_connection(connection, method):
    with connection_error(method, 504, NOT_OPEN):
        Channel(connection, 5).call(method)


def test_method_on_a_closed_channel_closes_the_connection(channel):
    channel.close()
    with connection_error("basic.qos", 504, NOT_OPEN):
        channel.call("basic.qos")


@pytest.mark.parametrize("method", [
    "channel.open", "queue.declare", "connection.open", "connection.tune-ok", "connection.start-ok",
])
def test_channel_zero_takes_only_close_once_open(connection, method):
    with connection_error(method, 504,
                          "CHANNEL_ERROR - unexpected method in connection state running"):
        connection.control.call(method)


@pytest.mark.parametrize("method", [
    "connection.close", "connection.open", "channel.open-ok", "channel.close-ok", "basic.qos-ok",
])
def test_method_that_has_no_place_on_a_channel_closes_the_connection(channel, method):
    with connection_error(method, 503, "COMMAND_INVALID - unimplemented method"):
        channel.call(method)


def test_channel_error_spares_the_other_channels(connection, channel, queue, name):
    channel.consume(queue)
    with channel_error("queue.declare", 404, no_such("queue", name)):
        connection.channel().inspect(name)
    channel.publish(queue, "a")
    assert bodies(channel.deliveries(1)) == ["a"]


def test_frames_sent_before_close_ok_are_discarded(connection, channel, queue, name):
    with channel_error("queue.declare", 404):
        channel.inspect(name)
    channel.publish(queue, "discarded")
    channel.send("queue.delete", queue=queue)
    channel.ack(99)
    channel.send("channel.close-ok")
    assert connection.channel(channel.number).count(queue) == 0
    assert not channel.inbox


def test_crossing_channel_close_is_answered(connection, channel, name):
    with channel_error("queue.declare", 404):
        channel.inspect(name)
    channel.close()
    channel.send("channel.close-ok")
    connection.channel(channel.number).sync()


def test_flow_on_is_acknowledged(channel):
    assert channel.call("channel.flow", active=True).active


def test_flow_off_is_not_implemented(channel):
    with connection_error("channel.flow", 540, "NOT_IMPLEMENTED - active=false"):
        channel.call("channel.flow", active=False)


def test_access_request_of_older_clients_gets_a_ticket(channel):
    assert channel.call("access.request", realm="/data").ticket == 1


@pytest.mark.parametrize("durable", [False, True])
def test_pipelined_methods_are_answered_in_order(connection, name, durable):
    channel = Channel(connection, 1)
    connection.write(b"".join([
        channel.frame("channel.open"),
        channel.frame("exchange.declare", exchange=name, type="fanout", durable=durable),
        channel.frame("queue.declare", queue=name, durable=durable),
        channel.frame("queue.bind", queue=name, exchange=name),
        channel.publish_frames("", "a", exchange=name),
        channel.frame("basic.get", queue=name),
        channel.frame("basic.ack", delivery_tag=1),
        channel.frame("queue.delete", queue=name),
        channel.frame("exchange.delete", exchange=name),
        channel.frame("channel.close"),
    ]))
    for method in ["channel.open", "exchange.declare", "queue.declare", "queue.bind", "basic.get",
                   "queue.delete", "exchange.delete", "channel.close"]:
        channel.expect(f"{method}-ok")


def test_concurrent_declarations_make_one_queue(connect, name):
    channels = [connect().channel() for _ in range(5)]
    for channel in channels:
        channel.connection.write(channel.frame("queue.declare", queue=name, durable=True)
                                 + channel.publish_frames(name))
    for channel in channels:
        channel.expect("queue.declare-ok")
    channels[0].wait_for_count(name, 5)


@pytest.mark.parametrize("durable", [False, True])
def test_nowait_methods_take_effect_without_replies(channel, unique, durable):
    source, target, queue = unique(), unique(), unique()
    for exchange in (source, target):
        channel.send("exchange.declare", exchange=exchange, type="fanout", durable=durable,
                     nowait=True)
    channel.send("exchange.bind", source=source, destination=target, nowait=True)
    channel.send("queue.declare", queue=queue, durable=durable, nowait=True)
    channel.send("queue.bind", queue=queue, exchange=target, nowait=True)
    channel.publish(queue, "purged")
    channel.send("queue.purge", queue=queue, nowait=True)
    channel.send("basic.consume", queue=queue, consumer_tag="tag", nowait=True)
    channel.publish("", "delivered", exchange=source)
    assert channel.expect("basic.deliver").body == b"delivered"

    channel.send("basic.cancel", consumer_tag="tag", nowait=True)
    channel.send("exchange.unbind", source=source, destination=target, nowait=True)
    channel.send("exchange.delete", exchange=source, if_unused=True, nowait=True)
    channel.send("queue.delete", queue=queue, if_unused=True, nowait=True)
    channel.send("confirm.select", nowait=True)
    channel.publish(queue)
    assert channel.expect("basic.ack").delivery_tag == 1
    with channel_error("queue.declare", 404, no_such("queue", queue)):
        channel.inspect(queue)
    assert not channel.inbox


def test_nowait_method_still_reports_its_failure(channel, name):
    channel.send("queue.purge", queue=name, nowait=True)
    with channel_error("queue.purge", 404, no_such("queue", name)):
        channel.receive()


@pytest.mark.parametrize("close", [
    pytest.param(wire.method_frame(1, "channel.close"), id="channel"),
    pytest.param(wire.method_frame(0, "connection.close"), id="connection"),
])
def test_publishes_followed_at_once_by_close_arrive(connect, channel, queue, close):
    publisher = connect().channel(1)
    publisher.connection.write(publisher.publish_frames(queue) * 500 + close)
    publisher.connection.read_method()
    channel.wait_for_count(queue, 500)


def test_publishes_followed_at_once_by_a_hang_up_arrive(connect, channel, queue):
    publisher = connect().channel()
    publisher.connection.write(publisher.publish_frames(queue) * 50)
    publisher.connection.drop()
    channel.wait_for_count(queue, 50)


def test_error_text_of_255_bytes_is_whole(channel):
    name = "n" * (255 - len(no_such("queue", "")))
    with channel_error("queue.declare", 404, no_such("queue", name)):
        channel.inspect(name)


@pytest.mark.parametrize("length", [220, 255])
def test_longer_error_text_is_cut_to_255_bytes(channel, length):
    name = "n" * length
    with channel_error("queue.declare", 404, no_such("queue", name)[:252] + "..."):
        channel.inspect(name)


@pytest.mark.warren_only(reason="RabbitMQ fails with 541")
@pytest.mark.parametrize("name", ["é" * 127, "a" + "é" * 127], ids=["even", "odd"])
def test_error_text_is_cut_between_characters(channel, name):
    kept = no_such("queue", name).encode()[:252].decode(errors="ignore")
    with channel_error("queue.declare", 404, kept + "..."):
        channel.inspect(name)
