"""What warrenctl says without a node: help, completion, the manual, and plugins."""

import os
import re
import subprocess

import pytest

from support.brokers import REPOSITORY, Warren
from support.ctl import Ctl, tools_folder

pytestmark = pytest.mark.warren_only(reason="these are warrenctl's own texts")

SOURCES = REPOSITORY / "cli" / "ctl"


@pytest.fixture
def alone(tmp_path):
    return Ctl(env={"HOME": str(tmp_path), "WARREN_DATA_DIR": str(tmp_path)})


@pytest.fixture
def plugins(alone):
    return alone.named(str(tools_folder() / "rabbitmq-plugins"))


def test_every_command_has_help_a_manual_entry_and_a_banner_that_fills(alone):
    manual = subprocess.run(
        ["man", "--warnings", "-l", Warren.program().parent.parent / "warrenctl.1"],
        env={**os.environ, "LC_ALL": "C"}, capture_output=True, text=True, check=True)
    assert manual.stderr == ""
    overview = alone("--help")
    commands = alone("autocomplete", "").split()
    assert len(commands) == len(set(commands)) > 90
    for command in commands:
        assert f"\n  {command} " in overview
        assert re.search(rf"^ +{command}\b", manual.stdout, re.MULTILINE)
        usage = alone(command, "--help").splitlines()[0].split(f"[-q] {command}")[1]
        needed = re.sub(r"\[[^]]*\]", "", usage).split()
        if command != "migrate":  # whose dry run asks both brokers
            assert "{" not in alone(command, "--dry-run", *["x"] * len(needed))


def test_options_stand_anywhere_before_two_dashes(alone):
    assert alone(*"--priority -2 set_policy a -lp v --dry-run -- -q 1".split()) == (
        'Setting policy "a" for pattern "-q" to "1" with priority "-2" for vhost "v" ...\n')


def test_documented_reference_is_the_generated_one(alone):
    _, reference = (REPOSITORY / "docs" / "cli.md").read_text().split("\n## Reference\n")
    assert reference == alone("reference", "markdown"), "run: warrenctl reference markdown"


def test_name_decides_what_help_shows(alone):
    upgrade = alone.named(str(tools_folder() / "rabbitmq-upgrade"))
    assert "Usage: rabbitmq-upgrade" in upgrade("help", "drain")
    assert "drain" in upgrade("help") and "add_user" not in upgrade("help")
    assert alone("--version") == alone("version") != upgrade("version")
    assert "help" in alone.fails(64)


COMPLETIONS = [
    ("-n x list_q", "list_queues"),
    ("help force_r", "force_reset"),
    ("set_policy --pr", "--priority"),
    ("list_users --no", "--node --no-table-headers"),
    ("list_exchanges name d", "durable"),
    ("status --formatter j", "json"),
]


@pytest.mark.parametrize("typed, offered", COMPLETIONS)
def test_shells_complete(alone, typed, offered):
    scripts = {
        "bash": 'source "$0.bash"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _warrenctl "$1"; '
                'echo "${COMPREPLY[@]}"',
        "zsh": 'compadd() { echo ${(P)2} }; words=("$@"); CURRENT=$#; source "$0.zsh"',
    }
    for shell, script in scripts.items():
        assert subprocess.check_output(
            [shell, "-c", script, SOURCES / "completion", alone.program, *typed.split()],
            text=True) == offered + "\n"


def test_built_in_plugins_are_enabled_even_without_a_node(plugins):
    names = plugins("list", "-e", "-m", "-q").split()
    assert "[e ] rabbitmq_prometheus " in plugins("list", "prom")
    plugins("is_enabled", "--offline", *names)
    assert "not running" in plugins.fails(69, "is_enabled", "rabbitmq_management")


def test_explicitly_enabled_plugins_are_remembered(plugins):
    def explicit():
        return plugins("list", "-E", "-m", "-q").split()

    management, sharding = "rabbitmq_management", "rabbitmq_sharding"
    assert explicit() == []
    assert "has changed" in plugins("enable", "--offline", sharding, management)
    assert "unchanged" in plugins("enable", management) + plugins("disable", "rabbitmq_mqtt")
    assert explicit() == [management, sharding]
    assert f"[E ] {sharding} " in plugins("list")
    assert f"{management} keeps running" in plugins("-q", "set", sharding)
    assert explicit() == [sharding]
    assert f"{sharding} keeps running" in plugins("-q", "disable", "--all")
    assert explicit() == []
    plugins("is_enabled", "--offline", management, sharding)


def test_enabling_a_plugin_makes_no_data_directory(plugins, tmp_path):
    unborn = plugins.with_variables(WARREN_DATA_DIR=str(tmp_path / "data"))
    assert "no data directory" in unborn("enable", "--offline", "rabbitmq_management")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("status, words, line", [
    (70, "rabbitmq_mqtt is not enabled, and cannot be", "enable rabbitmq_management rabbitmq_mqtt"),
    (70, "and cannot be", "set rabbitmq_mqtt"),
    (69, "rabbitmq_mqtt is not enabled", "is_enabled --offline rabbitmq_mqtt"),
    (65, "Bad argument", "list ("),
])
def test_plugins_do_not_pretend(plugins, status, words, line):
    assert words in plugins.fails(status, *line.split())


def test_unwritable_output_is_a_failure(alone):
    with open("/dev/full", "w") as full:
        done = subprocess.run(alone.command("help"), stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "cannot write" in done.stderr) == (74, True)
