"""What needs a person, and when that person is told: once, and not of what passes by itself.

`follow` decides this for every need. A plan finds those on the board, below. Those that fail a wake
come from `wake/result.py`, since such a wake may never get as far as a plan.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from fleetrules import holds
from fleetrules.duties.draft import After, Draft
from fleetrules.facts import blocks, halts, pool, prices, repair, rework
from fleetrules.formats import protocol
from fleetrules.formats.text import dollars
from fleetrules.model.actions import Post
from fleetrules.model.board import READY_LABEL
from fleetrules.model.markers import GhRefusal, Need, NeedTopic, NewRule, Stop, identity

# For how many wakes in a row, and how long, a need must last before it is told. Others are at once.
PATIENCE: dict[NeedTopic, tuple[int, timedelta]] = {
    "outage": (2, timedelta(hours=1)),
    "step": (2, timedelta()),
    "merged": (2, timedelta()),  # GitHub closes the issue a moment after the merge
}
# The holds that only a person can lift, and of which no alarm, block or failure tells.
_SILENT_HOLDS = ("thread_full", "edited", "never_fits")


def follow(
    known: Iterable[Need],
    found: Iterable[Need],
    now: datetime,
    was_checked: Callable[[Need], bool],
    *,
    is_new_wake: bool = True,
) -> tuple[list[Need], list[Need]]:
    """Return the needs that stand now, and those among them that are to be told now.

    A known need that was not found is gone only if it `was_checked`. Otherwise it might only seem
    to be met, and would be told a second time.
    """
    before = {identity(need): need for need in known}
    standing = {id: need for id, need in before.items() if need.is_told and not was_checked(need)}
    said = {(need.text, need.reason): need for need in before.values() if need.is_told}
    due = {}
    for need in found:
        old = before.get(id := identity(need)) or said.get((need.text, need.reason))
        old = old or replace(need, untold_since=now)
        standing[id] = need = replace(need, reason=need.reason or old.reason)
        if since := old.untold_since:
            wakes, patience = old.wakes + is_new_wake, PATIENCE.get(need.topic)
            if not patience or (wakes >= patience[0] and abs(now - since) >= patience[1]):
                due[id] = need
            else:
                standing[id] = replace(need, untold_since=since, wakes=wakes)
    return list(standing.values()), list(due.values())


def note_needs(draft: Draft, *, is_new_wake: bool = True) -> None:
    """Keep a marker for each need, which `report` lists. `notify-command` runs as it falls due."""
    known = draft.marked(Need)
    standing, due = _follow_board(draft, is_new_wake=is_new_wake)
    for need in standing:
        if need not in known:
            notice = _notice(draft, need) if need in due else ""
            after = draft.recorded_on(need.issue)  # whether it is blocked depends on them
            draft.mark(need, "R10", present=True, needs=after, notice=notice)
    _clear_all_but(draft, standing, ())


def clear_met_needs(draft: Draft, after: After) -> None:
    _clear_all_but(draft, _follow_board(draft, is_new_wake=False)[0], after)


def _follow_board(draft: Draft, *, is_new_wake: bool) -> tuple[list[Need], list[Need]]:
    saw_all, known = not (draft.board.error or draft.policy.unknowns), draft.marked(Need)
    return follow(known, _on_board(draft), draft.now, lambda _: saw_all, is_new_wake=is_new_wake)


def _clear_all_but(draft: Draft, standing: Iterable[Need], after: After) -> None:
    kept = set(map(identity, standing))
    for need in draft.marked(Need):
        if identity(need) not in kept:
            draft.mark(need, "R10", present=False, needs=(*after, *draft.recorded_on(need.issue)))


def tell_of_a_higher_cap(draft: Draft) -> None:
    """Say that a change to the rules has raised the daily budget, since a lane may have made it."""
    policy, was, cap = draft.policy, draft.lanes.last_cap, draft.settings.daily_budget
    if was is None or cap <= was or policy.unknowns:
        return
    tier, rise = policy.tier("daily-budget"), f"from {dollars(was)} to {dollars(cap)}"
    if tier in ("operator", "manager"):
        text = f"the rules raised the daily budget {rise}"
    elif tier == "default" and draft.lanes.last_cap_was_ruled:
        text = f"the daily budget rose {rise}, since the rules no longer set it"
    else:
        return
    need = Need("budget", "rise", text, remedy="fleetrules rules")
    draft.note(f"warning: {text}")
    draft.mark(need, "R14", present=False, notice=_notice(draft, need))  # it does not stand


def of_alarm(text: str, reason: str) -> Need:
    return Need("alarm", text, text, reason, holds.resolve_command(text))


def _on_board(draft: Draft) -> Iterator[Need]:
    if draft.marked(GhRefusal):
        text = protocol.relogin_text("gh", draft.settings.machine)
        yield Need("login", "gh", text, remedy="gh auth login")
    if draft.board.error:
        return
    yield from (of_alarm(*alarm) for alarm in _our_alarms(draft).items())
    if (branch := draft.rules.read_from) and draft.marked(NewRule):
        why = f"the checkout is on another branch, and its rules are read from {branch}"
        remedy = f"switch back to {branch}, or apply the patch on the board issue there"
        yield Need("rule", "", "a new rule is not in the rules file yet", why, remedy)
    for model in prices.awaiting_a_price(draft.policy, draft.runs()):
        why = "its turns are stopped and charged at an assumed rate"
        yield Need("price", model, prices.lack(model), why, prices.remedy(model))
    blocked = draft.blocked
    for number, reason in blocked.items():
        need = _of_issue(
            "blocked", number, "is blocked", reason, holds.unblock_remedy(draft, number)
        )
        yield replace(need, failing=repair.standing(draft, number).failing)
    if not draft.policy.unknowns:  # a mistyped setting may be what holds them
        yield from (need for need in _held_issues(draft) if need.issue not in blocked)


def _of_issue(topic: NeedTopic, number: int, what: str, reason: str, remedy: str) -> Need:
    return Need(topic, str(number), f"#{number} {what}", reason, remedy, number)


def _held_issues(draft: Draft) -> Iterator[Need]:
    for verdict in draft.verdicts:
        number, why, remedy = verdict.issue, verdict.evidence, verdict.remedy or ""
        if verdict.reason in _SILENT_HOLDS:
            yield _of_issue("held", number, "is held", why, remedy)
        elif verdict.reason == "red_base":
            base = repair.standing(draft, number).red_base
            why = "no pull request is repaired for its checks until they pass"
            yield Need("base", base, f"the checks of {base} fail", why, remedy)
        elif verdict.reason == "not_ready" and rework.lost_ready_label(draft, number):
            what = f"lost its {READY_LABEL} label through our claim"
            yield _of_issue("label", number, what, why, remedy)
        elif verdict.reason == "delivered" and (
            pull := blocks.merge_that_left_it_open(draft, number)
        ):
            why = f"{pull.name} was merged, and did not close it"
            remedy = f"close it, or for one more turn: {holds.rework_command(draft, number)}"
            yield _of_issue("merged", number, "is still open", why, remedy)
    budget, cap = draft.settings.lane_budget, pool.lowest_cap(draft)
    waits_for_money = any(verdict.reason in holds.FOR_MONEY for verdict in draft.verdicts)
    if waits_for_money and 0 < cap < budget:  # a cap of zero is meant to stop the fleet
        why = f"a lane's budget of {dollars(budget)} is more than the day's cap of {dollars(cap)}"
        remedy = "lower lane-budget, or raise the daily budget"
        yield Need("budget", "", "no lane can start", why, remedy)


def _our_alarms(draft: Draft) -> dict[str, str]:
    """Each open alarm that this machine has raised, with what its lane said."""
    raised = [a.subject for a in draft.actions if isinstance(a, Post) and a.topic == "alarm"]
    known = (need.key for need in draft.marked(Need) if need.topic == "alarm")
    ours = {*map(protocol.alarm_text, raised), *known}
    said = {
        halts.pause_alarm(draft, pause.halt.agent or ""): f"{pause.why}: {pause.halt.reason}"
        for pause in halts.pauses(draft)
        if pause.alarming
    }
    found = {text: said.get(text, "") for text in draft.open_alarms if text in ours}
    found.pop(protocol.relogin_text("gh", draft.settings.machine), None)
    return found | {stop.text: stop.reason for stop in draft.marked(Stop)}


def _notice(draft: Draft, need: Need) -> str:
    """The text for `notify-command`, or nothing if there is no such command."""
    return f"{draft.settings.repo}: {need.message}" if draft.settings.notify_command else ""
