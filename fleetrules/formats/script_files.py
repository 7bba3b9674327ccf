"""The files that we share with the shell script: its state tables, and lanes' receipts."""

import re
from collections.abc import Callable, Container, Iterable
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple, TypeVar

from returns.result import Failure, Result, Success

from fleetrules.formats.text import (
    BOM,
    decode,
    format_time,
    one_line,
    parse_money,
    parse_time,
    split_lines,
)
from fleetrules.model.attempt import Attempt, Turn, lane_name
from fleetrules.model.trouble import Unknown

_Row = TypeVar("_Row")
_EXIT = b"=== EXIT "
_EXIT_LINE = re.compile(rb"[\r\n](?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?=== EXIT ")
_CHUNK_OVERLAP = 64

# The script's state tables, which we read and keep up to date


class Dispatched(NamedTuple):
    """A row of `dispatched.tsv`."""

    issue: int
    worktree: str
    time: datetime

    def __str__(self) -> str:
        worktree = re.sub(r"[\t\r\n]", "?", self.worktree)  # the attempt's own file has it whole
        return f"{lane_name(self.issue)}\t{self.issue}\t{worktree}\t{format_time(self.time)}"


class Reaped(NamedTuple):
    """A row of `reaped.tsv`. `head` is None for a lane that delivered."""

    issue: int
    head: str | None
    time: datetime

    def __str__(self) -> str:
        verdict = "\t\tdelivered" if self.head is None else f"{self.head}\tblocked"
        return f"{lane_name(self.issue)}\t{self.issue}\t{verdict}\t{format_time(self.time)}"


def parse_table(
    text: str, path: str, parse_row: Callable[[list[str]], _Row | None], skip: Container[str] = ()
) -> tuple[list[_Row], Unknown | None]:
    """Return the readable rows, and the first bad row's error. Lanes in `skip` are ignored."""
    rows, unknown = [], None
    for number, line in enumerate(split_lines(text), start=1):
        if not line.strip() or line.partition("\t")[0] in skip:
            continue
        # PowerShell's Export-Csv quotes every cell, and no cell of ours begins or ends in a quote.
        row = parse_row([cell.strip().strip('"') for cell in line.strip().split("\t")])
        if row is not None:
            rows.append(row)
        elif unknown is None:
            reason = f"cannot read the row {one_line(ascii(line), 60)}; mend or remove it"
            unknown = Unknown(f"{path}:{number}", reason)
    return rows, unknown


def archived_lanes(dispatched: str, history: Container[str]) -> set[str]:
    """The lanes whose rows in `dispatched.tsv` are all attempts with a key in `history`.

    In an old fleet nearly all rows are of such lanes, and a wake need not parse them.
    """
    archived: set[str] = set()
    others: set[str] = set()
    for line in split_lines(dispatched):
        lane, time = line.partition("\t")[0], line.rpartition("\t")[2]
        key = f"{lane.removeprefix('lane-')}-{time.replace('-', '').replace(':', '')}"
        (archived if key in history else others).add(lane)
    return archived - others


def dispatched_row(cells: list[str]) -> Dispatched | None:
    match cells:
        case [lane, number, *path, stamp] if path:  # the script left a path's tabs in its row
            issue, time = _parse_number(number), parse_time(stamp)
            if issue and time and lane == lane_name(issue):
                return Dispatched(issue, "\t".join(path), time)
    return None


def reaped_row(cells: list[str]) -> Reaped | None:
    match cells:
        case [_, number, head, "blocked", stamp] | [_, number, head, "", "delivered", stamp]:
            if (issue := _parse_number(number)) and (time := parse_time(stamp)):
                return Reaped(issue, head if cells[3] else None, time)
    return None


def collision_row(cells: list[str]) -> tuple[int, int] | None:
    if len(cells) == 2 and (issue := _parse_number(cells[0])) and (kept := _parse_number(cells[1])):
        return issue, kept
    return None


