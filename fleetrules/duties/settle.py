"""Settles our lanes: judges each turn, books its cost, reaps it, and at last archives it."""

from collections import Counter
from collections.abc import Container
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from fleetrules.agents.causes import CONSEQUENCES, was_free
from fleetrules.duties import alarms, release
from fleetrules.duties.draft import After, Draft
from fleetrules.facts import blocks, capacity, fate, halts, prices, quota, repair, rework
from fleetrules.formats import protocol
from fleetrules.formats.text import format_cost, one_line, quote
from fleetrules.holds import MAX_ISSUE_COMMENTS
from fleetrules.model.actions import Archive, Book, EndLane
from fleetrules.model.attempt import Attempt, Ending, Turn, Worktree
from fleetrules.model.board import READY_LABEL, REWORK_LABEL
from fleetrules.model.lanes import Cost
from fleetrules.model.trouble import Failed
from fleetrules.state import State, true_time

_LONGEST_WAIT_FOR_ROOM = timedelta(minutes=10)
_LATE_CLAIM_WAIT = timedelta(hours=1)  # how long a claim that seemed not to land may still show


# Judging (R15) and booking (R14)


def judge_turns(draft: Draft, only: Container[str] | None = None) -> None:
    """Judge each turn that has ended, or `only` those of the attempts with these keys."""
    for attempt in draft.attempts():
        lane = draft.lane(attempt)
        if attempt.stage in ("intended", "claimed") and lane.started_at:
            # The wake that started it was killed before it could say so, or the state is a backup.
            attempt = attempt.moved("claimed", taken_labels=_labels_it_took(draft, attempt))
            attempt = attempt.moved("running", started_at=lane.started_at)
            draft.record(attempt, "running", "R1")
        if only is not None and attempt.key not in only:
            continue
        turn = draft.run(attempt).turn
        if turn and attempt.judged_at is None:
            if not _fate_needs_unread_rules(draft, attempt, turn):
                _judge(draft, attempt, turn)
        elif not turn and lane.alive is False and lane.progress and not attempt.progress:
            # It was stopped or lost, and this is all that will ever be known of its spending.
            draft.record(replace(attempt, progress=lane.progress), "progress", "R14")
    book_costs(draft)


def _labels_it_took(state: State, attempt: Attempt) -> tuple[str, ...]:
    """A backup may lack the record of them. No lane starts without the label that asked for it."""
    taken = set(attempt.taken_labels)
    if attempt.rework:
        taken.add(REWORK_LABEL)
    elif state.settings.claim_removes_ready and not attempt.repair:
        taken.add(READY_LABEL)
    return tuple(sorted(taken))


def failed_at_once(state: State, keys: Container[str]) -> dict[str, Turn]:
    """The turns that never ran or failed at once, of the unjudged attempts with these keys."""
    return {
        attempt.key: turn
        for attempt in state.attempts()
        if attempt.key in keys and attempt.judged_at is None
        if (turn := state.run(attempt).turn)
        if not turn.ran or fate.of_attempt(state, attempt).at_once
    }


def _fate_needs_unread_rules(state: State, attempt: Attempt, turn: Turn) -> bool:
    """Whether `zero-cost-fails` or `trusted-authors` would decide, and may not have been read."""
    if not (state.policy.unknowns and turn.ran):
        return False
    survey, issue = state.survey, attempt.issue
    untrusted = survey.any_pull_request(issue) and not survey.trusted_pull_request(issue)
    return was_free(turn) or bool(untrusted)


