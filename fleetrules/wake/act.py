"""Carries out actions in order. If one fails, only the actions that need it are skipped.

Between a claim and its lane, the board and the money are read and checked again.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from returns.pipeline import is_successful

from fleetrules import holds
from fleetrules.duties import release
from fleetrules.duties.assign import skip_line
from fleetrules.facts import capacity, pool
from fleetrules.formats import log_lines, script_files
from fleetrules.formats.protocol import PATCH_FAILED
from fleetrules.formats.text import one_line
from fleetrules.model import actions
from fleetrules.model.actions import Action, Outcome, OutcomeState
from fleetrules.model.attempt import Attempt, lane_name
from fleetrules.model.board import Board, GitHubError
from fleetrules.model.markers import Need
from fleetrules.model.trouble import Failed
from fleetrules.snapshot import Snapshot, state_of
from fleetrules.wake import requests
from fleetrules.wake.observe import issues_of, read_board
from fleetrules.wake.read import refresh, with_pool
from fleetrules.wake.requests import Print, Steps, ask

_CLAIM_WAIT_SECONDS = 2  # lets a rival's claim that was posted at the same moment show up


class Decision(NamedTuple):
    """Whether to go on, the attempt as it must now be stored, and what to tell the log."""

    go: bool
    attempt: Attempt
    note: str | None = None


def carry_out(snapshot: Snapshot, planned: Iterable[Action]) -> Steps[list[Outcome]]:
    """Run the actions of an operator's command, even while the fleet is paused."""
    return Performer(snapshot, heeds_pause=False).run(planned)


