"""The actions for the operator's `stop`, `release` and `resolve`, run as a wake's are."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from returns.result import Failure, Result, Success

from fleetrules.duties import alarms, assign, needs, release
from fleetrules.duties.draft import Draft
from fleetrules.facts import capacity, halts
from fleetrules.formats import protocol
from fleetrules.model.actions import Action, EndLane, Record
from fleetrules.model.attempt import STOPPED, Attempt
from fleetrules.model.board import Board
from fleetrules.model.lanes import Budget, Lanes
from fleetrules.model.markers import Resume, Stop
from fleetrules.model.rules import Rules
from fleetrules.state import true_time

Actions = Result[tuple[Action, ...], str]
_RELEASE_REASON = "released by the operator"


def stop_lane(lanes: Lanes, issue: int, unrecorded: Sequence[Attempt] = ()) -> Actions:
    """End the issue's lane, unless it has ended. This needs no board, so it works in an outage.

    `unrecorded` stand in for its attempts that may be running here, though their files are lost.
    """
    if unrecorded:  # nothing is stored of them, or a stand-in would replace what can be mended
        return Success(tuple(EndLane.of(attempt, "R3", STOPPED) for attempt in unrecorded))
    history = [run for run in lanes.runs() if run.attempt.issue == issue]
    started = sorted((run for run in history if run.started_at), key=lambda run: run.attempt.key)
    for attempt, lane, _, turn, *_ in started[-1:]:
        if lane in lanes.seen and (lane.alive or (attempt.stage != "ended" and not lane.receipt)):
            end = EndLane.of(attempt, "R3", STOPPED)
            note = Record.of(replace(attempt, reason=STOPPED), "stopped", "R3", (end.id,))
            return Success((end,) if turn else (end, note))
    for torn in (unknown for unknown in lanes.unknowns if f"gh{issue}-" in unknown.place):
        if not any(run.attempt.key in torn.place for run in history):
            job = f"if its lane is a Job, delete the one labelled fleetrules/issue={issue}"
            return Failure(f"nothing of #{issue} runs on this machine, but {torn}; {job}")
    if not started:
        return Failure(f"this machine has no lane for #{issue}; see `fleetrules lanes`")
    return Success(())


def release_issues(
    rules: Rules, board: Board, lanes: Lanes, issues: Iterable[int]
) -> dict[int, Actions]:
    """Release several issues. Each gets a refusal or its actions, to be run in this order."""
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
            release.release(draft, replace(cleared, settled=False), _RELEASE_REASON)
        elif not attempt.cleared:
            draft.record(cleared, "cleared", "R13")
    release.release_unrecorded(draft, issue, _RELEASE_REASON)
    release.give_labels_back(draft)
    return _finish(draft, first)


def resolve_alarms(rules: Rules, board: Board, lanes: Lanes, text: str | None) -> Actions:
    """Resolve alarms and lift their halts, even unposted ones, and end pauses.

    `text` picks one alarm, or the pauses of one agent. Without it, all are meant.
    """
    draft = Draft(rules, board, lanes, Budget())
    known = list(dict.fromkeys([*draft.open_alarms, *(m.text for m in draft.marked(Stop))]))
    text = None if text is None else protocol.alarm_text(text)
    wanted = [alarm for alarm in known if text in (None, alarm)]
    pauses = [
        pause
        for pause in halts.pauses(draft)
        if (agent := pause.halt.agent)
        if text in (None, agent, pause.halt.subject, halts.pause_alarm(draft, agent))
    ]
    if text is not None and not (wanted or pauses):
        return Failure(f"no open alarm has that text; open: {'; '.join(known) or 'none'}")
    now = true_time(draft)
    ours = {run.attempt.key: run.attempt for pause in pauses for run in pause.causes if run.ours}
    for attempt in ours.values():
        draft.record(replace(attempt, resumed_at=now), "resumed", "R11")
    # Another checkout's attempts are not ours to change.
    foreign = (pause.halt for pause in pauses if not all(run.ours for run in pause.causes))
    for subject in dict.fromkeys(halt.subject for halt in foreign):
        draft.mark(Resume(subject, now), "R11", present=True)
    for alarm in wanted:
        posted: tuple[str, ...] | None = ()
        if alarm in draft.open_alarms:
            explanation = f"R11: by the operator of {draft.settings.identity}."
            posted = alarms.resolve_alarm(draft, alarm, explanation)
        if posted is not None:
            alarms.lift_halt(draft, alarm, posted)
    return _finish(draft)


def _finish(draft: Draft, first: int = 0) -> Actions:
    """Clear the needs that the command has met. Return the draft's actions from `first` on."""
    if draft.actions[first:]:
        assign.assign(draft, may_start=False)  # only for its verdicts
        needs.clear_met_needs(draft, (draft.actions[-1].id,))
    return Success(draft.actions[first:])
