"""One wake of a real checkout: check the pause, read the settings, take the lock, and run."""

import os
import traceback
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from returns.pipeline import is_successful

from fleetrules.formats import log_lines
from fleetrules.formats.text import scrubber
from fleetrules.model.trouble import Failed, Unknown
from fleetrules_shim.adapters.github import CACHE_FILE
from fleetrules_shim.adapters.github.gh import Gh
from fleetrules_shim.checkout import config, keys
from fleetrules_shim.system import files
from fleetrules_shim.system.clock import Clock
from fleetrules_shim.system.log import Log

if TYPE_CHECKING:
    from fleetrules import Snapshot
    from fleetrules_shim.adapters.machine import Machine


def tick(
    checkout: Path,
    environ: MutableMapping[str, str],
    log: Log,
    *,
    dry_run: bool,
    post_status: bool,
    env_files: Sequence[Path] = (),
) -> int:
    """Run one wake, and return the exit code: 0 if it was clean, 1 after any failure.

    `environ` gains the variables of `env_files`, or else those of `keys.env`.
    """
    if config.is_paused(checkout):
        log.out(f"manager-tick: FLEET_PAUSE present at {checkout} — idling (no reads, no writes)")
        return 0
    state = None
    try:
        try:
            keys.load(environ, env_files)
            log.scrub = scrubber(environ)
            local = config.open_config(checkout, environ)
        except files.UnknownError as error:
            fail_early(checkout, environ, log, log_lines.unknown(error.unknown), dry_run=dry_run)
            return 1
        with _machine_for(local, writes=not dry_run) as machine:
            if refusal := machine.refusal():
                log.failure_log = None if dry_run else machine.local.state / "tick.log"
                log.failed(log_lines.unknown(refusal))
            elif dry_run:
                machine.run_dry(log)
            else:
                state = machine.local.state
                wake_under_lock(machine, log, post_status=post_status)
                return 1 if log.failures else 0
    except OSError as error:
        log.failed(log_lines.file_unusable(files.describe(error)))
    except Exception as error:  # nobody is watching, so even a bug must leave its one line
        log.failed(Failed("internal error", describe_bug(error)))
    if not dry_run:
        conclude(checkout, environ, log, state, None)
    return 1 if log.failures else 0


@contextmanager
def _machine_for(local: config.LocalConfig, *, writes: bool) -> Iterator["Machine"]:
    """Load the adapters while gh starts."""
    gh = Gh(local.environ, local.settings.gh_timeout, Clock())
    # Only a gh that has read this board before: a test stub acts without waiting for its input.
    is_real = os.path.exists(local.state / CACHE_FILE)
    with gh.head_start(local.settings.repo) if is_real else nullcontext():
        from fleetrules_shim.adapters.machine import Machine

        yield Machine.for_a_wake(local, gh, writes=writes)


def fail_early(
    checkout: Path, environ: Mapping[str, str], log: Log, failure: Failed, *, dry_run: bool
) -> None:
    """Fail a wake whose settings may not be usable."""
    state = None if dry_run else config.state_folder_for_log(checkout, environ)
    if state:
        with suppress(OSError):
            files.make_private(state)
        log.failure_log = state / "tick.log"
    log.failed(failure)
    if not dry_run:
        conclude(checkout, environ, log, state, None)


def conclude(
    checkout: Path,
    environ: Mapping[str, str],
    log: Log,
    state: Path | None,
    seen: "Snapshot | None",
) -> None:
    """Store the wake's result for `report`, and tell of each need that is new with it."""
    from fleetrules.wake import result  # it brings the planner, which a wake loads late
    from fleetrules_shim.adapters import notifier
    from fleetrules_shim.adapters.state.last_wake import LastWakeFile

    if config.is_paused(checkout):
        return
    file, now = LastWakeFile(checkout, state), Clock().now()
    last, news = result.conclude(file.read(), log.failures, seen, now)
    try:
        file.write(last, scrubber(environ))
    except OSError as error:
        lost = log_lines.state_unwritten(files.describe(error))
        news = [] if file.unrecorded_at() else result.unrecorded(last, lost)
        file.note_unrecorded(now)
    for need in news:
        told = notifier.tell_of_a_failing_wake(checkout, environ, need.message)
        if not is_successful(told):
            log.note(log_lines.notify_failed(told.failure()))


def describe_bug(error: Exception) -> str:
    """An unexpected exception and the line that raised it, as one line."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} at {Path(place.filename).name}:{place.lineno}"


def wake_under_lock(machine: "Machine", log: Log, *, post_status: bool = True) -> None:
    """Run a wake under the machine's lock, or say that another one is running."""
    store = machine.store
    log.failure_log = store.folder / "tick.log"
    with ExitStack() as stack:
        try:
            if not stack.enter_context(machine.locked()):
                log.note("another wake is running on this machine — this one ends here")
                return
            store.create(machine.clock.now().date())
        except OSError as error:  # the duties that need no state go on, and the board is told
            reason = f"cannot be written ({files.describe(error)})"
            store.unwritable = Unknown(str(store.folder), reason, kind="fault")
        try:
            config.settle(machine.local, is_real=machine.knows_gh_is_real)
        except OSError as error:
            log.note(f"warning: could not note this checkout's folders — {files.describe(error)}")
        seen = machine.run_wake(log, post_status=post_status)
        conclude(machine.local.checkout, machine.local.environ, log, store.folder, seen)
