"""The checkout and its origin: what would make every start fail. Nothing here writes."""

import os
import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from fleetrules.formats.text import decode, split_lines
from fleetrules.operator.doctor import Finding
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.state.rulebook import ref_was_dropped
from fleetrules_shim.adapters.system import files, programs
from fleetrules_shim.adapters.system.git import TRACKING, Listing, branch_named_by
from fleetrules_shim.cli.setup.doctor import disk

_STALE_SECONDS = 60  # git holds a ref's lock for a moment
_FILTERS = ("process", "smudge")
_IDENTITIES = ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT")


def examine(machine: Machine) -> Iterator[Finding]:
    git, local = machine.git, machine.local
    for rival in config.rival_state_folders(local):
        message = f"{rival} holds attempts too, which wakes in {local.state} do not see"
        yield Finding("fail", "folders", message, config.TWO_STATES_REMEDY)
    if not programs.find("git", local.environ):  # the snapshot tells of it
        return
    try:
        common = local.checkout / git.text(local.checkout, "rev-parse", "--git-common-dir")
    except OSError as error:
        remedy = "git status"
        if "dubious ownership" in str(error) or "unsafe repository" in str(error):
            remedy = f'git config --global --add safe.directory "{local.checkout.as_posix()}"'
        yield Finding("fail", "checkout", str(error), remedy)
        return
    listing = yield from _origin(machine)
    yield from _repository(machine, common)
    yield from _locks(common, listing, local.settings.rules_ref)
    yield from _commits_and_hooks(machine)
    yield from _filters(machine)
    yield from _rules_against_origin(machine)
    if listing:
        yield from disk.examine(machine)


def awaits_fetch(machine: Machine) -> bool:
    """Whether origin has the branch of `rules-ref`, and only no wake has fetched it yet."""
    git, checkout, ref = machine.git, machine.local.checkout, machine.local.settings.rules_ref
    if not (branch := branch_named_by(ref)) or git.commit_of(checkout, ref):
        return False
    listing = files.or_default(None, git.origin(checkout).listing)
    return bool(listing and (listing.default if branch == "HEAD" else branch) in listing.branches)


def _origin(machine: Machine) -> Generator[Finding, None, Listing | None]:
    git, checkout, ref = machine.git, machine.local.checkout, machine.local.settings.rules_ref
    if not git.succeeds(checkout, "remote", "get-url", "origin"):
        remedy = "git remote add origin URL"
        yield Finding("fail", "checkout", "it has no origin to fetch from", remedy)
        return None
    try:
        listing = git.origin(checkout).listing()
    except OSError as error:
        remedy = "make `git ls-remote origin` work unprompted: gh auth setup-git"
        yield Finding("fail", "origin", f"no fetch can work: {error}", remedy)
        return None
    if listing.default:
        yield Finding("ok", "origin", f"it answers, and its default branch is {listing.default}")
    else:
        remedy = "push a branch, and make it the repository's default"
        yield Finding("fail", "origin", "it has no default branch to start lanes from", remedy)
    if "fleet" in listing.branches:
        message = "its branch named fleet makes it refuse every push to fleet/ghN"
        yield Finding("fail", "origin", message, "rename that branch on origin")
    if ref and (branch := branch_named_by(ref)) is None:
        message = f"rules-ref is {ref}, which is no branch of origin, so it is never updated"
        yield Finding("warn", "rules", message, "to follow a branch, set it to origin/BRANCH")
    elif ref and (listing.default if branch == "HEAD" else branch) not in listing.branches:
        yield Finding("fail", "rules", *ref_was_dropped(ref, listing))
    return listing


def _repository(machine: Machine, common: Path) -> Iterator[Finding]:
    git, checkout = machine.git, machine.local.checkout
    if git.commit_of(checkout, "refs/heads/fleet"):
        message = "a branch named fleet keeps git from making any fleet/ghN"
        yield Finding("fail", "checkout", message, "git branch -m fleet fleet-old")
    # A fetch checks what it brought against every ref and every worktree's HEAD.
    try:
        git.text(checkout, "rev-list", "--quiet", "--no-walk", "--all", timeouts=4)
    except OSError as error:
        message = f"a damaged ref fails every fetch: {error}"
        yield Finding("fail", "checkout", message, "git fsck, then delete or restore that ref")
    for folder in (common, *(common / name for name in ("objects", "refs/heads", "worktrees"))):
        if folder.is_dir() and not os.access(folder, os.W_OK):
            remedy = f"give {folder} back to the user who runs the wakes"
            yield Finding("fail", "checkout", f"{folder} cannot be written", remedy)


