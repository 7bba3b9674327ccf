"""Judges each turn once (R15), and books its cost once."""

from collections import Counter
from collections.abc import Container
from dataclasses import replace
from datetime import datetime, timedelta

from fleetrules.agents.consequences import CONSEQUENCES, was_free
from fleetrules.duties import halting
from fleetrules.duties.draft import Draft, Needs
from fleetrules.facts import fate, money
from fleetrules.facts.clock import true_time
from fleetrules.formats.quoting import one_line
from fleetrules.formats.text import measured
from fleetrules.model.actions import Book
from fleetrules.model.attempt import Attempt
from fleetrules.model.budget import Cost
from fleetrules.model.trouble import Failed
from fleetrules.model.turn import Turn
from fleetrules.state import State


def judge_turns(draft: Draft, only: Container[str] | None = None) -> None:
    """Judge each turn that has ended, or `only` those of the attempts with these keys."""
    for attempt in draft.attempts():
        lane = draft.lane(attempt)
        if attempt.stage in ("intended", "claimed") and lane.started_at:
            # The wake that started it was killed before it could say so, or the state is a backup.
            attempt = attempt.moved("claimed").moved("running", started_at=lane.started_at)
            draft.record(attempt, "running", "R1")
        if only is not None and attempt.key not in only:
            continue
        turn = attempt.turn or lane.turn
        if turn and attempt.judged_at is None:
            _judge(draft, attempt, turn)
        elif not turn and lane.alive is False and lane.progress and not attempt.progress:
            # It was stopped or lost, and this is all that will ever be known of its spending.
            draft.record(replace(attempt, progress=lane.progress), "progress", "R14")
    _book_costs(draft)


def failed_at_once(state: State, keys: Container[str]) -> list[Attempt]:
    """Of the attempts with these keys, those whose turn never ran or failed at once."""
    attempts = (a for a in state.attempts() if a.key in keys and a.judged_at is None)
    with_turns = (replace(a, turn=a.turn or state.lane(a).turn) for a in attempts)
    return [a for a in with_turns if a.turn and (not a.turn.ran or fate.of(state, a).at_once)]


def _judge(draft: Draft, attempt: Attempt, turn: Turn) -> None:
    found = fate.of(draft, replace(attempt, turn=turn))
    turn = replace(turn, cause=found.cause, ended_at=_true_end(draft, attempt, turn))
    reason, consequence = _reason(turn), found.consequence
    free = was_free(turn) and draft.settings.zero_cost_fails
    failed = _failure(attempt.issue, turn, reason, free) if found.cause else None

    needs: Needs = ()
    if consequence and consequence.halt == "login":
        needs = halting.halt_login(draft, attempt, turn.ended_at, reason)
    judged = attempt.moved(
        "judged" if attempt.stage in ("claimed", "running") else attempt.stage,
        turn=turn,
        judged_at=draft.now,
        ended_at=turn.ended_at,
        failed=failed,
        failed_at_once=found.at_once,
        excused=bool(consequence and not consequence.uses_attempt),
        reason=attempt.reason or reason,
    )
    if failed:
        draft.fail(failed)
    else:
        draft.note(f"{attempt.lane} finished its turn (cost {measured(turn.cost)})")
    draft.record(judged, "judged", "R15", needs)


def _true_end(state: State, attempt: Attempt, turn: Turn) -> datetime:
    """When the turn ended. A stamp before its start, or in the future, is a wrong clock's."""
    now, started = true_time(state), attempt.started_at or turn.ended_at
    if started <= turn.ended_at <= now:
        return turn.ended_at
    return min(now, started + timedelta(seconds=turn.seconds))


def _reason(turn: Turn) -> str:
    """The program's own words where it gave any."""
    if turn.cause is None:
        return ""
    if turn.cause == "denied":
        return one_line(f"permission denied for {', '.join(turn.denied)}", 200)
    if turn.error:
        return one_line(turn.error, 200)
    if turn.cause == "login" and turn.cost == 0:
        return "it cost nothing, so the login may be dead"
    return "" if turn.cause == "crash" else CONSEQUENCES[turn.cause].words


def _failure(issue: int, turn: Turn, reason: str, free: bool) -> Failed:
    if not turn.ran:
        return Failed(f"dispatch for #{issue} could not start", reason)
    if free:
        return Failed(f"R15: dispatch for #{issue} reported $0.00 cost", reason)
    facts = f"{turn.outcome}, cost {measured(turn.cost)}" + f": {reason}" * bool(reason)
    if turn.exit_code:
        return Failed(f"dispatch for #{issue} exited non-zero", f"exit {turn.exit_code}, {facts}")
    if not turn.printed:
        return Failed(f"dispatch for #{issue} produced empty output", turn.error)
    return Failed(f"dispatch for #{issue} reported a failure", facts)


def _book_costs(draft: Draft) -> None:
    """Note how many such amounts the file will hold, add ours, then note that it is done.

    After a kill between these steps, the count tells whether the line was written.
    """
    unbooked = [a for a in draft.attempts() if a.cost is not None and not a.booked]
    in_file = Counter(draft.budget.costs)
    needs: Needs = ()  # in a chain: a count is right only if every booking before it happened
    for attempt in sorted(unbooked, key=lambda a: (a.booking is None, a.booking or 0)):
        day, amount = money.day_of(attempt), attempt.cost
        unreadable = any(u.issue in (None, attempt.issue) for u in draft.budget.unknowns)
        if day is None or amount is None or unreadable:
            continue
        if not money.is_in_cost_file(draft, attempt):
            in_file[Cost(day, amount)] += 1
            attempt = replace(attempt, booking=in_file[Cost(day, amount)])
            needs = draft.record(attempt, "booking", "R14", needs)
            id = f"book {attempt.key}"
            needs = draft.add(
                Book(id=id, rule="R14", issue=attempt.issue, day=day, amount=amount, needs=needs)
            )
        needs = draft.record(replace(attempt, booked=True), "booked", "R14", needs)
