"""One cap on lanes and on money over all of a person's checkouts.

The pool's day is the last 24 hours, so that a night gets one cap and not two.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from fleetrules.facts import capacity, halts
from fleetrules.formats.text import dollars, one_line
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board
from fleetrules.model.lanes import Budget, Charge, Lanes, Pool, Run
from fleetrules.model.markers import Resume
from fleetrules.model.rules import Rules
from fleetrules.state import State, derived

DAY = timedelta(hours=24)
# A killed wake may have left a supervisor on its way, which has yet to record itself.
_MAY_STILL_START = timedelta(minutes=2)


def with_members(pool: Pool, members: Iterable[Lanes], now: datetime) -> Pool:
    """Add what the other checkouts hold, have been charged, and know of their agents."""
    for lanes in members:
        state = State(Rules(None), Board(now), lanes, Budget())
        starting = [attempt for attempt in lanes.attempts if _may_still_start(state, attempt)]
        charges = [*_charges(state), *(Charge(now, attempt.budget) for attempt in starting)]
        pool = replace(
            pool,
            lanes=pool.lanes + capacity.slots_used(state) + len(starting),
            charges=(*pool.charges, *charges),
            turns=(*pool.turns, *_evidence_of_agents(state)),
            resumed=(*pool.resumed, *state.marked(Resume)),
        )
    return pool


def _may_still_start(state: State, attempt: Attempt) -> bool:
    has_won = attempt.pending and attempt.stage == "claimed" and not state.lane(attempt).started_at
    return has_won and state.now - attempt.claimed_at < _MAY_STILL_START


def _charges(state: State) -> Iterator[Charge]:
    for run in state.runs():
        if run.started_at and state.now - run.started_at < DAY and (amount := capacity.charge(run)):
            yield Charge(run.started_at, amount)


def _evidence_of_agents(state: State) -> Iterator[Attempt]:
    """The few attempts that a pause or a subscription's reading depends on."""
    latest: dict[object, Attempt] = {}
    ran = (_for_the_others(state, run) for run in state.runs() if run.attempt.agent)
    for attempt in sorted(ran, key=lambda each: each.started_at or each.claimed_at):
        run = Run.of(attempt)
        if attempt.stage == "running" or (run.turn and halts.is_refusal(run.turn)):
            yield attempt
            continue
        if halts.reached_provider(run):
            latest[attempt.agent, attempt.model] = attempt
        for quota in run.meter.quota:
            known = latest.get((attempt.agent, quota.window, "reading"))
            if known is None or _ended(known) <= _ended(attempt):
                latest[attempt.agent, quota.window, "reading"] = attempt
    yield from dict.fromkeys(latest.values())


def _for_the_others(state: State, run: Run) -> Attempt:
    """A run as another checkout may record it: how its agent fared, and none of its work."""
    attempt, turn, progress = run.attempt, run.turn, run.progress
    return Attempt(
        attempt.issue,
        attempt.claimed_at,
        "running" if capacity.holds_slot(state, attempt) else "ended",
        token=attempt.token,
        started_at=run.started_at,
        turn=turn and replace(turn.without_its_words(), error=turn.error),
        progress=progress and replace(progress, activity="", refused=()),
        agent=attempt.agent,
        model=attempt.model,
        reason=one_line(turn.error, 200) if turn else "",
        resumed_at=attempt.resumed_at,
    )


def _ended(attempt: Attempt) -> datetime:
    return attempt.turn.ended_at if attempt.turn else attempt.claimed_at


# Whether one more lane fits


@derived
def charges(state: State) -> list[Charge]:
    """The whole pool's charges of the last 24 hours, oldest first, with what this wake starts."""
    others = state.lanes.pool.charges if state.lanes.pool else ()
    starting = (Charge(state.now, a.budget) for a in state.starting if a.pending)
    every = (*others, *_charges(state), *starting)
    return sorted(charge for charge in every if state.now - charge.at < DAY)


def charged(state: State) -> Decimal:
    return sum((charge.amount for charge in charges(state)), Decimal(0))


def why_no_money(state: State, budget: Decimal) -> str:
    if (cap := _cap(state)) is None or charged(state) + budget <= cap:
        return ""
    return (
        f"the pool has {dollars(charged(state))} charged or reserved in the last 24 hours, and"
        f" {dollars(budget)} more would pass its cap of {dollars(cap)}"
    )


def has_money_at(state: State, budget: Decimal) -> datetime | None:
    """When enough of the charges will be a day old for this budget to fit, if ever."""
    cap, left = _cap(state), charged(state)
    for charge in charges(state):
        left -= charge.amount
        if cap is not None and left + budget <= cap:
            return charge.at + DAY
    return None


def why_no_lane(state: State) -> str:
    if (pool := state.lanes.pool) is None:
        return ""
    if pool.busy:
        return "another checkout of the pool is starting lanes"
    used = pool.lanes + capacity.slots_used(state)
    if pool.max_lanes is None or used < pool.max_lanes:
        return ""
    return f"{used} of the pool's {pool.max_lanes} lanes are in use, {pool.lanes} of them elsewhere"


def lowest_cap(state: State) -> Decimal:
    """The most that one lane could ever be given."""
    return min(cap for cap in (state.settings.daily_budget, _cap(state)) if cap is not None)


def _cap(state: State) -> Decimal | None:
    return state.lanes.pool.daily_budget if state.lanes.pool else None
