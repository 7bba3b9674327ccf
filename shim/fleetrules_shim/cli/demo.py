"""`demo`: several real wakes of a small fleet. Only the board and the agent are stand-ins."""

import json
import os
import shlex
import sys
import tempfile
from argparse import Namespace
from dataclasses import replace
from itertools import count
from pathlib import Path

from returns.result import Result, Success

from fleetrules import Board, Comment, GitHubError, Issue, PullRequest
from fleetrules.board import survey
from fleetrules.formats.text import scrubber
from fleetrules.model.board import READY_LABEL, REWORK_LABEL, with_comment_body, with_label
from fleetrules.model.rules import RULES_PATH, Assignment
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.checkout import config
from fleetrules_shim.ports import Written
from fleetrules_shim.system import programs
from fleetrules_shim.system.clock import Clock
from fleetrules_shim.system.git import Git
from fleetrules_shim.system.log import Log
from fleetrules_shim.tick import wake_under_lock

_BOARD = 1
_RULES = """\
# Fleet rules

## Operator rules

- **R14 Budget**: the manager may spend 0.75 USD a day.
- **R30 Lanes**: `manager.max-lanes = 2`
- **R31 Repairs**: `manager.max-repairs = 2`

## Manager rules
"""
_NEEDED_TO_RUN = ("SYSTEMROOT", "COMSPEC", "PYTHONPATH", "LD_LIBRARY_PATH")
VIEWER = "fleet-account"


def demo(_: Namespace) -> int:
    with tempfile.TemporaryDirectory(
        prefix="fleetrules-demo-", ignore_cleanup_errors=True
    ) as folder:
        fleet = _Fleet(Path(folder).resolve())
        _tell_story(fleet)
        return 1 if fleet.log.failures else 0


def _tell_story(fleet: "_Fleet") -> None:
    board = fleet.board
    titles = ("Parse dates", "Fix the cache", "Add a flag", "Tidy the docs")
    for number, title in enumerate(titles, start=7):
        board.add_ready(number, title)
    fleet.wake(
        "Four issues are ready and two lanes are free: it claims #7 and #8, and starts them."
    )

    board.open_pull(90, "fleet/gh7", changed_files=1)
    board.pulls[90] = replace(board.pulls[90], checks="failing")
    fleet.wake(
        "#7 delivered a pull request whose checks fail, so it gets a repair, ahead of #9."
        " #8's lane did nothing, and is reaped."
    )

    board.pulls[90] = replace(board.pulls[90], checks="passing")
    board.open_pull(91, "fleet/gh9", changed_files=1)
    board.open_pull(92, "fix/gh9-another-way", changed_files=4)
    board.post(_BOARD, "manager: no rule for flaky work, `manager.hold-labels = flaky`")
    fleet.wake(
        "The repair has turned #7 green. #9 has two pull requests, and somebody asks for a missing"
        " rule. #10 still waits: one more lane could pass the daily budget."
    )

    print("\nThe status comment now reads:\n", flush=True)
    status = next(c for c in board.issues[_BOARD].comments if c.body.startswith("in-progress"))
    for line in status.body.splitlines():
        fleet.log.out(line)


class _Fleet:
    """A checkout, its origin and a home of their own, all inside one folder."""

    def __init__(self, root: Path) -> None:
        git_program = programs.find("git", os.environ)
        if git_program is None:
            raise OSError("the demo needs git on PATH")
        environ = {name: os.environ[name] for name in _NEEDED_TO_RUN if name in os.environ}
        environ |= dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "GH_CONFIG_DIR"), str(root))
        environ |= {"PATH": _path_with_only(git_program, root), "GIT_CONFIG_NOSYSTEM": "1"}
        for role in ("AUTHOR", "COMMITTER"):
            environ |= {f"GIT_{role}_NAME": "demo", f"GIT_{role}_EMAIL": "demo@example.invalid"}
        checkout = _make_checkout(root, Git(environ, 30))

        script = Path(__file__).with_name("demo_agent.py")
        agent = [sys.executable, "-I", str(script), "{issue}", "8"]
        chosen = {"repo": "demo/fleet", "board-issue": str(_BOARD), "machine": "demo"}
        chosen["dispatch-command"] = json.dumps(agent)
        chosen["confinement"] = "none"  # the guard needs a gh, and the demo must not find one
        given = [Assignment(name, value, "config", "the demo") for name, value in chosen.items()]
        self._local = config.make_config(checkout, environ, given)
        self.board, self.log = MemoryBoard(_BOARD, Clock()), Log(scrubber(environ))
        self._wakes = 0

    def wake(self, sentence: str) -> None:
        self._wakes += 1
        print(f"\nWake {self._wakes}. {sentence}\n", flush=True)
        machine = Machine(self._local, writes=True, board_port=self.board)
        wake_under_lock(machine, self.log)
        running = [a for a in machine.store.load().attempts if a.stage == "running"]
        machine.local_site.wait(running, 10)  # a real fleet has five minutes between wakes


