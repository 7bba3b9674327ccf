"""`rules`: each setting's value, and where it was set."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Mapping

from fleetrules.model.rules import Assignment
from fleetrules.model.trouble import Unknown
from fleetrules.rules import precedence
from fleetrules.rules.precedence import Policy
from fleetrules.rules.settings import TABLE, show
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.cli.common import open_config, print_json
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.cli.terminal import Screen, text


def rules_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--json", "--set")


def rules(options: Namespace) -> int:
    machine = Machine(open_config(options, options.set), writes=False)
    policy = precedence.resolve(read := machine.rulebook.read(offline=False))
    pool = machine.local.file.pool or ()
    policy.unknowns += precedence.pool_settings(pool)[1]
    if read.read_from:
        why = f"is read from {read.read_from}, not from the branch that is checked out"
        policy.warnings.append(Unknown(read.path, why))
    values = {n: show(None if n in machine.local.unset else policy.value(n)) for n in TABLE}
    if options.json:
        rows = [{"name": n, "value": values[n], "source": policy.source(n)} for n in TABLE]
        by_label = [
            {"name": s.name, "label": s.label, "value": show(s.value), "source": s.place}
            for s in policy.by_label
        ]
        of_pool = [{"name": each.name, "value": each.value, "source": each.place} for each in pool]
        faults = {"problems": policy.unknowns, "warnings": policy.warnings}
        print_json(settings=rows, by_label=by_label, pool=of_pool, **faults)
    else:
        _show_settings(policy, values, pool)
    return 1 if policy.unknowns else 0


def _show_settings(policy: Policy, values: Mapping[str, str], pool: Iterable[Assignment]) -> None:
    screen = Screen()

    def show_given(name: str, value: str, place: str) -> None:
        screen.heading(f"{name} = {value}")
        screen.command("from", place, indent=4)
        for loser in (a for a in policy.overridden if a.name == name):
            screen.command(f"overrides {text(loser.value, limit=40)} from", loser.place, indent=4)

    for name in TABLE:
        if name in policy.sources:
            show_given(name, values[name], policy.source(name))
        else:
            screen.line(text(f"{name} = {values[name]}"), text("(default)", "dim"))
    for labelled in policy.by_label:
        show_given(labelled.assignment.name, show(labelled.value), labelled.assignment.place)
    for each in pool:
        show_given(f"[pool] {each.name}", each.value, each.place)
    screen.problems(policy.unknowns)
    screen.problems(policy.warnings, "warning:", "yellow")
