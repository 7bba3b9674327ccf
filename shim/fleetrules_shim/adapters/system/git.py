"""Calls to `git`, a checkout's git folders, and its origin."""

import os
import subprocess
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules_shim.adapters.system import files, programs

# Where git keeps a working tree's records, read from its files: no process, and no listing.


def own_git_dir(tree: Path) -> Path | None:
    """The folder with this tree's HEAD and index. It may have been deleted since."""
    link = tree / ".git"
    if os.path.isfile(link):
        return _named_in(link, prefix="gitdir: ")
    return link if os.path.exists(link) else None


def common_git_dir(tree: Path) -> Path | None:
    """The folder with the refs, which all worktrees of a repository share."""
    records = own_git_dir(tree)
    return records and (_named_in(records / "commondir") or records)


def tree_of(records: Path) -> Path | None:
    """The linked worktree that these records were made for, even if it is gone."""
    link = _named_in(records / "gitdir")
    return link and link.parent


def _named_in(file: Path, prefix: str = "") -> Path | None:
    try:
        with file.open("rb") as opened:
            line = os.fsdecode(opened.readline(8192)).rstrip("\r\n")
        if not line.startswith(prefix) or line == prefix:
            return None
        return (file.parent / files.native_path(line.removeprefix(prefix), {})).resolve()
    except (OSError, ValueError):
        return None


# One call to `git`.

# Set by a git hook, these would point every call at the hook's repository.
_UNSET = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
# Nobody is there to answer a prompt, and a look at a worktree must not write its index.
_SET = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}
# Housekeeping visits every worktree, and deletes things.
_NO_HOUSEKEEPING = ("-c", "gc.auto=0", "-c", "maintenance.auto=false")


