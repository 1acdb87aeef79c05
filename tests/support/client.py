"""A small blocking AMQP client that hides nothing, for tests of the protocol itself.

It sends only what it is told to, never heartbeats, and raises Refused when the broker closes a
channel or the connection. Whatever arrives unasked stays in its channel's inbox, in order.
"""

import contextlib
import socket
import ssl
import struct
from collections import defaultdict, deque
from typing import Any, Iterable, Iterator, Optional, Union

from . import wire
from .brokers import Endpoint
from .waiting import PATIENCE_S, wait_until
from .wire import Frame, Method

CAPABILITIES = {"authentication_failure_close": True, "consumer_cancel_notify": True}
DEFAULT_FRAME_MAX = 131072
PERSISTENT = 2


class Disconnected(Exception):
    """The broker closed the socket."""


class Refused(Exception):
    """The broker sent channel.close or connection.close."""

    def __init__(self, close: Method) -> None:
        super().__init__(close.name, close.arguments)
        self.close = close


class Connection:
    """A socket to the broker, on which nothing has been sent yet."""

    def __init__(self, endpoint: Endpoint, source_address: Optional[str] = None,
                 connect_timeout_s: float = PATIENCE_S) -> None:
        self.endpoint = endpoint
        self.socket = socket.create_connection(
            (endpoint.host, endpoint.port),
            connect_timeout_s,
            (source_address, 0) if source_address else None,
        )
        self.socket.settimeout(PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.frame_max = DEFAULT_FRAME_MAX
        self.inboxes: dict[int, deque[Method]] = defaultdict(deque)
        self.control = Channel(self, 0)
        self._received = bytearray()
        self._last_channel = 0

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *exception: object) -> None:
        self.drop()

    @property
    def has_buffered_input(self) -> bool:
        return bool(self._received)

    def start_tls(self, context: ssl.SSLContext) -> "Connection":
        self.socket = context.wrap_socket(self.socket, server_hostname=self.endpoint.host)
        return self

    def start(self) -> Method:
        """Sends the protocol header and returns connection.start."""
        self.write(wire.PROTOCOL_HEADER)
        return self.control.expect("connection.start")

    def log_in(self, capabilities: Optional[dict[str, bool]] = None, **overrides: Any) -> Method:
        """Sends connection.start-ok and returns connection.tune."""
        self.control.send("connection.start-ok", **{
            "client_properties": {
                "capabilities": CAPABILITIES if capabilities is None else capabilities,
            },
            "mechanism": "PLAIN",
            "response": f"\0{self.endpoint.user}\0{self.endpoint.password}",
            "locale": "en_US",
            **overrides,
        })
        return self.control.expect("connection.tune")

    def open(self, tune: Method, **tuning: int) -> None:
        """Accepts the broker's limits without heartbeats, unless overridden; opens the vhost."""
        agreed = {**tune.arguments, "heartbeat": 0, **tuning}
        self.frame_max = agreed["frame_max"] or DEFAULT_FRAME_MAX
        self.write(wire.method_frame(0, "connection.tune-ok", **agreed)
                   + wire.method_frame(0, "connection.open", vhost=self.endpoint.vhost))
        self.control.expect("connection.open-ok")

    def handshake(
        self, capabilities: Optional[dict[str, bool]] = None, **tuning: int
    ) -> "Connection":
        self.start()
        self.open(self.log_in(capabilities), **tuning)
        return self

    def channel(self, number: Optional[int] = None) -> "Channel":
        if number is None:
            number = self._last_channel = self._last_channel + 1
        channel = Channel(self, number)
        channel.call("channel.open")
        return channel

    def close(self) -> None:
        self.control.call("connection.close", reply_code=200)
        self.drop()

    def drop(self) -> None:
        """Closes the socket without a word."""
        self.socket.close()

    def write(self, data: bytes) -> None:
        self.socket.sendall(data)

    def read_frame(self) -> Frame:
        self._fill(7)
        frame_type, channel, size = struct.unpack_from(">BHI", self._received)
        total = size + wire.FRAME_OVERHEAD
        assert total <= self.frame_max, f"a frame of {total} bytes exceeds frame_max"
        self._fill(total)
        assert self._received[total - 1:total] == wire.FRAME_END, "bad frame end"
        payload = bytes(self._received[7:total - 1])
        del self._received[:total]
        return Frame(frame_type, channel, payload)

    def read_until_disconnected(self) -> bytes:
        with contextlib.suppress(Disconnected):
            while True:
                self._fill(len(self._received) + 1)
        return bytes(self._received)

    def read_method(self) -> None:
        """Moves one method, with its content, from the socket to its channel's inbox."""
        frame = self._read_past_heartbeats()
        assert frame.type == wire.FRAME_METHOD, f"expected a method, got {frame}"
        method = wire.decode_method(frame.payload)
        if method.name == "connection.close":
            assert frame.channel == 0
            raise Refused(method)
        if method.name in wire.METHODS_WITH_CONTENT:
            self._read_content(frame.channel, method)
        self.inboxes[frame.channel].append(method)

    def _read_content(self, channel: int, method: Method) -> None:
        header = self._read_past_heartbeats()
        assert header[:2] == (wire.FRAME_HEADER, channel), f"expected a header, got {header}"
        class_id, weight, body_size = struct.unpack_from(">HHQ", header.payload)
        assert (class_id, weight) == (wire.CLASS_BASIC, 0)
        body = bytearray()
        while len(body) < body_size:
            part = self._read_past_heartbeats()
            assert part[:2] == (wire.FRAME_BODY, channel), f"expected a body, got {part}"
            body += part.payload
        assert len(body) == body_size
        method.encoded_properties, method.body = header.payload[12:], bytes(body)

    def _read_past_heartbeats(self) -> Frame:
        while (frame := self.read_frame()).type == wire.FRAME_HEARTBEAT:
            pass
        return frame

    def _fill(self, size: int) -> None:
        while len(self._received) < size:
            try:
                data = self.socket.recv(65536)
            except ConnectionResetError:
                data = b""
            if not data:
                raise Disconnected()
            self._received += data


