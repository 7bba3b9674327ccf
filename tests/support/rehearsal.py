"""A whole wake on a snapshot, in which every effect succeeds and no time passes."""

from dataclasses import replace

from returns.result import Success

from fleetrules import Budget, Comment, Cost, Lane
from fleetrules.formats import log_lines
from fleetrules.model.board import with_comment_body, with_label
from fleetrules.narrative import story
from fleetrules_shim.ports import Ports
from fleetrules_shim.wake import cycle


class Stage:
    def __init__(self, snapshot):
        self.seen, self.log = snapshot, []
        self.issues = {issue.number: issue for issue in snapshot.board.issues}
        self.attempts = {attempt.key: attempt for attempt in snapshot.lanes.attempts}
        self.lanes = {lane.attempt: lane for lane in snapshot.lanes.seen}
        self.markers, self.costs = set(snapshot.lanes.markers), list(snapshot.budget.costs)

    def read(self, issues=None, *, offline=None):
        if issues is None:
            return self.seen.rules
        return replace(self.seen.board, issues=tuple(self.issues.values()))

    def post(self, issue, body):
        id = max((c.id for i in self.issues.values() for c in i.comments), default=0) + 1
        if old := self.issues.get(issue):
            new = Comment(id, body, self.seen.board.viewer, "OWNER", self.now())
            self.issues[issue] = replace(old, comments=(*old.comments, new))
        return Success(id)

    def edit(self, id, body):
        self.issues = {n: with_comment_body(i, id, body) for n, i in self.issues.items()}
        return Success(id)

    def label(self, issue, name, *, present):
        self.issues[issue] = with_label(self.issues[issue], name, present=present)
        return Success(None)

    def load(self):
        attempts, markers = tuple(self.attempts.values()), tuple(self.markers)
        return replace(self.seen.lanes, attempts=attempts, markers=markers)

    def budget(self, days):
        return Budget(tuple(self.costs), self.seen.budget.unknowns)

    def save(self, attempt):
        self.attempts[attempt.key] = attempt

    def archive(self, attempt):
        del self.attempts[attempt.key]

    def book(self, day, amount):
        self.costs.append(Cost(day, amount))

    def mark(self, marker, *, present):
        (self.markers.add if present else self.markers.discard)(marker)

    def observe(self, lanes):
        return replace(lanes, seen=tuple(self.lanes.values()))

    def with_worktree(self, lanes, attempt):
        return lanes

    def prepare(self, dispatch, *, classic):
        return Success(None)

    def launch(self, dispatch, now):
        key = dispatch.attempt.key
        self.lanes[key] = Lane(key, alive=True, supervised=True, started_at=now)
        return Success(now)

    def cancel(self, attempt):
        return True

    def end(self, attempt, why):
        self.lanes[attempt.key] = replace(self.lanes[attempt.key], alive=False, receipt=True)

    def now(self):
        return self.seen.board.taken_at

    def nothing(self, *_):
        return None

    is_paused = wait = forget = sleep = append = nothing

    def out(self, line):
        self.log.append(line)

    note = out

    def failed(self, failure):
        self.log.append(log_lines.failed(failure))


def describe(snapshot, *, brief=False):
    stage = Stage(snapshot)
    wake = cycle.wake(Ports(*[stage] * 5), stage)
    ran = zip((*wake.plan.actions, *wake.follow_up), wake.outcomes, strict=True)
    done = [action for action, outcome in ran if outcome.state == "done"]
    attempts = stage.attempts.values()
    return story.tell(snapshot, done, wake.plan.verdicts, attempts, stage.log, brief=brief)
