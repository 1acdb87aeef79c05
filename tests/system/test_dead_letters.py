"""Where dead letters go, what x-death says of them, and when a cycle ends."""

import time

import pytest

from support.client import PERSISTENT, dead_letters_to, deaths, numbered
from support.waiting import outlast
from support.wire import Field


def publish_and_reject(channel, queue, text="a", **options):
    channel.publish(options.pop("routing_key", queue), text, **options)
    channel.reject(channel.take(queue))


def death_headers(which, exchange, queue, reason):
    return {f"x-{which}-death-exchange": exchange, f"x-{which}-death-queue": queue,
            f"x-{which}-death-reason": reason}


def test_dead_letter_carries_its_history_and_loses_its_expiration(
    channel, declare, queue, exchange, queue_type
):
    source = declare(queue_type=queue_type, **dead_letters_to(queue))
    channel.bind(source, exchange, "key")
    kept = {"delivery_mode": PERSISTENT, "priority": 3, "message_id": "id", "timestamp": 1}
    before = int(time.time())
    publish_and_reject(channel, source, exchange=exchange, routing_key="key", expiration="90000",
                       headers={"own": Field("s", 1), "CC": ["copy"], "BCC": ["blind"]}, **kept)

    dead = channel.take(queue)
    assert (dead.body, dead.exchange, dead.routing_key) == (b"a", "", queue)
    assert not dead.redelivered
    assert dead.properties == {**kept, "headers": dead.headers}
    died_at = dead.headers["x-death"][0]["time"]
    assert before <= died_at <= time.time()
    assert dead.typed_headers == {
        "own": Field("s", 1),
        "CC": ["copy"],
        "x-death": [{
            "count": Field("l", 1), "reason": "rejected", "queue": source,
            "time": Field("T", died_at), "exchange": exchange, "routing-keys": ["key", "copy"],
            "original-expiration": "90000",
        }],
        **death_headers("first", exchange, source, "rejected"),
        **death_headers("last", exchange, source, "rejected"),
    }


def test_queue_ttl_leaves_no_original_expiration(channel, declare, queue, queue_type):
    source = declare(queue_type=queue_type, message_ttl=1, **dead_letters_to(queue))
    channel.publish(source)
    dead = channel.take(queue)
    assert deaths(dead) == [(source, "expired", 1)]
    assert "original-expiration" not in dead.headers["x-death"][0]


def test_message_with_no_time_to_live_dies_of_its_size_first(channel, declare, queue):
    source = declare(message_ttl=0, max_length_bytes=4, **dead_letters_to(queue))
    channel.publish_confirmed(source, ["fits", "fits", "too long"])
    reasons = [reason for _ in range(3) for _, reason, _ in deaths(channel.take(queue))]
    assert reasons == ["expired", "expired", "maxlen"]


def test_nack_of_many_dead_letters_them_in_order(channel, declare, queue, queue_type):
    source = declare(queue_type=queue_type, **dead_letters_to(queue))
    texts = numbered(20)
    channel.publish_confirmed(source, texts)
    channel.consume(source)
    channel.send("basic.nack", delivery_tag=channel.deliveries(20)[-1].delivery_tag, multiple=True)
    assert channel.collect(queue, 20) == texts


def test_large_body_arrives_whole(channel, declare, queue):
    body = bytes(range(256)) * 4096
    publish_and_reject(channel, declare(**dead_letters_to(queue)), body)
    assert channel.take(queue).body == body


def test_without_a_key_of_its_own_the_original_keys_route(channel, declare, exchange, queue_type):
    source = declare(queue_type=queue_type, dead_letter_exchange=exchange)
    targets = {key: declare() for key in [source, "copy"]}
    for key, target in targets.items():
        channel.bind(target, exchange, key)
    publish_and_reject(channel, source, headers={"CC": ["copy"]})
    for target in targets.values():
        dead = channel.take(target)
        assert (dead.exchange, dead.routing_key) == (exchange, source)


@pytest.mark.parametrize("key", ["dead", ""])
def test_dead_letter_routing_key_replaces_all_others(channel, declare, queue, exchange, key):
    source = declare(dead_letter_exchange=exchange, dead_letter_routing_key=key)
    passed_over = declare()
    channel.bind(queue, exchange, key)
    for original in [source, "copy"]:
        channel.bind(passed_over, exchange, original)
    publish_and_reject(channel, source, headers={"CC": ["copy"]})
    assert channel.take(queue).routing_key == key
    assert channel.count(passed_over) == 0


def test_internal_exchange_and_its_alternate_take_dead_letters(channel, declare, queue, unique):
    alternate = channel.declare_exchange(unique(), "fanout")
    channel.bind(queue, alternate)
    internal = channel.declare_exchange(unique(), internal=True,
                                        arguments={"alternate-exchange": alternate})
    publish_and_reject(channel, declare(dead_letter_exchange=internal))
    assert channel.take(queue).exchange == internal


def test_headers_exchange_routes_on_the_messages_own_headers(channel, declare, queue, name):
    channel.bind(queue, channel.declare_exchange(name, "headers"), arguments={"colour": "red"})
    source = declare(dead_letter_exchange=name)
    for colour in ["blue", "red"]:
        publish_and_reject(channel, source, colour, headers={"colour": colour})
    assert channel.collect(queue, 1) == ["red"]


