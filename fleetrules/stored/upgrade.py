"""Turns what format 1 stored into today's values, as it is read. No other module knows its shape.

`FROM_FORMAT_1` has a step for each type that has changed, wherever in a document that type occurs.
A step gets the stored object, and a function that builds the type from such an object.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fleetrules.agents.causes import diagnose
from fleetrules.model.attempt import Attempt
from fleetrules.model.markers import Need
from fleetrules.model.rules import RULES_PATH
from fleetrules.model.trouble import Failed, FailureKind, Unknown

Stored = dict[str, Any]
Build = Callable[[Stored], Any]

# Format 1 told one need or failure from another by its words alone.
_NEEDS = {
    "blocked": r"#(\d+) is blocked",
    "held": r"#(\d+) is held",
    "label": r"#(\d+) lost its .*",
    "login": r"relogin (gh) on .*",
    "price": r"(?:a model that its agent does not name|(.*)) has no price",
    "rule": r"()a new rule is not .*",
    "budget": r"()no lane can start",
    "alarm": r"(?s)(.*)",
}
_FAILURES: dict[FailureKind, str] = {
    "turn": r"(R15: )?dispatch for",
    "login": r"GitHub read failed \((the login|no known cause)",
    "outage": r"GitHub read failed \((outage|rate limit|timeout)",
    "program": r"cannot use .* a lane needs this program",
    "mistake": r"cannot use ",
    "fault": r"could not (use|write)|GitHub read failed",
    "step": "",
}


def _attempt(stored: Stored, build: Build) -> Attempt:
    """The first release noted no cause of a failure, and excused an attempt only for a halt."""
    attempt: Attempt = build(stored)
    turn = attempt.turn
    if turn and turn.cause:
        return attempt
    if turn and attempt.judged_at:
        cause = diagnose(turn, zero_cost_fails=bool(attempt.failed), delivered=False)
        turn = replace(turn, cause=cause)
    return replace(attempt, turn=turn, halted=attempt.halted or attempt.excused)


def _dispatch(stored: Stored, build: Build) -> Any:
    """The first release named the agent only in the command."""
    dispatch = build(stored)
    attempt, words = dispatch.attempt, dispatch.command
    if attempt.agent or len(words) < (1 if dispatch.custom else 4):
        return dispatch
    agent = re.split(r"[/\\]", words[0])[-1] if dispatch.custom else words[3]
    return replace(dispatch, attempt=replace(attempt, agent=agent))


def _failed(stored: Stored, build: Build) -> Failed:
    failed: Failed = build(stored)
    line = f"{failed.reason} {failed.detail}"
    kind = next(kind for kind, start in _FAILURES.items() if re.match(start, line))
    key = ""
    if place := re.fullmatch("cannot use `(.*)`", failed.reason):
        key = Unknown(place[1], failed.detail, kind=kind).key
    elif step := re.fullmatch(r"(\w+)( comment)? for #\d+ failed", failed.reason):
        key = step[1]
    return replace(failed, kind=kind, key=key)


def _need(stored: Stored, build: Build) -> Any:
    matches = ((topic, re.fullmatch(words, stored["text"])) for topic, words in _NEEDS.items())
    topic, key = next((topic, found[1] or "") for topic, found in matches if found)
    is_about_an_issue = topic in ("blocked", "held", "label")
    return build(
        stored | {"topic": topic, "key": key, "issue": int(key) if is_about_an_issue else 0}
    )


def _last_wake(stored: Stored, build: Build) -> Any:
    """Its `troubles` become needs. One that was not told yet begins its wait again."""
    needs = (
        Need.of(_failed(each, lambda t: Failed(t["text"], t["detail"])), early=each["early"])
        for each in stored.get("troubles", ())
        if each["is_need"]
    )
    return replace(build(stored), needs=tuple(needs))


def _stop(stored: Stored, build: Build) -> Any:
    return build(stored | {"cause": "login" if stored["text"][:8] == "relogin " else "failing"})


FROM_FORMAT_1: dict[str, Callable[[Stored, Build], Any]] = {
    "Attempt": _attempt,
    "Dispatch": _dispatch,
    "Failed": _failed,
    "LastWake": _last_wake,
    "Need": _need,
    "Resume": lambda stored, build: build(stored | {"at": stored["reason"]}),
    "Rules": lambda stored, build: build({"name": RULES_PATH} | stored),
    "Stop": _stop,
}
