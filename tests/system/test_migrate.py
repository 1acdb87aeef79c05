"""warrenctl migrate, from warren and, if it is found, from RabbitMQ."""

import json
import signal
import subprocess

import pytest

from support.api import Api
from support.brokers import LOOPBACK, free_port
from support.certificates import Authority
from support.client import dead_letters_to, numbered
from support.ctl import Ctl
from support.tls import TlsNode
from support.waiting import wait_until

pytestmark = pytest.mark.warren_only(reason="rabbitmqctl has no such command")

SMALL = {"journal.file_size": "1MiB"}
PASSWORD = "hunter2 @/%"


class Migration:
    def __init__(self, old, target, user):
        self.old, self.target, self.user = old, target, user
        self.ctl = Ctl.of(target).with_variables(WARRENCTL_SOURCE_PASSWORD=PASSWORD)
        self.amqp_url = f"amqp://{old.endpoint.host}:{old.endpoint.port}"

    def words(self, *options):
        return ["migrate", self.old.broker.management_url.replace("//", f"//{self.user}@"),
                self.amqp_url, "--formatter", "json", *options]

    def run(self, *options, status=0):
        """Returns the table's rows by queue, and the notes."""
        done = self.ctl.run(*self.words(*options))
        return self._read(done.returncode, done.stdout, done.stderr, status)

    def launch(self, *options):
        return subprocess.Popen(self.ctl.command(*self.words(*options)), env=self.ctl.env,
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def interrupt(self, process, status):
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=30)
        return self._read(process.returncode, *output, status)

    def _read(self, returncode, stdout, stderr, status):
        assert returncode == status, stdout + stderr
        assert "hunter2" not in stdout + stderr + self.target.log()
        with Api(self.target.management_url) as api:
            assert not [row for row in api.get("parameters") if row["name"].startswith("migrate")]
        return {row["name"]: row for row in json.loads(stdout)
                if row["vhost"] == self.old.vhost}, stderr


@pytest.fixture
def migration(request, start_broker, make_site, name):
    """From warren, unless a test asks for RabbitMQ."""
    is_rabbitmq = getattr(request, "param", "") == "rabbitmq"
    source = request.getfixturevalue("rabbitmq") if is_rabbitmq else start_broker(SMALL)
    old = make_site(source, f"a/{name}")
    old.api.put("users", name, password=PASSWORD, tags="administrator")
    old.api.put("permissions", old.vhost, name, configure="", write="", read=".*")
    yield Migration(old, start_broker(SMALL), name)
    old.api.delete("users", name)


@pytest.fixture
def arrive(migration, make_site):
    return lambda: make_site(migration.target, migration.old.vhost)


def counts(row):
    return row["moved"], row["at_source"], row["here"]


from_either = pytest.mark.parametrize("migration", ["warren", "rabbitmq"], indirect=True)


@from_either
def test_copies_definitions_and_moves_messages(migration, arrive):
    old = migration.old
    old.channel.declare_exchange("x", "topic", durable=True)
    old.listen("x", "a.#", queue="empty")
    old.set_policy("^plain$", max_length=5000)
    old.fill("plain", numbered(3000))
    old.channel.publish_confirmed(old.channel.declare_durable("{odd} / é", queue_type="quorum"),
                                  numbered(10))
    old.fill("rich", ["m"], user_id="guest", headers={"a": [1]}, priority=2, message_id="i")
    original = old.channel.take("rich")
    old.channel.reject(original, requeue=True)
    old.set_parameter("federation-upstream", "u", uri="amqp:///absent")

    rows, _ = migration.run("--dry-run")
    assert counts(rows["plain"]) == (0, 3000, 0)
    with Api(migration.target.management_url) as api:
        assert [row["name"] for row in api.get("vhosts") + api.get("users")] == ["/", "guest"]

    rows, _ = migration.run()
    assert {name: counts(row) for name, row in rows.items()} == {
        "empty": (0, 0, 0), "plain": (3000, 0, 3000), "rich": (1, 0, 1), "{odd} / é": (10, 0, 10)}
    new = arrive()
    assert new.take("plain", 3000) == numbered(3000)
    assert new.take("{odd} / é", 10) == numbered(10)
    assert new.channel.take("rich").properties == original.properties
    assert new.channel.is_routable("a.b", exchange="x")
    assert new.api.get("queues", new.vhost, "plain")["policy"] == "links"
    assert new.api.get("parameters", "federation-upstream", new.vhost, "u")
    with Api(migration.target.management_url, migration.user, PASSWORD) as api:
        assert api.get("whoami")["tags"] == ["administrator"]


@pytest.mark.parametrize("migration", ["rabbitmq"], indirect=True)
def test_names_and_leaves_out_what_is_unsupported(migration):
    old = migration.old
    old.channel.bind(old.channel.declare_durable("stream", queue_type="stream"), "amq.fanout")
    old.channel.declare_exchange("local", "x-local-random", durable=True)
    old.listen("local", "")
    for options in (["--dry-run"], []):
        rows, notes = migration.run(*options)
        assert list(rows) == ["q"]
        assert "Left out: queues, name 'stream'" in notes
        assert "Left out: exchanges, name 'local'" in notes


