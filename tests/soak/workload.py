"""The chores of a soak. Each uses names that are new, and leaves nothing behind."""

import contextlib
import dataclasses
import itertools

from support import payloads
from support.api import Api
from support.client import (PERSISTENT, Connection, channel_error, connection_error,
                            dead_letters_to, numbered, x_arguments)
from support.links import Site

REPLY_TO = "amq.rabbitmq.reply-to"
POLLED = [
    "/api/overview?msg_rates_age=60&msg_rates_incr=5", "/api/nodes", "/api/connections",
    "/api/queues?page=1&sort=messages&name=a&use_regex=true", "/api/channels", "/api/consumers",
    "/api/exchanges", "/api/bindings", "/api/vhosts", "/api/definitions", "/api/cluster",
    "/api/health/checks/alarms", "/api/aliveness-test/%2F", "/metrics", "/metrics/per-object",
]
STANDING_QUEUES = {
    "classic": {},
    "quorum": {"queue_type": "quorum"},
    "lazy": {"queue_mode": "lazy"},
    "priorities": {"max_priority": 3},
    "deduplicated": {"deduplication_window": 20},
}
CHORES = []


def chore(function):
    CHORES.append(function)
    return function


class Workload:
    """Its own connections, channels and queues last for the whole soak."""

    def __init__(self, nodes, tls_ports, tls_context, random):
        self.nodes, self.random = nodes, random
        self.messages = self.connections = self.requests = self.queues = 0
        self._tls_ports, self._tls_context = tls_ports, tls_context
        self._numbers = itertools.count()
        self.publisher, self.consumer = self.connect().channel(), self.connect().channel()
        self.publisher.call("confirm.select")
        self._published = 0
        self.consumer.call("basic.qos", prefetch_count=50)
        for queue, arguments in STANDING_QUEUES.items():
            self.consumer.consume(self.consumer.declare_durable(queue, **arguments))
        self.api = Api(nodes[0].management_url)
        # One message that is never consumed must pin neither journal nor segments.
        self.publish(self.publisher.declare_durable("ancient"), 1)

    def close(self):
        self.publisher.connection.drop()
        self.consumer.connection.drop()
        self.api.close()

    def run_round(self, after_each=lambda: None):
        for each in self.random.sample(CHORES, len(CHORES)):
            each(self)
            after_each()

    def name(self):
        return f"soak-{next(self._numbers):09}"

    def dial(self, **login):
        self.connections += 1
        node = self.random.choice(self.nodes)
        endpoint = dataclasses.replace(node.endpoint, **login)
        if self.random.random() < 0.8:
            return Connection(endpoint)
        secure = dataclasses.replace(endpoint, port=self._tls_ports[node])
        return Connection(secure).start_tls(self._tls_context)

    def connect(self):
        return self.dial().handshake()

    @contextlib.contextmanager
    def visit(self):
        """A channel of a new connection, which ends with or without a goodbye."""
        with self.connect() as connection:
            yield connection.channel()
            if self.random.random() < 0.5:
                connection.close()

    @contextlib.contextmanager
    def queue(self, **arguments):
        self.queues += 1
        queue = self.publisher.declare_durable(self.name(), **arguments)
        yield queue
        self.publisher.call("queue.delete", queue=queue)

    def publish(self, routing_key, count, size=None, **options):
        for number in range(count):
            body = payloads.make(number, size or self.random.choice([20, 200, 2000, 20_000]))
            self.publisher.publish(routing_key, body, **{
                "delivery_mode": self.random.choice([1, PERSISTENT, PERSISTENT]),
                "priority": self.random.randrange(6), "message_id": self.name(), **options})
        self.publisher.wait_for_confirms(self._published + 1, self._published + count)
        self._published += count
        self.messages += count


def receive(channel, count):
    for _ in range(count):
        delivery = channel.receive("basic.deliver")
        payloads.number_of(delivery.body)
        channel.ack(delivery.delivery_tag)


@chore
def steady_traffic(work):
    for queue in STANDING_QUEUES:
        work.publish(queue, 30)
        work.consumer.reject(work.consumer.receive("basic.deliver"), requeue=True)
        receive(work.consumer, 30)


@chore
def backlog_on_disk(work):
    with work.queue(queue_mode="lazy") as queue, work.visit() as channel:
        work.publish(queue, 12, size=60_000)
        ending = work.random.choice(["consume", "purge", "delete"])
        if ending == "consume":
            channel.consume(queue)
            receive(channel, 12)
        elif ending == "purge":
            channel.call("queue.purge", queue=queue)


@chore
def consumer_that_vanishes(work):
    with work.queue(queue_type=work.random.choice(["classic", "quorum"])) as queue:
        work.publish(queue, 5)
        for _ in range(2):
            with work.visit() as channel:
                channel.consume(queue)
                channel.deliveries(5)


