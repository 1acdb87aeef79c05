"""What survives a clean stop and what survives SIGKILL."""

import os
import signal

import pytest

from support import payloads, wire
from support.client import PERSISTENT, bodies, channel_error, connection_error, no_such
from support.disks import damage_text
from support.node import Node
from support.waiting import wait_until


def assert_absent(node, kind, name):
    with channel_error(f"{kind}.declare", 404, no_such(kind, name)):
        node.channel.connection.channel().call(f"{kind}.declare", passive=True, **{kind: name})


@pytest.fixture
def node(start_broker, connect):
    return Node(start_broker({"journal.file_size": "64KiB"}), connect)


either_way = pytest.mark.parametrize("how", ["stop", "kill"])


def test_sigterm_closes_clients_with_320(node):
    node.broker.stop()
    with connection_error(None, 320, "CONNECTION_FORCED - broker forced connection closure "
                                     "with reason 'shutdown'"):
        node.channel.receive()


@pytest.mark.warren_only(reason="relies on warren waiting for its clients to hang up")
def test_second_sigterm_does_not_cut_the_stop_short(node):
    os.kill(node.broker.pid, signal.SIGTERM)
    with connection_error(None, 320):
        node.channel.receive()
    node.broker.stop()


@either_way
def test_durable_definitions_survive(node, how):
    channel = node.channel
    front = {"exchange": "front", "type": "topic", "durable": True}
    back = {"exchange": "back", "type": "headers", "durable": True, "internal": True,
            "auto_delete": True}
    queue = {"queue": "kept", "durable": True, "auto_delete": True,
             "arguments": {"x-max-length": 100}}
    channel.declare_exchange(**front)
    channel.declare_exchange(**back)
    channel.declare_queue(**queue)
    generated = channel.declare_queue(durable=True)
    channel.call("exchange.bind", source="front", destination="back", routing_key="a.*")
    channel.bind("kept", "back", arguments={"colour": "red"})
    channel.bind("kept", "amq.direct", "key")

    channel = node.restart(how)
    channel.publish("a.b", "a", exchange="front", headers={"colour": "red"})
    channel.publish("a.b", "wrong colour", exchange="front", headers={"colour": "blue"})
    channel.publish("b.a", "wrong key", exchange="front", headers={"colour": "red"})
    channel.publish("key", "b", exchange="amq.direct")
    assert channel.drain("kept") == ["a", "b"]
    channel.inspect(generated)
    channel.declare_exchange(**front)
    channel.declare_exchange(**back)
    channel.declare_queue(**queue)


@either_way
def test_transient_and_exclusive_queues_vanish_with_their_bindings(node, how):
    channel = node.channel
    channel.bind(channel.declare_queue("transient"), "amq.fanout")
    channel.bind(channel.declare_queue("exclusive", durable=True, exclusive=True), "amq.fanout")
    channel.publish_confirmed("", "a", exchange="amq.fanout")

    channel = node.restart(how)
    for queue in ["transient", "exclusive"]:
        assert_absent(node, "queue", queue)
        channel.declare_queue(queue)
        channel.publish("", "b", exchange="amq.fanout")
        assert channel.drain(queue) == []


@pytest.mark.warren_only(reason="RabbitMQ 4.2 stores every exchange, durable or not")
@either_way
def test_transient_exchange_vanishes_with_its_bindings(node, how):
    channel = node.channel
    channel.bind(channel.declare_queue("kept", durable=True), channel.declare_exchange("transient"))

    channel = node.restart(how)
    assert_absent(node, "exchange", "transient")
    channel.publish("", "a", exchange=channel.declare_exchange("transient"))
    assert channel.drain("kept") == []


@either_way
def test_deletions_survive(node, how):
    channel = node.channel
    channel.declare_exchange("deleted", durable=True)
    channel.declare_queue("deleted", durable=True)
    channel.declare_queue("unbound", durable=True)
    channel.bind("unbound", "amq.fanout")
    channel.call("exchange.delete", exchange="deleted")
    channel.call("queue.delete", queue="deleted")
    channel.call("queue.unbind", queue="unbound", exchange="amq.fanout")

    channel = node.restart(how)
    assert_absent(node, "exchange", "deleted")
    assert_absent(node, "queue", "deleted")
    channel.publish("", "a", exchange="amq.fanout")
    assert channel.drain("unbound") == []


@either_way
def test_persistent_messages_survive_whole_in_each_of_their_queues(node, how):
    properties = {"headers": {"a": [1, "b"]}, "delivery_mode": PERSISTENT, "message_id": "id"}
    contents = [payloads.make(size, size) for size in (100, 70_000, 1_000_000, 200)] + [b""]
    for queue in ["first", "second"]:
        node.channel.bind(node.channel.declare_queue(queue, durable=True), "amq.fanout")
    node.channel.publish_confirmed("key", contents, exchange="amq.fanout", **properties)

    for queue in ["first", "second"]:
        channel = node.restart(how)
        assert channel.count(queue) == len(contents)
        for body in contents:
            message = channel.take(queue, no_ack=True)
            assert (message.exchange, message.routing_key) == ("amq.fanout", "key")
            assert message.encoded_properties == wire.encode_properties(**properties)
            assert message.body == body


