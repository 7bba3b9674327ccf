"""Which of our issues are blocked, and why. Only an issue's latest attempt counts."""

from fleetrules.agents.presets import PRESETS
from fleetrules.facts import occupancy
from fleetrules.formats import protocol
from fleetrules.formats.quoting import one_line
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import READY_LABEL, REWORK_LABEL
from fleetrules.state import State, derived


@derived
def blocked(state: State) -> dict[int, str]:
    """Each blocked issue, with its reason as one clean line."""
    issues = sorted(
        n for n, issue in state.survey.issues.items() if issue.comments or state.attempts_on(n)
    )
    return {number: reason for number in issues if (reason := _reason(state, number))}


def agents_own_words(state: State, attempt: Attempt) -> str:
    """The reason in the last `blocked:` line that the lane itself wrote."""
    lines = state.survey.blocked_since(attempt)
    said = [line.text for line in lines if not protocol.is_managers_block(line.text)]
    return one_line(said[-1], 200) if said else ""


def how_to_allow(attempt: Attempt) -> str:
    """For a turn that was refused a tool."""
    preset = PRESETS.get(attempt.agent)
    return preset.how_to_allow if preset else "Allow it in `dispatch-command`."


def needs_rework_label(state: State, number: int) -> bool:
    """Whether nothing else gives it another turn: it has a delivery, or was never made ready."""
    history, survey = state.attempts_on(number), state.survey
    if survey.trusted_pull_request(number):
        return True
    if not (history and history[-1].rework) or READY_LABEL in history[-1].taken_labels:
        return False
    return not survey.issues[number].has_label(READY_LABEL)


def _reason(state: State, number: int) -> str:
    history, survey = occupancy.tries(state, number), state.survey
    if not history:
        return _reason_on_the_board(state, number)
    if survey.is_over_for(history[-1]) or state.attempts_on(number)[-1].pending:
        return ""
    latest = history[-1]
    pull, because = survey.delivery_of(latest), f": {latest.reason}" * bool(latest.reason)
    claimed = state.live_claims_of(latest)
    if claimed and (own_words := agents_own_words(state, latest)):
        return f"its lane says: {own_words}"
    if pull:
        behind_draft = pull.draft and latest.failed
        return f"its lane failed behind the draft {pull.name}{because}" if behind_draft else ""
    if survey.issues[number].has_label(REWORK_LABEL):
        return ""  # a person has seen to it
    if claimed:
        return f"lane died{because}" if latest.ending == "died" else ""
    if state.live_claims(number):
        return ""
    spent = latest.rework and latest.stage == "ended" and not latest.excused
    if spent and needs_rework_label(state, number):
        return f"its rework delivered nothing{because}"
    return f"no attempts left{because}" if occupancy.is_exhausted(state, number) else ""


def _reason_on_the_board(state: State, number: int) -> str:
    """An issue that was reopened long after its reap has no attempt left here, only our claim."""
    survey = state.survey
    claims = survey.claims_under_our_name(number)
    if not claims or survey.issues[number].state != "open" or survey.trusted_pull_request(number):
        return ""
    said = [line for line in survey.lines(number, "blocked") if line.place > claims[-1].place]
    return one_line(said[-1].text, 200) if said else ""
