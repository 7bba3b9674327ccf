"""Gives every issue its verdict, and starts those at the head of the queue (R1, R7, R14, R21)."""

from fleetrules.duties import breaker, launch, release
from fleetrules.duties.gate import Gate
from fleetrules.facts import holds
from fleetrules.facts.draft import Draft
from fleetrules.facts.holds import Hold
from fleetrules.formats import log_lines
from fleetrules.model.attempt import Attempt, lane_name
from fleetrules.model.board import READY_LABEL, Issue
from fleetrules.model.plans import Verdict
from fleetrules.model.trouble import Unknown

_NEXT_WAKE = Hold("R1", "next_wake", "it is free, and the next wake can start it")


def assign(draft: Draft, *, may_start: bool) -> tuple[Verdict, ...]:
    """The verdicts come from the very checks that choose the dispatches."""
    pending = {attempt.issue: attempt for attempt in draft.attempts() if attempt.pending}
    verdicts: dict[int, Verdict] = {}
    queue = []
    for number, issue in sorted(draft.survey.issues.items()):
        if number == draft.settings.board_issue and not issue.has_label(READY_LABEL):
            continue
        if held := holds.hold(draft, issue, pending.get(number)):
            verdicts[number] = _verdict(draft, issue, held)
            if may_start:
                _explain(draft, issue, held)
        else:
            queue.append(issue)

    gate, chosen = Gate(draft), []
    for position, issue in enumerate(_in_order(draft, queue, pending), start=1):
        own = pending.get(issue.number)
        held = gate.closed or gate.check()
        if held is None and may_start and _has_its_turn(draft, issue, own):
            attempt = launch.resumed(draft, own) if own else launch.new_attempt(draft, issue.number)
            chosen.append(attempt)
            gate.admit(attempt, posts_claim=own is None)
            held = Hold(
                "R1", "dispatch", "ready, unclaimed and undelivered", None, "priority-labels"
            )
        verdicts[issue.number] = _verdict(draft, issue, held or _NEXT_WAKE, position)

    if may_start:
        gate.report()
        _release_unused(draft, pending, verdicts)
        launch.launch(draft, chosen)
    return tuple(verdicts[number] for number in sorted(verdicts))


def _has_its_turn(draft: Draft, issue: Issue, own: Attempt | None) -> bool:
    """A new claim takes a comment, and never follows the old one's end in the same wake."""
    return own is not None or (draft.comments_left > 0 and issue.number not in draft.ended_now)


def _in_order(draft: Draft, queue: list[Issue], pending: dict[int, Attempt]) -> list[Issue]:
    priorities = draft.settings.priority_labels
    # A trial of the machine is wasted on an issue that may be failing for reasons of its own.
    suspects = (
        [a.issue for a in breaker.latest_failures(draft)] if breaker.is_tripped(draft) else []
    )

    def key(issue: Issue) -> tuple[bool, bool, int, int, int]:
        number = issue.number
        # An issue that takes no comments, such as a locked one, must not use up a slot each wake.
        latest = [attempt.ending for attempt in draft.attempts_on(number)[-2:]]
        unclaimable = latest == ["unposted", "unposted"]
        rank = next(
            (i for i, name in enumerate(priorities) if issue.has_label(name)), len(priorities)
        )
        return number not in pending, unclaimable, suspects.count(number), rank, number

    return sorted(queue, key=key)


def _verdict(draft: Draft, issue: Issue, held: Hold, position: int | None = None) -> Verdict:
    source = draft.cite(held.setting) if held.setting else None
    return Verdict(
        issue.number,
        issue.title,
        held.rule,
        held.reason,
        held.evidence,
        held.remedy,
        source,
        position,
    )


def _explain(draft: Draft, issue: Issue, held: Hold) -> None:
    """Tell the log, or the board, about a hold that deserves it."""
    number = issue.number
    if not issue.has_label(READY_LABEL):
        return
    at_work = held.reason in ("claimed", "running", "lane_ending", "lane_died")
    if at_work and draft.live_claims(number):
        draft.notes.append(log_lines.skip_claimed(number))
    elif held.reason == "delivered" and (pull := draft.survey.any_pull_request(number)):
        draft.notes.append(log_lines.skip_delivered(number, pull))
    elif held.reason == "folder_in_use":
        unknown = Unknown(f"{draft.lanes.lane_root}/{lane_name(number)}", held.evidence, number)
        draft.failures.append(log_lines.unknown(unknown))


def _release_unused(
    draft: Draft, pending: dict[int, Attempt], verdicts: dict[int, Verdict]
) -> None:
    for number, attempt in pending.items():
        verdict = verdicts.get(number)
        if verdict and verdict.reason not in ("dispatch", "claim_unseen"):
            release.release(draft, attempt, f"no lane was started for it ({verdict.rule})")
