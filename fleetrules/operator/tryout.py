"""Scratch lanes: `fleetrules sandbox`, `doctor --tests`, and `doctor --try` with its one real turn.

That turn is stored as an attempt that is already over, under the board issue's number. So the day
is charged its budget from before it starts, and no wake takes it for work.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from returns.result import Failure, Result, Success

from fleetrules.agents.causes import CONSEQUENCES, diagnose
from fleetrules.agents.invocation import invocation
from fleetrules.agents.presets import PRESETS
from fleetrules.duties import settle
from fleetrules.duties.draft import Draft
from fleetrules.facts import capacity, fate, halts, pool
from fleetrules.formats import log_lines
from fleetrules.formats.text import dollars
from fleetrules.model.actions import Action, Dispatch
from fleetrules.model.attempt import Attempt, Progress, Turn
from fleetrules.model.board import EPOCH
from fleetrules.model.lanes import Run
from fleetrules.operator.doctor import Finding
from fleetrules.rules.settings import Settings
from fleetrules.snapshot import Snapshot, state_of
from fleetrules.state import State

# The agent notes each step in this file with `git config`, since Claude may run only git and gh.
NOTES_FILE = "fleetrules-try.txt"
_MAX_BUDGET = Decimal("0.5")
_MAX_TIMEOUT = 300  # a refused login can take three minutes of retries
_IN_A_CLUSTER = "lanes run in a cluster, and only a lane on this machine can be tried"
_SET_TESTS = 'fleetrules init --agent NAME --test "COMMAND"'
_STEPS = {
    "command": "run a command",
    "commit": "commit",
    "push": "push (as a dry run)",
    "gh": "use gh",
}
_BRIEF = """\
# A check of this machine

There is no issue to work on. Run each of these four lines in your shell, in this order and exactly
as written. Where a line has two commands, run the second only if the first succeeded.

    {note}command ok
    git commit --allow-empty -m "chore: check this machine"
    git push --dry-run origin HEAD:refs/heads/{branch} && {note}push ok
    gh issue view {issue} --json number && {note}gh ok

