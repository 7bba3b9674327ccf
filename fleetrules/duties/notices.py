"""Notes what needs a person: each alarm that we raise, and each issue of ours that is blocked.

A note stands for as long as its need does. `report` opens with them, and `notify-command` runs as
one is made, so once for each.
"""

from collections.abc import Iterator

from fleetrules import holds
from fleetrules.duties.draft import Draft, Needs
from fleetrules.facts import blockage
from fleetrules.formats import protocol
from fleetrules.model.actions import Post
from fleetrules.model.lanes import Marker


def note_needs(draft: Draft) -> None:
    known = {marker.text: marker for marker in draft.marked("notice")}
    for need in _needs(draft):
        if need.text not in known:
            needs = _once_stored(draft, need)
            draft.mark(need, "R10", present=True, needs=needs, notice=_notice(draft, need))
        elif known[need.text] != need and need.issue != draft.settings.board_issue:
            needs = draft.mark(known[need.text], "R10", present=False)  # only its reason is new
            draft.mark(need, "R10", present=True, needs=needs)
    forget_met_needs(draft)


def forget_met_needs(draft: Draft, needs: Needs = ()) -> None:
    if draft.board.error or draft.policy.unknowns:
        return  # a need that only seemed to be met would be told twice
    standing = {need.text for need in _needs(draft)}
    for marker in draft.marked("notice"):
        if marker.text not in standing:
            draft.mark(marker, "R10", present=False, needs=(*needs, *_once_stored(draft, marker)))


def _once_stored(draft: Draft, need: Marker) -> Needs:
    """An issue is blocked, or no longer, only if what this plan does to it comes about."""
    return tuple(id for a in draft.attempts_on(need.issue) for id in draft.recorded(a))


def _needs(draft: Draft) -> Iterator[Marker]:
    board_issue = draft.settings.board_issue
    for _ in draft.marked("login"):
        text = protocol.relogin_text("gh", draft.settings.machine)
        yield Marker("notice", text, issue=board_issue, remedy="gh auth login")
    if draft.board.error:
        return
    for text, reason in _our_alarms(draft).items():
        remedy = holds.resolve_command(text)
        yield Marker("notice", text, issue=board_issue, reason=reason, remedy=remedy)
    for number, reason in blockage.blocked(draft).items():
        remedy = holds.release_command(number)
        if blockage.needs_rework_label(draft, number):
            remedy = holds.rework_command(draft, number)
        yield Marker("notice", f"#{number} is blocked", issue=number, reason=reason, remedy=remedy)


def _our_alarms(draft: Draft) -> dict[str, str]:
    raised = [a.subject for a in draft.actions if isinstance(a, Post) and a.topic == "alarm"]
    ours = {*map(protocol.alarm_text, raised), *(m.text for m in draft.marked("notice"))}
    found = {text: "" for text in draft.open_alarms if text in ours}
    found.pop(protocol.relogin_text("gh", draft.settings.machine), None)
    return found | {marker.text: marker.reason for marker in draft.marked("stop")}


def _notice(draft: Draft, need: Marker) -> str:
    if not draft.settings.notify_command:
        return ""
    headline = f"{draft.settings.repo}: {need.text}" + f": {need.reason}" * bool(need.reason)
    return f"{headline}\n{need.remedy}"
