"""Why an issue waits: one ordered table, `HOLDS`, and its checks. The first that applies wins.

To add a hold, write a check and give it a row. Verdicts, `plan`, `why`, the status comment and the
docs all follow from the row, and the check runs again between a claim and its lane.
"""

import shlex
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal, NamedTuple, get_args

from fleetrules.board import github_json
from fleetrules.facts import blocks, capacity, fate, halts, pool, repair, rework
from fleetrules.formats.text import counted, dollars, first_few, format_time, one_line
from fleetrules.model.attempt import Attempt, Repair, TurnCause, lane_name
from fleetrules.model.board import READY_LABEL, REWORK_LABEL, Issue, PullRequest
from fleetrules.model.lanes import Halt
from fleetrules.model.trouble import Unknown
from fleetrules.rules.precedence import Policy
from fleetrules.state import State

MAX_ISSUE_COMMENTS = 2500  # GitHub takes no more on one issue
DONE = "done: "  # begins the evidence for an issue that was closed after a merge
FOR_MONEY = ("budget", "pool_budget")  # the queue keeps its order behind these holds
# These say that an issue is another machine's, if this one has made no attempt on it.
FOR_ANOTHER_MACHINE = ("claimed", "delivered", "routed_elsewhere")
_IN_THE_POOL = "under [pool] in config.toml"
_LIMIT_BY_CAUSE: dict[TurnCause | None, str] = {
    "budget": "lane-budget",
    "timeout": "lane-timeout",
    "stall": "stall-timeout",
}
PAUSE_REMEDY = "wait, set fallback-agents, or end the pause: fleetrules resolve"


class Candidate(NamedTuple):
    """An issue that might start, under the `policy` that its labels give it."""

    issue: Issue
    policy: Policy
    set_by_label: tuple[str, ...]  # the settings that its labels override
    own: Attempt | None  # our claim on the issue, if that has yet to be used
    is_labelled: bool  # `fleet:rework` asks for a turn
    repair: Repair | None  # or the manager does
    may_start: bool  # false in the follow-up, which starts nothing
    behind: "tuple[int, Held] | None" = None  # an issue ahead in the queue that waits for money

    @property
    def number(self) -> int:
        return self.issue.number

    @property
    def is_rework(self) -> bool:
        return self.is_labelled or self.repair is not None


def candidate_for(
    state: State, issue: Issue, own: Attempt | None, *, may_start: bool = True
) -> Candidate:
    policy, plain = state.policy.for_labels(issue.labels), state.policy
    sources = () if policy is plain else policy.sources.items()
    replaced = tuple(name for name, source in sources if source != plain.sources.get(name))
    due = repair.standing(state, issue.number).due if own is None or own.repair else None
    is_labelled = rework.is_requested(state, issue, own)
    return Candidate(issue, policy, replaced, own, is_labelled, due, may_start)


class Why(NamedTuple):
    """What a check found. `setting` names the deciding setting; `trouble` also fails the wake.

    Where only time holds the issue, the check finds nothing from `until` on.
    """

    evidence: str
    remedy: str | None = None
    setting: str | None = None
    trouble: Unknown | None = None
    until: datetime | None = None


Check = Callable[[State, Candidate], Why | None]

# The status comment lists holds in this order, and leaves out those that wait for `nothing`.
WaitsFor = Literal["operator", "time", "board", "nothing"]


class Hold(NamedTuple):
    """One row of `HOLDS`. `code` becomes a verdict's `reason`, and `words` go in the status.

    An issue under a `queued` hold keeps its place in the queue.
    """

    code: str
    rule: str
    words: str
    waits_for: WaitsFor
    check: Check
    queued: bool = False


class Held(NamedTuple):
    hold: Hold
    why: Why


def first_issue_hold(state: State, candidate: Candidate) -> Held | None:
    """The first hold that keeps the issue out of the queue, whatever room the machine has."""
    return _first_hold(_ISSUE_HOLDS, state, candidate)


