"""The lab's hosts and addresses. Another node or balancer is another row in HOSTS."""

from dataclasses import dataclass
from enum import Enum

from .shell import LabError

# Reserved for documentation, so an address used outside the lab by mistake is nobody's.
SUBNET = "198.51.100"
PREFIX = 24
VIP = f"{SUBNET}.100"
SWITCH_ADDRESS = f"{SUBNET}.1"
INTERFACE = "eth0"
LOOPBACK = "127.0.0.1"


class Role(Enum):
    NODE = "node"
    BALANCER = "balancer"
    CLIENT = "client"


@dataclass(frozen=True)
class Host:
    name: str
    role: Role
    number: int  # the last byte of its addresses
    weight: int = 100  # a node's capacity, for the weighted algorithms

    @property
    def address(self) -> str:
        return f"{SUBNET}.{self.number}"

    @property
    def mac(self) -> str:
        """Fixed, so that its neighbours' ARP entries stay right across a power cut."""
        return f"02:00:00:00:00:{self.number:02x}"


HOSTS = (
    Host("node1", Role.NODE, 21, weight=50),
    Host("node2", Role.NODE, 22),
    Host("node3", Role.NODE, 23, weight=200),
    Host("lb1", Role.BALANCER, 11),
    Host("lb2", Role.BALANCER, 12),
    Host("client", Role.CLIENT, 50),
)
NODES = tuple(host for host in HOSTS if host.role is Role.NODE)
BALANCERS = tuple(host for host in HOSTS if host.role is Role.BALANCER)


def find_host(name: str) -> Host:
    for host in HOSTS:
        if host.name == name:
            return host
    raise LabError(f"unknown host '{name}'; the hosts are {', '.join(h.name for h in HOSTS)}")
