"""The board, indexed: who claims and delivers what, who has said what, and whose word counts."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from datetime import datetime
from operator import attrgetter

from fleetrules.formats import protocol
from fleetrules.formats.protocol import Kind, Line, StatusLine
from fleetrules.model.attempt import Attempt, read_branch
from fleetrules.model.board import Board, Comment, Issue, PullRequest, Review
from fleetrules.rules.settings import Settings

# Nine digits at most: a longer number is no issue, and GitHub would refuse a query for it.
_NUMBER = r"0*([1-9][0-9]{0,8})(?![0-9])"
_IN_BRANCH = re.compile(rf"(?<![a-z0-9])(?:gh-?|issue-){_NUMBER}", re.IGNORECASE | re.ASCII)
_IN_TITLE = re.compile(rf"(?<![a-z0-9])gh-?{_NUMBER}", re.IGNORECASE | re.ASCII)
INSIDERS = ("OWNER", "MEMBER", "COLLABORATOR")
_MAX_POSSIBLE_CONTESTS = 20


class Survey:
    """An index of the board. Of a stranger's writing it shows only claims and pull requests.

    Those two can hold work back; nothing else that a stranger writes has any effect.
    """

    def __init__(self, board: Board, settings: Settings) -> None:
        self._board = board
        self.issues = {issue.number: issue for issue in board.issues}
        self._settings = settings
        self._trusted = {name.lower() for name in settings.trusted_authors}
        self._deliveries = pulls_by_issue(board.pull_requests)
        self._lines: dict[int, Sequence[Line]] = {}

    @property
    def board_issue(self) -> Issue:
        number = self._settings.board_issue
        return self.issues.get(number) or Issue(number)

    def issue_to_write_on(self, number: int) -> Issue | None:
        return self.board_issue if number == self._settings.board_issue else self.issues.get(number)

    def update(self, issue: Issue) -> None:
        """Replace an issue. Only `State.apply` may call this."""
        self.issues[issue.number] = issue
        self._lines.pop(issue.number, None)

    def update_pulls(self, pulls: Iterable[PullRequest]) -> None:
        """Only `State.apply` may call this."""
        self._deliveries = pulls_by_issue(pulls)

    def is_our_account(self, login: str | None) -> bool:
        """Whether a login is ours, with or without the `[bot]` that GraphQL sometimes omits."""
        viewer = self._board.viewer.lower()
        return login is not None and login.lower() in (viewer, f"{viewer}[bot]")

    def trusts(self, item: Comment | Issue | PullRequest | Review) -> bool:
        author, viewer = item.author, self._board.viewer
        return self._board.classic or is_insider(author, item.association, viewer, self._trusted)

    def lines(self, issue: int, *kinds: Kind) -> list[Line]:
        """An issue's protocol lines of these kinds, oldest first."""
        if (known := self._lines.get(issue)) is None:
            known = self._lines[issue] = self._read_lines(issue)
        return [line for line in known if line.kind in kinds] if known else []

    def _read_lines(self, number: int) -> Sequence[Line]:
        comments = self.issues[number].comments if number in self.issues else ()
        if number == self._settings.board_issue:
            lines = [line for comment in comments for line in protocol.read_comment(comment)]
        elif not (lines := protocol.read_work_thread(comments)):
            return ()  # most issues; a list for each would only keep the garbage collector busy
        heeded = (line for line in lines if line.kind == "claim" or self.trusts(line.comment))
        return sorted(heeded, key=attrgetter("place"))

    def claims_of(self, attempt: Attempt) -> list[Line]:
        """The lines of an attempt's claim, live or struck through."""
        lines = self.lines(attempt.issue, "claim", "struck_claim")
        return [line for line in lines if self._is_claim_of(line, attempt)]

    def _is_claim_of(self, line: Line, attempt: Attempt) -> bool:
        if line.comment.id == attempt.claim_id:
            return True
        identity = attempt.identity or self._settings.identity
        if protocol.read_claim(line.text) != (identity, attempt.claimed_at):
            return False
        if attempt.inherited:
            return self.trusts(line.comment)
        return attempt.token in line.comment.body and self.is_our_account(line.comment.author)

    def claims_by(self, issue: int, identity: str) -> list[Line]:
        """The trusted claims that bear this identity, live or struck through."""
        lines = self.lines(issue, "claim", "struck_claim")
        return [line for line in lines if line.claimant == identity and self.trusts(line.comment)]

    def claims_under_our_name(self, issue: int) -> list[Line]:
        """Live claims that bear our identity, whether or not we hold a record of them."""
        return [c for c in self.claims_by(issue, self._settings.identity) if c.kind == "claim"]

    def blocked_after(self, issue: int, claim: Line) -> list[Line]:
        return [line for line in self.lines(issue, "blocked") if line.place > claim.place]

    def blocked_since(self, attempt: Attempt) -> list[Line]:
        """The `blocked:` lines after an attempt's claim, except the reaps of other attempts."""
        identity = self._settings.identity
        lines = [
            line
            for line in self.lines(attempt.issue, "blocked")
            if not protocol.is_about_another_attempt(line.comment.body, attempt, identity)
        ]
        if claims := self.claims_of(attempt):
            return [line for line in lines if line.place > claims[0].place]
        if attempt.claim_id is not None:
            return [line for line in lines if line.comment.id > attempt.claim_id]
        return [line for line in lines if line.comment.created_at >= attempt.claimed_at]

    def pull_requests_of(self, issue: int) -> Sequence[PullRequest]:
        """The pull requests, by any author, that hold the issue (R21), merged ones first."""
        return self._deliveries.get(issue, ())

    def any_pull_request(self, issue: int) -> PullRequest | None:
        return next(iter(self.pull_requests_of(issue)), None)

    def trusted_pull_request(self, issue: int) -> PullRequest | None:
        return next(filter(self._can_end_a_lane, self.pull_requests_of(issue)), None)

    def delivery_of(self, attempt: Attempt) -> PullRequest | None:
        """The pull request that this attempt delivered, if any.

        The pull request that a rework was asked to improve counts once it is pushed to or merged.
        """
        pushed = attempt.turn is not None and attempt.turn.pushed
        for pull in filter(self._can_end_a_lane, self.pull_requests_of(attempt.issue)):
            untouched = pull.number == attempt.reworked_pull and pull.state == "open" and not pushed
            if not (untouched or pull.name in attempt.earlier_pulls):
                return pull
        return None

    def _can_end_a_lane(self, pull: PullRequest) -> bool:
        merged_here = pull.state == "merged" and not pull.repository
        return self.trusts(pull) or merged_here or is_lane_pull_by_app(pull)

    def is_closed(self, issue: int) -> bool:
        """Whether the issue was read, and is closed or gone."""
        return issue in self.issues and self.issues[issue].state != "open"

    def is_finished(self, issue: int) -> bool:
        """Whether the issue is closed or gone, or any pull request for it is merged."""
        return self.is_closed(issue) or _is_merged(self.trusted_pull_request(issue))

    def is_finished_for(self, attempt: Attempt) -> bool:
        """Like `is_finished`, but a merge from before the attempt does not count."""
        return self.is_closed(attempt.issue) or _is_merged(self.delivery_of(attempt))

    def open_alarms(self) -> dict[str, Line]:
        found: dict[str, Line] = {}
        for line in self.lines(self._settings.board_issue, "alarm", "resolved"):
            if line.kind == "alarm":
                found.setdefault(line.text, line)
            else:
                found.pop(line.text, None)
        return found

    def alarms_named(self, text: str) -> list[Line]:
        """Every line that raised this alarm, whether or not the alarm is still open."""
        lines = self.lines(self._settings.board_issue, "alarm", "struck_alarm")
        return [line for line in lines if line.text == text]

    def was_resolved_since(self, alarm: str, time: datetime) -> bool:
        """Whether an alarm was resolved or struck through after a time by our clock."""
        lines = self.lines(self._settings.board_issue, "resolved", "struck_alarm")
        closings = (
            line.comment.created_at if line.kind == "resolved" else line.comment.updated_at
            for line in lines
            if line.text == alarm
        )
        return any(at and at + self._board.clock_skew > time for at in closings)

    def statuses(self) -> list[tuple[StatusLine, Line]]:
        """Every manager's status lines, by the time of their wake."""
        lines = self.lines(self._settings.board_issue, "status")
        found = [(status, line) for line in lines if (status := protocol.read_status(line.text))]
        return sorted(found, key=lambda entry: entry[0].wake)

    def is_today(self, github_time: datetime) -> bool:
        """Whether a time that GitHub stamped falls on our UTC day, by either clock."""
        times = (github_time, github_time + self._board.clock_skew)
        return any(time.date() == self._board.taken_at.date() for time in times)


