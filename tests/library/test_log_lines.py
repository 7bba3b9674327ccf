"""The log lines of the contract, to the letter."""

import pytest

from fleetrules import Unknown
from fleetrules.formats import log_lines, protocol
from fleetrules.wake import act
from tests.library.situations import SITUATIONS
from tests.support.build import HEAD, ME, ready, rules, scene


def lines(seen, wording):
    return [line for line in map(wording, seen.plan().actions) if line]


@pytest.mark.parametrize(
    ("given", "run"),
    [
        (rules(), "edda dispatch --agent pi --budget-usd 0.2"),
        (rules().with_setting("dispatch-command", '["a", "b", "c", "d", "{issue}"]'), "a b c d 7"),
    ],
)
def test_a_dry_run_names_the_command(given, run):
    assert lines(scene(ready(7), rules=given), act.dry_run_line) == [
        f"would claim #7 and dispatch lane lane-gh7 ({run})"
    ]


def test_a_reap_is_logged_with_its_commit():
    assert lines(SITUATIONS["lane_died"](), act.done_line) == [
        f"reaped lane lane-gh7 (issue #7) at {HEAD}"
    ]


def test_a_failed_patch_names_its_case_bare_in_the_log_and_quoted_on_the_board():
    [patch] = SITUATIONS["rules_from_origin_get_only_the_patch"]().plan().actions
    failed = act.action_failed(patch, "")
    assert log_lines.failed(failed) == "FAILED R8 patch comment failed for: warm-up"
    assert protocol.failure(failed, ME).startswith(
        "manager-tick: FAILED R8 patch comment failed for: `warm-up`\n"
    )


def test_a_long_path_is_cut_at_its_start():
    failed = log_lines.unknown(Unknown("/deep" * 50 + "/rules.md:3", "torn"))
    assert (failed.reason[:13], failed.reason[-12:]) == ("cannot use `…", "/rules.md:3`")
