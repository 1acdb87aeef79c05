"""The command line of scripts/lab."""

import argparse
import os
import signal
import sys
from pathlib import Path

from .lab import Lab
from .programs import PARTITION_MODES
from .shell import LabError
from .state import DEFAULT_NAME, DEFAULT_PARENT
from .templates import ALGORITHMS, DEFAULTS
from .topology import HOSTS, find_host

DESCRIPTION = f"""Runs the appliance on this machine, in network namespaces. Needs root.
The hosts are {", ".join(host.name for host in HOSTS)}."""
EPILOG = f"""environment:
  WARREN_LAB_NAME  tells labs apart (default: {DEFAULT_NAME})
  WARREN_LAB_DIR   holds a directory for each lab (default: {DEFAULT_PARENT})
  WARREN_BIN_DIR   holds warren's programs (default: build/release/bin)"""
HINT = """
On the lab's hosts, AMQP_URL reaches the VIP:  sudo scripts/lab exec client COMMAND...
On this machine, LOCAL_AMQP_URL does:          eval "$(sudo scripts/lab env)"
MANAGEMENT_URL and LOCAL_MANAGEMENT_URL do the same for the HTTP API.
To remove the lab and its data:                sudo scripts/lab down"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/lab", description=DESCRIPTION, epilog=EPILOG,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add(name: str, summary: str, takes_host: bool = False) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        if takes_host:
            command.add_argument("host", metavar="HOST")
        return command

    up = add("up", "start every host, and wait until the VIP serves")
    up.add_argument("--balance", choices=ALGORITHMS, default=DEFAULTS["warren_balance"])
    up.add_argument("--partition-handling", choices=PARTITION_MODES, default=PARTITION_MODES[0])
    add("status", "show each host, and which holds the VIP")
    add("env", "print the URLs of the VIP, as shell assignments")
    add("exec", "run a command on a host, with the VIP's URLs set", True).add_argument(
        "words", metavar="COMMAND...", nargs=argparse.REMAINDER)
    add("kill", "cut a host's power, or send SIGKILL to one of its programs", True).add_argument(
        "program", metavar="PROGRAM", nargs="?")
    add("start", "start whatever is not running on a host", True)
    add("cut", "silently cut a host off the network", True)
    add("heal", "undo every cut")
    add("balance", "change the algorithm, and reload HAProxy").add_argument(
        "algorithm", metavar="ALGORITHM", choices=ALGORITHMS, help=", ".join(ALGORITHMS))
    add("down", "remove the lab, its processes and its data")

    arguments = parser.parse_args()
    if arguments.command == "exec" and not arguments.words:
        parser.error("exec needs a command to run")
    return arguments


def dispatch(arguments: argparse.Namespace) -> None:
    if os.geteuid() != 0:
        raise LabError("network namespaces need root; run this with sudo")
    lab = Lab()
    match arguments.command:
        case "up":
            lab.up(arguments.balance, arguments.partition_handling,
                   Path(os.environ["WARREN_BIN_DIR"]).resolve())
            print(lab.status(), HINT, sep="\n")
        case "status":
            print(lab.status())
        case "env":
            print("\n".join(f"{name}={value}" for name, value in lab.env().items()))
        case "exec":
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec keeps that
            lab.execute(find_host(arguments.host), arguments.words)
        case "kill":
            lab.kill(find_host(arguments.host), arguments.program)
        case "start":
            lab.start(find_host(arguments.host))
        case "cut":
            lab.cut(find_host(arguments.host))
        case "heal":
            lab.heal()
        case "balance":
            lab.balance(arguments.algorithm)
        case "down":
            lab.down()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `up` cleans up
    try:
        dispatch(parse_arguments())
    except (LabError, OSError) as error:
        sys.exit(f"lab: {error}")
    except KeyboardInterrupt:
        sys.exit("lab: interrupted")


if __name__ == "__main__":
    main()
