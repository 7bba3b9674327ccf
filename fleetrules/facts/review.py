"""Our open pull requests as people are shown them, with their checks, tests and reviews."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from fleetrules.facts import repair, rework
from fleetrules.formats.text import one_line
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import REWORK_LABEL, Issue, PullRequest
from fleetrules.state import State

_CLOSED = "its issue is closed, so the fleet no longer follows it"


@dataclass(frozen=True)
class OwnPull:
    """An open pull request of ours. `title` is its issue's, and a field that is None is unknown.

    `checks`, `failing_checks`, `conflicts` and `review` are as in `PullRequest`. `tests` is
    `passed` or `failed`, if `test-command` has run on its latest commit. `denied` are the tools
    that its last turn was refused. With `label_ignored`, its `fleet:rework` starts nothing, as on a
    closed issue. It is `partial` if merging it will not close its issue, and `ready` if it can be
    merged. `held` says why the fleet leaves it to a person, whatever its checks say.
    """

    pull: int
    issue: int
    title: str = ""
    checks: str | None = None
    conflicts: bool | None = None
    review: str | None = None
    draft: bool = False
    denied: tuple[str, ...] = ()
    label_ignored: bool = False
    tests: str | None = None
    failing_checks: tuple[str, ...] | None = None
    files: int | None = None
    partial: bool | None = None
    ready: bool = False
    remedy: str = ""
    held: str = ""

    @property
    def is_broken(self) -> bool:
        return self.checks == "failing" or self.tests == "failed" or bool(self.conflicts)

    @property
    def needs_mending(self) -> bool:
        return self.is_broken or self.draft or self.review == "changes_requested"

    @property
    def needs_a_person(self) -> bool:
        return self.needs_mending or bool(self.held)

    @property
    def has_passed(self) -> bool:
        return self.checks == "passing" or (self.checks is None and self.tests == "passed")

    @property
    def standing(self) -> str:
        words = (
            self.draft and "draft",
            f"checks {self.checks or 'unknown'}",
            self.tests and f"tests {self.tests}",
            self.conflicts and "conflicts",
            self.review and self.review.replace("_", " "),
            self.label_ignored and "cannot be reworked",
        )
        return ", ".join(word for word in words if word)


def open_pulls(state: State) -> tuple[OwnPull, ...]:
    """Each open pull request that a lane of this machine made or delivered, oldest first."""
    found = {own.pull: own for own in _by_issue(state)}
    return tuple(found[number] for number in sorted(found))


def _by_issue(state: State) -> Iterator[OwnPull]:
    for number, last in {a.issue: a for a in state.attempts() if a.started_at}.items():
        delivery = state.survey.delivery_of(last)
        for pull in state.survey.pull_requests_of(number):
            is_ours = pull == delivery or rework.is_from_our_lane(state, pull, number)
            if is_ours and pull.state == "open" and not pull.repository:
                yield _own_pull(state, pull, last)


def _own_pull(state: State, pull: PullRequest, last: Attempt) -> OwnPull:
    number, turn = last.issue, state.run(last).turn
    issue = state.survey.issues.get(number) or Issue(number, last.title, state="gone")
    is_open = issue.state == "open"
    # A wake no longer reads an issue once our last attempt on it has settled.
    is_closed = not is_open and (number in state.survey.issues or last.settled)
    starts_a_turn = is_open and pull.number in rework.labelled(state, issue)
    # GitHub links a pull request to the issue that it closes only if it aims at the default branch.
    is_linkable = pull.base in ("", state.board.default_branch) and not state.board.classic
    if repair.shows_an_old_head(state, repair.Work([replace(last, turn=turn)], pull)):
        pull = replace(pull, checks="pending", failing_checks=(), conflicts=None)
    own = OwnPull(
        pull.number,
        number,
        one_line(issue.title or last.title, 120),
        checks=pull.checks,
        conflicts=pull.conflicts,
        review=pull.review,
        draft=pull.draft,
        denied=turn.denied if turn else (),
        label_ignored=pull.has_label(REWORK_LABEL) and not starts_a_turn,
        tests=repair.tests_result((state.run(a).turn for a in state.attempts_on(number)), pull),
        failing_checks=pull.failing_checks,
        files=pull.changed_files,
        partial=(is_open and number not in pull.closes) if is_linkable else None,
        held=_CLOSED if is_closed else _hold_on(state, pull),
    )
    is_ready = own.has_passed and own.conflicts is False and not own.needs_a_person
    step = f"merge or close #{pull.number}" if is_closed else _step_for_a_person(own, pull, last)
    return replace(own, ready=is_ready, remedy=step)


def _hold_on(state: State, pull: PullRequest) -> str:
    label = rework.hold_label(state, pull.labels)
    return f"it has the hold label {one_line(label, 60)}" if label else ""


def _step_for_a_person(own: OwnPull, pull: PullRequest, last: Attempt) -> str:
    """The way on where one more turn would end with the same pull request."""
    if own.is_broken or last.failed:
        return ""
    if own.review == "changes_requested":
        commits = {request.commit for request in pull.change_requests}
        was_answered = pull.head and commits and pull.head not in commits
        return "review it again: it has changed since that review" if was_answered else ""
    if own.draft:
        return f"mark it ready for review, or say what it lacks and add the label {REWORK_LABEL}"
    return "merge it if the label is out of date, or close it" if own.held else ""
