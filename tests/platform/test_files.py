"""Writing so that a reader sees old or new, and adding to a file as it was saved."""

import os
import stat
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from fleetrules_shim.system import files
from tests.platform.helpers import PATIENCE, WINDOWS, posix_only, until, windows_only
from tests.support.build import raised


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "the rules.md"
    path.write_bytes(b"old")
    return path


def while_waiting(monkeypatch, action):
    monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda _: action()))


def test_a_write_keeps_its_bytes_and_leaves_nothing_else(path):
    files.write_atomically(path, b"a\nb\r\n\x1a")
    assert path.read_bytes() == b"a\nb\r\n\x1a"
    assert os.listdir(path.parent) == [path.name]


def test_a_write_gets_past_a_reader(path, monkeypatch):
    with path.open("rb") as reader:
        while_waiting(monkeypatch, reader.close)
        files.write_atomically(path, b"new")
        assert reader.closed if WINDOWS else reader.read() == b"old"
    assert path.read_bytes() == b"new"


@windows_only
def test_a_reader_that_never_leaves_fails_the_write_and_keeps_the_old(path, monkeypatch):
    while_waiting(monkeypatch, lambda: None)
    with path.open("rb"), pytest.raises(PermissionError) as raised:
        files.write_atomically(path, b"new")
    assert raised.value.filename == str(path.resolve())
    assert path.read_bytes() == b"old"
    assert os.listdir(path.parent) == [path.name]


def test_a_reader_in_another_process_never_sees_half(stage):
    path, versions = stage.folder / "state", [b"a" * 200_000, b"b" * 300_000]
    path.write_bytes(versions[0])
    reader = stage.start("""
        from fleetrules_shim.system import files
        while not any((folder / cue).exists() for cue in ("written", "over")):
            assert files.read_bytes(folder / "state") in (b"a" * 200_000, b"b" * 300_000)
            say("reading"); time.sleep(0.01)
    """)
    until((stage.folder / "reading").exists)
    for version in versions * 25:
        files.write_atomically(path, version, durable=False)
        time.sleep(0.003)
    stage.cue("written")
    assert reader.wait(PATIENCE) == 0


def test_a_file_that_was_read_only_can_be_written_once_it_no_longer_is(path, monkeypatch):
    while_waiting(monkeypatch, lambda: None)
    path.chmod(0o444)
    with suppress(PermissionError):  # Windows refuses
        files.write_atomically(path, b"refused")
    assert os.listdir(path.parent) == [path.name]
    path.chmod(0o644)
    files.write_atomically(path, b"new")
    assert path.read_bytes() == b"new"


@posix_only
def test_a_write_keeps_a_link_and_the_mode(path):
    path.chmod(0o640)
    link = path.with_name("link")
    link.symlink_to(path)
    files.write_atomically(link, b"new")
    assert link.is_symlink()
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", 0o640)


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("bom", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
    ids=["utf-8", "utf-8-bom", "utf-16-le", "utf-16-be"],
)
def test_added_lines_follow_the_file(path, bom, encoding, end, finished):
    path.write_bytes(f"{bom}# 規則{end}- one{end * finished}".encode(encoding))
    files.add_lines(path, ["- 二", "- ·"])
    assert path.read_bytes() == f"{bom}# 規則{end}- one{end}- 二{end}- ·{end}".encode(encoding)


@pytest.mark.parametrize(
    ("before", "after"),
    [(None, b"a\n"), (b"", b"a\n"), (b"\xff\xfe", b"\xff\xfea\0\n\0")],
    ids=["missing", "empty", "only-a-bom"],
)
def test_the_first_line_has_no_blank_one_before_it(tmp_path, before, after):
    path = tmp_path / "new"
    if before is not None:
        path.write_bytes(before)
    files.add_lines(path, ["a"])
    assert path.read_bytes() == after


@pytest.mark.parametrize(
    "data", [b"a\n\xb3W", b"\xef\xbb\xbfa\n\xff", b"\xff\xfea\0\n\0b", b"\xfe\xff\0\n\xd8\0\0a"]
)
def test_bad_bytes_are_named_and_nothing_is_added_to_them(path, data):
    path.write_bytes(data)
    assert raised(files.read_text, path).unknown.place == f"{path}:2"
    with pytest.raises(OSError, match=r"rules\.md:2"):
        files.add_lines(path, ["new"])
    assert path.read_bytes() == data


@windows_only
def test_adding_waits_for_an_editor_that_shares_nothing(path, monkeypatch):
    import _winapi

    handle = _winapi.CreateFile(str(path), _winapi.GENERIC_READ, 0, 0, _winapi.OPEN_EXISTING, 0, 0)
    held = [handle]
    while_waiting(monkeypatch, lambda: held and _winapi.CloseHandle(held.pop()))
    files.add_lines(path, ["new"])
    assert path.read_bytes() == b"old\nnew\n"


def test_a_log_that_is_open_is_rotated_now_or_next_time(path):
    with path.open("rb"):
        files.rotate(path, 2)
        assert path.exists() == WINDOWS
    files.rotate(path, 2)
    assert os.listdir(path.parent) == [f"{path.name}.1"]