def _judge(draft: Draft, attempt: Attempt, turn: Turn) -> None:
    found = fate.of_attempt(draft, attempt)
    turn = replace(turn, cause=found.cause, ended_at=_true_end(draft, attempt, turn))
    reason, consequence = _failure_reason(turn), found.consequence
    free = was_free(turn) and draft.settings.zero_cost_fails
    failed = _failure(attempt.issue, turn, reason, free) if found.cause else None

    needs: After = ()
    if consequence and consequence.halt == "login":
        needs = alarms.halt_login(draft, attempt, turn.ended_at, reason)
    judged = attempt.moved(
        "judged" if attempt.stage in ("claimed", "running") else attempt.stage,
        turn=turn,
        judged_at=draft.now,
        ended_at=turn.ended_at,
        failed=failed,
        failed_at_once=found.at_once,
        excused=bool(consequence and not consequence.uses_attempt),
        reason=attempt.reason or reason,
    )
    if failed:
        draft.fail(failed)
    else:
        draft.note(f"{attempt.lane} finished its turn (cost {format_cost(turn.cost)})")
    draft.record(judged, "judged", "R15", needs)


def _true_end(state: State, attempt: Attempt, turn: Turn) -> datetime:
    """When the turn ended. A stamp before its start, or in the future, is a wrong clock's."""
    now, started = true_time(state), attempt.started_at or turn.ended_at
    if started <= turn.ended_at <= now:
        return turn.ended_at
    return min(now, started + timedelta(seconds=turn.seconds))


def _failure_reason(turn: Turn) -> str:
    """Why the turn failed, in the program's own words if it gave any."""
    if turn.cause is None:
        return ""
    if turn.cause == "denied":
        return one_line(f"permission denied for {', '.join(turn.denied)}", 200)
    if turn.error:
        return one_line(turn.error, 200)
    if turn.cause == "login" and turn.cost == 0:
        return "it cost nothing, so the login may be dead"
    return "" if turn.cause in ("crash", "free") else CONSEQUENCES[turn.cause].words


def _failure(issue: int, turn: Turn, reason: str, free: bool) -> Failed:
    cause = fate.FAILURE_WORDS[turn.cause or "crash"]
    subject, cost = f"dispatch for #{issue}", f"cost {format_cost(turn.cost)}"
    failed = partial(Failed, kind="turn")
    if not turn.ran:
        return failed(f"{subject} could not start", reason, "" if turn.cause == "crash" else cause)
    if free:
        return failed(f"R15: {subject} reported $0.00 cost", reason, cause)
    facts, cause = f"{turn.outcome}, {cost}", f"{cause}, {cost}"
    if reason:
        facts += f": {reason}"
    if code := turn.exit_code:
        return failed(
            f"{subject} exited non-zero", f"exit {code}, {facts}", f"exit {code}, {cause}"
        )
    if not turn.printed:
        return failed(f"{subject} produced empty output", turn.error, cause)
    return failed(f"{subject} reported a failure", facts, cause)


def book_costs(draft: Draft) -> None:
    """Add each measured cost to its day's cost file, exactly once.

    First store how many lines with this amount the file will hold, then add the line, then store
    that it is booked. After a kill between these steps, the count tells whether it was written.
    """
    unbooked = [a for a in draft.attempts() if a.cost is not None and not a.booked]
    in_file = Counter(draft.budget.costs)
    needs: After = ()  # in a chain: a count is right only if every booking before it happened
    for attempt in sorted(unbooked, key=lambda a: (a.booking is None, a.booking or 0)):
        day, amount = capacity.day_of(attempt), attempt.cost
        unreadable = any(u.issue in (None, attempt.issue) for u in draft.budget.unknowns)
        if day is None or amount is None or unreadable:
            continue
        if not capacity.is_in_cost_file(draft, attempt):
            in_file[Cost(day, amount)] += 1
            attempt = replace(attempt, booking=in_file[Cost(day, amount)])
            needs = draft.record(attempt, "booking", "R14", needs)
            id = f"book {attempt.key}"
            needs = draft.add(
                Book(id=id, rule="R14", issue=attempt.issue, day=day, amount=amount, needs=needs)
            )
        needs = draft.record(replace(attempt, booked=True), "booked", "R14", needs)


# Reaping


