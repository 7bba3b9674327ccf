"""A wake in words that a reviewer can judge alone: the text of `snapshots/`."""

from fleetrules.narrative import story
from fleetrules.snapshot import Snapshot
from fleetrules.wake.rehearsal import rehearse


def describe(snapshot: Snapshot, *, brief: bool = False) -> str:
    """The inputs, the whole wake if every step succeeds, and every verdict, as stable text.

    With `brief`, it also shows the brief of the first lane that starts.
    """
    recording, attempts, log = rehearse(snapshot)
    ran = zip((*recording.planned.actions, *recording.follow_up), recording.outcomes, strict=True)
    done = [action for action, outcome in ran if outcome.state == "done"]
    return story.tell(snapshot, done, recording.planned.verdicts, attempts, log, brief=brief)
