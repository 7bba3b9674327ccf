"""What our attempts have used: lanes, each issue's tries, and the day's money."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from fleetrules.model.attempt import Attempt, Progress, Tokens, Turn
from fleetrules.model.lanes import Cost
from fleetrules.state import State, derived

# Which of our lanes hold a slot, and how an issue's attempts add up.

_MAX_BACK_OFF = timedelta(days=365)


@derived
def slots_used(state: State) -> int:
    running = sum(holds_slot(state, attempt) for attempt in state.attempts())
    return running + sum(attempt.pending for attempt in state.starting)


def holds_slot(state: State, attempt: Attempt) -> bool:
    lane = state.lane(attempt)
    if lane.unknown:
        return attempt.stage == "running"
    if lane.alive is not None:
        return lane.alive and lane.turn is None
    return awaits_receipt(state, attempt) and may_still_run(state, attempt)


def awaits_receipt(state: State, attempt: Attempt) -> bool:
    return attempt.stage in ("running", "judged") and not state.lane(attempt).receipt


def may_still_run(state: State, attempt: Attempt) -> bool:
    """The best guess about a lane whose processes we never recorded, such as the script's."""
    return not _is_moot(state, attempt) and state.now <= deadline(state, attempt)


def is_overdue(state: State, attempt: Attempt) -> bool:
    """Whether a lane that we cannot watch has stayed without a receipt for too long."""
    lane = state.lane(attempt)
    unwatched = lane.alive is None and not lane.unknown and awaits_receipt(state, attempt)
    late = state.clock_is_sound and state.now > deadline(state, attempt)
    return unwatched and late and not _is_moot(state, attempt)


def deadline(state: State, attempt: Attempt) -> datetime:
    since = attempt.ended_at or attempt.started_at or attempt.claimed_at
    return since + 2 * timedelta(seconds=attempt.timeout or state.settings.lane_timeout)


def _is_moot(state: State, attempt: Attempt) -> bool:
    survey = state.survey
    return attempt.settled or survey.is_over_for(attempt) or bool(survey.delivery_of(attempt))


def tries(state: State, issue: int) -> list[Attempt]:
    """The attempts on an issue that got as far as a lane, since the operator last cleared it."""
    return [a for a in state.attempts_on(issue) if a.tried and not (a.cleared or a.settled)]


def attempts_used(state: State, issue: int) -> int:
    return sum(not attempt.excused for attempt in tries(state, issue))


def is_exhausted(state: State, issue: int) -> bool:
    over = all(attempt.stage == "ended" for attempt in state.attempts_on(issue))
    return over and attempts_used(state, issue) >= state.settings.max_attempts


def free_again_at(state: State, issue: int) -> datetime | None:
    history = tries(state, issue)
    if not history or history[-1].ended_at is None:
        return None
    seconds = state.settings.retry_after * 2 ** max(0, attempts_used(state, issue) - 1)
    return history[-1].ended_at + timedelta(seconds=min(seconds, _MAX_BACK_OFF.total_seconds()))


# What today has cost, and what it is charged (R7, R14).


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
            if holds_slot(state, attempt):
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