def first_queue_hold(state: State, candidate: Candidate) -> Held | None:
    """The first hold that keeps a queued issue from starting, after those ahead of it have."""
    return _first_hold(_QUEUE_HOLDS, state, candidate)


def _first_hold(holds: Iterable[Hold], state: State, candidate: Candidate) -> Held | None:
    for hold in holds:
        if why := hold.check(state, candidate):
            return Held(hold, why)
    return None


def holds_by_code() -> dict[str, Hold]:
    """One row for each code, in the order in which people are shown them."""
    listed: dict[str, Hold] = {}
    for row in sorted(HOLDS, key=lambda hold: get_args(WaitsFor).index(hold.waits_for)):
        listed.setdefault(row.code, row)
    return listed


def release_command(issue: int) -> str:
    return f"fleetrules release {issue}"


def unblock_remedy(state: State, issue: int) -> str:
    """What moves a blocked issue on. The label works from a phone, so it comes first."""
    if capacity.why_paid_too_often(state, issue):
        return _release_remedy(state, issue)
    if instead := _instead_of_the_label(state, issue):
        return instead
    is_the_only_way = blocks.needs_rework_label(state, issue)
    command = rework_command(state, issue) if is_the_only_way else release_command(issue)
    by_label = f"comment on the issue and add the label {REWORK_LABEL}, or run: {command}"
    return _after_its_cause(state, issue, by_label)


def mend_remedy(state: State, issue: int) -> str:
    """What moves on a pull request of ours that cannot be merged, and gets no repair."""
    if instead := _instead_of_the_label(state, issue):
        return f"see to it yourself; {instead}"
    by_label = f"add the label {REWORK_LABEL} for one more turn, or see to it yourself"
    return _after_its_cause(state, issue, by_label)


def _instead_of_the_label(state: State, number: int) -> str:
    """What a person must do first, if `fleet:rework` would start no turn."""
    issue = state.survey.issues.get(number) or Issue(number, state="gone")
    held = first_issue_hold(state, candidate_for(state, issue, None)._replace(is_labelled=True))
    if held is None or held.hold.waits_for == "time" or held.hold in _OF_OUR_OWN_LANE:
        return ""  # the label waits for those
    first = f". First: {held.why.remedy}" if held.why.remedy else ""
    return f"{REWORK_LABEL} would start nothing ({held.why.evidence}){first}"


def _release_remedy(state: State, issue: int) -> str:
    return _after_its_cause(state, issue, release_command(issue))


def _after_its_cause(state: State, issue: int, remedy: str) -> str:
    """Begin the remedy with the setting that ended the last turn, and would end the next."""
    for last in capacity.tried_attempts(state, issue)[-1:]:
        if (tools := fate.refused_tools(last)) is not None:
            return f"{fate.setting_that_allows(last.agent, tools)} Then: {remedy}"
    limit = limit_that_ended(state, issue)
    return f"If it needs more, raise {limit}. Then: {remedy}" if limit else remedy


def limit_that_ended(state: State, number: int) -> str:
    """The setting that cut the issue's last turn short, with its label if one gives the value."""
    for last in capacity.tried_attempts(state, number)[-1:]:
        if limit := last.turn and not last.turned_down and _LIMIT_BY_CAUSE.get(last.turn.cause):
            issue = state.survey.issues.get(number) or Issue(number)
            source = state.policy.for_labels(issue.labels).sources.get(limit)
            return source.name if source else limit
    return ""


def resolve_command(alarm: str) -> str:
    return f'fleetrules resolve "{alarm}"'


def rework_command(state: State, issue: int) -> str:
    return _edit_command(state, issue, "--add-label", REWORK_LABEL)


def _edit_command(state: State, issue: int, flag: str, value: str) -> str:
    return f"gh issue edit {issue} --repo {state.settings.repo} {flag} {shlex.quote(value)}"


# Checks of our own lane


def _waiting_for_room(state: State, candidate: Candidate) -> Why | None:
    for attempt in state.attempts_on(candidate.number):
        if waiting := state.lane(attempt).waiting:
            evidence = f"{attempt.lane} has yet to run: {one_line(waiting, 300)}"
            return Why(evidence, "make room at its site; after ten minutes it is withdrawn")
    return None


