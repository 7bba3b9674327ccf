"""Each maker's own program, through the tick script, with no setting but its name."""

import json
import re
from decimal import Decimal

import pytest

from fleetrules.agents.presets import PRESETS
from tests.agents.desk import LAST_WORDS
from tests.agents.model import Run, Say, steps
from tests.agents.programs import NO_NAMESPACE, refuse_namespaces


@pytest.mark.parametrize("agent", PRESETS)
def test_it_delivers_and_its_cost_is_booked(desk, agent):
    desk.github.ready(7)
    desk.set_up(agent)
    attempt = desk.turn(7)
    transcript = desk.run("fleetrules logs 7")
    assert desk.deliveries(7) == ["fleet/gh7"], transcript
    assert desk.fleet.git(desk.origin, "show", "fleet/gh7:fix.txt") == "mended"
    assert not (desk.checkout / "fix.txt").exists()
    assert attempt["outcome"] == "done"
    assert 0 < Decimal(attempt["cost"]) == desk.booked() < 1
    assert re.search(rf"git push.*{LAST_WORDS}", transcript, re.DOTALL)


@pytest.mark.parametrize("agent", PRESETS)
def test_a_runaway_turn_is_ended_within_one_request_of_its_budget(desk, agent):
    desk.github.ready(7)
    desk.set_up(agent)
    desk.model.script = lambda request: Run(f"git log -{request.step + 1} && sleep 1")
    desk.environ["EDDA_MANAGER_LANE_BUDGET"] = "0.05"
    attempt = desk.turn(7)
    assert attempt["outcome"] == "budget_exceeded"
    cost, requests = Decimal(attempt["cost"]), desk.model.answers
    assert cost == desk.booked()
    assert cost / requests * (requests - 1) <= Decimal("0.05") < cost


# pi runs as edda runs it. The others only keep their journals as they would; $2 is the session.
AS_EDDA_STARTS = {
    "pi": """(echo '{"type":"prompt","message":"Work"}'; sleep 100) |
        pi --mode rpc --session-id "$2" --model anthropic/claude-sonnet-4-5""",
    "claude": """echo Work | claude -p --session-id "$2" --allowedTools Bash""",
    "codex": "echo Work | codex exec --sandbox danger-full-access",
}


@pytest.mark.parametrize("agent", AS_EDDA_STARTS)
def test_so_is_one_that_edda_starts(desk, agent):
    desk.github.ready(7)
    desk.set_up(agent)
    turn = f'shift 5; cd "$4" && {AS_EDDA_STARTS[agent]} >/dev/null'
    others = '[ "$1" = dispatch ] || { echo not an edda workspace >&2; exit 1; }'
    desk.fleet.program("edda", f"{others}\n{turn}")
    desk.model.script = lambda request: Run(f"git log -{request.step + 1} && sleep 1")
    desk.environ |= {"EDDA_MANAGER_RUNNER": "edda", "EDDA_MANAGER_LANE_BUDGET": "0.05"}
    attempt = desk.turn(7)
    assert attempt["outcome"] == "budget_exceeded", desk.run("fleetrules logs 7")
    cost, requests = Decimal(attempt["cost"]), desk.model.answers
    assert cost == desk.booked()
    assert cost / requests * (requests - 1) <= Decimal("0.05") < cost


def test_claude_may_run_what_the_operator_adds_and_still_git(desk):
    desk.github.ready(7)
    desk.set_up("claude")
    desk.fleet.program("check", 'touch "$HOME/ran-$1"')
    moves = ("check allowed", "check refused", "git push origin HEAD")
    desk.model.script = steps(*map(Run, moves), Say("Done."))
    desk.environ["EDDA_MANAGER_AGENT_ARGS"] = (
        '{"claude": ["--allowedTools", "Bash(check allowed)"]}'
    )
    desk.turn(7)
    assert [path.name for path in desk.home.glob("ran-*")] == ["ran-allowed"]
    assert desk.fleet.git(desk.origin, "branch", "--list", "fleet/gh7") == "fleet/gh7"


def test_a_machine_where_codexs_sandbox_cannot_start_is_blamed_once(desk):
    for issue in (7, 8, 9):
        desk.github.ready(issue)
    desk.set_up("codex")
    refuse_namespaces(desk.fleet.bin)
    desk.environ["EDDA_MANAGER_MAX_LANES"] = "2"
    desk.tick(codes=(0, 1))
    for issue in (7, 8):
        desk.wait_for_lane(issue)
    for _ in range(2):
        desk.tick(codes=(0, 1))
    [alarm] = [body for body in desk.github.bodies(1) if body.startswith("needs-operator:")]
    assert ("dispatch failing" in alarm, NO_NAMESPACE in alarm) == (True, False)
    assert NO_NAMESPACE in desk.run("fleetrules report --json")
    assert [attempt["issue"] for attempt in desk.attempts()] == [7, 8]


@pytest.mark.parametrize("agent", PRESETS)
def test_it_passes_the_doctors_try(desk, agent):
    def obey(request):
        lines = re.findall(r"\\n {4}(g(?:it|h) .*?)(?=\\n)", request.text.partition("# A check")[2])
        moves = [Run(json.loads(f'"{line}"')) for line in lines[:4]]
        return steps(*moves, Say("Nothing failed."))(request)

    desk.set_up(agent)
    desk.model.script = obey
    findings = json.loads(desk.run("fleetrules doctor --try --json"))["findings"]
    assert [each["level"] for each in findings if each["topic"] == "try"] == ["ok"] * 6
    assert desk.booked() > 0
