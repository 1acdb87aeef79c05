"""PROXY protocol: required from configured balancers, and never believed from anyone else.

Every socket here is on loopback, told apart by its source address. The remote addresses appear
only inside headers.
"""

import ipaddress
import socket
import struct

import pytest

from support import wire
from support.client import Disconnected, login_refused

pytestmark = pytest.mark.warren_only(reason="RabbitMQ cannot trust balancers by address")

BALANCER = "127.0.0.2"
STRANGER = "127.0.0.3"
REMOTE_CLIENTS = ["203.0.113.7", "2001:db8::7"]
CLIENT_PORT = 54321
TRUST_BALANCER = {"proxy_protocol.trusted.1": BALANCER}

V2_SIGNATURE = b"\r\n\r\n\x00\r\nQUIT\n"
V2_LOCAL = V2_SIGNATURE + b"\x20\x00\x00\x00"
V1_UNKNOWN = b"PROXY UNKNOWN\r\n"


def v1(client):
    family, server = ("TCP6", "::1") if ":" in client else ("TCP4", "127.0.0.1")
    return f"PROXY {family} {client} {server} {CLIENT_PORT} 5672\r\n".encode()


def v2(client, extensions=b""):
    family, server = (0x21, "::1") if ":" in client else (0x11, "127.0.0.1")
    addresses = ipaddress.ip_address(client).packed + ipaddress.ip_address(server).packed
    rest = addresses + struct.pack(">HH", CLIENT_PORT, 5672) + extensions
    return V2_SIGNATURE + struct.pack(">BBH", 0x21, family, len(rest)) + rest


@pytest.fixture
def relay(dial):
    """Connects as a balancer would, and sends the header."""
    def open_socket(broker, header, source=BALANCER):
        connection = dial(broker.endpoint, source_address=source)
        connection.write(header)
        return connection

    return open_socket


@pytest.mark.parametrize("version", [v1, v2])
@pytest.mark.parametrize("client", REMOTE_CLIENTS)
def test_remote_client_logs_in_and_is_named_in_the_log(start_broker, relay, version, client):
    broker = start_broker({**TRUST_BALANCER, "default_user": "lab", "default_pass": "lab"})
    relay(broker, version(client)).handshake().channel().sync()
    broker.wait_for_log(client)


def test_connections_are_counted_by_balancer(start_broker, relay, connect, open_api):
    broker = start_broker({**TRUST_BALANCER, "proxy_protocol.trusted.2": STRANGER})
    for source in [BALANCER, BALANCER, STRANGER]:
        relay(broker, v2("127.0.0.9"), source).handshake()
    connect(broker.endpoint)
    (node,) = open_api(broker).get("appliance")["nodes"]
    assert node["connections"] == 4
    assert {(path["vip"], path["balancer"]): path["connections"] for path in node["paths"]} == {
        ("127.0.0.1", BALANCER): 2, ("127.0.0.1", STRANGER): 1}


@pytest.mark.parametrize("version", [v1, v2])
def test_guest_is_admitted_only_for_a_loopback_client(start_broker, relay, version):
    broker = start_broker(TRUST_BALANCER)
    for client in ["127.0.0.1", "::1"]:
        relay(broker, version(client)).handshake()
    for client in [*REMOTE_CLIENTS, "::ffff:203.0.113.7"]:
        with login_refused():
            relay(broker, version(client)).handshake()


@pytest.mark.parametrize("header", [V2_LOCAL, V1_UNKNOWN], ids=["LOCAL", "UNKNOWN"])
def test_header_without_a_client_admits_any_account_but_guest(start_broker, relay, header):
    with login_refused():
        relay(start_broker(TRUST_BALANCER), header).handshake()
    broker = start_broker({**TRUST_BALANCER, "default_user": "lab", "default_pass": "lab"})
    relay(broker, header).handshake()


def test_addresses_in_a_local_header_are_ignored(start_broker, relay):
    header = bytearray(v2("127.0.0.1"))
    header[len(V2_SIGNATURE)] = 0x20
    with login_refused():
        relay(start_broker(TRUST_BALANCER), header).handshake()


@pytest.mark.parametrize("setting", [{"loopback_users.guest": False}, {"loopback_users": "none"}])
def test_guest_can_be_opened_to_remote_clients(start_broker, relay, setting):
    relay(start_broker({**TRUST_BALANCER, **setting}), v2(REMOTE_CLIENTS[0])).handshake()


