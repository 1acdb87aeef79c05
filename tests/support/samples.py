"""Small data directories, one for each stored format, and what each of them holds.

Whoever changes a format adds a sample of it, written by the programs in $WARREN_BIN_DIR:

    PYTHONPATH=tests python3 -m support.samples tests/system/data/catalog-4.tar.xz
    PYTHONPATH=tests python3 -m support.samples --member tests/cluster/data/ledger-3.tar.xz
"""

import argparse
import dataclasses
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from .api import Api
from .brokers import Broker, Warren
from .client import Connection, dead_letters_to, numbered, x_arguments
from .cluster import Cluster

COOKIE = "the cookie of every sample"
_CONFIG = {"journal.file_size": "64KiB"}
_VHOST = "shop"
_LOGIN = {"user": "keeper", "password": "old password"}
_PERMISSIONS = {"configure": "^[a-z]", "write": ".*", "read": ".*"}
_BACKLOG = [text.ljust(1000) for text in numbered(300)]


def _connect(broker: Broker) -> Connection:
    return Connection(dataclasses.replace(broker.endpoint, vhost=_VHOST, **_LOGIN)).handshake()


def fill(broker: Broker) -> None:
    with Api(broker.management_url) as api:
        api.put("vhosts", _VHOST, description="a sample")
        api.put("users", _LOGIN["user"], password=_LOGIN["password"], tags="monitoring")
        api.put("permissions", _VHOST, _LOGIN["user"], body=_PERMISSIONS)
        api.put("policies", _VHOST, "short", pattern="^orders$", definition={"max-length": 3})
        api.put("global-parameters", "colour", value="green")
    with _connect(broker) as connection:
        channel = connection.channel()
        channel.declare_exchange("front", "topic", durable=True)
        channel.declare_durable("rest", queue_type="quorum")
        channel.bind(channel.declare_durable("orders", **dead_letters_to("rest")), "front", "new.*")
        channel.publish_confirmed(channel.declare_durable("backlog"), _BACKLOG)
        channel.publish_confirmed("orders", "abc", headers={"shop": 7})
        channel.declare_durable("ranked", max_priority=5)
        for priority in (1, 5):
            channel.publish_confirmed("ranked", [str(priority)], priority=priority)
        channel.declare_durable("unique", deduplication_window=10)
        channel.publish_confirmed("unique", ["first"], message_id="one")
        channel.declare_exchange("later", "x-delayed-message", durable=True,
                                 arguments=x_arguments(delayed_type="fanout"))
        channel.ack(channel.take("backlog").delivery_tag)
        channel.take("backlog")
        connection.close()


def assert_whole(broker: Broker) -> None:
    with Api(broker.management_url) as api:
        assert api.get("vhosts", _VHOST)["description"] == "a sample"
        assert api.get("users", _LOGIN["user"])["tags"] == ["monitoring"]
        assert _PERMISSIONS.items() <= api.get("permissions", _VHOST, _LOGIN["user"]).items()
        assert api.get("global-parameters", "colour")["value"] == "green"
        assert api.get("exchanges", _VHOST, "later")["type"] == "x-delayed-message"
    with _connect(broker) as connection:
        channel = connection.channel()
        channel.consume("backlog", no_ack=True)
        backlog = channel.deliveries(len(_BACKLOG) - 1)
        assert [message.body.decode() for message in backlog] == _BACKLOG[1:]
        assert backlog[0].redelivered
        channel.publish_confirmed("new.order", "d", exchange="front")
        assert channel.take("orders", no_ack=True).properties["headers"] == {"shop": 7}
        assert channel.drain("orders") == ["c", "d"]
        assert channel.collect("rest", 1) == ["a"]
        assert channel.drain("ranked") == ["5", "1"]
        channel.publish_confirmed("unique", ["repeat"], message_id="one")
        assert channel.drain("unique") == ["first"]
        connection.close()


def formats_in(data_dir: Path) -> set[str]:
    """The versions that its files' names give, and those of the directory and its database."""
    found = {re.sub("[-0-9a-f]{16,}", "", str(path.relative_to(data_dir)))
             for path in data_dir.rglob("*[a-z][0-9]") if ".tmp" not in path.name}
    for pattern in (rb"\x06formatl(.{8})", rb"\x01!\0\0\0.(.{4})"):
        for spare in data_dir.glob("*/spare*"):
            found |= {f"{spare.parent.name} {int.from_bytes(version, 'big')}"
                      for version in re.findall(pattern, spare.read_bytes(), re.S)}
    return found | {(data_dir / "format").read_text()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes a sample data directory.")
    parser.add_argument("--member", action="store_true", help="of a cluster of one")
    parser.add_argument("archive", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.member:
            cluster = Cluster(Path(scratch), size=1, config=_CONFIG)
            cluster.nodes[0].cookie = COOKIE
            broker: Broker = cluster.nodes[0]
            with cluster:
                fill(broker)
        else:
            with Warren(Path(scratch), _CONFIG) as broker:
                fill(broker)
                # A stop hands the recent commits to LMDB, which would leave their format unread.
                running = shutil.copytree(broker.data_dir / "catalog", Path(scratch) / "running")
            shutil.copytree(running, broker.data_dir / "catalog", dirs_exist_ok=True)
        subprocess.run(["tar", "--create", "--xz", "--file", options.archive, "--sort=name",
                        "--mtime=@0", "--numeric-owner", "--owner=0", "--group=0",
                        "--exclude=reserve-*", "--directory", broker.directory, "data"], check=True)


if __name__ == "__main__":
    main()
