"""The real supervisor, driven as a wake drives it, with a small Python agent."""

import os
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import psutil
import pytest

from fleetrules.model.actions import Dispatch
from fleetrules.model.attempt import Attempt
from fleetrules.model.lanes import Lanes
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.local.site import LocalSite
from fleetrules_shim.adapters.supervisor.records import MARK, LaneFiles
from fleetrules_shim.adapters.system import processes
from fleetrules_shim.adapters.system.git import Git
from tests.platform.helpers import PATIENCE, is_alive, kill, until, windows_only

NOW = datetime(2026, 9, 5, 17, 18, 26, tzinfo=UTC)
RESULT = """print('{"outcome":"done","cost_usd":0.05}', flush=True)"""
FAMILY = "spawn('child'); orphan('orphan'); say('agent'); linger()"


class Lane:
    """Issue 7's lane, in folders whose names need care."""

    def __init__(self, stage, root):
        checkout, self.worktree = root / "check out", root / "lanes/lane-gh7"
        for folder in (checkout, self.worktree):
            folder.mkdir(parents=True)
        folders = {"EDDA_MANAGER_STATE": str(root / "state"), "EDDA_LANES_DIR": str(root / "logs")}
        self.environ = {**os.environ, **folders}
        self.local = config.make_config(checkout, self.environ, ()).unwrap()
        self.site = LocalSite(self.local, Git(self.environ, PATIENCE))
        self.log, self.done = root / "logs/lane-gh7.log", root / "logs/lane-gh7.done"
        self.attempt = Attempt(7, NOW, "claimed", token="t", budget=Decimal("0.2"), timeout=600)
        self._stage = stage

    @property
    def files(self):
        return LaneFiles(self.local.state, self.attempt.key)

    def prepare(self, agent, **changes):
        """`agent` is code for the actor, or a whole command."""
        self.attempt = replace(self.attempt, worktree=str(self.worktree), **changes)
        dispatch = Dispatch(
            id="dispatch-7",
            issue=7,
            rule="R1",
            attempt=self.attempt,
            command=tuple(self._stage.command(agent) if isinstance(agent, str) else agent),
            custom=True,
            brief="規則\n",
            brief_path=str(self.local.state / "brief-gh7.md"),
        )
        self.site.prepare(dispatch, classic=True).unwrap()
        return dispatch

    def launch(self, agent, **changes):
        assert self.site.launch(self.prepare(agent, **changes), NOW).unwrap() == NOW

    def look(self):
        lanes = self.site.observe(Lanes((self.attempt,)))
        assert lanes.unknowns == ()
        return lanes.seen[0]

    def finished(self):
        until(self.done.exists)
        until(lambda: self.look().alive is False)
        return self.look()

    def supervisor(self):
        return psutil.Process(self.files.read_record().unwrap().processes[0][0])

    def lines(self):
        return list(filter(None, self.log.read_text(encoding="utf-8").splitlines()))


@pytest.fixture
def lane(stage, tmp_path):
    return Lane(stage, tmp_path / "it's 規則")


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


def test_a_stray_without_the_mark_that_holds_the_pipes_does_not_hold_the_receipt(lane, stage):
    lane.launch(f"del os.environ[{MARK!r}]; orphan('stray'); {RESULT}")
    assert lane.finished().turn.cost == Decimal("0.05")
    assert is_alive(stage.process("stray"))


def test_a_timeout_ends_the_whole_tree(lane, stage):
    lane.launch(f"{RESULT}; {FAMILY}", timeout=5)
    family = [stage.process(name) for name in ("child", "orphan", "agent")]
    turn = lane.finished().turn
    assert (turn.outcome, turn.exit_code, turn.cost) == ("timeout", 2, None)
    assert not any(map(is_alive, family))
    assert lane.done.read_bytes() == b"2\n"


def test_ending_a_lane_ends_the_whole_tree_and_says_so_once(lane, stage):
    lane.launch(FAMILY)
    family = [lane.supervisor(), *map(stage.process, ("child", "orphan", "agent"))]
    for _ in range(2):
        lane.site.end(lane.attempt, "asked to")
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
    assert [each.wait(PATIENCE) for each in lane.site._supervisors] == [0, 1, 1]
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
    assert lane.site.cancel(lane.attempt)
    assert start(*late).wait(PATIENCE) == 1
    assert (lane.log.exists(), lane.look().started_at) == (False, None)


def test_a_lane_that_has_started_cannot_be_cancelled(lane, stage):
    lane.launch("say('agent'); linger()")
    assert not lane.site.cancel(lane.attempt)
    assert is_alive(stage.process("agent"))


def test_a_lane_is_alive_while_anything_of_it_outlives_a_killed_supervisor(lane, stage):
    lane.launch("orphan('orphan'); say('agent'); linger()")
    for victim in (lane.supervisor(), stage.process("agent")):
        kill(victim)
        assert (lane.look().alive, lane.look().receipt) == (True, False)
    kill(stage.process("orphan"))
    until(lambda: lane.look().alive is False)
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
def test_a_flood_of_output_costs_bounded_memory(lane, stage, end):
    flood = f"""
        linger("flood")
        for _ in range(300):
            sys.stdout.buffer.write(b"{"x" * 99}{end or "x"}" * 10_000)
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
    seen, logged = lane.finished(), lane.log.stat().st_size
    lane.log.unlink()
    assert (seen.own_receipt, seen.turn.cost) == (True, Decimal("0.05"))
    assert logged > 300_000_000
    assert sizes[0] > 1_000_000, "memory is not being measured"
    assert max(sizes) - sizes[0] < 60_000_000
