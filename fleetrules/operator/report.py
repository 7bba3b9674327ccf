"""What `lanes` and `report` say. It comes from this machine's state, so it needs no GitHub."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple, TypeVar

from fleetrules.duties.needs import of_alarm
from fleetrules.facts import capacity, fate, pool, quota
from fleetrules.facts.halts import pauses
from fleetrules.facts.review import OwnPull
from fleetrules.formats import log_lines, protocol
from fleetrules.formats.text import counted, dollars, duration, one_line
from fleetrules.model.attempt import STOPPED, Attempt, Progress, RepairCause, Tokens
from fleetrules.model.board import Board
from fleetrules.model.lanes import Budget, Lane, Lanes, Run
from fleetrules.model.markers import Need, NeedTopic, Stop, identity
from fleetrules.model.rules import Rules
from fleetrules.model.trouble import Failed
from fleetrules.state import State
from fleetrules.wake.requests import Members
from fleetrules.wake.result import LastWake, WaitingTurn

Key = TypeVar("Key")
Row = TypeVar("Row")

_TURNED_DOWN = "turned down"
_UNRECORDED = log_lines.state_unwritten("the disk may be full, or the folder read-only")
_NO_JOURNAL = "its journal could not be read, so it had no stop at its budget"


@dataclass(frozen=True)
class AttemptRow:
    """One attempt: what came of it, and what it cost.

    `outcome` is edda's word for the turn, else `running`, `no_receipt` or `stopped`. `charged` is
    what counts against the daily budget. `spent` is `cost`, or what a turn without a result was
    seen to spend. `result` is a word or two for people, and `reason` explains it, in the agent's
    own words if it gave any. `activity` is the agent's latest line. `caveat` says why its
    cost is less sure than usual. `refused` is what the guard did not let it do, and `denied` are
    the tools that its own program refused it. `unpushed` and `changed` name the first commits and
    files that a reaped lane left only in its worktree, and `left_out` the files that a pod did not
    save, since they may hold a secret. `repair` has the causes if it was a repair, and `tests` is
    `passed` or `failed` if `test-command` ran after it. `issue` is 0 for `doctor --try`'s turn.
    """

    issue: int
    lane: str
    outcome: str
    ending: str | None
    cost: Decimal | None
    charged: Decimal
    pull_request: int | None
    started_at: datetime
    ended_at: datetime | None
    worktree: str
    title: str = ""
    agent: str = ""
    model: str = ""
    tokens: Tokens | None = None
    spent: Decimal | None = None
    reason: str = ""
    activity: str = ""
    active_at: datetime | None = None
    result: str = ""
    caveat: str = ""
    refused: tuple[str, ...] = ()
    denied: tuple[str, ...] = ()
    unpushed: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    repair: tuple[RepairCause, ...] = ()
    tests: str | None = None
    rework: bool = False


@dataclass(frozen=True)
class Totals:
    """Sums over attempts. `delivered` counts pull requests; `tokens` is None if unmeasured."""

    attempts: int
    delivered: int
    unmeasured: int
    cost: Decimal
    charged: Decimal
    tokens: Tokens | None = None


@dataclass(frozen=True)
class AgentTotals:
    agent: str
    totals: Totals


@dataclass(frozen=True)
class IssueTotals:
    issue: int
    title: str
    totals: Totals


@dataclass(frozen=True)
class Delivery:
    """One pull request, however many turns it had. The shell script noted no `pull_request`."""

    issue: int
    title: str
    pull_request: int | None
    merged: bool
    reworks: int
    url: str
    repairs: int = 0


@dataclass(frozen=True)
class Work:
    """What an issue's turns have left. A pod leaves only its `branch`, so the rest is None.

    `pushed` says that there are commits, and that origin has them all.
    """

    branch: str
    pushed: bool
    commits: int | None = None
    changed_files: int | None = None
    folder: str | None = None

    def __str__(self) -> str:
        if self.commits is None:
            return f"pushed to {self.branch}"
        files = counted(self.changed_files, "uncommitted file") if self.changed_files else ""
        if not self.commits:
            return f"no commits, {files or 'no changed files'}"
        words = (counted(self.commits, "commit"), "pushed" if self.pushed else "not all pushed")
        return ", ".join(filter(None, (*words, files)))


@dataclass(frozen=True)
class NeedRow:
    """A need as `report` shows it. If it is about no issue, `issue` is the board's.

    `cost` is what all the attempts on its issue were measured to spend.
    """

    topic: NeedTopic
    key: str
    text: str
    issue: int
    title: str
    reason: str
    remedy: str
    url: str
    cost: Decimal | None = None
    work: Work | None = None


@dataclass(frozen=True)
class PausedAgent:
    """A paused agent. One lane may try it from `until`; `on_trial` says that one is trying.

    With a `model`, the agent's other models are not paused.
    """

    agent: str
    until: datetime
    on_trial: bool
    reason: str
    model: str = ""


@dataclass(frozen=True)
class QuotaRow:
    """The latest reading of one window of an agent's subscription."""

    agent: str
    window: str
    used_percent: int
    resets_at: datetime
    read_at: datetime

    def __str__(self) -> str:
        used = f"{self.agent}: {self.used_percent}% of its {self.window} window is used"
        return f"{used}; it resets {self.resets_at:%Y-%m-%d %H:%M} UTC"


