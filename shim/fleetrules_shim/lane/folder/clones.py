"""A sandboxed lane's folder: a private clone, which shares nothing with the checkout.

Once a lane may have written there, `Git` runs every command in it inside a sandbox. After each turn
we take it back: the checkout gets its commits, and its settings and hooks are ours again.
"""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from fleetrules.agents.confinement import clone as clone_settings
from fleetrules.agents.confinement.clone import ACCESS, INHERITED, SPARSE, matching
from fleetrules.agents.confinement.origin import Setting, github_host
from fleetrules.agents.environment import git_config_text
from fleetrules.model.attempt import read_branch
from fleetrules_shim.lane import guard
from fleetrules_shim.lane.folder import worktrees
from fleetrules_shim.system import files, sandbox
from fleetrules_shim.system.git import CHECKOUT_TIMEOUTS, TRACKING, Git, own_git_dir
from fleetrules_shim.system.sandbox import Clone

# What a worktree's records hold while it has more than commits and files.
_IN_THE_WAY = {
    "modules": "it has submodules",
    "MERGE_HEAD": "it is in the middle of a merge",
    "rebase-merge": "it is in the middle of a rebase",
    "rebase-apply": "it is in the middle of a rebase",
    "CHERRY_PICK_HEAD": "it is in the middle of a cherry-pick",
    "REVERT_HEAD": "it is in the middle of a revert",
}


def prepare(
    git: Git, clone: Clone, folder: Path, branch: str, environ: Mapping[str, str]
) -> tuple[str, ...]:
    """Get a lane's private clone ready, as `worktrees.prepare` does a worktree."""
    checkout, warnings = Path(clone.checkout), list[str]()
    if sandbox.is_private_clone(folder):
        files.write_json(sandbox.clone_record(folder), clone)
        _move_in(git, checkout, folder)  # a killed wake may have got no further
        try:
            take_back(git, folder, environ)
        except OSError as error:
            warnings.append(f"{folder.name} has commits that the checkout may lack: {error}")
        tips = _on_origin(git, checkout, branch)
        git.send(checkout, folder, *(f"+{tip}:{ref}" for ref, tip in tips.items()))
        if TRACKING + branch not in tips:
            git.try_text(folder, "update-ref", "-d", TRACKING + branch)
    else:
        if not worktrees.is_free(folder):  # a hook would run outside, on what a lane has pushed
            worktrees.prepare(git.without_hooks(), checkout, folder, branch)
        make(git, clone, folder, branch, environ)
    return (*warnings, *worktrees.prepare(git, checkout, folder, branch))


def forget_if_removed(folder: Path) -> None:
    """Once somebody has removed a private clone, a worktree may be made in its place."""
    if sandbox.is_private_clone(folder) and worktrees.is_free(folder):
        sandbox.remove_tree(sandbox.side_folder(folder))


def remove(folder: Path) -> None:
    sandbox.remove_tree(folder)
    sandbox.remove_tree(sandbox.side_folder(folder))


def why_unconvertible(git: Git, checkout: Path, folder: Path) -> str:
    """Why the worktree there, if there is one, cannot become a private clone."""
    is_clone = sandbox.is_private_clone(folder)
    if is_clone or not (records := worktrees.records_of(folder, git.common_dir(checkout))):
        return ""
    reasons = [why for name, why in _IN_THE_WAY.items() if (records / name).exists()]
    pointers = ("-G^oid sha256:", "--no-textconv", "HEAD", "--not", "--remotes", "--")
    if git.try_text(folder, "log", "-1", "--format=%h", *pointers):
        reasons.append("it has Git LFS files that are not pushed")
    if not reasons:
        return ""
    remedy = "push its work, and remove it with `git worktree remove --force`"
    return f"it cannot move into the sandbox, since {reasons[0]}; {remedy}"


# Making one