class Git:
    """One for each wake or command, since `origins` keeps what each origin has answered."""

    def __init__(self, environ: Mapping[str, str], timeout: int) -> None:
        self._environ = {k: v for k, v in environ.items() if k not in _UNSET} | _SET
        self._timeout = timeout
        self.origins: dict[Path, Any] = {}

    def raw(
        self, folder: Path, *arguments: str, timeouts: int = 1, stdin: str = ""
    ) -> Result[bytes, str]:
        """`timeouts` multiplies the timeout."""
        import tempfile  # a steady wake calls no git

        argv = ["git", "-C", str(folder), *_NO_HOUSEKEEPING, *arguments]
        command = programs.command_for(argv, self._environ)
        if not is_successful(command):
            return Failure(command.failure().detail)
        try:
            # Files, not pipes, which a hook's background job would hold open after git's exit.
            with ExitStack() as stack:
                given, out, err = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))
                given.write(stdin.encode())
                given.seek(0)
                process = subprocess.Popen(
                    command.unwrap(),
                    stdin=given,
                    stdout=out,
                    stderr=err,
                    env=self._environ,
                    creationflags=programs.NO_WINDOW,
                )
                if not _ends_within(process, self._timeout * timeouts):
                    return Failure(f"git did not answer within {self._timeout * timeouts} s")
                answer = err if process.returncode else out
                answer.seek(0)
                data = answer.read()
        except (OSError, ValueError) as error:
            return Failure(f"git could not be started: {error}")
        if process.returncode:
            return Failure(
                f"git {arguments[0]}: {_complaint(data) or f'exit {process.returncode}'}"
            )
        return Success(data)

    def text(
        self, folder: Path, *arguments: str, timeouts: int = 1, stdin: str = ""
    ) -> Result[str, str]:
        out = self.raw(folder, *arguments, timeouts=timeouts, stdin=stdin)
        return out.map(lambda data: data.decode(errors="replace").rstrip("\r\n"))

    def lines(self, folder: Path, *arguments: str, stdin: str = "") -> Result[list[str], str]:
        out = self.text(folder, *arguments, stdin=stdin)
        return out.map(lambda text: [line for line in text.split("\n") if line])

    def commit_of(self, folder: Path, ref: str) -> str | None:
        found = self.text(folder, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
        return found.value_or(None)

    def common_dir(self, checkout: Path) -> Result[Path, str]:
        """git itself is asked only about a checkout that lies inside another's folder."""
        if found := common_git_dir(checkout):
            return Success(found)
        return self.text(checkout, "rev-parse", "--git-common-dir").map(checkout.joinpath)


def _ends_within(process: "subprocess.Popen[bytes]", seconds: float) -> bool:
    waiting = threading.Thread(target=process.wait, daemon=True)  # `wait` with a timeout polls
    waiting.start()
    waiting.join(seconds)
    if not waiting.is_alive():
        return True
    from fleetrules_shim.adapters.system import processes  # psutil is slow to import

    processes.end_tree(process.pid)
    return False


def _complaint(stderr: bytes) -> str:
    """git's last verdict with what led to it, and without the general advice that follows."""
    lines = [line.strip() for line in stderr.decode(errors="replace").splitlines() if line.strip()]
    verdicts = [n for n, line in enumerate(lines, 1) if line.startswith(("fatal:", "error:"))]
    end = verdicts[-1] if verdicts else len(lines)
    listed = lines[end : end + 1] if lines and lines[end - 1].endswith(":") else []
    return " ".join([*lines[:end][-3:], *listed])


# A checkout's origin: asked once what it has, and fetched from only where ours differs.
#
# Remote-tracking refs are a cache of that answer, and the only refs that are deleted here.

TRACKING = "refs/remotes/origin/"
_NETWORK_TIMEOUTS = 4
# Whatever the user's configuration says: no other ref is written, and none is pruned.
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-prune", "--no-recurse-submodules", "--refmap=")
# A stale ref is in the way, or a lane or origin moved one at the same moment.
_CURABLE = ("cannot lock ref", "unable to update local ref", "couldn't find remote ref")


class Listing(NamedTuple):
    """Origin's branches and their commits. `default` is None when its HEAD names none of them."""

    default: str | None
    branches: dict[str, str]


class Origin:
    def __init__(self, git: Git, checkout: Path) -> None:
        self._git, self._checkout = git, checkout
        self._listing: Result[Listing, str] | None = None
        self._tips: dict[str, Result[str | None, str]] = {}

    @staticmethod
    def of(git: Git, checkout: Path) -> "Origin":
        """The same one for all worktrees of a repository, for as long as `git` lives."""
        key = git.common_dir(checkout).value_or(checkout)
        found: Origin = git.origins.setdefault(key, Origin(git, checkout))
        return found

    def listing(self) -> Result[Listing, str]:
        """Writes nothing."""
        if self._listing is None:
            self._listing = self._ask("--symref", "origin", "HEAD", "refs/heads/*").map(_listing)
        return self._listing

    def pull_heads(self) -> Result[dict[int, str], str]:
        """GitHub keeps each pull request's last commit, also once its branch is deleted."""

        def by_number(rows: list[tuple[str, str]]) -> dict[int, str]:
            numbered = ((ref.split("/")[2], commit) for commit, ref in rows)
            return {int(number): commit for number, commit in numbered if number.isdecimal()}

        return self._ask("origin", "refs/pull/*/head").map(by_number)

    def tip(self, branch: str) -> Result[str | None, str]:
        """The branch's commit, fetched and in its tracking ref. None if origin has no such one."""
        if branch not in self._tips:
            tip = self._bring(branch)
            if not is_successful(tip) and any(words in tip.failure() for words in _CURABLE):
                self._listing = None
                below = ("for-each-ref", "--format=%(refname)", f"{TRACKING}{branch}/")
                self._forget(self._git.lines(self._checkout, *below).value_or([]))
                tip = self._bring(branch)
            self._tips[branch] = tip
        return self._tips[branch]

    def default_tip(self) -> Result[str | None, str]:
        return self.listing().bind(
            lambda found: self.tip(found.default) if found.default else Success(None)
        )

    def fetch(self, *refspecs: str) -> Result[str, str]:
        return self._git.text(
            self._checkout, *_FETCH, "origin", *refspecs, timeouts=_NETWORK_TIMEOUTS
        )

    def _bring(self, branch: str) -> Result[str | None, str]:
        listing = self.listing()
        if not is_successful(listing):
            return Failure(listing.failure())
        git, checkout, ref = self._git, self._checkout, TRACKING + branch
        default, branches = listing.unwrap()
        # `docs` blocks `docs/intro`, for our fetch and for the note that git makes of a push.
        above = [branch[:at] for at, character in enumerate(branch) if character == "/"]
        gone = [TRACKING + name for name in (*above, branch) if name not in branches]
        self._forget([each for each in gone if git.commit_of(checkout, each)])
        if branch not in branches:
            return Success(None)
        tip = git.commit_of(checkout, ref)
        if tip != branches[branch]:
            fetched = self.fetch(f"+refs/heads/{branch}:{ref}")
            if not is_successful(fetched):
                return Failure(fetched.failure())
            tip = git.commit_of(checkout, ref) or branches[branch]
        head = f"{TRACKING}HEAD"
        if branch == default and git.text(checkout, "symbolic-ref", head).value_or("") != ref:
            git.text(checkout, "symbolic-ref", head, ref)
        return Success(tip)

    def _forget(self, refs: list[str]) -> None:
        for ref in refs:
            self._git.text(self._checkout, "update-ref", "--no-deref", "-d", ref)

    def _ask(self, *arguments: str) -> Result[list[tuple[str, str]], str]:
        out = self._git.text(self._checkout, "ls-remote", *arguments, timeouts=_NETWORK_TIMEOUTS)
        return out.map(
            lambda text: [line.partition("\t")[::2] for line in text.split("\n") if line]
        )


def branch_named_by(ref: str) -> str | None:
    """`main` for `origin/main`, `HEAD` for `origin`, and None for a ref that is not origin's."""
    remote, _, branch = ref.removeprefix("refs/").removeprefix("remotes/").partition("/")
    return (branch or "HEAD") if remote == "origin" else None


def _listing(rows: list[tuple[str, str]]) -> Listing:
    heads = "refs/heads/"
    branches = {
        ref.removeprefix(heads): value
        for value, ref in rows
        if ref.startswith(heads) and not value.startswith("ref: ")
    }
    named = (value.removeprefix(f"ref: {heads}") for value, ref in rows if ref == "HEAD")
    return Listing(next((name for name in named if name in branches), None), branches)