@dataclass(frozen=True)
class WakeRow:
    """When the last wake ran. Its `failures` are None if it left no result."""

    at: datetime
    failures: tuple[Failed, ...] | None = None


class Wakes(NamedTuple):
    """What the checkout knows of its wakes. `unrecorded_at` is one that left no result."""

    last: LastWake | None = None
    unrecorded_at: datetime | None = None
    paused: bool = False


@dataclass(frozen=True)
class Report:
    """What `report` shows. `by_issue` is for delivered issues, and counts earlier attempts too."""

    attempts: tuple[AttemptRow, ...]
    totals: Totals
    deliveries: tuple[Delivery, ...] = ()
    by_agent: tuple[AgentTotals, ...] = ()
    by_issue: tuple[IssueTotals, ...] = ()
    needs: tuple[NeedRow, ...] = ()
    paused: tuple[PausedAgent, ...] = ()
    quota: tuple[QuotaRow, ...] = ()
    since: datetime | None = None
    last_wake: WakeRow | None = None
    fleet_paused: bool = False
    to_review: tuple[OwnPull, ...] = ()
    awaiting_review: int = 0
    waiting: tuple[WaitingTurn, ...] = ()


def build_report(
    lanes: Lanes, past: Iterable[Attempt] = (), since: datetime | None = None, address: str = ""
) -> Report:
    """Report the attempts that started from `since` on. `address` is the repository's URL."""
    every = attempt_rows(lanes, past)
    rows = tuple(row for row in every if since is None or row.started_at >= since)
    deliveries = _deliveries(every, since, address)
    by_issue = _by_issue(every, deliveries)
    return Report(rows, totals_of(rows), deliveries, _by_agent(rows), by_issue, since=since)


def with_needs(
    found: Report,
    rules: Rules,
    lanes: Lanes,
    now: datetime,
    address: str,
    wakes: Wakes,
    past: Sequence[Attempt] = (),
) -> Report:
    """Add what stands now, however long ago it began: needs, pauses and open pull requests."""
    state, last_wake = State(rules, Board(now), lanes, Budget()), _last_wake(wakes, lanes)
    needs, last = list(_needs(state, wakes, last_wake)), wakes.last or LastWake(now)
    busy = {each.issue for group in (needs, last.waiting, current_lanes(lanes)) for each in group}
    archived = grouped(past, lambda attempt: attempt.issue)
    return replace(
        found,
        needs=tuple(_need_row(state, n, address, archived.get(n.issue, ())) for n in needs),
        paused=_paused_agents(state),
        quota=quota_rows(state),
        last_wake=last_wake,
        fleet_paused=wakes.paused,
        to_review=tuple(replace(p, ready=False) if p.issue in busy else p for p in last.to_review),
        awaiting_review=last.awaiting_review,
        waiting=last.waiting,
    )


def quota_rows(state: State) -> tuple[QuotaRow, ...]:
    return tuple(
        QuotaRow(each.run.attempt.agent, **vars(each.quota)) for each in quota.readings(state)
    )


@dataclass(frozen=True)
class PoolRow:
    """The lanes in use, and the charges of the last 24 hours, each with its cap if there is one."""

    lanes: int
    max_lanes: int | None
    charged: Decimal
    daily_budget: Decimal | None

    def __str__(self) -> str:
        lanes = f"{self.lanes}" if self.max_lanes is None else f"{self.lanes} of {self.max_lanes}"
        cap = "" if self.daily_budget is None else f" of {dollars(self.daily_budget)}"
        return f"The pool: {lanes} lanes in use; {dollars(self.charged)}{cap} in the last 24 hours."


def pool_row(members: Members, now: datetime) -> PoolRow:
    found = pool.with_members(members.caps, members.others, now)
    return PoolRow(found.lanes, found.max_lanes, found.charged, found.daily_budget)


def current_lanes(lanes: Lanes) -> tuple[AttemptRow, ...]:
    """The lanes that run, or that no wake has settled yet."""
    return tuple(row for row in attempt_rows(lanes) if row.ending is None)


# One row for each attempt


