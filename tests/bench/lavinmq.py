"""Runs LavinMQ, the fastest peer, like the brokers of the system tests."""

import shutil
import subprocess
from typing import Optional

from support.brokers import LOOPBACK, Broker, BrokerError

CONTROL_SOCKET = "control.sock"  # relative, because the path of a socket is limited to 107 bytes


class LavinMQ(Broker):
    """lavinmq from PATH, with default settings but for tcp_nodelay, serving AMQP and HTTP."""

    name = "lavinmq"
    ready_marker = "Finished startup"

    @staticmethod
    def find() -> Optional[str]:
        return shutil.which("lavinmq")

    def write_config(self) -> None:
        closed = {"bind": LOOPBACK, "port": -1, "tls_port": -1}
        _, _, tls_port = str(self.config.get("listeners.ssl.default", -1)).rpartition(":")
        identity = {f"tls_{ours}": self.config[f"ssl_options.{theirs}"]
                    for ours, theirs in (("cert", "certfile"), ("key", "keyfile"))
                    if f"ssl_options.{theirs}" in self.config}
        sections: dict[str, dict[str, object]] = {
            "main": {
                "data_dir": self.data_dir,
                "tcp_nodelay": "true",
                "control_unix_path": CONTROL_SOCKET,
                "metrics_http_port": -1,
                **identity,
            },
            "amqp": {**closed, "port": self.port, "tls_port": tls_port},
            "mgmt": {**closed, "port": self.management_port},
            "mqtt": closed,
            # It binds this port even with clustering off.
            "clustering": {"bind": LOOPBACK, "port": 0},
        }
        with self.config_file.open("w") as file:
            for section, settings in sections.items():
                print(f"[{section}]", file=file)
                for key, value in settings.items():
                    print(key, "=", value, file=file)

    def _own_variables(self) -> dict[str, str]:
        return {"LAVINMQCTL_CONTROL_UNIX_PATH": str(self.directory / CONTROL_SOCKET)}

    def _spawn(self) -> "subprocess.Popen[bytes]":
        program = self.find()
        if program is None:
            raise BrokerError("lavinmq is not on PATH")
        return self._run([program, "-c", str(self.config_file)])