def cost_row(cells: list[str]) -> Decimal | None:
    return parse_money(cells[0].removeprefix("$")) if len(cells) == 1 else None


def _parse_number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None


def inherited_attempts(dispatched: Iterable[Dispatched], reaped: Iterable[Reaped]) -> list[Attempt]:
    """Convert each row of `dispatched.tsv` to an attempt, ended if `reaped.tsv` says so."""
    verdicts: dict[int, list[Reaped]] = {}
    for verdict in sorted(reaped, key=lambda row: row.time):
        verdicts.setdefault(verdict.issue, []).append(verdict)
    attempts = []
    next_rows: dict[int, datetime] = {}
    distinct = {(row.time, row.issue): row for row in dispatched}
    for (time, issue), row in sorted(distinct.items(), reverse=True):
        attempts.append(_attempt_from_row(row, verdicts.get(issue, []), next_rows.get(issue)))
        next_rows[issue] = time
    return sorted(attempts, key=lambda attempt: (attempt.claimed_at, attempt.issue))


def _attempt_from_row(
    row: Dispatched, verdicts: list[Reaped], next_row: datetime | None
) -> Attempt:
    attempt = Attempt(row.issue, row.time, "running", worktree=row.worktree, started_at=row.time)
    if own := [v for v in verdicts if row.time <= v.time <= (next_row or v.time)]:
        _, head, time = own[-1]
        ending = "delivered" if head is None else "died"
        head = None if head == "unknown" else head
        attempt = attempt.moved("ended", ending=ending, head=head, ended_at=time, reaped_at=time)
    if next_row:  # a lane has one set of receipts, and the later row has taken them over
        attempt = attempt.moved("ended", ending="released", ended_at=attempt.ended_at or next_row)
    return attempt


def rows_for(attempt: Attempt) -> tuple[Dispatched | None, Reaped | None]:
    """The rows that the script would have written for an attempt."""
    if attempt.started_at is None or attempt.failed_at_once or attempt.tryout:
        return None, None
    dispatched = Dispatched(attempt.issue, attempt.worktree, attempt.claimed_at)
    if attempt.reaped_at is None or attempt.ending == "released":
        return dispatched, None
    head = (attempt.head or "unknown") if attempt.ending == "died" else None
    return dispatched, Reaped(attempt.issue, head, attempt.reaped_at)


# Receipts: the `.done` file or the log's EXIT line, which say that a lane has ended


def exit_line(code: int) -> str:
    return f"=== EXIT code={code} ==="


def stopped_line(why: str) -> str:
    return f"=== EXIT (stopped by fleetrules; {why}) ==="


def parse_done(data: bytes, path: str) -> Result[bool, Unknown]:
    """Whether a `.done` file says that the lane ended. An empty one is still being written."""
    decoded = decode(data, path)
    if isinstance(decoded, Failure):
        return decoded
    word = decoded.unwrap().removeprefix(BOM).strip()
    if word and not re.fullmatch(r"-?[0-9]+|stopped", word):
        return Failure(Unknown(f"{path}:1", "holds neither an exit code nor 'stopped'"))
    return Success(bool(word))


def has_exit_line(chunks_from_the_end: Iterable[bytes]) -> bool:
    """Whether a log of any size has an EXIT line. NULs are dropped, as it may be partly UTF-16."""
    following = b""
    for chunk in chunks_from_the_end:
        window = chunk.replace(b"\x00", b"") + following
        if _EXIT in window and _EXIT_LINE.search(window):
            return True
        following = window[:_CHUNK_OVERLAP]
    return _EXIT_LINE.match(b"\n" + following) is not None


def was_relaunched(log_size: int, size_at_our_exit: int, *, terminal: bool) -> bool:
    """Whether the fleet's launcher restarted our lane: it removes `.done` and extends the log."""
    return not terminal and 0 < size_at_our_exit < log_size


def unstarted_turn(why: str, now: datetime) -> Turn:
    error = one_line(why)
    return Turn("not_started", 1, now, ran=False, printed=False, changed=False, error=error)
