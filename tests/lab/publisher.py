"""A pika client for a lab host, which finds the broker in $AMQP_URL.

    publisher.py declare QUEUE   declares it, so that the node in the URL leads it
    publisher.py publish QUEUE   publishes 0, 1, 2... and prints the time of each confirm
    publisher.py drain QUEUE     prints the numbers in the queue, and deletes it
"""

import json
import os
import sys
import time

import pika

LIFETIME_S = 60
PAUSE_S = 0.005
# Nobody tells a client that its balancer has lost power, and TCP retransmits only after 0.2, 0.6
# and 1.4 s. So the client gives up on a silent connection, and on a connect, by its own clock.
REPLY_TIMEOUT_S = 0.25
CONNECT_TIMEOUT_S = 0.05
PERSISTENT = pika.BasicProperties(delivery_mode=2)


class Attempt:
    """One connection. It publishes from `number` on, one at a time, until something goes wrong."""

    def __init__(self, queue, number, deadline):
        self.queue, self.number, self.deadline = queue, number, deadline
        parameters = pika.URLParameters(os.environ["AMQP_URL"])
        parameters.socket_timeout = CONNECT_TIMEOUT_S
        self.connection = pika.SelectConnection(parameters, self.on_open, self.stop, self.stop)
        self.loop = self.connection.ioloop
        self.watchdog = self.loop.call_later(REPLY_TIMEOUT_S, self.stop)

    def run(self):
        """Returns the first number that is not confirmed."""
        self.loop.start()
        self.loop.close()
        return self.number

    def stop(self, *reason):
        self.loop.stop()

    def expect_reply(self):
        self.loop.remove_timeout(self.watchdog)
        self.watchdog = self.loop.call_later(REPLY_TIMEOUT_S, self.stop)

    def on_open(self, connection):
        self.expect_reply()
        connection.channel(on_open_callback=self.on_channel)

    def on_channel(self, channel):
        self.channel = channel
        channel.confirm_delivery(self.on_confirm)
        channel.queue_declare(self.queue, durable=True, callback=self.publish)

    def publish(self, *declared):
        if not self.channel.is_open or time.monotonic() > self.deadline:
            return self.stop()
        self.expect_reply()
        self.channel.basic_publish("", self.queue, str(self.number).encode(), PERSISTENT)

    def on_confirm(self, frame):
        if not isinstance(frame.method, pika.spec.Basic.Ack):
            return self.stop()
        print(time.monotonic(), flush=True)
        self.number += 1
        self.loop.call_later(PAUSE_S, self.publish)


def declare(queue):
    with pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])) as connection:
        connection.channel().queue_declare(queue, durable=True)


def publish(queue):
    deadline = time.monotonic() + LIFETIME_S
    number = 0
    while time.monotonic() < deadline:
        number = Attempt(queue, number, deadline).run()
        time.sleep(PAUSE_S)


def drain(queue):
    with pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])) as connection:
        channel = connection.channel()
        bodies = iter(lambda: channel.basic_get(queue, auto_ack=True)[2], None)
        print(json.dumps([int(body) for body in bodies]))
        channel.queue_delete(queue)


if __name__ == "__main__":
    {"declare": declare, "publish": publish, "drain": drain}[sys.argv[1]](sys.argv[2])
