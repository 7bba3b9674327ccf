"""The actions that start the chosen issues: claim first, then dispatch (R1)."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from hashlib import sha256
from typing import NamedTuple

from fleetrules.agents.invocation import invocation
from fleetrules.duties import labels, release
from fleetrules.duties.draft import Draft, Needs
from fleetrules.facts import halts, rework
from fleetrules.formats import brief, protocol
from fleetrules.formats.quoting import one_line
from fleetrules.formats.text import format_time
from fleetrules.holds import Candidate
from fleetrules.model.actions import Claim, Confirm, Dispatch
from fleetrules.model.attempt import Attempt, lane_name
from fleetrules.model.board import READY_LABEL, REWORK_LABEL
from fleetrules.model.halt import Halt
from fleetrules.state import State


class Claimed(NamedTuple):
    attempt: Attempt
    needs: Needs


def claim(draft: Draft, candidate: Candidate) -> Claimed:
    attempt, needs, number = attempt_for(draft, candidate), Needs(), candidate.number
    if candidate.own:  # left by a killed or paused wake
        return Claimed(attempt, draft.record(attempt, "resumed", "R1"))
    if candidate.is_rework and (earlier := rework.earlier_claims(draft, number)):
        needs = release.strike(draft, number, earlier, f"{REWORK_LABEL} asks for a new attempt", ())
    needs = draft.record(attempt, "intended", "R1", needs)
    id, body = f"claim #{number}", protocol.claim(attempt)
    post = Claim(id=id, rule="R1", issue=number, body=body, attempt=attempt, needs=needs)
    return Claimed(attempt, draft.add(post))


def start(draft: Draft, claims: Sequence[Claimed]) -> None:
    """Writes go a second apart, so all labels but the first wait until the lanes are off."""
    won = [(claimed.attempt, _confirm(draft, claimed)) for claimed in claims]
    showing = [(attempt.issue, labels.taken_by(draft, attempt), needs) for attempt, needs in won]
    for shown in showing[:1]:
        labels.show_claim(draft, *shown)
    for attempt, needs in won:
        # No turn starts while its label is still on, or that one label could buy another.
        if attempt.rework and draft.survey.issues[attempt.issue].has_label(REWORK_LABEL):
            needs = labels.set_label(draft, attempt.issue, REWORK_LABEL, present=False, needs=needs)
        draft.add(dispatch(draft, attempt, needs))
    for shown in showing[1:]:
        labels.show_claim(draft, *shown)


def _confirm(draft: Draft, claimed: Claimed) -> Needs:
    attempt, needs = claimed
    id = f"confirm #{attempt.issue}"
    return draft.add(Confirm(id=id, rule="R1", issue=attempt.issue, attempt=attempt, needs=needs))


def attempt_for(state: State, candidate: Candidate) -> Attempt:
    """On the terms that hold now, also for a claim that an earlier wake made."""
    settings = candidate.policy.settings
    chosen = halts.choose_agent(state, settings)
    if isinstance(chosen, Halt):  # only a preview asks what a halted issue would get
        chosen = halts.wanted_agent(settings)
    return replace(
        candidate.own or _new_attempt(state, candidate),
        title=one_line(candidate.issue.title, 120),
        budget=settings.lane_budget,
        timeout=settings.lane_timeout,
        agent=chosen.agent,
        model=chosen.model,
    )


def _new_attempt(state: State, candidate: Candidate) -> Attempt:
    number, settings, lanes = candidate.number, state.settings, state.lanes
    history = state.attempts_on(number)
    # The time is the attempt's key, so it must be new even if the clock has been set back.
    at = max([state.now, *(known.claimed_at + timedelta(seconds=1) for known in history)])
    seed = (lanes.host, settings.repo, settings.identity, number, format_time(at))
    target = rework.target(state, number) if candidate.is_rework else None
    target = target or rework.Target(history[-1].generation if history else 1, None, ())
    return Attempt(
        number,
        at,
        identity=settings.identity,
        token=sha256(ascii(seed).encode()).hexdigest()[:12],
        site=lanes.site,
        worktree=f"{lanes.lane_root}/{lane_name(number)}",
        rework=candidate.is_rework,
        # A rework strikes the earlier claim, and so takes over the label that was owed for it.
        taken_labels=(READY_LABEL,) * any(READY_LABEL in a.taken_labels for a in history[-1:]),
        generation=target.generation,
        reworked_pull=target.pull_request,
        earlier_pulls=target.merged,
    )


def dispatch(state: State, attempt: Attempt, needs: Needs = ()) -> Dispatch:
    number, lanes = attempt.issue, state.lanes
    earlier = [known for known in state.attempts_on(number) if known.started_at]
    brief_path = f"{lanes.state_folder}/brief-gh{number}.md"
    # Archived attempts are out of sight, but their claims are still on the issue.
    claims = state.survey.lines(number, "claim", "struck_claim")
    ours = [c for c in claims if protocol.read_claim(c.text)[0] == attempt.identity]
    known = [c for a in state.attempts_on(number) for c in state.survey.claims_of(a)]
    is_first = not earlier and all(claim in known for claim in ours)
    command, in_worktree, oversight = invocation(
        state.settings, attempt, brief=brief_path, checkout=lanes.checkout, is_first=is_first
    )
    return Dispatch(
        id=f"dispatch #{number}",
        rule="R1",
        issue=number,
        needs=needs,
        attempt=attempt,
        command=command,
        custom=in_worktree,
        brief=brief.render(
            state.rules,
            attempt,
            state.board.repository or state.settings.repo,
            earlier=earlier[-1] if earlier else None,
            rework=attempt.follows_a_delivery,
            pull_request=attempt.reworked_pull,
        ),
        brief_path=brief_path,
        oversight=replace(oversight, counts_pushes=attempt.reworked_pull is not None),
    )
