"""rabbitmqctl's commands for definitions and clients: their effects, output and exit codes."""

import json
import stat

import pytest

from support.client import connection_error
from support.waiting import wait_until

ANYTHING = (".*", ".*", ".*")


@pytest.fixture
def user(make_user):
    return make_user()


def test_vhost_is_added_described_traced_and_deleted(ctl, api, name):
    assert ctl("add_vhost", name, "-d", "a shop", "--tags", "a,b",
               "--default-queue-type=quorum") == f'Adding vhost "{name}" ...\n'
    assert ctl("trace_on", "-p", name) == (f'Starting tracing for vhost "{name}" ...\n'
                                           f"Trace enabled for vhost {name}\n")
    columns = ("name", "description", "tags", "default_queue_type", "tracing")
    assert [name, "a shop", "[a, b]", "quorum", "true"] in ctl.rows("list_vhosts", *columns)

    ctl("trace_off", "-p", name)
    ctl("set_vhost_tags", name, "c")
    ctl("update_vhost_metadata", name, "--description", "closed")
    assert [name, "closed", "[c]", "quorum", "false"] in ctl.rows("list_vhosts", *columns)

    ctl("add_vhost", name)
    ctl("delete_vhost", name)
    assert api.status("GET", "vhosts", name) == 404


def test_protected_vhost_cannot_be_deleted(ctl, vhost):
    ctl("enable_vhost_protection_from_deletion", vhost)
    assert "protected" in ctl.run("delete_vhost", vhost).stderr
    ctl("disable_vhost_protection_from_deletion", vhost)
    ctl("delete_vhost", vhost)


def test_changing_one_thing_about_a_user_keeps_the_rest(ctl, api, name):
    ctl("add_user", name, "first")
    assert ctl("set_user_tags", name, "monitoring", "x") == (
        f'Setting tags for user "{name}" to [monitoring, x] ...\n')
    assert ctl("-q", "authenticate_user", name, "first") == "Success\n"
    assert "already exists" in ctl.fails(70, "add_user", name, "other")

    ctl("change_password", name, stdin="second\n")
    ctl("authenticate_user", name, stdin="second\n")
    assert "failed to authenticate" in ctl.fails(65, "authenticate_user", name, "first")
    assert {"user": name, "tags": ["monitoring", "x"]} in ctl.json("list_users")

    ctl("clear_password", name)
    ctl.fails(65, "authenticate_user", name, "second")
    assert [name, "[monitoring, x]"] in ctl.rows("list_users")
    ctl("delete_user", name)
    assert api.status("GET", "users", name) == 404


def test_hashed_password_logs_in(ctl, name):
    hashed = ctl("-q", "hash_password", "sésame").strip()
    ctl("add_user", name, hashed, "--pre-hashed-password")
    ctl("authenticate_user", name, "sésame")
    ctl("delete_user", name)


def test_permissions(ctl, vhost, user):
    ctl("set_permissions", user.name, "^a", "-p", vhost, "", r"\.c$")
    assert ctl("list_user_permissions", user.name) == (
        f'Listing permissions for user "{user.name}" ...\n'
        f"vhost\tconfigure\twrite\tread\n{vhost}\t^a\t\t\\.c$\n")
    assert {"user": user.name, "configure": "^a", "write": "", "read": r"\.c$"} in ctl.json(
        "list_permissions", "--vhost", vhost)
    for _ in range(2):
        ctl("clear_permissions", "-p", vhost, user.name)
    assert ctl.json("list_user_permissions", user.name) == []

    ctl("set_permissions_globally", user.name, *ANYTHING)
    assert {"/", vhost} <= {row[0] for row in ctl.rows("list_user_permissions", user.name)}


