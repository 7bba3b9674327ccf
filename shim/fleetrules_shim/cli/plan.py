"""`plan` and `snapshot`: what a wake would do now, and what `--set` or `--rules` would change."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rich.text import Text

from fleetrules import Backtest, Difference, Plan, Rules, Snapshot, Verdict, diff, holds
from fleetrules.difference import decision_lines, extra_spend_in_words, setting_lines
from fleetrules.facts import repair
from fleetrules.formats import log_lines
from fleetrules.formats.text import dollars, first_few, scrub_json, scrubber
from fleetrules.model.actions import Action, AppendRule, Dispatch, EndLane, Post, Release
from fleetrules.model.plans import timeout_in_words
from fleetrules.operator.terms import CitedTerms, StartPreview
from fleetrules.rules import precedence
from fleetrules.stored import codec
from fleetrules_shim.adapters.state import recordings
from fleetrules_shim.cli.common import Refusal, open_machine, print_json
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.cli.terminal import PAUSED, Screen, cited, spinner, text
from fleetrules_shim.system import files
from fleetrules_shim.system.files import or_raise

_MAX_IN_GROUP = 8
# The reasons to wait, in the order shown. Running lanes, which wait for nothing, come first.
_GROUPS = dict(sorted(holds.holds_by_code().items(), key=lambda row: row[1].waits_for != "nothing"))
_MAX_ROWS = 30


def plan_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--json", "--from", "--set", "--rules")


def plan(options: Namespace) -> int:
    change = what_if_from_flags(options)  # a bad flag is refused before the board is read
    actual = load_snapshot(options)
    tried = change(actual) if change else actual
    planned = tried.plan()
    difference = diff(actual.plan(), planned) if change else None
    if options.json:
        print_json(planned, **({} if difference is None else difference_as_json(difference)))
    elif difference is None:
        show_plan(planned, StartPreview(tried, planned).terms)
    else:
        is_new = tried.rules.brief != actual.rules.brief
        show_difference(difference, f"With {flags_given(options)}", has_new_brief=is_new)
        show_outcome(planned)
    return 1 if planned.failures else 0


def difference_as_json(difference: Difference) -> dict[str, object]:
    what = {"settings_changed": difference.settings_changed, "outranked": difference.outranked}
    return what | {"difference": difference}


def snapshot_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--json")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")
    parser.set_defaults(source=None)


def snapshot(options: Namespace) -> int:
    text = scrub_json(codec.to_json(load_snapshot(options)), scrubber(os.environ))
    if options.out is None:
        print(text)
        return 0
    if options.out.is_dir():
        raise Refusal(f"{options.out} is a folder; --out needs a file")
    files.write_atomically(options.out, f"{text}\n".encode())
    if options.json:
        print_json(out=str(options.out))
    else:
        print(f"saved; try: fleetrules plan --from {options.out}")
    return 0


def load_snapshot(options: Namespace, *issues: int) -> Snapshot:
    """The snapshot in the file of `--from`, or else a fresh one that includes `issues`."""
    if options.source:
        text = recordings.read_document(options.source)
        return or_raise(codec.from_json(Snapshot, text, str(options.source)))
    with spinner():
        return open_machine(options).snapshot(issues)


def what_if_from_flags(options: Namespace) -> Callable[[Snapshot], Snapshot] | None:
    """A function that applies `--rules` and `--set` to a snapshot; None if neither is given.

    Refuse a setting or a rules file that would fail a wake.
    """
    if not flags_given(options):
        return None
    for assignment in options.set:
        or_raise(precedence.parse_assignment(assignment))
    proposed = _read_rules(options.rules_file) if options.rules_file else None

    def what_if(seen: Snapshot) -> Snapshot:
        if proposed:
            seen = seen.with_rules(*proposed)
        for assignment in options.set:
            seen = seen.with_setting(assignment.name, assignment.value)
        return seen

    return what_if


def flags_given(options: Namespace) -> str:
    """`--rules`, `--set` or both in words, for a heading; empty if neither is given."""
    given = {"--rules": options.rules_file, "--set": options.set}
    return " and ".join(flag for flag, value in given.items() if value)


def _read_rules(file: Path) -> tuple[str, str | None]:
    """The text of a rules file, and of the `brief.md` beside it if there is one.

    The rules are checked here, so that a problem is cited with the file's real name.
    """
    text, beside = files.read_text(file), file.parent / "brief.md"
    brief = files.read_text(beside) if os.path.lexists(beside) else None
    rules = Rules(text, str(file), brief=brief, brief_path=str(beside))
    if problems := precedence.resolve(rules).unknowns:
        raise Refusal("; ".join(map(str, problems)))
    return text, brief


def show_plan(plan: Plan, terms_of: Callable[[int], CitedTerms] | None = None) -> None:
    """Print the steps, the waiting issues by reason, any failures, and the totals.

    Without `terms_of`, a start shows only what the plan itself says of it.
    """
    screen = Screen()
    _show_steps(screen, plan, terms_of)
    in_queue_order = sorted(plan.verdicts, key=lambda verdict: verdict.position or 0)
    for reason, hold in _GROUPS.items():
        if group := [verdict for verdict in in_queue_order if verdict.reason == reason]:
            _show_group(screen, hold.words, group)
    show_outcome(plan)


def show_outcome(plan: Plan) -> None:
    """Print a plan's failures, its warnings and its totals."""
    screen, waits = Screen(), {code for code, h in _GROUPS.items() if h.waits_for != "nothing"}
    waiting = sum(verdict.reason in waits for verdict in plan.verdicts)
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
    if plan.paused:
        screen.line(text(PAUSED, "yellow"))


