"""The status line, and the one comment a day that carries it and the dashboard."""

from collections.abc import Iterator, Sequence

from fleetrules import holds
from fleetrules.duties.draft import Draft
from fleetrules.facts import capacity, fate, halts
from fleetrules.facts.capacity import Tally
from fleetrules.formats import protocol
from fleetrules.formats.protocol import StatusLine
from fleetrules.formats.text import dollars, duration, format_time, measured, quote
from fleetrules.model.actions import PostStatus
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import READY_LABEL
from fleetrules.model.lanes import Halt
from fleetrules.model.plans import Reason, Status, Verdict

# The status line's counts, and the one comment a day that carries it.


def status(draft: Draft) -> Status:
    if draft.board.error:
        last = protocol.read_status(draft.lanes.last_status)
        counts = (last.in_progress, last.blocked, last.needs_operator) if last else (0, 0, 0)
    else:
        blocked = set(fate.blocked(draft))
        counts = (len(_in_progress(draft, blocked)), len(blocked), len(draft.open_alarms))
    tally = capacity.tally(draft)
    line = protocol.status(StatusLine(*counts, draft.now, draft.settings.identity), tally.measured)
    body = line if draft.board.error else f"{line}\n\n{_dashboard(draft, tally)}"
    return Status(*counts, tally.measured, tally.charged, draft.settings.daily_budget, line, body)


def post_status(draft: Draft, current: Status) -> None:
    survey, settings = draft.survey, draft.settings
    todays = [
        line.comment.id
        for said, line in survey.statuses()
        if said.identity == settings.identity and said.wake.date() == draft.now.date()
        if line.place[1] == 0 and survey.is_own(line.comment)
        if survey.is_today(line.comment.created_at)
    ]
    comment_id = todays[-1] if todays else None
    issue = settings.board_issue
    draft.add(
        PostStatus(id="status", rule="R10", issue=issue, comment_id=comment_id, body=current.body)
    )


def _in_progress(draft: Draft, blocked: set[int]) -> set[int]:
    survey = draft.survey
    started = {attempt.key for attempt in draft.starting}
    found = {
        attempt.issue
        for attempt in draft.attempts()
        if capacity.holds_slot(draft, attempt)
        or (attempt.key in started and not attempt.failed_at_once)
    }
    for number, issue in survey.issues.items():
        claims = draft.live_claims(number)
        if not claims or issue.state != "open" or not issue.has_label(READY_LABEL):
            continue
        said_blocked = any(
            line.place > claims[-1].place for line in survey.lines(number, "blocked")
        )
        if not (number in blocked or said_blocked or survey.trusted_pull_request(number)):
            found.add(number)
    return found


# What stands under the status line. It is read on a phone, so it is narrow and always short.

_MAX_ROWS = 8
_MAX_NUMBERS = 5


def _dashboard(draft: Draft, tally: Tally) -> str:
    money = (
        f"**Money:** {quote(dollars(tally.charged))} charged of"
        f" {quote(dollars(draft.settings.daily_budget))} today,"
        f" {quote(dollars(tally.measured))} of it measured."
    )
    parts = (
        _table("Lane | State | Cost", list(_lanes(draft))),
        _table("Waiting | Issues", list(_waiting(draft.verdicts)), most=len(holds.HOLDS)),
        _section("Blocked", [f"#{n} {quote(why, 120)}" for n, why in fate.blocked(draft).items()]),
        _section("Paused", [_pause(pause.halt, draft) for pause in halts.pauses(draft)]),
        _bullets("Open alarms", draft.open_alarms),
        _bullets("Cannot be read", [f"{u.reason} ({u.place})" for u in draft.unknowns]),
        money,
    )
    return "\n\n".join(part for part in parts if part)


def _lanes(draft: Draft) -> Iterator[str]:
    """Lanes at work, then those that ended today, latest first."""
    starting = {attempt.key for attempt in draft.starting}
    active, over = [], []
    for attempt in draft.attempts():
        if capacity.holds_slot(draft, attempt) or (attempt.pending and attempt.key in starting):
            active.append(attempt)
        elif attempt.tried and attempt.ended_at and attempt.ended_at.date() == draft.now.date():
            over.append(attempt)
    for attempt in active:
        age = (draft.now - (attempt.started_at or draft.now)).total_seconds()
        limit = dollars(attempt.budget or draft.settings.lane_budget)
        waiting = draft.lane(attempt).waiting
        state = (
            f"waiting {duration(age)}: {quote(waiting)}" if waiting else f"running {duration(age)}"
        )
        yield f"{_name(draft, attempt)} | {state} | ≤ {limit}"
    for attempt in sorted(over, key=lambda a: a.ended_at or draft.now, reverse=True):
        age = (draft.now - (attempt.ended_at or draft.now)).total_seconds()
        state = "failed" if attempt.failed else attempt.ending or "ended"
        state += f" {duration(age)} ago" + f", #{attempt.pull_request}" * bool(attempt.pull_request)
        if attempt.reason and attempt.issue not in fate.blocked(draft):
            state += f": {quote(attempt.reason)}"
        yield f"{_name(draft, attempt)} | {state} | {measured(attempt.cost)}"


def _pause(halt: Halt, draft: Draft) -> str:
    waits = halt.trial_at and draft.now < halt.trial_at
    until = (
        f"until {format_time(halt.trial_at)}" if halt.trial_at and waits else "but for one trial"
    )
    return f"{quote(halt.agent or '')} {until}: {quote(halt.reason)}"


def _name(draft: Draft, attempt: Attempt) -> str:
    issue = draft.survey.issues.get(attempt.issue)
    return f"#{attempt.issue}" + (f" {quote(issue.title, 24)}" if issue and issue.title else "")


def _waiting(verdicts: tuple[Verdict, ...]) -> Iterator[str]:
    groups: dict[Reason, list[Verdict]] = {}
    for verdict in verdicts:
        groups.setdefault(verdict.reason, []).append(verdict)
    for code, hold in holds.as_listed().items():
        group = sorted(groups.get(code, ()), key=lambda verdict: verdict.position or 0)
        if group and hold.waits_for != "nothing":
            numbers = " ".join(f"#{verdict.issue}" for verdict in group[:_MAX_NUMBERS])
            more = f" +{len(group) - _MAX_NUMBERS}" if len(group) > _MAX_NUMBERS else ""
            yield f"{hold.words} ({group[0].rule}) | {numbers}{more}"


def _table(header: str, rows: list[str], most: int = _MAX_ROWS) -> str:
    if not rows:
        return ""
    rule = " | ".join("---" for _ in header.split("|"))
    shown = rows[:most] + ([f"+{len(rows) - most} more"] if len(rows) > most else [])
    return "\n".join(f"| {row} |" for row in (header, rule, *shown))


def _bullets(title: str, texts: Sequence[str]) -> str:
    return _section(title, [quote(text, 120) for text in texts])


def _section(title: str, items: list[str]) -> str:
    if not items:
        return ""
    more = [f"+{len(items) - _MAX_ROWS} more"] if len(items) > _MAX_ROWS else []
    return "\n".join([f"**{title}**", *(f"- {item}" for item in (*items[:_MAX_ROWS], *more))])
