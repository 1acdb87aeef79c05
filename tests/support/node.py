"""A broker of a test's own, with a channel that follows it across restarts."""

import os
from typing import Callable

from .brokers import Broker, Endpoint
from .client import Channel, Connection
from .waiting import outlast, wait_until

# Enough to push everything published before it out of the smallest journal.
_FILLER = [bytes(10_000)] * 100


class Node:
    def __init__(self, broker: Broker, connect: Callable[[Endpoint], Connection]) -> None:
        self.broker = broker
        self.connect = connect
        self.channel = self.open_channel()

    def open_channel(self) -> Channel:
        """On a new connection."""
        return self.connect(self.broker.endpoint).channel()

    def stop(self, how: str) -> None:
        """`how` is "stop" for SIGTERM or "kill" for SIGKILL."""
        if how == "kill":
            if self.broker.name == "rabbitmq":
                # A quorum queue declared just before SIGKILL never answers again.
                outlast(1000)
            self.broker.kill()
        else:
            self.broker.stop()

    def start(self) -> Channel:
        self.broker.start()
        self.channel = self.open_channel()
        return self.channel

    def restart(self, how: str) -> Channel:
        self.stop(how)
        return self.start()

    def force_checkpoints(self) -> None:
        self.channel.publish_confirmed(self.channel.declare_durable("filler"), _FILLER)

    def outgrow_journal(self) -> None:
        """Returns once checkpoints have let go of every file that the journal has now."""
        files = list(self.broker.data_dir.glob("journal/*"))

        def are_gone() -> bool:
            self.force_checkpoints()
            self.channel.call("queue.purge", queue="filler")
            return not any(file.exists() for file in files)

        wait_until(are_gone, "checkpoints")

    def sync_journal(self) -> None:
        """Returns once what the channel has done so far would survive SIGKILL on warren."""
        self.channel.publish_confirmed(self.channel.declare_durable("filler"), [b""])


def is_sanitized() -> bool:
    """Whether warren runs under AddressSanitizer, where its resident size says nothing."""
    return os.environ.get("WARREN_SANITIZED") == "1"
