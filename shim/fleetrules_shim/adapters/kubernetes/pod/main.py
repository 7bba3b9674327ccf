"""`fleetrules pod`: clone, run one turn under the usual supervisor, save the work, and report."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from returns.pipeline import is_successful

from fleetrules.formats.quoting import one_line, scrubber
from fleetrules.formats.receipts import unstarted_turn
from fleetrules.kubernetes import messages
from fleetrules.kubernetes.verdicts import OLD_IMAGE
from fleetrules.model.turn import Progress, Turn
from fleetrules_shim.adapters import worktrees
from fleetrules_shim.adapters.kubernetes.pod.rescue import Rescue
from fleetrules_shim.adapters.supervisor.records import Job
from fleetrules_shim.adapters.supervisor.turn import run_turn
from fleetrules_shim.adapters.system import files
from fleetrules_shim.adapters.system.clock import Clock
from fleetrules_shim.adapters.system.git import Git

SAVE_SECONDS = 120
_LAST_TRIES = (0, 2, 10, 30)  # seconds before each try at the last save
_CLONE_TIMEOUTS, _PUSH_TIMEOUTS = 10, 2


def run(report_path: str = messages.REPORT_PATH, save_seconds: float = SAVE_SECONDS) -> int:
    """The exit code tells the Job how the turn ended, for when the pod's report is gone."""
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    report = _ReportFile(report_path)
    order = messages.read_order(os.environ.pop(messages.ORDER_VARIABLE, ""))
    if is_successful(order):
        turn = _Pod(order.unwrap(), report, stopping, save_seconds).run()
    else:
        turn = unstarted_turn(f"{OLD_IMAGE}: {order.failure()}", Clock().now())
    if not turn.ran:
        _say(turn.error)
    report.finish(turn)
    return messages.STOPPED_EXIT if turn.cause == "evicted" else int(turn.exit_code != 0)


class _ReportFile:
    """It is mounted, so it cannot be replaced. One write, never shorter, leaves old or new."""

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
        data = messages.report_bytes(messages.Report(turn, self._progress)).ljust(self._size)
        with self._path.open("r+b", buffering=0) as file:
            self._size = file.write(data)
            file.truncate()


class _Pod:
    def __init__(
        self,
        order: messages.Order,
        report: _ReportFile,
        stopping: threading.Event,
        save_seconds: float,
    ) -> None:
        self._order, self._report = order, report
        self._stopping, self._save_seconds = stopping, save_seconds
        self._over = threading.Event()

    def run(self) -> Turn:
        order = self._order
        try:
            rescue = self._prepare()
        except OSError as error:
            return unstarted_turn(scrubber(os.environ)(files.describe(error)), Clock().now())
        saver = threading.Thread(target=self._keep_saving, args=(rescue,), daemon=True)
        saver.start()

        def withhold(paths: tuple[str, ...] | None) -> None:
            if paths is None:
                _say("git cannot tell what set-up wrote, so only commits will be saved")
            with suppress(OSError):  # they are kept out of our snapshots all the same
                rescue.withhold(paths)

        try:
            turn = run_turn(
                _job(order),
                sys.stdout.buffer,
                os.environ,
                self._report.progress,
                mark=order.attempt,
                should_stop=self._stopping.is_set,
                on_setup=withhold,
            )
            self._report.finish(turn)  # we may be killed while we push
        finally:
            self._over.set()
            saver.join()
            failure = _save_at_last(rescue)
        if failure and turn.ran and turn.changed:
            both = one_line(f"{failure}; {turn.error}".rstrip("; "))
            return replace(turn, exit_code=turn.exit_code or 1, error=both)
        return turn

    def _prepare(self) -> Rescue:
        order, checkout = self._order, Path(self._order.checkout)
        root, worktree = checkout.parent, Path(order.worktree)
        # The template may choose a user whom the image does not know, and a read-only image.
        for name, usual in (("HOME", ""), ("TMPDIR", "/tmp")):
            if not os.access(os.environ.get(name, usual), os.W_OK):
                (root / name.lower()).mkdir(exist_ok=True)
                os.environ[name] = str(root / name.lower())
        git, clone = Git(os.environ, order.git_timeout), ("clone", "--quiet", "--", order.origin)
        made = git.text(root, *clone, order.checkout, timeouts=_CLONE_TIMEOUTS).bind(
            lambda _: worktrees.prepare(git, checkout, worktree, order.branch)
        )
        if not is_successful(made):
            raise OSError(made.failure())
        for warning in made.unwrap():
            _say(warning)
        rescue = Rescue(worktree, order.branch, os.environ, _PUSH_TIMEOUTS * order.git_timeout)
        brief = "\n".join(filter(None, (order.brief, rescue.restore())))
        Path(order.brief_path).write_bytes(brief.encode(errors="replace"))
        return rescue

    def _keep_saving(self, rescue: Rescue) -> None:
        while not self._over.wait(self._save_seconds):
            _save(rescue)


def _save(rescue: Rescue) -> str:
    """Returns why it failed, if it did."""
    try:
        rescue.save()
    except OSError as error:
        failure = scrubber(os.environ)(f"its work could not be pushed: {files.describe(error)}")
        _say(failure)
        return failure
    return ""


def _save_at_last(rescue: Rescue) -> str:
    for seconds in _LAST_TRIES:
        time.sleep(seconds)
        if not (failure := _save(rescue)):
            break
    return failure


def _job(order: messages.Order) -> Job:
    def anchored(command: tuple[str, ...]) -> tuple[str, ...]:
        """As on a machine, a program given by a relative path is the checkout's."""
        is_path = command and "/" in command[0]
        return (str(Path(order.checkout, command[0])), *command[1:]) if is_path else command

    return Job(
        lane=order.lane,
        command=anchored(order.command),
        cwd=order.worktree if order.in_worktree else order.checkout,
        stdin=order.brief_path if order.in_worktree else None,
        worktree=order.worktree,
        receipts="",
        budget=order.budget,
        timeout=order.timeout,
        git_timeout=order.git_timeout,
        started_at=Clock().now(),
        branch=order.branch,
        oversight=replace(order.oversight, setup=anchored(order.oversight.setup)),
    )


def _say(text: str) -> None:
    with suppress(OSError):
        print(f"fleetrules: {one_line(text, 1000)}", file=sys.stderr, flush=True)
