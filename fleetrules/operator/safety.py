"""What `doctor` says of the confinement of lanes, and of GitHub's protection of the branch."""

from collections.abc import Iterator, Mapping

from fleetrules.agents.environment import LANE_TOKEN
from fleetrules.agents.reader import Json
from fleetrules.model.trouble import Unknown
from fleetrules.operator.doctor import Finding
from fleetrules.rules.settings import Settings

LEVELS = ("guard", "sandbox")  # the stronger last
_WHAT_LANES_MAY = {
    "none": "lanes are not confined: they can push anywhere, merge, and change any file of yours",
    "guard": "the guard keeps a lane's git and gh to the rules, but not its other programs",
    "sandbox": "lanes run in a sandbox, under the guard",
}
_RULES_THAT_STOP_A_PUSH = {"pull_request", "update"}


def check_level(settings: Settings, problems: Mapping[str, Unknown | None]) -> Iterator[Finding]:
    """`problems` says for each level that lanes could have here why it does not work, or None."""
    level = settings.confinement
    if settings.job_template and level != "none":
        yield Finding("ok", "confinement", "each lane's pod is its sandbox, and has the guard")
    elif problem := problems.get(level):
        yield Finding("fail", "confinement", str(problem), "see docs/safety.md")
    else:
        working = [each for each in problems if problems[each] is None]
        strongest = working[-1] if working else level
        if strongest != level:
            remedy = f'set confinement = "{strongest}" in config.toml; see docs/safety.md'
            yield Finding("warn", "confinement", _WHAT_LANES_MAY[level], remedy)
        elif level == "none":
            yield Finding("warn", "confinement", _WHAT_LANES_MAY[level], str(problems["guard"]))
        else:
            yield Finding("ok", "confinement", _WHAT_LANES_MAY[level])


def check_protection(name: str, branch: object, rules: object, *, has_lane_token: bool) -> Finding:
    """Judge GitHub's replies for the default branch and for the rulesets that apply to it."""
    kinds, about = {rule["type"].text for rule in Json(rules)}, Json(branch)
    # `protected` is also true for a ruleset that only forbids deleting the branch.
    is_classic = about["protection"]["enabled"] or (about["protected"] and not kinds)
    if is_classic or kinds & _RULES_THAT_STOP_A_PUSH:
        message = f"{name} is protected by {'a branch rule' if is_classic else 'a ruleset'}"
        if not has_lane_token:
            message += f"; if your login may bypass that, give lanes a {LANE_TOKEN} that may not"
        return Finding("ok", "github", message)
    remedy = f"add a ruleset for {name} that requires a reviewed pull request; see docs/safety.md"
    return Finding(
        "warn", "github", f"{name} is not protected: a lane's token can push to it", remedy
    )