@pytest.mark.parametrize("missing", ["exchange", "binding"])
def test_unroutable_dead_letter_is_dropped(channel, declare, queue, name, missing):
    if missing == "binding":
        channel.declare_exchange(name, "fanout")
    source = declare(dead_letter_exchange=name)
    publish_and_reject(channel, source, "lost")
    channel.publish_confirmed(source, ["found"])
    channel.bind(queue, channel.declare_exchange(name, "fanout"))
    channel.reject(channel.take(source))
    assert channel.collect(queue, 1) == ["found"]


def test_ack_purge_and_delete_make_no_dead_letters(channel, declare, queue, queue_type):
    source = declare(queue_type=queue_type, **dead_letters_to(queue))
    channel.publish_confirmed(source, ["acknowledged", "purged"])
    channel.ack(channel.take(source).delivery_tag)
    channel.call("queue.purge", queue=source)
    publish_and_reject(channel, source, "rejected")
    assert channel.collect(queue, 1) == ["rejected"]
    channel.publish_confirmed(source, ["deleted"])
    channel.call("queue.delete", queue=source)
    assert channel.count(queue) == 0


def test_rejection_in_a_transaction_counts_at_commit(channel, declare, queue):
    source = declare(**dead_letters_to(queue))
    channel.publish_confirmed(source, "a")
    channel.call("tx.select")
    message = channel.take(source)
    channel.reject(message)
    channel.call("tx.rollback")
    channel.reject(message)
    assert channel.count(queue) == 0
    channel.call("tx.commit")
    assert deaths(channel.take(queue)) == [(source, "rejected", 1)]


def test_retry_loop_counts_each_queue_and_reason_once(channel, unique, queue_type):
    work, pause = unique(), unique()
    channel.declare_durable(work, queue_type=queue_type, **dead_letters_to(pause))
    channel.declare_durable(pause, queue_type=queue_type, message_ttl=1, **dead_letters_to(work))
    channel.publish(work, "a", expiration="90000")
    message = channel.take(work)
    for attempt in [1, 2, 3]:
        channel.reject(message)
        message = channel.take(work)
        assert deaths(message) == [(pause, "expired", attempt), (work, "rejected", attempt)]
    assert message.headers["x-death"][1]["original-expiration"] == "90000"
    assert message.headers.items() >= death_headers("first", "", work, "rejected").items()
    assert message.headers.items() >= death_headers("last", "", pause, "expired").items()


def test_one_queue_gets_an_entry_for_each_reason(channel, unique):
    work, parked = unique(), unique()
    channel.declare_durable(work, **dead_letters_to(parked))
    channel.declare_durable(parked, **dead_letters_to(work))
    channel.publish(work, expiration="0")
    channel.reject(channel.take(parked))
    channel.reject(channel.take(work))
    assert deaths(channel.take(parked)) == [
        (work, "rejected", 1), (parked, "rejected", 1), (work, "expired", 1),
    ]


def test_rejection_into_the_same_queue_is_no_cycle(channel, declare, queue_type):
    queue = declare(queue_type=queue_type, dead_letter_exchange="")
    publish_and_reject(channel, queue)
    channel.reject(channel.take(queue))
    assert deaths(channel.take(queue)) == [(queue, "rejected", 2)]


@pytest.mark.parametrize("cause", [{"message_ttl": 1}, {"max_length": 0}], ids=["ttl", "length"])
@pytest.mark.parametrize("rejected_before", [False, True])
def test_cycle_without_a_rejection_ends_for_that_target_alone(
    channel, declare, queue, exchange, queue_type, cause, rejected_before
):
    second = declare(queue_type=queue_type, dead_letter_exchange=exchange,
                     dead_letter_routing_key="", **cause)
    first = declare(queue_type=queue_type, **dead_letters_to(second), **cause)
    for target in [first, queue]:
        channel.bind(target, exchange)
    if rejected_before:
        publish_and_reject(channel, declare(**dead_letters_to(first)))
    else:
        channel.publish(first, "a")
    assert channel.collect(queue, 1) == ["a"]
    outlast(2)
    assert [channel.count(each) for each in [first, second, queue]] == [0, 0, 0]


def test_full_queue_that_overflows_into_itself_comes_to_rest(channel, declare):
    queue = declare(max_length=1, dead_letter_exchange="")
    channel.publish_confirmed(queue, "abc")
    assert channel.drain(queue) == ["c"]


@pytest.mark.parametrize("supplied", [
    "junk", [], [1, "two"], [{}], [{"queue": 1, "reason": [], "count": "many"}],
    [{"queue": "elsewhere", "reason": "expired", "count": 2**63 - 1}],
], ids=repr)
def test_publishers_own_x_death_does_no_harm(channel, declare, queue, supplied):
    source = declare(**dead_letters_to(queue))
    channel.publish(source, headers={"x-death": supplied, "x-last-death-queue": 1})
    message = channel.take(source)
    assert message.headers["x-death"] == supplied
    channel.reject(message)
    headers = channel.take(queue).headers
    assert (headers["x-death"][0]["queue"], headers["x-death"][0]["count"]) == (source, 1)
    assert headers["x-last-death-queue"] == source


def test_target_that_overflows_passes_the_dead_letter_on(channel, declare, queue):
    full = declare(max_length=0, overflow="reject-publish-dlx", **dead_letters_to(queue))
    source = declare(**dead_letters_to(full))
    publish_and_reject(channel, source)
    assert deaths(channel.take(queue)) == [(full, "maxlen", 1), (source, "rejected", 1)]
    outlast(100)
    assert channel.count(queue) == 0
