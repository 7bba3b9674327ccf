"""What our attempts have used: lanes, each issue's tries, and the day's money."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from fleetrules.board.survey import is_from_a_lane
from fleetrules.formats import protocol
from fleetrules.model.attempt import Attempt, Tokens
from fleetrules.model.lanes import Cost, Run
from fleetrules.state import State, derived

ARCHIVE_AFTER = timedelta(days=2)
_MAX_BACK_OFF = timedelta(days=365)
_PAID_TURNS_WINDOW = timedelta(hours=24)


# Which lanes hold a slot


@derived
def slots_used(state: State) -> int:
    running = sum(holds_slot(state, attempt) for attempt in state.attempts())
    return running + sum(attempt.pending for attempt in state.starting)


@derived
def pulls_to_review(state: State) -> tuple[list[int], int]:
    """The open pull requests of every machine's lanes, and our lanes that have none yet."""
    pulls = [p for p in state.board.pull_requests if p.state == "open" and is_from_a_lane(p)]
    branches = {pull.branch for pull in pulls}
    at_work = [attempt for attempt in state.attempts() if holds_slot(state, attempt)]
    at_work += [attempt for attempt in state.starting if attempt.pending]
    coming = sum(attempt.branch not in branches for attempt in at_work)
    return sorted(pull.number for pull in pulls), coming


def running_attempt(state: State, issue: int) -> Attempt | None:
    """The attempt of ours, and not of the script's, whose lane runs on this issue."""
    ours = (a for a in state.attempts_on(issue) if a.started_at and not a.inherited)
    return next((attempt for attempt in ours if holds_slot(state, attempt)), None)


def holds_slot(state: State, attempt: Attempt) -> bool:
    lane = state.lane(attempt)
    if lane.unknown:
        return attempt.stage == "running"
    if lane.alive is not None:
        return lane.alive and lane.turn is None
    # We never recorded this lane's processes (the script's lanes, say), so this is a guess.
    if not awaits_receipt(state, attempt) or _is_finished_or_delivered(state, attempt):
        return False
    return state.now <= _receipt_deadline(state, attempt)


def awaits_receipt(state: State, attempt: Attempt) -> bool:
    return attempt.stage in ("running", "judged") and not state.lane(attempt).receipt


def is_overdue(state: State, attempt: Attempt) -> bool:
    """Whether a lane whose processes we do not know has gone without a receipt for too long."""
    lane = state.lane(attempt)
    unwatched = lane.alive is None and not lane.unknown and awaits_receipt(state, attempt)
    late = state.clock_is_sound and state.now > _receipt_deadline(state, attempt)
    return unwatched and late and not _is_finished_or_delivered(state, attempt)


def _receipt_deadline(state: State, attempt: Attempt) -> datetime:
    since = attempt.ended_at or attempt.started_at or attempt.claimed_at
    return since + 2 * timedelta(seconds=attempt.timeout or state.settings.lane_timeout)


def _is_finished_or_delivered(state: State, attempt: Attempt) -> bool:
    survey = state.survey
    return attempt.settled or survey.is_finished_for(attempt) or bool(survey.delivery_of(attempt))


# An issue's attempts


def tried_attempts(state: State, issue: int) -> list[Attempt]:
    """The attempts on an issue that got as far as a lane, since the operator last cleared it."""
    return [a for a in state.attempts_on(issue) if a.tried and not (a.cleared or a.settled)]


def attempts_used(state: State, issue: int) -> int:
    return sum(not attempt.excused for attempt in tried_attempts(state, issue))


def is_exhausted(state: State, issue: int) -> bool:
    over = all(attempt.stage == "ended" for attempt in state.attempts_on(issue))
    return over and attempts_used(state, issue) >= state.settings.max_attempts


