"""The AMQP 0-9-1 wire format. It encodes whatever it is given, so tests can break the rules."""

import io
import struct
from dataclasses import dataclass
from typing import Any, Mapping, NamedTuple, Union

PROTOCOL_HEADER = b"AMQP\x00\x00\x09\x01"
FRAME_METHOD, FRAME_HEADER, FRAME_BODY, FRAME_HEARTBEAT = 1, 2, 3, 8
FRAME_END = b"\xce"
FRAME_OVERHEAD = 8
CLASS_BASIC = 60

_CLOSE = "reply_code:short reply_text:shortstr class_id:short method_id:short"
_TUNE = "channel_max:short frame_max:long heartbeat:short"
_BIND = "ticket:short queue:shortstr exchange:shortstr routing_key:shortstr"
_ADDRESS = "exchange:shortstr routing_key:shortstr"
_EXCHANGE_BIND = ("ticket:short destination:shortstr source:shortstr routing_key:shortstr "
                  "nowait:bit arguments:table")

# name: (class id, method id, arguments as name:type)
METHODS = {
    "connection.start": (10, 10, "version_major:octet version_minor:octet "
                                 "server_properties:table mechanisms:longstr locales:longstr"),
    "connection.start-ok": (10, 11, "client_properties:table mechanism:shortstr "
                                    "response:longstr locale:shortstr"),
    "connection.secure-ok": (10, 21, "response:longstr"),
    "connection.tune": (10, 30, _TUNE),
    "connection.tune-ok": (10, 31, _TUNE),
    "connection.open": (10, 40, "vhost:shortstr capabilities:shortstr insist:bit"),
    "connection.open-ok": (10, 41, "known_hosts:shortstr"),
    "connection.close": (10, 50, _CLOSE),
    "connection.close-ok": (10, 51, ""),
    "connection.blocked": (10, 60, "reason:shortstr"),
    "connection.unblocked": (10, 61, ""),
    "connection.update-secret": (10, 70, "new_secret:longstr reason:shortstr"),
    "connection.update-secret-ok": (10, 71, ""),
    "channel.open": (20, 10, "out_of_band:shortstr"),
    "channel.open-ok": (20, 11, "channel_id:longstr"),
    "channel.flow": (20, 20, "active:bit"),
    "channel.flow-ok": (20, 21, "active:bit"),
    "channel.close": (20, 40, _CLOSE),
    "channel.close-ok": (20, 41, ""),
    "access.request": (30, 10, "realm:shortstr exclusive:bit passive:bit active:bit "
                               "write:bit read:bit"),
    "access.request-ok": (30, 11, "ticket:short"),
    "exchange.declare": (40, 10, "ticket:short exchange:shortstr type:shortstr passive:bit "
                                 "durable:bit auto_delete:bit internal:bit nowait:bit "
                                 "arguments:table"),
    "exchange.declare-ok": (40, 11, ""),
    "exchange.delete": (40, 20, "ticket:short exchange:shortstr if_unused:bit nowait:bit"),
    "exchange.delete-ok": (40, 21, ""),
    "exchange.bind": (40, 30, _EXCHANGE_BIND),
    "exchange.bind-ok": (40, 31, ""),
    "exchange.unbind": (40, 40, _EXCHANGE_BIND),
    "exchange.unbind-ok": (40, 51, ""),
    "queue.declare": (50, 10, "ticket:short queue:shortstr passive:bit durable:bit exclusive:bit "
                              "auto_delete:bit nowait:bit arguments:table"),
    "queue.declare-ok": (50, 11, "queue:shortstr message_count:long consumer_count:long"),
    "queue.bind": (50, 20, f"{_BIND} nowait:bit arguments:table"),
    "queue.bind-ok": (50, 21, ""),
    "queue.purge": (50, 30, "ticket:short queue:shortstr nowait:bit"),
    "queue.purge-ok": (50, 31, "message_count:long"),
    "queue.delete": (50, 40, "ticket:short queue:shortstr if_unused:bit if_empty:bit nowait:bit"),
    "queue.delete-ok": (50, 41, "message_count:long"),
    "queue.unbind": (50, 50, f"{_BIND} arguments:table"),
    "queue.unbind-ok": (50, 51, ""),
    "basic.qos": (60, 10, "prefetch_size:long prefetch_count:short is_global:bit"),
    "basic.qos-ok": (60, 11, ""),
    "basic.consume": (60, 20, "ticket:short queue:shortstr consumer_tag:shortstr no_local:bit "
                              "no_ack:bit exclusive:bit nowait:bit arguments:table"),
    "basic.consume-ok": (60, 21, "consumer_tag:shortstr"),
    "basic.cancel": (60, 30, "consumer_tag:shortstr nowait:bit"),
    "basic.cancel-ok": (60, 31, "consumer_tag:shortstr"),
    "basic.publish": (60, 40, f"ticket:short {_ADDRESS} mandatory:bit immediate:bit"),
    "basic.return": (60, 50, f"reply_code:short reply_text:shortstr {_ADDRESS}"),
    "basic.deliver": (60, 60, "consumer_tag:shortstr delivery_tag:longlong redelivered:bit "
                              f"{_ADDRESS}"),
    "basic.get": (60, 70, "ticket:short queue:shortstr no_ack:bit"),
    "basic.get-ok": (60, 71, f"delivery_tag:longlong redelivered:bit {_ADDRESS} "
                             "message_count:long"),
    "basic.get-empty": (60, 72, "cluster_id:shortstr"),
    "basic.ack": (60, 80, "delivery_tag:longlong multiple:bit"),
    "basic.reject": (60, 90, "delivery_tag:longlong requeue:bit"),
    "basic.recover-async": (60, 100, "requeue:bit"),
    "basic.recover": (60, 110, "requeue:bit"),
    "basic.recover-ok": (60, 111, ""),
    "basic.nack": (60, 120, "delivery_tag:longlong multiple:bit requeue:bit"),
    "confirm.select": (85, 10, "nowait:bit"),
    "confirm.select-ok": (85, 11, ""),
    "tx.select": (90, 10, ""),
    "tx.select-ok": (90, 11, ""),
    "tx.commit": (90, 20, ""),
    "tx.commit-ok": (90, 21, ""),
    "tx.rollback": (90, 30, ""),
    "tx.rollback-ok": (90, 31, ""),
}
METHODS_WITH_CONTENT = {"basic.publish", "basic.return", "basic.deliver", "basic.get-ok"}

