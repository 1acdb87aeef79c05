"""How frameworks build delays out of TTLs and dead letters."""

import pytest

from support.client import bodies, deaths, dead_letters_to
from support.waiting import Stopwatch, wait_until

LEVELS = 28


class DelayChain:
    """Celery's and NServiceBus's chain: level n holds a message for 2**n units if bit n is set."""

    def __init__(self, channel, prefix, unit_ms):
        self.channel = channel
        self.names = [f"{prefix}-level-{level}" for level in range(LEVELS)]
        self.exit = following = channel.declare_exchange(f"{prefix}-exit", "topic", durable=True)
        for level, name in enumerate(self.names):
            higher_bits = "*." * (LEVELS - 1 - level)
            channel.declare_exchange(name, "topic", durable=True)
            channel.declare_durable(
                name, queue_type="quorum", overflow="reject-publish",
                dead_letter_strategy="at-least-once", dead_letter_exchange=following,
                message_ttl=2**level * unit_ms)
            channel.bind(name, name, f"{higher_bits}1.#")
            channel.call("exchange.bind", source=name, destination=following,
                         routing_key=f"{higher_bits}0.#")
            following = name

    def deliver_to(self, queue):
        self.channel.bind(queue, self.exit, f"#.{queue}")

    def send(self, queue, units):
        key = ".".join([*f"{units:0{LEVELS}b}", queue])
        self.channel.publish_confirmed(key, [str(units)], exchange=self.names[-1])


def test_chain_delays_by_the_sum_of_its_levels(channel, queue, name):
    unit_ms = 20
    chain = DelayChain(channel, name, unit_ms)
    chain.deliver_to(queue)
    channel.consume(queue)
    for units, levels in [(0, []), (1, [0]), (0b1101, [0, 2, 3])]:
        stopwatch = Stopwatch()
        chain.send(queue, units)
        message = channel.receive("basic.deliver")
        stopwatch.assert_reached(units * unit_ms)
        assert message.body.decode() == str(units)
        if levels:
            assert deaths(message) == [(chain.names[level], "expired", 1) for level in levels]


def test_chain_of_seconds_keeps_its_messages_across_a_restart(node, how):
    chain = DelayChain(node.channel, "delay", unit_ms=1000)
    chain.deliver_to(node.channel.declare_durable("work"))
    stopwatch = Stopwatch()
    for units in [2**LEVELS - 1, 1]:
        chain.send("work", units)

    channel = node.restart(how)
    assert channel.collect("work", 1) == ["1"]
    stopwatch.assert_reached(1000)
    channel.wait_for_count(chain.names[-1], 1)


@pytest.mark.parametrize("purpose", ["delay", "retry"])
def test_symfony_redeclares_a_delay_queue_for_each_send(channel, declare, unique, purpose):
    delay_ms = 100
    work, delays, holding = declare(), channel.declare_exchange(unique(), durable=True), unique()
    if purpose == "retry":
        onward = dead_letters_to(work)
    else:
        messages = channel.declare_exchange(unique(), "fanout", durable=True)
        channel.bind(work, messages)
        onward = {"dead_letter_exchange": messages, "dead_letter_routing_key": ""}

    stopwatch = Stopwatch()
    for text in "abc":
        channel.declare_durable(holding, message_ttl=delay_ms, expires=delay_ms + 10_000, **onward)
        channel.bind(holding, delays, holding)
        channel.publish(holding, text, exchange=delays, delivery_mode=2)
    wait_until(lambda: channel.call("queue.declare", queue=work, durable=True).message_count,
               "the first message")
    stopwatch.assert_reached(delay_ms)
    assert bodies(channel.take(work) for _ in "abc") == list("abc")
