"""Replies through amq.rabbitmq.reply-to, which is no queue."""

import pytest

from support.client import bodies, channel_error, no_such, numbered, precondition_failed

REPLY_TO = "amq.rabbitmq.reply-to"


@pytest.fixture
def server(connect):
    return connect().channel()


def request(requester, server, queue):
    """Sends a request and returns the address that the server sees."""
    requester.publish(queue, reply_to=REPLY_TO)
    return server.take(queue, no_ack=True).properties["reply_to"]


def test_reply_reaches_the_requester(channel, server, queue):
    tag = channel.consume(REPLY_TO, no_ack=True)
    sent = {"correlation_id": "7", "headers": {"a": "b"}, "message_id": "after reply_to"}
    channel.publish(queue, "question", reply_to=REPLY_TO, **sent)
    question = server.take(queue)
    address = question.properties["reply_to"]
    assert address.startswith(f"{REPLY_TO}.")
    assert (question.body, question.properties) == (b"question", {**sent, "reply_to": address})

    server.publish(address, "answer", correlation_id="7")
    answer = channel.receive()
    assert answer.arguments == {"consumer_tag": tag, "delivery_tag": 1, "redelivered": False,
                                "exchange": "", "routing_key": address}
    assert (answer.body, answer.properties) == (b"answer", {"correlation_id": "7"})


def test_each_channel_has_an_address_of_its_own(connection, server, queue):
    requesters = [connection.channel() for _ in range(3)]
    for requester in requesters:
        requester.consume(REPLY_TO, no_ack=True)
    for requester in requesters:
        server.publish(request(requester, server, queue), str(requester.number))
    for requester in requesters:
        assert bodies(requester.deliveries(1)) == [str(requester.number)]


def test_replies_are_confirmed_ordered_and_free_of_prefetch(channel, server, queue):
    channel.call("basic.qos", prefetch_count=1)
    channel.consume(REPLY_TO, no_ack=True)
    address = request(channel, server, queue)
    assert request(channel, server, queue) == address
    server.publish_confirmed(address, numbered(100))
    assert bodies(channel.deliveries(100)) == numbered(100)
    assert server.is_routable(address)
    assert not server.is_routable(address, exchange="amq.direct")


def test_channel_can_answer_itself(channel, queue):
    channel.consume(REPLY_TO, no_ack=True)
    channel.publish(request(channel, channel, queue), "a")
    assert bodies(channel.deliveries(1)) == ["a"]


def test_reply_in_a_transaction_waits_for_the_commit(channel, server, queue):
    channel.consume(REPLY_TO, no_ack=True)
    address = request(channel, server, queue)
    server.call("tx.select")
    for text, ending in [("withdrawn", "tx.rollback"), ("final", "tx.commit")]:
        server.publish(address, text)
        server.call(ending)
    assert bodies(channel.deliveries(1)) == ["final"]


@pytest.mark.parametrize("passive", [False, True])
def test_declaring_finds_one_consumer(channel, server, queue, passive):
    channel.consume(REPLY_TO, no_ack=True)
    for name in [REPLY_TO, request(channel, server, queue)]:
        assert server.call("queue.declare", queue=name, passive=passive).arguments == {
            "queue": name, "message_count": 0, "consumer_count": 1,
        }


@pytest.mark.parametrize("ending", ["cancel", "close", "drop"])
def test_address_dies_with_its_consumer(channel, server, queue, ending):
    tag = channel.consume(REPLY_TO, no_ack=True)
    address = request(channel, server, queue)
    if ending == "cancel":
        channel.call("basic.cancel", consumer_tag=tag)
    elif ending == "close":
        channel.close()
    else:
        channel.connection.drop()
    server.wait_until_deleted(address)
    server.publish_confirmed(address, ["too late"])


def test_next_consumer_does_not_get_its_predecessors_replies(channel, server, queue):
    tag = channel.consume(REPLY_TO, no_ack=True)
    old = request(channel, server, queue)
    channel.call("basic.cancel", consumer_tag=tag)
    channel.consume(REPLY_TO, no_ack=True)
    new = request(channel, server, queue)
    server.publish(old, "old")
    server.publish(new, "new")
    assert bodies(channel.deliveries(1)) == ["new"]


@pytest.mark.warren_only(reason="RabbitMQ fails with an internal error")
def test_made_up_address_is_not_found(channel):
    name = f"{REPLY_TO}.made.up"
    channel.publish_confirmed(name, "a")
    with channel_error("queue.declare", 404, no_such("queue", name)):
        channel.inspect(name)


def test_reply_consumer_must_not_acknowledge(channel):
    with precondition_failed("basic.consume", "reply consumer cannot acknowledge"):
        channel.consume(REPLY_TO)


def test_channel_has_one_reply_consumer(channel):
    channel.consume(REPLY_TO, no_ack=True)
    with precondition_failed("basic.consume", "reply consumer already set"):
        channel.consume(REPLY_TO, no_ack=True)


def test_request_needs_a_reply_consumer_on_its_own_channel(connection, channel, queue):
    connection.channel().consume(REPLY_TO, no_ack=True)
    channel.publish(queue, reply_to=REPLY_TO)
    with precondition_failed("basic.publish", "fast reply consumer does not exist"):
        channel.sync()


@pytest.mark.parametrize("method", ["basic.get", "queue.purge"])
def test_there_is_no_queue_behind_the_name(channel, method):
    with channel_error(method, 404, no_such("queue", REPLY_TO)):
        channel.call(method, queue=REPLY_TO)
