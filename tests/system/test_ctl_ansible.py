"""Ansible's community.rabbitmq modules manage a node, with their default of `-n rabbit`."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.ctl import Ctl, tools_environment

PLAYBOOK = Path(__file__).parent / "clients" / "ansible" / "playbook.yml"


def play(broker, *options):
    """Returns the names of the tasks that changed something, and of those that did not."""
    variables = {"amqp_port": broker.port, "management_port": broker.management_port,
                 "ansible_python_interpreter": sys.executable}
    done = subprocess.run(
        ["ansible-playbook", "-i", "localhost,", "-c", "local", "-e", json.dumps(variables),
         *options, PLAYBOOK],
        env={**tools_environment(broker), "HOME": str(broker.directory), "no_proxy": "*",
             "ANSIBLE_REMOTE_TMP": str(broker.directory / "ansible"), "ANSIBLE_PIPELINING": "1",
             "ANSIBLE_STDOUT_CALLBACK": "json"},
        stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    changes = {task["task"]["name"]: task["hosts"]["localhost"]["changed"]
               for task in json.loads(done.stdout)["plays"][0]["tasks"]}
    changed = {name for name in changes if changes[name]}
    return changed, set(changes) - changed


@pytest.mark.warren_only(reason="the tests' RabbitMQ is not called rabbit")
def test_playbook_sets_a_node_up_and_then_changes_nothing(start_broker, connect):
    broker = start_broker()
    Ctl.of(broker).named("rabbitmq-plugins")("enable", "rabbitmq_sharding")
    changed, unchanged = play(broker)
    assert unchanged == {"feature_flag"}
    assert play(broker, "--skip-tags", "once") == (
        set(), (changed | unchanged) - {"publish", "upgrade"})

    assert Ctl.of(broker).rows("list_queues", "-p", "shop", "name", "policy") == [
        ["orders.new", "short"]]
    shop = dataclasses.replace(broker.endpoint, user="shopkeeper", password="open sesame",
                               vhost="shop")
    assert connect(shop).channel().drain("orders.new") == ["a book"]
