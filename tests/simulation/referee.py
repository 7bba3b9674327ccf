"""The invariants, checked against the simulation's own truth and not the planner's records."""

import re
from collections import Counter

from fleetrules import Cost


class Referee:
    def __init__(self, world):
        self.world = world
        self.writes = []
        self._said = {}

    @property
    def comments(self):
        return sum(issue.comment_count for issue in self.world.board.issues.values())

    def on_launch(self, machine, attempt, now):
        world = self.world
        live = [
            (other, run) for other in world.machines for run in other.runs.values() if run.alive
        ]
        assert all(run.attempt.issue != attempt.issue for _, run in live), (
            "two live lanes for one issue"
        )
        assert sum(other is machine for other, _ in live) < world.max_lanes, "too many lanes"
        assert None not in machine.reads, "a failed read started a lane"
        assert world.may_run_on(attempt.issue, machine), "an issue ran on the wrong machine"
        today = [run for run in machine.runs.values() if run.started_at.date() == now.date()]
        charged = sum(map(_charge, today))
        assert charged + attempt.budget <= world.cap, "a dispatch passed the cap"

    def on_booking(self, machine):
        assert not Counter(machine.costs) - _measured(machine), "a turn was charged twice"

    def on_write(self, machine, what):
        assert not machine.reads or machine.reads[0] is not None, "a failed read caused a write"
        self.writes.append(what)

    def on_post(self, machine, issue, body):
        """GitHub has no lock, so two machines may both say a thing that neither had yet seen."""
        key = (issue, *self._meaning(machine, issue, body))
        for speaker, comments_before in self._said.get(key, ()):
            unseen = speaker is not machine and comments_before >= machine.reads[0]
            assert unseen, f"said twice: {body}"
        self._said.setdefault(key, []).append((machine, self.comments))
        # An alarm may be raised again once resolved, and the other way round.
        for said, undone in (
            ("resolved: ", "needs-operator: "),
            ("needs-operator: ", "resolved: "),
        ):
            if body.startswith(said):
                self._said.pop((issue, undone + body.partition("\n")[0].removeprefix(said)), None)

    def _meaning(self, machine, issue, body):
        first = body.partition("\n")[0]
        if first.startswith("in-progress"):
            return "status", machine.name, re.search(r"wake (.{10})", first)[1]
        if first.startswith("manager-tick: FAILED"):
            return first.partition(" — ")[0], self.world.time.date()
        if first.startswith("manager: R8"):
            return ("patch", re.search(r"^\+- \S+ (.*?) —", body, re.MULTILINE)[1])
        if first.startswith("blocked:"):
            return first, machine.name, _starts(machine, issue)
        return (first,)

    def check_settled(self):
        """Once faults have stopped and the fleet has had its time."""
        world = self.world
        for machine in world.machines:
            assert Counter(machine.costs) == _measured(machine), "a cost was never booked"
        tokens = [run.attempt.token for machine in world.machines for run in machine.runs.values()]
        for number in world.workable_issues():
            claims = [
                c for c in world.board.issues[number].comments if c.body.startswith("taking:")
            ]
            for claim in claims:
                ours = claim.author == world.viewer
                assert not ours or any(token in claim.body for token in tokens), "an orphaned claim"
            for machine in [] if claims else world.machines:
                gave_up = _starts(machine, number) >= world.max_attempts
                assert gave_up or not world.may_run_on(number, machine), f"#{number} never started"


def _starts(machine, issue):
    runs = sum(run.attempt.issue == issue for run in machine.runs.values())
    return runs + machine.failed_starts.count(issue)


def _charge(run):
    if run.turn is None or run.turn.cost is None:
        return run.attempt.budget
    # An overrun that came after the wake's last look is the agent's doing, not the dispatch's.
    return run.turn.cost if run.seen and run.seen.turn else min(run.turn.cost, run.attempt.budget)


def _measured(machine):
    runs = (run for run in machine.runs.values() if run.turn and run.turn.cost is not None)
    return Counter(Cost(run.started_at.date(), run.turn.cost) for run in runs)