def make(git: Git, clone: Clone, folder: Path, branch: str, environ: Mapping[str, str]) -> None:
    """Clone the checkout, as sparse, shallow or partial as it is. Without a `branch`, at its HEAD.

    A worktree that is in the folder keeps its commits and files, though not what it had staged.
    """
    checkout, draft = Path(clone.checkout), _draft_of(folder)
    if why := why_unconvertible(git, checkout, folder):
        raise OSError(f"{folder}: {why}")
    source = checkout if worktrees.is_free(folder) else folder
    common, records = git.common_dir(checkout).resolve(), draft / ".git"
    refs, head = _refs_and_head(git, checkout, source, branch)
    sandbox.remove_tree(draft)
    draft.parent.parent.mkdir(mode=0o700, exist_ok=True)
    draft.mkdir(parents=True)

    # It borrows the checkout's objects until it has packed its own. What a partial clone lacks for
    # this one tree comes from origin, with the operator's login: no lane has been here yet.
    theirs, address = git.settings(checkout), git.text(checkout, "remote", "get-url", "origin")
    access = [("lfs.storage", str(common / "lfs")), *matching(ACCESS, theirs)]
    outside = git.without_hooks([*access, ("remote.origin.url", address)])
    outside.text(draft, "init", "--quiet", "--template=")
    (records / "info").mkdir(exist_ok=True)
    with (records / "config").open("ab") as file:
        own = (*matching(INHERITED, theirs), *matching(SPARSE, git.settings(source)))
        file.write(os.fsencode(git_config_text(own)))
    (borrowed := records / "objects/info/alternates").write_bytes(bytes(common / "objects"))
    for name in ("shallow", "info/sparse-checkout"):
        if (path := _git_path(git, source, name)).is_file():
            shutil.copy(path, records / name)
    created = "".join(f"create {ref} {commit}\n" for ref, commit in refs.items())
    outside.text(draft, "update-ref", "--stdin", stdin=created)
    (records / "HEAD").write_text(f"{head}\n", "utf-8")
    if base := git.base_name(checkout):
        outside.text(draft, "symbolic-ref", f"{TRACKING}HEAD", TRACKING + base)
    slowly = partial(outside.text, draft, timeouts=CHECKOUT_TIMEOUTS)
    slowly("reset", "--quiet", "--hard", "--no-recurse-submodules")
    # Not `repack`, which in a partial clone leaves out a local commit that origin has built on.
    objects = slowly("rev-list", "--all", "--objects", "--no-object-names", "--missing=allow-any")
    pack = slowly("pack-objects", "-q", ".git/objects/pack/pack", stdin=f"{objects}\n")
    if matching(r"remote\.origin\.promisor", theirs):
        (records / f"objects/pack/pack-{pack}.promisor").touch()
    borrowed.unlink()

    _copy_ignored_names(git, checkout, records, environ)
    _restore(git, checkout, records, environ)
    _start_lanes_home(git, checkout, folder, environ)
    files.write_json(sandbox.clone_record(folder), clone)
    _move_in(git, checkout, folder)


def _draft_of(folder: Path) -> Path:
    return sandbox.side_folder(folder) / "draft"


def _git_path(git: Git, folder: Path, name: str) -> Path:
    return folder / git.text(folder, "rev-parse", "--git-path", name)


def _refs_and_head(
    git: Git, checkout: Path, source: Path, branch: str
) -> tuple[dict[str, str], str]:
    """The lane's branches, origin's base branch with its tags, and none of the operator's."""
    origin, refs = git.origin(checkout), _on_origin(git, checkout, branch)
    if base := origin.tip(git.base_name(checkout)):
        refs |= _tips(git, checkout, f"--merged={base}", "refs/tags")
        refs[f"refs/heads/{git.base_name(checkout)}"] = base  # for `git diff main`
    current = branch if source == checkout else worktrees.current_branch(git, source)
    if branch:
        refs[f"refs/heads/{branch}"] = git.start_point(checkout, branch)
        also = [f"refs/heads/{current}"] if current else []
        refs |= _tips(git, checkout, *_lanes_branches(branch), *also)
    return refs, f"ref: refs/heads/{current}" if current else git.text(source, "rev-parse", "HEAD")


def _on_origin(git: Git, checkout: Path, branch: str) -> dict[str, str]:
    """The tracking refs of the base branch and of the lane's, fetched on the way."""
    origin = git.origin(checkout)
    names = (git.base_name(checkout), branch)
    return {TRACKING + name: tip for name in names if (tip := origin.tip(name))}


def _lanes_branches(branch: str) -> tuple[str, str]:
    first = branch.partition("-")[0]  # reworks add `-2` and so on
    return f"refs/heads/{first}", f"refs/heads/{first}-*"


