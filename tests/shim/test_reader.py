"""The read of the board, against the stand-in for GitHub with no `gh` in between."""

import itertools
import re
import threading
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from returns.result import Failure, Success

from fleetrules import Snapshot
from fleetrules.model.board import GitHubError
from fleetrules_shim.adapters.github.gh import GitHubFailed, failure_of
from fleetrules_shim.adapters.github.graphql import Stub
from fleetrules_shim.adapters.github.threads import Cache, load_cache, save_cache
from fleetrules_shim.system.programs import Finished
from tests.support.build import rules
from tests.support.direct import Direct, issue_of
from tests.support.github import BOARD, VIEWER


@pytest.fixture
def direct():
    return Direct()


def lay_long_lists(github):
    for number in range(100, 230):
        github.ready(number)
        github.pull(1000 + number, f"x{number}", state="MERGED" if number > 110 else "OPEN")
        github.pull(2000 + number, f"y{number}")
        github.comment(100, "taking: docs" if number == 150 else "prose", author=None)
    github.ready(7, [f"label-{i}" for i in range(130)], blocked_by=list(range(100, 212)))
    github.pull(90, "z", closes=list(range(100, 212)))
    for number in range(50, 58):
        github.pull(number, "old", state="MERGED", closes=[7])


def test_every_list_is_read_to_its_end(direct):
    lay_long_lists(direct.github)
    board = direct.read()
    seven, pulls = issue_of(board, 7), board.pull_requests
    assert (len(board.issues), len(seven.labels), len(seven.blocked_by)) == (132, 131, 112)
    assert (
        [c.body for c in issue_of(board, 100).comments],
        issue_of(board, 100).comment_count,
    ) == (["taking: docs"], 130)
    assert sum(pull.state == "open" for pull in pulls) == 142
    assert sum(pull.state == "merged" and pull.branch != "" for pull in pulls) == 100
    assert [len(pull.closes) for pull in pulls if pull.number == 90] == [112]


def test_a_query_that_is_too_heavy_shrinks_and_gives_the_same_board(direct):
    lay_long_lists(direct.github)
    whole = direct.read()
    too_heavy = Failure(GitHubError("outage", "HTTP 504"))
    direct.tamper = lambda query, reply: (
        too_heavy if max(map(int, re.findall(r"first:(\d+)", query))) > 25 else reply
    )
    shrunk = direct.read()
    assert (shrunk.issues, set(shrunk.pull_requests)) == (whole.issues, set(whole.pull_requests))


def test_what_is_deleted_hidden_or_elsewhere(direct):
    github = direct.github
    github.issue(2, hidden=True)
    github.issue(3, home="acme/other")
    github.issue(4, state="CLOSED")
    github.ready(7, blocked_by=[2, 3, 4])
    github.pull(90, "x", closes=[2, 3], author="ci[bot]")
    github.pull(91, "y", closes=[7], home="acme/other", author=None)
    github.pull(92, "z", closes=[7], state="CLOSED")
    board = direct.read(404, 90)
    assert issue_of(board, 7).blocked_by == ("a hidden issue", "acme/other#3")
    assert [issue_of(board, number).state for number in (404, 90)] == ["gone", "gone"]
    assert [(p.name, p.closes, p.author) for p in board.pull_requests] == [
        ("#90", (), "ci[bot]"),
        ("acme/other#91", (7,), None),
    ]


def test_a_deleted_issue_is_known_by_its_message_alone(direct):
    def without_shape(query, reply):
        for error in reply.unwrap().body["errors"]:
            del error["type"], error["path"]
        return reply

    direct.tamper = without_shape
    assert issue_of(direct.read(404), 404).state == "gone"


