"""What the agents' own settings name, and what in them would get in a lane's way."""

import json

import pytest

from fleetrules.agents.confinement.agent_settings import named_files, parse
from fleetrules.agents.presets import PRESETS
from fleetrules.rules.settings import Settings


def test_codexs_settings_name_files_and_scripts():
    text = """\ufeff
        model_instructions_file = "instructions.md"
        notify = ["python3", "~/bin/notify.py", "$HOME/.token"]
        [projects."/srv/app"]
        trust_level = "trusted"
    """
    found = named_files(parse("config.toml", text), {"~": "/home/a", "HOME": "/home/a"})
    assert dict(found) == {
        "instructions.md": False,
        "/home/a/bin/notify.py": False,
        "/home/a/.token": True,
    }


@pytest.mark.parametrize(
    ("rule", "is_in_the_way"),
    [
        ("Bash", True),
        ("Edit", True),
        ("Bash(git push *)", True),
        ("Bash(gh:*)", True),
        ("Bash(git push --force *)", False),
        ("Bash(rm *)", False),
        ("Edit(.env)", False),
    ],
)
def test_only_a_rule_of_claudes_that_stops_every_delivery_is_named(rule, is_in_the_way):
    theirs = parse("settings.json", json.dumps({"permissions": {"ask": [rule]}}))
    assert bool(PRESETS["claude"].obstacle(theirs, Settings())) == is_in_the_way


@pytest.mark.parametrize(
    ("line", "runner", "is_in_the_way"),
    [
        ('inherit = "core"', "direct", False),
        ('inherit = "core"', "edda", True),
        ('exclude = ["git_*"]', "edda", True),
        ('exclude = ["AWS_*"]', "edda", False),
        ('set = { PATH = "/usr/bin" }', "direct", True),
        ('set = { CI = "1" }', "edda", False),
    ],
)
def test_a_policy_of_codexs_is_named_unless_we_override_it(line, runner, is_in_the_way):
    theirs = parse("config.toml", f"[shell_environment_policy]\n{line}")
    assert bool(PRESETS["codex"].obstacle(theirs, Settings(runner=runner))) == is_in_the_way
