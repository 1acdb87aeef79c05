"""A pika client, which finds the broker in $AMQP_URL. Each message goes to every QUEUE.

    client.py publish QUEUE...  publishes 0, 1, 2... until one is confirmed after its input has
                                ended, and prints a summary
    client.py read QUEUE...     prints the numbers in each queue, and leaves them there

A queue is of the type that its name ends with: classic or quorum.
"""

import json
import os
import select
import sys
import time
from itertools import pairwise

import pika

LIFETIME_S = 1500
PAUSE_S = 0.02
STARTED_AFTER = 100
PERSISTENT = pika.BasicProperties(delivery_mode=2)


def connect():
    parameters = pika.URLParameters(os.environ["AMQP_URL"])
    parameters.heartbeat = 5
    return pika.BlockingConnection(parameters)


def open_publisher(connection, queues):
    channel = connection.channel()
    channel.confirm_delivery()
    for queue in queues:
        channel.queue_declare(queue, durable=True,
                              arguments={"x-queue-type": queue.rpartition(".")[2]})
    return channel


def publish(queues):
    deadline = time.monotonic() + LIFETIME_S
    confirmed_at, connections, is_over = [], 0, False
    while not is_over and time.monotonic() < deadline:
        try:
            with connect() as connection:
                connections += 1
                channel = open_publisher(connection, queues)
                while not is_over and time.monotonic() < deadline:
                    is_last = bool(select.select([sys.stdin], [], [], PAUSE_S)[0])
                    body = str(len(confirmed_at)).ljust(1024)
                    for queue in queues:
                        channel.basic_publish("", queue, body, PERSISTENT, mandatory=True)
                    confirmed_at.append(time.monotonic())
                    is_over = is_last
                    if len(confirmed_at) == STARTED_AFTER:
                        print("started", flush=True)
        except (pika.exceptions.AMQPError, OSError) as error:
            print(time.strftime("%T"), repr(error), file=sys.stderr)
            time.sleep(PAUSE_S)
    gap_s, end = max((later - earlier, later) for earlier, later in pairwise(confirmed_at))
    print(json.dumps({"confirmed": len(confirmed_at), "connections": connections,
                      "longest_gap_s": round(gap_s, 2),
                      "which_ended": time.ctime(time.time() - time.monotonic() + end)}))


def read(queues):
    numbers = {}
    with connect() as connection:
        for queue in queues:
            channel = connection.channel()
            count = channel.queue_declare(queue, passive=True).method.message_count
            deliveries = channel.consume(queue, inactivity_timeout=30)
            numbers[queue] = [int(next(deliveries)[2]) for _ in range(count)]
            channel.close()
    print(json.dumps(numbers))


if __name__ == "__main__":
    {"publish": publish, "read": read}[sys.argv[1]](sys.argv[2:])
