"""A namespace for each host, and one for the switch that joins them.

Nothing is added to the machine's own namespace, so the lab has no route out.
"""

from pathlib import Path
from typing import Iterable

from .shell import attempt, run
from .topology import INTERFACE, PREFIX, SWITCH_ADDRESS, VIP, Host

NAMESPACES = Path("/run/netns")
SWITCH = "switch"
BRIDGE = "bridge0"


class Network:
    def __init__(self, lab_name: str) -> None:
        self._prefix = f"warren.{lab_name}."

    def enter(self, host_name: str) -> list[str]:
        """What to put before a command so that it runs on that host, or on the switch."""
        return ["ip", "netns", "exec", self._prefix + host_name]

    def exists(self, host_name: str = SWITCH) -> bool:
        return (NAMESPACES / (self._prefix + host_name)).exists()

    def add_switch(self) -> None:
        run("ip", "netns", "add", self._prefix + SWITCH)

    def add_bridge(self) -> None:
        # A bridge without a fixed address borrows one from a port, and changes it with the ports.
        self._configure(SWITCH,
                        f"link add {BRIDGE} address 02:00:00:00:00:01 up type bridge",
                        f"address add {SWITCH_ADDRESS}/{PREFIX} dev {BRIDGE}")
        self._tune(SWITCH, "net.bridge.bridge-nf-call-iptables=0")  # a switch has no firewall

    def add_host(self, host: Host) -> None:
        namespace = self._prefix + host.name
        run("ip", "netns", "add", namespace)
        self._configure(SWITCH, f"link add {host.name} master {BRIDGE} up type veth "
                                f"peer name {INTERFACE} address {host.mac} netns {namespace}")
        self._configure(host.name,
                        "link set lo up",
                        f"address add {host.address}/{PREFIX} dev {INTERFACE}",
                        f"link set {INTERFACE} up")
        # A host may inherit BBR, whose pacing doubles HAProxy's work. Debian's default has none.
        self._tune(host.name, "net.ipv4.tcp_congestion_control=reno")

    def remove_host(self, host: Host) -> None:
        self._configure(SWITCH, f"link delete {host.name}")
        run("ip", "netns", "delete", self._prefix + host.name)

    def remove_all(self) -> None:
        for namespace in NAMESPACES.glob(self._prefix + "*"):
            run("ip", "netns", "delete", namespace.name)

    def cut(self, host: Host) -> None:
        """Its link stays up, so neither the host nor its peers are told."""
        self._configure(SWITCH, f"link set {host.name} nomaster")

    def join(self, host: Host) -> None:
        self._configure(SWITCH, f"link set {host.name} master {BRIDGE}")

    def block(self, name: str, ways: Iterable[tuple[Host, Host]], match: str = "") -> None:
        """Silently drops what goes from one host to another, if it fits an nftables match."""
        rules = "".join(f"iifname {sender.name} oifname {receiver.name} {match} drop;"
                        for sender, receiver in ways)
        run(*self.enter(SWITCH), "nft", f"table bridge {name} {{ chain cuts {{ "
            f"type filter hook forward priority 0; {rules} }}; }}")

    def unblock(self, name: str) -> None:
        run(*self.enter(SWITCH), "nft", f"delete table bridge {name}")

    def throttle(self, host: Host, kbit_per_s: int) -> None:
        """What is sent to the host queues up for as long as 2 s. Not every kernel has netem."""
        run(*self.enter(SWITCH), "tc", "qdisc", "add", "dev", host.name, "root", "tbf",
            "rate", f"{kbit_per_s}kbit", "burst", "4kb", "latency", "2s")

    def unthrottle(self, host: Host) -> None:
        run(*self.enter(SWITCH), "tc", "qdisc", "delete", "dev", host.name, "root")

    def is_joined(self, host: Host) -> bool:
        return f"master {BRIDGE}" in self._show(SWITCH, "link", "show", host.name)

    def holds_vip(self, host: Host) -> bool:
        return bool(self._show(host.name, "address", "show", "to", VIP))

    def drop_vip(self, host: Host) -> None:
        self._configure(host.name, f"address flush dev {INTERFACE} to {VIP}")

    def _configure(self, host_name: str, *commands: str) -> None:
        run("ip", "-netns", self._prefix + host_name, "-batch", "-", stdin="\n".join(commands))

    def _tune(self, host_name: str, setting: str) -> None:
        """Only for speed, so a kernel that lacks the setting is no failure."""
        attempt(*self.enter(host_name), "sysctl", setting)

    def _show(self, host_name: str, *command: str) -> str:
        return attempt("ip", "-netns", self._prefix + host_name, *command)
