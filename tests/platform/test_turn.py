"""What the supervisor does inside a turn: set-up, the meter, the limits and the environment."""

import json
import shutil
import subprocess
from decimal import Decimal

import psutil
import pytest

from fleetrules import from_json
from fleetrules.agents.bill import Usage
from fleetrules.model.attempt import LaneSpec, Oversight, SuiteResult, Tokens, Turn
from fleetrules_shim.lane.supervisor.records import MARK
from fleetrules_shim.lane.supervisor.turn import price
from fleetrules_shim.system import files
from tests.platform.helpers import PATIENCE, posix_only, until
from tests.platform.lane import RESULT

MODEL = "claude-sonnet-4-5"  # 3 USD for a million input tokens, 15 for output


def message(text="working", cost=0.03):
    """Code that prints one of pi's messages, whose tokens are worth 0.03 USD."""
    said = {"role": "assistant", "model": MODEL, "content": [{"type": "text", "text": text}]}
    usage = {"input": 10_000, "cost": {"total": cost}}
    event = {"type": "message_end", "message": said | {"usage": usage, "stopReason": "toolUse"}}
    return f"print({json.dumps(event)!r}, flush=True)"


@pytest.fixture
def git(lane, tmp_path):
    """Makes the lane's folder a linked worktree, with an origin."""
    if not shutil.which("git"):
        pytest.skip("there is no git")

    def run(folder, *arguments):
        return subprocess.check_output(["git", "-C", folder, *arguments], text=True).strip()

    checkout = lane.local.checkout
    run(tmp_path, "init", "-q", "--bare", "origin")
    run(checkout, "init", "-q")
    run(checkout, "commit", "-q", "--allow-empty", "-m", "Start")
    run(checkout, "remote", "add", "origin", tmp_path / "origin")
    run(checkout, "worktree", "add", "-q", "-b", "fleet/gh7", lane.worktree)
    return run


def test_a_preset_is_ended_once_it_passes_its_budget(lane, stage):
    lane.launch(
        f"{message()}; linger('more'); [{message()} for _ in range(6)]; linger()",
        Oversight("pi"),
    )
    progress = until(lambda: (seen := lane.record().progress) and seen.cost and seen)
    assert (progress.cost, progress.tokens) == (Decimal("0.03"), Tokens(10_000))
    assert progress.activity == "working"
    stage.cue("more")
    turn = lane.finished().turn
    assert (turn.outcome, turn.cause, turn.cost) == ("budget_exceeded", "budget", Decimal("0.21"))
    assert lane.done.read_bytes() == b"3\n"


@pytest.mark.parametrize("end", ["\n", "\r"], ids=["lines", "one line written over"])
def test_a_command_that_goes_on_past_its_budget_is_stopped(lane, end):
    lane.launch(f"print('Cost: $3.00', end={end!r}, flush=True); linger()", Oversight("command"))
    turn = lane.finished().turn
    assert (turn.cause, turn.cost, turn.cut_short) == ("budget", 3, True)


def test_a_command_that_prints_such_a_cost_last_has_finished(lane):
    lane.launch("print('Cost: $3.00', flush=True); time.sleep(0.2)", Oversight("command"))
    turn = lane.finished().turn
    assert (turn.outcome, turn.cost, turn.cut_short) == ("done", 3, False)


def test_a_preset_that_hangs_after_its_last_message_has_not_failed(lane):
    lane.launch(
        f"{message().replace('toolUse', 'stop')}; linger()", Oversight("pi", stall_timeout=3)
    )
    turn = lane.finished().turn
    assert (turn.outcome, turn.exit_code, turn.cause, turn.cut_short) == ("done", 0, None, False)


def test_tokens_that_come_without_a_cost_are_priced(lane, price_table):
    lane.launch(message(cost=0), Oversight("pi"))
    assert lane.finished().turn.cost == Decimal("0.03")


def test_a_preset_that_talks_only_on_stderr_has_stalled(lane):
    chatter = "[(print('.', file=sys.stderr, flush=True), time.sleep(0.1)) for _ in range(3000)]"
    lane.launch(chatter, Oversight("pi", stall_timeout=1))
    assert lane.finished().turn.cause == "silence"


def test_the_agent_gets_its_folder_its_mark_and_only_its_variables(lane, stage):
    lane.environ |= {"APP_MODE": "test", "DATABASE_URL": "x", "GIT_DIR": "x", "PWD": "elsewhere"}
    tell = "import json; say('seen', json.dumps(dict(os.environ)))"
    lane.launch(tell, Oversight("command", variables=("APP_*",)))
    seen = json.loads(stage.heard("seen"))
    assert (seen["APP_MODE"], seen[MARK]) == ("test", lane.files.mark)
    assert (seen["PWD"], seen.keys() & {"DATABASE_URL", "GIT_DIR"}) == (str(lane.worktree), set())


