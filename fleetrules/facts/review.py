"""Our open pull requests as people are shown them, with their checks, tests and reviews."""

from collections.abc import Iterator
from dataclasses import dataclass

from fleetrules.facts import repair, rework
from fleetrules.formats.text import one_line
from fleetrules.model.board import REWORK_LABEL
from fleetrules.state import State


@dataclass(frozen=True)
class OwnPull:
    """`checks`, `conflicts` and `review` are as in `PullRequest`; `title` is the issue's.

    `tests` is `passed` or `failed`, where `test-command` has run on its latest commit.
    `denied` are the tools that its last turn was refused, so its tests may never have run. With
    `label_ignored`, its `fleet:rework` starts nothing, as on a closed issue or another branch.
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
        turn, delivery = state.run(last).turn, state.survey.delivery_of(last)
        issue = state.survey.issues.get(number)
        for pull in state.survey.pull_requests_of(number):
            is_ours = pull == delivery or rework.is_from_our_lane(state, pull, number)
            if is_ours and pull.state == "open" and not pull.repository:
                title = one_line(issue.title, 120) if issue else last.title
                standing = pull.checks, pull.conflicts, pull.review, pull.draft
                counts = (
                    issue and issue.state == "open" and pull.number in rework.labelled(state, issue)
                )
                is_ignored = pull.has_label(REWORK_LABEL) and not counts
                tests = repair.tests_result(
                    (state.run(a).turn for a in state.attempts_on(number)), pull
                )
                denied = turn.denied if turn else ()
                yield OwnPull(pull.number, number, title, *standing, denied, is_ignored, tests)