def attempt_rows(lanes: Lanes, past: Iterable[Attempt] = ()) -> list[AttemptRow]:
    """A row for each attempt that got as far as a lane, in the order of their starts."""
    rows = map(_row, (*map(Run.of, past), *lanes.runs()))
    return sorted(filter(None, rows), key=lambda row: (row.started_at, row.issue))


def _row(run: Run) -> AttemptRow | None:
    attempt, lane, turn = run.attempt, run.lane, run.turn
    started = run.started_at or (turn.ended_at if turn else None)
    if started is None:
        return None
    if turn:
        outcome = turn.outcome
    elif lane.alive:
        outcome = "running"
    else:
        over = lane.receipt or lane.alive is False or attempt.stage == "ended"
        outcome = "stopped" if over else "no_receipt"
    progress, measure = run.progress or Progress(), run.meter
    result, reason = _result_of(run, outcome)
    left = attempt.work if attempt.ending == "died" else None
    return AttemptRow(
        issue=0 if attempt.tryout else attempt.issue,
        lane=attempt.token if attempt.tryout else attempt.lane,
        outcome=outcome,
        ending=attempt.ending,
        cost=turn.cost if turn else attempt.cost,
        charged=capacity.charge(run),
        pull_request=None if attempt.turned_down else attempt.pull_request,
        started_at=started,
        ended_at=turn.ended_at if turn else attempt.ended_at,
        worktree=attempt.worktree,
        title=attempt.title,
        agent=attempt.agent,
        model=measure.model or attempt.model,
        tokens=measure.tokens,
        spent=measure.cost,
        reason=reason,
        activity=progress.activity,
        active_at=progress.active_at,
        result=result,
        refused=measure.refused,
        denied=turn.denied if turn else (),
        unpushed=left.unpushed if left else (),
        changed=left.changed if left else (),
        left_out=turn.left_out if turn else (),
        repair=attempt.repair.causes if attempt.repair else (),
        tests=turn.tests.word if turn and turn.tests else None,
        rework=attempt.rework,
        caveat=_NO_JOURNAL if turn and turn.journal_missed else "",
    )


def _result_of(run: Run, outcome: str) -> tuple[str, str]:
    """What came of an attempt, in a word or two, and why.

    A turn's outcome and its attempt's ending can read as opposites: a turn that is `done` without a
    pull request has `died`. People are given one answer.
    """
    attempt, turn = run.attempt, run.turn
    if attempt.tryout:
        return "doctor --try", ""
    reason = attempt.reason or (one_line(turn.error) if turn else "")
    found = fate.decide(attempt, turn, fate.stored_evidence(attempt))
    if found.ending == "merged":
        return "merged", reason
    if attempt.turned_down:
        return _TURNED_DOWN, fate.what_happened(attempt)
    if found.delivery:
        again = "repaired" if attempt.repair else "reworked"
        return again if attempt.reworked_pull else "delivered", reason
    if reason == STOPPED:
        return "stopped", reason
    if turn and found.cause == "crash" and not reason:
        reason = f"it exited with {turn.exit_code}" if turn.exit_code else "it printed nothing"
    if found.cause:
        return fate.FAILURE_WORDS[found.cause], reason
    if found.ending == "closed":
        return "issue closed", reason or "it was closed without a delivery"
    if attempt.ending and reason:  # the turn did not fail, so these are the agent's own words
        return "gave up", reason
    if turn is None:
        return _result_without_turn(run.lane, outcome)
    if attempt.ending is None:
        return "finished", "the next wake looks for its pull request"
    if turn.last_words:
        return "no delivery", fate.what_happened(attempt)
    if attempt.reworked_pull:
        return "no delivery", f"#{attempt.reworked_pull} got no push, or was closed"
    return "no delivery", "it opened no pull request, or that was closed unmerged"


def _result_without_turn(lane: Lane, outcome: str) -> tuple[str, str]:
    if lane.unknown:
        return "unknown", "its lane could not be looked at"
    if outcome == "running":
        return "waiting" if lane.waiting else "running", one_line(lane.waiting)
    if outcome == "no_receipt":
        return "no receipt", "we know none of its processes, so it may be running"
    return "stopped", "its lane ended without a result"


# Totals


def totals_of(rows: Sequence[AttemptRow]) -> Totals:
    used = [row.tokens for row in rows if row.tokens]
    tokens = Tokens(
        sum(t.input for t in used), sum(t.cached for t in used), sum(t.output for t in used)
    )
    return Totals(
        attempts=len(rows),
        delivered=len({(row.issue, row.pull_request) for row in rows if row.pull_request}),
        unmeasured=sum(row.cost is None for row in rows),
        cost=sum((row.cost for row in rows if row.cost), Decimal(0)),
        charged=sum((row.charged for row in rows), Decimal(0)),
        tokens=tokens if used else None,
    )


