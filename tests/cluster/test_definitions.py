"""A definition is everywhere by the time that its change is answered (C8)."""

import itertools
from dataclasses import replace

import pytest

from rig import reply_code
from support.client import channel_error, connection_error, login_refused, x_arguments

ROUNDS = 10


@pytest.mark.parametrize("durable", [True, False], ids=["durable", "transient"])
def test_each_change_holds_at_once_on_the_other_nodes(shared, unique, durable):
    for one, two, three in itertools.permutations(shared.channels()):
        exchange = one.declare_exchange(unique(), durable=durable)
        queue = two.declare_queue(unique(), durable=durable)
        three.bind(queue, exchange, "key")
        assert one.is_routable("key", exchange=exchange)
        two.call("queue.unbind", queue=queue, exchange=exchange, routing_key="key")
        assert not three.is_routable("key", exchange=exchange)
        assert one.call("queue.delete", queue=queue).message_count == 1
        with channel_error("queue.declare", 404):
            three.connection.channel().inspect(queue)
        two.call("exchange.delete", exchange=exchange)
        with channel_error("exchange.declare", 404):
            one.connection.channel().declare_exchange(exchange, passive=True)


def test_user_can_log_in_anywhere_at_once_and_is_thrown_out_everywhere(shared, name):
    first, second, third = map(shared.api, shared.nodes)
    first.put("vhosts", name)
    second.put("users", name, password="secret", tags="")
    third.put("permissions", name, name, configure=".*", write=".*", read=".*")
    logins = [(node, replace(node.endpoint, user=name, password="secret", vhost=name))
              for node in shared.nodes]
    connections = [shared.connect(*login) for login in logins]

    first.delete("users", name)
    for login, connection in zip(logins, connections):
        with login_refused():
            shared.connect(*login)
        with connection_error(None, 320):
            connection.control.receive()
    second.delete("vhosts", name)


def test_policy_reaches_a_queue_on_another_node_at_once(shared):
    queue = shared.declare(shared.nodes[1])
    shared.set_policy(queue, max_length=1, overflow="reject-publish")
    assert shared.channel(shared.nodes[2]).offer(queue, "ab") == [True, False]


def race(connections, method, *argument_sets):
    """Sends the method from every connection before any answer is read; returns the codes."""
    channels = [connection.channel() for connection in connections]
    for channel, arguments in zip(channels, itertools.cycle(argument_sets)):
        channel.send(method, **arguments)
    return [reply_code(channel, f"{method}-ok") for channel in channels]


@pytest.fixture
def connections(shared):
    return [shared.connect(node) for node in shared.nodes]


def test_racing_equal_declarations_make_one_queue(connections, unique):
    for _ in range(ROUNDS):
        queue = unique()
        assert race(connections, "queue.declare", {"queue": queue, "durable": True}) == [200] * 3
        for connection, text in zip(connections, "abc"):
            connection.channel().publish_confirmed(queue, [text])
        assert connections[0].channel().drain(queue) == ["a", "b", "c"]


def test_one_of_racing_unequal_declarations_wins_everywhere(connections, unique):
    for _ in range(ROUNDS):
        queue = unique()
        rivals = [{"queue": queue, "durable": True, "arguments": x_arguments(max_length=length)}
                  for length in (1, 2, 3)]
        codes = race(connections, "queue.declare", *rivals)
        assert sorted(codes) == [200, 406, 406]
        assert race(connections, "queue.declare", rivals[codes.index(200)]) == [200] * 3


def test_one_of_racing_exclusive_declarations_wins(connections, unique):
    for _ in range(ROUNDS):
        codes = race(connections, "queue.declare", {"queue": unique(), "exclusive": True})
        assert sorted(codes) == [200, 405, 405]


def test_binding_that_races_a_deletion_is_not_left_behind(shared, unique):
    binder, deleter, witness = shared.channels()
    exchange = witness.declare_exchange(unique(), "fanout")
    for _ in range(ROUNDS):
        queue = witness.declare_durable(unique())
        binding = binder.connection.channel()
        binding.send("queue.bind", queue=queue, exchange=exchange)
        deleter.call("queue.delete", queue=queue)
        assert reply_code(binding, "queue.bind-ok") in (200, 404)
        witness.declare_durable(queue)
        assert not any(channel.is_routable("", exchange=exchange)
                       for channel in (binder, deleter, witness))


def test_racing_declarations_keep_to_a_vhosts_queue_limit(shared, name, unique):
    api = shared.api(shared.nodes[0])
    api.put("vhosts", name)
    api.put("vhost-limits", name, "max-queues", value=1)
    connections = [shared.connect(node, replace(node.endpoint, vhost=name))
                   for node in shared.nodes]
    codes = race(connections, "queue.declare", *({"queue": unique()} for _ in connections))
    assert sorted(codes) == [200, 406, 406]
    api.delete("vhosts", name)


def test_limits_on_connections_and_channels_count_over_the_cluster(shared, name):
    first, second, third = shared.nodes
    api = shared.api(first)
    api.put("vhosts", name)
    api.put("users", name, password="secret", tags="")
    api.put("permissions", name, name, configure="", write="", read="")
    api.put("vhost-limits", name, "max-connections", value=2)
    api.put("user-limits", name, "max-channels", value=1)

    def connect(node):
        endpoint = replace(node.endpoint, vhost=name, user=name, password="secret")
        return shared.connect(node, endpoint)

    def await_news():
        """A listing crosses each link after the counts have."""
        shared.api(third).get("connections")

    one, two = connect(first), connect(second)
    one.channel()
    await_news()
    with connection_error("connection.open", 530):
        connect(third)
    two.close()
    await_news()
    three = connect(third)
    with connection_error(None, 530):
        three.channel()


def test_large_vhost_is_replaced_while_it_is_being_emptied(shared, name):
    def make(node, count):
        shared.api(node).post("definitions", vhosts=[{"name": name}], permissions=[
            {"vhost": name, "user": "guest", "configure": ".*", "write": ".*", "read": ".*"}
        ], queues=[{"vhost": name, "name": str(number)} for number in range(count)])
        return shared.connect(node, replace(node.endpoint, vhost=name)).channel()

    first, second, third = shared.nodes
    channel = make(first, 600)
    channel.publish_confirmed("0", ["old"])
    shared.api(second).delete("vhosts", name)
    with connection_error(None, 320):
        channel.sync()
    channel = make(third, 1)
    channel.publish_confirmed("0", ["new"])
    assert channel.drain("0") == ["new"]
    assert len(shared.api(first).get("queues", name)) == 1
    shared.api(first).delete("vhosts", name)


def test_nodes_with_vhost_defaults_join_and_furnish_a_vhost(start_cluster):
    cluster = start_cluster(size=2, config={"default_users.app.password": "secret",
                                            "default_limits.vhosts.1.max_queues": 5})
    first, second = cluster.nodes
    cluster.ctl(first)("add_vhost", "v")
    cluster.connect(second, replace(second.endpoint, vhost="v", user="app", password="secret"))
    assert cluster.api(second).get("vhost-limits", "v")[0]["value"] == {"max-queues": 5}
