"""Begins and ends the halts that have an alarm: a dead login, and a failing machine (R11).

Such a halt is marked locally first. It holds while its alarm is unposted or open.
"""

from dataclasses import replace
from datetime import datetime

from fleetrules.agents.consequences import consequence_of
from fleetrules.agents.invocation import name_of
from fleetrules.duties.draft import Draft, Needs
from fleetrules.facts import breaker
from fleetrules.formats import protocol
from fleetrules.model.attempt import Attempt
from fleetrules.model.lanes import Marker


def begin(draft: Draft, alarm: str, *, agent: str = "", reason: str = "") -> Needs:
    if _markers_for(draft, alarm):
        return ()
    earlier = draft.survey.alarms_named(alarm)
    # If the alarm is open already it stands for this halt too; else only a new one does.
    after = earlier[-1].place if earlier and alarm not in draft.open_alarms else (0, 0)
    return draft.mark(Marker("stop", alarm, after, agent, reason), "R11", present=True)


def halt_login(draft: Draft, attempt: Attempt, refused_at: datetime, reason: str) -> Needs:
    """Halt the attempt's agent, unless a person has mended its login since the refusal."""
    settings = draft.settings
    agent = attempt.agent or name_of(settings, settings.agent)
    alarm = protocol.relogin_text(agent, settings.machine)
    if draft.survey.was_resolved_since(alarm, refused_at):
        return ()
    return begin(draft, alarm, agent=agent, reason=reason)


def lift(draft: Draft, alarm: str, needs: Needs = ()) -> None:
    for marker in _markers_for(draft, alarm):
        draft.mark(marker, "R11", present=False, needs=needs)


def is_posted(draft: Draft, marker: Marker) -> bool:
    return any(line.place > marker.after for line in draft.survey.alarms_named(marker.text))


def lift_resolved(draft: Draft) -> None:
    for marker in draft.marked("stop"):
        if is_posted(draft, marker) and marker.text not in draft.open_alarms:
            draft.mark(marker, "R11", present=False)


def blame_the_machine(draft: Draft) -> None:
    """Halt it and give the failures their attempts back; or lift that, once it has recovered."""
    if blameless := [a for a in breaker.machines_fault(draft) if not _is_blamed(a)]:
        needs = begin(draft, breaker.alarm(draft), reason=blameless[-1].reason)
        for attempt in blameless:
            draft.record(replace(attempt, excused=True, halted=True), "excused", "R11", needs)
    elif breaker.has_recovered(draft):
        lift(draft, breaker.alarm(draft))


def _is_blamed(attempt: Attempt) -> bool:
    # Format 1 had no `halted` and no cause, and excused an attempt only for a halt.
    return attempt.halted or (attempt.excused and not consequence_of(attempt.turn))


def _markers_for(draft: Draft, alarm: str) -> list[Marker]:
    return [marker for marker in draft.marked("stop") if marker.text == alarm]
