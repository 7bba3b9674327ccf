"""A lane's Job, and the two stored formats that pass between a wake and a pod."""

import json
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

from fleetrules import Quota
from fleetrules.agents.environment import lane_environment
from fleetrules.agents.limits import kill_after
from fleetrules.kubernetes import manifest, messages
from fleetrules.model.attempt import Oversight, Tokens
from fleetrules_shim.adapters.kubernetes.lane import Placement
from fleetrules_shim.system import files
from tests.cluster.shapes import DONE, NOW, SPENT, dispatch, template

STORED = Path(__file__).with_name("stored") / "1"


def job_for(document, planned=None):
    planned = planned or dispatch()
    order = messages.order_for(planned, "https://example.invalid/a/b", 30)
    return manifest.lane_job(manifest.read_template(document).unwrap(), planned.attempt, order, NOW)


def order_in(job):
    return job["spec"]["template"]["spec"]["containers"][0]["env"][-1]["value"]


def test_no_template_can_make_a_turn_run_twice_or_vanish_early():
    document = template(restartPolicy="OnFailure", activeDeadlineSeconds=5)
    document["metadata"] |= {"generateName": "x-", "labels": {"team": "a"}}
    document["spec"] |= {"parallelism": 3, "backoffLimit": 6, "ttlSecondsAfterFinished": 0}
    document["spec"] |= {"completionMode": "Indexed", "backoffLimitPerIndex": 2}
    before = json.dumps(document)
    job = job_for(document).unwrap()
    spec, pod = job["spec"], job["spec"]["template"]["spec"]
    assert (spec["parallelism"], spec["completions"], spec["backoffLimit"]) == (1, 1, 0)
    assert not {"completionMode", "backoffLimitPerIndex"} & set(spec)
    assert spec["ttlSecondsAfterFinished"] > spec["activeDeadlineSeconds"] > 600 + kill_after(1800)
    assert (pod["restartPolicy"], "activeDeadlineSeconds" in pod) == ("Never", False)
    assert (job["metadata"]["name"], job["metadata"]["labels"]["team"]) == (
        "lane-gh7-0123456789ab",
        "a",
    )
    assert json.dumps(document) == before


@pytest.mark.parametrize("asked", [{}, {"automountServiceAccountToken": True}])
def test_a_lane_gets_a_service_account_token_only_if_the_template_asks(asked):
    pod = job_for(template(**asked)).unwrap()["spec"]["template"]["spec"]
    assert pod["automountServiceAccountToken"] is bool(asked)


@pytest.mark.parametrize("asked", [{}, {"karpenter.sh/do-not-disrupt": "false"}])
def test_karpenter_leaves_a_lane_alone_unless_the_template_says_otherwise(asked):
    document = template()
    document["spec"]["template"]["metadata"] = {"annotations": asked}
    annotations = job_for(document).unwrap()["spec"]["template"]["metadata"]["annotations"]
    assert annotations == (asked or {"karpenter.sh/do-not-disrupt": "true"})


