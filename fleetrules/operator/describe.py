"""A wake in words that a reviewer can judge alone: the text of `snapshots/`."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby

from returns.result import Failure, Success

from fleetrules.facts import quota
from fleetrules.formats import log_lines
from fleetrules.formats.text import (
    dollars,
    duration,
    format_cost,
    format_time,
    one_line,
    split_lines,
)
from fleetrules.model import actions
from fleetrules.model.actions import Action
from fleetrules.model.attempt import Attempt, Turn
from fleetrules.model.board import EPOCH, Comment, Issue, PullRequest
from fleetrules.model.lanes import Lane
from fleetrules.model.markers import Marker, Need, Stop, identity
from fleetrules.model.plans import Verdict
from fleetrules.rules.precedence import resolve
from fleetrules.rules.settings import TABLE, show
from fleetrules.snapshot import Snapshot, state_of
from fleetrules.wake import requests
from fleetrules.wake.cycle import plan_and_act
from fleetrules.wake.requests import Request, StateMachine

_MIN_FOLDED_RUN = 4  # this many like issues in a row are shown as one range


def describe(snapshot: Snapshot, *, brief: bool = False) -> str:
    """The inputs, the whole wake if every step succeeds, and every verdict, as stable text.

    With `brief`, it also shows the brief of the first lane that starts.
    """
    rehearsal, machine = (
        _Rehearsal(snapshot),
        StateMachine(plan_and_act(snapshot, post_status=True)),
    )
    while request := machine.next_request():
        machine.tell(rehearsal.answer(request))
    recording = machine.result
    ran = zip((*recording.planned.actions, *recording.follow_up), recording.outcomes, strict=True)
    done = [action for action, outcome in ran if outcome.state == "done"]
    dispatches = [action for action in done if isinstance(action, actions.Dispatch)]
    sections = {
        "Given": _given(snapshot),
        "The wake": _steps(done),
        "The brief": _quoted(dispatches[0].brief) if brief and dispatches else (),
        "Verdicts": _verdicts(recording.planned.verdicts),
        "Stored afterwards": _stored(snapshot, done, rehearsal.state.attempts()),
        "Log": rehearsal.log,
    }
    bodies = {title: [f"  {line}".rstrip() for line in lines] for title, lines in sections.items()}
    return "\n".join("\n".join([title, *body, ""]) for title, body in bodies.items() if body)


class _Rehearsal:
    """Answers a wake's requests from a snapshot. Every effect succeeds, and no time passes."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.state = state_of(snapshot)
        self.log: list[str] = []
        self._lanes: dict[str, Lane] = {}

    def answer(self, request: Request[object]) -> object:
        state = self.state
        match request:
            case requests.Perform(action=action):
                state.apply(action)
                if isinstance(action, actions.EndLane):
                    ended = replace(state.lane(action.attempt), alive=False)
                    self._lanes[action.attempt.key] = ended
                return Success(None)
            case requests.StartLane(dispatch=dispatch, now=now):
                key = dispatch.attempt.key
                self._lanes[key] = Lane(key, alive=True, started_at=now)
                return Success(now)
            case requests.PrepareLane() | requests.CancelStart() | requests.CloseBooks():
                return Success(())
            case requests.LockPool():
                return not (state.lanes.pool and state.lanes.pool.busy)
            case requests.Notify():
                return Success(None)
            case requests.Print(message=message):
                self.log.append(message if isinstance(message, str) else log_lines.failed(message))
                return None
        return self._read(request)

    def _read(self, request: Request[object]) -> object:
        state, lanes = self.state, self.state.lanes
        match request:
            case requests.ReadClock():
                return state.board.taken_at
            case requests.LoadState():
                return replace(lanes, seen=())
            case requests.ReadArchive():
                return ()  # what it added is on the board already
            case requests.SightLanes():
                return tuple(map(self._sight, request.attempts))
            case requests.InspectWorktree():
                return state.lane(request.attempt).worktree
            case requests.ReadBoard():
                return Failure(state.board.error) if state.board.error else Success(state.board)
            case requests.ReadCosts():
                return state.budget
        return None  # a rehearsal is never paused, and its waits take no time

    def _sight(self, attempt: Attempt) -> requests.Sighting:
        lane = self._lanes.get(attempt.key) or self.state.lane(attempt)
        return requests.Sighting(lane, log_size=int(not lane.own_receipt))


