"""An agent's output on its way to the log, wherever the pipe happens to cut it."""

import io

import pytest

from fleetrules_shim.adapters.supervisor.output import Pump
from fleetrules_shim.adapters.system.secrets import scrubber

TOKEN, PASSWORD = "ghp_" + "a1B2" * 9, "correct 密碼 staple"


class Pieces(io.RawIOBase):
    def __init__(self, data, size):
        self._data, self._size = io.BytesIO(data), size

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[: self._size])


def pumped(data, size=1 << 16, keep=100):
    log, scrub = io.BytesIO(), scrubber({"DB_PASSWORD": PASSWORD})
    pump = Pump(io.BufferedReader(Pieces(data, size)), log, scrub, keep)
    pump.join()
    return log.getvalue(), pump.tail()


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


def test_only_the_end_is_kept():
    assert pumped(b"x" * 9990 + b"Cost: $0.5", size=10, keep=20)[1] == "x" * 10 + "Cost: $0.5"
