"""One host of a running lab: its power, its programs and what they report."""

import csv
import os
import re
import signal
import subprocess

from . import processes
from .network import Network
from .programs import Program, files_of, programs_of
from .shell import LabError, attempt, wait_until
from .state import Settings, State
from .templates import DEFAULTS, HAPROXY_SOCKET
from .topology import Host

LOG_TAIL_LINES = 10


class Machine:
    def __init__(self, host: Host, state: State, settings: Settings, network: Network) -> None:
        self.host = host
        self.directory = state.directory / host.name
        self.programs = programs_of(host, settings, self.directory)
        self._lab_name = state.name
        self._settings = settings
        self._network = network
        self.started: dict[str, "subprocess.Popen[bytes]"] = {}

    def label(self, *program_name: str) -> str:
        return processes.label(self._lab_name, self.host.name, *program_name)

    def install(self) -> None:
        self.directory.mkdir(exist_ok=True)
        for name, text in files_of(self.host, self._settings).items():
            (self.directory / name).write_text(text)

    def is_on(self) -> bool:
        return self._network.exists(self.host.name)

    def require_on(self) -> None:
        if not self.is_on():
            raise LabError(f"{self.host.name} is off; `start {self.host.name}` turns it on")

    def is_running(self, program: Program) -> bool:
        return bool(processes.find(self.label(program.name)))

    def is_intact(self) -> bool:
        """True if all its programs run, and the other hosts can reach it."""
        return self._network.is_joined(self.host) and all(map(self.is_running, self.programs))

    def start(self) -> None:
        """Turns it on, and starts each program that is not running once the one before is ready."""
        if not self.is_on():
            self.power_on()
        for position, program in enumerate(self.programs):
            if position > 0:
                self._wait_for(self.programs[position - 1])
            if not self.is_running(program):
                self.start_program(program)

    def start_program(self, program: Program) -> None:
        for name in program.pid_files:
            (self.directory / name).unlink(missing_ok=True)
        command = self._network.enter(self.host.name) + program.command
        self.started[program.name] = processes.spawn(
            self.label(program.name), command, program.env, self.directory / f"{program.name}.log")

    def wait_until_ready(self) -> None:
        for program in self.programs:
            self._wait_for(program)

    def check_alive(self) -> bool:
        """Raises if a program that this object has started has exited."""
        for name, process in self.started.items():
            if process.poll() is not None:
                raise LabError(f"{name} on {self.host.name} exited with status "
                               f"{process.returncode}{self._log_tail(name)}")
        return True

    def power_on(self) -> None:
        self._network.add_host(self.host)

    def power_off(self) -> None:
        # Cut off first, so that the FINs which the kernel sends for the dead reach nobody.
        self._network.cut(self.host)
        processes.kill(self.label())
        self._network.remove_host(self.host)

    def kill(self, program_name: str) -> None:
        names = [program.name for program in self.programs]
        if program_name not in names:
            raise LabError(f"{self.host.name} has no program '{program_name}'; "
                           f"it runs {', '.join(names) or 'none'}")
        processes.kill(self.label(program_name))
        if program_name == "keepalived":
            self._network.drop_vip(self.host)  # as deploy/keepalived's drop-in has systemd do

    def reload_haproxy(self) -> None:
        """Returns once a new worker serves. The old one keeps its connections."""
        def worker() -> list[str]:
            return re.findall(r"(?m)^Pid: (\d+)", self._ask_haproxy("show info"))

        old = worker()
        for pid in processes.find(self.label("haproxy")):
            if os.getsid(pid) == pid:  # the master
                os.kill(pid, signal.SIGUSR2)
        wait_until(lambda: worker() not in (old, []),
                   lambda: f"{self.host.name} does not reload haproxy{self._log_tail('haproxy')}")

    def node_states(self) -> dict[str, str]:
        """What its HAProxy, if any, thinks of each node: UP, DOWN and so on."""
        table = self._ask_haproxy("show stat amqp 4 -1")
        return {row["svname"]: row["status"] for row in csv.DictReader(table.splitlines())}

    def agent_verdict(self) -> str:
        """What its lbagent, if any, gives as the node's state and the reason."""
        line = attempt(*self._network.enter(self.host.name), "socat", "-T2", "-u",
                       f"TCP:{self.host.address}:{DEFAULTS['warren_agent_port']}", "-")
        words, _, reason = line.strip().partition(" #")
        return words and f"{'draining' if 'drain' in words else words.split()[0]}: {reason}"

    def _ask_haproxy(self, command: str) -> str:
        return attempt("socat", "-T2", "-", f"UNIX-CONNECT:{HAPROXY_SOCKET}", stdin=command + "\n",
                       cwd=self.directory)

    def _wait_for(self, program: Program) -> None:
        wait_until(lambda: self.check_alive() and self._is_ready(program),
                   lambda: f"{program.name} on {self.host.name} is not ready"
                           f"{self._log_tail(program.name)}")

    def _is_ready(self, program: Program) -> bool:
        return program.ready_url is None or self._http_status(program.ready_url) == "200"

    def _http_status(self, url: str) -> str:
        return attempt(*self._network.enter(self.host.name), "curl", "-q", "--silent",
                       "--noproxy", "*", "--max-time", "2", "--output", "/dev/null",
                       "--write-out", "%{http_code}", url)

    def _log_tail(self, program_name: str) -> str:
        lines = (self.directory / f"{program_name}.log").read_text(errors="replace").splitlines()
        return "; its log ends:\n" + "\n".join(lines[-LOG_TAIL_LINES:])