# In wire order; the first is announced by the highest bit of the flags.
PROPERTIES = {
    "content_type": "shortstr",
    "content_encoding": "shortstr",
    "headers": "table",
    "delivery_mode": "octet",
    "priority": "octet",
    "correlation_id": "shortstr",
    "reply_to": "shortstr",
    "expiration": "shortstr",
    "message_id": "shortstr",
    "timestamp": "longlong",
    "type": "shortstr",
    "user_id": "shortstr",
    "app_id": "shortstr",
    "cluster_id": "shortstr",
}

_NAMES = {ids[:2]: name for name, ids in METHODS.items()}
_ARGUMENTS = {
    name: dict(argument.split(":") for argument in arguments.split())
    for name, (_, _, arguments) in METHODS.items()
}
_INTEGERS = {"octet": ">B", "short": ">H", "long": ">I", "longlong": ">Q"}
_FIELD_NUMBERS = {
    "t": ">?", "b": ">b", "B": ">B", "s": ">h", "u": ">H", "I": ">i", "i": ">I", "l": ">q",
    "f": ">f", "d": ">d", "T": ">Q",
}
_FIELD_TAGS = {
    bool: "t", int: "I", float: "d", str: "S", bytes: "x", list: "A", dict: "F", type(None): "V",
}


class Field(NamedTuple):
    """A table value with an explicit type tag, for the types that Python's do not imply."""

    tag: str
    value: Any


class Frame(NamedTuple):
    type: int
    channel: int
    payload: bytes

    def encode(self) -> bytes:
        return struct.pack(">BH", self.type, self.channel) + sized(self.payload) + FRAME_END


@dataclass
class Method:
    """A received method with its content, if any. Its arguments read as attributes."""

    name: str
    arguments: dict[str, Any]
    encoded_properties: bytes = b""
    body: bytes = b""

    def __getattr__(self, argument: str) -> Any:
        try:
            return self.arguments[argument]
        except KeyError:
            raise AttributeError(f"{self.name} has no argument {argument}") from None

    @property
    def properties(self) -> dict[str, Any]:
        return decode_properties(self.encoded_properties)

    @property
    def headers(self) -> dict[str, Any]:
        return dict(self.properties.get("headers", {}))

    @property
    def typed_headers(self) -> dict[str, Any]:
        """The headers with every number, at any depth, as a Field that shows its type."""
        return dict(decode_properties(self.encoded_properties, typed=True).get("headers", {}))