@chore
def queues_that_go_by_themselves(work):
    with work.visit() as channel:
        for options in ({"exclusive": True}, {"auto_delete": True},
                        {"durable": True, "arguments": x_arguments(expires=1000)}):
            work.queues += 1
            queue = channel.declare_queue(**options)
            channel.consume(queue)
            work.publish(queue, 2)


@chore
def broken_clients(work):
    work.dial().drop()
    with work.dial() as connection:
        connection.start()
    with work.dial(vhost=work.name()) as connection, connection_error("connection.open", 530):
        connection.handshake()
    with work.connect() as connection:
        channel = connection.channel()
        connection.write(channel.publish_frames("classic", bytes(200_000))[:150_000])
    with work.connect() as connection, connection_error("channel.open", 504):
        connection.channel().call("channel.open")


@chore
def channels_that_fail(work):
    channel = work.publisher.connection.channel(100)
    with channel_error("queue.declare", 404):
        channel.inspect(work.name())
    channel.send("channel.close-ok")


@chore
def routing(work):
    kind = work.random.choice(["direct", "fanout", "topic", "headers", "x-consistent-hash"])
    channel = work.publisher
    exchange = channel.declare_exchange(work.name(), kind, durable=work.random.random() < 0.5,
                                        arguments={"alternate-exchange": "amq.fanout"})
    key = "1" if kind == "x-consistent-hash" else f"a.{work.name()}.#"
    with work.queue() as queue:
        channel.bind(queue, exchange, key, arguments={work.name(): 1, "x-match": "any"})
        channel.bind(queue, "amq.topic", f"*.{work.name()}")
        channel.call("exchange.bind", destination=exchange, source="amq.direct", routing_key=key)
        work.publish(key, 5, exchange="amq.direct")
    channel.call("exchange.delete", exchange=exchange)


@chore
def dead_letters(work):
    limit = work.random.choice([{"message_ttl": 1}, {"max_length": 0}])
    with work.queue(**limit, **dead_letters_to("classic")) as queue:
        work.publish(queue, 10)
        receive(work.consumer, 10)


@chore
def delayed_messages(work):
    exchange = work.publisher.declare_exchange(work.name(), "x-delayed-message", durable=True,
                                               arguments=x_arguments(delayed_type="fanout"))
    work.publisher.bind("quorum", exchange)
    work.publish("", 3, exchange=exchange, headers={"x-delay": 600_000})
    work.publish("", 5, exchange=exchange, headers={"x-delay": 5})
    receive(work.consumer, 5)
    work.publisher.call("exchange.delete", exchange=exchange)


@chore
def transactions(work):
    with work.queue() as queue, work.visit() as channel:
        channel.call("tx.select")
        for ending in ("tx.rollback", "tx.commit"):
            channel.publish(queue, "kept", delivery_mode=PERSISTENT)
            channel.publish(work.name(), "returned", mandatory=True)
            channel.call(ending)
        channel.ack(channel.take(queue).delivery_tag)
        channel.publish(queue, "never committed")


@chore
def direct_replies(work):
    with work.queue() as queue, work.visit() as caller:
        caller.consume(REPLY_TO, no_ack=True)
        caller.publish(queue, "question", reply_to=REPLY_TO)
        work.publish(work.publisher.take(queue, no_ack=True).properties["reply_to"], 1)
        caller.deliveries(1)


@chore
def polling(work):
    with Api(work.random.choice(work.nodes).management_url) as visitor:
        for target in work.random.sample(POLLED, 5):
            assert work.random.choice([work.api, visitor]).request("GET", target).status == 200
        assert visitor.status("GET", "queues", "/", work.name()) == 404
    work.requests += 6


@chore
def policies(work):
    with work.queue() as queue:
        work.publish(queue, 5)
        for replicas in work.random.sample([1, 2, 3], 2):
            work.api.put("policies", "/", queue, pattern=f"^{queue}$", definition={
                "ha-mode": "exactly", "ha-params": replicas, "max-length": replicas})
        work.api.delete("policies", "/", queue)
    work.requests += 3


@chore
def tenant_with_a_shovel(work):
    user = work.name()
    with contextlib.closing(Site(work.random.choice(work.nodes), work.name())) as site:
        site.api.put("users", user, password="secret", tags="management")
        site.api.put("permissions", site.vhost, user, configure=user, write=".*", read=".*")
        site.fill("from", numbered(3))
        site.channel.declare_durable("to")
        site.shovel(src_uri=site.local, src_queue="from", dest_uri=site.url, dest_queue="to")
        assert site.take("to", 3) == numbered(3)
        site.api.delete("users", user)
    work.queues += 2
    work.connections += 2
    work.requests += 6
