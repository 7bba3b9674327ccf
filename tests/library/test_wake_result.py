"""Which failures of a wake need a person, and that each is told once."""

from dataclasses import replace
from datetime import timedelta

import pytest

from fleetrules import Failed, GitHubError, Unknown
from fleetrules.formats import log_lines
from fleetrules.wake import result
from fleetrules.wake.act import action_failed
from tests.library.situations import SITUATIONS
from tests.support.build import NOW, ready, rules, scene

TYPO = log_lines.unknown(Unknown("rules.md:7", "there is no setting max-lane"))
OUTAGE = GitHubError("outage", "HTTP 502")
CLAIM = next(a for a in scene(ready(7)).plan().actions if a.type == "claim")
WHOLE, CUT_SHORT = scene(), scene(board={"error": OUTAGE})


def wakes(*each):
    """Each wake is its failures and what it read, five minutes apart. Yields what it tells."""
    last = None
    for index, (failures, seen) in enumerate(each):
        last, news = result.conclude(last, failures, seen, NOW + timedelta(minutes=5 * index))
        yield len(news), sum(need.is_told for need in last.needs)


@pytest.mark.parametrize(
    ("failure", "told_at"),
    [
        (TYPO, 0),
        (log_lines.state_unwritten("No space left on device"), 0),
        (log_lines.read_failed(GitHubError("not_found", "no such repository")), 0),
        (log_lines.read_failed(GitHubError("no_gh", "gh is not on PATH")), 0),
        (Failed("claim comment for #7 failed", "refused: HTTP 403"), 1),
        (Failed("internal error", "KeyError"), 1),
        (log_lines.read_failed(OUTAGE), 12),
        (log_lines.unknown(Unknown("origin", "git fetch: no", kind="outage")), 12),
        (log_lines.unknown(Unknown("/outage/timed out/rules.md:7", "rate limit")), 0),
        (action_failed(CLAIM, OUTAGE), 12),
        (log_lines.read_failed(GitHubError("login", "HTTP 401")), None),
        (Failed("dispatch for #7 exited non-zero", kind="turn"), None),
    ],
)
def test_a_failure_that_goes_on_is_told_once(failure, told_at):
    told = [news for news, _ in wakes(*[([failure], WHOLE)] * 15)]
    assert told == [int(index == told_at) for index in range(15)]


def test_a_need_outlasts_a_wake_that_could_not_look_and_goes_when_mended():
    story = wakes(([TYPO], WHOLE), ([], CUT_SHORT), ([], None), ([TYPO], WHOLE), ([], WHOLE))
    assert list(story) == [(1, 1), (0, 1), (0, 1), (0, 1), (0, 0)]


def test_what_failed_before_the_read_is_mended_even_in_an_outage():
    assert list(wakes(([TYPO], None), ([], CUT_SHORT))) == [(1, 1), (0, 0)]


def test_the_same_refusal_for_one_issue_after_another_is_one_need():
    each = (([action_failed(replace(CLAIM, issue=n), "HTTP 403")], WHOLE) for n in range(7, 11))
    assert [news for news, _ in wakes(*each)] == [0, 1, 0, 0]


def test_our_open_pull_requests_are_those_of_the_last_read():
    last, _ = result.conclude(None, [], SITUATIONS["fleet_waits_for_its_reviewers"](), NOW)
    [own] = result.conclude(last, [], CUT_SHORT, NOW)[0].to_review
    assert (own.pull, own.issue, own.denied) == (90, 7, ("Bash(npm test)",))
    assert own.standing == "checks failing, conflicts, changes requested"


def test_a_mistake_is_known_by_what_it_is_and_not_by_its_line():
    moved = log_lines.unknown(Unknown("rules.md:9", "there is no setting max-lane"))
    other = log_lines.unknown(Unknown("rules.md:9", "there is no setting budgett"))
    story = wakes(([TYPO], WHOLE), ([moved], WHOLE), ([moved, other], WHOLE))
    assert list(story) == [(1, 1), (0, 1), (1, 2)]


def test_a_missing_agent_is_a_need_until_it_is_found_though_the_queue_empties():
    missing = scene(ready(7), missing_program="claude")
    each = (missing.plan().failures, missing), ([], scene(missing_program="claude")), ([], WHOLE)
    assert list(wakes(*each)) == [(1, 1), (0, 1), (0, 0)]


def test_rules_that_were_mended_are_no_need_even_in_an_outage():
    typo = scene(rules=rules("max-lane = 2"))
    assert list(wakes((typo.plan().failures, typo), ([], CUT_SHORT))) == [(1, 1), (0, 0)]


def test_two_mistakes_that_differ_in_a_digit_are_two_needs():
    seen = scene(rules=rules("lane-budget[P0] = much", "lane-budget[P1] = much"))
    assert list(wakes((seen.plan().failures, seen))) == [(2, 2)]


def test_a_clock_that_drifts_on_is_one_need():
    each = (scene(board={"github_time": NOW - timedelta(minutes=m)}) for m in (20, 21, 22))
    assert [news for news, _ in wakes(*((s.plan().failures, s) for s in each))] == [1, 0, 0]


def test_a_setting_that_is_given_twice_is_one_need_wherever_its_lines_move():
    twice = rules("max-lanes = 1", "max-lanes = 2")
    each = (scene(rules=replace(twice, text="\n" * blank + twice.text)) for blank in range(3))
    assert [news for news, _ in wakes(*((s.plan().failures, s) for s in each))] == [1, 0, 0]
