"""Transactions over publishes and acknowledgements."""

import pytest

from support.client import PERSISTENT, bodies, channel_error, no_such


@pytest.fixture
def tx(connection, channel):
    """A transactional channel beside `channel`, which observes."""
    tx = connection.channel()
    tx.call("tx.select")
    return tx


@pytest.mark.parametrize("durable", [False, True])
def test_publishes_appear_at_commit(tx, channel, name, durable):
    channel.declare_queue(name, durable=durable)
    for texts in ["abc", "de"]:
        for text in texts:
            tx.publish(name, text, delivery_mode=PERSISTENT)
        assert tx.count(name) == 0
        tx.call("tx.commit")
        assert channel.drain(name) == list(texts)
    assert not tx.inbox


def test_rollback_discards_publishes(tx, channel, queue):
    tx.publish(queue, "a")
    tx.call("tx.rollback")
    tx.publish(queue, "b")
    tx.call("tx.commit")
    assert channel.drain(queue) == ["b"]


def test_empty_transactions_succeed(tx):
    tx.call("tx.commit")
    tx.call("tx.rollback")


def test_second_select_keeps_the_transaction(tx, channel, queue):
    tx.publish(queue, "a")
    tx.call("tx.select")
    tx.call("tx.commit")
    assert channel.drain(queue) == ["a"]


def test_closing_the_channel_rolls_back(tx, channel, queue):
    channel.fill(queue, "a")
    tx.ack(tx.take(queue).delivery_tag)
    tx.publish(queue, "b")
    tx.close()
    channel.wait_for_count(queue, 1)
    assert channel.drain(queue) == ["a"]


def test_settlements_take_effect_at_commit(tx, channel, queue):
    channel.fill(queue, "abcd")
    for _ in range(4):
        tx.take(queue)
    tx.ack(1)
    tx.send("basic.reject", delivery_tag=2, requeue=True)
    tx.send("basic.nack", delivery_tag=4, multiple=True)
    assert tx.count(queue) == 0
    tx.call("tx.commit")
    channel.wait_for_count(queue, 1)
    tx.close()
    assert channel.drain(queue) == ["b"]


@pytest.mark.parametrize("method, arguments", [
    ("basic.ack", {}), ("basic.reject", {"requeue": True}), ("basic.nack", {"multiple": True}),
])
def test_rollback_leaves_settled_messages_held(tx, channel, queue, method, arguments):
    channel.fill(queue, "ab")
    tx.take(queue)
    tx.take(queue)
    tx.send(method, delivery_tag=1, **arguments)
    tx.call("tx.rollback")
    assert tx.count(queue) == 0
    tx.send("basic.nack", delivery_tag=2, multiple=True, requeue=True)
    tx.call("tx.commit")
    channel.wait_for_count(queue, 2)
    assert channel.drain(queue) == ["a", "b"]


def test_uncommitted_ack_frees_no_prefetch(tx, channel, queue):
    channel.fill(queue, "ab")
    tx.call("basic.qos", prefetch_count=1)
    tx.consume(queue)
    tx.ack(tx.expect("basic.deliver").delivery_tag)
    assert tx.count(queue) == 1
    tx.call("tx.commit")
    assert bodies(tx.deliveries(1)) == ["b"]


def test_second_ack_fails_before_commit(tx, channel, queue):
    channel.fill(queue, "a")
    tx.ack(tx.take(queue).delivery_tag)
    with channel_error("basic.ack", 406, "PRECONDITION_FAILED - unknown delivery tag 1"):
        tx.call("basic.ack", delivery_tag=1)


def test_publish_to_an_absent_exchange_fails_before_commit(tx, name):
    tx.publish("", exchange=name)
    with channel_error("basic.publish", 404, no_such("exchange", name)):
        tx.receive()


def test_message_is_routed_when_published_not_when_committed(tx, channel, exchange, queue):
    tx.bind(queue, exchange)
    tx.publish("", "a", exchange=exchange)
    tx.call("queue.unbind", queue=queue, exchange=exchange)
    tx.call("tx.commit")
    assert channel.drain(queue) == ["a"]


@pytest.mark.warren_only(reason="RabbitMQ closes the connection with 506")
def test_commit_drops_messages_for_a_queue_deleted_meanwhile(tx, queue):
    tx.publish(queue, "a")
    tx.call("queue.delete", queue=queue)
    tx.declare_queue(queue)
    tx.call("tx.commit")
    assert tx.count(queue) == 0


def test_mandatory_message_is_returned_by_commit_alone(tx, name):
    tx.publish(name, "rolled back", mandatory=True)
    tx.call("tx.rollback")
    tx.publish(name, "committed", mandatory=True)
    tx.sync()
    assert not tx.inbox
    tx.send("tx.commit")
    assert tx.expect("basic.return").body == b"committed"
    tx.expect("tx.commit-ok")


@pytest.mark.parametrize("method", ["tx.commit", "tx.rollback"])
def test_transaction_needs_select(channel, method):
    with channel_error(method, 406, "PRECONDITION_FAILED - channel is not transactional"):
        channel.call(method)


@pytest.mark.parametrize("first, second", [("tx", "confirm"), ("confirm", "tx")])
def test_transactions_and_confirms_exclude_each_other(channel, first, second):
    channel.call(f"{first}.select")
    with channel_error(f"{second}.select", 406,
                       f"PRECONDITION_FAILED - cannot switch from {first} to {second} mode"):
        channel.call(f"{second}.select")
