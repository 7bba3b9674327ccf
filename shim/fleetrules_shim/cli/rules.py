"""`rules`: each setting's value, and where it was set."""

from argparse import ArgumentParser, Namespace

from fleetrules.rules import precedence
from fleetrules.rules.precedence import Policy
from fleetrules.rules.settings import TABLE, show
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.cli.common import add_checkout_and_json, add_set, open_config, print_json
from fleetrules_shim.cli.terminal import Screen, text


def rules_arguments(parser: ArgumentParser) -> None:
    add_checkout_and_json(parser)
    add_set(parser)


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
        show_settings(policy)
    return 1 if policy.unknowns else 0


def show_settings(policy: Policy) -> None:
    screen = Screen()
    for name in TABLE:
        given = name in policy.sources
        setting = text(f"{name} = {show(policy.value(name))}", "bold" if given else "")
        screen.line(setting, *([] if given else [text("(default)", "dim")]))
        if given:
            screen.command("from", policy.source(name), indent=4)
        for loser in (a for a in policy.overridden if a.name == name):
            screen.command(f"overrides {text(loser.value, limit=40)} from", loser.place, indent=4)
    for labelled in policy.by_label:
        written = labelled.assignment
        screen.line(text(f"{written.name} = {show(labelled.value)}", "bold"))
        screen.command("from", written.place, indent=4)
        for loser in (a for a in policy.overridden if a.name == written.name):
            screen.command(f"overrides {text(loser.value, limit=40)} from", loser.place, indent=4)
    screen.problems(policy.unknowns)
    screen.problems(policy.warnings, "warning:", "yellow")
