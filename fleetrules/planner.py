"""Runs the duties in order: `plan` before a wake acts, and `follow_up` afterwards."""

from collections.abc import Callable, Container, Sequence
from functools import partial

from fleetrules.duties import alarms, assign, collide, missing_rules, needs, release, settle, status
from fleetrules.duties.draft import Draft
from fleetrules.formats import log_lines
from fleetrules.model.actions import Archive, Book, EndLane, Label, Mark, Outcome, Record
from fleetrules.model.board import Board
from fleetrules.model.lanes import Budget, Lanes
from fleetrules.model.plans import Plan
from fleetrules.model.rules import Rules

Duty = Callable[[Draft], None]

# Each duty sees what the earlier ones decided. Comments are limited, so reaps and claims go early.
DUTIES: tuple[Duty, ...] = (
    alarms.lift_resolved_halts,
    settle.collect_jobs,
    settle.judge_turns,
    settle.end_orphans,
    alarms.blame_the_machine,
    release.release_failed,
    release.restore_labels,
    settle.reap_lanes,
    release.release_dead,
    release.drop_void_claims,
    release.give_labels_back,
    assign.assign,
    alarms.update_alarms,
    settle.post_owed_reaps,
    assign.give_up,
    missing_rules.add_rules,
    collide.settle_collisions,
    alarms.report_failures,
    needs.note_needs,
    needs.tell_of_a_higher_cap,
    settle.archive_finished,
)
_FOLLOW_UP: tuple[Duty, ...] = (
    alarms.blame_the_machine,
    release.release_failed,
    release.give_labels_back,
    partial(assign.assign, may_start=False),
    alarms.update_alarms,
    alarms.report_failures,
    partial(needs.note_needs, is_new_wake=False),
)
_AFTER_A_FAILED_READ: tuple[Duty, ...] = (
    settle.collect_jobs,
    settle.end_orphans,
    alarms.note_failed_read,
    needs.note_needs,
)
# The follow-up does not apply these actions again: it reads their effects from the state folder.
_LOCAL_ACTIONS = (Record, Archive, Book, Mark, EndLane)


def plan(
    rules: Rules, board: Board, lanes: Lanes | None = None, budget: Budget | None = None
) -> Plan:
    """Decide one wake, without side effects. Equal inputs in any order give an equal plan.

    Without `lanes` and `budget`, the machine runs nothing and has spent nothing.
    """
    lanes, budget = lanes or Lanes(), budget or Budget()
    for given, kind in ((rules, Rules), (board, Board), (lanes, Lanes), (budget, Budget)):
        if not isinstance(given, kind):
            name = kind.__name__
            raise TypeError(f"plan's {name.lower()} must be of type {name}; it is {given!r:.80}")
    draft = Draft(rules, board, lanes, budget)
    if not board.error and (amended := missing_rules.amended(draft)) != rules:
        draft = Draft(amended, board, lanes, budget, as_read=draft)
    if board.classic:
        draft.note(log_lines.CLASSIC_MODE)
    for duty in _AFTER_A_FAILED_READ if board.error else DUTIES:
        duty(draft)
    return Plan(
        *(draft.actions, draft.verdicts, status.status(draft), draft.failures, draft.notes),
        paused=rules.paused,
        settings=draft.policy.non_defaults(),
        outranked=draft.policy.outranked(),
    )


def follow_up(
    rules: Rules,
    board: Board,
    lanes: Lanes,
    budget: Budget,
    first: Plan,
    outcomes: Sequence[Outcome],
    failed_at_once: Container[str] = (),
) -> Plan:
    """Decide what follows from running `first`: turns that failed at once, failures, the status.

    `board` is the latest that was read; `lanes` and `budget` are read anew. Only the attempts whose
    keys are in `failed_at_once` are judged: any other turn may have ended after the board was read.
    """
    draft = Draft(rules, board, lanes, budget)
    if board.error:
        return Plan((), (), status.status(draft))
    for action, outcome in zip(first.actions, outcomes, strict=True):
        if not isinstance(action, _LOCAL_ACTIONS):
            draft.apply(action, outcome)
    earlier = [*first.failures, *(outcome.failed for outcome in outcomes if outcome.failed)]
    for failure in earlier:
        draft.fail(failure)

    alarms.lift_resolved_halts(draft)
    if failed_at_once:
        settle.collect_jobs(draft)
    settle.judge_turns(draft, only=failed_at_once)
    for duty in _FOLLOW_UP:
        duty(draft)
    final = status.status(draft)
    status.post_status(draft, final.body)
    started = (log_lines.dispatched(a) for a in draft.starting if not a.failed_at_once)
    # A write that failed may have landed, so none is repeated before the next wake has looked.
    # Only a label that was set may have to be set again, once it has been changed back.
    tried = {
        action.id
        for action, outcome in zip(first.actions, outcomes, strict=True)
        if not (isinstance(action, Label) and outcome.state == "done")
    }
    return Plan(
        tuple(action for action in draft.actions if action.id not in tried),
        draft.verdicts,
        final,
        tuple(failure for failure in draft.failures if failure not in earlier),
        (*started, *(note for note in draft.notes if note not in first.notes)),
    )
