"""A lane outlives the wake that started it."""

import os
import signal
import subprocess
import sys

import pytest

from tests.platform.helpers import PATIENCE, is_alive, posix_only, windows_only

DETACH = """
from fleetrules_shim.system import processes
child = "print('lost', flush=True); say('child'); linger('speak'); say('answer', 'here'); linger()"
processes.start_detached(command(child), folder, os.environ)
linger("child")
"""
# Puts the actor in a job with these limits, which closes when the actor ends.
JOIN_JOB = """
import ctypes, struct
from ctypes.wintypes import HANDLE
kernel = ctypes.WinDLL("kernel32")
kernel.CreateJobObjectW.restype = HANDLE
job = HANDLE(kernel.CreateJobObjectW(None, None))
limits = struct.pack("16xI124x", {limits})  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
assert kernel.SetInformationJobObject(job, 9, limits, len(limits))
assert kernel.AssignProcessToJobObject(job, HANDLE(-1))
"""
EXPECT_REFUSAL = """
try:
    subprocess.run(command(""), creationflags=subprocess.CREATE_BREAKAWAY_FROM_JOB)
except PermissionError as error:
    say("refusal", error.winerror)
else:
    say("refusal", "none")
"""
BREAKAWAY_OK, KILL_ON_CLOSE = 0x800, 0x2000


def assert_child_lives(stage):
    assert is_alive(stage.process("child"))
    stage.cue("speak")
    assert stage.heard("answer") == "here"


def test_it_outlives_its_parent_and_holds_none_of_its_pipes(stage):
    parent = stage.run(DETACH)
    assert (parent.returncode, parent.stdout, parent.stderr) == (0, b"", b"")
    assert_child_lives(stage)


@posix_only
def test_it_outlives_a_kill_of_its_parents_group(stage):
    parent = stage.start(DETACH + "linger()", start_new_session=True)
    stage.heard("child")
    os.killpg(parent.pid, signal.SIGKILL)
    parent.wait()
    assert_child_lives(stage)


@pytest.fixture(params=["launcher", "plain"])
def wake_in_job(request, stage):
    """Runs a wake below a scheduler's job, with and without a virtual environment's launcher.

    The launcher has a job of its own, which ends all that is in it when the wake ends.
    """

    def run(limits, first=""):
        wake, plain = stage.command(DETACH), sys._base_executable
        if request.param == "plain":
            wake[0] = plain
        scheduler = f"{JOIN_JOB.format(limits=limits)}{first}sys.exit(subprocess.call({wake!r}))"
        ran = subprocess.run(
            [plain, *stage.command(scheduler)[1:]],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            input=b"",
            capture_output=True,
            timeout=PATIENCE,
        )
        assert (ran.returncode, ran.stderr) == (0, b"")

    return run


@windows_only
def test_it_starts_inside_a_job_that_forbids_breaking_away(stage, wake_in_job):
    wake_in_job(0, EXPECT_REFUSAL)
    assert stage.heard("refusal") == "5"
    assert_child_lives(stage)


@windows_only
def test_it_leaves_a_job_that_would_take_it_along(stage, wake_in_job):
    wake_in_job(BREAKAWAY_OK | KILL_ON_CLOSE)
    assert_child_lives(stage)
