"""The wake's log lines, and the rules that they cite.

People grep the log, so the lines that the shell script also wrote keep their exact wording.
"""

from decimal import Decimal

from fleetrules.formats.text import dollars, one_line, quote
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Cause, GitHubError, PullRequest
from fleetrules.model.trouble import Failed, FailureKind, Unknown

CLASSIC_MODE = "classic mode: `gh api` printed nothing, so this gh is taken for a test stub"
_GITHUB_CAUSES: dict[Cause, tuple[str, FailureKind]] = {
    "login": ("the login was refused", "login"),
    "unexplained": ("no known cause", "login"),
    "rate_limit": ("rate limit", "outage"),
    "outage": ("outage", "outage"),
    "timeout": ("timeout", "outage"),
    "not_found": ("wrong repository or issue", "fault"),
    "refused": ("refused", "fault"),
    "too_large": ("too large", "fault"),
    "no_gh": ("gh cannot be run", "fault"),
}

# What each rule that our output cites covers here; `docs/words.md` lists them. The numbers are
# those of edda's fleet rules. The manager follows these rules whatever `rules.md` says.
RULE_MEANINGS = {
    "R1": "Who may start what: a ready, free issue is claimed first and then waits its turn for a"
    " lane. The first claim wins.",
    "R2": "Of several pull requests for one issue, the one with more changed files is kept. None"
    " is closed.",
    "R3": "A lane is watched until it ends. If it leaves no pull request, its work and its claim"
    " are kept for you.",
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
    "R17": "A lane has ended only once it has noted its end; silence is not enough.",
    "R21": "No work is started twice or too early: not while a pull request delivers the issue, or"
    " another issue must come first.",
    "R25": "Machines share the rules on `origin/main`, once `rules-ref` names it.",
}


def failed(failure: Failed) -> str:
    return f"FAILED {failure.reason}" + (f" — {one_line(failure.detail)}" if failure.detail else "")


def unknown(problem: Unknown) -> Failed:
    # A long path is cut at its start, to keep the file's name.
    place = problem.place if len(problem.place) <= 200 else "…" + problem.place[-199:]
    cause = problem.reason if problem.issue is None else ""  # else it may quote what a lane left
    reason = f"cannot use {quote(place.replace(' — ', ' - '), 200)}"
    return Failed(reason, problem.reason, cause, problem.kind, one_line(problem.key, 1000))


def github_error(error: GitHubError) -> str:
    return f"{_GITHUB_CAUSES[error.cause][0]}: {error.detail}"


def kind_of(error: GitHubError) -> FailureKind:
    return _GITHUB_CAUSES[error.cause][1]


def read_failed(error: GitHubError) -> Failed:
    words, kind = _GITHUB_CAUSES[error.cause]
    return Failed(f"GitHub read failed ({words})", error.detail, kind=kind)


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


def state_unwritten(why: str) -> Failed:
    return Failed("could not write the state", why, kind="fault")


def file_unusable(why: str) -> Failed:
    return Failed("could not use a file", why, kind="fault")


def notify_failed(why: str) -> str:
    return f"warning: notify-command failed — {why}"
