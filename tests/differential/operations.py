"""Random sequences of AMQP operations, as plain data that does not depend on any answer.

A few names are used again and again, so that operations meet. What AMQP leaves open is avoided:
consumers have distinct priorities, and only one queue sends its dead letters through an exchange.
So is what docs/compatibility.md lists, as far as a sequence can tell.
"""

import random
from typing import NamedTuple

from support.client import x_arguments
from support.wire import Field

CLIENTS = 3
QUEUES = ["q0", "q1", "q2"]
EXCHANGES = ["x0", "x1", "x2"]
KEYS = ["a", "b", "a.b", "a.b.c", "", "a..b", *QUEUES]
PATTERNS = ["a", "b", "", "#", "*", "a.*", "a.#", "#.b", "*.*.c", "#.#", "a.#.b", "q0"]
WRONG_QUEUE_ARGUMENTS = [
    x_arguments(**{name: value}) for name, values in {
        "max_length": [-1, "1", 1.5, True], "max_length_bytes": [-1, "x"],
        "message_ttl": [-1, "1", 2**40], "expires": [0, -5, "1"], "overflow": ["spill", 1],
        "max_priority": [256, -1, "2"], "dead_letter_exchange": [1, None],
        "dead_letter_routing_key": ["no exchange", 1], "queue_type": ["other", 1],
        "single_active_consumer": ["yes", 1], "queue_mode": ["slow", 1],
    }.items() for value in values]
WRONG_PROPERTIES = [{"expiration": "-1"}, {"expiration": "soon"}, {"user_id": "other"},
                    {"headers": {"CC": "q1"}}, {"headers": {"BCC": 1}}]


class Operation(NamedTuple):
    """`name` is a method, or else "drop", for a client that vanishes.

    A `delivery_tag` of ("held", n) is that of the client's nth unsettled delivery, if it has any.
    """

    client: int
    name: str
    arguments: dict

    def __str__(self):
        return f"client {self.client}: {self.name} {self.arguments}"