def test_topic_permissions(ctl, vhost, user):
    for exchange in ("a", "b", "c"):
        ctl("set_topic_permissions", "-p", vhost, user.name, exchange, "^w", "^r")
    ctl("clear_topic_permissions", "-p", vhost, user.name, "b")
    assert ctl.rows("list_topic_permissions", "-p", vhost) == [
        [user.name, exchange, "^w", "^r"] for exchange in "ac"]
    assert sorted(ctl("-q", "list_user_topic_permissions", user.name).splitlines()) == [
        f"{vhost}\t{exchange}\t^w\t^r" for exchange in "ac"]
    ctl("clear_topic_permissions", "-p", vhost, user.name)
    assert ctl.rows("list_topic_permissions", "-p", vhost) == []


def test_vhost_limits_are_replaced_whole(ctl, vhost):
    assert ctl("-q", "-p", vhost, "list_vhost_limits") == "\n"
    ctl("set_vhost_limits", "-p", vhost, '{"max-connections": 3}')
    ctl("set_vhost_limits", "-p", vhost, '{"max-queues": 2}')
    assert ctl("-q", "list_vhost_limits", "-p", vhost) == '{"max-queues":2}\n'
    assert [vhost, '{"max-queues":2}'] in ctl.rows("list_vhost_limits", "--global")
    assert ctl.rows("list_parameters", "-p", vhost) == [
        ["vhost-limits", "limits", '{"max-queues":2}']]
    ctl("clear_vhost_limits", "-p", vhost)
    assert ctl.rows("list_vhost_limits", "-p", vhost) == []


def test_user_limits_add_up(ctl, user):
    def limits():
        return json.loads(ctl("-q", "list_user_limits", "--user", user.name))

    ctl("set_user_limits", user.name, '{"max-connections": 3}')
    ctl("set_user_limits", user.name, '{"max-channels": 4}')
    assert limits() == {"max-connections": 3, "max-channels": 4}
    ctl("clear_user_limits", user.name, "max-channels")
    assert [user.name, '{"max-connections":3}'] in ctl.rows("list_user_limits", "--global")
    ctl("clear_user_limits", user.name, "all")
    assert limits() == {}


@pytest.mark.parametrize("kind", ["policy", "operator_policy"])
def test_policy_is_listed_and_reaches_its_queue(ctl, vhost, connect_to, kind):
    listing = f"list_{kind[:-1]}ies"
    connect_to(vhost).channel().declare_durable("a.q")
    ctl(f"set_{kind}", "--apply-to", "queues", "-p", vhost, "p", r"^a\.",
        '{"max-length": 5, "expires": 99000}', "--priority", "-2")
    assert ctl("-q", listing, "-p", vhost) == (
        "vhost\tname\tpattern\tapply-to\tdefinition\tpriority\n"
        f'{vhost}\tp\t^a\\.\tqueues\t{{"expires":99000,"max-length":5}}\t-2\n')
    [queue] = ctl.json("list_queues", "-p", vhost, kind, "effective_policy_definition")
    assert (queue[kind], sorted(queue["effective_policy_definition"])) == (
        "p", [["expires", 99000], ["max-length", 5]])
    assert '{<<"max-length">>, 5}' in ctl("list_queues", "-p", vhost, "effective_policy_definition")
    ctl(f"clear_{kind}", "-p", vhost, "p")
    assert ctl("-q", listing, "-p", vhost) == "\n"


def test_parameters(ctl, vhost, name):
    ctl("set_global_parameter", name, "-0.1")
    assert [name, "-0.1"] in ctl.rows("list_global_parameters")
    ctl("set_global_parameter", name, '"text"')
    assert {"name": name, "value": '"text"'} in ctl.json("list_global_parameters")
    ctl("clear_global_parameter", name)
    assert name not in ctl("list_global_parameters")

    ctl("set_parameter", "-p", vhost, "vhost-limits", "limits", '{"max-queues": 1}')
    ctl("clear_parameter", "-p", vhost, "vhost-limits", "limits")
    assert ctl.rows("list_parameters", "-p", vhost) == []


