"""Moving messages between queues, and sending dead letters back, without losing any."""

import json
import socket

import pytest

from support.api import path
from support.brokers import LOOPBACK
from support.client import dead_letters_to, numbered
from support.waiting import wait_until

pytestmark = pytest.mark.warren_only(reason="RabbitMQ moves messages with a shovel")


@pytest.fixture
def move(api):
    return lambda queue, **order: api.post("queues", "/", queue, "move", **order).json


@pytest.fixture
def send_back(api):
    return lambda queue, *destinations: api.post("queues", "/", queue, "send-back",
                                                 destinations=destinations).json


def test_move_keeps_order_and_properties(channel, declare, move, queue_type):
    source, destination = declare(queue_type=queue_type), declare(queue_type=queue_type)
    channel.publish_confirmed(source, numbered(1000), headers={"a": 1}, message_id="m")
    assert move(source, destination=destination, count=3) == {"moved": 3, "kept": 0}
    assert move(source, destination=destination) == {"moved": 997, "kept": 0}
    assert move(source, destination=destination) == {"moved": 0, "kept": 0}

    first = channel.take(destination, no_ack=True)
    assert (first.properties["headers"]["a"], first.properties["message_id"]) == (1, "m")
    assert channel.drain(destination) == numbered(1000)[1:]
    assert channel.count(source) == 0


def test_what_a_full_destination_refuses_stays_in_order(channel, declare, move):
    source, destination = declare(), declare(max_length=10, overflow="reject-publish")
    channel.publish_confirmed(source, numbered(500))
    outcome = move(source, destination=destination)
    assert outcome["moved"] == 10 and "refused" in outcome["reason"]
    assert channel.drain(destination) + channel.drain(source) == numbered(500)


def test_nothing_moves_to_a_queue_that_would_drop_its_head(channel, declare, move):
    source, destination = declare(), declare(max_length=10)
    channel.publish_confirmed(source, numbered(20))
    outcome = move(source, destination=destination)
    assert outcome["moved"] == 0 and "length limit" in outcome["reason"]
    assert channel.drain(source) == numbered(20)


def test_staying_does_not_count_towards_a_delivery_limit(channel, declare, send_back):
    source = declare(queue_type="quorum", delivery_limit=1)
    channel.publish_confirmed(source, ["no dead letter"])
    for _ in range(3):
        assert send_back(source)["kept"] == 1
    assert not channel.take(source).redelivered


def test_copy_goes_nowhere_else_for_its_cc_header(channel, declare, move):
    source, copied, destination = declare(), declare(), declare()
    channel.publish_confirmed(source, ["one"], headers={"CC": [copied]})
    move(source, destination=destination)
    assert [channel.count(queue) for queue in (source, copied, destination)] == [0, 1, 1]


def test_dead_letters_return_to_their_queues_and_the_rest_stay(channel, declare, unique, send_back):
    morgue = declare()
    first, second, gone, deduplicating = queues = [unique() for _ in range(4)]
    for queue in queues:
        window = {"deduplication_window": 9} if queue == deduplicating else {}
        channel.declare_durable(queue, **dead_letters_to(morgue), **window)
    channel.publish_confirmed(morgue, ["alive"])
    for count, queue in enumerate(queues, 2):
        channel.publish_confirmed(queue, [queue], message_id="id")
        channel.reject(channel.take(queue))
        channel.wait_for_count(morgue, count)
    channel.call("queue.delete", queue=gone)

    assert send_back(morgue, *queues) == {
        "moved": 2, "kept": 3, "reason": "it is not a dead letter of another queue", "unlisted": {}}
    assert (channel.drain(first), channel.drain(second)) == ([first], [second])
    assert channel.drain(morgue) == ["alive", gone, deduplicating]


def test_dead_letter_that_dies_again_at_once_goes_back_only_once(channel, declare, name, send_back):
    morgue = declare()
    channel.declare_durable(name, **dead_letters_to(morgue), max_length=0)
    channel.publish_confirmed(name, numbered(300))
    channel.wait_for_count(morgue, 300)
    assert send_back(morgue, name)["moved"] == 300
    channel.wait_for_count(morgue, 300)