def _running(state: State, candidate: Candidate) -> Why | None:
    for attempt in state.attempts_on(candidate.number):
        if capacity.holds_slot(state, attempt):
            since = format_time(attempt.started_at or attempt.claimed_at)
            return Why(f"its agent has run here since {since}")
    return None


def _delivered_by_our_lane(state: State, candidate: Candidate) -> Why | None:
    if not _unsettled_attempt(state, candidate):
        return None
    pull = state.survey.trusted_pull_request(candidate.number)
    return _why_delivered(state, candidate, pull) if pull else None


def _no_receipt(state: State, candidate: Candidate) -> Why | None:
    attempt = _unsettled_attempt(state, candidate)
    if not (attempt and capacity.awaits_receipt(state, attempt)):
        return None
    no_sign = Why("its agent has left no sign of having ended", f"fleetrules stop {attempt.issue}")
    return _lane_unreadable(state, candidate) or no_sign


def _lane_ended(state: State, candidate: Candidate) -> Why | None:
    attempt = _unsettled_attempt(state, candidate)
    return Why("its agent has ended; the next wake looks at the result") if attempt else None


def _unsettled_attempt(state: State, candidate: Candidate) -> Attempt | None:
    attempts = state.attempts_on(candidate.number)
    return next((a for a in attempts if a.stage in ("running", "judged", "releasing")), None)


# Checks of the board


def _board_issue(state: State, candidate: Candidate) -> Why | None:
    if candidate.number == state.settings.board_issue:
        return Why("it is the board issue", setting="board-issue")
    return None


def _closed(state: State, candidate: Candidate) -> Why | None:
    if candidate.issue.state == "open":
        return None
    history = state.attempts_on(candidate.number)
    merged = [p for p in state.survey.pull_requests_of(candidate.number) if p.state == "merged"]
    if not merged:
        return Why(f"it is {candidate.issue.state}")
    costs = [attempt.cost for attempt in history if attempt.cost is not None]
    cost = f", {dollars(sum(costs, Decimal(0)))}" if costs else ""
    return Why(f"{DONE}merged as {merged[-1].name}{cost}")


def _claim_unseen(state: State, candidate: Candidate) -> Why | None:
    unseen = candidate.own and not state.live_claims_of(candidate.own)
    return Why("our claim is not on the board") if unseen else None


def _site_changed(state: State, candidate: Candidate) -> Why | None:
    moved = candidate.own and candidate.own.site != state.lanes.site
    return Why("it was claimed for a site where lanes no longer go") if moved else None


def _repair_withdrawn(state: State, candidate: Candidate) -> Why | None:
    withdrawn = candidate.own and candidate.own.repair and not candidate.repair
    return Why("its repair was no longer due when its lane was to start") if withdrawn else None


def _repairs_spent(state: State, candidate: Candidate) -> Why | None:
    if candidate.is_labelled or not (why := repair.standing(state, candidate.number).blocked):
        return None
    return Why(why, unblock_remedy(state, candidate.number), "max-repairs")


def _red_base(state: State, candidate: Candidate) -> Why | None:
    if candidate.is_labelled or not (base := repair.standing(state, candidate.number).red_base):
        return None
    evidence = f"the checks of {base} fail too, so a repair of its own would be in vain"
    return Why(evidence, f"mend the checks of {base}")


def _lane_died(state: State, candidate: Candidate) -> Why | None:
    last = _our_standing_claim(state, candidate)
    if last and last.repair and candidate.number not in blocks.blocked_issues(state):
        return None  # it pushed nothing, and nothing is left to mend
    if last and last.ending == "died" and not candidate.is_rework:
        happened = fate.what_happened(last, fate.agents_blocked_reason(state, last))
        return Why(happened, unblock_remedy(state, last.issue))
    return None


