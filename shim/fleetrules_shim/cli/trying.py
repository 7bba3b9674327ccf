"""The verbs that try rules out, on today's board or a saved one. None changes the fleet."""

import os
from argparse import Namespace
from pathlib import Path

from fleetrules import Snapshot, diff, from_json
from fleetrules.formats import codec
from fleetrules.settings import precedence
from fleetrules.wake import Recording
from fleetrules_shim.adapters.state import recordings
from fleetrules_shim.adapters.system import files
from fleetrules_shim.adapters.system.secrets import scrubber
from fleetrules_shim.cli.opening import open_config, open_machine
from fleetrules_shim.cli.printing import print_json, progress
from fleetrules_shim.cli.refusal import Refusal, required
from fleetrules_shim.cli.verbs import Verbs, add_from, add_set
from fleetrules_shim.preview import snapshot_of


def register(verbs: Verbs) -> None:
    planning = verbs.add(
        "plan --set max-lanes=8", plan, "what a wake would do now, and why not the rest", view=True
    )
    add_from(planning)
    add_set(planning)
    saving = verbs.add(
        "snapshot --out wake.json", snapshot, "save the four inputs of a plan", view=True
    )
    saving.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")
    again = verbs.add("replay last", replay, "plan a recorded wake again, offline", view=True)
    again.add_argument("wake", metavar="WAKE", help="last, a UTC time, or a recording's file")


def plan(options: Namespace) -> int:
    actual = load_snapshot(options)
    planned = with_settings(actual, options).plan()
    difference = diff(actual.plan(), planned) if options.set else None
    if options.json:
        print_json(planned, **({"difference": difference} if options.set else {}))
    else:
        from fleetrules_shim.cli.views import differences, plans

        plans.show_plan(planned)
        if difference is not None:
            differences.show_difference(difference, "With --set")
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
        from fleetrules_shim.cli.views import differences

        differences.show_replay(path, recording, planned, difference)
    return 0


def load_snapshot(options: Namespace, *issues: int) -> Snapshot:
    if options.source:
        text = required(recordings.read_document(options.source))
        return required(from_json(Snapshot, text, str(options.source)))
    with progress():
        return required(snapshot_of(open_machine(options), issues))


def with_settings(seen: Snapshot, options: Namespace) -> Snapshot:
    for assignment in options.set:
        required(precedence.parse(assignment))
        seen = seen.with_setting(assignment.name, assignment.value)
    return seen
