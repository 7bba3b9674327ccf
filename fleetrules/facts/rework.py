"""What a person's labels allow: one more turn for `fleet:rework`, on the body as approved.

Only that label and a repair start an issue that has a pull request (R21). An issue's body is the
agent's instruction, so a stranger's edit after the approval holds the issue.
"""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from fleetrules.board import github_json
from fleetrules.board.survey import is_lane_pull_by_app
from fleetrules.facts import capacity
from fleetrules.formats import protocol
from fleetrules.formats.protocol import Line
from fleetrules.model.attempt import Attempt, read_branch
from fleetrules.model.board import READY_LABEL, REWORK_LABEL, Issue, PullRequest
from fleetrules.state import State


class Target(NamedTuple):
    """The branch to work on, our pull request if it is open, and the deliveries that are merged."""

    generation: int
    pull_request: int | None
    merged: tuple[str, ...]


def labelled(state: State, issue: Issue) -> list[int]:
    """The numbers of what has `fleet:rework`: the issue, and our open pull requests for it."""
    found = [issue.number] if issue.has_label(REWORK_LABEL) else []
    for pull in state.survey.pull_requests_of(issue.number):
        is_asked_for = pull.labels and pull.state == "open" and pull.has_label(REWORK_LABEL)
        if is_asked_for and is_from_our_lane(state, pull, issue.number):
            found.append(pull.number)
    return found


def hold_label(state: State, labels: Collection[str]) -> str | None:
    """The first hold label among these. `needs-operator` also covers `needs-operator:auth`."""
    for family in state.settings.hold_labels:
        for label in sorted(labels):
            if f"{label.lower()}:".startswith(f"{family.lower()}:"):
                return label
    return None


def is_requested(state: State, issue: Issue, own: Attempt | None) -> bool:
    """Whether the issue is to be reworked. Our unused claim `own` may have taken the label off."""
    if own is None:
        return bool(labelled(state, issue))
    return own.rework and (REWORK_LABEL in own.taken_labels or bool(labelled(state, issue)))


def target(state: State, number: int) -> Target | None:
    """Where a rework of the issue would go, or None if somebody else has a pull request open."""
    pulls = state.survey.pull_requests_of(number)
    merged = {pull.name for pull in pulls if pull.state == "merged"}
    still_open = [pull for pull in pulls if pull.name not in merged]
    if not all(is_from_our_lane(state, pull, number) for pull in still_open):
        return None
    if still_open:
        pull = still_open[-1]
        return Target(_generation(pull, number), pull.number, tuple(sorted(merged)))
    # A merge from long ago comes without its branch's name, so the merges are counted too.
    used = [len(merged), *(_generation(pull, number) for pull in pulls)]
    used += [a.generation - (a.ending != "merged") for a in state.attempts_on(number)]
    return Target(max(used) + 1, None, tuple(sorted(merged)))


def our_open_pull(state: State, number: int) -> PullRequest | None:
    pulls = (
        pull for pull in reversed(state.survey.pull_requests_of(number)) if pull.state == "open"
    )
    return next((pull for pull in pulls if is_from_our_lane(state, pull, number)), None)


def is_from_our_lane(state: State, pull: PullRequest, number: int) -> bool:
    vouched_for = state.survey.trusts(pull) or is_lane_pull_by_app(pull)
    if pull.repository or pull.from_fork or not vouched_for:
        return False
    return any(a.started_at and a.branch == pull.branch for a in state.attempts_on(number))


def was_claimed_again(state: State, attempt: Attempt) -> bool:
    """Whether a rework was claimed after this attempt's release, so the label had gone back."""
    if not (attempt.ended_at and (ours := state.survey.claims_of(attempt))):
        return False
    released_at = attempt.ended_at - state.board.clock_skew
    return any(
        claim.place > ours[-1].place
        and claim.comment.created_at >= released_at
        and protocol.claims_a_rework(claim.comment.body)
        and state.survey.trusts(claim.comment)
        for claim in state.survey.lines(attempt.issue, "claim", "struck_claim")
    )


def earlier_claims(state: State, number: int) -> list[Line]:
    """Our live claims whose lanes are over. Every other live claim holds a rework back."""
    ended = (attempt for attempt in state.attempts_on(number) if attempt.stage == "ended")
    recorded = [claim for attempt in ended for claim in state.live_claims_of(attempt)]
    return [
        claim
        for claim in state.survey.claims_under_our_name(number)
        if claim in recorded or _is_claim_of_archived_attempt(state, claim, number)
    ]


def _is_claim_of_archived_attempt(state: State, claim: Line, number: int) -> bool:
    """Whether the claim's attempt has moved to the history. The claim itself stays on the board."""
    time, survey = protocol.read_claim(claim.text)[1], state.survey
    if time is None or not capacity.is_old_enough_to_archive(state, time):
        return False
    reaped = bool(survey.blocked_after(number, claim))
    unrecorded = all(attempt.claimed_at != time for attempt in state.attempts_on(number))
    # A lane that ended because its issue closed left no comment, but a manager's lane times out.
    outlived = (state.now - time).total_seconds() > 2 * state.settings_for(number).lane_timeout
    over = outlived and github_json.has_managers_claim(claim.comment)
    return unrecorded and (reaped or over or survey.is_finished(number))


def unrecorded_claims_that_took_ready(state: State, number: int) -> list[Line]:
    """Our live claims that took `fleet:ready` off, and whose attempts are archived or lost."""
    if not state.settings.claim_removes_ready:
        return []
    return [
        claim
        for claim in state.unrecorded_claims(number)
        if github_json.has_managers_claim(claim.comment)
        if not protocol.claims_a_rework(claim.comment.body)
    ]


def _generation(pull: PullRequest, number: int) -> int:
    issue, generation = read_branch(pull.branch) or (0, 0)
    return generation if issue == number else 0


# Edits after approval


def edited_since(state: State, issue: Issue, approved_at: datetime | None) -> bool:
    """Whether an untrusted author edited the issue after `approved_at`, or ever if that is None."""
    edited = issue.author_edited_at
    if edited is None or state.survey.trusts(issue):
        return False
    return approved_at is None or edited >= approved_at


def approved_at(state: State, issue: Issue, own: Attempt | None) -> datetime | None:
    """When the issue's body was approved, by GitHub's clock.

    A label that our claim `own` took off may have left no trace. The claim's time then stands in,
    because the body was approved when we claimed it.
    """
    if issue.approved_at or not (own and own.taken_labels):
        return issue.approved_at
    claims = state.survey.claims_of(own)
    return min([own.claimed_at, *(claim.comment.created_at for claim in claims)])


def lost_ready_label(state: State, number: int) -> bool:
    """Whether our last claim took `fleet:ready`, and an edit kept us from giving it back."""
    issue, last = state.survey.issues[number], state.attempts_on(number)[-1:]
    if not (last and last[0].lost_ready and issue.state == "open"):
        return False
    return not issue.has_label(READY_LABEL) and edited_since(state, issue, issue.approved_at)
