"""A real agent goes through set-up, a pull request and a rework."""

import json
from decimal import Decimal

from tests.agents.model import Run, Say, steps


def test_set_up_a_pull_request_and_a_rework(desk):
    desk.github.ready(7)
    desk.set_up("pi")
    (desk.checkout / ".env").write_text("PORT=1\n")
    setup = ["sh", "-c", 'cat "$1/.env" >> .env', "setup", "{checkout}"]
    desk.environ["EDDA_MANAGER_SETUP_COMMAND"] = json.dumps(setup)
    assert desk.turn(7)["result"] == "delivered", desk.run("fleetrules logs 7")

    briefs = []
    mend = steps(
        Run("cp .env seen.txt && git add seen.txt && git commit -m Again && git push origin HEAD"),
        Say("Pushed."),
    )
    desk.model.script = lambda request: briefs.append(request.text) or mend(request)
    desk.github.label(7, "fleet:rework")
    assert desk.turn(7)["result"] == "reworked", desk.run("fleetrules logs 7")

    assert "one more turn on pull request #8" in briefs[0]
    assert desk.fleet.git(desk.origin, "show", "fleet/gh7:fix.txt") == "mended"
    assert desk.fleet.git(desk.origin, "show", "fleet/gh7:seen.txt") == "PORT=1\nPORT=1"
    assert desk.deliveries(7) == ["fleet/gh7"]
    assert "fleet:rework" not in desk.github.items[7].labels
    report = json.loads(desk.run("fleetrules report --json"))
    assert [delivery["reworks"] for delivery in report["deliveries"]] == [1]
    assert 0 < Decimal(report["by_issue"][0]["totals"]["cost"]) == desk.booked()