class Channel:
    def __init__(self, connection: Connection, number: int) -> None:
        self.connection = connection
        self.number = number
        self.inbox = connection.inboxes[number]

    def frame(self, name: str, **arguments: Any) -> bytes:
        return wire.method_frame(self.number, name, **arguments)

    def send(self, name: str, **arguments: Any) -> None:
        self.connection.write(self.frame(name, **arguments))

    def receive(self, *names: str) -> Method:
        """Takes the oldest method with one of these names, or with any name if none is given."""
        index = 0
        while True:
            while index == len(self.inbox):
                self.connection.read_method()
            method = self.inbox[index]
            if method.name == "channel.close":
                del self.inbox[index]
                raise Refused(method)
            if not names or method.name in names:
                del self.inbox[index]
                return method
            index += 1

    def expect(self, name: str) -> Method:
        """Takes the very next method, which must have this name."""
        method = self.receive()
        assert method.name == name, f"expected {name}, got {method}"
        return method

    def call(self, name: str, **arguments: Any) -> Method:
        self.send(name, **arguments)
        return self.receive(f"{name}-ok")

    def sync(self) -> None:
        """A round trip that changes nothing, after which earlier methods have been handled."""
        self.call("exchange.declare", exchange="amq.direct", passive=True)

    def close(self) -> None:
        self.call("channel.close", reply_code=200)

    def declare_queue(self, queue: str = "", **arguments: Any) -> str:
        return str(self.call("queue.declare", queue=queue, **arguments).queue)

    def declare_durable(self, queue: str, **arguments: Any) -> str:
        """Declares a durable queue, with its arguments spelled as for x_arguments."""
        return self.declare_queue(queue, durable=True, arguments=x_arguments(**arguments))

    def declare_exchange(self, exchange: str, type: str = "direct", **arguments: Any) -> str:
        self.call("exchange.declare", exchange=exchange, type=type, **arguments)
        return exchange

    def bind(self, queue: str, exchange: str, routing_key: str = "", **arguments: Any) -> None:
        self.call("queue.bind", queue=queue, exchange=exchange, routing_key=routing_key,
                  **arguments)

    def inspect(self, queue: str) -> Method:
        return self.call("queue.declare", queue=queue, passive=True)

    def count(self, queue: str) -> int:
        """How many messages are ready."""
        return int(self.inspect(queue).message_count)

    def wait_for_count(self, queue: str, count: int) -> None:
        wait_until(lambda: self.count(queue) == count, f"{count} ready messages in {queue}")

    def wait_until_deleted(self, queue: str) -> None:
        """Probes on other channels, since each refusal costs one."""
        def is_deleted() -> bool:
            try:
                self.connection.channel().inspect(queue)
            except Refused as refusal:
                return bool(refusal.close.reply_code == 404)
            return False

        wait_until(is_deleted, f"the deletion of {queue}")

    def publish_frames(
        self,
        routing_key: str,
        body: Union[str, bytes] = b"",
        exchange: str = "",
        mandatory: bool = False,
        immediate: bool = False,
        **properties: Any,
    ) -> bytes:
        data = wire.to_bytes(body)
        step = self.connection.frame_max - wire.FRAME_OVERHEAD
        return b"".join([
            self.frame("basic.publish", exchange=exchange, routing_key=routing_key,
                       mandatory=mandatory, immediate=immediate),
            wire.header_frame(self.number, len(data), wire.encode_properties(**properties)),
            *(wire.body_frame(self.number, data[at:at + step]) for at in range(0, len(data), step)),
        ])

    def publish(self, routing_key: str, body: Union[str, bytes] = b"", **options: Any) -> None:
        self.connection.write(self.publish_frames(routing_key, body, **options))

    def fill(self, queue: str, texts: Iterable[str], **properties: Any) -> None:
        """Publishes each text to an empty, unconsumed queue and waits until all are there."""
        count = 0
        for count, text in enumerate(texts, 1):
            self.publish(queue, text, **properties)
        self.wait_for_count(queue, count)

    def publish_confirmed(
        self, routing_key: str, contents: Iterable[Union[str, bytes]], **options: Any
    ) -> None:
        """Publishes persistently on a channel of its own, and waits for all the confirms."""
        channel = self.connection.channel()
        channel.call("confirm.select")
        count = 0
        for count, body in enumerate(contents, 1):
            channel.publish(routing_key, body, **{"delivery_mode": PERSISTENT, **options})
        channel.wait_for_confirms(1, count)
        channel.close()

    def offer(self, routing_key: str, texts: Iterable[str], **options: Any) -> list[bool]:
        """Publishes persistently, one at a time, and tells for each whether it was accepted."""
        channel = self.connection.channel()
        channel.call("confirm.select")
        accepted = []
        for text in texts:
            channel.publish(routing_key, text, **{"delivery_mode": PERSISTENT, **options})
            accepted.append(channel.receive("basic.ack", "basic.nack").name == "basic.ack")
        channel.close()
        return accepted

    def is_routable(self, routing_key: str, **options: Any) -> bool:
        """Publishes an empty mandatory message and tells whether it stayed with the broker."""
        channel = self.connection.channel()
        channel.call("confirm.select")
        channel.publish(routing_key, mandatory=True, **options)
        channel.receive("basic.ack", "basic.nack")
        channel.close()
        return not channel.inbox

    def wait_for_confirms(self, first: int, last: int) -> None:
        """Waits until these publishes, both ends included, are each acknowledged."""
        waiting = set(range(first, last + 1))
        while waiting:
            waiting -= self.take_confirm(waiting)

    def take_confirm(self, waiting: set[int]) -> set[int]:
        """Takes one basic.ack and returns those of the waiting publishes that it covers."""
        confirm = self.receive("basic.ack", "basic.nack")
        assert confirm.name == "basic.ack", f"a publish was refused: {confirm}"
        assert confirm.delivery_tag in waiting, f"unexpected or repeated confirm: {confirm}"
        if confirm.multiple:
            return {number for number in waiting if number <= confirm.delivery_tag}
        return {confirm.delivery_tag}

    def get(self, queue: str, no_ack: bool = False) -> Optional[Method]:
        self.send("basic.get", queue=queue, no_ack=no_ack)
        reply = self.receive("basic.get-ok", "basic.get-empty")
        return reply if reply.name == "basic.get-ok" else None

    def take(self, queue: str, no_ack: bool = False) -> Method:
        """Gets a message, waiting for one if need be."""
        return wait_until(lambda: self.get(queue, no_ack), f"a message in {queue}")

    def collect(self, queue: str, count: int) -> list[str]:
        """Removes this many messages, waiting for them if need be, and returns their bodies."""
        return bodies(self.take(queue, no_ack=True) for _ in range(count))

    def drain(self, queue: str) -> list[str]:
        """Empties the queue and returns its bodies."""
        return bodies(list(iter(lambda: self.get(queue, no_ack=True), None)))

    def consume(self, queue: str, **arguments: Any) -> str:
        return str(self.call("basic.consume", queue=queue, **arguments).consumer_tag)

    def deliveries(self, count: int) -> list[Method]:
        return [self.receive("basic.deliver") for _ in range(count)]

    def ack(self, delivery_tag: int, multiple: bool = False) -> None:
        self.send("basic.ack", delivery_tag=delivery_tag, multiple=multiple)

    def reject(self, message: Method, requeue: bool = False) -> None:
        self.send("basic.reject", delivery_tag=message.delivery_tag, requeue=requeue)


