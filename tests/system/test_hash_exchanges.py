"""x-consistent-hash and x-modulus-hash send each message to exactly one of their queues."""

from collections import Counter

import pytest

from support.client import bodies, numbered, precondition_failed, precondition_failed_naming

CONSISTENT, MODULUS = "x-consistent-hash", "x-modulus-hash"
KEYS = numbered(400)
either_type = pytest.mark.parametrize("kind", [CONSISTENT, MODULUS])


def bind_new(channel, exchange, weights):
    """Binds a new queue for each weight."""
    queues = [channel.declare_durable(f"{exchange}-{number}") for number in range(len(weights))]
    for queue, weight in zip(queues, weights):
        channel.bind(queue, exchange, weight)
    return queues


def placement(channel, exchange, queues, addressing=lambda key: {"routing_key": key}):
    """Publishes once for each of KEYS, and maps each key to the one queue that it reached."""
    channel = channel.connection.channel()
    channel.call("confirm.select")
    for key in KEYS:
        channel.publish(body=key, exchange=exchange, **addressing(key))
    channel.wait_for_confirms(1, len(KEYS))
    placed = []
    for queue in queues:
        count = channel.count(queue)
        channel.consume(queue, no_ack=True)
        placed += [(key, queue) for key in bodies(channel.deliveries(count))]
    channel.close()
    assert sorted(key for key, _ in placed) == sorted(KEYS)
    return dict(placed)


@either_type
def test_keys_spread_evenly_and_stay_where_they_are(channel, name, kind):
    queues = bind_new(channel, channel.declare_exchange(name, kind), "1111")
    placed = placement(channel, name, queues)
    shares = Counter(placed.values())
    assert all(50 < shares[queue] < 150 for queue in queues), shares
    assert placement(channel, name, queues) == placed


@either_type
def test_exchange_without_bindings_routes_nothing(channel, name, kind):
    assert not channel.is_routable("key", exchange=channel.declare_exchange(name, kind))


@either_type
@pytest.mark.parametrize("removal", ["unbind", "delete"])
def test_remaining_queues_take_over_from_one_that_goes(channel, name, kind, removal):
    first, gone, last = bind_new(channel, channel.declare_exchange(name, kind), "111")
    if removal == "unbind":
        channel.call("queue.unbind", queue=gone, exchange=name, routing_key="1")
    else:
        channel.call("queue.delete", queue=gone)
    assert set(placement(channel, name, [first, last]).values()) == {first, last}


@either_type
def test_exchanges_can_be_sources_and_destinations(channel, unique, name, kind):
    front = channel.declare_exchange(unique(), "fanout")
    back = channel.declare_exchange(unique(), "fanout")
    queues = bind_new(channel, channel.declare_exchange(name, kind), "1")
    queues += bind_new(channel, back, "1")
    channel.call("exchange.bind", source=front, destination=name)
    channel.call("exchange.bind", source=name, destination=back, routing_key="1")
    assert set(placement(channel, front, queues).values()) == set(queues)


@either_type
def test_placement_survives_a_restart(node, kind):
    channel = node.channel
    queues = bind_new(channel, channel.declare_exchange("hash", kind, durable=True), "11111")
    placed = placement(channel, "hash", queues)
    assert placement(node.restart("stop"), "hash", queues) == placed


@pytest.mark.parametrize("kind", [
    CONSISTENT,
    pytest.param(MODULUS, marks=pytest.mark.warren_only(reason="RabbitMQ places the keys anew")),
])
def test_placement_survives_a_crash_whatever_the_order_of_binding(node, kind):
    channel = node.channel
    queues = bind_new(channel, channel.declare_exchange("hash", kind, durable=True), "1231")
    channel.call("queue.unbind", queue=queues[0], exchange="hash", routing_key="1")
    channel.bind(queues[0], "hash", "2")
    placed = placement(channel, "hash", queues)
    assert placement(node.restart("kill"), "hash", queues) == placed


def test_binding_key_is_the_queues_weight(channel, name):
    light, heavy = bind_new(channel, channel.declare_exchange(name, CONSISTENT), ["5", "20"])
    assert 40 < Counter(placement(channel, name, [light, heavy]).values())[light] < 130


def test_new_queue_takes_keys_only_for_itself(channel, declare, name):
    queues = bind_new(channel, channel.declare_exchange(name, CONSISTENT), "222")
    before = placement(channel, name, queues)
    new = declare()
    channel.bind(new, name, "2")
    after = placement(channel, name, [*queues, new])
    assert {after[key] for key in KEYS if after[key] != before[key]} == {new}


def test_second_binding_of_a_queue_changes_nothing(channel, name):
    queues = bind_new(channel, channel.declare_exchange(name, CONSISTENT), "11")
    before = placement(channel, name, queues)
    for weight in ["1", "10"]:
        channel.bind(queues[0], name, weight)
    assert placement(channel, name, queues) == before


@pytest.mark.parametrize("arguments, carrying", [
    ({"hash-header": "tenant"}, lambda key: {"headers": {"tenant": key}}),
    ({"hash-header": "tenant"}, lambda key: {"headers": {"tenant": int(key)}}),
    ({"hash-property": "message_id"}, lambda key: {"message_id": key}),
    ({"hash-property": "correlation_id"}, lambda key: {"correlation_id": key}),
    ({"hash-property": "timestamp"}, lambda key: {"timestamp": int(key)}),
], ids=["string header", "integer header", "message_id", "correlation_id", "timestamp"])
def test_header_or_property_is_hashed_instead_of_the_key(channel, name, arguments, carrying):
    channel.declare_exchange(name, CONSISTENT, arguments=arguments)
    queues = bind_new(channel, name, "11")
    placed = placement(channel, name, queues, lambda key: {"routing_key": "", **carrying(key)})
    assert set(placed.values()) == set(queues)
    assert placed == placement(channel, name, queues,
                               lambda key: {"routing_key": key, **carrying(key)})
    assert len(set(placement(channel, name, queues).values())) == 1


@pytest.mark.parametrize("weight, complaint", [
    ("", "an integer: <<>>"),
    ("heavy", 'an integer: <<"heavy">>'),
    ("1.5", 'an integer: <<"1.5">>'),
    ("0", "greater than 0"),
    ("-1", "greater than 0"),
])
def test_weight_must_be_a_positive_integer(connection, channel, queue, name, weight, complaint):
    channel.declare_exchange(name, CONSISTENT)
    with precondition_failed("queue.bind", f"The binding key must be {complaint}"):
        channel.bind(queue, name, weight)
    assert not connection.channel().is_routable("key", exchange=name)


@pytest.mark.parametrize("arguments, complaint", [
    ({"hash-header": "a", "hash-property": "message_id"},
     "hash-header and hash-property are mutually exclusive"),
    ({"hash-property": "colour"}, "Unsupported property: colour"),
])
def test_bad_choice_of_what_to_hash_is_refused(channel, name, arguments, complaint):
    with precondition_failed("exchange.declare", complaint):
        channel.declare_exchange(name, CONSISTENT, arguments=arguments)


@pytest.mark.warren_only(reason="RabbitMQ fails with an internal error")
@pytest.mark.parametrize("argument", ["hash-header", "hash-property"])
def test_what_to_hash_must_be_a_string(channel, name, argument):
    with precondition_failed_naming(argument):
        channel.declare_exchange(name, CONSISTENT, arguments={argument: 1})
