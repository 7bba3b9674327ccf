"""An agent's output on its way to the log, wherever the pipe happens to cut it."""

import errno
import io
import json

import pytest

from fleetrules.formats.text import scrubber
from fleetrules_shim.lane.supervisor.output import LONGEST_LINE, Stream

TOKEN, PASSWORD = "ghp_" + "a1B2" * 9, "correct 密碼 staple"


def pumped(data, size=1 << 16):
    log, lines = io.BytesIO(), []
    stream = Stream(log, scrubber({"DB_PASSWORD": PASSWORD}), lines.append)
    for start in range(0, len(data), size):
        stream.take(data[start : start + size])
    stream.close()
    return log.getvalue().removesuffix(b"\n"), lines


@pytest.mark.parametrize("size", [1000, 1 << 16])
def test_any_bytes_pass_through(size):
    data = bytes(range(256)) * 300 + "規則".encode() * 50_000
    assert pumped(data, size)[0] == data


@pytest.mark.parametrize("secret", [TOKEN, PASSWORD], ids=["token", "password"])
def test_a_secret_that_comes_a_byte_at_a_time_is_hidden(secret):
    assert pumped(f"a {secret}\r\nb {secret}".encode(), 1)[0] == b"a [redacted]\r\nb [redacted]"


@pytest.mark.parametrize("secret", [TOKEN, PASSWORD], ids=["token", "password"])
@pytest.mark.parametrize("gap", [1, 2, 7, 100])
def test_no_secret_is_cut_in_two_in_an_endless_line(secret, gap):
    log, _ = pumped(f"{secret}{',' * gap}".encode() * 20_000)
    assert set(log.split(b",")) == {b"[redacted]", b""}
    assert log.count(b"[redacted]") == 20_000


def test_a_reader_gets_whole_lines_and_an_endless_one_in_pieces():
    assert pumped("規則\r\n\nCost: $0.5".encode(), 1)[1] == ["規則", "", "Cost: $0.5"]
    *pieces, last = pumped(b"x" * 9_000_000 + b"\nCost: $0.5\n")[1]
    assert (sum(map(len, pieces)), len(pieces), last) == (9_000_000, 3, "Cost: $0.5")
    assert max(map(len, pieces)) <= LONGEST_LINE


def test_a_huge_line_is_read_as_ascii_and_logged_as_it_is():
    line = "😀".encode() + b"x" * 2_000_000 + b'"cost_usd":1'
    log, [read] = pumped(line)
    assert (log == line, read[:5], read[-12:]) == (True, "????x", '"cost_usd":1')


def test_a_secret_is_hidden_inside_json_and_in_a_shortened_line():
    scrub = scrubber({"DB_PASSWORD": PASSWORD})
    assert scrub(json.dumps([PASSWORD])) == '["[redacted]"]'
    assert scrub(f"a {PASSWORD[:-3]}… b…") == "a [redacted]… b…"
    assert scrub("correct me…") == "correct me…"


def test_a_log_that_cannot_be_written_costs_the_reader_nothing():
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "full")

    lines = []
    Stream(Full(), str, lines.append).take(b"Cost: $0.5\n")
    assert lines == ["Cost: $0.5"]


@pytest.mark.parametrize("size", [1, 65, 1 << 16])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_private_key_that_comes_line_by_line_is_hidden(size, end):
    lines = ["a", "-----BEGIN PRIVATE KEY-----", *["MadeUp01" * 8] * 9, "-----END PRIVATE KEY-----"]
    assert pumped(end.join([*lines, "b"]).encode(), size)[0] == f"a{end}[redacted]{end}b".encode()
    assert pumped(end.join(lines[:4]).encode(), size)[0] == f"a{end}[redacted]".encode()
