"""Queue and routing features go on where they left off, after SIGTERM and after SIGKILL."""

import pytest

from support import payloads
from support.client import PERSISTENT, dead_letters_to, deaths, numbered
from support.node import Node
from support.waiting import Stopwatch, outlast, wait_until

TYPES = ["classic", "quorum"]
TTL_MS = 1000
HOUR_MS = 3_600_000


def test_messages_keep_their_deadlines(node, how):
    channel = node.channel
    for kind in TYPES:
        channel.declare_durable(f"{kind} ttl", queue_type=kind, message_ttl=TTL_MS)
        channel.declare_durable(f"{kind} plain", queue_type=kind)
    for kind in TYPES:
        channel.publish_confirmed(f"{kind} ttl", [kind])
        channel.publish_confirmed(f"{kind} plain", ["stale"], expiration=str(TTL_MS))
        channel.publish_confirmed(f"{kind} plain", ["fresh"], expiration=str(HOUR_MS))
    node.stop(how)
    outlast(TTL_MS)

    channel = node.start()
    for kind in TYPES:
        assert channel.drain(f"{kind} ttl") == []
        assert channel.drain(f"{kind} plain") == ["fresh"]


@pytest.mark.warren_only(reason="RabbitMQ can lose a dead letter around a restart")
def test_timers_run_on_without_any_client_touching_their_queues(node, how, queue_type):
    channel = node.channel
    channel.declare_durable("dead")
    channel.declare_durable("source", queue_type=queue_type, message_ttl=TTL_MS,
                            **dead_letters_to("dead"))
    channel.declare_durable("unused", expires=TTL_MS)
    stopwatch = Stopwatch()
    channel.publish_confirmed("source", "a")
    node.force_checkpoints()

    channel = node.restart(how)
    assert deaths(channel.take("dead")) == [("source", "expired", 1)]
    stopwatch.assert_reached(TTL_MS)
    wait_until(lambda: not channel.is_routable("unused"), "the unused queue to expire")


def test_limits_priorities_and_routing_carry_on(node, how):
    channel = node.channel
    channel.declare_durable("dropping", max_length=2, queue_mode="lazy")
    channel.declare_durable("refusing", max_length_bytes=4, overflow="reject-publish")
    channel.declare_durable("ranked", max_priority=5)
    channel.declare_durable("single", single_active_consumer=True)
    channel.declare_exchange("front", durable=True, arguments={"alternate-exchange": "amq.fanout"})
    channel.bind("single", "amq.fanout")
    channel.publish_confirmed("dropping", "abc")
    assert channel.offer("refusing", ["aa", "b", "cc"]) == [True, True, False]
    for text, priority in [("low", 1), ("high", 5)]:
        channel.publish_confirmed("ranked", [text], priority=priority)
    node.force_checkpoints()
    for text, priority in [("lower", 1), ("middle", 3)]:
        channel.publish_confirmed("ranked", [text], priority=priority)

    channel = node.restart(how)
    channel.publish_confirmed("dropping", "d")
    assert channel.drain("dropping") == ["c", "d"]
    assert channel.offer("refusing", ["dd", "e", "f"]) == [False, True, False]
    assert channel.drain("refusing") == ["aa", "b", "e"]
    channel.publish_confirmed("ranked", ["new"], priority=3)
    assert channel.drain("ranked") == ["high", "middle", "new", "low", "lower"]
    for tag in "ab":
        channel.consume("single", consumer_tag=tag)
    channel.publish_confirmed("unbound", "12", exchange="front")
    assert [message.consumer_tag for message in channel.deliveries(2)] == ["a", "a"]


def test_history_of_deaths_goes_on_counting(node, how):
    channel = node.channel
    channel.declare_durable("work", **dead_letters_to("parked"))
    channel.declare_durable("parked", **dead_letters_to("work"))
    channel.publish_confirmed("work", "a")
    channel.reject(channel.take("work"))
    channel.wait_for_count("parked", 1)
    # The confirm shows that the dead letter ahead of it is stored too.
    channel.publish_confirmed("parked", ["behind"])

    channel = node.restart(how)
    # After a crash the original may be back as well.
    channel.drain("work")
    channel.reject(channel.take("parked"))
    channel.reject(channel.take("work"))
    assert channel.collect("parked", 1) == ["behind"]
    assert deaths(channel.take("parked")) == [("work", "rejected", 2), ("parked", "rejected", 1)]


@pytest.mark.parametrize("checkpointed", [False, True])
def test_quorum_queue_keeps_transient_messages_and_delivery_counts(node, how, checkpointed):
    channel = node.channel
    channel.declare_durable("dead")
    channel.declare_durable("quorum", queue_type="quorum", delivery_limit=3,
                            **dead_letters_to("dead"))
    channel.publish_confirmed("quorum", ["poison"])
    for _ in range(3):
        channel.reject(channel.take("quorum"), requeue=True)
    channel.wait_for_count("quorum", 1)
    channel.publish_confirmed("quorum", ["transient"], delivery_mode=1)
    if checkpointed:
        node.force_checkpoints()

    channel = node.restart(how)
    poison = channel.take("quorum")
    assert (poison.body, poison.headers) == (b"poison", {"x-delivery-count": 3})
    channel.reject(poison, requeue=True)
    assert deaths(channel.take("dead")) == [("quorum", "delivery_limit", 1)]
    assert channel.drain("quorum") == ["transient"]


@pytest.mark.parametrize("arguments", [{"max_priority": 3}, {"queue_mode": "lazy"}], ids=repr)
def test_paged_out_backlog_keeps_its_order(start_broker, connect, arguments, long):
    node = Node(start_broker({"queue_memory_limit": "4MiB", "journal.file_size": "4MiB"}), connect)
    channel = node.channel
    numbers = range(50_000 if long else 3000)
    channel.declare_durable("backlog", **arguments)
    for number in numbers:
        channel.publish("backlog", payloads.make(number, 8192), priority=number % 4,
                        delivery_mode=PERSISTENT)
    channel.wait_for_count("backlog", len(numbers))

    channel = node.restart("stop")
    channel.consume("backlog", no_ack=True)
    if "max_priority" in arguments:
        numbers = sorted(numbers, key=lambda number: -(number % 4))
    for number in numbers:
        assert payloads.number_of(channel.receive("basic.deliver").body) == number


def test_paged_out_backlog_overflows_and_expires_in_order(start_broker, connect):
    node = Node(start_broker({"queue_memory_limit": "4MiB", "journal.file_size": "4MiB"}), connect)
    channel = node.channel
    texts = [text.ljust(8192) for text in numbered(3000)]
    channel.declare_durable("dead")
    channel.declare_durable("source", max_length_bytes=2000 * 8192, **dead_letters_to("dead"))
    channel.publish_confirmed("source", texts[:1001])
    channel.publish_confirmed("source", texts[1001:], expiration="1")
    channel.wait_for_count("dead", 1000)

    channel = node.restart("stop")
    channel.reject(channel.take("source"))
    channel.consume("dead", no_ack=True)
    arrived = [message.body.decode() for message in channel.deliveries(len(texts))]
    # The rejection races with the expiry that taking the message set off.
    arrived.remove(texts.pop(1000))
    assert arrived == texts
