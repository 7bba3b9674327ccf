"""What a lane's git, gh and agent find in their environment."""

import json
import os
import shutil
import subprocess

import pytest

from fleetrules.agents.invocation import environment_for
from fleetrules.model.attempt import Oversight
from fleetrules_shim.system.git import Git
from tests.support.build import ready, rules, scene

# What Gemini CLI puts into the environment of each command.
GEMINIS_SHELL = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "2"}
GEMINIS_SHELL |= {"GIT_CONFIG_KEY_0": "credential.helper", "GIT_CONFIG_VALUE_0": ""}
GEMINIS_SHELL |= {"GIT_CONFIG_KEY_1": "core.sshCommand", "GIT_CONFIG_VALUE_1": ""}


@pytest.mark.parametrize(
    "way", [("runner", "edda"), ("runner", "direct"), ("dispatch-command", ["agent"])], ids=str
)
def test_every_lane_gets_its_repository_and_the_refusals_of_telemetry(way):
    settings = rules().with_setting("repo", "acme/app").with_setting("lane-env", "none")
    [start] = scene(ready(7), rules=settings.with_setting(*way)).plan().dispatches
    refusals = dict.fromkeys(["DO_NOT_TRACK", "DISABLE_TELEMETRY", "NEXT_TELEMETRY_DISABLED"], "1")
    given = refusals | {"GH_REPO": "acme/other", "TELEMETRY_KEY": "x"}
    assert environment_for(start.oversight, given, list) == refusals | {"GH_REPO": "acme/app"}


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (None, []),
        ("not JSON", []),
        ('"allow"', [("*", "allow")]),
        ('{"task": "allow", "*": "allow"}', [("*", "allow")]),
    ],
)
def test_opencodes_subagents_are_denied_last_of_all(given, kept):
    environ = {"OPENCODE_PERMISSION": given} if given else {}
    found = environment_for(Oversight("opencode"), environ, list)["OPENCODE_PERMISSION"]
    assert list(json.loads(found).items()) == [*kept, ("task", "deny")]


@pytest.mark.parametrize(
    ("environ", "configured", "command"),
    [
        ({}, None, "ssh"),
        ({"GIT_SSH": "C:\\my tools\\plink"}, None, "'C:\\my tools\\plink'"),
        ({"GIT_SSH": "plink"}, "ssh -i key", "ssh -i key"),
        ({"GIT_SSH_COMMAND": "ssh -v"}, "ssh -i key", "ssh -v"),
    ],
)
def test_geminis_git_has_the_ssh_that_it_would_have_had(environ, configured, command):
    settings = [("global", "core.sshcommand", configured)] if configured else []
    found = environment_for(Oversight("gemini"), environ, lambda: settings)
    assert found["GIT_SSH_COMMAND"] == command


@pytest.mark.parametrize("scope", ["SYSTEM", "GLOBAL"])
@pytest.mark.parametrize("section", ["credential", 'credential "https://git.invalid"'])
def test_geminis_git_gets_its_password(tmp_path, scope, section):
    if not shutil.which("git"):
        pytest.skip("there is no git")
    helper = "!f() { echo username=me; echo 'password=a b'; }; f"
    (tmp_path / "config").write_text(f'[{section}]\nhelper = "{helper}"\n[http]\nsslVerify\n')
    environ = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environ |= dict.fromkeys(["GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"], os.devnull)
    environ |= {f"GIT_CONFIG_{scope}": str(tmp_path / "config"), "GIT_TERMINAL_PROMPT": "0"}
    lane = environment_for(
        Oversight("gemini"), environ, lambda: Git(environ, 30).settings(tmp_path)
    )

    def git(*words, stdin=""):
        options = {"env": lane | GEMINIS_SHELL, "cwd": tmp_path, "text": True, "input": stdin}
        return subprocess.check_output(["git", *words], **options)

    assert "password=a b\n" in git("credential", "fill", stdin="url=https://git.invalid/app\n")
    assert git("config", "--bool", "http.sslVerify") == "true\n"


def test_edda_gets_every_agents_variables_and_no_other_secret():
    [start] = scene(ready(7)).plan().dispatches
    wanted = ["CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY", "PI_OFFLINE", "XAI_API_KEY", "EDDA_REPO"]
    others = ["AWS_SECRET_ACCESS_KEY", "STRIPE_SECRET_KEY", "EDDA_MANAGER_NOTIFY_COMMAND"]
    got = environment_for(start.oversight, dict.fromkeys([*wanted, *others], "x"), list)
    assert list(got) == [*wanted, "GH_REPO"]


def test_classic_mode_sets_no_guard_and_passes_every_variable():
    [start] = scene(ready(7), board={"classic": True}).plan().dispatches
    assert start.oversight.confinement == "none"
    assert "STUB_FOLDER" in environment_for(start.oversight, {"STUB_FOLDER": "x"}, list)
