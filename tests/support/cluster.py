"""Runs a cluster of warren nodes and its etcd as child processes, on loopback.

    with Cluster(directory, cuttable=True) as cluster:
        first, second, third = cluster.nodes
        first.kill()
        cluster.cut(second, third)

Leaving the block stops everything, and raises BrokerError if a node misbehaved on the way.
"""

import contextlib
import dataclasses
import functools
import itertools
import secrets
import shutil
import threading
from pathlib import Path
from typing import Iterable, Optional, Union

from .brokers import LOOPBACK, Config, Endpoint, Warren, free_port
from .etcd import Etcd
from .relay import OPEN_GATE, Address, Relay, Route

ETCD_KEY = "cluster_formation.etcd"


class Member(Warren):
    def __init__(self, parent: Path, number: int, cookie: str, config: Config) -> None:
        # A node also dials from this address, which tells a relay who is calling.
        self.dist_host = f"127.0.0.{10 + number}"
        self.dist_port = free_port()
        super().__init__(parent / f"node{number}", {
            "distribution.listener.interface": self.dist_host,
            "distribution.advertised.host": self.dist_host,
            **config,
        })
        self.node_name = f"node{number}@localhost"
        self.cookie = cookie

    def __repr__(self) -> str:
        return self.node_name

    def wipe(self) -> None:
        """Removes the data of a stopped node."""
        assert not self.running
        shutil.rmtree(self.data_dir)

    def _own_variables(self) -> dict[str, str]:
        return {
            **super()._own_variables(),
            "WARREN_NODENAME": self.node_name,
            "WARREN_DIST_PORT": str(self.dist_port),
            "WARREN_COOKIE": self.cookie,
        }


Party = Union[Member, Etcd]


class Cluster:
    """`config` is every node's. If `cuttable`, nodes reach each other and etcd through relays."""

    def __init__(
        self,
        directory: Path,
        size: int = 3,
        config: Optional[Config] = None,
        cuttable: bool = False,
        etcd_size: int = 1,
        etcd_tls: bool = False,
        etcd_syncs: bool = False,
    ) -> None:
        self.directory = Path(directory)
        self.etcd = Etcd(self.directory / "etcd", etcd_size, etcd_tls, etcd_syncs)
        self.cookie = secrets.token_hex(16)
        self.nodes: list[Member] = []
        self._config = config or {}
        self._cuttable = cuttable
        self._relays: list[Relay] = []
        self._gates: dict[frozenset[Party], threading.Event] = {}
        for _ in range(size):
            self.add_node()

    def __enter__(self) -> "Cluster":
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def add_node(self, config: Optional[Config] = None) -> Member:
        """One more node, not yet started."""
        node = Member(self.directory, len(self.nodes) + 1, self.cookie, self._config)
        parties: list[Party] = [self.etcd, *self.nodes]
        for other in parties:
            self._gates[frozenset((node, other))] = gate = threading.Event()
            gate.set()
        node.config.update(self._etcd_settings(node))
        if self._cuttable:
            node.config["distribution.advertised.host"] = LOOPBACK
            node.config["distribution.advertised.port"] = self._relay(
                functools.partial(self._route_to_node, node))
        node.config.update(config or {})
        self.nodes.append(node)
        return node

    def node(self, node_name: str) -> Member:
        return next(node for node in self.nodes if node.node_name == node_name)

    def others(self, *excluded: Member) -> list[Member]:
        return [node for node in self.nodes if node not in excluded]

    def start(self, nodes: Optional[Iterable[Member]] = None) -> None:
        """Starts etcd and these nodes, or all that are stopped; waits until ready and linked."""
        self.etcd.start()
        starting = [node for node in nodes or self.nodes if not node.running]
        for node in starting:
            node.launch()
        for node in starting:
            node.wait_until_ready()
        for node, other in itertools.permutations(self.nodes, 2):
            if node in starting and other.running:
                node.wait_for_log(f"linked to node {other.node_name}")

    def kill(self) -> None:
        """Sends SIGKILL to every node and to etcd, with no time for any to react."""
        running = [node for node in self.nodes if node.running]
        for node in running:
            node.freeze()
        self.etcd.kill()
        for node in running:
            node.kill()

    def cut(self, node: Member, *others: Party) -> None:
        """Silences the network between the node and these, or else everything, `etcd` included."""
        assert self._cuttable
        for other in others or (self.etcd, *self.others(node)):
            self._gates[frozenset((node, other))].clear()

    def heal(self) -> None:
        for gate in self._gates.values():
            gate.set()

    def check(self) -> None:
        with contextlib.ExitStack() as checks:
            for node in self.nodes:
                checks.callback(node.check_or_kill)

    def log_tails(self, lines: int) -> str:
        return "\n".join(node.log_tail(lines) for node in self.nodes)

    def close(self) -> None:
        self.heal()
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self.etcd.kill)
            for relay in self._relays:
                cleanup.callback(relay.close)
            for node in self.nodes:
                cleanup.callback(node.stop)
                if node.running:
                    node.thaw()

    def _etcd_settings(self, node: Member) -> dict[str, object]:
        settings: dict[str, object] = {}
        for number, member in enumerate(self.etcd.members, 1):
            port = member.port
            if self._cuttable:
                port = self._relay(functools.partial(self._route_to_etcd, node, port))
            settings[f"endpoints.{number}"] = f"{LOOPBACK}:{port}"
        if self.etcd.authority:
            settings["ssl_options.cacertfile"] = self.etcd.authority.certfile
            settings["ssl_options.certfile"] = self.etcd.client_identity.certfile
            settings["ssl_options.keyfile"] = self.etcd.client_identity.keyfile
        return {f"{ETCD_KEY}.{key}": value for key, value in settings.items()}

    def _relay(self, route: Route) -> int:
        self._relays.append(Relay(route))
        return self._relays[-1].port

    def _route_to_etcd(self, node: Member, port: int, _: str) -> tuple[Address, threading.Event]:
        return (LOOPBACK, port), self._gates[frozenset((node, self.etcd))]

    def _route_to_node(self, callee: Member, host: str) -> tuple[Address, threading.Event]:
        caller = next(node for node in self.nodes if node.dist_host == host)
        return (callee.dist_host, callee.dist_port), self._gates[frozenset((caller, callee))]


class Balancer:
    """Sends each new connection to the next node, as the VIP does."""

    def __init__(self, cluster: Cluster) -> None:
        self._nodes = itertools.cycle(cluster.nodes)
        self._relay = Relay(lambda _: ((LOOPBACK, next(self._nodes).port), OPEN_GATE))
        self.endpoint = dataclasses.replace(cluster.nodes[0].endpoint, port=self._relay.port)

    def close(self) -> None:
        self._relay.close()

    def bypass(self, endpoint: Endpoint) -> Endpoint:
        """Puts the next node in the relay's place, so that no buffer lies between."""
        if endpoint.port != self.endpoint.port:
            return endpoint
        return dataclasses.replace(endpoint, port=next(self._nodes).port)
