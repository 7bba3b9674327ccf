"""What a body must say to hold its issue."""

import json

import pytest

from fleetrules import board_from_gh
from fleetrules.formats.dependencies import stated_in
from tests.support.build import NOW


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("\ufeffDepends on #4", (4,)),
        ("Work.\r\n\r\n- **Blocked by:** #5, #4 and (#5)\r\nSee #9", (5, 4)),
        ("  1. [ ] _depends\u00a0on_ _#4_.", (4,)),
        ("It no longer depends on #4.", ()),
        ("Depends only on #4", ()),
        ("> Depends on #4", ()),
        ("```\nDepends on #4\n```\nBlocked by #6", (6,)),
        ("<!-- For example:\nDepends on #4\n-->", ()),
        ("Escape `<!--` too.\nDepends on #4/#5", (4, 5)),
        ("- ```\n  code\n  ```\nDepends on #4", (4,)),
        ("- a\n  - b\n    ```\n    Depends on #4\n    ```", ()),
        ("Depends on other/repo#4, #7, #0, #4a, &#39; and #12345678901", ()),
        ("Depends on " + " ".join(f"#{n}" for n in range(10, 99)), tuple(range(10, 30))),
    ],
)
def test_the_numbers_that_a_body_states(body, expected):
    assert stated_in(body, 7) == expected


def test_a_board_from_gh_holds_for_what_it_lists_as_open():
    def listed(number, state, body=""):
        fields = {"title": "", "labels": [], "comments": []}
        return fields | {"number": number, "state": state, "body": body}

    issues = [listed(4, "OPEN"), listed(5, "CLOSED"), listed(7, "OPEN", "Depends on #4 #5 #6")]
    board = board_from_gh(json.dumps(issues), "[]", taken_at=NOW).unwrap()
    assert board.issues[-1].blocked_by == ("#4",)
