"""Cuts a thread down to what a plan can depend on, so that caches and recordings stay small."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from itertools import islice

from fleetrules.formats.protocol import patch, read_comment, read_status
from fleetrules.formats.text import split_lines
from fleetrules.model.board import Comment

# Stands among an issue's blockers while strangers have put more on it than one read can take.
UNREAD = "comments or links that are not all read yet"

# The room for authors who may be strangers, in units of `_weight`.
_ROOM_IN_COMMENT = 6_000
_ROOM_IN_THREAD = 30_000
_ROOM_ON_BOARD = 500_000
_SHORTENED = "<!-- fleetrules kept only a part of this comment -->"
_MANAGERS_CLAIM = "R1: claimed before dispatch, for "
_MAX_LINES = 1_000  # past these only a claim is looked for
_LONGEST_LINE = 600  # more than a request for a rule may have


def essence(body: str) -> str | None:
    """All of a comment that a plan can depend on: none of prose, and of a status its first line."""
    lines = read_comment(Comment(0, body))
    if len(lines) == 1 and lines[0].kind == "status" and lines[0].place[1] == 0:
        return split_lines(body)[0]
    return body if lines else None


def is_oversized(body: str) -> bool:
    """Whether a comment is too large to keep whole if its author may be a stranger."""
    return _weight(body) > _ROOM_IN_COMMENT


def shortened(body: str) -> str:
    """Its first claim, and the other protocol lines that fit: the rules may trust its author."""
    text = split_lines(body)
    late_claims = (
        line for line in text[_MAX_LINES:] if "taking:" in line and claims(Comment(0, line))
    )
    text[_MAX_LINES:] = list(islice(late_claims, 1))
    lines = read_comment(Comment(0, "\n".join(text)))
    first_claim = next((line for line in lines if line.kind == "claim"), None)
    parts, room = [], _ROOM_IN_COMMENT
    for line in lines:
        if line is first_claim or (room > 0 and line.kind != "claim"):
            part = text[line.place[1]].lstrip()[:_LONGEST_LINE]
            parts.append(patch("", f"{part}\n") if line.kind == "patch" else part)
            room -= _weight(parts[-1])
    return "\n".join([*parts, _SHORTENED])


def is_shortened(body: str) -> bool:
    return _SHORTENED in split_lines(body)


def surplus(comments: list[Comment], *, on_board: bool) -> list[Comment]:
    """Of a thread's comments whose authors may be strangers, those that there is no room for.

    The authors share the room evenly, each with their latest comments, so a flood displaces
    only itself. The earliest claim always stays: it holds the issue, and beats any later one.
    """
    room = _ROOM_ON_BOARD if on_board else _ROOM_IN_THREAD
    weights = {comment.id: _weight(comment.body) for comment in comments}
    if sum(weights.values()) <= room:
        return []
    oldest_first = sorted(comments, key=lambda comment: comment.id)
    first_claim = next(filter(claims, oldest_first), None)
    used, ranks, left_out = Counter[str | None](), {}, []
    for comment in reversed(oldest_first):
        used[comment.author] += weights[comment.id]
        ranks[comment.id] = used[comment.author]
    for comment in sorted(oldest_first, key=lambda comment: ranks[comment.id]):
        room -= weights[comment.id]
        if room < 0 and comment is not first_claim:
            left_out.append(comment)
    return left_out


def claims(comment: Comment) -> bool:
    return any(line.kind == "claim" for line in read_comment(comment))


def has_managers_claim(comment: Comment) -> bool:
    """Whether it holds a live claim that a manager made, and no person or other tool."""
    return _MANAGERS_CLAIM in comment.body and claims(comment)


def _weight(body: str) -> int:
    """Roughly the bytes that it takes once it is parsed."""
    return 200 + len(body) + 100 * max(body.count("\n"), body.count("\r"))


def without_old_statuses(comments: Iterable[Comment]) -> tuple[Comment, ...]:
    """Of the bare status lines of one author and manager, keep the last posted and the last woken.

    The script left thousands. The two are one comment unless a clock has been wrong.
    """
    kept: set[Comment] = set()
    statuses: dict[tuple[str | None, str], dict[Comment, datetime]] = {}
    for comment in comments:
        bare = comment.body.startswith("in-progress ") and len(split_lines(comment.body)) == 1
        if bare and (status := read_status(comment.body)):
            statuses.setdefault((comment.author, status.identity), {})[comment] = status.wake
        else:
            kept.add(comment)
    for wakes in statuses.values():
        kept.add(max(wakes, key=lambda comment: comment.id))
        kept.add(max(wakes.items(), key=lambda entry: (entry[1], entry[0].id))[0])
    return tuple(sorted(kept, key=lambda comment: comment.id))
