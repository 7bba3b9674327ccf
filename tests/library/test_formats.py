import json

import pytest

from fleetrules import Comment, PullRequest
from fleetrules.board import github_json, survey
from fleetrules.formats import protocol, script_files
from fleetrules.formats.text import format_time, one_line, quote
from fleetrules.rules import precedence
from tests.library.situations import status_of
from tests.support.build import ago, issue, said

TOKEN = "ghp_" + "a1B2" * 9


@pytest.mark.parametrize(
    ("branch", "title", "issues"),
    [
        ("feat/gh674-manager-v0", "", {674}),
        ("codex/GH-463-task-runtime", "", {463}),
        ("feat/issue-81-peer", "", {81}),
        ("other", "x (GH-444, gh445)", {444, 445}),
        ("fix/gh912-guard", "see #887", {912}),
        ("design/agent", "x (#674)", set()),
        ("bump-through7", "high-5 issue-3", set()),
        ("feat_gh77", "修正GH-8", {77, 8}),
        ("gh12345678901", "gh0", set()),
    ],
)
def test_which_issues_a_pull_request_holds(branch, title, issues):
    assert set(survey.pulls_by_issue([PullRequest(1, branch, title)])) == issues


def test_for_a_collision_the_title_counts_only_as_a_last_resort():
    pulls = [
        PullRequest(1, "gh7"),
        PullRequest(2, "gh8", "after GH-7"),
        PullRequest(3, "x", "GH-8"),
    ]
    others = [PullRequest(4, "gh7", state="merged"), PullRequest(5, "gh7", repository="a/b")]
    assert survey.rival_pulls(pulls + others) == {8: pulls[1:]}


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("hello\r\n\t taking: a/b\r\n", [("claim", "a/b")]),
        ("```\ntaking: a/b\nblocked: x\n```\nblocked: y", [("claim", "a/b"), ("blocked", "y")]),
        ("````\n```\nresolved: x\n````\nresolved: y", [("resolved", "y")]),
        ("~~~\nresolved: x\n~~~ no\nresolved: y", []),
        ("```x``` inline\nresolved: y", [("resolved", "y")]),
        ("x\u2028taking: a\x0btaking: b > taking: c", []),
        (" needs-operator: x\n- needs-operator: y\nneeds-operator: ", []),
        (
            "~~needs-operator: x~~ fixed\nneeds-operator: ~~y~~",
            [("struck_alarm", "x"), ("struck_alarm", "y")],
        ),
        ("```diff\n+- 2026-09-05 x\n```\nmanager: no rule for y", [("request", "y")]),
    ],
)
def test_protocol_lines(body, lines):
    assert [(line.kind, line.text) for line in protocol.read_comment(Comment(1, body))] == lines


@pytest.mark.parametrize(
    "text",
    [
        "a\ntaking: me",
        "`@all`",
        "```",
        "a|b",
        "needs-operator: x",
        "manager-tick: FAILED",
        "taking::",
        "\x1b[31m\\u001b\u202e",
        TOKEN,
        "",
        "x" * 9999,
    ],
    ids=range(11),
)
def test_a_quotation_is_one_short_harmless_span(text):
    inner = quote(text)[1:-1]
    assert quote(text) == f"`{inner}`"
    assert 0 < len(inner) <= 80
    assert inner.isprintable()
    for harm in ("`", "|", "taking:", "needs-operator", "manager-tick: FAILED", "\\u001b", TOKEN):
        assert harm not in inner


def test_secrets_are_hidden_and_ordinary_words_are_not():
    text = f"{TOKEN} https://me:pass@host/x sk-ant-{'x' * 30} task-runtime-for-the-long-branch"
    assert (
        one_line(text)
        == "[redacted] https://[redacted]@host/x [redacted] task-runtime-for-the-long-branch"
    )


def test_a_user_name_in_a_url_is_no_secret():
    assert one_line("ssh://git@example.org/a") == "ssh://git@example.org/a"


def test_a_status_from_the_future_does_not_hide_todays():
    statuses = issue(1, status_of("a", -9000), status_of("a", 9), status_of("a", 1)).comments
    assert [c.id for c in github_json.without_old_statuses(statuses)] == [1001, 1003]


def test_a_fence_in_the_rules_cannot_close_the_patch():
    body = protocol.patch("a/manager", " ```\n+- 2026-09-05 x\n resolved: y\n")
    assert [line.kind for line in protocol.read_comment(Comment(1, body))] == ["patch"]


def test_only_what_a_plan_depends_on_is_kept():
    line = status_of("a", 1).body
    assert [
        github_json.relevant_part(b) for b in ("prose", f"{line}\n\n| a |", "x\ntaking: y")
    ] == [
        None,
        line,
        "x\ntaking: y",
    ]
    forged = said(status_of("a", 0).body, author="stranger")
    comments = issue(
        1, status_of("a", 1), status_of("a", 9), status_of("b", 9), forged, "taking: x"
    ).comments
    assert [c.id for c in github_json.without_old_statuses(comments)] == [
        1001,
        1002,
        1003,
        1004,
        1005,
    ]