def end_orphans(draft: Draft) -> None:
    """End each agent whose supervisor is gone. That cannot wait for GitHub or a sound clock."""
    for attempt in draft.attempts():
        if draft.lane(attempt).is_orphaned:
            _end_lane(draft, attempt, "its supervisor is gone, so nothing counted its spending")


def collect_jobs(draft: Draft) -> None:
    """Fetch the log and result of each Job that has ended. The cluster does not keep them long."""
    for attempt, lane, *_ in draft.runs():
        if not attempt.keeps_worktree and lane.turn and not lane.receipt:
            draft.before_any_record(attempt, _end_lane(draft, attempt, "its Job has ended"))


def reap_lanes(draft: Draft) -> None:
    """Settle the lanes that ended (R3, R17): quietly if they delivered, else with a comment."""
    for attempt in draft.attempts():
        if attempt.issue not in draft.survey.issues or draft.lane(attempt).is_orphaned:
            continue
        if attempt.settled and _was_reopened(draft, attempt):
            attempt = replace(attempt, settled=False)
            draft.record(attempt, "reopened", "R3")
        if attempt.settled or draft.lane(attempt).unknown or draft.unknown_for(attempt.issue):
            continue
        attempt = _note_turned_down(draft, attempt)
        if _has_unrecorded_successor(draft, attempt):
            _record_ending(draft, attempt, "released", (), None)
        elif _should_stop_on_close(draft, attempt):
            needs = _end_lane(
                draft, attempt, f"its issue is {draft.survey.issues[attempt.issue].state}"
            )
            _record_ending(draft, attempt, "closed", needs, None)
        elif _has_waited_too_long(draft, attempt):
            _end_lane(draft, attempt, "its site found no room for it in ten minutes")
        elif attempt.stage in ("running", "judged") or _ending_may_change(draft, attempt):
            _reap(draft, attempt)


def _was_reopened(draft: Draft, attempt: Attempt) -> bool:
    undelivered = attempt.ending in ("died", "closed") and not draft.survey.is_finished_for(attempt)
    return undelivered and bool(draft.live_claims_of(attempt))


def _has_unrecorded_successor(draft: Draft, attempt: Attempt) -> bool:
    """Whether a later claim of ours has replaced this one, unknown to a state from a backup."""
    if attempt.stage != "running" or draft.lane(attempt).alive:
        return False
    ours = draft.survey.claims_of(attempt)
    if not ours or draft.live_claims_of(attempt):
        return False
    claims = draft.survey.claims_under_our_name(attempt.issue)
    return any(claim.place > ours[0].place for claim in claims)


def _should_stop_on_close(draft: Draft, attempt: Attempt) -> bool:
    if not draft.settings.stop_on_close or draft.policy.unknowns:  # that setting may be mistyped
        return False
    lane, survey = draft.lane(attempt), draft.survey
    closed = survey.is_closed(attempt.issue) and not survey.delivery_of(attempt)
    return bool(closed and attempt.stage == "running" and lane.alive and not lane.turn)


def _ending_may_change(draft: Draft, attempt: Attempt) -> bool:
    """Whether an ended attempt must be reaped again.

    Its pull request can be closed unmerged or appear after the reap, and its issue be reopened.
    """
    if attempt.stage != "ended":
        return False
    pull, history = draft.survey.delivery_of(attempt), draft.attempts_on(attempt.issue)
    if any(a.claimed_at > attempt.claimed_at and (a.tried or a.pending) for a in history):
        # The issue is a later attempt's now; only the merge of this one's own delivery is news.
        merged = pull.number if pull and pull.state == "merged" else 0
        return attempt.ending == "delivered" and attempt.pull_request == merged
    if attempt.ending == "died":
        ours = pull and pull.branch == attempt.branch and not draft.live_claims(attempt.issue)
        return bool(pull and (ours or draft.live_claims_of(attempt)))
    reopened = attempt.ending == "closed" and _was_reopened(draft, attempt)
    return reopened or attempt.ending == "delivered"


