"""What the HTTP API checks of every request: login, origin, body and limits; and its listeners."""

import contextlib
import socket
import time

import pytest

from support.api import Api, path
from support.brokers import LOOPBACK, free_port
from support.certificates import Authority
from support.waiting import PATIENCE_S, Stopwatch

POLICY = {"pattern": "^a", "definition": {"max-length": 1}}
ELSEWHERE = "https://elsewhere.example"


@pytest.fixture
def raw(shared_broker, api):
    """Opens sockets to the API, and sends the given bytes."""
    with contextlib.ExitStack() as cleanup:
        def send(data):
            client = cleanup.enter_context(
                socket.create_connection((LOOPBACK, shared_broker.management_port), PATIENCE_S))
            client.sendall(data)
            return client

        yield send


def status_from(client):
    return int(client.recv(4096).split()[1])


def test_missing_credentials_are_asked_for(open_api):
    reply = open_api(user=None).request("GET", "/api/whoami")
    assert reply.status == 401 and reply.headers["WWW-Authenticate"].startswith("Basic realm=")


def test_wrong_password_and_unknown_user_look_alike(open_api, make_user, name):
    for user in make_user("management").name, name:
        reply = open_api(user=user, password="wrong").request("GET", "/api/whoami")
        assert (reply.status, reply.json) == (
            401, {"error": "not_authorized", "reason": "Not_Authorized"})


@pytest.mark.warren_only(reason="RabbitMQ does not slow guessing")
def test_guessing_is_slowed_and_others_are_not(api, open_api, make_user, raw):
    victim = make_user("management")
    guesser = open_api(user=victim.name, password="wrong")
    for _ in range(3):
        guesser.status("GET", "whoami")
    watch = Stopwatch()
    guess = raw(guesser.head("GET", "/api/whoami"))
    assert api.status("GET", "whoami") == 200
    assert status_from(guess) == 401
    watch.assert_reached(190)
    raw(guesser.head("GET", "/api/whoami")).close()
    assert victim.api.status("GET", "whoami") == 200


@pytest.mark.warren_only(reason="RabbitMQ does not slow guessing")
def test_crowd_of_guesses_cannot_fill_the_server(start_broker, open_api):
    broker = start_broker()
    guess = open_api(broker, user="nobody").head("GET", "/api/whoami")
    with contextlib.ExitStack() as cleanup:
        for _ in range(200):
            client = cleanup.enter_context(
                socket.create_connection((LOOPBACK, broker.management_port), PATIENCE_S))
            client.sendall(guess)
        assert status_from(client) == 429
        assert open_api(broker).status("GET", "whoami") == 200


@pytest.mark.warren_only(reason="RabbitMQ cannot trust balancers by address")
@pytest.mark.parametrize("origin, status", [(LOOPBACK, 200), ("203.0.113.7", 401)])
def test_guest_logs_in_only_from_this_machine(start_broker, open_api, origin, status):
    broker = start_broker({"proxy_protocol.trusted.1": LOOPBACK})
    with socket.create_connection((LOOPBACK, broker.management_port), PATIENCE_S) as balancer:
        balancer.sendall(f"PROXY TCP4 {origin} {LOOPBACK} 1 2\r\n".encode()
                         + open_api(broker).head("GET", "/api/whoami"))
        assert status_from(balancer) == status


def test_unknown_path_and_method(api):
    reply = api.request("GET", "/api/nothing/here")
    assert (reply.status, reply.json["error"]) == (404, "Object Not Found")
    for method, status in ("POST", 405), ("OPTIONS", 200):
        reply = api.request(method, "/api/whoami")
        assert (reply.status, reply.headers["Allow"]) == (status, "HEAD, GET, OPTIONS")


def test_head_is_like_get_without_the_body(api, name):
    reply = api.request("HEAD", "/api/vhosts")
    assert (reply.status, reply.body, reply.headers["Content-Type"]) == (
        200, b"", "application/json")
    assert api.request("HEAD", path("vhosts", name)).status == 404


@pytest.mark.parametrize("body", [b"{", b"[]", b"5", b'{"a": 1} x', b'{"a": "\xff"}', b"{'a': 1}"])
def test_malformed_json_is_refused(api, vhost, body):
    reply = api.request("PUT", path("queues", vhost, "q"), body)
    assert reply.status == 400 and reply.reason.startswith("not_json")
    assert api.get("queues", vhost) == []


@pytest.mark.parametrize("body", [None, b"null"])
def test_absent_body_means_the_defaults(api, vhost, body):
    assert api.request("PUT", path("exchanges", vhost, "x"), body).status == 201
    assert api.get("exchanges", vhost, "x")["type"] == "direct"


