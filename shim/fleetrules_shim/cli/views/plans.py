"""A plan, and one issue's verdict."""

from collections.abc import Callable, Iterator

from rich.text import Text

from fleetrules import (
    Action,
    AppendRule,
    Dispatch,
    EndLane,
    Plan,
    Post,
    Release,
    Verdict,
    holds,
)
from fleetrules.formats import log_lines
from fleetrules.formats.text import dollars
from fleetrules.operator.terms import Terms
from fleetrules_shim.cli.views.screen import Screen, aligned, cited, text
from fleetrules_shim.cli.views.verdicts import agent_in_words, timeout_in_words

_MAX_IN_GROUP = 8
# What waits for nothing comes first: it is what runs.
_GROUPS = dict(sorted(holds.as_listed().items(), key=lambda row: row[1].waits_for != "nothing"))


def show_plan(plan: Plan, terms_of: Callable[[int], Terms] | None = None) -> None:
    """Without `terms_of`, a start shows only what the plan itself says of it."""
    screen = Screen()
    titles = {verdict.issue: verdict.title for verdict in plan.verdicts}
    steps = [(action, row) for action in plan.actions if (row := describe_step(action, titles))]
    screen.heading(
        "A wake would now:" if steps else "A wake would now change nothing but its status."
    )
    labels = aligned(("", ""), [(sign.plain, rule.plain) for _, (sign, rule, _) in steps])
    width = max(label.cell_len for label in labels)
    for (action, (sign, rule, what)), label in zip(steps, labels[1:], strict=True):
        label.stylize(sign.style, 0, len(sign))
        label.stylize(rule.style, len(sign))
        label.align("left", width + 1)
        if isinstance(action, Dispatch):
            screen.clipped(label, text(f"#{action.issue} {titles[action.issue]}"), indent=2)
            for detail in _what_it_gets(action, plan, terms_of):
                screen.line(detail, indent=6)
        else:
            screen.labelled(label, what, indent=2)

    waiting = 0
    for reason, hold in _GROUPS.items():
        group = sorted(
            (v for v in plan.verdicts if v.reason == reason), key=lambda v: v.position or 0
        )
        if group:
            waiting += len(group) * (hold.waits_for != "nothing")
            _show_group(screen, hold.words, group)

    warnings = [note for note in plan.notes if note.startswith("warning")]
    if plan.failures or warnings:
        screen.line()
    for failure in plan.failures:
        screen.line(text(log_lines.failed(failure), "red"))
    for warning in warnings:
        screen.line(text(warning, "yellow"))
    starts = sum(isinstance(action, Dispatch) for action in plan.actions)
    comments = sum(isinstance(action, Post) for action in plan.actions)
    screen.line()
    screen.line(
        text("Plan:", "bold"),
        text(f"{starts} to start, {comments} to post, {waiting} waiting;"),
        text(f"spends up to {dollars(plan.max_spend)}"),
        text(f"({dollars(plan.status.charged_today)} of {dollars(plan.status.daily_budget)})."),
    )


def describe_step(action: Action, titles: dict[int, str]) -> tuple[Text, Text, Text] | None:
    """None for bookkeeping, and for what a dispatch implies."""
    issue = f"#{action.issue}"
    match action:
        case Dispatch():
            sign = text("+ start", "green")
            title = titles.get(action.issue, "")[:60]
            what = f"{issue} {title} (up to {dollars(action.attempt.budget)})"
        case Post(topic="patch"):
            sign, what = text("~ post", "yellow"), f"the patch for a rule on: {action.subject}"
        case Post():
            sign, what = text("~ post", "yellow"), f"{issue} {action.subject}"
        case AppendRule():
            sign, what = text("+ append", "green"), f"a rule for: {action.case}"
        case Release():
            sign, what = text("- release", "red"), f"our claim on {issue}"
        case EndLane():
            sign, what = text("- end", "red"), f"{action.attempt.lane}: {action.why}"
        case _:
            return None
    return sign, text(action.rule, "dim"), text(what, limit=200)


def _what_it_gets(
    start: Dispatch, plan: Plan, terms_of: Callable[[int], Terms] | None
) -> Iterator[Text]:
    attempt, verdict = start.attempt, plan.verdict(start.issue)
    terms = terms_of(start.issue) if terms_of else None
    parts = (
        agent_in_words(attempt.agent, terms.stands_in_for if terms else None),
        start.oversight.model,
        f"up to {dollars(attempt.budget)} and {timeout_in_words(attempt.timeout)}",
        f"a rework of #{attempt.reworked_pull}" * bool(attempt.reworked_pull),
        f"afresh on {attempt.branch}" * bool(attempt.earlier_pulls and not attempt.reworked_pull),
    )
    yield text(" · ".join(filter(None, parts)), "dim")
    for setting in verdict.by_label if verdict else ():
        # A fallback brings its own model, whatever a label says.
        if terms is None or setting in terms.sources.values():
            yield cited(setting)


def _show_group(screen: Screen, words: str, group: list[Verdict]) -> None:
    screen.line()
    screen.heading(f"{words.capitalize()} ({group[0].rule}):")
    shared = len({verdict.evidence for verdict in group}) == 1 and len(group) > 1
    for verdict in group[:_MAX_IN_GROUP]:
        screen.clipped(text(f"#{verdict.issue}", "cyan"), text(verdict.title), indent=2)
        if not shared:
            screen.line(text(verdict.evidence, "dim"), indent=6)
        for setting in verdict.by_label if verdict.reason in ("budget", "never_fits") else ():
            screen.line(cited(setting), indent=6)
    if len(group) > _MAX_IN_GROUP:
        screen.line(text(f"and {len(group) - _MAX_IN_GROUP} more", "dim"), indent=2)
    if shared:
        screen.line(text(group[0].evidence, "dim"), indent=6)
