"""The board's line protocol: every line that we look for in a comment, and every one we write."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from itertools import groupby
from typing import Literal, NamedTuple

from fleetrules.formats.text import (
    REDACTED,
    both_ends,
    counted,
    dollars,
    fence_for,
    format_time,
    mark_fenced,
    parse_money,
    parse_time,
    quote,
    split_lines,
)
from fleetrules.model.attempt import Attempt, Worktree
from fleetrules.model.board import REWORK_LABEL, Comment, PullRequest
from fleetrules.model.trouble import Failed

Kind = Literal[
    "claim",
    "struck_claim",
    "blocked",
    "collision",
    "status",
    "alarm",
    "struck_alarm",
    "resolved",
    "request",
    "patch",
    "failed",
]

_AS_REWORK, _AS_REPAIR = " It is a rework.", " It is a repair."
_RELEASED = "RELEASED — this claim is withdrawn"
MANAGERS_CLAIM = "R1: claimed before dispatch, for "
DIED = "lane died at "
_GAVE_UP = "no attempts left on "
PATCH_FAILED = "R8 patch comment failed for: "
_PATCH_HEADING = "manager: R8 rule appended by "
_WHOSE_LANE = "R3/R17: the lane claimed by "
_ONE_MORE = f"For one more turn, answer in a comment and add the label `{REWORK_LABEL}`."
_DETAIL_SEPARATOR = " — "
_PREFIXES: dict[str, Kind] = {
    "~~taking:": "struck_claim",
    "blocked:": "blocked",
    "R2 collision:": "collision",
    "in-progress ": "status",
    "needs-operator: ~~": "struck_alarm",
    "needs-operator: ": "alarm",
    "~~needs-operator: ": "struck_alarm",
    "resolved: ": "resolved",
    "manager: no rule for ": "request",
    "manager-tick: FAILED ": "failed",
}
_PREFIX = re.compile("|".join(map(re.escape, _PREFIXES)))
_QUESTION = re.compile(r"\?(?!\w)|？")  # not the one in an address
# Most comments are prose. Only one with a hint of a protocol line is read line by line.
_BOARD_HINTS = ("needs-operator", "resolved:", "manager")
_STATUS = re.compile(
    r"(\d{1,9}) · blocked (\d{1,9}) · needs-operator (\d{1,9}) · cost today \S+"
    r" · wake (\S+) · by (\S+)",
    re.ASCII,
)
_NAME, _TIME = r"[\w./-]+", r"[\d-]{10}T[\d:]{8}Z"
_OUR_ALARM = (
    rf"(?:relogin .{{1,64}}|dispatch failing|.{{1,64}} unavailable) on {_NAME}$"
    rf"|manager on {_NAME} silent|board issue nearly full"
    rf"|lane-gh\d+ on {_NAME} is overdue, run fleetrules stop \d+"
)
# The phrases that managers parse out of comments, and that must never be redacted. A secret's value
# may happen to equal one of their words, or a machine's name. Redacting it there would lose a
# claim, or raise an alarm on every wake.
READ_BACK = re.compile(
    "|".join(
        [
            rf"^(?:~~|[ \t]*)taking:(?: {_NAME} at {_TIME})?",
            rf"^{MANAGERS_CLAIM}lane-gh\d+ with a budget of [\d.]+ USD"
            rf" \(attempt `[\w-]{{1,64}}`\)\.(?:{_AS_REWORK}|{_AS_REPAIR})?",
            rf"^blocked: (?:{DIED}(?:[0-9a-f]+|unknown)|{_GAVE_UP}{_NAME})",
            rf"^{_WHOSE_LANE}{_NAME} at {_TIME}",
            r"^R2 collision: keep (?:#\d+ \(\d+ files\) ?|over: )+",
            rf"^in-progress {_STATUS.pattern}",
            rf"^(?:needs-operator|resolved): (?:{_OUR_ALARM})",
            rf"^R11: gh was refused from {_TIME} until this wake; nothing started\.",
            rf"^{_PATCH_HEADING}|^`{{3,}}diff|^\+- \d{{4}}-\d\d-\d\d ",
            rf" — added by {_NAME} under R8; case: |; reason: no rule covered it",
            rf"^(?:{_PREFIX.pattern})",
            re.escape(REDACTED),
        ]
    ),
    re.MULTILINE,
)


class Line(NamedTuple):
    """A protocol line. `text` follows its prefix; `place` is (comment id, line index)."""

    place: tuple[int, int]
    kind: Kind
    text: str
    comment: Comment

    @property
    def claimant(self) -> str:
        return read_claim(self.text)[0]


class StatusLine(NamedTuple):
    in_progress: int
    blocked: int
    needs_operator: int
    wake: datetime
    identity: str


# Reading


def read_comment(comment: Comment) -> list[Line]:
    body = comment.body
    hinted = any(hint in body for hint in _BOARD_HINTS) or _may_have_work_line(body)
    return list(_protocol_lines(comment)) if hinted else []


def read_work_thread(comments: Iterable[Comment]) -> list[Line]:
    """The protocol lines of an ordinary issue, where only claims, blocks and collisions count."""
    return [line for c in comments if _may_have_work_line(c.body) for line in _protocol_lines(c)]


def _may_have_work_line(body: str) -> bool:
    return ":" in body and ("taking:" in body or "blocked:" in body or "R2 collision:" in body)


def _protocol_lines(comment: Comment) -> Iterator[Line]:
    in_patch = False
    for index, (line, fenced) in enumerate(mark_fenced(split_lines(comment.body))):
        place = (comment.id, index)
        # A claim counts even inside a code fence, as it does for the fleet's other tools (R13).
        if (bare := line.lstrip()).startswith("taking:"):
            yield Line(place, "claim", bare.removeprefix("taking:").strip(), comment)
        elif fenced:
            if in_patch and line.startswith("+- "):
                yield Line(place, "patch", line[1:], comment)
        elif line.startswith(_PATCH_HEADING):
            in_patch = True
        elif prefix := _PREFIX.match(line):
            kind, text = _PREFIXES[prefix[0]], line[prefix.end() :].strip()
            if kind == "struck_alarm":
                text = text.partition("~~")[0].strip()
            if text:
                yield Line(place, kind, text, comment)


@lru_cache(maxsize=4096)  # a plan asks for each claim's owner many times
def read_claim(text: str) -> tuple[str, datetime | None]:
    """The identity and the time of a claim line's text."""
    identity, word, time = [*text.split(maxsplit=3), "", "", ""][:3]
    return identity, parse_time(time.rstrip("~")) if word == "at" else None