@pytest.mark.warren_only(reason="RabbitMQ gives neither the place nor these limits")
@pytest.mark.parametrize("body, status, words", [
    (b'{"tags": "",\n "password": "hunter2', 400, "line 2"),
    (b'{"a": ' + b"[" * 100000, 400, "nested more than 48 deep"),
    (b'{"a": [' + b"{}," * 100000 + b"0]}", 400, "more than 10000 values"),
    (b'{"a": "' + b"x" * 2**20 + b'"}', 413, "1048576"),
], ids=["unfinished", "deep", "wide", "long"])
def test_refusal_of_a_body_gives_the_cause_and_no_secret(api, name, body, status, words):
    reply = api.request("PUT", path("users", name), body)
    assert reply.status == status and words in reply.reason and "hunter2" not in reply.reason


@pytest.mark.warren_only(reason="RabbitMQ answers many of these with 500, and accepts others")
def test_member_of_the_wrong_type_is_refused_by_name(api, vhost, make_user):
    user = make_user().name
    api.put("queues", vhost, "q")
    valid = {
        ("PUT", "vhosts", vhost): {"description": "", "tags": [], "tracing": False,
                                   "default_queue_type": "classic", "metadata": {}},
        ("PUT", "users", user): {"password": "", "tags": "", "limits": {}},
        ("PUT", "permissions", vhost, user): {"configure": "", "write": "", "read": ""},
        ("PUT", "topic-permissions", vhost, user): {"exchange": "x", "write": "", "read": ""},
        ("PUT", "policies", vhost, "p"): {**POLICY, "apply-to": "all"},
        ("PUT", "parameters", "operator_policy", vhost, "p"): {"value": POLICY},
        ("PUT", "queues", vhost, "q"): {"durable": False, "auto_delete": False, "arguments": {}},
        ("PUT", "exchanges", vhost, "x"): {"type": "direct", "internal": False, "arguments": {}},
        ("POST", "bindings", vhost, "e", "x", "q", "q"): {"routing_key": "", "arguments": {}},
        ("POST", "users", "bulk-delete"): {"users": []},
    }
    for (method, *where), body in valid.items():
        for member in body:
            for wrong in 1.5, [[7]]:
                reply = api.request(method, path(*where), {**body, member: wrong})
                assert reply.status == 400 and member in reply.reason, (where, member, reply.body)
        assert api.request(method, path(*where), body).status in (201, 204), where


@pytest.mark.warren_only(reason="RabbitMQ accepts most of these")
@pytest.mark.parametrize("bad", [b"x" * 256, b"x" * 5000, b"", b"a\0b", b"\xff"],
                         ids=["long", "very long", "empty", "nul", "not UTF-8"])
def test_unusable_name_of_an_entry_is_refused(api, vhost, bad):
    body = {**POLICY, "tags": "", "value": 1}
    for where in (["vhosts"], ["users"], ["policies", vhost], ["global-parameters"],
                  ["vhost-limits", vhost]):
        reply = api.request("PUT", path(*where, bad) + "/", body)
        assert reply.status == 400 and reply.reason, where


@pytest.mark.warren_only(reason="RabbitMQ accepts most of these")
def test_unusable_name_in_a_topology_is_refused(api, vhost):
    long = "x" * 256
    api.put("queues", vhost, "q")
    for kind in "queues", "exchanges":
        assert api.status("PUT", kind, vhost, long) == 400
        assert api.status("PUT", kind, vhost, b"\xff") == 400
        assert api.status("PUT", kind, vhost, "two\nlines") == 400
        assert api.status("PUT", kind, vhost, "n", arguments={long: 1}) == 400
        assert api.status("PUT", kind, vhost, "n", arguments={"a": "x" * 2**17}) == 400
    assert api.request("PUT", path("queues", vhost, "") + "/").status == 400
    assert api.status("PUT", "exchanges", vhost, "n", type=long) == 400
    between = ("bindings", vhost, "e", "amq.topic", "q", "q")
    assert api.status("POST", *between, routing_key=long) == 400
    assert api.status("POST", "bindings", vhost, "e", long * 9, "e", long * 9) in (400, 404)


@pytest.mark.warren_only(reason="RabbitMQ stores any pattern that compiles")
def test_pathological_pattern_is_refused(api, vhost):
    pattern = "^(a+)+$"
    for where, body in ((("policies", vhost, "p"), {**POLICY, "pattern": pattern}),
                        (("permissions", vhost, api.user),
                         {"configure": "", "write": "", "read": pattern})):
        reply = api.request("PUT", path(*where), body)
        assert reply.status == 400 and "backtracks" in reply.reason


def test_stalled_clients_hold_nothing_up(api, vhost, raw):
    for _ in range(20):
        raw(b"GET /api/who")
    stalled = [raw(api.head("PUT", path("queues", vhost, f"q{n}"), 2) + b"{") for n in range(20)]
    assert api.get("queues", vhost) == []
    stalled[0].sendall(b"}")
    assert status_from(stalled[0]) == 201


