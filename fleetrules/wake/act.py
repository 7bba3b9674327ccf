"""Carries out actions in order. If one fails, only the actions that need it are skipped.

Between a claim and its lane, the board and the money are read and checked again.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from returns.pipeline import is_successful
from returns.result import Result

from fleetrules import holds
from fleetrules.duties import release
from fleetrules.facts import capacity
from fleetrules.formats import log_lines, script_files
from fleetrules.model.actions import (
    Action,
    Claim,
    Confirm,
    Dispatch,
    Mark,
    Outcome,
    OutcomeState,
    Record,
)
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board
from fleetrules.snapshot import Snapshot, state_of
from fleetrules.wake.observe import issues_of, read_board
from fleetrules.wake.read import refresh
from fleetrules.wake.requests import (
    CancelStart,
    ExpectLanes,
    IsPaused,
    Notify,
    Perform,
    PrepareLane,
    Report,
    StartLane,
    Steps,
    Wait,
    ask,
)

_CLAIM_WAIT_SECONDS = 2  # lets a rival's claim that was posted at the same moment show up


class Ruling(NamedTuple):
    """Whether to go on, the attempt as it must now be stored, and what to tell the log."""

    go: bool
    attempt: Attempt
    note: str | None = None


def carry_out(snapshot: Snapshot, actions: Iterable[Action]) -> Steps[list[Outcome]]:
    """Run the actions of an operator's command, even while the fleet is paused."""
    return Performer(snapshot, heeds_pause=False).run(actions)


class Performer:
    """Runs actions. Its `snapshot` always has the board from the latest successful read."""

    def __init__(self, snapshot: Snapshot, *, heeds_pause: bool) -> None:
        self.snapshot = snapshot
        self.started: list[Attempt] = []
        self._heeds_pause, self._paused = heeds_pause, False
        self._done: set[str] = set()
        self._stored: dict[str, Attempt] = {}
        self._second_read: Board | None = None

    def run(self, actions: Iterable[Action]) -> Steps[list[Outcome]]:
        outcomes = []
        for action in actions:
            outcome = Outcome(action.id, "skipped")
            self._done.discard(action.id)
            if self._done.issuperset(action.needs) and not (yield from self.is_paused()):
                outcome = yield from self._perform(action)
            if outcome.state == "done":
                self._done.add(action.id)
                if line := log_lines.done(action):
                    yield Report(line)
            outcomes.append(outcome)
        return outcomes

    def is_paused(self) -> Steps[bool]:
        if self._heeds_pause and not self._paused and (yield from ask(IsPaused())):
            self._paused = True
            yield Report("FLEET_PAUSE appeared — the rest of this wake is skipped")
        return self._paused

    def _perform(self, action: Action) -> Steps[Outcome]:
        match action:
            case Confirm():
                return (yield from self._confirm(action))
            case Dispatch():
                return (yield from self._dispatch(action))
            case Record():
                return (yield from self._save_with_outcome(action, action.attempt, "done"))
        result = yield from ask(Perform(action))
        if not is_successful(result):
            return (yield from _report_failure(action, result.failure()))
        if isinstance(action, Claim) and (claim_id := result.unwrap()):
            stored = yield from self._save(replace(action.attempt, claim_id=claim_id))
            if not is_successful(stored):
                return (yield from _report_failure(action, stored.failure()))
        if isinstance(action, Mark) and action.notice:
            told = yield from ask(Notify(action.notice, action.marker.issue))
            if not is_successful(told):
                yield Report(f"warning: notify-command failed — {told.failure()}")
        return Outcome(action.id, "done", comment_id=result.unwrap())

    def _confirm(self, action: Confirm) -> Steps[Outcome]:
        if self._second_read is None:  # every claim has been posted by now, so one read serves all
            yield ExpectLanes(tuple(a for a in self._stored.values() if a.pending))
            yield Wait(_CLAIM_WAIT_SECONDS)
            ours = [*self.snapshot.lanes.attempts, *self._stored.values()]
            self._second_read = yield from read_board(issues_of(ours))
        if error := self._second_read.error:
            return (yield from _report_failure(action, log_lines.github_error(error)))
        self.snapshot = replace(self.snapshot, board=self._second_read)
        ruling = arbitrate(self.snapshot, self._stored[action.attempt.key])
        return (yield from self._apply_ruling(action, ruling))

    def _dispatch(self, action: Dispatch) -> Steps[Outcome]:
        attempt = self._stored[action.attempt.key]
        prepared = yield from ask(PrepareLane(action, self.snapshot.board.classic))
        for warning in prepared.value_or(()):
            yield Report(f"warning: {attempt.lane}: {warning}")
        if (yield from self.is_paused()):  # a fetch can take minutes
            return Outcome(action.id, "skipped")
        fresh = yield from refresh(self.snapshot, worktrees=False)
        if not (ruling := check_money(fresh, attempt)).go:
            return (yield from self._apply_ruling(action, ruling))

        now = fresh.board.taken_at
        launched = prepared.map(lambda _: now)
        if is_successful(prepared):
            launched = yield from ask(StartLane(action, now))
        if is_successful(launched):
            self.started.append(attempt)
            running = attempt.moved("running", started_at=launched.unwrap())
            return (yield from self._save_with_outcome(action, running, "done"))
        # The follow-up judges the failed start, and reports it.
        unstarted = with_failed_start(attempt, launched.failure(), now)
        return (yield from self._save_with_outcome(action, unstarted, "failed"))

    def _apply_ruling(self, action: Action, ruling: Ruling) -> Steps[Outcome]:
        outcome = yield from self._save_with_outcome(
            action, ruling.attempt, "done" if ruling.go else "skipped"
        )
        if ruling.note and outcome.state != "failed":
            yield Report(ruling.note)
        return outcome

    def _save_with_outcome(
        self, action: Action, attempt: Attempt, then: OutcomeState
    ) -> Steps[Outcome]:
        stored = yield from self._save(attempt)
        if not is_successful(stored):
            return (yield from _report_failure(action, stored.failure()))
        return Outcome(action.id, then)

    def _save(self, attempt: Attempt) -> Steps[Result[object, str]]:
        # A killed wake may have left a supervisor on its way; it must not start what we give up.
        if attempt.abandoned_unstarted:
            cancelled = yield from ask(CancelStart(attempt))
            if not is_successful(cancelled):
                return cancelled
        record = Record(id=f"record {attempt.key}", rule="R1", issue=attempt.issue, attempt=attempt)
        stored = yield from ask(Perform(record))
        if is_successful(stored):
            self._stored[attempt.key] = attempt
        return stored


