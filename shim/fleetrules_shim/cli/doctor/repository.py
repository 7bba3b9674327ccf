"""`doctor`'s checks of the repository: the checkout, its origin, and GitHub. None writes."""

import os
import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from fleetrules.formats import log_lines
from fleetrules.formats.text import decode, split_lines
from fleetrules.operator import doctor
from fleetrules.operator.doctor import Finding
from fleetrules_shim.adapters.github.first_day import RepositoryClient
from fleetrules_shim.adapters.github.gh import GitHubFailed
from fleetrules_shim.adapters.github.graphql import OPTIONAL
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.adapters.state.rulebook import ref_was_dropped
from fleetrules_shim.checkout import upgrade
from fleetrules_shim.system import files, programs
from fleetrules_shim.system.git import TRACKING, Listing, branch_named_by

_STALE_LOCK_SECONDS = 60  # git holds a ref's lock for a moment
_FILTER_COMMANDS = ("process", "smudge")
_IDENTITIES = ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT")


def check_git(machine: Machine) -> Iterator[Finding]:
    """Find what in the checkout or its origin would make every start fail."""
    git, local = machine.git, machine.local
    homes = upgrade.homes_with_attempts(files.homes(local.environ), local.state_in)
    for rival in (
        state for state in map(local.state_in, homes) if not files.same_path(state, local.state)
    ):
        message = f"{rival} holds attempts too, which wakes in {local.state} do not see"
        yield Finding("fail", "folders", message, upgrade.TWO_STATES_REMEDY)
    if not programs.find("git", local.environ):  # the library's findings report that
        return
    try:
        common = local.checkout / git.text(local.checkout, "rev-parse", "--git-common-dir")
    except OSError as error:
        remedy = "git status"
        if "dubious ownership" in str(error) or "unsafe repository" in str(error):
            remedy = f'git config --global --add safe.directory "{local.checkout.as_posix()}"'
        yield Finding("fail", "checkout", str(error), remedy)
        return
    listing = yield from _check_origin(machine)
    yield from _check_refs_and_folders(machine, common)
    yield from _check_locks(common, listing, local.settings.rules_ref)
    yield from _check_commits_and_hooks(machine)
    yield from _check_filters(machine)
    yield from _check_rules_against_origin(machine)


def check_base(machine: Machine, base: str) -> Iterator[Finding]:
    try:
        machine.git.for_base(base).require_base(machine.local.checkout)
    except files.UnknownError as error:
        yield Finding("fail", "origin", str(error.unknown), "push that branch, or mend the setting")


def awaits_fetch(machine: Machine) -> bool:
    """Whether the branch of `rules-ref` is on origin, but has not been fetched yet."""
    git, checkout, ref = machine.git, machine.local.checkout, machine.local.settings.rules_ref
    if not (branch := branch_named_by(ref)) or git.commit_of(checkout, ref):
        return False
    listing = files.or_default(None, git.origin(checkout).listing)
    return bool(listing and (listing.default if branch == "HEAD" else branch) in listing.branches)


def _check_origin(machine: Machine) -> Generator[Finding, None, Listing | None]:
    """Check origin's branches, and return their listing if origin answers."""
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


def _check_refs_and_folders(machine: Machine, common: Path) -> Iterator[Finding]:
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


def _check_locks(common: Path, listing: Listing | None, ref: str) -> Iterator[Finding]:
    """Find locks that a killed git has left. One that blocks every start's fetch is a failure."""
    fetched = filter(None, (listing and listing.default, branch_named_by(ref)))
    vital = {common / f"{TRACKING}{branch}.lock" for branch in fetched}
    vital.add(common / "reftable/tables.list.lock")
    found = {*vital, common / "packed-refs.lock", common / "shallow.lock", common / "config.lock"}
    for pattern in ("refs/heads/fleet/*.lock", f"{TRACKING}fleet/*.lock", "worktrees/*/index.lock"):
        found.update(common.glob(pattern))
    for lock in sorted(found):
        with suppress(OSError):
            old = time.time() - lock.stat().st_mtime > _STALE_LOCK_SECONDS
            if old or (lock in vital and _stays_for_a_second(lock)):
                remedy = f'if no git is running, delete "{lock}"'
                name = lock.relative_to(common).as_posix()
                level: Literal["fail", "warn"] = "fail" if lock in vital else "warn"
                yield Finding(level, "checkout", f"git has left the lock {name}", remedy)


