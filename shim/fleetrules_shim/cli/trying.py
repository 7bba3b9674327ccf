"""The verbs that try rules out, on today's board or a saved one. None changes the fleet."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fleetrules import Snapshot, from_json
from fleetrules.formats import codec
from fleetrules.formats.text import scrubber
from fleetrules_shim.adapters.state import recordings
from fleetrules_shim.adapters.system import files
from fleetrules_shim.cli import what_if
from fleetrules_shim.cli.opening import open_machine
from fleetrules_shim.cli.printing import print_json, progress
from fleetrules_shim.cli.refusal import Refusal, required
from fleetrules_shim.cli.verbs import (
    add_checkout_and_json,
    add_from,
    add_rules,
    add_set,
    add_since,
)
from fleetrules_shim.preview import snapshot_of


def plan_arguments(parser: ArgumentParser) -> None:
    add_checkout_and_json(parser)
    add_from(parser)
    add_set(parser)
    add_rules(parser)


def snapshot_arguments(parser: ArgumentParser) -> None:
    add_checkout_and_json(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")
    parser.set_defaults(source=None)


def replay_arguments(parser: ArgumentParser) -> None:
    add_checkout_and_json(parser)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument(
        "wake", nargs="?", metavar="WAKE", help="last, a UTC time, or a recording's file"
    )
    add_since(which)
    add_set(parser)
    add_rules(parser)


def plan(options: Namespace) -> int:
    from fleetrules import diff

    change = what_if.from_flags(options)  # a bad flag is refused before the board is read
    actual = load_snapshot(options)
    tried = change(actual) if change else actual
    planned = tried.plan()
    difference = diff(actual.plan(), planned) if change else None
    if options.json:
        print_json(planned, **({"difference": difference} if change else {}))
    else:
        from fleetrules.operator.terms import Prospects
        from fleetrules_shim.cli.views import differences, plans

        plans.show_plan(planned, Prospects(tried, planned).terms)
        if difference is not None:
            differences.show_difference(difference, f"With {what_if.flags_given(options)}")
    return 1 if planned.failures else 0


def snapshot(options: Namespace) -> int:
    text = scrubber(os.environ)(codec.to_json(load_snapshot(options)))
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


def replay(options: Namespace) -> int:
    from fleetrules_shim.cli import replaying  # it loads rich, which a wake has no use for

    return replaying.one(options) if options.since is None else replaying.many(options)


def load_snapshot(options: Namespace, *issues: int) -> Snapshot:
    if options.source:
        text = recordings.read_document(options.source)
        return required(from_json(Snapshot, text, str(options.source)))
    with progress():
        return required(snapshot_of(open_machine(options), issues))


def with_settings(seen: Snapshot, options: Namespace) -> Snapshot:
    change = what_if.from_flags(options)
    return change(seen) if change else seen
