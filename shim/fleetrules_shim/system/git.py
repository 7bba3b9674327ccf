"""Calls to `git`, a checkout's git folders, and its origin."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import NamedTuple

from fleetrules.agents.environment import with_git_settings
from fleetrules_shim.system import files, programs, sandbox
from fleetrules_shim.system.files import once, or_default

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
_SEND = (
    *("-c", "push.pushOption=", "push", "--quiet", "--no-verify", "--follow-tags", "--no-signed"),
    "--recurse-submodules=no",
)
_RECEIVE = ("-c", "core.hooksPath=/dev/null", "-c", "receive.shallowUpdate=true", "receive-pack")
_SEND_TIMEOUTS = 10

CHECKOUT_TIMEOUTS = 10  # writing a whole tree may take this many times `gh-timeout`
TRACKING = "refs/remotes/origin/"
_NETWORK_TIMEOUTS = 4
# Whatever the user's configuration says: no other ref is written, and none is pruned.
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-prune", "--no-recurse-submodules", "--refmap=")
# A stale ref is in the way, or a lane or origin moved one at the same moment.
_CURABLE = ("cannot lock ref", "unable to update local ref", "couldn't find remote ref")


class Git:
    """Runs git. Make one for each wake or command, since it keeps what each origin has answered.

    In a lane's private clone it runs inside a sandbox, since git obeys what the lane wrote there.
    """

    def __init__(self, environ: Mapping[str, str], timeout: int = 30) -> None:
        self._environ = {k: v for k, v in environ.items() if k not in _UNSET} | _SET
        self._timeout = timeout
        self._origins: dict[Path, Origin] = {}
        self._base = ""

    def for_base(self, branch: str) -> "Git":
        """A git for a lane that starts from this branch; with none, from origin's default."""
        other = copy(self)
        other._base = branch
        return other

    @property
    def base_ref(self) -> str:
        return TRACKING + (self._base or "HEAD")

    def base_name(self, checkout: Path) -> str:
        return self._base or self.origin(checkout).listing().default or ""

    def start_point(self, checkout: Path, branch: str = "") -> str:
        """Origin's commit of this branch, else of the base branch."""
        origin = self.origin(checkout)
        if start := origin.tip(branch) or origin.tip(self.base_name(checkout)):
            return start
        raise OSError("origin has no branch to start a lane from")

    def require_base(self, checkout: Path) -> None:
        """Raise UnknownError if origin answers, and lacks the branch that `base-branch` names."""
        listing = or_default(None, self.origin(checkout).listing) if self._base else None
        if listing and self._base not in listing.branches:
            raise files.UnknownError("base-branch", f"origin has no branch {self._base}")

    def raw(self, folder: Path, *arguments: str, timeouts: int = 1, stdin: str = "") -> bytes:
        """Run git in `folder` and return its output. `timeouts` multiplies the timeout."""
        argv = ["git", "-C", str(folder), *_NO_HOUSEKEEPING, *arguments]
        seconds, environ = self._timeout * timeouts, self._environ
        if sandbox.is_private_clone(folder):
            argv, environ = sandbox.for_our_git(folder, argv, environ)
        # Not through pipes, which a hook's background job would hold open after git's exit.
        ran = programs.run(argv, environ, seconds, stdin=stdin.encode(), through_files=True)
        if ran.code:
            verb = arguments[2 if arguments[0] in ("-C", "-c") else 0]
            raise programs.failure(f"git {verb}: {_complaint(ran.err) or f'exit {ran.code}'}")
        return ran.out

    def text(self, folder: Path, *arguments: str, timeouts: int = 1, stdin: str = "") -> str:
        out = self.raw(folder, *arguments, timeouts=timeouts, stdin=stdin)
        return out.decode(errors="replace").rstrip("\r\n")

    def lines(self, folder: Path, *arguments: str, stdin: str = "") -> list[str]:
        return [line for line in self.text(folder, *arguments, stdin=stdin).split("\n") if line]

    def try_text(self, folder: Path, *arguments: str) -> str | None:
        """git's output, or None if the call fails."""
        return or_default(None, lambda: self.text(folder, *arguments))

    def succeeds(self, folder: Path, *arguments: str) -> bool:
        return self.try_text(folder, *arguments) is not None

    def commit_of(self, folder: Path, ref: str) -> str | None:
        return self.try_text(folder, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")

    def contains(self, folder: Path, later: str, earlier: str) -> bool:
        """Whether the commit `later` is `earlier` or descends from it."""
        return self.succeeds(folder, "merge-base", "--is-ancestor", earlier, later)

    def without_hooks(self, settings: Iterable[tuple[str, str]] = ()) -> "Git":
        """A git that runs no hook, and has these further settings."""
        other, no_hooks = copy(self), ("core.hooksPath", os.devnull)
        other._environ = with_git_settings(self._environ, [*settings, no_hooks])
        return other

    def send(self, checkout: Path, clone: Path, *refspecs: str) -> None:
        """Push from the checkout into a lane's private clone."""
        push = (*_SEND, f"--receive-pack={self._inside(clone, *_RECEIVE)}", str(clone))
        for refspec in refspecs:  # a shallow checkout cannot send several at once
            self.text(checkout, *push, refspec, timeouts=_SEND_TIMEOUTS)

    def collect(self, checkout: Path, clone: Path, *commits: str) -> None:
        """Fetch commits from a lane's private clone into the checkout, and write no ref."""
        fetch: tuple[str, ...] = (
            "-c",
            "protocol.file.allow=always",
            *_FETCH,
            "--no-write-fetch-head",
        )
        if (self.common_dir(checkout) / "shallow").exists():  # the lane may have cut it elsewhere
            fetch += ("--update-shallow",)
        source = (f"--upload-pack={self._inside(clone, 'upload-pack')}", str(clone))
        self.text(checkout, *fetch, *source, *commits, timeouts=_SEND_TIMEOUTS)
        self.text(
            checkout, "rev-list", "--quiet", *commits, "--not", "--all"
        )  # no parent is missing

    def _inside(self, clone: Path, *words: str) -> str:
        """The shell command for git's other end, in the clone's sandbox."""
        inside = ["git", *_NO_HOUSEKEEPING, *words]
        command, environ = sandbox.for_our_git(clone, inside, self._environ)
        return shlex.join(["env", "-i", *map("=".join, environ.items()), *command])

    def settings(self, folder: Path, file: Path | None = None) -> list[tuple[str, str, str]]:
        """git's settings, or this file's alone, each as its scope, its name and its value."""
        source = ("--no-includes", "--file", str(file)) if file else ()
        listed = self.try_text(folder, "config", *source, "--list", "--show-scope", "-z")
        fields = (listed or "").split("\0")
        entries = zip(fields[::2], (field.partition("\n") for field in fields[1::2]), strict=False)
        return [(scope, name, value if has else "true") for scope, (name, has, value) in entries]

    def common_dir(self, checkout: Path) -> Path:
        """The folder with the refs. git is asked only if `checkout` has no `.git` of its own."""
        found = common_git_dir(checkout)
        return found or checkout / self.text(checkout, "rev-parse", "--git-common-dir")

    def origin(self, checkout: Path) -> "Origin":
        """The same `Origin` for all worktrees of a repository."""
        key = or_default(checkout, lambda: self.common_dir(checkout))
        return self._origins.setdefault(key, Origin(self, checkout))


def _complaint(stderr: str) -> str:
    """git's last error with the lines that led to it, without the general advice that follows."""
    lines = [line.strip() for line in stderr.splitlines() if line.strip()]
    errors = [n for n, line in enumerate(lines, 1) if line.startswith(("fatal:", "error:"))]
    end = errors[-1] if errors else len(lines)
    listed = lines[end : end + 1] if lines and lines[end - 1].endswith(":") else []
    return " ".join([*lines[:end][-3:], *listed])


# Origin


class Listing(NamedTuple):
    """Origin's branches and their commits. `default` is None when its HEAD names none of them."""

    default: str | None
    branches: dict[str, str]


class Origin:
    """A checkout's origin: asked once what it has, and fetched from only where our copy differs.

    Remote-tracking refs are a cache of that answer, and the only refs that are deleted here.
    """

    def __init__(self, git: Git, checkout: Path) -> None:
        self._git, self._checkout = git, checkout
        self.listing = once(self._list_branches)
        self._tips: dict[str, Callable[[], str | None]] = {}

    def pull_heads(self) -> dict[int, str]:
        """Each pull request's last commit, which GitHub keeps after its branch is deleted."""
        rows = self._ls_remote("origin", "refs/pull/*/head")
        numbered = ((ref.split("/")[2], commit) for commit, ref in rows)
        return {int(number): commit for number, commit in numbered if number.isdecimal()}

    def tip(self, branch: str) -> str | None:
        """The branch's commit, fetched into its tracking ref. None if origin lacks the branch."""
        if not branch:
            return None
        return self._tips.setdefault(branch, once(lambda: self._update_with_retry(branch)))()

    def default_tip(self) -> str | None:
        return self.tip(self.listing().default or "")

    def fetch(self, *refspecs: str) -> None:
        self._git.text(self._checkout, *_FETCH, "origin", *refspecs, timeouts=_NETWORK_TIMEOUTS)

    def _update_with_retry(self, branch: str) -> str | None:
        try:
            return self._update(branch)
        except OSError as error:
            if not any(words in str(error) for words in _CURABLE):
                raise
        self.listing = once(self._list_branches)
        below = ("for-each-ref", "--format=%(refname)", f"{TRACKING}{branch}/")
        with suppress(OSError):
            self._delete_refs(self._git.lines(self._checkout, *below))
        return self._update(branch)

    def _update(self, branch: str) -> str | None:
        git, checkout, ref = self._git, self._checkout, TRACKING + branch
        default, branches = self.listing()
        # `docs` blocks `docs/intro`, for our fetch and for the note that git makes of a push.
        above = [branch[:at] for at, character in enumerate(branch) if character == "/"]
        gone = [TRACKING + name for name in (*above, branch) if name not in branches]
        self._delete_refs([each for each in gone if git.commit_of(checkout, each)])
        if branch not in branches:
            return None
        tip = git.commit_of(checkout, ref)
        if tip != branches[branch]:
            self.fetch(f"+refs/heads/{branch}:{ref}")
            tip = git.commit_of(checkout, ref) or branches[branch]
        head = f"{TRACKING}HEAD"
        if branch == default and git.try_text(checkout, "symbolic-ref", head) != ref:
            git.try_text(checkout, "symbolic-ref", head, ref)
        return tip

    def _delete_refs(self, refs: list[str]) -> None:
        for ref in refs:
            self._git.try_text(self._checkout, "update-ref", "--no-deref", "-d", ref)

    def _ls_remote(self, *arguments: str) -> list[tuple[str, str]]:
        out = self._git.text(self._checkout, "ls-remote", *arguments, timeouts=_NETWORK_TIMEOUTS)
        return [line.partition("\t")[::2] for line in out.split("\n") if line]

    def _list_branches(self) -> Listing:
        rows = self._ls_remote("--symref", "origin", "HEAD", "refs/heads/*")
        heads = "refs/heads/"
        branches = {
            ref.removeprefix(heads): value
            for value, ref in rows
            if ref.startswith(heads) and not value.startswith("ref: ")
        }
        named = (value.removeprefix(f"ref: {heads}") for value, ref in rows if ref == "HEAD")
        return Listing(next((name for name in named if name in branches), None), branches)


def branch_named_by(ref: str) -> str | None:
    """`main` for `origin/main`, `HEAD` for `origin`, and None for a ref that is not origin's."""
    remote, _, branch = ref.removeprefix("refs/").removeprefix("remotes/").partition("/")
    return (branch or "HEAD") if remote == "origin" else None


# git's folders, found by reading its files, with no process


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
