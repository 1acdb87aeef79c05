"""What runs on a host of each role: its files, its commands, and how to tell that it is ready."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Mapping, Optional

from .state import USER, Settings
from .templates import DEFAULTS, render, variables
from .topology import BALANCERS, LOOPBACK, NODES, Host, Role

AMQP_PORT: int = DEFAULTS["warren_amqp_port"]
MANAGEMENT_PORT: int = DEFAULTS["warren_management_port"]
ETCD_CLIENT_PORT, ETCD_PEER_PORT = 2379, 2380
PARTITION_MODES = ("pause_minority", "pause_if_all_down", "ignore", "autoheal")
CERTIFICATE, KEY = "certificate.pem", "key.pem"  # in the lab's directory


@dataclass(frozen=True)
class Program:
    """Runs in its host's directory."""

    name: str
    command: list[str]
    env: Mapping[str, str] = field(default_factory=dict)
    ready_url: Optional[str] = None  # answers 200, on its host, once the program serves
    pid_files: tuple[str, ...] = ()


def programs_of(host: Host, settings: Settings, directory: Path) -> list[Program]:
    """In starting order."""
    if host.role is Role.NODE:
        return [_etcd(host, settings), _broker(host, settings, directory),
                _lbagent(host, settings, directory)]
    if host.role is Role.BALANCER:
        return [_haproxy(), _keepalived(directory)]
    return []


def files_of(host: Host, settings: Settings) -> dict[str, str]:
    """The text of each configuration file, by name."""
    if host.role is Role.NODE:
        return {"warren.conf": _broker_config(host, settings)}
    if host.role is Role.BALANCER:
        values = variables(host, settings.balance, settings.password)
        return {"haproxy.cfg": render("haproxy/haproxy.cfg.j2", values),
                "keepalived.conf": render("keepalived/keepalived.conf.j2", values)}
    return {}


def node_variables(host: Host, directory: Path) -> dict[str, str]:
    """What warren-server runs with, and by which warrenctl finds it."""
    return {"WARREN_NODENAME": _node_name(host), "WARREN_DATA_DIR": f"{directory}/data"}


def _node_name(host: Host) -> str:
    return f"warren@{host.name}"


def _broker_config(host: Host, settings: Settings) -> str:
    own_first = sorted(NODES, key=lambda node: node != host)
    config = {
        "listeners.tcp.default": AMQP_PORT,
        "listeners.ssl.default": DEFAULTS["warren_amqps_port"],
        "ssl_options.certfile": f"../{CERTIFICATE}",
        "ssl_options.keyfile": f"../{KEY}",
        "management.tcp.port": MANAGEMENT_PORT,
        "default_user": USER,
        "default_pass": settings.password,
        "distribution.advertised.host": host.address,
        "cluster_partition_handling": settings.partition_handling,
        **{f"cluster_formation.etcd.endpoints.{n}": f"{node.address}:{ETCD_CLIENT_PORT}"
           for n, node in enumerate(own_first, 1)},
        **{f"proxy_protocol.trusted.{n}": each.address for n, each in enumerate(BALANCERS, 1)},
    }
    if settings.partition_handling == "pause_if_all_down":
        config["cluster_partition_handling.pause_if_all_down.nodes.1"] = _node_name(NODES[0])
    return "".join(f"{key} = {value}\n" for key, value in config.items())


def _etcd(host: Host, settings: Settings) -> Program:
    def peer_url(node: Host) -> str:
        return f"http://{node.address}:{ETCD_PEER_PORT}"

    client_url = f"http://{host.address}:{ETCD_CLIENT_PORT}"
    return Program("etcd", [
        settings.etcd_program, f"--name={host.name}", "--data-dir=etcd",
        f"--listen-client-urls={client_url}", f"--advertise-client-urls={client_url}",
        f"--listen-peer-urls={peer_url(host)}", f"--initial-advertise-peer-urls={peer_url(host)}",
        "--initial-cluster=" + ",".join(f"{node.name}={peer_url(node)}" for node in NODES),
        # A short election halves the wait when etcd's leader dies along with a queue's.
        "--heartbeat-interval=50", "--election-timeout=500", "--pre-vote",
        "--auto-compaction-mode=periodic", "--auto-compaction-retention=1h",
        "--logger=zap", "--log-level=warn",
    ])


def _broker(host: Host, settings: Settings, directory: Path) -> Program:
    return Program("warren-server", [f"{settings.bin_dir}/warren-server"], {
        **node_variables(host, directory),
        "WARREN_CONFIG_FILE": "warren.conf",
        "WARREN_COOKIE": settings.cookie,
    })


def _lbagent(host: Host, settings: Settings, directory: Path) -> Program:
    http_address = f"{host.address}:{DEFAULTS['warren_check_port']}"
    return Program(
        "warren-lbagent",
        [f"{settings.bin_dir}/warren-lbagent",
         f"--agent-listen={host.address}:{DEFAULTS['warren_agent_port']}",
         f"--http-listen={http_address}", "--slow-start-ms=3000"],
        node_variables(host, directory),
        ready_url=f"http://{http_address}/health",
    )


def _haproxy() -> Program:
    return Program("haproxy", ["haproxy", "-W", "-db", "-f", "haproxy.cfg"],
                   ready_url=f"http://{LOOPBACK}:{DEFAULTS['warren_monitor_port']}/alive")


def _keepalived(directory: Path) -> Program:
    return Program(
        "keepalived",
        ["keepalived", "--dont-fork", "--vrrp", "--log-console", "--no-syslog",
         f"--use-file={directory}/keepalived.conf",
         f"--pid={directory}/keepalived.pid", f"--vrrp_pid={directory}/vrrp.pid"],
        pid_files=("keepalived.pid", "vrrp.pid"),
    )
