"""The board through the script's five commands, for the stub `gh` of the fleet's test suite."""

import tempfile
from dataclasses import replace
from pathlib import Path

from returns.pipeline import is_successful
from returns.result import Failure, Success

from fleetrules.facts import watching
from fleetrules.formats.text import split_lines
from fleetrules.model.board import READY_LABEL, Board, Comment, GitHubError, Issue, PullRequest
from fleetrules_shim.adapters.github.batches import ReadFailed
from fleetrules_shim.adapters.github.gh import Gh, failure_of
from fleetrules_shim.adapters.system.clock import Clock
from fleetrules_shim.ports import Written


class Classic:
    def __init__(self, gh: Gh, repository: str, clock: Clock) -> None:
        self._gh, self._repository, self._clock = gh, repository, clock

    def read(self, watched: set[int]) -> Board:
        """Raises ReadFailed."""
        listed = self._rows("issue", ("--label", READY_LABEL), "number,title")
        ready = {number: title for number, title, _ in listed}
        pulls = [PullRequest(*row) for row in self._rows("pr", (), "number,headRefName,title")]
        contested = watching.contested_pulls(pulls)
        pulls = [
            replace(pull, changed_files=self._count_files(pull))
            if pull.number in contested
            else pull
            for pull in pulls
        ]
        now, issues = self._clock.now(), []
        for number in sorted({*ready, *watched, *watching.contested_issues(pulls)}):
            # The bodies come run together, so they are one comment to us.
            text = self._text(
                "issue", "view", str(number), "--json", "comments", "--jq", ".comments[].body"
            )
            labels = (READY_LABEL,) if number in ready else ()
            issues.append(
                Issue(number, ready.get(number, ""), labels, (Comment(1, text, created_at=now),))
            )
        return Board(now, tuple(issues), tuple(pulls), classic=True)

    def post(self, issue: int, body: str) -> Written:
        with tempfile.TemporaryDirectory(prefix="fleetrules") as folder:
            file = Path(folder, "body.md")
            file.write_bytes(f"{body}\n".encode())
            try:
                self._text("issue", "comment", str(issue), "--body-file", file.as_posix())
            except ReadFailed as failure:
                return Failure(failure.error)
        return Success(None)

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
                raise ReadFailed(GitHubError("outage", f"gh {noun} list printed {line[:60]!r}"))
            rows.append((int(number), second, third))
        return rows

    def _text(self, *arguments: str) -> str:
        # The stub goes by position, so the repository comes last.
        ran = self._gh.run(*arguments, "--repo", self._repository)
        if not is_successful(ran):
            raise ReadFailed(ran.failure())
        if ran.unwrap().code:
            raise ReadFailed(failure_of(ran.unwrap()))
        return ran.unwrap().out.decode(errors="replace")
