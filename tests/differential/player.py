"""Plays operations to one broker, and notes all that its clients can observe."""

import collections
import contextlib
import re

from operations import CLIENTS, EXCHANGES, QUEUES
from support import wire
from support.client import Connection, Refused
from support.waiting import wait_until

WORK, PROBE = 1, 2  # channel numbers
DECLARES = [wire.METHODS[name][:2] for name in ("queue.declare", "exchange.declare")]
# Counts that docs/compatibility.md lets differ, once an operation has had these arguments.
UNRELIABLE = {"'x-queue-type': 'quorum'": ("queue.declare-ok", "consumer_count"),
              "'expiration': '0'": ("basic.get-ok", "message_count")}
GENERATED_NAME = re.compile(r"amq\.gen-[\w-]+")


def comparable(value):
    """Without what must differ: times, generated names, and the order of a table."""
    if isinstance(value, dict):
        return {key: comparable(value[key]) for key in sorted(value) if key != "time"}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return GENERATED_NAME.sub("amq.gen", value) if isinstance(value, str) else value


class Client:
    """A connection with a channel. Whichever the broker closes is opened again."""

    def __init__(self, endpoint):
        self._endpoint = endpoint
        self.events = collections.defaultdict(list)  # in order for each source, not between them
        self.step = 0
        self.unreliable = set()  # of UNRELIABLE's values
        self._connect()

    def close(self):
        with self._connection:
            self._connection.close()

    def play(self, name, arguments):
        with self._noting_refusal():
            if name == "drop":
                self._connection.drop()
                self._connect()
            elif name == "connection.close":
                self.close()
                self._connect()
            elif name == "basic.publish":
                self._publish(arguments)
            elif "delivery_tag" in arguments:
                self._settle(name, **arguments)
            else:
                self._call(name, arguments)

    def listen(self):
        with self._noting_refusal():
            self._channel.sync()
            self._note_arrivals()
            while self._unconfirmed:
                self._note(self._channel.receive())

    def probe(self, queue):
        """Its counts, or the code of the refusal."""
        try:
            reply = self._probe.inspect(queue)
        except Refused as refusal:
            self._probe = self._reopen(self._probe)
            return refusal.close.reply_code
        return tuple(self._reliable(reply).values())

    def _connect(self):
        self._connection = Connection(self._endpoint).handshake()
        self._probe = self._connection.channel(PROBE)
        self._begin(self._connection.channel(WORK))

    def _reopen(self, channel):
        channel.send("channel.close-ok")
        channel.inbox.clear()
        return self._connection.channel(channel.number)

    def _begin(self, channel):
        self._channel = channel
        self._held = {}  # tag: when and how it came, which unlike the tag is the same everywhere
        self._last_tag = 0
        self._published = None  # counts once confirms are selected
        self._unconfirmed = set()

    @contextlib.contextmanager
    def _noting_refusal(self):
        try:
            yield
        except Refused as refusal:
            self._note_arrivals()
            self._note(refusal.close)
            if refusal.close.name == "channel.close":
                self._begin(self._reopen(self._channel))
            else:
                self._connection.control.send("connection.close-ok")
                self._connection.drop()
                self._connect()

    def _call(self, name, arguments):
        replies = ["basic.get-ok", "basic.get-empty"] if name == "basic.get" else [f"{name}-ok"]
        self._channel.send(name, **arguments)
        if replies[0] in wire.METHODS and not arguments.get("nowait"):
            reply = self._channel.receive(*replies)
            if name == "channel.close":
                self._channel.inbox.clear()  # they were on their way
                self._begin(self._connection.channel(WORK))
            self._note(reply)
        if name == "confirm.select":
            self._published = self._published or 0
        if name.startswith("basic.recover"):
            self._held.clear()

    def _publish(self, arguments):
        self._channel.publish(**arguments)
        if self._published is not None:
            self._published += 1
            self._unconfirmed.add(self._published)

    def _settle(self, name, delivery_tag, **flags):
        if isinstance(delivery_tag, tuple):
            if not self._held:
                return
            tags = sorted(self._held, key=self._held.get)
            delivery_tag = tags[delivery_tag[1] % len(tags)]
        if flags.get("multiple") and delivery_tag in self._held:
            step = self._held[delivery_tag][0]
            delivery_tag = max(tag for tag, held in self._held.items() if held[0] == step)
            self._held = {tag: held for tag, held in self._held.items() if tag > delivery_tag}
        self._held.pop(delivery_tag, None)
        self._channel.send(name, delivery_tag=delivery_tag, **flags)

    def _note_arrivals(self):
        while self._channel.inbox:
            self._note(self._channel.inbox.popleft())

    def _reliable(self, method):
        return {name: value for name, value in method.arguments.items()
                if (method.name, name) not in self.unreliable}

    def _note(self, method):
        arguments = self._reliable(method)
        source = arguments.get("consumer_tag") if method.name in (
            "basic.deliver", "basic.cancel") else method.name
        if method.name in ("basic.ack", "basic.nack"):
            covered = {each for each in self._unconfirmed
                       if method.multiple and each < method.delivery_tag} | {method.delivery_tag}
            self._unconfirmed -= covered
            arguments = {"publishes": sorted(covered)}
        elif "delivery_tag" in arguments:
            self._held[method.delivery_tag] = (self.step, source, method.delivery_tag)
            arguments["delivery_tag"] -= self._last_tag  # so it is always 1
            self._last_tag = method.delivery_tag
        elif method.name == "channel.close" and method.reply_code == 406 and (
                method.class_id, method.method_id) in DECLARES:
            del arguments["reply_text"]  # of several faults, either may be named
        if method.name in wire.METHODS_WITH_CONTENT:
            arguments |= {"body": method.body, **method.properties}
        self.events[source].append((method.name, comparable(arguments)))


