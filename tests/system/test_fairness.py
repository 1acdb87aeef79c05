"""However costly one client's requests are, the others are served meanwhile, and the result is
right. limits/test_growth.py shows that no one of them costs more than its size."""

import pytest

from support.client import channel_error, x_arguments
from support.wire import encode_table_entries

pytestmark = pytest.mark.warren_only(reason="RabbitMQ's scheduler pre-empts its processes")


@pytest.fixture
def broker(start_broker):
    return start_broker()


@pytest.fixture
def channel(broker, connect):
    return connect(broker.endpoint).channel()


def bind_many(channel, exchange, count, arguments_of):
    queue = channel.declare_queue()
    channel.connection.write(b"".join(
        channel.frame("queue.bind", queue=queue, exchange=exchange, nowait=True,
                      arguments=arguments_of(number)) for number in range(count)))
    channel.sync()
    return queue


def costly_declarations(channel):
    return (channel.frame("exchange.declare", exchange="x", type="x-modulus-hash", nowait=True,
                          arguments=x_arguments(shards_per_node=1024))) * 800


def costly_publishes(channel):
    """Each is compared with half of the bindings, and matches none."""
    bind_many(channel, "amq.headers", 30_000, lambda number: {"a": 1, "b": 1, "x-n": number})
    return channel.publish_frames("", exchange="amq.headers", headers={"a": 1}) * 1000


@pytest.mark.parametrize("behind_a_wait", [False, True])
@pytest.mark.parametrize("make_flood", [costly_declarations, costly_publishes])
def test_flood_that_fits_one_read_lets_others_in(
    broker, channel, connect, make_flood, behind_a_wait
):
    bystander = connect(broker.endpoint).channel()
    bystander.declare_queue("finished")
    flood = make_flood(channel)

    def gets_in(earlier_floods):
        channel.connection.write(channel.frame("queue.declare", durable=behind_a_wait)
                                 + flood + channel.publish_frames("finished"))
        channel.expect("queue.declare-ok")
        finished = bystander.count("finished")
        bystander.wait_for_count("finished", earlier_floods + 1)
        return finished == earlier_floods

    # A busy machine may hold the bystander itself back for a whole flood, but not each time.
    assert any(map(gets_in, range(3)))


def test_many_headers_are_matched_against_many_arguments(channel):
    table = {f"{number:x}": None for number in range(20_000)}
    queue = bind_many(channel, "amq.headers", 1, lambda _: table)
    del table["0"]
    messages = [channel.publish_frames("", body, "amq.headers", headers=encode_table_entries(h))
                for body, h in [("all", {**table, "0": 1})] * 3 + [("all but one", table)]]
    channel.connection.write(b"".join(messages))
    assert channel.drain(queue) == ["all"] * 3


@pytest.mark.parametrize("exchange", ["amq.direct", "amq.topic"])
def test_many_cc_keys_that_reach_many_bindings_deliver_once(channel, exchange):
    queue = bind_many(channel, exchange, 20_000, lambda number: {"number": number})
    channel.publish("", "once", exchange=exchange, headers={"CC": [""] * 25_000})
    assert channel.drain(queue) == ["once"]


def test_new_timeout_reaches_many_busy_consumers(broker, channel, connect, open_api):
    queue, consumers, prefetch = channel.declare_queue("q"), 1500, 10
    channel.call("basic.qos", prefetch_count=prefetch)
    channel.connection.write(channel.publish_frames(queue) * consumers * prefetch + b"".join(
        channel.frame("basic.consume", queue=queue, consumer_tag=str(number), nowait=True)
        for number in range(consumers)))
    channel.deliveries(consumers * prefetch)
    open_api(broker).put("policies", "/", "p", pattern="q", definition={"consumer-timeout": 1})
    with channel_error(None, 406):
        channel.receive("channel.close")
    connect(broker.endpoint).channel().wait_for_count(queue, consumers * prefetch)


def test_deleting_users_among_many_takes_only_their_permissions(broker, open_api):
    api = open_api(broker)

    users = [f"many{number}" for number in range(10_000)]
    api.post("definitions", users=[{"name": user, "tags": ""} for user in users],
             permissions=[{"user": user, "vhost": "/", "configure": "", "write": "", "read": ""}
                          for user in users])
    api.post("users", "bulk-delete", users=users[:100])
    assert len(api.get("permissions", columns="user")) == 9_900 + 1
