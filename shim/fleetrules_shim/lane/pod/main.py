"""What runs in a lane's container: clone, run one turn, save the work on origin, and report."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from returns.pipeline import is_successful

from fleetrules.formats.script_files import unstarted_turn
from fleetrules.formats.text import one_line, scrubber
from fleetrules.kubernetes import messages
from fleetrules.kubernetes.jobs import OLD_IMAGE
from fleetrules.model.attempt import MOST_NAMED, Progress, Turn
from fleetrules_shim.lane.folder import worktrees
from fleetrules_shim.lane.pod.rescue import Rescue
from fleetrules_shim.lane.supervisor.turn import run_turn
from fleetrules_shim.system import files, programs
from fleetrules_shim.system.clock import Clock
from fleetrules_shim.system.git import CHECKOUT_TIMEOUTS, Git

_SAVE_SECONDS = 120
_LAST_TRIES = (0, 2, 10, 30)  # seconds before each try at the last save
_PUSH_TIMEOUTS = 2


def run(report_path: str = messages.REPORT_PATH, save_seconds: float = _SAVE_SECONDS) -> int:
    """`fleetrules pod`. Its exit code tells how the turn ended, in case the report is lost."""
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    report = _ReportFile(report_path)
    order = messages.read_order(os.environ.pop(messages.ORDER_VARIABLE, ""))
    if is_successful(order):
        turn = _work(order.unwrap(), report, stopping, save_seconds)
    else:
        turn = unstarted_turn(f"{OLD_IMAGE}: {order.failure()}", Clock().now())
    if not turn.ran:
        _say(turn.error)
    report.finish(turn)
    return messages.STOPPED_EXIT if turn.cause == "evicted" else int(turn.exit_code != 0)


def _work(
    order: messages.Order, report: _ReportFile, stopping: threading.Event, save_seconds: float
) -> Turn:
    """Run the turn in a fresh clone, and save its work now and then and at the end."""
    try:
        rescue = _prepare(order)
    except OSError as error:
        return unstarted_turn(scrubber(os.environ)(files.describe(error)), Clock().now())
    over = threading.Event()

    def keep_saving() -> None:
        while not over.wait(save_seconds):
            _save(rescue)

    def withhold(paths: tuple[str, ...] | None) -> None:
        if paths is None:
            _say("git cannot tell what set-up wrote, so only commits will be saved")
        with suppress(OSError):  # they are kept out of our snapshots all the same
            rescue.withhold(paths)

    saver = threading.Thread(target=keep_saving, daemon=True)
    saver.start()
    try:
        turn = run_turn(
            order.with_programs(lambda name: programs.anchored(name, Path(order.checkout), {})),
            sys.stdout.buffer,
            os.environ,
            report.progress,
            cwd=order.worktree if order.in_worktree else order.checkout,
            stdin=order.brief_path if order.in_worktree else None,
            mark=order.attempt,
            should_stop=stopping.is_set,
            not_its_work=withhold,
        )
        report.finish(turn)  # we may be killed while we push
    finally:
        over.set()
        saver.join()
        failure = _save_with_retries(rescue)
    if left_out := tuple(one_line(path, 120) for path in rescue.left_out[:MOST_NAMED]):
        _say(f"not saved, since they may hold a secret: {', '.join(left_out)}")
        turn = replace(turn, left_out=left_out)
    if failure and turn.ran and turn.changed:
        both = one_line(f"{failure}; {turn.error}".rstrip("; "))
        return replace(turn, exit_code=turn.exit_code or 1, error=both)
    return turn


def _prepare(order: messages.Order) -> Rescue:
    checkout = Path(order.checkout)
    root, worktree = checkout.parent, Path(order.worktree)
    # The template may choose a user whom the image does not know, and a read-only image.
    for name, usual in (("HOME", ""), ("TMPDIR", "/tmp")):
        if not os.access(os.environ.get(name, usual), os.W_OK):
            (root / name.lower()).mkdir(exist_ok=True)
            os.environ[name] = str(root / name.lower())
    git, clone = Git(os.environ, order.git_timeout), ("clone", "--quiet", "--", order.origin)
    git.text(root, *clone, order.checkout, timeouts=CHECKOUT_TIMEOUTS)
    for warning in worktrees.prepare(git.for_base(order.base), checkout, worktree, order.branch):
        _say(warning)
    rescue = Rescue(worktree, order.branch, os.environ, _PUSH_TIMEOUTS * order.git_timeout)
    brief = "\n".join(filter(None, (order.brief, rescue.restore())))
    Path(order.brief_path).write_bytes(brief.encode(errors="replace"))
    return rescue


class _ReportFile:
    """The pod's termination message.

    The file is mounted, so it cannot be replaced. Each report is one write, padded to the length of
    the one before, so that a kill leaves the old report or the new.
    """

    def __init__(self, path: str) -> None:
        self._path, self._size = Path(path), 0
        self._progress: Progress | None = None

    def progress(self, progress: Progress) -> None:
        self._progress = progress
        self._write(None)

    def finish(self, turn: Turn) -> None:
        try:
            self._write(turn)
        except OSError as error:
            _say(f"the result cannot be reported: {files.describe(error)}")

    def _write(self, turn: Turn | None) -> None:
        data = messages.report_bytes(messages.PodReport(turn, self._progress)).ljust(self._size)
        with self._path.open("r+b", buffering=0) as file:
            self._size = file.write(data)
            file.truncate()


def _say(text: str) -> None:
    with suppress(OSError):
        print(f"fleetrules: {one_line(text, 1000)}", file=sys.stderr, flush=True)


# Saving the work


def _save(rescue: Rescue) -> str:
    """Save the work. Returns why that failed, or nothing."""
    try:
        rescue.save()
    except OSError as error:
        failure = scrubber(os.environ)(f"its work could not be pushed: {files.describe(error)}")
        _say(failure)
        return failure
    return ""


def _save_with_retries(rescue: Rescue) -> str:
    for seconds in _LAST_TRIES:
        time.sleep(seconds)
        if not (failure := _save(rescue)):
            break
    return failure
