"""The status line's counts, and the one comment a day that carries it."""

from fleetrules.duties import dashboard
from fleetrules.duties.draft import Draft
from fleetrules.facts import blockage, money, occupancy
from fleetrules.formats import protocol
from fleetrules.formats.protocol import StatusLine
from fleetrules.model.actions import PostStatus
from fleetrules.model.board import READY_LABEL
from fleetrules.model.plans import Status


def status(draft: Draft) -> Status:
    if draft.board.error:
        last = protocol.read_status(draft.lanes.last_status)
        counts = (last.in_progress, last.blocked, last.needs_operator) if last else (0, 0, 0)
    else:
        blocked = set(blockage.blocked(draft))
        counts = (len(_in_progress(draft, blocked)), len(blocked), len(draft.open_alarms))
    tally = money.tally(draft)
    line = protocol.status(StatusLine(*counts, draft.now, draft.settings.identity), tally.measured)
    body = line if draft.board.error else f"{line}\n\n{dashboard.render(draft, tally)}"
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
        if occupancy.holds_slot(draft, attempt)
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
