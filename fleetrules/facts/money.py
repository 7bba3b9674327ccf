"""What today has cost, and what it is charged (R7, R14)."""

from datetime import UTC, date
from decimal import Decimal
from typing import NamedTuple

from fleetrules.facts import occupancy
from fleetrules.model.attempt import Attempt
from fleetrules.model.budget import Cost
from fleetrules.model.turn import Progress, Tokens, Turn
from fleetrules.state import State, derived


class Tally(NamedTuple):
    measured: Decimal
    charged: Decimal  # also counts each attempt without a measured cost, at its budget


def day_of(attempt: Attempt) -> date | None:
    return attempt.started_at.astimezone(UTC).date() if attempt.started_at else None


def is_in_cost_file(state: State, attempt: Attempt) -> bool:
    """Whether the file already holds the cost, even if a kill kept us from noting that."""
    if attempt.booked:
        return True
    day, cost = day_of(attempt), attempt.cost
    if attempt.booking is None or day is None or cost is None:
        return False
    return state.budget.costs.count(Cost(day, cost)) >= attempt.booking


def charge(attempt: Attempt, turn: Turn | None, progress: Progress | None = None) -> Decimal:
    """What a started attempt costs the day: its measured cost, else its budget.

    One that runs or was cut short is charged what it was seen to spend, if that is more.
    """
    if turn is None:
        progress = progress or attempt.progress
        return max(attempt.budget, (progress and progress.cost) or Decimal(0))
    if not turn.ran or (turn.cause and turn.tokens == Tokens()):
        return turn.cost or Decimal(0)
    if turn.cost is None:
        return attempt.budget
    return max(turn.cost, attempt.budget) if turn.cut_short else turn.cost


@derived
def tally(state: State) -> Tally:
    today, zero = state.now.date(), Decimal(0)
    measured = sum((cost.amount for cost in state.budget.costs if cost.day == today), zero)
    ours = reserved = zero
    for attempt in state.attempts():
        lane = state.lane(attempt)
        started, turn = attempt.started_at or lane.started_at, attempt.turn or lane.turn
        if started is None or started.astimezone(UTC).date() != today:
            continue
        if attempt.inherited:  # the script books a lane's cost itself, when its turn ends
            if occupancy.holds_slot(state, attempt):
                reserved += state.settings.lane_budget
            continue
        cost = (turn.cost if turn else attempt.cost) or zero
        ours += cost
        measured += zero if is_in_cost_file(state, attempt) else cost
        reserved += charge(attempt, turn, lane.progress) - cost
    reserved += sum(attempt.budget for attempt in state.starting if attempt.pending)
    # A cost file that was emptied does not give back what our own records say was spent.
    return Tally(measured, max(measured, ours) + reserved)


def fits(state: State, charged: Decimal, lane_budget: Decimal) -> bool:
    return charged + lane_budget <= state.settings.daily_budget
