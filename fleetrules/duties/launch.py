"""The actions that start the chosen issues: claim first, then dispatch (R1)."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from hashlib import sha256

from fleetrules.duties import labels
from fleetrules.facts.draft import Draft, Needs
from fleetrules.formats import protocol
from fleetrules.formats.brief import brief
from fleetrules.formats.text import format_time
from fleetrules.model.actions import Claim, Confirm, Dispatch
from fleetrules.model.attempt import Attempt, lane_name
from fleetrules.settings.values import PLACEHOLDER


def new_attempt(draft: Draft, issue: int) -> Attempt:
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
    )


def resumed(draft: Draft, attempt: Attempt) -> Attempt:
    """A claim that a killed or paused wake left, under the limits that hold now."""
    return replace(attempt, budget=draft.settings.lane_budget, timeout=draft.settings.lane_timeout)


def launch(draft: Draft, attempts: Sequence[Attempt]) -> None:
    """All claims go first, so that one wait and one more read serve them all."""
    claimed = [(attempt, _claim(draft, attempt)) for attempt in attempts]
    for attempt, needs in claimed:
        issue = attempt.issue
        if draft.board.classic:  # a stub need not show our own comment again
            needs = draft.record(attempt.moved("claimed"), "claimed", "R1", needs)
        else:
            id = f"confirm #{issue}"
            needs = draft.add(Confirm(id=id, rule="R1", issue=issue, attempt=attempt, needs=needs))
            labels.set_claimed(draft, issue, present=True, needs=needs)
        draft.add(_dispatch(draft, attempt, needs))


def _claim(draft: Draft, attempt: Attempt) -> Needs:
    on_board = bool(draft.live_claims_of(attempt))
    needs = draft.record(attempt, "resumed" if on_board else "intended", "R1")
    if on_board:
        return needs
    id, body = f"claim #{attempt.issue}", protocol.claim(attempt)
    return draft.add(
        Claim(id=id, rule="R1", issue=attempt.issue, body=body, attempt=attempt, needs=needs)
    )


def _dispatch(draft: Draft, attempt: Attempt, needs: Needs) -> Dispatch:
    earlier = [known for known in draft.attempts_on(attempt.issue) if known.started_at]
    brief_path = f"{draft.lanes.state_folder}/brief-gh{attempt.issue}.md"
    return Dispatch(
        id=f"dispatch #{attempt.issue}",
        rule="R1",
        issue=attempt.issue,
        needs=needs,
        attempt=attempt,
        command=_command(draft, attempt, brief_path),
        custom=bool(draft.settings.dispatch_command),
        brief=brief(
            attempt, draft.settings.repo, draft.rules.path, earlier[-1] if earlier else None
        ),
        brief_path=brief_path,
    )


def _command(draft: Draft, attempt: Attempt, brief_path: str) -> tuple[str, ...]:
    agent = draft.settings.agent
    session = _uuid(attempt.token) if agent == "claude" else "{lane}"
    template = draft.settings.dispatch_command or (
        *(
            "edda",
            "dispatch",
            "--agent",
            agent,
            "--prompt-file",
            "{brief}",
            "--session-id",
            session,
        ),
        *("--cwd", "{cwd}", "--budget-usd", "{budget}", "--timeout-sec", "{timeout}", "--json"),
    )
    filling = {
        "issue": str(attempt.issue),
        "lane": attempt.lane,
        "brief": brief_path,
        "cwd": attempt.worktree,
        "budget": f"{attempt.budget:f}",
        "timeout": str(attempt.timeout),
    }
    return tuple(PLACEHOLDER.sub(lambda found: filling[found[1]], word) for word in template)


def _uuid(token: str) -> str:
    """Shaped as a version 4 UUID, but drawn from the attempt: the library has no randomness."""
    digits = sha256(token.encode()).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[12:15]}-8{digits[15:18]}-{digits[18:30]}"
