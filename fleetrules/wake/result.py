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
from fleetrules.snapshot import Snapshot, state_of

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
    def notice(self) -> str:
        return f"{self.text}: {self.detail}\n{REMEDY}" if self.detail else f"{self.text}\n{REMEDY}"


@dataclass(frozen=True)
class LastWake:
    """`to_review` is from the last wake that could read the board."""

    at: datetime
    failures: tuple[Failed, ...] = ()
    troubles: tuple[Trouble, ...] = ()
    to_review: tuple[OwnPull, ...] = ()

    @property
    def needs(self) -> list[Trouble]:
        return [trouble for trouble in self.troubles if trouble.is_need]


def conclude(
    before: LastWake | None, failures: Iterable[Failed], seen: Snapshot | None, now: datetime
) -> tuple[LastWake, list[Trouble]]:
    """A wake's result, and the needs that are new with it. `seen` is what it read, if anything."""
    before, failed = before or LastWake(now), tuple(dict.fromkeys(failures))[:_MAX_FAILURES]
    known = {trouble.text: trouble for trouble in before.troubles}
    whole = seen if seen and not seen.board.error else None
    # A wake that stopped short may not have got as far as these.
    troubles = {} if whole else {need.text: need for need in before.needs if not need.early}
    for failure in failed:
        if trouble := _trouble(failure, known, now, early=seen is None):
            troubles[trouble.text] = trouble
    to_review = before.to_review
    if whole:
        to_review = open_pulls(state_of(whole)) if whole.lanes.attempts else ()
    result = LastWake(now, failed, tuple(troubles.values()), to_review)
    told = {need.text for need in before.needs}
    return result, [need for need in result.needs if need.text not in told]


def _trouble(
    failure: Failed, known: dict[str, Trouble], now: datetime, *, early: bool
) -> Trouble | None:
    line = f"{failure.reason} {failure.detail}"
    patience = next(patience for pattern, patience in _PATIENCE if re.search(pattern, line))
    if patience is None:
        return None
    # A token that may not write fails on whichever issue is next.
    text = re.sub(r"(?<= )#\d+", "an issue", failure.reason)
    trouble = known.get(text) or Trouble(text, "", now, wakes=0)
    wakes = trouble.wakes + 1
    is_need = trouble.is_need or (wakes >= patience[0] and now - trouble.since >= patience[1])
    detail = one_line(failure.detail)
    return replace(trouble, detail=detail, early=early, wakes=wakes, is_need=is_need)


def unrecorded(last: LastWake, why: Failed) -> list[Trouble]:
    """The one need to tell of when a result cannot be stored, and so no need can be remembered."""
    return last.needs[:1] or [Trouble(why.reason, why.detail, last.at)]
