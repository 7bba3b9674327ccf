"""The decisions between a claim and its lane: arbitration, and the last money check."""

from dataclasses import replace

import pytest

from fleetrules.model.trouble import Unknown
from fleetrules.wake import act
from tests.library.situations import INTENDED
from tests.support.build import (
    STRANGER,
    alive,
    attempt,
    claim,
    ended,
    issue,
    pull,
    ready,
    scene,
    turn,
)

OURS, RIVAL = claim(INTENDED), "taking: docs/manager"


@pytest.mark.parametrize(
    ("things", "stage"),
    [
        ([ready(7, OURS)], "claimed"),
        ([ready(7, OURS, RIVAL)], "claimed"),
        ([ready(7, f"~~{RIVAL}~~", OURS)], "claimed"),
        ([ready(7, RIVAL, OURS)], "releasing"),
        ([ready(7, replace(OURS, **STRANGER), OURS)], "releasing"),
        ([ready(7, claim(replace(INTENDED, token="a twin's")), OURS)], "releasing"),
        ([ready(7, OURS, state="closed")], "releasing"),
        ([issue(7, OURS)], "releasing"),
        ([ready(7, OURS, labels=["fleet:stale"])], "releasing"),
        ([ready(7, OURS), pull(90, "gh7", **STRANGER)], "releasing"),
        ([ready(7)], "intended"),
        ([ready(7, replace(OURS, **STRANGER))], "intended"),
        ([], "intended"),
    ],
)
def test_arbitration(things, stage):
    seen = scene(*things)
    ruling = act.arbitrate(seen, INTENDED)
    assert (ruling.attempt.stage, ruling.go, ruling.note is None) == (
        stage,
        *[stage == "claimed"] * 2,
    )
    assert (ruling.attempt.claim_id is not None) == ruling.go


WON, EARLIER = attempt(7, "claimed"), attempt(6)


@pytest.mark.parametrize(
    ("seen", "go", "stage"),
    [
        (scene(WON, spent=["4.80"]), True, "claimed"),
        (scene(WON, spent=["4.81"]), False, "releasing"),
        (scene(WON, EARLIER, ended(EARLIER, turn("4.90"))), False, "releasing"),
        (scene(WON, unknowns=(Unknown("state", "torn"),)), False, "releasing"),
        (scene(WON, alive(WON)), False, "claimed"),
    ],
)
def test_the_money_is_checked_again_just_before_a_start(seen, go, stage):
    ruling = act.check_money(seen, WON)
    assert (ruling.go, ruling.attempt.stage) == (go, stage)
