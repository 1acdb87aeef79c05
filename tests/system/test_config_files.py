"""Config files as operators have them, and `warren-server --check-config`."""

import os
import re
import stat
import subprocess
from pathlib import Path

import pytest

from support.brokers import LOOPBACK, REPOSITORY, RabbitMQ, Warren
from support.certificates import Authority

pytestmark = pytest.mark.warren_only(reason="warren's own messages and files")

FROM_RABBITMQ = """\
## Networking
listeners.tcp.default = 127.0.0.1:5672
num_acceptors.tcp = 10
tcp_listen_options.backlog = 4096
tcp_listen_options.linger.on = true

auth_backends.1 = internal
auth_mechanisms.1 = PLAIN
auth_mechanisms.2 = ANONYMOUS
loopback_users.j\\.doe = true
default_user_tags.administrator = true
default_permissions.configure = .*

total_memory_available_override_value = 2Gi
vm_memory_high_watermark_paging_ratio = 0.75
disk_free_limit.absolute = 2G
cluster_partition_handling = pause_minority
cluster_formation.consul.acl_token = 'hush # hush'
cluster_queue_limit = 77777
mqtt.listeners.tcp.default = 1883

log.console = true
log.console.level = notice
log.file = false
management.tcp.idle_timeout = 120000
"""