def _claimed(state: State, candidate: Candidate) -> Why | None:
    number, claims = candidate.number, state.live_claims(candidate.number)
    if candidate.own:  # only an earlier claim beats ours
        ours = state.live_claims_of(candidate.own)[0]
        claims = [claim for claim in claims if claim.place < ours.place]
    if candidate.is_rework:
        claims = [claim for claim in claims if claim not in rework.earlier_claims(state, number)]
    elif claims and state.survey.any_pull_request(number) and _is_our_delivery(state, candidate):
        return None  # `_delivered` gives the more useful verdict
    if not claims:
        return None
    remedy = "its owner strikes the claim through"
    if claims[0] in state.survey.claims_under_our_name(number):
        remedy = release_command(number)
    return Why(f"claimed by {one_line(claims[0].text, 80)}", remedy)


def _is_our_delivery(state: State, candidate: Candidate) -> bool:
    number = candidate.number
    only_ended_claims = rework.earlier_claims(state, number) == state.live_claims(number)
    return only_ended_claims or bool(_our_standing_claim(state, candidate))


def _our_standing_claim(state: State, candidate: Candidate) -> Attempt | None:
    """Our latest attempt that got as far as a lane, if its claim is still live."""
    history = capacity.tried_attempts(state, candidate.number)
    return history[-1] if history and state.live_claims_of(history[-1]) else None


def _delivered(state: State, candidate: Candidate) -> Why | None:
    number, own = candidate.number, candidate.own
    pulls = state.survey.pull_requests_of(number)
    if not candidate.is_rework:
        return _why_delivered(state, candidate, pulls[0]) if pulls else None
    target = rework.target(state, number)
    if target is None:
        theirs = [pull for pull in pulls if not rework.is_from_our_lane(state, pull, number)]
        return _why_delivered(state, candidate, theirs[-1])
    if own and target != rework.Target(own.generation, own.reworked_pull, own.earlier_pulls):
        return Why("its pull requests have changed since our claim")
    return None


def _why_delivered(state: State, candidate: Candidate, pull: PullRequest) -> Why:
    remedies = [f"merge or close {pull.name}"] if pull.state == "open" else []
    if rework.target(state, candidate.number):
        remedies.append(f"for one more turn: {rework_command(state, candidate.number)}")
    evidence = f"{pull.state} pull request {pull.name} delivers it"
    if blocked := blocks.blocked_issues(state).get(candidate.number):
        evidence += f", but {blocked}"
    return Why(evidence, ", or ".join(remedies) or None)


def _not_ready(state: State, candidate: Candidate) -> Why | None:
    taken = candidate.own is not None and READY_LABEL in candidate.own.taken_labels
    if taken or candidate.is_rework or candidate.issue.has_label(READY_LABEL):
        return None
    remedy = _edit_command(state, candidate.number, "--add-label", READY_LABEL)
    evidence = f"it has no {READY_LABEL} label"
    if rework.edited_since(state, candidate.issue, candidate.issue.approved_at):
        evidence += ", and its author, who is not trusted, has edited it"
        remedy = f"read it, then: {remedy}"
    return Why(evidence, remedy)


def _rework_withdrawn(state: State, candidate: Candidate) -> Why | None:
    withdrawn = candidate.own and candidate.own.rework and not candidate.is_labelled
    return Why(f"{REWORK_LABEL} was taken off before its lane started") if withdrawn else None


def _flooded(state: State, candidate: Candidate) -> Why | None:
    if github_json.UNREAD not in candidate.issue.blocked_by:
        return None
    evidence = "strangers have put more on it than one read takes, so a claim may be hidden there"
    return Why(evidence, "wait while later wakes read on, or delete the flood")


def _thread_is_full(state: State, candidate: Candidate) -> Why | None:
    if candidate.own or candidate.issue.comment_count < MAX_ISSUE_COMMENTS:
        return None
    evidence = f"it has {MAX_ISSUE_COMMENTS:,} comments, so GitHub would refuse our claim"
    return Why(evidence, "move the work to a new issue")