Do nothing else, and mend nothing. Then say in one sentence what failed, if anything did.
"""


def start(seen: Snapshot) -> Result[Dispatch, str]:
    """The scratch lane to run, or why no money may be spent on one."""
    state = state_of(seen)
    settings, lanes, now = state.settings, state.lanes, state.now
    budget = min(settings.lane_budget, _MAX_BUDGET)
    if why := _why_not(state, budget):
        return Failure(why)
    name, (agent, model) = f"try-{now:%Y%m%dT%H%M%SZ}", halts.wanted_agent(settings)
    attempt = Attempt(
        settings.board_issue,
        now,
        "ended",
        identity=settings.identity,
        token=name,
        budget=budget,
        timeout=min(settings.lane_timeout, _MAX_TIMEOUT),
        worktree=f"{lanes.lane_root}/{name}",
        started_at=now,
        judged_at=now,
        ending="withdrawn",
        ended_at=now,
        settled=True,
        agent=agent,
        model=model,
        tryout=True,
    )
    brief_path, note = f"{lanes.state_folder}/brief-try.md", f"git config --file {NOTES_FILE} try."
    # Issue 0, so that a command which works on `{issue}` finds nothing to work on.
    command, in_worktree, oversight = invocation(
        settings,
        replace(attempt, issue=0),
        brief=brief_path,
        checkout=lanes.checkout,
        is_first=False,
    )
    lane = Dispatch(
        id="try",
        rule="R14",
        issue=attempt.issue,
        attempt=attempt,
        command=command,
        custom=in_worktree,
        brief=_BRIEF.format(note=note, branch=attempt.branch, issue=attempt.issue),
        brief_path=brief_path,
        oversight=replace(oversight, repository=state.board.repository or settings.repo),
    )
    return Success(lane)


def scratch_lane(settings: Settings, words: Sequence[str], checkout: str, folder: str) -> Dispatch:
    """A lane that runs `words` in place of an agent; with none, only set-up and the tests.

    It gets the variables and settings of the agent that `words` name, or else of the usual one.
    """
    agent = words[0] if words and words[0] in PRESETS else halts.wanted_agent(settings).agent
    attempt = Attempt(0, EPOCH, agent=agent, worktree=folder, timeout=settings.lane_timeout)
    oversight = invocation(settings, attempt, brief="", checkout=checkout, is_first=False).oversight
    return Dispatch(
        id="scratch",
        rule="R1",
        issue=0,
        attempt=replace(attempt, base=settings.base_branch),
        command=tuple(words),
        custom=True,
        brief="",
        brief_path="",
        oversight=replace(oversight, repository=settings.repo),
    )


def judge_tests(lane: Dispatch, turn: Turn, last_lines: str, log: str) -> Finding:
    if not turn.ran:
        what = "set-up failed" if turn.cause == "setup" else "no scratch lane could start"
        return Finding("fail", "tests", f"{what}: {turn.error}", f"read {log}")
    if not lane.oversight.tests:
        return Finding("warn", "tests", "set-up passes, but test-command is not set", _SET_TESTS)
    if turn.tests and turn.tests.passed:
        return Finding("ok", "tests", "test-command passes in a scratch lane")
    remedy = f"read {log} for more. A lane has only pushed files; setup-command installs the rest"
    return Finding("fail", "tests", f"test-command fails in a scratch lane: {last_lines}", remedy)


def why_no_tests(settings: Settings) -> Finding | None:
    if settings.job_template:
        return Finding("fail", "tests", f"nothing was tried: {_IN_A_CLUSTER}")
    if not (settings.test_command or settings.setup_command):
        return Finding("fail", "tests", "nothing was tried: test-command is not set", _SET_TESTS)
    return None


def _why_not(state: State, budget: Decimal) -> str:
    if state.board.error:
        return log_lines.github_error(state.board.error)
    if state.settings.job_template:
        return _IN_A_CLUSTER
    agent = halts.wanted_agent(state.settings).agent
    if unknown := state.unknown_for(None) or halts.why_unusable(state, agent):
        return str(unknown)
    charged, cap = capacity.tally(state).charged, state.settings.daily_budget
    if not capacity.fits(state, charged, budget):
        more = f"{dollars(budget)} more would pass the cap of {dollars(cap)}"
        return f"{dollars(charged)} is charged today, and {more}"
    return pool.why_no_money(state, budget)


def store(seen: Snapshot, attempt: Attempt) -> tuple[Action, ...]:
    """The actions that store the scratch lane's attempt, and book its cost if it has one."""
    draft = Draft(seen.rules, seen.board, seen.lanes, seen.budget)
    draft.record(attempt, "tried", "R14")
    settle.book_costs(draft)
    return draft.actions


def judge(
    lane: Dispatch, turn: Turn, progress: Progress, done: Container[str], log: str
) -> Iterator[Finding]:
    """A finding for each step. `done` are the steps that left their trace in the worktree."""
    agent, remedy = lane.attempt.agent, f"read {log}"
    cause = diagnose(turn, zero_cost_fails=False, delivered=False)
    said = turn.error or progress.activity or "it said nothing"
    was_turned_away = cause is not None and not CONSEQUENCES[cause].uses_attempt
    never_answered = lane.oversight.reader in PRESETS and not progress.answered
    if not turn.ran:
        yield Finding("fail", "try", f"{agent} could not start: {said}", remedy)
    elif (was_turned_away or never_answered) and not any(step in done for step in _STEPS):
        could_not = "log in" if cause == "login" else "log in, or reach its model"
        yield Finding("fail", "try", f"login: {agent} could not {could_not}: {said}", remedy)
    else:
        yield Finding("ok", "try", f"login: {agent} can log in")
        if turn.denied:
            said, remedy = f"it was refused {', '.join(turn.denied)}", fate.how_to_allow(agent)
        yield from _step_findings(agent, done, said, remedy)
    charged = capacity.charge(Run.of(replace(lane.attempt, turn=turn)))
    yield Finding("ok", "try", f"today is charged {dollars(charged)} for this turn")


def _step_findings(agent: str, done: Container[str], said: str, remedy: str) -> Iterator[Finding]:
    for step, words in _STEPS.items():
        if step in done or (step == "command" and "commit" in done):
            yield Finding("ok", "try", f"{step}: {agent} can {words}")
            continue
        yield Finding("fail", "try", f"{step}: {agent} did not {words}: {said}", remedy)
        if step == "command":
            return  # the other steps are commands too
