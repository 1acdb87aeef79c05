"""The faults. Each is a context manager that causes it on entry, and takes it away on exit."""

import contextlib
import itertools
import signal
import subprocess
import threading
from typing import NamedTuple

from support.api import Api
from support.waiting import wait_until
from warren_lab import processes
from warren_lab.programs import MANAGEMENT_PORT
from warren_lab.topology import BALANCERS, LOOPBACK, NODES

BROKER, AGENT = "warren-server", "warren-lbagent"
PROGRAMS = [BROKER] * 6 + ["etcd"] * 2 + [AGENT, "haproxy", "keepalived"]
SERVERS = NODES + BALANCERS
LINK = "link"
PORTS = {"node links": 25672, "etcd's clients": 2379, "etcd's peers": 2380}
STOP_TIMEOUT_S = 90


class Fault(NamedTuple):
    kind: str
    hosts: tuple
    detail: str
    claims: set  # (host, program or LINK), which no other fault may use meanwhile
    effect: contextlib.AbstractContextManager

    @property
    def is_outage_of_one(self):
        """Of one host or one of its programs, which the others must do without."""
        return len(self.hosts) == 1 and (self.kind in ("kill", "stop", "freeze", "power")
                                         or (self.kind, self.detail) == ("cut", ""))

    def __str__(self):
        return f"{self.kind} {'+'.join(host.name for host in self.hosts)} {self.detail}".strip()


class Faults:
    """Draws faults for a warren_lab.Lab. `driver` is the same lab, as lab_driver sees it."""

    def __init__(self, lab, driver, random):
        self._lab, self._driver, self._random = lab, driver, random
        self._endpoint = driver.endpoint()
        self._names = (f"cut{number}" for number in itertools.count())

    def draw(self, others):
        """One that can be added to the others."""
        kinds = {self._kill: 5, self._stop: 2, self._freeze: 3, self._stutter: 1, self._power: 3,
                 self._cut: 2, self._cut_pair: 2, self._cut_one_way: 3, self._cut_port: 2,
                 self._delay: 2, self._drain: 1}
        while True:
            fault = self._random.choices(list(kinds), kinds.values())[0]()
            if not any(fault.claims & other.claims for other in others):
                return fault

    def _pick(self, hosts):
        """Mostly one of them, and now and then several at the same instant."""
        count = 1 if self._random.random() < 0.85 else self._random.randint(2, len(hosts))
        return tuple(self._random.sample(hosts, count))

    def _of_program(self, kind, effect):
        name = self._random.choice(PROGRAMS)
        hosts = self._pick(BALANCERS if name in ("haproxy", "keepalived") else NODES)
        return Fault(kind, hosts, name, {(host, name) for host in hosts},
                     effect([self._lab.machine(host) for host in hosts], name))

    def _kill(self):
        return self._of_program("kill", killed)

    def _stop(self):
        return self._of_program("stop", stopped)

    def _freeze(self):
        return self._of_program("freeze", frozen)

    def _stutter(self):
        return self._of_program("delay", stuttering)

    def _power(self):
        hosts = self._pick(SERVERS)
        return Fault("power", hosts, "", set(itertools.product(hosts, [*PROGRAMS, LINK])),
                     powered_off([self._lab.machine(host) for host in hosts]))

    def _block(self, kind, hosts, detail, ways, match=""):
        network, name = self._lab.network, next(self._names)
        return Fault(kind, hosts, detail, set(),
                     between(lambda: network.block(name, ways, match),
                             lambda: network.unblock(name)))

    def _cut(self):
        host, network = self._random.choice(SERVERS), self._lab.network
        return Fault("cut", (host,), "", {(host, LINK)},
                     between(lambda: network.cut(host), lambda: network.join(host)))

    def _cut_pair(self):
        pair = tuple(self._random.sample(self._random.choice([NODES, SERVERS]), 2))
        return self._block("cut", pair, "from each other", [pair, pair[::-1]])

    def _cut_one_way(self):
        host = self._random.choice(NODES + SERVERS)
        others = [other for other in SERVERS if other != host]
        others = self._random.sample(others, self._random.randint(1, len(others)))
        direction, step = self._random.choice([("to", 1), ("from", -1)])
        return self._block("one-way cut", (host,),
                           f"{direction} {'+'.join(other.name for other in others)}",
                           [(host, other)[::step] for other in others])

    def _cut_port(self):
        host, what = self._random.choice(NODES), self._random.choice(["node links", *PORTS])
        ways = [way for way in itertools.permutations(NODES, 2) if host in way]
        return self._block("cut", (host,), f"on {what}", ways, f"tcp dport {PORTS[what]}")

    def _delay(self):
        host, network = self._random.choice(SERVERS), self._lab.network
        rate = self._random.choice([100, 500, 3000])
        return Fault("delay", (host,), f"behind {rate} kbit/s", {(host, LINK)},
                     between(lambda: network.throttle(host, rate),
                             lambda: network.unthrottle(host)))

    def _drain(self):
        host = self._random.choice(NODES)
        return Fault("drain", (host,), "", {(host, BROKER)}, self._drained(host))

    @contextlib.contextmanager
    def _drained(self, host):
        """A node that is still starting refuses, and stays as it is."""
        def order(what):
            with self._driver.on(host.name), contextlib.suppress(OSError), Api(
                f"http://{LOOPBACK}:{MANAGEMENT_PORT}", self._endpoint.user,
                self._endpoint.password
            ) as api:
                return api.status("POST", "node", what) < 300

        is_drained = order("drain")
        yield
        if is_drained:
            wait_until(lambda: order("revive"), f"{host.name} to revive", STOP_TIMEOUT_S)
        else:
            order("revive")


