"""The difference between two plans, and a wake planned again."""

from collections import Counter
from pathlib import Path

from rich.text import Text

from fleetrules import (
    Difference,
    Dispatch,
    Plan,
    Verdict,
    holds,
)
from fleetrules.formats import log_lines
from fleetrules.formats.text import dollars, format_time
from fleetrules.wake import Recording
from fleetrules_shim.cli.views.plans import describe_step, show_plan
from fleetrules_shim.cli.views.screen import Screen, text

_MAX_CHANGES = 30


def show_difference(difference: Difference, title: str) -> None:
    screen = Screen()
    screen.line()
    if not difference:
        screen.heading(f"{title}, nothing changes.")
        return
    screen.heading(f"{title}, this changes:")
    rows = [
        (
            text(f"#{change.issue}", "cyan"),
            text(f"{_standing(change.before)} → {_standing(change.after)}"),
        )
        for change in difference.verdicts
    ]
    for word, actions in (("now", difference.added), ("no longer", difference.removed)):
        others = (action for action in actions if not isinstance(action, Dispatch))
        steps = (step for action in others if (step := describe_step(action, {})))
        rows += [(text(word, "dim"), Text(" ").join((sign, what))) for sign, _, what in steps]
    screen.table(("", ""), rows[:_MAX_CHANGES], indent=2)
    if len(rows) > _MAX_CHANGES:
        screen.line(text(f"and {len(rows) - _MAX_CHANGES} more", "dim"), indent=2)
    if extra := difference.extra_spend:
        screen.line(
            text(f"up to {dollars(abs(extra))} {'more' if extra > 0 else 'less'} is spent"),
            indent=2,
        )


def _standing(verdict: Verdict | None) -> str:
    if verdict is None:
        return "not considered"
    hold = holds.as_listed().get(verdict.reason)
    words = hold.words if hold else "starts"
    return words + (f" (place {verdict.position})" if verdict.position else "")


def show_replay(path: Path, recording: Recording, plan: Plan, difference: Difference) -> None:
    screen = Screen()
    screen.heading(f"The wake of {format_time(recording.board.taken_at)}, planned again")
    screen.command("recorded in", str(path))
    screen.line()
    show_plan(plan)
    counts = Counter(outcome.state for outcome in recording.outcomes)
    screen.line(
        text(
            f"Then: {counts['done']} steps done, {counts['failed']} failed,"
            f" {counts['skipped']} skipped."
        )
    )
    for outcome in recording.outcomes:
        if outcome.failed:
            screen.line(text(log_lines.failed(outcome.failed), "red"), indent=2)
    if difference:
        show_difference(difference, "With today's code")
    else:
        screen.line(text("Today's code decides the same.", "green"))
