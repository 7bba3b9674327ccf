"""Reading files from `rules-ref`, which must never be older than origin's in silence."""

from pathlib import Path

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules_shim.adapters.system.git import Git
from fleetrules_shim.adapters.system.origin import Listing, Origin, branch_named_by


def fetch(git: Git, checkout: Path, ref: str) -> Result[object, str]:
    origin, branch = Origin.of(git, checkout), branch_named_by(ref)
    if branch is None:  # a tag, a commit or a local branch: only the first use needs origin
        if git.commit_of(checkout, ref):
            return Success(None)
        tag = f"refs/tags/{ref.removeprefix('refs/').removeprefix('tags/')}"
        is_commit = len(ref) >= 40 and ref.isalnum()
        return origin.fetch(ref if is_commit else f"{tag}:{tag}")
    tip = origin.default_tip() if branch == "HEAD" else origin.tip(branch)
    if is_successful(tip) and tip.unwrap() is None:
        return origin.listing().bind(lambda found: Failure("; ".join(dropped(ref, found))))
    return tip


def dropped(ref: str, listing: Listing) -> tuple[str, str]:
    """What is wrong with a `rules-ref` that origin does not have, and the remedy."""
    instead = f"origin/{listing.default}" if listing.default else "a branch that origin has"
    return f"rules-ref is {ref}, which is gone from origin", f"set rules-ref to {instead}"


def read(git: Git, checkout: Path, ref: str, path: str) -> Result[bytes, str]:
    def explained(why: str) -> str:
        if "invalid object name" not in why.lower():
            return why
        return f"rules-ref is {ref}, which is gone from origin or has yet to be fetched by a wake"

    return git.raw(checkout, "cat-file", "blob", f"{ref}:{path}").alt(explained)


def lacks(git: Git, checkout: Path, ref: str, path: str) -> bool:
    """False when git cannot say, so that the reading names the fault."""
    return git.text(checkout, "ls-tree", "--full-tree", ref, "--", path) == Success("")
