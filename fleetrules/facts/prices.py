"""The models that lanes still use, and whose tokens had to be charged at the assumed rate."""

import json
from collections.abc import Iterable

from fleetrules.agents.bill import ANY_MODEL, ASSUMED, given_price
from fleetrules.agents.invocation import display_name
from fleetrules.model.lanes import Run
from fleetrules.rules.precedence import Policy


def awaiting_a_price(policy: Policy, runs: Iterable[Run]) -> dict[str, Run]:
    """Each such model, with the run that shows it. The name is empty if its agent gives none.

    Only the latest turn of each choice counts: the price table, or the agent's own choice of model,
    may have changed. A running turn does not, since its agent may yet report a cost of its own.
    """
    latest = {
        (run.attempt.agent, run.attempt.model): run
        for run in sorted(runs, key=lambda each: (each.attempt.claimed_at, each.attempt.issue))
        if (run.turn or run.attempt.progress) and run.meter.tokens and run.meter.tokens.total
    }
    agents = {display_name(policy.settings, agent) for agent in policy.agents()}
    return {
        unpriced.model: run
        for (agent, model), run in latest.items()
        if (unpriced := run.meter.unpriced) and agent in agents and model in policy.models()
        if not given_price(policy.settings.prices, unpriced.model, model)
    }


def lack(model: str) -> str:
    return f"{model or 'a model that its agent does not name'} has no price"


def remedy(model: str) -> str:
    name = json.dumps(model or ANY_MODEL, ensure_ascii=False)  # which TOML reads alike
    rates = f"input = {ASSUMED.input}, cached = {ASSUMED.cached}, output = {ASSUMED.output}"
    return (
        "add to this checkout's table in config.toml, with its real USD for a million tokens:"
        f" prices.{name} = {{ {rates} }}"
    )
