"""Whether GitHub itself keeps a lane's token from changing the default branch."""

from collections.abc import Callable

from fleetrules.agents.environment import LANE_TOKEN
from fleetrules.agents.reader import Json
from fleetrules.operator.doctor import Finding

# Asks GitHub for a path below the repository, with the lane's token unless `as_manager`.
Ask = Callable[[str, bool], Json]

_REVIEWS = "required_approving_review_count"
_SECOND_ACCOUNT = f"give lanes another account's {LANE_TOKEN}; see docs/safety.md"
_MAY_MERGE = "a lane could merge its own pull request, since no approval is required"
_MAY_BYPASS = "a lane's account may bypass its rules"


def check_protection(name: str, quoted: str, ask: Ask) -> Finding:
    """`quoted` is the branch's name in an address. A refusal is a reply with only a `message`."""
    branch, rules = ask(f"/branches/{quoted}", False), ask(f"/rules/branches/{quoted}", False)
    if "protected" not in branch:
        message = f"GitHub did not say whether {name} is protected ({branch['message'].text})"
        return Finding("warn", "github", message, "see docs/safety.md")
    gaps = {"a ruleset": _gap_in_rulesets(rules, ask)}
    # `protected` is also true for a ruleset that only forbids deleting the branch.
    if branch["protection"]["enabled"] or (branch["protected"] and not list(rules)):
        gaps["a branch rule"] = _gap_in_branch_rule(
            ask(f"/branches/{quoted}/protection", True), ask
        )
    for kind in (kind for kind, gap in gaps.items() if gap == ""):
        return Finding("ok", "github", f"{name} is protected by {kind}")

    if gap := next(filter(None, gaps.values()), None):
        remedy = _SECOND_ACCOUNT if gap in (_MAY_MERGE, _MAY_BYPASS) else "see docs/safety.md"
        return Finding("warn", "github", f"{name} is only partly protected: {gap}", remedy)
    message = f"{name} is not protected: a lane's token can push to it"
    if "upgrade to github" in rules["message"].text.lower():
        remedy = "a private repository on the free plan cannot be; keep the guard on, or upgrade"
    else:
        remedy = f"protect {name} by one of the recipes in docs/safety.md"
    return Finding("warn", "github", message, remedy)


def _gap_in_rulesets(rules: Json, ask: Ask) -> str | None:
    """What a lane could still do: nothing if that is empty, and anything if it is None."""
    of_pulls = [rule for rule in rules if rule["type"].text == "pull_request"]
    binding = [rule for rule in of_pulls if rule["parameters"][_REVIEWS].count]
    binding += (rule for rule in rules if rule["type"].text == "update")
    if not binding:
        return _MAY_MERGE if of_pulls else None
    ids = dict.fromkeys(rule["ruleset_id"].count for rule in binding)
    answers = {ask(f"/rulesets/{id}", False)["current_user_can_bypass"].text for id in ids}
    if "never" in answers:
        return ""
    return _MAY_BYPASS if any(answers) else "GitHub did not say who may bypass its rules"


def _gap_in_branch_rule(rule: Json, ask: Ask) -> str | None:
    if "enforce_admins" not in rule:
        return "only an administrator can see whether its branch rule requires an approval"
    reviews, is_locked = rule["required_pull_request_reviews"], rule["lock_branch"]["enabled"]
    if not (is_locked or reviews[_REVIEWS].count):
        return _MAY_MERGE if reviews else None
    if any(who for _, who in reviews["bypass_pull_request_allowances"].items()):
        return "its branch rule lets some accounts bypass it"
    binds = (
        rule["enforce_admins"]["enabled"] or ask("", False)["permissions"]["admin"].value is False
    )
    return "" if binds else _MAY_BYPASS
