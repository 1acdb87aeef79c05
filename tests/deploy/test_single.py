"""One host: set-up, a change of settings, and backups."""

import pytest
from clients import ask, assert_nothing_lost, back_up, names, publishing
from containers import repack, run

EXAMPLE = "single"
pytestmark = pytest.mark.timeout(1800)


def test_a_second_run_changes_nothing(site):
    assert "amqps://admin@192.0.2.21:5671/" in site.first_run.output
    assert names(site, "node1", "list_users") == ["admin"]
    assert site.run("site.yml").changes == {}


def test_new_settings_and_passwords_take_effect(site):
    site.variables["warren_settings"] = {"heartbeat": 17, "log.exchange": False}
    (site.folder / "secrets/admin-password").write_text("{an:other/pass@word}\n")
    site.run("site.yml")
    assert "heartbeat = 17" in site.hosts.run("node1", "warrenctl environment")
    site.hosts.run("node1", "warrenctl authenticate_user admin", "{an:other/pass@word}")
    (site.folder / "secrets/admin-password").unlink()


def test_a_misspelt_setting_never_reaches_the_broker(site):
    outcome = site.attempt("site.yml", "-e", '{"warren_settings": {"hearbeat": 5}}')
    assert not outcome.succeeded and "did you mean heartbeat?" in outcome.output
    site.hosts.run("node1", "! grep -r hearbeat /etc/warren")


def test_a_host_that_does_not_fit_is_left_alone(site):
    outcome = site.attempt("site.yml", "-e", "warren_cookie=another warren_address=192.0.2.99")
    assert not outcome.succeeded
    assert "set up with other secrets" in outcome.output
    assert "192.0.2.99 is not the first address of any interface" in outcome.output
    site.run("site.yml")


def test_a_backup_restores_a_lost_host(site):
    site.hosts.run("node1", "warrenctl add_vhost made-by-hand")
    with publishing(site) as summary:
        pass
    backup = back_up(site, "-e", "warren_with_messages=true")
    assert (backup / "secrets/cookie").read_text().strip() == site.secret("cookie")
    site.hosts.destroy("node1")
    site.hosts.create(**site.addresses())
    site.run("site.yml")

    site.run("restore.yml", "-e", f"warren_backup={backup}")
    assert names(site, "node1", "list_vhosts") == ["/", "made-by-hand"]
    assert names(site, "node1", "list_queues name") == ["load.classic", "load.quorum"]
    site.run("restore.yml", "-e", f"warren_backup={backup} warren_with_messages=true")
    assert_nothing_lost(site, summary)


def test_packages_are_installed_and_upgraded_from_an_apt_source(site, packages, tmp_path):
    def offer(suffix):
        folder = tmp_path / suffix
        repack(packages, folder, suffix)
        (folder / "Packages").write_text(run("dpkg-scanpackages", ".", cwd=folder))
        site.hosts.copy("node1", folder / "Packages", *folder.glob("*.deb"))

    def versions():
        script = "dpkg-query --show --showformat '${Version} ' warren warren-lbagent; echo"
        return [version.rpartition("+")[2] for version in site.hosts.run("node1", script).split()]

    from_apt = "-e", "warren_package_dir= warren_rabbitmq_commands=true"
    site.hosts.destroy("node1")
    site.hosts.create(**site.addresses())
    site.hosts.run("node1", "echo deb [trusted=yes] file:/tmp ./ >>/etc/apt/sources.list")
    offer("1")
    site.run("site.yml", *from_apt)
    offer("2")
    assert site.run("site.yml", *from_apt).changes == {}
    assert versions() == ["1", "1"]
    site.run("upgrade.yml", *from_apt)
    assert versions() == ["2", "2"]
    site.hosts.run("node1", "rabbitmqctl ping; readlink -e /proc/$(pidof warren-server)/exe")


def test_a_single_node_grows_into_a_cluster_with_its_messages(site):
    with publishing(site, ["grown.classic"]) as summary:
        pass
    site.group("etcd")["node1"] = {}
    site.run("site.yml")
    for name, address in {"node2": "192.0.2.22", "node3": "192.0.2.23"}.items():
        site.group("brokers")[name], site.group("etcd")[name] = {"ansible_host": address}, {}
        site.hosts.create(**{name: address})
    site.run("add-node.yml")
    assert len(ask(site, "node3", "cluster_status")["running_nodes"]) == 3
    assert_nothing_lost(site, summary, ["grown.classic"])
