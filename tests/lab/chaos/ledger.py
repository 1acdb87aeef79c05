"""What the clients of one queue have sent and received, and what must hold between the two."""

import math
import threading
import time

from support import payloads


class Ledger:
    """A message that is not confirmed is sent again, as a new attempt under the same number."""

    def __init__(self, queue, is_deduplicated=False, is_forwarded=False):
        self.queue = queue
        self.confirm_times, self.delivery_times = [], []
        self.marked_repeats = self.resends = 0
        self.violations = []
        self._is_deduplicated, self._is_forwarded = is_deduplicated, is_forwarded
        self._lock = threading.Lock()
        self._sent = {}  # for each attempt: when it was sent
        self._newest_confirmed = -math.inf  # the latest of those times that has a confirm
        self._owed = {}  # confirmed and not yet delivered: when it was confirmed
        self._deliveries = {}  # for each message: consumer, redelivered, time

    def note_sent(self, number, attempt):
        with self._lock:
            self.resends += attempt > 0
            self._sent[number, attempt] = time.monotonic()

    def note_confirmed(self, number, attempt):
        message = self._identify(number, attempt)
        with self._lock:
            self.confirm_times.append(time.monotonic())
            self._newest_confirmed = max(self._newest_confirmed, self._sent[number, attempt])
            if message not in self._deliveries:
                self._owed[message] = time.monotonic()

    def note_delivered(self, consumer, delivery):
        number, headers = payloads.number_of(delivery.body), delivery.headers
        message = self._identify(number, headers["attempt"])
        with self._lock:
            self.delivery_times.append(time.monotonic())
            if headers["for"] != self.queue or (number, headers["attempt"]) not in self._sent:
                self.violations.append(f"{self.queue}: invented {number}, {headers}")
            self._owed.pop(message, None)
            earlier = self._deliveries.setdefault(message, [])
            # The first delivery may be overtaken: by one to another consumer, or by the copy that
            # a new leader forwards while the old one is frozen.
            is_repeat = any(not marked or (other == consumer and not self._is_forwarded)
                            for other, marked, _ in earlier)
            earlier.append((consumer, delivery.redelivered, time.strftime("%T")))
            if delivery.redelivered:
                self.marked_repeats += len(earlier) > 1
            elif is_repeat:
                self.violations.append(f"{self.queue}: {message} repeated unmarked: {earlier}")

    def has_confirmed_one_sent_after(self, moment):
        """The confirm of an earlier one may have been on its way, and says nothing of service."""
        return self._newest_confirmed > moment

    def missing(self, moment):
        """What was confirmed before then, and has not been delivered."""
        with self._lock:
            return [message for message, confirmed in self._owed.items() if confirmed < moment]

    def _identify(self, number, attempt):
        return number if self._is_deduplicated else (number, attempt)
