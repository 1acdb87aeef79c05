"""The export and import of definitions, over HTTP and at start."""

import base64
import hashlib
import json
import socket
import time

import pytest

from support.api import path
from support.brokers import LOOPBACK, RabbitMQ
from support.wire import Field

SECTIONS = ["users", "vhosts", "permissions", "topic_permissions", "global_parameters",
            "parameters", "policies", "queues", "exchanges", "bindings"]
OF_A_VHOST = SECTIONS[5:]


def hash_of(password, algorithm="sha256"):
    return base64.b64encode(
        b"salt" + hashlib.new(algorithm, b"salt" + password.encode()).digest()).decode()


def sample(name):
    """Some of everything, as RabbitMQ 4 exports it. The user and the vhost share the name."""
    here = {"vhost": name}
    lasting = {**here, "durable": True, "auto_delete": False}
    about = {"description": "Café ☕", "tags": ["a", "b"]}
    rule = {"pattern": "^o", "apply-to": "queues", "priority": 1}
    return {
        "users": [{"name": name, "password_hash": hash_of("secret", "sha512"),
                   "hashing_algorithm": "rabbit_password_hashing_sha512", "tags": ["monitoring"],
                   "limits": {"max-channels": 9}}],
        "vhosts": [{"name": name, **about, "metadata": {**about, "default_queue_type": "quorum"}}],
        "permissions": [{**here, "user": name, "configure": "^o", "write": "", "read": ".*"}],
        "topic_permissions": [{**here, "user": name, "exchange": "x", "write": "^a", "read": ""}],
        "global_parameters": [{"name": name, "value": {"a": [1, 0.1]}}],
        "parameters": [
            {**here, "component": "vhost-limits", "name": "limits", "value": {"max-queues": 9}},
            {**here, "component": "operator_policy", "name": "cap",
             "value": {**rule, "definition": {"max-length": 9}}}],
        "policies": [{**here, "name": "ttl", **rule, "definition": {"message-ttl": 60000}}],
        "queues": [
            {**lasting, "name": "orders", "arguments": {"x-queue-type": "quorum"}},
            {**lasting, "name": "old",
             "arguments": {"x-queue-type": "classic", "x-expires": 2**33}}],
        "exchanges": [
            {**lasting, "name": "x", "type": "topic", "internal": False, "arguments": {}},
            {**lasting, "name": "y", "type": "headers", "internal": True,
             "arguments": {"alternate-exchange": "x"}}],
        "bindings": [
            {**here, "source": "x", "destination": "y", "destination_type": "exchange",
             "routing_key": "a.#", "arguments": {}},
            {**here, "source": "y", "destination": "orders", "destination_type": "queue",
             "routing_key": "", "arguments": {"x-match": "any", "n": 1}},
            {**here, "source": "amq.direct", "destination": "old", "destination_type": "queue",
             "routing_key": "k", "arguments": {}}],
    }


def ordered(file, sections=SECTIONS):
    return {section: sorted(file[section], key=lambda item: json.dumps(item, sort_keys=True))
            for section in sections}


def part_of(file, name):
    """The items that `sample(name)` would have."""
    return ordered({section: [item for item in file[section]
                              if name == item.get("user", item.get("vhost", item.get("name")))]
                    for section in SECTIONS})


def without_vhosts(file):
    return ordered({section: [{key: value for key, value in item.items() if key != "vhost"}
                              for item in file[section]] for section in OF_A_VHOST}, OF_A_VHOST)


@pytest.fixture
def file(api, name):
    yield sample(name)
    for kind in "vhosts", "users", "global-parameters":
        api.request("DELETE", path(kind, name))


def test_what_is_imported_works_and_is_exported_alike(api, open_api, connect_to, file, name):
    for _ in range(2):
        assert api.post("definitions", body=file).status == 204
        assert part_of(api.get("definitions"), name) == ordered(file)
    assert open_api(user=name, password="secret").get("whoami")["tags"] == ["monitoring"]
    assert connect_to(name).channel().is_routable("a.b", exchange="x", headers={"n": 1})


def test_one_vhost_is_copied_to_another(api, file, name, vhost):
    api.post("definitions", body=file)
    exported = api.get("definitions", name)
    assert ordered(exported, OF_A_VHOST) == without_vhosts(file)
    assert (exported["limits"], exported["description"]) == ({"max-queues": 9}, "Café ☕")
    assert "users" not in exported
    api.post("definitions", vhost, body=exported)
    assert ordered(api.get("definitions", vhost), OF_A_VHOST) == without_vhosts(file)


def test_import_into_a_vhost_takes_only_what_a_vhost_holds(api, file, name, vhost):
    api.post("definitions", vhost, body=file)
    assert ordered(api.get("definitions", vhost), OF_A_VHOST) == without_vhosts(file)
    assert api.status("GET", "users", name) == api.status("GET", "vhosts", name) == 404


def test_missing_vhost_is_refused(api, name):
    assert api.status("GET", "definitions", name) == 400
    assert api.status("POST", "definitions", name) == 404


