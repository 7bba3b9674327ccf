"""A night's attempts, as `report` shows it in the morning."""

import contextlib
import io
import os
from dataclasses import replace
from decimal import Decimal
from unittest import mock

from fleetrules import Outcome, Recording, Repair, Tokens, Worktree
from fleetrules.operator import report
from fleetrules.operator.agenda import agenda
from fleetrules.snapshot import state_of
from fleetrules.wake import result
from fleetrules_shim.cli.report import Reading, show_report
from tests.support.build import (
    HEAD,
    NOW,
    ago,
    alive,
    attempt,
    claimed,
    ended,
    past_failure,
    pull,
    rules,
    scene,
    turn,
)

ADDRESS = "https://github.com/acme/app"
ASKS = {"last_words": "Should the build still support ARMv6?", "changed": False}
WITH_REPAIRS = rules("max-repairs = 2").with_setting("repo", "acme/app")
NOTHING = Worktree(HEAD)


def lane(number, title, cost, *things, fields=(), left=NOTHING, **of_turn):
    """An attempt whose turn has ended, for a wake to judge."""
    ours = attempt(number, minutes_ago=600 - number, title=title, agent="claude", budget=Decimal(2))
    used = {"tokens": Tokens(9000, 140_000, 4000), "model": "claude-sonnet-4-5"}
    done = turn(cost, minutes_ago=500, **used, **of_turn)
    return (
        ours,
        ended(ours, done, worktree=left),
        claimed(ours, title=title, **dict(fields)),
        *things,
    )


def delivery(number, issue, files, **fields):
    fields = {"closes": (issue,), "conflicts": False} | fields
    return pull(number, f"fleet/gh{issue}", files, **fields)


def being_repaired(number, title, cost, own):
    """An attempt that has delivered a red pull request, and the repair that runs now."""
    done = {"turn": turn(cost, minutes_ago=30), "judged_at": ago(25), "ended_at": ago(30)}
    both = {"title": title, "agent": "claude", "budget": Decimal(2)}
    first = attempt(
        number, "ended", 50, ending="delivered", pull_request=own.number, **done, **both
    )
    again = attempt(
        number, minutes_ago=8, repair=Repair(("checks",)), reworked_pull=own.number, **both
    )
    return first, again, alive(again), claimed(again, title=title), own


def after_a_repair(number, title, cost, own=None, left=NOTHING, **of_turn):
    """Two turns at this cost each. The second was a repair, and has ended too."""
    first, again, *_ = being_repaired(number, title, cost, own or delivery(0, number, 0))
    if own is None:
        first = replace(first, ending="died", pull_request=None)
        again = replace(again, repair=Repair(("unfinished",)), reworked_pull=None)
    over = ended(again, turn(cost, **of_turn), worktree=left)
    return first, again, over, claimed(again, title=title), *filter(None, [own])


def short():
    green, red = delivery(91, 41, 3, checks="passing"), delivery(94, 45, 4, checks="failing")
    return (
        *lane(38, "Port to ARM", "0.17", **ASKS),
        *lane(41, "Cache the index", "1.31", green),
        *being_repaired(45, "Retry uploads", "0.74", red),
    )


def ordinary():
    green = delivery(91, 41, 3, checks="passing", review="approved")
    red = delivery(92, 42, 2, checks="failing", failing_checks=("unit tests",))
    merged, closed = pull(90, "fleet/gh40", state="merged"), {"state": "closed"}
    crash = past_failure(44, 590, title="Fix the login loop", agent="claude", reason="no lockfile")
    over_budget = {"exit_code": 3, "cause": "budget", "error": "passed its budget of $2"}
    mending = delivery(94, 45, 4, checks="failing", failing_checks=("lint",))
    return (
        *lane(38, "Port to ARM", "0.17", **ASKS),
        *after_a_repair(
            39, "Split the parser", "2.04", left=Worktree(HEAD, pushed=2), **over_budget
        ),
        *lane(40, "Add a --quiet flag", "0.61", merged, fields=closed),
        *lane(41, "Cache the index", "1.31", green),
        *after_a_repair(42, "修正日期解析", "0.44", red, denied=("Bash(npm test)",)),
        replace(crash, turn=turn("0.02", 1, 589), booked=True),
        *lane(44, "Fix the login loop", "0.95", delivery(93, 44, 1, checks="passing", closes=())),
        *being_repaired(45, "Retry uploads", "0.74", mending),
    )


def read(*things, failures=(), wake_minutes_ago=3, paused=False, past=(), **more):
    """The report after one wake on these things."""
    seen = scene(*things, **more)
    state = state_of(seen)
    for action in (plan := seen.plan()).actions:
        state.apply(action)
    done = tuple(Outcome(action.id, "done") for action in plan.actions)
    wake = Recording(**vars(seen), planned=plan, follow_up=(), outcomes=done, status_line="")
    last, _ = result.conclude(None, failures, wake, ago(wake_minutes_ago))
    found = report.build_report(state.lanes, past, ago(720), ADDRESS)
    wakes = report.Wakes(last, paused=paused)
    found = report.with_needs(found, seen.rules, state.lanes, NOW, ADDRESS, wakes, past)
    return Reading(found, agenda(found, state.lanes, past), (), ADDRESS)


def shown(*things, columns=80, **more):
    with (
        mock.patch.dict(os.environ, COLUMNS=str(columns)),
        contextlib.redirect_stdout(io.StringIO()) as out,
    ):
        show_report(read(*things, **more), NOW)
    return out.getvalue()