def is_insider(
    author: str | None, association: str, viewer: str, named: Container[str] = ()
) -> bool:
    """Whether an author is our account, of the project, or among the `named` (in lower case)."""
    if association.upper() in INSIDERS:
        return True
    login = (author or "-").lower()
    return any(
        name == viewer.lower() or name in named for name in (login, login.removesuffix("[bot]"))
    )


# Which pull request delivers which issue


def is_lane_pull_by_app(pull: PullRequest) -> bool:
    """Whether an app opened the pull request from a lane's branch, as when lanes use its token."""
    return (pull.author or "").endswith("[bot]") and is_from_a_lane(pull)


def is_from_a_lane(pull: PullRequest) -> bool:
    """Whether the pull request is from a lane's branch in this repository, of any machine."""
    from_here = not (pull.repository or pull.from_fork)
    return from_here and read_branch(pull.branch) is not None


def pulls_by_issue(pulls: Iterable[PullRequest]) -> dict[int, list[PullRequest]]:
    """The pull requests that hold each issue (R21), merged ones first."""
    found: dict[int, list[PullRequest]] = {}
    for pull in sorted(pulls, key=lambda p: (p.state == "open", p.number, p.repository, p.branch)):
        for issue in _issues_closed_or_in_branch(pull) | _issues_in_title(pull):
            found.setdefault(issue, []).append(pull)
    return found