def x_arguments(**arguments: Any) -> dict[str, Any]:
    """An argument table in which max_length=1 stands for x-max-length."""
    return {"x-" + name.replace("_", "-"): value for name, value in arguments.items()}


def dead_letters_to(queue: str) -> dict[str, str]:
    """Arguments for x_arguments that send dead letters through the default exchange."""
    return {"dead_letter_exchange": "", "dead_letter_routing_key": queue}


def deaths(message: Method) -> list[tuple[str, str, int]]:
    """The queue, reason and count of each x-death entry, newest first."""
    return [(each["queue"], each["reason"], each["count"]) for each in message.headers["x-death"]]


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def bodies(messages: Iterable[Method]) -> list[str]:
    return [message.body.decode() for message in messages]


@contextlib.contextmanager
def _closes(close: str, cause: Optional[str], code: int, text: Optional[str]) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        got = refusal.close
    else:
        raise AssertionError(f"expected {close} with {code} {text}")
    ids = wire.METHODS[cause][:2] if cause else (0, 0)
    expected = (close, code, ids, got.reply_text if text is None else text)
    actual = (got.name, got.reply_code, (got.class_id, got.method_id), got.reply_text)
    assert actual == expected, f"\nexpected {expected}\n but got {actual}"


def channel_error(
    cause: Optional[str], code: int, text: Optional[str] = None
) -> "contextlib.AbstractContextManager[None]":
    """Expects the block to end in channel.close, blaming the method `cause` (None for ids 0/0)."""
    return _closes("channel.close", cause, code, text)


