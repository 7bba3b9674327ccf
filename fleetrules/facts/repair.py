"""What keeps our own work from being merged, and whether the manager asks for a turn to mend it.

A cause is one row of `CAUSES`. Repairs are counted from our own records, and only a person begins
the count again, so neither a push nor a check that flickers can keep them going.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from fleetrules.facts import fate, rework
from fleetrules.formats.text import counted
from fleetrules.model.attempt import Attempt, Repair, RepairCause, Turn
from fleetrules.model.board import PullRequest
from fleetrules.model.markers import Need
from fleetrules.state import State, derived

_PUSH_SHOWS_WITHIN = timedelta(minutes=10)


class Work(NamedTuple):
    """Our attempts on one branch, oldest first, and its open pull request if it has one."""

    attempts: Sequence[Attempt]
    pull: PullRequest | None

    @property
    def last(self) -> Attempt:
        """The latest attempt, but for repairs that never had their chance."""
        had_it = (a for a in reversed(self.attempts) if not (a.repair and _had_no_chance(a)))
        return next(had_it, self.attempts[-1])


def _had_no_chance(attempt: Attempt) -> bool:
    return attempt.excused or (attempt.turn is not None and not attempt.turn.ran)


# The causes. A check answers None while GitHub has yet to decide.


def _unfinished(state: State, work: Work) -> bool:
    last, turn = work.last, work.last.turn
    if work.pull or (last.repair and "unfinished" in last.repair.causes):
        return not work.pull
    if turn is None:  # its lane died, so only its worktree can tell
        return bool(last.work and (last.work.unpushed or last.work.pushed))
    return turn.committed or (turn.changed and turn.cause is None)


def _tests(state: State, work: Work) -> bool:
    result = tests_result((attempt.turn for attempt in work.attempts), work.pull)
    return bool(state.settings.test_command) and result == "failed"


def tests_result(turns: Iterable[Turn | None], pull: PullRequest | None) -> str | None:
    """`passed` or `failed`, by the last run of `test-command`, unless somebody has pushed since."""
    head = pull.head if pull else ""
    for turn in reversed([turn for turn in turns if turn]):
        tests = turn.tests
        if tests and (head in tests.heads if head else tests.heads or not tests.passed):
            return tests.word
        if turn.pushed and not head:
            break
    return None


def _conflicts(state: State, work: Work) -> bool | None:
    if work.pull is None:
        return False
    return None if shows_an_old_head(state, work) else work.pull.conflicts


def _checks(state: State, work: Work) -> bool | None:
    if not (work.pull and work.pull.checks in ("failing", "pending")):
        return False
    is_open = work.pull.checks == "pending" or shows_an_old_head(state, work)
    return None if is_open or _waits_for_its_base(state, work.pull) else True


def _review(state: State, work: Work) -> bool:
    if not (work.pull and work.pull.head) or shows_an_old_head(state, work):
        return False
    requests = filter(state.survey.trusts, work.pull.change_requests)
    return any(request.commit == work.pull.head for request in requests)


def shows_an_old_head(state: State, work: Work) -> bool:
    """Whether GitHub still tells of the commit that our last push has replaced."""
    last = work.attempts[-1]
    if not (work.pull and last.reworked_head and last.turn and last.turn.pushed):
        return False
    is_recent = state.now - last.turn.ended_at < _PUSH_SHOWS_WITHIN
    return is_recent and work.pull.head == last.reworked_head


def _waits_for_its_base(state: State, pull: PullRequest) -> bool:
    return all(_is_red(state, pull.base, each) for each in (pull.checks, pull.base_checks))


def _is_red(state: State, base: str, checks: str | None) -> bool:
    """Once a person has been told of a red base, pending checks do not lift that."""
    if checks != "pending":
        return checks == "failing"
    return any((need.topic, need.key) == ("base", base) for need in state.marked(Need))


class Defect(NamedTuple):
    """`words` are for people. `advice` is for the brief, which fills in its placeholders."""

    check: Callable[[State, Work], bool | None]
    words: str
    advice: str


CAUSES: dict[RepairCause, Defect] = {
    "unfinished": Defect(
        _unfinished,
        "its work has no pull request",
        "The work here has no pull request yet. Finish it, commit it, push it, and open one.",
    ),
    "tests": Defect(
        _tests,
        "its tests fail",
        "The tests failed after the last turn. Run `{tests}`, and mend what fails.",
    ),
    "conflicts": Defect(
        _conflicts,
        "it conflicts with its base",
        "The pull request has a conflict with its base. Run `git fetch origin`, then\n"
        "`git merge {base}`, and resolve it. Do not rebase: a forced push is refused.",
    ),
    "checks": Defect(
        _checks,
        "its checks fail",
        "Its checks fail. Find them with `gh pr checks {pull} --repo {repo}`, or if that is\n"
        "refused with `gh run list --repo {repo} --branch {branch}`. Read each log with\n"
        "`gh run view ID --repo {repo} --log-failed`, and mend the cause, not the check.",
    ),
    "review": Defect(_review, "a review asks for changes", "A review asks for changes. Make them."),
}


def in_words(causes: Iterable[RepairCause]) -> str:
    return ", and ".join(CAUSES[cause].words for cause in causes)


def work_on(state: State, number: int, history: Sequence[Attempt] | None = None) -> Work | None:
    """Our latest work on the issue. `history` stands in for its attempts."""
    tried = [a for a in (state.attempts_on(number) if history is None else history) if a.tried]
    if not tried:
        return None
    on_its_branch = [attempt for attempt in tried if attempt.branch == tried[-1].branch]
    return Work(on_its_branch, rework.our_open_pull(state, number))


def causes_of(state: State, work: Work) -> tuple[RepairCause, ...]:
    return tuple(name for name, cause in CAUSES.items() if cause.check(state, work))


# Whether there is a repair


class Standing(NamedTuple):
    """What follows for an issue. At most one of these holds.

    A repair is `due`, as the `number`th. Or `blocked` says why there is no more, with `failing`
    unmended. Or `red_base` names the branch whose own failing checks hold the repair.
    """

    due: Repair | None = None
    number: int = 0
    blocked: str = ""
    failing: tuple[RepairCause, ...] = ()
    red_base: str = ""


def standing(state: State, number: int) -> Standing:
    if not (state.settings.max_repairs and state.attempts_on(number)):
        return Standing()
    known = _standings(state)
    if number not in known:
        known[number] = standing_after(state, number, state.attempts_on(number))
    return known[number]


@derived
def _standings(state: State) -> dict[int, Standing]:
    return {}


def standing_after(state: State, number: int, history: Sequence[Attempt]) -> Standing:
    """The issue's standing, were these its attempts."""
    work, most = work_on(state, number, history), state.settings.max_repairs
    is_asked_for = any(attempt.pending and attempt.rework for attempt in history)
    if is_asked_for or not (most and work and _is_ours_to_mend(state, work)):
        return Standing()
    latest = work.attempts[-1]
    if not work.pull and (closed := _turned_down(work)):
        # The claim of a repair that failed was released, so nothing else would hold the issue.
        is_free = latest.repair and not (latest.cleared or state.live_claims_of(latest))
        return Standing(blocked=f"PR #{closed} turned down") if is_free else Standing()
    if not _may_be_mended(state, work):
        return Standing()
    reviewed_at, used = _since_a_person_asked(state, work)
    was_idle = work.last in used and not _moved_on(state, work.last)
    if len(used) < most and not was_idle:
        if causes := causes_of(state, work):
            return Standing(Repair(causes, reviewed_at), len(used) + 1)
        return _red_base(state, work)
    # What a person was told stands while GitHub decides anew, or they would be told again.
    told = {cause for need in state.marked(Need) if need.issue == number for cause in need.failing}
    answers = {name: cause.check(state, work) for name, cause in CAUSES.items()}
    failing = tuple(c for c, holds in answers.items() if holds or (holds is None and c in told))
    after = "a repair that pushed nothing" if was_idle else counted(len(used), "repair")
    why = f"after {after}, {in_words(failing)}"
    return Standing(blocked=why, failing=failing) if failing else _red_base(state, work)