class Player:
    """`endpoints` has one for each client. Leaving the block deletes what was made."""

    def __init__(self, endpoints):
        self._endpoints = endpoints
        self._clients = [Client(endpoints[number % len(endpoints)]) for number in range(CLIENTS)]
        self._declarers = {}  # an exclusive queue answers only its own

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for client in self._clients:
            client.close()
        with Connection(self._endpoints[0]) as connection:
            connection.handshake()
            for queue in QUEUES:
                wait_until(lambda: is_deleted(connection, queue), f"the deletion of {queue}")
            channel = connection.channel()
            for exchange in EXCHANGES:
                channel.call("exchange.delete", exchange=exchange)
            connection.close()

    def play(self, operation):
        for client in self._clients:
            client.events.clear()
            client.step += 1
            client.unreliable |= {count for sign, count in UNRELIABLE.items()
                                  if sign in str(operation)}
        client = self._clients[operation.client]
        client.play(operation.name, operation.arguments)
        client.listen()
        if operation.name == "queue.declare" and operation.arguments.get("queue") in QUEUES:
            if isinstance(client.probe(operation.arguments["queue"]), tuple):
                self._declarers[operation.arguments["queue"]] = client

    def observe(self):
        """The queues' counts, and what each client has received since the last operation."""
        seen = {queue: client.probe(queue) for queue, client in self._declarers.items()}
        for number, client in enumerate(self._clients):
            client.listen()
            seen |= {f"client {number}, {source}": list(events)
                     for source, events in client.events.items()}
        return seen

    def drain(self):
        """Takes what is ready in each queue, and gives it in the form of an observation."""
        rest = {}
        for queue in QUEUES:
            client = Client(self._endpoints[0])
            client.unreliable.add(("basic.get-ok", "message_count"))
            while set(client.events) <= {"basic.get-ok"}:
                client.play("basic.get", {"queue": queue, "no_ack": True})
            client.close()
            rest[f"the rest of {queue}"] = client.events["basic.get-ok"]
        return rest


def is_deleted(connection, queue):
    """An exclusive queue outlives its connection by a moment."""
    with contextlib.suppress(Refused):
        return connection.channel().call("queue.delete", queue=queue)
