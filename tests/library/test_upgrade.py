"""What format 1 stored becomes what today's code would have stored, so nothing is told twice."""

import json
from datetime import timedelta

import pytest

from fleetrules import Failed, Plan, Resume, Snapshot, Unknown, from_json, to_json
from fleetrules.formats import log_lines
from fleetrules.wake import result
from tests.library.situations import SITUATIONS
from tests.library.test_notices import after
from tests.support.build import NOW, scene

NEW_KEYS = {"topic", "key", "untold_since", "wakes", "early", "at"}


def as_format_1(value):
    """The document without what format 2 added to markers and failures."""

    def older(stored):
        if "text" in stored and "kind" in stored:
            return {k: v for k, v in stored.items() if k not in {*NEW_KEYS, "cause"}}
        is_a_failure = stored.keys() == vars(Failed("")).keys()
        return {k: v for k, v in stored.items() if not (is_a_failure and k in ("kind", "key"))}

    return json.dumps(json.loads(to_json(value), object_hook=older) | {"format_version": 1})


def is_new_in_format_2(marker):
    return marker.kind == "notice" and (marker.topic in ("merged", "base") or marker.failing)


AFTERWARDS = {name: after(make()) for name, make in SITUATIONS.items()}
MARKED = [
    name
    for name, seen in AFTERWARDS.items()
    if seen.lanes.markers and not any(map(is_new_in_format_2, seen.lanes.markers))
]


@pytest.mark.parametrize("name", MARKED)
def test_markers_gain_their_types_and_keys(name):
    seen = AFTERWARDS[name]
    assert from_json(Snapshot, as_format_1(seen)).unwrap().lanes.markers == seen.lanes.markers


@pytest.mark.parametrize("name", [n for n, make in SITUATIONS.items() if make().plan().failures])
def test_a_stored_plan_keeps_its_summary(name):
    plan = SITUATIONS[name]().plan()
    assert from_json(Plan, as_format_1(plan)).unwrap().summary() == plan.summary()


def test_a_resumes_time_leaves_its_reason():
    document = json.loads(to_json(scene())) | {"format_version": 1}
    document["lanes"]["markers"] = [{"kind": "resume", "text": "pi", "reason": NOW.isoformat()}]
    assert from_json(Snapshot, json.dumps(document)).unwrap().lanes.markers == (Resume("pi", NOW),)


def test_every_marker_keeps_the_keys_of_the_released_schema():
    markers = [m for seen in AFTERWARDS.values() for m in seen.lanes.markers] + [Resume("pi", NOW)]
    written = json.loads(to_json(scene(markers=tuple(markers))))["lanes"]["markers"]
    keys = {"kind", "text", "after", "agent", "reason", "issue", "remedy"}
    assert {frozenset(keys - marker.keys()) for marker in written} == {frozenset()}


@pytest.mark.parametrize("marker", [{"kind": "notice"}, {"kind": "stop", "text": 1}, {"text": ""}])
def test_a_damaged_old_document_is_named(marker):
    document = json.loads(to_json(scene())) | {"format_version": 1}
    document["lanes"]["markers"] = [marker]
    assert "not a valid Snapshot" in from_json(Snapshot, json.dumps(document)).failure().reason


@pytest.mark.parametrize(
    "failed",
    [
        log_lines.unknown(Unknown("this machine's clock", "it is 20 minutes off", kind="fault")),
        log_lines.unknown(Unknown("namespace fleet", "Unable to connect", kind="outage")),
        Failed("label for #7 failed", "refused: HTTP 403", key="label"),
    ],
)
def test_a_failure_that_was_told_is_not_told_again(failed):
    trouble = {"text": failed.reason, "detail": failed.detail, "early": False, "is_need": True}
    stored = json.dumps({"format_version": 1, "at": NOW.isoformat(), "troubles": [trouble]})
    last = from_json(result.LastWake, stored).unwrap()
    for hours in range(3):
        last, news = result.conclude(last, [failed], scene(), NOW + timedelta(hours=hours))
        assert (news, len(last.needs)) == ([], 1)
