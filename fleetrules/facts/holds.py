"""Why an issue may not start, whatever room the machine has. The first reason that applies wins."""

from datetime import timedelta
from typing import NamedTuple

from fleetrules.facts import occupancy
from fleetrules.facts.draft import Draft
from fleetrules.formats.quoting import one_line
from fleetrules.formats.text import format_time
from fleetrules.model.attempt import Attempt, lane_name
from fleetrules.model.board import READY_LABEL, Issue, PullRequest
from fleetrules.model.plans import Reason

# How long a claim that GitHub acknowledged may stay out of our reads before we give it up.
CLAIM_SHOWS_WITHIN = timedelta(minutes=10)


class Hold(NamedTuple):
    """`setting` names the setting that decided, if one did."""

    rule: str
    reason: Reason
    evidence: str
    remedy: str | None = None
    setting: str | None = None


def hold(draft: Draft, issue: Issue, own: Attempt | None = None) -> Hold | None:
    """`own` is our claim on the issue that is still to be used, if there is one."""
    return (
        _by_our_lane(draft, issue)
        or _by_the_board(draft, issue, own)
        or _by_labels(draft, issue)
        or _by_history(draft, issue)
    )


def release_command(issue: int) -> str:
    return f"fleetrules release {issue}"


def _by_our_lane(draft: Draft, issue: Issue) -> Hold | None:
    number = issue.number
    for attempt in draft.attempts_on(number):
        stop = f"fleetrules stop {number}"
        if occupancy.holds_slot(draft, attempt):
            since = format_time(attempt.started_at or attempt.claimed_at)
            return Hold("R3", "running", f"{attempt.lane} has run here since {since}")
        if attempt.stage in ("running", "judged", "releasing"):
            if pull := draft.survey.trusted_pull_request(number):
                return _delivered(pull)
            if occupancy.awaits_receipt(draft, attempt):
                return Hold("R17", "lane_ending", f"{attempt.lane} has no terminal receipt", stop)
            return Hold("R3", "lane_ending", f"{attempt.lane} has ended; the next wake settles it")
    return None


def _by_the_board(draft: Draft, issue: Issue, own: Attempt | None) -> Hold | None:
    number, survey = issue.number, draft.survey
    if number == draft.settings.board_issue:
        return Hold("R1", "board_issue", "it is the board issue", setting="board-issue")
    if issue.state != "open":
        return Hold("R1", "closed", "it is closed" if issue.state == "closed" else "it is gone")
    pull, claims = survey.any_pull_request(number), draft.live_claims(number)
    if own:
        mine = draft.live_claims_of(own)
        if not mine:
            return Hold("R1", "claim_unseen", "our claim is not on the board")
        claims = [claim for claim in claims if claim.place < mine[0].place]
    if claims:
        history = occupancy.tries(draft, number)
        ours = bool(history and draft.live_claims_of(history[-1]))
        if ours and history[-1].ending == "died":
            evidence = (
                f"{lane_name(number)} died at {history[-1].head or 'unknown'}; our claim stands"
            )
            return Hold("R3", "lane_died", evidence, release_command(number))
        if not (ours and pull):
            remedy = "its owner strikes the claim through (R13)"
            if claims[0] in survey.claims_under_our_name(number):
                remedy = release_command(number)
            return Hold("R1", "claimed", f"claimed by {one_line(claims[0].text, 80)}", remedy)
    if pull:
        return _delivered(pull)
    if not issue.has_label(READY_LABEL):
        remedy = _edit(draft, issue, f"--add-label {READY_LABEL}")
        return Hold("R1", "not_ready", f"it has no {READY_LABEL} label", remedy)
    if issue.blocked_by:
        blockers = ", ".join(sorted(issue.blocked_by))
        return Hold("R21", "blocked_by", f"blocked by {blockers}", f"close {blockers}")
    return None


def _delivered(pull: PullRequest) -> Hold:
    remedy = f"merge or close {pull.name}" if pull.state == "open" else None
    return Hold("R21", "delivered", f"{pull.state} pull request {pull.name} delivers it", remedy)


def _by_labels(draft: Draft, issue: Issue) -> Hold | None:
    settings = draft.settings
    labels = {label.lower() for label in issue.labels}
    for label in settings.hold_labels:
        if label.lower() in labels:
            remedy = _edit(draft, issue, f"--remove-label {_word(label)}")
            return Hold("R1", "hold_label", f"it has the hold label {label}", remedy, "hold-labels")
    routes = [name for name in settings.machines if f"lane:{name}".lower() in labels]
    if routes and f"lane:{settings.machine}".lower() not in labels:
        remedy = _edit(draft, issue, f"--remove-label lane:{routes[0]}")
        return Hold("R1", "routed_elsewhere", f"it is routed to {routes[0]}", remedy, "machines")
    canaries = settings.only_labels
    if canaries and not any(label.lower() in labels for label in canaries):
        remedy = _edit(draft, issue, f"--add-label {_word(canaries[0])}")
        evidence = f"only issues labelled {' or '.join(canaries)} start"
        return Hold("R1", "not_canary", evidence, remedy, "only-labels")
    return None


def _by_history(draft: Draft, issue: Issue) -> Hold | None:
    number = issue.number
    if unknown := draft.unknown_for(number):
        return Hold("R7", "withheld", str(unknown), "fleetrules doctor")
    if draft.attempts_on(number):
        release = release_command(number)
        if occupancy.is_exhausted(draft, number):
            evidence = (
                f"{occupancy.attempts_used(draft, number)} attempt(s) ended without a delivery"
            )
            return Hold("R10", "attempts_exhausted", evidence, release, "max-attempts")
        free_at = occupancy.free_again_at(draft, number)
        if free_at and draft.now < free_at:
            evidence = f"backing off until {format_time(free_at)}"
            return Hold("R13", "backing_off", evidence, release, "retry-after")
    if number in draft.lanes.foreign_folders and not draft.board.classic:
        evidence = f"the folder {lane_name(number)} exists and is not a worktree of this checkout"
        return Hold("R7", "folder_in_use", evidence, "move that folder away")
    return None


def _edit(draft: Draft, issue: Issue, flags: str) -> str:
    return f"gh issue edit {issue.number} --repo {draft.settings.repo} {flags}"


def _word(label: str) -> str:
    """A label as one shell word, in a command that the operator will paste."""
    plain = all(character.isalnum() or character in ":._/-" for character in label)
    return label if plain else "'" + label.replace("'", "'\\''") + "'"