def _blocked_by(state: State, candidate: Candidate) -> Why | None:
    blockers = sorted(candidate.issue.blocked_by)
    return (
        Why(f"blocked by {', '.join(blockers)}", _to_close(state, blockers)) if blockers else None
    )


def _to_close(state: State, issues: Iterable[str]) -> str:
    """How to get these issues closed: by their open pull requests, where they have any."""
    steps, plain = [], []
    for name in issues:
        number = int(name[1:]) if name[1:].isdecimal() else 0
        pull = state.survey.trusted_pull_request(number)
        if any(each.name == name and each.state == "open" for each in state.board.pull_requests):
            steps.append(f"merge or close {name}")
        elif pull and pull.state == "open":
            then = "which closes" if number in pull.closes else "and close"
            steps.append(f"merge {pull.name}, {then} {name}")
        else:
            plain.append(name)
    return "; ".join([*steps, f"close {', '.join(plain)}"] if plain else steps)


def _parent(state: State, candidate: Candidate) -> Why | None:
    children = sorted(candidate.issue.open_children)
    if not (children and state.settings.hold_parents):
        return None
    evidence = f"it has {counted(len(children), 'open sub-issue')}: {', '.join(children)}"
    return Why(evidence, _to_close(state, children), "hold-parents")


def _assigned(state: State, candidate: Candidate) -> Why | None:
    others = sorted(n for n in candidate.issue.assignees if not state.survey.is_our_account(n))
    if not (others and state.settings.hold_assigned):
        return None
    remedy = _edit_command(state, candidate.number, "--remove-assignee", ",".join(others))
    return Why(f"it is assigned to {', '.join(others)}", remedy, "hold-assigned")


def _edited(state: State, candidate: Candidate) -> Why | None:
    issue = candidate.issue
    if not rework.edited_since(state, issue, rework.approved_at(state, issue, candidate.own)):
        return None
    label = REWORK_LABEL if candidate.is_labelled else READY_LABEL
    off, on = (_edit_command(state, issue.number, f"--{v}-label", label) for v in ("remove", "add"))
    evidence = f"its author, who is not trusted, edited it after {label} was put on"
    if not issue.has_label(label):  # a label on the pull request does not approve the issue's body
        evidence = "its author, who is not trusted, has edited it"
        return Why(evidence, f"read it, then: {on}", "trusted-authors")
    return Why(evidence, f"read it, then: {off} && {on}", "trusted-authors")


# Checks of labels


def _hold_label(state: State, candidate: Candidate) -> Why | None:
    if not (label := rework.hold_label(state, candidate.issue.labels)):
        return None
    remedy = _edit_command(state, candidate.number, "--remove-label", label)
    return Why(f"it has the hold label {label}", remedy, "hold-labels")


def _routed_elsewhere(state: State, candidate: Candidate) -> Why | None:
    issue, settings = candidate.issue, state.settings
    routes = [name for name in settings.machines if issue.has_label(f"lane:{name}")]
    if not routes or issue.has_label(f"lane:{settings.machine}"):
        return None
    remedy = _edit_command(state, candidate.number, "--remove-label", f"lane:{routes[0]}")
    return Why(f"it is routed to {routes[0]}", remedy, "machines")


def _not_canary(state: State, candidate: Candidate) -> Why | None:
    canaries = state.settings.only_labels
    if not canaries or any(map(candidate.issue.has_label, canaries)):
        return None
    remedy = _edit_command(state, candidate.number, "--add-label", canaries[0])
    return Why(f"only issues labelled {' or '.join(canaries)} start", remedy, "only-labels")


def _budget_above_cap(state: State, candidate: Candidate) -> Why | None:
    budget, cap = candidate.policy.settings.lane_budget, pool.lowest_cap(state)
    # If all issues have the same budget, this one keeps no other waiting; `_over_budget` holds it.
    differs = any(setting.name == "lane-budget" for setting in state.policy.by_label)
    if budget <= cap or not differs:
        return None
    evidence = f"its budget of {dollars(budget)} is more than the whole day's cap of {dollars(cap)}"
    return Why(evidence, "lower that budget, or raise the daily budget in the rules", "lane-budget")


