"""Tells the board of each FAILED line, once for each reason and UTC day (R10)."""

from fleetrules.duties.draft import Draft
from fleetrules.formats import protocol
from fleetrules.formats.quoting import stands_for


def report_failures(draft: Draft) -> None:
    survey, settings = draft.survey, draft.settings
    said = {
        protocol.read_failure_reason(line.text)
        for line in survey.lines(settings.board_issue, "failed")
        if survey.is_today(line.comment.created_at)
    }
    # A turn is judged only once, so its failure must outlast a wake that could not post it.
    judged_today = [
        attempt.failed
        for attempt in draft.attempts()
        if attempt.failed and attempt.judged_at and attempt.judged_at.date() == draft.now.date()
    ]
    for failed in (*draft.failures, *judged_today):
        reason = protocol.failure_reason(failed)
        if not any(stands_for(posted, reason) for posted in said):
            said.add(reason)
            subject, body = (
                f"manager-tick: FAILED {reason}",
                protocol.failure(failed, settings.identity),
            )
            draft.post("failure", "R10", settings.board_issue, subject, body)
