"""A checkout's origin: asked once what it has, and fetched from only where ours differs.

Remote-tracking refs are a cache of that answer, and the only refs that are deleted here.
"""

from pathlib import Path
from typing import NamedTuple

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules_shim.adapters.system.git import Git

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
