"""Adds up what a turn spends, from the tokens and the costs that its program reports."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import reduce
from itertools import islice
from typing import NamedTuple

from fleetrules.formats.text import one_line
from fleetrules.model.attempt import Oversight, Price, Tokens, Unpriced

ANY_MODEL = "*"
# For tokens without a price. Few models cost more, so the cap errs on the safe side.
ASSUMED = Price(ANY_MODEL, Decimal(5), Decimal("0.5"), Decimal(25))

_LOCAL_PROVIDERS = ("ollama/", "lmstudio/", "llama.cpp/", "vllm/", "local/")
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
    priced at the base rate. `cost` and `tokens` are None until something measures them, and `cost`
    leaves out what is `unpriced`.
    """

    def __init__(self, oversight: Oversight, lookup: PriceLookup) -> None:
        self.model = oversight.model
        self.stated_before = Decimal(0)  # the cost that its latest `restate` replaced
        self._oversight, self._lookup = oversight, lookup
        self._requested: dict[str, Usage] = {}  # by model
        self._totals: dict[str, Usage] = {}
        self._cost: Decimal | None = None
        self._unpriced: dict[str, Usage] = {}
        self._unreadable = False
        self._recent: dict[str, _Request] = {}

    @property
    def cost(self) -> Decimal | None:
        known, unpriced = self._sum()
        only_a_part = self._unreadable or unpriced
        return None if (only_a_part and not known) or (known or 0) > _MAX_COST else known

    @property
    def unpriced(self) -> Unpriced | None:
        return self._sum()[1]

    @property
    def spent(self) -> Decimal:
        """What counts against the budget: the cost, and the unpriced tokens at the assumed rate."""
        known, unpriced = self._sum()
        return (known or Decimal(0)) + (unpriced.assumed if unpriced else 0)

    @property
    def is_partial(self) -> bool:
        """Whether some figure could not be believed."""
        return self._unreadable or (self._sum()[0] or 0) > _MAX_COST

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
        self._unreadable = True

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
        if total != self._cost:
            self.stated_before = self._cost or Decimal(0)
        self._cost, self._unpriced, self._unreadable, self._totals = total, {}, False, {}
        self._recent.clear()

    def _count(self, request: _Request, sign: int) -> None:
        model, usage, cost = request
        if cost is not None:
            self._cost = (self._cost or Decimal(0)) + sign * cost
        for tally in (self._requested, *([self._unpriced] if cost is None else [])):
            so_far = tally.get(model, Usage())
            tally[model] = so_far.plus(usage) if sign > 0 else so_far.beyond(usage)

    def _sum(self) -> tuple[Decimal | None, Unpriced | None]:
        """What is known to have been spent, and the tokens that this leaves out."""
        known = self._cost
        unpriced = [(model, usage) for model, usage in self._unpriced.items() if any(usage)]
        for model, usage in (rest for rest in self._only_in_totals() if any(rest[1])):
            if (cost := self._base_price(model, usage)) is None:
                unpriced.append((model, usage))
            else:
                known = (known or Decimal(0)) + cost
        if not unpriced:
            return known, None
        assumed = _at(ASSUMED, _total(usage for _, usage in unpriced))
        return known, Unpriced(one_line(unpriced[0][0], 200) or self.model, assumed)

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
        alias = self._oversight.model if model == self.model else ""
        price = given_price(self._oversight.prices, model, alias)
        # The table has what some provider asks for a model of that name, and may mean another.
        is_local = any(name.lower().startswith(_LOCAL_PROVIDERS) for name in (model, alias))
        names_provider = price and "/" in price.model and price.model in (model, alias)
        for name in () if is_local or names_provider else _names(model):
            if (cost := self._lookup(name, usage)) is not None:
                return cost
        return _at(price, usage) if price else None


def given_price(prices: Sequence[Price], model: str, alias: str = "") -> Price | None:
    """The operator's price for a model. `alias` is what the settings call that model."""
    rates = {price.model.rpartition("/")[2]: price for price in prices}
    rates |= {price.model: price for price in prices}
    return next((rates[name] for name in (*_names(model), alias, ANY_MODEL) if name in rates), None)


def _names(model: str) -> list[str]:
    """A model goes by its own name, or by `provider/name`."""
    return list(dict.fromkeys(filter(None, (model, model.rpartition("/")[2]))))


def _at(price: Price, usage: Usage) -> Decimal:
    fresh, cached = usage.input + usage.cache_write, usage.cache_read
    return (fresh * price.input + cached * price.cached + usage.output * price.output) / 1_000_000


def _total(usages: Iterable[Usage]) -> Usage:
    return reduce(Usage.plus, usages, Usage())
