"""What `doctor` makes of what it has seen: what would fail a wake, and what was left behind."""

import re
from collections.abc import Collection, Iterator, Mapping, Set
from typing import Literal, NamedTuple

from fleetrules import holds
from fleetrules.agents.invocation import setup_program
from fleetrules.agents.reader import Preset
from fleetrules.board.github_json import Node
from fleetrules.facts import blocks, capacity, halts
from fleetrules.formats import log_lines
from fleetrules.formats.text import counted, format_time
from fleetrules.model.board import READY_LABEL, REWORK_LABEL, Board, Cause
from fleetrules.model.lanes import Budget, Halt, Lanes
from fleetrules.model.markers import Need
from fleetrules.model.rules import Rules
from fleetrules.model.trouble import Unknown
from fleetrules.operator.first_day import MAY_WRITE, Repository
from fleetrules.rules.settings import Settings
from fleetrules.state import State

_READ_REMEDIES: dict[Cause, str] = {
    "login": "gh auth login",
    "unexplained": "gh auth status",
    "not_found": "fleetrules install . --repo OWNER/NAME --board NUMBER",
    "no_gh": "install gh 2.23 or later, and put it on the scheduler's PATH",
}
LABELS = {READY_LABEL: "nothing starts", REWORK_LABEL: "you cannot ask for one more turn"}
LEVELS = ("guard", "sandbox")  # the stronger last
_WHAT_LANES_MAY = {
    "none": "lanes are not confined: they can push anywhere, merge, and change any file of yours",
    "guard": "the guard keeps a lane's git and gh to the rules, but not its other programs",
    "sandbox": "lanes run in a sandbox, under the guard",
}


class Finding(NamedTuple):
    """One line of `doctor`'s output. Only the level `fail` means that a wake would fail."""

    level: Literal["ok", "warn", "fail"]
    topic: str
    message: str
    remedy: str | None = None


def examine(rules: Rules, board: Board, lanes: Lanes, budget: Budget) -> Iterator[Finding]:
    state = State(rules, board, lanes, budget)
    yield from _check_inputs(state)
    if board.error:
        remedy = _READ_REMEDIES.get(board.error.cause, "try again later")
        yield Finding("fail", "github", log_lines.github_error(board.error), remedy)
    else:
        yield from _check_board(state)
        yield from _check_halts_and_alarms(state)
        yield from _check_leftovers(state)


def _check_inputs(state: State) -> Iterator[Finding]:
    policy = state.policy
    for unknown in state.unknowns:
        topic = "rules" if unknown in policy.unknowns else "machine"
        yield Finding("fail", topic, str(unknown), f"mend {unknown.place}")
    if not policy.unknowns:
        yield Finding("ok", "rules", f"{state.rules.path} is readable")
    for warning in policy.warnings:
        yield Finding("warn", "rules", str(warning), f"mend {warning.place}")
    for loser in policy.overridden:
        winner = policy.sources[loser.name]
        if winner.tier in ("variable", "config") and loser.tier in ("operator", "manager"):
            message = f"{policy.cite(loser.name)} overrides {loser.value} at {loser.place}"
            verb = "unset" if winner.tier == "variable" else f"remove {loser.name} from"
            yield Finding("warn", "rules", message, f"{verb} {winner.place}")
    program = state.lanes.missing_program
    if program and program != setup_program(state.settings):  # that one has its own check
        level: Literal["warn", "fail"] = "fail" if state.settings.max_lanes else "warn"
        remedy = "install it, or set dispatch-command"
        yield Finding(level, "programs", f"{program} is not on PATH", remedy)


def _check_board(state: State) -> Iterator[Finding]:
    settings, board = state.settings, state.board
    yield Finding("ok", "github", f"logged in as {board.viewer}; we are {settings.identity}")
    count = state.survey.board_issue.comment_count
    yield Finding(
        "ok", "board", f"{settings.repo}#{settings.board_issue} has {counted(count, 'comment')}"
    )
    if board.github_time and state.clock_is_sound:
        skew = abs(board.clock_skew).total_seconds()
        yield Finding("ok", "clock", f"within {skew:.0f} s of GitHub's")


def _check_halts_and_alarms(state: State) -> Iterator[Finding]:
    """Halts, alarms and notices, each named once."""
    named_by_halts = set()
    for halt in halts.current_halts(state):
        named_by_halts.add(halt.alarm)
        yield _halt_finding(halt)
    for alarm in state.open_alarms:
        if alarm not in named_by_halts:
            yield Finding("warn", "alarms", f"open: {alarm}", holds.resolve_command(alarm))
    # The board has been read, so a notice about gh's login or a closed alarm is out of date.
    blocked = blocks.blocked_issues(state)
    for notice in state.marked(Need):
        if notice.issue in blocked:
            message = f"{notice.text}: {blocked[notice.issue]}"
            yield Finding("warn", "notices", message, notice.remedy)


def _halt_finding(halt: Halt) -> Finding:
    message = f"nothing starts through {halt.subject}" if halt.agent else "nothing starts here"
    if halt.on_trial:
        message += ", but for one lane that is trying"
    elif halt.trial_at:
        message += f" before a trial at {format_time(halt.trial_at)}"
    remedy = holds.resolve_command(halt.alarm) if halt.alarm else holds.PAUSE_REMEDY
    message = ": ".join(filter(None, (message, halt.alarm, halt.reason)))
    return Finding("warn", "halts", message, remedy)


