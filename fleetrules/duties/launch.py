"""The actions that start the chosen issues: claim first, then dispatch (R1)."""

from dataclasses import replace
from datetime import timedelta
from hashlib import sha256
from typing import NamedTuple

from fleetrules.agents.invocation import invocation
from fleetrules.duties import labels
from fleetrules.duties.draft import Draft, Needs
from fleetrules.formats import protocol
from fleetrules.formats.brief import brief
from fleetrules.formats.text import format_time
from fleetrules.holds import Candidate
from fleetrules.model.actions import Claim, Confirm, Dispatch
from fleetrules.model.attempt import Attempt, lane_name


class Claimed(NamedTuple):
    attempt: Attempt
    needs: Needs


def claim(draft: Draft, candidate: Candidate) -> Claimed:
    if own := candidate.own:  # left by a killed or paused wake; the limits of now hold for it
        settings = draft.settings
        attempt = replace(own, budget=settings.lane_budget, timeout=settings.lane_timeout)
        return Claimed(attempt, draft.record(attempt, "resumed", "R1"))
    attempt = _new_attempt(draft, candidate.number)
    needs = draft.record(attempt, "intended", "R1")
    id, body = f"claim #{attempt.issue}", protocol.claim(attempt)
    post = Claim(id=id, rule="R1", issue=attempt.issue, body=body, attempt=attempt, needs=needs)
    return Claimed(attempt, draft.add(post))


def start(draft: Draft, claimed: Claimed) -> None:
    attempt, needs = claimed
    issue = attempt.issue
    if draft.board.classic:  # a stub need not show our own comment again
        needs = draft.record(attempt.moved("claimed"), "claimed", "R1", needs)
    else:
        id = f"confirm #{issue}"
        needs = draft.add(Confirm(id=id, rule="R1", issue=issue, attempt=attempt, needs=needs))
        labels.set_claimed(draft, issue, present=True, needs=needs)
    draft.add(_dispatch(draft, attempt, needs))


def _new_attempt(draft: Draft, issue: int) -> Attempt:
    settings, history = draft.settings, draft.attempts_on(issue)
    # The time is the attempt's key, so it must be new even if the clock has been set back.
    at = max([draft.now, *(known.claimed_at + timedelta(seconds=1) for known in history)])
    seed = (draft.lanes.host, settings.repo, settings.identity, issue, format_time(at))
    return Attempt(
        issue,
        at,
        identity=settings.identity,
        token=sha256(ascii(seed).encode()).hexdigest()[:12],
        budget=settings.lane_budget,
        timeout=settings.lane_timeout,
        worktree=f"{draft.lanes.lane_root}/{lane_name(issue)}",
        agent=settings.agent,
        model=settings.model,
        site=draft.lanes.site,
    )


def _dispatch(draft: Draft, attempt: Attempt, needs: Needs) -> Dispatch:
    earlier = [known for known in draft.attempts_on(attempt.issue) if known.started_at]
    brief_path = f"{draft.lanes.state_folder}/brief-gh{attempt.issue}.md"
    command, in_worktree, oversight = invocation(
        draft.settings,
        attempt,
        brief=brief_path,
        checkout=draft.lanes.checkout,
        is_first=not earlier,
    )
    return Dispatch(
        id=f"dispatch #{attempt.issue}",
        rule="R1",
        issue=attempt.issue,
        needs=needs,
        attempt=attempt,
        command=command,
        custom=in_worktree,
        brief=brief(
            attempt, draft.settings.repo, draft.rules.path, earlier[-1] if earlier else None
        ),
        brief_path=brief_path,
        oversight=oversight,
    )
