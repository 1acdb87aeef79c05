"""Runs warren-perf against warren, RabbitMQ and LavinMQ, one at a time on loopback, and prints the
figures beside warren's targets. Use an otherwise idle machine.

RabbitMQ is looked for in $RABBITMQ_HOME and on PATH, LavinMQ on PATH, and warren's programs in
$WARREN_BIN_DIR or build/release/bin. The exit status is 1 if warren failed a workload; a target
that is only missed does not change it.
"""

import argparse
import json
import os
import re
import resource
import signal
import sys
from pathlib import Path
from typing import Iterable, Mapping, Optional, Sequence

from support.brokers import Broker, RabbitMQ, Warren

from . import chart, ranking, table
from .cluster import ClusterMeasurer
from .costs import Costs
from .features import Features
from .lavinmq import LavinMQ
from .limits import measure_limits
from .links import Links
from .management import Management
from .measure import Measurer, Settings
from .stalls import Stalls
from .targets import CLUSTER, SIZE, SPEED, Figure, Figures
from .vip import Vip
from .wide import WideMeasurer, all_cases, measure_in_turn

BROKERS: dict[str, type[Broker]] = {"warren": Warren, "rabbitmq": RabbitMQ, "lavinmq": LavinMQ}
BUILD_COMMAND = "cmake -S . -B build/release && cmake --build build/release -j"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    workloads = [target.key for target in SPEED]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(workloads)} (all)")
    add("--brokers", default=",".join(BROKERS), help="which to run (%(default)s)")
    add("--rounds", type=positive, help="rounds per workload (3)")
    add("--seconds", type=float, help="length of a round (2)")
    add("--warm-up", type=float, metavar="SECONDS", help="load before the first round (1)")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--size", action="store_true",
         help="measure backlog, memory and restarts, and only the workloads that are named")
    mode("--cluster", action="store_true",
         help="three nodes beside three of RabbitMQ with quorum queues: rates, and the longest "
              "wait for a confirm in --rounds failovers")
    mode("--wide", nargs="?", const="", metavar="PATTERN",
         help="many other shapes at two sizes, direct, over TLS, through HAProxy and on a cluster, "
              "or those whose titles match, ranked by the ratio to the faster peer")
    for option, study, summary in (
        ("--features", Features, "each feature's cost, in rounds of 0.7 s after 0.5 s"),
        ("--costs", Costs, "processor time for each message and connection"),
        ("--stalls", Stalls, "how long heavy work holds up other clients; delayed messages"),
        ("--management", Management, "warrenctl, and importing, listing and browsing many queues"),
        ("--vip", Vip, "the balancer's cost, and gaps when a host dies, in a lab; needs root"),
    ):
        mode(option, dest="study", action="store_const", const=study,
             help=f"warren alone: {summary}")
    mode("--links", dest="study", action="store_const", const=Links,
         help="a shovel and a federated exchange between two nodes, beside the peers'")
    add("--messages", type=positive, default=10_000_000,
        help="for --size and --stalls (%(default)s)")
    add("--connections", type=positive, default=10_000, help="for --size (%(default)s)")
    add("--queues", type=positive, help="for --size and --cluster (10000), --management (100000)")
    add("--cap", type=positive, default=300, metavar="SECONDS",
        help="give up on a workload or a start after this long (%(default)s)")
    add("--directory", type=Path, default=Path("/var/tmp"),
        help="where the brokers keep their data: a real disk, for syncs to count (%(default)s)")
    add("--chart", type=Path, metavar="FILE", help="for --wide: draw the ratios, as SVG")
    add("--json", action="store_true", help="print JSON instead of Markdown")
    add("--save", type=Path, metavar="FILE", help="also write the output to this file")

    arguments = parser.parse_intermixed_args()
    if (arguments.study or arguments.cluster or arguments.wide is not None) and arguments.workloads:
        parser.error("only --size goes with workloads")
    arguments.queues = arguments.queues or (100_000 if arguments.study is Management else 10_000)
    arguments.brokers = ["warren"] if arguments.study else arguments.brokers.split(",")
    for what, given, known in (("workload", arguments.workloads, workloads),
                               ("broker", arguments.brokers, list(BROKERS))):
        for name in set(given) - set(known):
            parser.error(f"there is no {what} named {name!r}; choose from {', '.join(known)}")
    for directory in (arguments.directory, *([arguments.save.parent] if arguments.save else [])):
        if not directory.is_dir() or not os.access(directory, os.W_OK):
            parser.error(f"{directory} is not a writable directory")
    if arguments.cluster:
        arguments.brokers = [name for name in arguments.brokers if name != "lavinmq"]
    elif not arguments.workloads and not arguments.size:
        arguments.workloads = workloads
    return arguments


def settings_from(arguments: argparse.Namespace) -> Settings:
    timing = {"rounds": arguments.rounds, "seconds": arguments.seconds,
              "warm-up": arguments.warm_up}
    perf_options = [f"--{name}={value}" for name, value in timing.items() if value is not None]
    return Settings(arguments.directory, perf_options, arguments.messages, arguments.connections,
                    arguments.queues, arguments.cap, arguments.rounds or 3)


