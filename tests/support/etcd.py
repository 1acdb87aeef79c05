"""Runs etcd as child processes, on loopback and in a scratch directory.

    with Etcd(directory, size=3) as etcd:
        etcd.members[0].kill()
        etcd.keys()
"""

import base64
import http.client
import json
import os
import shutil
import signal
import ssl
import subprocess
from pathlib import Path
from typing import Any, Optional

from .brokers import LOOPBACK, REPOSITORY, START_TIMEOUT_S, BrokerError, free_port
from .certificates import Authority
from .waiting import wait_until

_CALL_TIMEOUT_S = 2.0


def program() -> str:
    """The machine's own etcd, or else the one that scripts/setup unpacks."""
    build = Path(os.environ.get("WARREN_BUILD_DIR", REPOSITORY / "build"))
    found = shutil.which("etcd") or shutil.which("etcd", path=build / "tools")
    if found is None:
        raise BrokerError("etcd is missing: run scripts/setup test")
    return found


class EtcdMember:
    """One process. Its ports and data outlive restarts."""

    def __init__(self, etcd: "Etcd", name: str) -> None:
        self.name = name
        self.port = free_port()
        self.peer_url = f"http://{LOOPBACK}:{free_port()}"
        self.data_dir = etcd.directory / name
        self.log_file = etcd.directory / f"{name}.log"
        self._etcd = etcd
        self._process: Optional["subprocess.Popen[bytes]"] = None

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    @property
    def url(self) -> str:
        return f"{'https' if self._etcd.authority else 'http'}://{self.address}"

    @property
    def running(self) -> bool:
        return self._process is not None

    def launch(self) -> None:
        """Does not wait, since a member serves only once a majority runs."""
        assert self._process is None, f"{self.name} is already started"
        with self.log_file.open("ab") as log:
            self._process = subprocess.Popen(
                [program(), f"--name={self.name}", f"--data-dir={self.data_dir}",
                 f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}",
                 f"--listen-peer-urls={self.peer_url}",
                 f"--initial-advertise-peer-urls={self.peer_url}", *self._etcd.options],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def wait_until_serving(self) -> None:
        def serves() -> bool:
            if self._process is None or self._process.poll() is not None:
                raise BrokerError(f"{self.name} has exited: {self.log_file.read_text()[-2000:]}")
            try:
                return "header" in self.call("kv/range", key=_encode(b"\0"))
            except (OSError, http.client.HTTPException):
                return False

        wait_until(serves, f"{self.name} to serve; see {self.log_file}", START_TIMEOUT_S)

    def start(self) -> None:
        self.launch()
        self.wait_until_serving()

    def kill(self) -> None:
        """Sends SIGKILL. Does nothing to a stopped member."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def call(self, route: str, **request: Any) -> Any:
        """Posts to the JSON gateway, and returns its answer, which may be an error."""
        connection = (
            http.client.HTTPSConnection(self.address, timeout=_CALL_TIMEOUT_S,
                                        context=self._etcd.client_context)
            if self._etcd.authority
            else http.client.HTTPConnection(self.address, timeout=_CALL_TIMEOUT_S))
        try:
            connection.request("POST", f"/v3/{route}", json.dumps(request).encode())
            return json.load(connection.getresponse())
        finally:
            connection.close()

    def _signal(self, number: int) -> None:
        assert self._process is not None, f"{self.name} is not started"
        self._process.send_signal(number)


class Etcd:
    """With `tls`, it serves only clients that show `client_identity` or another of `authority`'s.

    Unless `syncs`, it leaves its writes in the page cache, where they survive all but a power cut.
    """

    def __init__(
        self, directory: Path, size: int = 1, tls: bool = False, syncs: bool = False
    ) -> None:
        self.directory = Path(directory).resolve()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.members = [EtcdMember(self, f"etcd{number}") for number in range(1, size + 1)]
        self.options = [
            "--initial-cluster=" + ",".join(f"{m.name}={m.peer_url}" for m in self.members),
            "--heartbeat-interval=50", "--election-timeout=500", "--pre-vote",
            "--logger=zap", "--log-level=warn",
            *([] if syncs else ["--unsafe-no-fsync"]),
        ]
        self.authority = Authority(self.directory) if tls else None
        self.client_context: Optional[ssl.SSLContext] = None
        if self.authority:
            server = self.authority.issue()
            self.client_identity = self.authority.issue("/CN=warren")
            self.client_context = self.authority.client_context(self.client_identity)
            self.options += [f"--cert-file={server.certfile}", f"--key-file={server.keyfile}",
                             f"--trusted-ca-file={self.authority.certfile}", "--client-cert-auth"]

    def __enter__(self) -> "Etcd":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()

    def start(self) -> None:
        """Starts the members that are stopped, and returns once all serve."""
        try:
            for member in self.members:
                if not member.running:
                    member.launch()
            for member in self.members:
                member.wait_until_serving()
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        for member in self.members:
            member.kill()

    def wipe(self) -> None:
        """Kills every member and removes its data."""
        self.kill()
        for member in self.members:
            shutil.rmtree(member.data_dir)

    def call(self, route: str, **request: Any) -> Any:
        """Asks the first member that runs."""
        return next(member for member in self.members if member.running).call(route, **request)

    def leader(self) -> EtcdMember:
        def leads(member: EtcdMember) -> bool:
            status = member.call("maintenance/status")
            return bool(status.get("leader") == status["header"]["member_id"])

        return wait_until(lambda: next((m for m in self.members if m.running and leads(m)), None),
                          "etcd to have a leader")

    def keys(self) -> dict[bytes, bytes]:
        """Every key, with its value."""
        reply = self.call("kv/range", key=_encode(b"\0"), range_end=_encode(b"\0"))
        return {base64.b64decode(each["key"]): base64.b64decode(each.get("value", ""))
                for each in reply.get("kvs", [])}


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()
