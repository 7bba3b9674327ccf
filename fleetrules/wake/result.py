"""How the last wake went, and which of its failures will go on until a person mends them.

This needs no plan, so it also covers a wake that fails before it has read anything.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Literal

from fleetrules.duties import needs
from fleetrules.facts import rework
from fleetrules.facts.review import OwnPull, open_pulls
from fleetrules.formats.text import one_line
from fleetrules.holds import holds_by_code
from fleetrules.model.markers import Need
from fleetrules.model.plans import Verdict
from fleetrules.model.trouble import Failed, without_lines
from fleetrules.snapshot import Recording, Snapshot, state_of
from fleetrules.state import State

_MAX_FAILURES = 20
_HAVE_THEIR_OWN_ALARMS = ("turn", "login")


@dataclass(frozen=True)
class WaitingTurn:
    """A rework or a repair that is due, and the `reason` why it has not started."""

    issue: int
    kind: Literal["rework", "repair"]
    reason: str
    remedy: str = ""


@dataclass(frozen=True)
class LastWake:
    """What `report` and `run` know of the last wake.

    Its `needs` are kept here and not among the markers, since the state folder may be what fails.
    The fields from `to_review` on are from the last wake that could read the board: our open pull
    requests, how many issues wait for their review, how many wait in the queue at all, and the
    reworks and repairs that wait.
    """

    at: datetime
    failures: tuple[Failed, ...] = ()
    needs: tuple[Need, ...] = ()
    to_review: tuple[OwnPull, ...] = ()
    awaiting_review: int = 0
    queued: int = 0
    waiting: tuple[WaitingTurn, ...] = ()

    FORMAT = 2


def conclude(
    before: LastWake | None, failures: Iterable[Failed], seen: Snapshot | None, now: datetime
) -> tuple[LastWake, list[Need]]:
    """A wake's result, and the needs to tell of now. `seen` is what it read, if anything."""
    before, failed = before or LastWake(now), tuple(dict.fromkeys(failures))[:_MAX_FAILURES]
    found = (
        Need.of(replace(failure, detail=one_line(failure.detail)), early=seen is None)
        for failure in failed
        if failure.kind not in _HAVE_THEIR_OWN_ALARMS
    )
    standing, due = needs.follow(before.needs, found, now, partial(_was_checked, seen))
    result = replace(before, at=now, failures=failed, needs=tuple(standing))
    if seen and not seen.board.error:
        verdicts = seen.planned.verdicts if isinstance(seen, Recording) else ()
        state = state_of(seen) if seen.lanes.attempts else None
        result = replace(
            result,
            to_review=open_pulls(state) if state else (),
            waiting=tuple(_waiting_turns(state, verdicts)) if state else (),
            awaiting_review=sum(verdict.reason == "awaits_review" for verdict in verdicts),
            queued=sum(bool(v.position) and v.reason != "dispatch" for v in verdicts),
        )
    return result, due


def _waiting_turns(state: State, verdicts: Iterable[Verdict]) -> Iterator[WaitingTurn]:
    waits = {code for code, hold in holds_by_code().items() if hold.waits_for != "nothing"}
    for verdict in (v for v in verdicts if v.reason in waits and state.attempts_on(v.issue)):
        why = verdict.evidence, verdict.remedy or ""
        if verdict.repair or verdict.reason == "red_base":
            yield WaitingTurn(verdict.issue, "repair", *why)
        elif rework.labelled(state, state.survey.issues[verdict.issue]):
            yield WaitingTurn(verdict.issue, "rework", *why)


def _was_checked(seen: Snapshot | None, need: Need) -> bool:
    """Whether this wake would have failed for the need, if it still stood."""
    if need.early or seen is None:
        return need.early
    rules, lanes = seen.rules, seen.lanes
    if need.topic == "program":  # it fails only a wake that has something to start
        return need.key not in (lanes.missing_program, *lanes.missing_agents)
    always_read = (rules.path, rules.brief_path, *(each.place for each in rules.assignments))
    return not seen.board.error or need.key.startswith(tuple(map(without_lines, always_read)))


def unrecorded(last: LastWake, why: Failed) -> list[Need]:
    """The one need to tell of when a result cannot be stored, and so no need can be remembered."""
    return [need for need in last.needs if need.is_told][:1] or [Need.of(why)]
