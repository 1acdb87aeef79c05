"""Each kind of link between warren and a real RabbitMQ, in both directions and run by either."""

import pytest

from support.client import numbered
from support.waiting import wait_until

X = "amq.topic"
ONLY_X = "^amq.topic$"


@pytest.fixture(params=["warren", "rabbitmq"])
def ends(request, rabbitmq, make_site):
    """The one that runs the link, and the other."""
    both = make_site(), make_site(rabbitmq)
    return both if request.param == "warren" else both[::-1]


@pytest.mark.parametrize("ack_mode", ["on-confirm", "on-publish", "no-ack"])
@pytest.mark.parametrize("pulls", [True, False])
def test_shovel_moves_a_queue(ends, pulls, ack_mode):
    runner, other = ends
    source, destination = (other, runner) if pulls else ends
    texts = [*numbered(500), "x" * 300_000]
    source.fill("q", texts)
    destination.channel.declare_durable("q", queue_type="quorum")
    runner.shovel(src_uri=other.url if pulls else runner.local, src_queue="q", ack_mode=ack_mode,
                  dest_uri=runner.local if pulls else other.url, dest_queue="q")
    assert destination.take("q", len(texts)) == texts


def test_shovel_between_exchanges_adds_the_same_headers(ends):
    runner, other = ends
    runner.listen(X, "new")
    runner.shovel(src_uri=other.url, src_exchange=X, src_exchange_key="#", dest_uri=runner.local,
                  dest_exchange=X, dest_exchange_key="new", dest_add_forward_headers=True)
    status = runner.wait_for_shovel()
    assert {"name": "s", "type": "dynamic", "src_exchange": X, "dest_exchange_key": "new",
            "src_protocol": "amqp091", "blocked_status": "running"}.items() <= status.items()
    other.channel.publish("old", exchange=X)
    [entry] = runner.channel.take("q").headers["x-shovelled"]
    assert {"shovel-name": "s", "shovel-type": "dynamic", "shovel-vhost": runner.vhost,
            "src-exchange": X, "dest-exchange-key": "new"}.items() <= entry.items()


def test_federated_exchange(ends):
    runner, upstream = ends
    runner.listen(X, "a")
    relay, url = upstream.relay()
    runner.federate(ONLY_X, url, expires=60_000, message_ttl=60_000)
    runner.wait_for_links(type="exchange", exchange=X, upstream_exchange=X, upstream="u0")
    runner.listen(X, "b")
    upstream.wait_for_bindings(X, "a", "b")
    runner.channel.call("queue.unbind", queue="q", exchange=X, routing_key="a")
    upstream.wait_for_bindings(X, "b")
    for key in "ab":
        upstream.channel.publish_confirmed(key, [key], exchange=X)
    message = runner.channel.take("q", no_ack=True)
    [entry] = message.headers["x-received-from"]
    assert message.body == b"b" and entry == {
        "uri": url.replace("guest:guest@", ""), "exchange": X, "redelivered": False,
        "cluster-name": upstream.api.get("cluster-name")["name"], "vhost": upstream.vhost}

    relay.sever()
    upstream.channel.publish_confirmed("b", numbered(200), exchange=X)
    missing = set(numbered(200))
    while missing:
        missing.discard(runner.channel.take("q", no_ack=True).body.decode())
    runner.wait_for_links()
    upstream.wait_for_bindings(X, "b")
    runner.api.delete("policies", runner.vhost, "links")
    wait_until(lambda: not upstream.names("queues"), "the queue's deletion")


@pytest.mark.parametrize("size", [2, 3])
def test_mixed_ring_gives_each_one_copy(ends, make_site, size):
    ring = [*ends, make_site(ends[0].broker)][:size]
    for site, upstream in zip(ring, ring[1:] + ring):
        site.listen(X, "#")
        site.federate(ONLY_X, upstream.url, max_hops=5)
    for site in ring:
        site.wait_for_links()
        site.wait_for_bindings(X, *["#"] * (size - 1))
    for text, origin in zip(numbered(6), ring * 2):
        origin.channel.publish_confirmed("k", [text], exchange=X)
        assert [site.take("q", 1) for site in ring] == [[text]] * size


def test_federated_queue_moves_messages_both_ways(ends, queue_type):
    for site in ends:
        site.channel.declare_durable("q", queue_type=queue_type)
    for site, other in (ends, ends[::-1]):
        site.federate("^q$", other.url, prefetch_count=10)
        site.wait_for_links(type="queue", queue="q")
    ends[1].channel.publish_confirmed("q", numbered(100))
    for site, other in (ends, ends[::-1], ends):
        channel = site.connect()
        tag = channel.consume("q")
        messages = channel.deliveries(100)
        assert sorted((each.body.decode() for each in messages), key=int) == numbered(100)
        channel.call("basic.cancel", consumer_tag=tag)
        wait_until(lambda: other.channel.inspect("q").consumer_count == 0, "the link to stop")
        channel.close()
    assert [entry["visit-count"] for entry in messages[0].headers["x-received-from"]] == [2, 1]
