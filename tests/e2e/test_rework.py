"""`fleet:rework`: one more turn on our pull request, or a fresh one after its merge."""

import json

import pytest


def work(fleet, manager, *, push, opens=None):
    """One whole attempt on #7. Returns its brief."""
    fleet.turn(hold=True)
    before = len(fleet.dispatches())
    assert manager.tick().code == 0
    fleet.wait_for_dispatches(before + 1)
    worktree = manager.lanes / "lane-gh7"
    fleet.git(worktree, "commit", "-q", "--allow-empty", "-m", f"Turn {before + 1}")
    if push:
        fleet.git(worktree, "push", "-q", "origin", "HEAD")
    if opens:
        fleet.github.pull(opens, fleet.git(worktree, "branch", "--show-current"), closes=[7])
    manager.finish_lane(7)
    (fleet.root / "finish").unlink()
    fleet.turn()
    manager.tick()
    return (manager.state / "brief-gh7.md").read_text("utf-8")


@pytest.fixture
def delivered(fleet, github, manager):
    github.ready(7, title="Mend the parser")
    work(fleet, manager, push=True, opens=90)


def report(manager):
    return json.loads(manager.cli("report", "--json").out)


def test_a_rework_that_pushes_is_the_same_delivery(fleet, github, manager, delivered):
    promised = manager.cli("why", 7, "--brief").out
    github.label(7, "fleet:rework")
    brief = work(fleet, manager, push=True)
    manager.tick()
    assert (fleet.dispatched(), len(github.live_claims(7))) == ([7, 7], 1)
    assert (brief, "pull request #90" in brief) == (promised, True)
    assert "fleet:rework" not in github.items[7].labels
    found = report(manager)
    assert [row["result"] for row in found["attempts"]] == ["delivered", "reworked"]
    assert [d["url"] for d in found["deliveries"]] == ["https://github.localhost/acme/app/pull/90"]
    assert (found["needs"], found["by_issue"][0]["totals"]["cost"]) == ([], "0.10")


def test_a_rework_that_pushes_nothing_needs_a_person(fleet, github, manager, delivered):
    github.label(7, "fleet:rework")
    work(fleet, manager, push=False)
    manager.tick()
    found = report(manager)
    assert fleet.dispatched() == [7, 7]
    assert [row["result"] for row in found["attempts"]] == ["delivered", "no delivery"]
    assert [(need["issue"], need["remedy"].partition("run: ")[2]) for need in found["needs"]] == [
        (7, "gh issue edit 7 --repo acme/app --add-label fleet:rework")
    ]
    assert fleet.git(manager.lanes / "lane-gh7", "log", "-1", "--format=%s") == "Turn 2"


def test_a_rework_after_the_merge_starts_afresh(fleet, github, manager, delivered):
    origin = fleet.root / "origin"
    fleet.git(origin, "update-ref", "refs/heads/main", "fleet/gh7")
    github.items[90].state = "MERGED"
    manager.tick()
    github.label(7, "fleet:rework")
    assert "fleet/gh7-2" in work(fleet, manager, push=True, opens=91)
    assert github.items[91].branch == "fleet/gh7-2"
    fleet.git(origin, "merge-base", "--is-ancestor", "main", "fleet/gh7-2")
    deliveries = report(manager)["deliveries"]
    assert [(d["pull_request"], d["merged"]) for d in deliveries] == [(90, True), (91, False)]
    assert fleet.dispatched() == [7, 7]


def test_a_rework_long_after_the_merge_starts_afresh_too(fleet, github, manager, delivered):
    github.items[90].state = "MERGED"
    manager.tick()
    manager.tick()
    del github.items[90]  # as when it is linked to nothing, and a hundred merges old
    (manager.state / "attempts").rename(manager.state / "history")
    assert "in-progress 0 · blocked 0" in manager.tick().out
    github.label(7, "fleet:rework")
    assert "`fleet/gh7-2`" in work(fleet, manager, push=True, opens=91)
    assert github.items[91].branch == "fleet/gh7-2"


def test_the_doctor_misses_the_label(fleet, manager):
    def without_the_label(request, answer):
        status, body = answer()
        for name, value in ((body.get("data") or {}).get("repository") or {}).items():
            if value == {"name": "fleet:rework"}:
                body["data"]["repository"][name] = None
        return status, body

    remedy = "gh label create fleet:rework --repo acme/app"
    assert remedy not in manager.cli("doctor").out
    fleet.server.intercept = without_the_label
    assert remedy in manager.cli("doctor").out


@pytest.mark.parametrize("state", ["OPEN", "CLOSED"])
def test_a_pull_request_that_was_turned_down_is_no_delivery(
    fleet, github, manager, delivered, state
):
    github.label(90, "fleet:rework")
    work(fleet, manager, push=True)
    assert (github.items[90].labels, len(report(manager)["to_review"])) == ([], 1)
    github.items[90].state, github.items[7].state = "CLOSED", state
    manager.tick()
    found = report(manager)
    assert [row["result"] for row in found["attempts"]] == ["turned down"] * 2
    assert (found["deliveries"], found["to_review"], found["totals"]["delivered"]) == ([], [], 0)
