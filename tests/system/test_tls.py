"""TLS listeners: versions, ciphers, client certificates, EXTERNAL, reloading and start-up."""

import contextlib
import os
import shutil
import signal
import socket
import ssl
import subprocess

import amqp
import pika
import pytest

from support import payloads, wire
from support.brokers import LOOPBACK, Warren
from support.certificates import Authority
from support.client import Disconnected, Refused, login_refused
from support.node import is_sanitized
from support.tls import TlsNode, numbered, ssl_options
from support.waiting import Stopwatch, outlast, wait_until

V1_2, V1_3 = VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]
OPTIONAL = ssl_options(verify="verify_peer", fail_if_no_peer_cert=False)
REQUIRED = ssl_options(verify="verify_peer", fail_if_no_peer_cert=True)
EXTERNAL = {**OPTIONAL, **numbered("auth_mechanisms", "PLAIN", "EXTERNAL")}
SHOP_BY_COMMON_NAME = {**EXTERNAL, "ssl_cert_login_from": "common_name", "default_user": "shop"}
BEHIND_BALANCER = {"proxy_protocol.trusted.1": LOOPBACK}
FAILURE = "the TLS handshake failed"

own_log = pytest.mark.warren_only(reason="warren's own log")


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def make_tls(make_broker, dial, authority):
    return lambda config=None: TlsNode(make_broker(), authority, config or {}, dial)


@pytest.fixture
def start_tls(make_tls):
    def start(config=None):
        node = make_tls(config)
        node.broker.start()
        return node

    return start


def tls_refused():
    """In TLS 1.3, a client learns that its certificate is refused only when it next reads."""
    return pytest.raises((ssl.SSLError, ConnectionError, Disconnected))


def log_in_externally(connection):
    connection.start()
    connection.open(connection.log_in(mechanism="EXTERNAL", response=""))
    connection.channel().sync()


def proxy_header(client):
    return f"PROXY TCP4 {client} 127.0.0.1 54321 5671\r\n".encode()


def served_name(node):
    return node.secure().socket.getpeercert()["subject"][0][0][1]


def renew(node, identity):
    shutil.copy(identity.certfile, node.identity.certfile)
    shutil.copy(identity.keyfile, node.identity.keyfile)


def test_bodies_of_any_size_pass_between_tls_and_plain_clients(start_tls, connect):
    node = start_tls()
    plain = connect(node.broker.endpoint).channel()
    queue = plain.declare_durable("mixed")
    sizes = [payloads.MIN_SIZE, 16_383, 16_384, 16_385, 300_000, 8_000_000, *[100] * 500]
    sent = [payloads.make(number, size) for number, size in enumerate(sizes)]
    for version in VERSIONS:
        connection = node.secure(version=version).handshake()
        assert connection.socket.version() == version.name.replace("_", ".")
        for publisher, consumer in [(connection.channel(), plain), (plain, connection.channel())]:
            publisher.publish_confirmed(queue, sent)
            tag = consumer.consume(queue, no_ack=True)
            assert [message.body for message in consumer.deliveries(len(sent))] == sent
            consumer.call("basic.cancel", consumer_tag=tag)
        connection.close()


@pytest.mark.warren_only(reason="warren's own size")
@pytest.mark.skipif(is_sanitized(), reason="the sanitizer keeps freed memory")
def test_idle_connections_hold_no_record_buffers(start_tls):
    node = start_tls()
    node.secure().handshake()
    before = node.broker.anonymous_rss_bytes()
    for _ in range(200):
        node.secure().handshake().channel().publish("nowhere", bytes(20_000))
    # The two record buffers alone would take 33 kB.
    wait_until(lambda: (node.broker.anonymous_rss_bytes() - before) / 200 < 24_000, "less memory")


