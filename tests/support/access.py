"""What the tests of vhosts, permissions and their limits share."""

from typing import Any, ContextManager

from .client import Channel, connection_error

REPLY_TO = "amq.rabbitmq.reply-to"
EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}
NOTHING = {"configure": "", "write": "", "read": ""}


def not_allowed(cause: str, text: str) -> ContextManager[None]:
    return connection_error(cause, 530, f"NOT_ALLOWED - {text}")


def perform(channel: Channel, method: str, **arguments: Any) -> None:
    if method == "basic.publish":
        channel.publish(**arguments)
        channel.sync()
    elif method == "basic.get":
        channel.get(**arguments)
    else:
        channel.call(method, **arguments)
