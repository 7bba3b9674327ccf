"""The four inputs, in words."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import groupby

from fleetrules.formats.quoting import one_line
from fleetrules.formats.text import duration, format_time, measured, split_lines
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import EPOCH, Comment, Issue, PullRequest
from fleetrules.model.lanes import Lane, Marker, lane_finder
from fleetrules.model.turn import Turn
from fleetrules.settings.precedence import resolve
from fleetrules.settings.table import TABLE
from fleetrules.snapshot import Snapshot

_LONG_RUN = 4  # issues in a row that differ only in number and title are told as one


def given(snapshot: Snapshot) -> Iterator[str]:
    board, lanes, now = snapshot.board, snapshot.lanes, snapshot.board.taken_at
    policy = resolve(snapshot.rules)
    yield f"It is {format_time(now)}, and we are {policy.settings.identity}."
    if board.clock_skew:
        yield f"GitHub's clock says {format_time(now - board.clock_skew)}."
    if board.classic:
        yield "gh is the stub of the fleet's test suite."
    if board.error:
        yield f"The board cannot be read ({board.error.cause}): {board.error.detail}"
    yield from (f"Setting: {policy.cite(name)}" for name in TABLE if name in policy.sources)
    yield from (f"Setting: {policy.cite(s.assignment.name)}" for s in policy.by_label)
    yield from _issues(sorted(board.issues, key=lambda issue: issue.number), now)
    yield from map(_pull_request, sorted(board.pull_requests, key=lambda p: (p.number, p.name)))
    lane_of = lane_finder(lanes)
    for attempt in sorted(lanes.attempts, key=lambda a: (a.issue, a.claimed_at)):
        yield attempt_in_words(attempt, now)
        yield from (f"  {line}" for line in _lane(attempt, lane_of(attempt), now))
    yield from (f"Marked here: {marker_in_words(marker)}" for marker in sorted(lanes.markers))
    for number in sorted(lanes.foreign_folders):
        yield f"The lane folder of #{number} is not our worktree."
    for program in filter(None, (lanes.missing_program, *sorted(lanes.missing_agents))):
        yield f"{program} is not installed."
    for day, costs in groupby(sorted((c.day, c.amount) for c in snapshot.budget.costs), _first):
        yield f"Booked on {day}: {' + '.join(measured(amount) for _, amount in costs)}"
    unknowns = {*policy.unknowns, *lanes.unknowns, *snapshot.budget.unknowns}
    yield from sorted(f"Unusable: {unknown}" for unknown in unknowns)


def attempt_in_words(attempt: Attempt, now: datetime) -> str:
    whose = "The script's lane" if attempt.inherited else "Our attempt"
    notes = _listed(
        attempt.stage + (f" as {attempt.ending}" if attempt.ending else ""),
        attempt.agent and f"by {attempt.agent}",
        attempt.rework and "a rework",
        _some("took off", attempt.taken_labels),
        attempt.generation > 1 and f"on {attempt.branch}",
        attempt.site and f"at {attempt.site}",
        attempt.pull_request and f"pull request #{attempt.pull_request}",
        attempt.turn and f"its turn {_turn(attempt.turn, now)}",
        attempt.progress and f"seen to spend {measured(attempt.progress.cost)}",
        attempt.failed_at_once and "failed at once",
        attempt.excused and "uses no attempt",
        attempt.booked and "cost booked",
        attempt.cleared and "cleared by the operator",
        attempt.settled and "settled",
    )
    return f"{whose} on #{attempt.issue}, claimed {_when(attempt.claimed_at, now)}: {notes}"


def marker_in_words(marker: Marker) -> str:
    return _listed(marker.kind, marker.text, marker.agent and f"only for {marker.agent}")


def _issues(issues: list[Issue], now: datetime) -> Iterator[str]:
    runs = groupby(
        enumerate(issues), lambda e: (e[1].number - e[0], replace(e[1], number=0, title=""))
    )
    for _, entries in runs:
        run = [issue for _, issue in entries]
        if len(run) >= _LONG_RUN and not run[0].comments:
            yield f"#{run[0].number} to #{run[-1].number}: {_standing(run[0], now)}"
            continue
        for issue in run:
            yield f'#{issue.number} "{one_line(issue.title, 60)}": {_standing(issue, now)}'
            comments = sorted(issue.comments, key=lambda comment: comment.id)
            yield from (f"  {_comment(comment, now)}" for comment in comments)


def _standing(issue: Issue, now: datetime) -> str:
    edited, approved = issue.author_edited_at, issue.approved_at
    return _listed(
        issue.state,
        _some("labelled", issue.labels),
        _some("blocked by", issue.blocked_by),
        _some("with the open sub-issues", issue.open_children),
        _some("assigned to", issue.assignees),
        edited and f"edited {_when(edited, now)} by its author {_who(issue)}",
        approved and f"approved {_when(approved, now)}",
        issue.comment_count > len(issue.comments) and f"{issue.comment_count} comments",
    )


def _comment(comment: Comment, now: datetime) -> str:
    text = " / ".join(line.strip() for line in split_lines(comment.body) if line.strip())
    when = "" if comment.created_at == EPOCH else f", {_when(comment.created_at, now)}"
    return f"{_who(comment)}{when}: {one_line(text, 110)}"


def _pull_request(pull: PullRequest) -> str:
    notes = _listed(
        pull.state,
        pull.draft and "a draft",
        f"by {_who(pull)}",
        pull.branch and f"from {one_line(pull.branch, 60)}" + " of a fork" * pull.from_fork,
        pull.title and f'titled "{one_line(pull.title, 60)}"',
        _some("closes", (f"#{number}" for number in pull.closes)),
        f"{pull.changed_files} file(s)",
    )
    return f"Pull request {pull.name}: {notes}"


def _lane(attempt: Attempt, lane: Lane, now: datetime) -> Iterator[str]:
    if lane == Lane(attempt.key):
        return
    yield "its lane: " + _listed(
        {True: "alive", False: "dead", None: "processes unknown"}[lane.alive],
        lane.alive and not lane.supervised and "without its supervisor",
        "a receipt" if lane.receipt else "no receipt",
        lane.unknown and "cannot be looked at",
        lane.waiting and f"waiting for: {lane.waiting}",
        lane.progress and f"seen to spend {measured(lane.progress.cost)}",
        lane.progress and lane.progress.answered and "the model has answered",
        lane.progress and lane.progress.changed and "its worktree has changed",
    )
    if lane.turn and lane.turn != attempt.turn:
        yield f"its turn {_turn(lane.turn, now)}"
    if worktree := lane.worktree:
        yield "its worktree: " + _listed(
            f"at {worktree.head[:7]}",
            worktree.unpushed and f"{len(worktree.unpushed)} unpushed commit(s)",
            worktree.changed and f"{len(worktree.changed)} changed file(s)",
        )


def _turn(turn: Turn, now: datetime) -> str:
    notes = _listed(
        f"exit {turn.exit_code}",
        f"{turn.seconds} s",
        f"cost {measured(turn.cost)}" + " or more" * turn.cut_short,
        turn.tokens and f"{turn.tokens.total} tokens",
        not turn.printed and "printed nothing",
        not turn.changed and "changed nothing",
        turn.pushed and "pushed",
        turn.cause and f"cause {turn.cause}",
        turn.error and f'"{one_line(turn.error, 80)}"',
        turn.resets_at and f"resets {_when(turn.resets_at, now)}",
    )
    return f"was {turn.outcome} {_when(turn.ended_at, now)} ({notes})"


def _who(item: Comment | Issue | PullRequest) -> str:
    return f"{item.author or 'a deleted account'} ({item.association.lower()})"


def _when(time: datetime, now: datetime) -> str:
    seconds = (now - time).total_seconds()
    if abs(seconds) < 60:
        return "now"
    return f"{duration(seconds)} ago" if seconds > 0 else f"in {duration(-seconds)}"


def _some(words: str, names: Iterable[str]) -> str:
    listed = " ".join(one_line(name, 60) for name in sorted(names))
    return listed and f"{words} {listed}"


def _listed(*notes: object) -> str:
    return ", ".join(str(note) for note in notes if note)


def _first(pair: tuple[object, object]) -> object:
    return pair[0]
