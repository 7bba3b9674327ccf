"""What each state of a Job and its pod comes to."""

from datetime import timedelta
from decimal import Decimal

import pytest

from fleetrules.kubernetes import jobs
from tests.cluster.shapes import (
    DONE,
    NOW,
    RUNNING,
    SIGNALLED,
    SPENT,
    condition,
    pod_status,
    report,
    terminated,
)

ACTIVE, COMPLETE = {"active": 1}, {"succeeded": 1} | condition("Complete")
DISRUPTED = condition("DisruptionTarget", "EvictionByEvictionAPI")
TOLD_TO_STOP = terminated(75, report(SIGNALLED, SPENT))


def failed(reason, pods=1):
    return {"failed": pods} | condition("Failed", reason)


def judge(job, *pods, deleted=False, minutes=1, stopped=False):
    head = {"labels": {"fleetrules/job": "j"}} | ({"deletionTimestamp": "now"} if deleted else {})
    return jobs.judge(
        None if job is None else jobs.read_job({"metadata": {"name": "j"}, "status": job}),
        [
            jobs.read_pod({"metadata": head | {"name": f"p{n}"}, "status": status})
            for n, status in enumerate(pods)
        ],
        "lane",
        now=NOW + timedelta(minutes=minutes),
        expires_at=NOW + timedelta(hours=1),
        stopped=stopped,
    )


@pytest.mark.parametrize(
    ("job", "pods", "waiting"),
    [
        ({}, [], jobs.NO_POD),
        (condition("Suspended"), [], "the Job is suspended"),
        (ACTIVE, [pod_status("Pending")], "its pod is pending"),
        (
            ACTIVE,
            [pod_status("Pending", **condition("PodScheduled", "Unschedulable", "False", "0/3"))],
            "Unschedulable: 0/3",
        ),
        (
            ACTIVE,
            [pod_status("Pending", {"waiting": {"reason": "ErrImagePull", "message": "no\nsuch"}})],
            "ErrImagePull: no such",
        ),
        (ACTIVE, [pod_status("Running", RUNNING)], ""),
        (ACTIVE, [], ""),  # its pod has just gone, and the Job has yet to say how
        (failed("DeadlineExceeded"), [pod_status("Running", RUNNING)], ""),
        (None, [pod_status("Running", RUNNING)], ""),
        (ACTIVE, [pod_status("Failed", terminated(1)), pod_status("Running", RUNNING)], ""),
    ],
)
def test_a_lane_goes_on_while_a_pod_may_run(job, pods, waiting):
    verdict = judge(job, *pods)
    assert (verdict.over, verdict.waiting, verdict.turn) == (False, waiting, None)


def test_a_report_is_the_turn_even_while_a_second_container_keeps_the_job_alive():
    assert judge(ACTIVE, pod_status("Running", terminated(0, report(DONE)))).turn == DONE


@pytest.mark.parametrize(
    ("job", "pod", "outcome", "cause", "cost"),
    [
        (ACTIVE, pod_status("Failed", TOLD_TO_STOP, **DISRUPTED), "stopped", "evicted", "0.3"),
        (ACTIVE, pod_status("Failed", RUNNING, **DISRUPTED), "stopped", "evicted", None),
        (failed("PodFailurePolicy"), None, "stopped", "evicted", None),
        (failed("DeadlineExceeded"), None, "timeout", "timeout", None),
        (
            failed("DeadlineExceeded"),
            pod_status("Failed", TOLD_TO_STOP),
            "timeout",
            "timeout",
            "0.3",
        ),
        (
            failed("BackoffLimitExceeded"),
            pod_status("Failed", terminated(137, report(None, SPENT), "OOMKilled")),
            "crash",
            "crash",
            "0.3",
        ),
        (ACTIVE, pod_status("Failed", TOLD_TO_STOP, reason="Evicted"), "crash", "crash", "0.3"),
        (ACTIVE, pod_status("Failed", terminated(2, "{broken")), "crash", "crash", None),
        (failed("BackoffLimitExceeded"), None, "crash", "crash", None),
        (COMPLETE, None, "done", None, None),
    ],
)
def test_a_turn_that_is_cut_off_may_have_spent_more_and_left_work(job, pod, outcome, cause, cost):
    turn = judge(job, *filter(None, [pod])).turn
    assert (turn.outcome, turn.cause, turn.cost) == (outcome, cause, cost and Decimal(cost))
    assert (turn.ran, turn.changed, turn.cut_short) == (True, True, True)


@pytest.mark.parametrize(
    ("pod", "cause", "words"),
    [
        (None, "unplaced", "never had a pod"),
        (pod_status("Failed", reason="OutOfcpu"), "unplaced", "OutOfcpu"),
        (
            pod_status("Failed", initContainerStatuses=[{"name": "i", "state": terminated(3)}]),
            "setup",
            "init container i ended with exit 3",
        ),
        (pod_status("Failed", terminated(128, "not found", "StartError")), None, "cannot run"),
        (
            pod_status("Failed", terminated(2, "error: argument VERB: invalid choice: 'pod' (")),
            None,
            jobs.OLD_IMAGE,
        ),
    ],
)
def test_a_lane_that_never_ran_says_why(pod, cause, words):
    job = failed("BackoffLimitExceeded") if pod else failed("DeadlineExceeded", pods=0)
    turn = judge(job, *filter(None, [pod])).turn
    assert (turn.ran, turn.changed, turn.cause, words in turn.error) == (False, False, cause, True)


def test_a_report_of_a_later_format_is_named():
    turn = judge(COMPLETE, pod_status("Succeeded", terminated(0, '{"format_version": 2}'))).turn
    assert (turn.ran, turn.cost, "upgrade fleetrules" in turn.error) == (True, None, True)


def test_a_lane_that_we_stopped_or_that_vanished_has_no_turn_but_what_it_spent():
    pod = pod_status("Failed", TOLD_TO_STOP)
    for verdict in (judge(ACTIVE, pod, stopped=True), judge(None, pod)):
        assert (verdict.over, verdict.turn, verdict.progress) == (True, None, SPENT)
    assert judge(None) == jobs.LaneState(over=True)


def test_a_pod_on_a_lost_node_counts_until_its_own_supervisor_must_have_ended_it():
    lost = pod_status("Running", RUNNING, **DISRUPTED)
    assert not judge(ACTIVE, lost, deleted=True, minutes=59).over
    assert not judge(ACTIVE, lost, minutes=61).over
    assert judge(failed("DeadlineExceeded"), lost, deleted=True, minutes=61).turn.cause == "evicted"
