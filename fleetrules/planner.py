"""The order of the duties: once before a wake acts, and once after."""

from collections.abc import Sequence

from fleetrules.duties import (
    alarms,
    assign,
    breaker,
    collide,
    failures,
    give_up,
    labels,
    missing_rules,
    reap,
    release,
    results,
    status,
    stops,
    tidy,
)
from fleetrules.facts import effects
from fleetrules.facts.draft import Draft
from fleetrules.formats import log_lines
from fleetrules.model.actions import Action, Claim, Dispatch, Outcome, Post
from fleetrules.model.board import Board
from fleetrules.model.budget import Budget
from fleetrules.model.lanes import Lanes
from fleetrules.model.plans import Plan, Verdict
from fleetrules.model.rules import Rules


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
        draft.notes.append(log_lines.CLASSIC_MODE)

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
    ran = list(zip(first.actions, outcomes, strict=True))
    draft = Draft(effects.rules_after(rules, ran), effects.board_after(board, ran), lanes, budget)
    if board.error:
        return Plan((), (), status.status(draft, ()))

    dispatched = {a.attempt.key for a, o in ran if isinstance(a, Dispatch) and o.state == "done"}
    draft.starting = [attempt for attempt in lanes.attempts if attempt.key in dispatched]
    draft.comments_left -= sum(isinstance(a, Claim | Post) and o.state != "skipped" for a, o in ran)
    earlier = [*first.failures, *(outcome.failed for outcome in outcomes if outcome.failed)]
    draft.failures += earlier

    _settle_turns(draft)
    started = [a for a in draft.attempts() if a.key in dispatched and not a.failed_at_once]
    draft.notes[:0] = map(log_lines.dispatched, started)
    verdicts = assign.assign(draft, may_start=False)
    alarms.update_alarms(draft)
    failures.report_failures(draft)
    final = status.status(draft, verdicts)
    status.post_status(draft, final)
    return Plan(
        _not_yet_tried(draft.actions, first),
        verdicts,
        final,
        tuple(failed for failed in dict.fromkeys(draft.failures) if failed not in earlier),
        tuple(note for note in draft.notes if note not in first.notes),
    )


def _settle_turns(draft: Draft) -> None:
    stops.lift_resolved(draft)
    results.judge_turns(draft)
    breaker.update(draft)
    release.release_failed(draft)


def _not_yet_tried(actions: list[Action], first: Plan) -> tuple[Action, ...]:
    """A write that failed may have landed, so none is repeated before the next wake has looked."""
    tried = {action.id for action in first.actions}
    return tuple(action for action in actions if action.id not in tried)


def _finish(draft: Draft, verdicts: tuple[Verdict, ...]) -> Plan:
    final = status.status(draft, verdicts)
    return Plan(tuple(draft.actions), verdicts, final, tuple(draft.failures), tuple(draft.notes))