def _tips(git: Git, folder: Path, *which: str) -> dict[str, str]:
    rows = git.lines(folder, "for-each-ref", "--format=%(refname) %(objectname)", *which)
    found = (re.fullmatch(r"(refs/\S+) ([0-9a-f]{40,64})", row) for row in rows)
    return {each[1]: each[2] for each in found if each}


def _move_in(git: Git, checkout: Path, folder: Path) -> None:
    """Put the draft in the folder's place, or only its git folder among a worktree's files."""
    draft = _draft_of(folder)
    if (draft / ".git").exists() and worktrees.is_free(folder):
        # git may still have the lane's branch checked out in a worktree that somebody removed.
        with suppress(FileNotFoundError):
            folder.rmdir()
        git.try_text(checkout, "worktree", "remove", "--force", "--force", str(folder))
        draft.rename(folder)
    elif (draft / ".git").exists():
        if records := worktrees.records_of(folder, git.common_dir(checkout)):
            shutil.rmtree(records)
        (folder / ".git").unlink(missing_ok=True)
        (draft / ".git").rename(folder / ".git")
    sandbox.remove_tree(draft)


def _copy_ignored_names(
    git: Git, checkout: Path, records: Path, environ: Mapping[str, str]
) -> None:
    config_home = Path(environ.get("XDG_CONFIG_HOME") or files.home(environ) / ".config")
    users = git.try_text(checkout, "config", "--path", "core.excludesFile")
    lists = (Path(users or config_home / "git/ignore"), _git_path(git, checkout, "info/exclude"))
    ignored = "".join(f"{files.text_or_empty(path)}\n" for path in lists)
    (records / "info/exclude").write_text(ignored, "utf-8")


def _start_lanes_home(git: Git, checkout: Path, folder: Path, environ: Mapping[str, str]) -> None:
    """Give git there an identity, for a test suite's repositories, and https for submodules."""
    home, host = sandbox.lanes_home(folder.parent), github_host(environ)
    over_ssh = (f"git@{host}:", f"ssh://git@{host}/")
    settings = [(f"url.https://{host}/.insteadOf", start) for start in over_ssh]
    settings += matching(r"user\.(name|email)", git.settings(checkout))
    home.mkdir(mode=0o700, exist_ok=True)
    with suppress(FileExistsError), (home / ".gitconfig").open("xb") as file:
        file.write(os.fsencode(git_config_text(settings)))


# Lending it to a turn, and taking it back


def lend(git: Git, folder: Path, signing: Iterable[Setting]) -> None:
    """Add the settings that hold only while a lane works."""
    theirs = git.settings(Path(sandbox.read_clone(folder).checkout))
    for name, value in (*signing, *_hooks_in_the_tree(theirs)):
        git.text(folder, "config", "--replace-all", name, value)


def _hooks_in_the_tree(settings: list[tuple[str, str, str]]) -> list[Setting]:
    """With husky, say, each worktree has its own hooks, and a lane can write them."""
    path = dict(matching(r"core\.hookspath", settings)).get("core.hookspath", "")
    return [("core.hooksPath", path)] if path and not path.startswith(("/", "~")) else []


def take_back(git: Git, folder: Path, environ: Mapping[str, str]) -> None:
    """Make the folder safe for the operator's git, and give the checkout the lane's commits."""
    checkout = Path(sandbox.read_clone(folder).checkout)
    if records := _records_inside(folder, folder):
        _restore(git, checkout, records, environ)
        try:
            _disarm_nested(git, checkout, folder, Path())
        finally:
            _copy_commits_out(git, checkout, folder)


def _records_inside(folder: Path, tree: Path) -> Path | None:
    """The tree's git folder. A `.git` that leads to settings anywhere else is set aside."""
    if not tree.resolve().is_relative_to(folder.resolve()) or not (found := own_git_dir(tree)):
        return None
    if found.resolve().is_relative_to(folder.resolve()) and not os.path.lexists(
        found / "commondir"
    ):
        return found.resolve() if found.is_dir() else None
    (tree / ".git").rename(tree / f".git-set-aside-{os.urandom(4).hex()}")
    return None


