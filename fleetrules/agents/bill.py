"""Adds up what a turn spends, from the tokens and the costs that its program reports."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import NamedTuple

from fleetrules.formats.text import one_line
from fleetrules.model.attempt import Oversight, Tokens

_MAX_RECENT_REQUESTS = 256  # agents that work side by side may each report a request again


class Usage(NamedTuple):
    """The tokens of one or more requests. `input` leaves out both kinds of cached tokens."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0


# The USD that a model's tokens cost, or None for a model that the table does not know.
PriceLookup = Callable[[str, Usage], Decimal | None]


class _Entry(NamedTuple):
    usage: Usage
    cost: Decimal | None


class Bill:
    """Adds up a turn's spending: the cost that the program reports, else its tokens' price.

    `cost` and `tokens` are None until something measures them.
    """

    def __init__(self, oversight: Oversight, lookup: PriceLookup) -> None:
        self.model = oversight.model
        self._oversight, self._lookup = oversight, lookup
        self._clear()

    def _clear(self) -> None:
        self._usage: Usage | None = None
        self._cost: Decimal | None = None
        self._unpriced = 0
        self._recent: dict[str, _Entry] = {}

    @property
    def cost(self) -> Decimal | None:
        return None if self.is_partial and not self._cost else self._cost

    @property
    def is_partial(self) -> bool:
        """Whether some tokens had no price."""
        return self._unpriced > 0

    @property
    def tokens(self) -> Tokens | None:
        if (usage := self._usage) is None:
            return None
        return Tokens(usage.input + usage.cache_write, usage.cache_read, usage.output)

    def name_model(self, model: str) -> None:
        self.model = one_line(model, 200) or self.model

    def add(
        self, usage: Usage, *, model: str = "", reported: Decimal | None = None, request: str = ""
    ) -> None:
        """Count one request. A second report with the same `request` id replaces the first."""
        # Programs report zero for a model whose price they do not know.
        cost = reported or (self._price(model or self.model, usage) if any(usage) else reported)
        if earlier := self._recent.pop(request, None):
            self._count(earlier, -1)
        self._count(entry := _Entry(usage, cost), 1)
        if 0 < len(request) < 200:
            self._recent[request] = entry
        if len(self._recent) > _MAX_RECENT_REQUESTS:
            del self._recent[next(iter(self._recent))]

    def settle(self, total: Decimal | None, by_model: Iterable[tuple[str, Usage]] = ()) -> None:
        """Replace our running totals by the program's own for the whole turn, unless empty."""
        accounts = list(by_model)
        if any(any(usage) for _, usage in accounts) or (accounts and self._usage is None):
            self._clear()
            for model, usage in accounts:
                self.add(usage, model=model)
        if total or (total is not None and not any(self._usage or ())):
            self.restate(total)

    def restate(self, total: Decimal | None) -> None:
        """Replace the cost, and keep the tokens."""
        self._cost, self._unpriced = total, 0
        self._recent.clear()

    def _count(self, entry: _Entry, sign: int) -> None:
        pairs = zip(self._usage or Usage(), entry.usage, strict=True)
        self._usage = Usage(*(so_far + sign * more for so_far, more in pairs))
        if entry.cost is not None:
            self._cost = (self._cost or Decimal(0)) + sign * entry.cost
        elif any(entry.usage):
            self._unpriced += sign

    def _price(self, model: str, usage: Usage) -> Decimal | None:
        # A model goes by its own name, or by `provider/name`.
        names = list(dict.fromkeys(filter(None, (model[:200], model[:200].rpartition("/")[2]))))
        for name in names:
            if (cost := self._lookup(name, usage)) is not None:
                return cost
        if model == self.model:
            names.append(self._oversight.model)  # the operator may know it by an alias
        rates = {price.model.rpartition("/")[2]: price for price in self._oversight.prices}
        rates |= {price.model: price for price in self._oversight.prices}
        price = next((rates[name] for name in names if name in rates), None)
        if price is None:
            return None
        return (
            (usage.input + usage.cache_write) * price.input
            + usage.cache_read * price.cached
            + usage.output * price.output
        ) / 1_000_000