class Performer:
    """Runs actions. Its `snapshot` always has the board from the latest successful read."""

    def __init__(self, snapshot: Snapshot, *, heeds_pause: bool) -> None:
        self.snapshot = snapshot
        self.started: list[Attempt] = []
        self._heeds_pause, self._paused = heeds_pause, False
        self._done: set[str] = set()
        self._stored: dict[str, Attempt] = {}
        self._second_read: Board | None = None

    def run(self, planned: Iterable[Action]) -> Steps[list[Outcome]]:
        outcomes = []
        for action in planned:
            outcome = Outcome(action.id, "skipped")
            self._done.discard(action.id)
            if self._done.issuperset(action.needs) and not (yield from self.is_paused()):
                outcome = yield from self._perform(action)
            if outcome.state == "done":
                self._done.add(action.id)
                if line := done_line(action):
                    yield Print(line)
            outcomes.append(outcome)
        return outcomes

    def is_paused(self) -> Steps[bool]:
        if self._heeds_pause and not self._paused and (yield from ask(requests.IsPaused())):
            self._paused = True
            yield Print("FLEET_PAUSE appeared — the rest of this wake is skipped")
        return self._paused

    def _perform(self, action: Action) -> Steps[Outcome]:
        match action:
            case actions.Confirm():
                return (yield from self._confirm(action))
            case actions.Dispatch():
                return (yield from self._dispatch(action))
            case actions.Record():
                return (yield from self._save(action, action.attempt, "done"))
        result = yield from ask(requests.Perform(action))
        if not is_successful(result):
            return (yield from _report_failure(action, result.failure()))
        if isinstance(action, actions.Claim) and (claim_id := result.unwrap()):
            posted = replace(action.attempt, claim_id=claim_id)
            saved = yield from self._save(action, posted, "done")
            if saved.state == "failed":
                return saved
        if isinstance(action, actions.Mark) and action.notice and isinstance(action.marker, Need):
            told = yield from ask(requests.Notify(action.notice, action.marker.issue))
            if not is_successful(told):
                yield Print(log_lines.notify_failed(told.failure()))
        return Outcome(action.id, "done", comment_id=result.unwrap())

    def _confirm(self, action: actions.Confirm) -> Steps[Outcome]:
        if self._second_read is None:  # every claim has been posted by now, so one read serves all
            yield requests.ExpectLanes(tuple(a for a in self._stored.values() if a.pending))
            yield requests.Wait(_CLAIM_WAIT_SECONDS)
            ours = [*self.snapshot.lanes.attempts, *self._stored.values()]
            self._second_read = yield from read_board(issues_of(ours))
        if error := self._second_read.error:
            return (yield from _report_failure(action, error))
        self.snapshot = replace(self.snapshot, board=self._second_read)
        # A repair is claimed in the wake that ends the attempt before it.
        lanes = self.snapshot.lanes
        attempts = tuple(self._stored.get(known.key, known) for known in lanes.attempts)
        seen = replace(self.snapshot, lanes=replace(lanes, attempts=attempts))
        ruling = arbitrate(seen, self._stored[action.attempt.key])
        return (yield from self._apply_ruling(action, ruling))

    def _dispatch(self, action: actions.Dispatch) -> Steps[Outcome]:
        attempt = self._stored[action.attempt.key]
        prepared = yield from ask(requests.PrepareLane(action, self.snapshot.board.classic))
        for warning in prepared.value_or(()):
            yield Print(f"warning: {attempt.lane}: {warning}")
        if (yield from self.is_paused()):  # a fetch can take minutes
            return Outcome(action.id, "skipped")
        fresh = yield from with_pool((yield from refresh(self.snapshot, worktrees=False)))
        if not (ruling := check_money(fresh, attempt)).go:
            return (yield from self._apply_ruling(action, ruling))

        now = fresh.board.taken_at
        launched = prepared.map(lambda _: now)
        if is_successful(prepared):
            launched = yield from ask(requests.StartLane(action, now))
        if is_successful(launched):
            self.started.append(attempt)
            running = attempt.moved("running", started_at=launched.unwrap())
            return (yield from self._save(action, running, "done"))
        # The follow-up judges the failed start, and reports it.
        unstarted = with_failed_start(attempt, launched.failure(), now)
        return (yield from self._save(action, unstarted, "failed"))

    def _apply_ruling(self, action: Action, ruling: Decision) -> Steps[Outcome]:
        outcome = yield from self._save(action, ruling.attempt, "done" if ruling.go else "skipped")
        if ruling.note and outcome.state != "failed":
            yield Print(ruling.note)
        return outcome

    def _save(self, action: Action, attempt: Attempt, then: OutcomeState) -> Steps[Outcome]:
        """Store the attempt. The action's outcome is `then`, unless that fails."""
        # A killed wake may have left a supervisor on its way; it must not start what we give up.
        if attempt.abandoned_unstarted:
            cancelled = yield from ask(requests.CancelStart(attempt))
            if not is_successful(cancelled):
                return (yield from _report_failure(action, cancelled.failure()))
        stored = yield from ask(requests.Perform(actions.Record.of(attempt, then, "R1")))
        if not is_successful(stored):
            return (yield from _report_failure(action, stored.failure()))
        self._stored[attempt.key] = attempt
        return Outcome(action.id, then)


def _report_failure(action: Action, why: str | GitHubError) -> Steps[Outcome]:
    meaning = action_failed(action, why)
    yield Print(meaning)
    return Outcome(action.id, "failed", failed=None if isinstance(meaning, str) else meaning)


# The decisions between a claim and its lane


def arbitrate(seen: Snapshot, attempt: Attempt) -> Decision:
    """Decide whether our claim won (R1: the lowest comment id does) and its issue may start."""
    state, number = state_of(seen), attempt.issue
    issue = state.survey.issues.get(number)
    held = issue and holds.first_issue_hold(state, holds.candidate_for(state, issue, attempt))
    if issue is None or (held and held.hold.code == "claim_unseen"):
        return Decision(False, attempt, f"skip #{number}: our claim is not to be seen yet (R1)")
    if held:
        note = f"skip #{number}: {held.why.evidence} ({held.hold.rule})"
        if held.hold.code in ("claimed", "delivered"):
            note = skip_line(state, number, held) or note
        return Decision(False, attempt.moved("releasing"), note)
    claim_id = state.live_claims_of(attempt)[0].comment.id
    taken = release.labels_taken_by(state, attempt)
    return Decision(True, attempt.moved("claimed", claim_id=claim_id, taken_labels=taken))


