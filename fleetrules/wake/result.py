"""How the last wake went, and which of its failures will go on until a person mends them.

This needs no plan, so it also covers a wake that fails before it has read anything.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from fleetrules.facts.review import OwnPull, open_pulls
from fleetrules.formats.text import one_line
from fleetrules.model.trouble import Failed
from fleetrules.snapshot import Recording, Snapshot, state_of

REMEDY = "fleetrules doctor"
_MAX_FAILURES = 20
_AN_HOUR, _AT_ONCE = timedelta(hours=1), timedelta()
# The first row that matches a FAILED line says for how many wakes and how long its failure must
# last before it is a need. None is never: a turn's failure and a dead login have their own alarms.
_PATIENCE: tuple[tuple[str, tuple[int, timedelta] | None], ...] = (
    (r"^(R15: )?dispatch for|^GitHub read failed \((the login|no known cause)", None),
    (r"outage|rate limit|timeout:|\(timeout\)|timed out|did not (answer|end)", (2, _AN_HOUR)),
    (r"(?i)unable to (access|connect)|could not resolve host|connection refused", (2, _AN_HOUR)),
    (r"^(cannot use|could not (use|write)|GitHub read failed)", (1, _AT_ONCE)),
    (r"", (2, _AT_ONCE)),
)


@dataclass(frozen=True)
class Trouble:
    """A failure that each of the last `wakes` had. An `early` one came before the board's read."""

    text: str
    detail: str
    since: datetime
    early: bool = False
    wakes: int = 1
    is_need: bool = False

    @property
    def key(self) -> str:
        """What stays the same while it is unmended: not a line's number, nor the issue it meets."""
        is_a_mistake = self.text.startswith("cannot use")
        return re.sub(r"\d+", "", f"{self.text} {self.detail}" if is_a_mistake else self.text)

    @property
    def notice(self) -> str:
        return f"{self.text}: {self.detail}\n{REMEDY}" if self.detail else f"{self.text}\n{REMEDY}"


@dataclass(frozen=True)
class LastWake:
    """`to_review`, and how many issues wait for that, are from the last wake that could read."""

    at: datetime
    failures: tuple[Failed, ...] = ()
    troubles: tuple[Trouble, ...] = ()
    to_review: tuple[OwnPull, ...] = ()
    awaiting_review: int = 0

    @property
    def needs(self) -> list[Trouble]:
        return [trouble for trouble in self.troubles if trouble.is_need]


def conclude(
    before: LastWake | None, failures: Iterable[Failed], seen: Snapshot | None, now: datetime
) -> tuple[LastWake, list[Trouble]]:
    """A wake's result, and the needs that are new with it. `seen` is what it read, if anything."""
    before, failed = before or LastWake(now), tuple(dict.fromkeys(failures))[:_MAX_FAILURES]
    known = {trouble.key: trouble for trouble in before.troubles}
    troubles = {need.key: need for need in before.needs if _was_not_looked_at(need, seen)}
    for failure in failed:
        if trouble := _trouble(failure, known, now, early=seen is None):
            troubles[trouble.key] = trouble
    result = replace(before, at=now, failures=failed, troubles=tuple(troubles.values()))
    if seen and not seen.board.error:
        verdicts = seen.planned.verdicts if isinstance(seen, Recording) else ()
        result = replace(
            result,
            to_review=open_pulls(state_of(seen)) if seen.lanes.attempts else (),
            awaiting_review=sum(verdict.reason == "awaits_review" for verdict in verdicts),
        )
    told = {need.key for need in before.needs}
    return result, [need for need in result.needs if need.key not in told]


def _was_not_looked_at(need: Trouble, seen: Snapshot | None) -> bool:
    """Whether a need may still stand, although this wake did not fail for it."""
    if need.early or seen is None:
        return not need.early
    rules, lanes = seen.rules, seen.lanes
    # A missing program fails only a wake that has something to start.
    if any(f"`{name}`" in need.text for name in (lanes.missing_program, *lanes.missing_agents)):
        return True
    always_read = (rules.path, rules.brief_path, *(each.place for each in rules.assignments))
    return bool(seen.board.error) and not any(place in need.text for place in always_read)


def _trouble(
    failure: Failed, known: dict[str, Trouble], now: datetime, *, early: bool
) -> Trouble | None:
    line = f"{failure.reason} {failure.detail}"
    patience = next(patience for pattern, patience in _PATIENCE if re.search(pattern, line))
    if patience is None:
        return None
    fresh = Trouble(failure.reason, one_line(failure.detail), now, early)
    if old := known.get(fresh.key):
        fresh = replace(fresh, since=old.since, wakes=old.wakes + 1, is_need=old.is_need)
    has_lasted = fresh.wakes >= patience[0] and now - fresh.since >= patience[1]
    return replace(fresh, is_need=fresh.is_need or has_lasted)


def unrecorded(last: LastWake, why: Failed) -> list[Trouble]:
    """The one need to tell of when a result cannot be stored, and so no need can be remembered."""
    return last.needs[:1] or [Trouble(why.reason, why.detail, last.at)]