def test_a_pull_request_merged_during_the_read_is_not_missed(direct):
    for number in range(100, 205):
        last = direct.github.pull(number, f"gh{number}")
    direct.tamper = lambda query, reply: (setattr(last, "state", "MERGED"), reply)[1]
    assert [pull.state for pull in direct.read().pull_requests if pull.number == 204] == ["merged"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda body: body.update(errors=[{"type": "INTERNAL", "path": ["repository", "a0"]}]),
            "outage",
        ),
        (
            lambda body: body.update(errors=[{"type": "FORBIDDEN", "path": ["repository", "a3"]}]),
            "login",
        ),
        (lambda body: body["data"]["repository"].update(a0=None), "outage"),
        (lambda body: body["data"]["repository"]["a0"]["nodes"].append(None), "outage"),
        (lambda body: body["data"]["repository"]["a0"]["nodes"][0].update(title=7), "outage"),
        (lambda body: body["data"]["repository"]["a0"].update(totalCount=10_001), "too_large"),
        (lambda body: body["data"]["repository"].update(a3=None), "not_found"),
    ],
)
def test_a_partial_reply_is_a_failed_read(direct, damage, cause):
    direct.github.ready(7)
    direct.tamper = lambda query, reply: (damage(reply.unwrap().body), reply)[1]
    with pytest.raises(GitHubFailed) as failure:
        direct.read()
    assert failure.value.error.cause == cause


def test_only_silence_at_the_very_first_request_is_a_stub(direct):
    direct.tamper = lambda query, reply: Success(None)
    with pytest.raises(Stub):
        direct.read()
    replies = iter([Failure(GitHubError("outage", "HTTP 502")), Success(None)])
    direct.tamper = lambda query, reply: next(replies)
    with pytest.raises(GitHubFailed):
        direct.read()


@pytest.mark.parametrize(
    ("code", "stderr", "cause"),
    [
        (4, "To get started with GitHub CLI, please run: gh auth login", "login"),
        (1, "gh: Bad credentials (HTTP 401)", "login"),
        (1, "", "unexplained"),
        (1, "error connecting to api.github.com", "outage"),
        (1, 'Post "https://api.github.com/graphql": EOF', "outage"),
        (1, "was submitted too quickly", "rate_limit"),
        (1, "gh: API rate limit exceeded for user ID 1. (HTTP 403)", "rate_limit"),
        (1, "gh: API rate limit exceeded for 192.0.2.7. (HTTP 403)", "login"),
        (1, "gh: API rate limit exceeded for 2001:db8::7. (HTTP 403)", "login"),
    ],
)
def test_a_failure_without_a_reply(code, stderr, cause):
    assert failure_of(Finished(code, b"", stderr)).cause == cause


BODIES = st.sampled_from(
    [
        "prose",
        "taking: docs",
        "~~taking: docs~~",
        "needs-operator: a",
        "needs-operator: b",
        "resolved: a",
        "manager: no rule for x",
    ]
)
CHANGES = st.tuples(
    st.sampled_from(
        ["add", "add many", "edit", "edit", "delete", "membership", "collide", "read", "read"]
    ),
    st.sampled_from([BOARD, 7]),
    st.integers(0, 99),
    BODIES,
    st.booleans(),
)


@settings(max_examples=40)
@given(st.lists(CHANGES, min_size=3, max_size=12))
def test_a_warm_cache_gives_the_plan_of_none(changes):
    direct, seconds, numbers = Direct(), [0], itertools.count(90)
    github = direct.github
    github.now = lambda: f"2026-09-05T00:{seconds[0] // 60:02}:{seconds[0] % 60:02}Z"
    github.ready(7)
    github.issue(8)
    for index, number in itertools.product(range(40), (BOARD, 7)):
        seconds[0] += index % 2
        github.comment(
            number, f"needs-operator: old {index}", author="colleague" if index < 3 else VIEWER
        )
    direct.read(warm=True)

    for change, number, pick, body, later in [*changes, ("read", 0, 0, "", False)]:
        seconds[0] += later  # or within the same second, where the order of changes is lost
        comments = github.items[number or 7].comments
        if change == "read":
            warm, cold = direct.read(warm=True), direct.read()
            assert warm == cold
            assert Snapshot(rules(), warm).plan() == Snapshot(rules(), cold).plan()
        elif change.startswith("add"):
            for _ in range(35 if change == "add many" else 1):
                github.comment(number, body)
        elif change == "edit":
            github.edit(comments[pick % len(comments)], body)
        elif change == "delete":
            del comments[pick % len(comments)]
        elif change == "membership":
            github.associations["colleague"] = "MEMBER" if pick % 2 else "NONE"
        else:
            github.pull(next(numbers), "gh8")


