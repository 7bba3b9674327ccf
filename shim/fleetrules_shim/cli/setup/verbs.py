"""The verbs that set a machine up."""

import sys
from argparse import Namespace
from pathlib import Path

from fleetrules.model.rules import Assignment
from fleetrules.settings import precedence
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.cli.opening import open_config
from fleetrules_shim.cli.printing import print_json
from fleetrules_shim.cli.refusal import Refusal
from fleetrules_shim.cli.setup import schedule as scheduling


def install(options: Namespace) -> int:
    from fleetrules_shim.cli.setup import install as installing

    flags = {"repo": "repo", "board-issue": "board", "machine": "machine"}
    given = [
        Assignment(name, getattr(options, flag), place=f"--{flag}")
        for name, flag in flags.items()
        if getattr(options, flag) is not None
    ]
    open_config(options, given)  # refuses a bad value before anything is written
    if given:
        saved = installing.save_settings(open_config(options), {a.name: a.value for a in given})
        print(f"saved the settings of this checkout in {saved}")
    local = open_config(options)
    for line in installing.install(local):
        print(line)
    settings = local.settings
    print(f"{settings.identity} manages {settings.repo}, reporting on #{settings.board_issue}")
    print(f"its state is in {local.state}")
    print("next: fleetrules doctor, then fleetrules plan. A real wake spends money.")
    return 0


def schedule(options: Namespace) -> int:
    kind = options.kind or {"darwin": "launchd", "linux": "systemd"}.get(sys.platform, "cron")
    if sys.platform == "win32" and not options.kind:
        raise Refusal("on Windows, Task Scheduler runs the wake: see docs/operating.md")
    machine = Machine(open_config(options), writes=False)
    interval = precedence.resolve(machine.rulebook.read(offline=False)).settings.interval
    try:
        entries = scheduling.entries(kind, machine.local, interval)
    except ValueError as error:
        raise Refusal(str(error)) from error
    if options.json:
        print_json(files=[entry._asdict() for entry in entries])
    for entry in [] if options.json else entries:
        if options.out and kind != "cron":
            options.out.mkdir(parents=True, exist_ok=True)
            (target := options.out / Path(entry.name).name).write_bytes(entry.text.encode())
            print(f"wrote {target}")
        else:
            print(f"# {entry.name}\n{entry.text}" if len(entries) > 1 else entry.text.rstrip())
    return 0
