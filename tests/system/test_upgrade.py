"""A lone node's data directory of each format opens whole. support/samples.py writes them.

data/catalog-1.tar.xz is from before vhosts, users and permissions could be managed. It was
written by warren-server at commit 1abb37e, with journal.file_size = 64KiB and OLD_LOGIN and
OLD_VHOST as its defaults. A client declared what the test redeclares and routes through, and
published what it reads. The node was then stopped by SIGTERM, and its directory packed without the
reserve.
"""

import dataclasses
import shutil
from pathlib import Path

import pytest

from support import samples
from support.client import dead_letters_to, login_refused, numbered, x_arguments
from support.disks import check_data, complaints
from support.waiting import wait_until

pytestmark = pytest.mark.warren_only(reason="the files are warren's")

OLD_LOGIN = {"user": "keeper", "password": "old password"}
OLD_VHOST = "shop"
FIRST, *LATER = sorted((Path(__file__).parent / "data").glob("catalog-*.tar.xz"))


@pytest.fixture(params=[1, 2], ids=["migrating", "migrated"])
def start_on(make_broker, request):
    def start(sample):
        broker = make_broker()
        shutil.unpack_archive(sample, broker.directory)
        assert check_data(broker.data_dir).returncode == 0
        for _ in range(request.param):
            broker.stop()
            broker.start()
            assert not complaints(broker)
        return broker

    return start


@pytest.mark.parametrize("sample", LATER, ids=lambda sample: sample.name)
def test_later_format_opens_whole(start_on, sample):
    samples.assert_whole(start_on(sample))


def test_latest_sample_is_of_the_current_formats(start_broker, tmp_path):
    shutil.unpack_archive(LATER[-1], tmp_path)
    broker = start_broker({"journal.file_size": "64KiB"})
    samples.fill(broker)
    wait_until(lambda: any(broker.data_dir.glob("spool/*")), "a checkpoint to write a segment")
    broker.stop()
    assert samples.formats_in(broker.data_dir) == samples.formats_in(tmp_path / "data")


def test_first_format_opens_whole(start_on, connect, open_api):
    broker = start_on(FIRST)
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
