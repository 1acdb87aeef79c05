"""Three hosts that each run everything: set-up, security and upgrades."""

import json
import shutil
import subprocess

import pytest
from clients import ask, assert_nothing_lost, curl, names, publishing
from containers import repack, run
from support.waiting import wait_until

EXAMPLE = "all-in-one"
NODES = ["node1", "node2", "node3"]
pytestmark = pytest.mark.timeout(1800)
REFUSES_ITS_SETTINGS = "#!/bin/sh\necho does not work >&2; exit 1\n"
EXITS_AT_START = '#!/bin/sh\n[ "$1" = --check-config ] || { echo gives up >&2; exit 1; }\n'
NEVER_READY = '#!/bin/sh\n[ "$1" = --check-config ] || exec sleep 3600\n'
# Only this release knows the key `novelty`, which it hides from the real server.
KNOWS_A_NEW_KEY = """#!/bin/sh -e
settings=$(mktemp --suffix .conf)
grep -hv ^novelty /etc/warren/warren.conf "${2:-/etc/warren/conf.d/10-site.conf}" >"$settings"
WARREN_CONFIG_FILE=$settings exec warren-server.real $1
"""


def on_each(site, script):
    return [site.hosts.run(node, script) for node in NODES]


def process_ids(site):
    return on_each(site, "systemctl show --value --property MainPID warren")


def versions(site):
    return on_each(site, "dpkg-query --show --showformat '${Version}' warren")


def handshake(site, node, port):
    command = ["openssl", "s_client", "-connect", f"{site.addresses()[node]}:{port}"]
    return subprocess.run(site.hosts.on_controller(*command), input="", capture_output=True,
                          text=True, timeout=30).stdout


def test_the_run_ends_with_the_urls_and_a_cluster_of_three(site):
    assert "amqps://admin@192.0.2.100:5671/" in site.first_run.output
    assert sorted(ask(site, "node2", "cluster_status")["running_nodes"]) == [
        f"warren@{node}" for node in NODES]
    assert on_each(site, "sysctl -n net.core.somaxconn") == ["16384"] * 3


def test_a_second_run_changes_nothing(site):
    assert site.run("site.yml").changes == {}


def test_the_declared_definitions_exist_and_guest_does_not(site):
    assert names(site, "node3", "list_users") == ["admin", "shop"]
    assert names(site, "node3", "list_vhosts") == ["/", "shop"]
    assert names(site, "node3", "list_permissions -p shop") == ["admin", "shop"]
    assert [row["name"] for row in ask(site, "node3", "list_policies -p shop")] == ["bounded"]
    site.hosts.run("node3", "warrenctl authenticate_user shop", site.secret("shop-password"))


def test_the_api_and_the_statistics_take_tls_and_a_password(site):
    trust = ["--cacert", site.folder / "secrets/tls-ca.pem"]
    for url, secret in [("https://192.0.2.100:15671/api/whoami", "admin-password"),
                        ("https://192.0.2.22:8404/", "stats-password")]:
        assert curl(site, *trust, "--user", f"admin:{site.secret(secret)}", url).returncode == 0
        assert curl(site, *trust, "--user", "guest:guest", url).returncode == 22
    assert curl(site, "http://192.0.2.21:15672/api/version").returncode == 7


@pytest.mark.parametrize("port", [2379, 2380])
def test_etcd_takes_only_certificates_of_its_own_authority(site, port):
    secrets = site.folder / "secrets"

    def version(scheme, purpose=None):
        identity = ["--cert", secrets / f"hosts/node2/{purpose}.pem",
                    "--key", secrets / f"hosts/node2/{purpose}.key"] if purpose else []
        # A member checks a peer's address against its certificate, so this is asked from node2.
        return curl(site, "--http1.1", "--cacert", secrets / "etcd-ca.pem", *identity,
                    f"{scheme}://192.0.2.21:{port}/version", origin="node2").stdout

    assert json.loads(version("https", "etcd"))["etcdserver"]
    for refused in version("http"), version("https"), version("https", "tls"):
        assert "etcdserver" not in refused


def test_haproxy_is_restarted_however_often_it_fails(site):
    def show(name):
        return site.hosts.run("node3", f"systemctl show --value --property {name} haproxy")

    site.hosts.run("node3", "cd /etc/haproxy; mv haproxy.cfg away; "
                            "systemctl restart --no-block haproxy")
    try:
        wait_until(lambda: int(show("NRestarts")) > 6, "more than systemd's usual tries", 60)
    finally:
        site.hosts.run("node3", "cd /etc/haproxy; mv away haproxy.cfg")
    wait_until(lambda: show("ActiveState") == "active", "HAProxy to run again", 60)


