"""The adapter for a stub gh shows the planner what GitHub would."""

from dataclasses import replace

from fleetrules import Lanes, Snapshot
from fleetrules.formats import protocol
from fleetrules_shim.adapters.github.classic import Classic
from fleetrules_shim.system.programs import Finished
from tests.library.situations import DEAD, RUNNING, status_of
from tests.support.build import BOARD, NOW, alive, posts, rules
from tests.support.wakes import after


class Stub:
    """It is the clock too, and forgets whatever is posted to it."""

    def __init__(self, **printed):
        self._printed = {"issue_list": "7\tWork\n"} | printed

    def run(self, noun, verb, *rest):
        text = self._printed.get(
            f"{noun}_{verb}_{rest[0]}", self._printed.get(f"{noun}_{verb}", "")
        )
        return Finished(0, text.encode(), "")

    def now(self):
        return NOW


def seen(lanes=Lanes(), **printed):  # noqa: B008  (it is frozen)
    stub = Stub(**printed)
    return Snapshot(rules(), Classic(stub, "a/b", stub, {BOARD}, lanes).board(), lanes)


def test_a_claim_shows_in_the_second_read_of_its_wake():
    stub = Stub()
    classic = Classic(stub, "a/b", stub, set(), Lanes())
    classic.post(7, protocol.claim(RUNNING))
    lanes = Lanes((RUNNING,), (alive(RUNNING),))
    assert Snapshot(rules(), classic.board(), lanes).plan().actions == ()


def test_a_dead_lane_is_blocked_though_the_stub_forgot_its_claim():
    assert seen(Lanes((DEAD,))).plan().status.blocked == 1
    struck = "~~" + protocol.claim(DEAD).replace("\n", "~~\n", 1)
    assert seen(Lanes((DEAD,)), issue_view_7=struck).plan().status.blocked == 0


def test_anothers_claim_is_not_taken_for_ours_by_its_id():
    ours = replace(DEAD, claim_id=1)
    assert (
        seen(Lanes((ours,)), issue_view_7="taking: docs/manager").plan().verdict(7).reason
        == "claimed"
    )


def test_the_state_files_word_is_taken_for_a_ruling():
    rivals = {"pr_list": "90\tgh9-a\tx\n91\tgh9-b\ty\n", "pr_diff": "a\n"}
    assert len(posts(seen(Lanes(collisions=((9, 91),)), **rivals).plan(), "collision")) == 1
    assert posts(seen(Lanes(collisions=((9, 90),)), **rivals).plan(), "collision") == []


def test_a_status_is_posted_anew():
    [status] = after(seen(issue_list="", issue_view_613=status_of("4090", 5).body)).actions
    assert status.comment_id is None
