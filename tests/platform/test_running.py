"""Running a program with a time limit, whatever it does with its pipes."""

import os

from fleetrules_shim.system import programs
from tests.platform.helpers import PATIENCE, is_alive
from tests.support.build import raised

LIMIT = 5  # enough for two interpreters to start on a busy machine
LARGE = bytes(range(256)) * 20_000  # far more than a pipe holds


def test_bytes_pass_both_ways_untouched(stage):
    echo = """
        sys.stdout.buffer.write(sys.stdin.buffer.read())
        sys.stderr.buffer.write("規則".encode() + b"\\xff")
        sys.exit(3)
    """
    finished = programs.run(stage.command(echo), os.environ, PATIENCE, stdin=LARGE)
    assert finished == (3, LARGE, "規則\ufffd")


def test_it_runs_in_the_folder_and_environment_given(stage, tmp_path):
    command = stage.command("say('cwd', os.getcwd()); say('word', os.environ['WORD'])")
    programs.run(command, {**os.environ, "WORD": "規則"}, PATIENCE, cwd=tmp_path)
    assert tmp_path.samefile(stage.heard("cwd"))
    assert stage.heard("word") == "規則"


def test_a_timeout_ends_the_child_and_a_grandchild_that_holds_the_pipes(stage):
    command = stage.command("say('child'); spawn('grandchild'); linger()")
    refusal = raised(programs.run, command, os.environ, LIMIT)
    assert (refusal.kind, str(refusal)) == ("timeout", f"{command[0]} did not answer within 5 s")
    assert stage.is_gone("child")
    assert stage.is_gone("grandchild")


def test_an_orphan_that_holds_the_pipes_does_not_hold_us(stage):
    """The answer may not be whole while anybody can still add to it, so it is a timeout."""
    refusal = raised(programs.run, stage.command("spawn('orphan')"), os.environ, LIMIT)
    assert refusal.kind == "timeout"
    assert is_alive(stage.process("orphan"))


def test_a_child_that_never_reads_a_large_stdin_times_out(stage):
    refusal = raised(
        programs.run, stage.command("say('child'); linger()"), os.environ, LIMIT, stdin=LARGE
    )
    assert refusal.kind == "timeout"
    assert stage.is_gone("child")


def test_a_child_may_end_without_reading_its_stdin(stage):
    ran = programs.run(stage.command("sys.exit(4)"), os.environ, PATIENCE, stdin=LARGE)
    assert ran == (4, b"", "")


def test_an_argument_that_no_system_can_pass_is_refused(stage):
    assert raised(programs.run, stage.command("\0"), os.environ, PATIENCE).kind == "unrunnable"