def test_any_account_can_be_kept_to_loopback(start_broker, relay):
    broker = start_broker({
        **TRUST_BALANCER, "default_user": "lab", "default_pass": "lab", "loopback_users.lab": True,
    })
    relay(broker, v2("127.0.0.1")).handshake()
    with login_refused():
        relay(broker, v2(REMOTE_CLIENTS[0])).handshake()


def test_balancer_must_send_a_header(start_broker, relay):
    with pytest.raises(Disconnected):
        relay(start_broker(TRUST_BALANCER), b"").start()


@pytest.mark.parametrize("config", [TRUST_BALANCER, {}], ids=["another trusted", "none trusted"])
def test_header_from_a_stranger_is_just_a_wrong_protocol(start_broker, relay, config):
    broker = start_broker(config)
    for version in [v1, v2]:
        connection = relay(broker, version("127.0.0.1"), STRANGER)
        assert connection.read_until_disconnected() == wire.PROTOCOL_HEADER
    relay(broker, b"", STRANGER).handshake()


def test_balancers_may_be_several_addresses_and_networks(start_broker, relay):
    broker = start_broker({**TRUST_BALANCER, "proxy_protocol.trusted.2": "127.0.1.8/30"})
    for source in [BALANCER, "127.0.1.8", "127.0.1.11"]:
        relay(broker, v2("127.0.0.1"), source).handshake()
    for source in ["127.0.1.7", "127.0.1.12"]:
        relay(broker, b"", source).handshake()


@pytest.mark.parametrize("header", [
    pytest.param(v1("127.0.0.1"), id="v1"),
    pytest.param(v2("127.0.0.1"), id="v2"),
    pytest.param(v2("127.0.0.1", b"\x04\x00\x40" + bytes(0x40)), id="v2 with an extension"),
])
def test_header_may_be_split_or_share_a_packet_with_amqp(start_broker, relay, header):
    broker = start_broker(TRUST_BALANCER)
    relay(broker, header + wire.PROTOCOL_HEADER).control.expect("connection.start")
    trickle = relay(broker, b"")
    for byte in header:
        trickle.write(bytes([byte]))
    trickle.handshake()


def test_malformed_header_ends_the_connection(start_broker, relay):
    broker = start_broker({**TRUST_BALANCER, "handshake_timeout": 600_000})
    for header in [
        b"PROXY TCP4 nonsense 127.0.0.1 1 2\r\n",
        b"PROXY TCP4 ::1 ::1 1 2\r\n",
        b"PROXY TCP4 127.0.0.1 127.0.0.1 70000 2\r\n",
        b"PROXY TCP4 127.0.0.1\r\n",
        b"PROXY " + b"x" * 200,
        V2_SIGNATURE + b"\x31\x11\x00\x0c" + bytes(12),
        V2_SIGNATURE + b"\x22\x11\x00\x0c" + bytes(12),
        V2_SIGNATURE + b"\x21\x11\x00\x04" + bytes(4),
    ]:
        assert relay(broker, header + wire.PROTOCOL_HEADER).read_until_disconnected() == b"", header


def test_second_header_is_not_believed(start_broker, relay):
    connection = relay(start_broker(TRUST_BALANCER), v1(REMOTE_CLIENTS[0]) + v1("127.0.0.1"))
    assert connection.read_until_disconnected() == wire.PROTOCOL_HEADER


def test_unfinished_header_times_out(start_broker, relay):
    broker = start_broker({**TRUST_BALANCER, "handshake_timeout": 200})
    assert relay(broker, V2_SIGNATURE).read_until_disconnected() == b""


def test_health_probes_leave_no_trace_in_the_log(start_broker, relay):
    broker = start_broker(TRUST_BALANCER)

    def probe(header, source):
        connection = relay(broker, header, source)
        connection.socket.shutdown(socket.SHUT_WR)
        connection.read_until_disconnected()

    # Once this is answered, start-up has finished logging.
    probe(b"", STRANGER)
    before = broker.log()
    for header, source in [
        (b"", STRANGER), (b"", BALANCER), (V2_LOCAL, BALANCER), (v1("127.0.0.1"), BALANCER),
    ]:
        # HAProxy ends its checks with a reset.
        abrupt = relay(broker, header, source)
        abrupt.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        abrupt.drop()
        probe(header, source)
    assert broker.log() == before
