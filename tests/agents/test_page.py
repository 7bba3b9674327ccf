"""The manual's examples are settings that fleetrules takes."""

import re
from pathlib import Path

import pytest

from fleetrules.agents.presets import PRESETS
from fleetrules.rules.settings import TABLE
from fleetrules_shim.checkout import config_file

PAGE = (Path(__file__).parents[2] / "docs/agents.md").read_text("utf-8")


@pytest.mark.parametrize("example", re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL), ids=len)
def test_an_example_sets_its_setting(example, tmp_path):
    config_file.config_path().parent.mkdir(parents=True)
    config_file.config_path().write_text(example.replace("/srv/app", tmp_path.as_posix()))
    [assignment] = config_file.ConfigFile().settings(tmp_path)
    assert TABLE[assignment.name].type.parse(assignment.value)


@pytest.mark.parametrize("agent", PRESETS)
def test_it_says_what_each_preset_may_do(agent):
    assert f"\n| `{agent}` | " in PAGE
