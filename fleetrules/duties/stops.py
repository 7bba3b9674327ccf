"""What keeps a whole machine from dispatching, such as a dead agent login (R11, R15).

A stop is marked locally first. It holds while its alarm is unposted or open.
"""

from fleetrules.facts.draft import Draft, Needs
from fleetrules.model.lanes import Marker


def relogin_alarm(draft: Draft) -> str:
    return f"relogin {draft.settings.agent} on {draft.settings.machine}"


def markers_for(draft: Draft, alarm: str) -> list[Marker]:
    return [marker for marker in draft.marked("stop") if marker.text == alarm]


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


def login_stop(draft: Draft) -> str | None:
    """The alarm that keeps this machine from dispatching until a person resolves it."""
    marked = [m.text for m in draft.marked("stop") if m.text.startswith("relogin ")]
    if marked:
        return marked[0]
    return relogin_alarm(draft) if relogin_alarm(draft) in draft.open_alarms else None
