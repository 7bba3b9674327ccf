"""`sandbox`: run a command as a sandboxed lane would, to log an agent in or to try the tests."""

import os
import subprocess
from argparse import REMAINDER, ArgumentParser, Namespace
from contextlib import closing
from dataclasses import replace

from fleetrules.model.actions import lane_spec
from fleetrules.operator import tryout
from fleetrules_shim.adapters import confinement
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.checkout import keys
from fleetrules_shim.cli.common import Refusal, open_machine
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.lane.confined import Confined
from fleetrules_shim.system import programs


def sandbox_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout")
    parser.add_argument("command", nargs=REMAINDER, metavar="-- COMMAND")
    parser.set_defaults(usage_error=parser.error)


def sandbox(options: Namespace) -> int:
    words = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not words:
        options.usage_error("give a command, as in: fleetrules sandbox -- npm test")
    keys.load(os.environ)  # without them, the command would get the manager's token
    machine = open_machine(options)
    if problem := confinement.why_unavailable(machine.local, machine.git, "sandbox"):
        raise Refusal(str(problem))
    return run_inside(machine, words)


def run_inside(machine: Machine, words: list[str], *, quiet: bool = False) -> int:
    """The command runs in a scratch clone of HEAD. Only what it writes to its home is kept."""
    local, git = machine.local, machine.git
    settings = replace(machine.policy().settings, confinement="sandbox", setup_command=())
    folder = local.lane_root / f"sandbox-{os.getpid()}"
    if "/" in words[0]:  # `./gradlew` is the clone's
        words[0] = str(folder / words[0])
    lane = tryout.scratch_lane(settings, words, str(local.checkout), str(folder))
    spec = lane_spec(lane, str(local.checkout), settings.gh_timeout)
    places = replace(confinement.places_of(local), agent=lane.attempt.agent)
    with (
        confinement.scratch_folder(local, git, folder, sandboxed=True),
        closing(Confined(spec, local.environ, git, places)) as confined,
    ):
        command = confined.command(words, str(folder), ends_with_us=True)
        environ = confined.environ | {"PWD": str(folder)}
        if quiet:
            return programs.run(command, environ, 4 * local.settings.gh_timeout).code
        return subprocess.run(command, env=environ).returncode
