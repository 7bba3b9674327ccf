"""`why`: why one issue starts or waits, and what its lane gets."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from fleetrules import Snapshot, Verdict, diff
from fleetrules.board.survey import pulls_by_issue
from fleetrules.facts import repair
from fleetrules.formats.log_lines import RULE_MEANINGS
from fleetrules.formats.text import dollars, format_time
from fleetrules.holds import DONE
from fleetrules.model.plans import timeout_in_words
from fleetrules.operator.report import QuotaRow, quota_rows
from fleetrules.operator.terms import CitedTerms, StartPreview
from fleetrules.snapshot import state_of
from fleetrules_shim.cli import plan
from fleetrules_shim.cli.common import Refusal, print_json
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.cli.terminal import PAUSED, Screen, cited, text
from fleetrules_shim.system import files

_NOT_WAITING = {"dispatch": "starts at the next wake:", "running": "is running:"}


def why_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--json", "issue", "--from", "--set", "--rules")
    label = "try it with this label"
    parser.add_argument("--label", action="append", default=[], metavar="NAME", help=label)
    parser.add_argument("--brief", action="store_true", help="print what its agent is given")


def why(options: Namespace) -> int:
    number = options.issue
    change = plan.what_if_from_flags(options)
    actual = plan.load_snapshot(options, number)
    seen = change(actual) if change else actual
    issue = next((issue for issue in seen.board.issues if issue.number == number), None)
    if issue is None or issue.state == "gone":
        raise Refusal(_why_no_issue(seen, number, was_read=issue is not None))
    for label in options.label:
        seen = seen.with_label(number, label)
    planned = seen.plan()
    difference = diff(actual.plan(), planned) if change else None
    verdict = planned.verdict(number)
    if verdict is None:
        raise Refusal(f"#{number} is the board issue, on which no agent works")
    preview = StartPreview(seen, planned)
    terms = preview.terms(number)
    quota = quota_rows(state_of(seen))
    brief = _brief(preview, number, options) if options.brief else None
    if options.json:
        extra: dict[str, object] = {"terms": terms, "quota": quota, "paused": planned.paused}
        if brief is not None:
            extra["brief"] = brief.decode(errors="replace")
        if difference is not None:
            extra["settings_changed"] = difference.settings_changed
            extra["outranked"] = difference.outranked
        print_json(verdict, meaning=RULE_MEANINGS[verdict.rule], **extra)
    elif brief is not None:
        sys.stdout.buffer.write(brief)
    else:
        if difference is not None:
            plan.show_settings(difference, f"With {plan.flags_given(options)}")
        _show_verdict(verdict, terms, quota, paused=planned.paused)
    return 0


def _brief(preview: StartPreview, issue: int, options: Namespace) -> bytes:
    """The brief that the issue's lane was given here, or else the one that it would get."""
    dispatch = preview.dispatch(issue)
    if dispatch.attempt.started_at and not (dispatch.attempt.site or options.source):
        # The template may have changed since this lane began.
        given = files.or_default(None, lambda: files.read_bytes(Path(dispatch.brief_path)))
        if given is not None:
            return given
    if problems := preview.brief_problems():
        raise Refusal(str(problems[0]))
    return dispatch.brief.encode(errors="replace")


def _why_no_issue(seen: Snapshot, number: int, *, was_read: bool) -> str:
    pulls = [pull for pull in seen.board.pull_requests if pull.name == f"#{number}"]
    issues = sorted(pulls_by_issue(pulls))
    issues += [a.issue for a in seen.lanes.attempts if number in (a.pull_request, a.turned_down)]
    if pulls or issues:
        return f"#{number} is a pull request" + (f"; try `why {issues[0]}`" if issues else "")
    return f"there is no issue #{number} in {'the repository' if was_read else 'that snapshot'}"


def _show_verdict(
    verdict: Verdict, terms: CitedTerms, quota: Sequence[QuotaRow], *, paused: bool
) -> None:
    screen, evidence = Screen(), verdict.evidence
    standing = _NOT_WAITING.get(verdict.reason, "waits:")
    if paused and verdict.reason == "dispatch":
        standing = "would start, but for FLEET_PAUSE:"
    elif verdict.reason == "closed":
        is_done = evidence.startswith(DONE)
        standing, evidence = DONE if is_done else "will not start:", evidence.removeprefix(DONE)
    colour = "yellow" if standing == "waits:" else "green"
    screen.line(text(f"#{verdict.issue}", "cyan"), text(standing, colour), text(evidence))
    if paused and verdict.reason != "dispatch":
        screen.line(text(PAUSED, "yellow"), indent=2)
    if verdict.repair and verdict.reason != "dispatch":
        screen.labelled("a repair is due:", text(repair.in_words(verdict.repair)), indent=2)
    if verdict.not_before:
        screen.labelled("not before:", text(format_time(verdict.not_before)), indent=2)
    if verdict.remedy:
        label = "next:" if verdict.reason == "delivered" else "to unblock:"
        screen.remedy(label, verdict.remedy, indent=2)
    screen.labelled("title:", text(verdict.title, limit=200), indent=2)
    if verdict.position:
        screen.labelled("place in the queue:", text(verdict.position), indent=2)
    if verdict.source:
        screen.labelled("setting:", cited(verdict.source), indent=2)
    if verdict.reason != "closed":
        screen.labelled(f"rule {verdict.rule}:", text(RULE_MEANINGS[verdict.rule], "dim"), indent=2)
        _show_terms(screen, terms)
        if quota:
            screen.section("Subscriptions:")
        for reading in quota:
            screen.line(text(str(reading)), indent=2)


def _show_terms(screen: Screen, terms: CitedTerms) -> None:
    screen.section("Its lane has:" if terms.running else "Its lane would get:")
    values = {
        "agent": plan.agent_in_words(terms.agent, terms.stands_in_for),
        "model": terms.model or "the agent's own choice",
        "budget": dollars(terms.budget),
        "timeout": timeout_in_words(terms.timeout),
    }
    for name, value in values.items():
        screen.labelled(f"{name:7}", text(value), indent=2)
        if name in terms.sources:
            screen.labelled("from", cited(terms.sources[name]), indent=10)
