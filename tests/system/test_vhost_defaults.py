"""The limits, operator policies and users that the config file gives each new vhost."""

import dataclasses

import pytest

DEFAULTS = {
    "default_limits.vhosts.2.pattern": ".*",
    "default_limits.vhosts.2.max_queues": 50,
    "default_limits.vhosts.1.pattern": "^a",
    "default_limits.vhosts.1.max_connections": 10,
    "default_policies.operator.p.vhost_pattern": "^a",
    "default_policies.operator.p.queue_pattern": "^q",
    "default_policies.operator.p.expires": "1h30m",
    "default_policies.operator.p.max_length_bytes": "1MB",
    "default_users.watcher.vhost_pattern": "^a",
    "default_users.watcher.password": "secret",
    "default_users.watcher.tags": "monitoring,management",
    "default_users.watcher.read": "^r",
}


@pytest.fixture
def broker(start_broker):
    return start_broker(DEFAULTS)


def limits(api):
    return {row["vhost"]: row["value"] for row in api.get("vhost-limits")}


def test_matching_vhost_gets_them_once(broker, open_api, connect):
    api = open_api(broker)
    assert [row["name"] for row in api.get("users")] == ["guest"]
    api.put("vhosts", "a")
    connect(dataclasses.replace(broker.endpoint, user="watcher", password="secret", vhost="a"))
    assert limits(api) == {"/": {"max-queues": 50}, "a": {"max-connections": 10}}
    assert api.get("operator-policies") == [
        {"vhost": "a", "name": "p", "pattern": "^q", "apply-to": "all", "priority": 0,
         "definition": {"expires": 5_400_000, "max-length-bytes": 2**20}}]
    assert api.get("users", "watcher")["tags"] == ["monitoring", "management"]
    assert api.get("users", "watcher", "permissions") == [
        {"user": "watcher", "vhost": "a", "configure": ".*", "write": ".*", "read": "^r"}]

    api.delete("operator-policies", "a", "p")
    api.put("users", "watcher", password="other", tags="")
    api.put("vhosts", "a", description="changed")
    api.put("vhosts", "ab")
    assert [row["vhost"] for row in api.get("operator-policies")] == ["ab"]
    connect(dataclasses.replace(broker.endpoint, user="watcher", password="other", vhost="ab"))


def test_imported_vhost_gets_what_its_file_lacks(broker, open_api):
    api = open_api(broker)
    api.post("definitions", vhosts=[{"name": "a"}, {"name": "b"}], parameters=[
        {"vhost": "a", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 1}}])
    assert limits(api) == {"/": {"max-queues": 50}, "a": {"max-queues": 1}, "b": {"max-queues": 50}}
    assert api.get("permissions", "a", "watcher")["read"] == "^r"