def server(*arguments, **env):
    return subprocess.run([Warren.program(), *arguments], env={**os.environ, **env}, timeout=30,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.fixture
def check(tmp_path):
    """Checks a private file with this text. Returns what is printed."""
    def run(text, valid=True, mode=0o600, **env):
        path = tmp_path / "rabbitmq.conf"
        path.write_text(text)
        path.chmod(mode)
        env = {"WARREN_CONFIG_FILE": str(path), "WARREN_DATA_DIR": str(tmp_path / "data"), **env}
        result = server("--check-config", **env)
        assert result.returncode == (0 if valid else 1), result.stdout
        return result.stdout

    return run


def tuning_of(broker, dial):
    connection = dial(broker.endpoint)
    connection.start()
    tune = connection.log_in()
    return tune.heartbeat, tune.channel_max


def test_each_foreign_key_gets_one_line_without_its_value(check):
    output = check(FROM_RABBITMQ + "num_acceptors.tcp = 20\n"
                   "quorum_queue.property_equivalence.relaxed_checks_on_redeclaration = true\n")
    for level, key in [
        ("warning", "relaxed_checks_on_redeclaration"),
        ("info", "num_acceptors.tcp"), ("info", "tcp_listen_options.backlog"),
        ("info", "auth_backends.1"), ("info", "mqtt.listeners.tcp.default"),
        ("warning", "cluster_formation.consul.acl_token"),
        ("warning", "cluster_queue_limit"), ("warning", "ANONYMOUS"),
    ]:
        [line] = [line for line in output.splitlines() if key in line]
        assert line.startswith(level)
    assert "hush" not in output and "77777" not in output and "disk_free_limit" not in output


def test_node_starts_with_foreign_keys_and_logs_them(start_broker, connect):
    broker = start_broker({"hipe_compile": False, "auth_backends.1.authn": "internal"})
    connect(broker.endpoint).channel().sync()
    assert re.search(r"\[info\] \S+warren.conf:\d+: hipe_compile has no effect: ", broker.log())


def test_every_key_of_rabbitmq_is_known(check):
    program = RabbitMQ.find()
    schemas = list(program.parents[1].rglob("rabbit*/priv/schema/*.schema")) if program else []
    if not schemas:
        pytest.skip("needs RABBITMQ_HOME")
    keys = [re.sub(r"\$\w+", "1", key) for schema in schemas
            for key in re.findall(r'(?m)^\s*\{\s*mapping,\s*"([^"]+)"', schema.read_text())]
    assert len(keys) > 500
    for start in range(0, len(keys), 19):
        text = "".join(f"{key} = 1\n" for key in keys[start:start + 19])
        assert check(text + "unheard_of = 1", valid=False).count("no such setting") == 1, text


@pytest.mark.parametrize("line", [
    "auth_backends.1 = ldap",
    "auth_backends.1.authz = rabbit_auth_backend_http",
    "auth_ldap.dn_lookup_bind.password = hush",
    "auth_oauth2.issuer = hush",
    "ssl_options.crl_check = peer",
    "management.listener.ssl_opts.psk_identity = hush",
    "credential_validator.min_length = 30",
    "management.disable_basic_auth = true",
    "management.oauth_enabled = true",
    "prometheus.authentication.enabled = true",
    "prometheus.ssl.port = 15691",
    "default_users.app.password = encrypted:hush",
    "definitions.import_backend = https",
    "default_pass = encrypted:hush",
])
def test_unsupported_security_setting_is_refused(check, line):
    output = check(f"\n{line}\n", valid=False)
    assert f"rabbitmq.conf:2: {line.split()[0]}: " in output
    assert "no such setting" not in output and "hush" not in output


def test_verifying_etcd_is_refused_without_tls(check):
    verify = "cluster_formation.etcd.ssl_options.verify = verify_peer\n"
    authority = "cluster_formation.etcd.ssl_options.cacertfile = /etc/warren/etcd-ca.pem\n"
    assert "does not turn on TLS to etcd" in check(verify, valid=False)
    check(verify + authority)
    check(verify.replace("peer", "none") + authority, valid=False)


def test_security_setting_that_asks_for_nothing_is_accepted(check):
    check("ssl_options.crl_check = false\nmanagement.disable_basic_auth = false\n"
          "prometheus.authentication.enabled = false\n")


@pytest.mark.parametrize("written, meant", [
    ("hearbeat", "heartbeat"),
    ("Heartbeat", "heartbeat"),
    ("default_password", "default_pass"),
    ("listener.tcp.local", "listeners.tcp.local"),
    ("managment.tcp.prot", "management.tcp.port"),
    ("ssl_options.verfiy", "ssl_options.verify"),
    ("auth_backend.1", "auth_backends.1"),
    ("tcp_listen_options.backlgo", "tcp_listen_options.backlog"),
    ("vm_memory_high_watermark", "vm_memory_high_watermark.absolute"),
    ("colour_of_the_shed", None),
])
def test_misspelt_key_gets_a_suggestion(check, written, meant):
    advice = f"; did you mean {meant}?" if meant else ""
    assert f"{written}: no such setting{advice}\n" in check(f"{written} = 1", valid=False)


def test_every_bad_line_is_reported_at_once(check):
    output = check("heartbeat = soon\nchannel_max = 5\nframe_mux = 1\n", valid=False)
    assert sorted(re.findall(r"error: \S+:(\d):", output)) == ["1", "3"]


@pytest.mark.parametrize("text, complaint", [
    ("listeners.ssl.1 = 5671\nssl_options.certfile = /nowhere.pem", "ssl_options.certfile"),
    ("management.ssl.port = 15671", "management.ssl.certfile is missing"),
    ("management.listener.port = 1\nmanagement.tcp.port = 2", "older spelling"),
    ("management.tcp.ip = localhost", "not an IP address"),
    ("management.path_prefix = /a/../b", "not a path"),
    ("management.tcp.ip = 127.0.0.1\nmanagement.tcp.port = 5672", "two listeners have port 5672"),
    ("load_definitions = /nowhere.json", "definitions in /nowhere.json: "),
    ("load_definitions = /nowhere.json", "No such file"),
    ("default_policies.operator.p.expires = 1y", "not a time"),
    ("default_policies.operator.p.apply_to = queues", "sets no limit"),
    ("default_users.app.pasword = x", "did you mean default_users.app.password"),
    ("load_definitions = $(WARREN_CONFIG_FILE)", "not a JSON object"),
    ("log.dir = /dev/null/logs", "cannot write to the log file"),
    ("default_permissions.read = *", "not a regular expression"),
    ("auth_mechanisms.1 = ANONYMOUS", "add PLAIN"),
    ("proxy_protocol = false\nproxy_protocol.trusted.1 = 10.0.0.1", "contradicts"),
    ("include rabbitmq.conf", "more than 4 deep"),
    ("".join(f"loopback_users.u{n} = true\n" for n in range(5001)), "more than 5000"),
], ids=lambda text: text[:30])
def test_check_finds_what_would_stop_a_start(check, text, complaint):
    assert complaint in check(text, valid=False)


def test_check_reads_files_and_creates_none(check, tmp_path):
    identity = Authority(tmp_path).issue()
    (tmp_path / "definitions.json").write_text('{"vhosts": []}')
    output = check(f"management.listener.ssl = true\n"
                   f"management.listener.ssl_opts.certfile = {identity.certfile}\n"
                   f"management.listener.ssl_opts.keyfile = {identity.keyfile}\n"
                   f"load_definitions = {tmp_path}\nlog.dir = {tmp_path}/log\n")
    assert "is valid" in output
    assert not (tmp_path / "data").exists() and not (tmp_path / "log").exists()


def test_check_skips_the_hidden_definitions_that_a_start_skips(check, tmp_path):
    (tmp_path / "._vhosts.json").write_text("not JSON")
    check(f"load_definitions = {tmp_path}")
    (tmp_path / "vhosts.json").write_text("not JSON")
    assert "/vhosts.json: not a JSON" in check(f"load_definitions = {tmp_path}", valid=False)


def test_check_takes_a_file_and_leaves_a_running_node_alone(start_broker, connect):
    broker = start_broker()
    env = {**broker.environment, "WARREN_CONFIG_FILE": "/nowhere"}
    assert server("--check-config", broker.config_file, **env).returncode == 0
    assert server("--check-config", **env).returncode == 1
    connect(broker.endpoint).channel().sync()


def test_password_in_a_public_file_gets_a_warning(check):
    assert "chmod o-r" in check("default_pass = hush", mode=0o644)
    assert "chmod" not in check("default_pass = hush", mode=0o640)
    assert "chmod" not in check("default_pass = $(WORD)", mode=0o644, WORD="hush")


def test_later_files_win_and_the_suffix_may_be_left_off(make_broker, dial):
    broker = make_broker({"heartbeat": "overridden", "channel_max": 1})
    broker.env = {"WARREN_CONFIG_FILE": str(broker.config_file.with_suffix("")), "BEAT": "7"}
    (broker.directory / "conf.d").mkdir()
    for name, text in {
        "conf.d/20-b.conf": "heartbeat = $(BEAT)\ninclude ../*.inc",
        "conf.d/10-a.conf": "heartbeat = 2\nchannel_max = 2",
        "conf.d/30-c.conf.orig": "heartbeat = 3",
        "channels.inc": "channel_max = 9",
    }.items():
        (broker.directory / name).write_text(text)
    broker.start()
    assert tuning_of(broker, dial) == (7, 9)


def test_more_files_may_be_named(check, tmp_path):
    (tmp_path / "[more]").mkdir()
    (tmp_path / "[more]" / "a.conf").write_text("hipe_compile = false")
    assert "hipe_compile" in check("", WARREN_CONFIG_FILES=str(tmp_path / "[more]"))
    assert "cannot read" in check("", valid=False, WARREN_CONFIG_FILES=str(tmp_path / "less"))


def test_proxy_protocol_true_expects_a_header_on_amqp_only(start_broker, dial, open_api):
    broker = start_broker({"proxy_protocol": True, "default_user": "lab"})
    connection = dial(broker.endpoint)
    connection.write(f"PROXY TCP4 192.0.2.7 {LOOPBACK} 4000 {broker.port}\r\n".encode())
    connection.handshake().channel().sync()
    broker.wait_for_log("192.0.2.7:4000")
    assert "from any address" in broker.log()
    assert open_api(broker).status("GET", "extensions") == 200


def test_absolute_watermark_wins_and_total_memory_can_be_set(start_broker):
    relative = {"vm_memory_high_watermark.relative": 0.001}
    small = start_broker({"total_memory_available_override_value": "100MB", **relative})
    small.wait_for_log("the limit is 100.0")
    large = start_broker({"vm_memory_high_watermark.absolute": "4GB", **relative})
    assert "alarm" not in large.log().replace(str(large.directory), "")


def is_private(path):
    return stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


@pytest.mark.parametrize("is_shared", [False, True])
def test_data_directory_is_made_private(start_broker, is_shared):
    broker = start_broker()
    broker.stop()
    contents = [broker.data_dir, *broker.data_dir.rglob("*")]
    assert all(map(is_private, contents))
    for path in contents:
        path.chmod(0o755)
    if is_shared:
        (broker.data_dir / "somebody else's").mkdir()
    broker.start()
    assert is_private(broker.data_dir / "catalog") and is_private(broker.data_dir / "journal")
    assert is_private(broker.data_dir) != is_shared


def documented_keys(page: Path) -> set[str]:
    """From the first column of the tables that are headed Key."""
    tables = re.findall(r"(?m)^\| Key \|.*\n((?:\|.*\n)+)", page.read_text())
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    keys = [key for cell in cells for key in re.findall(r"`(.+?)`", cell)]
    return {re.sub(r"\.[A-Z]+(?=\.|$)", ".*", key) for key in keys}


def test_documented_keys_are_those_that_have_an_effect():
    docs = REPOSITORY / "docs"
    keys = documented_keys(docs / "configuration.md") | documented_keys(docs / "tls.md")
    options = {key.partition(".")[2] for key in keys if key.startswith("ssl_options.")}
    for prefix in ["management.ssl.", "management.listener.ssl_opts."]:
        keys.remove(f"{prefix}*")
        keys |= {prefix + option for option in options}
    assert keys == set(server("--list-settings").stdout.split())
