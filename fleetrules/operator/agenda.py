"""Sorts a report's issues by what a person does next, so that each issue is shown once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple, get_args

from fleetrules.facts import fate
from fleetrules.facts.review import OwnPull
from fleetrules.model.attempt import Attempt
from fleetrules.model.lanes import Lanes
from fleetrules.model.markers import IssueTopic
from fleetrules.operator.report import AttemptRow, Delivery, NeedRow, Report, attempt_rows, grouped
from fleetrules.wake.result import WaitingTurn

# In the order in which they are shown.
Group = Literal["person", "ready", "unchecked", "repairing", "running", "delivered", "ended"]


class Item(NamedTuple):
    """An issue with all its `turns`, however old. It has an item for each open pull request."""

    issue: int
    turns: Sequence[AttemptRow]
    need: NeedRow | None = None
    pull: OwnPull | None = None
    waiting: WaitingTurn | None = None
    deliveries: Sequence[Delivery] = ()  # those that are no longer open

    @property
    def title(self) -> str:
        titled = (*self.turns, self.need, self.pull, self.waiting)
        return next((each.title for each in reversed(titled) if each and each.title), "")

    @property
    def running(self) -> AttemptRow | None:
        return next((turn for turn in self.turns if turn.ending is None), None)

    @property
    def group(self) -> Group:
        if self.need:
            return "person"
        if running := self.running:
            return "repairing" if running.repair or running.rework else "running"
        if self.waiting:
            return "person" if self.waiting.needs_a_person else "repairing"
        if self.pull is None:
            return "delivered" if self.deliveries else "ended"
        if self.pull.needs_a_person:
            return "person"
        return "ready" if self.pull.ready else "unchecked"

    @property
    def remedy(self) -> str:
        """The way on, unless that is to merge or to wait."""
        if asked := self.need or (None if self.running else self.waiting):
            return asked.remedy
        if self.pull is None or self.running:
            return ""
        if self.pull.remedy or self.pull.needs_mending:
            return self.pull.remedy
        is_untested = self.pull.checks is None and self.pull.tests is None
        return "test it yourself, or set test-command for later ones" if is_untested else ""

    @property
    def refused_tools(self) -> str:
        """What its last turn was refused, with the setting that allows it, unless its need says."""
        last = self.turns[-1] if self.turns else None
        if last is None or not last.denied:
            return ""
        advice = fate.setting_that_allows(last.agent, last.denied)
        said = f"its agent was refused {', '.join(last.denied)}. {advice}"
        return "" if advice in self.remedy else said


def agenda(report: Report, lanes: Lanes, past: Iterable[Attempt] = ()) -> dict[Group, list[Item]]:
    """The groups that are not empty. A need that is about no issue is in none of them."""
    found = grouped(_items(report, attempt_rows(lanes, past)), lambda item: item.group)
    return {group: found[group] for group in get_args(Group) if group in found}


def is_of_an_issue(need: NeedRow) -> bool:
    return need.topic in get_args(IssueTopic)


def _items(report: Report, rows: Sequence[AttemptRow]) -> Iterator[Item]:
    still_open = {own.pull for own in report.to_review}
    over = (each for each in report.deliveries if each.pull_request not in still_open)
    turns, deliveries = grouped(rows, lambda r: r.issue), grouped(over, lambda d: d.issue)
    needs = grouped(filter(is_of_an_issue, report.needs), lambda need: need.issue)
    pulls = grouped(report.to_review, lambda own: own.issue)
    waiting = {each.issue: each for each in report.waiting}
    recent = {row.issue for row in (*report.attempts, *(r for r in rows if r.ending is None))}
    shown = {*needs, *pulls, *waiting, *deliveries, *recent}
    latest_last = {row.issue: index for index, row in enumerate(rows)}
    for issue in sorted(shown, key=lambda issue: (latest_last.get(issue, -1), issue)):
        item = Item(issue, turns.get(issue, ()), None, None, waiting.get(issue))
        item = item._replace(deliveries=deliveries.get(issue, ()))
        pairs = list(zip_longest(needs.get(issue, ()), pulls.get(issue, ())))
        yield from [item._replace(need=need, pull=pull) for need, pull in pairs] or [item]
