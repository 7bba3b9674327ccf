"""The verbs that set a machine up."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fleetrules.model.rules import Assignment
from fleetrules.rules import precedence
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.cli.opening import open_config
from fleetrules_shim.cli.printing import print_json, progress
from fleetrules_shim.cli.refusal import Refusal, required
from fleetrules_shim.cli.setup import env_file
from fleetrules_shim.cli.setup import schedule as scheduling
from fleetrules_shim.cli.verbs import add_checkout_and_json


def install_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkout", type=Path, metavar="CHECKOUT")
    parser.add_argument("--repo", metavar="OWNER/NAME", help="the repository")
    parser.add_argument("--board", metavar="N", help="the issue for status and alarms")
    parser.add_argument("--machine", metavar="NAME", help="this machine's name in the fleet")
    parser.add_argument("--agent", metavar="NAME", help="run this agent's preset, without edda")


def uninstall_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkout", type=Path, nargs="?", default=Path(), metavar="CHECKOUT")


def doctor_arguments(parser: ArgumentParser) -> None:
    add_checkout_and_json(parser)


def schedule_arguments(parser: ArgumentParser) -> None:
    add_checkout_and_json(parser)
    parser.add_argument(
        "kind", nargs="?", choices=scheduling.KINDS, help="default: this system's own"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the files there instead")


def demo(_: Namespace) -> int:
    from fleetrules_shim.cli.demo.story import run_demo

    return run_demo()


def install(options: Namespace) -> int:
    from fleetrules_shim.cli.setup import install as installing

    flags = {"repo": "repo", "board-issue": "board", "machine": "machine"}
    given = [
        Assignment(name, getattr(options, flag), place=f"--{flag}")
        for name, flag in flags.items()
        if getattr(options, flag) is not None
    ]
    if options.agent is not None:
        given += _preset(options.agent)
    open_config(options, given)  # refuses a bad value before anything is written
    if given:
        saved = installing.save_settings(open_config(options), {a.name: a.value for a in given})
        print(f"saved the settings of this checkout in {saved}")
    local = open_config(options)
    for line in installing.install(local):
        print(line)
    config.remember_folders(local, wake=False)
    settings = local.settings
    print(f"{settings.identity} manages {settings.repo}, reporting on #{settings.board_issue}")
    if options.agent and settings.dispatch_command:
        print(f"dispatch-command is set, and runs in place of {options.agent} until you remove it")
    print(f"its state is in {local.state}")
    print("next: fleetrules doctor, then fleetrules plan. A real wake spends money.")
    return 0


def _preset(agent: str) -> list[Assignment]:
    from fleetrules.agents.presets import PRESETS

    if agent not in PRESETS:
        raise Refusal(f"--agent {agent}: there is no such preset; choose {', '.join(PRESETS)}")
    chosen = {"runner": "direct", "agent": agent}
    return [Assignment(name, value, place="--agent") for name, value in chosen.items()]


def uninstall(options: Namespace) -> int:
    from fleetrules_shim.cli.setup import install as installing

    print(installing.uninstall(config.find_checkout(options.checkout)))
    return 0


def doctor(options: Namespace) -> int:
    from fleetrules_shim.cli.setup.doctor import examine

    with progress():
        findings = examine(Machine(open_config(options), writes=False))
    if options.json:
        print_json(findings=[finding._asdict() for finding in findings])
    else:
        from fleetrules_shim.cli.views import tables

        tables.show_findings(findings)
    return 1 if any(finding.level == "fail" for finding in findings) else 0


def schedule(options: Namespace) -> int:
    from fleetrules_shim.cli.setup import carrying

    kind = options.kind or {"darwin": "launchd", "linux": "systemd"}.get(sys.platform, "cron")
    if sys.platform == "win32" and not options.kind:
        raise Refusal("on Windows, Task Scheduler runs the wake: see docs/operating.md")
    machine = Machine(open_config(options), writes=False)
    policy = precedence.resolve(machine.rulebook.read(offline=False))
    if kind == "kubernetes":
        from fleetrules_shim.cli.setup import in_cluster

        return in_cluster.schedule(options, machine, policy.settings.interval)
    needs, keys = carrying.needs(machine.local.environ, policy), env_file.keys_path()
    kept = required(env_file.read(keys))
    try:
        entries, variables = scheduling.make(
            kind, machine.local, needs.carried, policy.settings.interval
        )
    except ValueError as error:
        raise Refusal(str(error)) from error
    notes = [f"a wake reads its keys from {keys}: NAME=value lines, for you alone (chmod 600)"]
    if missing := [name for name in needs.withheld if name not in kept]:
        notes.append(f"set in this shell, and not yet in that file: {', '.join(missing)}")
    if variables:
        env_file.write(Path(variables.name), variables.text)
        notes.append(f"wrote {variables.name}, since a cron line has no room for the variables")
    if options.json:
        files = [entry._asdict() for entry in entries]
        print_json(files=files, keys_file=str(keys), missing_keys=missing)
    else:
        print(*notes, sep="\n", file=sys.stderr)  # stdout is for the scheduler
    for entry in [] if options.json else entries:
        if options.out and kind != "cron":
            options.out.mkdir(parents=True, exist_ok=True)
            (target := options.out / Path(entry.name).name).write_bytes(entry.text.encode())
            print(f"wrote {target}")
        else:
            print(f"# {entry.name}\n{entry.text}" if len(entries) > 1 else entry.text.rstrip())
    return 0