@pytest.mark.parametrize(
    ("log", "found"),
    [
        (b"=== EXIT code=0 ===", True),
        (b"x\r\n=== EXIT (stopped) ===\r\n" + b"more\n" * 99, True),
        ("=== EXIT code=0 ===\r\n".encode("utf-8-sig"), True),
        ("=== EXIT code=0 ===\r\n".encode("utf-16"), True),
        (b"utf-8 first\n" + "=== EXIT code=0 ===".encode("utf-16"), True),
        ("\ufeff工作\n=== EXIT code=0 ===".encode("utf-16-be"), True),
        (b"said === EXIT code=0 ===\n === EXIT x\n=== EXITED", False),
        (b"", False),
    ],
)
@pytest.mark.parametrize("size", [1, 7, 4096])
def test_an_exit_line_is_found_across_any_cut(log, found, size):
    chunks = [log[i : i + size] for i in range(0, len(log), size)]
    assert script_files.has_exit_line(reversed(chunks)) == found


@pytest.mark.parametrize(
    ("data", "ended"),
    [
        (b"0", True),
        (b"-1073741510\r\n", True),
        ("stopped\r\n".encode("utf-16"), True),
        (b"\xef\xbb\xbf", False),
        (b"\0\0", None),
        (b"soon", None),
    ],
)
def test_a_done_file(data, ended):
    assert script_files.parse_done(data, "x.done").value_or(None) == ended


def table(text, parse_row):
    return script_files.parse_table(text, "t.tsv", parse_row)


def test_the_scripts_rows_become_attempts_and_the_same_rows_again():
    t = [format_time(ago(minutes)) for minutes in (50, 40, 30, 20)]
    dispatched = [f"lane-gh{n}\t{n}\t/c/Users/x/lane-gh{n}\t{t[0]}" for n in (1, 2, 3)]
    reaped = [f"lane-gh1\t1\tabc\tblocked\t{t[1]}", f"lane-gh2\t2\t\t\tdelivered\t{t[1]}"]
    rows = table("\ufeff" + "\r\n\r\n".join(dispatched), script_files.dispatched_row)[0]
    attempts = script_files.inherited_attempts(
        rows, table("\n".join(reaped), script_files.reaped_row)[0]
    )
    assert [(a.issue, a.stage, a.ending, a.head) for a in attempts] == [
        (1, "ended", "died", "abc"),
        (2, "ended", "delivered", None),
        (3, "running", None, None),
    ]
    again = [script_files.rows_for(attempt) for attempt in attempts]
    assert ([str(row) for row, _ in again], [str(row) for _, row in again if row]) == (
        dispatched,
        reaped,
    )


@pytest.mark.parametrize("reaped", [[], [script_files.Reaped(1, "abc", ago(40))]])
def test_only_the_latest_row_of_an_issue_can_still_run(reaped):
    rows = [script_files.Dispatched(1, "w", ago(minutes)) for minutes in (20, 50, 20)]
    attempts = script_files.inherited_attempts(rows, reaped)
    assert [(a.claimed_at, a.ending) for a in attempts] == [(ago(50), "released"), (ago(20), None)]


@pytest.mark.parametrize(
    "torn",
    [
        "lane-gh8\t8\t/w",
        "lane-gh8\t8\t/w\t2026-09",
        "lane-gh8\t9\t/w\t2026-09-05T00:00:00Z",
        "\0\0",
    ],
)
def test_a_torn_row_is_named_and_the_others_are_read(torn):
    rows, unknown = table(
        f"\n{torn}\nlane-gh7\t7\t/w\t2026-09-05T00:00:00Z\n{torn}", script_files.dispatched_row
    )
    assert ([row.issue for row in rows], unknown.place) == ([7], "t.tsv:2")


@pytest.mark.parametrize("line", ["1,50", "-1", "n/a", "1\t2", "NaN"])
def test_a_cost_that_could_be_misread_is_refused(line):
    assert table(f"0.5\n{line}", script_files.cost_row)[1].place == "t.tsv:2"


def test_quoted_cells():
    assert table('"7"\t"90"', script_files.collision_row) == ([(7, 90)], None)


def test_only_ratified_active_decisions_of_the_manager_count():
    good = {
        "key": "fleet.manager.max-lanes",
        "value": 1,
        "is_active": True,
        "governance": {"status": "ratified"},
    }
    others = [
        {"is_active": False},
        {"governance": {"status": "unratified"}},
        {"governance": None},
        {"key": "db.engine"},
    ]
    [found] = precedence.parse_ledger(
        json.dumps({"decisions": [good, *(good | o for o in others)]})
    ).unwrap()
    assert (found.name, found.value, found.tier) == ("max-lanes", "1", "ledger")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"decisions": {}}',
        '{"decisions": [1]}',
        json.dumps({"decisions": [{"key": "a"}] * 1000}),
    ],
    ids=range(5),
)
def test_a_ledger_that_cannot_be_read_whole_is_unknown(text):
    assert precedence.parse_ledger(text).failure().place == precedence.LEDGER_PLACE
