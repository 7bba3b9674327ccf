"""What `init` decides: whether a repository can have a fleet, and which issue is its board."""

import json
import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from fleetrules.board.survey import is_insider
from fleetrules.formats import protocol
from fleetrules.model.board import CLAIMED_LABEL, READY_LABEL, REWORK_LABEL, Issue

BOARD_TITLE = "Fleet board"
BOARD_BODY = "fleetrules posts its status and its alarms here. Please leave this issue open."
LABELS = {  # each with its colour and its description
    READY_LABEL: ("0e8a16", "An agent may start on this"),
    REWORK_LABEL: ("fbca04", "Give this one more turn"),
    CLAIMED_LABEL: ("c5def5", "An agent works on this"),
}
MAY_WRITE = ("WRITE", "MAINTAIN", "ADMIN")
_FOR_A_SHELL = r"[|&;<>$`*?\n]|^\s*\w+=|(^|\s)[~#]"


class Repository(NamedTuple):
    """`permission` is None for an app, of which GitHub does not say. `parent` is a fork's."""

    name: str
    permission: str | None
    archived: bool
    has_issues: bool
    parent: str = ""


def why_unfit(repository: Repository, *, was_named: bool) -> str:
    """Why no fleet can work there, with the remedy. A fork is taken only if it `was_named`."""
    name = repository.name
    if repository.parent and not was_named:
        return (
            f"origin is {name}, a fork of {repository.parent}; run this in a clone of"
            f" {repository.parent}, or give --repo {name} to work on the fork's own issues"
        )
    if repository.permission not in (None, *MAY_WRITE):
        return f"this login has no write access to {name}; ask for it, or run gh auth login"
    if repository.archived:
        return f"{name} is archived; run gh repo unarchive {name}"
    if not repository.has_issues:
        return f"issues are disabled in {name}; run gh repo edit {name} --enable-issues"
    return ""


def existing_board(issues: Iterable[Issue], viewer: str) -> int | None:
    """The open issue with the latest status of a manager, else the first with the board's title."""
    still_open = [issue for issue in issues if issue.state == "open"]
    statuses = [
        (status.wake, issue.number)
        for issue in still_open
        for comment in issue.comments
        if is_insider(comment.author, comment.association, viewer)
        if comment.body.startswith("in-progress ")
        and (status := protocol.read_status(comment.body))
    ]
    titled = (
        issue.number
        for issue in still_open
        if issue.title.strip().lower() == BOARD_TITLE.lower()
        if is_insider(issue.author, issue.association, viewer)
    )
    return max(statuses)[1] if statuses else min(titled, default=None)


def command_words(line: str, *, on_windows: bool) -> list[str]:
    """A command as people type it, as the array that a setting takes. Raises ValueError."""
    if line.lstrip().startswith('["'):
        return list(json.loads(line))
    if re.search(_FOR_A_SHELL, re.sub(r"'[^']*'|\"[^\"$`]*\"", "''", line)):
        return ["bash" if re.search(r"(^|[\s;&])source\s", line) else "sh", "-c", line]
    return shlex.split(line.replace("\\", "\\\\") if on_windows else line)