def read_terms(body: str) -> tuple[Decimal, str] | None:
    """The budget and the attempt's token in a claim that `claim` wrote."""
    found = re.search(r"with a budget of (\S+) USD \(attempt `([\w-]{1,64})`\)", body)
    budget = found and parse_money(found[1])
    return (budget, found[2]) if found and budget else None


def read_status(text: str) -> StatusLine | None:
    found = _STATUS.match(text.removeprefix("in-progress "))
    if not found or not (wake := parse_time(found[4])):
        return None
    return StatusLine(int(found[1]), int(found[2]), int(found[3]), wake, found[5])


def read_collision(text: str) -> list[int]:
    """The pull requests that a ruling names, the kept one first."""
    return [int(number) for number in re.findall(r"#([0-9]{1,9})", text)]


def read_failure_reason(text: str) -> str:
    return text.partition(_DETAIL_SEPARATOR)[0]


# Writing


def claim(attempt: Attempt) -> str:
    body = (
        f"taking: {attempt.identity} at {format_time(attempt.claimed_at)}\n\n{MANAGERS_CLAIM}"
        f"{attempt.lane} with a budget of {attempt.budget:f} USD (attempt `{attempt.token}`)."
    )
    return body + (_AS_REWORK if attempt.rework else _AS_REPAIR if attempt.repair else "")


def claims_a_rework(body: str) -> bool:
    return _AS_REWORK in body


def claims_a_repair(body: str) -> bool:
    return _AS_REPAIR in body


def struck_comments(claims: Iterable[Line], why: str) -> Iterator[tuple[int, str]]:
    """Strike these claims through. Yields the id and the new body of each comment to edit."""
    for comment, group in groupby(claims, key=lambda claim: claim.comment):
        lines = split_lines(comment.body)
        for _, index in (claim.place for claim in group):
            lines[index] = f"~~{lines[index].strip()}~~"
        yield comment.id, "\n".join(lines).rstrip() + f"\n\n{_RELEASED}\n\nR13: {why}."


def died_subject(head: str | None) -> str:
    return f"blocked: {DIED}{head or 'unknown'}"