@pytest.mark.warren_only(reason="RabbitMQ checks only before it reads the body")
def test_rights_lost_while_the_body_arrives_count(api, make_user, name, raw):
    admin = make_user("administrator")
    client = raw(admin.api.head("PUT", path("vhosts", name), 2) + b"{")
    time.sleep(0.05)  # nothing shows that the head has been read
    api.put("users", admin.name, password=admin.password, tags="management")
    client.sendall(b"}")
    assert status_from(client) == 401
    assert api.status("GET", "vhosts", name) == 404


@pytest.mark.warren_only(reason="RabbitMQ takes a form from any site")
@pytest.mark.parametrize("headers, is_allowed", [
    ({"Origin": ELSEWHERE}, False),
    ({"Origin": "null"}, False),
    ({"Origin": "http://test:1", "Host": "test:2"}, False),
    ({"Sec-Fetch-Site": "cross-site"}, False),
    ({"Sec-Fetch-Site": "same-site", "Origin": "http://test:1"}, False),
    ({"Origin": "http://test:1", "Host": "test:1"}, True),
    ({"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.example"}, True),
])
def test_page_of_another_site_changes_nothing(api, vhost, headers, is_allowed):
    reply = api.request("POST", path("definitions", vhost), {"queues": [{"name": "q"}]},
                        {"Content-Type": "text/plain", **headers})
    assert reply.status == (204 if is_allowed else 403)
    reply = api.request("GET", path("queues", vhost), headers=headers)
    assert len(reply.json) == is_allowed and "Access-Control-Allow-Origin" not in reply.headers


def test_configured_origin_and_prefix(start_broker, open_api):
    broker = start_broker({"management.cors.allow_origins.1": ELSEWHERE,
                           "management.cors.max_age": 60, "management.path_prefix": "/a/b"})
    assert open_api(broker).status("GET", "whoami") == 404
    with Api(broker.management_url + "/a/b") as api, Api(api.url, None) as browser:
        asked = browser.request("OPTIONS", "/api/vhosts/v", headers={
            "Origin": ELSEWHERE, "Access-Control-Request-Headers": "authorization"})
        assert {name: asked.headers[f"Access-Control-{name}"] for name in (
            "Allow-Origin", "Allow-Credentials", "Allow-Headers")} == {
            "Allow-Origin": ELSEWHERE, "Allow-Credentials": "true",
            "Allow-Headers": "authorization"}
        assert "PUT" in asked.headers["Access-Control-Allow-Methods"]
        asked = browser.request("OPTIONS", "/api/whoami", headers={"Origin": ELSEWHERE})
        assert asked.headers["Access-Control-Max-Age"] == "60"
        reply = api.request("PUT", "/api/vhosts/v", {}, {"Origin": ELSEWHERE})
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (201, ELSEWHERE)


@pytest.mark.warren_only(reason="RabbitMQ lets any site use cached credentials")
def test_any_origin_must_bring_its_own_credentials(start_broker, open_api):
    api = open_api(start_broker({"management.cors.allow_origins.1": "*"}))
    reply = api.request("POST", "/api/definitions", {}, {"Origin": ELSEWHERE})
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (204, ELSEWHERE)
    assert "Access-Control-Allow-Credentials" not in reply.headers
    as_form = {"Origin": ELSEWHERE, "Content-Type": "text/plain"}
    assert api.request("POST", "/api/definitions", {}, as_form).status == 403


def test_https_and_a_configured_size_limit(start_broker, open_api, tmp_path):
    authority, port = Authority(tmp_path), free_port()
    identity = authority.issue()
    broker = start_broker({
        "management.ssl.ip": LOOPBACK, "management.ssl.port": port,
        "management.ssl.cacertfile": authority.certfile,
        "management.ssl.certfile": identity.certfile, "management.ssl.keyfile": identity.keyfile,
        "management.http.max_body_size": 1000})
    with Api(f"https://{LOOPBACK}:{port}", tls=authority.client_context()) as secure:
        secure.put("queues", "/", "q", durable=True)
        assert open_api(broker).get("queues", "/", "q")["name"] == "q"
        assert secure.status("POST", "definitions", padding="x" * 1000) in (400, 413)


@pytest.mark.warren_only(reason="RabbitMQ has no control socket")
def test_control_socket_needs_no_login_and_no_permissions(api, shared_broker, name):
    with Api(shared_broker.data_dir / "control.sock") as operator:
        operator.put("vhosts", name)
        operator.put("queues", name, "q")
        assert operator.get("vhosts", name, "permissions") == []
        assert api.status("DELETE", "queues", name, "q") == 401
        operator.delete("vhosts", name)
