"""The repository: what would keep this login from claiming, labelling or reporting there."""

from collections.abc import Iterator
from functools import partial

from fleetrules.board.github_json import Node
from fleetrules.formats import log_lines
from fleetrules.model.board import READY_LABEL
from fleetrules.operator.doctor import Finding
from fleetrules_shim.adapters.github import graphql
from fleetrules_shim.adapters.github.gh import Gh, GitHubFailed
from fleetrules_shim.adapters.github.graphql import (
    OPTIONAL,
    PAGES,
    Ask,
    Batches,
    Shape,
    Stub,
)
from fleetrules_shim.adapters.machine import Machine

_MAX_COMMENTS = 2_500
_MAY_WRITE = ("WRITE", "MAINTAIN", "ADMIN")


def examine(machine: Machine) -> Iterator[Finding]:
    settings = machine.local.settings
    gh = Gh(machine.local.environ, settings.gh_timeout, machine.clock)
    batches = Batches(gh, settings.repo, machine.clock, Shape(PAGES[0]))
    try:
        found = _look(batches, settings.board_issue)
    except (GitHubFailed, Stub) as failure:
        why = (
            log_lines.github_error(failure.error) if isinstance(failure, GitHubFailed) else "a stub"
        )
        yield Finding("warn", "labels", f"they could not be read ({why})", "fleetrules doctor")
        return
    repo = batches.full_name
    if repo.lower() != settings.repo.lower():
        remedy = f"name {repo} in EDDA_REPO, or run fleetrules install . --repo {repo}"
        yield Finding("warn", "github", f"{settings.repo} is now {repo}", remedy)
    yield from _repository(found, batches)
    yield from _access(found["permission"], batches)
    if found["board"]:
        yield from _board_issue(found["board"], found["permission"], repo)
    for name in sorted(batches.shape.lacks):
        message = f"this server lacks {name}: {OPTIONAL[name]}"
        yield Finding("warn", "github", message, "have the Enterprise Server upgraded")


def _look(batches: Batches, board_issue: int) -> Node:
    """Also asks for every field that a wake may use, to learn which of them the server lacks."""

    def board(shape: Shape) -> str:
        fields = f"locked {graphql.issue_fields(shape, 1)} {graphql.history_fields(shape)}"
        return graphql.numbered("issue", board_issue, fields)

    found: Node = {}
    for name, field in {
        "permission": lambda _: "viewerPermission",
        "archived": lambda _: "isArchived",
        "label": lambda _: f'label(name:"{READY_LABEL}"){{name}}',
        "board": board,
        "pulls": lambda shape: graphql.merged_pulls(shape, None, 1),
    }.items():
        batches.ask(Ask(field, partial(found.__setitem__, name)))
    batches.drain()
    return found


def _repository(found: Node, batches: Batches) -> Iterator[Finding]:
    repo = batches.full_name
    if found["archived"]:
        message = f"{repo} is archived, so nothing can be claimed"
        yield Finding("fail", "github", message, f"gh repo unarchive {repo}")
    if not batches.has_issues:
        message = f"issues are disabled in {repo}"
        yield Finding("fail", "github", message, f"gh repo edit {repo} --enable-issues")
    if found["label"]:
        yield Finding("ok", "labels", f"{READY_LABEL} exists")
    else:
        message = f"there is no {READY_LABEL} label, so nothing starts"
        yield Finding("warn", "labels", message, f"gh label create {READY_LABEL} --repo {repo}")


def _access(permission: str | None, batches: Batches) -> Iterator[Finding]:
    repo, remedy = batches.full_name, f"ask for write access to {batches.full_name}"
    if permission is None and batches.viewer.endswith("[bot]"):
        message = "GitHub does not say whether an app has write access"
        remedy = "see that the app may write issues, pull requests and contents"
        yield Finding("warn", "github", message, remedy)
    elif permission == "TRIAGE":
        message = f"this login has no write access to {repo}: it can claim, but not push"
        yield Finding("warn", "github", message, remedy)
    elif permission not in _MAY_WRITE:
        message = f"this login may not label issues: it has no write access to {repo}"
        yield Finding("fail", "labels", message, remedy)
    if batches.scopes and not {"repo", "public_repo"} & set(batches.scopes):
        message = "this token lacks the repo scope, so it has no write access"
        yield Finding("fail", "github", message, "gh auth refresh --scopes repo")


def _board_issue(issue: Node, permission: str | None, repo: str) -> Iterator[Finding]:
    which = f"{issue['number']} --repo {repo}"
    if issue["locked"] and permission in _MAY_WRITE:
        message = "the board issue is locked: only those with write access can report there"
        yield Finding("warn", "board", message, f"gh issue unlock {which}")
    elif issue["locked"]:
        message = "the board issue is locked, and this login may not comment on it"
        yield Finding("fail", "board", message, f"gh issue unlock {which}")
    if issue["state"] != "OPEN":
        message = "the board issue is closed, where alarms are easily missed"
        yield Finding("warn", "board", message, f"gh issue reopen {which}")
    if issue["comments"]["totalCount"] >= _MAX_COMMENTS:
        message = f"the board issue is full: GitHub takes no comment after {_MAX_COMMENTS:,}"
        remedy = "open a new one, and on each machine run fleetrules install . --board NUMBER"
        yield Finding("fail", "board", message, remedy)