@either_way
def test_transient_messages_vanish_and_new_ones_queue_behind_survivors(node, how):
    node.channel.declare_queue("mixed", durable=True)
    for text in "aBcD":
        node.channel.publish_confirmed("mixed", text, delivery_mode=2 if text.isupper() else 1)
    node.force_checkpoints()
    node.restart(how).publish_confirmed("mixed", "E")
    assert node.restart(how).drain("mixed") == ["B", "D", "E"]


@pytest.mark.parametrize("checkpoints", [False, True], ids=["in the journal", "checkpointed"])
def test_clean_stop_repeats_nothing_that_was_settled(node, checkpoints):
    channel = node.channel
    channel.publish_confirmed(channel.declare_queue("work", durable=True), "abcdefg")
    if checkpoints:
        node.force_checkpoints()
    channel.take("work", no_ack=True)
    for _ in range(5):
        channel.take("work")
    channel.ack(3)
    channel.send("basic.reject", delivery_tag=5)
    channel.send("basic.reject", delivery_tag=6, requeue=True)
    channel.wait_for_count("work", 2)

    channel = node.restart("stop")
    messages = [channel.take("work") for _ in range(channel.count("work"))]
    assert bodies(messages) == ["b", "d", "f", "g"]
    assert [message.redelivered for message in messages] == [True, True, True, False]


def test_message_delivered_before_sigkill_is_marked_redelivered(node):
    node.channel.publish_confirmed(node.channel.declare_queue("work", durable=True), "ab")
    node.channel.consume("work")
    node.channel.deliveries(2)
    node.restart("kill")
    # The marks must also outlast a later clean stop.
    channel = node.restart("stop")
    assert [channel.take("work").redelivered for _ in range(2)] == [True, True]


@either_way
def test_deleted_and_redeclared_queue_comes_back_without_its_old_messages(node, how):
    channel = node.channel
    channel.publish_confirmed(channel.declare_queue("reborn", durable=True), ["checkpointed"])
    node.force_checkpoints()
    channel.publish_confirmed("reborn", ["in the journal"])
    channel.call("queue.delete", queue="reborn")
    channel.declare_queue("reborn", durable=True)
    assert node.restart(how).drain("reborn") == []


@either_way
def test_purge_survives_and_spares_held_and_later_messages(node, how):
    channel = node.channel
    channel.publish_confirmed(channel.declare_queue("purged", durable=True), ["held", "old"])
    node.force_checkpoints()
    channel.publish_confirmed("purged", ["recent"])
    channel.take("purged")
    channel.call("queue.purge", queue="purged")
    channel.publish_confirmed("purged", ["later"])
    assert node.restart(how).drain("purged") == ["held", "later"]


def test_committed_publishes_survive_sigkill_and_uncommitted_do_not(node):
    channel = node.channel
    channel.declare_queue("work", durable=True)
    channel.call("tx.select")
    channel.publish("work", "committed", delivery_mode=PERSISTENT)
    channel.call("tx.commit")
    channel.publish("work", "uncommitted", delivery_mode=PERSISTENT)
    channel.sync()
    assert node.restart("kill").drain("work") == ["committed"]


@pytest.mark.warren_only(reason="RabbitMQ's commit does not wait for its acks")
def test_committed_acks_survive_sigkill(node):
    channel = node.channel
    channel.publish_confirmed(channel.declare_queue("work", durable=True), "ab")
    channel.call("tx.select")
    channel.ack(channel.take("work").delivery_tag)
    channel.call("tx.commit")
    assert node.restart("kill").drain("work") == ["b"]


@pytest.mark.warren_only(reason="warren's own files")
@pytest.mark.parametrize("checkpoints", [False, True], ids=["in the journal", "checkpointed"])
def test_damage_on_disk_is_reported_and_costs_only_the_damaged_message(node, connect, checkpoints):
    texts = [f"message {number} of the damage test" for number in range(10)]
    node.channel.declare_queue("work", durable=True)
    for text in texts:
        node.channel.publish_confirmed("work", [text])
    if checkpoints:
        node.force_checkpoints()
    node.broker.kill()
    damage_text(node.broker.data_dir, texts.pop(4).encode())
    node.broker.start()
    assert connect(node.broker.endpoint).channel().drain("work") == texts
    wait_until(lambda: "[warning]" in node.broker.log() or "[error]" in node.broker.log(),
               "a complaint in the log")


@pytest.mark.warren_only(reason="warren's own files")
def test_torn_tail_of_the_journal_is_dropped_and_writing_goes_on(node, connect):
    node.channel.declare_queue("work", durable=True)
    for text in ["whole", "the torn last message"]:
        node.channel.publish_confirmed("work", [text])
    node.broker.kill()
    damage_text(node.broker.data_dir, b"the torn last message")
    node.broker.start()
    connect(node.broker.endpoint).channel().publish_confirmed("work", ["later"])
    assert node.restart("kill").drain("work") == ["whole", "later"]
