"""Each situation's whole wake, as a file that a reviewer can read.

After a deliberate change: pytest tests/library/test_snapshots.py --snapshot-update
"""

import random
from dataclasses import replace
from pathlib import Path

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from fleetrules import Plan, Snapshot, from_json, to_json
from fleetrules.operator.describe import describe
from fleetrules_shim.adapters.state.recordings import read_document
from tests.library.situations import SITUATIONS

SNAPSHOTS = Path(__file__).parents[2] / "snapshots"
RECORDINGS = Path(__file__).with_name("recordings")
ABOUT_THE_BRIEF = (
    "one_ready_issue",
    "strangers_issue_is_given_as_approved",
    "released_lane_resumes_from_its_commit",
    "project_has_its_own_brief_and_set_up",
    "rework_of_our_open_pull_request",
    "rework_is_asked_for_on_the_pull_request_with_an_answer",
    "rework_after_a_merge_starts_afresh",
    "red_and_conflicting_pull_request_is_repaired_before_new_work",
    "unfinished_work_is_repaired_and_not_reaped",
)


def recording(path):
    return lambda: from_json(Snapshot, read_document(path), path.name).unwrap()


CASES = SITUATIONS | {
    path.name.split(".")[0]: recording(path) for path in RECORDINGS.glob("*.json*")
}
every_case = pytest.mark.parametrize("name", CASES)


class PlanFile(SingleFileSnapshotExtension):
    _write_mode = WriteMode.TEXT
    file_extension = _file_extension = "txt"

    @classmethod
    def dirname(cls, *, test_location):
        return str(SNAPSHOTS)

    @classmethod
    def get_snapshot_name(cls, *, test_location, index=0):
        return test_location.testname.partition("[")[2].rstrip("]")


@every_case
@pytest.mark.filterwarnings(r"ignore:\s*Can not relate snapshot")  # named after situations instead
def test_plan(name, snapshot):
    told = describe(CASES[name](), brief=name in ABOUT_THE_BRIEF)
    assert told == snapshot(extension_class=PlanFile)


def test_no_snapshot_outlives_its_situation():
    assert {path.stem for path in SNAPSHOTS.iterdir()} <= set(CASES)


@every_case
def test_the_order_of_the_inputs_does_not_matter(name):
    inputs, dice = CASES[name](), random.Random(name)

    def shuffled(value, *names):
        return replace(
            value, **{n: tuple(dice.sample(x := getattr(value, n), len(x))) for n in names}
        )

    issues = tuple(shuffled(i, "labels", "comments", "blocked_by") for i in inputs.board.issues)
    mixed = Snapshot(
        shuffled(inputs.rules, "assignments", "unknowns"),
        shuffled(replace(inputs.board, issues=issues), "issues", "pull_requests"),
        shuffled(inputs.lanes, "attempts", "seen", "markers", "unknowns"),
        shuffled(inputs.budget, "costs"),
    )
    assert mixed.plan() == inputs.plan()


@every_case
def test_inputs_and_plans_survive_json(name):
    inputs = CASES[name]()
    assert from_json(Snapshot, to_json(inputs)).unwrap() == inputs
    assert from_json(Plan, to_json(inputs.plan())).unwrap() == inputs.plan()


@every_case
def test_an_action_needs_only_what_comes_before_it(name):
    earlier = set()
    for action in CASES[name]().plan().actions:
        assert earlier.issuperset(action.needs)
        assert action.id not in earlier
        earlier.add(action.id)
