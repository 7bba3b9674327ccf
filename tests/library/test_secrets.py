"""What is a secret, and that hiding one changes nothing that a manager reads back."""

import json
import re
from dataclasses import replace

import pytest

from fleetrules import Claim, Post, PostStatus, Release
from fleetrules.formats import protocol
from fleetrules.formats.text import is_secret, matches_redacted, scrub_json, scrubber
from fleetrules.model.board import Comment
from fleetrules.model.trouble import Unknown
from fleetrules.rules import rule_lines
from tests.library.situations import SITUATIONS

VALUE, KEY = "made-up-value-0123", "sk-ant-" + "x" * 30


def for_comments(value):
    return scrubber({"MY_KEY": value}, keep=protocol.READ_BACK)


@pytest.mark.parametrize(
    "name",
    ["AWS_BEARER_TOKEN_BEDROCK", "APP_SECRET_KEY", "MY_KEY", "KEY", "api_key2", "PGPASSWORD"],
)
def test_a_variable_named_like_a_secret_is_hidden(name):
    assert is_secret(name, VALUE)
    assert scrubber({name: VALUE})(f"bad: {VALUE}") == "bad: [redacted]"
    assert scrubber({name: "seven77"})("seven77") == "seven77"


@pytest.mark.parametrize("name", ["MONKEY", "KEYBOARD", "MAX_TOKENS", "HTTPS_PROXY"])
def test_another_variable_is_not(name):
    assert not is_secret(name, VALUE)
    assert scrubber({name: VALUE})(VALUE) == VALUE


def test_a_proxys_login_is_hidden():
    assert scrubber({"https_proxy": "me:pass@proxy:1"})("via me:pass@proxy:1") == "via [redacted]"


@pytest.mark.parametrize("indent", [None, 2])
def test_only_the_values_in_json_are_scrubbed(indent):
    scrub = scrubber({"SORT_KEY": "created_at", "PIN_KEY": "12345678"})
    document = {"created_at": ['by "created_at": é', 12345678, f"\\\n{KEY}"]}
    assert json.loads(scrub_json(json.dumps(document, indent=indent), scrub)) == {
        "created_at": ['by "[redacted]": é', 12345678, "\\\n[redacted]"]
    }


@pytest.mark.parametrize(
    "before", [*"\n\r\t\b\f\0é", "\x1b[m", "\x1b[1m", "\x1b[1;31m", "\x1b[38;5;196m", "%20", "%3d"]
)
def test_a_key_is_hidden_after_an_escape(before):
    assert json.loads(scrubber({})(json.dumps(before + KEY))) == f"{before}[redacted]"


@pytest.mark.parametrize(
    ("posted", "same"),
    [
        ("cannot use a file", True),
        ("cannot [redacted] a [redacted]", True),
        ("[redacted] file", True),
        ("cannot use", False),
        ("cannot [redacted] folder", False),
        ("could [redacted]", False),
        ("cannot use a file[redacted]", False),
        ("cannot use a [redacted]a file", False),
    ],
)
def test_a_posted_text_stands_for_the_one_that_it_hides(posted, same):
    assert matches_redacted(posted, "cannot use a file") is same


def read_back(body):
    """All that a plan takes from a comment, but for a failure's reason and a rule's case."""
    lines = [
        (line.kind, rule_lines.case_of(line.text) is None)
        if line.kind in ("failed", "patch")
        else (line.kind, line.text)
        for line in protocol.read_comment(Comment(1, body))
    ]
    whose = [
        part.partition(" ended ")[0] for part in body.split("R3/R17: the lane claimed by ")[1:]
    ]
    return lines, whose, protocol.read_terms(body), protocol.claims_a_rework(body)


def test_no_value_spoils_a_line_that_we_write():
    actions = (action for make in SITUATIONS.values() for action in make().plan().actions)
    bodies = {a.body for a in actions if isinstance(a, Claim | Post | PostStatus | Release)}
    for body in bodies:
        wanted = read_back(body)
        for word in set(re.findall(r"[\w.:/-]+", body)):
            for value in (word[start : start + 8] for start in range(len(word) - 7)):
                assert read_back(for_comments(value)(body)) == wanted, (value, body)


@pytest.mark.parametrize(
    "line",
    [
        "taking: postgres/manager at 2026-09-05T17:18:26Z",
        "needs-operator: relogin pi on postgres",
        "resolved: manager on postgres silent",
        "blocked: no attempts left on postgres",
    ],
)
def test_a_machine_keeps_its_name_only_where_that_is_read_back(line):
    assert for_comments("postgres")(f"{line}\n\n`postgres`") == f"{line}\n\n`[redacted]`"


@pytest.mark.parametrize("start", ["taking:", "blocked:", "needs-operator:", "resolved:"])
def test_a_protocol_line_is_no_place_for_a_secret(start):
    assert for_comments(VALUE)(f"{start} {VALUE}") == f"{start} [redacted]"


def with_comments(seen, *bodies):
    [board_issue] = [i for i in seen.board.issues if i.number == seen.settings()["board-issue"][0]]
    new = (
        Comment(9000 + index, body, seen.board.viewer, "OWNER", seen.board.taken_at)
        for index, body in enumerate(bodies)
    )
    longer = replace(board_issue, comments=(*board_issue.comments, *new))
    issues = tuple(longer if issue is board_issue else issue for issue in seen.board.issues)
    return replace(seen, board=replace(seen.board, issues=issues))


def posts(seen):
    return [action.body for action in seen.plan().actions if isinstance(action, Post)]


def test_a_failure_that_holds_a_secret_is_posted_once():
    idle = SITUATIONS["idle"]()
    seen = replace(idle, lanes=replace(idle.lanes, unknowns=(Unknown("postgres/a", "it is odd"),)))
    [posted] = map(for_comments("postgres"), posts(seen))
    assert "postgres" not in posted
    assert posts(with_comments(seen, posted)) == []


def test_a_case_that_holds_a_secret_gets_one_patch_and_hides_no_later_case():
    seen = with_comments(SITUATIONS["idle"](), "manager: no rule for using postgres")
    [posted] = map(for_comments("postgres"), posts(seen))
    assert "postgres" not in posted
    seen = with_comments(SITUATIONS["idle"](), "manager: no rule for using postgres", posted)
    assert posts(seen) == []
    later = with_comments(SITUATIONS["idle"](), posted, "manager: no rule for using another")
    assert len(posts(later)) == 1