# Checks of the issue's past on this machine


def _lane_unreadable(state: State, candidate: Candidate) -> Why | None:
    unknown = state.unknown_for(candidate.number)
    return Why(str(unknown), "fleetrules doctor") if unknown else None


def _paid_too_often(state: State, candidate: Candidate) -> Why | None:
    number = candidate.number
    if not (evidence := capacity.why_paid_too_often(state, number)):
        return None
    evidence += _last_lanes_reason(state, candidate)
    return Why(evidence, _release_remedy(state, number), "max-attempts")


def _attempts_exhausted(state: State, candidate: Candidate) -> Why | None:
    number = candidate.number
    if candidate.is_rework or not capacity.is_exhausted(state, number):
        return None
    evidence = f"{counted(capacity.attempts_used(state, number), 'attempt')} delivered nothing"
    evidence += _last_lanes_reason(state, candidate)
    return Why(evidence, unblock_remedy(state, number), "max-attempts")


def _backing_off(state: State, candidate: Candidate) -> Why | None:
    free_at = None if candidate.is_rework else capacity.free_again_at(state, candidate.number)
    if free_at is None or state.now >= free_at or _paused(state, candidate):
        return None  # the pause is the more useful verdict: releasing the issue would not end it
    evidence = f"it is not tried again before {format_time(free_at)}"
    if stopped := _stopped(state, candidate):  # the halt lasts longer, so show its remedy
        return Why(f"{evidence}, and {stopped.evidence}", stopped.remedy, "retry-after")
    evidence += _last_lanes_reason(state, candidate)
    return Why(evidence, release_command(candidate.number), "retry-after", until=free_at)


def _last_lanes_reason(state: State, candidate: Candidate) -> str:
    last = capacity.last_tried(state, candidate.number)
    reason = fate.agents_blocked_reason(state, last) or last.reason
    return f"; the last turn's reason: {reason}" if reason else ""


def _folder_in_use(state: State, candidate: Candidate) -> Why | None:
    number, lanes = candidate.number, state.lanes
    if number not in lanes.foreign_folders:
        return None
    evidence = f"the folder {lane_name(number)} exists and is not a worktree of this checkout"
    trouble = Unknown(f"{lanes.lane_root}/{lane_name(number)}", evidence, number)
    remedy = (
        "if the checkout was moved, run `git worktree repair` in it; else move that folder away"
    )
    return Why(evidence, remedy, trouble=trouble)


# Checks of the machine


def _withheld(state: State, candidate: Candidate) -> Why | None:
    unknown = state.unknown_for(None)
    return Why(str(unknown), "fleetrules doctor") if unknown else None


def _stopped(state: State, candidate: Candidate) -> Why | None:
    halt = _halt(state, candidate)
    if halt is None or not halt.alarm:
        return None
    evidence = f"stopped by the alarm '{halt.alarm}'"
    if halt.reason:
        evidence += f" ({halt.reason})"
    if halt.trial_at:
        when = "under way" if halt.on_trial else f"due at {format_time(halt.trial_at)}"
        evidence += f"; a trial is {when}"
    return Why(evidence, resolve_command(halt.alarm))


def _paused(state: State, candidate: Candidate) -> Why | None:
    halt = _halt(state, candidate)
    if halt is None or not halt.is_pause or halt.trial_at is None:
        return None
    until = "while one lane tries" if halt.on_trial else f"until {format_time(halt.trial_at)}"
    evidence = f"{halt.subject} is paused {until}: {halt.reason}"
    setting = "quota-reserve" if halt.cause == "reserve" else "fallback-agents"
    free_at = halts.free_at(state, candidate.policy.settings)
    return Why(evidence, PAUSE_REMEDY, setting, until=free_at)


def _halt(state: State, candidate: Candidate) -> Halt | None:
    chosen = halts.choose_agent(state, candidate.policy.settings)
    return chosen if isinstance(chosen, Halt) else None


