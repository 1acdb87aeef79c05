"""RabbitMQ's own rabbitmqadmin manages a node, unchanged."""

import json
import subprocess
import sys

import pytest

from support.client import connection_error
from support.monitoring import connection_name, tool, wait_for_match


@pytest.fixture
def admin(api, tmp_path):
    """Runs one command, and returns what it printed."""
    def run(*words, status=0):
        done = subprocess.run(
            [sys.executable, tool("rabbitmqadmin"), "--base-uri", api.url, *words],
            env={"HOME": str(tmp_path)}, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


def test_tenant_is_set_up_used_exported_and_removed(admin, api, unique, connect_to, tmp_path):
    vhost, user = unique(), unique()

    def within(*words, **options):
        return admin("--vhost", vhost, *words, **options)

    def rows(*words):
        return json.loads(within("--format", "raw_json", *words))

    admin("declare", "vhost", f"name={vhost}")
    admin("declare", "user", f"name={user}", "password=secret", "tags=management")
    admin("declare", "permission", f"vhost={vhost}", f"user={user}", "configure=", "write=.*",
          "read=")
    admin("declare", "vhost_limit", f"vhost={vhost}", "name=max-queues", "value=5")
    within("declare", "exchange", "name=x", "type=topic")
    within("declare", "queue", "name=q", "queue_type=classic")
    within("declare", "binding", "source=x", "destination=q", "routing_key=a.*")
    within("declare", "policy", "name=p", "pattern=^q", 'definition={"max-length":9}')

    assert "Message published" in within("-u", user, "-p", "secret", "publish", "exchange=x",
                                         "routing_key=a.b", "payload=hello")
    assert "NOT routed" in within("publish", "exchange=x", "routing_key=b", "payload=lost")
    assert "hello" in within("get", "queue=q")
    wait_for_match(lambda: rows("list", "queues", "name", "messages", "policy"),
                   [{"name": "q", "messages": 1, "policy": "p"}])
    within("purge", "queue", "name=q")
    assert rows("get", "queue=q") == []

    connection = connect_to(vhost)
    connection.channel().consume("q", consumer_tag="worker")
    wait_for_match(lambda: rows("list", "consumers"), [{"consumer_tag": "worker"}])
    for listing in ("connections", "channels"):
        wait_for_match(lambda: connection_name(connection) in admin("list", listing), True)
    admin("close", "connection", f"name={connection_name(connection)}")
    with connection_error(None, 320):
        connection.control.expect("connection.blocked")
    node = api.get("overview")["node"]
    assert node in admin("list", "nodes") and "4.2." in admin("show", "overview")

    within("export", str(tmp_path / "saved.json"))
    within("delete", "queue", "name=q")
    assert "Not found" in within("delete", "queue", "name=q", status=1)
    within("import", str(tmp_path / "saved.json"))
    assert "a.*" in within("list", "bindings")
    admin("delete", "user", f"name={user}")
    admin("delete", "vhost", f"name={vhost}")
    assert vhost not in admin("list", "vhosts")