def why_paid_too_often(state: State, issue: int) -> str:
    """Says so if the issue has had all the charged turns that it may have without a person.

    That is twice `max-attempts` within 24 hours, or ten times in all. Excused turns and reworks
    count too. Once we have given the issue up on the board, only the operator's release frees it.
    """
    attempts, history = state.settings.max_attempts, state.attempts_on(issue)
    if len(history) < 2 * attempts:
        return ""
    paid = [
        attempt.started_at
        for attempt in history
        if attempt.started_at and not attempt.cleared and charge(state.run(attempt))
    ]
    end = paid[-1] if paid and was_given_up(state, issue) else state.now
    recent = sum(end - started < _PAID_TURNS_WINDOW for started in paid)
    if recent >= 2 * attempts:
        return f"{recent} turns were paid for within 24 hours"
    return f"{len(paid)} turns were paid for" if len(paid) >= 10 * attempts else ""


def last_tried(state: State, issue: int) -> Attempt:
    return [attempt for attempt in state.attempts_on(issue) if attempt.tried][-1]


def was_given_up(state: State, issue: int) -> bool:
    """Whether we have posted that the issue has no attempts left, since our last one."""
    text = protocol.give_up_text(state.settings.machine)
    return any(line.text == text for line in state.survey.blocked_since(last_tried(state, issue)))


def free_again_at(state: State, issue: int) -> datetime | None:
    """When the issue's back-off ends, or None if it has none."""
    history = tried_attempts(state, issue)
    if not history or history[-1].ended_at is None:
        return None
    seconds = state.settings.retry_after * 2 ** max(0, attempts_used(state, issue) - 1)
    return history[-1].ended_at + timedelta(seconds=min(seconds, _MAX_BACK_OFF.total_seconds()))


def is_old_enough_to_archive(state: State, time: datetime) -> bool:
    """Whether an attempt from this time may be in the history, which a wake does not read."""
    return state.now - time > ARCHIVE_AFTER


# Today's cost and charges (R7, R14)


class Tally(NamedTuple):
    measured: Decimal
    charged: Decimal  # also counts what is not measured: at the assumed rate, or at the budget


def day_of(attempt: Attempt) -> date | None:
    return attempt.started_at.date() if attempt.started_at else None


def is_in_cost_file(state: State, attempt: Attempt) -> bool:
    """Whether the cost file holds the attempt's cost, even if a kill left `booked` unset."""
    if attempt.booked:
        return True
    day, cost = day_of(attempt), attempt.cost
    if attempt.booking is None or day is None or cost is None:
        return False
    return state.budget.costs.count(Cost(day, cost)) >= attempt.booking


def charge(run: Run) -> Decimal:
    """What a started attempt is charged: what it was seen to spend, else its budget.

    A turn that still runs or was cut short is charged at least its budget. A failed turn that
    showed no tokens is free, unless it changed something.
    """
    attempt, turn, meter = run.attempt, run.turn, run.meter
    seen = (meter.cost or Decimal(0)) + (meter.unpriced.assumed if meter.unpriced else 0)
    if turn is None:
        return max(seen, attempt.budget)
    showed_no_tokens = turn.tokens == Tokens()
    if not turn.ran or (turn.cause and showed_no_tokens and not turn.changed):
        return seen
    if not seen and (turn.cost is None or (showed_no_tokens and turn.changed)):
        return attempt.budget
    return max(seen, attempt.budget) if turn.cut_short else seen


@derived
def tally(state: State) -> Tally:
    today, zero = state.now.date(), Decimal(0)
    measured = sum((cost.amount for cost in state.budget.costs if cost.day == today), zero)
    ours = reserved = zero
    for run in state.runs():
        attempt, turn = run.attempt, run.turn
        if run.started_at is None or run.started_at.date() != today:
            continue
        if attempt.inherited:  # the script books a lane's cost itself, when its turn ends
            if holds_slot(state, attempt):
                reserved += state.settings.lane_budget
            continue
        cost = (turn.cost if turn else attempt.cost) or zero
        ours += cost
        measured += zero if is_in_cost_file(state, attempt) else cost
        reserved += charge(run) - cost
    reserved += sum(attempt.budget for attempt in state.starting if attempt.pending)
    # A cost file that was emptied does not give back what our own records say was spent.
    return Tally(measured, max(measured, ours) + reserved)


def fits(state: State, charged: Decimal, lane_budget: Decimal) -> bool:
    """Whether one more lane with this budget stays within the daily cap."""
    return charged + lane_budget <= state.settings.daily_budget
