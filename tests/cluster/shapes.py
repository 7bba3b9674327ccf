"""Templates, dispatches, and statuses as Kubernetes 1.34 writes them."""

from datetime import UTC, datetime
from decimal import Decimal

from fleetrules import Attempt, Dispatch
from fleetrules.kubernetes import messages
from fleetrules.model.attempt import Oversight, Progress, Turn

NOW = datetime(2026, 9, 1, 12, tzinfo=UTC)
DONE = Turn("done", 0, NOW, Decimal("0.17"), 40)
SIGNALLED = Turn("stopped", 1, NOW, Decimal("0.3"), 40, cause="evicted", cut_short=True)
SPENT = Progress(Decimal("0.3"), model="small")
RUNNING = {"running": {"startedAt": "2026-09-01T12:00:05Z"}}


def template(**pod):
    lane = {"name": "lane", "image": "example.invalid/lane"}
    spec = {"template": {"spec": {"containers": [lane]} | pod}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"namespace": "f"}, "spec": spec}


def dispatch(issue=7, **changes):
    attempt = Attempt(
        issue,
        NOW,
        "claimed",
        token="0123456789ab",
        budget=Decimal("0.2"),
        timeout=1800,
        worktree=f"{messages.LANE_ROOT}/lane-gh{issue}",
        title="A title from the board",
        site="kubernetes",
    )
    fields = {"command": ("agent",), "custom": True, "brief": "Mend it.\n"}
    fields |= {"brief_path": f"{messages.ROOT}/brief.md", "oversight": Oversight("command")}
    return Dispatch(id="dispatch", rule="R1", issue=issue, attempt=attempt, **fields | changes)


def report(turn=None, progress=None):
    return messages.report_bytes(messages.PodReport(turn, progress)).decode()


def terminated(code, message="", reason="Error"):
    times = {"startedAt": "2026-09-01T12:00:05Z", "finishedAt": "2026-09-01T12:01:05Z"}
    return {"terminated": {"exitCode": code, "reason": reason, "message": message} | times}


def pod_status(phase, state=None, **more):
    containers = [{"name": "lane", "state": state}] if state else []
    return {"phase": phase, "containerStatuses": containers} | more


def condition(kind, reason="", status="True", message=""):
    return {"conditions": [{"type": kind, "status": status, "reason": reason, "message": message}]}
