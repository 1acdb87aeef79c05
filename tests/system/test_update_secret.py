"""connection.update-secret, with which clients renew a token without reconnecting."""

from support.client import bodies


def test_connection_carries_on_as_the_same_user(connection, channel, queue, endpoint):
    channel.consume(queue)
    for text in "ab":
        connection.control.call("connection.update-secret", new_secret=endpoint.password,
                                reason="renewal")
        channel.publish(queue, text, user_id=endpoint.user)
        assert bodies(channel.deliveries(1)) == [text]
