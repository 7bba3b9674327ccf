"""Cuts a thread down to what a plan can depend on, so that caches and recordings stay small."""

from collections.abc import Iterable
from datetime import datetime

from fleetrules.formats.protocol import read_comment, read_status
from fleetrules.formats.text import split_lines
from fleetrules.model.board import Comment


def essence(body: str) -> str | None:
    """All of a comment that a plan can depend on: none of prose, and of a status its first line."""
    lines = read_comment(Comment(0, body))
    if len(lines) == 1 and lines[0].kind == "status" and lines[0].place[1] == 0:
        return split_lines(body)[0]
    return body if lines else None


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
