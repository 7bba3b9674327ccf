"""Raises `needs-operator:` alarms (R11), once each, and resolves ours when the cause is gone."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from fleetrules.duties import halting
from fleetrules.duties.draft import Draft, Needs
from fleetrules.facts import breaker, occupancy, pauses
from fleetrules.formats import log_lines, protocol
from fleetrules.formats.quoting import quote
from fleetrules.formats.text import format_time
from fleetrules.model.board import EPOCH, Comment
from fleetrules.model.lanes import Marker
from fleetrules.state import MAX_CLOCK_SKEW

NEARLY_FULL = 2300
_FULL_ALARM = "board issue nearly full"


class _Cause(NamedTuple):
    """An alarm that a person has closed since `since` is not raised again for the same cause."""

    text: str
    explanation: str
    since: datetime


def note_failed_read(draft: Draft) -> None:
    """The board cannot hear of a dead login until it is over, so only the log does."""
    error = draft.board.error
    assert error
    draft.fail(log_lines.read_failed(error))
    if error.cause in ("login", "unexplained") and not draft.marked("login"):
        draft.note(log_lines.relogin(draft.settings.machine))
        draft.mark(Marker("login", format_time(draft.now)), "R11", present=True)


def update_alarms(draft: Draft) -> None:
    _tell_of_login(draft)
    for marker in draft.marked("stop"):
        if not halting.is_posted(draft, marker):
            _raise(draft, marker.text, _halt_explanation(marker))
    causes = list(_causes(draft))
    for text, explanation, since in causes:
        if all(line.comment.created_at < since for line in draft.survey.alarms_named(text)):
            _raise(draft, text, explanation)
    for text in draft.open_alarms:
        if all(cause.text != text for cause in causes) and _is_ours_to_resolve(draft, text):
            resolve(draft, text, f"R11: {draft.settings.identity} finds the cause gone.")


def _tell_of_login(draft: Draft) -> None:
    text = protocol.relogin_text("gh", draft.settings.machine)
    markers = draft.marked("login")
    needs: Needs | None = ()
    for marker in markers:
        explanation = f"R11: gh was refused from {marker.text} until this wake; nothing started."
        told = any(explanation in line.comment.body for line in draft.survey.alarms_named(text))
        if marker.text and not told:  # the script's marker is empty, and its incident long past
            needs = _raise(draft, text, explanation)
    if needs is not None and text in draft.open_alarms:
        needs = resolve(draft, text, "R11: gh can read the board again.", needs)
    if needs is not None:
        for marker in markers:
            draft.mark(marker, "R11", present=False, needs=needs)


def _halt_explanation(marker: Marker) -> str:
    said = f" The last turn said: {quote(marker.reason, 200)}" if marker.reason else ""
    if marker.text.startswith("relogin "):
        halted = "that agent starts nothing" if marker.agent else "nothing starts"
        return (
            f"R11/R15: the login was refused, or a turn cost exactly zero. On this machine {halted}"
            f" until somebody logs in and runs `fleetrules resolve`.{said}"
        )
    return (
        "R11: different issues in a row failed and changed nothing, so the machine is blamed and"
        f" not they. It tries one lane an hour. `fleetrules doctor` there may say why.{said}"
    )


def _causes(draft: Draft) -> Iterator[_Cause]:
    for machine, wake in _last_wakes(draft).items():
        if draft.now - draft.board.clock_skew - wake > timedelta(
            seconds=2 * draft.settings.interval
        ):
            explanation = f"R11: its last wake was at {format_time(wake)}."
            yield _Cause(_silence_alarm(machine), explanation, wake)
    for attempt in draft.attempts():
        if occupancy.is_overdue(draft, attempt):
            text = (
                f"{attempt.lane} on {draft.settings.machine} is overdue,"
                f" run fleetrules stop {attempt.issue}"
            )
            explanation = (
                "R3/R17: it has no receipt after twice its timeout, and no process record."
            )
            yield _Cause(text, explanation, attempt.claimed_at)
    for halt, since, overlong in pauses.pauses(draft):
        if overlong and halt.agent:
            explanation = (
                f"R11: its provider has refused it since {format_time(since)}:"
                f" {quote(halt.reason, 200)} One lane an hour still tries."
            )
            yield _Cause(pauses.alarm(draft, halt.agent), explanation, since)
    if draft.survey.board_issue.comment_count >= NEARLY_FULL:
        explanation = "R10: GitHub takes 2,500 comments. Open a new issue and set `board-issue`."
        yield _Cause(_FULL_ALARM, explanation, EPOCH)


def _last_wakes(draft: Draft) -> dict[str, datetime]:
    """When each other machine of the fleet last reported, if it ever has."""
    others = set(draft.settings.machines) - {draft.settings.machine}
    wakes: dict[str, datetime] = {}
    for status, line in draft.survey.statuses():
        machine, wake = (
            status.identity.partition("/")[0],
            _by_githubs_clock(status.wake, line.comment),
        )
        if machine in others:
            wakes[machine] = max(wake, wakes.get(machine, wake))
    return dict(sorted(wakes.items()))


def _by_githubs_clock(wake: datetime, comment: Comment) -> datetime:
    """A slow clock would look silent between wakes, and one that is far ahead never would."""
    stamped = comment.updated_at or wake
    slow = wake <= stamped <= wake + MAX_CLOCK_SKEW
    return stamped if slow or wake > stamped + timedelta(days=1) else wake


def _silence_alarm(machine: str) -> str:
    return f"manager on {machine} silent"


def _is_ours_to_resolve(draft: Draft, text: str) -> bool:
    if text == breaker.alarm(draft):
        return breaker.has_recovered(draft)
    machine = re.escape(draft.settings.machine)
    if re.fullmatch(rf"lane-gh\d+ on {machine} is overdue, .*|\S+ unavailable on {machine}", text):
        return draft.clock_is_sound and not draft.lanes.unknowns
    # Not our own silence: under --no-board it goes on, and the others would raise it again.
    return text == _FULL_ALARM or text in map(_silence_alarm, _last_wakes(draft))


def _raise(draft: Draft, text: str, explanation: str) -> Needs | None:
    if text in draft.open_alarms:
        return ()
    body = protocol.alarm(text, explanation)
    return draft.post("alarm", "R11", draft.settings.board_issue, body.partition("\n")[0], body)


def resolve(draft: Draft, text: str, explanation: str, needs: Needs = ()) -> Needs | None:
    body, issue = protocol.resolved(text, explanation), draft.settings.board_issue
    return draft.post("resolve", "R11", issue, body.partition("\n")[0], body, needs)
