"""Booted with a VIP, peers and a secret. Emulation allows one peer; test_peers.py has three."""

import secrets
import ssl

import pika
import pytest
from guests import ADDRESS, LIFETIME_S, Guest, admin_password, eventually

pytestmark = pytest.mark.timeout(LIFETIME_S)
VIP = "10.0.2.100"
SECRET = secrets.token_hex(32)
LOGIN = "admin", admin_password(SECRET)


@pytest.fixture(scope="module")
def guest(image, tmp_path_factory):
    data = {"vip": VIP, "peers": [ADDRESS], "secret": SECRET, "haproxy_patience_s": 20}
    with Guest(image, tmp_path_factory.mktemp("peer"), VIP, warren=data) as guest:
        guest.await_console(f"warren is set up at {VIP}")
        yield guest


def test_a_client_is_served_through_the_vip(guest):
    trust = ssl.create_default_context(cadata=guest.run("cat /etc/warren/tls-ca.pem"))
    guest.publish(b"hello", *LOGIN)
    assert guest.peek(*LOGIN, pika.SSLOptions(trust, VIP)) == b"hello"


def test_the_roles_have_started_every_part(guest):
    states = guest.run("systemctl is-active etcd warren warren-lbagent haproxy keepalived")
    assert states.split() == ["active"] * 5
    assert guest.run("systemctl --failed --no-legend; cloud-init status") == "status: done"
    assert guest.run("warrenctl --quiet list_users --no-table-headers").split()[::2] == ["admin"]


def test_what_answers_for_the_vip_runs_first_on_a_busy_host(guest):
    weights = guest.run("cd /sys/fs/cgroup/system.slice; for unit in keepalived haproxy "
                        "warren-lbagent warren; do cat $unit.service/cpu.weight; done")
    assert weights.split() == ["10000", "1000", "1000", "100"]


def test_the_root_fills_the_disk(guest):
    assert int(guest.run("df --output=size --block-size=1M /").split()[1]) > 7500


def test_no_secret_reaches_the_console_or_a_log(guest):
    logs = guest.console() + guest.run("journalctl; cat /var/log/*.log /var/log/warren/*.log")
    assert "PLAY RECAP" in logs
    for secret in SECRET, LOGIN[1], guest.run("cat /etc/warren/cookie"), "PRIVATE KEY":
        assert logs.count(secret) == 0


def test_it_returns_from_a_power_cut_without_its_seed(guest):
    guest.publish(b"hello", *LOGIN)
    guest.cut_power_and_start_without_seed()
    guest.await_console(f"warren is set up at {VIP}")
    assert "being set up" not in guest.console()
    assert guest.peek(*LOGIN) == b"hello"
    # SSH would refuse another host key.
    assert eventually(lambda: guest.run("systemctl is-active etcd"), [AssertionError]) == "active"
