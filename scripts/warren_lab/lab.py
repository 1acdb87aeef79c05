"""The lab as a whole: one method for each command."""

import os
import secrets
from pathlib import Path
from typing import NoReturn, Optional

from . import forward, processes
from .machine import Machine
from .network import Network
from .programs import AMQP_PORT
from .shell import LabError, wait_until
from .state import Settings, State
from .topology import BALANCERS, HOSTS, LOOPBACK, NODES, VIP, Host, Role


class Lab:
    def __init__(self) -> None:
        self._state = State()
        self._network = Network(self._state.name)

    def up(self, balance: str, bin_dir: Path) -> None:
        """Returns once the VIP serves. A failure leaves nothing behind."""
        if self._network.exists():
            raise LabError("the lab is already up; `down` removes it")
        self._network.add_switch()  # of two concurrent commands, one fails here
        try:
            self._network.add_bridge()
            port = forward.free_port()
            self._state.create(Settings(balance, secrets.token_hex(16), port, str(bin_dir)))
            forward.start(self._state.name, self._network, self._state.directory, port, AMQP_PORT)
            for machine in map(self._machine, HOSTS):
                machine.install()
                machine.start()
            self._settle()
        except BaseException:
            self.down()
            raise

    def down(self) -> None:
        """Works from any state, a half-built one included."""
        processes.kill(processes.label(self._state.name))
        self._network.remove_all()
        self._state.remove()

    def env(self) -> dict[str, str]:
        settings = self._settings()
        return {"AMQP_URL": settings.url(VIP, AMQP_PORT),
                "LOCAL_AMQP_URL": settings.url(LOOPBACK, settings.forward_port)}

    def status(self) -> str:
        lines = [f"VIP {VIP}, balance {self._settings().balance}, "
                 f"configuration and logs in {self._state.directory}"]
        for host in HOSTS:
            lines.append(f"{host.name:8}{host.address:16}{', '.join(self._describe(host))}")
        return "\n".join(lines)

    def execute(self, host: Host, command: list[str]) -> NoReturn:
        machine = self._machine(host)
        machine.require_on()
        env = {**os.environ, "AMQP_URL": self.env()["AMQP_URL"],
               processes.LABEL_VARIABLE: machine.label("exec")}
        command = self._network.enter(host.name) + command
        os.execvpe(command[0], command, env)

    def kill(self, host: Host, program_name: Optional[str]) -> None:
        machine = self._machine(host)
        machine.require_on()
        if program_name is None:
            machine.power_off()
        else:
            machine.kill(program_name)

    def start(self, host: Host) -> None:
        self._machine(host).start()
        self._settle()

    def cut(self, host: Host) -> None:
        self._machine(host).require_on()
        self._network.cut(host)

    def heal(self) -> None:
        for host in HOSTS:
            if self._machine(host).is_on():
                self._network.join(host)
        self._settle()

    def _settings(self) -> Settings:
        if not self._network.exists():
            raise LabError("the lab is not up; `up` starts it")
        return self._state.load()

    def _machine(self, host: Host) -> Machine:
        return Machine(host, self._state, self._settings(), self._network)

    def _settle(self) -> None:
        wait_until(self._is_settled, lambda: f"the VIP does not serve:\n{self.status()}")

    def _is_settled(self) -> bool:
        """True when one working balancer has the VIP, and all of them use every working node."""
        nodes = [node for node in NODES if self._machine(node).is_serving()]
        balancers = [m for m in map(self._machine, BALANCERS) if m.is_serving()]
        holders = [m for m in balancers if self._network.holds_vip(m.host)]
        return len(holders) == min(1, len(balancers)) and all(
            balancer.node_states().get(node.name) == "UP"
            for balancer in balancers for node in nodes)

    def _describe(self, host: Host) -> list[str]:
        machine = self._machine(host)
        if not machine.is_on():
            return ["off"]
        facts = ["on" if self._network.is_joined(host) else "cut off"]
        facts += [f"{program.name} {'running' if machine.is_running(program) else 'dead'}"
                  for program in machine.programs]
        if host.role is Role.BALANCER:
            facts += [f"sees {node} {state}" for node, state in machine.node_states().items()]
            if self._network.holds_vip(host):
                facts.append("holds the VIP")
        return facts
