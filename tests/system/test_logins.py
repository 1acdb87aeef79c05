"""Passwords: how they are hashed, that they stay secret, and that guessing them is slow."""

import base64
import dataclasses
import hashlib
import json
import select
import stat

import pytest

from support.api import User
from support.client import CAPABILITIES, login_refused
from support.waiting import Stopwatch

ALGORITHMS = ["sha256", "sha512", "md5"]
PASSWORD = "pässword with spaces"


def password_hash(algorithm, password, salt=b"\x90\x8d\xc6\x0a"):
    return base64.b64encode(
        salt + hashlib.new(algorithm, salt + password.encode()).digest()).decode()


def put_hashed(api, name, algorithm):
    api.put("users", name, tags="management", password_hash=password_hash(algorithm, PASSWORD),
            hashing_algorithm=f"rabbit_password_hashing_{algorithm}")
    api.put("permissions", "/", name, configure="", write="", read="")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_imported_hash_admits_its_password_only(api, open_api, connect_to, make_user, algorithm):
    name = make_user().name
    put_hashed(api, name, algorithm)
    connect_to("/", User(name, PASSWORD, api))
    assert open_api(user=name, password=PASSWORD).get("whoami")["name"] == name

    exported = api.get("users", name)
    assert exported["hashing_algorithm"] == f"rabbit_password_hashing_{algorithm}"
    assert exported["password_hash"] == password_hash(algorithm, PASSWORD)
    with login_refused():
        connect_to("/", User(name, exported["password_hash"], api))
    assert open_api(user=name, password=PASSWORD[:-1]).status("GET", "whoami") == 401


def test_new_password_gets_a_fresh_salt_in_rabbitmqs_format(api, make_user):
    salts = set()
    for user in [make_user(), make_user()]:
        stored = api.get("users", user.name)["password_hash"]
        salt = base64.b64decode(stored)[:4]
        assert stored == password_hash("sha256", user.password, salt)
        salts.add(salt)
    assert len(salts) == 2


def test_configured_module_hashes_new_passwords_only(start_broker, open_api):
    broker = start_broker({"password_hashing_module": "rabbit_password_hashing_sha512"})
    api = open_api(broker)
    put_hashed(api, "old", "md5")
    api.put("users", "new", password=PASSWORD, tags="management")
    for name, password, algorithm in [("guest", "guest", "sha512"), ("new", PASSWORD, "sha512"),
                                      ("old", PASSWORD, "md5")]:
        user = api.get("users", name)
        salt = base64.b64decode(user["password_hash"])[:4]
        assert user["password_hash"] == password_hash(algorithm, password, salt)
        assert user["hashing_algorithm"] == f"rabbit_password_hashing_{algorithm}"
        assert open_api(broker, user=name, password=password).get("whoami")["name"] == name


def test_user_without_a_password_cannot_log_in_with_one(api, open_api, connect_to, make_user):
    user = make_user("management", "/")
    api.put("users", user.name, password_hash="", tags="management")
    for password in ["", user.password]:
        with login_refused():
            connect_to("/", dataclasses.replace(user, password=password))
        assert open_api(user=user.name, password=password).status("GET", "whoami") == 401


def test_hashes_survive_a_restart(node, open_api, connect):
    api = open_api(node.broker)
    for algorithm in ALGORITHMS:
        put_hashed(api, algorithm, algorithm)
    node.restart("kill")
    for algorithm in ALGORITHMS:
        connect(dataclasses.replace(node.broker.endpoint, user=algorithm, password=PASSWORD))