def _restore(git: Git, checkout: Path, records: Path, environ: Mapping[str, str]) -> None:
    theirs, address = git.settings(checkout), git.text(checkout, "remote", "get-url", "origin")
    ours = [
        *matching(INHERITED, theirs),
        ("remote.origin.url", guard.address_for_a_token(git, checkout, address, environ)),
    ]
    _disarm(git, checkout, records, ours, is_nested=False)
    if not _hooks_in_the_tree(theirs) and (hooks := _git_path(git, checkout, "hooks")).is_dir():
        shutil.copytree(hooks, records / "hooks", ignore_dangling_symlinks=True)


def _disarm(
    git: Git, checkout: Path, records: Path, ours: list[Setting], *, is_nested: bool
) -> None:
    """Remove the hooks, and each setting that could run something, and add `ours`."""
    if _hooks_in_the_tree(git.settings(checkout)):  # which the operator may have set for all
        ours = [*ours, ("core.hooksPath", os.devnull)]
    for name, added in (("config", ours), ("config.worktree", [])):
        path = records / name
        is_plain = path.is_file() and not path.is_symlink()
        found = git.settings(checkout, path) if is_plain else []
        kept = clone_settings.harmless(found, is_nested=is_nested)
        text = os.fsencode(git_config_text([*(each for each in kept if each not in added), *added]))
        draft = records / f"{name}.ours"
        sandbox.remove_tree(draft)
        if text:
            draft.write_bytes(text)
            draft.replace(path)
        else:
            sandbox.remove_tree(path)
    sandbox.remove_tree(records / "hooks")


def _disarm_nested(git: Git, checkout: Path, folder: Path, inner: Path) -> None:
    """`git status` enters each repository that the index names, and obeys its settings."""
    listed = git.raw(folder, "-C", str(folder / inner), "ls-files", "--stage", "-z")
    for name in dict.fromkeys(re.findall(rb"(?:\A|\0)160000 [^\t]*\t([^\0]+)", listed)):
        tree = folder / inner / os.fsdecode(name)
        is_deeper = (folder / inner).resolve() in tree.resolve().parents  # a link may lead back
        if is_deeper and (records := _records_inside(folder, tree)):
            if records == _records_inside(folder, folder):
                continue
            _disarm(git, checkout, records, [], is_nested=True)
            with suppress(OSError):  # then the operator's git cannot read it either
                _disarm_nested(git, checkout, folder, tree.relative_to(folder))


def _copy_commits_out(git: Git, checkout: Path, folder: Path) -> None:
    first = f"fleet/{folder.name.removeprefix('lane-')}"
    if not read_branch(first):
        return  # a scratch folder
    listed = _tips(git, folder, *_lanes_branches(first))
    tips = {ref.removeprefix("refs/heads/"): commit for ref, commit in listed.items()}
    head = worktrees.own_tip(git, folder)
    others = (f"--exclude=origin/{first}", f"--exclude=origin/{first}-*", "--remotes")
    if head and worktrees.commits_beyond(git, folder, tips.values(), *others, tip=head):
        # It works on a branch of another name, or on none.
        latest = max((first, *tips), key=lambda name: read_branch(name) or (0, 0))
        goes_on = latest not in tips or git.contains(folder, head, tips[latest])
        tips[latest if goes_on else f"{latest}-at-{head[:7]}"] = head
    ours = _tips(git, checkout, *_lanes_branches(first))
    news = {name: tip for name, tip in tips.items() if ours.get(f"refs/heads/{name}") != tip}
    if news:
        try:
            git.collect(checkout, folder, *set(news.values()))
        except OSError:  # they may build on commits of origin's that the clone has only in part
            for name in (first, *news):
                _on_origin(git, checkout, name)
            git.collect(checkout, folder, *set(news.values()))
    for name, commit in news.items():
        old = ours.get(f"refs/heads/{name}")
        if old and git.contains(checkout, old, commit):
            continue
        # The operator may have committed there, or have the branch checked out.
        is_the_lanes = not old or git.commit_of(folder, old)
        move = ("branch", "--force", "--no-track")
        if not (is_the_lanes and git.succeeds(checkout, *move, name, commit)):
            git.text(checkout, *move, f"{name}-at-{commit[:7]}", commit)