def check_login(
    preset: Preset, in_shell: Set[str], scheduled: Set[str], login_file: str, keys_file: str
) -> Iterator[Finding]:
    """How a preset logs in, from the names of this shell's and a scheduled wake's variables."""
    name, anywhere = preset.name, in_shell | scheduled
    logins = [key for key in preset.keys if key in scheduled]
    logins += [f"login in {login_file}"] if login_file else []
    if logins:
        yield Finding("ok", "keys", f"a scheduled wake will see {name}'s {logins[0]}")
    elif anywhere.isdisjoint(preset.keys):
        message = f"found no key or login file for {name}; a keychain may hold its login"
        if unused := [key for key in preset.unused_keys if key in anywhere]:
            message = f"{name} does not log in with {unused[0]} alone; found no other key or login"
        remedy = f"log in to {name}, or add {preset.keys[0]} to {keys_file}"
        yield Finding("warn", "keys", message, remedy)
    if (key := preset.outranking_key) in anywhere:
        message = f"{key} outranks a subscription to {name}, so lanes are paid for by the token"
        # A subscription's login may be in a keychain, so this is said even if we found none.
        if login_file or len(anywhere & set(preset.keys)) > 1:
            yield Finding("warn", "keys", message, f"to use the subscription, remove {key}")
        else:
            yield Finding("ok", "keys", message)


def _check_leftovers(state: State) -> Iterator[Finding]:
    for number, issue in sorted(state.survey.issues.items()):
        if issue.state != "open" or state.survey.any_pull_request(number):
            continue
        if state.unrecorded_claims(number):
            message = f"#{number} has a claim of ours and no lane"
            yield Finding("warn", "leftovers", message, holds.release_command(number))
        for attempt in state.attempts_on(number):
            if attempt.ending == "delivered" and state.live_claims_of(attempt):
                message = f"{attempt.lane} delivered, but #{number} has no pull request now"
                yield Finding("warn", "leftovers", message, holds.release_command(number))
            elif attempt.inherited and capacity.awaits_receipt(state, attempt):
                message = (
                    f"{attempt.lane} was started by the shell script, and may still be running"
                )
                yield Finding("warn", "leftovers", message, f"fleetrules stop {number}")
        if number in state.lanes.foreign_folders:
            held = holds.first_issue_hold(state, holds.candidate_for(state, issue, None))
            if held and held.why.trouble:
                yield Finding("fail", "leftovers", held.why.evidence, held.why.remedy)


def check_gh_version(printed: str) -> Iterator[Finding]:
    """Our own requests work with an old gh, but github.com refuses some of its everyday verbs."""
    found = re.match(r"gh version (\d{1,4})\.(\d{1,4})\.(\d{1,4})", printed)
    if found and tuple(map(int, found.groups())) < (2, 82, 1):
        message = f"with {found[0]}, an agent's `gh issue view` and `gh pr edit` fail on github.com"
        yield Finding("warn", "programs", message, "install gh 2.82.1 or later, from GitHub")


# Confinement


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


# The repository on GitHub


def check_repository(about: Repository, missing_labels: Collection[str]) -> Iterator[Finding]:
    repo = about.name
    if about.archived:
        message = f"{repo} is archived, so nothing can be claimed"
        yield Finding("fail", "github", message, f"gh repo unarchive {repo}")
    if not about.has_issues:
        message = f"issues are disabled in {repo}"
        yield Finding("fail", "github", message, f"gh repo edit {repo} --enable-issues")
    for name, lost in LABELS.items():
        if name in missing_labels:
            message = f"there is no {name} label, so {lost}"
            yield Finding("warn", "labels", message, f"gh label create {name} --repo {repo}")
        else:
            yield Finding("ok", "labels", f"{name} exists")


def check_access(about: Repository, viewer: str, scopes: Collection[str]) -> Iterator[Finding]:
    repo, remedy = about.name, f"ask for write access to {about.name}"
    if about.permission is None and viewer.endswith("[bot]"):
        message = "GitHub does not say whether an app has write access"
        remedy = "see that the app may write issues, pull requests and contents"
        yield Finding("warn", "github", message, remedy)
    elif about.permission == "TRIAGE":
        message = f"this login has no write access to {repo}: it can claim, but not push"
        yield Finding("warn", "github", message, remedy)
    elif about.permission not in MAY_WRITE:
        message = f"this login may not label issues: it has no write access to {repo}"
        yield Finding("fail", "labels", message, remedy)
    if scopes and not {"repo", "public_repo"} & set(scopes):
        message = "this token lacks the repo scope, so it has no write access"
        yield Finding("fail", "github", message, "gh auth refresh --scopes repo")


def check_board_issue(about: Repository, issue: Node) -> Iterator[Finding]:
    which, most = f"{issue['number']} --repo {about.name}", holds.MAX_ISSUE_COMMENTS
    if issue["locked"] and about.permission in MAY_WRITE:
        message = "the board issue is locked: only those with write access can report there"
        yield Finding("warn", "board", message, f"gh issue unlock {which}")
    elif issue["locked"]:
        message = "the board issue is locked, and this login may not comment on it"
        yield Finding("fail", "board", message, f"gh issue unlock {which}")
    if issue["state"] != "OPEN":
        message = "the board issue is closed, where alarms are easily missed"
        yield Finding("warn", "board", message, f"gh issue reopen {which}")
    if issue["comments"]["totalCount"] >= most:
        message = f"the board issue is full: GitHub takes no comment after {most:,}"
        remedy = "open a new one, and on each machine run fleetrules install . --board NUMBER"
        yield Finding("fail", "board", message, remedy)
