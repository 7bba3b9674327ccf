"""`run`: wakes in the foreground.

Each wake is a `tick` in a process of its own. So it reads the settings anew, nothing that goes
wrong in it can end the loop, and no memory of it stays.
"""

import os
import subprocess
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from fleetrules import Lanes
from fleetrules.operator.rota import Outlook, Rota
from fleetrules.rules import precedence
from fleetrules.rules.settings import Settings
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.pool import local_lanes
from fleetrules_shim.checkout import config, keys
from fleetrules_shim.checkout.config_file import ConfigFile
from fleetrules_shim.checkout.finding import find_checkout
from fleetrules_shim.cli.common import listed_checkouts
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.cli.report import wakes_of
from fleetrules_shim.cli.run_view import Glance, View, open_view, say
from fleetrules_shim.cli.tick import EXIT_LINE, command_for
from fleetrules_shim.system import files, processes
from fleetrules_shim.system.clock import Clock

_LOOK_SECONDS = 2
_LAST_WAKE_SECONDS = 15  # that a wake gets to finish, so that it leaves no claim without its lane


def run_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--all")


def run(options: Namespace) -> int:
    clock, rota = Clock(), Rota()
    checkouts = {each.name: each for each in _checkouts(options, {})}
    with processes.stop_signals() as stops, open_view(names_checkouts=options.all) as view:
        while not stops:
            with suppress(Exception):  # a config.toml that is being edited; the wakes will say so
                checkouts = {each.name: each for each in _checkouts(options, checkouts)}
            now = clock.now()
            rota.see({name: each.look() for name, each in checkouts.items()}, now)
            due = rota.next(now)
            view.show(each.glance(rota.due_at(name, now)) for name, each in checkouts.items())
            if due is None:
                clock.sleep(_LOOK_SECONDS)
            else:
                rota.wakes(due, now)
                checkouts[due].wake(view, stops)
    say("fleetrules: stopped; running agents go on, and the next wake finds them")
    return 0


class _Checkout:
    def __init__(self, path: Path, environ: dict[str, str]) -> None:
        self.name, self.environ = str(path), environ
        self._path, self._lanes = path, Lanes()
        self._read_settings()

    def _read_settings(self) -> None:
        self._machine, self._rules, self._interval = None, None, Settings().interval
        self._has_queue = False
        with suppress(OSError):  # each wake says what is wrong
            self._machine = Machine(config.open_config(self._path, self.environ), writes=False)
            self._rules = self._machine.rulebook.read(offline=True)
            self._interval = precedence.resolve(self._rules).settings.interval
            last = wakes_of(self._machine).last
            self._has_queue = bool(last and last.queued)

    def look(self) -> Outlook:
        """What the rota needs, from this machine's files alone."""
        with suppress(OSError):
            self._lanes = local_lanes(self._machine.local) if self._machine else Lanes()
        return Outlook(self._lanes, self._interval, self._has_queue)

    def glance(self, due_at: datetime) -> Glance:
        return Glance(self._path, self._machine, self._rules, self._lanes, due_at)

    def wake(self, view: View, stops: list[float]) -> None:
        command = [*command_for(self._path), "--env-file", str(keys.keys_path())]
        if self._machine and not config.is_paused(self._path):
            command += ["--log", str(self._machine.local.state / "manager.log")]
        with view.output_of(self._path) as output:
            try:
                code = _wait(processes.start_apart(command, self.environ, output), stops)
            except OSError as error:
                say(f"fleetrules: no wake could start: {files.describe(error)}")
                code = 1
        view.exit_line(EXIT_LINE.format(code))
        self._read_settings()


def _checkouts(options: Namespace, known: dict[str, _Checkout]) -> Iterator[_Checkout]:
    if not options.all:
        yield from known.values() or [_Checkout(find_checkout(options.checkout), {**os.environ})]
        return
    file = ConfigFile()
    for path in listed_checkouts(file):
        environ = config.environment_among_all(path, os.environ, file)
        same = known.get(str(path))
        yield same if same and same.environ == environ else _Checkout(path, environ)


def _wait(wake: "subprocess.Popen[bytes]", stops: list[float]) -> int:
    while True:
        with suppress(subprocess.TimeoutExpired):
            return wake.wait(0.2)
        if len(stops) > 1 or (stops and time.monotonic() - stops[0] > _LAST_WAKE_SECONDS):
            wake.kill()  # the next wake finishes its job