class Author(random.Random):
    """Writes one sequence."""

    def __init__(self, seed):
        super().__init__(seed)
        self._serial = 0
        self._is_quorum = self.chance(0.15)
        # RabbitMQ drops requeued messages over a length limit even if a consumer is ready. So a
        # sequence does without one of the three.
        self._lacks = self.choice(["drop-head", "drop-head", "consumers", "acknowledgements"])
        # Which message is a quorum queue's head, to be dropped, differs after a requeue.
        if self._is_quorum and self._lacks == "consumers":
            self._lacks = "drop-head"
        # And it is slow to notice an expired message that a priority has put at the head.
        self._priorities, self._expirations = self.choice([([0, 1, 3], ["600000"]),
                                                           ([], ["0", "600000"])])
        # It also drops a dead letter that its target refuses.
        self._has_dead_letters = self.chance(0.6)
        self._queues = {queue: self._queue_settings(queue) for queue in QUEUES}
        self._exchanges = {exchange: self._exchange_settings() for exchange in EXCHANGES}
        usual = {
            self.publish: 30, self.get: 10, self.settle: 14, self.consume: 6, self.cancel: 2,
            self.qos: 2, self.recover: 1, self.declare_queue: 4, self.declare_exchange: 3,
            self.bind: 5, self.unbind: 2, self.bind_exchange: 2, self.purge: 1,
            self.delete_queue: 1, self.delete_exchange: 1, self.select: 2,
            self.end_transaction: 2, self.close: 2,
        }
        # A sequence that neglects some operations gets deeper with the rest.
        self._weights = {write: weight * self.choice([0, 1, 1, 3])
                         for write, weight in usual.items()} | {self.publish: 30}
        if self._lacks == "consumers":
            del self._weights[self.consume]

    def write(self, length):
        steps = [*(("queue.declare", {"queue": queue, **settings})
                   for queue, settings in self._queues.items()),
                 *(("exchange.declare", {"exchange": exchange, **settings})
                   for exchange, settings in self._exchanges.items()),
                 *(self.bind() for _ in range(4)),
                 *(write() for write in self.choices(list(self._weights), self._weights.values(),
                                                     k=length))]
        return [Operation(self.choices(range(CLIENTS), [6, 3, 1])[0], *step) for step in steps]

    def chance(self, probability):
        return self.random() < probability

    def flags(self, **probabilities):
        return {name: True for name, each in probabilities.items() if self.chance(each)}

    def some(self, probability, **choices):
        return {name: self.choice(values) for name, values in choices.items()
                if values and self.chance(probability)}

    def queue(self):
        return self.choice(["", "missing", "amq.q"] if self.chance(0.06) else QUEUES)

    def exchange(self):
        return self.choice(["", "missing", "amq.topic"] if self.chance(0.08) else EXCHANGES)

    def serial(self):
        self._serial += 1
        return self._serial

    def _queue_settings(self, queue):
        arguments = self.some(0.2, max_length=[0, 1, 2, 3, Field("b", 2)],
                              max_length_bytes=[0, 10, 25], message_ttl=[0, 600_000],
                              expires=[600_000])
        # In RabbitMQ, a quorum queue's count of returns follows a dead letter.
        counts_returns = self._is_quorum and self._lacks != "acknowledgements"
        if queue == QUEUES[0] and self._has_dead_letters and not counts_returns:
            arguments |= {"dead_letter_exchange": self.choice(["", *EXCHANGES]),
                          **self.some(0.6, dead_letter_routing_key=["a", *QUEUES])}
        if self._is_quorum:
            arguments |= {"queue_type": "quorum", **self.some(0.4, delivery_limit=[0, 1, 2])}
        else:
            arguments |= self.some(0.25, max_priority=self._priorities,
                                   single_active_consumer=[True, False])
            if "dead_letter_exchange" in arguments:
                overflows = ["drop-head", "reject-publish-dlx"]
            elif self._has_dead_letters:
                overflows = ["drop-head"]
            else:
                overflows = ["drop-head", "reject-publish-dlx", "reject-publish"]
            arguments |= self.some(0.5, overflow=overflows)
        if self._lacks == "drop-head" and "reject" not in arguments.get("overflow", ""):
            arguments = {name: value for name, value in arguments.items() if "length" not in name}
        flags = ({"durable": True} if self._is_quorum
                 else self.flags(durable=0.6, exclusive=0.06, auto_delete=0.15))
        return {**flags, "arguments": x_arguments(**arguments)}

    def _exchange_settings(self):
        return {"type": self.choice(["direct", "fanout", "topic", "headers"]),
                **self.flags(durable=0.5, auto_delete=0.2, internal=0.07),
                "arguments": self.some(0.3, **{"alternate-exchange": [*EXCHANGES, "", "missing"]})}

    def declare_queue(self):
        queue = self.queue()
        if not queue:
            return "queue.declare", {"exclusive": True, **self.flags(passive=0.3)}
        settings = self._queues.get(queue, {"passive": queue == "missing"})
        if queue in QUEUES and self.chance(0.3):
            settings = self._queue_settings(queue)
        elif self.chance(0.3):
            wrong = self.choice([each for each in WRONG_QUEUE_ARGUMENTS
                                 if not (self._is_quorum and "x-queue-mode" in each)])
            settings = settings | {"arguments": settings.get("arguments", {}) | wrong}
        return "queue.declare", {"queue": queue, **settings, **self.flags(passive=0.15, nowait=0.1)}

    def declare_exchange(self):
        exchange = self.choice(["", "amq.topic", "amq.x"] if self.chance(0.1) else EXCHANGES)
        settings = self._exchanges.get(exchange)
        if not settings or self.chance(0.3):
            settings = self._exchange_settings()
        elif self.chance(0.15):
            settings = settings | self.choice([{"type": "no-such-type"},
                                               {"arguments": {"alternate-exchange": 1}}])
        return "exchange.declare", {"exchange": exchange, **settings,
                                    **self.flags(passive=0.15, nowait=0.1)}

    def _binding(self):
        arguments = self.some(0.4, colour=["red", "blue", None], size=[1, Field("l", 1)])
        if self.chance(0.3):
            arguments["x-match"] = self.choice(["all", "any", "any", "all-with-x", "any-with-x",
                                                "most", 1])
            arguments |= self.some(0.3, **{"x-shape": ["round"]})
        return {"routing_key": self.choice(PATTERNS), "arguments": arguments}

    def bind(self):
        self._last_binding = {"queue": self.queue(), "exchange": self.exchange(), **self._binding()}
        return "queue.bind", {**self._last_binding, **self.flags(nowait=0.1)}

    def unbind(self):
        if self.chance(0.3):
            self.bind()
        return "queue.unbind", self._last_binding

    def bind_exchange(self):
        return self.choice(["exchange.bind", "exchange.bind", "exchange.unbind"]), {
            "destination": self.exchange(), "source": self.exchange(),
            **(self._binding() if self.chance(0.5) else {}), **self.flags(nowait=0.1)}

    def publish(self):
        exchange = "" if self.chance(0.5) else self.exchange()
        headers = {**self.some(0.4, colour=["red", "blue"], size=[1, 2, Field("s", 1), 1.0]),
                   **self.some(0.06, CC=[["q1"], ["a", "q2", 1]], BCC=[["q2", "b"], []],
                               **{"x-shape": ["round"]})}
        key = self.choice(KEYS if exchange else QUEUES)
        if key in headers.get("BCC", []):  # RabbitMQ would list it after the CC keys in x-death
            headers.pop("CC", None)
        return "basic.publish", {
            "exchange": exchange, "routing_key": key,
            "body": f"m{self.serial()}" + "." * self.choice([0, 0, 8]),
            **self.flags(mandatory=0.3, immediate=0.003),
            **({"headers": headers} if headers else {}),
            **self.some(0.4, delivery_mode=[1, 2], priority=[0, 1, 2, 4]),
            **self.some(0.05, expiration=self._expirations, user_id=["guest"], reply_to=["q1"]),
            **(self.choice(WRONG_PROPERTIES) if self.chance(0.04) else {})}

    def get(self):
        no_ack = self._lacks == "acknowledgements" or self.chance(0.25)
        return "basic.get", {"queue": self.queue(), "no_ack": no_ack}

    def settle(self):
        tag = self.choice([0, 1, 999]) if self.chance(0.05) else ("held", self.randrange(6))
        name, flags = self.choice([("basic.ack", self.flags(multiple=0.3)),
                                   ("basic.reject", self.flags(requeue=0.5)),
                                   ("basic.nack", self.flags(multiple=0.3, requeue=0.5))])
        return name, {"delivery_tag": tag, **flags}

    def _consumer_tag(self):
        return f"c{self.randrange(4)}"

    def consume(self):
        priority = "high" if self.chance(0.03) else self.choice([-1, 1]) * self.serial()
        return "basic.consume", {
            "queue": self.queue(), "consumer_tag": self._consumer_tag(),
            "arguments": x_arguments(priority=priority),
            "no_ack": self._lacks == "acknowledgements" or self.chance(0.15),
            **self.flags(nowait=0.1, exclusive=0 if self._is_quorum else 0.1)}

    def cancel(self):
        return "basic.cancel", {"consumer_tag": self._consumer_tag(), **self.flags(nowait=0.1)}

    def qos(self):
        return "basic.qos", {"prefetch_count": self.choice([0, 1, 1, 2, 3]),
                             **self.some(0.04, prefetch_size=[100])}

    def recover(self):
        return self.choice(["basic.recover", "basic.recover-async"]), self.flags(requeue=0.9)

    def purge(self):
        return "queue.purge", {"queue": self.queue(), **self.flags(nowait=0.1)}

    def delete_queue(self):
        unless = {} if self._is_quorum else self.flags(if_unused=0.3, if_empty=0.3)
        return "queue.delete", {"queue": self.queue(), **unless, **self.flags(nowait=0.1)}

    def delete_exchange(self):
        return "exchange.delete", {"exchange": self.exchange(),
                                   **self.flags(if_unused=0.4, nowait=0.1)}

    def select(self):
        return self.choice([("tx.select", {}), ("confirm.select", self.flags(nowait=0.2))])

    def end_transaction(self):
        return self.choice(["tx.commit", "tx.commit", "tx.rollback"]), {}

    def close(self):
        return self.choice([("channel.close", {}), ("channel.close", {}), ("connection.close", {}),
                            ("drop", {}), ("channel.flow", self.flags(active=0.7))])
