"""What a lab remembers between commands, in a directory that only root can read."""

import json
import os
import re
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from .shell import LabError

DEFAULT_NAME = "lab"
DEFAULT_PARENT = "/var/lib/warren-lab"
USER = "lab"


@dataclass(frozen=True)
class Settings:
    balance: str
    partition_handling: str
    password: str
    cookie: str
    local_amqp_port: int
    local_management_port: int
    bin_dir: str
    etcd_program: str

    def amqp_url(self, address: str, port: int) -> str:
        return f"amqp://{USER}:{self.password}@{address}:{port}/%2F"

    def management_url(self, address: str, port: int) -> str:
        return f"http://{USER}:{self.password}@{address}:{port}"


class State:
    """The lab that WARREN_LAB_NAME and WARREN_LAB_DIR select."""

    def __init__(self) -> None:
        self.name = os.environ.get("WARREN_LAB_NAME") or DEFAULT_NAME
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", self.name):
            raise LabError("WARREN_LAB_NAME must be 1 to 40 letters, digits, '-' or '_'")
        parent = Path(os.environ.get("WARREN_LAB_DIR") or DEFAULT_PARENT).resolve()
        self.directory = parent / self.name
        self._file = self.directory / "warren-lab.json"

    def create(self, settings: Settings) -> None:
        self.remove()  # a reboot ends a lab but leaves its directory
        try:
            self.directory.mkdir(mode=0o700, parents=True)
        except FileExistsError:
            raise LabError(f"{self.directory} exists and is not a lab's directory") from None
        self.save(settings)

    def save(self, settings: Settings) -> None:
        self._file.write_text(json.dumps(asdict(settings)))

    def load(self) -> Settings:
        if not self._file.exists():
            raise LabError(f"{self._file} is missing; set WARREN_LAB_DIR as it was for `up`")
        return Settings(**json.loads(self._file.read_text()))

    def remove(self) -> None:
        """Leaves alone a directory that create() did not make."""
        if self._file.exists():
            shutil.rmtree(self.directory)