def _awaits_review(state: State, candidate: Candidate) -> Why | None:
    most = state.settings.max_open_pulls
    if most is None or candidate.is_rework:
        return None
    pulls, coming = capacity.pulls_to_review(state)
    if len(pulls) + coming < most:
        return None
    evidence = f"the fleet has {counted(len(pulls), 'open pull request')}"
    if pulls:
        evidence += f" ({' '.join(first_few([f'#{n}' for n in pulls], 5))})"
    if coming:
        evidence += f" and {counted(coming, 'lane')} that may open one"
    remedy = "merge or close one, or raise max-open-pulls"
    return Why(f"{evidence}; it stops at {most}", remedy, "max-open-pulls")


def _over_budget(state: State, candidate: Candidate) -> Why | None:
    charged, budget = capacity.tally(state).charged, candidate.policy.settings.lane_budget
    if capacity.fits(state, charged, budget):
        return _behind(candidate, "budget")
    ahead = [attempt.budget for attempt in state.starting if attempt.pending]
    reserved, cap = sum(ahead, Decimal(0)), state.settings.daily_budget
    used = [f"{dollars(charged - reserved)} is charged today"] if charged > reserved else []
    if ahead:
        used.append(f"the {counted(len(ahead), 'issue')} ahead would reserve {dollars(reserved)}")
    more = f"{', '.join(used)}, and {dollars(budget)} more" if used else dollars(budget)
    remedy = "wait for 00:00 UTC, or raise the daily budget in the rules"
    midnight = state.now.replace(hour=0, minute=0, second=0) + timedelta(days=1)
    until = midnight if budget <= cap else None
    return Why(f"{more} would pass the cap of {dollars(cap)}", remedy, "daily-budget", until=until)


def _behind(candidate: Candidate, code: str) -> Why | None:
    """Hold an issue as the one ahead is held for money, or cheap ones would starve that one."""
    if candidate.behind is None or candidate.behind[1].hold.code != code:
        return None
    number, held = candidate.behind
    return held.why._replace(evidence=f"#{number} is ahead of it, and waits for money")


def _no_free_lane(state: State, candidate: Candidate) -> Why | None:
    used, most = capacity.slots_used(state), state.settings.max_lanes
    if used < most:
        return None
    return Why(f"{used} of {most} lanes are in use", "wait, or raise max-lanes", "max-lanes")


def _over_pool_budget(state: State, candidate: Candidate) -> Why | None:
    budget = candidate.policy.settings.lane_budget
    if not (evidence := pool.why_no_money(state, budget)):
        return _behind(candidate, "pool_budget")
    remedy = f"wait, or raise daily-budget {_IN_THE_POOL}"
    return Why(evidence, remedy, until=pool.has_money_at(state, budget))


def _pool_is_full(state: State, candidate: Candidate) -> Why | None:
    evidence = pool.why_no_lane(state)
    return Why(evidence, f"wait, or raise max-lanes {_IN_THE_POOL}") if evidence else None


def _no_program(state: State, candidate: Candidate) -> Why | None:
    chosen = halts.choose_agent(state, candidate.policy.settings)
    if isinstance(chosen, Halt) or not (lack := halts.why_unusable(state, chosen.agent)):
        return None
    setting = "dispatch-command" if state.settings.dispatch_command else "agent"
    return Why(str(lack), "fleetrules doctor", setting, lack)


def _next_wake(state: State, candidate: Candidate) -> Why | None:
    """Hold a free issue if this wake may start no more, or may not post a claim on it.

    A new claim needs a comment, and is never posted in the wake that ends the previous one.
    A repair is the exception, or new work would take its lane.
    """
    number = candidate.number
    keeps_the_lane = candidate.repair and capacity.last_tried(state, number).ending != "released"
    may_claim = state.comments_left > 0 and (keeps_the_lane or not state.has_just_ended(number))
    if candidate.may_start and (candidate.own or may_claim):
        return None
    return Why("it is free, and the next wake can start it")


