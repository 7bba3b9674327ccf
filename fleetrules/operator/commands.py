"""What the operator's `stop`, `release` and `resolve` do, as actions for the same runner."""

from collections.abc import Iterable
from dataclasses import replace

from returns.result import Failure, Result, Success

from fleetrules.duties import alarms, release
from fleetrules.duties.draft import Draft
from fleetrules.facts import capacity
from fleetrules.formats import protocol
from fleetrules.model.actions import Action, EndLane
from fleetrules.model.board import Board
from fleetrules.model.lanes import Budget, Lanes
from fleetrules.model.rules import Rules

Actions = Result[tuple[Action, ...], str]
_WHY = "released by the operator"


def stop_lane(lanes: Lanes, issue: int) -> Actions:
    """No actions if the lane has ended already. It needs no board, so it works in an outage."""
    seen = {lane.attempt: lane for lane in lanes.seen}
    started = [
        attempt
        for attempt in sorted(lanes.attempts, key=lambda a: a.claimed_at)
        if attempt.issue == issue
        if attempt.started_at or (attempt.key in seen and seen[attempt.key].started_at)
    ]
    if not started:
        return Failure(f"this machine has no lane for #{issue}; see `fleetrules lanes`")
    attempt, lane = started[-1], seen.get(started[-1].key)
    if lane is None or not (lane.alive or (attempt.stage != "ended" and not lane.receipt)):
        return Success(())
    why = "stopped by the operator"
    return Success(
        (EndLane(id=f"end {attempt.key}", rule="R3", issue=issue, attempt=attempt, why=why),)
    )


def release_issue(rules: Rules, board: Board, lanes: Lanes, issue: int) -> Actions:
    """Strike every claim under our name, and forget the issue's attempts and back-off."""
    return release_issues(rules, board, lanes, [issue])[issue]


def release_issues(
    rules: Rules, board: Board, lanes: Lanes, issues: Iterable[int]
) -> dict[int, Actions]:
    """Each issue's own refusal, or its share of one list of actions that is run in this order."""
    draft = Draft(rules, board, lanes, Budget())
    return {issue: _release(draft, issue) for issue in dict.fromkeys(issues)}


def _release(draft: Draft, issue: int) -> Actions:
    history, first = draft.attempts_on(issue), len(draft.actions)
    if issue not in draft.survey.issues:
        return Failure(f"#{issue} was not read, so its claims are unknown")
    if any(capacity.holds_slot(draft, attempt) for attempt in history):
        return Failure(f"the lane of #{issue} may still be running; first: fleetrules stop {issue}")
    if any(attempt.pending and draft.lane(attempt).started_at for attempt in history):
        return Failure(f"the lane of #{issue} has started unrecorded; let one wake run first")
    if not history and not draft.survey.claims_under_our_name(issue):
        return Failure(f"{draft.settings.identity} has no claim or attempt on #{issue}")

    for attempt in list(history):
        cleared = replace(attempt, cleared=True)
        if attempt.stage != "ended" or draft.live_claims_of(attempt):
            # Unsettled, so that wakes watch the issue again and finish a release that fails.
            release.release(draft, replace(cleared, settled=False), _WHY)
        elif not attempt.cleared:
            draft.record(cleared, "cleared", "R13")
    unrecorded = draft.survey.claims_under_our_name(issue)
    release.strike(draft, issue, unrecorded, _WHY, ())
    release.give_labels_back(draft)
    return _with_needs_met(draft, first)


def resolve_alarms(rules: Rules, board: Board, lanes: Lanes, text: str | None) -> Actions:
    """Resolve the alarm with this text, or all of them; a stop that was never posted too."""
    draft = Draft(rules, board, lanes, Budget())
    known = list(dict.fromkeys([*draft.open_alarms, *(m.text for m in draft.marked("stop"))]))
    wanted = known if text is None else [protocol.alarm_text(text)]
    if not set(wanted).issubset(known):
        return Failure(f"no open alarm has that text; open: {'; '.join(known) or 'none'}")
    for alarm in wanted:
        needs: tuple[str, ...] | None = ()
        if alarm in draft.open_alarms:
            needs = alarms.resolve_alarm(
                draft, alarm, f"R11: by the operator of {draft.settings.identity}."
            )
        if needs is not None:
            alarms.lift_halt(draft, alarm, needs)
    return _with_needs_met(draft)


def _with_needs_met(draft: Draft, first: int = 0) -> Actions:
    if draft.actions[first:]:
        alarms.forget_met_needs(draft, (draft.actions[-1].id,))
    return Success(draft.actions[first:])
