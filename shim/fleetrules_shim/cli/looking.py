"""The verbs that only read. Each prints JSON, or hands its values to a view for people."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fleetrules.formats.log_lines import MEANINGS
from fleetrules.operator.report import build_report, current_lanes, with_needs
from fleetrules.operator.terms import Prospects
from fleetrules.rules import precedence
from fleetrules.rules.settings import TABLE, show
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.notifier import repository_address
from fleetrules_shim.adapters.system import files
from fleetrules_shim.cli.opening import open_config, open_machine
from fleetrules_shim.cli.printing import print_json
from fleetrules_shim.cli.refusal import Refusal
from fleetrules_shim.cli.trying import load_snapshot, with_settings
from fleetrules_shim.cli.verbs import (
    add_checkout_and_json,
    add_from,
    add_issue,
    add_set,
    add_since,
    since,
)


def why_arguments(parser: ArgumentParser) -> None:
    add_checkout_and_json(parser)
    add_issue(parser)
    add_from(parser)
    add_set(parser)
    parser.add_argument("--brief", action="store_true", help="print what its agent is given")
    parser.set_defaults(rules_file=None)


def rules_arguments(parser: ArgumentParser) -> None:
    add_checkout_and_json(parser)
    add_set(parser)


def lanes_arguments(parser: ArgumentParser) -> None:
    add_checkout_and_json(parser)


def report_arguments(parser: ArgumentParser) -> None:
    add_checkout_and_json(parser)
    add_since(parser)


def why(options: Namespace) -> int:
    seen, number = with_settings(load_snapshot(options, options.issue), options), options.issue
    issue = next((issue for issue in seen.board.issues if issue.number == number), None)
    if issue is None or issue.state == "gone":
        raise Refusal(
            f"there is no issue #{number} "
            + ("in that snapshot" if issue is None else "in the repository")
        )
    plan = seen.plan()
    verdict = plan.verdict(number)
    if verdict is None:
        raise Refusal(f"#{number} is the board issue, which is never dispatched")
    prospects = Prospects(seen, plan)
    terms = prospects.terms(number)
    brief = _brief(prospects, number, options) if options.brief else None
    if options.json:
        extra = {} if brief is None else {"brief": brief.decode(errors="replace")}
        print_json(verdict, meaning=MEANINGS[verdict.rule], terms=terms, **extra)
    elif brief is not None:
        sys.stdout.buffer.write(brief)
    else:
        from fleetrules_shim.cli.views import verdicts

        verdicts.show_verdict(verdict, terms)
    return 0


def _brief(prospects: Prospects, issue: int, options: Namespace) -> bytes:
    dispatch = prospects.dispatch(issue)
    if dispatch.attempt.started_at and not (dispatch.attempt.site or options.source):
        # The template may have changed since this lane began.
        given = files.or_default(None, lambda: files.read_bytes(Path(dispatch.brief_path)))
        if given is not None:
            return given
    if problems := prospects.brief_problems():
        raise Refusal(str(problems[0]))
    return dispatch.brief.encode(errors="replace")


def rules(options: Namespace) -> int:
    machine = Machine(open_config(options, options.set), writes=False)
    policy = precedence.resolve(machine.rulebook.read(offline=False))
    if options.json:
        rows = [
            {"name": n, "value": show(policy.value(n)), "source": policy.source(n)} for n in TABLE
        ]
        by_label = [
            {"name": s.name, "label": s.label, "value": show(s.value), "source": s.place}
            for s in policy.by_label
        ]
        print_json(
            settings=rows, by_label=by_label, problems=policy.unknowns, warnings=policy.warnings
        )
    else:
        from fleetrules_shim.cli.views import tables

        tables.show_settings(policy)
    return 1 if policy.unknowns else 0


def lanes(options: Namespace) -> int:
    machine = open_machine(options)
    seen = machine.lanes()
    rows = current_lanes(seen)
    if options.json:
        print_json(lanes=rows, problems=seen.unknowns)
    else:
        from fleetrules_shim.cli.views import tables

        tables.show_lanes(rows, machine.clock.now(), seen.unknowns)
    return 1 if seen.unknowns else 0


def report(options: Namespace) -> int:
    machine = open_machine(options)
    now, address = machine.clock.now(), repository_address(machine.local)
    start = since(options.since, now) if options.since else None
    seen = machine.lanes()
    past, unreadable = machine.store.past_attempts()
    found, problems = build_report(seen, past, start, address), (*seen.unknowns, *unreadable)
    found = with_needs(found, machine.rulebook.read(offline=True), seen, now, address)
    if options.json:
        print_json(found, problems=problems)
    else:
        from fleetrules_shim.cli.views.report import show_report

        show_report(found, problems, now)
    return 1 if problems else 0