def rival_pulls(pulls: Iterable[PullRequest]) -> dict[int, list[PullRequest]]:
    """The open pull requests of each issue that has several (R2).

    A title counts only if neither the branch nor a closing reference names an issue.
    """
    pulls = [pull for pull in pulls if not pull.repository]
    merged = {pull.number for pull in pulls if pull.state == "merged"}
    found: dict[int, dict[int, PullRequest]] = {}
    for pull in pulls:
        if pull.number not in merged:  # a long read can see one both before and after its merge
            for issue in _issues_closed_or_in_branch(pull) or _issues_in_title(pull):
                found.setdefault(issue, {})[pull.number] = pull
    return {issue: list(group.values()) for issue, group in sorted(found.items()) if len(group) > 1}


def ranked_pulls(pulls: Iterable[PullRequest]) -> list[PullRequest]:
    """Sort rivals with the one that R2 keeps first: most changed files, then lowest number."""
    return sorted(pulls, key=lambda pull: (-pull.changed_files, pull.number))


def contested_issues(
    pulls: Iterable[PullRequest], trusts: Callable[[PullRequest], bool]
) -> tuple[set[int], set[int]]:
    """The issues to read for R2: those with two trusted rivals, and a few that may have two.

    The rules, which are read later, may trust more authors than `trusts` does. The likeliest are
    those who can push to the repository itself, then those with rivals on the fewest issues, so
    that a flood of pull requests crowds out only its own author.
    """
    certain, doubtful = set(), {}
    for issue, group in rival_pulls(pulls).items():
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


def _issues_closed_or_in_branch(pull: PullRequest) -> set[int]:
    return {*pull.closes, *map(int, _IN_BRANCH.findall(pull.branch))}


def _issues_in_title(pull: PullRequest) -> set[int]:
    return set(map(int, _IN_TITLE.findall(pull.title)))


def _is_merged(pull: PullRequest | None) -> bool:
    return pull is not None and pull.state == "merged"
