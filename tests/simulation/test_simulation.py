"""The guarantees hold through faults; and the simulation notices when one is taken away."""

import pytest
from hypothesis import Phase, given, settings

from fleetrules.facts import money
from fleetrules.wake import rulings
from tests.simulation import world


@settings(max_examples=40)
@given(world.settings, world.histories)
def test_the_invariants_hold(chosen, history):
    assert world.simulate(chosen, history) > 0


def no_arbitration(seen, attempt):
    return rulings.Ruling(True, attempt.moved("claimed"))


@pytest.mark.parametrize(
    ("module", "name", "broken", "caught"),
    [
        (rulings, "arbitrate", no_arbitration, "two live lanes for one issue"),
        (money, "is_in_cost_file", lambda draft, attempt: attempt.booked, "charged twice"),
        (money, "fits", lambda draft, charged, budget: True, "passed the cap"),
    ],
    ids=["arbitration", "once-only charge", "cap"],
)
def test_a_removed_safeguard_is_caught(monkeypatch, module, name, broken, caught):
    monkeypatch.setattr(module, name, broken)

    @settings(max_examples=500, phases=[Phase.generate], report_multiple_bugs=False)
    @given(world.settings, world.histories)
    def search(chosen, history):
        try:
            world.simulate(chosen, history)
        except AssertionError as error:
            if caught in str(error):
                raise

    with pytest.raises(AssertionError, match=caught):
        search()