def _by_agent(rows: Iterable[AttemptRow]) -> tuple[AgentTotals, ...]:
    groups = grouped(rows, lambda row: row.agent)
    return tuple(AgentTotals(agent, totals_of(groups[agent])) for agent in sorted(groups))


def _by_issue(rows: Iterable[AttemptRow], shown: Iterable[Delivery]) -> tuple[IssueTotals, ...]:
    groups = grouped(rows, lambda row: row.issue)
    issues = dict.fromkeys(delivery.issue for delivery in shown)
    return tuple(IssueTotals(n, groups[n][-1].title, totals_of(groups[n])) for n in issues)


def _deliveries(
    rows: Iterable[AttemptRow], since: datetime | None, address: str
) -> tuple[Delivery, ...]:
    """The deliveries whose last turn ended after `since`, even if that turn began earlier."""
    standing = (row for row in rows if row.result != _TURNED_DOWN)
    delivering = (r for r in standing if r.pull_request or r.ending in ("delivered", "merged"))
    found = []
    for (issue, pull), turns in grouped(delivering, lambda r: (r.issue, r.pull_request)).items():
        last = turns[-1]
        if since is None or max(last.started_at, last.ended_at or last.started_at) >= since:
            merged = any(row.ending == "merged" for row in turns)
            url = address and (f"{address}/pull/{pull}" if pull else f"{address}/issues/{issue}")
            repairs = sum(bool(row.repair) for row in turns[1:])
            reworks = len(turns) - 1 - repairs
            found.append(Delivery(issue, last.title, pull, merged, reworks, url, repairs))
    return tuple(found)


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups: dict[Key, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


# What waits for a person or a provider


def _last_wake(wakes: Wakes, lanes: Lanes) -> WakeRow | None:
    if wakes.unrecorded_at:
        return WakeRow(wakes.unrecorded_at, (_UNRECORDED,))
    if wakes.last:
        return WakeRow(wakes.last.at, wakes.last.failures)
    status = protocol.read_status(lanes.last_status)  # the shell script leaves no more than this
    return status and WakeRow(status.wake)


def _needs(state: State, wakes: Wakes, last: WakeRow | None) -> Iterator[Need]:
    """What needs a person now. What is about no issue comes first: it may hold up everything."""
    if last and (age := (state.now - last.at).total_seconds()) > 3 * state.settings.interval:
        text = f"no wake has run for {duration(age)}"
        if wakes.paused:
            why, remedy = "the fleet is paused by FLEET_PAUSE", "remove that file from the checkout"
            yield Need("paused", "", text, why, remedy)
        else:
            why = "neither a timer nor `run` is waking it"
            yield Need("asleep", "", text, why, "fleetrules run")
    failing = [Need.of(_UNRECORDED)] if wakes.unrecorded_at else wakes.last and wakes.last.needs
    # A wake may have been killed between a stop and its need.
    stops = (of_alarm(stop.text, stop.reason) for stop in state.marked(Stop))
    noted = {identity(need): need for need in (*stops, *state.marked(Need))}.values()
    in_order = sorted(noted, key=lambda need: (need.issue, need.text))
    yield from (need for need in (*(failing or ()), *in_order) if need.is_told)


def _need_row(state: State, need: Need, address: str, past: Iterable[Attempt]) -> NeedRow:
    """`past` are the archived attempts on its issue."""
    issue = need.issue or state.settings.board_issue
    history = [*past, *state.attempts_on(need.issue)]
    title = next((a.title for a in reversed(history) if a.title), "")
    url = address and f"{address}/issues/{issue}"
    row = NeedRow(need.topic, need.key, need.text, issue, title, need.reason, need.remedy, url)
    costs = [attempt.cost for attempt in history if attempt.cost is not None]
    work = next(filter(None, map(_work_of, reversed(history))), None)
    return replace(row, cost=sum(costs, Decimal(0)) if costs else None, work=work)


def _work_of(attempt: Attempt) -> Work | None:
    if (left := attempt.work) is None:
        return None
    if not attempt.keeps_worktree:
        return Work(attempt.branch, pushed=True)
    commits, is_pushed = left.pushed + left.unpushed_count, bool(left.pushed and not left.unpushed)
    return Work(attempt.branch, is_pushed, commits, left.changed_count, attempt.worktree)


def _paused_agents(state: State) -> tuple[PausedAgent, ...]:
    halts = (pause.halt for pause in pauses(state))
    return tuple(
        PausedAgent(halt.agent, halt.trial_at, halt.on_trial, halt.reason, halt.model or "")
        for halt in halts
        if halt.agent and halt.trial_at
    )
