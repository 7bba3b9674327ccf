"""The verbs that only read. Each prints JSON, or hands its values to a view for people."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from fleetrules import Snapshot, diff, from_json, reports
from fleetrules.formats import codec
from fleetrules.formats.text import parse_time
from fleetrules.settings import precedence
from fleetrules.settings.table import TABLE, show
from fleetrules.wake import Recording
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.state import recordings
from fleetrules_shim.adapters.system import files
from fleetrules_shim.adapters.system.secrets import scrubber
from fleetrules_shim.cli.opening import open_config, open_machine
from fleetrules_shim.cli.printing import print_json
from fleetrules_shim.cli.refusal import Refusal, required
from fleetrules_shim.preview import snapshot_of


def plan(options: Namespace) -> int:
    actual = _snapshot(options)
    planned = _with_settings(actual, options).plan()
    difference = diff(actual.plan(), planned) if options.set else None
    if options.json:
        print_json(planned, **({"difference": difference} if options.set else {}))
    else:
        from fleetrules_shim.cli.views import plans

        plans.show_plan(planned)
        if difference is not None:
            plans.show_difference(difference, "With --set")
    return 1 if planned.failures else 0


def why(options: Namespace) -> int:
    seen, number = _with_settings(_snapshot(options, options.issue), options), options.issue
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


def snapshot(options: Namespace) -> int:
    text = scrubber(os.environ)(codec.to_json(_snapshot(options)))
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
    path = Path(options.wake)
    if options.wake == "last" or not os.path.isfile(path):
        path = required(recordings.find(open_config(options).state, options.wake))
    recording = required(from_json(Recording, required(recordings.read_document(path)), str(path)))
    planned = recording.plan()
    difference = diff(recording.planned, planned)
    if options.json:
        extra = {"same": not difference, "difference": difference, "outcomes": recording.outcomes}
        print_json(planned, recording=str(path), **extra)
    else:
        from fleetrules_shim.cli.views import plans

        plans.show_replay(path, recording, planned, difference)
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
    since = _since(options.since, machine.clock.now()) if options.since else None
    seen = machine.lanes()
    past, unreadable = machine.store.past_attempts()
    found, problems = reports.report(seen, past, since), (*seen.unknowns, *unreadable)
    if options.json:
        print_json(found, problems=problems)
    else:
        from fleetrules_shim.cli.views import tables

        tables.show_report(found, problems)
    return 1 if problems else 0


def doctor(options: Namespace) -> int:
    from fleetrules_shim.cli.setup.doctor import examine

    with _progress():
        findings = examine(Machine(open_config(options), writes=False))
    if options.json:
        print_json(findings=[finding._asdict() for finding in findings])
    else:
        from fleetrules_shim.cli.views import tables

        tables.show_findings(findings)
    return 1 if any(finding.level == "fail" for finding in findings) else 0


def _snapshot(options: Namespace, *issues: int) -> Snapshot:
    if options.source:
        text = required(recordings.read_document(options.source))
        return required(from_json(Snapshot, text, str(options.source)))
    with _progress():
        return required(snapshot_of(open_machine(options), issues))


def _with_settings(seen: Snapshot, options: Namespace) -> Snapshot:
    for assignment in options.set:
        required(precedence.parse(assignment))
        seen = seen.with_setting(assignment.name, assignment.value)
    return seen


def _since(text: str, now: datetime) -> datetime:
    if age := re.fullmatch(r"([0-9]{1,4})([mhdw])", text):
        minutes = {"m": 1, "h": 60, "d": 1440, "w": 10080}[age[2]]
        return now - timedelta(minutes=int(age[1]) * minutes)
    time = parse_time(text) or parse_time(f"{text}Z") or parse_time(f"{text}T00:00Z")
    if time is None:
        raise Refusal(f"--since {text}: not a date (2026-09-05), a UTC time or an age (12h, 7d)")
    return time


@contextmanager
def _progress() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from fleetrules_shim.cli.views import screen

    with screen.console(sys.stderr).status("Reading the board…"):
        yield
