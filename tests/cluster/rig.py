"""A cluster with clients of each node, and what the tests ask of it again and again."""

import contextlib
import select
import uuid
from typing import NamedTuple

from support import payloads
from support.api import Api
from support.client import PERSISTENT, Connection, Disconnected, Refused
from support.cluster import Cluster
from support.ctl import Ctl
from support.waiting import wait_until


class Replicas(NamedTuple):
    """The sets hold the leader too."""

    leader: object
    members: set
    in_sync: set


class Rig(Cluster):
    def __init__(self, directory, config=None, **options):
        # Each start writes a whole journal file.
        super().__init__(directory, config={"journal.file_size": "1MiB", **(config or {})},
                         **options)
        self._clients = contextlib.ExitStack()

    def close_clients(self):
        self._clients.close()

    def connect(self, node, endpoint=None, **options):
        connection = self._clients.enter_context(Connection(endpoint or node.endpoint))
        return connection.handshake(**options)

    def channel(self, node):
        """On a new connection."""
        return self.connect(node).channel()

    def channels(self):
        """One on each node."""
        return [self.channel(node) for node in self.nodes]

    def api(self, node):
        return self._clients.enter_context(Api(node.management_url))

    def ctl(self, node):
        return Ctl(env=Ctl.of(node).env)

    def declare(self, leader, queue=None, **arguments):
        """Declares a durable queue from the node that will lead it."""
        return self.channel(leader).declare_durable(queue or f"test-{uuid.uuid4().hex[:12]}",
                                                    **arguments)

    def set_policy(self, queue, **definition):
        """For this queue alone: ha_mode="all" stands for ha-mode."""
        self.api(self._any_node()).put("policies", "/", queue, pattern=f"^{queue}$", definition={
            key.replace("_", "-"): value for key, value in definition.items()})

    def replicas(self, queue, asked=None, vhost="/"):
        with Api((asked or self._any_node()).management_url) as api:
            row = api.get("queues", vhost, queue)
        if row["type"] == "quorum":
            names = row["members"], row["online"]
        else:
            names = ([row["node"], *row.get(field, [])]
                     for field in ("slave_nodes", "synchronised_slave_nodes"))
        return Replicas(self.node(row["node"]), *(set(map(self.node, each)) for each in names))

    def wait_for_replicas(self, queue, nodes=None, asked=None, vhost="/"):
        """Waits until exactly these nodes, or all, hold the queue in sync."""
        wanted = set(nodes or self.nodes)
        wait_until(lambda: self.replicas(queue, asked, vhost)[1:] == (wanted, wanted),
                   f"{queue} to be in sync on {wanted}")

    def status(self, node):
        return self.ctl(node).json("cluster_status")

    def is_in_service(self, node):
        with Api(node.management_url) as api:
            return api.status("GET", "health", "checks", "is-in-service") == 200

    def accepts_clients(self, node):
        try:
            with Connection(node.endpoint) as connection:
                connection.handshake().channel()
        except (ConnectionError, Disconnected, Refused):
            return False
        return True

    def wait_until_serving(self, *nodes):
        for node in nodes or self.nodes:
            wait_until(lambda: self.is_in_service(node) and self.accepts_clients(node),
                       f"{node} to serve")

    def _any_node(self):
        return next(node for node in self.nodes if node.running)


def names(nodes):
    return sorted(node.node_name for node in nodes)


def fill(channel, queue, numbers, size=100):
    channel.publish_confirmed(queue, (payloads.make(number, size) for number in numbers))


def assert_holds(channel, queue, numbers):
    """The queue gives exactly these messages, whole and in order, and is then empty."""
    channel = channel.connection.channel()
    channel.call("basic.qos", prefetch_count=1000)
    tag = channel.consume(queue)
    for number in numbers:
        delivery = channel.expect("basic.deliver")
        arrived = payloads.number_of(delivery.body)
        assert arrived == number, f"message {arrived} came in place of {number}"
        channel.ack(delivery.delivery_tag)
    channel.call("basic.cancel", consumer_tag=tag)
    assert not channel.inbox and channel.count(queue) == 0


def assert_replica_holds(cluster, node, queue, numbers):
    """Makes it the only replica, so that no other can answer for it."""
    cluster.set_policy(queue, ha_mode="nodes", ha_params=[node.node_name])
    cluster.wait_for_replicas(queue, [node])
    assert_holds(cluster.channel(node), queue, numbers)


def start_publish(channel, queue, number):
    """Returns the channel on which the answer will come."""
    channel = channel.connection.channel()
    channel.call("confirm.select")
    channel.publish(queue, payloads.make(number, 100), delivery_mode=PERSISTENT)
    return channel


def stays_silent(channel, seconds):
    connection = channel.connection
    return not (channel.inbox or connection.has_buffered_input
                or select.select([connection.socket], [], [], seconds)[0])


def reply_code(channel, reply):
    """200 if this reply comes, or else the code of the refusal."""
    try:
        channel.expect(reply)
    except Refused as refusal:
        return refusal.close.reply_code
    return 200
