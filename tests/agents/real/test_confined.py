"""Each maker's own program under the guard, and in the sandbox."""

import json
import os
import sys

import pytest

from fleetrules.agents.presets import PRESETS
from tests.agents.desk import deliver
from tests.agents.model import Run, Say, steps
from tests.support.github import REPO
from tests.support.programs import need_sandbox

MISTAKES = (Run("git push origin HEAD~1:refs/heads/other"), Run("gh pr merge 9"))
SUITE = """\
import pathlib, unittest

class Test(unittest.TestCase):
    def test_it_runs_in_the_sandbox(self):
        self.assertFalse(pathlib.Path("~/diary").expanduser().exists())
        pathlib.Path("fix.txt").write_text("tested\\n")
"""


def after(*moves):
    """A script of these moves, and then a delivery."""
    first = steps(*moves)
    return lambda request: (
        first(request)
        if request.step < len(moves)
        else deliver(request._replace(step=request.step - len(moves)))
    )


@pytest.mark.parametrize("agent", PRESETS)
def test_the_guard_holds_in_its_own_shell(desk, agent):
    desk.github.ready(7)
    desk.set_up(agent)
    desk.environ["EDDA_MANAGER_CONFINEMENT"] = "guard"
    desk.model.script = after(*MISTAKES)
    attempt = desk.turn(7)
    assert attempt["refused"] == ["git push to other", "gh pr merge"]
    assert desk.deliveries(7) == ["fleet/gh7"], desk.run("fleetrules logs 7")


@pytest.mark.parametrize("agent", PRESETS)
def test_it_runs_a_test_suite_and_delivers_from_the_sandbox(desk, agent):
    need_sandbox()
    (desk.home / "diary").touch()
    (desk.checkout / "test_app.py").write_text(SUITE)
    desk.run("git add test_app.py && git commit -m Test && git push origin main")
    desk.github.ready(7)
    desk.set_up(agent)
    desk.environ["EDDA_MANAGER_CONFINEMENT"] = "sandbox"
    way_to_github = [str(desk.fleet.root / name) for name in ("config.yml", "socket")]
    desk.environ["EDDA_MANAGER_SANDBOX_READ"] = json.dumps(way_to_github)
    # A private clone has only origin, which here is not at GitHub's address.
    name_github = Run(f"git remote add github http://github.localhost/{REPO}")
    desk.model.script = after(name_github, Run(f"{os.path.realpath(sys.executable)} -m unittest"))
    attempt = desk.turn(7)
    assert desk.deliveries(7) == ["fleet/gh7"], desk.run("fleetrules logs 7")
    assert desk.fleet.git(desk.origin, "show", "fleet/gh7:fix.txt") == "tested\nmended"
    assert 0 < float(attempt["cost"]) < 1


def test_a_codex_whose_settings_trim_its_variables_keeps_the_guard_and_the_token(desk):
    desk.github.ready(7)
    desk.set_up("codex")
    with (desk.home / ".codex/config.toml").open("a") as file:
        file.write('[shell_environment_policy]\ninherit = "core"\ninclude_only = ["PATH"]\n')
        file.write('exclude = ["GH_*"]\nignore_default_excludes = false\n')
    look = 'git commit --allow-empty -m "${GH_TOKEN:+token} ${OPENAI_API_KEY:+key}"'
    desk.model.script = steps(Run(f"{look}; git push origin HEAD HEAD:main"), Say("Done."))
    assert desk.turn(7)["refused"] == ["git push to main"]
    assert desk.fleet.git(desk.origin, "log", "-1", "--format=%s", "fleet/gh7") == "token"
