"""Keeps a pod's work on origin, since its disk dies with it, and takes it up from there."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fleetrules_shim.lane.pod.leaks import Leaks
from fleetrules_shim.system import programs

_SETTINGS = ("core.hooksPath=/dev/null", "gc.auto=0", "maintenance.auto=false")
_PUSH = ("push", "--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no", "origin")
_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "fleetrules"), ("EMAIL", "fleetrules@localhost"))
}
_BUILT_ON = "Built-on:"


class Rescue:
    """Saves and restores the work in one worktree.

    Commits go to the lane's branch. The rest goes to a ref beside it, as a snapshot: a commit of
    the files as they are, whose first parent is HEAD. Its other parents are the snapshot before it,
    so that no push needs force, and any other branch that the agent made. Saving never touches the
    agent's index, HEAD or files, and no hook runs.

    Origin never gets a file to which the turn added a secret, nor an untracked `.env`. `left_out`
    names them. From the first commit that adds a secret, the work is saved as uncommitted changes.

    A snapshot's message names the commit of origin's branch that the work was built on. If that has
    left the branch, a person has rewritten or deleted it, and what they did stands.
    """

    def __init__(
        self, worktree: Path, branch: str, environ: Mapping[str, str], timeout: int
    ) -> None:
        self._worktree, self._branch = worktree, branch
        # Not a branch, so it starts no workflow, and a clone does not fetch it.
        self._ref = f"refs/fleetrules/{branch}"
        self._environ = {**environ, **_IDENTITY, "GIT_TERMINAL_PROMPT": "0"}
        self._timeout = timeout
        self._withheld: tuple[str, ...] | None = None
        self._last: str | None = None  # origin's snapshot; empty if it has none, None if in doubt
        self._saved: tuple[str, ...] = ()
        self._tracking, self._built_on = f"refs/remotes/origin/{branch}", ""
        self._leaks = Leaks(worktree, self._environ, self._git)
        self.left_out: tuple[str, ...] = ()

    def restore(self) -> str:
        """Bring back the last snapshot, before set-up. Returns any note for the agent."""
        self._built_on = tip = self._origins_tip()
        if not (last := self._last_snapshot()):
            return ""
        base = self._git("rev-parse", f"{last}^")
        noted = re.search(rf"(?m)^{_BUILT_ON}(\w*)$", self._git("cat-file", "commit", last) + "\n")
        built_on = noted[1] if noted else base  # earlier releases noted nothing
        if built_on and not (tip and self._contains(tip, built_on)):
            return (
                "A person has rewritten or deleted this branch, so you start from origin's state.\n"
                f"An earlier attempt's work is saved as {last}\n"
                "(`git show --first-parent`, `git log`); take none of it that they meant to drop.\n"
            )
        if self._git("rev-list", "-1", base, "--not", "HEAD"):  # the branch lacks its commits
            self._git("reset", "--quiet", "--hard", base)
        try:
            self._git("cherry-pick", "--no-commit", "--mainline=1", last)
        except OSError:
            self._git("reset", "--quiet", "--hard")
            return (
                "An earlier attempt left uncommitted changes that conflict with this branch.\n"
                f"`git diff {base} {last}` shows them; take over what is still needed.\n"
            )
        self._git("reset", "--quiet")
        return ""

    def withhold(self, paths: tuple[str, ...] | None) -> None:
        """Keep the paths that set-up or the tests wrote out of snapshots: they may hold secrets.

        Until the paths are known, only commits are saved.
        """
        self._withheld = paths
        if not paths:
            return
        # Or the agent's `git add .` would put them into a commit, which we would then push.
        exclude = self._worktree / self._git("rev-parse", "--git-path", "info/exclude")
        patterns = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?") for path in paths)
        exclude.parent.mkdir(exist_ok=True)
        with exclude.open("ab") as file:
            file.write(os.fsencode("".join(f"\n/{pattern}\n" for pattern in patterns)))

    def save(self) -> None:
        head = self._leaks.last_clean("HEAD")
        if self._withheld is None:
            self._push_branch()
            return
        tree = self._tree(head, self._withheld)
        is_dirty = tree != self._git("rev-parse", f"{head}^{{tree}}")
        with suppress(OSError):  # if it has moved on origin, the snapshot carries the commits
            self._push_branch(even_if_new=is_dirty)
        tips = self._git("for-each-ref", "--format=%(objectname)", "refs/heads/").split()
        clean = dict.fromkeys((head, *map(self._leaks.last_clean, tips)))
        stranded = [tip for tip in clean if self._is_only_here(tip)]
        self._note_origins_tip(head)
        state = (tree, head, self._built_on, *stranded)
        # After an earlier snapshot, a clean one too: the next attempt must not get stale changes.
        if state == self._saved or not (is_dirty or stranded or self._last_snapshot()):
            return
        parents = dict.fromkeys(filter(None, (head, self._last_snapshot(), *stranded)))
        words = (word for parent in parents for word in ("-p", parent))
        message = f"Uncommitted work on {self._branch}\n\n{_BUILT_ON}{self._built_on}"
        snapshot = self._git("commit-tree", "--no-gpg-sign", "-m", message, *words, tree)
        self._last = None
        self._git(*_PUSH, f"{snapshot}:{self._ref}")
        self._last, self._saved = snapshot, state

    def _push_branch(self, *, even_if_new: bool = False) -> None:
        ref = f"refs/heads/{self._branch}"
        tip = self._leaks.last_clean(ref)
        if self._is_only_here(tip) or (even_if_new and not self._origins_tip()):
            self._git(*_PUSH, f"{tip}:{ref}")

    def _origins_tip(self) -> str:
        return self._git("for-each-ref", "--format=%(objectname)", self._tracking)

    def _note_origins_tip(self, head: str) -> None:
        """A tip that the agent only fetched, and did not take in, may be a person's rewrite."""
        if tip := self._origins_tip():
            moved_by = self._git("log", "-1", "--walk-reflogs", "--format=%gs", self._tracking)
            if moved_by == "update by push" or self._contains(head, tip):
                self._built_on = tip

    def _contains(self, later: str, earlier: str) -> bool:
        """False also if this clone lacks `earlier`."""
        return self._git("merge-base", later, earlier, codes=(0, 1, 128)) == earlier

    def _is_only_here(self, commit: str) -> bool:
        return bool(self._git("rev-list", "-1", commit, "--not", "--remotes=origin", "--"))

    def _last_snapshot(self) -> str:
        if self._last is None:
            found = self._git("ls-remote", "origin", self._ref).partition("\t")[0]
            if found:
                self._git("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "origin", found)
            self._last = found
        return self._last

    def _tree(self, head: str, withheld: tuple[str, ...]) -> str:
        """A git tree of the files as they are, but for secrets, made in an index of our own."""
        index = {"GIT_INDEX_FILE": f"{self._worktree}.index", "GIT_LITERAL_PATHSPECS": "1"}
        Path(f"{self._worktree}.index.lock").unlink(missing_ok=True)  # after a timeout
        self._git("read-tree", "--reset", "HEAD", variables=index)
        # Exit 1: it has added all but some file that cannot be read.
        self._git("add", "--all", "--ignore-errors", variables=index, codes=(0, 1))
        tree = self._git("write-tree", variables=index)
        new = self._git("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", "HEAD", tree)
        private = {path for path in new.split("\0") if Path(path).name.startswith(".env")}
        self.left_out = tuple(sorted((private | self._leaks.files(head, tree)) - set(withheld)))
        if paths := (*withheld, *self.left_out):
            listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
            stdin = os.fsencode("\0".join(paths))
            self._git("reset", "--quiet", *listed, head, variables=index, stdin=stdin)
        return self._git("write-tree", variables=index)

    def _git(
        self,
        *words: str,
        variables: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        codes: tuple[int, ...] = (0,),
    ) -> str:
        settings = (word for setting in _SETTINGS for word in ("-c", setting))
        environ = {**self._environ, **(variables or {})}
        ran = programs.run(
            ["git", *settings, *words], environ, self._timeout, cwd=self._worktree, stdin=stdin
        )
        if ran.code not in codes:
            raise OSError(f"git {words[0]}: {ran.complaint}")
        return os.fsdecode(ran.out).strip()
