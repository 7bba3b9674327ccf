"""Whole wakes, through `sh manager-tick.sh` and the real gh."""

import json
import os
import re
import subprocess
import time

import pytest

from fleetrules_shim.system import processes
from fleetrules_shim.system.locks import locked
from tests.support import busy_board
from tests.support.fleet import Manager, finish, wait_until
from tests.support.github import BOARD, points, stamp


def test_a_lane_from_claim_to_reap_to_a_second_attempt(fleet, github, manager):
    github.ready(7)
    fleet.turn(hold=True, commit=True)
    first = manager.tick()
    assert (first.code, first.err) == (
        0,
        f"manager-tick: dispatched #7 as lane-gh7 (cwd {manager.lanes}/lane-gh7)\n",
    )
    assert re.fullmatch(
        r"in-progress 1 · blocked 0 · needs-operator 0 · cost today \$0.00"
        r" · wake \S{20} · by 4090/manager\n",
        first.out,
    )
    assert github.items[7].labels == ["fleet:ready", "fleet:claimed"]
    assert manager.tick().err == "manager-tick: skip #7: live taking: claim exists (R1)\n"

    manager.finish_lane(7)
    head = fleet.git(manager.lanes / "lane-gh7", "rev-parse", "HEAD")
    assert [
        "blocked 1 · needs-operator 0 · cost today $0.05" in manager.tick().out for _ in range(2)
    ] == [True] * 2
    claim, verdict = github.bodies(7)
    assert verdict.startswith(f"blocked: lane died at {head}\n")
    assert ("It left 1 unpushed commit." in verdict, "wip" in verdict) == (True, False)
    assert f"unpushed: {head[:7]} wip" in manager.cli("report").out
    time = claim.split()[3]
    assert (
        manager.state / "dispatched.tsv"
    ).read_text() == f"lane-gh7\t7\t{manager.lanes}/lane-gh7\t{time}\n"
    assert (manager.state / "reaped.tsv").read_text().startswith(f"lane-gh7\t7\t{head}\tblocked\t")
    assert next(manager.state.glob("cost-*.txt")).read_text() == "0.05\n"

    assert manager.cli("release", 7).code == manager.tick().code == 0
    assert (fleet.dispatched(), len(github.live_claims(7)), len(github.bodies(BOARD))) == (
        [7, 7],
        1,
        1,
    )
    assert head in (manager.state / "brief-gh7.md").read_text()


def test_a_delivered_worktree_is_looked_at_again_only_if_its_pull_request_is_closed(
    fleet, github, manager
):
    github.ready(7)
    manager.inherit_lane(7, ended=True)
    pull = github.pull(90, "fleet/gh7")
    assert "blocked 0" in manager.tick().out
    assert json.loads(manager.cli("snapshot").out)["lanes"]["seen"] == []
    (manager.lanes / "lane-gh7/draft.txt").touch()
    pull.state = "CLOSED"
    assert "blocked 1" in manager.tick().out
    assert "It left 1 changed file." in github.bodies(7)[-1]


def test_a_turn_that_fails_at_once_is_released_and_leaves_no_row_or_token(fleet, github, manager):
    github.ready(7)
    fleet.turn(exit=1, cost=None, error="@all bad key not-a-real-token")
    ran = manager.tick("--no-board")
    assert (ran.code, github.live_claims(7), github.items[7].labels) == (1, [], ["fleet:ready"])
    [told] = github.bodies(BOARD)
    assert told.startswith(
        "manager-tick: FAILED dispatch for #7 exited non-zero — `exit 1, crashed, cost n/a`"
    )
    assert re.match(
        r"\S{20} manager-tick FAILED dispatch for #7",
        (manager.state / "tick.log").read_text("utf-8"),
    )
    assert (manager.state / "dispatched.tsv").read_text() == ""
    assert not any(b"not-a-real-token" in content for content in manager.files().values())


