"""Runs each file of workflows/ in Chromium, against a node of its own and against the lab,
and the other workflows against what they break.

    python3 -m pytest tests/console -m "not long"
    python3 -m pytest tests/console -m long      # needs root
"""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from lab.lab_driver import SCRIPT, Lab
from stagehand import run_on_host, stagehand
from support.brokers import LOOPBACK, Warren, free_port
from support.certificates import Authority
from support.cluster import Cluster
from support.disks import FaultyDisk

HERE = Path(__file__).parent
WORKFLOWS = sorted(HERE.glob("workflows/*.mjs"))
PREFIX = "/behind/a-prefix"
CONFIG = {"collect_statistics_interval": 200, "disk_free_limit.absolute": "1MB",
          "journal.file_size": "1MiB"}

pytestmark = pytest.mark.timeout(600)
each_workflow = pytest.mark.parametrize("workflow", WORKFLOWS, ids=lambda file: file.stem)


def drive(workflow, **variables):
    result = subprocess.run(["node", "--test-reporter=spec", workflow], text=True,
                            env={**os.environ, **variables},
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert result.returncode == 0, result.stdout


def urls_of(broker, prefix=""):
    return {"AMQP_URL": broker.url,
            "MANAGEMENT_URL": broker.management_url.replace("//", "//guest:guest@") + prefix}


@each_workflow
def test_on_one_node(tmp_path, workflow):
    prefix = PREFIX if workflow.stem == "session" else ""
    with Warren(tmp_path, {**CONFIG, "management.path_prefix": prefix or None}) as broker:
        drive(workflow, **urls_of(broker, prefix))


def test_over_https(tmp_path):
    authority, port = Authority(tmp_path), free_port()
    identity = authority.issue()
    https = {"management.ssl.ip": LOOPBACK, "management.ssl.port": port,
             "management.ssl.certfile": identity.certfile,
             "management.ssl.keyfile": identity.keyfile}
    with Warren(tmp_path / "node", CONFIG | https) as broker:
        drive(HERE / "https.mjs", AMQP_URL=broker.url, NODE_EXTRA_CA_CERTS=str(authority.certfile),
              MANAGEMENT_URL=f"https://guest:guest@{LOOPBACK}:{port}")


def test_through_a_nodes_faults(tmp_path):
    broker = Warren(tmp_path / "node", CONFIG, descriptor_limit=256)
    disk = FaultyDisk(broker)
    with broker, ExitStack() as fault, stagehand(
        stall=lambda: fault.enter_context(disk.stalled()),
        fail=lambda: fault.enter_context(disk.failing("sync", "journal")),
        mend=fault.close,
        run=lambda line: run_on_host(broker, line),
    ) as url:
        drive(HERE / "node-faults.mjs", STAGEHAND_URL=url, **urls_of(broker))


@pytest.mark.long
def test_through_a_clusters_faults(tmp_path):
    def wipe_etcd():
        cluster.etcd.wipe()
        cluster.etcd.start()

    with Cluster(tmp_path, config=CONFIG, cuttable=True) as cluster, stagehand(
        cut=lambda *names: cluster.cut(*map(cluster.node, names)),
        heal=cluster.heal,
        kill=lambda name: cluster.node(name).kill(),
        kill_etcd=cluster.etcd.kill,
        wipe_etcd=wipe_etcd,
        start=cluster.start,
        run=lambda line: run_on_host(cluster.nodes[0], line),
    ) as url:
        drive(HERE / "cluster-faults.mjs", STAGEHAND_URL=url, **urls_of(cluster.nodes[0]))


@pytest.fixture(scope="module")
def lab_variables(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("labs")) as lab:
        lab.run("up")
        urls = lab.urls()
        yield {**lab.env, "LAB": str(SCRIPT), "AMQP_URL": urls["LOCAL_AMQP_URL"],
               "MANAGEMENT_URL": urls["LOCAL_MANAGEMENT_URL"]}


@pytest.mark.long
@each_workflow
def test_in_the_lab(lab_variables, workflow):
    drive(workflow, **lab_variables)


@pytest.mark.long
def test_through_the_labs_failures(lab_variables):
    drive(HERE / "failures.mjs", **lab_variables)
