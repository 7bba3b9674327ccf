"""The wake's side of a cluster, against a stand-in for kubectl that can fail in any way."""

import json
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from returns.pipeline import is_successful

from fleetrules import Lane
from fleetrules.wake import requests
from fleetrules_shim.adapters.kubernetes import kubectl
from tests.cluster.shapes import (
    DONE,
    NOW,
    RUNNING,
    SIGNALLED,
    SPENT,
    condition,
    dispatch,
    pod_status,
    report,
    terminated,
)

ATTEMPT, NAME = dispatch().attempt, "lane-gh7-0123456789ab"
LATER = NOW + timedelta(minutes=5)
CREATE = "create /apis/batch"
FORBIDDEN = "Error from server (Forbidden): exceeded quota"


def seen(cluster, **how):
    return cluster.site(**how).sight([ATTEMPT])[0]


def collected(cluster):
    cluster.site().end(ATTEMPT, "its Job has ended").unwrap()
    return seen(cluster).lane


def start(cluster, job=None, pod=None):
    assert cluster.site().launch(dispatch(), NOW).unwrap() == NOW
    if job:
        cluster.set_status(NAME, job, pod)


def finish(cluster):
    ended = pod_status("Succeeded", terminated(0, report(DONE)))
    start(cluster, {"succeeded": 1} | condition("Complete"), ended)


def receipt(cluster, suffix):
    return (cluster.local.receipts / f"lane-gh7.{suffix}").read_text()


def test_a_finished_job_is_copied_and_let_go_and_never_started_again(cluster):
    finish(cluster)
    assert (seen(cluster).lane.receipt, [*cluster["jobs"]]) == (False, [NAME])  # a look is no end
    lane = collected(cluster)
    assert (lane.receipt, lane.alive, lane.turn, lane.started_at) == (True, False, DONE, NOW)
    assert receipt(cluster, "log") == f"the log of {NAME}\n\n=== EXIT code=0 ===\n"
    assert (receipt(cluster, "done"), cluster["jobs"]) == ("0\n", {})

    cluster["requests"] = []
    assert (seen(cluster).lane, cluster.site().launch(dispatch(), LATER).unwrap()) == (lane, NOW)
    assert cluster["requests"] == []
    cluster.site().forget(ATTEMPT).unwrap()
    assert list(cluster.local.state.glob("lanes/*")) == []


def test_a_preview_writes_nothing(cluster, home):
    finish(cluster)
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    assert seen(cluster, writes=False).lane.turn == DONE
    assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == before
    assert NAME in cluster["jobs"]


def test_a_job_stays_until_its_result_is_stored(cluster):
    finish(cluster)
    (in_the_way := cluster.local.receipts / "lane-gh7.log").mkdir()
    cluster.site().end(ATTEMPT, "its Job has ended").failure()
    assert (seen(cluster).lane.receipt, [*cluster["jobs"]]) == (False, [NAME])
    in_the_way.rmdir()
    assert collected(cluster).turn == DONE


def test_a_log_that_cannot_be_had_keeps_the_job_but_not_the_result_waiting(cluster):
    finish(cluster)
    cluster.fault("/log")
    assert collected(cluster).turn == DONE
    assert ("no log from the Job" in receipt(cluster, "log"), [*cluster["jobs"]]) == (True, [NAME])


@pytest.mark.parametrize("lands", [True, False])
def test_after_a_lost_reply_a_second_launch_makes_no_second_job(cluster, lands):
    cluster.fault(CREATE, lands=lands)
    assert not is_successful(cluster.site().launch(dispatch(), NOW))
    assert cluster.site().launch(dispatch(), LATER).unwrap() == (NOW if lands else LATER)
    assert [*cluster["jobs"]] == [NAME]


def test_a_job_whose_reply_was_lost_cannot_be_cancelled_and_is_found(cluster):
    cluster.fault(CREATE, lands=True)
    site = cluster.site()
    site.launch(dispatch(), NOW).failure()
    assert "started after all" in site.cancel(ATTEMPT).failure()
    assert (seen(cluster).lane.started_at, seen(cluster).lane.alive) == (NOW, True)


