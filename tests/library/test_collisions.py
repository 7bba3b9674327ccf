"""Which groups of pull requests get a ruling (R2)."""

import pytest

from tests.support.build import STRANGER, issue, posts, pull, scene

RIVALS = (pull(90, "gh7-a", 3), pull(91, "gh7-b"))
LATER = (issue(8), pull(80, "gh8-a"), pull(81, "gh8-b"))


def ruled(seen):
    return [post.issue for post in posts(seen.plan(), "collision")]


@pytest.mark.parametrize(
    "things",
    [
        [issue(7), RIVALS[0], pull(91, "gh7-b", **STRANGER)],
        [issue(7, state="gone"), *RIVALS],
        [*RIVALS],
        [issue(7), RIVALS[0], pull(91, "gh7-b", state="merged")],
        [issue(7), *RIVALS, pull(91, "gh7-b", state="merged")],
        [issue(7), RIVALS[0], pull(91, "", closes=(7,), repository="acme/other")],
    ],
)
def test_a_collision_takes_an_issue_and_two_trusted_open_pull_requests_of_ours(things):
    assert ruled(scene(*things, *LATER)) == [8]


def test_rulings_come_in_the_order_of_their_issues():
    assert ruled(scene(*LATER, issue(7), *RIVALS)) == [7, 8]