def test_pika_and_py_amqp_connect_with_certificates(start_tls, authority):
    node = start_tls(SHOP_BY_COMMON_NAME)
    shop = authority.issue("/CN=shop")
    with pika.BlockingConnection(pika.ConnectionParameters(
        LOOPBACK, node.port, credentials=pika.credentials.ExternalCredentials(),
        ssl_options=pika.SSLOptions(authority.client_context(shop), "localhost"),
    )) as connection:
        channel = connection.channel()
        channel.queue_declare("orders", durable=True)
        channel.confirm_delivery()
        channel.basic_publish("", "orders", b"one", pika.BasicProperties(user_id="shop"))
    files = {"ca_certs": authority.certfile, "certfile": shop.certfile, "keyfile": shop.keyfile}
    with amqp.Connection(f"{LOOPBACK}:{node.port}", login_method="EXTERNAL",
                         ssl={**files, "cert_reqs": ssl.CERT_REQUIRED}) as connection:
        assert connection.channel().basic_get("orders").body == b"one"


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_old_versions_are_refused(start_tls, authority):
    node = start_tls()
    for version in [ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1]:
        context = authority.client_context(version=version)
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        with pytest.raises(ssl.SSLError, match="ALERT_(PROTOCOL_VERSION|INSUFFICIENT_SECURITY)"):
            node.dial().start_tls(context)


@pytest.mark.parametrize("name, allowed, other", [("tlsv1.2", V1_2, V1_3), ("tlsv1.3", V1_3, V1_2)])
def test_versions_can_be_limited(start_tls, name, allowed, other):
    node = start_tls(numbered("ssl_options.versions", name))
    node.secure(version=allowed).handshake()
    with tls_refused():
        node.secure(version=other)


@pytest.mark.parametrize("honored", [True, False])
def test_ciphers_can_be_limited_and_ordered(start_tls, authority, honored):
    ours = ["ECDHE-ECDSA-AES256-GCM-SHA384", "ECDHE-ECDSA-AES128-GCM-SHA256"]
    node = start_tls({
        **numbered("ssl_options.ciphers", *ours, "TLS_CHACHA20_POLY1305_SHA256"),
        **ssl_options(honor_cipher_order=honored, honor_ecc_order=honored),
    })

    def agreed(*offered):
        context = authority.client_context(version=V1_2)
        context.set_ciphers(":".join(offered))
        return node.dial().start_tls(context).socket.cipher()[0]

    assert agreed(*reversed(ours)) == ours[0 if honored else 1]
    assert node.secure(version=V1_3).socket.cipher()[0] == "TLS_CHACHA20_POLY1305_SHA256"
    with tls_refused():
        agreed("ECDHE-ECDSA-CHACHA20-POLY1305")