_OF_OUR_OWN_LANE = (
    Hold("unplaced", "R3", "no room at its site", "time", _waiting_for_room),
    Hold("running", "R3", "running here", "nothing", _running),
    Hold("delivered", "R21", "has a pull request", "nothing", _delivered_by_our_lane),
    Hold("lane_ending", "R17", "lane is ending", "nothing", _no_receipt),
    Hold("lane_ending", "R3", "lane is ending", "nothing", _lane_ended),
)
HOLDS = (
    *_OF_OUR_OWN_LANE,
    # Whether it is there to be taken
    Hold("board_issue", "R1", "the board issue", "nothing", _board_issue),
    Hold("closed", "R1", "closed", "nothing", _closed),
    Hold("claim_unseen", "R1", "claim not seen yet", "time", _claim_unseen),
    Hold("next_wake", "R1", "next wake", "time", _site_changed),
    Hold("next_wake", "R1", "next wake", "time", _repair_withdrawn),
    Hold("repairs_spent", "R10", "no repairs left", "operator", _repairs_spent),
    Hold("red_base", "R1", "its base branch is red", "operator", _red_base),
    Hold("lane_died", "R3", "ended without a delivery", "operator", _lane_died),
    Hold("claimed", "R1", "claimed", "board", _claimed),
    Hold("delivered", "R21", "has a pull request", "board", _delivered),
    Hold("not_ready", "R1", "not ready", "nothing", _not_ready),
    Hold("not_ready", "R1", "not ready", "nothing", _rework_withdrawn),
    Hold("flooded", "R1", "not wholly read", "time", _flooded),
    Hold("thread_full", "R1", "takes no more comments", "operator", _thread_is_full),
    # What people have put in its way. A new reason about an issue most likely goes here.
    Hold("blocked_by", "R21", "blocked by an issue", "board", _blocked_by),
    Hold("parent", "R21", "has open sub-issues", "board", _parent),
    Hold("assigned", "R1", "assigned to somebody", "board", _assigned),
    Hold("edited", "R7", "edited by a stranger", "operator", _edited),
    Hold("hold_label", "R1", "hold label", "board", _hold_label),
    Hold("routed_elsewhere", "R1", "another machine's", "board", _routed_elsewhere),
    Hold("not_canary", "R1", "lacks a required label", "board", _not_canary),
    # Its cost and its past on this machine
    Hold("never_fits", "R14", "budget above the cap", "operator", _budget_above_cap),
    Hold("withheld", "R7", "a fault on this machine", "operator", _lane_unreadable),
    Hold("paid_too_often", "R14", "too many paid turns", "operator", _paid_too_often),
    Hold("attempts_exhausted", "R10", "no attempts left", "operator", _attempts_exhausted),
    Hold("backing_off", "R13", "retried later", "time", _backing_off),
    Hold("folder_in_use", "R7", "lane folder in use", "operator", _folder_in_use),
    # The machine's room
    Hold("withheld", "R7", "a fault on this machine", "operator", _withheld, queued=True),
    Hold("stopped", "R11", "stopped by an alarm", "operator", _stopped, queued=True),
    Hold("paused", "R11", "agent paused", "time", _paused, queued=True),
    Hold("awaits_review", "R1", "too many to review", "board", _awaits_review, queued=True),
    Hold("pool_budget", "R14", "the pool's budget", "time", _over_pool_budget, queued=True),
    Hold("budget", "R14", "daily budget", "time", _over_budget, queued=True),
    Hold("no_free_lane", "R1", "no free lane", "time", _no_free_lane, queued=True),
    Hold("pool_full", "R1", "no free lane in the pool", "time", _pool_is_full, queued=True),
    Hold("withheld", "R7", "a fault on this machine", "operator", _no_program, queued=True),
    Hold("next_wake", "R1", "next wake", "time", _next_wake, queued=True),
)

_ISSUE_HOLDS = tuple(hold for hold in HOLDS if not hold.queued)
_QUEUE_HOLDS = tuple(hold for hold in HOLDS if hold.queued)
