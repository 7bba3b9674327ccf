"""One wake, from gather to report."""

from typing import NamedTuple

from fleetrules import Action, Plan, PostStatus, Snapshot, midwake
from fleetrules.formats import log_lines
from fleetrules.model.actions import Outcome
from fleetrules.planner import follow_up
from fleetrules_shim.ports import Ports
from fleetrules_shim.wake.gather import gather, refresh
from fleetrules_shim.wake.runner import Journal, Runner


class Wake(NamedTuple):
    """`outcomes` are those of the plan's actions, then of the follow-up's."""

    snapshot: Snapshot
    plan: Plan
    follow_up: tuple[Action, ...]
    outcomes: tuple[Outcome, ...]
    status_line: str


def wake(ports: Ports, log: Journal, *, post_status: bool = True) -> Wake:
    snapshot = gather(ports)
    plan = snapshot.plan()
    _tell(plan, log)

    runner = Runner(ports, snapshot, log, pausable=True)
    outcomes = runner.run(plan.actions)
    if runner.started and not runner.is_paused():
        ports.site.wait(runner.started, midwake.START_WAIT_SECONDS)

    now = refresh(ports, runner.snapshot, lanes_changed=bool(plan.actions))
    final = follow_up(now.rules, now.board, now.lanes, now.budget, plan, outcomes)
    _tell(final, log, with_failures=not runner.is_paused())
    closing = tuple(a for a in final.actions if post_status or not isinstance(a, PostStatus))
    outcomes += runner.run(closing)
    log.out(final.status.line)
    return Wake(snapshot, plan, closing, tuple(outcomes), final.status.line)


def dry_run(ports: Ports, log: Journal) -> None:
    plan = gather(ports).plan()
    _tell(plan, log)
    for line in filter(None, map(log_lines.would, plan.actions)):
        log.out(f"[dry-run] {line}")
    log.out(plan.status.line)


def _tell(plan: Plan, log: Journal, *, with_failures: bool = True) -> None:
    for note in plan.notes:
        log.note(note)
    for failure in plan.failures if with_failures else ():
        log.failed(failure)
