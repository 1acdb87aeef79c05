"""Runs warren or RabbitMQ as a child process, on loopback and in a scratch directory.

    with Warren(directory, {"heartbeat": 5}) as broker:
        run_clients(broker.url)

Leaving the block stops the broker, and raises BrokerError if it misbehaved on the way.
"""

import contextlib
import itertools
import os
import random
import re
import shutil
import signal
import socket
import subprocess
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Iterator, Mapping, Optional, TypeVar
from urllib.parse import quote, unquote, urlsplit

from .waiting import wait_until

REPOSITORY = Path(__file__).resolve().parents[2]
LOOPBACK = "127.0.0.1"
WELL_KNOWN_PORTS = (15671, 15672, 15692, 25672)
START_TIMEOUT_S = 120.0
STOP_TIMEOUT_S = 60.0
SANITIZER_REPORT = re.compile(r"(Address|Leak|Thread|UndefinedBehavior)Sanitizer|runtime error:")

# Settings by their rabbitmq.conf key. None leaves out a setting that is otherwise written.
Config = Mapping[str, object]
AnyBroker = TypeVar("AnyBroker", bound="Broker")


class BrokerError(AssertionError):
    """The broker did not start, crashed, or did not stop cleanly."""


@dataclass(frozen=True)
class Endpoint:
    """Where a client connects, and as whom."""

    host: str
    port: int
    user: str = "guest"
    password: str = "guest"
    vhost: str = "/"

    @classmethod
    def from_url(cls, url: str) -> "Endpoint":
        parts = urlsplit(url)
        return cls(
            parts.hostname or LOOPBACK,
            parts.port or 5672,
            unquote(parts.username or "guest"),
            unquote(parts.password or "guest"),
            unquote(parts.path[1:]) or "/",
        )

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        user, password, vhost = (quote(s, safe="") for s in (self.user, self.password, self.vhost))
        return f"amqp://{user}:{password}@{host}:{self.port}/{vhost}"


