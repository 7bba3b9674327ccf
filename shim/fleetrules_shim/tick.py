"""A wake of a real checkout, with what surrounds it: the pause, the lock and the bookkeeping."""

import threading
import traceback
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from returns.pipeline import is_successful

from fleetrules import PostStatus, Unknown
from fleetrules.formats import codec, log_lines, script_state
from fleetrules.model.trouble import Failed
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.state import history, recordings
from fleetrules_shim.adapters.system import files
from fleetrules_shim.adapters.system.log import Log
from fleetrules_shim.adapters.system.secrets import scrubber
from fleetrules_shim.wake import cycle


def tick(
    checkout: Path, environ: Mapping[str, str], log: Log, *, dry_run: bool, post_status: bool
) -> int:
    """The exit code: 0 for a clean wake, 1 after any failure."""
    if config.is_paused(checkout):
        log.out(f"manager-tick: FLEET_PAUSE present at {checkout} — idling (no reads, no writes)")
        return 0
    try:
        local = config.open_config(checkout, environ)
        if not is_successful(local):
            if not dry_run and (state := config.state_folder_anyway(checkout, environ)):
                with suppress(OSError):
                    state.mkdir(parents=True, exist_ok=True)
                log.failure_log = state / "tick.log"
            log.failed(log_lines.unknown(local.failure()))
            return 1
        machine = Machine(local.unwrap(), writes=not dry_run)
        if wrong := machine.wrong_repository():
            log.failure_log = None if dry_run else machine.local.state / "tick.log"
            log.failed(log_lines.unknown(wrong))
        elif dry_run:
            cycle.dry_run(machine.ports(), log)
        else:
            wake_alone(machine, log, post_status=post_status)
    except OSError as error:
        log.failed(Failed("could not use a file", files.describe(error)))
    except Exception as error:  # nobody is watching, so even a bug must leave its one line
        log.failed(Failed("internal error", describe_bug(error)))
    return 1 if log.failures else 0


def describe_bug(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} at {Path(place.filename).name}:{place.lineno}"


def wake_alone(machine: Machine, log: Log, *, post_status: bool = True) -> None:
    store = machine.store
    log.failure_log = store.folder / "tick.log"
    with ExitStack() as stack:
        try:
            if not stack.enter_context(machine.locked()):
                log.note("another wake is running on this machine — this one ends here")
                return
            store.create(machine.clock.now().date())
        except OSError as error:  # the duties that need no state go on, and the board is told
            store.unwritable = Unknown(
                str(store.folder), f"cannot be written ({files.describe(error)})"
            )
        # A moment from now the wake will be waiting for GitHub, which leaves time for this.
        loading = threading.Timer(0.1, codec.prepare, [recordings.Recording])
        loading.start()
        wake = cycle.wake(machine.ports(), log, post_status=post_status)
        loading.join()
        if store.unwritable is None and not machine.site.is_paused():
            _keep_books(machine, wake, log)


def _keep_books(machine: Machine, wake: cycle.Wake, log: Log) -> None:
    store, snapshot = machine.store, wake.snapshot
    actions = (*wake.plan.actions, *wake.follow_up)
    rulings = script_state.collision_rows(zip(actions, wake.outcomes, strict=True))
    if torn := store.tables.collisions.read()[1]:
        log.note(f"warning: {torn}")  # only classic mode depends on it
    store.tables.collisions.include(rulings)
    idle = all(isinstance(action, PostStatus) for action in actions)
    store.mirror((snapshot.lanes if idle else store.load()).attempts)
    files.write_atomically(store.status_file, f"{wake.status_line}\n".encode(), durable=False)
    if snapshot.board.error is None:  # so that a mistyped repository does not stick
        store.remember_repository(machine.local.settings.repo)
    recording = recordings.Recording(
        **vars(snapshot),
        planned=wake.plan,
        follow_up=wake.follow_up,
        outcomes=wake.outcomes,
        status_line=wake.status_line,
    )
    try:
        recordings.save(store.folder, recording, scrubber(machine.local.environ))
        history.prune(store, machine.clock.now())
    except OSError as error:
        log.note(f"warning: could not record or rotate — {files.describe(error)}")
