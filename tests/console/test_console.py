"""Runs each file of workflows/ in Chromium, against a node of its own and against the lab.

    python3 -m pytest tests/console -m "not long"
    python3 -m pytest tests/console -m long      # needs root
"""

import os
import subprocess
from pathlib import Path

import pytest

from lab.lab_driver import SCRIPT, Lab
from support.brokers import Warren

HERE = Path(__file__).parent
WORKFLOWS = sorted(HERE.glob("workflows/*.mjs"))
PREFIX = "/behind/a-prefix"

pytestmark = pytest.mark.timeout(600)
each_workflow = pytest.mark.parametrize("workflow", WORKFLOWS, ids=lambda file: file.stem)


def drive(workflow, **variables):
    result = subprocess.run(["node", "--test-reporter=spec", workflow], text=True,
                            env={**os.environ, **variables},
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert result.returncode == 0, result.stdout


@each_workflow
def test_on_one_node(tmp_path, workflow):
    prefix = PREFIX if workflow.stem == "session" else ""
    config = {"collect_statistics_interval": 200, "disk_free_limit.absolute": "1MB",
              "journal.file_size": "1MiB", "management.path_prefix": prefix or None}
    with Warren(tmp_path, config) as broker:
        drive(workflow, AMQP_URL=broker.url,
              MANAGEMENT_URL=broker.management_url.replace("//", "//guest:guest@") + prefix)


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
