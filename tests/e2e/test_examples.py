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
EXAMPLES = re.findall(r"```python\n(.*?)```\s+```text\n(.*?)```", GUIDE, re.DOTALL)


def test_no_example_goes_unchecked():
    assert len(EXAMPLES) == GUIDE.count("```python") > 0


@pytest.mark.parametrize(("code", "printed"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_example(github, manager, code, printed):
    for number in (3, 4, 5, 6, 7):
        github.ready(number)
    assert manager.cli("snapshot", "--out", "wake.json").code == 0
    ran = finish(manager.start(PYTHON, "-I", "-c", code))
    assert (ran.out, ran.err) == (printed, "")