def test_a_lane_that_cannot_be_fetched_is_charged_nothing(fleet, github, manager):
    github.ready(7)
    fleet.git(manager.checkout, "remote", "set-url", "origin", "../nowhere")
    ran = manager.tick()
    assert (ran.code, github.live_claims(7), fleet.dispatched()) == (1, [], [])
    assert "FAILED dispatch for #7 could not start — git ls-remote" in ran.err
    assert "`$0.00` charged" in github.bodies(BOARD)[-1]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.rstrip().replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"{text}\n## Notes\n\n```\nx\n```\n".encode(),
    ],
    ids=["plain", "bom-crlf-unfinished", "section-after"],
)
def test_git_applies_the_patches_to_the_same_bytes(fleet, github, manager, saved):
    before = saved(manager.rules.read_text())
    manager.rules.write_bytes(before)
    for case in ("first", "第二"):
        github.comment(BOARD, f"manager: no rule for {case}")
    assert manager.tick("--no-board").code == 0
    after = manager.rules.read_bytes()
    assert after.decode().count("under R8") == 2
    manager.rules.write_bytes(before)
    for body in github.bodies(BOARD)[2:]:
        patch = re.search(r"^(`+)diff\n(.*)^\1$", body, re.DOTALL | re.MULTILINE)[2]
        subprocess.run(["git", "apply"], input=patch.encode(), cwd=manager.checkout, check=True)
    assert manager.rules.read_bytes() == after


def test_rules_ref_and_the_ledger(fleet, github, manager):
    github.ready(7)
    github.ready(8, ["canary"])
    seed = fleet.root / "seed"
    rules = manager.rules.read_text().replace("a day.", "a day. `manager.only-labels = canary`")
    (seed / "docs/fleet/rules.md").write_text(rules)
    fleet.git(seed, "commit", "-qam", "Canary")
    fleet.git(seed, "push", "-q", "../origin", "main")
    decision = {
        "key": "fleet.manager.agent",
        "value": "codex",
        "is_active": True,
        "governance": {"status": "ratified"},
    }
    (fleet.root / "ledger.json").write_text(json.dumps({"decisions": [decision]}))
    assert manager.tick(EDDA_MANAGER_RULES_REF="origin/main").code == 0
    assert (fleet.dispatched(), fleet.dispatches()[0]["--agent"]) == ([8], "codex")


def test_another_agent_runs_in_the_worktree_with_the_brief_on_stdin(fleet, github):
    manager = Manager(fleet, folder="王 o'Neil $x")
    (fleet.bin / "edda").unlink()
    fleet.program("agent", 'read -r first; echo "$first $1" >seen; echo "Cost: \\$0.11"')
    github.ready(7)
    ran = manager.tick(
        EDDA_MANAGER_DISPATCH_COMMAND='["agent", "{budget}"]',
        PYTHONIOENCODING="cp950",
        CLICOLOR_FORCE="1",
    )
    assert (ran.code, "cost today $0.11" in ran.out) == (0, True)
    assert (manager.lanes / "lane-gh7/seen").read_text() == "# Issue #7 of acme/app 0.2\n"


def test_a_dry_run_says_it_all_and_writes_nothing(fleet, github, manager):
    github.ready(7)
    github.ready(8)
    github.issue(9)
    manager.inherit_lane(8, ended=True)
    github.pull(90, "gh9-a")
    github.pull(91, "gh9-b", files=2)
    github.comment(BOARD, "manager: no rule for warm-up")
    before, head = manager.files(), fleet.git(manager.checkout, "rev-parse", "HEAD")
    assert manager.tick("--dry-run").out.splitlines()[:-1] == [
        f"[dry-run] would comment on #8: blocked: lane died at {head}",
        "[dry-run] would claim #7 and dispatch lane lane-gh7"
        " (edda dispatch --agent pi --budget-usd 0.2)",
        "[dry-run] would append one R8 rule line for: warm-up",
        "[dry-run] would comment on #9: R2 collision: keep #91 over: #90 (1 files)",
    ]
    assert (manager.files(), any(request.writes for request in fleet.server.requests)) == (
        before,
        False,
    )


