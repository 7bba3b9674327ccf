"""What an issue gets when it starts: its agent, model, budget, timeout and brief."""

from dataclasses import dataclass, replace
from decimal import Decimal

from fleetrules import holds
from fleetrules.duties import assign
from fleetrules.facts import capacity, halts, rework
from fleetrules.model.actions import Dispatch
from fleetrules.model.attempt import Attempt
from fleetrules.model.plans import Plan
from fleetrules.model.trouble import Unknown
from fleetrules.rules import brief
from fleetrules.rules.precedence import Policy
from fleetrules.snapshot import Snapshot, state_of
from fleetrules.state import State


@dataclass(frozen=True)
class CitedTerms:
    """The agent, model, budget and timeout of one issue's lane.

    `sources` cites the setting behind each of the four, unless it is a default or has changed since
    a `running` lane began. If the agent is a fallback, `stands_in_for` names the paused one.
    """

    agent: str
    model: str
    budget: Decimal
    timeout: int
    sources: dict[str, str]
    stands_in_for: str | None
    running: bool


class StartPreview:
    """Tells how an issue starts: as the plan says, as its running lane did, or as it would."""

    def __init__(self, seen: Snapshot, plan: Plan) -> None:
        self._planned = {a.issue: a for a in plan.dispatches}
        self._state = state_of(seen)
        for action in plan.actions:  # a retry is told what this plan's reap has found
            self._state.apply(action)

    def dispatch(self, issue: int) -> Dispatch:
        state = self._state
        if issue in self._planned:
            return self._planned[issue]
        if attempt := capacity.running_attempt(self._state, issue):
            earlier = (a for a in state.attempts_on(issue) if a.claimed_at < attempt.claimed_at)
            lanes = replace(state.lanes, attempts=tuple(earlier))
            return assign.dispatch(State(state.rules, state.board, lanes, state.budget), attempt)
        own = next((attempt for attempt in state.attempts_on(issue) if attempt.pending), None)
        candidate = holds.candidate_for(state, state.survey.issues[issue], own)
        is_delivered = state.survey.pull_requests_of(issue) and rework.target(state, issue)
        if is_delivered and not candidate.repair:
            candidate = candidate._replace(is_labelled=True)  # it can start in no other way
        return assign.dispatch(state, assign.attempt_for(state, candidate))

    def terms(self, issue: int) -> CitedTerms:
        policy = self._state.policy.for_labels(self._state.survey.issues[issue].labels)
        dispatch, settings = self.dispatch(issue), policy.settings
        attempt, model = dispatch.attempt, dispatch.oversight.model
        wanted, chosen = halts.wanted_agent(settings), (attempt.agent, attempt.model)
        stands_in_for = None
        if chosen != wanted and chosen in settings.fallback_agents:
            stands_in_for = str(wanted) if wanted.agent == attempt.agent else wanted.agent
        sources = _sources(policy, attempt, model, is_fallback=bool(stands_in_for))
        running = capacity.running_attempt(self._state, issue) is not None
        return CitedTerms(
            attempt.agent, model, attempt.budget, attempt.timeout, sources, stands_in_for, running
        )

    def brief_problems(self) -> list[Unknown]:
        """The errors in the brief's template. While there are any, no lane starts."""
        return brief.problems(self._state.rules, self._state.settings.dispatch_command)


def _sources(policy: Policy, attempt: Attempt, model: str, *, is_fallback: bool) -> dict[str, str]:
    settings = policy.settings
    names = {
        "agent": "agent" if attempt.agent == settings.agent else "",
        "model": "model" if model == settings.model else "",
        "budget": "lane-budget" if attempt.budget == settings.lane_budget else "",
        "timeout": "lane-timeout" if attempt.timeout == settings.lane_timeout else "",
    }
    if settings.dispatch_command:
        names["agent"] = "dispatch-command"
    elif is_fallback:
        names |= {"agent": "fallback-agents", "model": ""}
    if model and model != attempt.model:
        names["model"] = "agent-args"
    return {term: policy.cite(name) for term, name in names.items() if name in policy.sources}
