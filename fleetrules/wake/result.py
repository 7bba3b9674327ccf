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
from fleetrules.holds import FOR_ANOTHER_MACHINE, holds_by_code, limit_that_ended, mend_remedy
from fleetrules.model.board import REWORK_LABEL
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
    title: str
    kind: Literal["rework", "repair"]
    reason: str
    remedy: str
    needs_a_person: bool  # time alone will not start it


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
        is_asked = any(issue.has_label(REWORK_LABEL) for issue in seen.board.issues)
        state = _as_left(seen) if seen.lanes.attempts or is_asked else None
        result = replace(
            result,
            to_review=tuple(_pulls_with_remedies(state)) if state else (),
            waiting=tuple(_waiting_turns(state, verdicts)) if state else (),
            awaiting_review=sum(verdict.reason == "awaits_review" for verdict in verdicts),
            queued=sum(bool(v.position) and v.reason != "dispatch" for v in verdicts),
        )
    return result, due


def _as_left(seen: Snapshot) -> State:
    state = state_of(seen)
    if isinstance(seen, Recording):
        for action, outcome in zip(seen.planned.actions, seen.outcomes, strict=False):
            state.apply(action, outcome)
    return state


def _pulls_with_remedies(state: State) -> Iterator[OwnPull]:
    for own in open_pulls(state):
        may_need_a_turn = own.needs_mending or limit_that_ended(state, own.issue)
        remedy = own.remedy or (mend_remedy(state, own.issue) if may_need_a_turn else "")
        yield replace(own, remedy=remedy)


def _waiting_turns(state: State, verdicts: Iterable[Verdict]) -> Iterator[WaitingTurn]:
    waits = {code: hold.waits_for for code, hold in holds_by_code().items()}
    for verdict in (each for each in verdicts if waits.get(each.reason, "nothing") != "nothing"):
        number, is_repair = verdict.issue, verdict.repair or verdict.reason == "red_base"
        is_anothers = verdict.reason in FOR_ANOTHER_MACHINE and not state.attempts_on(number)
        if not is_anothers and (is_repair or rework.labelled(state, state.survey.issues[number])):
            yield WaitingTurn(
                number,
                one_line(verdict.title, 120),
                "repair" if is_repair else "rework",
                verdict.evidence,
                verdict.remedy or "",
                needs_a_person=waits[verdict.reason] != "time",
            )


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
