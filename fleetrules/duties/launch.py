"""The actions that start the chosen issues: claim first, then dispatch (R1)."""

from dataclasses import replace
from datetime import timedelta
from hashlib import sha256
from typing import NamedTuple

from fleetrules.agents.invocation import invocation
from fleetrules.duties import labels
from fleetrules.duties.draft import Draft, Needs
from fleetrules.facts import halts
from fleetrules.formats import protocol
from fleetrules.formats.brief import brief
from fleetrules.formats.quoting import one_line
from fleetrules.formats.text import format_time
from fleetrules.holds import Candidate
from fleetrules.model.actions import Claim, Confirm, Dispatch
from fleetrules.model.attempt import Attempt
from fleetrules.model.halt import Halt


class Claimed(NamedTuple):
    attempt: Attempt
    needs: Needs


def claim(draft: Draft, candidate: Candidate) -> Claimed:
    attempt = _on_todays_terms(draft, candidate.own or _new_attempt(draft, candidate.number))
    attempt = replace(attempt, title=one_line(candidate.issue.title, 120))
    if candidate.own:  # left by a killed or paused wake
        return Claimed(attempt, draft.record(attempt, "resumed", "R1"))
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
    )


def _on_todays_terms(draft: Draft, attempt: Attempt) -> Attempt:
    settings, lanes = draft.settings, draft.lanes
    chosen = halts.choose_agent(draft, settings)
    assert not isinstance(chosen, Halt), "the holds let nothing past a halt"
    # A killed wake may have asked a site for its lane already, so it stays with that site.
    if not attempt.worktree:
        attempt = replace(attempt, site=lanes.site, worktree=f"{lanes.lane_root}/{attempt.lane}")
    return replace(
        attempt,
        budget=settings.lane_budget,
        timeout=settings.lane_timeout,
        agent=chosen.agent,
        model=chosen.model,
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
