"""Seeded work for test_power_loss.py, and a record of what the broker promised at which step.

Time is the size of the broker's disk trace, so each promise has a place among the file operations.
"""

import collections
import math
from dataclasses import dataclass, field

from support import payloads
from support.client import PERSISTENT, Connection, dead_letters_to
from support.ctl import Ctl
from support.waiting import outlast

QUEUES = {"work": dead_letters_to("dead"), "backlog": {}, "lazy": {"queue_mode": "lazy"}}
PASSING = "passing"  # is deleted and declared again, under the same name
DEAD = "dead"


@dataclass
class Request:
    asked: float = math.inf
    durable: float = math.inf

    def may_count(self, time):
        return self.asked < time

    def must_count(self, time):
        return self.durable <= time


@dataclass
class Thing:
    """A definition, or one queue's copy of a message."""

    added: Request
    removed: Request = field(default_factory=Request)
    delivered: float = math.inf
    is_rejected: bool = False

    def may_exist(self, time):
        return self.added.may_count(time) and not self.removed.must_count(time)

    def must_exist(self, time):
        return self.added.must_count(time) and not self.removed.may_count(time)


class Workload:
    def __init__(self, broker, rng):
        self.broker, self.rng = broker, rng
        self.definitions = collections.defaultdict(list)  # by (kind, name): each incarnation
        self.messages = collections.defaultdict(dict)  # by queue and number
        self.reset = Request()
        self.earlier_lives = 0
        self._last_number = 0

    @property
    def now(self):
        return self.earlier_lives + self._trace.stat().st_size

    def live(self, trace, actions, ending):
        """One run of the broker. It ends by "stop", "kill" or "reset"."""
        self._trace, self._unsynced = trace, []
        self.broker.start()
        with Connection(self.broker.endpoint) as self._connection:
            self._channel = self._connection.handshake().channel()
            for queue, arguments in {DEAD: {}, **QUEUES}.items():
                if not self._exists(("queue", queue)):
                    self._declare(queue, **arguments)
            for action in actions:
                getattr(self, action)()
            self._connection.close()
        if ending == "kill":
            self.broker.kill()
            return
        if ending == "reset":
            Ctl.of(self.broker)("stop_app")
            self.reset.asked = self.now
            Ctl.of(self.broker)("reset")
            self.reset.durable = self.now
        self.broker.stop()
        self._note_durable(self._unsynced)

    def choose_actions(self, count):
        weights = {"publish": 10, "acknowledge": 4, "commit": 4, "reject": 2, "purge": 0.5,
                   "toggle_queue": 3, "leave_stragglers": 0.3}
        return self.rng.choices(list(weights), list(weights.values()), k=count)

    def publish(self):
        queues = [*QUEUES, *[PASSING] * self._exists(("queue", PASSING))]
        channel = self._connection.channel()
        channel.call("confirm.select")
        added, count = Request(self.now), self.rng.randint(1, 8)
        for _ in range(count):
            key = self.rng.choice([*queues, ""])
            is_persistent = self.rng.random() < 0.9
            self._last_number += 1
            for queue in ([key] if key else queues) * is_persistent:
                self.messages[queue][self._last_number] = Thing(added)
            size = self.rng.randint(payloads.MIN_SIZE, self.rng.choice([200, 5_000, 40_000]))
            channel.publish(key, payloads.make(self._last_number, size),
                            exchange="" if key else "amq.fanout",
                            delivery_mode=PERSISTENT if is_persistent else 1)
        channel.wait_for_confirms(1, count)
        added.durable = self.now
        channel.close()

    def acknowledge(self):
        channel = self._connection.channel()
        self._unsynced += self._settle_some(channel, self.rng.choice(list(QUEUES)))
        channel.close()

    def commit(self):
        channel = self._connection.channel()
        channel.call("tx.select")
        settled = self._settle_some(channel, self.rng.choice(list(QUEUES)))
        channel.call("tx.commit")
        self._note_durable(settled)
        channel.close()

    def reject(self):
        channel = self._connection.channel()
        for message, thing in self._get(channel, "work", 3):
            thing.is_rejected = thing.is_rejected or thing.removed.asked == math.inf
            self.messages[DEAD].setdefault(payloads.number_of(message.body),
                                           Thing(Request(self.now)))
            self._unsynced += self._ask_removal([thing])
            channel.reject(message)
        channel.close()

    def purge(self):
        self._unsynced += self._ask_removal(self.messages["lazy"].values())
        self._channel.call("queue.purge", queue="lazy")

    def toggle_queue(self):
        if not self._exists(("queue", PASSING)):
            self._declare(PASSING)
            return
        doomed = self._ask_removal([*self.messages[PASSING].values(),
                                    *(self.definitions[kind, PASSING][-1]
                                      for kind in ("queue", "binding"))])
        self._channel.call("queue.delete", queue=PASSING)
        self._note_durable(doomed)

    def leave_stragglers(self):
        """A segment that is mostly dead is rewritten once it has been left alone for a second."""
        channel = self._connection.channel()
        self._unsynced += self._settle_some(channel, "backlog", most=40, share=0.85)
        channel.close()
        outlast(1200)

    def _exists(self, definition):
        return any(thing.removed.asked == math.inf for thing in self.definitions[definition])

    def _declare(self, queue, **arguments):
        self._define(("queue", queue), lambda: self._channel.declare_durable(queue, **arguments))
        if queue != DEAD:
            self._define(("binding", queue), lambda: self._channel.bind(queue, "amq.fanout"))

    def _define(self, definition, declare):
        added = Request(self.now)
        self.definitions[definition].append(Thing(added))
        declare()
        added.durable = self.now

    def _get(self, channel, queue, most):
        for _ in range(most):
            if not (message := channel.get(queue)):
                return
            transient = Thing(Request())
            thing = self.messages[queue].get(payloads.number_of(message.body), transient)
            thing.delivered = min(thing.delivered, self.now)
            yield message, thing

    def _settle_some(self, channel, queue, most=None, share=0.8):
        """The rest go back when the channel closes."""
        settled = []
        for message, thing in self._get(channel, queue, most or self.rng.randint(1, 20)):
            if self.rng.random() < share:
                thing.is_rejected = False  # it has come back after a kill
                settled += self._ask_removal([thing])
                channel.ack(message.delivery_tag)
        return settled

    def _ask_removal(self, things):
        for thing in things:
            thing.removed.asked = min(thing.removed.asked, self.now)
        return list(things)

    def _note_durable(self, removed):
        for thing in removed:
            thing.removed.durable = min(thing.removed.durable, self.now)