def died(
    attempt: Attempt, worktree: Worktree | None, identity: str, claim_stands: bool, happened: str
) -> str:
    """The comment of a reap. It counts the lane's work, and names none. `happened` is Markdown."""
    reworked = attempt.reworked_pull
    lacking = f"a push to #{reworked}" if reworked else "a pull request"
    lacking = "an open pull request" if attempt.turned_down else lacking
    kept = f"Its commits are on its branch, other changes in `refs/fleetrules/{attempt.branch}`."
    if attempt.keeps_worktree:
        kept = "Its worktree and branch are kept."
    parts = [
        died_subject(worktree.head if worktree else None),
        f"What happened: {happened}",
        f"{_WHOSE_LANE}{_attempt_name(attempt, identity)} ended without {lacking}. {kept}",
    ]
    if worktree and (work := _work_counted(worktree)):
        parts.append(f"It left {work}.")
    parts.append(
        f"On that machine, `fleetrules report` and `fleetrules logs {attempt.issue}` say more."
    )
    if claim_stands:
        parts.append(f"The claim stands until `fleetrules release {attempt.issue}`. {_ONE_MORE}")
    return "\n\n".join(parts)


def _work_counted(worktree: Worktree) -> str:
    counts = {
        "pushed commit": worktree.pushed,
        "unpushed commit": worktree.unpushed_count,
        "changed file": worktree.changed_count,
    }
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def is_about_another_attempt(body: str, attempt: Attempt, identity: str) -> bool:
    """Whether a `lane died` comment is about a different attempt, perhaps another machine's."""
    return _WHOSE_LANE in body and _WHOSE_LANE + _attempt_name(attempt, identity) not in body


def _attempt_name(attempt: Attempt, identity: str) -> str:
    return f"{attempt.identity or identity} at {format_time(attempt.claimed_at)}"


def reason_in(blocked: Line) -> str:
    """A `blocked:` line's text, and the last question below it or the line that it announces."""
    lines = list(mark_fenced(split_lines(blocked.comment.body)))[blocked.place[1] + 1 :]
    prose = [line.strip() for line, fenced in lines if line.strip() and not fenced]
    questions = [line for line in prose if _QUESTION.search(line)]
    announced = prose[:1] if blocked.text.endswith((":", "：")) else []
    return both_ends(" ".join((blocked.text, *(questions[-1:] or announced))))


def is_managers_block(text: str) -> bool:
    """Whether a manager wrote this `blocked:` line, and not the lane."""
    return text.startswith((DIED, _GAVE_UP))


def give_up_text(machine: str) -> str:
    return _GAVE_UP + machine


def give_up(issue: int, machine: str, why: str) -> str:
    return (
        f"blocked: {give_up_text(machine)}\n\n"
        f"R10: {why}. This machine tries again after `fleetrules release {issue}`."
    )


def collision_subject(kept: PullRequest, others: Sequence[PullRequest]) -> str:
    return f"keep #{kept.number} over: {_with_files(others)}"


def collision(kept: PullRequest, others: Sequence[PullRequest], identity: str) -> str:
    return (
        f"R2 collision: keep {_with_files([kept])} over: {_with_files(others)}\n\n"
        "R2 keeps the pull request with more changed files, and on a tie the earlier one."
        f" Ruled by {identity}; nothing was closed."
    )


def _with_files(pulls: Sequence[PullRequest]) -> str:
    return " ".join(f"#{pull.number} ({pull.changed_files} files)" for pull in pulls)


def patch(identity: str, diff: str) -> str:
    fence = fence_for(diff)  # a context line may be a fence of the rules file
    return (
        f"{_PATCH_HEADING}{identity}\n\n{fence}diff\n{diff}{fence}\n\n"
        "R8: no rule covered this case. To share the new one, `git apply` the patch and commit it."
    )


def relogin_text(program: str, machine: str) -> str:
    return f"relogin {program} on {machine}"


def alarm_text(line: str) -> str:
    return line.strip().removeprefix("needs-operator:").strip()


def alarm(text: str, explanation: str) -> str:
    return f"needs-operator: {text}\n\n{explanation}"


def resolved(text: str, explanation: str) -> str:
    return f"resolved: {text}\n\n{explanation}"


def failure_reason(failed: Failed) -> str:
    """A failure's reason for the board. A failed patch's reason holds board text: quote that."""
    if failed.reason.startswith(PATCH_FAILED):
        return PATCH_FAILED + quote(failed.reason.removeprefix(PATCH_FAILED))
    return failed.reason


def failure(failed: Failed, identity: str) -> str:
    cause = f"{_DETAIL_SEPARATOR}{quote(failed.cause, 300)}" if failed.cause else ""
    return (
        f"manager-tick: FAILED {failure_reason(failed)}{cause}\n\n"
        f"R10: reported by {identity}, once a day. `tick.log` there has every occurrence in full."
    )


def status(counts: StatusLine, cost: Decimal) -> str:
    return (
        f"in-progress {counts.in_progress} · blocked {counts.blocked}"
        f" · needs-operator {counts.needs_operator} · cost today {dollars(cost)}"
        f" · wake {format_time(counts.wake)} · by {counts.identity}"
    )
