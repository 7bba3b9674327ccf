"""Reads when a usage limit ends, from an error that gives the time only in words."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

# The zone with this name, or None if there is none. The empty name means the lane's own zone.
ZoneLookup = Callable[[str], tzinfo | None]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}
# A shorter wait is a passing rate limit, which is left to the pause that doubles.
_SHORTEST_WAIT = timedelta(minutes=5)
# Programs round a reset down, so a time that has just passed does not mean tomorrow.
_JUST_PASSED = timedelta(hours=1)

_LEAD = r"(?i)\b(?:resets?|try again|retry|regain access) "
_DAY = (
    r"(?P<iso>\d{4}-\d\d-\d\d)"
    rf"|(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?(?:,? \d{{4}})?"
    rf"|(?P<weekday>{'|'.join(_WEEKDAYS)})[a-z]*"
)
_CLOCK = r"(?P<hour>\d\d?)(?=:\d\d|\s?[ap]m)(?::(?P<minute>\d\d)[\d:.]*)?(?:\s?(?P<half>[ap])m)?"
_NAME = r"(?P<zone>(?-i:Z|[A-Z]{3,4}|[A-Z]\w+(?:/[\w+-]+)+|(?<=\()[A-Z][a-z]+)\b)"
_ZONE = rf" ?\(?{_NAME}?(?:(?P<east>[+-]\d\d?)(?::(?P<and_minutes>\d\d))?)?"
_MOMENT = rf"{_LEAD}(?:at |on )?(?:(?:{_DAY})(?:T|,? (?:at )?))?{_CLOCK}{_ZONE}"
_AMOUNT = r"(\d{1,6}(?:\.\d{1,12})?) ?(d|h|m(?!s|o|il)|s)[a-z]*"
_WAIT = rf"{_LEAD}(?:in|after) ~?(?:{_AMOUNT}(?:,? and |,? )?){{1,4}}"


def reset_phrase(error: str) -> str:
    """The words of an error that say when to come back, or nothing."""
    found = re.search(_MOMENT, error) or re.search(_WAIT, error)
    return found[0] if found else ""


def reset_time(phrase: str, now: datetime, zone_named: ZoneLookup) -> datetime | None:
    """The time that a `reset_phrase` means. None if it names no real time or zone."""
    if found := re.match(_MOMENT, phrase):
        try:
            zone = _zone(found, zone_named)
            return _next_moment(found, now.astimezone(zone)) if zone else None
        except (ValueError, OverflowError):
            return None
    amounts = re.findall(_AMOUNT, phrase.lower())
    wait = timedelta(seconds=round(sum(float(n) * _SECONDS_IN[unit] for n, unit in amounts)))
    return now + wait if _SHORTEST_WAIT <= wait <= timedelta(days=365) else None


def _zone(found: re.Match[str], zone_named: ZoneLookup) -> tzinfo | None:
    if east := found["east"]:
        minutes = int(east[0] + (found["and_minutes"] or "0"))
        return timezone(timedelta(hours=int(east), minutes=minutes))
    return UTC if found["zone"] == "Z" else zone_named(found["zone"] or "")


def _next_moment(found: re.Match[str], now: datetime) -> datetime | None:
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
    clock = time(hour, int(found["minute"] or 0), tzinfo=now.tzinfo)
    days = (now.date() + timedelta(days=ahead) for ahead in range(-1, 32))
    moments = (datetime.combine(day, clock) for day in days if _is_named(day, found))
    moment = next((moment for moment in moments if moment > now - _JUST_PASSED), None)
    return moment.astimezone(UTC) if moment and moment > now else None


def _is_named(day: date, found: re.Match[str]) -> bool:
    if found["iso"]:
        return day.isoformat() == found["iso"]
    if found["month"]:
        return (_MONTHS[day.month - 1], day.day) == (found["month"].lower(), int(found["day"]))
    return not found["weekday"] or _WEEKDAYS[day.weekday()] == found["weekday"].lower()