def test_renegotiation_is_refused(start_tls):
    node = start_tls(ssl_options(secure_renegotiate=True, client_renegotiation=False,
                                 **{"versions.1": "tlsv1.2"}))
    with subprocess.Popen(["openssl", "s_client", "-connect", f"{LOOPBACK}:{node.port}"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE) as client:
        print("R", file=client.stdin, flush=True)
        assert "no renegotiation" in client.stderr.read()


@pytest.mark.parametrize("config, admits_anonymous, admits_stranger", [
    pytest.param({}, True, True, id="not asked for"),
    pytest.param(OPTIONAL, True, False, id="optional"),
    pytest.param(REQUIRED, False, False, id="required"),
    pytest.param(ssl_options(verify="verify_peer"), False, False, id="required by default"),
])
def test_client_certificates(start_tls, authority, config, admits_anonymous, admits_stranger):
    node = start_tls(config)
    for identity, admitted in [
        (authority.issue("/CN=friend"), True),
        (None, admits_anonymous),
        (Authority(authority.directory).issue("/CN=stranger"), admits_stranger),
    ]:
        for version in VERSIONS:
            with contextlib.nullcontext() if admitted else tls_refused():
                node.secure(identity, version).handshake()


def test_depth_limits_a_client_s_intermediate_certificates(start_tls, authority):
    node = start_tls({**REQUIRED, **ssl_options(depth=1)})
    first = Authority(authority.directory, authority)
    node.secure(first.issue()).handshake()
    with tls_refused():
        node.secure(Authority(authority.directory, first).issue()).handshake()


def test_server_sends_its_chain_and_its_key_may_be_encrypted(start_tls, authority):
    identity = Authority(authority.directory, authority).issue().encrypted("s3cret")
    node = start_tls(ssl_options(certfile=identity.certfile, keyfile=identity.keyfile,
                                 password="s3cret", cacertfile=None))
    node.secure().handshake()
    assert "s3cret" not in node.broker.log()


def by_alternative_name(kind, index=0):
    return {"ssl_cert_login_from": "subject_alternative_name", "ssl_cert_login_san_type": kind,
            "ssl_cert_login_san_index": index}


@pytest.mark.parametrize("config, user", [
    ({}, r"EMAILADDRESS=a@example.org,CN=shop,O=Nuts\, Bolts,C=NL"),
    ({"ssl_cert_login_from": "common_name"}, "shop"),
    (by_alternative_name("dns", 1), "second.example"),
    (by_alternative_name("email"), "shop@example.org"),
    (by_alternative_name("uri"), "spiffe://example.org/shop"),
    pytest.param(by_alternative_name("ip"), "192.0.2.7",
                 marks=pytest.mark.warren_only(reason="RabbitMQ takes the address's raw bytes")),
    (by_alternative_name("other_name"), "till"),
])
def test_external_takes_the_user_from_the_certificate(start_tls, authority, config, user):
    node = start_tls({**EXTERNAL, **config, "default_user": user})
    log_in_externally(node.secure(authority.issue(
        "/C=NL/O=Nuts, Bolts/CN=shop/emailAddress=a@example.org",
        "DNS:first.example,email:shop@example.org,DNS:second.example,IP:192.0.2.7,"
        "URI:spiffe://example.org/shop,otherName:1.3.6.1.4.1.311.20.2.3;UTF8:till")))


def test_external_needs_a_certificate_that_names_a_user(start_tls, dial, authority):
    node = start_tls(SHOP_BY_COMMON_NAME)
    for identity in [None, authority.issue("/CN=nobody"), authority.issue("/O=shop")]:
        connection = node.secure(identity)
        connection.start()
        with login_refused("EXTERNAL"):
            connection.log_in(mechanism="EXTERNAL", response="shop")
    plain = dial(node.broker.endpoint)
    assert plain.start().mechanisms == "PLAIN"
    with pytest.raises((Disconnected, Refused)):
        plain.log_in(mechanism="EXTERNAL", response="shop")


def test_external_does_not_believe_an_unverified_certificate(start_tls, authority):
    node = start_tls({**SHOP_BY_COMMON_NAME, **ssl_options(verify="verify_none")})
    with login_refused("EXTERNAL"):
        log_in_externally(node.secure(authority.issue("/CN=shop")))


def test_only_configured_mechanisms_are_offered_and_accepted(start_tls, authority):
    node = start_tls({**REQUIRED, "auth_mechanisms.1": "EXTERNAL"})
    connection = node.secure(authority.issue())
    assert connection.start().mechanisms == "EXTERNAL"
    with pytest.raises((Disconnected, Refused)):
        connection.log_in()


def test_external_is_off_by_default(start_tls, authority):
    node = start_tls({**REQUIRED, "default_user": "CN=shop"})
    connection = node.secure(authority.issue("/CN=shop"))
    assert "EXTERNAL" not in connection.start().mechanisms
    with pytest.raises((Disconnected, Refused)):
        connection.log_in(mechanism="EXTERNAL", response="")


@pytest.mark.warren_only(reason="RabbitMQ cannot trust balancers by address")
def test_proxy_header_comes_before_tls_and_loopback_rules_apply(start_tls, authority):
    node = start_tls({**SHOP_BY_COMMON_NAME, **BEHIND_BALANCER, "loopback_users.shop": True})
    context = authority.client_context(authority.issue("/CN=shop"))

    def relay(client):
        connection = node.dial()
        # Held back, so that it shares a packet with the client's hello.
        connection.socket.send(proxy_header(client), socket.MSG_MORE)
        return connection.start_tls(context)

    log_in_externally(relay("127.0.0.1"))
    with login_refused("EXTERNAL"):
        log_in_externally(relay("203.0.113.7"))
    with tls_refused():
        node.secure()


def test_junk_and_plain_amqp_on_the_tls_port_are_turned_away(start_tls):
    node = start_tls()
    for junk in [wire.PROTOCOL_HEADER, b"GET / HTTP/1.1\r\n\r\n", b"\x16\x03\x01\0\4\1\0\0\0"]:
        connection = node.dial()
        connection.write(junk)
        assert b"AMQP" not in connection.read_until_disconnected()
    node.secure().handshake()


def test_stalled_handshake_times_out(start_tls):
    node = start_tls({"ssl_handshake_timeout": 1000, "handshake_timeout": 600_000})
    finished = node.secure().handshake()
    stopwatch = Stopwatch()
    silent, mid_record = node.dial(), node.dial()
    mid_record.write(b"\x16\x03\x01")
    for connection in (silent, mid_record):
        connection.read_until_disconnected()
    stopwatch.assert_reached(900)
    finished.channel().sync()


@own_log
def test_failed_handshake_logs_one_line_and_a_probe_none(start_tls, authority):
    node = start_tls(REQUIRED)

    def lines_logged_for(sent):
        before = node.broker.log()
        connection = node.dial()
        connection.write(sent)
        connection.socket.shutdown(socket.SHUT_WR)
        connection.read_until_disconnected()
        if sent:
            wait_until(lambda: node.broker.log() != before, "a line in the log")
        return node.broker.log()[len(before):].splitlines()

    assert lines_logged_for(b"") == []
    for sent, cause in [(wire.PROTOCOL_HEADER, "other than TLS"), (b"\x16\x03", "hung up")]:
        [line] = lines_logged_for(sent)
        assert FAILURE in line and cause in line and LOOPBACK in line
    with pytest.raises(ssl.SSLError, match="UNKNOWN_CA"):
        node.secure(Authority(authority.directory).issue()).start()
    node.broker.wait_for_log("certificate is refused: unable to get local issuer certificate")
    assert node.broker.log().count(FAILURE) == 3


def test_changed_files_are_reloaded_without_dropping_connections(make_tls, authority):
    node = make_tls()
    if node.broker.name == "rabbitmq":
        # Otherwise it looks only every two minutes.
        node.broker.config.update(ssl_options(bypass_pem_cache=True))
    node.broker.start()
    channel = node.secure().handshake().channel()
    renew(node, authority.issue("/CN=renewed"))
    wait_until(lambda: served_name(node) == "renewed", "the new certificate")
    channel.sync()


@own_log
def test_bad_new_file_keeps_the_old_certificate_and_is_logged_once(start_tls, authority):
    node = start_tls()
    shutil.copy(authority.issue().keyfile, node.identity.keyfile)
    node.broker.wait_for_log(f"ssl_options.keyfile: the key in {node.identity.keyfile} does not")
    outlast(2000)
    assert node.broker.log().count("keeping the previous TLS certificate") == 1
    assert served_name(node) == "localhost"
    renew(node, authority.issue("/CN=repaired"))
    wait_until(lambda: served_name(node) == "repaired", "the repaired certificate")


@pytest.mark.warren_only(reason="RabbitMQ does not reload on a signal")
def test_sighup_reloads_even_unchanged_files(start_tls, start_broker, connect):
    node = start_tls()
    channel = node.secure().handshake().channel()
    without_tls = start_broker()
    for broker in (node.broker, without_tls):
        os.kill(broker.pid, signal.SIGHUP)
    node.broker.wait_for_log("reloaded the TLS certificate")
    channel.sync()
    connect(without_tls.endpoint)


@own_log
def test_bad_settings_and_files_stop_start_up(make_tls, authority, tmp_path):
    missing, junk = tmp_path / "missing.pem", tmp_path / "junk.pem"
    junk.write_text("not PEM\n")
    other = authority.issue()
    locked = other.encrypted("right-s3cret")
    unlock = {"certfile": locked.certfile, "keyfile": locked.keyfile}
    for config, *complaints in [
        *((ssl_options(**{key: path}), f"ssl_options.{key}", str(path))
          for key in ("cacertfile", "certfile", "keyfile") for path in (missing, junk)),
        (ssl_options(certfile=None), "ssl_options.certfile is missing"),
        (ssl_options(keyfile=other.keyfile), "ssl_options.keyfile", "does not match"),
        (ssl_options(**unlock), "ssl_options.password", str(locked.keyfile)),
        (ssl_options(**unlock, password="wrong-s3cret"), "ssl_options.password"),
        ({**OPTIONAL, **ssl_options(cacertfile=None)}, "ssl_options.cacertfile is missing"),
        (ssl_options(fail_if_no_peer_cert=True), "fail_if_no_peer_cert", "verify_peer"),
        ({"ssl_options.versions.1": "tlsv1.1"}, "ssl_options.versions.1", "tlsv1.2"),
        ({"ssl_options.ciphers.1": "ROT13"}, "ssl_options.ciphers", "ROT13"),
        ({"ssl_options.ciphers.1": "ECDHE-ECDSA-NULL-SHA"}, "ssl_options.ciphers", "weak"),
        ({"ssl_options.ciphers.1": "TLS_AES_128_GCM_SHA256", "ssl_options.versions.1": "tlsv1.2"},
         "ssl_options.ciphers", "versions"),
        (ssl_options(honor_cipher_order=True, honor_ecc_order=False), "honor_ecc_order"),
        (ssl_options(client_renegotiation=True), "ssl_options.client_renegotiation"),
        (ssl_options(secure_renegotiate=False), "ssl_options.secure_renegotiate"),
        (ssl_options(crl_check=True), "ssl_options.crl_check"),
        ({"auth_mechanisms.1": "GSSAPI"}, "auth_mechanisms.1"),
    ]:
        broker = make_tls(config).broker
        assert broker.start_expecting_failure() != 0
        assert all(complaint in broker.log() for complaint in complaints), broker.log()
        assert "s3cret" not in broker.log()


def test_warren_perf_verifies_the_broker_and_may_show_a_certificate(start_tls, authority):
    node = start_tls(SHOP_BY_COMMON_NAME)
    shop = authority.issue("/CN=shop").encrypted("s3cret")
    trust = f"cacertfile={authority.certfile}"

    def complaint(query, workload="durable-sync", **env):
        result = subprocess.run(
            [Warren.program("warren-perf"), f"--url={node.url}?{query}", "--rounds=1",
             "--seconds=0.1", "--warm-up=0", workload],
            env={**os.environ, **env}, capture_output=True, text=True, timeout=120)
        assert (result.returncode == 0) == (result.stderr == "")
        assert "Sanitizer" not in result.stderr
        return result.stderr

    assert complaint(trust, "durable") == complaint(trust, "large") == ""
    assert complaint("", SSL_CERT_FILE=str(authority.certfile)) == ""
    assert complaint("verify=verify_none") == ""
    assert complaint(f"{trust}&server_name_indication=localhost&auth_mechanism=external"
                     f"&certfile={shop.certfile}&keyfile={shop.keyfile}&password=s3cret") == ""
    assert "certificate is refused" in complaint("")
    assert "hostname mismatch" in complaint(f"{trust}&server_name_indication=other.example")
    assert "IP address mismatch" in complaint(f"{trust}&server_name_indication=127.0.0.9")
    assert "the URL's cacertfile" in complaint(f"{trust}.missing")
