"""The status line, and the one comment a day that carries it and the dashboard."""

from collections.abc import Iterator

from fleetrules import holds
from fleetrules.duties.draft import Draft
from fleetrules.facts import blocks, capacity, fate, halts, pool, quota, review
from fleetrules.facts.capacity import Tally
from fleetrules.formats import log_lines, protocol
from fleetrules.formats.protocol import StatusLine
from fleetrules.formats.text import (
    counted,
    dollars,
    duration,
    first_few,
    format_cost,
    format_time,
    quote,
)
from fleetrules.model.actions import PostStatus
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import READY_LABEL
from fleetrules.model.plans import Reason, Status, Verdict
from fleetrules.model.trouble import Unknown

_MAX_ROWS = 8
_MAX_NUMBERS = 5


def status(draft: Draft) -> Status:
    if draft.board.error:
        last = protocol.read_status(draft.lanes.last_status)
        counts = (last.in_progress, last.blocked, last.needs_operator) if last else (0, 0, 0)
    else:
        blocked = set(draft.blocked)
        counts = (len(_in_progress(draft, blocked)), len(blocked), len(draft.open_alarms))
    tally = capacity.tally(draft)
    line = protocol.status(StatusLine(*counts, draft.now, draft.settings.identity), tally.measured)
    body = line if draft.board.error else f"{line}\n\n{_dashboard(draft, tally)}"
    return Status(*counts, tally.measured, tally.charged, draft.settings.daily_budget, line, body)


def post_status(draft: Draft, body: str) -> None:
    survey, settings = draft.survey, draft.settings
    todays = [
        line.comment.id
        for said, line in survey.statuses()
        if said.identity == settings.identity and said.wake.date() == draft.now.date()
        if line.place[1] == 0 and survey.is_our_account(line.comment.author)
        if survey.is_today(line.comment.created_at)
    ]
    comment_id = todays[-1] if todays else None
    issue = settings.board_issue
    draft.add(PostStatus(id="status", rule="R10", issue=issue, comment_id=comment_id, body=body))


def _in_progress(draft: Draft, blocked: set[int]) -> set[int]:
    survey = draft.survey
    found = {
        attempt.issue
        for attempt in draft.attempts()
        if capacity.holds_slot(draft, attempt)
        or (attempt in draft.starting and not attempt.failed_at_once)
    }
    for number, issue in survey.issues.items():
        claims = draft.live_claims(number)
        if not claims or issue.state != "open" or not issue.has_label(READY_LABEL):
            continue
        said_blocked = survey.blocked_after(number, claims[-1])
        if not (number in blocked or said_blocked or survey.trusted_pull_request(number)):
            found.add(number)
    return found


def _dashboard(draft: Draft, tally: Tally) -> str:
    """The text under the status line. It is read on a phone, so it is narrow and short.

    It holds nothing that a lane printed or named, since anyone may be able to read it.
    """
    money = (
        f"**Money:** {quote(dollars(tally.charged))} charged of"
        f" {quote(dollars(draft.settings.daily_budget))} today,"
        f" {quote(dollars(tally.measured))} of it measured."
    )
    if draft.lanes.pool and (cap := draft.lanes.pool.daily_budget) is not None:
        money += (
            f" The pool: {quote(dollars(pool.charged(draft)))} of {quote(dollars(cap))} in 24 h."
        )
    blocked = {n: blocks.why_blocked_in_our_words(draft, n) for n in draft.blocked}
    parts = (
        _table("Lane | State | Cost", list(_lane_rows(draft))),
        _table("Waiting | Issues", list(_waiting_rows(draft.verdicts)), most=len(holds.HOLDS)),
        _section("Blocked", [f"#{n} {quote(why, 120)}" for n, why in blocked.items()]),
        _section("To review", list(map(_review_line, review.open_pulls(draft)))),
        _section("Paused", [_pause_line(pause, draft) for pause in halts.pauses(draft)]),
        _section("Subscriptions", list(map(_quota_line, quota.readings(draft)))),
        _section("Open alarms", [quote(text, 120) for text in draft.open_alarms]),
        _section("Cannot be read", list(map(_unknown_line, draft.unknowns))),
        money,
    )
    return "\n\n".join(part for part in parts if part)


