"""Hands a job to a detached supervisor, and waits until that has recorded itself."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from fleetrules import Attempt, Dispatch
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.local.site import anchored
from fleetrules_shim.adapters.supervisor.records import OCCUPIED, Job, LaneFiles
from fleetrules_shim.adapters.system import files, processes

# They are meant to outlive us; a handle that is dropped would warn of just that.
supervisors: list["subprocess.Popen[bytes]"] = []


def spawn(local: LocalConfig, attempt: Attempt) -> "subprocess.Popen[bytes]":
    """A supervisor that waits for its cue. If we end without giving it, it ends too."""
    python = [sys.executable, *["-E"] * sys.flags.ignore_environment, "-P", "-m"]
    argv = [*python, "fleetrules_shim.lanes.supervisor", str(local.state), attempt.key, "--on-cue"]
    supervisors.append(
        processes.start_detached(argv, local.checkout, local.environ, subprocess.PIPE)
    )
    return supervisors[-1]


def start_lane(
    local: LocalConfig, dispatch: Dispatch, now: datetime, ready: "subprocess.Popen[bytes] | None"
) -> datetime:
    """The time of the start, which is earlier than `now` if a killed wake had made it."""
    job, lane_files = job_for(local, dispatch, now), LaneFiles(local.state, dispatch.attempt.key)
    files.write_json(lane_files.job, job)
    supervisor = ready or spawn(local, dispatch.attempt)
    assert supervisor.stdin
    with suppress(OSError), supervisor.stdin as cue:  # if it has died, its exit code says more
        cue.write(b"\n")

    give_up = time.monotonic() + 30 + 2 * job.git_timeout
    while not lane_files.record.exists() and supervisor.poll() is None:
        if time.monotonic() > give_up:
            processes.end_tree(supervisor.pid)
            break
        time.sleep(0.02)
    if not lane_files.record.exists():
        if supervisor.poll() == OCCUPIED:
            raise OSError(f"another attempt's processes still work in {job.worktree}")
        raise OSError(
            f"the supervisor ended before it started the agent (exit {supervisor.poll()})"
        )
    record = lane_files.read_record().value_or(None)
    return record.started_at if record else now


def job_for(local: LocalConfig, dispatch: Dispatch, now: datetime) -> Job:
    def located(command: tuple[str, ...]) -> tuple[str, ...]:
        return command and (anchored(command[0], local), *command[1:])

    attempt, oversight = dispatch.attempt, dispatch.oversight
    return Job(
        lane=attempt.lane,
        command=located(dispatch.command),
        cwd=attempt.worktree if dispatch.custom else str(local.checkout),
        stdin=dispatch.brief_path if dispatch.custom else None,
        worktree=attempt.worktree,
        receipts=str(local.receipts),
        budget=attempt.budget,
        timeout=attempt.timeout,
        git_timeout=local.settings.gh_timeout,
        started_at=now,
        branch=attempt.branch,
        oversight=replace(oversight, setup=located(oversight.setup)),
    )
