"""A local lane from its launch to its receipt, with a small Python agent."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import psutil
import pytest

from fleetrules_shim.adapters.local import _spawned, job_for, spawn
from fleetrules_shim.lane.supervisor.records import (
    MARK,
    OCCUPIED,
    Supervision,
    recorded_processes,
)
from fleetrules_shim.system import files, processes
from tests.platform.helpers import PATIENCE, is_alive, kill, posix_only, until, windows_only
from tests.platform.lane import FAMILY, NOW, RESULT


def test_a_turn_leaves_a_result_and_a_receipt(lane, stage):
    brief = "say('brief', sys.stdin.buffer.read().hex())"
    lane.launch(f"{brief}; say('cwd', os.getcwd()); linger('finish'); {RESULT}")
    running = lane.look()
    assert (running.alive, running.receipt, running.turn) == (True, False, None)
    assert lane.worktree.samefile(stage.heard("cwd"))
    assert bytes.fromhex(stage.heard("brief")) == "規則\n".encode()

    stage.cue("finish")
    seen = lane.finished()
    assert (seen.receipt, seen.own_receipt, seen.started_at) == (True, True, NOW)
    assert (seen.turn.outcome, seen.turn.exit_code, seen.turn.cost) == ("done", 0, Decimal("0.05"))
    assert lane.done.read_bytes() == b"0\n"
    assert lane.lines() == ['{"outcome":"done","cost_usd":0.05}', "=== EXIT code=0 ==="]


def test_a_crash_keeps_its_code_and_last_words(lane):
    lane.launch("sys.stderr.buffer.write('first\\n壞了'.encode()); sys.exit(9)")
    turn = lane.finished().turn
    assert (turn.outcome, turn.exit_code, turn.cost, turn.error) == ("crash", 9, None, "壞了")
    assert lane.lines() == ["first", "壞了", "=== EXIT code=9 ==="]


@pytest.mark.parametrize("fault", ["no program", "no worktree", "a NUL in the command"])
def test_an_agent_that_cannot_start_still_leaves_a_receipt(lane, fault):
    if fault == "no worktree":
        lane.worktree.rmdir()
    lane.launch({"no program": ["no-such-agent"], "no worktree": ""}.get(fault, "\0"))
    seen = lane.finished()
    assert (seen.receipt, seen.turn.outcome, seen.turn.ran) == (True, "not_started", False)


@windows_only
def test_the_agent_may_be_a_batch_file(lane):
    (lane.local.checkout / "agent.cmd").write_text("@echo Cost: $%~1\n@exit /b 3\n")
    lane.launch(["./agent", "0.25"])
    turn = lane.finished().turn
    assert (turn.outcome, turn.cost) == ("budget_exceeded", Decimal("0.25"))


def test_what_an_agent_leaves_behind_is_ended(lane, stage):
    lane.launch(f"spawn('child'); {RESULT}")
    assert lane.finished().turn.cost == Decimal("0.05")
    assert stage.is_gone("child")


def test_a_stray_without_the_mark_is_ended_too(lane, stage):
    lane.launch(f"del os.environ[{MARK!r}]; orphan('stray'); {RESULT}")
    assert lane.finished().turn.cost == Decimal("0.05")
    assert stage.is_gone("stray")


def test_a_timeout_ends_the_whole_tree(lane, stage):
    lane.launch(f"{RESULT}; {FAMILY}", timeout=5)
    family = [stage.process(name) for name in ("child", "orphan", "agent")]
    turn = lane.finished().turn
    assert (turn.outcome, turn.exit_code, turn.cost) == ("timeout", 2, Decimal("0.05"))
    assert turn.cut_short
    assert not any(map(is_alive, family))
    assert lane.done.read_bytes() == b"2\n"


def test_ending_a_lane_ends_the_whole_tree_and_says_so_once(lane, stage):
    lane.launch(FAMILY)
    family = [lane.supervisor(), *map(stage.process, ("child", "orphan", "agent"))]
    for _ in range(2):
        lane.site.end(lane.attempt, "asked to").unwrap()
    assert not any(map(is_alive, family))
    seen = lane.look()
    assert (seen.alive, seen.receipt, seen.turn) == (False, True, None)
    assert lane.done.read_bytes() == b"stopped\n"
    assert lane.lines() == ["=== EXIT (stopped by fleetrules; asked to) ==="]


def test_one_attempt_starts_one_agent_however_often_it_is_launched(lane, stage):
    dispatch = lane.prepare("print('started', flush=True); linger('finish')")
    for minutes in (0, 5):
        assert lane.site.launch(dispatch, NOW + timedelta(minutes=minutes)).unwrap() == NOW
    stage.cue("finish")
    lane.finished()
    assert lane.site.launch(dispatch, NOW + timedelta(minutes=10)).unwrap() == NOW
    assert [each.wait(PATIENCE) for each in _spawned[-3:]] == [0, 1, 1]
    assert lane.lines() == ["started", "=== EXIT code=0 ==="]


def test_a_new_attempt_does_not_inherit_the_old_receipt(lane, stage):
    lane.launch("print('first')")
    lane.finished()
    lane.launch("linger('finish'); sys.exit(4)", claimed_at=NOW + timedelta(hours=1))
    assert (lane.look().alive, lane.look().receipt) == (True, False)
    stage.cue("finish")
    assert lane.finished().turn.outcome == "max_turns"
    assert lane.lines() == ["first", "=== EXIT code=0 ===", "=== EXIT code=4 ==="]


def test_a_cancelled_job_is_never_started(lane, monkeypatch):
    """The wake dies as it launches, and its supervisor comes up after the next one's cancel."""
    start, late = processes.start_detached, []

    def die(*arguments):
        late.extend(arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(processes, "start_detached", die)
    with pytest.raises(KeyboardInterrupt):
        lane.launch("print('started')")
    lane.site.cancel(lane.attempt).unwrap()
    supervisor = start(*late)
    supervisor.communicate(b"\n", PATIENCE)
    assert (supervisor.returncode, lane.log.exists(), lane.look().started_at) == (1, False, None)


def test_a_supervisor_that_gets_no_cue_starts_nothing_though_its_job_is_there(lane):
    job = job_for(lane.local, lane.prepare("print('started')"), NOW)
    files.write_json(lane.files.job, job)
    waiting = spawn(lane.local, lane.attempt)
    waiting.communicate(b"", PATIENCE)
    assert (waiting.returncode, lane.log.exists()) == (1, False)


def test_a_supervisor_that_was_expected_is_the_one_that_runs(lane):
    lane.site.expect([lane.attempt])
    early = _spawned[-1]
    lane.launch("print('started')")
    assert (early.wait(PATIENCE), _spawned[-1] is early) == (0, True)


def test_a_lane_that_has_started_cannot_be_cancelled(lane, stage):
    lane.launch("say('agent'); linger()")
    assert "has started" in lane.site.cancel(lane.attempt).failure()
    assert is_alive(stage.process("agent"))


@posix_only
def test_a_lane_is_alive_while_anything_of_it_outlives_a_killed_supervisor(lane, stage):
    lane.launch("orphan('orphan'); say('agent'); linger()")
    for victim in (lane.supervisor(), stage.process("agent")):
        kill(victim)
        assert (lane.look().alive, lane.look().receipt) == (True, False)
    kill(stage.process("orphan"))
    until(lambda: lane.look().alive is False)
    assert (lane.look().receipt, lane.look().turn) == (False, None)


@windows_only
def test_a_killed_supervisor_takes_its_job_along(lane, stage):
    lane.launch(FAMILY)
    family = [stage.process(name) for name in ("child", "orphan", "agent")]
    kill(lane.supervisor())
    until(lambda: not any(map(is_alive, family)))
    assert (lane.look().receipt, lane.look().turn) == (False, None)


def test_no_token_reaches_the_log_or_the_record(lane):
    lane.environ["AGENT_API_KEY"] = "plain-looking-value"
    lane.launch("""
        print("token", "ghp_" + "a1B2" * 9, flush=True)
        sys.exit("refused " + os.environ["AGENT_API_KEY"])
    """)
    assert lane.finished().turn.error == "refused [redacted]"
    assert sorted(lane.lines()) == ["=== EXIT code=1 ===", "refused [redacted]", "token [redacted]"]


@pytest.mark.parametrize("end", [r"\n", ""], ids=["lines", "one endless line"])
def test_a_flood_of_output_costs_bounded_memory_and_disk(lane, stage, end):
    flood = f"""
        linger("flood")
        for _ in range(150):
            sys.stdout.buffer.write((b"x" * 9999 + b"{end or "x"}") * 100)
        print(); {RESULT}
    """
    lane.launch(flood)
    supervisor = lane.supervisor()
    sizes = [supervisor.memory_info().rss]
    stage.cue("flood")

    def measure():
        with suppress(psutil.Error):
            sizes.append(supervisor.memory_info().rss)
        return lane.done.exists()

    until(measure)
    seen, logs = lane.finished(), list(lane.log.parent.glob("*.log*"))
    logged = sum(log.stat().st_size for log in logs)
    for log in logs:
        log.unlink()
    assert (seen.own_receipt, seen.turn.cost) == (True, Decimal("0.05"))
    assert 20_000_000 < logged < 41_000_000
    assert sizes[0] > 1_000_000, "memory is not being measured"
    assert max(sizes) - sizes[0] < 60_000_000


@posix_only
def test_only_the_owner_can_read_the_log(lane):
    lane.log.parent.mkdir()
    lane.log.touch(0o644)
    lane.launch(RESULT)
    lane.finished()
    assert lane.log.stat().st_mode & 0o777 == 0o600


@posix_only
def test_an_agent_that_signals_its_process_group_keeps_its_result(lane):
    lane.launch(f"{RESULT}; os.killpg(0, 9)")
    seen = lane.finished()
    assert (seen.own_receipt, seen.turn.cost) == (True, Decimal("0.05"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the supervisor")
def test_a_daemon_is_ended_and_an_orphan_that_ends_is_no_zombie(lane, stage):
    lane.launch("""
        daemon = command("os.fork() and os._exit(0); say('daemon'); linger()")
        subprocess.run(daemon, env={}, start_new_session=True)
        orphan("orphan"); linger("finish")
    """)
    daemon, orphan = stage.process("daemon"), stage.process("orphan")
    orphan.kill()
    until(lambda: not psutil.pid_exists(orphan.pid))
    stage.cue("finish")
    lane.finished()
    assert not is_alive(daemon)


def test_a_result_that_cannot_be_stored_is_kept_and_the_receipt_follows_it(lane, stage):
    lane.launch(f"say('agent'); linger('finish'); {RESULT}")
    agent = stage.process("agent")
    until(lambda: len(lane.record().processes) == 2)
    obstacle = lane.files.record.with_name(f".{lane.files.record.name}.partial")
    obstacle.mkdir()
    stage.cue("finish")
    until(lambda: not is_alive(agent))
    with pytest.raises(psutil.TimeoutExpired):
        lane.supervisor().wait(2)
    assert (lane.record().turn, lane.done.exists()) == (None, False)
    obstacle.rmdir()
    seen = lane.finished()
    assert (seen.own_receipt, seen.turn.cost) == (True, Decimal("0.05"))
    assert lane.lines()[1:] == ["=== EXIT code=0 ==="]


@pytest.mark.parametrize("step", [-3_600_000, 3_600_000])
def test_a_lane_is_known_after_a_step_of_the_clock(lane, stage, step):
    lane.launch("say('agent'); linger()")
    stage.process("agent")
    until(lambda: len(lane.record().processes) == 2)
    before = lane.record()
    record = replace(before, processes=tuple((pid, ms + step) for pid, ms in before.processes))
    assert recorded_processes(lane.files, record) == processes.living(before.processes)
    files.write_json(lane.files.record, record)
    assert (lane.look().alive, lane.look().supervised) == (True, True)


def test_a_reused_id_is_not_the_lanes_whatever_the_clock_did(lane, stage):
    stage.start("say('stranger'); linger()", env={**os.environ, MARK: "another attempt"})
    pid, created = processes.identify(stage.process("stranger").pid)
    record = Supervision(NOW, ((pid, created - 3_600_000),) * 2)
    assert recorded_processes(lane.files, record) == []


def test_a_stopped_lane_keeps_what_it_was_seen_to_spend(lane):
    lane.launch("print('Cost: $0.75', flush=True); linger()")
    until(lambda: lane.record().progress and lane.record().progress.cost)
    lane.site.end(lane.attempt, "asked to").unwrap()
    progress = lane.record().progress
    assert (progress.cost, progress.activity) == (Decimal("0.75"), "Cost: $0.75")
    assert (lane.record().turn, progress.active_at > NOW) == (None, True)


def test_a_receipt_that_cannot_be_written_is_named_until_it_is(lane, stage):
    lane.launch(f"say('working'); linger('finish'); {RESULT}")
    stage.heard("working")
    (in_the_way := lane.done.with_name(f".{lane.done.name}.partial")).mkdir()
    (stage.folder / "finish").touch()
    until(lambda: lane.record().unwritten)
    unknown = lane.site.sight([lane.attempt])[0].unreadable
    assert (unknown.issue, "receipt cannot be written" in unknown.reason) == (7, True)
    in_the_way.rmdir()
    assert lane.finished().receipt


@pytest.fixture(params=["is held", pytest.param("was replaced", marks=posix_only)])
def restored(lane, stage, request):
    """A lane lives, of which the state knows nothing."""
    lane.launch(f"say('later'); linger('finish'); {RESULT}", claimed_at=NOW + timedelta(hours=1))
    until(lambda: len(lane.record().processes) == 2)
    lane.files.record.unlink()
    if request.param == "was replaced":
        lane.files.lock.unlink()
    lane.attempt = replace(lane.attempt, claimed_at=NOW)
    return stage.process("later")


def test_ending_an_earlier_attempt_leaves_a_later_lane_alone(lane, stage, restored):
    refusal = lane.site.end(lane.attempt, "it was lost").failure()
    assert "lane-gh7 is in use by attempt gh7-20260905T181826Z" in refusal
    assert (is_alive(restored), lane.done.exists()) == (True, False)


def test_no_second_agent_starts_in_a_worktree(lane, stage, restored):
    lane.site.launch(lane.prepare("say('second')"), NOW).failure()
    assert _spawned[-1].returncode == OCCUPIED
    assert (lane.record(), (stage.folder / "second").exists()) == (None, False)
    assert is_alive(restored)


def test_nor_beside_an_agent_that_another_state_folder_started(lane, stage):
    elsewhere = {**os.environ, MARK: str(stage.folder / "lanes/gh7-20260101T000000Z")}
    stage.start("say('other'); linger()", env=elsewhere, cwd=lane.worktree)
    stage.heard("other")
    lane.site.launch(lane.prepare(RESULT), NOW).failure()
    assert _spawned[-1].returncode == OCCUPIED
