"""The README's three commands and the tutorial's, taken from their pages, deliver an issue."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.agents.desk import LAST_WORDS
from tests.support.fleet import wait_until
from tests.support.github import REPO

ROOT = Path(__file__).parents[3]
TUTORIAL = (ROOT / "docs/tutorial.md").read_text("utf-8")


def commands(page):
    return "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()


README = [line for line in commands((ROOT / "README.md").read_text("utf-8")) if ".ci/" not in line]


# `e2e/test_tutorial_projects.py` runs the lines that need a Python or a Node project.
STEPS = [line for line in commands(TUTORIAL) if "--test" not in line]


@pytest.mark.parametrize("lines", [README, STEPS], ids=["README", "tutorial"])
def test_its_commands_alone_deliver(desk, lines):
    address, printed = f"https://github.localhost/{REPO}", ""
    served = desk.run("git remote get-url origin").strip()
    desk.run(f"git remote set-url origin {address} && git config url.{served}.insteadOf {address}")
    desk.log_in("claude")
    desk.github.issue(7)
    for line in lines:
        printed += run_until_delivered(desk, line) if "fleetrules run" in line else desk.run(line)

    assert (len(README), desk.deliveries(7)) == (3, ["fleet/gh7"]), printed
    assert (LAST_WORDS in printed) == (lines != README)
    assert desk.booked() > 0
    assert f"cost today ${desk.booked():.2f}" in "".join(desk.github.bodies(8))
    assert re.search(r"2 USD a turn and 10 USD a day", TUTORIAL)
    assert re.search(r"lane-budget\W+2\b.*", rules := desk.run("fleetrules rules")), rules
    assert re.search(r"daily-budget\W+10\b", rules), rules


def run_until_delivered(desk, line):
    how = {"cwd": desk.checkout, "env": desk.environ, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(f"exec {line}", shell=True, **how) as run:
        try:
            wait_until(lambda: "To review" in "".join(desk.github.bodies(8)), seconds=180)
        finally:
            run.terminate()
        printed = run.communicate()[0]
    assert run.returncode == 0
    return printed