@contextlib.contextmanager
def between(cause, undo):
    cause()
    yield
    undo()


def send_signal(machines, name, number):
    for machine in machines:
        processes.send_signal(machine.label(name), number)


def restart(machine, name):
    machine.start_program(next(each for each in machine.programs if each.name == name))


def assert_ended(machine, name, process, *statuses):
    assert process.wait(STOP_TIMEOUT_S) in statuses, (
        f"{name} on {machine.host.name} exited with status {process.returncode}")


@contextlib.contextmanager
def killed(machines, name):
    send_signal(machines, name, signal.SIGSTOP)
    for machine in machines:
        machine.kill(name)
        assert_ended(machine, name, machine.started.pop(name), -signal.SIGKILL)
    yield
    for machine in machines:
        restart(machine, name)


@contextlib.contextmanager
def stopped(machines, name):
    stopping = [(machine, machine.started.pop(name)) for machine in machines]
    for _, process in stopping:
        process.terminate()
    yield
    for machine, process in stopping:
        if name in (BROKER, AGENT):
            # One that has only just started has no handler yet.
            assert_ended(machine, name, process, 0, -signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(1)
        machine.kill(name)  # etcd would wait for a majority, to hand over to
        process.wait()
        restart(machine, name)


def frozen(machines, name):
    return between(lambda: send_signal(machines, name, signal.SIGSTOP),
                   lambda: send_signal(machines, name, signal.SIGCONT))


@contextlib.contextmanager
def stuttering(machines, name):
    """Pauses of around the second after which a node counts as silent, and little time between."""
    is_over = threading.Event()

    def stutter():
        for pause_s in itertools.cycle([0.4, 1.1, 0.8, 1.5]):
            with frozen(machines, name):
                is_over.wait(pause_s)
            if is_over.wait(0.1):
                return

    thread = threading.Thread(target=stutter, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


@contextlib.contextmanager
def powered_off(machines):
    for machine in machines:
        machine.power_off()
        for name in list(machine.started):
            assert_ended(machine, name, machine.started.pop(name), -signal.SIGKILL)
    yield
    for machine in machines:
        machine.power_on()
        for program in machine.programs:
            machine.start_program(program)
