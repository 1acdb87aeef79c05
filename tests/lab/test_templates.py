"""The templates in deploy/, judged by the programs that read them."""

import re
import subprocess

import jinja2
import pytest

from warren_lab.templates import ALGORITHMS, render, variables
from warren_lab.topology import BALANCERS

NODES = [
    {"name": "small", "address": "127.0.0.11", "id": 7, "weight": 50},
    {"name": "plain", "address": "127.0.0.12", "id": 3},
]


def assert_accepted(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "WARNING" not in result.stderr, result.stderr


@pytest.mark.parametrize("balance", ALGORITHMS)
def test_haproxy_accepts_each_algorithm(tmp_path, balance):
    text = render("haproxy/haproxy.cfg.j2",
                  {**variables(BALANCERS[0], balance), "warren_nodes": NODES})
    (tmp_path / "haproxy.cfg").write_text(text)
    assert_accepted("haproxy", "-c", "-f", tmp_path / "haproxy.cfg")
    small_weight = "50" if balance.startswith("weighted") else "100"
    assert re.findall(r"id (\d+) weight (\d+)", text) == [("7", small_weight), ("3", "100")] * 3


def test_unknown_algorithm_is_refused():
    with pytest.raises(jinja2.UndefinedError, match="fair"):
        render("haproxy/haproxy.cfg.j2", variables(BALANCERS[0], "fair"))


@pytest.mark.parametrize("count", [1, 2])
def test_keepalived_accepts_a_balancer_with_and_without_peers(lab, tmp_path, count):
    values = variables(BALANCERS[0], "round-robin")
    del values["warren_balancers"][count:]
    text = render("keepalived/keepalived.conf.j2", values)
    # Before 2.2.8, `keepalived -t` kills itself if a script runs as anyone but root.
    (tmp_path / "keepalived.conf").write_text(text.replace("nobody nogroup", "root"))
    # On a host, because Keepalived looks for the interface.
    lab.run("exec", "lb1", "keepalived", "-t", "-f", tmp_path / "keepalived.conf")


@pytest.mark.parametrize("balance, scheduler", [
    ("round-robin", "rr"), ("weighted-round-robin", "wrr"), ("source-hash", "sh")])
@pytest.mark.parametrize("mode", ["DR", "TUN"])
def test_lvs_follows_the_same_variables(balance, scheduler, mode):
    values = {**variables(BALANCERS[0], balance), "warren_balancer": "lvs", "warren_lvs_mode": mode}
    text = render("keepalived/keepalived.conf.j2", values)
    assert re.findall(r"lvs_method (\w+)\s+lvs_sched (\w+)", text) == [(mode, scheduler)] * 3
    assert ("--weight 200" in text) == (scheduler == "wrr") and "haproxy" not in text


def test_lvs_refuses_a_random_algorithm():
    values = {**variables(BALANCERS[0], "random"), "warren_balancer": "lvs"}
    with pytest.raises(jinja2.UndefinedError, match="random"):
        render("keepalived/keepalived.conf.j2", values)


def test_statistics_page_needs_a_password_which_may_be_any_text(tmp_path):
    def config(password):
        return render("haproxy/haproxy.cfg.j2", variables(BALANCERS[0], "random", password))

    assert "stats enable" not in config("")
    (tmp_path / "haproxy.cfg").write_text(config("it's \"$odd\" \\ # one"))
    assert_accepted("haproxy", "-c", "-f", tmp_path / "haproxy.cfg")


def test_haproxy_starts_before_its_host_has_an_address(tmp_path):
    values = variables(BALANCERS[0], "round-robin", "password")
    values["warren_haproxy_socket"] = tmp_path / "socket"
    (tmp_path / "haproxy.cfg").write_text(render("haproxy/haproxy.cfg.j2", values))
    # The daemon ends with its namespace of processes. With no address at all, any bind would work.
    result = subprocess.run(["unshare", "--net", "--pid", "--fork", "sh", "-c",
                             "ip link set lo up && haproxy -D -f haproxy.cfg"],
                            cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_service_override_removes_the_vip():
    values = variables(BALANCERS[0], "round-robin")
    text = render("keepalived/service-override.conf.j2", values)
    assert f"address delete {values['warren_vip']}/24 dev eth0\n" in text