@pytest.mark.parametrize(("scale", "requests"), [(1, 2), (10, 3)])
def test_what_a_steady_wake_asks_of_github(fleet, github, manager, scale, requests):
    busy_board.lay(github, scale)
    for number in range(20_000, 20_000 + 2 * scale):
        pair = 2 * (number - 20_000) + 40_000
        github.comment(number, f"R2 collision: keep #{pair} (1 files) over: #{pair + 1} (1 files)")
    manager.tick()
    fleet.server.requests.clear()
    assert manager.tick().code == 0
    assert len(fleet.server.requests) == requests
    assert points(json.loads(fleet.server.requests[0].text)["query"]) <= 15
    assert max(path.stat().st_size for path in (manager.state / "wakes").iterdir()) * 7 * 288 < 48e6


def note_starts_of_gh(fleet):
    """Returns the file that gains the id of each gh process."""
    starts = fleet.root / "starts"
    fleet.program("gh", f'echo $$ >>{starts}\nexec {(fleet.bin / "gh").resolve()} "$@"')
    return starts


def test_the_gh_that_is_started_ahead_makes_the_first_request(fleet, manager):
    manager.tick()
    starts = note_starts_of_gh(fleet)
    fleet.server.requests.clear()
    assert manager.tick().code == 0
    assert (len(starts.read_text().split()), len(fleet.server.requests)) == (2, 2)


def test_a_gh_that_was_started_for_nothing_is_ended_before_it_connects(fleet, manager):
    manager.tick()
    starts, cache = note_starts_of_gh(fleet), manager.state / "board-cache.json"
    fleet.server.connections = 0
    cache.unlink()
    os.mkfifo(cache)  # holds the wake between the start of gh and the lock
    with locked(manager.state / "wake.lock"):
        wake = manager.start()
        wait_until(lambda: starts.exists() and starts.read_text())
        gh = processes.identify(int(starts.read_text()))
        time.sleep(1)  # in which a gh that did not wait for its query would connect
        cache.write_bytes(b"")
        assert "another wake is running" in finish(wake).err
    assert (processes.living([gh]), fleet.server.connections) == ([], 0)


def test_a_gh_that_may_be_a_stub_is_not_started_ahead(fleet, manager):
    starts = note_starts_of_gh(fleet)
    manager.state.mkdir(exist_ok=True)
    with locked(manager.state / "wake.lock"):
        assert "another wake is running" in manager.tick().err
    assert not starts.exists()


def test_classic_mode_has_only_the_scripts_footprint(fleet, manager):
    calls = fleet.root / "calls"
    fleet.program(
        "gh",
        f'echo "$1 $2 $3" >>{calls}\ncase "$1 $2" in\n'
        '"issue list") printf "7\\tWork\\n" ;;\n'
        '"pr list") printf "90\\tgh9-a\\tx\\n91\\tgh9-b\\ty\\n" ;;\n'
        '"pr diff") echo a; [ "$3" = 90 ] || echo b ;;\n'
        '"issue comment") [ -f "$5" ] ;;\nesac',
    )
    (fleet.root / "ledger.json").write_text("asking would fail the wake")
    runs = [manager.tick("--no-board") for _ in range(2)]
    assert [(ran.code, "classic mode" in ran.err) for ran in runs] == [(0, True)] * 2
    comments = [call for call in calls.read_text().splitlines() if "comment" in call]
    assert (comments, fleet.dispatched()) == (["issue comment 7", "issue comment 9"], [7])
    assert (manager.state / "collisions.tsv").read_text() == "9\t91\n"
    assert not manager.lanes.exists()
    assert (manager.state / f"cost-{stamp()[:10]}.txt").exists()
