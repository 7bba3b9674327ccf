"""The wrapper reads our lines as UTF-8, whatever the machine's code page."""

import os
import subprocess

import pytest

from fleetrules_shim.system import log
from tests.platform.helpers import PATIENCE, WINDOWS

LINE = "in-progress 1 · 操作者規則"
OPEN = "from fleetrules_shim.system.log import Log; log = Log(str, folder / 'copy'); "


@pytest.mark.parametrize("code_page", ["cp1252", "cp950", *["the machine's"] * WINDOWS])
def test_lines_through_a_pipe_are_utf8_with_lf(stage, code_page):
    forced = {"PYTHONIOENCODING": code_page} if code_page.startswith("cp") else {}
    ran = stage.run(f"{OPEN}log.out({LINE!r}); log.note({LINE!r})", env={**os.environ, **forced})
    out, err = f"{LINE}\n".encode(), f"manager-tick: {LINE}\n".encode()
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, out, err)
    assert (stage.folder / "copy").read_bytes() == out + err


def test_a_file_name_that_is_not_text_cannot_stop_a_line(stage):
    assert stage.run(OPEN + r"log.out('a\udcffb')").stdout == b"a b\n"


def test_a_reader_that_has_gone_does_not_stop_the_wake(stage):
    code = f"{OPEN}linger('gone'); log.out('one'); log.out('two'); os._exit(0)"
    wake = stage.start(code, stdout=subprocess.PIPE)
    wake.stdout.close()
    stage.cue("gone")
    assert wake.wait(PATIENCE) == 0
    assert (stage.folder / "copy").read_bytes() == b"one\ntwo\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_log_that_powershell_began_keeps_its_encoding_and_line_ends(tmp_path, encoding):
    path = tmp_path / "tick.log"
    path.write_bytes("\ufefffirst\r\n".encode(encoding))
    log.append(path, LINE)
    assert path.read_bytes().decode(encoding) == f"\ufefffirst\r\n{LINE}\r\n"
