"""Months on GitHub: renames, a lost keyring, heavy queries, and what `doctor` sees of them."""

import json
import re

import pytest

from fleetrules_shim.adapters.state.store import IDENTITY_FILE, Identity, load_identity
from tests.support.github import BOARD, REPO

NEW = "acme/armada"


def writes(fleet):
    return [request for request in fleet.server.requests if request.writes]


@pytest.mark.parametrize("names", [(REPO, NEW), (NEW, REPO)])
def test_a_renamed_repository_works_under_either_name(fleet, github, manager, names):
    manager.tick()
    github.rename(NEW)
    for number, name in enumerate(names, 7):
        github.ready(number)
        assert manager.tick(EDDA_REPO=name).code == 0
        assert len(github.live_claims(number)) == 1
    for name in names:
        fleet.server.requests.clear()
        manager.cli("plan", EDDA_REPO=name)
        assert len(fleet.server.requests) == 1


def test_state_from_before_ids_were_kept_follows_a_rename_and_nothing_else(fleet, github, manager):
    manager.tick()
    (manager.state / IDENTITY_FILE).unlink()
    github.rename(NEW)
    github.others["acme/other"] = 2
    assert "serves acme/app, not" in manager.tick(EDDA_REPO="acme/other").err
    assert manager.tick(EDDA_REPO=NEW).code == 0


def test_a_new_repository_under_the_old_name_is_refused(fleet, github, manager):
    manager.tick()
    github.name, github.others = NEW, {REPO: 2}
    github.ready(7)
    fleet.server.requests.clear()
    ran = manager.tick()
    assert (ran.code, "no longer the repository" in ran.err, writes(fleet)) == (1, True, [])
    assert (manager.tick(EDDA_REPO=NEW).code, len(github.live_claims(7))) == (0, 1)


def test_a_new_name_that_cannot_be_checked_waits_for_github(fleet, github, manager):
    manager.tick()
    github.rename(NEW)
    fleet.server.requests.clear()
    fleet.server.intercept = lambda request, answer: (401, {"message": "Bad credentials"})
    ran = manager.tick(EDDA_REPO=NEW)
    assert (ran.code, "did not say" in ran.err, writes(fleet)) == (1, True, [])
    fleet.server.intercept = fleet.server.plainly
    assert manager.tick(EDDA_REPO=NEW).code == 0


def test_the_stored_identity_keeps_opening(tmp_path):
    frozen = '{"format_version": 1, "id": 5, "name": "Acme/New", "aliases": ["acme/old"]}'
    (tmp_path / "repository.json").write_text(frozen)
    assert load_identity(tmp_path) == Identity(5, "Acme/New", ("acme/old",))


def test_a_request_without_a_token_is_a_login_failure_and_no_wait(fleet, manager):
    message = "API rate limit exceeded for 192.0.2.7. (Authenticated requests get a higher limit.)"
    fleet.server.intercept = lambda request, answer: (
        403,
        {"message": message},
        {"retry-after": 3600},
    )
    assert "relogin gh on 4090" in manager.tick().err
    assert "keyring" in manager.cli("doctor", "--json").out
    fleet.server.intercept = fleet.server.plainly
    assert manager.tick().code == 0


def page_of(request):
    return int(re.search(r"issues\(first:(\d+)", request.text)[1])


@pytest.mark.parametrize(("bearable", "code", "next_page"), [(25, 0, 25), (0, 1, 5)])
def test_a_page_that_timed_out_is_not_tried_on_the_next_wake(
    fleet, manager, bearable, code, next_page
):
    fleet.server.intercept = lambda request, answer: (
        answer() if request.writes or page_of(request) <= bearable else (504, "")
    )
    assert manager.tick().code == code
    fleet.server.intercept = fleet.server.plainly
    pages = []
    for _ in range(2):
        fleet.server.requests.clear()
        assert manager.tick().code == 0
        pages.append(page_of(fleet.server.requests[0]))
    assert pages == [next_page, next_page if bearable else 10]  # an outage says nothing of size


def test_a_comment_that_we_hold_only_in_part_is_never_overwritten(fleet, github, manager):
    manager.rules.write_text(
        manager.rules.read_text().replace("day.", "day.\n- `manager.trusted-authors = helper`")
    )
    github.ready(7)
    body = "taking: 4090/manager at 2026-09-05T00:00:00Z\n" + "notes\n" * 900
    comment = github.comment(7, body, "helper")
    ran = manager.cli("release", 7)
    assert ("by hand" in ran.out + ran.err, comment.body) == (True, body)


def doctor(manager):
    findings = json.loads(manager.cli("doctor", "--json").out)["findings"]
    return [finding for finding in findings if finding["level"] != "ok"]


def fill(github):
    for _ in range(2500):
        github.comment(BOARD, "a note")


@pytest.mark.parametrize(
    ("fault", "level", "words", "remedy"),
    [
        (lambda g: g.settings.update(viewerPermission="READ"), "fail", "no write", "ask for"),
        (lambda g: g.settings.update(viewerPermission=None), "fail", "no write", "ask for"),
        (lambda g: g.settings.update(viewerPermission="TRIAGE"), "warn", "not push", "ask for"),
        (lambda g: g.settings.update(isArchived=True), "fail", "archived", "unarchive"),
        (lambda g: g.settings.update(hasIssuesEnabled=False), "fail", "disabled", "enable-issues"),
        (
            lambda g: (g.settings.update(hasIssuesEnabled=False), g.items.clear()),
            "fail",
            "issues are disabled",
            "",
        ),
        (lambda g: g.issue(BOARD, locked=True), "warn", "locked", "unlock 1"),
        (lambda g: g.issue(BOARD, state="CLOSED"), "warn", "closed", "reopen 1"),
        (fill, "fail", "full", "--board"),
        (lambda g: g.rename(NEW), "warn", f"is now {NEW}", f"--repo {NEW}"),
        (lambda g: setattr(g, "lacks", ["subIssues"]), "warn", "hold its parent", "upgraded"),
        (lambda g: setattr(g, "lacks", ["timelineItems"]), "warn", "stays held", "upgraded"),
    ],
)
def test_doctor_names_a_standing_fault(fleet, github, manager, fault, level, words, remedy):
    fault(github)
    before = manager.files()
    [finding] = [finding for finding in doctor(manager) if words in finding["message"]]
    assert (finding["level"], remedy in finding["remedy"]) == (level, True)
    assert (writes(fleet), manager.files()) == ([], before)


def test_doctor_names_a_token_without_the_scope(fleet, manager):
    fleet.server.intercept = lambda request, answer: (*answer(), {"X-OAuth-Scopes": "gist, user"})
    assert "gh auth refresh --scopes repo" in [finding["remedy"] for finding in doctor(manager)]


def test_no_text_of_a_strangers_fails_a_read_through_gh(fleet, github, manager):
    github.ready(7)
    texts = ["\x1b[2J\x00\x9b", r"\u001b \\u0000 \\", "\ud83d", "\r\n\r\nHTTP/1.1 403 rate limit"]
    for index, text in enumerate(texts):
        github.comment(BOARD, f"taking: {text}", "guest")
        github.pull(90 + index, "x", title=f"gh999999999 {text}", author="guest", fork=True)
    assert (manager.tick().code, len(github.live_claims(7))) == (0, 1)
