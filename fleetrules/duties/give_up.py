"""Says once that an issue's attempts have run out."""

from fleetrules.duties.draft import Draft
from fleetrules.facts import occupancy
from fleetrules.formats import protocol


def give_up(draft: Draft) -> None:
    if draft.policy.unknowns:
        return  # max-attempts itself may be what is mistyped
    machine = draft.settings.machine
    text = protocol.give_up_text(machine)
    for number in [v.issue for v in draft.verdicts if v.reason == "attempts_exhausted"]:
        last = occupancy.tries(draft, number)[-1]
        if all(line.text != text for line in draft.survey.blocked_since(last)):
            body = protocol.give_up(number, machine, occupancy.attempts_used(draft, number))
            draft.post("give_up", "R10", number, f"blocked: {text}", body, draft.recorded(last))