def test_no_secret_reaches_the_progress(lane):
    lane.environ["AGENT_API_KEY"] = secret = "plain-looking-value"
    lane.launch(message(f"{'x' * 185} {secret}"), Oversight("pi"))
    lane.finished()
    assert lane.record().progress.activity.endswith("x [redacted]…")
    assert "plain-lo" not in lane.files.record.read_text("utf-8") + lane.log.read_text("utf-8")


@pytest.mark.parametrize("reader", ["codex", "command"])
def test_only_a_preset_is_told_gits_folders(lane, stage, git, reader):
    words = ["{git_dir}", "{git_common_dir}", "a{git_dir}"]
    lane.launch([*stage.command("say('seen', '|'.join(sys.argv[3:]))"), *words], Oversight(reader))
    common = lane.local.checkout.resolve() / ".git"
    filled = [str(common / "worktrees/lane-gh7"), str(common), "a{git_dir}"]
    assert stage.heard("seen").split("|") == (filled if reader == "codex" else words)


def test_a_change_is_seen_while_a_silent_agent_still_works(lane, git):
    lane.launch("Path('fix.txt').touch(); linger()")
    assert until(lambda: lane.record().progress).changed
    assert lane.record().turn is None


def test_set_up_runs_first_and_what_it_writes_is_no_change(lane, stage, git):
    setup = stage.command("Path('.env').touch(); print('set up', flush=True); spawn('server')")
    agent = "say('saw', Path('.env').exists()); linger('finish')"
    lane.launch(agent, Oversight(setup=tuple(setup)))
    assert (stage.heard("saw"), stage.is_gone("server")) == ("True", False)
    stage.cue("finish")
    assert (lane.finished().turn.changed, stage.is_gone("server")) == (False, True)
    assert lane.lines() == ["set up", "=== EXIT code=0 ==="]


@pytest.mark.parametrize(
    ("setup", "timeout", "error"),
    [
        (r"print('fetching'); sys.exit('\x1b[31mno lockfile\x1b[0m')", 600, "no lockfile"),
        ("sys.exit(7)", 600, "exit 7"),
        ("linger()", 1, "set-up did not end within 1 s"),
        (None, 600, "no-such-program is not on PATH"),
    ],
)
def test_a_failed_set_up_starts_no_agent(lane, stage, setup, timeout, error):
    command = tuple(stage.command(setup)) if setup else ("no-such-program",)
    lane.launch("say('agent')", Oversight(setup=command), timeout=timeout)
    turn = lane.finished().turn
    assert (turn.outcome, turn.cause, turn.error) == ("not_started", "setup", error)
    assert (turn.ran, turn.changed, (stage.folder / "agent").exists()) == (False, False, False)


@pytest.mark.parametrize("pushers", ["", "agent", "bot", "agent bot", "bot agent", "bot bot"])
def test_a_turn_pushed_if_origin_gained_a_commit_of_its_own(lane, stage, git, tmp_path, pushers):
    git(lane.worktree, "push", "-q", "origin", "fleet/gh7")
    origin, bots = git(lane.worktree, "remote", "get-url", "origin").strip(), tmp_path / "bot"
    git(tmp_path, "clone", "-q", "--branch", "fleet/gh7", origin, str(bots))
    lane.launch("say('agent'); linger('finish')", Oversight(counts_pushes=True))
    stage.heard("agent")
    for pusher in pushers.split():
        folder = bots if pusher == "bot" else lane.worktree
        git(folder, "pull", "-q", "origin", "fleet/gh7")
        git(folder, "commit", "-q", "--allow-empty", "-m", f"By the {pusher}")
        git(folder, "push", "-q", "origin", "HEAD:fleet/gh7")
    git(lane.worktree, "commit", "-q", "--allow-empty", "-m", "Never pushed")
    stage.cue("finish")
    assert lane.finished().turn.pushed == ("agent" in pushers)


def test_a_turn_that_only_took_in_the_default_branch_pushed_nothing(lane, stage, git):
    git(lane.worktree, "push", "-q", "origin", "fleet/gh7")
    lane.launch("say('agent'); linger('finish')", Oversight(counts_pushes=True))
    stage.heard("agent")
    git(lane.local.checkout, "commit", "-q", "--allow-empty", "-m", "On the default branch")
    git(lane.local.checkout, "push", "-q", "origin", "HEAD", "HEAD:fleet/gh7")
    git(lane.worktree, "remote", "set-head", "origin", "--auto")
    git(lane.worktree, "merge", "-q", "origin/HEAD")
    stage.cue("finish")
    assert not lane.finished().turn.pushed


@posix_only
def test_another_site_can_end_a_turn_on_a_signal_and_knows_what_set_up_wrote(lane, stage, git):
    (lane.worktree / "earlier.txt").touch()
    setup = tuple(stage.command("Path('.env').touch()"))
    agent = tuple(stage.command(f"{RESULT}; say('agent'); linger()"))
    folder, oversight = str(lane.worktree), Oversight(setup=setup)
    job = LaneSpec(
        lane="lane-gh7",
        command=agent,
        worktree=folder,
        budget=Decimal(1),
        timeout=600,
        git_timeout=30,
        oversight=oversight,
    )
    files.write_json(stage.folder / "job", job)
    site = stage.start(
        """
        import signal
        from fleetrules import to_json
        from fleetrules.model.attempt import LaneSpec
        from fleetrules_shim.lane.supervisor.turn import run_turn
        from fleetrules_shim.system import files
        signals = []
        signal.signal(signal.SIGTERM, lambda *_: signals.append(True))
        spec = files.read_json(LaneSpec, folder / "job")
        turn = run_turn(
            spec, sys.stdout.buffer, os.environ, id, cwd=spec.worktree, stdin=None,
            mark=str(folder), should_stop=lambda: bool(signals),
            not_its_work=lambda paths: say("wrote", " ".join(paths)),
        )
        say("turn", to_json(turn))
        """,
        stdout=subprocess.PIPE,
    )
    stage.heard("agent")
    site.terminate()
    assert b"cost_usd" in site.communicate(timeout=PATIENCE)[0]
    turn = from_json(Turn, stage.heard("turn")).unwrap()
    assert (turn.cause, turn.cost, turn.cut_short) == ("evicted", Decimal("0.05"), True)
    assert (stage.heard("wrote"), stage.is_gone("agent")) == (".env", True)


@pytest.mark.parametrize("prefix", ["", "anthropic/", "a-proxy/", "a-proxy/anthropic/"])
def test_each_kind_of_token_has_its_price(price_table, prefix):
    usage = Usage(input=1000, cache_read=2000, cache_write=4000, output=100)
    assert price(prefix + MODEL, usage) == Decimal("0.0201")  # 0.003 + 0.0006 + 0.015 + 0.0015


@pytest.mark.parametrize("model", ["", "/", "home-made", "anthropic/home-made"])
def test_an_unknown_model_has_no_price(price_table, model):
    assert price(model, Usage(input=1000)) is None


def test_the_price_table_is_loaded_only_for_a_price(stage):
    ran = stage.run("""
        import fleetrules_shim.lane.supervisor.main, fleetrules_shim.tick
        print("genai_prices" in sys.modules)
    """)
    assert ran.stdout.strip() == b"False"


def with_tests(lane, stage, agent, tests, setup="", **changes):
    commands = {"tests": tuple(stage.command(tests)), "setup": tuple(stage.command(setup))}
    lane.launch(f"{agent}; {RESULT}", Oversight(**commands), **changes)
    return lane.finished().turn


def test_a_turn_that_left_nothing_is_not_tested(lane):
    lane.launch(RESULT, Oversight(tests=("no-such-suite",)))
    assert lane.finished().turn.tests is None


COMMITS = "import subprocess; subprocess.run('git commit -q --allow-empty -m Work'.split())"


@pytest.mark.parametrize(
    ("tests", "passed"), [("open('junk', 'w')", True), ("print('1 failed'); sys.exit(1)", False)]
)
def test_the_tests_result_is_kept_for_the_commit(lane, stage, git, tests, passed):
    turn = with_tests(lane, stage, COMMITS, tests)
    assert turn.tests == SuiteResult(passed, (git(lane.worktree, "rev-parse", "HEAD"),))
    assert (turn.exit_code, turn.cause, turn.committed) == (0, None, True)
    assert ("1 failed" in lane.lines()) != passed


def test_a_pass_with_uncommitted_files_stands_for_no_commit(lane, stage, git):
    turn = with_tests(lane, stage, "open('forgotten', 'w')", "pass")
    assert (turn.tests, turn.committed) == (SuiteResult(True), False)


def test_tests_that_hang_are_ended_and_have_failed(lane, stage, git):
    turn = with_tests(lane, stage, COMMITS, "say('tests'); linger()", timeout=8)
    assert (turn.tests.passed, turn.cause, stage.is_gone("tests")) == (False, None, True)


def test_set_ups_server_serves_the_tests_and_the_agents_leftovers_do_not(lane, stage, git):
    commands = {"setup": "orphan('server')", "tests": "say('tests'); linger('go')"}
    oversight = Oversight(**{name: tuple(stage.command(code)) for name, code in commands.items()})
    lane.launch(f"orphan('stray'); {COMMITS}; {RESULT}", oversight)
    server = psutil.Process(int(stage.heard("server")))
    stage.heard("tests")
    assert (server.is_running(), stage.is_gone("stray")) == (True, True)
    stage.cue("go")
    assert (lane.finished().turn.tests.passed, stage.is_gone("server")) == (True, True)