def test_queues_in_every_format(ctl, vhost, connect_to):
    channel = connect_to(vhost).channel()
    channel.publish_confirmed(channel.declare_durable('q"é'), [b"1", b"2"])
    assert ctl("list_queues", "-p", vhost) == (
        f'Timeout: 60.0 seconds ...\nListing queues for vhost {vhost} ...\n'
        'name\tmessages\nq"é\t2\n')
    listing = ("list_queues", "-p", vhost, "name,", "durable", "policy", "messages_ready")
    assert ctl("-q", "--no-table-headers", *listing) == 'q"é\ttrue\t\t2\n'
    assert ctl.json(*listing) == [
        {"name": 'q"é', "durable": True, "policy": "", "messages_ready": 2}]
    assert ctl(*listing, "--formatter=csv") == (
        '"name","durable","policy","messages_ready"\n"q""é","true","","2"\n')
    assert ctl.rows("list_queues", "-p", vhost, "--offline") == []
    assert ctl.rows("list_queues", "-p", vhost, "--local", "name") == [['q"é']]


def test_exchanges_and_bindings(ctl, vhost, connect_to):
    channel = connect_to(vhost).channel()
    channel.declare_exchange("x", "headers", durable=True)
    channel.bind(channel.declare_durable("q"), "x", "key", arguments={"a": "b", "c": True})
    assert ["x", "headers"] in ctl.rows("list_exchanges", "-p", vhost)
    assert ctl.rows("list_bindings", "-p", vhost) == [
        ["", "exchange", "q", "queue", "q", "[]"],
        ["x", "exchange", "q", "queue", "key", '[{"a","b"},{"c",true}]']]
    assert {"arguments": [["a", "longstr", "b"], ["c", "bool", True]]} in ctl.json(
        "list_bindings", "-p", vhost, "arguments")


def test_pids_join_connections_channels_and_consumers(ctl, vhost, connect_to):
    connection = connect_to(vhost)
    channel = connection.channel()
    channel.call("basic.qos", prefetch_count=7)
    tag = channel.consume(channel.declare_queue("q", exclusive=True), exclusive=True)

    def own(*listing):
        return [row[1:] for row in ctl.rows(listing[0], "vhost", *listing[1:]) if row[0] == vhost]

    [[pid, *about]] = own("list_connections", "pid", "user", "state", "protocol", "channels")
    assert about == ["guest", "running", "{0,9,1}", "1"]
    [[channel_pid, *about]] = own("list_channels", "pid", "connection", "consumer_count")
    assert about == [pid, "1"]
    assert ctl.rows("list_consumers", "-p", vhost) == [
        ["q", channel_pid, tag, "true", "7", "true", "[]"]]
    assert ctl.rows("list_queues", "-p", vhost, "owner_pid", "exclusive_consumer_pid") == [
        [pid, channel_pid]]
    assert " " not in pid + channel_pid

    ctl("close_connection", pid, "go away")
    with connection_error(None, 320, "CONNECTION_FORCED - go away"):
        channel.receive("basic.deliver")


def test_connections_are_closed_by_vhost_and_by_user(ctl, make_vhost, make_user, connect_to):
    vhost, other = make_vhost(), make_vhost()
    user = make_user("", other)
    doomed = [connect_to(vhost).channel() for _ in range(2)]
    users, bystander = connect_to(other, user).channel(), connect_to(other).channel()
    assert ctl("-q", "close_all_connections", "-p", vhost, "one") == "Closed 2 connections\n"
    ctl("close_all_user_connections", user.name, "two")
    for channel, reason in [(doomed[0], "one"), (doomed[1], "one"), (users, "two")]:
        with connection_error(None, 320, f"CONNECTION_FORCED - {reason}"):
            channel.receive("basic.deliver")
    bystander.sync()


def test_queue_is_purged_and_deleted(ctl, channel, declare):
    queue = declare()
    channel.publish_confirmed(queue, [b"1", b"2"])
    assert "not empty" in ctl.fails(69, "delete_queue", queue, "--if-empty")
    ctl("purge_queue", queue)
    channel.publish_confirmed(queue, [b"3"])
    assert ctl("delete_queue", "-u", queue, "--force") == (
        f"Deleting queue '{queue}' on vhost '/' if queue is unused ...\n"
        "Queue was successfully deleted with 1 ready messages\n")
    channel.wait_until_deleted(queue)