def connection_error(
    cause: Optional[str], code: int, text: Optional[str] = None
) -> "contextlib.AbstractContextManager[None]":
    """Like channel_error, for connection.close."""
    return _closes("connection.close", cause, code, text)


@contextlib.contextmanager
def connection_error_among(*codes: int) -> Iterator[None]:
    """For faults that the specification gives no single code and RabbitMQ no orderly answer."""
    try:
        yield
    except Refused as refusal:
        assert refusal.close.name == "connection.close", refusal
        assert refusal.close.reply_code in codes, refusal
    else:
        raise AssertionError(f"expected connection.close with one of {codes}")


def no_such(kind: str, name: str) -> str:
    return f"NOT_FOUND - no {kind} '{name}' in vhost '/'"


def precondition_failed(cause: str, text: str) -> "contextlib.AbstractContextManager[None]":
    return channel_error(cause, 406, f"PRECONDITION_FAILED - {text}")


@contextlib.contextmanager
def precondition_failed_naming(words: str) -> Iterator[None]:
    """For a 406 whose full text RabbitMQ does not settle."""
    try:
        yield
    except Refused as refusal:
        assert (refusal.close.name, refusal.close.reply_code) == ("channel.close", 406), refusal
        assert words in refusal.close.reply_text, refusal
    else:
        raise AssertionError(f"expected channel.close with 406 and {words!r}")


def login_refused(mechanism: str = "PLAIN") -> "contextlib.AbstractContextManager[None]":
    return connection_error(
        None, 403,
        f"ACCESS_REFUSED - Login was refused using authentication mechanism {mechanism}. "
        "For details see the broker logfile.")
