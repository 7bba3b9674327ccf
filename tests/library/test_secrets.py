"""What is a secret, and that hiding one changes nothing that a manager reads back."""

import json
import re
from dataclasses import replace

import pytest

from fleetrules import Claim, Post, PostStatus, Release
from fleetrules.formats import protocol
from fleetrules.formats.key_shapes import SHAPES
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


FILL = "MadeUp0123456789" * 4
JWT = f"eyJhbGciOiJFUzI1NiJ9.eyJ{FILL}.{FILL}"
PEM = "-----BEGIN {0}-----\n" + f"{FILL}\n" * 5 + "MadeUp==\n-----END {0}-----"
KEYS = [
    *(f"ghs_123456_{JWT}", f"gho_{FILL[:36]}", f"github_pat_11{FILL[:20]}_{FILL}"),
    *(f"glpat-{FILL[:20]}", f"glpat-{FILL[:27]}.01.MadeUp012", f"glrt-t1_{FILL[:20]}"),
    *(f"AIza{FILL[:35]}", f"AQ.Ab8{FILL[:48]}", f"ya29.a0{FILL}-{FILL}", f"1//0g{FILL}"),
    *(f"GOCSPX-{FILL[:28]}", "AKIAMADEUP0123456789", "ASIAMADEUP0123456789"),
    *(f"IQoJb3JpZ2lu{FILL}/+{FILL}", f"ABSK{FILL}==", f"bedrock-api-key-{FILL}"),
    *(f"sk-ant-oat01-{FILL}", f"sk-proj-{FILL}_{FILL}", f"sk-or-v1-{FILL}", f"xai-{FILL}"),
    *(f"gsk_{FILL[:52]}", f"hf_{FILL[:34]}", f"csk-{FILL[:48]}", f"pplx-{FILL[:48]}"),
    *(f"xoxb-1234567890-1234567890-{FILL[:24]}", f"xoxe.xoxp-1-{FILL}", f"xapp-1-A0-1-{FILL}"),
    *(f"hooks.slack.com/services/T000/B000/{FILL[:24]}", f"npm_{FILL[:36]}", f"pypi-AgE{FILL}"),
    *(f"sk_live_{FILL[:24]}", f"rk_test_{FILL}", f"whsec_{FILL[:32]}", JWT),
    *map(PEM.format, ("PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK")),
    PEM.format("RSA PRIVATE KEY").replace("\n", "\nProc-Type: 4,ENCRYPTED\n\n", 1),
    PEM.format("EC PRIVATE KEY").replace("\n", "\n    12\t"),  # as an agent's tool numbers lines
    PEM.format("PRIVATE KEY")[:150],
]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_each_current_key_is_hidden_whole_also_inside_json(key):
    assert scrubber({})(f"use {key}, then") == "use [redacted], then"
    assert json.loads(scrubber({})(json.dumps({"a": key, "b": 1}))) == {"a": "[redacted]", "b": 1}


def test_every_row_of_the_table_has_a_sample():
    samples = "\n".join([*KEYS, f"AccessKey={FILL}", "://me:password@host"])
    assert [kind for kind, shape in SHAPES.items() if not re.search(shape, samples)] == []


@pytest.mark.parametrize(
    "form", ["aws_secret_access_key = {}", "AWS_SECRET_ACCESS_KEY={}", '"SecretAccessKey": "{}"']
)
def test_an_aws_secret_is_known_by_its_name(form):
    assert scrubber({})(form.format(f"{FILL[:38]}/+")) == form.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "task-runtime-with-a-very-long-name",
        "npm_config_registry npm_package_dependencies_typescript hf_hub_download_with_retries",
        "xai-grok-4-fast ASIA AIzawa eyJhbGciOiJFUzI1NiJ9",
        'if line == "-----BEGIN PRIVATE KEY-----":',
        PEM.format("PUBLIC KEY"),
        "9f2c5e1a" * 5,
    ],
)
def test_ordinary_text_is_not_taken_for_a_key(text):
    assert scrubber({})(text) == text
