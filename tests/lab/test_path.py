"""What a client and the broker see of each other through the VIP."""

import json
import subprocess
import time

import pika

from support.waiting import wait_until

LOG_IN = """import sys, pika
pika.BlockingConnection(pika.URLParameters(sys.argv[1])).close()"""


def log_in(lab, url):
    return lab.attempt("exec", "client", "/usr/bin/python3", "-c", LOG_IN, url)


def test_broker_sees_the_clients_own_address(lab):
    client_address, _ = lab.hosts()["client"]
    before = lab.broker_logs().count(f"{client_address}:")
    assert log_in(lab, lab.urls()["AMQP_URL"]).returncode == 0
    wait_until(lambda: lab.broker_logs().count(f"{client_address}:") > before,
               "the client's address in a broker's log")


def test_guest_is_refused(lab):
    vip = lab.urls()["AMQP_URL"].partition("@")[2]
    assert "ACCESS_REFUSED" in log_in(lab, f"amqp://guest:guest@{vip}").stderr


def test_machines_own_clients_reach_the_vip_on_loopback(lab):
    parameters = pika.URLParameters(lab.urls()["LOCAL_AMQP_URL"])
    assert parameters.host == "127.0.0.1"
    with pika.BlockingConnection(parameters) as connection:
        channel = connection.channel()
        queue = channel.queue_declare("", exclusive=True).method.queue
        channel.basic_publish("", queue, b"hello")
        assert next(channel.consume(queue, inactivity_timeout=10))[2] == b"hello"


def test_management_api_answers_through_the_vip(lab):
    urls = lab.urls()
    curl = ["curl", "-q", "--silent", "--noproxy", "*"]
    from_client = lab.run("exec", "client", *curl, f"{urls['MANAGEMENT_URL']}/api/whoami")
    from_machine = subprocess.check_output([*curl, f"{urls['LOCAL_MANAGEMENT_URL']}/api/whoami"])
    assert json.loads(from_client)["name"] == json.loads(from_machine)["name"] == "lab"


def test_statistics_page_needs_the_password(lab):
    def fetch(user):
        return lab.run("exec", "client", "curl", "-q", "--silent", "--noproxy", "*", "--include",
                       f"http://{user}{lab.hosts()['lb1'][0]}:8404/")

    assert " 401 " in fetch("") and " 401 " in fetch("lab:wrong@")
    assert "node3" in fetch(f"lab:{lab.endpoint().password}@")


def test_health_checks_leave_nothing_in_the_logs(spare_lab):
    def logs():
        return {path: path.read_text() for path in spare_lab.directory.glob("*/*.log")
                if path.name not in ("keepalived.log", "etcd.log")}

    spare_lab.run("up")
    before = logs()
    time.sleep(3)  # six rounds of HAProxy's checks and the agent's probes, three of Keepalived's
    assert logs() == before
    assert spare_lab.hosts()["lb1"][0] not in spare_lab.broker_logs()
