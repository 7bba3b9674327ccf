"""Tells people of trouble, once each: halts, alarms and FAILED lines.

A halt for a refused login or a failing machine (R11) is first stored here as a marker. It holds for
as long as its alarm is unposted or open.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from fleetrules.duties.draft import After, Draft
from fleetrules.facts import capacity, fate, halts
from fleetrules.formats import log_lines, protocol
from fleetrules.formats.text import format_time, matches_redacted
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import EPOCH, Comment
from fleetrules.model.markers import GhRefusal, Stop
from fleetrules.state import MAX_CLOCK_SKEW, State, derived

_NEARLY_FULL_COMMENTS = 2300
_THE_REST = "On that machine, `fleetrules report` shows what the last turn said."
_FULL_ALARM = "board issue nearly full"


# Halts


def lift_resolved_halts(draft: Draft) -> None:
    for marker in draft.marked(Stop):
        if _is_alarm_posted(draft, marker) and marker.text not in draft.open_alarms:
            draft.mark(marker, "R11", present=False)


def blame_the_machine(draft: Draft) -> None:
    """Halt a failing machine and excuse its failed attempts; lift the halt once it recovers."""
    failures = halts.failures_blamed_on_machine(draft)
    if unexcused := [attempt for attempt in failures if not attempt.halted]:
        stop = Stop(halts.breaker_alarm(draft), reason=unexcused[-1].reason, cause="failing")
        needs = _begin_halt(draft, stop)
        for attempt in unexcused:
            draft.record(replace(attempt, excused=True, halted=True), "excused", "R11", needs)
    elif halts.machine_has_recovered(draft):
        lift_halt(draft, halts.breaker_alarm(draft))


def halt_login(draft: Draft, attempt: Attempt, refused_at: datetime, reason: str) -> After:
    """Halt the attempt's agent, unless a person has mended its login since the refusal."""
    agent = halts.agent_of(draft, attempt)
    alarm = protocol.relogin_text(agent, draft.settings.machine)
    if draft.survey.was_resolved_since(alarm, refused_at):
        return ()
    return _begin_halt(draft, Stop(alarm, agent=agent, reason=reason))


def lift_halt(draft: Draft, alarm: str, needs: After = ()) -> None:
    for marker in _markers_for(draft, alarm):
        draft.mark(marker, "R11", present=False, needs=needs)


def _begin_halt(draft: Draft, stop: Stop) -> After:
    if _markers_for(draft, stop.text):
        return ()
    earlier = draft.survey.alarms_named(stop.text)
    # If the alarm is open already it covers this halt too; otherwise only a new one does.
    after = earlier[-1].place if earlier and stop.text not in draft.open_alarms else (0, 0)
    return draft.mark(replace(stop, after=after), "R11", present=True)


def _is_alarm_posted(draft: Draft, marker: Stop) -> bool:
    return any(line.place > marker.after for line in draft.survey.alarms_named(marker.text))


def _markers_for(draft: Draft, alarm: str) -> list[Stop]:
    return [marker for marker in draft.marked(Stop) if marker.text == alarm]


# Alarms


class _Alarm(NamedTuple):
    """An alarm that is due. If it was raised after `since`, closed or not, it is not repeated."""

    text: str
    explanation: str
    since: datetime


def update_alarms(draft: Draft) -> None:
    """Raise each `needs-operator:` alarm that is due (R11); resolve ours whose cause is gone."""
    _report_past_gh_login(draft)
    for marker in draft.marked(Stop):
        if not _is_alarm_posted(draft, marker):
            _raise_alarm(draft, marker.text, _halt_explanation(draft, marker))
    due = list(_due_alarms(draft))
    for text, explanation, since in due:
        if all(line.comment.created_at < since for line in draft.survey.alarms_named(text)):
            _raise_alarm(draft, text, explanation)
    standing = {alarm.text for alarm in due}
    for text in draft.open_alarms:
        if text not in standing and _is_ours_to_resolve(draft, text):
            resolve_alarm(draft, text, f"R11: {draft.settings.identity} finds the cause gone.")


def _report_past_gh_login(draft: Draft) -> None:
    text = protocol.relogin_text("gh", draft.settings.machine)
    markers = draft.marked(GhRefusal)
    needs: After | None = ()
    for marker in markers:
        explanation = f"R11: gh was refused from {marker.text} until this wake; nothing started."
        told = any(explanation in line.comment.body for line in draft.survey.alarms_named(text))
        if marker.text and not told:  # the script's marker is empty, and its incident long past
            needs = _raise_alarm(draft, text, explanation)
    if needs is not None and text in draft.open_alarms:
        needs = resolve_alarm(draft, text, "R11: gh can read the board again.", needs)
    if needs is not None:
        for marker in markers:
            draft.mark(marker, "R11", present=False, needs=needs)


def _halt_explanation(state: State, marker: Stop) -> str:
    if marker.cause == "login":
        halted = "that agent starts nothing" if marker.agent else "nothing starts"
        return (
            f"R11/R15: the login was refused, or a turn cost exactly zero. On this machine {halted}"
            f" until somebody logs in and runs `fleetrules resolve`. {_THE_REST}"
        )
    turns = (attempt.turn for attempt in halts.latest_failures(state))
    causes = dict.fromkeys(fate.FAILURE_WORDS[t.cause] for t in turns if t and t.cause)
    how = f" ({', '.join(causes)})" if causes else ""
    return (
        f"R11: different issues in a row failed{how} and changed nothing, so the machine is"
        f" blamed and not they. It tries one lane an hour. {_THE_REST}"
    )


