"""What can be checked of the shipped files and of `schedule kubernetes` without a cluster."""

import json
import re
import subprocess
import sys

import pytest

from fleetrules.rules.settings import TABLE
from tests.cluster import image
from tests.cluster.team import DOCS


def test_the_tested_image_has_the_dockerfiles_parts():
    recipe = (DOCS / "kubernetes/Dockerfile").read_text()
    [agent] = re.findall(r"npm install --global (\S+)", recipe)
    assert agent in (DOCS.parent / ".ci/agents").read_text()
    assert set(image.PARTS) <= set(re.findall(r"\w+", re.sub("#.*", "", recipe)))
    copied = [name for line in re.findall(r"COPY (.*) \S+", recipe) for name in line.split()]
    assert [name for name in copied if not (DOCS.parent / name).exists()] == []


def schedule(cluster, *flags):
    command = [sys.executable, "-m", "fleetrules_shim", "schedule", "kubernetes", *flags]
    return subprocess.run(
        command, cwd=cluster.checkout, env=cluster.environ, capture_output=True, text=True
    )


def test_the_cronjob_carries_the_settings_and_nothing_else_of_this_machine(cluster, home):
    cluster.environ |= {"GH_TOKEN": "the-managers-token", "EDDA_MANAGER_STATE": str(home)}
    cluster.environ |= {"EDDA_MANAGER_SETUP_COMMAND": '["echo", "$(GH_TOKEN)"]'}
    printed = schedule(cluster).stdout
    timer = json.loads(printed)["items"][-1]["spec"]
    [container] = timer["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    variables = {each["name"]: each["value"] for each in container["env"]}
    assert (timer["schedule"], timer["concurrencyPolicy"]) == ("*/5 * * * *", "Forbid")
    assert variables[TABLE["setup-command"].variable] == '["echo", "$$(GH_TOKEN)"]'
    assert not any(text in printed for text in ("managers-token", "hunter2", str(home.parent)))
    assert cluster["requests"] == []


def test_the_manager_fits_a_managed_cluster(cluster):
    made = json.loads(schedule(cluster, "--storage-class", "gp3").stdout)["items"]
    specs = {each["kind"]: each.get("spec") for each in made}
    pod = specs["CronJob"]["jobTemplate"]["spec"]["template"]
    assert specs["PersistentVolumeClaim"]["storageClassName"] == "gp3"
    assert pod["metadata"]["annotations"] == {"karpenter.sh/do-not-disrupt": "true"}
    assert "ephemeral-storage" in pod["spec"]["containers"][0]["resources"]["requests"]


@pytest.mark.parametrize(
    ("setting", "value", "said"),
    [
        ("job-template", "", "set job-template first"),
        ("rules-file", "/etc/rules.md", "inside the checkout"),
        ("setup-command", '["login", "the-managers-token"]', "holds a secret"),
    ],
)
def test_what_cannot_go_into_the_cluster_is_refused(cluster, setting, value, said):
    cluster.environ |= {"GH_TOKEN": "the-managers-token", TABLE[setting].variable: value}
    ran = schedule(cluster)
    assert (ran.returncode, ran.stdout, said in ran.stderr) == (1, "", True)
