"""Which queues a message reaches."""

import pytest

from support.client import channel_error, no_such, precondition_failed_naming
from support.wire import Field

TOPIC_KEYS = ["", ".", "a", "b", "a.", ".a", "a.a", "a.b", "b.a", "ab", "a..b", "a.x.b", "a.x.y.b"]


@pytest.fixture
def bound(channel, name):
    """Binds a new queue to the exchange `name`, which it declares."""
    def bind(kind, *keys, **arguments):
        channel.declare_exchange(name, kind)
        queue = channel.declare_queue(exclusive=True)
        for key in keys:
            channel.bind(queue, name, key, **arguments)
        return queue

    return bind


def test_default_exchange_routes_by_queue_name(channel, queue, name):
    channel.publish(queue, "a")
    channel.publish(name, "b")
    assert channel.drain(queue) == ["a"]


def test_direct_exchange_matches_the_whole_key(channel, bound, name):
    queues = [bound("direct", *keys) for keys in (["a"], ["a", "b"], [""], ["#"], ["a\nb"])]
    for key in ["a", "b", "", "A", "ab", "a\nb"]:
        channel.publish(key, key, exchange=name)
    assert [channel.drain(queue) for queue in queues] == [["a"], ["a", "b"], [""], [], ["a\nb"]]


def test_fanout_exchange_ignores_keys(channel, bound, name):
    queues = [bound("fanout", key) for key in ("", "a", "b")]
    channel.publish("c", "a", exchange=name)
    assert [channel.drain(queue) for queue in queues] == [["a"]] * 3


@pytest.mark.parametrize("kind, keys", [("fanout", ["a", "b"]), ("topic", ["#", "a.*", "*.b"])])
def test_queue_matched_by_several_bindings_gets_one_copy(channel, bound, name, kind, keys):
    queue = bound(kind, *keys)
    channel.publish("a.b", "a", exchange=name)
    assert channel.drain(queue) == ["a"]


def test_copies_are_settled_independently(channel, bound, name):
    first, second = bound("fanout", ""), bound("fanout", "")
    channel.publish("", "a", exchange=name)
    channel.send("basic.reject", delivery_tag=channel.take(first).delivery_tag, requeue=True)
    assert channel.take(first, no_ack=True).redelivered
    assert not channel.take(second).redelivered


@pytest.mark.parametrize("pattern, matches", [
    ("", [""]),
    ("a", ["a"]),
    ("a.", ["a."]),
    ("a..b", ["a..b"]),
    ("a*", []),
    ("a#", []),
    ("*", ["a", "b", "ab"]),
    ("*.*", [".", "a.", ".a", "a.a", "a.b", "b.a"]),
    ("a.*", ["a.", "a.a", "a.b"]),
    ("a.*.b", ["a..b", "a.x.b"]),
    ("#", TOPIC_KEYS),
    ("#.#", TOPIC_KEYS),
    ("#.*", TOPIC_KEYS[1:]),
    ("*.#", TOPIC_KEYS[1:]),
    ("a.#", ["a", "a.", "a.a", "a.b", "a..b", "a.x.b", "a.x.y.b"]),
    ("#.a", ["a", ".a", "a.a", "b.a"]),
    ("a.#.b", ["a.b", "a..b", "a.x.b", "a.x.y.b"]),
    ("#.x.#", ["a.x.b", "a.x.y.b"]),
    ("*.#.*.b", ["a..b", "a.x.b", "a.x.y.b"]),
])
def test_topic_pattern_matches(channel, bound, name, pattern, matches):
    queue = bound("topic", pattern)
    for key in TOPIC_KEYS:
        channel.publish(key, key, exchange=name)
    assert channel.drain(queue) == matches


def test_topic_unbind_spares_patterns_with_the_same_prefix(channel, bound, name):
    queue = bound("topic", "a", "a.b", "a.b.c")
    channel.call("queue.unbind", queue=queue, exchange=name, routing_key="a.b")
    for key in ["a", "a.b", "a.b.c"]:
        channel.publish(key, key, exchange=name)
    assert channel.drain(queue) == ["a", "a.b.c"]


@pytest.mark.warren_only(reason="RabbitMQ backtracks without bound")
def test_topic_pattern_of_many_hashes_terminates(channel, bound, name):
    queue = bound("topic", "#.a." * 30 + "z")
    channel.publish("a." * 100 + "y", "missed", exchange=name)
    channel.publish("a." * 100 + "z", "matched", exchange=name)
    assert channel.drain(queue) == ["matched"]


@pytest.fixture(params=[0, 8], ids=["alone", "among others"])
def other_headers_bindings(request, channel, bound, name):
    """Many bindings are looked up, where a few are only scanned. Some of these come and go."""
    queue = bound("headers")
    for number in range(request.param):
        arguments = {"x-match": "any" if number % 2 else "all", "a": 1, "value": number}
        channel.bind(queue, name, arguments=arguments)
        if number < 2:
            channel.call("queue.unbind", queue=queue, exchange=name, arguments=arguments)


