"""The rest of a wake after its reads: plan, act, follow up, report, and store the recording."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from returns.pipeline import is_successful

from fleetrules.duties import settle
from fleetrules.facts.fate import AT_ONCE_SECONDS
from fleetrules.formats import log_lines
from fleetrules.formats.protocol import read_collision
from fleetrules.model.actions import Action, Outcome, Post, PostStatus
from fleetrules.model.plans import Plan
from fleetrules.planner import follow_up
from fleetrules.rules.precedence import resolve
from fleetrules.snapshot import Recording, Snapshot, state_of
from fleetrules.state import clock_is_sound
from fleetrules.wake.act import Performer, dry_run_line
from fleetrules.wake.observe import issues_of, read_board
from fleetrules.wake.read import refresh, with_pool
from fleetrules.wake.requests import (
    CloseBooks,
    IsPaused,
    LoadState,
    LockPool,
    Print,
    Steps,
    UnlockPool,
    Wait,
    ask,
)

_HISTORY_KEPT = timedelta(days=400)


def plan_and_act(snapshot: Snapshot, *, post_status: bool) -> Steps[Recording]:
    plan = snapshot.plan()
    if takes_a_turn := bool(snapshot.lanes.pool and plan.dispatches):
        snapshot = yield from _take_turn_in_pool(snapshot)
        plan = snapshot.plan()
    yield from _log_notes(plan)

    performer = Performer(snapshot, heeds_pause=True)
    outcomes = yield from performer.run(plan.actions)
    if takes_a_turn:
        yield UnlockPool()
    if performer.started and not (yield from performer.is_paused()):
        yield Wait(AT_ONCE_SECONDS, tuple(performer.started))

    now = yield from refresh(performer.snapshot, lanes=bool(plan.actions))
    now, failed = yield from _failed_at_once(now, plan, performer)
    final = follow_up(now.rules, now.board, now.lanes, now.budget, plan, outcomes, failed)
    yield from _log_notes(final, with_failures=not (yield from performer.is_paused()))
    closing = tuple(a for a in final.actions if post_status or not isinstance(a, PostStatus))
    outcomes += yield from performer.run(closing)
    yield Print(final.status.line, to_stdout=True)

    recording = Recording(
        **vars(snapshot),
        planned=plan,
        follow_up=closing,
        outcomes=tuple(outcomes),
        status_line=final.status.line,
    )
    if not (yield from ask(IsPaused())):
        yield from _close_books(recording)
    return recording


def _take_turn_in_pool(seen: Snapshot) -> Steps[Snapshot]:
    """Lock the pool and read it again. Until it is unlocked, the others' share can only shrink."""
    is_ours = yield from ask(LockPool())
    seen = yield from with_pool(seen)
    pool = seen.lanes.pool and replace(seen.lanes.pool, busy=not is_ours)
    return replace(seen, lanes=replace(seen.lanes, pool=pool))


def print_plan(snapshot: Snapshot) -> Steps[None]:
    plan = snapshot.plan()
    yield from _log_notes(plan)
    for line in filter(None, map(dry_run_line, plan.actions)):
        yield Print(f"[dry-run] {line}", to_stdout=True)
    yield Print(plan.status.line, to_stdout=True)


def _failed_at_once(
    now: Snapshot, plan: Plan, performer: Performer
) -> Steps[tuple[Snapshot, set[str]]]:
    """Return the snapshot to judge by, and the keys of new turns that never ran or failed at once.

    Even in three seconds an agent can open a pull request or say that it is blocked, so the board
    is read once more. If that fails, the turns that ran wait for the next wake.
    """
    if not (own := {dispatch.attempt.key for dispatch in plan.dispatches}):
        return now, set()
    failed = settle.failed_at_once(state_of(now), own)
    never_ran = {key for key, turn in failed.items() if not turn.ran}
    if len(never_ran) == len(failed) or (yield from performer.is_paused()):
        return now, never_ran
    board = yield from read_board(issues_of(now.lanes.attempts))
    if board.error:
        return now, never_ran
    now = replace(now, board=board)
    return now, set(settle.failed_at_once(state_of(now), own))


def _log_notes(plan: Plan, *, with_failures: bool = True) -> Steps[None]:
    for note in plan.notes:
        yield Print(note)
    for failure in plan.failures if with_failures else ():
        yield Print(failure)


def _close_books(recording: Recording) -> Steps[None]:
    board, lanes = recording.board, recording.lanes
    actions = (*recording.planned.actions, *recording.follow_up)
    if not all(isinstance(action, PostStatus) for action in actions):
        lanes = yield from ask(LoadState())
    # Only GitHub's answer vouches for the repository's name, and for this machine's clock.
    policy = resolve(recording.rules)
    repository = board.repository or policy.settings.repo
    knows_time = board.github_time is not None and clock_is_sound(board)
    closed = yield from ask(
        CloseBooks(
            recording,
            lanes.attempts,
            tuple(collision_rows(zip(actions, recording.outcomes, strict=True))),
            repository=None if board.error else repository,
            forget_before=board.taken_at - _HISTORY_KEPT if knows_time else None,
            cap=None if board.error or policy.unknowns else policy.settings.daily_budget,
            cap_is_ruled=policy.tier("daily-budget") in ("operator", "manager"),
        )
    )
    if not is_successful(closed):
        yield Print(log_lines.file_unusable(closed.failure()))
    for warning in closed.value_or(()):
        yield Print(f"warning: {warning}")


def collision_rows(ran: Iterable[tuple[Action, Outcome]]) -> list[tuple[int, int]]:
    """The issue and the kept pull request of each ruling that was posted."""
    return [
        (action.issue, read_collision(action.subject)[0])
        for action, outcome in ran
        if isinstance(action, Post) and action.topic == "collision" and outcome.state == "done"
    ]
