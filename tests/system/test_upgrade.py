"""A data directory from before vhosts, users and permissions could be managed opens whole.

data/format-1.tar.xz was written by warren-server at commit 1abb37e, with journal.file_size = 64KiB
and OLD_LOGIN and OLD_VHOST as its defaults. A client declared what the test redeclares and routes
through, and published what it reads. The node was then stopped by SIGTERM, and its directory packed
without the reserve.
"""

import dataclasses
import shutil
from pathlib import Path

import pytest

from support.client import dead_letters_to, login_refused, numbered, x_arguments

pytestmark = pytest.mark.warren_only(reason="the files are warren's")

OLD_LOGIN = {"user": "keeper", "password": "old password"}
OLD_VHOST = "shop"


@pytest.mark.parametrize("starts", [1, 2])
def test_first_format_opens_whole(make_broker, connect, open_api, starts):
    broker = make_broker()
    shutil.unpack_archive(Path(__file__).parent / "data" / "format-1.tar.xz", broker.directory)
    for _ in range(starts):
        broker.stop()
        broker.start()

    api = open_api(broker, **OLD_LOGIN)
    assert [(user["name"], user["tags"]) for user in api.get("users")] == [
        ("keeper", ["administrator"])]
    assert api.get("permissions") == [
        {"user": "keeper", "vhost": OLD_VHOST, "configure": ".*", "write": ".*", "read": ".*"}]
    assert [vhost["name"] for vhost in api.get("vhosts")] == [OLD_VHOST]
    with login_refused():
        connect(broker.endpoint)

    channel = connect(dataclasses.replace(broker.endpoint, vhost=OLD_VHOST, **OLD_LOGIN)).channel()
    channel.declare_exchange("amq.rabbitmq.trace", passive=True)
    channel.declare_exchange("sharded", "x-modulus-hash", durable=True,
                             arguments=x_arguments(shards_per_node=2))
    channel.declare_durable("orders", max_length=3, **dead_letters_to("rest"))
    channel.declare_durable("rest", queue_type="quorum")
    assert channel.collect("sharded", 1) == ["s"]
    assert [body.strip() for body in channel.drain("backlog")] == numbered(300)

    channel.publish_confirmed("other", "y", exchange="front")
    channel.publish_confirmed("order.new", "d", exchange="front")
    assert channel.drain("orders") == ["b", "c", "d"]
    assert channel.collect("rest", 3) == ["z", "y", "a"]