def _due_alarms(draft: Draft) -> Iterator[_Alarm]:
    for machine, wake in _last_wakes(draft).items():
        silence = draft.now - draft.board.clock_skew - wake
        if silence > timedelta(seconds=2 * draft.settings.interval):
            explanation = f"R11: its last wake was at {format_time(wake)}."
            yield _Alarm(_silence_alarm(machine), explanation, wake)
    for attempt in draft.attempts():
        if capacity.is_overdue(draft, attempt):
            lane = f"{attempt.lane} on {draft.settings.machine}"
            text = f"{lane} is overdue, run fleetrules stop {attempt.issue}"
            why = "R3/R17: it has no receipt after twice its timeout, and no process record."
            yield _Alarm(text, why, attempt.claimed_at)
    for halt, since, alarming, _, why in halts.pauses(draft):
        if alarming and halt.agent:
            explanation = (
                f"R11: its provider has refused it since {format_time(since)} ({why})."
                f" One lane still tries now and then. {_THE_REST}"
            )
            yield _Alarm(halts.pause_alarm(draft, halt.agent), explanation, since)
    if draft.survey.board_issue.comment_count >= _NEARLY_FULL_COMMENTS:
        explanation = "R10: GitHub takes 2,500 comments. Open a new issue and set `board-issue`."
        yield _Alarm(_FULL_ALARM, explanation, EPOCH)


@derived
def _last_wakes(state: State) -> dict[str, datetime]:
    """When each other machine of the fleet last reported, if it ever has."""
    others = set(state.settings.machines) - {state.settings.machine}
    wakes: dict[str, datetime] = {}
    for status, line in state.survey.statuses():
        machine = status.identity.partition("/")[0]
        wake = _by_githubs_clock(status.wake, line.comment)
        if machine in others:
            wakes[machine] = max(wake, wakes.get(machine, wake))
    return dict(sorted(wakes.items()))


def _by_githubs_clock(wake: datetime, comment: Comment) -> datetime:
    """The time of another machine's wake, corrected by GitHub's stamp on its status comment.

    A machine with a slow clock would seem silent between wakes, and one far ahead never would.
    """
    stamped = comment.updated_at or wake
    slow = wake <= stamped <= wake + MAX_CLOCK_SKEW
    return stamped if slow or wake > stamped + timedelta(days=1) else wake


def _silence_alarm(machine: str) -> str:
    return f"manager on {machine} silent"


def _is_ours_to_resolve(draft: Draft, text: str) -> bool:
    if text == halts.breaker_alarm(draft):
        return halts.machine_has_recovered(draft)
    machine = re.escape(draft.settings.machine)
    if re.fullmatch(rf"lane-gh\d+ on {machine} is overdue, .*|\S+ unavailable on {machine}", text):
        return draft.clock_is_sound and not draft.lanes.unknowns
    # Not the alarm about our own silence: under --no-board the others would raise it again.
    return text == _FULL_ALARM or text in map(_silence_alarm, _last_wakes(draft))


def _raise_alarm(draft: Draft, text: str, explanation: str) -> After | None:
    if text in draft.open_alarms:
        return ()
    body = protocol.alarm(text, explanation)
    return draft.post("alarm", "R11", draft.settings.board_issue, body.partition("\n")[0], body)


def resolve_alarm(draft: Draft, text: str, explanation: str, needs: After = ()) -> After | None:
    body, issue = protocol.resolved(text, explanation), draft.settings.board_issue
    return draft.post("resolve", "R11", issue, body.partition("\n")[0], body, needs)


# FAILED lines


def note_failed_read(draft: Draft) -> None:
    """Fail the wake. Mark a refused gh login, to be posted once the board can be reached."""
    error = draft.board.error
    assert error
    draft.fail(log_lines.read_failed(error))
    if log_lines.kind_of(error) == "login" and not draft.marked(GhRefusal):
        draft.note(log_lines.relogin(draft.settings.machine))
        draft.mark(GhRefusal(format_time(draft.now)), "R11", present=True)


def report_failures(draft: Draft) -> None:
    """Post each FAILED line on the board, once for each reason and UTC day (R10)."""
    survey, settings = draft.survey, draft.settings
    said = {
        protocol.read_failure_reason(line.text)
        for line in survey.lines(settings.board_issue, "failed")
        if survey.is_today(line.comment.created_at)
    }
    # A turn is judged only once, so its failure must outlast a wake that could not post it.
    judged_today = [
        attempt.failed
        for attempt in draft.attempts()
        if attempt.failed and attempt.judged_at and attempt.judged_at.date() == draft.now.date()
    ]
    for failed in (*draft.failures, *judged_today):
        reason = protocol.failure_reason(failed)
        if not any(matches_redacted(posted, reason) for posted in said):
            said.add(reason)
            subject = f"manager-tick: FAILED {reason}"
            body = protocol.failure(failed, settings.identity)
            draft.post("failure", "R10", settings.board_issue, subject, body)
