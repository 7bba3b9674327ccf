"""Which issues wait for a person after our attempts, and why."""

from collections.abc import Sequence

from fleetrules.facts import capacity, fate, repair, rework
from fleetrules.formats import protocol
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import READY_LABEL, PullRequest
from fleetrules.state import State, derived


@derived
def blocked_issues(state: State) -> dict[int, str]:
    """Each blocked issue, with its reason as one line. Only an issue's latest attempt counts."""
    survey = state.survey
    issues = sorted(
        n
        for n, issue in survey.issues.items()
        if state.attempts_on(n) or (issue.comments and survey.claims_under_our_name(n))
    )
    found = {n: _why_blocked(state, n, capacity.tried_attempts(state, n)) for n in issues}
    return {number: reason for number, reason in found.items() if reason}


def why_blocked_in_our_words(state: State, number: int) -> str:
    """A blocked issue's reason as GitHub may show it, without what its lanes printed."""
    history = capacity.tried_attempts(state, number)
    return _why_blocked(state, number, [attempt.without_its_words() for attempt in history])


def needs_rework_label(state: State, number: int) -> bool:
    """Whether only `fleet:rework` can restart the issue: it is delivered, or was never ready."""
    history, survey = state.attempts_on(number), state.survey
    if is_stopped_for_its_cost(state, number):
        return False
    if survey.trusted_pull_request(number):
        return True
    was_asked_for = history and (history[-1].rework or history[-1].repair)
    if not was_asked_for or READY_LABEL in history[-1].taken_labels:
        return False
    return not survey.issues[number].has_label(READY_LABEL)


def merge_that_left_it_open(state: State, number: int) -> PullRequest | None:
    """The merge that holds an open issue for ever, if this machine was the last to claim it."""
    survey = state.survey
    pulls, lines = survey.pull_requests_of(number), survey.lines(number, "claim", "struck_claim")
    claimants = [line.claimant for line in lines if survey.trusts(line.comment)]
    is_wanted = survey.issues[number].has_label(READY_LABEL) or state.live_claims(number)
    if claimants[-1:] != [state.settings.identity] or not is_wanted:
        return None
    return pulls[-1] if pulls and pulls[-1].state == "merged" else None  # an open one comes last


def is_stopped_for_its_cost(state: State, number: int) -> bool:
    """Whether the issue would start again, had it not been paid for too often."""
    issue = state.survey.issues.get(number)
    if not (issue and issue.state == "open" and capacity.why_paid_too_often(state, number)):
        return False
    if any(attempt.stage != "ended" for attempt in state.attempts_on(number)):
        return False
    claims = state.live_claims(number)
    if rework.labelled(state, issue) or repair.standing(state, number).due:
        return bool(rework.target(state, number)) and claims == rework.earlier_claims(state, number)
    return issue.has_label(READY_LABEL) and not (claims or state.survey.any_pull_request(number))


def _why_blocked(state: State, number: int, history: Sequence[Attempt]) -> str:
    """`history` has the issue's attempts that got as far as a lane."""
    survey = state.survey
    if any(attempt.pending for attempt in state.attempts_on(number)[-1:]):
        return ""
    if is_stopped_for_its_cost(state, number):
        paid = capacity.why_paid_too_often(state, number)
        words = (a.reason or (a.turn.last_words if a.turn else "") for a in history[-1:])
        return ": ".join(filter(None, (paid, *words)))
    if spent := repair.standing(state, number).blocked:
        turn = history[-1].turn if history else None
        has_more = turn and (turn.cause or turn.last_words)  # such as the agent's question
        return f"{spent}; {fate.what_happened(history[-1])}" if has_more else spent
    if not history:
        return _why_blocked_without_attempt(state, number)
    return "" if survey.is_finished_for(history[-1]) else _why_blocked_after(state, history[-1])


def _why_blocked_after(state: State, latest: Attempt) -> str:
    number, survey = latest.issue, state.survey
    pull, because = survey.delivery_of(latest), f": {latest.reason}" if latest.reason else ""
    claimed = state.live_claims_of(latest)
    if rework.labelled(state, survey.issues[number]):
        return ""  # a person has seen to it
    if claimed and (own_words := fate.agents_blocked_reason(state, latest)):
        return fate.what_happened(latest, own_words)
    if pull:
        behind_draft = pull.draft and latest.failed
        return f"its lane failed behind the draft {pull.name}{because}" if behind_draft else ""
    if (
        latest.repair
        and rework.our_open_pull(state, number)
        and not fate.needs_a_person(state, latest)
    ):
        return ""  # its pull request stands, and `repair.standing` says whether that is enough
    if claimed:
        return fate.what_happened(latest) if latest.ending == "died" else ""
    if state.live_claims(number):
        return ""
    spent = latest.rework and latest.stage == "ended" and not latest.excused
    if spent and needs_rework_label(state, number):
        return f"its rework delivered nothing: {fate.what_happened(latest)}"
    is_exhausted = capacity.is_exhausted(state, number)
    return f"no attempts left: {fate.what_happened(latest)}" if is_exhausted else ""


def _why_blocked_without_attempt(state: State, number: int) -> str:
    """Why a claim of ours stands with no attempt: the issue was reopened after its archiving."""
    survey = state.survey
    claims = survey.claims_under_our_name(number)
    if not claims or survey.is_closed(number) or survey.trusted_pull_request(number):
        return ""
    if said := survey.blocked_after(number, claims[-1]):
        return protocol.reason_in(said[-1])
    is_over = claims[-1] in rework.earlier_claims(state, number)
    is_over &= all(attempt.tried for attempt in state.attempts_on(number))  # or it is released
    if is_over and not rework.labelled(state, survey.issues[number]):
        return "its lane ended long ago, and our claim still stands"
    return ""
