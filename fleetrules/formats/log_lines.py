"""The wake's log lines, and the rules that they cite.

People grep the log, so the lines that the shell script also wrote keep their exact wording.
"""

from decimal import Decimal

from fleetrules.formats.protocol import PATCH_FAILED
from fleetrules.formats.text import dollars, one_line, quote
from fleetrules.model.actions import (
    Action,
    AppendRule,
    Claim,
    Confirm,
    Dispatch,
    EndLane,
    Label,
    Post,
    PostStatus,
    Release,
)
from fleetrules.model.attempt import Attempt, lane_name
from fleetrules.model.board import Cause, GitHubError, PullRequest
from fleetrules.model.trouble import Failed, Unknown

CLASSIC_MODE = "classic mode: `gh api` printed nothing, so this gh is taken for a test stub"
_GITHUB_CAUSES: dict[Cause, str] = {
    "login": "the login was refused",
    "unexplained": "no known cause",
    "rate_limit": "rate limit",
    "outage": "outage",
    "timeout": "timeout",
    "not_found": "wrong repository or issue",
    "refused": "refused",
    "too_large": "too large",
    "no_gh": "gh cannot be run",
}
# What each rule that our output cites covers here; `docs/words.md` lists them. The numbers are
# those of edda's fleet rules. The manager follows these rules whatever `rules.md` says.
RULE_MEANINGS = {
    "R1": "Who may start what: a ready, free issue is claimed first and then waits its turn for a"
    " lane. The first claim wins.",
    "R2": "Of several pull requests for one issue, the one with more changed files is kept. None"
    " is closed.",
    "R3": "A lane is watched until it ends. One that ends without a pull request has died, and its"
    " work is kept.",
    "R7": "Nothing irreversible: where something is unknown or in the way, nothing is started,"
    " deleted or overspent.",
    "R8": "Where no rule covers a case, the manager adds one to its own section, once, and follows"
    " it.",
    "R9": "A manager is known by `machine/role`.",
    "R10": "The truth goes on the issue: the manager says there what failed or why it gave up, and"
    " asks nobody.",
    "R11": "Nothing starts through a dead login, a provider that is down or a failing machine,"
    " until that has passed.",
    "R13": "A claim stands until it is struck through. After a release, the next attempt waits"
    " longer each time.",
    "R14": "A machine spends at most its daily budget in one UTC day. A lane counts at its whole"
    " budget until it is measured.",
    "R15": "Each turn is judged once. A cost of exactly zero is a failure, and an unmeasured one"
    " is never zero.",
    "R17": "Only a receipt says that a lane has ended; silence does not.",
    "R21": "No work is started twice or too early: not while a pull request delivers the issue, or"
    " another issue must come first.",
    "R25": "Machines share the rules on `origin/main`, once `rules-ref` names it.",
}


def failed(failure: Failed) -> str:
    return f"FAILED {failure.reason}" + (f" — {one_line(failure.detail)}" if failure.detail else "")


def unknown(problem: Unknown) -> Failed:
    # A long path is cut at its start, to keep the file's name.
    place = problem.place if len(problem.place) <= 200 else "…" + problem.place[-199:]
    return Failed(f"cannot use {quote(place.replace(' — ', ' - '), 200)}", problem.reason)


def github_error(error: GitHubError) -> str:
    return f"{_GITHUB_CAUSES[error.cause]}: {error.detail}"


def read_failed(error: GitHubError) -> Failed:
    return Failed(f"GitHub read failed ({_GITHUB_CAUSES[error.cause]})", error.detail)


def relogin(machine: str) -> str:
    return (
        f"needs-operator: relogin gh on {machine}"
        " (R11 — gh read failed; dispatch stopped this wake)"
    )


def skip_claimed(issue: int) -> str:
    return f"skip #{issue}: live taking: claim exists (R1)"


def skip_delivered(issue: int, pull: PullRequest) -> str:
    kind = "an open" if pull.state == "open" else "a merged"
    return f"skip #{issue}: {kind} delivery PR already references it (R21)"


def budget_closed(amount: Decimal, cap: Decimal) -> str:
    return (
        f"BLOCKED-BY-RULE daily budget {dollars(amount)} >= ${cap:f} (R7/R14)"
        " — dispatch skipped this wake"
    )


def dispatched(attempt: Attempt) -> str:
    return f"dispatched #{attempt.issue} as {attempt.lane} (cwd {attempt.worktree})"


def dry_run_line(action: Action) -> str | None:
    """The dry run's line for an action; None for bookkeeping."""
    match action:
        case Dispatch(issue=issue, command=command, attempt=attempt):
            run = " ".join(command if action.custom else command[:4])
            run += "" if action.custom else f" --budget-usd {attempt.budget:f}"
            return f"would claim #{issue} and dispatch lane {attempt.lane} ({run})"
        case Post(topic="patch"):
            return f"would append one R8 rule line for: {action.subject}"
        case Post(topic="collision"):
            return f"would comment on #{action.issue}: R2 collision: {action.subject}"
        case Post():
            return f"would comment on #{action.issue}: {action.subject}"
        case Release():
            return f"would release our claim on #{action.issue}"
        case EndLane():
            return f"would write the receipt of {action.attempt.lane}: {action.why}"
    return None


def done(action: Action) -> str | None:
    """The log line for an action that succeeded, if any. A dispatch is logged by `dispatched`."""
    match action:
        case Post(topic="reap", issue=issue):
            head = action.subject.split()[-1]
            return f"reaped lane {lane_name(issue)} (issue #{issue}) at {head}"
        case Post(topic="collision"):
            return f"R2 collision on #{action.issue} resolved: {action.subject}"
        case Post(topic="patch"):
            return f"R8 patch posted for: {action.subject}"
        case Post(topic="alarm" | "resolve" | "give_up"):
            # Drop the subject's prefix, so that a grep for an alarm finds one line per incident.
            text = action.subject.partition(": ")[2]
            return f"posted on #{action.issue} ({action.topic}): {text}"
        case AppendRule():
            return f"R8 rule appended to {action.path}: {action.case}"
        case Release():
            return f"released our claim on #{action.issue} (R13)"
        case EndLane():
            return f"wrote the receipt of {action.attempt.lane}: {action.why}"
    return None


def action_failed(action: Action, why: str) -> Failed | str:
    """The FAILED line for an action that failed, or a warning's text if the wake still passes."""
    match action:
        case PostStatus():
            return f"warning: status post to #{action.issue} failed — {one_line(why)}"
        case Post(topic="alarm" | "resolve" | "failure"):
            return f"warning: {action.topic} post to #{action.issue} failed — {one_line(why)}"
        case Post(topic="patch"):
            return Failed(f"{PATCH_FAILED}{action.subject.replace(' — ', ' - ')}", why)
        case Post():
            return Failed(f"{action.topic} comment for #{action.issue} failed", why)
        case Claim():
            return Failed(f"claim comment for #{action.issue} failed", why)
        case Confirm():
            return Failed(f"could not confirm the claim on #{action.issue}", why)
        case Dispatch() | Label() | Release() | EndLane() | AppendRule():
            return Failed(f"{action.type} for #{action.issue} failed", why)
    return Failed("could not write the state", why)
