"""What `lanes` and `report` say. It comes from this machine's state, so it needs no GitHub."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board
from fleetrules.model.budget import Budget
from fleetrules.model.lanes import Lanes
from fleetrules.model.rules import Rules
from fleetrules.reports import sums
from fleetrules.reports.rows import AttemptRow, rows_of
from fleetrules.reports.standing import Need, PausedAgent, needs, paused_agents
from fleetrules.reports.sums import AgentTotals, Delivery, IssueTotals, Totals
from fleetrules.state import State

__all__ = ["AttemptRow", "Report", "Totals", "current", "report", "with_needs"]


@dataclass(frozen=True)
class Report:
    """`by_issue` is for the delivered issues, and counts their attempts before `since` too."""

    attempts: tuple[AttemptRow, ...]
    totals: Totals
    deliveries: tuple[Delivery, ...] = ()
    by_agent: tuple[AgentTotals, ...] = ()
    by_issue: tuple[IssueTotals, ...] = ()
    needs: tuple[Need, ...] = ()
    paused: tuple[PausedAgent, ...] = ()


def report(
    lanes: Lanes, past: Iterable[Attempt] = (), since: datetime | None = None, address: str = ""
) -> Report:
    """`address` is the repository's on the web, for links."""
    every = rows_of(lanes, past)
    rows = tuple(row for row in every if since is None or row.started_at >= since)
    deliveries = sums.deliveries(every, since, address)
    by_issue = sums.by_issue(every, (delivery.issue for delivery in deliveries))
    return Report(rows, sums.totals(rows), deliveries, sums.by_agent(rows), by_issue)


def with_needs(found: Report, rules: Rules, lanes: Lanes, now: datetime, address: str) -> Report:
    """Adds what stands now, however long ago it began."""
    state = State(rules, Board(now), lanes, Budget())
    return replace(found, needs=needs(state, address), paused=paused_agents(state))


def current(lanes: Lanes) -> tuple[AttemptRow, ...]:
    """The lanes that run, or that no wake has settled yet."""
    return tuple(row for row in rows_of(lanes) if row.ending is None)
