"""What a scheduled wake is given, and what the doctor says of the agent."""

import json
import os
import plistlib
import shlex
import subprocess
import sys

import pytest

from fleetrules_shim.checkout import keys
from fleetrules_shim.system.files import UnknownError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sh, and file modes")
KEY = "a made-up $key#1"


@pytest.fixture(autouse=True)
def programs(cli, checkout, tmp_path, monkeypatch):
    """Installs for Claude, in a shell without keys. Puts a shell script on PATH."""
    for name in set(os.environ) - {"PATH", "HOME", "TMPDIR", "GH_HOST", "GH_CONFIG_DIR"}:
        monkeypatch.delenv(name)
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    cli("install", ".", "--repo", "acme/app", "--board", "5", "--agent", "claude")

    def put(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return put


def keep_key(mode=0o600, text=f"# mine\nexport ANTHROPIC_API_KEY='{KEY}'\n"):
    keys.keys_path().write_text(text)
    keys.keys_path().chmod(mode)


def findings(cli, *topics):
    out = cli("doctor", "--json")[1]
    assert KEY not in out
    found = [each for each in json.loads(out)["findings"] if each["topic"] in topics]
    assert all(each["remedy"] for each in found if each["level"] != "ok")
    return [f"{each['level']} {each['message']}" for each in found]


@pytest.mark.parametrize("kind", ["systemd", "launchd", "cron"])
def test_an_entry_carries_places_and_names_the_file_for_secrets(cli, monkeypatch, kind):
    carried = {
        "EDDA_STORE": "/store",
        "no_proxy": "lan",
        "LANG": "C.UTF-8",
        "GIT_AUTHOR_NAME": "Me",
    }
    secret = {"ANTHROPIC_API_KEY": KEY, "EDDA_SIGNING_KEY": "hunter2", "GH_TOKEN": "hunter2"}
    secret |= {"FLEETRULES_LANE_GH_TOKEN": "hunter2"}
    secret |= {"HTTPS_PROXY": "http://me:hunter2@proxy", "http_proxy": "me:hunter2@proxy"}
    for name, value in (carried | secret | {"UNRELATED": "hunter2"}).items():
        monkeypatch.setenv(name, value)
    code, out, err = cli("schedule", kind)
    assert (code, KEY in out + err, "hunter2" in out + err) == (0, False, False)
    assert all(name in out and value in out for name, value in carried.items())
    assert str(keys.keys_path()) in out
    assert f"in that file: {', '.join(sorted(secret))}\n" in err


@pytest.mark.parametrize(("kind", "is_frozen"), [("systemd", True), ("launchd", False)])
def test_launchds_ssh_socket_is_left_to_launchd(cli, monkeypatch, kind, is_frozen):
    monkeypatch.setenv("SSH_AUTH_SOCK", "/a/socket")
    assert ("/a/socket" in cli("schedule", kind)[1]) == is_frozen


@pytest.mark.parametrize("runner", ["direct", "edda"])
def test_what_only_the_shell_gives_an_agent_is_named(cli, monkeypatch, runner):
    names = ["ANTHROPIC_CUSTOM_HEADERS", "GIT_CONFIG_COUNT"]
    for name in (*names, "UNRELATED", "CLAUDE_KEPT", "TZ"):
        monkeypatch.setenv(name, "0" if "COUNT" in name else "hunter2")
    monkeypatch.delenv("PYTEST_CURRENT_TEST", raising=False)
    monkeypatch.setenv("EDDA_MANAGER_RUNNER", runner)
    keep_key(text="CLAUDE_KEPT=1")
    assert json.loads(cli("schedule", "cron", "--json")[1])["left_behind"] == names
    assert ", ".join(names) in cli("schedule", "cron")[2]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ('"a b"   # it\'s needed', "a b"),
        ("a # b", "a"),
        ("\t# none", ""),
        ("'a #b'", "a #b"),
        ("a\\ #b", "a #b"),
        ("#a", "#a"),
        ("a#b", "a#b"),
        ("'it'\"'\"'s #1' #", "it's #1"),
    ],
)
def test_a_comment_starts_only_after_a_space_outside_quotes(written, value):
    keep_key(text=f"A={written}")
    assert keys.read(keys.keys_path()) == {"A": value}


@pytest.mark.parametrize("kind", ["launchd", "cron", "cron with a long PATH"])
def test_the_scheduled_wake_gets_the_variables_and_the_key(cli, programs, monkeypatch, home, kind):
    programs("gh", f'echo "$ANTHROPIC_API_KEY|$EDDA_STORE" >{home}/seen; exit 1')
    (home / "more").mkdir()
    monkeypatch.setenv("EDDA_STORE", "it's 100%")
    if "long" in kind:
        monkeypatch.setenv("PATH", os.environ["PATH"] + ":/opt/a folder" * 300)
    keep_key()
    out = cli("schedule", kind.split()[0])[1]
    if kind == "launchd":
        job = plistlib.loads(out.encode())
        subprocess.run(job["ProgramArguments"], env=job["EnvironmentVariables"], check=False)
    else:
        assert (out.count("\n"), len(out) < 1000) == (1, True)
        command = out.split(" ", 5)[5].replace("\\%", "%")
        subprocess.run(["/bin/sh", "-c", command], env={"PATH": os.defpath}, check=False)
    assert (home / "seen").read_text() == f"{KEY}|it's 100%\n"


