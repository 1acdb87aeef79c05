"""A real Celery worker with default settings: tasks, results, retries, ETAs and remote control."""

import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest
from celery import Celery

from support.waiting import PATIENCE_S, wait_until

# Celery's own use of importlib.metadata.
pytestmark = pytest.mark.filterwarnings("ignore:SelectableGroups:DeprecationWarning")

CONCURRENCY = 2
PREFETCH = 4 * CONCURRENCY


class Worker:
    """A worker process, and the application through which a test talks to it."""

    def __init__(self, url, directory):
        self.queue = f"celery-{uuid.uuid4().hex[:12]}"
        self.name = f"{self.queue}@localhost"
        self.log_file = directory / "worker.log"
        self.app = Celery(broker=url, backend="rpc://", set_as_current=False)
        self.app.conf.task_default_queue = self.queue
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-B", "-m", "celery", "--app=celery_tasks", "worker",
                 f"--hostname={self.name}", f"--concurrency={CONCURRENCY}", "--loglevel=INFO"],
                cwd=Path(__file__).parent / "clients",
                env={**os.environ, "AMQP_URL": url, "TASK_QUEUE": self.queue},
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)

    def wait_until_ready(self):
        wait_until(lambda: f"{self.name} ready" in self.log_file.read_text(),
                   f"the worker to start; see {self.log_file}", 3 * PATIENCE_S)

    def stop(self):
        self.app.close()
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def send(self, task, *arguments, **options):
        return self.app.send_task(task, arguments, **options)

    def ask(self, command, **arguments):
        """Sends a remote control command and returns the reply."""
        [reply] = self.app.control.broadcast(command, arguments=arguments, reply=True,
                                             destination=[self.name], timeout=PATIENCE_S)
        return reply[self.name]


@pytest.fixture(scope="module")
def worker(request, tmp_path_factory):
    url = request.config.getoption("url")
    if not url:
        broker = request.getfixturevalue("shared_broker")
        if not broker.running:
            broker.start()
        url = broker.url
    worker = Worker(url, tmp_path_factory.mktemp("celery"))
    try:
        worker.wait_until_ready()
        yield worker
        # Celery would reconnect, and so hide a channel or connection error from the tests.
        assert "Connection to broker lost" not in worker.log_file.read_text()
    finally:
        worker.stop()


def test_tasks_return_their_results(worker):
    results = [worker.send("add", number, 1) for number in range(5 * PREFETCH)]
    assert [result.get(PATIENCE_S) for result in results] == list(range(1, 5 * PREFETCH + 1))


def test_failure_reaches_the_caller(worker):
    with pytest.raises(ValueError, match="as asked"):
        worker.send("fail").get(PATIENCE_S)


def test_task_is_retried(worker):
    assert worker.send("succeed_on_retry", 2).get(PATIENCE_S) == 2


def test_eta_task_waits_for_its_time(worker):
    sent_at = time.time()
    assert worker.send("now", countdown=0.3).get(PATIENCE_S) >= sent_at + 0.3


def test_eta_tasks_beyond_the_prefetch_do_not_starve_the_worker(worker):
    """The worker holds them unacknowledged, and raises the prefetch of its running consumer."""
    distant = {worker.send("now", countdown=3600).id for _ in range(2 * PREFETCH)}
    assert worker.send("add", 1, 2).get(PATIENCE_S) == 3
    assert distant <= {entry["request"]["id"] for entry in worker.ask("scheduled")}


def test_remote_control_inspects_the_worker(worker):
    assert worker.ask("ping") == {"ok": "pong"}
    assert "add" in worker.ask("registered")
    assert worker.ask("stats")["prefetch_count"] >= PREFETCH


def test_remote_control_adds_and_cancels_a_consumer(worker, name):
    result = worker.send("add", 1, 2, queue=name)
    assert "ok" in worker.ask("add_consumer", queue=name)
    assert result.get(PATIENCE_S) == 3
    assert "ok" in worker.ask("cancel_consumer", queue=name)
    wait_until(lambda: [queue["name"] for queue in worker.ask("active_queues")] == [worker.queue],
               "the worker to leave the queue")
