"""Notes what on the board needs a person: our alarms, and issues that are blocked or held.

What fails a whole wake is in `wake/result.py`, since such a wake may never get as far as a plan.
"""

from collections.abc import Iterator

from fleetrules import holds
from fleetrules.duties.draft import Draft, Needs
from fleetrules.facts import fate, halts, pool, prices, rework
from fleetrules.formats import protocol
from fleetrules.formats.text import dollars
from fleetrules.model.actions import Post
from fleetrules.model.board import READY_LABEL
from fleetrules.model.lanes import Marker

# The holds that only a person can lift, and of which no alarm, block or failure tells.
_SILENT_HOLDS = ("thread_full", "edited", "never_fits")


def note_needs(draft: Draft) -> None:
    """Store a marker for each need.

    A marker stays until its need is met. `report` lists the markers, and `notify-command` runs once
    for each, when it is stored.
    """
    known = {marker.text: marker for marker in draft.marked("notice")}
    for need in _current_needs(draft):
        if need.text not in known:
            needs = draft.recorded_on(need.issue)  # whether it is blocked depends on them
            draft.mark(need, "R10", present=True, needs=needs, notice=_notice(draft, need))
        elif known[need.text] != need and need.issue != draft.settings.board_issue:
            draft.mark(need, "R10", present=True)  # only its reason is new
    clear_met_needs(draft)


def tell_of_a_higher_cap(draft: Draft) -> None:
    """Say that the rules have raised the daily budget, since a lane may have pushed them."""
    policy, was = draft.policy, draft.lanes.last_cap
    cap, source = policy.settings.daily_budget, policy.sources.get("daily-budget")
    by_the_rules = source is not None and source.tier in ("operator", "manager")
    if was is None or cap <= was or not by_the_rules or policy.unknowns:
        return
    text = f"the rules raised the daily budget from {dollars(was)} to {dollars(cap)}"
    rise = Marker("notice", text, issue=draft.settings.board_issue, remedy="fleetrules rules")
    draft.note(f"warning: {text}")
    draft.mark(rise, "R14", present=False, notice=_notice(draft, rise))  # it is no standing need


def clear_met_needs(draft: Draft, needs: Needs = ()) -> None:
    if draft.board.error or draft.policy.unknowns:
        return  # a need might only seem to be met, and would then be notified a second time
    standing = {need.text for need in _current_needs(draft)}
    for marker in draft.marked("notice"):
        if marker.text not in standing:
            records = draft.recorded_on(marker.issue)
            draft.mark(marker, "R10", present=False, needs=(*needs, *records))


def _current_needs(draft: Draft) -> Iterator[Marker]:
    board_issue = draft.settings.board_issue
    for _ in draft.marked("login"):
        text = protocol.relogin_text("gh", draft.settings.machine)
        yield Marker("notice", text, issue=board_issue, remedy="gh auth login")
    if draft.board.error:
        return
    for text, reason in _our_alarms(draft).items():
        remedy = holds.resolve_command(text)
        yield Marker("notice", text, issue=board_issue, reason=reason, remedy=remedy)
    if (branch := draft.rules.read_from) and draft.marked("append"):
        why = f"the checkout is on another branch, and its rules are read from {branch}"
        remedy = f"switch back to {branch}, or apply the patch on the board issue there"
        text = "a new rule is not in the rules file yet"
        yield Marker("notice", text, issue=board_issue, reason=why, remedy=remedy)
    for model in prices.awaiting_a_price(draft.policy, draft.runs()):
        why, remedy = "its turns are stopped and charged at an assumed rate", prices.remedy(model)
        yield Marker("notice", prices.lack(model), issue=board_issue, reason=why, remedy=remedy)
    blocked = fate.blocked_issues(draft)
    for number, reason in blocked.items():
        remedy = holds.unblock_remedy(draft, number)
        yield Marker("notice", f"#{number} is blocked", issue=number, reason=reason, remedy=remedy)
    if not draft.policy.unknowns:  # a mistyped setting may be what holds them
        yield from (need for need in _held_issues(draft) if need.issue not in blocked)


def _held_issues(draft: Draft) -> Iterator[Marker]:
    settings, waits_for_money = draft.settings, False
    for verdict in draft.verdicts:
        number, why, remedy = verdict.issue, verdict.evidence, verdict.remedy or ""
        if verdict.reason in _SILENT_HOLDS:
            yield Marker("notice", f"#{number} is held", issue=number, reason=why, remedy=remedy)
        elif verdict.reason == "not_ready" and rework.lost_ready_label(draft, number):
            text = f"#{number} lost its {READY_LABEL} label through our claim"
            yield Marker("notice", text, issue=number, reason=why, remedy=remedy)
        waits_for_money |= verdict.reason in holds.FOR_MONEY
    budget, cap = settings.lane_budget, pool.lowest_cap(draft)
    if waits_for_money and 0 < cap < budget:  # a cap of zero is meant to stop the fleet
        why = f"a lane's budget of {dollars(budget)} is more than the day's cap of {dollars(cap)}"
        issue, remedy = settings.board_issue, "lower lane-budget, or raise the daily budget"
        yield Marker("notice", "no lane can start", issue=issue, reason=why, remedy=remedy)


def _our_alarms(draft: Draft) -> dict[str, str]:
    raised = [a.subject for a in draft.actions if isinstance(a, Post) and a.topic == "alarm"]
    ours = {*map(protocol.alarm_text, raised), *(m.text for m in draft.marked("notice"))}
    said = {
        halts.pause_alarm(draft, pause.halt.agent or ""): f"{pause.why}: {pause.halt.reason}"
        for pause in halts.pauses(draft)
        if pause.alarming
    }
    found = {text: said.get(text, "") for text in draft.open_alarms if text in ours}
    found.pop(protocol.relogin_text("gh", draft.settings.machine), None)
    return found | {marker.text: marker.reason for marker in draft.marked("stop")}


def _notice(draft: Draft, need: Marker) -> str:
    """The text for `notify-command`, or nothing if there is no such command."""
    if not draft.settings.notify_command:
        return ""
    text = f"{need.text}: {need.reason}" if need.reason else need.text
    return f"{draft.settings.repo}: {text}\n{need.remedy}"