# What the wake does, decides and stores


def _steps(done: Sequence[Action]) -> Iterator[str]:
    """Number the actions. Bookkeeping is left out; a step that needs it inherits its needs."""
    stands_for: dict[str, set[int]] = {}
    number = 0
    for action in done:
        needed = set().union(*(stands_for.get(need, ()) for need in action.needs))
        stands_for[action.id] = needed
        if told := _step(action):
            number += 1
            stands_for[action.id] = {number}
            after = f", if {' and '.join(map(str, sorted(needed)))} went well" if needed else ""
            yield f"{number}. {told[0]} ({action.rule}){after}"
            yield from (f"   {line}" for line in told[1:])


def _step(action: Action) -> list[str] | None:
    issue = f"#{action.issue}"
    match action:
        case actions.Claim():
            return [f"Claim {issue}", *_quoted(action.body)]
        case actions.Confirm():
            return [f"Wait, read again, and check that our claim on {issue} won"]
        case actions.Dispatch(attempt=attempt):
            limits = f"up to {dollars(attempt.budget)} and {attempt.timeout} s"
            if (confinement := action.oversight.confinement) != "none":
                limits += f", confined by the {confinement}"
            commands = filter(
                None, (action.oversight.setup, action.command, action.oversight.tests)
            )
            lines = (f"$ {shlex.join(command)}" for command in commands)
            return [f"Start {attempt.lane} on {attempt.branch}, {limits}", *lines]
        case actions.Label(name=name):
            return [f"Put {name} on {issue}" if action.present else f"Take {name} off {issue}"]
        case actions.Release():
            return [f"Strike our claim on {issue} through", *_quoted(action.body)]
        case actions.Post():
            return [f"Comment on {issue}", *_quoted(action.body)]
        case actions.PostStatus():
            verb = "Post" if action.comment_id is None else "Edit"
            return [f"{verb} today's status on {issue}", *_quoted(action.body)]
        case actions.AppendRule():
            return [f"Add a rule to {action.path}", *_quoted(action.line)]
        case actions.EndLane():
            return [f"End {action.attempt.lane} and write its receipt: {action.why}"]
        case actions.Mark() if action.notice:
            return ["Run notify-command", *_quoted(action.notice)]
    return None


def _verdicts(verdicts: Sequence[Verdict]) -> Iterator[str]:
    def likeness(entry: tuple[int, Verdict]) -> object:
        index, v = entry
        place = None if v.position is None else v.position - index
        return v.issue - index, place, v.reason, v.evidence, v.remedy, v.source, v.by_label

    for _, entries in groupby(enumerate(verdicts), likeness):
        run = [verdict for _, verdict in entries]
        ends = [(run[0], run[-1])] if len(run) >= _MIN_FOLDED_RUN else [(v, v) for v in run]
        for first, last in ends:
            issues = _range_text(f"#{first.issue}", f"#{last.issue}")
            yield f"{issues} {first.reason} ({first.rule}): {first.evidence}"
            if first.position:
                yield f"    place in the queue: {_range_text(first.position, last.position)}"
            if first.source:
                yield f"    setting: {first.source}"
            yield from (f"    by label: {cited}" for cited in first.by_label)
            if first.remedy:
                yield f"    to unblock: {first.remedy}"


def _stored(snapshot: Snapshot, done: Sequence[Action], attempts: list[Attempt]) -> Iterator[str]:
    for attempt in sorted(attempts, key=lambda a: (a.issue, a.claimed_at)):
        if attempt not in snapshot.lanes.attempts:
            yield _attempt_in_words(attempt, snapshot.board.taken_at)
    for action in done:
        match action:
            case actions.Book():
                yield f"Booked on {action.day}: {format_cost(action.amount)} for #{action.issue}"
            case actions.Mark():
                word = "Marked here" if action.present else "No longer marked"
                yield f"{word}: {_marker_in_words(action.marker)}"
            case actions.Archive():
                yield f"Moved to the history: an attempt on #{action.issue}"


def _range_text(first: object, last: object) -> str:
    return str(first) if first == last else f"{first} to {last}"


