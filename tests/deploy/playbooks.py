"""An inventory that starts as one of the examples, and runs of the playbooks on it."""

import os
import re
import subprocess
from pathlib import Path

import yaml
from containers import USER

REPOSITORY = Path(__file__).resolve().parents[2]
ANSIBLE = REPOSITORY / "ansible"


class Outcome:
    def __init__(self, done):
        self.succeeded, self.output = done.returncode == 0, done.stdout
        recap = re.findall(r"^(\S+) +: ok=\d+ +changed=(\d+)", self.output, re.MULTILINE)
        self.changes = {host: int(count) for host, count in recap if count != "0"}


class Inventory:
    """Without hosts, it can only be checked."""

    def __init__(self, example, folder, packages, hosts=None):
        self.folder, self.hosts = folder, hosts
        file = ANSIBLE / "inventories" / example / "hosts.yml"
        self.document = yaml.safe_load(file.read_text())
        self.variables = self.document["all"].setdefault("vars", {})
        self.variables |= {"warren_package_dir": str(packages), "warren_timeout_s": 120}
        self.runs = 0

    def group(self, name):
        return self.document["all"]["children"].setdefault(name, {}).setdefault("hosts", {})

    def addresses(self):
        return {name: host["ansible_host"] for group in ("brokers", "balancers")
                for name, host in self.group(group).items() if host}

    def secret(self, name):
        return (self.folder / "secrets" / name).read_text().strip()

    def attempt(self, playbook, *options):
        """Fails the test if the output shows a secret."""
        (self.folder / "hosts.yml").write_text(yaml.safe_dump(self.document, sort_keys=False))
        command = ["ansible-playbook", "-i", self.folder / "hosts.yml", playbook, *options]
        environment = os.environ | {"ANSIBLE_HOME": str(self.folder / "home"), "LC_ALL": "C.UTF-8",
                                    "ANSIBLE_ROLES_PATH": str(ANSIBLE / "roles")}
        if self.hosts:
            command = self.hosts.on_controller(*command, "--user", USER, "-vvv", "--diff")
            environment |= {"ANSIBLE_SSH_COMMON_ARGS": " ".join(self.hosts.ssh_options),
                            "ANSIBLE_SSH_CONTROL_PATH_DIR": str(self.hosts.folder)}
        self.runs += 1
        log = self.folder / f"{self.runs}-{Path(playbook).name}.log"
        with open(log, "w") as output:
            done = subprocess.run(command, cwd=ANSIBLE, env=environment, stdin=subprocess.DEVNULL,
                                  stdout=output, stderr=output)
        done.stdout = log.read_text()
        assert not [file.name for file, text in self._secrets() if text in done.stdout]
        return Outcome(done)

    def run(self, playbook, *options):
        outcome = self.attempt(playbook, *options)
        assert outcome.succeeded, "\n".join(
            re.findall(r"^(?:fatal|failed|ERROR)(?:.*\n){1,40}", outcome.output, re.MULTILINE))
        return outcome

    def _secrets(self):
        for file in (self.folder / "secrets").rglob("*"):
            if file.is_file() and file.suffix != ".pem":
                yield file, max(file.read_text().splitlines(), key=len)
