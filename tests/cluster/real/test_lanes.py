"""Lanes on a real Kubernetes, from the shipped template, as a user whom the image does not know."""

import gzip
import json
import subprocess

from fleetrules.kubernetes.jobs import OLD_IMAGE
from tests.agents.desk import LAST_WORDS
from tests.cluster.team import LANES_TOKEN, MANAGERS_TOKEN
from tests.support.fleet import wait_until

HALFWAY = """[ -e draft.txt ] && cp draft.txt $SHARED/resumed
git commit -q --allow-empty -m Begin; echo half >draft.txt; echo working as $(id -u); hold"""
SNAPSHOT = "refs/fleetrules/fleet/gh7"


def on_origin(team, *words):
    return team.fleet.git(team.origin, *words)


def turn(team):
    team.tick()
    team.wait_until_over()
    team.tick(codes=(0, 1))
    return team.attempts()[0]


def test_a_real_agent_delivers_and_no_token_or_board_text_is_written(team):
    assert "passes a dry run on the server" in team.run("fleetrules doctor --json")
    team.tick()
    team.wait_until_over()
    manifests = json.dumps(team.items("jobs,pods"))

    team.tick()

    [attempt] = team.attempts()
    assert (attempt["outcome"], team.deliveries(7)) == ("done", ["fleet/gh7"])
    assert float(attempt["cost"]) > 0
    assert on_origin(team, "show", "fleet/gh7:fix.txt") == "mended"
    assert (team.items("jobs"), on_origin(team, "for-each-ref", SNAPSHOT)) == ([], "")
    assert LAST_WORDS in team.run("fleetrules logs 7")
    assert "said the board" not in manifests
    kept = [path for path in team.home.rglob("*") if path.is_file()]
    texts = [gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in kept]
    for token in (MANAGERS_TOKEN, LANES_TOKEN):
        assert not any(token.encode() in text for text in (manifests.encode(), *texts))


def test_an_evicted_lane_loses_no_work_and_uses_no_attempt(team):
    team.use_script(HALFWAY)
    team.environ |= {"EDDA_MANAGER_MAX_ATTEMPTS": "1", "EDDA_MANAGER_RETRY_AFTER": "0"}
    team.lane["securityContext"]["readOnlyRootFilesystem"] = True
    team.save_template()
    team.tick()
    team.wait_until_holding()
    [name] = [pod["metadata"]["name"] for pod in team.items("pods")]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    path = f"/api/v1/namespaces/{team.namespace}/pods/{name}/eviction"
    team.kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(eviction))
    team.wait_until_over()
    wait_until(lambda: not team.items("pods"))
    assert on_origin(team, "show", f"{SNAPSHOT}:draft.txt") == "half"

    for _ in range(3):
        team.tick(codes=(0, 1))
    team.wait_until_holding()
    assert (team.shared / "resumed").read_text() == "half\n"
    assert not any("blocked:" in body for body in team.github.bodies(7))


def test_logs_follows_a_lane_and_stop_keeps_its_work_and_its_log(team):
    team.use_script(HALFWAY.replace("hold", "trap 'echo told to stop' TERM; hold"))
    team.tick()
    team.wait_until_holding()
    follow = ["fleetrules", "logs", "7", "--follow"]
    with subprocess.Popen(
        follow, cwd=team.checkout, env=team.environ, stdout=subprocess.PIPE, text=True
    ) as following:
        assert following.stdout.readline() == "working as 10001\n"
        team.run("fleetrules stop 7")
        assert "told to stop" in following.communicate(timeout=60)[0]
    assert on_origin(team, "show", f"{SNAPSHOT}:draft.txt") == "half"
    assert (team.items("jobs"), "told to stop" in team.run("fleetrules logs 7")) == ([], True)
    team.tick()
    head = on_origin(team, "rev-parse", "fleet/gh7")
    assert team.github.bodies(7)[-1].startswith(f"blocked: lane died at {head}")


def test_a_lane_that_no_node_takes_says_why_and_is_withdrawn_for_nothing(team):
    team.pod["nodeSelector"] = {"size": "enormous"}
    team.save_template()
    team.tick()
    wait_until(lambda: "node affinity/selector" in team.run("fleetrules why 7"))
    team.run("fleetrules stop 7")
    team.tick(codes=(0, 1))
    assert (team.items("jobs,pods"), team.attempts()[0]["outcome"]) == ([], "not_started")
    assert team.github.live_claims(7) == []


def test_a_lane_past_its_memory_limit_has_crashed(team):
    team.use_script("eaten=$(head -c 900M /dev/zero | tr '\\0' x)")
    team.lane["resources"] = {"limits": {"memory": "200Mi"}}
    team.save_template()
    assert turn(team)["outcome"] == "crash"


def test_an_image_whose_fleetrules_is_too_old_says_so(team):
    old = team.shared / "fleetrules"
    refusal = "/usr/bin/fleetrules unheard-of 2>&1"  # as it would refuse ours
    old.write_text(f"#!/bin/bash\nset -o pipefail; {refusal} | sed s/unheard-of/$1/")
    old.chmod(0o755)
    team.lane["env"].append({"name": "PATH", "value": f"{team.shared}:/usr/bin"})
    team.save_template()
    assert turn(team)["outcome"] == "not_started"
    assert OLD_IMAGE in team.run("fleetrules report --json")


def test_a_lost_create_is_forestalled_by_a_job_that_runs_nothing(team):
    """The create is held back, and sent only after the wake has given the attempt up."""
    real, held = (team.fleet.bin / "kubectl").resolve(), team.shared / "held"
    team.fleet.program(
        "kubectl",
        f'case "$*" in *"jobs?fieldValidation=Strict -f"*)'
        f" [ -e {held} ] || {{ cat >{held}; echo EOF >&2; exit 1; }};; esac\n"
        f'exec {real} "$@"',
    )
    team.tick(codes=(1,))
    assert team.github.live_claims(7) == []
    late = subprocess.run([real, "create", "-f", held], env=team.environ, capture_output=True)
    assert b"AlreadyExists" in late.stderr
    team.wait_until_over()
    assert team.items("pods") == []


def test_a_template_that_the_server_refuses_stops_every_claim(team):
    team.lane["resorces"] = {}
    team.save_template()
    said = team.run("fleetrules tick 2>&1", codes=(1,))
    [line] = [line for line in said.splitlines() if "FAILED" in line]
    assert ("job.yaml" in line, "resorces" in line, team.github.bodies(7)) == (True, True, [])
    assert team.run("fleetrules doctor --json", codes=(1,)).count("resorces") == 1
