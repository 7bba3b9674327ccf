"""What a wake does, decides, stores and prints, in words."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from fleetrules.formats.text import dollars, measured
from fleetrules.model.actions import (
    Action,
    AppendRule,
    Archive,
    Book,
    Claim,
    Confirm,
    Dispatch,
    EndLane,
    Label,
    Mark,
    Post,
    PostStatus,
    Release,
)
from fleetrules.model.attempt import Attempt
from fleetrules.model.plans import Verdict
from fleetrules.narrative import inputs
from fleetrules.snapshot import Snapshot

_LONG_RUN = 4


def tell(
    snapshot: Snapshot,
    actions: Sequence[Action],
    verdicts: Sequence[Verdict],
    attempts: Iterable[Attempt],
    log: Iterable[str],
    *,
    brief: bool,
) -> str:
    """`actions` are all that the wake carried out, and `attempts` what it left stored."""
    dispatches = [action for action in actions if isinstance(action, Dispatch)]
    sections = {
        "Given": inputs.given(snapshot),
        "The wake": _steps(actions),
        "The brief": _quoted(dispatches[0].brief) if brief and dispatches else (),
        "Verdicts": _verdicts(verdicts),
        "Stored afterwards": _stored(snapshot, actions, attempts),
        "Log": log,
    }
    bodies = {title: [f"  {line}".rstrip() for line in lines] for title, lines in sections.items()}
    return "\n".join("\n".join([title, *body, ""]) for title, body in bodies.items() if body)


def _steps(actions: Sequence[Action]) -> Iterator[str]:
    """Bookkeeping is folded away, but what a step needs through it is not."""
    stands_for: dict[str, set[int]] = {}
    number = 0
    for action in actions:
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
        case Claim():
            return [f"Claim {issue}", *_quoted(action.body)]
        case Confirm():
            return [f"Wait, read again, and check that our claim on {issue} won"]
        case Dispatch(attempt=attempt):
            limits = f"up to {dollars(attempt.budget)} and {attempt.timeout} s"
            commands = filter(None, (action.oversight.setup, action.command))
            lines = (f"$ {shlex.join(command)}" for command in commands)
            return [f"Start {attempt.lane} on {attempt.branch}, {limits}", *lines]
        case Label():
            return [
                f"Put {action.name} on {issue}"
                if action.present
                else f"Take {action.name} off {issue}"
            ]
        case Release():
            return [f"Strike our claim on {issue} through", *_quoted(action.body)]
        case Post():
            return [f"Comment on {issue}", *_quoted(action.body)]
        case PostStatus():
            verb = "Post" if action.comment_id is None else "Edit"
            return [f"{verb} today's status on {issue}", *_quoted(action.body)]
        case AppendRule():
            return [f"Add a rule to {action.path}", *_quoted(action.line)]
        case EndLane():
            return [f"End {action.attempt.lane} and write its receipt: {action.why}"]
        case Mark() if action.notice:
            return ["Run notify-command", *_quoted(action.notice)]
    return None


def _verdicts(verdicts: Sequence[Verdict]) -> Iterator[str]:
    def likeness(entry: tuple[int, Verdict]) -> object:
        index, v = entry
        place = None if v.position is None else v.position - index
        return v.issue - index, place, v.reason, v.evidence, v.remedy, v.source, v.by_label

    for _, entries in groupby(enumerate(verdicts), likeness):
        run = [verdict for _, verdict in entries]
        ends = [(run[0], run[-1])] if len(run) >= _LONG_RUN else [(v, v) for v in run]
        for first, last in ends:
            issues = _span(f"#{first.issue}", f"#{last.issue}")
            yield f"{issues} {first.reason} ({first.rule}): {first.evidence}"
            if first.position:
                yield f"    place in the queue: {_span(first.position, last.position)}"
            if first.source:
                yield f"    setting: {first.source}"
            yield from (f"    by label: {cited}" for cited in first.by_label)
            if first.remedy:
                yield f"    to unblock: {first.remedy}"


def _stored(
    snapshot: Snapshot, actions: Sequence[Action], attempts: Iterable[Attempt]
) -> Iterator[str]:
    for attempt in sorted(attempts, key=lambda a: (a.issue, a.claimed_at)):
        if attempt not in snapshot.lanes.attempts:
            yield inputs.attempt_in_words(attempt, snapshot.board.taken_at)
    for action in actions:
        match action:
            case Book():
                yield f"Booked on {action.day}: {measured(action.amount)} for #{action.issue}"
            case Mark():
                word = "Marked here" if action.present else "No longer marked"
                yield f"{word}: {inputs.marker_in_words(action.marker)}"
            case Archive():
                yield f"Moved to the history: an attempt on #{action.issue}"


def _span(first: object, last: object) -> str:
    return str(first) if first == last else f"{first} to {last}"


def _quoted(text: str) -> list[str]:
    return [f"| {line}" for line in text.splitlines()]
