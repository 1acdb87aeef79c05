"""Bare Debian hosts for Ansible: systemd containers, each in a network namespace, with SSH.

Their bridge is in a namespace too, where the controller and the clients run. Nothing has a route
out, so apt reads from a folder of downloaded packages.
"""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from support.waiting import wait_until

NETWORK = "192.0.2"
CONTROLLER = "controller"
USER = "deployer"
LIFETIME_S = 3600
BASE_PACKAGES = ("systemd,systemd-sysv,dbus,openssh-server,python3,python3-apt,procps,sudo,"
                 "ca-certificates")
OFFERED_PACKAGES = ["haproxy", "keepalived", "etcd-server", "etcd-client", "logrotate", "iproute2"]
CGROUPS = Path("/sys/fs/cgroup")

# With no systemd on this machine, the container stays in the cgroups that it is started in.
BOOT = """
set -e
folder=$1 base=$2 repository=$3 namespace=$4 name=$5 lifetime=$6; shift 6
for cgroup; do mkdir -p "$cgroup"; echo $$ > "$cgroup/cgroup.procs"; done
mount -t overlay overlay -o "lowerdir=$base,upperdir=$folder/upper,workdir=$folder/work" \
    "$folder/root"
mount -t tmpfs tmpfs /run/systemd
SYSTEMD_NSPAWN_API_VFS_WRITABLE=network exec timeout --foreground --kill-after 20 "$lifetime" \
    systemd-nspawn --boot --directory "$folder/root" --machine "$name" --register=no --keep-unit \
    --network-namespace-path="/run/netns/$namespace" --capability=CAP_NET_ADMIN \
    --resolv-conf=off --link-journal=no --console=read-only --kill-signal=SIGKILL \
    --bind-ro="$repository:/srv/repository"
"""


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          **options)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def fill_cache(cache, packages):
    """Makes Debian's root, and downloads what these .deb files and the playbooks need."""
    base, repository = cache / "base", cache / "repository"
    (repository / "partial").mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not base.exists():
            unfinished = cache / "unfinished"
            shutil.rmtree(unfinished, ignore_errors=True)
            run("mmdebstrap", "--variant=minbase", f"--include={BASE_PACKAGES}", "bookworm",
                unfinished)
            unfinished.rename(base)
        run("apt-get", "install", "--download-only", "--yes", "--no-install-recommends",
            "-o", f"Dir::State::status={base}/var/lib/dpkg/status",
            "-o", f"Dir::Cache::archives={repository}", *OFFERED_PACKAGES, *packages)
        (repository / "Packages").write_text(run("dpkg-scanpackages", ".", cwd=repository))


def repack(packages, folder, suffix, server=None):
    """The same packages as a later version, perhaps with a script in the server's place.

    The server is then warren-server.real.
    """
    folder.mkdir()
    for package in packages.glob("*.deb"):
        tree = folder / package.stem
        run("dpkg-deb", "--raw-extract", package, tree)
        run("sed", "-i", f"/^Version:/s/$/+{suffix}/", tree / "DEBIAN/control")
        program = tree / "usr/bin/warren-server"
        if server and program.exists():
            shutil.copy(program, program.with_suffix(".real"))
            program.write_text(server)
        run("dpkg-deb", "--build", "-Znone", tree, folder)
    return str(folder)


