"""Runs a broker's command-line tools under RabbitMQ's names: warrenctl's links, or the real ones.

    ctl("add_vhost", "shop")                        # insists on success; returns the output
    ctl.rows("list_users")                          # without banner and header, split at tabs
    ctl.run("delete_user", "nobody").returncode
    ctl.named("rabbitmq-plugins")("list")
"""

import json
import os
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Mapping, Optional, Union

from .brokers import Broker, Warren

Word = Union[str, bytes, int, Path]


def tools_folder() -> Path:
    """Where the build puts the links with RabbitMQ's names."""
    return Warren.program().parent.parent / "rabbitmq-bin"


def tools_environment(broker: Broker) -> dict[str, str]:
    """Has the broker's own tools on its PATH."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("WARRENCTL_")}
    env.update(broker.environment, LC_ALL="C.UTF-8")
    if broker.name == "warren":
        env["PATH"] = f"{tools_folder()}:{Warren.program().parent}:{env['PATH']}"
    return env


@dataclass(frozen=True)
class Ctl:
    program: str = field(default_factory=lambda: str(Warren.program("warrenctl")))
    env: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, broker: Broker) -> "Ctl":
        return cls("rabbitmqctl", tools_environment(broker))

    @property
    def node(self) -> str:
        return self.env.get("WARREN_NODENAME") or self.env["RABBITMQ_NODENAME"]

    def named(self, program: str) -> "Ctl":
        return replace(self, program=program)

    def with_variables(self, **variables: Optional[str]) -> "Ctl":
        """None takes a variable away."""
        merged = [*self.env.items(), *variables.items()]
        return replace(self, env={key: value for key, value in dict(merged).items() if value})

    def command(self, *words: Word) -> list[bytes]:
        return [word if isinstance(word, bytes) else str(word).encode()
                for word in (self.program, *words)]

    def run(self, *words: Word, stdin: str = "") -> "subprocess.CompletedProcess[str]":
        done = subprocess.run(self.command(*words), env=self.env, input=stdin, capture_output=True,
                              encoding="utf-8", timeout=120)
        assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
        return done

    def __call__(self, *words: Word, stdin: str = "") -> str:
        done = self.run(*words, stdin=stdin)
        assert done.returncode == 0, f"{words!r} gave {done.returncode}: {done.stderr}"
        return done.stdout

    def fails(self, status: int, *words: Word, stdin: str = "") -> str:
        """Returns what it said about it."""
        done = self.run(*words, stdin=stdin)
        assert done.returncode == status, f"{words!r} gave {done.returncode}: {done.stderr}"
        return done.stderr

    def rows(self, *words: Word) -> list[list[str]]:
        return sorted(line.split("\t") for line in self("-s", *words).splitlines() if line)

    def json(self, *words: Word) -> Any:
        return json.loads(self(*words, "--formatter", "json"))
