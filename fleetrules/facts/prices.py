"""The models that lanes still use, and whose tokens had to be charged at the assumed rate."""

import json
from collections.abc import Callable, Iterable

from fleetrules.agents.bill import ANY_MODEL, ASSUMED, given_price
from fleetrules.agents.invocation import display_name
from fleetrules.model.attempt import Attempt, Unpriced
from fleetrules.model.lanes import Lane
from fleetrules.rules.precedence import Policy


def awaiting_a_price(
    policy: Policy, attempts: Iterable[Attempt], lane_of: Callable[[Attempt], Lane]
) -> dict[str, Attempt]:
    """Each such model, with the attempt that shows it. The name is empty if its agent gives none.

    Only the latest turn of each choice counts: the price table, or the agent's own choice of model,
    may have changed. A running turn does not, since its agent may yet report a cost of its own.
    """
    latest: dict[tuple[str, str], tuple[Attempt, Unpriced | None]] = {}
    for attempt in sorted(attempts, key=lambda each: (each.claimed_at, each.issue)):
        meter = attempt.turn or lane_of(attempt).turn or attempt.progress
        if meter and meter.tokens and meter.tokens.total:
            latest[attempt.agent, attempt.model] = attempt, meter.unpriced
    agents = {display_name(policy.settings, agent) for agent in policy.agents()}
    return {
        unpriced.model: attempt
        for attempt, unpriced in latest.values()
        if unpriced and attempt.agent in agents and attempt.model in policy.models()
        if not given_price(policy.settings.prices, unpriced.model, attempt.model)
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
