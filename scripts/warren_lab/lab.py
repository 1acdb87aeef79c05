"""The lab as a whole: a method for each command, and its parts for a test that drives them."""

import os
import secrets
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NoReturn, Optional, Sequence

from . import forward, processes
from .machine import Machine
from .network import Network
from .programs import AMQP_PORT, CERTIFICATE, KEY, MANAGEMENT_PORT, node_variables
from .shell import LabError, run, wait_until
from .state import Settings, State
from .topology import BALANCERS, HOSTS, LOOPBACK, NODES, VIP, Host, Role


class Lab:
    def __init__(self) -> None:
        self._state = State()
        self.network = Network(self._state.name)
        self._machines: dict[Host, Machine] = {}

    def up(self, balance: str, partition_handling: str, bin_dir: Path) -> None:
        """Returns once the VIP serves. A failure leaves nothing behind."""
        if self.network.exists():
            raise LabError("the lab is already up; `down` removes it")
        etcd_program = shutil.which("etcd")
        if etcd_program is None:
            raise LabError("etcd is missing; `scripts/setup lab` provides it")
        self.network.add_switch()  # of two concurrent commands, one fails here
        try:
            self.network.add_bridge()
            settings = Settings(balance, partition_handling, secrets.token_hex(16),
                                secrets.token_hex(16), *forward.two_free_ports(), str(bin_dir),
                                os.path.abspath(etcd_program))
            self._state.create(settings)
            self._make_certificate()
            for ports in ((settings.local_amqp_port, AMQP_PORT),
                          (settings.local_management_port, MANAGEMENT_PORT)):
                forward.start(self._state.name, self.network, self._state.directory, *ports)
            # A balancer that finds its nodes ready has nothing to complain about.
            self._install_and_start(NODES)
            self._install_and_start([host for host in HOSTS if host not in NODES])
            self._settle()
        except BaseException:
            self.down()
            raise

    def down(self) -> None:
        """Works from any state, a half-built one included."""
        processes.kill(processes.label(self._state.name))
        self.network.remove_all()
        self._state.remove()

    def env(self) -> dict[str, str]:
        settings = self._settings()
        return {
            **self._vip_urls(),
            "LOCAL_AMQP_URL": settings.amqp_url(LOOPBACK, settings.local_amqp_port),
            "LOCAL_MANAGEMENT_URL": settings.management_url(LOOPBACK,
                                                            settings.local_management_port),
        }

    def status(self) -> str:
        lines = [f"VIP {VIP}, balance {self._settings().balance}, "
                 f"configuration and logs in {self._state.directory}"]
        for host in HOSTS:
            lines.append(f"{host.name:8}{host.address:16}{', '.join(self._describe(host))}")
        return "\n".join(lines)

    def execute(self, host: Host, command: list[str]) -> NoReturn:
        machine = self.machine(host)
        machine.require_on()
        env = {**os.environ, **self._vip_urls(), processes.LABEL_VARIABLE: machine.label("exec"),
               "PATH": f"{self._settings().bin_dir}:{os.environ['PATH']}",
               **(node_variables(host, machine.directory) if host.role is Role.NODE else {})}
        command = self.network.enter(host.name) + command
        os.execvpe(command[0], command, env)

    def kill(self, host: Host, program_name: Optional[str]) -> None:
        machine = self.machine(host)
        machine.require_on()
        if program_name is None:
            machine.power_off()
        else:
            machine.kill(program_name)

    def start(self, host: Host) -> None:
        self.machine(host).start()
        self._settle()

    def cut(self, host: Host) -> None:
        self.machine(host).require_on()
        self.network.cut(host)

    def heal(self) -> None:
        for host in HOSTS:
            if self.machine(host).is_on():
                self.network.join(host)
        self._settle()

    def balance(self, algorithm: str) -> None:
        self._state.save(replace(self._settings(), balance=algorithm))
        for machine in map(self.machine, BALANCERS):
            machine.install()
            if machine.is_running(machine.programs[0]):
                machine.reload_haproxy()
        self._settle()

    def machine(self, host: Host) -> Machine:
        if host not in self._machines:
            self._machines[host] = Machine(host, self._state, self._settings(), self.network)
        return self._machines[host]

    def is_settled(self, nodes: Sequence[Machine], balancers: Sequence[Machine]) -> bool:
        """True if one of these balancers has the VIP, and all of them use these nodes."""
        holders = [m for m in balancers if self.network.holds_vip(m.host)]
        return len(holders) == min(1, len(balancers)) and all(
            states.get(node.host.name) == "UP"
            for states in map(Machine.node_states, balancers) for node in nodes)

    def _make_certificate(self) -> None:
        names = ",".join(f"IP:{address}" for address in (VIP, *(node.address for node in NODES)))
        directory = self._state.directory
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-noenc", "-days", "365", "-subj", "/CN=lab", "-addext", f"subjectAltName={names}",
            "-keyout", f"{directory}/{KEY}", "-out", f"{directory}/{CERTIFICATE}")

    def _settings(self) -> Settings:
        if not self.network.exists():
            raise LabError("the lab is not up; `up` starts it")
        return self._state.load()

    def _vip_urls(self) -> dict[str, str]:
        settings = self._settings()
        return {"AMQP_URL": settings.amqp_url(VIP, AMQP_PORT),
                "MANAGEMENT_URL": settings.management_url(VIP, MANAGEMENT_PORT)}

    def _install_and_start(self, hosts: Sequence[Host]) -> None:
        machines = [self.machine(host) for host in hosts]
        for machine in machines:
            machine.install()
            machine.start()
        for machine in machines:
            machine.wait_until_ready()

    def _settle(self) -> None:
        """Waits until the hosts that are intact are settled."""
        nodes, balancers = self._intact(NODES), self._intact(BALANCERS)
        if len(nodes) <= len(NODES) // 2:
            nodes = []  # a minority cannot serve
        for machine in nodes + balancers:
            machine.wait_until_ready()

        wait_until(lambda: self.is_settled(nodes, balancers),
                   lambda: f"the VIP does not serve:\n{self.status()}")

    def _intact(self, hosts: Sequence[Host]) -> list[Machine]:
        return [machine for machine in map(self.machine, hosts) if machine.is_intact()]

    def _describe(self, host: Host) -> list[str]:
        machine = self.machine(host)
        if not machine.is_on():
            return ["off"]
        facts = ["on" if self.network.is_joined(host) else "cut off"]
        facts += [f"{program.name} {'running' if machine.is_running(program) else 'dead'}"
                  for program in machine.programs]
        if host.role is Role.NODE and (verdict := machine.agent_verdict()):
            facts.append(f"agent says {verdict}")
        if host.role is Role.BALANCER:
            facts += [f"sees {node} {state}" for node, state in machine.node_states().items()]
            if self.network.holds_vip(host):
                facts.append("holds the VIP")
        return facts
