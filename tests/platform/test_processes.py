"""Knowing a process again, finding it by its mark, and ending a tree."""

import os

import psutil

from fleetrules_shim.system import processes
from tests.platform.helpers import is_alive, kill, posix_only, windows_only

MARK = "PLATFORM_TEST_MARK"


def marked(value):
    return {**os.environ, MARK: value}


def test_a_process_is_known_by_what_it_said_of_itself(stage):
    stage.start("""
        from fleetrules_shim.system import processes
        say("created", processes.identify(os.getpid())[1]); say("child"); linger()
    """)
    child = stage.process("child")
    identity = (child.pid, int(stage.heard("created")))
    assert processes.living([identity]) == [child]
    kill(child)  # and not waited for: a zombie, or on Windows a handle that is still open
    assert processes.living([identity]) == []


def test_a_reused_id_is_not_alive():
    pid, created = processes.identify(os.getpid())
    assert processes.living([(pid, created)]) == [psutil.Process()]
    assert processes.living([(pid, created - 60_000), (pid, created + 60_000)]) == []


@windows_only
def test_an_id_that_is_reused_within_the_second_is_not_alive():
    pid, created = processes.identify(os.getpid())
    assert processes.living([(pid, created - 100)]) == []


def test_a_process_that_ended_unseen_is_not_taken_for_one_that_we_may_not_see(monkeypatch):
    def refuse(process):
        raise psutil.AccessDenied(process.pid)

    monkeypatch.setattr(psutil.Process, "create_time", refuse)
    assert processes.living([(os.getpid(), 0)]) == []


def test_the_mark_finds_an_orphan_and_nobody_else(stage):
    value = f"{stage.folder} 規則"
    stage.start("say('other'); linger()", env=marked(value + "2"))
    stage.start("orphan('orphan')", env=marked(value)).wait()
    orphan, other = stage.process("orphan"), stage.process("other")
    found = processes.bearing(MARK, value)
    assert orphan in found
    assert other not in found
    assert processes.end(found)
    assert processes.bearing(MARK, value) == []
    assert is_alive(other)


def test_ending_a_tree_ends_all_of_it_and_no_more(stage):
    stage.start("say('other'); linger()")
    root = stage.start("""
        say("parent")
        subprocess.run(command("say('child'); spawn('grandchild'); linger()"))
    """)
    everyone = [stage.process(name) for name in ("parent", "child", "grandchild", "other")]
    processes.end_tree(root.pid)
    assert list(map(is_alive, everyone)) == [False, False, False, True]


def test_ending_what_has_ended_is_no_failure(stage):
    stage.start("say('child'); linger()")
    child = stage.process("child")
    kill(child)
    assert processes.end([child])


@posix_only
def test_a_process_that_ignores_the_request_is_killed(stage):
    stage.start("import signal; signal.signal(15, signal.SIG_IGN); say('child'); linger()")
    child = stage.process("child")
    assert processes.end([child])
    assert not is_alive(child)


@posix_only
def test_what_a_marked_process_starts_as_it_dies_is_ended_too(stage):
    value = str(stage.folder)
    code = """
        import signal
        signal.signal(15, lambda *_: (spawn("heir"), os._exit(0)))
        say("child"); linger()
    """
    stage.start(code, env=marked(value))
    stage.heard("child")
    assert processes.end_all(lambda: processes.bearing(MARK, value))
    assert processes.bearing(MARK, value) == []