@pytest.mark.parametrize(
    ("mode", "text", "complaint"),
    [(0o640, "A=hunter2", "chmod 600"), (0o600, "\nA='hunter2", "keys.env:2")],
)
def test_a_keys_file_that_is_exposed_or_torn_is_refused(cli, home, mode, text, complaint):
    keep_key(mode, text)
    tick = ("tick", "--env-file", keys.keys_path(), "--log", home / "wake.log")
    for verb in (("schedule", "cron"), tick):
        code, out, err = cli(*verb)
        assert (code, out, complaint in err, "hunter2" in err) == (1, "", True, False)
    assert complaint in (home / "wake.log").read_text()
    [finding] = findings(cli, "keys")
    assert (finding[:4], complaint in finding) == ("fail", True)


@pytest.mark.parametrize("text", ["", "# A_KEY=\n", "to be filled in\n"])
def test_a_keys_file_without_a_variable_stops_no_wake(home, text):
    keep_key(0o644, text)
    keys.load(environ := {})
    assert environ == {}


@pytest.mark.parametrize(("mode", "text"), [(0o644, "A=b"), (0o600, "# Mine\nA_TOKEN: b")])
def test_a_variable_that_is_exposed_or_mistyped_is_never_passed_over(home, mode, text):
    keep_key(mode, text)
    with pytest.raises(UnknownError, match=r"keys\.env"):
        keys.load({})


def test_any_value_survives_the_file(home):
    variables = {"A": 'it\'s "x" $HOME #1 \\', "B": "", "C": "規則=1"}
    keys.write(home / "some.env", keys.text_of(variables))
    assert keys.read(home / "some.env") == variables


def test_the_doctor_runs_each_agent_that_the_rules_name(cli, checkout, programs):
    programs("claude", "echo 2.1.0")
    programs("codex", "echo 'node is too old' >&2; exit 1")
    rules = checkout / "docs/fleet/rules.md"
    rule = "- **R40**: `manager.fallback-agents = codex, pi`\n\n## Manager"
    rules.write_text(rules.read_text().replace("## Manager", rule))
    claude, codex, pi = findings(cli, "agent")
    assert (claude[:2], claude.endswith("claude: 2.1.0")) == ("ok", True)
    assert (codex[:4], codex.endswith("--version fails: node is too old")) == ("warn", True)
    assert pi == "warn pi is not on PATH"
    budgets = [" ".join(line.split()[:3]) for line in findings(cli, "budget")]
    assert budgets == ["ok claude is", "ok codex is", "ok pi is"]
    programs("claude", "exit 127")
    assert findings(cli, "agent")[0].startswith("fail")


def test_the_doctor_does_not_run_a_command_or_promise_to_stop_it(cli, programs, monkeypatch, home):
    programs("mine", f": >{shlex.quote(str(home))}/ran")
    monkeypatch.setenv("EDDA_MANAGER_RUNNER", "edda")
    assert "by its journal" in findings(cli, "budget")[0]
    monkeypatch.setenv("EDDA_MANAGER_DISPATCH_COMMAND", '["mine"]')
    assert findings(cli, "budget")[0].startswith("warn mine is stopped if it goes on")
    assert not (home / "ran").exists()


def test_the_doctor_names_a_set_up_that_cannot_start(cli, monkeypatch):
    monkeypatch.setenv("EDDA_MANAGER_SETUP_COMMAND", '["bin/setup"]')
    assert "fail set-up cannot start: bin/setup is missing" in findings(cli, "programs")


def test_the_doctor_says_whether_a_scheduled_wake_will_see_the_key(cli, monkeypatch, home):
    assert findings(cli, "keys")[0].startswith("warn found no key or login file for claude")
    (home / ".claude").mkdir()
    (home / ".claude/.credentials.json").touch()
    assert findings(cli, "keys")[0].startswith("ok a scheduled wake will see claude's login")
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    assert findings(cli, "keys")[0].endswith("only this shell has: ANTHROPIC_API_KEY")
    keep_key()
    seen, outranks = findings(cli, "keys")
    assert seen == "ok a scheduled wake will see claude's ANTHROPIC_API_KEY"
    assert outranks.startswith("warn ANTHROPIC_API_KEY outranks a subscription")


@pytest.mark.parametrize(
    ("agent", "names", "verdict"),
    [
        ("codex", ["OPENAI_API_KEY"], "warn codex does not log in with OPENAI_API_KEY"),
        ("codex", ["OPENAI_API_KEY", "CODEX_API_KEY"], "ok"),
        ("gemini", ["GOOGLE_API_KEY"], "warn gemini does not log in with GOOGLE_API_KEY"),
        ("gemini", ["GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"], "ok"),
        ("gemini", ["GEMINI_API_KEY"], "ok"),
    ],
)
def test_the_doctor_accepts_only_a_key_that_the_agent_uses(cli, monkeypatch, agent, names, verdict):
    monkeypatch.setenv("EDDA_MANAGER_AGENT", agent)
    keep_key(text="".join(f"{name}=true\n" for name in names))
    [finding] = findings(cli, "keys")
    assert finding.startswith(verdict)
