"""What a list of attempts delivered, and what it cost: in all, by agent and by issue."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import TypeVar

from fleetrules.model.turn import Tokens
from fleetrules.reports.rows import AttemptRow

Key = TypeVar("Key")


@dataclass(frozen=True)
class Totals:
    """`delivered` counts pull requests. `tokens` is None if no attempt had any measured."""

    attempts: int
    delivered: int
    unmeasured: int
    cost: Decimal
    charged: Decimal
    tokens: Tokens | None = None


@dataclass(frozen=True)
class AgentTotals:
    agent: str
    totals: Totals


@dataclass(frozen=True)
class IssueTotals:
    issue: int
    title: str
    totals: Totals


@dataclass(frozen=True)
class Delivery:
    """One pull request, however many turns it had. The shell script noted no `pull_request`."""

    issue: int
    title: str
    pull_request: int | None
    merged: bool
    reworks: int
    url: str


def totals(rows: Sequence[AttemptRow]) -> Totals:
    used = [row.tokens for row in rows if row.tokens]
    tokens = Tokens(
        sum(t.input for t in used), sum(t.cached for t in used), sum(t.output for t in used)
    )
    return Totals(
        attempts=len(rows),
        delivered=len({(row.issue, row.pull_request) for row in rows if row.pull_request}),
        unmeasured=sum(row.cost is None for row in rows),
        cost=sum((row.cost for row in rows if row.cost), Decimal(0)),
        charged=sum((row.charged for row in rows), Decimal(0)),
        tokens=tokens if used else None,
    )


def by_agent(rows: Iterable[AttemptRow]) -> tuple[AgentTotals, ...]:
    groups = _grouped(rows, lambda row: row.agent)
    return tuple(AgentTotals(agent, totals(groups[agent])) for agent in sorted(groups))


def by_issue(rows: Iterable[AttemptRow], issues: Iterable[int]) -> tuple[IssueTotals, ...]:
    groups = _grouped(rows, lambda row: row.issue)
    return tuple(
        IssueTotals(issue, groups[issue][-1].title, totals(groups[issue]))
        for issue in dict.fromkeys(issues)
    )


def deliveries(
    rows: Iterable[AttemptRow], since: datetime | None, address: str
) -> tuple[Delivery, ...]:
    """By when a turn ended, so that one that ran during the last report shows in the next."""
    delivering = (row for row in rows if row.pull_request or row.ending in ("delivered", "merged"))
    found = []
    for (issue, pull), turns in _grouped(delivering, lambda r: (r.issue, r.pull_request)).items():
        last = turns[-1]
        if since is None or max(last.started_at, last.ended_at or last.started_at) >= since:
            merged = any(row.ending == "merged" for row in turns)
            url = address and (f"{address}/pull/{pull}" if pull else f"{address}/issues/{issue}")
            found.append(Delivery(issue, last.title, pull, merged, len(turns) - 1, url))
    return tuple(found)


def _grouped(
    rows: Iterable[AttemptRow], key: Callable[[AttemptRow], Key]
) -> dict[Key, list[AttemptRow]]:
    groups: dict[Key, list[AttemptRow]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups
