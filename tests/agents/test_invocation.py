"""The command and the environment that each of the three ways gets."""

from decimal import Decimal
from uuid import UUID

import pytest

from fleetrules.agents.environment import lane_environment
from fleetrules.agents.invocation import invocation, unusable
from fleetrules.agents.presets import PRESETS
from fleetrules.model.attempt import Attempt
from fleetrules.model.rules import AgentArguments
from fleetrules.rules.settings import Settings
from tests.support.build import NOW

ANY_PROGRAM = {"PATH", "https_proxy", "SystemRoot", "ProgramFiles(x86)", "GH_TOKEN", "GIT_SSH"}
PROVIDERS = {"ANTHROPIC_API_KEY", "GROQ_API_KEY"}
OTHERS = {"ANTHROPIC_API_KEY", "GROQ_API_KEY", "STRIPE_API_KEY", "APP_MODE", "EDDA_STORE"}
ENVIRON = dict.fromkeys([*ANY_PROGRAM, *OTHERS, "GIT_DIR", "Git_Index_File", "OLDPWD"], "x")


def started(agent="pi", model="", token="a1", is_first=True, **settings):
    limits = {"budget": Decimal(2), "timeout": 60, "worktree": "/lanes/{issue}"}
    attempt = Attempt(7, NOW, agent=agent, model=model, token=token, **limits)
    return invocation(Settings(**settings), attempt, brief="/b", checkout="/c", is_first=is_first)


def option(command, name):
    return command[command.index(name) + 1] if name in command else None


@pytest.mark.parametrize("agent", PRESETS)
def test_a_preset_runs_in_the_worktree_with_the_operators_words_as_they_are(agent):
    words = ("--x", "{budget} {unknown}")
    extra = (AgentArguments(agent, words), AgentArguments("other", ("--y",)))
    command, in_worktree, oversight = started(agent, "m", runner="direct", agent_args=extra)
    assert (command[0], command[-4:], in_worktree) == (agent, ("--model", "m", *words), True)
    assert (oversight.reader, oversight.model, oversight.stall_timeout) == (agent, "m", 900)
    unfilled = {word for word in command[:-1] if "{" in word}
    assert unfilled == ({"{git_dir}", "{git_common_dir}"} if agent == "codex" else set())


def test_claude_is_told_its_budget():
    assert option(started("claude", runner="direct").command, "--max-budget-usd") == "2"


@pytest.mark.parametrize("words", [("-m", "own"), ("--model=own",)])
def test_a_model_among_the_operators_words_is_the_model(words):
    extra = (AgentArguments("codex", words),)
    command, _, oversight = started("codex", "m", runner="direct", agent_args=extra)
    assert ("m" in command, oversight.model) == (False, "own")


def test_edda_gets_the_model_unless_it_would_refuse_it():
    assert [option(started(agent, "m").command, "--model") for agent in ("pi", "codex")] == [
        "m",
        None,
    ]
    assert started().oversight.stall_timeout == 0


def test_each_attempt_has_its_own_session():
    def sessions(agent):
        commands = (started(agent, token=t, is_first=t == "a").command for t in "abc")
        return [option(command, "--session-id") for command in commands]

    assert sessions("pi") == ["lane-gh7", "lane-gh7-b", "lane-gh7-c"]
    assert len({UUID(session) for session in sessions("claude")}) == 3


def test_a_command_outranks_a_preset_and_set_up_has_its_placeholders():
    words = ("go", "{model}", "{checkout}/.env", "{cwd}", "${issue}")
    got = started("claude", "m", runner="direct", dispatch_command=words, setup_command=words)
    assert (
        got.command == got.oversight.setup == ("go", "m", "/c/.env", "/lanes/{issue}", "${issue}")
    )
    assert (got.oversight.reader, got.oversight.stall_timeout) == ("command", 0)


def test_only_a_direct_run_needs_a_preset():
    assert ", ".join(PRESETS) in unusable(Settings(runner="direct"), "aider")
    assert unusable(Settings(runner="direct"), "claude") is None
    assert unusable(Settings(), "aider") is None
    assert unusable(Settings(runner="direct", dispatch_command=("aider",)), "aider") is None


@pytest.mark.parametrize(
    ("agent", "settings", "others"),
    [
        ("claude", {"runner": "direct"}, {"ANTHROPIC_API_KEY"}),
        ("gemini", {"runner": "direct", "lane_env": ("app_*",)}, {"APP_MODE"}),
        ("pi", {"runner": "direct"}, {"ANTHROPIC_API_KEY", "GROQ_API_KEY"}),
        ("codex", {"runner": "direct"}, {"RUST_LOG"}),
        ("claude", {"runner": "direct", "lane_env": ("*",)}, OTHERS),
        ("claude", {}, {*PROVIDERS, "EDDA_STORE"}),
        ("codex", {"lane_env": ("*",)}, OTHERS),
        ("go", {"dispatch_command": ("go",)}, PROVIDERS),
        ("go", {"dispatch_command": ("go",), "lane_env": ("APP_*",)}, {*PROVIDERS, "APP_MODE"}),
    ],
)
def test_the_environment(agent, settings, others):
    patterns = started(agent, **settings).oversight.variables
    assert set(lane_environment(ENVIRON, patterns)) == ANY_PROGRAM | others


def test_a_variable_that_the_lane_is_given_outranks_a_presets_value():
    assert lane_environment({"A": "own"}, ["A=ours"]) == {"A": "ours"}
    assert lane_environment({"A": "own"}, ["A=ours", "A"]) == {"A": "own"}


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_a_preset_gets_the_keys_that_log_it_in(preset):
    keys = dict.fromkeys(preset.keys, "x")
    assert keys.items() <= lane_environment(keys, preset.variables).items()


@pytest.mark.parametrize("own", [("--sandbox", "danger-full-access"), ("-s=read-only",)])
def test_the_operators_sandbox_for_codex_replaces_ours(own):
    settings = Settings(runner="direct", agent="codex", agent_args=(AgentArguments("codex", own),))
    started = invocation(settings, Attempt(7, NOW), brief="", checkout="", is_first=True)
    assert started.command[-2 - len(own) :] == ("-c", "allow_login_shell=false", *own)
    assert "workspace-write" not in started.command