def _lane_rows(draft: Draft) -> Iterator[str]:
    """A row for each lane at work, then for each that ended today, latest first."""
    active, over, blocked = [], [], draft.blocked
    for attempt in draft.attempts():
        if capacity.holds_slot(draft, attempt) or (attempt.pending and attempt in draft.starting):
            active.append(attempt)
        elif attempt.tried and attempt.ended_at and attempt.ended_at.date() == draft.now.date():
            over.append(attempt)
    for attempt in active:
        so_far = duration((draft.now - (attempt.started_at or draft.now)).total_seconds())
        limit = dollars(attempt.budget or draft.settings.lane_budget)
        waiting = draft.lane(attempt).waiting
        doing = "repairing" if attempt.repair else "running"
        state = f"waiting {so_far}: {quote(waiting)}" if waiting else f"{doing} {so_far}"
        yield f"{_issue_and_title(draft, attempt)} | {state} | ≤ {limit}"
    for attempt in sorted(over, key=lambda a: a.ended_at or draft.now, reverse=True):
        age = (draft.now - (attempt.ended_at or draft.now)).total_seconds()
        state = "failed" if attempt.failed else attempt.ending or "ended"
        state = "ended" if state == "died" else state  # `Blocked` says how
        state = f"{'ended' if attempt.tryout else state} {duration(age)} ago"
        if attempt.pull_request:
            state += f", #{attempt.pull_request}"
        if attempt.issue not in blocked and (why := _how_it_ended(attempt)):
            state += f": {quote(why)}"
        yield f"{_issue_and_title(draft, attempt)} | {state} | {format_cost(attempt.cost)}"


def _how_it_ended(attempt: Attempt) -> str:
    if attempt.turn and attempt.turn.cause:
        return fate.FAILURE_WORDS[attempt.turn.cause]
    return attempt.without_its_words().reason


def _unknown_line(unknown: Unknown) -> str:
    cause = log_lines.unknown(unknown).cause
    return quote(f"{cause} ({unknown.place})" if cause else unknown.place, 120)


def _review_line(own: review.OwnPull) -> str:
    refused = f"; its agent was refused {counted(len(own.denied), 'tool')}" if own.denied else ""
    return f"#{own.pull} for #{own.issue}: {own.standing}{refused}"


def _pause_line(pause: halts.Pause, draft: Draft) -> str:
    halt, until = pause.halt, "but for one trial"
    if halt.trial_at and draft.now < halt.trial_at:
        until = f"until {format_time(halt.trial_at)}"
    return f"{quote(halt.subject)} {until}: {pause.why}"


def _quota_line(reading: quota.Reading) -> str:
    words = f"{reading.run.attempt.agent}: {reading.quota.used_percent}% used"
    return f"{quote(words, 120)}, until {format_time(reading.quota.resets_at)}"


def _issue_and_title(draft: Draft, attempt: Attempt) -> str:
    if attempt.tryout:  # which is stored under the board issue's number
        return "`doctor --try`"
    issue = draft.survey.issues.get(attempt.issue)
    return f"#{attempt.issue}" + (f" {quote(issue.title, 24)}" if issue and issue.title else "")


def _waiting_rows(verdicts: tuple[Verdict, ...]) -> Iterator[str]:
    groups: dict[Reason, list[Verdict]] = {}
    for verdict in verdicts:
        groups.setdefault(verdict.reason, []).append(verdict)
    for code, hold in holds.holds_by_code().items():
        group = sorted(groups.get(code, ()), key=lambda verdict: verdict.position or 0)
        if group and hold.waits_for != "nothing":
            numbers = first_few([f"#{verdict.issue}" for verdict in group], _MAX_NUMBERS)
            yield f"{hold.words} | {' '.join(numbers)}"


def _table(header: str, rows: list[str], most: int = _MAX_ROWS) -> str:
    if not rows:
        return ""
    rule = " | ".join("---" for _ in header.split("|"))
    return "\n".join(f"| {row} |" for row in (header, rule, *first_few(rows, most)))


def _section(title: str, items: list[str]) -> str:
    bullets = (f"- {item}" for item in first_few(items, _MAX_ROWS))
    return "\n".join([f"**{title}**", *bullets]) if items else ""
