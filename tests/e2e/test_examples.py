"""Each Python example of the library guide prints what the guide says that it prints."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.support.fleet import finish

# `.ci/package` points this at an installed wheel.
PYTHON = os.environ.get("FLEETRULES_EXAMPLES_PYTHON", sys.executable)
GUIDE = (Path(__file__).parents[2] / "docs/library.md").read_text("utf-8")
EXAMPLES = re.findall(r"```python\n([^`]*)```\s+```text\n(.*?)```", GUIDE, re.DOTALL)
[PINNING] = re.findall(r"```python\n([^`]*def test_[^`]*)```", GUIDE)


def test_no_example_goes_unchecked():
    assert len([*EXAMPLES, PINNING]) == GUIDE.count("```python")


@pytest.mark.parametrize(("code", "printed"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_example(github, manager, code, printed):
    for number in (3, 4, 5, 6, 7):
        github.ready(number)
    assert manager.cli("snapshot", "--out", "wake.json").code == 0
    if "recorded_wakes" in code:
        assert manager.tick().code == 0
    ran = finish(manager.start(PYTHON, "-I", "-c", code))
    assert (ran.out, ran.err) == (printed, "")


def test_a_team_pins_its_rules(github, manager):
    def run_pytest(*flags):
        return finish(manager.start(PYTHON, "-I", "-m", "pytest", "test_rules.py", *flags))

    github.ready(7)
    assert manager.cli("snapshot", "--out", "docs/fleet/board.json").code == 0
    (manager.checkout / "test_rules.py").write_text(PINNING, "utf-8")
    assert (run_pytest("--snapshot-update").code, run_pytest().code) == (0, 0)
    manager.rules.write_text(f"Some prose.\n\n{manager.rules.read_text()}")
    assert run_pytest().code == 0
    (brief := manager.rules.with_name("brief.md")).write_text("Do {isue}.")
    assert run_pytest().code == 1
    brief.unlink()
    manager.rules.write_text(manager.rules.read_text().replace("5 USD", "0.1 USD"))
    failed = run_pytest("-vv")
    assert (failed.code, "#7 waits: budget" in failed.out) == (1, True)
    manager.rules.write_text(manager.rules.read_text().replace("0.1 USD", "2500 USD"))
    failed = run_pytest("-vv")
    assert (failed.code, "2500" in failed.out) == (1, True)