def test_exclusive_queue_is_deleted_under_its_owner(ctl, connect, channel):
    owner = connect().channel()
    queue = owner.declare_queue(exclusive=True)
    owner.consume(queue)
    ctl("delete_queue", queue)
    owner.expect("basic.cancel")
    channel.wait_until_deleted(queue)


def test_exported_definitions_bring_a_vhost_back(ctl, api, vhost, tmp_path):
    api.put("queues", vhost, "q", durable=True)
    file = tmp_path / "definitions.json"
    ctl("export_definitions", file)
    own = {kind: [item for item in json.loads(file.read_text())[kind] if item[key] == vhost]
           for kind, key in [("vhosts", "name"), ("queues", "vhost")]}
    ctl("delete_vhost", vhost)
    ctl("import_definitions", stdin=json.dumps(own))
    wait_until(lambda: ctl.rows("list_queues", "-p", vhost, "name") == [["q"]], "the queue")


@pytest.mark.warren_only(reason="rabbitmqctl ignores -p, and compares only if its node is told to")
def test_unchanged_file_can_be_skipped(ctl, api, make_vhost):
    def imports(vhost, queue):
        ctl("import_definitions", "--skip-if-unchanged", "-p", vhost,
            stdin=json.dumps({"queues": [{"name": queue}]}))
        return api.status("DELETE", "queues", vhost, queue) == 204

    first, second = make_vhost(), make_vhost()
    assert [imports(first, "a"), imports(first, "a"), imports(second, "a"),
            imports(second, "b")] == [True, False, True, True]
    api.delete("global-parameters", "imported_definition_hash")


@pytest.mark.warren_only(reason="RabbitMQ has these columns, and checks the cookie")
def test_uncounted_columns_are_refused_and_a_cookie_is_not_needed(ctl):
    assert "disk_reads are not supported" in ctl.fails(64, "list_queues", "name", "disk_reads")
    assert ctl("--erlang-cookie", "secret", "list_users") == ctl("list_users")


