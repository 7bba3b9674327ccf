"""The difference between two plans, and a wake planned again."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path

from rich.text import Text

from fleetrules import Action, Difference, Dispatch, Edit, Plan, Recording, Verdict, holds
from fleetrules.formats import log_lines
from fleetrules.formats.text import dollars, format_time
from fleetrules.model.plans import without_bookkeeping
from fleetrules_shim.cli.views.plans import describe_step, show_plan
from fleetrules_shim.cli.views.screen import Screen, text

Row = tuple[Text, Text]
_MAX_ROWS = 30
_MAX_ISSUES_NAMED = 4


def show_difference(difference: Difference, title: str) -> None:
    screen = Screen()
    screen.line()
    if not difference:
        screen.heading(f"{title}, nothing changes.")
        return
    deeds = without_bookkeeping(difference)
    if not deeds:
        screen.heading(f"{title}, only what this machine stores changes; --json shows it.")
        return
    screen.heading(f"{title}, this changes:")
    rows = [
        (text(f"#{change.issue}", "cyan"), text(move(change.before, change.after)))
        for change in deeds.verdicts
    ]
    show_rows(screen, [*rows, *action_rows(deeds.added, deeds.removed, deeds.edits)])
    if deeds.extra_spend:
        screen.line(text(f"{more_or_less(deeds.extra_spend)} is spent"), indent=2)


def show_rows(screen: Screen, rows: Sequence[Row]) -> None:
    if rows:
        screen.table(("", ""), rows[:_MAX_ROWS], indent=2)
    if len(rows) > _MAX_ROWS:
        screen.line(text(f"and {len(rows) - _MAX_ROWS} more", "dim"), indent=2)


def move(before: Verdict | None, after: Verdict | None) -> str:
    return f"{standing(before)} → {standing(after)}"


def standing(verdict: Verdict | None) -> str:
    if verdict is None:
        return "not considered"
    hold = holds.as_listed().get(verdict.reason)
    # A recording may hold a reason that this version no longer gives.
    words = "starts" if verdict.reason == "dispatch" else hold.words if hold else verdict.reason
    return words + (f" (place {verdict.position})" if verdict.position else "")


def more_or_less(extra: Decimal) -> str:
    return f"up to {dollars(abs(extra))} {'more' if extra > 0 else 'less'}"


def action_rows(
    added: Iterable[Action], removed: Iterable[Action], edits: Iterable[Edit]
) -> Iterator[Row]:
    """Each step and each edit once. A start, and all that it implies, is left to its verdict."""
    for word, actions in (("now", added), ("no longer", removed)):
        distinct = {action.id: action for action in actions}.values()
        starting = {action.issue for action in distinct if isinstance(action, Dispatch)}
        for action in distinct:
            if not isinstance(action, Dispatch) and (step := describe_step(action, {})):
                yield text(word, "dim"), Text(" ").join((step[0], step[-1]))
            elif action.issue not in starting:
                yield text(word, "dim"), text(action.id, limit=200)
    alike: dict[str, dict[int, None]] = {}
    for edit in edits:
        alike.setdefault(_in_words(edit), {})[edit.issue] = None
    for words, issues in alike.items():
        named = " ".join(f"#{number}" for number in issues)
        whose = named if len(issues) <= _MAX_ISSUES_NAMED else f"{len(issues)} issues"
        yield text(whose, "cyan"), text(words)


def _in_words(edit: Edit) -> str:
    """Only the stretch that differs, with the word before it."""
    old, new = edit.before.split(), edit.after.split()
    start = _in_common(old, new)
    end = _in_common(old[start:][::-1], new[start:][::-1])
    what = f"text of the {edit.action.split()[0]}" if edit.field == "body" else edit.field
    if old == new:
        return f"{what}: its spacing"
    sides = (" ".join(words[max(start - 1, 0) : len(words) - end]) for words in (old, new))
    return f"{what}: " + " → ".join(text(side or "none", limit=60).plain for side in sides)


def _in_common(old: list[str], new: list[str]) -> int:
    """How many words both begin with."""
    unlike = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(unlike, min(len(old), len(new)))


def show_replay(
    path: Path, recording: Recording, plan: Plan, difference: Difference, flags: str
) -> None:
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
    if difference or flags:
        show_difference(difference, title_for(flags))
    else:
        screen.line(text("Today's code decides the same.", "green"))


def title_for(flags: str) -> str:
    return f"With {flags}" if flags else "With today's code"
