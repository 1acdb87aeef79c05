"""py-amqp, the transport under Celery and oslo.messaging, unchanged."""

import datetime
import decimal

import amqp
import pytest

from support.waiting import PATIENCE_S


def open_connection(endpoint, **options):
    return amqp.Connection(**{
        "host": f"{endpoint.host}:{endpoint.port}", "userid": endpoint.user,
        "password": endpoint.password, "virtual_host": endpoint.vhost, **options,
    })


@pytest.fixture
def connection(endpoint):
    with open_connection(endpoint) as connection:
        yield connection


@pytest.fixture
def queue(channel, unique):
    return channel.queue_declare(unique(), durable=True, auto_delete=False).queue


def run_until(connection, condition):
    while not condition():
        connection.drain_events(timeout=PATIENCE_S)


@pytest.mark.parametrize("mechanism", ["PLAIN", "AMQPLAIN"])
def test_login_succeeds_and_fails_with_either_mechanism(endpoint, mechanism):
    with open_connection(endpoint, login_method=mechanism) as connection:
        connection.channel().close()
    with pytest.raises(amqp.AccessRefused):
        open_connection(endpoint, login_method=mechanism, password="wrong").connect()


def test_worker_raises_the_prefetch_of_its_running_consumer(connection, channel, queue):
    tasks = [f"task {number}" for number in range(5)]
    for task in tasks:
        channel.basic_publish_confirm(amqp.Message(task, delivery_mode=2), routing_key=queue)
    received = []
    channel.basic_qos(0, 2, True)
    tag = channel.basic_consume(queue, callback=received.append)
    run_until(connection, lambda: len(received) == 2)
    assert channel.queue_declare(queue, passive=True).message_count == 3
    channel.basic_qos(0, 5, True)
    run_until(connection, lambda: len(received) == 5)
    assert [message.body for message in received] == tasks
    channel.basic_ack(received[-1].delivery_tag, multiple=True)
    channel.basic_cancel(tag)
    assert channel.queue_delete(queue, if_empty=True) == 0


def test_broadcast_reaches_each_transient_control_queue(channel, name):
    channel.exchange_declare(name, "fanout")
    queues = [channel.queue_declare(f"{name}.{worker}").queue for worker in range(3)]
    for queue in queues:
        channel.queue_bind(queue, name)
    channel.basic_publish(amqp.Message("ping"), name)
    assert [channel.basic_get(queue, no_ack=True).body for queue in queues] == ["ping"] * 3


def test_properties_headers_and_a_large_body_round_trip(channel, queue):
    properties = {
        "content_type": "application/data", "content_encoding": "binary", "delivery_mode": 2,
        "priority": 0, "correlation_id": "c", "reply_to": "r", "timestamp": 1700000000,
        "application_headers": {
            "text": "é", "int": -5, "long": 2**40, "float": 2.5, "flag": False, "none": None,
            "decimal": decimal.Decimal("3.14"), "time": datetime.datetime(2024, 2, 29),
            "timelimit": [None, 30], "table": {"nested": {}},
        },
    }
    large = bytes(range(256)) * 4096
    channel.basic_publish(amqp.Message(large, **properties), routing_key=queue)
    message = channel.basic_get(queue, no_ack=True)
    assert message.properties == properties
    assert message.body == large


def test_headers_exchange_routes(channel, queue, name):
    channel.exchange_declare(name, "headers")
    channel.queue_bind(queue, name, arguments={"x-match": "any", "format": "pdf", "size": 1})
    for kind in ["zip", "pdf"]:
        channel.basic_publish(amqp.Message(kind, application_headers={"format": kind}), name)
    assert channel.basic_get(queue).body == "pdf"
    assert channel.basic_get(queue) is None


def test_durability_mismatch_can_be_recognised_and_the_channel_revives(channel, queue):
    with pytest.raises(amqp.PreconditionFailed,
                       match="PRECONDITION_FAILED - inequivalent arg 'durable'"):
        channel.queue_declare(queue, durable=False, auto_delete=False)
    assert channel.queue_declare(queue, passive=True).queue == queue


def test_name_clash_on_an_exclusive_queue_is_resource_locked(endpoint, channel, name):
    channel.queue_declare(name, exclusive=True)
    with open_connection(endpoint) as other, pytest.raises(amqp.ResourceLocked):
        other.channel().queue_declare(name, exclusive=True)


def test_mandatory_reply_to_a_vanished_queue_is_returned(channel, name):
    returned = []
    channel.events["basic_return"].add(lambda error, *_: returned.append(error.reply_code))
    channel.basic_publish_confirm(amqp.Message("reply"), routing_key=name, mandatory=True)
    assert returned == [312]


def test_rejected_message_is_redelivered_once_committed(connection, channel, queue):
    received = []
    channel.basic_consume(queue, callback=received.append)
    channel.tx_select()
    channel.basic_publish(amqp.Message("again"), routing_key=queue)
    channel.tx_commit()
    run_until(connection, lambda: received)
    channel.basic_reject(received[0].delivery_tag, requeue=True)
    channel.tx_commit()
    run_until(connection, lambda: len(received) == 2)
    assert [message.delivery_info["redelivered"] for message in received] == [False, True]


def test_consumer_hears_of_its_queues_deletion(connection, channel, queue):
    cancelled = []
    tag = channel.basic_consume(queue, on_cancel=cancelled.append)
    connection.channel().queue_delete(queue)
    run_until(connection, lambda: cancelled)
    assert cancelled == [tag]