def test_a_warm_cache_saves_the_requests(direct):
    for index in range(300):
        direct.github.comment(
            BOARD,
            "needs-operator: x",
            "colleague",
            f"2026-09-05T{index // 60:02}:{index % 60:02}:00Z",
        )
    counts = [(direct.read(warm=True), len(direct.queries))[1] for _ in range(2)]
    assert counts == [4, 1]


def test_pages_that_end_where_they_did_are_asked_for_two_at_a_time(direct):
    for number in range(100, 450):
        direct.github.pull(number, "x")
    counts = [(direct.read(warm=True), len(direct.queries))[1] for _ in range(2)]
    assert counts == [4, 3]


@pytest.mark.parametrize("change", ["none", "fewer", "smaller pages"])
def test_a_wrong_guess_at_the_end_of_a_page_misses_nothing(direct, change):
    pulls = [direct.github.pull(number, "x") for number in range(100, 450)]
    direct.read(warm=True)
    if change == "fewer":
        for pull in pulls[150:]:
            pull.state = "CLOSED"
    elif change == "smaller pages":
        replies = iter([None, Failure(GitHubError("outage", "HTTP 504"))])
        direct.tamper = lambda query, reply: next(replies, None) or reply
    assert direct.read(warm=True).pull_requests == direct.read().pull_requests


def lay_a_board_of_two_requests(direct):
    pulls = [direct.github.pull(number, "x") for number in range(100, 250)]
    for _ in range(2):
        direct.read(warm=True)
    return pulls


def test_a_second_request_that_repeats_is_sent_alongside_the_first(direct):
    pulls = lay_a_board_of_two_requests(direct)
    pulls[-1].state = "CLOSED"
    both = threading.Barrier(2, timeout=20)  # it breaks unless the two are under way together
    direct.tamper = lambda query, reply: (both.wait(), reply)[1]
    assert (len(direct.read(warm=True).pull_requests), len(direct.queries)) == (149, 2)


@pytest.mark.parametrize("trouble", ["the pages have moved", "it fails"])
def test_an_early_request_that_is_of_no_use_misses_nothing(direct, trouble):
    pulls = lay_a_board_of_two_requests(direct)
    early, failures = direct.cache.second_query, [Failure(GitHubError("outage", "HTTP 504"))]
    if trouble == "it fails":
        direct.tamper = lambda query, reply: (
            (query == early and failures and failures.pop()) or reply
        )
    else:
        direct.github.ready(7, [f"label-{i}" for i in range(30)])
        pulls[0].state = "CLOSED"
    board, requests = direct.read(warm=True), len(direct.queries)
    assert (board, requests) == (direct.read(), 3)


def test_a_damaged_cache_is_no_cache(tmp_path):
    path, known = tmp_path / "cache", Cache(1, VIEWER, contested=[7])
    save_cache(path, known)
    assert load_cache(path) == known
    path.write_bytes(path.read_bytes().replace(b"[7]", b"[8]"))
    assert load_cache(path) == Cache()


def test_the_released_cache_is_no_cache(tmp_path):
    body = b'{"repository":"acme/app","viewer":"operator","threads":{},"contested":[7]}'
    header = b'{"format_version": 1, "crc32": %d}' % zlib.crc32(body)
    (tmp_path / "cache").write_bytes(header + b"\n" + body)
    assert load_cache(tmp_path / "cache") == Cache()


@pytest.mark.parametrize(("closed", "requests"), [((), 3), ((100, 399), 4)])
def test_many_issues_of_ours_are_read_once(closed, requests):
    direct, ours = Direct(), range(100, 400)
    for number in ours:
        direct.github.ready(number, state="CLOSED" if number in closed else "OPEN")
    board = direct.read(*ours)
    states = {issue.number: issue.state for issue in board.issues if issue.number in ours}
    assert states == {number: "closed" if number in closed else "open" for number in ours}
    assert len(direct.queries) == requests
