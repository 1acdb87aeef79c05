"""Below the limits, eight times the job costs about eight times the memory and CPU time. What grew
with the square would cost 64 times."""

import pytest

from support import wire
from support.caps import MIB, capped
from support.client import Channel

pytestmark = pytest.mark.warren_only(reason="measures warren")

FACTOR = 8
MOST_GROWTH = 3 * FACTOR


def send_all(channel, frames):
    channel.connection.write(b"".join(frames))
    channel.sync()


def channels(channel, api, count):
    channel.connection.write(b"".join(
        wire.method_frame(number, "channel.open") for number in range(2, count + 2)))
    Channel(channel.connection, count + 1).expect("channel.open-ok")


def consumers(channel, api, count):
    channel.declare_queue("q")
    send_all(channel, (channel.frame("basic.consume", queue="q", consumer_tag=str(number),
                                     nowait=True) for number in range(count)))


def queues(channel, api, count):
    send_all(channel, (channel.frame("queue.declare", queue=str(number), exclusive=True,
                                     nowait=True) for number in range(count)))


def bindings(channel, api, count):
    channel.declare_queue("q", exclusive=True)
    send_all(channel, (channel.frame("queue.bind", queue="q", exchange="amq.topic", nowait=True,
                                     routing_key=f"#.{number}.*") for number in range(count)))


def exchange_chain(channel, api, count):
    send_all(channel, (channel.frame("exchange.declare", exchange=str(number), type="fanout",
                                     nowait=True) for number in range(count + 1)))
    send_all(channel, (channel.frame("exchange.bind", source=str(number), nowait=True,
                                     destination=str(number + 1)) for number in range(count)))
    send_all(channel, [channel.publish_frames("", exchange="0")])


def wildcards(channel, api, count):
    channel.bind(channel.declare_queue("q"), "amq.topic", "#.a." * count + "b")
    send_all(channel, [channel.publish_frames("a." * 127 + "a", exchange="amq.topic")] * 200)


def headers(channel, api, count):
    table = {str(number): None for number in range(count)}
    channel.bind(channel.declare_queue("q"), "amq.match", arguments=table)
    send_all(channel, [channel.publish_frames("", exchange="amq.match", headers=table)] * 20)


def cc_keys(channel, api, count):
    channel.declare_queue("q")
    for exchange in "amq.direct", "amq.topic":
        send_all(channel, (channel.frame("queue.bind", queue="q", exchange=exchange, nowait=True,
                                         arguments={"n": number}) for number in range(count)))
        send_all(channel, [channel.publish_frames("", "", exchange, headers={"CC": [""] * count})])


def timeouts_of_busy_consumers(channel, api, count):
    consumers(channel, api, count)
    send_all(channel, [channel.publish_frames("q") * count])
    channel.deliveries(count)
    for timeout_ms in range(600_000, 600_010):
        api.put("policies", "/", "p", pattern="q", definition={"consumer-timeout": timeout_ms})


def body_frames(channel, api, count):
    send_all(channel, [channel.frame("basic.publish", exchange="", routing_key=""),
                       wire.header_frame(1, 16 * count, wire.encode_properties()),
                       wire.body_frame(1, bytes(16)) * count])


def transaction(channel, api, count):
    channel.call("tx.select")
    channel.connection.write(channel.publish_frames(channel.declare_queue("q")) * count)
    channel.call("tx.commit")


def acknowledgements_out_of_order(channel, api, count):
    send_all(channel, [channel.publish_frames(channel.declare_queue("q")) * count])
    channel.consume("q")
    channel.deliveries(count)
    tags = [*range(count, 0, -2), *range(count - 1, 0, -2)]
    send_all(channel, (channel.frame("basic.ack", delivery_tag=tag) for tag in tags))


def definitions(channel, api, count):
    api.post("definitions", "/", queues=[{"name": str(number), "durable": True}
                                         for number in range(count)])
    assert len(api.get("definitions")["queues"]) == count


JOBS = {channels: 8000, consumers: 10_000, queues: 5000, bindings: 10_000, exchange_chain: 5000,
        wildcards: 7, headers: 2000, cc_keys: 3000, timeouts_of_busy_consumers: 2500,
        body_frames: 200_000, transaction: 50_000, acknowledgements_out_of_order: 10_000,
        definitions: 2500}


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.__name__)
def test_cost_grows_no_faster_than_the_job(start_broker, connect, open_api, long, job):
    if not long:
        pytest.skip("compares times, so it needs --long")

    def measure(count):
        """With the ending of the connection, which has as much to undo."""
        broker = start_broker({"channel_max": 0, "journal.file_size": "1MiB"})
        watcher, channel = (connect(broker.endpoint).channel() for _ in range(2))
        with capped(broker, 512 * MIB) as usage:
            job(channel, open_api(broker), count)
            channel.connection.close()
            watcher.sync()
            return usage.cpu_s, max(usage.peak_growth_bytes, MIB)

    small, large = measure(JOBS[job]), measure(FACTOR * JOBS[job])
    time, memory = (after / before for before, after in zip(small, large))
    print(f"{job.__name__}: {time:.1f} times the CPU time and {memory:.1f} times the memory")
    assert time < MOST_GROWTH and memory < MOST_GROWTH
