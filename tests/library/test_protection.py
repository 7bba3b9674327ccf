"""The default branch is called protected only if a lane can neither push to it nor merge."""

import pytest

from fleetrules.agents.reader import Json
from fleetrules.operator.protection import check_protection


def ruleset(approvals, bypass):
    rule = {"type": "pull_request", "parameters": {"required_approving_review_count": approvals}}
    about = {"current_user_can_bypass": bypass}
    return {"/rules/branches/main": [rule | {"ruleset_id": 4}], "/rulesets/4": about}


def branch_rule(approvals, binds_admins=False, is_admin=True):
    reviews = None if approvals is None else {"required_approving_review_count": approvals}
    rule = {"enforce_admins": {"enabled": binds_admins}, "required_pull_request_reviews": reviews}
    return {"/branches/main/protection": rule, "": {"permissions": {"admin": is_admin}}}


FREE_PLAN = {
    "/branches/main": {"protected": False},
    "/rules/branches/main": {"message": "HTTP 403 Upgrade to GitHub Pro or make this public"},
}


@pytest.mark.parametrize(
    ("replies", "level", "words"),
    [
        (ruleset(1, "never"), "ok", "by a ruleset"),
        (ruleset(0, "never"), "warn", "could merge"),
        (ruleset(1, "pull_requests_only"), "warn", "may bypass"),
        (ruleset(1, None), "warn", "did not say who"),
        ({"/rules/branches/main": [{"type": "deletion"}]}, "warn", "recipes"),
        (branch_rule(1, binds_admins=True), "ok", "by a branch rule"),
        (branch_rule(1, is_admin=False), "ok", "by a branch rule"),
        (branch_rule(1), "warn", "may bypass"),
        (branch_rule(None, binds_admins=True), "warn", "can push"),
        ({}, "warn", "only an administrator"),
        (FREE_PLAN, "warn", "free plan"),
        ({"/branches/main": {"message": "HTTP 502"}}, "warn", "HTTP 502"),
    ],
)
def test_what_the_doctor_says(replies, level, words):
    replies = {"/branches/main": {"protected": True}} | replies
    found = check_protection("main", "main", lambda path, _: Json(replies.get(path)))
    assert (found.level, words in f"{found.message} {found.remedy}") == (level, True)