def _locks(common: Path, listing: Listing | None, ref: str) -> Iterator[Finding]:
    """A git that was killed leaves them. Those on what every start fetches stop the fleet."""
    fetched = filter(None, (listing and listing.default, branch_named_by(ref)))
    vital = {common / f"{TRACKING}{branch}.lock" for branch in fetched}
    vital.add(common / "reftable/tables.list.lock")
    found = {*vital, common / "packed-refs.lock", common / "shallow.lock", common / "config.lock"}
    for pattern in ("refs/heads/fleet/*.lock", f"{TRACKING}fleet/*.lock", "worktrees/*/index.lock"):
        found.update(common.glob(pattern))
    for lock in sorted(found):
        with suppress(OSError):
            old = time.time() - lock.stat().st_mtime > _STALE_SECONDS
            if old or (lock in vital and _outlasts_a_moment(lock)):
                remedy = f'if no git is running, delete "{lock}"'
                name = lock.relative_to(common).as_posix()
                level: Literal["fail", "warn"] = "fail" if lock in vital else "warn"
                yield Finding(level, "checkout", f"git has left the lock {name}", remedy)


def _outlasts_a_moment(lock: Path) -> bool:
    time.sleep(1)
    return lock.exists()


def _commits_and_hooks(machine: Machine) -> Iterator[Finding]:
    git, checkout = machine.git, machine.local.checkout
    if not all(git.succeeds(checkout, "var", who) for who in _IDENTITIES):
        remedy = "git config user.name NAME; git config user.email ADDRESS"
        yield Finding("warn", "checkout", "git has no identity, so lanes cannot commit", remedy)
    veto = git.try_text(checkout, "rev-parse", "--git-path", "hooks/reference-transaction") or ""
    if os.path.isfile(checkout / veto) and os.access(checkout / veto, os.X_OK):
        message = "its reference-transaction hook fails every start if it refuses a new branch"
        yield Finding("warn", "checkout", message, "make sure that it allows fleet/ghN")
    # A hook that fails is only a warning in the log, unless it stands for files that are missing.
    hook = git.try_text(checkout, "rev-parse", "--git-path", "hooks/post-checkout") or ""
    script = files.or_default(b"", lambda: files.read_bytes(checkout / hook))
    lfs = b"git lfs" in script or b"git-lfs" in script
    if lfs and not git.succeeds(checkout, "lfs", "version"):
        message = "the post-checkout hook needs git-lfs, so a lane's large files would be missing"
        yield Finding("warn", "checkout", message, "install git-lfs, on the scheduler's PATH too")


def _filters(machine: Machine) -> Iterator[Finding]:
    """git refuses to check a file out without its required filter, as with git-lfs off PATH."""
    git, local = machine.git, machine.local
    required = git.try_text(
        local.checkout, "config", "--type=bool", "--get-regexp", r"^filter\..*\.required$"
    )
    for name in re.findall(r"(?m)^filter\.([\w.-]+)\.required true$", required or ""):
        commands = (
            git.try_text(local.checkout, "config", f"filter.{name}.{key}") for key in _FILTERS
        )
        words = next((command for command in commands if command is not None), "").split()
        program = words[0].strip("\"'") if words else f"filter.{name}.smudge"
        used = git.try_text(local.checkout, "ls-files", f":(attr:filter={name})") or ""
        if used and not programs.find(program, local.environ):
            message = f"no worktree can be checked out: the filter {name} needs {program}"
            yield Finding("fail", "checkout", message, "install it, on the scheduler's PATH too")


def _rules_against_origin(machine: Machine) -> Iterator[Finding]:
    """As of the last fetch. Line ends may differ: git converts them."""
    rulebook, ref = machine.rulebook, machine.local.settings.rules_ref

    def lines(*reads: Callable[[], bytes]) -> list[str] | None:
        for read in reads:
            with suppress(OSError):
                return decode(read(), "").map(split_lines).value_or(None)
        return None

    local = lines(rulebook.in_checkout)
    origin = lines(
        lambda: rulebook.at_ref(ref or "origin/HEAD", fetch=False),
        lambda: rulebook.at_ref("origin/main", fetch=False),
    )
    path = rulebook.path_in_repository
    if local is not None and origin is None and not awaits_fetch(machine):
        yield Finding(
            "warn", "rules", f"origin has no {path}", f"git add {path}, then commit and push"
        )
    elif local is not None and origin not in (None, local):
        remedy = f"git diff {ref or 'origin/HEAD'} -- {path}"
        yield Finding("warn", "rules", f"{path} differs from origin's (R25)", remedy)
