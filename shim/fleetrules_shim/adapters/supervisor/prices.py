"""What tokens cost, by the table that `genai-prices` ships. Nothing is fetched."""

from contextlib import suppress
from decimal import Decimal

from fleetrules.agents.meter import Usage


def price(model: str, usage: Usage) -> Decimal | None:
    """`model` may be `provider/name`. None for a model that the table does not know."""
    import genai_prices  # slow and large, and most agents report their own cost

    tokens = genai_prices.Usage(
        input_tokens=usage.input + usage.cache_read + usage.cache_write,  # theirs includes both
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    provider, slash, name = model.partition("/")
    at_provider = [(name, provider)] if slash else []
    for reference, provider_id in (*at_provider, (model.rpartition("/")[2], None)):
        with suppress(LookupError, ValueError):
            return genai_prices.calc_price(tokens, reference, provider_id=provider_id).total_price
    return None
