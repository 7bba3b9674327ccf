"""Carries out actions in order. One that fails takes only those that need it down with it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol, assert_never

from returns.pipeline import is_successful

from fleetrules import Snapshot, midwake
from fleetrules.facts import watching
from fleetrules.formats import log_lines
from fleetrules.model.actions import (
    Action,
    AppendRule,
    Archive,
    Book,
    Claim,
    Confirm,
    Dispatch,
    EndLane,
    Label,
    Mark,
    Outcome,
    Post,
    PostStatus,
    Record,
    Release,
)
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import GitHubError
from fleetrules.model.trouble import Failed
from fleetrules_shim.adapters.system import files
from fleetrules_shim.ports import Ports, Written
from fleetrules_shim.wake.gather import refresh


class Journal(Protocol):
    def out(self, line: str) -> None: ...
    def note(self, line: str) -> None: ...
    def failed(self, failure: Failed) -> None: ...


class Runner:
    """`snapshot` follows the latest read of the board. A `pausable` runner heeds FLEET_PAUSE."""

    def __init__(self, ports: Ports, snapshot: Snapshot, log: Journal, *, pausable: bool) -> None:
        self.snapshot = snapshot
        self.started: list[Attempt] = []
        self._ports, self._log, self._pausable = ports, log, pausable
        self._paused = False
        self._done: set[str] = set()
        self._stored: dict[str, Attempt] = {}
        self._read_again = False
        self._read_error: GitHubError | None = None

    def run(self, actions: Iterable[Action]) -> list[Outcome]:
        return [self._run(action) for action in actions]

    def is_paused(self) -> bool:
        if self._pausable and not self._paused and self._ports.site.is_paused():
            self._paused = True
            self._log.note("FLEET_PAUSE appeared — the rest of this wake is skipped")
        return self._paused

    def _run(self, action: Action) -> Outcome:
        if not self._done.issuperset(action.needs) or self.is_paused():
            return Outcome(action.id, "skipped")
        try:
            outcome = self._perform(action)
        except OSError as error:
            outcome = self._failed(action, files.describe(error))
        if outcome.state == "done":
            self._done.add(action.id)
            if line := log_lines.done(action):
                self._log.note(line)
        return outcome

    def _perform(self, action: Action) -> Outcome:  # noqa: C901  (one flat case for each action)
        board_port, rulebook, store, site, _ = self._ports
        match action:
            case Claim():
                outcome = self._written(action, board_port.post(action.issue, action.body))
                if outcome.comment_id:
                    self._save(replace(action.attempt, claim_id=outcome.comment_id))
                return outcome
            case Confirm():
                return self._confirm(action)
            case Dispatch():
                return self._dispatch(action)
            case Post():
                return self._written(action, board_port.post(action.issue, action.body))
            case PostStatus() | Release():
                if action.comment_id is None:
                    return self._written(action, board_port.post(action.issue, action.body))
                return self._written(action, board_port.edit(action.comment_id, action.body))
            case Label():
                return self._written(
                    action, board_port.label(action.issue, action.name, present=action.present)
                )
            case AppendRule():
                rulebook.append(action.line)
            case EndLane():
                site.end(action.attempt, action.why)
            case Record():
                self._save(action.attempt)
            case Archive():
                site.forget(action.attempt)
                store.archive(action.attempt)
            case Book():
                store.book(action.day, action.amount)
            case Mark():
                store.mark(action.marker, present=action.present)
            case _:
                assert_never(action)
        return Outcome(action.id, "done")

    def _confirm(self, action: Confirm) -> Outcome:
        if not self._read_again:  # every claim has been posted by now, so one read serves all
            self._read_again = True
            self._ports.clock.sleep(midwake.CLAIM_WAIT_SECONDS)
            board = self._ports.board_port.read(
                watching.issues_of([*self.snapshot.lanes.attempts, *self._stored.values()])
            )
            self._read_error = board.error
            if board.error is None:
                self.snapshot = replace(self.snapshot, board=board)
        if self._read_error:
            return self._failed(action, log_lines.github_error(self._read_error))
        seen, attempt = self.snapshot, self._stored[action.attempt.key]
        return self._follow(action, midwake.arbitrate(seen.rules, seen.board, seen.lanes, attempt))

    def _dispatch(self, action: Dispatch) -> Outcome:
        site, attempt = self._ports.site, self._stored[action.attempt.key]
        prepared = site.prepare(action, classic=self.snapshot.board.classic)
        if self.is_paused():  # a fetch can take minutes
            return Outcome(action.id, "skipped")
        now = refresh(self._ports, self.snapshot)
        ruling = midwake.check_money(now.rules, now.board, now.lanes, now.budget, attempt)
        if not ruling.go:
            return self._follow(action, ruling)

        launched = prepared.bind(lambda _: site.launch(action, now.board.taken_at))
        if is_successful(launched):
            self.started.append(attempt)
            self._save(attempt.moved("running", started_at=launched.unwrap()))
            return Outcome(action.id, "done")
        self._save(midwake.not_started(attempt, launched.failure(), now.board.taken_at))
        return Outcome(action.id, "failed")  # the follow-up judges it, and says so

    def _follow(self, action: Action, ruling: midwake.Ruling) -> Outcome:
        self._save(ruling.attempt)
        if ruling.note:
            self._log.note(ruling.note)
        return Outcome(action.id, "done" if ruling.go else "skipped")

    def _save(self, attempt: Attempt) -> None:
        # A killed wake may have left a supervisor on its way; it must not start what we give up.
        if attempt.abandoned_unstarted and not self._ports.site.cancel(attempt):
            raise OSError(f"{attempt.lane} has started after all; the next wake takes it up")
        self._ports.store.save(attempt)
        self._stored[attempt.key] = attempt

    def _written(self, action: Action, written: Written) -> Outcome:
        if is_successful(written):
            return Outcome(action.id, "done", comment_id=written.unwrap())
        return self._failed(action, log_lines.github_error(written.failure()))

    def _failed(self, action: Action, why: str) -> Outcome:
        meaning = log_lines.not_done(action, why)
        if isinstance(meaning, str):
            self._log.note(meaning)
            return Outcome(action.id, "failed")
        self._log.failed(meaning)
        return Outcome(action.id, "failed", failed=meaning)