def sized(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


def to_bytes(text: Union[str, bytes]) -> bytes:
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text


def encode_field(value: Any) -> bytes:
    if isinstance(value, int) and not -2**31 <= value < 2**31:
        value = Field("l", value)
    tag, value = value if isinstance(value, Field) else (_FIELD_TAGS[type(value)], value)
    if tag in _FIELD_NUMBERS:
        data = struct.pack(_FIELD_NUMBERS[tag], value)
    elif tag == "D":
        data = struct.pack(">BI", *value)
    elif tag == "A":
        data = sized(b"".join(encode_field(item) for item in value))
    elif tag == "F":
        data = _encode("table", value)
    elif tag == "V":
        data = b""
    else:
        data = sized(to_bytes(value))
    return tag.encode() + data


def encode_table_entries(table: Mapping[str, Any]) -> bytes:
    return b"".join(_encode("shortstr", key) + encode_field(table[key]) for key in table)


def _encode(kind: str, value: Any) -> bytes:
    """None stands for zero or empty. A table given as bytes is taken as its encoded entries."""
    if kind in _INTEGERS:
        return struct.pack(_INTEGERS[kind], value or 0)
    if kind == "table" and not isinstance(value, bytes):
        return sized(encode_table_entries(value or {}))
    data = to_bytes(value or b"")
    return bytes([len(data)]) + data if kind == "shortstr" else sized(data)


def encode_method(name: str, **arguments: Any) -> bytes:
    """The payload of a method frame. Omitted arguments are zero, false or empty."""
    out = bytearray(struct.pack(">HH", *METHODS[name][:2]))
    bit = 0
    for argument, kind in _ARGUMENTS[name].items():
        value = arguments.pop(argument, None)
        if kind == "bit":
            if bit == 0:
                out.append(0)
            out[-1] |= bool(value) << bit
            bit += 1
        else:
            out += _encode(kind, value)
            bit = 0
    assert not arguments, f"{name} does not take {list(arguments)}"
    return bytes(out)


def encode_properties(**properties: Any) -> bytes:
    flags, values = 0, b""
    for index, (name, kind) in enumerate(PROPERTIES.items()):
        if name in properties:
            flags |= 0x8000 >> index
            values += _encode(kind, properties.pop(name))
    assert not properties, f"there is no property {list(properties)}"
    return struct.pack(">H", flags) + values


def method_frame(channel: int, name: str, **arguments: Any) -> bytes:
    return Frame(FRAME_METHOD, channel, encode_method(name, **arguments)).encode()


def header_frame(
    channel: int, body_size: int, properties: bytes = b"\0\0", class_id: int = CLASS_BASIC
) -> bytes:
    payload = struct.pack(">HHQ", class_id, 0, body_size) + properties
    return Frame(FRAME_HEADER, channel, payload).encode()


def body_frame(channel: int, data: bytes) -> bytes:
    return Frame(FRAME_BODY, channel, data).encode()


def heartbeat_frame(channel: int = 0) -> bytes:
    return Frame(FRAME_HEARTBEAT, channel, b"").encode()


def _unpack(source: io.BytesIO, layout: str) -> Any:
    return struct.unpack(layout, source.read(struct.calcsize(layout)))[0]


def _decode_field(source: io.BytesIO, typed: bool) -> Any:
    tag = source.read(1).decode()
    if tag in _FIELD_NUMBERS:
        number = _unpack(source, _FIELD_NUMBERS[tag])
        return Field(tag, number) if typed else number
    if tag == "D":
        return Field(tag, struct.unpack(">BI", source.read(5)))
    if tag == "V":
        return None
    if tag in "SF":
        return _decode(source, "longstr" if tag == "S" else "table", typed)
    data = source.read(_unpack(source, ">I"))
    if tag == "x":
        return data
    assert tag == "A", f"unknown field type {tag!r}"
    array, items = io.BytesIO(data), []
    while array.tell() < len(data):
        items.append(_decode_field(array, typed))
    return items


def _decode(source: io.BytesIO, kind: str, typed: bool = False) -> Any:
    if kind in _INTEGERS:
        return _unpack(source, _INTEGERS[kind])
    size = _unpack(source, ">B" if kind == "shortstr" else ">I")
    data = source.read(size)
    assert len(data) == size, f"truncated {kind}"
    if kind != "table":
        return data.decode(errors="surrogateescape")
    entries, table = io.BytesIO(data), {}
    while entries.tell() < size:
        key = _decode(entries, "shortstr")
        table[key] = _decode_field(entries, typed)
    return table


def decode_method(payload: bytes) -> Method:
    source = io.BytesIO(payload)
    name = _NAMES[_unpack(source, ">H"), _unpack(source, ">H")]
    arguments = {}
    bit = bits = 0
    for argument, kind in _ARGUMENTS[name].items():
        if kind == "bit":
            if bit == 0:
                bits = _unpack(source, ">B")
            arguments[argument] = bool(bits >> bit & 1)
            bit += 1
        else:
            arguments[argument] = _decode(source, kind)
            bit = 0
    assert not source.read(), f"{name} has trailing bytes"
    return Method(name, arguments)


def decode_properties(data: bytes, typed: bool = False) -> dict[str, Any]:
    source = io.BytesIO(data)
    flags = _unpack(source, ">H")
    return {
        name: _decode(source, kind, typed)
        for index, (name, kind) in enumerate(PROPERTIES.items())
        if flags & 0x8000 >> index
    }