def _quoted(text: str) -> list[str]:
    return [f"| {line}" for line in text.splitlines()]


# The four inputs


def _given(snapshot: Snapshot) -> Iterator[str]:
    board, lanes, now = snapshot.board, snapshot.lanes, snapshot.board.taken_at
    policy = resolve(snapshot.rules)
    yield f"It is {format_time(now)}, and we are {policy.settings.identity}."
    if snapshot.rules.paused:
        yield "FLEET_PAUSE is there, so no wake runs. This is what one would do."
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
    for attempt, lane, *_ in sorted(lanes.runs(), key=lambda r: (r.attempt.issue, r.attempt.key)):
        yield _attempt_in_words(attempt, now)
        yield from (f"  {line}" for line in _lane(attempt, lane, now))
    markers = sorted(lanes.markers, key=identity)
    yield from (f"Marked here: {_marker_in_words(marker)}" for marker in markers)
    for number in sorted(lanes.foreign_folders):
        yield f"The lane folder of #{number} is not our worktree."
    for program in filter(None, (lanes.missing_program, *sorted(lanes.missing_agents))):
        yield f"{program} is not installed."
    for day in sorted({cost.day for cost in snapshot.budget.costs}):
        amounts = sorted(cost.amount for cost in snapshot.budget.costs if cost.day == day)
        yield f"Booked on {day}: {' + '.join(map(format_cost, amounts))}"
    if pool := lanes.pool:
        caps = f"{show(pool.max_lanes)} lanes and {show(pool.daily_budget)} USD"
        charged = format_cost(pool.charged)
        yield f"The pool allows {caps}. Its others hold {pool.lanes}, and were charged {charged}."
        for other in sorted(pool.turns, key=lambda each: each.claimed_at):
            turn = _turn(other.turn, now) if other.turn else "runs"
            yield f"  A turn of {other.agent} elsewhere: {turn}"
    unknowns = {*policy.unknowns, *lanes.unknowns, *snapshot.budget.unknowns}
    yield from sorted(f"Unusable: {unknown}" for unknown in unknowns)


def _attempt_in_words(attempt: Attempt, now: datetime) -> str:
    whose = "The script's lane" if attempt.inherited else "Our attempt"
    notes = _comma_list(
        attempt.stage + (f" as {attempt.ending}" if attempt.ending else ""),
        attempt.agent and f"by {attempt.agent}",
        attempt.rework and "a rework",
        attempt.repair and f"a repair for {' and '.join(attempt.repair.causes)}",
        _names_after("took off", attempt.taken_labels),
        attempt.generation > 1 and f"on {attempt.branch}",
        attempt.site and f"at {attempt.site}",
        attempt.pull_request and f"pull request #{attempt.pull_request}",
        attempt.turn and f"its turn {_turn(attempt.turn, now)}",
        attempt.progress and f"seen to spend {format_cost(attempt.progress.cost)}",
        attempt.failed_at_once and "failed at once",
        attempt.excused and "uses no attempt",
        attempt.booked and "cost booked",
        attempt.cleared and "cleared by the operator",
        attempt.settled and "settled",
    )
    return f"{whose} on #{attempt.issue}, claimed {_when(attempt.claimed_at, now)}: {notes}"


def _marker_in_words(marker: Marker) -> str:
    scope = isinstance(marker, Stop) and marker.agent and f"only for {marker.agent}"
    untold = isinstance(marker, Need) and not marker.is_told and "not told yet"
    return _comma_list(marker.kind, marker.text, scope, untold)


def _issues(issues: list[Issue], now: datetime) -> Iterator[str]:
    runs = groupby(
        enumerate(issues), lambda e: (e[1].number - e[0], replace(e[1], number=0, title=""))
    )
    for _, entries in runs:
        run = [issue for _, issue in entries]
        if len(run) >= _MIN_FOLDED_RUN and not run[0].comments:
            yield f"#{run[0].number} to #{run[-1].number}: {_issue_summary(run[0], now)}"
            continue
        for issue in run:
            yield f'#{issue.number} "{one_line(issue.title, 60)}": {_issue_summary(issue, now)}'
            comments = sorted(issue.comments, key=lambda comment: comment.id)
            yield from (f"  {_comment(comment, now)}" for comment in comments)