def _report_failure(action: Action, why: str) -> Steps[Outcome]:
    meaning = log_lines.action_failed(action, why)
    yield Report(meaning)
    return Outcome(action.id, "failed", failed=None if isinstance(meaning, str) else meaning)


# The decisions between a claim and its lane


def arbitrate(seen: Snapshot, attempt: Attempt) -> Ruling:
    """Decide whether our claim won (R1: the lowest comment id does) and its issue may start."""
    state, number = state_of(seen), attempt.issue
    issue = state.survey.issues.get(number)
    held = (
        holds.first_issue_hold(state, holds.candidate_for(state, issue, attempt)) if issue else None
    )
    if issue is None or (held and held.hold.code == "claim_unseen"):
        return Ruling(False, attempt, f"skip #{number}: our claim is not to be seen yet (R1)")
    if held:
        note = f"skip #{number}: {held.why.evidence} ({held.hold.rule})"
        if held.hold.code == "claimed":
            note = log_lines.skip_claimed(number)
        elif held.hold.code == "delivered" and (pull := state.survey.any_pull_request(number)):
            note = log_lines.skip_delivered(number, pull)
        return Ruling(False, attempt.moved("releasing"), note)
    claim_id = state.live_claims_of(attempt)[0].comment.id
    taken = release.labels_taken_by(state, attempt)
    return Ruling(True, attempt.moved("claimed", claim_id=claim_id, taken_labels=taken))


def check_money(seen: Snapshot, attempt: Attempt) -> Ruling:
    """Check the budget once more (R14): a lane may have overspent, or midnight have passed."""
    state = state_of(seen)
    if state.lane(attempt).started_at:
        return Ruling(False, attempt)  # a killed wake's supervisor has started it after all
    if unknown := state.unknown_for(None):
        return Ruling(False, attempt.moved("releasing"), f"skip #{attempt.issue}: {unknown}")
    charged = capacity.tally(state).charged
    if not capacity.fits(state, charged, attempt.budget):
        note = log_lines.budget_closed(charged + attempt.budget, state.settings.daily_budget)
        return Ruling(False, attempt.moved("releasing"), note)
    return Ruling(True, attempt)


def with_failed_start(attempt: Attempt, why: str, now: datetime) -> Attempt:
    """Give an attempt whose lane could not start a failed turn, to be judged like any other."""
    return attempt.moved("claimed", turn=script_files.unstarted_turn(why, now))
