"""A real agent's red pull request turns green, with no person."""

import json
import re

from tests.agents.desk import deliver
from tests.agents.model import Run, Say, steps


def test_claude_mends_what_the_projects_tests_find(desk):
    desk.github.ready(7)
    desk.set_up("claude")
    desk.fleet.program("suite", "git cat-file -e HEAD:mended.txt")
    desk.environ |= {"EDDA_MANAGER_TEST_COMMAND": '["suite"]', "EDDA_MANAGER_MAX_REPAIRS": "2"}

    def script(request):
        if not (named := re.search(r"The tests failed.*? Run `(.+?)`", request.text)):
            return deliver(request)
        mend = "echo yes > mended.txt && git add . && git commit -m Mend && git push origin HEAD"
        return steps(Run(mend), Run(f"{named[1]} --all"), Say("It passes."))(request)

    desk.model.script = script
    desk.tick()
    for _ in range(2):
        desk.wait_for_lane(7)
        desk.github.items[8].head = desk.fleet.git(desk.origin, "rev-parse", "fleet/gh7")
        desk.tick()

    report = json.loads(desk.run("fleetrules report --json"))
    turns = [(a["result"], a["repair"], a["tests"], a["denied"]) for a in report["attempts"]]
    assert turns == [("delivered", [], "failed", []), ("repaired", ["tests"], "passed", [])]
    assert ([own["tests"] for own in report["to_review"]], report["needs"]) == (["passed"], [])