def _issue_summary(issue: Issue, now: datetime) -> str:
    edited, approved = issue.author_edited_at, issue.approved_at
    return _comma_list(
        issue.state,
        _names_after("labelled", issue.labels),
        _names_after("blocked by", issue.blocked_by),
        _names_after("with the open sub-issues", issue.open_children),
        _names_after("assigned to", issue.assignees),
        edited and f"edited {_when(edited, now)} by its author {_who(issue)}",
        approved and f"approved {_when(approved, now)}",
        issue.comment_count > len(issue.comments) and f"{issue.comment_count} comments",
    )


def _comment(comment: Comment, now: datetime) -> str:
    text = " / ".join(line.strip() for line in split_lines(comment.body) if line.strip())
    when = "" if comment.created_at == EPOCH else f", {_when(comment.created_at, now)}"
    return f"{_who(comment)}{when}: {one_line(text, 110)}"


def _pull_request(pull: PullRequest) -> str:
    notes = _comma_list(
        pull.state,
        pull.draft and "a draft",
        f"by {_who(pull)}",
        pull.branch
        and f"from {one_line(pull.branch, 60)}" + (" of a fork" if pull.from_fork else ""),
        pull.title and f'titled "{one_line(pull.title, 60)}"',
        _names_after("closes", (f"#{number}" for number in pull.closes)),
        f"{pull.changed_files} file(s)",
        pull.checks and f"checks {pull.checks}",
        pull.base_checks == "failing" and f"those of {pull.base} failing",
        pull.conflicts and "conflicts",
        pull.change_requests and "changes requested",
    )
    return f"Pull request {pull.name}: {notes}"


def _lane(attempt: Attempt, lane: Lane, now: datetime) -> Iterator[str]:
    if lane == Lane(attempt.key):
        return
    yield "its lane: " + _comma_list(
        {True: "alive", False: "dead", None: "processes unknown"}[lane.alive],
        lane.is_orphaned and "without its supervisor",
        "a receipt" if lane.receipt else "no receipt",
        lane.unknown and "cannot be looked at",
        lane.waiting and f"waiting for: {lane.waiting}",
        lane.progress and f"seen to spend {format_cost(lane.progress.cost)}",
        lane.progress and lane.progress.answered and "the model has answered",
        lane.progress and lane.progress.changed and "its worktree has changed",
    )
    if lane.turn and lane.turn != attempt.turn:
        yield f"its turn {_turn(lane.turn, now)}"
    if worktree := lane.worktree:
        yield "its worktree: " + _comma_list(
            f"at {worktree.head[:7]}",
            worktree.unpushed and f"{worktree.unpushed_count} unpushed commit(s)",
            worktree.changed and f"{worktree.changed_count} changed file(s)",
        )


def _turn(turn: Turn, now: datetime) -> str:
    notes = _comma_list(
        f"exit {turn.exit_code}",
        f"{turn.seconds} s",
        f"cost {format_cost(turn.cost)}" + (" or more" if turn.cut_short else ""),
        turn.tokens and f"{turn.tokens.total} tokens",
        not turn.printed and "printed nothing",
        not turn.changed and "changed nothing",
        turn.committed and "committed",
        turn.pushed and "pushed",
        turn.tests and f"tests {turn.tests.word}",
        turn.cause and f"cause {turn.cause}",
        turn.error and f'"{one_line(turn.error, 80)}"',
        turn.resets_at and f"resets {_when(turn.resets_at, now)}",
        *map(quota.in_words, turn.quota),
    )
    return f"was {turn.outcome} {_when(turn.ended_at, now)} ({notes})"


def _who(item: Comment | Issue | PullRequest) -> str:
    return f"{item.author or 'a deleted account'} ({item.association.lower()})"


def _when(time: datetime, now: datetime) -> str:
    seconds = (now - time).total_seconds()
    if abs(seconds) < 60:
        return "now"
    return f"{duration(seconds)} ago" if seconds > 0 else f"in {duration(-seconds)}"


def _names_after(words: str, names: Iterable[str]) -> str:
    listed = " ".join(one_line(name, 60) for name in sorted(names))
    return listed and f"{words} {listed}"


def _comma_list(*notes: object) -> str:
    return ", ".join(str(note) for note in notes if note)
