import gzip
import json
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
from rich.cells import cell_len

from fleetrules import Recording, to_json
from fleetrules.formats.log_lines import RULE_MEANINGS
from fleetrules_shim.checkout import config_file
from fleetrules_shim.checkout.config_file import config_path
from fleetrules_shim.cli.main import main, parse_arguments
from tests.library.situations import SITUATIONS
from tests.support.build import past_failure, ready, rules, scene, turn

VERBS = [
    "logs",
    "prune",
    *("demo", "install", "uninstall", "tick", "plan", "why", "snapshot", "replay"),
    *("rules", "lanes", "report", "doctor", "schedule", "stop", "release", "resolve"),
]


@pytest.fixture
def saved(tmp_path):
    def save(value):
        (tmp_path / "wake.json").write_text(to_json(value), encoding="utf-8")
        return tmp_path / "wake.json"

    return save


@pytest.mark.parametrize("verb", VERBS)
def test_each_help_has_an_example_that_parses(capsys, monkeypatch, verb):
    monkeypatch.setenv("COLUMNS", "200")
    with pytest.raises(SystemExit, match="0"):
        main([verb, "--help"])
    example = shlex.split(capsys.readouterr().out.partition("example: fleetrules ")[2])
    assert parse_arguments(example).run.__name__ == verb


@pytest.mark.parametrize("arguments", [[], ["why", "x"], ["plan", "--set", "x"], ["tick", "--dry"]])
def test_wrong_usage_is_exit_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)


def modules_loaded(entry, *arguments):
    code = (
        f"import sys; from fleetrules_shim.cli.{entry} import main; main({', '.join(arguments)});"
        "print(); print(*sys.modules)"
    )
    out = subprocess.check_output([sys.executable, "-c", code], encoding="utf-8")
    return set(out.splitlines()[-1].split())


def test_a_scheduled_tick_loads_no_more_than_the_script(checkout):
    by_script = modules_loaded("script", "'.'")
    by_verb = modules_loaded("main", "['tick', '--log', '../log', '--env-file', 'none']")
    own = {f"fleetrules_shim.cli.{name}" for name in ("main", "tick", "flags")}
    assert "fleetrules_shim.tick" in by_script
    assert by_verb - by_script <= {*own, "fleetrules_shim.checkout.finding"}


@pytest.mark.parametrize("name", SITUATIONS)
def test_every_plan_fits_80_columns(cli, saved, name):
    code, out, _ = cli("plan", "--from", saved(SITUATIONS[name]()))
    assert code == bool(SITUATIONS[name]().plan().failures)
    assert max(map(cell_len, out.splitlines())) <= 80
    assert (out.splitlines()[-1].startswith("Plan: "), len(out.splitlines()) < 40) == (True, True)


@pytest.mark.parametrize("view", [["plan"], ["why", "7"], ["plan", "--json"]])
def test_board_text_is_neither_markup_nor_an_escape_code(cli, saved, monkeypatch, view):
    monkeypatch.setenv("FORCE_COLOR", "1")
    title = "[red]x[/red] :smile: \x1b[2J\x9b2J\u202e" + "很長的標題" * 30
    out = cli(*view, "--from", saved(scene(ready(7, title=title))))[1]
    assert "[red]x[/red] :smile:" in out
    assert out.replace("\n", "").isprintable()
    assert "--json" in view or max(map(cell_len, out.splitlines())) <= 80


def test_set_shows_what_would_change(cli, saved):
    out = cli("plan", "--from", saved(scene(ready(7), ready(8))), "--set", "max-lanes=1")[1]
    assert "#8: starts → waits (no_free_lane)" in out
    assert "up to $0.20 less for this wake's starts" in out


