"""The image under QEMU's emulation, or its root as containers. Neither has a route out."""

import contextlib
import hmac
import json
import os
import re
import socket
import subprocess
import time

import pika
from containers import USER, Hosts, run

# QEMU's DHCP server hands out this address.
ADDRESS = "10.0.2.15"
LIFETIME_S = 3000
# This leaves a host idle.
BAD_DATA = {"peers": [ADDRESS], "secret": "hunter2"}


def static_network(device, address):
    return json.dumps({"version": 2, "ethernets": {device: {"addresses": [f"{address}/24"]}}})


def user_data(**keys):
    return "#cloud-config\n" + "".join(f"{key}: {json.dumps(keys[key])}\n" for key in keys)


def admin_password(secret):
    return hmac.new(secret.encode(), b"admin-password", "sha256").hexdigest()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(attempt, errors, timeout_s=180):
    """An emulated host on a busy machine can miss a health check, and then drops its clients."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        with contextlib.suppress(*errors):
            return attempt()
        time.sleep(2)
    return attempt()


class Guest:
    """Forwards from loopback reach it."""

    address = ADDRESS

    def __init__(self, image, folder, endpoint=ADDRESS, **cloud_config):
        """Without cloud_config it has no seed. Its clients connect to the address `endpoint`."""
        self.folder = folder
        run("qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", image, folder / "disk", "8G")
        self._command = [
            "timeout", str(LIFETIME_S), "qemu-system-x86_64", "-accel", "tcg", "-m", "1536",
            # The guest's clock counts instructions, so that a busy machine causes no timeouts.
            "-icount", "shift=1",
            "-nodefaults", "-display", "none", "-serial", f"file:{folder}/console",
            "-device", "virtio-rng-pci",
            "-nic", self._plug_in(endpoint),
            "-drive", f"file={folder}/disk,format=qcow2,if=virtio"]
        self._seed = self._make_seed(cloud_config) if cloud_config else []

    def __enter__(self):
        self._start(self._seed)
        return self

    def __exit__(self, *exception):
        self._process.terminate()
        self._process.wait()

    def cut_power_and_start_without_seed(self):
        self.__exit__()
        self._start([])

    def console(self):
        return (self.folder / "console").read_text(errors="replace").replace("\r", "")

    def await_console(self, pattern):
        while not (found := re.search(pattern, self.console())):
            assert self._process.poll() is None, self.console()
            assert "warren is not set up" not in self.console() or "not set up" in pattern, (
                self.console())
            time.sleep(1)
        print(f"{time.monotonic() - self._started:.0f} s after power-on: {pattern!r}")
        return found

    def run(self, script, stdin=""):
        """Runs a shell script there, as root."""
        quoted = script.replace("'", "'\\''")
        return run("ssh", "-F/dev/null", f"-i{self.folder}/key", "-oIdentitiesOnly=yes",
                   "-oStrictHostKeyChecking=accept-new", "-oKexAlgorithms=curve25519-sha256",
                   f"-oUserKnownHostsFile={self.folder}/known_hosts", f"-p{self.ports[22]}",
                   "debian@127.0.0.1", f"sudo sh -ec '{quoted}'", input=stdin).strip()

    def connect(self, user, password, tls=None):
        return pika.BlockingConnection(pika.ConnectionParameters(
            "127.0.0.1", self.ports[5671 if tls else 5672], ssl_options=tls, stack_timeout=60,
            socket_timeout=30, credentials=pika.PlainCredentials(user, password)))

    def publish(self, body, *login):
        def attempt():
            with self.connect(*login) as connection:
                channel = connection.channel()
                channel.confirm_delivery()
                channel.queue_declare("kept", durable=True)
                channel.basic_publish("", "kept", body, pika.BasicProperties(delivery_mode=2))
        eventually(attempt, [pika.exceptions.AMQPError, OSError])

    def peek(self, *login):
        def attempt():
            with self.connect(*login) as connection:
                return connection.channel().basic_get("kept")[2]
        return eventually(attempt, [pika.exceptions.AMQPError, OSError])

    def _plug_in(self, endpoint):
        self.ports = {port: free_port() for port in (22, 5671, 5672)}
        return "user,model=virtio,restrict=on,ipv6=off" + "".join(
            f",hostfwd=tcp:127.0.0.1:{outer}-{ADDRESS if inner == 22 else endpoint}:{inner}"
            for inner, outer in self.ports.items())

    def _make_seed(self, cloud_config):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / "key")
        key = (self.folder / "key.pub").read_text().strip()
        files = {"meta-data": f"instance-id: test-{os.getpid()}\n",
                 "network-config": static_network("eth0", self.address),
                 "user-data": user_data(ssh_authorized_keys=[key], **cloud_config)}
        for name, text in files.items():
            (self.folder / name).write_text(text)
        run("genisoimage", "-V", "cidata", "-J", "-r", "-o", "seed.iso", *files, cwd=self.folder)
        return ["-drive", f"file={self.folder}/seed.iso,format=raw,if=virtio,readonly=on"]

    def _start(self, drives):
        (self.folder / "console").write_text("")
        self._started = time.monotonic()
        self._process = subprocess.Popen(self._command + drives, stdin=subprocess.DEVNULL,
                                         start_new_session=True)


class BridgedGuest(Guest):
    """An idle guest among containers, which they know as the host `name`."""

    def __init__(self, image, folder, hosts, name, address):
        self._hosts, self._name, self.address = hosts, name, address
        hosts.addresses[name] = address
        user = {"name": USER, "sudo": "ALL=(ALL) NOPASSWD: ALL",
                "ssh_authorized_keys": [(hosts.folder / "key.pub").read_text().strip()]}
        super().__init__(image, folder, warren=BAD_DATA, users=[user])
        self._command = hosts.on_controller(*self._command)

    def _plug_in(self, endpoint):
        run(*self._hosts.on_controller("ip", "-batch", "-"),
            input=f"tuntap add {self._name} mode tap\nlink set {self._name} master bridge0 up")
        return f"tap,model=virtio,ifname={self._name},script=no,downscript=no"


class SeededHosts(Hosts):
    """Containers of the image's root, which all have the same data."""

    def __init__(self, folder, root, data):
        (root.parent / "repository").mkdir()
        super().__init__(folder, root.parent)
        self._data = data

    def _plug_in(self, name):
        super()._plug_in(name)
        self._configure(name, "address flush dev ens3", "link set ens3 down")

    def _lay_out(self, name):
        super()._lay_out(name)
        seed = self.folder / name / "upper/var/lib/cloud/seed/nocloud"
        seed.mkdir(parents=True)
        (seed / "meta-data").write_text(f"instance-id: {name}\n")
        (seed / "network-config").write_text(static_network("ens3", self.addresses[name]))
        (seed / "user-data").write_text(user_data(warren=self._data, users=[], hostname=name))