def _own_ports() -> Iterator[int]:
    """Goes round ports that no parallel pytest worker uses, from a random start."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = range(15000 + worker, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
    return itertools.islice(itertools.cycle(ports), random.SystemRandom().randrange(len(ports)),
                            None)


_PORTS = _own_ports()


def free_port() -> int:
    """An unused port below the ephemeral range, so that no client takes it during a restart."""
    while True:
        port = next(_PORTS)
        if port in WELL_KNOWN_PORTS:
            continue
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port


class Broker(ABC):
    """One broker. Its port, data and log outlive restarts; `config` is read at each start."""

    name: str
    ready_marker: str
    ignored_settings: tuple[str, ...] = ()

    def __init__(
        self,
        directory: Path,
        config: Optional[Config] = None,
        env: Optional[Mapping[str, str]] = None,
        descriptor_limit: Optional[int] = None,
    ) -> None:
        self.directory = Path(directory).resolve()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.data_dir = self.directory / "data"
        self.config_file = self.directory / f"{self.name}.conf"
        self.log_file = self.directory / f"{self.name}.log"
        self.log_file.touch()
        self.port = free_port()
        self.management_port = free_port()
        self.config = {**self._usual_config(), **(config or {})}
        self.env = dict(env or {})
        self.descriptor_limit = descriptor_limit
        self._process: Optional["subprocess.Popen[bytes]"] = None
        self._log_start = 0

    def __enter__(self: AnyBroker) -> AnyBroker:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(
            LOOPBACK,
            self.port,
            str(self.config.get("default_user", "guest")),
            str(self.config.get("default_pass", "guest")),
            str(self.config.get("default_vhost", "/")),
        )

    @property
    def url(self) -> str:
        return self.endpoint.url

    @property
    def management_url(self) -> str:
        return f"http://{LOOPBACK}:{self.management_port}"

    @property
    def environment(self) -> dict[str, str]:
        """The variables that it runs with, and with which its control program reaches it."""
        return {**self._own_variables(), **self.env}

    @property
    def pid(self) -> int:
        return self._started().pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Returns once the broker accepts connections."""
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        """Starts the process, and does not wait for it."""
        assert self._process is None, "the broker is already started"
        self.write_config()
        self._log_start = self.log_file.stat().st_size
        self._process = self._spawn()

    def wait_until_ready(self) -> None:
        if not self._becomes_ready():
            status = self._reap()
            raise self._error(f"exited with status {status} while starting")

    def start_expecting_failure(self) -> int:
        """Returns the exit status of a broker that should refuse to start."""
        self.launch()
        if self._becomes_ready():
            self.kill()
            raise self._error("started, but should have refused to")
        status = self._reap()
        self._check_log()
        return status

    def stop(self) -> None:
        """Sends SIGTERM and insists on a clean exit. Does nothing to a stopped broker."""
        if self._process is None:
            return
        try:
            self.check()
            self._process.terminate()
            self._process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise self._error("ignored SIGTERM") from None
        finally:
            status = self._reap()
        self._check_log()
        if status != 0:
            raise self._error(f"exited with status {status} on SIGTERM")

    def kill(self) -> None:
        """Sends SIGKILL."""
        status = self._reap()
        self._check_log()
        if status != -signal.SIGKILL:
            raise self._error(f"had already exited with status {status}")

    def wait_for_exit(self) -> int:
        """Returns the exit status of a broker that something else has told to stop."""
        self._started().wait(STOP_TIMEOUT_S)
        status = self._reap()
        self._check_log()
        return status

    def freeze(self) -> None:
        self._started().send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._started().send_signal(signal.SIGCONT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def check(self) -> None:
        """Raises if the broker has exited unasked or a sanitizer has reported."""
        if self._process is not None and self._process.poll() is not None:
            raise self._error(f"exited unexpectedly with status {self._process.returncode}")
        self._check_log()

    def check_or_kill(self) -> None:
        """Like `check`, but a broker that fails it can be started again."""
        try:
            self.check()
        except BrokerError:
            with contextlib.suppress(BrokerError):
                self.kill()
            raise

    def log(self) -> str:
        """What the broker has printed since its latest start."""
        with self.log_file.open("rb") as file:
            file.seek(self._log_start)
            return file.read().decode(errors="replace")

    def log_tail(self, lines: int) -> str:
        return "\n".join([f"the end of {self.log_file}:", *self.log().splitlines()[-lines:]])

    def wait_for_log(self, text: str) -> None:
        wait_until(lambda: text in self.log(), f"{text!r} in {self.log_file}")

    def anonymous_rss_bytes(self) -> int:
        """Resident memory that no file backs, which the kernel therefore cannot drop."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) * 1024

    def disk_use_bytes(self) -> int:
        """Space allocated to the files of the data directory."""
        total = 0
        for folder, _, names in os.walk(self.data_dir):
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    total += os.lstat(os.path.join(folder, name)).st_blocks * 512
        return total

    @abstractmethod
    def _spawn(self) -> "subprocess.Popen[bytes]":
        """Starts the server process, whose config file is already written."""

    def _usual_config(self) -> dict[str, object]:
        return {
            "listeners.tcp.default": f"{LOOPBACK}:{self.port}",
            "management.tcp.ip": LOOPBACK,
            "management.tcp.port": self.management_port,
        }

    def _own_variables(self) -> dict[str, str]:
        return {}

    def _run(self, command: list[str]) -> "subprocess.Popen[bytes]":
        if self.descriptor_limit is not None:
            command = ["prlimit", f"--nofile={self.descriptor_limit}", *command]
        with self.log_file.open("ab") as log:
            return subprocess.Popen(
                command,
                env={**os.environ, **self.environment},
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _becomes_ready(self) -> bool:
        """True once the broker is ready, false if it exits first."""
        try:
            wait_until(
                lambda: not self.running or self.ready_marker in self.log(),
                f"{self.name} to start; see {self.log_file}",
                START_TIMEOUT_S,
            )
        except BaseException:
            self._reap()
            raise
        return self.running

    def write_config(self) -> None:
        self.config_file.touch(0o600)
        with self.config_file.open("w") as file:
            for key, value in self.config.items():
                if value is not None and key not in self.ignored_settings:
                    print(key, "=", str(value).lower() if isinstance(value, bool) else value,
                          file=file)

    def _started(self) -> "subprocess.Popen[bytes]":
        assert self._process is not None, "the broker is not started"
        return self._process

    def _reap(self) -> int:
        """Kills the process if it still runs, and returns its exit status."""
        process = self._started()
        self._process = None
        process.kill()
        return process.wait()

    def _check_log(self) -> None:
        if SANITIZER_REPORT.search(self.log()):
            raise self._error("has a sanitizer report in its log")

    def _error(self, what: str) -> BrokerError:
        return BrokerError(f"{self.name} {what}; {self.log_tail(80)}")


class Warren(Broker):
    """warren-server from $WARREN_BIN_DIR, or else from the release build."""

    name = "warren"
    ready_marker = "is ready"

    @staticmethod
    def program(name: str = "warren-server") -> Path:
        default = REPOSITORY / "build" / "release" / "bin"
        return Path(os.environ.get("WARREN_BIN_DIR", default)).resolve() / name

    def _spawn(self) -> "subprocess.Popen[bytes]":
        program = self.program()
        if not program.exists():
            raise BrokerError(f"{program} is missing: build it, or set WARREN_BIN_DIR")
        return self._run([str(program)])

    def _own_variables(self) -> dict[str, str]:
        return {
            "WARREN_NODENAME": f"warren-{self.port}@localhost",
            "WARREN_CONFIG_FILE": str(self.config_file),
            "WARREN_DATA_DIR": str(self.data_dir),
            # Where it leaves a link for `warrenctl -n`, shared by the brokers of one test.
            "XDG_RUNTIME_DIR": str(self.directory.parent),
        }


class RabbitMQ(Broker):
    """rabbitmq-server from $RABBITMQ_HOME or PATH, with a private epmd."""

    name = "rabbitmq"
    ready_marker = "Server startup complete"
    # These only size warren's storage, so a test that sets them still makes sense here.
    ignored_settings = ("journal.file_size", "queue_memory_limit")
    plugins: tuple[str, ...] = ()
    _epmd: Optional["subprocess.Popen[bytes]"] = None

    @staticmethod
    def find() -> Optional[Path]:
        """The rabbitmq-server script, if there is one."""
        home = os.environ.get("RABBITMQ_HOME")
        found = shutil.which("rabbitmq-server", path=f"{home}/bin:{home}/sbin" if home else None)
        return Path(found) if found else None

    @cached_property
    def _erlang_ports(self) -> tuple[int, int]:
        return free_port(), free_port()

    def _server(self) -> Path:
        server = self.find()
        if server is None:
            raise BrokerError("rabbitmq-server is missing: put it on PATH, or set RABBITMQ_HOME")
        return server

    def _spawn(self) -> "subprocess.Popen[bytes]":
        (self.directory / "enabled_plugins").write_text(f"[{','.join(self.plugins)}].\n")
        self._start_epmd()
        return self._run([str(self._server())])

    def _start_epmd(self) -> None:
        """Left alone, Erlang would start a port mapper that outlives the broker."""
        self._epmd = self._run(["epmd"])

    def _usual_config(self) -> dict[str, object]:
        """It refuses the keys of a plugin that is not enabled."""
        return {key: value for key, value in super()._usual_config().items()
                if "rabbitmq_management" in self.plugins or not key.startswith("management.")}

    def _own_variables(self) -> dict[str, str]:
        epmd_port, distribution_port = self._erlang_ports
        return {
            "PATH": f"{self._server().parent}:{os.environ['PATH']}",
            "HOME": str(self.directory),
            # Makes the script exec the VM, so that signals and /proc reach the broker itself.
            "RUNNING_UNDER_SYSTEMD": "true",
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(epmd_port),
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "ERL_CRASH_DUMP_SECONDS": "0",
            "RABBITMQ_NODENAME": f"rabbit-{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(distribution_port),
            "RABBITMQ_CONFIG_FILE": str(self.config_file),
            "RABBITMQ_CONF_ENV_FILE": str(self.directory / "rabbitmq-env.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.directory / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.directory / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.data_dir),
            "RABBITMQ_LOG_BASE": str(self.directory),
            "RABBITMQ_LOGS": "-",
        }

    def _reap(self) -> int:
        status = super()._reap()
        if self._epmd is not None:
            self._epmd.kill()
            self._epmd.wait()
        return status


class RabbitMQLikeWarren(RabbitMQ):
    """With plugins for what warren has built in, and as prompt timers."""

    plugins = (
        "rabbitmq_auth_mechanism_ssl", "rabbitmq_consistent_hash_exchange", "rabbitmq_sharding",
        "rabbitmq_event_exchange", "rabbitmq_management", "rabbitmq_prometheus",
    )

    @cached_property
    def prometheus_port(self) -> int:
        return free_port()

    def _usual_config(self) -> dict[str, object]:
        return {
            **super()._usual_config(),
            "prometheus.tcp.ip": LOOPBACK,
            "prometheus.tcp.port": self.prometheus_port,
            "collect_statistics_interval": 500,
        }

    def _own_variables(self) -> dict[str, str]:
        return {
            **super()._own_variables(),
            # Looks for consumer timeouts each second, not each minute. rabbitmq.conf has no key.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-rabbit channel_tick_interval 1000",
        }