def _path_with_only(git: Path, root: Path) -> str:
    """A PATH that has git, and neither the user's gh nor edda."""
    if sys.platform == "win32":
        return str(git.parent)  # Git for Windows has a folder to itself
    (root / "bin").mkdir()
    launcher = root / "bin/git"
    path, program = shlex.quote(os.environ["PATH"]), shlex.quote(str(git))
    launcher.write_text(f'#!/bin/sh\nPATH={path} exec {program} "$@"\n')
    launcher.chmod(0o755)
    return str(launcher.parent)


def _make_checkout(root: Path, git: Git) -> Path:
    checkout = root / "checkout"
    (checkout / RULES_PATH).parent.mkdir(parents=True)
    (checkout / RULES_PATH).write_bytes(_RULES.encode())
    for step in (
        ("init", "-q"),
        ("add", "."),
        ("commit", "-q", "-m", "Write the rules"),
        ("clone", "-q", "--bare", ".", "../origin.git"),
        ("remote", "add", "origin", str(root / "origin.git")),
    ):
        git.text(checkout, *step)
    return checkout


class MemoryBoard:
    """A board in memory, for the demo and for the tests' simulation."""

    def __init__(self, board_issue: int, clock: Clock) -> None:
        self.issues = {board_issue: Issue(board_issue, "Fleet board")}
        self.pulls: dict[int, PullRequest] = {}
        self._board_issue, self._clock = board_issue, clock
        self._ids = count(1)
        self._issue_of_comment: dict[int, int] = {}

    def add_ready(self, number: int, title: str) -> None:
        self.issues[number] = Issue(number, title, (READY_LABEL,))

    def open_pull(self, number: int, branch: str, changed_files: int) -> None:
        self.pulls[number] = PullRequest(number, branch, changed_files=changed_files, author=VIEWER)

    def read(self, issues: set[int]) -> Result[Board, GitHubError]:
        ready = (
            n
            for n, i in self.issues.items()
            if i.state == "open" and (i.has_label(READY_LABEL) or i.has_label(REWORK_LABEL))
        )
        pulls = tuple(self.pulls.values())
        wanted = {self._board_issue, *ready, *issues, *survey.rival_pulls(pulls)}
        found = [self.issues.get(n) or Issue(n, state="gone") for n in sorted(wanted)]
        return Success(Board(self._clock.now(), tuple(found), pulls, VIEWER))

    def post(self, issue: int, body: str, author: str = VIEWER) -> Written:
        comment = Comment(next(self._ids), body, author, created_at=self._clock.now())
        old = self.issues[issue]
        self.issues[issue] = replace(
            old, comments=(*old.comments, comment), comment_count=old.comment_count + 1
        )
        self._issue_of_comment[comment.id] = issue
        return Success(comment.id)

    def edit(self, comment_id: int, body: str) -> Written:
        issue = self._issue_of_comment[comment_id]
        self.issues[issue] = with_comment_body(self.issues[issue], comment_id, body)
        return Success(comment_id)

    def label(self, issue: int, name: str, *, present: bool) -> Written:
        if issue in self.issues:
            self.issues[issue] = with_label(self.issues[issue], name, present=present)
        elif issue in self.pulls:
            self.pulls[issue] = with_label(self.pulls[issue], name, present=present)
        return Success(None)