def _has_waited_too_long(draft: Draft, attempt: Attempt) -> bool:
    lane = draft.lane(attempt)
    if not (lane.alive and lane.waiting and attempt.started_at and draft.clock_is_sound):
        return False
    return draft.now - attempt.started_at > _LONGEST_WAIT_FOR_ROOM


def _reap(draft: Draft, attempt: Attempt) -> None:
    lane, survey = draft.lane(attempt), draft.survey
    needs = () if attempt.keeps_worktree else draft.recorded(attempt)  # a Job's collection
    if draft.board.classic and lane.own_receipt:
        return  # the script wrote no receipts, and its test suite lays its own
    if attempt.stage == "running" and lane.turn:
        return  # its turn is judged first
    if attempt.stage != "ended" and not lane.receipt:
        if lane.alive is False:
            needs = _end_lane(draft, attempt, "none of its processes is alive")
        elif lane.alive or not survey.is_finished_for(attempt):
            return

    found = fate.decide(attempt, attempt.turn, fate.evidence_on_board(draft, attempt))
    ending, pull = found.ending, found.delivery.number if found.delivery else None
    if ending == "closed":
        _record_ending(draft, attempt, ending, needs, attempt.pull_request)
    elif found.delivery:
        if (attempt.ending, attempt.pull_request) != (ending, pull):
            _record_ending(draft, attempt, ending, needs, pull)
    elif not _may_have_delivered(draft, attempt):
        closed = attempt.turned_down or _if_closed(draft, attempt, attempt.reworked_pull)
        attempt = replace(attempt, turned_down=closed)
        if _may_be_seen_to(draft, attempt):
            _record_ending(draft, replace(attempt, reap_owed=True), "died", needs, None)
        elif (posted := _post_lane_died(draft, attempt, needs)) is not None:
            _record_ending(draft, attempt, "died", posted, None)


def _may_be_seen_to(draft: Draft, attempt: Attempt) -> bool:
    """Whether a lane that delivered nothing may still need no person, because of repairs."""
    dead = _ended(draft, attempt, "died", None)
    history = [dead if a.key == dead.key else a for a in draft.attempts_on(attempt.issue)]
    return bool(attempt.repair or repair.standing_after(draft, attempt.issue, history).due)


def post_owed_reaps(draft: Draft) -> None:
    """Say that a lane died, once it is known that no repair sees to its issue."""
    for attempt in [a for a in draft.attempts() if a.reap_owed and a.ending == "died"]:
        if attempt.issue in draft.blocked and capacity.last_tried(draft, attempt.issue) == attempt:
            posted = _post_lane_died(draft, attempt, draft.recorded(attempt))
            if posted is not None:
                draft.record(replace(attempt, reap_owed=False), "reaped", "R3", posted)


def _note_turned_down(draft: Draft, attempt: Attempt) -> Attempt:
    """Store whether the pull request that the attempt delivered has left the board, or is back."""
    number = attempt.pull_request or attempt.turned_down
    closed = None if attempt.ending == "merged" else _if_closed(draft, attempt, number)
    if closed != attempt.turned_down:
        attempt = replace(attempt, turned_down=closed)
        draft.record(attempt, "turned down", "R3")
    return attempt


def _if_closed(draft: Draft, attempt: Attempt, pull: int | None) -> int | None:
    standing = {each.number for each in draft.survey.pull_requests_of(attempt.issue)}
    return None if pull in standing else pull


def _may_have_delivered(draft: Draft, attempt: Attempt) -> bool:
    """Whether a delivery may be hidden from us, so that `lane died` must not be posted yet."""
    # The script noted no number, and its pull request may have been merged too long ago to show.
    unnamed = attempt.ending == "delivered" and attempt.pull_request is None
    # `trusted-authors` may be among what could not be read.
    return unnamed or bool(draft.policy.unknowns and draft.survey.any_pull_request(attempt.issue))