def why_missing(name: str) -> Optional[str]:
    if name == "rabbitmq" and RabbitMQ.find() is None:
        return "rabbitmq-server is not in $RABBITMQ_HOME, or on PATH when that is unset"
    if name == "lavinmq" and LavinMQ.find() is None:
        return "lavinmq is not on PATH"
    return None


def require_programs(brokers: Sequence[str]) -> None:
    for name in ["warren-perf", *(["warren-server"] if "warren" in brokers else [])]:
        if not Warren.program(name).exists():
            sys.exit(f"{Warren.program(name)} is missing; build it with: {BUILD_COMMAND}")


def render(arguments: argparse.Namespace, measurers: Mapping[str, Measurer],
           missing: dict[str, str]) -> str:
    targets = [target for target in SPEED if target.key in arguments.workloads]
    targets += SIZE if arguments.size else CLUSTER if arguments.cluster else []
    figures: dict[str, Figures] = {
        target.key: {name: measurer.figures[target.key] for name, measurer in measurers.items()
                     if target.key in measurer.figures}
        for target in targets
    }
    versions = {name: measurer.version for name, measurer in measurers.items() if measurer.version}
    sizes = {name: getattr(arguments, name) for name in ("messages", "connections", "queues")
             if arguments.size or (arguments.cluster and name == "queues")}
    if arguments.json:
        rows = [table.as_data(target, figures[target.key]) for target in targets]
        return json.dumps({"versions": versions, "missing": missing, "cores": os.cpu_count(),
                           "sizes": sizes, "rows": rows}, indent=2)

    notes = [f"{', '.join(versions.values()) or 'No broker answered'} on {os.cpu_count()} cores.",
             "A ratio says how many times better warren did."]
    if sizes:
        notes.append(f"Sizes: {', '.join(f'{count:,} {name}' for name, count in sizes.items())}.")
    notes += [f"{table.TITLES[name]} was not run: {why}." for name, why in missing.items()]
    if arguments.cluster:
        notes.append("`durable-remote` has warren's clients on a node that does not lead the "
                     "queue, and RabbitMQ's on the leader.")
    peers = ["rabbitmq"] if arguments.cluster else table.PEERS
    return "\n".join([table.as_markdown(targets, figures, peers), "", *notes])


def run_study(arguments: argparse.Namespace) -> int:
    study = arguments.study(Warren, settings_from(arguments))
    rows = study.rows()
    sizes = {name: getattr(arguments, name)
             for name, kind in (("messages", Stalls), ("queues", Management))
             if isinstance(study, kind)}
    if arguments.json:
        output = json.dumps({"versions": {"warren": study.version}, "cores": os.cpu_count(),
                             "sizes": sizes, "rows": rows}, indent=2)
    else:
        output = "\n".join([table.rows_as_markdown(rows), "",
                            f"{study.version or 'No broker answered'} on {os.cpu_count()} cores.",
                            *(f"Sizes: {count:,} {name}." for name, count in sizes.items())])
    return conclude(arguments, output, study.figures.values())


def run_wide(arguments: argparse.Namespace) -> int:
    limits = measure_limits(arguments.directory)
    measurers = {name: WideMeasurer(BROKERS[name], settings_from(arguments))
                 for name in arguments.brokers if not why_missing(name)}
    measure_in_turn(measurers.values(), re.compile(arguments.wide, re.IGNORECASE))
    figures = {name: measurer.figures for name, measurer in measurers.items()}
    rows = ranking.rank(all_cases(), figures, limits,
                        measurers["warren"].client_busy if "warren" in measurers else {})
    if not rows:
        sys.exit("no shape was measured")
    if arguments.chart:
        arguments.chart.write_text(chart.as_svg(all_cases(), rows), encoding="utf-8")
    if arguments.json:
        output = json.dumps({"limits": {way.value: vars(each) for way, each in limits.items()},
                             "rows": rows}, indent=2)
    else:
        output = "\n".join([table.rows_as_markdown(rows), "",
                            *(f"{way.value}: {each}" for way, each in limits.items())])
    return conclude(arguments, output, figures.get("warren", {}).values())


def run(arguments: argparse.Namespace) -> int:
    missing = {name: why for name in arguments.brokers if (why := why_missing(name))}
    kind = ClusterMeasurer if arguments.cluster else Measurer
    measurers = {name: kind(BROKERS[name], settings_from(arguments))
                 for name in arguments.brokers if name not in missing}
    for measurer in measurers.values():
        if isinstance(measurer, ClusterMeasurer):
            measurer.cluster()
        if arguments.workloads:
            measurer.speed(arguments.workloads)
        if arguments.size:
            measurer.size()

    ours = measurers["warren"].figures.values() if "warren" in measurers else ()
    return conclude(arguments, render(arguments, measurers, missing), ours)


def conclude(arguments: argparse.Namespace, output: str, ours: Iterable[Figure]) -> int:
    """Prints and saves the output, and returns the exit status."""
    print(output)
    if arguments.save:
        arguments.save.write_text(output + "\n", encoding="utf-8")
    return int(any(isinstance(figure, str) for figure in ours))


def main() -> int:
    arguments = parse_arguments()
    require_programs(arguments.brokers)
    # The brokers inherit this, and need a descriptor for each of 10,000 connections.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Unwinding stops the broker and removes its data.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if arguments.wide is not None:
            return run_wide(arguments)
        return run_study(arguments) if arguments.study else run(arguments)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