@pytest.mark.warren_only(reason="rabbitmqctl leaves the file's mode to the umask, and ignores -p")
def test_export_is_private_and_may_cover_one_vhost(ctl, api, make_vhost, tmp_path):
    source, target = make_vhost(), make_vhost()
    api.put("queues", source, "q", durable=True)
    file = tmp_path / "definitions.json"
    file.write_text("old")
    file.chmod(0o644)
    ctl.fails(65, "export_definitions", "-p", "absent", file)
    assert (file.read_text(), list(tmp_path.iterdir())) == ("old", [file])

    ctl("export_definitions", "-p", source, file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert ctl("export_definitions", "-p", source, "-") == file.read_text()
    ctl("import_definitions", "-p", target, file)
    assert ctl.rows("list_queues", "-p", target, "name") == [["q"]]


REFUSALS = [
    (64, "Did you mean 'list_queues'?", "list_qeues"),
    (64, "not enough arguments", "set_permissions guest .*"),
    (64, "too many arguments", "delete_user a b"),
    (64, "Invalid options", "list_users --priority 1"),
    (64, "--priority", "set_policy p . {} --priority high"),
    (64, "Info key(s) colour are not supported", "list_queues name colour"),
    (64, "No such queue was found", "delete_queue absent"),
    (64, "not supported", "enable_feature_flag absent"),
    (64, "to be stopped", "reset"),
    (65, "Virtual host 'absent' does not exist", "delete_vhost absent"),
    (65, "Virtual host 'absent' does not exist", "list_policies -p absent"),
    (65, "Virtual host 'absent' does not exist", "list_permissions -p absent"),
    (65, "was not found", "purge_queue absent"),
    (65, "Password is not provided", "add_user absent"),
    (65, "Base64", "add_user absent ?? --pre-hashed-password"),
    (65, "between 0.0 and 1.0", "set_vm_memory_high_watermark 1.5"),
    (65, "Bad argument", "set_disk_free_limit 5XB"),
    (65, "/absent/file", "import_definitions /absent/file"),
    (67, "does not exist", "change_password absent secret"),
    (67, "does not exist", "set_user_tags absent management"),
    (67, "does not exist", "set_permissions absent . . ."),
    (67, "does not exist", "set_topic_permissions absent x . ."),
    (69, "absent", "clear_password absent"),
    (69, "absent", "list_user_permissions absent"),
    (69, "absent", "list_user_limits --user absent"),
    (69, "absent", 'set_user_limits absent {"max-channels":1}'),
    (69, "does not exist", "set_permissions -p absent guest . . ."),
    (69, "Parameter does not exist", "clear_policy absent"),
    (69, "does not exist", "clear_policy -p absent absent"),
    (69, "Parameter does not exist", "clear_vhost_limits"),
    (69, "Could not parse JSON", "set_policy p . {"),
    (69, "not recognised policy settings", 'set_policy p . {"colour":1}'),
    (69, "loud", "set_log_level loud"),
    (69, "unable to perform an operation on node 'absent@localhost'", "-n absent@localhost status"),
]


@pytest.mark.parametrize("status, words, line", REFUSALS, ids=[row[2] for row in REFUSALS])
def test_refusal(ctl, status, words, line):
    assert words in ctl.fails(status, *line.split())


@pytest.mark.parametrize("line", [
    "delete_user absent", "clear_permissions absent", "clear_permissions -p absent guest",
    "clear_topic_permissions absent", "close_all_user_connections absent why",
])
def test_removing_what_is_absent_succeeds(ctl, line):
    assert ctl("-q", *line.split()) == ""


@pytest.mark.warren_only(reason="rabbitmqctl prints control characters as they are")
def test_names_stay_text(ctl, vhost, connect_to):
    name = "=a\tbc\x1b[2J\x9b漢"
    shown = r"=a\tbc\u001B[2J\u009B漢"
    connect_to(vhost).channel().declare_durable(name)
    listing = ("-q", "list_queues", "-p", vhost, "name")
    assert ctl(*listing) == f"name\n{shown}\n"
    assert ctl(*listing, "--formatter", "csv") == f'"name"\n"\'{shown}"\n'
    assert ctl(*listing, "--formatter", "json") == f'[\n{{"name":"{shown}"}}\n]\n'
    rule = "─" * 25
    assert ctl(*listing, "--formatter", "pretty_table") == (
        f"┌{rule}┐\n│ name{' ' * 20}│\n├{rule}┤\n│ {shown} │\n└{rule}┘\n")
    assert ctl("purge_queue", "-p", vhost, name).startswith(f"Purging queue '{shown}' in")
    assert r"'\xff\n'" in ctl.fails(65, "purge_queue", b"\xff\n")


@pytest.mark.warren_only(reason="these guard against the shapes of HTTP paths")
def test_names_cannot_change_what_is_asked(ctl, vhost, connect_to):
    channel = connect_to(vhost).channel()
    for name in ("..", "a/contents", "b?if-empty=true#", "{1}"):
        ctl("delete_queue", "-p", vhost, channel.declare_durable(name))
    assert ctl.rows("list_queues", "-p", vhost) == []
    assert "empty string" in ctl.fails(65, "list_queues", "-p", "")
    assert "does not exist" in ctl.fails(65, "list_queues", "-p", "absent")


@pytest.mark.warren_only(reason="rabbitmqctl repeats its arguments")
@pytest.mark.parametrize("line", [
    "add_user a hunter2 extra", "add_user a -hunter2", "hash_password hunter2", "--pasword=hunter2",
    'set_parameter shovel s {"uri":"amqp://u:hunter2@h"', 'set_global_parameter g ["hunter2',
    "--url ftp://u:hunter2@127.0.0.1 status",
])
def test_secrets_are_not_repeated(ctl, line):
    done = ctl.run(*line.split())
    assert done.stdout + done.stderr
    assert "hunter2" not in done.stdout + done.stderr