def test_export_leaves_out_what_ends_with_a_connection(api, vhost, connect_to):
    channel = connect_to(vhost).channel()
    channel.bind(channel.declare_queue("mine", exclusive=True), "amq.topic", "#")
    reply = api.request("GET", path("definitions", vhost, download="saved.json"))
    assert [reply.json[section] for section in OF_A_VHOST] == [[]] * 5
    assert reply.headers["Content-Disposition"] == "attachment; filename=saved.json"


def test_existing_queue_keeps_its_settings_and_messages(api, vhost, connect_to):
    channel = connect_to(vhost).channel()
    channel.fill(channel.declare_durable("q", max_length=5), ["kept"])
    api.post("definitions", vhost, queues=[{"name": "q", "durable": False, "arguments": {}}],
             exchanges=[{"name": "amq.topic", "type": "direct"}])
    assert api.get("queues", vhost, "q")["arguments"]["x-max-length"] == 5
    assert channel.drain("q") == ["kept"]


def test_file_of_rabbitmq_3_is_read(api, open_api, file, name):
    api.post("definitions", body={
        "rabbit_version": "3.8.9",
        "users": [{"name": name, "password_hash": hash_of("secret"), "tags": "management,x",
                   "hashing_algorithm": "rabbit_password_hashing_sha256"}],
        "vhosts": [{"name": name}],
        "parameters": [{"vhost": name, "component": "vhost-limits", "name": "limits", "value": []}],
        "queues": [{"vhost": name, "name": "q", "durable": True, "auto_delete": False,
                    "arguments": {"x-queue-mode": "lazy"}}],
        "exchanges": [{"vhost": name, "name": "x", "type": "fanout", "durable": True,
                       "auto_delete": False, "arguments": []}]})
    assert open_api(user=name, password="secret").get("whoami")["tags"] == ["management", "x"]
    assert api.get("queues", name, "q")["type"] == "classic"


def test_hashes_from_before_3_6_are_md5(api, open_api, file, name):
    api.post("definitions", rabbit_version="3.5.7", users=[
        {"name": name, "password_hash": hash_of("secret", "md5"), "tags": "management"}])
    assert open_api(user=name, password="secret").status("GET", "whoami") == 200