def test_a_template_may_bring_the_working_volume():
    document = template(volumes=[{"name": "fast", "ephemeral": {}}])
    mounts = [{"name": "fast", "mountPath": messages.ROOT}]
    document["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = mounts
    pod = job_for(document).unwrap()["spec"]["template"]["spec"]
    assert (pod["containers"][0]["volumeMounts"], len(pod["volumes"])) == (mounts, 1)


def test_the_order_arrives_as_written_with_nothing_for_kubernetes_to_expand():
    planned = dispatch(command=("sh", "-c", "echo $(GH_TOKEN) $$ \\$"), brief="$(KEY) 预算\n")
    job = job_for(template(), planned).unwrap()
    order = messages.read_order(order_in(job)).unwrap()
    assert (order.command, order.brief) == (planned.command, planned.brief)
    assert not any(text in json.dumps(job) for text in ("$", planned.attempt.title))


def test_a_lane_gets_all_of_the_containers_variables():
    planned = dispatch(oversight=Oversight("codex", variables=("OPENAI_*", "LEVEL=high")))
    patterns = messages.order_for(planned, "", 30).oversight.variables
    assert lane_environment({"ANY": "1"}, patterns) == {"ANY": "1", "LEVEL": "high"}


def test_an_order_that_no_process_could_be_given_is_refused():
    assert "120,000 bytes" in job_for(template(), dispatch(brief="预" * 41_000)).failure()


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("https://me:se@cr:et@host/a/b@c.git", "https://host/a/b@c.git"),
        ("https://token@host/a?private_token=x", "https://host/a"),
        ("ssh://git:secret@host:22/a", "ssh://git@host:22/a"),
        ("git@host:a/b.git", "git@host:a/b.git"),
    ],
)
def test_origins_login_stays_behind(given, kept):
    assert messages.order_for(dispatch(), given, 30).origin == kept


@pytest.mark.parametrize(
    ("document", "named"),
    [
        ([], "kind Job"),
        (template() | {"kind": "CronJob"}, "kind Job"),
        (template() | {"metadata": None}, "metadata.namespace"),
        (template() | {"metadata": {"namespace": "a/../b"}}, "metadata.namespace"),
        (template() | {"metadata": {"namespace": "a", "labels": ["x"]}}, "labels"),
        (template() | {"spec": 3}, "containers"),
        (template(containers=[]), "containers"),
        (template(containers=[{"name": "a"}]), "image"),
        (template(containers=[{"name": "a", "image": "b", "env": {"A": "1"}}]), "env"),
        (template(volumes=["x"]), "volumes"),
    ],
)
def test_a_wrong_template_is_told_its_fault(document, named):
    assert named in manifest.read_template(document).failure()


@pytest.mark.parametrize("character", ["x", "𝕏", "\x01", "\ud800"], ids=ascii)
def test_any_report_fits_a_termination_message_and_keeps_its_figures(character):
    long, tokens = character * 5000, Tokens(10**9, 10**9, 10**9)
    turn = replace(DONE, error=long, model=long, denied=(long,) * 99, tokens=tokens, resets_at=NOW)
    quota = (Quota("🙂" * 30, 100, NOW, NOW),) * 4
    progress = replace(SPENT, activity=long, model=long, quota=quota)
    data = messages.report_bytes(messages.PodReport(replace(turn, quota=quota), progress))
    read = messages.read_report(data.decode()).unwrap()
    assert len(data) <= messages.REPORT_BYTES
    assert (read.turn.cost, read.turn.tokens, read.progress.cost) == (DONE.cost, tokens, SPENT.cost)


def test_what_the_first_format_stored_still_opens():
    order = messages.read_order((STORED / "order.json").read_text()).unwrap()
    report = messages.read_report((STORED / "report.json").read_text()).unwrap()
    placement = files.read_json(Placement, STORED / "placement.json")
    assert (order.command, order.budget) == (("agent", "$HOME"), Decimal("0.2"))
    assert (report.turn, report.progress) == (DONE, SPENT)
    assert (placement.namespace, placement.created, placement.started_at) == ("fleet", True, NOW)


def test_an_order_has_every_key_that_the_first_format_needs():
    stored = json.loads((STORED / "order.json").read_text())
    written = json.loads(messages.order_text(messages.order_for(dispatch(), "", 30)))
    assert stored.keys() <= written.keys()


def test_an_order_has_a_version_that_an_image_without_the_guard_refuses():
    order = messages.order_for(dispatch(oversight=Oversight(confinement="guard")), "", 30)
    assert json.loads(messages.order_text(order))["format_version"] > 1


def test_an_order_of_format_2_opens_whole():
    order = messages.read_order((STORED.with_name("2") / "order.json").read_text()).unwrap()
    assert (order.oversight.confinement, order.attempt) == ("guard", dispatch().attempt.key)
