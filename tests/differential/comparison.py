"""Plays a sequence to two brokers in step, and shrinks one on which they differ."""

import time
from typing import NamedTuple

from operations import CLIENTS, QUEUES, Operation
from player import Player

# Nothing says when a broker has done all that an operation sets off. A hasty run takes two equal
# observations for that; a difference counts only if it also outlasts each of these waits.
PATIENCE_S = [0.3, 1, 3]
# Differences that do not repeat come of a busy machine, but many of them would be a race in warren.
FORGIVEN_ANYWAY, FORGIVEN_SHARE = 3, 0.02
OF_THE_PLACE = ["consumer_tag", "delivery_tag", "message_count"]
ENDING = [*(Operation(client, "channel.close", {}) for client in range(CLIENTS)),
          *(Operation(0, "basic.consume", {"queue": queue, "consumer_tag": queue, "no_ack": True})
            for queue in QUEUES)]


class Difference(NamedTuple):
    operations: list  # it shows after the last
    observations: dict  # by broker, where they differ
    is_order_of_requeued: bool

    def is_commit_to_deleted_queue(self):
        return "failed to deliver message: {not_found" in str(self.observations["rabbitmq"])

    def __str__(self):
        return "\n".join([*map(str, self.operations),
                          *(f"{name} then shows {seen}"
                            for name, seen in self.observations.items())])


def observe_at_rest(player, pause_s):
    seen = player.observe()
    while True:
        time.sleep(pause_s)
        before, seen = seen, player.observe()
        if seen == before:
            return seen


def without_order_of_requeued(seen):
    """RabbitMQ's quorum queue delivers them in the order in which they came back. This keeps each
    place at which one was delivered, and each whole message, but not which was where."""
    messages = []

    def place_of(name, arguments):
        if not arguments.get("headers", {}).get("x-delivery-count"):
            return name, arguments
        messages.append(str({key: arguments[key] for key in arguments if key not in OF_THE_PLACE}))
        return name, {key: arguments.get(key) for key in OF_THE_PLACE}

    places = {source: [place_of(*event) for event in events] if isinstance(events, list) else events
              for source, events in seen.items()}
    return places, sorted(messages)


def most_forgiven(sequence_count):
    return FORGIVEN_ANYWAY + int(FORGIVEN_SHARE * sequence_count)


class Comparison:
    """`brokers` gives the endpoints of each of two, by name."""

    def __init__(self, brokers):
        self._brokers = brokers
        self.steps = self.cut_short = 0
        self.races = []

    def check(self, operations):
        """Returns the smallest Difference that it can make of them, if there is any."""
        difference = self._play(operations + ENDING, PATIENCE_S[0])
        if difference and "rabbitmq" in self._brokers and (
                difference.is_order_of_requeued or difference.is_commit_to_deleted_queue()):
            self.cut_short += 1
            return None
        if difference and self._is_steady(difference.operations):
            return self._shrink(difference)
        if difference:
            self.races.append(difference)
        return None

    def _is_steady(self, operations):
        return all(self._play(operations, each, pause_s=each / 50) for each in PATIENCE_S)

    def _play(self, operations, patience_s, pause_s=0):
        first, second = self._brokers.values()
        with Player(first) as one, Player(second) as other:
            for count, operation in enumerate(operations, 1):
                self.steps += 1
                one.play(operation)
                other.play(operation)
                deadline = time.monotonic() + patience_s
                while (seen := observe_at_rest(one, pause_s)) != (
                        also_seen := observe_at_rest(other, pause_s)):
                    if time.monotonic() > deadline:
                        return self._describe(operations[:count], {one: seen, other: also_seen})
                    time.sleep(0.01)
        return None

    def _describe(self, operations, seen_by):
        first, second = seen_by.values()
        whole = [without_order_of_requeued(seen | player.drain())
                 for player, seen in seen_by.items()]
        return Difference(operations, {
            name: {key: value for key, value in own.items() if first.get(key) != second.get(key)}
            for name, own in zip(self._brokers, (first, second))}, whole[0] == whole[1])

    def _shrink(self, original):
        """Leaves out runs of operations, halving their length."""
        smallest = original
        size = len(original.operations) // 2
        while size:
            start = 0
            while start + size < len(smallest.operations):
                rest = smallest.operations[:start] + smallest.operations[start + size:]
                if smaller := self._play(rest, PATIENCE_S[0] / 3):
                    smallest = smaller
                else:
                    start += size
            size //= 2
        return smallest if self._is_steady(smallest.operations) else original
