"""The tutorial's commands, taken from the page, turn an issue into a pull request."""

import re
from pathlib import Path

from tests.agents.desk import LAST_WORDS

PAGE = (Path(__file__).parents[3] / "docs/tutorial.md").read_text("utf-8")


def test_the_tutorial(desk):
    desk.log_in("claude")
    desk.github.issue(7)
    desk.github.issue(11)  # so that the next is #12
    *before, after = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    for line in "".join(before).splitlines():
        desk.run(line)
    desk.wait_for_lane(7)
    printed = "".join(map(desk.run, after.splitlines()))

    assert desk.deliveries(7) == ["fleet/gh7"], printed
    assert LAST_WORDS in printed
    assert desk.booked() > 0
    assert f"cost today ${desk.booked():.2f}" in "".join(desk.github.bodies(12))
    assert re.search(r"2 USD a lane and 10 USD a day", PAGE)
    assert re.search(r"lane-budget\W+2\b.*", rules := desk.run("fleetrules rules")), rules
    assert re.search(r"daily-budget\W+10\b", rules), rules
