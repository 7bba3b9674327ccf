"""Says which of several open pull requests for one issue to keep (R2). It closes none of them."""

from fleetrules.board.survey import ranked_pulls, rival_pulls
from fleetrules.duties.draft import Draft
from fleetrules.formats import protocol


def settle_collisions(draft: Draft) -> None:
    survey = draft.survey
    for number, group in rival_pulls(draft.board.pull_requests).items():
        trusted = [pull for pull in group if survey.trusts(pull)]
        issue = survey.issues.get(number)
        if len(trusted) < 2 or issue is None or issue.state == "gone":
            continue
        kept, *others = ranked_pulls(trusted)
        # Only a pull request that joins reopens the question; one that grows or leaves does not.
        rivals = {pull.number for pull in trusted}
        rulings = (protocol.read_collision(line.text) for line in survey.lines(number, "collision"))
        if any(rivals.issubset(ruling) for ruling in rulings):
            continue
        body = protocol.collision(kept, others, draft.settings.identity)
        draft.post("collision", "R2", number, protocol.collision_subject(kept, others), body)