@pytest.mark.usefixtures("other_headers_bindings")
@pytest.mark.parametrize("arguments, matches", [
    ({}, ["none", "a", "ab", "wrong", "x", "ax"]),
    ({"x-match": "any"}, []),
    ({"a": 1, "b": 2}, ["ab"]),
    ({"x-match": "all", "b": 2, "a": 1}, ["ab"]),
    ({"x-match": "any", "a": 1, "b": 2}, ["a", "ab", "ax"]),
    ({"x-match": "all", "a": 1, "x-c": 3}, ["a", "ab", "ax"]),
    ({"x-match": "any", "b": 2, "x-c": 3}, ["ab"]),
    ({"x-match": "all-with-x", "a": 1, "x-c": 3}, ["ax"]),
    ({"x-match": "any-with-x", "b": 2, "x-c": 3}, ["ab", "x", "ax"]),
    ({"a": None}, ["a", "ab", "wrong", "ax"]),
], ids=str)
def test_headers_binding_matches(channel, bound, name, arguments, matches):
    queue = bound("headers", "ignored", arguments=arguments)
    channel.publish("", "none", exchange=name)
    for label, headers in {
        "a": {"a": 1},
        "ab": {"z": 0, "b": 2, "a": 1},
        "wrong": {"a": 2, "b": 1},
        "x": {"x-c": 3},
        "ax": {"a": 1, "x-c": 3},
    }.items():
        channel.publish("", label, exchange=name, headers=headers)
    assert channel.drain(queue) == matches


@pytest.mark.usefixtures("other_headers_bindings")
@pytest.mark.parametrize("tag, matches", [
    ("I", "bBsuIil"), ("b", "bBsuIil"), ("d", "fd"), ("S", "Sx"), ("t", "t"),
])
def test_header_values_are_compared_within_their_family(channel, bound, name, tag, matches):
    def one(tag):
        return {"value": Field(tag, "1" if tag in "Sx" else 1)}

    queue = bound("headers", "", arguments=one(tag))
    for sent in "tbBsuIilfdSx":
        channel.publish("", sent, exchange=name, headers=one(sent))
    assert channel.drain(queue) == list(matches)


@pytest.mark.parametrize("x_match, complaint", [
    ("some", 'value <<"some">>; expected all, any, all-with-x, or any-with-x'),
    (1, "type signedint (value 1); expected longstr"),
])
def test_invalid_x_match_is_refused(bound, x_match, complaint):
    with channel_error("queue.bind", 406,
                       f"PRECONDITION_FAILED - Invalid x-match field {complaint}"):
        bound("headers", "", arguments={"x-match": x_match})


def test_each_exchange_in_a_chain_filters_and_the_first_is_reported(channel, bound, name, unique):
    queue = bound("topic", "*.b")
    source = channel.declare_exchange(unique(), "topic")
    binding = {"source": source, "destination": name, "routing_key": "a.*"}
    channel.call("exchange.bind", **binding)
    for key in ["a.x", "x.b", "a.b"]:
        channel.publish(key, exchange=source)
    message = channel.take(queue)
    assert (message.exchange, message.routing_key) == (source, "a.b")
    channel.call("exchange.unbind", **binding)
    channel.publish("a.b", exchange=source)
    assert channel.drain(queue) == []


@pytest.mark.parametrize("edges", [
    pytest.param([(0, 0), (0, 3)], id="loop"),
    pytest.param([(0, 1), (1, 2), (2, 3), (3, 0)], id="cycle"),
    pytest.param([(0, 1), (0, 2), (1, 3), (2, 3)], id="diamond"),
])
def test_exchange_graph_delivers_one_copy(channel, queue, unique, edges):
    exchanges = [channel.declare_exchange(unique(), "fanout") for _ in range(4)]
    for source, destination in edges:
        channel.call("exchange.bind", source=exchanges[source], destination=exchanges[destination])
    channel.bind(queue, exchanges[3])
    channel.publish("", "a", exchange=exchanges[0])
    assert channel.drain(queue) == ["a"]


def test_long_chain_of_exchanges_is_followed(channel, queue, unique):
    exchanges = [channel.declare_exchange(unique(), "topic") for _ in range(100)]
    for source, destination in zip(exchanges, exchanges[1:]):
        channel.call("exchange.bind", source=source, destination=destination, routing_key="#")
    channel.bind(queue, exchanges[-1], "#")
    channel.publish("key", "a", exchange=exchanges[0])
    assert channel.drain(queue) == ["a"]


def test_internal_exchange_is_reached_only_through_a_binding(channel, exchange, queue, name):
    channel.declare_exchange(name, internal=True)
    channel.call("exchange.bind", source=exchange, destination=name)
    channel.bind(queue, name)
    channel.publish("", "a", exchange=exchange)
    assert channel.drain(queue) == ["a"]
    channel.publish("", exchange=name)
    with channel_error("basic.publish", 403, "ACCESS_REFUSED - cannot publish to internal "
                                             f"exchange '{name}' in vhost '/'"):
        channel.receive()


def test_publishing_to_an_absent_exchange_closes_the_channel(channel, name):
    channel.publish("", "a", exchange=name)
    with channel_error("basic.publish", 404, no_such("exchange", name)):
        channel.receive()


def test_cc_and_bcc_add_routing_keys_and_bcc_is_hidden(channel, bound, name):
    queues = [bound("direct", key) for key in ("to", "copy", "blind")]
    channel.publish("to", exchange=name, headers={"BCC": ["blind"], "CC": ["copy", "to", 5]})
    for queue in queues:
        message = channel.take(queue)
        assert (message.routing_key, message.message_count) == ("to", 0)
        assert message.properties == {"headers": {"CC": ["copy", "to", 5]}}


def test_cc_must_be_an_array(channel, queue):
    channel.publish(queue, headers={"CC": "other"})
    with channel_error("basic.publish", 406, "PRECONDITION_FAILED - invalid message: "
                                             '{unacceptable_type_in_header,"CC",longstr}'):
        channel.receive()


def test_bad_binding_is_reported_before_a_locked_queue(connect, channel):
    locked = connect().channel().declare_queue(exclusive=True)
    with precondition_failed_naming("x-match"):
        channel.bind(locked, "amq.headers", arguments={"x-match": "most"})
