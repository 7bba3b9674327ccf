"""The board through the script's five commands, for the stub `gh` of the fleet's test suite.

A stub shows no authors and no labels, runs an issue's comments together, and need not show what was
posted to it. This fills those in as GitHub would, so that the planner need not know.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fleetrules import Board, Comment, GitHubError, Issue, Lanes, PullRequest
from fleetrules.board import survey
from fleetrules.formats import protocol
from fleetrules.formats.text import split_lines
from fleetrules.model.board import CLAIMED_LABEL, READY_LABEL
from fleetrules_shim.adapters.github.gh import Gh, GitHubFailed, failure_of
from fleetrules_shim.system.clock import Clock

_ACCOUNT = "the-stub"


class Classic:
    """The stub's board. The constructor reads it, and raises GitHubFailed if it cannot."""

    def __init__(
        self, gh: Gh, repository: str, clock: Clock, watched: set[int], lanes: Lanes
    ) -> None:
        self._gh, self._repository, self._clock = gh, repository, clock
        # An attempt keeps its claim's id, which must mean no other comment in a later wake.
        self._first_id = 1 + max((attempt.claim_id or 0 for attempt in lanes.attempts), default=0)
        listed = self._rows("issue", ("--label", READY_LABEL), "number,title")
        self._ready = {number: title for number, title, _ in listed}
        pulls = [
            PullRequest(*row, author=_ACCOUNT)
            for row in self._rows("pr", (), "number,headRefName,title")
        ]
        contested = {pull for group in survey.rival_pulls(pulls).values() for pull in group}
        self._pulls = tuple(
            replace(pull, changed_files=self._count_files(pull)) if pull in contested else pull
            for pull in pulls
        )
        rivals = survey.rival_pulls(self._pulls)
        self._threads: dict[int, list[str]] = {}
        for number in sorted({*self._ready, *watched, *rivals}):
            text = self._text(
                "issue", "view", str(number), "--json", "comments", "--jq", ".comments[].body"
            )
            # The line end keeps a status off the start, where it would be taken for one to edit.
            remembered = _remembered(number, lanes, text, rivals.get(number, []))
            self._threads[number] = [*remembered, f"\n{text}"]

    def board(self) -> Board:
        now, issues = self._clock.now(), []
        for number, bodies in self._threads.items():
            comments = tuple(
                Comment(id, body, _ACCOUNT, created_at=now)
                for id, body in enumerate(bodies, start=self._first_id)
            )
            labels = [READY_LABEL] if number in self._ready else []
            if any("taking:" in body for body in bodies):
                labels.append(CLAIMED_LABEL)
            issues.append(Issue(number, self._ready.get(number, ""), tuple(labels), comments))
        return Board(now, tuple(issues), self._pulls, _ACCOUNT, classic=True)

    def post(self, issue: int, body: str) -> None:
        with tempfile.TemporaryDirectory(prefix="fleetrules") as folder:
            file = Path(folder, "body.md")
            file.write_bytes(f"{body}\n".encode())
            self._text("issue", "comment", str(issue), "--body-file", file.as_posix())
        self._threads.setdefault(issue, []).append(body)

    def _count_files(self, pull: PullRequest) -> int:
        names = split_lines(self._text("pr", "diff", str(pull.number), "--name-only"))
        return sum(bool(name.strip()) for name in names)

    def _rows(self, noun: str, only: tuple[str, ...], fields: str) -> list[tuple[int, str, str]]:
        columns = ",".join(f".{name}" for name in fields.split(","))
        shape = ("--json", fields, "--jq", f".[] | [{columns}] | @tsv")
        text = self._text(noun, "list", *only, "--state", "open", "--limit", "1000", *shape)
        rows = []
        for line in filter(str.strip, split_lines(text)):
            number, second, third = [*line.split("\t", 2), "", ""][:3]
            if not number.strip().isdecimal():
                raise GitHubFailed(GitHubError("outage", f"gh {noun} list printed {line[:60]!r}"))
            rows.append((int(number), second, third))
        return rows

    def _text(self, *arguments: str) -> str:
        # The stub goes by position, so the repository comes last.
        ran = self._gh.run(*arguments, "--repo", self._repository)
        if ran.code:
            raise GitHubFailed(failure_of(ran))
        return ran.out.decode(errors="replace")


def _remembered(issue: int, lanes: Lanes, shown: str, rivals: list[PullRequest]) -> Iterator[str]:
    """The comments that the state folder knows we posted: a dead lane's claim, and a ruling."""
    for attempt in lanes.attempts:
        if attempt.issue == issue and attempt.ending == "died" and "taking:" not in shown:
            yield protocol.claim(attempt)
    if rivals:
        kept, *others = survey.ranked_pulls(rivals)
        if (issue, kept.number) in lanes.collisions:
            yield protocol.collision(kept, others, _ACCOUNT)
