"""The rows of the script's state files, read and written."""

from dataclasses import replace

import pytest

from fleetrules.formats import script_files
from fleetrules.formats.script_files import Dispatched, Reaped
from fleetrules.model.actions import Outcome
from fleetrules.wake.cycle import collision_rows
from tests.library.situations import DEAD, INTENDED, SITUATIONS
from tests.support.build import HEAD, NOW, ago

ROW = Dispatched(7, DEAD.worktree, DEAD.claimed_at)


@pytest.mark.parametrize(
    ("cells", "row"),
    [
        (["7", "999999999"], (7, 999999999)),
        (["7", "1000000000"], None),
        (["7", "x"], None),
        (["7", "９"], None),
        (["7", "90", "91"], None),
    ],
)
def test_a_collision_row_is_two_plain_numbers(cells, row):
    assert script_files.collision_row(cells) == row


def test_a_row_without_an_issue_number_is_torn():
    assert script_files.dispatched_row(["lane-ghNone", "x", "/w", "2026-09-05T00:00:00Z"]) is None


def test_each_row_ends_at_its_own_last_verdict_or_else_at_the_next_row():
    dispatched = [Dispatched(7, "/w", ago(age)) for age in (90, 60, 30)]
    reaped = [Reaped(7, "unknown", ago(30)), Reaped(7, HEAD, ago(70)), Reaped(7, None, ago(80))]
    found = script_files.inherited_attempts(dispatched, reaped)
    assert [(of.ending, of.head, of.ended_at) for of in found] == [
        ("released", HEAD, ago(70)),
        ("released", None, ago(30)),
        ("died", None, ago(30)),
    ]
    first, last = script_files.inherited_attempts(dispatched[:2], [Reaped(7, HEAD, ago(50))])
    assert (first.head, first.ended_at, last.head) == (None, ago(60), HEAD)


@pytest.mark.parametrize(
    ("of", "rows"),
    [
        (INTENDED, (None, None)),
        (replace(DEAD, failed_at_once=True), (None, None)),
        (replace(DEAD, reaped_at=ago(9), ending="released"), (ROW, None)),
        (replace(DEAD, reaped_at=ago(9), head=None), (ROW, Reaped(7, "unknown", ago(9)))),
    ],
)
def test_the_rows_that_the_script_would_have_written(of, rows):
    assert script_files.rows_for(of) == rows


@pytest.mark.parametrize(("state", "rows"), [("done", [(7, 91)]), ("failed", [])])
def test_only_a_ruling_that_was_posted_gets_a_row(state, rows):
    actions = [a for name in ("collision", "lane_died") for a in SITUATIONS[name]().plan().actions]
    assert collision_rows((a, Outcome(a.id, state)) for a in actions) == rows


@pytest.mark.parametrize("path", ["/a\tb/lane-gh7", "/a\nb/lane-gh7"])
def test_no_path_spoils_its_row(path):
    row = str(script_files.Dispatched(7, path, NOW))
    assert (row.count("\t"), "\n" in row) == (3, False)


def test_a_row_that_was_written_with_a_tab_in_its_path_is_read():
    text = "lane-gh7\t7\t/a\tb\t2026-09-05T12:00:00Z\n"
    rows, unknown = script_files.parse_table(text, "file", script_files.dispatched_row)
    assert (rows, unknown) == ([(7, "/a\tb", NOW)], None)
