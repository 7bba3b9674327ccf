"""The verbs that only read. Each prints JSON, or hands its values to a view for people."""

from argparse import Namespace

from fleetrules import reports
from fleetrules.settings import precedence
from fleetrules.settings.table import TABLE, show
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.cli.opening import open_config, open_machine
from fleetrules_shim.cli.printing import print_json
from fleetrules_shim.cli.refusal import Refusal
from fleetrules_shim.cli.trying import load_snapshot, with_settings
from fleetrules_shim.cli.verbs import Verbs, add_from, add_issue, add_set, add_since, since


def register(verbs: Verbs) -> None:
    asking = verbs.add("why 7", why, "why one issue starts or waits", view=True)
    add_issue(asking)
    add_from(asking)
    add_set(asking)
    add_set(
        verbs.add("rules", rules, "each setting's value and source; exit 1 on a bad one", view=True)
    )
    verbs.add("lanes", lanes, "what runs on this machine", view=True)
    add_since(
        verbs.add("report --since 24h", report, "past attempts, and what they cost", view=True)
    )


def why(options: Namespace) -> int:
    seen, number = with_settings(load_snapshot(options, options.issue), options), options.issue
    issue = next((issue for issue in seen.board.issues if issue.number == number), None)
    if issue is None or issue.state == "gone":
        raise Refusal(
            f"there is no issue #{number} "
            + ("in that snapshot" if issue is None else "in the repository")
        )
    verdict = seen.plan().verdict(number)
    if verdict is None:
        raise Refusal(f"#{number} is the board issue, which is never dispatched")
    if options.json:
        print_json(verdict)
    else:
        from fleetrules_shim.cli.views import plans

        plans.show_verdict(verdict)
    return 0


def rules(options: Namespace) -> int:
    machine = Machine(open_config(options, options.set), writes=False)
    policy = precedence.resolve(machine.rulebook.read(offline=False))
    if options.json:
        rows = [
            {"name": n, "value": show(policy.value(n)), "source": policy.source(n)} for n in TABLE
        ]
        print_json(settings=rows, problems=policy.unknowns, warnings=policy.warnings)
    else:
        from fleetrules_shim.cli.views import tables

        tables.show_settings(policy)
    return 1 if policy.unknowns else 0


def lanes(options: Namespace) -> int:
    machine = open_machine(options)
    seen = machine.lanes()
    rows = reports.current(seen)
    if options.json:
        print_json(lanes=rows, problems=seen.unknowns)
    else:
        from fleetrules_shim.cli.views import tables

        tables.show_lanes(rows, machine.clock.now(), seen.unknowns)
    return 1 if seen.unknowns else 0


def report(options: Namespace) -> int:
    machine = open_machine(options)
    start = since(options.since, machine.clock.now()) if options.since else None
    seen = machine.lanes()
    past, unreadable = machine.store.past_attempts()
    found, problems = reports.report(seen, past, start), (*seen.unknowns, *unreadable)
    if options.json:
        print_json(found, problems=problems)
    else:
        from fleetrules_shim.cli.views import tables

        tables.show_report(found, problems)
    return 1 if problems else 0
