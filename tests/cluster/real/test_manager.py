"""The manual's own commands, and a manager that lives in the cluster as `schedule` prints it."""

import json
import re

from tests.cluster.team import DOCS
from tests.support.fleet import wait_until

NAME = "fleetrules-manager"


def commands(team, heading):
    """The first block of shell under a heading of the manual, for this team's namespace."""
    page = (DOCS / "kubernetes.md").read_text("utf-8").partition(f"# {heading}\n")[2]
    block = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    return "set -e\n" + re.sub(r"(?<= )fleet(?=\s)", team.namespace, block)


def wakes(team):
    return [job for job in team.items("jobs") if job["metadata"]["name"].startswith(NAME)]


def test_the_manual_leads_from_an_empty_namespace_to_a_lane_that_needs_no_privilege(team):
    team.namespace += "-new"
    text = (DOCS / "kubernetes/job.yaml").read_text()
    team.template_file.write_text(text.replace("namespace: fleet", f"namespace: {team.namespace}"))
    (team.home / "lane.env").write_text("GH_TOKEN=made-up\n")
    team.run(commands(team, "2. Make a namespace and a Secret"))
    found = json.loads(team.run("fleetrules doctor --json"))["findings"]
    assert {each["level"] for each in found if each["topic"] == "cluster"} == {"ok"}
    team.tick()
    # Pod Security's strictest level admits it. The shipped template names no real image.
    wait_until(lambda: team.items("pods"))


def test_the_printed_cronjob_wakes_with_the_printed_role(team):
    disk = team.fleet.root / "disk"
    disk.mkdir()
    volume = {"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"]}
    here = {"key": "kubernetes.io/hostname", "operator": "Exists"}
    volume |= {
        "local": {"path": str(disk)},
        "claimRef": {"namespace": team.namespace, "name": NAME},
    }
    volume |= {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}}}
    head = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": team.namespace}}
    team.kubectl("create", "-f", "-", stdin=json.dumps(head | {"spec": volume}))
    team.environ["EDDA_MANAGER_INTERVAL"] = "60"
    team.run(commands(team, "A manager in the cluster"))

    wait_until(lambda: team.items("pods"), seconds=120)
    team.wait_until_over()
    assert team.deliveries(7), team.kubectl("logs", "--selector=job-name", "--tail=20")
    team.kubectl("patch", "cronjob", NAME, "-p", '{"spec": {"suspend": true}}')
    team.wait_until_over()
    team.kubectl("create", "job", f"{NAME}-now", f"--from=cronjob/{NAME}")
    team.wait_until_over()
    assert [job["status"].get("succeeded") for job in team.items("jobs")] == [1] * len(wakes(team))
    assert "The pull request is open" in (disk / "receipts/lane-gh7.log").read_text()
    assert "#7" in team.run(commands(team, "Its other verbs"))


def test_the_printed_role_is_enough_to_stop_a_lane_and_each_missing_part_is_named(team):
    printed = json.loads(team.run("fleetrules schedule kubernetes"))
    access = [item for item in printed["items"] if re.match("Role|Service", item["kind"])]
    team.kubectl("apply", "-f", "-", stdin=json.dumps(printed | {"items": access}))
    limited = json.loads(team.kubectl("config", "view", "--flatten", "--output=json"))
    limited["users"][0]["user"] = {"token": team.kubectl("create", "token", NAME).strip()}
    (team.home / "limited").write_text(json.dumps(limited))
    team.environ["KUBECONFIG"] = str(team.home / "limited")
    team.use_script("hold")
    team.tick()
    team.wait_until_holding()
    team.run("fleetrules stop 7")
    assert team.items("jobs") == []

    team.github.ready(8)
    [role] = [item for item in access if item["kind"] == "Role"]
    role["rules"] = [rule for rule in role["rules"] if rule["resources"] != ["pods/log"]]
    team.kubectl("apply", "-f", "-", stdin=json.dumps(role))
    said = team.run("fleetrules tick 2>&1", codes=(1,))
    [line] = [line for line in said.splitlines() if "FAILED" in line]
    assert ("permission to get pods/log" in line, team.github.bodies(8)) == (True, [])