def _red_base(state: State, work: Work) -> Standing:
    pull = work.pull
    return Standing(red_base=pull.base if pull and _waits_for_its_base(state, pull) else "")


def _is_ours_to_mend(state: State, work: Work) -> bool:
    """Whether our work is over and not merged, and nobody has taken it up or put it on hold."""
    survey, latest = state.survey, work.attempts[-1]
    issue = survey.issues.get(latest.issue)
    if not (issue and issue.state == "open" and latest.stage == "ended") or latest.inherited:
        return False
    pulls = survey.pull_requests_of(issue.number)
    if any(pull != work.pull and pull.name not in latest.earlier_pulls for pull in pulls):
        return False
    labels = (*issue.labels, *(work.pull.labels if work.pull else ()))
    if rework.labelled(state, issue) or rework.hold_label(state, labels):
        return False
    # A live claim holds the repair. After one that was released, the work may be its owner's.
    ours = max((line.place for line in survey.claims_of(latest)), default=None)
    released = survey.lines(issue.number, "struck_claim")
    owners = {line.claimant for line in released if ours and line.place > ours}
    return bool(work.pull) or owners <= {latest.identity}


def _may_be_mended(state: State, work: Work) -> bool:
    """Whether the last turn left something that one more can mend. `release` asks for one."""
    last = work.last
    if work.attempts[-1].cleared:
        return work.pull is not None  # without one, the issue starts again as any does
    if any(fate.needs_a_person(state, attempt) for attempt in (last, work.attempts[-1])):
        return False
    return bool(work.pull or last.repair or last.ending == "died")


def _turned_down(work: Work) -> int | None:
    last = work.attempts[-1]
    return last.turned_down or last.pull_request or last.reworked_pull


def _since_a_person_asked(state: State, work: Work) -> tuple[datetime | None, list[Attempt]]:
    """The time of a person's last request for changes, and the repairs since any such request."""
    requests = filter(state.survey.trusts, work.pull.change_requests if work.pull else ())
    times = [each.submitted_at for each in requests if not (each.author or "").endswith("[bot]")]
    times += (a.repair.reviewed_at for a in work.attempts if a.repair and a.repair.reviewed_at)
    reviewed_at, used = max(times, default=None), list[Attempt]()
    for attempt in reversed(work.attempts):
        if attempt.cleared or attempt.rework:
            break
        if attempt.repair and attempt.repair.reviewed_at == reviewed_at and not attempt.excused:
            used.append(attempt)
    return reviewed_at, used


def _moved_on(state: State, repair: Attempt) -> bool:
    return bool((repair.turn and repair.turn.pushed) or state.survey.delivery_of(repair))
