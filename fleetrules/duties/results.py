"""Judges each turn once (R15), and books its cost once."""

from collections import Counter
from dataclasses import replace

from fleetrules.duties import stops
from fleetrules.duties.draft import Draft, Needs
from fleetrules.facts import breaker, halts, money
from fleetrules.formats.text import measured
from fleetrules.model.actions import Book
from fleetrules.model.attempt import Attempt
from fleetrules.model.budget import Cost
from fleetrules.model.trouble import Failed
from fleetrules.model.turn import Turn


def judge_turns(draft: Draft) -> None:
    just_started = {attempt.key for attempt in draft.starting}
    for attempt in draft.attempts():
        lane = draft.lane(attempt)
        if attempt.stage == "claimed" and lane.started_at:
            # The wake that started it was killed before it could say so.
            attempt = attempt.moved("running", started_at=lane.started_at)
            draft.record(attempt, "running", "R1")
        turn = attempt.turn or lane.turn
        if turn and attempt.judged_at is None:
            _judge(draft, attempt, turn, attempt.key in just_started)
    _book_costs(draft)


def _judge(draft: Draft, attempt: Attempt, turn: Turn, just_started: bool) -> None:
    free = turn.cost == 0 and draft.settings.zero_cost_fails
    failed = _failure(attempt.issue, turn, free)
    timed_out = turn.seconds > attempt.timeout
    at_once = (just_started or turn.seconds <= breaker.AT_ONCE_SECONDS) and not timed_out
    needs = stops.stop(draft, halts.relogin_alarm(draft)) if free else ()
    judged = attempt.moved(
        "judged" if attempt.stage in ("claimed", "running") else attempt.stage,
        turn=turn,
        judged_at=draft.now,
        ended_at=turn.ended_at,
        failed=failed,
        failed_at_once=bool(failed) and at_once,
        excused=free,
    )
    if failed:
        draft.fail(failed)
    else:
        draft.note(f"{attempt.lane} finished its turn (cost {measured(turn.cost)})")
    draft.record(judged, "judged", "R15", needs)


def _failure(issue: int, turn: Turn, free: bool) -> Failed | None:
    if not turn.ran:
        return Failed(f"dispatch for #{issue} could not start", turn.error)
    if free:
        return Failed(f"R15: dispatch for #{issue} reported $0.00 cost", "the login may be dead")
    if turn.exit_code:
        detail = f"exit {turn.exit_code}, {turn.outcome}, cost {measured(turn.cost)}"
        return Failed(
            f"dispatch for #{issue} exited non-zero", f"{detail}: {turn.error}".rstrip(": ")
        )
    if not turn.printed:
        return Failed(f"dispatch for #{issue} produced empty output")
    return None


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
