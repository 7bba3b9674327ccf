"""Adds up what a turn spends, from the tokens and the costs that its program reports."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import reduce
from itertools import islice
from typing import NamedTuple

from fleetrules.formats.text import one_line
from fleetrules.model.attempt import Oversight, Tokens

_MAX_RECENT_REQUESTS = 4096  # a program may report a request again, even much later
_MAX_MODELS = 100
_MAX_TOKENS_OF_A_REQUEST = 10**8
_MAX_COST = Decimal(1_000_000)
_SHORT_REQUEST = 1000  # tokens; too few for the higher rate that some models have for long requests


class Usage(NamedTuple):
    """The tokens of one or more requests. `input` leaves out both kinds of cached tokens."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def is_absurd_for_one_request(self) -> bool:
        return sum(self) >= _MAX_TOKENS_OF_A_REQUEST

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

    def beyond(self, other: "Usage") -> "Usage":
        """The tokens of each kind that this has more of than `other`."""
        return Usage(*(max(0, ours - theirs) for ours, theirs in zip(self, other, strict=True)))


# The USD that a model's tokens cost, or None for a model that the table does not know.
PriceLookup = Callable[[str, Usage], Decimal | None]


class _Request(NamedTuple):
    model: str
    usage: Usage
    cost: Decimal | None


class Bill:
    """A turn's spending: the cost that the program reports, else its tokens' price.

    Each request is priced by its own length. Tokens that show only in the turn's final totals are
    priced at the base rate. `cost` and `tokens` are None until something measures them.
    """

    def __init__(self, oversight: Oversight, lookup: PriceLookup) -> None:
        self.model = oversight.model
        self._oversight, self._lookup = oversight, lookup
        self._requested: dict[str, Usage] = {}  # by model
        self._totals: dict[str, Usage] = {}
        self._cost: Decimal | None = None
        self._unpriced = 0
        self._recent: dict[str, _Request] = {}

    @property
    def cost(self) -> Decimal | None:
        known, is_partial = self._sum()
        return None if (is_partial and not known) or (known or 0) > _MAX_COST else known

    @property
    def is_partial(self) -> bool:
        """Whether some tokens had no price, or some figure could not be believed."""
        known, is_partial = self._sum()
        return is_partial or (known or 0) > _MAX_COST

    def exceeds(self, budget: Decimal) -> bool:
        known, _ = self._sum()
        return (known or 0) > budget

    @property
    def tokens(self) -> Tokens | None:
        if not (self._requested or self._totals):
            return None
        usage = _total([*self._requested.values(), *(rest for _, rest in self._only_in_totals())])
        return Tokens(usage.input + usage.cache_write, usage.cache_read, usage.output)

    def name_model(self, model: str) -> None:
        self.model = one_line(model, 200) or self.model

    def add(
        self,
        usage: Usage | None,
        *,
        model: str = "",
        reported: Decimal | None = None,
        request: str = "",
    ) -> None:
        """Count one request. A second report with the same `request` id replaces the first.

        `usage` is None if its counts could not be read.
        """
        if usage and usage.is_absurd_for_one_request:
            usage = None
        if usage is None and not reported:
            self.note_unreadable()
            return
        usage, model = usage or Usage(), (model or self.model)[:200]
        # Programs report zero for a model whose price they do not know.
        cost = reported or (self._price(model, usage) if any(usage) else reported)
        if earlier := self._recent.pop(request, None):
            self._count(earlier, -1)
        has_room = model in self._requested or len(self._requested) < _MAX_MODELS
        self._count(entry := _Request(model if has_room else "", usage, cost), 1)
        if 0 < len(request) < 200:
            self._recent[request] = entry
        if len(self._recent) > _MAX_RECENT_REQUESTS:
            del self._recent[next(iter(self._recent))]

    def note_unreadable(self) -> None:
        """Note a figure that is absurd or no number. The turn may then have cost anything."""
        self._unpriced += 1

    def settle(
        self, total: Decimal | None, by_model: Iterable[tuple[str, Usage | None]] = ()
    ) -> None:
        """Take the program's own figures for the whole turn. Empty ones wipe nothing out."""
        accounts = list(islice(by_model, _MAX_MODELS))
        readable = {model[:200]: usage for model, usage in accounts if usage is not None}
        if len(readable) < len(accounts):
            self.note_unreadable()
        if any(map(any, readable.values())) or not self._totals:
            self._totals = readable
        if total or (total is not None and not (self.tokens or Tokens()).total):
            self.restate(total)

    def restate(self, total: Decimal | None) -> None:
        """Replace the cost, and keep the tokens."""
        for model, rest in list(self._only_in_totals()):
            model = model if model in self._requested else ""
            self._requested[model] = self._requested.get(model, Usage()).plus(rest)
        self._cost, self._unpriced, self._totals = total, 0, {}
        self._recent.clear()

    def _count(self, request: _Request, sign: int) -> None:
        model, usage, cost = request
        so_far = self._requested.get(model, Usage())
        self._requested[model] = so_far.plus(usage) if sign > 0 else so_far.beyond(usage)
        if cost is not None:
            self._cost = (self._cost or Decimal(0)) + sign * cost
        elif any(usage):
            self._unpriced += sign

    def _sum(self) -> tuple[Decimal | None, bool]:
        """What is known to have been spent, and whether that leaves something out."""
        rest = [self._base_price(m, usage) for m, usage in self._only_in_totals() if any(usage)]
        known = [cost for cost in (self._cost, *rest) if cost is not None]
        return sum(known, Decimal(0)) if known else None, self._unpriced > 0 or None in rest

    def _only_in_totals(self) -> Iterator[tuple[str, Usage]]:
        """Each model's tokens that the final totals have, and no single request has shown."""
        # Requests may say `m-001` where the totals say `m`. Their tokens are taken off too.
        unmatched = _total(u for model, u in self._requested.items() if model not in self._totals)
        for model, total in self._totals.items():
            rest = total.beyond(self._requested.get(model, Usage()))
            yield model, rest.beyond(unmatched)
            unmatched = unmatched.beyond(rest)

    def _base_price(self, model: str, usage: Usage) -> Decimal | None:
        """What these tokens cost if they came in short requests."""
        cost = Decimal(0)
        for kind, count in usage._asdict().items():
            short = self._price(model or self.model, Usage(**{kind: _SHORT_REQUEST}))
            if short is None:
                return None
            cost += short * count / _SHORT_REQUEST
        return cost

    def _price(self, model: str, usage: Usage) -> Decimal | None:
        # A model goes by its own name, or by `provider/name`.
        names = list(dict.fromkeys(filter(None, (model, model.rpartition("/")[2]))))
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


def _total(usages: Iterable[Usage]) -> Usage:
    return reduce(Usage.plus, usages, Usage())
