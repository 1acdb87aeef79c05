"""Renders the templates in deploy/ as Ansible would, with the lab's hosts as the inventory."""

import json
from pathlib import Path
from typing import Any, Mapping

from .state import USER
from .topology import BALANCERS, INTERFACE, NODES, PREFIX, VIP, Host

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
DEFAULTS: Mapping[str, Any] = json.loads((DEPLOY / "defaults.json").read_text())
ALGORITHMS = ("round-robin", "weighted-round-robin", "random", "weighted-random", "source-hash")
# Relative to HAProxy's directory, because a socket's path may be only about 100 bytes long.
HAPROXY_SOCKET = "haproxy.sock"


def variables(host: Host, balance: str, password: str = "") -> dict[str, Any]:
    return {
        **DEFAULTS,
        "inventory_hostname": host.name,
        "warren_balance": balance,
        "warren_vip": VIP,
        "warren_vip_prefix": PREFIX,
        "warren_interface": INTERFACE,
        "warren_haproxy_socket": HAPROXY_SOCKET,
        "warren_management_tls_port": 0,
        "warren_stats_user": USER,
        "warren_stats_password": password,
        "warren_nodes": [
            {"name": node.name, "address": node.address, "id": node.number, "weight": node.weight}
            for node in NODES
        ],
        "warren_balancers": [
            {"name": balancer.name, "address": balancer.address, "priority": 200 - 10 * rank}
            for rank, balancer in enumerate(BALANCERS)
        ],
    }


def render(template: str, values: Mapping[str, Any]) -> str:
    # Imported here so that only `up`, which installs it, depends on it.
    import jinja2

    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(DEPLOY), trim_blocks=True,
                                     keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    return environment.get_template(template).render(values)
