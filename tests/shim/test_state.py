import shutil
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from fleetrules import GhRefusal, Need, NewRule, Resume, Stop, from_json
from fleetrules.duties.needs import of_alarm
from fleetrules.snapshot import Recording
from fleetrules.wake.result import LastWake
from fleetrules_shim.adapters.state import recordings
from fleetrules_shim.adapters.state.store import FolderStore, Identity, load_identity
from fleetrules_shim.lane.supervisor.records import Job, LaneFiles
from fleetrules_shim.system import files
from tests.library.situations import DEAD
from tests.support.build import NOW, attempt, ready, scene, script_row, started

TODAY = {NOW.date(): None}


@pytest.fixture
def store(tmp_path):
    return FolderStore(tmp_path)


def test_a_state_folder_of_format_1_opens_whole():
    """`stored/` is never regenerated: it is what a release has left on people's disks."""
    folder = Path(__file__).with_name("stored") / "1"
    store = FolderStore(folder)
    lanes = store.load()
    [stored] = lanes.attempts
    assert (lanes.unknowns, store.repository()) == ((), "acme/app")
    assert lanes.markers == (Stop("relogin pi on 4090"),)
    assert (stored.issue, stored.ending, stored.cost, stored.failed.reason[:3]) == (
        7,
        "released",
        0,
        "R15",
    )
    assert LaneFiles(folder, stored.key).read_record().turn == replace(stored.turn, cause=None)
    assert (stored.turn.cause, stored.failed.kind, stored.halted) == ("login", "turn", True)
    text = recordings.read_document(recordings.find(folder, "last"))
    recording = from_json(Recording, text).unwrap()
    assert started(recording.planned) == started(recording.plan()) == [7]


def test_a_state_folder_with_causes_reworks_and_notices_opens_whole():
    folder = Path(__file__).with_name("stored") / "1-with-agents"
    lanes = FolderStore(folder).load()
    rework, lane_files = lanes.attempts[-1], LaneFiles(folder, lanes.attempts[-1].key)
    assert (lanes.unknowns, rework.reworked_pull, rework.excused) == ((), 90, True)
    assert (rework.turn.cause, rework.turn.tokens.total, rework.agent) == ("login", 13155, "claude")
    alarm, reason = "relogin claude on 4090", "Invalid API key"
    assert lanes.markers == (Stop(alarm, agent="claude", reason=reason), of_alarm(alarm, reason))
    assert load_identity(folder) == Identity(1, "acme/app", ("acme/old",))
    assert lane_files.read_record().progress.cost == Decimal("0.07")
    assert files.read_json(Job, lane_files.job).oversight.setup == ("make", "deps")
    text = recordings.read_document(recordings.find(folder, "last"))
    assert from_json(Recording, text).unwrap().planned.verdict(7).reason == "stopped"


def test_a_state_folder_of_format_2_opens_whole():
    folder = Path(__file__).with_name("stored") / "2"
    lanes, last = FolderStore(folder).load(), files.read_json(LastWake, folder / "last-wake.json")
    [stored], [need] = lanes.attempts, last.needs
    assert (lanes.unknowns, stored.failed.kind, lanes.last_cap_was_ruled) == ((), "turn", False)
    assert [type(marker) for marker in lanes.markers] == [Need, Stop, NewRule, Resume, Need]
    assert (lanes.markers[3].at, lanes.markers[4].is_told) == (NOW, False)
    assert (need.topic, "max-lane" in need.key, need.is_told) == ("mistake", True, True)
    recording = recordings.read(recordings.find(folder, "last"))
    assert recording.planned.summary() == recording.plan().summary()