def _post_lane_died(draft: Draft, attempt: Attempt, needs: After) -> After | None:
    """Post the comment if it is needed. Return None if it must wait for the next wake."""
    if any(line.text.startswith(protocol.DIED) for line in draft.survey.blocked_since(attempt)):
        return needs
    if draft.survey.issues[attempt.issue].comment_count >= MAX_ISSUE_COMMENTS:
        return needs  # GitHub would refuse the comment; the status and `report` still show it
    worktree = draft.lane(attempt).worktree or (attempt.work if attempt.reap_owed else None)
    worktree = worktree or (Worktree(attempt.head) if attempt.head else None)
    settings = draft.settings
    own_words = fate.agents_blocked_reason(draft, attempt)
    claim_stands = bool(draft.live_claims_of(attempt)) and not release.will_retry(draft, attempt)
    happened = quote(fate.what_happened(attempt.without_its_words(), own_words), 250)
    if fate.refused_tools(attempt) is not None:
        happened += f" {fate.how_to_allow(attempt.agent)}"
    body = protocol.died(attempt, worktree, settings.identity, claim_stands, happened)
    subject = protocol.died_subject(worktree.head if worktree else None)
    return draft.post("reap", "R3", attempt.issue, subject, body, needs)


def _record_ending(
    draft: Draft, attempt: Attempt, ending: Ending, needs: After, pull: int | None
) -> None:
    draft.record(_ended(draft, attempt, ending, pull), ending, "R3", needs)


def _ended(draft: Draft, attempt: Attempt, ending: Ending, pull: int | None) -> Attempt:
    worktree = draft.lane(attempt).worktree
    still_delivered = attempt.ending == "delivered" and ending != "died"
    return attempt.moved(
        "ended",
        ending=ending,
        ended_at=attempt.ended_at or true_time(draft),
        reaped_at=attempt.reaped_at if still_delivered else true_time(draft),
        head=worktree.head if worktree else attempt.head,
        work=worktree or attempt.work,
        pull_request=pull,
        reason=fate.agents_blocked_reason(draft, attempt) or attempt.reason,
    )


def _end_lane(draft: Draft, attempt: Attempt, why: str) -> After:
    return draft.add(EndLane.of(attempt, "R17", why))


# Archiving


def archive_finished(draft: Draft) -> None:
    """Move finished attempts to the history, so that a wake's work does not grow over time."""
    for attempt in draft.attempts() if draft.clock_is_sound else ():
        if attempt.stage != "ended":
            continue
        if not attempt.settled:
            if _is_settled(draft, attempt):
                draft.record(replace(attempt, settled=True), "settled", "R3")
        elif _can_be_archived(draft, attempt):
            id, needs = f"archive {attempt.key}", draft.recorded(attempt)
            draft.add(Archive(id=id, rule="R3", issue=attempt.issue, attempt=attempt, needs=needs))


def _is_settled(draft: Draft, attempt: Attempt) -> bool:
    if not attempt.tried:
        is_owed = attempt.taken_labels or (
            attempt.issue in draft.survey.issues and rework.lost_ready_label(draft, attempt.issue)
        )
        return not is_owed and draft.now - attempt.claimed_at > _LATE_CLAIM_WAIT
    lane = draft.lane(attempt)
    return draft.survey.is_finished_for(attempt) and not (lane.alive or lane.unknown)


def _can_be_archived(draft: Draft, attempt: Attempt) -> bool:
    """Whether no budget, halt, hold or need depends on the attempt any more."""
    if not attempt.tried:
        return True
    if attempt.turn and attempt.turn.resets_at and halts.may_still_pause(draft, attempt.turn):
        return False
    old = capacity.is_old_enough_to_archive(draft, attempt.ended_at or attempt.claimed_at)
    if not old or blocks.is_stopped_for_its_cost(draft, attempt.issue):
        return False
    run = draft.run(attempt)
    if run.meter.quota and any(reading.run == run for reading in quota.readings(draft)):
        return False
    if run.meter.unpriced and run in prices.awaiting_a_price(draft.policy, draft.runs()).values():
        return False
    return attempt.booked or attempt.cost is None
