"""Gives every issue its verdict, and starts those at the head of the queue (R1, R7, R14, R21)."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from hashlib import sha256

from fleetrules import holds
from fleetrules.agents.invocation import invocation, model_for
from fleetrules.duties import release
from fleetrules.duties.draft import After, Draft
from fleetrules.facts import answers, capacity, halts, pool, repair, rework
from fleetrules.formats import issue_text, log_lines, protocol
from fleetrules.formats.text import counted, format_time, one_line
from fleetrules.holds import Candidate, Held, Why
from fleetrules.model.actions import Claim, Confirm, Dispatch
from fleetrules.model.attempt import Attempt, lane_name
from fleetrules.model.board import READY_LABEL, REWORK_LABEL, Issue
from fleetrules.model.lanes import Halt
from fleetrules.model.plans import Terms, Verdict
from fleetrules.rules import brief
from fleetrules.rules.settings import AgentChoice, Settings
from fleetrules.state import State

_FREE = Why("ready, unclaimed and undelivered", setting="priority-labels")
_REWORK = Why(f"{REWORK_LABEL} asks for one more turn", setting="priority-labels")


def assign(draft: Draft, *, may_start: bool = True) -> None:
    """Give each issue its verdict and start the free ones. The same checks decide both."""
    pending = {attempt.issue: attempt for attempt in draft.attempts() if attempt.pending}
    verdicts: dict[int, Verdict] = {}
    queue = []
    draft.repairing = set()
    for number, issue in sorted(draft.survey.issues.items()):
        if number == draft.settings.board_issue and not issue.has_label(READY_LABEL):
            continue
        candidate = holds.candidate_for(draft, issue, pending.get(number), may_start=may_start)
        if held := holds.first_issue_hold(draft, candidate):
            verdicts[number] = _verdict(draft, candidate, held)
            _note_repair(draft, candidate, held)
            if may_start and (issue.has_label(READY_LABEL) or candidate.is_rework):
                _log_hold(draft, issue, held)
        else:
            queue.append(candidate)

    claims = []
    short_of_money: Candidate | None = None
    behind: tuple[int, Held] | None = None
    for position, candidate in enumerate(_sort_queue(draft, queue), start=1):
        held = holds.first_queue_hold(draft, candidate._replace(behind=behind))
        verdicts[candidate.number] = _verdict(draft, candidate, held, position)
        _note_repair(draft, candidate, held)
        if held is None:
            claims.append(_claim(draft, candidate))
        elif held.hold.code in holds.FOR_MONEY:
            short_of_money, behind = short_of_money or candidate, behind or (candidate.number, held)
        elif may_start:
            _log_hold(draft, candidate.issue, held)

    if may_start:
        _log_closed_budget(draft, short_of_money, all_start=0 < len(claims) == len(queue))
        for number, attempt in pending.items():
            verdict = verdicts.get(number)
            if verdict and verdict.reason not in ("dispatch", "claim_unseen"):
                release.release(draft, attempt, f"no lane was started for it ({verdict.rule})")
        # All claims go first, so that one wait and one more read serve them all.
        _start(draft, claims)
    draft.verdicts = tuple(verdicts[number] for number in sorted(verdicts))


def _note_repair(draft: Draft, candidate: Candidate, held: Held | None) -> None:
    if candidate.repair and (held is None or held.hold.waits_for == "time"):
        draft.repairing.add(candidate.number)


def give_up(draft: Draft) -> None:
    """Post one `blocked:` comment on each issue whose attempts or paid turns have run out."""
    if draft.policy.unknowns:
        return  # the mistyped setting may be max-attempts itself
    machine = draft.settings.machine
    for verdict in draft.verdicts:
        number = verdict.issue
        if verdict.reason == "attempts_exhausted":
            why = f"{counted(capacity.attempts_used(draft, number), 'attempt')} delivered nothing"
        elif verdict.reason == "paid_too_often":
            why = capacity.why_paid_too_often(draft, number)
        else:
            continue
        if not capacity.was_given_up(draft, number):
            body = protocol.give_up(number, machine, why)
            needs = draft.recorded(capacity.last_tried(draft, number))
            draft.post("give_up", "R10", number, body.partition("\n")[0], body, needs)


def _sort_queue(draft: Draft, queue: list[Candidate]) -> list[Candidate]:
    priorities = draft.settings.priority_labels
    suspects = halts.issues_behind_halts(draft)

    def key(candidate: Candidate) -> tuple[int, ...]:
        number, has_label = candidate.number, candidate.issue.has_label
        # An issue that takes no comments, such as a locked one, must not use up a slot each wake.
        latest = [attempt.ending for attempt in draft.attempts_on(number)[-2:]]
        unclaimable = latest == ["unposted", "unposted"]
        rank = next((i for i, name in enumerate(priorities) if has_label(name)), len(priorities))
        # A rework has no back-off, so one that keeps failing would always be first.
        last = capacity.tried_attempts(draft, number)[-1:]
        failed_rework = any((a.rework or a.repair) and a.excused for a in last)
        behind = (unclaimable, suspects.count(number), failed_rework)
        return candidate.own is None, *behind, rank, candidate.repair is None, number

    return sorted(queue, key=key)


def _verdict(
    state: State, candidate: Candidate, held: Held | None, position: int | None = None
) -> Verdict:
    policy, why = candidate.policy, held.why if held else _why_it_starts(state, candidate)
    return Verdict(
        candidate.number,
        candidate.issue.title,
        held.hold.rule if held else "R1",
        held.hold.code if held else "dispatch",
        why.evidence,
        why.remedy,
        policy.cite(why.setting) if why.setting else None,
        position,
        by_label=tuple(map(policy.cite, candidate.set_by_label)),
        terms=_terms(state, candidate) if candidate.issue.state == "open" else None,
        not_before=why.until,
        repair=candidate.repair.causes if candidate.repair else (),
    )


def _why_it_starts(state: State, candidate: Candidate) -> Why:
    if candidate.repair is None:
        return _REWORK if candidate.is_labelled else _FREE
    which = f"{repair.standing(state, candidate.number).number} of {state.settings.max_repairs}"
    return Why(f"repair {which}: {repair.in_words(candidate.repair.causes)}", setting="max-repairs")


def _terms(state: State, candidate: Candidate) -> Terms:
    settings = candidate.policy.settings
    if running := capacity.running_attempt(state, candidate.number):
        agent, model = halts.agent_of(state, running), running.model
        return Terms(agent, model_for(settings, agent, model), running.budget, running.timeout)
    agent, model = _agent_for(state, settings)
    return Terms(
        agent, model_for(settings, agent, model), settings.lane_budget, settings.lane_timeout
    )


def _agent_for(state: State, settings: Settings) -> AgentChoice:
    """An issue that is halted would get its usual agent."""
    chosen = halts.choose_agent(state, settings)
    return halts.wanted_agent(settings) if isinstance(chosen, Halt) else chosen


def _log_hold(draft: Draft, issue: Issue, held: Held) -> None:
    """Log why a wanted issue is skipped, or fail the wake if the hold is an unknown."""
    if held.why.trouble:
        draft.fail(log_lines.unknown(held.why.trouble))
    elif line := skip_line(draft, issue.number, held):
        draft.note(line)


def skip_line(state: State, number: int, held: Held) -> str | None:
    """The shell script's log line for this hold, if it had one."""
    code = held.hold.code
    if code in ("claimed", "running", "lane_ending", "lane_died") and state.live_claims(number):
        return log_lines.skip_claimed(number)
    pull = state.survey.any_pull_request(number) if code == "delivered" else None
    return log_lines.skip_delivered(number, pull) if pull else None


