"""`doctor --try` and `--tests`: run the library's scratch lane, and see what it left."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from returns.pipeline import is_successful

from fleetrules import Attempt, Dispatch, Progress, Snapshot, Turn
from fleetrules.formats.script_files import unstarted_turn
from fleetrules.formats.text import one_line, split_lines
from fleetrules.operator import tryout
from fleetrules.operator.doctor import Finding
from fleetrules.wake.act import carry_out
from fleetrules.wake.read import refresh, with_pool
from fleetrules_shim.adapters.confinement import scratch_folder
from fleetrules_shim.adapters.local import job_for
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.pool import ConfiguredPool
from fleetrules_shim.checkout import keys
from fleetrules_shim.cli.common import Refusal, between_wakes
from fleetrules_shim.lane.supervisor.records import CappedLog
from fleetrules_shim.lane.supervisor.turn import run_turn
from fleetrules_shim.system import files
from fleetrules_shim.system.git import CHECKOUT_TIMEOUTS, Git
from fleetrules_shim.system.processes import stop_signals


def try_a_lane(machine: Machine) -> Iterator[Finding]:
    """Wakes are kept out only while the money is checked and stored, not during the turn."""
    keys.read(keys.keys_path())  # without them, the lane would get the manager's token
    if wrong := machine.refusal():
        raise Refusal(str(wrong))
    with between_wakes(machine), ExitStack() as held:
        seen = machine.gather()
        if seen.lanes.pool:  # no other checkout may spend the same room meanwhile
            held.callback((pool := ConfiguredPool(machine.local)).unlock)
            if not pool.lock():
                raise Refusal("another checkout of the pool is starting lanes; try again")
            seen = machine.run(with_pool(seen))
        started = tryout.start(seen)
        if not is_successful(started):
            yield Finding(
                "fail", "try", f"nothing was tried: {started.failure()}", "mend that first"
            )
            return
        lane = started.unwrap()
        _store(machine, seen, lane.attempt)
    log = machine.local.state / "try.log"
    turn, progress, done = _run(machine, lane, log)
    with between_wakes(machine):
        seen = machine.run(refresh(seen, worktrees=False))
        _store(machine, seen, replace(lane.attempt, turn=turn, ended_at=turn.ended_at))
    yield from tryout.judge(lane, turn, progress, done, str(log))


def try_the_tests(machine: Machine) -> Finding:
    """Run set-up and `test-command` where a lane would start. It costs nothing."""
    keys.read(keys.keys_path())
    local = machine.local
    settings = machine.policy().settings
    if finding := tryout.why_no_tests(settings):
        return finding
    folder, log = local.lane_root / f"tests-{os.getpid()}", local.state / "tests.log"
    files.make_private(local.state)
    lane = tryout.scratch_lane(settings, (), local.checkout.as_posix(), folder.as_posix())
    turn, *_ = _run(machine, lane, log)
    last_lines = " ".join(split_lines(files.text_or_empty(log).strip())[-2:])
    return tryout.judge_tests(lane, turn, one_line(last_lines, 300), str(log))


def _store(machine: Machine, seen: Snapshot, attempt: Attempt) -> None:
    outcomes = machine.run(carry_out(seen, tryout.store(seen, attempt)))
    if outcomes[0].state != "done":
        raise Refusal(f"the turn's charge cannot be stored in {machine.local.state}")


def _run(machine: Machine, lane: Dispatch, log_path: Path) -> tuple[Turn, Progress, set[str]]:
    """Run the turn. Returns it, its last progress, and the steps that left their trace."""
    local, folder = machine.local, Path(lane.attempt.worktree)
    git = machine.git.for_base(lane.attempt.base)
    progress = [Progress()]
    try:
        job = job_for(local, lane, lane.attempt.claimed_at)
        if lane.command:
            files.write_atomically(Path(lane.brief_path), lane.brief.encode())
        log_path.unlink(missing_ok=True)
        scratch = scratch_folder(local, git, folder, sandboxed=job.places is not None)
        with scratch, closing(CappedLog(log_path)) as log, stop_signals() as received:
            if not lane.command:  # the tests must pass on what lanes get, not on the checkout
                to_the_base = ("checkout", "--quiet", "--detach", git.start_point(local.checkout))
                git.text(folder, *to_the_base, timeouts=CHECKOUT_TIMEOUTS)
            before = git.commit_of(folder, "HEAD")
            turn = run_turn(
                job,
                log,
                local.environ,
                progress.append,
                cwd=job.cwd,
                stdin=job.stdin,
                mark=folder.name,
                places=job.places,
                should_stop=lambda: bool(received),
            )
            return turn, progress[-1], _steps_done(git, folder, before)
    except OSError as error:
        return unstarted_turn(files.describe(error), machine.clock.now()), progress[-1], set()


def _steps_done(git: Git, folder: Path, first_commit: str | None) -> set[str]:
    notes = git.try_text(folder, "config", "--file", tryout.NOTES_FILE, "--name-only", "--list")
    done = {name.removeprefix("try.") for name in (notes or "").split()} - {"commit"}
    if git.commit_of(folder, "HEAD") != first_commit:
        done.add("commit")
    return done