@pytest.mark.warren_only(reason="RabbitMQ leaves the modes of its files to the umask")
def test_secrets_stay_out_of_the_log_and_of_status(start_broker, open_api, connect):
    broker = start_broker({"log.console.level": "debug", "default_pass": "secret-default"})
    api = open_api(broker)
    hashed = password_hash("sha256", "secret-hashed")
    api.put("users", "a", password="secret-first", tags="management")
    api.put("users", "a", password="secret-second", tags="management")
    api.put("users", "b", password_hash=hashed, tags="")
    api.put("permissions", "/", "a", configure="", write="", read="")
    api.put("global-parameters", "upstream", value="amqp://a:secret-parameter@localhost")
    api.post("definitions", users=[{"name": "c", "password": "secret-imported", "tags": []}])
    endpoint = dataclasses.replace(broker.endpoint, user="a", password="secret-second")
    connect(endpoint).control.call("connection.update-secret", new_secret="secret-updated")
    with login_refused():
        connect(dataclasses.replace(endpoint, password="secret-wrong"))
    guesser = open_api(broker, user="a", password="secret-guessed")

    replies = [
        guesser.request("GET", "/api/whoami"),
        api.request("PUT", "/api/users/d", {"password": "secret-refused", "tags": 5}),
        api.request("PUT", "/api/users/d", {"password_hash": "secret-not-base64!", "tags": ""}),
        api.request("PUT", "/api/users/d", b'{"password": "secret-malformed'),
    ]
    assert [reply.status for reply in replies] == [401, 400, 400, 400]
    status = [api.get(what) for what in ["overview", "nodes", "connections", "whoami"]]
    broker.stop()
    seen = "\n".join([broker.log(), json.dumps(status), *(str(reply.body) for reply in replies)])
    for secret in ["secret-", hashed, api.authorization[6:], guesser.authorization[6:]]:
        assert secret not in seen

    for file in (broker.data_dir / "catalog").iterdir():
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        for password in [b"secret-default", b"secret-second", b"secret-imported"]:
            assert password not in file.read_bytes()


@pytest.mark.warren_only(reason="RabbitMQ does not count failures")
class TestGuessing:
    """The guesser has a loopback address of its own."""

    FREE_FAILURES = 3
    FIRST_WAIT_MS = 200
    GUESSER = "127.0.0.77"

    @pytest.fixture
    def victim(self, make_user):
        return make_user("management", "/")

    @pytest.fixture
    def send_login(self, dial, endpoint):
        def send(name, password, source_address):
            connection = dial(endpoint, source_address=source_address)
            connection.start()
            connection.control.send(
                "connection.start-ok", client_properties={"capabilities": CAPABILITIES},
                mechanism="PLAIN", response=f"\0{name}\0{password}", locale="en_US")
            return connection

        return send

    @pytest.fixture
    def guess(self, send_login, open_api):
        def fail(protocol, name):
            if protocol == "http":
                api = open_api(user=name, password="wrong", source_address=self.GUESSER)
                assert api.status("GET", "whoami") == 401
            else:
                with login_refused():
                    send_login(name, "wrong", self.GUESSER).control.receive()

        return fail

    @pytest.mark.parametrize("first, then", [("amqp", "http"), ("http", "amqp")])
    def test_each_failure_takes_longer_over_either_protocol(self, victim, guess, first, then):
        for _ in range(self.FREE_FAILURES):
            guess(first, victim.name)
        for protocol, wait_ms in [(first, self.FIRST_WAIT_MS), (then, 2 * self.FIRST_WAIT_MS)]:
            stopwatch = Stopwatch()
            guess(protocol, victim.name)
            stopwatch.assert_reached(wait_ms)

    def test_nobody_is_locked_out(self, api, victim, send_login, make_user):
        neighbour = make_user("", "/")
        guesses = [send_login(victim.name, number, self.GUESSER) for number in range(12)]
        for user, address in [(victim, "127.0.0.1"), (neighbour, self.GUESSER),
                              (victim, self.GUESSER)]:
            send_login(user.name, user.password, address).control.expect("connection.tune")
        assert victim.api.get("whoami")["name"] == victim.name
        answered, _, _ = select.select([each.socket for each in guesses], [], [], 0)
        assert len(answered) < len(guesses)

    def test_waiting_for_the_answer_cannot_be_skipped(self, victim, send_login):
        for number in range(self.FREE_FAILURES + 1):
            with login_refused():
                send_login(victim.name, number, self.GUESSER).control.receive()
        stopwatch = Stopwatch()
        connection = send_login(victim.name, victim.password, self.GUESSER)
        connection.control.send("connection.tune-ok", frame_max=connection.frame_max,
                                channel_max=1)
        connection.control.send("connection.open", vhost="/")
        connection.control.expect("connection.tune")
        stopwatch.assert_reached(self.FIRST_WAIT_MS)
        connection.control.expect("connection.open-ok")