def test_file_saved_on_windows_is_uploaded_in_a_form(api, file, name):
    text = "\ufeff" + json.dumps(file, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    form = ('--boundary\r\nContent-Disposition: form-data; name="file"; filename="d.json"\r\n'
            f"Content-Type: application/json\r\n\r\n{text}\r\n\r\n--boundary--\r\n")
    reply = api.request("POST", "/api/definitions", form.encode(),
                        {"Content-Type": "multipart/form-data; boundary=boundary"})
    assert reply.status == 204
    assert part_of(api.get("definitions"), name) == ordered(file)


@pytest.mark.warren_only(reason="RabbitMQ keeps what came before the bad item")
@pytest.mark.parametrize("section, change, words", [
    ("users", {"password_hash": "AAAA"}, "password_hash"),
    ("vhosts", {"name": 7}, "'name' must be a string"),
    ("permissions", {"user": "nobody"}, "user nobody not found"),
    ("topic_permissions", {"read": "("}, "regular expression"),
    ("global_parameters", {"name": None}, "'name' is required"),
    ("parameters", {"component": "unheard-of"}, "component unheard-of not found"),
    ("policies", {"definition": {"max-length": "x"}}, "maximum length"),
    ("queues", {"name": "new", "arguments": {"x-message-ttl": -1}}, "x-message-ttl"),
    ("queues", {"vhost": None}, "'vhost' is required"),
    ("queues", {"vhost": "nowhere"}, "vhost nowhere not found"),
    ("exchanges", {"name": "new", "type": "odd"}, "type 'odd'"),
    ("bindings", {"destination": "missing"}, "no exchange 'missing'"),
    ("bindings", {"destination_type": "stream"}, "destination_type"),
])
def test_bad_file_changes_nothing_and_names_the_item(api, file, name, section, change, words):
    file[section].append({**file[section][0], **change})
    reply = api.request("POST", "/api/definitions", file)
    assert reply.status == 400 and words in reply.reason
    assert reply.reason.startswith(f"{section}[{len(file[section]) - 1}]")
    assert not any(part_of(api.get("definitions"), name).values())


@pytest.mark.warren_only(reason="RabbitMQ fails with 500, or passes over them")
@pytest.mark.parametrize("body, reason", [
    ({"queues": {}}, "queues: it must be an array"),
    ({"users": ["ann"]}, "users[0]: it must be an object"),
])
def test_file_of_the_wrong_shape_is_refused(api, body, reason):
    assert api.request("POST", "/api/definitions", body).reason == reason


def test_import_obeys_the_queue_limit(api, vhost):
    api.put("vhost-limits", vhost, "max-queues", value=2)
    queues = [{"name": name} for name in "abc"]
    assert api.status("POST", "definitions", vhost, queues=queues) == 400
    assert api.get("queues", vhost) == []


@pytest.mark.warren_only(reason="RabbitMQ needs minutes for this")
def test_large_import_survives_a_crash(start_broker, open_api, long):
    broker = start_broker()
    api = open_api(broker)
    names = [f"q{number}" for number in range(100000 if long else 5000)]
    api.post("definitions", "/", queues=[{"name": name} for name in names], bindings=[
        {"source": "amq.topic", "destination": name, "destination_type": "queue",
         "routing_key": f"{name}.#"} for name in names])
    broker.kill()
    broker.start()
    exported = api.get("definitions")
    assert [queue["name"] for queue in exported["queues"]] == sorted(names)
    assert [binding["destination"] for binding in exported["bindings"]] == sorted(names)


def test_node_starts_with_a_folder_of_files_instead_of_its_defaults(start_broker, open_api,
                                                                    tmp_path):
    file = sample("site")
    file["users"][0]["tags"] = ["administrator"]
    folder = tmp_path / "definitions"
    folder.mkdir()
    for number, sections in enumerate([SECTIONS[:5], SECTIONS[5:]]):
        (folder / f"{number}.json").write_text(json.dumps({key: file[key] for key in sections}))
    broker = start_broker({"load_definitions": folder})
    api = open_api(broker, user="site", password="secret")
    exported = api.get("definitions")
    assert part_of(exported, "site") == ordered(file)
    assert len(exported["users"]) == len(exported["permissions"]) == 1

    api.delete("policies", "site", "ttl")
    broker.restart()
    assert part_of(api.get("definitions"), "site") == ordered(file)


def test_unchanged_files_can_be_skipped_at_the_start(start_broker, open_api, tmp_path):
    file = sample("site")
    file["users"][0]["tags"] = ["administrator"]
    (tmp_path / "site.json").write_text(json.dumps(file))
    broker = start_broker({"definitions.import_backend": "local_filesystem",
                           "definitions.local.path": tmp_path / "site.json",
                           "definitions.skip_if_unchanged": True})
    api = open_api(broker, user="site", password="secret")
    api.delete("policies", "site", "ttl")
    broker.restart()
    assert api.status("GET", "policies", "site", "ttl") == 404
    (tmp_path / "site.json").write_text(json.dumps({**file, "bindings": []}))
    broker.restart()
    assert api.status("GET", "policies", "site", "ttl") == 200


@pytest.mark.warren_only(reason="the words are warren's")
def test_bad_file_stops_the_start(make_broker, tmp_path):
    bad = tmp_path / "bad.json"
    bad.write_text(json.dumps({"queues": [{"name": "q", "vhost": "nowhere"}]}))
    broker = make_broker({"load_definitions": bad})
    assert broker.start_expecting_failure() == 1
    assert f"{bad}: queues[0], name 'q', vhost 'nowhere': vhost nowhere not found" in broker.log()


@pytest.mark.warren_only(reason="it starts RabbitMQ itself")
def test_export_goes_to_rabbitmq_and_back(api, open_api, start_broker, file, name, tmp_path, long):
    class Managed(RabbitMQ):
        plugins = ("rabbitmq_management",)

    if not long or not Managed.find():
        pytest.skip("needs --long and RabbitMQ")
    first, second = open_api(start_broker()), open_api(start_broker())
    first.post("definitions", body=file)
    with Managed(tmp_path / "rabbitmq") as rabbitmq:
        theirs = open_api(rabbitmq)
        theirs.post("definitions", body=first.get("definitions"))
        theirs.put("vhosts", "copy")
        theirs.post("definitions", "copy", body=first.get("definitions", name))
        second.post("definitions", body=theirs.get("definitions"))
    assert part_of(second.get("definitions"), name) == ordered(file)
    assert ordered(second.get("definitions", "copy"), OF_A_VHOST) == without_vhosts(file)


@pytest.mark.warren_only(reason="RabbitMQ needs minutes for this")
@pytest.mark.parametrize("delay_s", [0, 0.05, 0.1, 0.2])
def test_stop_during_an_import_leaves_all_of_it_or_none(start_broker, open_api, delay_s):
    broker = start_broker()
    api = open_api(broker)
    count = 10000
    body = json.dumps({"queues": [{"name": f"q{number}"} for number in range(count)]})
    with socket.create_connection((LOOPBACK, broker.management_port)) as client:
        client.sendall(api.head("POST", path("definitions", "/"), len(body)) + body.encode())
        time.sleep(delay_s)
    broker.restart()
    assert api.get("queues", page=1)["total_count"] in (0, count)


@pytest.mark.warren_only(reason="RabbitMQ exports null as a string")
def test_null_and_huge_arguments_survive(api, vhost, make_vhost, connect_to):
    plain = {"null": None, "list": [None], "most": 2**63 - 1, "least": -2**63}
    connect_to(vhost).channel().declare_queue(
        "q", durable=True, arguments={**plain, "time": Field("T", 2**63)})
    file = api.get("definitions", vhost)
    file["queues"].append({"name": "written", "arguments": {**plain, "time": 2**63}})
    copy = make_vhost()
    api.post("definitions", copy, body=file)
    assert [queue["arguments"] for queue in api.get("definitions", copy)["queues"]] == [
        {**plain, "time": 2**63, "x-queue-type": "classic"}] * 2