def test_a_create_that_may_be_on_its_way_is_cancelled_only_by_taking_its_name(cluster):
    cluster.fault(CREATE, times=2)
    cluster.site().launch(dispatch(), NOW).failure()
    cluster.site().cancel(ATTEMPT).failure()
    for _ in range(2):
        cluster.site().cancel(ATTEMPT).unwrap()
    assert cluster["jobs"][NAME]["spec"]["parallelism"] == 0
    assert "withdrawn" in cluster.site().launch(dispatch(), LATER).failure()
    assert seen(cluster).lane == Lane(ATTEMPT.key)


def test_a_create_that_was_refused_needs_no_cancelling(cluster):
    cluster.fault(CREATE, FORBIDDEN, times=9)
    assert "exceeded quota" in cluster.site().launch(dispatch(), NOW).failure()
    cluster["requests"] = []
    cluster.site().cancel(ATTEMPT).unwrap()
    assert cluster["requests"] == []


@pytest.mark.parametrize("long_ago", [False, True])
def test_where_no_job_is_accepted_a_lost_create_is_given_up_only_much_later(cluster, long_ago):
    cluster.fault(CREATE)
    cluster.fault(CREATE, FORBIDDEN)
    cluster.site().launch(dispatch(), datetime.now(UTC) - timedelta(days=long_ago)).failure()
    assert is_successful(cluster.site().cancel(ATTEMPT)) is long_ago


@pytest.mark.parametrize("on", ["/jobs", "/pods"])
@pytest.mark.parametrize("out", ["", "<html>", "{}", '{"items": [{}]}'])
def test_no_answer_is_unknown_and_not_empty(cluster, on, out):
    start(cluster, {"active": 1}, pod_status("Running", RUNNING))
    cluster.fault(on, out=out)
    sighting = seen(cluster)
    assert (sighting.lane, sighting.unreadable.issue) == (Lane(ATTEMPT.key), None)


def test_a_lane_keeps_its_cluster_when_the_context_and_the_setting_change(cluster):
    start(cluster, {"active": 1}, pod_status("Running", RUNNING))
    cluster["context"] = "elsewhere"
    del cluster.environ["EDDA_MANAGER_JOB_TEMPLATE"]
    local_one = replace(dispatch(8).attempt, site="")
    sightings = cluster.answer(requests.SightLanes((local_one, ATTEMPT)))
    assert [each.lane.alive for each in sightings] == [None, True]
    assert cluster.answer(requests.CheckSite(frozenset(), ())).site == ""
    assert (
        "job-template" in cluster.answer(requests.PrepareLane(dispatch(9), classic=False)).failure()
    )


def test_a_steady_wake_asks_twice_for_any_mix_of_lanes(cluster, monkeypatch):
    site, planned = cluster.site(), [dispatch(issue) for issue in (7, 8, 9)]
    attempts = [each.attempt for each in planned]
    for each in planned:
        site.launch(each, NOW).unwrap()
    running, pending, refused = cluster["jobs"]
    cluster.set_status(running, {"active": 1}, pod_status("Running", RUNNING))
    cluster.set_status(pending, {"active": 1}, pod_status("Pending"))
    cluster["events"] = [{"involvedObject": {"name": refused}, "message": "exceeded quota"}]
    cluster.site().sight(attempts)

    cluster["requests"], site = [], cluster.site()
    monkeypatch.setattr(kubectl, "_FRESH_SECONDS", float("inf"))
    for _ in range(2):
        waiting = [each.lane.waiting for each in site.sight(attempts)]
        assert waiting == ["", "its pod is pending", "exceeded quota"]
    assert len(cluster["requests"]) == 2
    site.launch(dispatch(10), NOW).unwrap()
    assert site.sight([dispatch(10).attempt])[0].lane.alive  # though the listing is older

    monkeypatch.setattr(kubectl, "_FRESH_SECONDS", 0)
    cluster.set_status(running, {"active": 1}, pod_status("Running", terminated(0, report(DONE))))
    assert site.sight(attempts)[0].lane.turn == DONE


