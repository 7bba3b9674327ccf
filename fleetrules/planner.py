"""The order of the duties: once before a wake acts, and once after."""

from collections.abc import Sequence

from fleetrules.duties import (
    alarms,
    assign,
    collide,
    failures,
    give_up,
    halting,
    labels,
    missing_rules,
    reap,
    release,
    results,
    status,
    tidy,
)
from fleetrules.duties.draft import Draft
from fleetrules.formats import log_lines
from fleetrules.model.actions import Action, Archive, Book, EndLane, Mark, Outcome, Record
from fleetrules.model.board import Board
from fleetrules.model.budget import Budget
from fleetrules.model.lanes import Lanes
from fleetrules.model.plans import Plan, Verdict
from fleetrules.model.rules import Rules

# The follow-up is given the lanes and the budget as these actions have left them.
_READ_ANEW = (Record, Archive, Book, Mark, EndLane)


def plan(rules: Rules, board: Board, lanes: Lanes, budget: Budget) -> Plan:
    """Decide one wake. It touches nothing, and equal inputs in any order give an equal plan."""
    draft = Draft(rules, board, lanes, budget)
    if board.error:
        alarms.note_failed_read(draft, board.error)
        return _finish(draft, ())

    new_rules, amended = missing_rules.additions(draft)
    if amended != rules:  # a new rule applies in the wake that adds it
        draft = Draft(amended, board, lanes, budget)
    if board.classic:
        draft.note(log_lines.CLASSIC_MODE)

    # Comments are rationed, so what matters most comes first: reaps, then claims.
    _settle_turns(draft)
    labels.restore(draft)
    reap.reap_lanes(draft)
    release.release_dead(draft)
    release.drop_void_claims(draft)
    verdicts = assign.assign(draft, may_start=True)
    alarms.update_alarms(draft)
    give_up.give_up(draft, verdicts)
    missing_rules.add_rules(draft, new_rules)
    collide.settle_collisions(draft)
    failures.report_failures(draft)
    tidy.tidy(draft)
    return _finish(draft, verdicts)


def follow_up(
    rules: Rules,
    board: Board,
    lanes: Lanes,
    budget: Budget,
    first: Plan,
    outcomes: Sequence[Outcome],
) -> Plan:
    """Decide what follows from running `first`: turns that ended at once, failures, the status.

    `board` is the latest that was read; `lanes` and `budget` are read anew.
    """
    draft = Draft(rules, board, lanes, budget)
    if board.error:
        return Plan((), (), status.status(draft, ()))
    for action, outcome in zip(first.actions, outcomes, strict=True):
        if not isinstance(action, _READ_ANEW):
            draft.apply(action, outcome)
    earlier = [*first.failures, *(outcome.failed for outcome in outcomes if outcome.failed)]

    _settle_turns(draft)
    started = [log_lines.dispatched(a) for a in draft.starting if not a.failed_at_once]
    verdicts = assign.assign(draft, may_start=False)
    alarms.update_alarms(draft)
    failures.report_failures(draft, earlier)
    final = status.status(draft, verdicts)
    status.post_status(draft, final)
    return Plan(
        _not_yet_tried(draft.actions, first),
        verdicts,
        final,
        tuple(failed for failed in draft.failures if failed not in earlier),
        (*started, *(note for note in draft.notes if note not in first.notes)),
    )


def _settle_turns(draft: Draft) -> None:
    halting.lift_resolved(draft)
    results.judge_turns(draft)
    halting.blame_the_machine(draft)
    release.release_failed(draft)


def _not_yet_tried(actions: Sequence[Action], first: Plan) -> tuple[Action, ...]:
    """A write that failed may have landed, so none is repeated before the next wake has looked."""
    tried = {action.id for action in first.actions}
    return tuple(action for action in actions if action.id not in tried)


def _finish(draft: Draft, verdicts: tuple[Verdict, ...]) -> Plan:
    final = status.status(draft, verdicts)
    return Plan(draft.actions, verdicts, final, draft.failures, draft.notes)
