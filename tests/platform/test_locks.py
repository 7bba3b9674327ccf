"""One holder at a time, and no lock that outlives its holder."""

import pytest

from fleetrules_shim.system.locks import locked
from tests.platform.helpers import PATIENCE, is_alive, kill

HOLD = """
from fleetrules_shim.system.locks import locked
with locked(folder / "wake.lock") as ours:
    assert ours
    {meanwhile}
    say("holder"); linger("let go")
linger()
"""


def is_free(stage, wait_seconds=0):
    with locked(stage.folder / "wake.lock", wait_seconds) as ours:
        return ours


def test_a_lock_is_refused_until_its_holder_lets_go(stage):
    stage.start(HOLD.format(meanwhile=""))
    holder = stage.process("holder")
    assert [is_free(stage), is_free(stage, 0.2)] == [False, False]
    stage.cue("let go")
    assert is_free(stage, PATIENCE)
    assert is_alive(holder)


def test_a_lock_dies_with_its_holder_even_if_a_child_lives_on(stage):
    stage.start(HOLD.format(meanwhile="spawn('child')"))
    holder = stage.process("holder")
    assert not is_free(stage)
    kill(holder)
    assert is_free(stage, PATIENCE)  # Windows lets go a moment after the death
    assert is_alive(stage.process("child"))


def test_an_exception_lets_go(stage):
    with pytest.raises(KeyError), locked(stage.folder / "wake.lock"):
        raise KeyError
    assert is_free(stage)


def test_rivals_never_hold_it_together(stage):
    count = stage.folder / "count"
    count.write_text("0")
    add = """
        from fleetrules_shim.system.locks import locked
        say("ready{}"); linger("go")
        for _ in range(30):
            with locked(folder / "wake.lock", 120) as ours:
                assert ours
                seen = int((folder / "count").read_text())
                time.sleep(0.002)
                (folder / "count").write_text(str(seen + 1))
    """
    rivals = [stage.start(add.format(number)) for number in range(3)]
    for number in range(3):
        stage.heard(f"ready{number}")
    stage.cue("go")
    assert [rival.wait(PATIENCE) for rival in rivals] == [0, 0, 0]
    assert count.read_text() == "90"