def test_forged_header_leads_only_to_a_listed_queue(channel, declare, name, send_back):
    morgue, private = declare(), declare()
    channel.declare_durable(name, **dead_letters_to(morgue))
    channel.publish_confirmed(morgue, ["a", "b"], headers={"x-last-death-queue": private})
    channel.publish_confirmed(morgue, ["c"], headers={"x-last-death-queue": name, "CC": [private]})
    channel.drain(private)  # CC has put one there
    assert send_back(morgue)["unlisted"] == {private: {"messages": 2, "dead_letters": False},
                                             name: {"messages": 1, "dead_letters": True}}

    outcome = send_back(morgue, name)
    assert list(outcome["unlisted"]) == [private] and "not among" in outcome["reason"]
    assert [channel.drain(queue) for queue in (morgue, name, private)] == [["a", "b"], ["c"], []]


def test_send_back_needs_destinations_and_the_right_to_publish(api, vhost, connect_to, make_user):
    channel = connect_to(vhost).channel()
    channel.fill(channel.declare_queue("morgue"), ["one"], headers={"x-last-death-queue": "to"})
    channel.declare_queue("to")
    reader = make_user("administrator", vhost, write="^(morgue|to)$").api
    for client, order, status in [(api, {}, 400), (api, {"destinations": "to"}, 400),
                                  (api, {"destinations": ["to", 1]}, 400),
                                  (reader, {"destinations": ["to"]}, 401)]:
        reply = client.request("POST", path("queues", vhost, "morgue", "send-back"), order)
        assert reply.status == status
    assert (channel.drain("morgue"), channel.drain("to")) == (["one"], [])


def test_refused_move_touches_nothing(api, vhost, connect_to, make_user):
    channel = connect_to(vhost).channel()
    channel.fill(channel.declare_queue("from"), ["one"])
    channel.declare_queue("to")
    target = path("queues", vhost, "from", "move")
    for client, order, status in [
        (api, {}, 400), (api, {"destination": "from"}, 400), (api, {"destination": "absent"}, 404),
        (api, {"destination": "to", "count": 0}, 400),
        (make_user("management", vhost, write="").api, {"destination": "to"}, 401),
        (make_user("management", vhost, read="").api, {"destination": "to"}, 401),
    ]:
        assert client.request("POST", target, order).status == status
    assert not channel.take("from").redelivered


def test_message_of_another_user_id_stays(vhost, connect_to, make_user):
    channel = connect_to(vhost).channel()
    channel.fill(channel.declare_queue("from"), ["signed"], user_id="guest")
    channel.publish_confirmed("from", ["plain"])
    channel.declare_queue("to")
    outcome = make_user("management", vhost).api.post("queues", vhost, "from", "move",
                                                      destination="to").json
    assert "user_id" in outcome["reason"]
    assert (channel.drain("from"), channel.drain("to")) == (["signed"], ["plain"])


@pytest.mark.parametrize("fault", ["kill", "hang up"])
def test_interrupted_move_loses_nothing(node, open_api, fault):
    texts = numbered(5000)
    channel = node.channel
    channel.publish_confirmed(channel.declare_durable("from"), texts)
    channel.declare_durable("to")
    order = json.dumps({"destination": "to"}).encode()
    head = open_api(node.broker).head("POST", path("queues", "/", "from", "move"), len(order))
    with socket.create_connection((LOOPBACK, node.broker.management_port)) as peer:
        peer.sendall(head + order)
        wait_until(lambda: channel.count("to"), "the move to begin")
        if fault == "kill":
            channel = node.restart("kill")

    api = open_api(node.broker)
    wait_until(lambda: api.get("queues", "/", "from")["messages_unacknowledged"] == 0, "its end")
    found = channel.drain("from") + channel.drain("to")
    assert set(found) == set(texts)
    assert fault == "kill" or len(found) == len(texts)
