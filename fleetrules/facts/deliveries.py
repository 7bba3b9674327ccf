"""Which pull request delivers which issue."""

import re
from collections.abc import Iterable

from fleetrules.model.board import PullRequest

# Nine digits at most: a longer number is no issue, and GitHub would refuse a query for it.
_NUMBER = r"0*([1-9][0-9]{0,8})(?![0-9])"
_IN_BRANCH = re.compile(rf"(?<![a-z0-9])(?:gh-?|issue-){_NUMBER}", re.IGNORECASE | re.ASCII)
_IN_TITLE = re.compile(rf"(?<![a-z0-9])gh-?{_NUMBER}", re.IGNORECASE | re.ASCII)
_INSIDERS = ("OWNER", "MEMBER", "COLLABORATOR")


def is_insider(author: str | None, association: str, viewer: str) -> bool:
    """Whether an author is trusted whatever the rules say; `trusted-authors` may add others."""
    ours = (viewer.lower(), f"{viewer.lower()}[bot]")
    return association in _INSIDERS or (author or "-").lower() in ours


def by_issue(pulls: Iterable[PullRequest]) -> dict[int, list[PullRequest]]:
    """The pull requests that hold each issue (R21), merged ones first."""
    found: dict[int, list[PullRequest]] = {}
    for pull in sorted(pulls, key=lambda p: (p.state == "open", p.number, p.repository, p.branch)):
        for issue in _named(pull) | _in_title(pull):
            found.setdefault(issue, []).append(pull)
    return found


def rivals(pulls: Iterable[PullRequest]) -> dict[int, list[PullRequest]]:
    """The issues with several open pull requests (R2). A title counts only as a last resort."""
    pulls = [pull for pull in pulls if not pull.repository]
    merged = {pull.number for pull in pulls if pull.state == "merged"}
    found: dict[int, dict[int, PullRequest]] = {}
    for pull in pulls:
        if pull.number not in merged:  # a long read can see one both before and after its merge
            for issue in _named(pull) or _in_title(pull):
                found.setdefault(issue, {})[pull.number] = pull
    return {issue: list(group.values()) for issue, group in sorted(found.items()) if len(group) > 1}


def _named(pull: PullRequest) -> set[int]:
    return {*pull.closes, *map(int, _IN_BRANCH.findall(pull.branch))}


def _in_title(pull: PullRequest) -> set[int]:
    return set(map(int, _IN_TITLE.findall(pull.title)))
