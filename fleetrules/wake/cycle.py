"""A wake once it has read: plan, act, follow up, report, and close the books."""

from dataclasses import dataclass, replace
from datetime import timedelta

from returns.pipeline import is_successful

from fleetrules.duties import settle
from fleetrules.facts.fate import AT_ONCE_SECONDS
from fleetrules.formats import log_lines, script_files
from fleetrules.model.actions import Action, Outcome, PostStatus
from fleetrules.model.plans import Plan
from fleetrules.model.trouble import Failed
from fleetrules.planner import follow_up
from fleetrules.rules.precedence import resolve
from fleetrules.snapshot import Snapshot
from fleetrules.state import State, clock_is_sound
from fleetrules.wake import observe, read, requests
from fleetrules.wake.act import Performer
from fleetrules.wake.requests import Report, Steps, ask

HISTORY_KEPT = timedelta(days=400)


@dataclass(frozen=True, kw_only=True)
class Recording(Snapshot):
    """A snapshot with more keys, so whatever reads a snapshot reads a recording too.

    `outcomes` are those of the planned actions, then of the follow-up's.
    """

    planned: Plan
    follow_up: tuple[Action, ...]
    outcomes: tuple[Outcome, ...]
    status_line: str


def act(snapshot: Snapshot, *, post_status: bool) -> Steps[Recording]:
    plan = snapshot.plan()
    yield from _tell(plan)

    performer = Performer(snapshot, heeds_pause=True)
    outcomes = yield from performer.run(plan.actions)
    if performer.started and not (yield from performer.is_paused()):
        yield requests.Wait(AT_ONCE_SECONDS, tuple(performer.started))

    now = yield from read.refresh(performer.snapshot, lanes=bool(plan.actions))
    now, failed = yield from _failed_at_once(now, plan, performer)
    final = follow_up(now.rules, now.board, now.lanes, now.budget, plan, outcomes, failed)
    yield from _tell(final, with_failures=not (yield from performer.is_paused()))
    closing = tuple(a for a in final.actions if post_status or not isinstance(a, PostStatus))
    outcomes += yield from performer.run(closing)
    yield Report(final.status.line, to_stdout=True)

    recording = Recording(
        **vars(snapshot),
        planned=plan,
        follow_up=closing,
        outcomes=tuple(outcomes),
        status_line=final.status.line,
    )
    if not (yield from ask(requests.IsPaused())):
        yield from _close_books(recording)
    return recording


def _failed_at_once(
    now: Snapshot, plan: Plan, performer: Performer
) -> Steps[tuple[Snapshot, set[str]]]:
    """The keys of this wake's turns that never ran or failed at once, and the board to judge by.

    Even in three seconds an agent can open a pull request or say that it is blocked, so the board
    is read once more. If that fails, the turns that ran wait for the next wake.
    """
    if not (own := {dispatch.attempt.key for dispatch in plan.dispatches}):
        return now, set()
    failed = settle.failed_at_once(State(now.rules, now.board, now.lanes, now.budget), own)
    never_ran = {attempt.key for attempt in failed if attempt.turn and not attempt.turn.ran}
    if len(never_ran) == len(failed) or (yield from performer.is_paused()):
        return now, never_ran
    board = yield from observe.read_board(observe.issues_of(now.lanes.attempts))
    if board.error:
        return now, never_ran
    failed = settle.failed_at_once(State(now.rules, board, now.lanes, now.budget), own)
    return replace(now, board=board), {attempt.key for attempt in failed}


def announce(snapshot: Snapshot) -> Steps[None]:
    plan = snapshot.plan()
    yield from _tell(plan)
    for line in filter(None, map(log_lines.would, plan.actions)):
        yield Report(f"[dry-run] {line}", to_stdout=True)
    yield Report(plan.status.line, to_stdout=True)


def _tell(plan: Plan, *, with_failures: bool = True) -> Steps[None]:
    for note in plan.notes:
        yield Report(note)
    for failure in plan.failures if with_failures else ():
        yield Report(failure)


def _close_books(recording: Recording) -> Steps[None]:
    board, lanes = recording.board, recording.lanes
    actions = (*recording.planned.actions, *recording.follow_up)
    if not all(isinstance(action, PostStatus) for action in actions):
        lanes = yield from ask(requests.LoadState())
    # Only GitHub's answer vouches for the repository's name, and for this machine's clock.
    repository = board.repository or resolve(recording.rules).settings.repo
    knows_time = board.github_time is not None and clock_is_sound(board)
    closed = yield from ask(
        requests.CloseBooks(
            recording,
            lanes.attempts,
            tuple(script_files.collision_rows(zip(actions, recording.outcomes, strict=True))),
            repository=None if board.error else repository,
            forget_before=board.taken_at - HISTORY_KEPT if knows_time else None,
        )
    )
    if not is_successful(closed):
        yield Report(Failed("could not use a file", closed.failure()))
    for warning in closed.value_or(()):
        yield Report(f"warning: {warning}")
