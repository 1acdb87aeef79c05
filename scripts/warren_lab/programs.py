"""What runs on a host of each role: its files, its commands, and how to tell that it is ready."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Mapping, Optional

from .state import USER, Settings
from .templates import DEFAULTS, render, variables
from .topology import BALANCERS, LOOPBACK, Host, Role

AMQP_PORT: int = DEFAULTS["warren_amqp_port"]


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
        return [_broker(host, settings), _lbagent(host, settings)]
    if host.role is Role.BALANCER:
        return [_haproxy(), _keepalived(directory)]
    return []


def files_of(host: Host, settings: Settings) -> dict[str, str]:
    """The text of each configuration file, by name."""
    if host.role is Role.NODE:
        return {"warren.conf": _broker_config(settings)}
    if host.role is Role.BALANCER:
        values = variables(host, settings.balance)
        return {"haproxy.cfg": render("haproxy/haproxy.cfg.j2", values),
                "keepalived.conf": render("keepalived/keepalived.conf.j2", values)}
    return {}


def _broker_config(settings: Settings) -> str:
    config = {
        "listeners.tcp.default": AMQP_PORT,
        "default_user": USER,
        "default_pass": settings.password,
        **{f"proxy_protocol.trusted.{n}": host.address for n, host in enumerate(BALANCERS, 1)},
    }
    return "".join(f"{key} = {value}\n" for key, value in config.items())


def _broker(host: Host, settings: Settings) -> Program:
    return Program("warren-server", [f"{settings.bin_dir}/warren-server"], {
        "WARREN_NODENAME": f"warren@{host.name}",
        "WARREN_CONFIG_FILE": "warren.conf",
        "WARREN_DATA_DIR": "data",
    })


def _lbagent(host: Host, settings: Settings) -> Program:
    http_address = f"{host.address}:{DEFAULTS['warren_check_port']}"
    return Program(
        "warren-lbagent",
        [f"{settings.bin_dir}/warren-lbagent",
         f"--agent-listen={host.address}:{DEFAULTS['warren_agent_port']}",
         f"--http-listen={http_address}"],
        {"WARREN_LBAGENT_URL": settings.url(LOOPBACK, AMQP_PORT)},
        ready_url=f"http://{http_address}/ready",
    )


def _haproxy() -> Program:
    return Program("haproxy", ["haproxy", "-db", "-f", "haproxy.cfg"],
                   ready_url=f"http://{LOOPBACK}:{DEFAULTS['warren_monitor_port']}/alive")


def _keepalived(directory: Path) -> Program:
    return Program(
        "keepalived",
        ["keepalived", "--dont-fork", "--vrrp", "--log-console", "--no-syslog",
         f"--use-file={directory}/keepalived.conf",
         f"--pid={directory}/keepalived.pid", f"--vrrp_pid={directory}/vrrp.pid"],
        pid_files=("keepalived.pid", "vrrp.pid"),
    )
