"""Claims of ours that the state knows nothing of, as after it was restored from a backup."""

from collections.abc import Iterator

from fleetrules.facts.breaker import FAILURES_REMEMBERED
from fleetrules.formats import protocol
from fleetrules.model.attempt import Attempt, lane_name
from fleetrules.state import State


def unrecorded_attempts(state: State) -> Iterator[Attempt]:
    """The attempts that they stand for. Each is ours only if its site knows of its lane."""
    settings, lanes = state.settings, state.lanes
    for number, issue in sorted(state.survey.issues.items()):
        known = {attempt.claimed_at for attempt in state.attempts_on(number)}
        for claim in state.survey.claims_under_our_name(number):
            time, terms = (
                protocol.read_claim(claim.text)[1],
                protocol.read_terms(claim.comment.body),
            )
            # An older one may be in the history, which a wake does not read.
            if time and terms and time not in known and state.now - time <= FAILURES_REMEMBERED:
                budget, token = terms
                yield Attempt(
                    number,
                    time,
                    "claimed",
                    settings.identity,
                    token,
                    budget,
                    state.policy.for_labels(issue.labels).settings.lane_timeout,
                    f"{lanes.lane_root}/{lane_name(number)}",
                    claim.comment.id,
                    site=lanes.site,
                )
