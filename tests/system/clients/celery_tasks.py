"""The application of the Celery worker that test_celery.py starts."""

import os
import time

from celery import Celery

app = Celery(broker=os.environ["AMQP_URL"], backend="rpc://")
# The one departure from the defaults, so that test runs can share a broker.
app.conf.task_default_queue = os.environ["TASK_QUEUE"]


@app.task(name="add")
def add(left, right):
    return left + right


@app.task(name="now")
def now():
    return time.time()


@app.task(name="fail")
def fail():
    raise ValueError("as asked")


@app.task(name="succeed_on_retry", bind=True)
def succeed_on_retry(self, retries):
    if self.request.retries < retries:
        raise self.retry(countdown=0.05)
    return self.request.retries