def test_a_row_is_a_lane_of_the_scripts_only_while_we_have_no_record_of_it(store):
    reaped = replace(DEAD, reaped_at=NOW)
    store.mirror([script_row(8), reaped, reaped])
    store.save(reaped)
    assert store.load().attempts == (reaped, script_row(8))
    store.archive(reaped)
    assert (store.load().attempts, store.past_attempts()) == (
        (script_row(8),),
        ([reaped], []),
    )
    assert [len(table.read()[0]) for table in (store.tables.dispatched, store.tables.reaped)] == [
        2,
        1,
    ]

    store.forget_history(NOW)
    assert store.past_attempts() == ([reaped], [])
    store.forget_history(NOW + timedelta(days=2))
    assert (store.load().attempts, store.past_attempts()) == ((script_row(8),), ([], []))
    assert store.tables.reaped.read() == ([], None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_cost_is_added_in_the_files_own_encoding(store, encoding):
    path = store.tables.costs(NOW.date()).path
    path.write_bytes("1.50\r\n\r\n2".encode(encoding))
    store.book(NOW.date(), Decimal("1e-5"))
    assert path.read_bytes().decode(encoding) == "1.50\r\n\r\n2\r\n0.00001\r\n"
    assert sum(cost.amount for cost in store.budget(TODAY).costs) == Decimal("3.50001")


@pytest.mark.parametrize(
    "name", ["dispatched.tsv", "reaped.tsv", "fleetrules.json", f"attempts/{DEAD.key}.json"]
)
def test_a_torn_file_is_named_and_left_alone(store, name):
    store.save(attempt(8))
    torn = store.folder / name
    torn.write_bytes(b"\n\0\0\0")
    lanes = store.load()
    assert ([u.place for u in lanes.unknowns], lanes.attempts) == ([f"{torn}:2"], (attempt(8),))
    store.mirror([replace(DEAD, reaped_at=NOW)])
    store.remember("a/b")
    assert torn.read_bytes() == b"\n\0\0\0"


def test_a_torn_cost_file_takes_no_more(store):
    store.tables.costs(NOW.date()).path.write_bytes(b"1\n0.\0")
    assert [u.place[-6:] for u in store.budget(TODAY).unknowns] == [".txt:2"]
    assert "cannot read the row" in store.book(NOW.date(), Decimal(1)).failure()


def test_a_copy_of_an_attempt_is_not_a_second_attempt(store):
    store.save(DEAD)
    shutil.copy(
        store.attempts_folder / f"{DEAD.key}.json",
        store.attempts_folder / f"{DEAD.key} - Copy.json",
    )
    assert (store.load().attempts, len(store.load().unknowns)) == ((DEAD,), 1)


def test_markers(store):
    stop, login = Stop("x", (5_200_000_001, 0)), GhRefusal("2026-09-05T00:00:00Z")
    for marker in (stop, stop, login):
        store.mark(marker, present=True)
    assert store.load().markers == (stop, login)
    for marker in (stop, login):
        store.mark(marker, present=False)
    assert store.load().markers == ()
    (store.folder / "needs-operator-gh.sent").touch()
    assert store.load().markers == (GhRefusal(""),)


def test_the_oldest_recordings_are_dropped_first(tmp_path, monkeypatch):
    def record(minutes):
        seen = scene(ready(7))
        seen = replace(seen, board=replace(seen.board, taken_at=NOW + timedelta(minutes=minutes)))
        recording = Recording(
            **vars(seen), planned=seen.plan(), follow_up=(), outcomes=(), status_line=""
        )
        recordings.save(tmp_path, recording, str)
        return sorted(path.name[9:19] for path in (tmp_path / "wakes").iterdir())

    assert (record(0), record(0)) == (["120000Z-00"], ["120000Z-00", "120000Z-01"])
    size = recordings.find(tmp_path, "last").stat().st_size
    monkeypatch.setattr(recordings, "MAX_TOTAL_BYTES", size * 2.5)
    assert record(5) == ["120000Z-01", "120500Z-00"]
    assert "120000Z-01" in recordings.find(tmp_path, "2026-09-05T12:04:59Z").name


def test_rows_of_archived_lanes_are_passed_over_but_no_other(store):
    for over in (replace(DEAD, reaped_at=NOW), replace(DEAD, issue=8, reaped_at=DEAD.ended_at)):
        store.save(over).unwrap()
        store.archive(over).unwrap()
    store.mirror([script_row(8, 5)])
    before = store.tables.dispatched.path.read_bytes()

    later = FolderStore(store.folder)
    assert later.load().attempts == (script_row(8, 5),)
    later.mirror([replace(DEAD, reaped_at=NOW)])
    assert store.tables.dispatched.path.read_bytes() == before
    store.tables.dispatched.path.write_bytes(before + b"lane-gh7\t7\0")
    assert [u.place[-6:] for u in FolderStore(store.folder).load().unknowns] == [".tsv:4"]


@pytest.mark.parametrize("secret", ["status_line", "123456789"])
def test_a_secret_that_equals_a_key_or_a_number_leaves_a_recording_readable(tmp_path, secret):
    seen = scene(ready(123456789))
    recording = Recording(
        **vars(seen), planned=seen.plan(), follow_up=(), outcomes=(), status_line=f"a {secret}"
    )
    recordings.save(tmp_path, recording, lambda text: text.replace(secret, "[hidden]"))
    read = recordings.read(recordings.find(tmp_path, "last"))
    assert read.status_line == "a [hidden]"
    assert 123456789 in [issue.number for issue in read.board.issues]
