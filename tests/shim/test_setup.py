import json
import os
import plistlib
import shlex
import subprocess
import sys

import pytest

import fleetrules_shim
from fleetrules_shim.checkout import config, config_file
from fleetrules_shim.cli import install
from tests.support.programs import need

FLAGS = ("--repo", "acme/app", "--board", "5", "--machine", "desk")


def desk_of(checkout):
    return config.open_config(checkout, os.environ)


def test_install_keeps_the_old_script_and_uninstall_puts_it_back(cli, checkout, home):
    script = checkout / install.SCRIPT
    script.parent.mkdir(parents=True)
    script.write_bytes(b"old\r\n")
    assert [cli("install", checkout)[0] for _ in range(2)] == [0, 0]
    assert script.read_bytes() == install.script_bytes()
    assert not (home / ".edda-fleet-manager").exists()
    assert (cli("uninstall")[0], script.read_bytes(), len(list(script.parent.iterdir()))) == (
        0,
        b"old\r\n",
        1,
    )
    assert (cli("uninstall")[0], script.read_bytes()) == (1, b"old\r\n")


def test_the_starter_rules_are_valid_and_never_replace_the_operators(cli, checkout):
    cli("install", ".")
    code, out, _ = cli("rules", "--json")
    sources = {row["name"]: row["source"] for row in json.loads(out)["settings"]}
    assert (code, sources["daily-budget"][-5:], sources["max-lanes"][-5:]) == (0, "(R14)", "(R30)")
    values = {row["name"]: row["value"] for row in json.loads(out)["settings"]}
    assert [values[name] for name in ("daily-budget", "lane-budget", "hold-assigned")] == [
        "10",
        "2",
        "true",
    ]
    rules = checkout / "docs/fleet/rules.md"
    rules.write_text("mine")
    cli("install", ".")
    assert (rules.read_text(), cli("rules")[0]) == ("mine", 1)


def test_each_checkout_gets_settings_and_folders_of_its_own(cli, checkout):
    other = checkout.parent / "seed"
    assert (
        cli("install", checkout, *FLAGS)[0] == cli("install", other, "--repo", "acme/app")[0] == 0
    )
    first, second = desk_of(checkout), desk_of(other)
    assert (first.settings.identity, first.settings.board_issue, second.settings.board_issue) == (
        "desk/manager",
        5,
        613,
    )
    assert len({f for d in (first, second) for f in (d.state, d.receipts, d.lane_root)}) == 6
    cli("install", checkout, "--board", "6")
    assert (desk_of(checkout).state, desk_of(checkout).settings.repo) == (first.state, "acme/app")


def test_an_agent_is_saved_with_the_runner_of_presets(cli, checkout):
    assert cli("install", ".", *FLAGS, "--agent", "claude")[0] == 0
    cli("install", ".", "--board", "6")
    settings = desk_of(checkout).settings
    assert (settings.runner, settings.agent) == ("direct", "claude")


def test_a_checkout_that_has_state_keeps_it(cli, checkout, home):
    cli("install", ".")
    state = home / ".edda-fleet-manager"
    state.mkdir()
    (state / "dispatched.tsv").touch()
    cli("install", ".", "--machine", "desk")
    assert desk_of(checkout).state == state
    cli("install", ".", "--repo", "acme/another")
    assert desk_of(checkout).state != state


@pytest.mark.parametrize(
    "arguments",
    [
        (".", "--repo", "five"),
        (".", "--board", "x"),
        ("nowhere",),
        (".", *FLAGS, "--agent", "cloud"),
    ],
)
def test_a_bad_install_writes_nothing(cli, checkout, home, arguments):
    code, _, err = cli("install", *arguments)
    assert (code, err.count("\n"), list(home.iterdir()), (checkout / "scripts").exists()) == (
        1,
        1,
        [],
        False,
    )