def test_replay_says_when_todays_code_decides_otherwise(cli, saved):
    seen = scene(ready(7))
    then = replace(seen.plan(), actions=(), verdicts=())
    path = saved(Recording(**vars(seen), planned=then, follow_up=(), outcomes=(), status_line=""))
    assert "#7: not considered → starts" in cli("replay", path)[1]
    assert json.loads(cli("replay", path, "--json")[1])["same"] is False


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "wake.json"),
        (b"# notes", "wake.json:1: not JSON"),
        (b"{}", "no format_version"),
        (b'{"format_version": 3}', "upgrade fleetrules"),
        (b'{"format_version": 1}', "not a valid Snapshot"),
        (b"\xff\x00", "neither UTF-8"),
        (b"[" * 100_000, "too deep"),
        (b"\x1f\x8bnot packed", "cannot be unpacked"),
        (gzip.compress(b" " * 65_000_000, 1), "limit"),
    ],
    ids=range(9),
)
def test_a_wrong_file_gets_one_clear_line(cli, tmp_path, content, complaint):
    if content:
        (tmp_path / "wake.json").write_bytes(content)
    code, out, err = cli("plan", "--from", tmp_path / "wake.json")
    assert (code, out, err.count("\n"), complaint in err) == (1, "", 1, True)


def test_an_unknown_issue_or_setting_gets_one_clear_line(cli, saved):
    path = saved(scene(ready(7)))
    assert cli("why", 8, "--from", path) == (
        1,
        "",
        "fleetrules: there is no issue #8 in that snapshot\n",
    )
    assert cli("plan", "--from", path, "--set", "max-lane=1")[2].endswith(
        "did you mean max-lanes?\n"
    )


def test_why_and_plan_say_what_an_issue_gets_and_from_which_rule(cli, saved):
    path = saved(scene(ready(7, labels=["size:L"]), rules=rules("lane-budget[size:L] = 3")))
    cited = "lane-budget[size:L] = 3 (docs/fleet/rules.md:7 (R90))"
    why, plan = cli("why", 7, "--from", path)[1], cli("plan", "--from", path)[1]
    assert f"  budget  $3.00\n          from {cited}\n" in why
    assert f"R1: {RULE_MEANINGS['R1']}" in " ".join(why.split())
    assert f"pi · up to $3.00 and 30 min {cited}" in " ".join(plan.split())
    terms = json.loads(cli("why", 7, "--from", path, "--json")[1])["terms"]
    assert (terms["budget"], terms["sources"]) == ("3", {"budget": cited})


def test_plan_names_a_fallback_and_not_the_model_that_it_replaces(cli, saved):
    limited = past_failure(8, 3, agent="pi", model="large", turn=turn(None, 1, cause="limit"))
    given = rules("fallback-agents = claude", "model[size:L] = large")
    out = cli("plan", "--from", saved(scene(ready(7, labels=["size:L"]), limited, rules=given)))[1]
    assert ("claude (a fallback for pi)" in out, "large" in out) == (True, False)


def test_a_brief_is_printed_as_it_is_and_a_bad_one_is_named(cli, saved):
    def brief(template):
        seen = scene(ready(7), rules=replace(rules(), brief=template))
        return cli("why", 7, "--brief", "--from", saved(seen))

    assert brief("[b]修正[/b]  #{issue}" + " long" * 40) == (
        0,
        "[b]修正[/b]  #7" + " long" * 40,
        "",
    )
    code, out, err = brief("Fix {isue}.")
    assert (code, out, "brief.md:1" in err) == (1, "", True)


def test_a_labels_key_in_config_toml_is_listed_with_its_line(cli, checkout):
    cli("install", ".", "--machine", "desk")
    path = config_file.config_path()
    text = path.read_text("utf-8") + '"agent[size=S]" = "pi"\n"agent[size=L]" = "claude"\n'
    path.write_text(text, "utf-8")
    assert json.loads(cli("rules", "--json")[1])["by_label"][1] == {
        "name": "agent",
        "label": "size=L",
        "value": "claude",
        "source": f"{path}:{len(text.splitlines())}",
    }


def test_rules_shows_the_pools_caps(cli, checkout):
    config_path().parent.mkdir(parents=True, exist_ok=True)
    config_path().write_text("[pool]\ndaily-budget = 20\n")
    assert "[pool] daily-budget = 20" in cli("rules")[1]
    assert [row["value"] for row in json.loads(cli("rules", "--json")[1])["pool"]] == ["20"]
