"""What `doctor` says of each agent in use: is it stopped at its budget, as its last turn shows?"""

from collections.abc import Iterator

from fleetrules.agents.bill import Bill, PriceLookup, Usage
from fleetrules.agents.invocation import display_name
from fleetrules.agents.presets import PRESETS
from fleetrules.facts import prices
from fleetrules.model.attempt import Oversight, Tokens, Turn
from fleetrules.model.lanes import Lanes
from fleetrules.operator.doctor import Finding
from fleetrules.rules.precedence import Policy
from fleetrules.rules.settings import Settings

_SET_A_LIMIT = "set a spending limit at the provider"


def check_budgets(policy: Policy, lanes: Lanes, price: PriceLookup) -> Iterator[Finding]:
    settings = policy.settings
    history = sorted(lanes.runs(), key=lambda run: run.attempt.claimed_at, reverse=True)
    for name in dict.fromkeys(display_name(settings, agent) for agent in policy.agents()):
        turns = (run.turn for run in history if run.turn and run.attempt.agent == name)
        latest = next(filter(_reached_its_model, turns), None)
        if settings.dispatch_command:
            yield _of_command(name, latest)
        elif name in PRESETS or settings.runner != "direct":
            yield _of_agent(settings, name, latest)

    unpriced = list(prices.awaiting_a_price(policy, history))
    if settings.model not in (*unpriced, *(run.attempt.model for run in history)) and _lacks(
        settings, price
    ):
        unpriced.append(settings.model)
    for model in unpriced:
        message = f"{prices.lack(model)}, so it is stopped and charged at an assumed rate"
        yield Finding("warn", "budget", message, prices.remedy(model))


def _reached_its_model(turn: Turn) -> bool:
    """A turn that failed before it did any work says nothing about the meter."""
    worked = turn.cost or turn.tokens or turn.journal_missed or turn.cause in (None, "timeout")
    return turn.ran and turn.tokens != Tokens() and bool(worked)


def _reported_nothing(turn: Turn) -> bool:
    return turn.cost is None and turn.unpriced is None


def _of_command(name: str, latest: Turn | None) -> Finding:
    stopped = f"{name} is stopped if it goes on after printing a cost past its budget"
    if latest and not _reported_nothing(latest):
        return Finding("ok", "budget", stopped)
    so_far = "its last turn printed none" if latest else "no turn has yet shown that it prints one"
    remedy = f"have it print its cost as it goes, pass it {{budget}}, or {_SET_A_LIMIT}"
    return Finding("warn", "budget", f"{stopped}, but {so_far}", remedy)


def _of_agent(settings: Settings, name: str, latest: Turn | None) -> Finding:
    preset, is_direct = PRESETS.get(name), settings.runner == "direct"
    cannot = f"{name} cannot be stopped at its budget"
    remedy = f"use the version of {name} that docs/agents.md names, or {_SET_A_LIMIT}"
    if not (preset and (is_direct or preset.journal)):
        message = f"{cannot}: through edda we need its journal, and know of none"
        return Finding("warn", "budget", message, _SET_A_LIMIT)
    by_journal = preset.needs_journal or not is_direct
    if latest and latest.journal_missed and by_journal:
        missing = f"its last turn left no journal that we can read in {preset.folder.default}"
        return Finding("warn", "budget", f"{cannot}: {missing}", remedy)
    if latest and _reported_nothing(latest):
        return Finding("warn", "budget", f"{cannot}: its last turn reported no spending", remedy)
    how = ", by its journal, whose format is not documented" if by_journal else ""
    return Finding("ok", "budget", f"{name} is stopped once a turn passes its budget{how}")


def _lacks(settings: Settings, price: PriceLookup) -> bool:
    """Whether the model is sure to have no price. Most agents bring prices of their own."""
    preset = None if settings.dispatch_command else PRESETS.get(settings.agent)
    if not (settings.model and preset and preset.needs_journal and settings.runner == "direct"):
        return False
    bill = Bill(Oversight(model=settings.model, prices=settings.prices), price)
    bill.add(Usage(input=1))
    return bill.unpriced is not None