def _stays_for_a_second(lock: Path) -> bool:
    time.sleep(1)
    return lock.exists()


def _check_commits_and_hooks(machine: Machine) -> Iterator[Finding]:
    git, checkout = machine.git, machine.local.checkout
    if not all(git.succeeds(checkout, "var", who) for who in _IDENTITIES):
        remedy = "git config user.name NAME; git config user.email ADDRESS"
        yield Finding("warn", "checkout", "git has no identity, so lanes cannot commit", remedy)
    # A wake only warns of a failed hook. Without git-lfs, that failure leaves files missing.
    hook = git.try_text(checkout, "rev-parse", "--git-path", "hooks/post-checkout") or ""
    script = files.or_default(b"", lambda: files.read_bytes(checkout / hook))
    lfs = b"git lfs" in script or b"git-lfs" in script
    if lfs and not git.succeeds(checkout, "lfs", "version"):
        message = "the post-checkout hook needs git-lfs, so a lane's large files would be missing"
        yield Finding("warn", "checkout", message, "install git-lfs, on the scheduler's PATH too")


def _check_filters(machine: Machine) -> Iterator[Finding]:
    """Find required filters whose program is missing: git then refuses to check files out."""
    local = machine.local
    ask_git = partial(machine.git.try_text, local.checkout)
    required = ask_git("config", "--type=bool", "--get-regexp", r"^filter\..*\.required$")
    for name in re.findall(r"(?m)^filter\.([\w.-]+)\.required true$", required or ""):
        commands = (ask_git("config", f"filter.{name}.{key}") for key in _FILTER_COMMANDS)
        words = next((command for command in commands if command is not None), "").split()
        program = words[0].strip("\"'") if words else f"filter.{name}.smudge"
        used = ask_git("ls-files", f":(attr:filter={name})")
        if used and not programs.find(program, local.environ):
            message = f"no worktree can be checked out: the filter {name} needs {program}"
            yield Finding("fail", "checkout", message, "install it, on the scheduler's PATH too")


def _check_rules_against_origin(machine: Machine) -> Iterator[Finding]:
    """Compare the rules with origin's as last fetched, ignoring line ends, which git converts."""
    rulebook, ref = machine.rulebook, machine.local.settings.rules_ref

    def first_readable(*reads: Callable[[], bytes]) -> list[str] | None:
        for read in reads:
            with suppress(OSError):
                return decode(read(), "").map(split_lines).value_or(None)
        return None

    local = first_readable(rulebook.in_checkout)
    origin = first_readable(
        lambda: rulebook.at_ref(ref or "origin/HEAD", fetch=False),
        lambda: rulebook.at_ref("origin/main", fetch=False),
    )
    path = rulebook.path_in_repository
    if local is not None and origin is None and not awaits_fetch(machine):
        remedy = f"git add {path}, then commit and push"
        yield Finding("warn", "rules", f"origin has no {path}", remedy)
    elif local is not None and origin not in (None, local):
        remedy = f"git diff {ref or 'origin/HEAD'} -- {path}"
        yield Finding("warn", "rules", f"{path} differs from origin's", remedy)


def check_github(machine: Machine) -> Iterator[Finding]:
    """Find what would keep this login from claiming, labelling or reporting on GitHub."""
    local, settings = machine.local, machine.local.settings
    try:
        client = RepositoryClient(settings.repo, local.environ, settings.gh_timeout)
        board_issue, lacks = client.probe(settings.board_issue)
    except GitHubFailed as failure:
        why = log_lines.github_error(failure.error)
        yield Finding("warn", "labels", f"they could not be read ({why})", "fleetrules doctor")
        return
    if (repo := client.name).lower() != settings.repo.lower():
        remedy = f"name {repo} in EDDA_REPO, or run fleetrules install . --repo {repo}"
        yield Finding("warn", "github", f"{settings.repo} is now {repo}", remedy)
    yield from doctor.check_repository(client.about, client.missing_labels)
    yield from doctor.check_access(client.about, client.viewer, client.scopes)
    if board_issue:
        yield from doctor.check_board_issue(client.about, board_issue)
    for name in sorted(lacks):
        message = f"this server lacks {name}: {OPTIONAL[name]}"
        yield Finding("warn", "github", message, "have the Enterprise Server upgraded")
