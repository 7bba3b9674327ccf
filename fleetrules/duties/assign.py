"""Gives every issue its verdict, and starts those at the head of the queue (R1, R7, R14, R21)."""

from fleetrules import holds
from fleetrules.duties import launch, release
from fleetrules.duties.draft import Draft
from fleetrules.facts import breaker, money
from fleetrules.formats import log_lines
from fleetrules.holds import Candidate, Held, Why
from fleetrules.model.board import READY_LABEL, REWORK_LABEL, Issue
from fleetrules.model.plans import Verdict

_FREE = Why("ready, unclaimed and undelivered", setting="priority-labels")
_REWORK = Why(f"{REWORK_LABEL} asks for one more turn", setting="priority-labels")


def assign(draft: Draft, *, may_start: bool = True) -> None:
    """The verdicts come from the very checks that choose the dispatches."""
    pending = {attempt.issue: attempt for attempt in draft.attempts() if attempt.pending}
    verdicts: dict[int, Verdict] = {}
    queue = []
    for number, issue in sorted(draft.survey.issues.items()):
        if number == draft.settings.board_issue and not issue.has_label(READY_LABEL):
            continue
        candidate = holds.candidate(draft, issue, pending.get(number), may_start=may_start)
        if held := holds.on_its_own(draft, candidate):
            verdicts[number] = _verdict(candidate, held)
            if may_start and (issue.has_label(READY_LABEL) or candidate.is_rework):
                _explain(draft, issue, held)
        else:
            queue.append(candidate)

    claims = []
    short_of_money: Candidate | None = None
    for position, candidate in enumerate(_in_order(draft, queue), start=1):
        held = holds.in_the_queue(draft, candidate._replace(behind=short_of_money))
        verdicts[candidate.number] = _verdict(candidate, held, position)
        if held is None:
            claims.append(launch.claim(draft, candidate))
        elif held.hold.code == "budget":
            short_of_money = short_of_money or candidate
        elif may_start:
            _explain(draft, candidate.issue, held)

    if may_start:
        _explain_budget(draft, short_of_money, all_start=0 < len(claims) == len(queue))
        for number, attempt in pending.items():
            verdict = verdicts.get(number)
            if verdict and verdict.reason not in ("dispatch", "claim_unseen"):
                release.release(draft, attempt, f"no lane was started for it ({verdict.rule})")
        # All claims go first, so that one wait and one more read serve them all.
        launch.start(draft, claims)
    draft.give(verdicts.values())


def _in_order(draft: Draft, queue: list[Candidate]) -> list[Candidate]:
    priorities = draft.settings.priority_labels
    # A trial of the machine is wasted on an issue that may be failing for reasons of its own.
    failures = breaker.latest_failures(draft) if breaker.is_tripped(draft) else []
    suspects = [attempt.issue for attempt in failures]

    def key(candidate: Candidate) -> tuple[bool, bool, int, int, int]:
        number, has_label = candidate.number, candidate.issue.has_label
        # An issue that takes no comments, such as a locked one, must not use up a slot each wake.
        latest = [attempt.ending for attempt in draft.attempts_on(number)[-2:]]
        unclaimable = latest == ["unposted", "unposted"]
        rank = next((i for i, name in enumerate(priorities) if has_label(name)), len(priorities))
        return candidate.own is None, unclaimable, suspects.count(number), rank, number

    return sorted(queue, key=key)


def _verdict(candidate: Candidate, held: Held | None, position: int | None = None) -> Verdict:
    policy, why = candidate.policy, held.why if held else _REWORK if candidate.is_rework else _FREE
    return Verdict(
        candidate.number,
        candidate.issue.title,
        held.hold.rule if held else "R1",
        held.hold.code if held else "dispatch",
        why.evidence,
        why.remedy,
        policy.cite(why.setting) if why.setting else None,
        position,
        by_label=tuple(map(policy.cite, candidate.set_by_label)),
    )


def _explain(draft: Draft, issue: Issue, held: Held) -> None:
    """Tell the log, or the board, about a hold that deserves it."""
    number, code = issue.number, held.hold.code
    if held.why.trouble:
        draft.fail(log_lines.unknown(held.why.trouble))
    elif code in ("claimed", "running", "lane_ending", "lane_died") and draft.live_claims(number):
        draft.note(log_lines.skip_claimed(number))
    elif code == "delivered" and (pull := draft.survey.any_pull_request(number)):
        draft.note(log_lines.skip_delivered(number, pull))


def _explain_budget(draft: Draft, short_of_money: Candidate | None, *, all_start: bool) -> None:
    cap, charged = draft.settings.daily_budget, money.tally(draft).charged
    if charged >= cap and not all_start:
        draft.note(log_lines.budget_closed(charged, cap))
    elif short_of_money:
        draft.note(
            log_lines.budget_closed(charged + short_of_money.policy.settings.lane_budget, cap)
        )