def _show_steps(screen: Screen, plan: Plan, terms_of: Callable[[int], CitedTerms] | None) -> None:
    steps = [(action, step) for action in plan.actions if (step := _describe_step(action))]
    wake = "Without FLEET_PAUSE, a wake would" if plan.paused else "A wake would now"
    if not steps:
        screen.heading(f"{wake} change nothing but its status.")
        return
    screen.heading(f"{wake}:")
    titles = {verdict.issue: verdict.title for verdict in plan.verdicts}
    sign_width = max(len(sign) for _, (sign, _, _) in steps)
    for action, (sign, colour, what) in steps:
        label = text(sign, colour, width=sign_width + 1)
        if isinstance(action, Dispatch):
            screen.clipped(label, text(f"{what} {titles[action.issue]}"), indent=2)
            for detail in _start_details(action, plan, terms_of):
                screen.line(detail, indent=6)
        else:
            screen.labelled(label, text(what, limit=200), indent=2)


def _describe_step(action: Action) -> tuple[str, str, str] | None:
    """An action's sign, colour and words. None for bookkeeping, and for what a start implies."""
    match action:
        case Dispatch():
            return "+ start", "green", f"#{action.issue}"
        case Post(topic="patch"):
            return "~ post", "yellow", f"the patch for a rule on: {action.subject}"
        case Post(topic="reap"):
            return "~ post", "yellow", f"#{action.issue} blocked: it ended without a delivery"
        case Post():
            return "~ post", "yellow", f"#{action.issue} {action.subject}"
        case AppendRule():
            return "+ append", "green", f"a rule for: {action.case}"
        case Release():
            return "- release", "red", f"our claim on #{action.issue}"
        case EndLane():
            return "- end", "red", f"{action.attempt.lane}: {action.why}"
    return None


def _start_details(
    start: Dispatch, plan: Plan, terms_of: Callable[[int], CitedTerms] | None
) -> Iterator[Text]:
    attempt, verdict = start.attempt, plan.verdict(start.issue)
    terms = terms_of(start.issue) if terms_of else None
    parts = [
        agent_in_words(attempt.agent, terms.stands_in_for if terms else None),
        start.oversight.model,
        f"up to {dollars(attempt.budget)} and {timeout_in_words(attempt.timeout)}",
    ]
    if attempt.repair:
        parts.append(f"a repair, since {repair.in_words(attempt.repair.causes)}")
    elif attempt.reworked_pull:
        parts.append(f"a rework of #{attempt.reworked_pull}")
    elif attempt.earlier_pulls:
        parts.append(f"afresh on {attempt.branch}")
    yield text(" · ".join(filter(None, parts)), "dim")
    for setting in verdict.by_label if verdict else ():
        # A fallback brings its own model, whatever a label says.
        if terms is None or setting in terms.sources.values():
            yield cited(setting)


def _show_group(screen: Screen, words: str, group: list[Verdict]) -> None:
    screen.section(f"{words.capitalize()}:")
    same_evidence = len({verdict.evidence for verdict in group}) == 1 and len(group) > 1
    for verdict in group[:_MAX_IN_GROUP]:
        screen.clipped(text(f"#{verdict.issue}", "cyan"), text(verdict.title), indent=2)
        if not same_evidence:
            screen.line(text(verdict.evidence, "dim"), indent=6)
        for setting in verdict.by_label if verdict.reason in ("budget", "never_fits") else ():
            screen.line(cited(setting), indent=6)
    screen.left_out(group, _MAX_IN_GROUP)
    if same_evidence:
        screen.line(text(group[0].evidence, "dim"), indent=6)


def agent_in_words(agent: str, stands_in_for: str | None) -> str:
    return f"{agent} (a fallback for {stands_in_for})" if stands_in_for else agent


def show_settings(found: Difference | Backtest, title: str) -> bool:
    """Print the settings that change, and those given in vain. Returns whether there are any."""
    lines = setting_lines(found.settings_changed, found.outranked, str)
    what = "these settings change" if found.settings_changed else "no setting changes"
    show_lines(f"{title}, {what}:", lines)
    return bool(lines)


def show_difference(difference: Difference, title: str, *, has_new_brief: bool = False) -> None:
    screen, has_settings = Screen(), show_settings(difference, title)
    if not difference:
        if has_new_brief:
            screen.heading(f"{title}, the brief changes.")
        stays = "On this board, every decision stays."
        screen.heading(stays if has_settings or has_new_brief else f"{title}, nothing changes.")
        return
    lines = decision_lines([difference], str) or ["only what this machine stores; --json shows it"]
    if difference.extra_spend:
        lines.append(f"{extra_spend_in_words(difference.extra_spend)} for this wake's starts")
    show_lines(f"{'On this board' if has_settings else title}, this changes:", lines)


def show_lines(heading: str, lines: Sequence[str]) -> None:
    screen = Screen()
    if lines:
        screen.heading(heading)
    for line in first_few(lines, _MAX_ROWS):
        screen.line(text(line), indent=2)
