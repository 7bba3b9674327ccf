"""Finds the files and commits to which a turn has added a secret, so that no save pushes one."""

import subprocess
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO

from fleetrules.formats.text import secret_finder

_SHORTEST_SECRET = 16  # a shorter one is too often a test's, and the file would be lost for it
_PIECE, _OVERLAP = 1 << 20, 1 << 14
_SUBMODULE = "160000"


class Leaks:
    """`git` runs a command in the worktree. What has been looked at once is remembered."""

    def __init__(self, worktree: Path, environ: Mapping[str, str], git: Callable[..., str]) -> None:
        self._worktree, self._environ, self._git = worktree, environ, git
        self._find = secret_finder(environ, _SHORTEST_SECRET)
        self._in_blob: dict[str, set[str]] = {}
        self._in_commit: dict[str, bool] = {}

    def files(self, before: str, after: str) -> set[str]:
        """The paths that hold a secret in the tree `after`, which they did not hold `before`."""
        changes = list(self._changes(before, after))
        self._scan({new for _, _, new in changes})
        suspects = [change for change in changes if self._in_blob[change[2]]]
        self._scan({old for _, old, _ in suspects})
        return {path for path, old, new in suspects if self._in_blob[new] - self._in_blob[old]}

    def last_clean(self, tip: str) -> str:
        """The commit, or its latest ancestor, whose push would carry no secret to origin."""
        order = ("rev-list", "--parents", "--topo-order", "--reverse")
        clean: dict[str, str] = {}
        commit = self._git("rev-parse", tip)
        for line in self._git(*order, commit, "--not", "--remotes=origin", "--").splitlines():
            each, *parents = line.split()
            if any(parent in clean for parent in parents) or self._adds_one(each, parents):
                first = parents[0] if parents else self._git("rev-parse", "origin/HEAD")
                clean[each] = clean.get(first, first)
        return clean.get(commit, commit)

    def _adds_one(self, commit: str, parents: list[str]) -> bool:
        if commit not in self._in_commit:
            befores = parents or [self._git("mktree")]
            # What a merge takes from one of its parents is not new.
            added = set.intersection(*(self.files(before, commit) for before in befores))
            message = self._git("log", "-1", "--no-show-signature", "--format=%B", commit)
            self._in_commit[commit] = bool(added or self._find(message))
        return self._in_commit[commit]

    def _changes(self, before: str, after: str) -> Iterator[tuple[str, str, str]]:
        """Each added or changed file's path, with its old blob and its new one."""
        listing = self._git("diff-tree", "-r", "-z", "-M", "--diff-filter=d", before, after)
        fields = iter(listing.split("\0"))
        while heading := next(fields, ""):
            _, mode, old, new, status = heading.split()
            paths = [next(fields) for _ in range(2 if status.startswith("R") else 1)]
            if mode != _SUBMODULE:
                yield paths[-1], old, new

    def _scan(self, blobs: set[str]) -> None:
        """One git reads them all, in pieces: they may be thousands, and one may be huge."""
        if not (unread := blobs - self._in_blob.keys()):
            return
        pipe, command = subprocess.PIPE, ["git", "cat-file", "--batch"]
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, cwd=self._worktree, env=self._environ
        ) as git:
            assert git.stdin
            assert git.stdout
            for blob in unread:
                git.stdin.write(f"{blob}\n".encode())
                git.stdin.flush()
                self._in_blob[blob] = self._read_one(git.stdout)

    def _read_one(self, answers: IO[bytes]) -> set[str]:
        if not (heading := answers.readline().split()):
            raise OSError("git cat-file ended early")
        found, text = set[str](), ""
        left = 0 if heading[1] == b"missing" else int(heading[2]) + 1  # a new file has no old blob
        while left and (piece := answers.read(min(left, _PIECE))):
            left, text = left - len(piece), text[-_OVERLAP:] + piece.decode(errors="replace")
            found |= self._find(text)
        return found
