"""The guarantees hold through faults; and the simulation notices when one is taken away."""

import pytest

from fleetrules import Lane
from fleetrules.duties import release
from fleetrules.facts import capacity, halts, pool, repair
from fleetrules.wake import act, cycle, result
from tests.simulation import world


@pytest.mark.parametrize("seed", range(30))
def test_the_invariants_hold(seed):
    assert world.simulate(*world.numbered(seed)) > 0


# Few histories pay for one issue that often. After a change to the world, search for one again.
FIRST_SEEDS = {"why_paid_too_often": 377}


def no_arbitration(seen, attempt):
    return act.Decision(True, attempt.moved("claimed"))


def keeps_the_rework_label(draft, issue, name, *, present, needs, real=release.set_label):
    stays = name == "fleet:rework" and not present
    return needs if stays else real(draft, issue, name, present=present, needs=needs)


def counts_only_red_in_a_row(state, work, real=repair._since_a_person_asked):
    reviewed_at, used = real(state, work)
    causes = repair.causes_of(state, work)
    return reviewed_at, [attempt for attempt in used if attempt.repair.causes == causes]


def gives_up_in_silence(state, number, history, real=repair.standing_after):
    return real(state, number, history)._replace(blocked="")


def judges_on_the_stale_board(now, plan, performer):
    yield from ()
    return now, {attempt.key for attempt in now.lanes.attempts}


@pytest.mark.parametrize(
    ("module", "name", "broken", "caught"),
    [
        (act, "arbitrate", no_arbitration, "two live lanes for one issue"),
        (capacity, "is_in_cost_file", lambda draft, attempt: attempt.booked, "charged twice"),
        (capacity, "fits", lambda draft, charged, budget: True, "passed the cap"),
        (release, "set_label", keeps_the_rework_label, "one label bought two turns"),
        (halts, "pauses", lambda state: [], "a halted agent was started"),
        (cycle, "_failed_at_once", judges_on_the_stale_board, "fate depends on the wake"),
        (capacity, "why_paid_too_often", lambda state, issue: "", "spending grew"),
        (result, "_HAVE_THEIR_OWN_ALARMS", ("turn", "login", "program"), "stalls in silence"),
        (pool, "with_members", lambda caps, members, now: caps, "the pool was passed"),
        (Lane, "is_orphaned", False, "outlived its supervisor"),
        (repair, "_since_a_person_asked", counts_only_red_in_a_row, "passed their bound"),
        (repair, "standing_after", gives_up_in_silence, "stays red with 0 needs"),
    ],
    ids=[
        "arbitration",
        "once-only charge",
        "cap",
        "one turn a label",
        "pause",
        "fate",
        "paid turns",
        "needs",
        "pool",
        "orphans",
        "bounded repairs",
        "a red pull request is told",
    ],
)
def test_a_removed_safeguard_is_caught(monkeypatch, module, name, broken, caught):
    monkeypatch.setattr(module, name, broken)
    first = FIRST_SEEDS.get(name, 0)
    for seed in range(first, first + 200):
        try:
            world.simulate(*world.numbered(seed))
        except AssertionError as error:
            if caught in str(error):
                return
    pytest.fail("no history shows that it is gone")
