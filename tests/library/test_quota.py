"""`quota-reserve` leaves the operator part of a subscription."""

from dataclasses import replace

import pytest

from fleetrules import Archive, Progress, Quota
from fleetrules.operator import report
from tests.library.situations import direct
from tests.library.test_pauses import choices, resolved
from tests.support.build import (
    NOW,
    ago,
    alive,
    attempt,
    claimed,
    past_failure,
    ready,
    scene,
    started,
    turn,
)

TWENTY = direct("quota-reserve = 20")


def read(used, minutes_ago=30, resets_in=60, window="five-hour", agent="claude", **fields):
    reading = Quota(window, used, ago(-resets_in), ago(minutes_ago - 1))
    result = turn(minutes_ago=minutes_ago - 1, quota=(reading,))
    return past_failure(7, minutes_ago, turn=result, agent=agent, booked=True, **fields)


def running(used, read_ago=1, number=5):
    lane = attempt(number, agent="claude")
    progress = Progress(active_at=NOW, quota=(Quota("five-hour", used, ago(-60), ago(read_ago)),))
    return claimed(lane), lane, replace(alive(lane), progress=progress)


@pytest.mark.parametrize(
    ("things", "starts"),
    [
        ([], [8]),
        ([read(80)], [8]),
        ([read(81)], []),
        ([read(81, resets_in=0)], [8]),
        ([read(81, resets_in=60 * 1440)], [8]),  # no window is that long
        ([read(81, agent="codex")], [8]),
        ([read(81, 50), read(5)], [8]),
        ([read(81, 50, window="weekly"), read(5)], []),
        ([read(5), *running(81)], []),
        ([read(81, 10), *running(5, read_ago=15)], []),  # active since, but with no newer reading
    ],
)
def test_the_latest_reading_of_any_window_decides(things, starts):
    assert started(scene(ready(8), *things, rules=TWENTY).plan()) == starts


def test_without_a_reserve_a_reading_is_only_shown():
    seen = scene(ready(8), read(101), rules=direct())
    assert started(seen.plan()) == [8]
    assert "claude: 101% used`, until 2026-09-05T13" in seen.plan().status.body
    found = report.build_report(seen.lanes)
    found = report.with_needs(found, seen.rules, seen.lanes, NOW, "", report.Wakes())
    assert found.quota == (report.QuotaRow("claude", "five-hour", 101, ago(-60), ago(29)),)


def test_the_pause_lasts_until_the_later_reset_and_covers_every_model():
    history = (read(95, 50), read(85, resets_in=2880, window="weekly"))
    verdict = scene(ready(8), *history, rules=TWENTY).plan().verdict(8)
    assert verdict.evidence.startswith("claude is paused until 2026-09-07T12:00:00Z: 85% of")
    settings = direct("quota-reserve = 20", "fallback-agents = claude:sonnet, codex")
    assert choices(scene(ready(8), *history, rules=settings).plan()) == [("codex", "")]


@pytest.mark.parametrize("things", [[read(90, 50), read(95)], [*running(95), *running(95, 2, 6)]])
def test_resolve_ends_the_pause_until_a_new_reading(things):
    seen = resolved(scene(ready(8), *things, rules=TWENTY))
    assert started(seen.plan()) == [8]
    lanes = replace(seen.lanes, attempts=(*seen.lanes.attempts, read(96, 0)))
    assert started(replace(seen, lanes=lanes).plan()) == []


@pytest.mark.parametrize(("resets_in", "archived"), [(60, False), (-60, True)])
def test_an_attempt_is_kept_for_as_long_as_its_reading_holds(resets_in, archived):
    plan = scene(read(90, 5000, resets_in, settled=True), rules=TWENTY).plan()
    assert any(isinstance(action, Archive) for action in plan.actions) == archived
