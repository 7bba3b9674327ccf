"""Which pull request delivers which issue."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable

from fleetrules.model.board import PullRequest

# Nine digits at most: a longer number is no issue, and GitHub would refuse a query for it.
_NUMBER = r"0*([1-9][0-9]{0,8})(?![0-9])"
_IN_BRANCH = re.compile(rf"(?<![a-z0-9])(?:gh-?|issue-){_NUMBER}", re.IGNORECASE | re.ASCII)
_IN_TITLE = re.compile(rf"(?<![a-z0-9])gh-?{_NUMBER}", re.IGNORECASE | re.ASCII)
_LANE_BRANCH = re.compile(r"fleet/gh[0-9]+(-[0-9]+)?")
_INSIDERS = ("OWNER", "MEMBER", "COLLABORATOR")
_MAX_POSSIBLE_CONTESTS = 20


def is_insider(
    author: str | None, association: str, viewer: str, named: Container[str] = ()
) -> bool:
    """Whether an author is our account, of the project, or among the `named` (in lower case)."""
    if association in _INSIDERS:
        return True
    login = (author or "-").lower()
    return any(
        name == viewer.lower() or name in named for name in (login, login.removesuffix("[bot]"))
    )


def is_opened_by_an_app_for_a_lane(pull: PullRequest) -> bool:
    """Whether an app opened it from a lane's branch here, as it does where lanes use its token."""
    by_app = (pull.author or "").endswith("[bot]")
    from_here = not (pull.repository or pull.from_fork)
    return by_app and from_here and _LANE_BRANCH.fullmatch(pull.branch) is not None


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


def ranked(pulls: Iterable[PullRequest]) -> list[PullRequest]:
    """The one that R2 keeps comes first: more changed files, then the earlier."""
    return sorted(pulls, key=lambda pull: (-pull.changed_files, pull.number))


def contests(
    pulls: Iterable[PullRequest], trusts: Callable[[PullRequest], bool]
) -> tuple[set[int], set[int]]:
    """The issues to read for R2: all that `trusts` makes certain, and a few of the possible ones.

    The rules may trust more authors. Likeliest are those who can push to the repository itself,
    and then those who are in the fewest contests, so a flood only crowds out its own author.
    """
    certain, doubtful = set(), {}
    for issue, group in rivals(pulls).items():
        outside = [pull for pull in group if not trusts(pull)]
        if len(group) - len(outside) > 1:
            certain.add(issue)
        else:
            doubtful[issue] = outside, 2 - (len(group) - len(outside))
    counts = Counter(pull.author for outside, _ in doubtful.values() for pull in outside)

    def doubt(issue: int) -> tuple[bool, int]:
        outside, needed = doubtful[issue]
        return sorted((pull.from_fork, counts[pull.author]) for pull in outside)[needed - 1]

    return certain, set(sorted(doubtful, key=doubt)[:_MAX_POSSIBLE_CONTESTS])


def _named(pull: PullRequest) -> set[int]:
    return {*pull.closes, *map(int, _IN_BRANCH.findall(pull.branch))}


def _in_title(pull: PullRequest) -> set[int]:
    return set(map(int, _IN_TITLE.findall(pull.title)))