def test_config_toml_takes_its_own_types_and_names_a_mistake_by_line(cli, checkout, monkeypatch):
    cli("install", ".", *FLAGS)
    path = config_file.config_path()
    extra = '# mine\nmax-lanes = 2\nhold-labels = ["a", "b"]\n'
    extra += 'dispatch-command = ["x", "{issue}"]\nmax-atempts = 1\n'
    text = path.read_text("utf-8") + extra
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    settings = desk_of(checkout).settings
    assert (settings.max_lanes, settings.hold_labels, settings.dispatch_command) == (
        2,
        ("a", "b"),
        ("x", "{issue}"),
    )
    [problem] = json.loads(cli("rules", "--json")[1])["problems"]
    assert (problem["place"], "max-attempts?" in problem["reason"]) == (
        f"{path}:{text.count(chr(10))}",
        True,
    )
    cli("install", ".", "--board", "6")
    assert "# mine" in path.read_text("utf-8")
    monkeypatch.setenv("EDDA_MANAGER_MAX_LANES", "3")
    assert desk_of(checkout).settings.max_lanes == 3


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[oops", "not TOML"),
        ("format_version = 2", "upgrade fleetrules"),
        ('format_version = "1"', "write the number 1, without quotes"),
        ("max-lanes = 1", "every setting belongs in"),
        ("checkouts = 1", "every setting belongs in"),
        pytest.param("[defaults]\n" + 'a."=". ' * 9000 + "a = 1", ":2` — a key has", id="dotted"),
        pytest.param("[" + "a." * 20000 + "a]", ":1` — a key has more", id="dotted table"),
        pytest.param("[defaults]\nx = {" + "a." * 3000 + "a = 1}", "not TOML", id="deep"),
        pytest.param("[defaults]\nmax-lanes = " + "9" * 5000, "not TOML", id="huge"),
    ],
)
def test_a_config_that_cannot_be_read_stops_the_wake(cli, checkout, text, said):
    config_file.config_path().parent.mkdir(parents=True)
    config_file.config_path().write_text(text)
    code, out, err = cli("tick")
    assert (code, out, "config.toml" in err, err.count("\n")) == (1, "", True, 1)
    assert said in err


def test_without_gh_everything_says_so_and_blames_no_login(cli, checkout):
    cli("install", ".", *FLAGS)
    assert "gh is not on PATH" in fleetrules_shim.gather(checkout).failure().reason
    for verb in ("tick", "plan", "doctor"):
        code, out, err = cli(verb)
        assert (code, "gh is not on PATH" in out + err, "relogin" in err) == (1, True, False)


@pytest.mark.skipif(sys.platform != "linux", reason="systemd")
def test_systemd_accepts_the_timer(cli, checkout, tmp_path):
    analyze = need("systemd-analyze")
    cli("schedule", "systemd", "--out", tmp_path / "units")
    units = sorted((tmp_path / "units").iterdir())
    verified = subprocess.run([analyze, "verify", *units], capture_output=True, text=True)
    assert (verified.returncode, verified.stderr, len(units)) == (0, "", 2)
    service = units[0].read_text()
    assert ("KillMode=process" in service, 'my 100%% $$checkout"' in service) == (True, True)


def test_the_launchd_job_and_the_cron_line(cli, checkout, monkeypatch):
    monkeypatch.setenv("EDDA_MANAGER_INTERVAL", "600")
    monkeypatch.setenv("GH_TOKEN", "not-a-real-token")
    _, out, notes = cli("schedule", "launchd")
    job = plistlib.loads(out.encode())
    assert (job["ProcessType"], "launchctl bootstrap gui/" in notes) == ("Interactive", True)
    assert (
        job["AbandonProcessGroup"],
        job["StartInterval"],
        str(checkout) in job["ProgramArguments"],
    ) == (True, 600, True)
    assert "GH_TOKEN" not in job["EnvironmentVariables"]
    line = cli("schedule", "cron")[1]
    assert line.startswith("*/10 * * * * ")
    assert "%" not in line.replace("\\%", "")
    assert str(checkout) in shlex.split(line.replace("\\%", "%"))