def test_a_job_that_vanished_is_lost_and_gets_its_receipt_when_it_is_ended(cluster):
    start(cluster)
    cluster["jobs"] = {}
    assert seen(cluster).lane == Lane(ATTEMPT.key, alive=False, started_at=NOW)
    cluster.site().end(ATTEMPT, "it is gone").unwrap()
    assert seen(cluster).lane == Lane(ATTEMPT.key, receipt=True, alive=False, started_at=NOW)
    assert receipt(cluster, "done") == "stopped\n"


def test_a_job_that_waits_is_withdrawn_as_unplaced(cluster):
    start(cluster)
    cluster["events"] = [{"involvedObject": {"name": NAME}, "message": "exceeded quota"}]
    cluster.site().end(ATTEMPT, "it waited").unwrap()
    turn = seen(cluster).lane.turn
    assert (turn.cause, turn.ran, turn.error) == ("unplaced", False, "exceeded quota")
    assert cluster["jobs"] == {}


def test_a_lane_that_is_slow_to_stop_gets_no_receipt_until_it_has(cluster):
    start(cluster, {"active": 1}, pod_status("Running", RUNNING))
    cluster["when_stopped"] = pod_status("Running", RUNNING)
    cluster.environ["EDDA_MANAGER_GH_TIMEOUT"] = "2"
    cluster.site().end(ATTEMPT, "asked to").failure()
    del cluster.environ["EDDA_MANAGER_GH_TIMEOUT"]
    assert (seen(cluster).lane.alive, seen(cluster).lane.receipt) == (True, False)

    cluster.set_status(
        NAME, {"active": 1}, pod_status("Failed", terminated(75, report(SIGNALLED, SPENT)))
    )
    lane = collected(cluster)
    assert (lane.receipt, lane.turn, lane.progress) == (True, None, SPENT)
    assert "asked to" in receipt(cluster, "log")


def test_nothing_of_the_managers_goes_into_a_job(cluster):
    cluster.environ |= {"GH_TOKEN": "the-managers-token", "ANY": "anything-else"}
    start(cluster)
    written = json.dumps(cluster["jobs"])
    assert not any(text in written for text in ("managers-token", "anything-else", "hunter2"))
    cluster.environ["EDDA_MANAGER_SETUP_COMMAND"] = '["login", "the-managers-token"]'
    assert [each.place for each in cluster.site().preflight()] == ["setup-command"]


def test_each_thing_that_is_missing_gets_one_line(cluster):
    def lines():
        site = cluster.site()
        return [str(each) for each in site.readiness((), ("agent",)).unknowns or site.preflight()]

    assert (lines(), cluster["jobs"]) == ([], {})
    cluster.fault("dryRun", FORBIDDEN)
    assert lines() == [f"{cluster.template}: {FORBIDDEN}"]
    cluster.fault("accessreviews", "connection refused")
    assert lines() == ["namespace f of home: connection refused"]
    cluster["denied"] = ["create jobs", "get pods/log"]
    assert [line.split(" in ")[0] for line in lines()] == [
        "the permission to create jobs",
        "the permission to get pods/log",
    ]
    cluster.template.write_text('{"kind": "Pod"}')
    assert lines() == [f"{cluster.template}: it must hold one manifest, of kind Job"]
    cluster.template.unlink()
    cluster.kubectl.unlink()
    assert [line.partition(":")[0] for line in lines()] == ["kubectl", str(cluster.template)]


def test_without_a_template_nothing_of_this_is_loaded(cluster):
    del cluster.environ["EDDA_MANAGER_JOB_TEMPLATE"]
    code = (
        "import sys; from fleetrules_shim.cli.main import main; main(['lanes']); main(['tick']);"
        "print([name for name in sys.modules if 'kubernetes' in name])"
    )
    out = subprocess.check_output(
        [sys.executable, "-c", code], cwd=cluster.checkout, env=cluster.environ
    )
    assert out.splitlines()[-1] == b"[]"
