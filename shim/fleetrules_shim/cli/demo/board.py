"""A board in memory, for the demo and the simulation."""

from dataclasses import replace
from itertools import count

from returns.result import Result, Success

from fleetrules import Board, Comment, GitHubError, Issue, PullRequest
from fleetrules.board import survey
from fleetrules.model.board import READY_LABEL, REWORK_LABEL, with_comment_body, with_label
from fleetrules_shim.adapters.system.clock import Clock
from fleetrules_shim.ports import Written

VIEWER = "fleet-account"


class MemoryBoard:
    def __init__(self, board_issue: int, clock: Clock) -> None:
        self.issues = {board_issue: Issue(board_issue, "Fleet board")}
        self.pulls: dict[int, PullRequest] = {}
        self._board_issue, self._clock = board_issue, clock
        self._ids = count(1)
        self._homes: dict[int, int] = {}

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
        found = (
            self.issues.get(number) or Issue(number, state="gone") for number in sorted(wanted)
        )
        return Success(Board(self._clock.now(), tuple(found), pulls, VIEWER))

    def post(self, issue: int, body: str, author: str = VIEWER) -> Written:
        comment = Comment(next(self._ids), body, author, created_at=self._clock.now())
        old = self.issues[issue]
        self.issues[issue] = replace(
            old, comments=(*old.comments, comment), comment_count=old.comment_count + 1
        )
        self._homes[comment.id] = issue
        return Success(comment.id)

    def edit(self, comment_id: int, body: str) -> Written:
        issue = self._homes[comment_id]
        self.issues[issue] = with_comment_body(self.issues[issue], comment_id, body)
        return Success(comment_id)

    def label(self, issue: int, name: str, *, present: bool) -> Written:
        self.issues[issue] = with_label(self.issues[issue], name, present=present)
        return Success(None)