def check_money(seen: Snapshot, attempt: Attempt) -> Decision:
    """Check the budget once more (R14): a lane may have overspent, or midnight have passed."""
    state = state_of(seen)
    if state.lane(attempt).started_at:
        return Decision(False, attempt)  # a killed wake's supervisor has started it after all
    if unknown := state.unknown_for(None):
        return Decision(False, attempt.moved("releasing"), f"skip #{attempt.issue}: {unknown}")
    charged = capacity.tally(state).charged
    if not capacity.fits(state, charged, attempt.budget):
        note = log_lines.budget_closed(charged + attempt.budget, state.settings.daily_budget)
        return Decision(False, attempt.moved("releasing"), note)
    if why := pool.why_no_money(state, attempt.budget) or pool.why_no_lane(state):
        return Decision(False, attempt.moved("releasing"), f"skip #{attempt.issue}: {why}")
    return Decision(True, attempt)


def with_failed_start(attempt: Attempt, why: str, now: datetime) -> Attempt:
    """Give an attempt whose lane could not start a failed turn, to be judged like any other."""
    return attempt.moved("claimed", turn=script_files.unstarted_turn(why, now))


# The log line of each action. The shell script wrote some of them, and people grep for those.


def dry_run_line(action: Action) -> str | None:
    """The dry run's line for an action; None for bookkeeping."""
    match action:
        case actions.Dispatch(issue=issue, command=command, attempt=attempt):
            run = " ".join(command if action.custom else command[:4])
            run += "" if action.custom else f" --budget-usd {attempt.budget:f}"
            return f"would claim #{issue} and dispatch lane {attempt.lane} ({run})"
        case actions.Post(topic="patch"):
            return f"would append one R8 rule line for: {action.subject}"
        case actions.Post(topic="collision"):
            return f"would comment on #{action.issue}: R2 collision: {action.subject}"
        case actions.Post():
            return f"would comment on #{action.issue}: {action.subject}"
        case actions.Release():
            return f"would release our claim on #{action.issue}"
        case actions.EndLane():
            return f"would write the receipt of {action.attempt.lane}: {action.why}"
    return None


def done_line(action: Action) -> str | None:
    """The log line for an action that succeeded, if any. The follow-up logs a dispatch."""
    match action:
        case actions.Post(topic="reap", issue=issue):
            head = action.subject.split()[-1]
            return f"reaped lane {lane_name(issue)} (issue #{issue}) at {head}"
        case actions.Post(topic="collision"):
            return f"R2 collision on #{action.issue} resolved: {action.subject}"
        case actions.Post(topic="patch"):
            return f"R8 patch posted for: {action.subject}"
        case actions.Post(topic="alarm" | "resolve" | "give_up"):
            # Drop the subject's prefix, so that a grep for an alarm finds one line per incident.
            text = action.subject.partition(": ")[2]
            return f"posted on #{action.issue} ({action.topic}): {text}"
        case actions.AppendRule():
            return f"R8 rule appended to {action.path}: {action.case}"
        case actions.Release():
            return f"released our claim on #{action.issue} (R13)"
        case actions.EndLane():
            return f"wrote the receipt of {action.attempt.lane}: {action.why}"
    return None


def action_failed(action: Action, error: str | GitHubError) -> Failed | str:
    """The FAILED line for an action that failed, or a warning's text if the wake still passes."""
    why = error if isinstance(error, str) else log_lines.github_error(error)
    is_outage = not isinstance(error, str) and log_lines.kind_of(error) == "outage"
    name = action.topic if isinstance(action, actions.Post) else action.type
    match action:
        case actions.PostStatus() | actions.Post(topic="alarm" | "resolve" | "failure"):
            return f"warning: {name} post to #{action.issue} failed — {one_line(why)}"
        case actions.Record() | actions.Archive() | actions.Book() | actions.Mark():
            return log_lines.state_unwritten(why)
        case actions.Post(topic="patch"):
            reason = f"{PATCH_FAILED}{action.subject.replace(' — ', ' - ')}"
        case actions.Post() | actions.Claim():
            reason = f"{name} comment for #{action.issue} failed"
        case actions.Confirm():
            reason = f"could not confirm the claim on #{action.issue}"
        case _:
            reason = f"{name} for #{action.issue} failed"
    return Failed(reason, why, kind="outage" if is_outage else "step", key=name)
