"""What keeps a whole machine from dispatching, such as a dead agent login (R11, R15).

A stop is marked locally first. It holds while its alarm is unposted or open.
"""

from dataclasses import replace

from fleetrules.duties.draft import Draft, Needs
from fleetrules.facts import breaker
from fleetrules.facts.halts import markers_for
from fleetrules.model.lanes import Marker


def stop(draft: Draft, alarm: str) -> Needs:
    if markers_for(draft, alarm):
        return ()
    earlier = draft.survey.alarms_named(alarm)
    # If the alarm is open already it stands for this stop too; else only a new one does.
    after = earlier[-1].place if earlier and alarm not in draft.open_alarms else (0, 0)
    return draft.mark(Marker("stop", alarm, after), "R11", present=True)


def lift(draft: Draft, alarm: str, needs: Needs = ()) -> None:
    for marker in markers_for(draft, alarm):
        draft.mark(marker, "R11", present=False, needs=needs)


def is_posted(draft: Draft, marker: Marker) -> bool:
    return any(line.place > marker.after for line in draft.survey.alarms_named(marker.text))


def lift_resolved(draft: Draft) -> None:
    for marker in draft.marked("stop"):
        if is_posted(draft, marker) and marker.text not in draft.open_alarms:
            draft.mark(marker, "R11", present=False)


def update_breaker(draft: Draft) -> None:
    if blameless := [attempt for attempt in breaker.machines_fault(draft) if not attempt.excused]:
        needs = stop(draft, breaker.alarm(draft))
        for attempt in blameless:
            draft.record(replace(attempt, excused=True), "excused", "R11", needs)
    elif breaker.has_recovered(draft):
        lift(draft, breaker.alarm(draft))