def _log_closed_budget(draft: Draft, short_of_money: Candidate | None, *, all_start: bool) -> None:
    cap, charged = draft.settings.daily_budget, capacity.tally(draft).charged
    if charged >= cap and not all_start:
        draft.note(log_lines.budget_closed(charged, cap))
    elif short_of_money:
        budget = short_of_money.policy.settings.lane_budget
        if charged + budget > cap:
            draft.note(log_lines.budget_closed(charged + budget, cap))
        elif why := pool.why_no_money(draft, budget):
            draft.note(f"skip #{short_of_money.number}: {why}")


# Claim first, then dispatch (R1)


def _claim(draft: Draft, candidate: Candidate) -> tuple[Attempt, After]:
    """Add the actions that claim an issue. Return its attempt, and what its start needs."""
    attempt, number = attempt_for(draft, candidate), candidate.number
    if candidate.own:  # left by a killed or paused wake
        return attempt, draft.record(attempt, "resumed", "R1")
    # The issue may be free only if this wake's release of an earlier attempt goes well.
    needs = draft.recorded_on(number)
    if candidate.repair:
        draft.note(f"repairing #{number}: {repair.in_words(candidate.repair.causes)}")
    if candidate.is_rework and (earlier := rework.earlier_claims(draft, number)):
        why = "a repair follows" if candidate.repair else f"{REWORK_LABEL} asks for a new attempt"
        needs = release.strike(draft, number, earlier, why, needs)
    needs = draft.record(attempt, "intended", "R1", needs)
    id, body = f"claim #{number}", protocol.claim(attempt)
    post = Claim(id=id, rule="R1", issue=number, body=body, attempt=attempt, needs=needs)
    return attempt, draft.add(post)


def _start(draft: Draft, claims: Sequence[tuple[Attempt, After]]) -> None:
    """Confirm the claims, then dispatch their lanes and set their labels.

    Writes to GitHub go a second apart, so only the first issue is labelled before the lanes start.
    """
    won = []
    for attempt, needs in claims:
        id = f"confirm #{attempt.issue}"
        confirm = Confirm(id=id, rule="R1", issue=attempt.issue, attempt=attempt, needs=needs)
        won.append((attempt, draft.add(confirm)))
    to_label = [(a.issue, release.labels_taken_by(draft, a), needs) for a, needs in won]
    for labelling in to_label[:1]:
        release.set_claim_labels(draft, *labelling)
    for attempt, needs in won:
        # No turn starts while its label is still on, or that one label could buy another.
        issue = draft.survey.issues[attempt.issue]
        for number in rework.labelled(draft, issue) if attempt.rework else ():
            needs = release.set_label(draft, number, REWORK_LABEL, present=False, needs=needs)
        draft.add(dispatch(draft, attempt, needs))
    for labelling in to_label[1:]:
        release.set_claim_labels(draft, *labelling)


