"""pika, unchanged."""

import datetime
import decimal
import itertools
from dataclasses import replace

import pika
import pika.exceptions
import pytest

from support.waiting import PATIENCE_S, wait_until


@pytest.fixture
def connection(endpoint):
    with pika.BlockingConnection(pika.URLParameters(endpoint.url)) as connection:
        yield connection


@pytest.fixture
def queue(channel, unique):
    return channel.queue_declare(unique(), durable=True).method.queue


def receive(channel, queue, count, **options):
    """The next deliveries as (method, properties, body)."""
    stream = channel.consume(queue, inactivity_timeout=PATIENCE_S, **options)
    return list(itertools.islice(stream, count))


def run_until(connection, condition):
    wait_until(lambda: connection.process_data_events(0) or condition(), "pika's callbacks")


def test_work_queue_with_confirms_prefetch_and_acks(channel, queue):
    jobs = [f"job {number}".encode() for number in range(50)]
    channel.confirm_delivery()
    for job in jobs:
        channel.basic_publish("", queue, job, pika.BasicProperties(delivery_mode=2))
    channel.basic_qos(prefetch_count=5)
    for job in jobs:
        [(method, _, body)] = receive(channel, queue, 1)
        assert body == job
        channel.basic_ack(method.delivery_tag)
    channel.cancel()
    assert channel.queue_delete(queue, if_empty=True, if_unused=True).method.message_count == 0


def test_properties_headers_and_a_large_body_round_trip(channel, queue, endpoint):
    sent = pika.BasicProperties(
        content_type="text/plain", content_encoding="utf-8", delivery_mode=2, priority=3,
        correlation_id="c", reply_to="r", expiration="600000", message_id="m", timestamp=1700000000,
        type="t", user_id=endpoint.user, app_id="a",
        headers={
            "text": "é", "bytes": b"\xff", "int": -5, "long": 2**40, "flag": True, "none": None,
            "decimal": decimal.Decimal("3.14"), "time": datetime.datetime(2024, 2, 29),
            "list": [1, "two"], "table": {"nested": {}},
        })
    large = bytes(range(256)) * 4096
    channel.basic_publish("", queue, large, sent)
    [(_, properties, body)] = receive(channel, queue, 1, auto_ack=True)
    assert vars(properties) == vars(sent)
    assert body == large


def test_topic_exchange_behind_a_fanout(channel, queue, unique):
    front, back = unique(), unique()
    channel.exchange_declare(front, "fanout")
    channel.exchange_declare(back, "topic", internal=True)
    channel.exchange_bind(destination=back, source=front)
    channel.queue_bind(queue, back, "*.error")
    for key in ["disk.info", "disk.error", "net.error"]:
        channel.basic_publish(front, key, b"")
    keys = [method.routing_key for method, _, _ in receive(channel, queue, 2)]
    assert keys == ["disk.error", "net.error"]


def test_request_and_reply_through_a_server_named_queue(connection, channel, queue):
    def serve(server, method, request, body):
        reply = pika.BasicProperties(correlation_id=request.correlation_id)
        server.basic_publish("", request.reply_to, body.upper(), reply)
        server.basic_ack(method.delivery_tag)

    replies = []
    connection.channel().basic_consume(queue, serve)
    inbox = channel.queue_declare("", exclusive=True).method.queue
    channel.basic_consume(inbox, lambda _c, _m, p, body: replies.append((p.correlation_id, body)))
    channel.basic_publish("", queue, b"ping",
                          pika.BasicProperties(reply_to=inbox, correlation_id="7"))
    run_until(connection, lambda: replies)
    assert replies == [("7", b"PING")]


def test_unroutable_mandatory_publish_raises(channel, name):
    channel.confirm_delivery()
    with pytest.raises(pika.exceptions.UnroutableError):
        channel.basic_publish("", name, b"lost", mandatory=True)


def test_nacked_message_is_redelivered(channel, queue):
    channel.basic_publish("", queue, b"again")
    [(first, _, _)] = receive(channel, queue, 1)
    channel.basic_nack(first.delivery_tag)
    [(second, _, body)] = receive(channel, queue, 1)
    assert (first.redelivered, second.redelivered, body) == (False, True, b"again")


def test_transaction_rolls_back_and_commits(channel, queue):
    channel.tx_select()
    channel.basic_publish("", queue, b"dropped")
    channel.tx_rollback()
    channel.basic_publish("", queue, b"kept")
    channel.tx_commit()
    assert [channel.basic_get(queue)[2] for _ in range(2)] == [b"kept", None]


def test_consumer_hears_of_its_queues_deletion(connection, channel, queue):
    cancelled = []
    channel.add_on_cancel_callback(lambda frame: cancelled.append(frame.method.consumer_tag))
    tag = channel.basic_consume(queue, lambda *delivery: None)
    connection.channel().queue_delete(queue)
    run_until(connection, lambda: cancelled)
    assert cancelled == [tag]


def test_channel_error_leaves_the_connection_usable(connection, channel, queue):
    with pytest.raises(pika.exceptions.ChannelClosedByBroker) as closed:
        channel.queue_declare(queue, durable=False)
    assert closed.value.reply_code == 406
    connection.channel().queue_declare(queue, durable=True)


@pytest.mark.parametrize("change, error", [
    ({"password": "wrong"}, pika.exceptions.ProbableAuthenticationError),
    ({"vhost": "absent"}, pika.exceptions.ProbableAccessDeniedError),
])
def test_refused_connection_is_classified(endpoint, change, error):
    with pytest.raises(error):
        pika.BlockingConnection(pika.URLParameters(replace(endpoint, **change).url))
