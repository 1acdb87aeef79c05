"""A publisher and a consumer of numbered messages, each on a thread, for use during a fault.

Neither reconnects: a lost connection or channel is raised when its block is left.
"""

import select
import threading
import time
from typing import Any, Optional, TypeVar

from . import payloads
from .brokers import Endpoint
from .client import PERSISTENT, Connection
from .waiting import wait_until

AnyClient = TypeVar("AnyClient", bound="_Client")
_POLL_S = 0.02


class _Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self.channel = Connection(endpoint).handshake().channel()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run_and_note_error, daemon=True)
        self._error: Optional[Exception] = None

    def __enter__(self: AnyClient) -> AnyClient:
        self._thread.start()
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        with self.channel.connection:
            self._stopping.set()
            if kind is None:
                self._thread.join()
                self._check()
                self.channel.connection.close()

    def _run(self) -> None:
        raise NotImplementedError

    def _run_and_note_error(self) -> None:
        try:
            self._run()
        except Exception as error:
            self._error = error

    def _check(self) -> None:
        if self._error:
            raise self._error


class Publisher(_Client):
    """Publishes 0, 1, 2... with up to `window` unconfirmed. Leaving waits for every answer."""

    def __init__(self, endpoint: Endpoint, queue: str, window: int = 20,
                 pause_s: float = 0.001) -> None:
        super().__init__(endpoint)
        self.confirmed: list[int] = []
        self.nacked: list[int] = []
        self._confirm_times: list[float] = []
        self._queue, self._window, self._pause_s = queue, window, pause_s
        self.channel.call("confirm.select")

    def wait_for_confirms(self, count: int = 100) -> None:
        """Waits for this many more, besides those of what is in flight now."""
        wanted = len(self.confirmed) + self._window + count

        def has_enough() -> bool:
            self._check()
            return len(self.confirmed) >= wanted

        wait_until(has_enough, f"{count} more confirms")

    def longest_wait_s(self) -> float:
        times = self._confirm_times
        return max(after - before for before, after in zip(times, times[1:]))

    def _run(self) -> None:
        sent = 0
        waiting: list[int] = []
        while waiting or not self._stopping.is_set():
            while len(waiting) < self._window and not self._stopping.wait(self._pause_s):
                self.channel.publish(self._queue, payloads.make(sent, 200),
                                     delivery_mode=PERSISTENT)
                waiting.append(sent)
                sent += 1
            if waiting:
                self._take_answer(waiting)

    def _take_answer(self, waiting: list[int]) -> None:
        answer = self.channel.receive("basic.ack", "basic.nack")
        last = answer.delivery_tag - 1
        assert last in waiting, f"unexpected or repeated: {answer}"
        for number in [n for n in waiting if n == last or (answer.multiple and n < last)]:
            waiting.remove(number)
            if answer.name == "basic.ack":
                self._confirm_times.append(time.monotonic())
                self.confirmed.append(number)
            else:
                self.nacked.append(number)


class Consumer(_Client):
    """Acknowledges in runs, so that a fault always finds some deliveries unacknowledged."""

    _PREFETCH = 50
    _RUN = 20

    def __init__(self, endpoint: Endpoint, queue: str, **arguments: Any) -> None:
        super().__init__(endpoint)
        self.deliveries: list[tuple[int, bool]] = []  # number, redelivered
        self.channel.call("basic.qos", prefetch_count=self._PREFETCH)
        self.channel.consume(queue, **arguments)

    def assert_gets_all_from(self, publisher: Publisher) -> None:
        """Nothing confirmed is lost, order is kept, and each repeat is marked redelivered."""
        def has_last() -> bool:
            self._check()
            return any(number == last for number, _ in self.deliveries)

        last = max(publisher.confirmed)
        wait_until(has_last, f"the delivery of message {last}")
        seen: dict[int, None] = {}
        for number, redelivered in list(self.deliveries):
            assert redelivered or number not in seen, f"message {number} is repeated unmarked"
            seen[number] = None
        lost = set(publisher.confirmed) - set(seen)
        assert not lost, f"confirmed messages are lost: {sorted(lost)[:20]}"
        assert list(seen) == sorted(seen), "first deliveries are out of order"

    def _run(self) -> None:
        connection = self.channel.connection
        tag = 0
        while not self._stopping.is_set():
            if not (self.channel.inbox or connection.has_buffered_input
                    or select.select([connection.socket], [], [], _POLL_S)[0]):
                continue
            delivery = self.channel.expect("basic.deliver")
            self.deliveries.append((payloads.number_of(delivery.body), delivery.redelivered))
            tag = delivery.delivery_tag
            if tag % self._RUN == 0:
                self.channel.ack(tag, multiple=True)
        if tag % self._RUN:
            self.channel.ack(tag, multiple=True)
