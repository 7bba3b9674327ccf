"""When `run` wakes which checkout."""

from dataclasses import replace
from datetime import timedelta

from fleetrules import Lanes
from fleetrules.operator.rota import Outlook, Rota
from tests.support.build import NOW, alive, attempt, ended, past_failure, scene

RUNNING = attempt(7)
AT_WORK, OVER = scene(RUNNING, alive(RUNNING)).lanes, scene(RUNNING, ended(RUNNING)).lanes


def wakes(seconds, lanes_at, interval=300, queues=()):
    """The wakes at these seconds, each of which takes no time, as (second, checkout)."""
    rota, found = Rota(), []
    for second in seconds:
        now = NOW + timedelta(seconds=second)
        rota.see(
            {
                name: Outlook(lanes, interval, name in queues)
                for name, lanes in lanes_at(second).items()
            },
            now,
        )
        if name := rota.next(now):
            rota.wakes(name, now)
            found.append((second, name))
    return found


def test_it_wakes_now_and_at_each_interval_and_not_in_between():
    assert wakes(range(700), lambda _: {"a": AT_WORK}) == [(0, "a"), (300, "a"), (600, "a")]


def test_an_agent_that_loses_its_supervisor_is_woken_for_at_once():
    orphaned = scene(RUNNING, replace(alive(RUNNING), supervised=False)).lanes
    found = wakes(range(20), lambda second: {"a": orphaned if second >= 10 else AT_WORK})
    assert found == [(0, "a"), (10, "a")]


def test_a_lane_that_no_wake_can_settle_gets_three_wakes_and_no_more():
    found = wakes(range(380), lambda second: {"a": OVER if second >= 10 else AT_WORK})
    assert [second for second, _ in found] == [0, 10, 25, 85]


def test_after_a_sleep_or_a_clock_set_back_it_wakes_at_once_and_once():
    seconds = (0, 2, 30_000, 30_002, -5000, -4998)
    assert [second for second, _ in wakes(seconds, lambda _: {"a": Lanes()})] == [0, 30_000, -5000]


def test_a_lanes_end_begins_the_round_again_with_the_checkout_that_waited_longest():
    def lanes_at(second):
        busy = OVER if second == 10 else AT_WORK if second < 10 else Lanes()
        return {"busy": busy, "earlier": scene(past_failure(3, 90)).lanes, "new": Lanes()}

    found = wakes(range(20), lanes_at, queues=("new", "earlier", "busy"))
    assert [name for _, name in found] == ["new", "earlier", "busy"] * 2


def test_a_freed_lane_does_not_wait_for_idle_checkouts_and_they_are_still_woken():
    idle = {f"idle{n}": Lanes() for n in range(29)}
    found = wakes(range(90), lambda at: idle | {"busy": OVER if at == 50 else AT_WORK})
    assert ((50, "busy") in found, {name for at, name in found if at > 50}) == (True, set(idle))


def test_lanes_that_end_without_pause_starve_no_checkout():
    def lanes_at(second):
        latest = attempt(second + 1, minutes_ago=0)
        return {"idle": Lanes(), "busy": scene(latest, ended(latest)).lanes}

    names = [name for _, name in wakes(range(70), lanes_at, interval=10)]
    assert names.count("busy") >= 3


def test_a_slot_that_a_failure_freed_within_its_own_wake_is_filled_after_a_breath():
    failed = scene(past_failure(7, 0)).lanes
    found = wakes(range(200), lambda second: {"a": failed if second else Lanes()})
    assert [second for second, _ in found] == [0, 11]


def test_a_checkout_whose_wakes_hang_starves_no_other():
    rota, now, names = Rota(), NOW, []
    for _ in range(6):
        rota.see({"slow": Outlook(Lanes(), 30), "good": Outlook(AT_WORK, 30)}, now)
        names.append(name := rota.next(now))
        rota.wakes(name, now)
        now += timedelta(seconds=61 if name == "slow" else 1)
    assert names == ["slow", "good"] * 3


def test_idle_checkouts_take_turns_however_often_the_round_begins_again():
    def lanes_at(second):
        latest = attempt(second // 4 + 1, minutes_ago=0)
        busy = Lanes() if second % 4 else scene(latest, ended(latest)).lanes
        return {f"idle{n}": Lanes() for n in range(29)} | {"busy": busy}

    assert len({name for _, name in wakes(range(40), lanes_at)}) == 30
