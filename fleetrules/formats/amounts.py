"""Finds a daily amount of US dollars in a sentence, as people write one."""

import re
from decimal import Decimal

from fleetrules.formats.text import parse_money

# Takes in whatever touches the digits, so that `5,50`, `5-10` or `5k` is refused, not cut short.
_FIGURE = r"[-−]?\.?[0-9](?:[0-9]|[.,'~–-][0-9]| [0-9]{3}(?![0-9])){0,20}(?: ?[十百千萬万]|[km]\b)?"
_AMOUNT = re.compile(
    rf"(?P<sign>(?<![0-9])-)?(?:(?<![a-z])(?:US\$|USD ?\$?|\$)|美金|美元)"
    rf"[ *]{{0,3}}(?P<after>{_FIGURE})"
    rf"|(?<![a-z0-9])(?P<before>{_FIGURE})[ *]{{0,3}}"
    r"(?:美元|美金|USD|(?:US )?dollars?|\$(?! ?[0-9]))"
    r"|[0-9一二兩三四五六七八九十百千] ?(?:美?元|美金|塊)",  # in words, or in another currency
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
_CLAUSE_END = re.compile(r"[;。、\n()]|,(?![0-9])|(?<![0-9]),|\.\s")
_OTHER_PERIOD = re.compile(r"每個? ?[月週周年]|\b(week|month|year)(ly)?\b", re.IGNORECASE)
_PER_DAY = re.compile(r"[每一單/] ?[日天]|\bday\b|\bdaily\b", re.IGNORECASE)


def daily_amounts(text: str) -> list[Decimal | None]:
    """The distinct candidates for the daily amount; None stands for a figure that is unreadable.

    Of several amounts, only those in a clause that speaks of a day are candidates.
    """
    clauses = _CLAUSE_END.split(text)
    everywhere = _amounts(clauses)
    if len(everywhere) < 2:
        return everywhere
    # A title such as "Daily budget:" speaks for its first clause only if no other clause does.
    untitled = [part for clause in clauses for part in clause.split(":")]
    return _per_day(untitled) or _per_day(clauses) or everywhere


def _per_day(clauses: list[str]) -> list[Decimal | None]:
    return _amounts([clause for clause in clauses if _PER_DAY.search(clause)])


def _amounts(clauses: list[str]) -> list[Decimal | None]:
    return list(dict.fromkeys(amount for clause in clauses for amount in _in_clause(clause)))


def _in_clause(clause: str) -> list[Decimal | None]:
    untitled = clause.rpartition(":")[2]
    not_daily = _OTHER_PERIOD.search(untitled) and not _PER_DAY.search(untitled)
    return [None if not_daily else _value(match) for match in _AMOUNT.finditer(clause)]


def _value(match: re.Match[str]) -> Decimal | None:
    figure = match["after"] or match["before"]
    if not figure or match["sign"]:
        return None
    return parse_money(figure.replace(",", "") if _THOUSANDS.fullmatch(figure) else figure)
