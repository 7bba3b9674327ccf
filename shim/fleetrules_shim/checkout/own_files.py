"""The checkout's files as its own branches have them, whatever is checked out.

Its own are the default branch and the one on which `install` last ran. Any other may be a
stranger's pull request, and looking at that must not change the rules or run its programs.
"""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from fleetrules_shim.checkout.entry import read_entry
from fleetrules_shim.system import files, programs
from fleetrules_shim.system.files import UnknownError
from fleetrules_shim.system.git import TRACKING, Git, common_git_dir, own_git_dir

_HEADS = "refs/heads/"


class OwnFiles:
    """Make one for each use, since it keeps which branch it found checked out."""

    def __init__(self, checkout: Path, environ: Mapping[str, str]) -> None:
        self._checkout, self._environ, self._git = checkout, environ, Git(environ)

    @cached_property
    def current_branch(self) -> str:
        """Empty for a detached HEAD."""
        return self._target_of("HEAD").removeprefix(_HEADS)

    @cached_property
    def installed_branch(self) -> str | None:
        """Where `install` has not said, a linked worktree keeps the branch that it is found on.

        The script's fleet runs in one. So does a checkout that knows no default branch. None while
        that branch is a pull request's, as `gh pr checkout` makes it.
        """
        if (entry := read_entry(self._checkout)) and entry.branch is not None:
            return entry.branch
        is_linked = own_git_dir(self._checkout) != common_git_dir(self._checkout)
        if self._default_branch and not is_linked:
            return ""
        remote, ref = (
            self._git.try_text(self._checkout, "config", f"branch.{self.current_branch}.{key}")
            or ""
            for key in ("remote", "merge")
        )
        is_a_pulls = remote not in ("", ".", "origin") or ref.startswith("refs/pull/")
        return None if is_a_pulls else self.current_branch

    def read(self, path: Path, limit: int) -> bytes | None:
        """A file's text that is in force, or None if there is no such file. Raises UnknownError."""
        if (name := self._name_of(path)) and self._own_ref and not self._is_uncommitted(name):
            with files.failing_at(path):
                return self._committed(name, limit)
        return files.read_bytes(path, limit) if os.path.lexists(path) else None

    def require(self, path: Path, limit: int) -> bytes:
        """Like `read`, but a missing file raises UnknownError too."""
        if (data := self.read(path, limit)) is not None:
            return data
        if not os.path.lexists(path):
            return files.read_bytes(path, limit)  # which says so
        remedy = "merge it, or make this branch the fleet's own with: fleetrules install ."
        raise UnknownError(path, f"is not on {self.own_branch}; {remedy}")

    def is_in_force(self, path: Path, data: bytes) -> bool:
        """Whether the file itself holds `data`, which `read` gave for it."""
        return _same_text(files.or_default(None, lambda: files.read_bytes(path)), data)

    @property
    def own_branch(self) -> str:
        """The branch from which files are read; empty while they are read as they stand."""
        return self._own_ref.removeprefix(_HEADS).removeprefix("refs/remotes/")

    def refuse_anothers_program(self, command: Sequence[str], *, runs_here: bool = False) -> None:
        """Raise UnknownError if the command names a file that the branch checked out has changed.

        Unless the command `runs_here`, in the checkout, its arguments name the lane's files.
        """
        if not command:
            return
        here = self._checkout.as_posix()
        words = [word.replace("\\", "/").replace("{checkout}", here) for word in command]
        found = programs.find(
            programs.anchored(words[0], self._checkout, self._environ), self._environ
        )
        named = [self._name_of(path) for path in ((found, found.resolve()) if found else ())]
        if runs_here or any(here in word for word in words):
            named += words[1:]
        text = "\n".join(named).strip()
        if not (text and files.or_default("", lambda: self._own_ref)):  # the rules fail for that
            return
        diff = ("diff", "--name-only", "--no-renames", "-z", self._own_ref, "HEAD", "--")
        with files.failing_at(self._checkout):
            changed = self._git.text(self._checkout, *diff).split("\0")
        for name in (name for name in changed if name and name in text):
            if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text):
                why = "is not run in the version of the branch that is checked out"
                raise UnknownError(self._checkout / name, f"{why}; switch to {self.own_branch}")

    @cached_property
    def _default_branch(self) -> str:
        return self._target_of(f"{TRACKING}HEAD").removeprefix(TRACKING)

    @cached_property
    def _own_ref(self) -> str:
        """The ref to read from, or nothing while the checkout is on a branch of its own."""
        current, installed = self.current_branch, self.installed_branch or ""
        if current and (current == installed or current == self._default_branch):
            return ""
        if not (installed or self._default_branch):  # an exported copy, or a CI job's one commit
            return ""
        default = self._default_branch
        for ref in (_HEADS + installed, _HEADS + default, TRACKING + default):
            if self._git.commit_of(self._checkout, ref):
                return ref
        remedy = "check out the fleet's own, and run: fleetrules install ."
        raise UnknownError(self._checkout, f"git finds no branch {installed or default}; {remedy}")

    def _target_of(self, ref: str) -> str:
        if own_git_dir(self._checkout) is None:  # git would answer for a repository around it
            return ""
        return self._git.try_text(self._checkout, "symbolic-ref", "--quiet", ref) or ""

    def _name_of(self, path: Path) -> str:
        """The path inside the checkout, with no link there followed; empty if it is outside."""
        path = Path(os.path.normpath(path))
        roots = (each for each in reversed(path.parents) if files.same_path(each, self._checkout))
        return next((path.relative_to(root).as_posix() for root in roots), "")

    def _is_uncommitted(self, name: str) -> bool:
        status = ("--literal-pathspecs", "status", "--porcelain", "--ignored", "-uall", "--", name)
        if not self._git.try_text(self._checkout, *status):
            return False
        # A branch's own `.gitattributes` can make git call a file changed that nobody has touched.
        show = ("cat-file", "--filters", f"HEAD:{name}")
        written = files.or_default(None, lambda: self._git.raw(self._checkout, *show))
        return written is None or not self.is_in_force(self._checkout / name, written)

    def _committed(self, name: str, limit: int) -> bytes | None:
        ask = ("cat-file", "--batch", "--follow-symlinks")
        answer = self._git.raw(self._checkout, *ask, stdin=f"{self._own_ref}:{name}\n")
        heading, _, content = answer.removesuffix(b"\n").partition(b"\n")
        if heading.startswith(b"symlink "):  # to a file outside the checkout
            return files.read_bytes(self._checkout / os.fsdecode(content), limit)
        return content if re.fullmatch(rb"\w+ blob \d+", heading) else None


def _same_text(one: bytes | None, other: bytes) -> bool:
    """git converts line ends as it checks a file out."""
    return one is not None and one.replace(b"\r\n", b"\n") == other.replace(b"\r\n", b"\n")