def test_a_rolling_upgrade_stops_at_a_failure_and_loses_nothing(site, packages, tmp_path):
    def offer(suffix, server=None):
        return "-e", f"warren_package_dir={repack(packages, tmp_path / suffix, suffix, server)}"

    old_ids, old_versions = process_ids(site), versions(site)
    with publishing(site) as summary:
        failed = site.attempt("upgrade.yml", *offer("1", REFUSES_ITS_SETTINGS))
        assert not failed.succeeded and "does not work" in failed.output
        assert process_ids(site) == old_ids

        failed = site.attempt("upgrade.yml", *offer("2", EXITS_AT_START),
                              "-e", "warren_timeout_s=20")
        assert not failed.succeeded and "gives up" in failed.output
        assert process_ids(site)[1:] == old_ids[1:] and versions(site)[1:] == old_versions[1:]

        failed = site.attempt("upgrade.yml", *offer("3", NEVER_READY), "-e", "warren_timeout_s=5")
        assert not failed.succeeded and "The broker did not start" in failed.output
        site.hosts.run("node1", "pgrep --uid warren --exact sleep")

        site.variables["warren_settings"] = {"novelty": 1}
        site.run("upgrade.yml", *offer("4", KNOWS_A_NEW_KEY))
        assert versions(site) == [f"{version}+4" for version in old_versions]
        assert all(new != old for new, old in zip(process_ids(site), old_ids))
        on_each(site, "grep ^novelty /etc/warren/conf.d/10-site.conf")

        del site.variables["warren_settings"]
        site.hosts.run("node2", "systemctl stop warren")
        site.run("upgrade.yml")
        assert versions(site) == old_versions
    assert summary["connections"] > 1
    assert_nothing_lost(site, summary)


def test_certificates_near_their_end_are_renewed_under_load(site):
    secrets = site.folder / "secrets"
    ports = {"tls": [5671, 15671, 8404], "etcd": [2379, 2380]}
    files = {(node, purpose): secrets / f"hosts/{node}/{purpose}.pem"
             for node in NODES for purpose in ports}
    for (node, purpose), file in files.items():
        covered = run("openssl", "x509", "-in", file, "-noout", "-ext", "subjectAltName")
        run("openssl", "req", "-x509", "-days", "89", "-key", file.with_suffix(".key"),
            "-CA", secrets / f"{purpose}-ca.pem", "-CAkey", secrets / f"{purpose}-ca.key",
            "-subj", f"/CN={node}", "-out", file,
            "-addext", "subjectAltName=" + covered.splitlines()[1].replace(" Address", "").strip())

    with publishing(site, ["renewed.quorum"]) as summary:
        site.run("site.yml")
    assert_nothing_lost(site, summary, ["renewed.quorum"])
    for (node, purpose), file in files.items():
        run("openssl", "x509", "-in", file, "-checkend", 800 * 86400)
        for port in ports[purpose]:
            wait_until(lambda: file.read_text() in handshake(site, node, port),
                       f"{node} to show its new certificate on port {port}", 90)


def test_new_secrets_replace_leaked_ones(site):
    old_password = site.secret("admin-password")
    with publishing(site, ["rekeyed.quorum"]) as summary:
        pass
    on_each(site, "systemctl stop warren")
    on_each(site, "systemctl stop etcd; rm /etc/warren/cookie")
    shutil.rmtree(site.folder / "secrets")
    site.run("site.yml")
    assert site.hosts.attempt("node1", "warrenctl authenticate_user admin", old_password).returncode
    assert_nothing_lost(site, summary, ["rekeyed.quorum"])


def test_a_lost_etcd_is_founded_again_and_reseeded(site):
    with publishing(site, ["reseeded.quorum"]) as summary:
        on_each(site, "systemctl stop etcd; rm -r /var/lib/etcd/warren")
        site.run("site.yml", "--tags", "etcd")
        wait_until(lambda: site.hosts.attempt("node1", "warrenctl reseed_etcd").returncode == 0,
                   "etcd to be reseeded", 60)
        site.run("site.yml")
    assert_nothing_lost(site, summary, ["reseeded.quorum"])


def test_a_host_that_leaves_the_brokers_is_forgotten(site):
    site.group("balancers")["node3"] = site.group("brokers").pop("node3")
    site.run("replace-node.yml", "-e", "warren_node=node3")
    assert sorted(ask(site, "node1", "cluster_status")["disk_nodes"]) == [
        "warren@node1", "warren@node2"]
    site.hosts.run("node3", "systemctl is-active haproxy; warren-etcdctl endpoint health")


def test_etcd_takes_in_a_founder_whose_address_was_mistyped(site):
    def join(node, third):
        site.hosts.run(node, f"warren-etcd-member join {node} "
                             f"node1=192.0.2.21 node2=192.0.2.22 node3={third}")

    def members():
        return site.hosts.attempt("node1", "warren-etcdctl member list | cut -d, -f2,4").stdout

    on_each(site, "systemctl stop warren")
    on_each(site, "systemctl stop etcd; rm -r /var/lib/etcd/warren")
    join("node1", "192.0.2.99")
    join("node2", "192.0.2.99")
    wait_until(lambda: members().count("https://192.0.2.99") == 1, "two founders to agree", 60)
    join("node3", "192.0.2.23")
    assert sorted(map(str.strip, members().splitlines())) == [
        f"started, https://192.0.2.2{number}:2380" for number in (1, 2, 3)]