class Hosts:
    def __init__(self, folder, cache):
        self.folder, self.cache = folder, cache
        self.prefix = f"warren-deploy-{os.getpid()}"
        self.addresses, self._processes = {}, {}
        self.ssh_options = [
            "-F/dev/null", f"-i{folder}/key", "-oIdentitiesOnly=yes", "-oConnectTimeout=10",
            "-oStrictHostKeyChecking=accept-new", f"-oUserKnownHostsFile={folder}/known_hosts",
            "-oKexAlgorithms=curve25519-sha256", "-oLogLevel=error", "-oServerAliveInterval=5"]

    def __enter__(self):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / "key")
        Path("/run/systemd").mkdir(exist_ok=True)
        run("ip", "netns", "add", self._namespace(CONTROLLER))
        self._configure(CONTROLLER, "link set lo up",
                        "link add bridge0 address 02:00:00:00:00:01 up type bridge",
                        f"address add {NETWORK}.1/24 dev bridge0")
        return self

    def __exit__(self, *exception):
        for name in self.names():
            self.destroy(name)
        # SSH's master connections end with their hosts.
        run("ip", "netns", "delete", self._namespace(CONTROLLER))

    def names(self):
        return list(self._processes)

    def on_controller(self, *command):
        return self.in_network_of(CONTROLLER, *command)

    def in_network_of(self, name, *command):
        return ["ip", "netns", "exec", self._namespace(name), *map(str, command)]

    def create(self, **addresses):
        self.addresses |= addresses
        for name in addresses:
            self._lay_out(name)
            self._plug_in(name)
            with open(self.folder / f"{name}.console", "w") as console:
                self._processes[name] = subprocess.Popen(
                    ["unshare", "--mount", "sh", "-c", BOOT, "boot", self.folder / name,
                     self.cache / "base", self.cache / "repository", self._namespace(name), name,
                     str(LIFETIME_S), *self._cgroups(name)],
                    stdin=subprocess.DEVNULL, stdout=console, stderr=console)
        for name in addresses:
            wait_until(lambda: self.attempt(name, "true").returncode == 0, f"SSH on {name}", 120)

    def destroy(self, name):
        """Like a power cut, after which the disk is gone."""
        self._configure(CONTROLLER, f"link delete {name}")
        process = self._processes.pop(name)
        process.terminate()
        process.wait()
        for cgroup in self._cgroups(name):
            removal = ["find", cgroup, "-depth", "-type", "d", "-delete"]
            wait_until(lambda: subprocess.run(removal, capture_output=True).returncode == 0,
                       f"{name} to end")
        run("ip", "netns", "delete", self._namespace(name))
        shutil.rmtree(self.folder / name)

    def attempt(self, name, script, stdin=""):
        """Runs a shell script there, as root."""
        quoted = script.replace("'", "'\\''")
        return subprocess.run(
            self.on_controller("ssh", *self.ssh_options, f"{USER}@{self.addresses[name]}",
                               f"sudo sh -ec '{quoted}'"),
            input=stdin, capture_output=True, text=True, timeout=300)

    def run(self, name, script, stdin=""):
        done = self.attempt(name, script, stdin)
        assert done.returncode == 0, f"{name}: {script}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def copy(self, name, *files):
        run(*self.on_controller("scp", *self.ssh_options, *files,
                                f"{USER}@{self.addresses[name]}:/tmp"))

    def _namespace(self, name):
        return f"{self.prefix}-{name}"

    def _cgroups(self, name):
        is_hybrid = (CGROUPS / "unified").exists()
        roots = [CGROUPS / "systemd", CGROUPS / "unified"] if is_hybrid else [CGROUPS]
        return [root / self._namespace(name) for root in roots]

    def _configure(self, name, *commands):
        run("ip", "-netns", self._namespace(name), "-batch", "-", input="\n".join(commands))

    def _plug_in(self, name):
        address = self.addresses[name]
        mac = f"02:00:00:00:00:{int(address.split('.')[-1]):02x}"
        run("ip", "netns", "add", self._namespace(name))
        self._configure(CONTROLLER, f"link add {name} master bridge0 up type veth "
                                    f"peer name ens3 address {mac} netns {self._namespace(name)}")
        self._configure(name, "link set lo up", f"address add {address}/24 dev ens3",
                        "link set ens3 up")

    def _lay_out(self, name):
        for part in "upper", "work", "root":
            (self.folder / name / part).mkdir(parents=True)
        etc = self.cache / "base/etc"
        files = {
            "machine-id": "",
            "resolv.conf": "",
            "hostname": name,
            "hosts": f"127.0.0.1 localhost {name}",
            "apt/sources.list": "deb [trusted=yes] file:/srv/repository ./",
            "dpkg/dpkg.cfg.d/quick": "force-unsafe-io",
            "passwd": (etc / "passwd").read_text() + f"{USER}:*:1000:100::/var/tmp:/bin/sh",
            "sudoers.d/deployer": f"{USER} ALL=(ALL) NOPASSWD: ALL",
            "ssh/authorized_keys": (self.folder / "key.pub").read_text(),
            "ssh/sshd_config.d/test.conf": "AuthorizedKeysFile /etc/ssh/authorized_keys\nUsePAM no",
        }
        for path, text in files.items():
            file = self.folder / name / "upper/etc" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text and text + "\n")
