"""A reset that is given only in words. NOW is noon UTC on Saturday, 5 September 2026."""

from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetrules.agents.resets import reset_phrase, reset_time
from fleetrules_shim.lane.supervisor.turn import zone_named
from tests.agents.reading import feed, meter
from tests.support.build import NOW


def read(words, now=NOW):
    """On a machine that is eight hours ahead of UTC."""
    local = timezone(timedelta(hours=8))
    found = reset_time(reset_phrase(words), now, lambda name: zone_named(name) if name else local)
    return found and f"{found:%m-%d %H:%M}"


@pytest.mark.parametrize(
    ("words", "utc"),
    [
        ("You've hit your weekly limit · resets Sep 8 at 1am (America/Sao_Paulo)", "09-08 04:00"),
        ("Weekly limit reached ∙ resets Sep 8, 12pm (Asia/Kolkata)", "09-08 06:30"),
        ("resets 10:30pm (Europe/Berlin)", "09-05 20:30"),
        ("resets 12am (UTC)", "09-06 00:00"),
        ("Your limit will reset at 9am (Etc/GMT+5).", "09-05 14:00"),
        ("resets 9am (Pacific/Auckland)", "09-05 21:00"),
        ("resets Mon 12:00am (UTC)", "09-07 00:00"),
        ("Try again at 10:58 PM.", "09-05 14:58"),
        ("Try again at 3:00 AM.", "09-05 19:00"),
        ("or try again at Sep 11th, 2026 1:05 AM.", "09-10 17:05"),
        ("You will regain access on 2026-09-09 at 00:00 UTC.", "09-09 00:00"),
        ("It will reset at 2026-09-06 03:00:00 UTC", "09-06 03:00"),
        ("Retry at 2026-09-06T03:00:00.5Z", "09-06 03:00"),
        ("Retry at 2026-09-06T03:00:00-03:30", "09-06 06:30"),
        ("resets 3:00 PM GMT+2", "09-05 13:00"),
        ("resets 3pm Asia/Tokyo", "09-06 06:00"),
        ("Try again in 4 days 2 hours 46 minutes.", "09-09 14:46"),
        ("Your quota will reset after 2h3m40s.", "09-05 14:03"),
        ("Try again in ~120 min.", "09-05 14:00"),
        ("Please retry in 34.5s.", None),
        ("Please try again in 600ms.", None),
        ("Try again in 3 months.", None),
        ("Try again at 7:59 PM.", None),  # a minute ago, and so not tomorrow
        ("resets 1am (Mars/Olympus)", None),
        ("resets 1am (America)", None),
        ("resets 1am PDT", None),
        ("resets Feb 30 at 1am (UTC)", None),
        ("resets 27:00 (UTC)", None),
        ("Try again later.", None),
    ],
)
def test_the_words_give_the_time(words, utc):
    assert read(words) == utc


def test_a_reset_may_lie_in_the_next_year_or_past_a_change_of_the_clocks():
    assert read("resets Jan 1 at 1am (UTC)", datetime(2026, 12, 29, tzinfo=UTC)) == "01-01 01:00"
    summer = datetime(2026, 10, 23, tzinfo=UTC)
    assert read("resets Oct 26 at 9am (Europe/Berlin)", summer) == "10-26 08:00"


@given(
    st.lists(
        st.sampled_from(
            ["at", "in", "Sep", "31", "99:99", "1am", "999999d", "(UTC)", "(..)", "9999-99-99", ","]
        )
    )
)
def test_any_words_give_a_later_time_or_none(words):
    found = reset_time(reset_phrase(" ".join(["resets", *words])), NOW, zone_named)
    assert found is None or found > NOW


LONG = f"You've hit your usage limit. {'Upgrade your plan. ' * 20}It resets 3pm (UTC)"


@pytest.mark.parametrize(
    ("reader", "event"),
    [
        ("claude", {"type": "result", "is_error": True, "result": LONG}),
        ("command", {"type": "result", "is_error": True, "result": LONG}),
        ("codex", {"type": "turn.failed", "error": {"message": LONG}}),
        ("gemini", {"type": "result", "status": "error", "error": {"message": LONG}}),
        ("opencode", {"type": "error", "error": {"data": {"message": LONG}}}),
        ("edda", {"outcome": "crash", "error": LONG}),
    ],
)
def test_the_reset_is_kept_though_the_reason_is_cut(reader, event):
    reading = meter(reader)
    feed(reading, event)
    assert reading.finish(429 % 256, NOW).resets_at == NOW + timedelta(hours=3)


def test_a_field_outranks_the_words():
    reading, stated = meter("claude"), NOW + timedelta(days=2)
    limit = {"status": "rejected", "resetsAt": int(stated.timestamp())}
    feed(reading, {"type": "rate_limit_event", "rate_limit_info": limit})
    feed(reading, {"type": "result", "is_error": True, "result": LONG})
    assert reading.finish(1, NOW).resets_at == stated
