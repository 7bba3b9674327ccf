"""A night of seven attempts, as `report` shows it in the morning."""

import contextlib
import io
import os
from dataclasses import replace
from decimal import Decimal
from unittest import mock

from fleetrules import Tokens
from fleetrules.operator import report
from fleetrules.snapshot import state_of
from fleetrules.wake import result
from fleetrules_shim.cli.report import show_report
from tests.support.build import NOW, ago, attempt, claimed, ended, past_failure, pull, scene, turn

ADDRESS = "https://github.com/acme/app"


def lane(number, title, cost, *things, fields=(), **of_turn):
    """An attempt whose turn has ended, for a wake to judge."""
    ours = attempt(number, minutes_ago=600 - number, title=title, agent="claude", budget=Decimal(2))
    used = {"tokens": Tokens(9000, 140_000, 4000), "model": "claude-sonnet-4-5"}
    done = turn(cost, minutes_ago=500, **used, **of_turn)
    return ours, ended(ours, done), claimed(ours, title=title, **dict(fields)), *things


def ordinary():
    green = pull(91, "fleet/gh41", checks="passing", conflicts=False, review="approved")
    red = pull(92, "fleet/gh42", checks="failing", conflicts=True)
    merged, closed = pull(90, "fleet/gh40", state="merged"), {"state": "closed"}
    crash = past_failure(44, 590, title="Fix the login loop", agent="claude", reason="no lockfile")
    return (
        *lane(38, "Port to ARM", "0.17", last_words="Should the build still support ARMv6?"),
        *lane(39, "Split the parser", "2.04", exit_code=3, cause="budget", error="passed $2"),
        *lane(40, "Add a --quiet flag", "0.61", merged, fields=closed),
        *lane(41, "Cache the index", "1.31", green),
        *lane(42, "修正日期解析", "0.88", red, denied=("Bash(npm test)",)),
        replace(crash, turn=turn("0.02", 1, 589), booked=True),
        *lane(44, "Fix the login loop", "0.95", pull(93, "fleet/gh44", checks="pending")),
    )


def shown(*things, failures=(), wake_minutes_ago=3, paused=False, columns=80, **more):
    """The report after one wake on these things."""
    seen = scene(*things, **more)
    state = state_of(seen)
    for action in seen.plan().actions:
        state.apply(action)
    last, _ = result.conclude(None, failures, seen, ago(wake_minutes_ago))
    found = report.build_report(state.lanes, (), ago(720), ADDRESS)
    wakes = report.Wakes(last, paused=paused)
    found = report.with_needs(found, seen.rules, state.lanes, NOW, ADDRESS, wakes)
    with (
        mock.patch.dict(os.environ, COLUMNS=str(columns)),
        contextlib.redirect_stdout(io.StringIO()) as out,
    ):
        show_report(found, (), NOW, ADDRESS)
    return out.getvalue()