def test_leaves_out_what_the_node_refuses_and_gives_cautions(migration, arrive):
    old = migration.old
    old.channel.declare_queue("own", exclusive=True)
    old.channel.fill(old.channel.declare_queue("fleeting", auto_delete=True), ["m"])
    old.channel.declare_durable("expiring", expires=600_000)
    old.listen("amq.fanout", "", queue="too many")
    new = arrive()
    new.api.put("vhost-limits", new.vhost, "max-queues", value=2)
    _, notes = migration.run()
    for text in ("Left out: queues, name 'too many'", "is exclusive", "is auto-delete", "expires"):
        assert text in notes
    assert new.names("queues") == ["expiring", "fleeting"] and old.channel.count("fleeting") == 1


def test_many_queues_take_turns(migration):
    for queue in numbered(70):
        migration.old.channel.publish(migration.old.channel.declare_queue(queue))
    migration.old.channel.sync()
    rows, _ = migration.run()
    assert list(map(counts, rows.values())) == [(1, 0, 1)] * 70


@from_either
def test_follows_while_clients_switch(migration, arrive):
    old, new = migration.old, arrive()
    for site in (old, new):
        site.channel.declare_durable("dead")
        site.channel.declare_durable("q", **dead_letters_to("dead"))
    old.channel.publish_confirmed("q", ["held", "early"])
    held = old.channel.take("q")
    with migration.launch("--follow") as process:
        try:
            assert new.take("q", 1) == ["early"]
            old.channel.reject(held)
            old.channel.publish_confirmed("q", ["late"])
            assert new.take("q", 1) + new.take("dead", 1) == ["late", "held"]
            rows, _ = migration.interrupt(process, status=0)
        finally:
            process.kill()
    assert (rows["q"]["moved"], rows["dead"]["moved"]) == (2, 1)


@pytest.mark.parametrize("ending", ["interrupt", "kill"])
def test_resumes_without_a_loss_or_a_repeat(migration, arrive, ending):
    old, new = migration.old, arrive()
    old.fill("q", numbered(10_000))
    new.channel.declare_durable("q")
    direct, migration.amqp_url = migration.amqp_url, old.relay(delay_s=0.04)[1].replace(
        "guest:guest@", "")
    with migration.launch() as process:
        try:
            wait_until(lambda: new.channel.count("q"), "the first messages")
            if ending == "interrupt":
                rows, _ = migration.interrupt(process, status=75)
                assert 0 < rows["q"]["moved"] == rows["q"]["here"] < 10_000
        finally:
            process.kill()
    migration.amqp_url = direct
    rows, _ = migration.run()
    assert counts(rows["q"])[1:] == (0, 10_000)
    assert new.take("q", 10_000) == numbered(10_000)


def test_problem_with_one_queue_spares_the_others(migration):
    old = migration.old
    old.fill("fine", ["m"])
    old.api.put("users", "guest", password="guest", tags="administrator,impersonator")
    old.fill("claimed", ["m"], user_id="another")
    remotely = ["--url", migration.target.management_url, "--username", "guest", "--password",
                "guest"]
    rows, notes = migration.run(*remotely, status=69)
    assert "logged in as that user" in notes and "user_id" in rows["claimed"]["problem"]
    assert (counts(rows["fine"]), counts(rows["claimed"])) == ((1, 0, 1), (0, 1, 0))
    assert counts(migration.run()[0]["claimed"]) == (1, 0, 1)


def test_shows_progress_and_a_table(migration):
    migration.old.fill("q", numbered(5))
    done = migration.ctl.with_variables(WARRENCTL_SOURCE_PASSWORD=None).run(
        *migration.words()[:3], stdin=PASSWORD + "\n")
    assert "Moved 5 messages, 0 wait; 1 of 1 queues are done" in done.stderr
    assert f"{migration.old.vhost}\tq\t5\t0\t5\t0\t\n" in done.stdout


def test_bad_source_is_refused_without_quoting_the_password(migration):
    ctl, old, target = migration.ctl, migration.old.broker, migration.target
    migration.old.fill("q", ["m"])
    wrong = old.management_url.replace("//", "//guest:hunter2@")
    for status, text, urls in [
        (64, "URLs must be", ["amqp://u:hunter2@h", old.url]),
        (69, "refused the login", [wrong, old.url]),
        (69, "ACCESS_REFUSED", [old.management_url.replace("//", "//guest:guest@"),
                                old.url.replace(":guest@", ":hunter2@")]),
        (65, "this very broker", [target.management_url, target.url]),
    ]:
        said = ctl.fails(status, "migrate", "--dry-run", *urls)
        assert text in said and "hunter2" not in said


def test_source_is_reached_over_tls(make_broker, start_broker, make_site, dial, tmp_path):
    authority, port = Authority(tmp_path), free_port()
    source = TlsNode(make_broker(SMALL), authority, {}, dial)
    source.broker.config.update({"management.ssl.port": port, "management.ssl.ip": LOOPBACK,
                                 "management.ssl.certfile": source.identity.certfile,
                                 "management.ssl.keyfile": source.identity.keyfile})
    source.broker.start()
    make_site(source.broker, "v").fill("q", numbered(50))
    target = start_broker(SMALL)
    ctl = Ctl.of(target)
    words = ["migrate", f"https://guest:guest@{LOOPBACK}:{port}"]
    trust = ["--ca-file", authority.certfile]
    trusting = f"{source.url}?cacertfile={authority.certfile}"
    assert "certificate" in ctl.fails(69, *words, trusting)
    assert "certificate" in ctl.fails(69, *words, source.url, *trust)
    assert [counts(row) for row in ctl.json(*words, trusting, *trust)] == [(50, 0, 50)]
    assert make_site(target, "v").take("q", 50) == numbered(50)