def attempt_for(state: State, candidate: Candidate) -> Attempt:
    """The attempt to start, on the settings that hold now even if an earlier wake claimed it."""
    settings = candidate.policy.settings
    chosen = _agent_for(state, settings)
    return replace(
        candidate.own or _new_attempt(state, candidate),
        title=one_line(candidate.issue.title, 120),
        budget=settings.lane_budget,
        timeout=settings.lane_timeout,
        agent=chosen.agent,
        model=chosen.model,
        repair=candidate.repair,
    )


def _new_attempt(state: State, candidate: Candidate) -> Attempt:
    number, settings, lanes = candidate.number, state.settings, state.lanes
    history = state.attempts_on(number)
    # The time is the attempt's key, so it must be new even if the clock has been set back.
    at = max([state.now, *(known.claimed_at + timedelta(seconds=1) for known in history)])
    seed = (lanes.host, settings.repo, settings.identity, number, format_time(at))
    target = rework.target(state, number) if candidate.is_rework else None
    target = target or rework.Target(history[-1].generation if history else 1, None, ())
    # A rework strikes the earlier claim, and so takes over the label that was owed for it.
    owes_ready = any(READY_LABEL in last.taken_labels for last in history[-1:])
    owes_ready |= bool(rework.unrecorded_claims_that_took_ready(state, number))
    labelled = rework.labelled(state, candidate.issue)
    pull = rework.our_open_pull(state, number)
    return Attempt(
        number,
        at,
        identity=settings.identity,
        token=sha256(ascii(seed).encode()).hexdigest()[:12],
        site=lanes.site,
        worktree=f"{lanes.lane_root}/{lane_name(number)}",
        rework=candidate.is_labelled,
        reworked_head=pull.head if pull else "",
        taken_labels=(READY_LABEL,) if owes_ready else (),
        generation=target.generation,
        reworked_pull=target.pull_request,
        earlier_pulls=target.merged,
        base=(pull and pull.base) or settings.base_branch,
        labelled_pull=labelled[0] if labelled and number not in labelled else None,
    )


def dispatch(state: State, attempt: Attempt, needs: After = ()) -> Dispatch:
    number, lanes = attempt.issue, state.lanes
    earlier = [known for known in state.attempts_on(number) if known.started_at]
    brief_path = f"{lanes.state_folder}/brief-gh{number}.md"
    # A wake does not read archived attempts, but their claims are still on the issue.
    claims = state.survey.lines(number, "claim", "struck_claim")
    ours = [claim for claim in claims if claim.claimant == attempt.identity]
    known = [c for a in state.attempts_on(number) for c in state.survey.claims_of(a)]
    is_first = not earlier and all(claim in known for claim in ours)
    settings = state.settings
    if state.board.classic:  # the script set no guard, and passed every variable on
        settings = replace(settings, confinement="none", lane_env=("*",))
    elif number in lanes.private_clones:  # what an earlier lane left there must not run outside
        settings = replace(settings, confinement="sandbox")
    command, in_worktree, oversight = invocation(
        settings, attempt, brief=brief_path, checkout=lanes.checkout, is_first=is_first
    )
    repository = state.board.repository or state.settings.repo
    issue, past = state.survey.issues[number], _past(state, attempt, earlier)
    body = None if state.survey.trusts(issue) else issue.body
    approved = "" if body is None else issue_text.fenced(issue.title, body)
    counts_pushes = bool(attempt.reworked_pull or attempt.repair)
    base = attempt.base or state.board.default_branch
    project = brief.Project(repository, base, shlex.join(oversight.tests))
    return Dispatch(
        id=f"dispatch #{number}",
        rule="R1",
        issue=number,
        needs=needs,
        attempt=attempt,
        command=command,
        custom=in_worktree,
        brief=brief.render(state.rules, attempt, project, past, approved),
        brief_path=brief_path,
        oversight=replace(oversight, counts_pushes=counts_pushes, repository=repository),
    )


def _past(state: State, attempt: Attempt, earlier: Sequence[Attempt]) -> brief.Past:
    standing = {pull.number for pull in state.survey.pull_requests_of(attempt.issue)}
    # No wake may have noted it yet.
    pulls = (a.turned_down or (a.ending != "merged" and a.pull_request) for a in earlier)
    turned_down = dict.fromkeys(pull for pull in pulls if pull and pull not in standing)
    last = earlier[-1] if earlier else None
    causes = attempt.repair.causes if attempt.repair else ()
    if attempt.rework and attempt.reworked_pull and (work := repair.work_on(state, attempt.issue)):
        causes = repair.causes_of(state, work)
    to_mend = tuple(repair.CAUSES[cause].advice for cause in causes)
    return brief.Past(last, answers.comment_ids(state, attempt), tuple(turned_down), to_mend)
