"""A plan in the making: a state, and the actions and log lines that have brought it about.

The duties run in turn over one draft. Adding an action applies it, and returns its id, to be put in
the `needs` of whatever must not run without it. An id says what is done to what (`claim #7`), so
the same action has the same id in every plan. That is how the follow-up knows what the wake has
tried already, and how two plans are compared.
"""

from fleetrules.facts import blocks
from fleetrules.formats import log_lines
from fleetrules.model.actions import Action, Mark, Post, Record, Topic
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board
from fleetrules.model.lanes import Budget, Lanes
from fleetrules.model.markers import Marker
from fleetrules.model.plans import Verdict
from fleetrules.model.rules import Rules
from fleetrules.model.trouble import Failed
from fleetrules.state import State

After = tuple[str, ...]  # the ids of the actions that another `needs`


class Draft(State):
    def __init__(
        self, rules: Rules, board: Board, lanes: Lanes, budget: Budget, as_read: State | None = None
    ) -> None:
        """`as_read` is the state with the rules as they were read, before this wake added any."""
        super().__init__(rules, board, lanes, budget)
        self._as_read = as_read
        self.verdicts: tuple[Verdict, ...] = ()
        self.repairing: set[int] = set()  # a repair starts, or waits for a lane, time or money
        self._actions: list[Action] = []
        self._failures = dict.fromkeys(map(log_lines.unknown, self.unknowns))
        self._notes = [f"warning: {warning}" for warning in self.policy.warnings]
        self._last_record: dict[str, str] = {}

    @property
    def actions(self) -> tuple[Action, ...]:
        return tuple(self._actions)

    @property
    def failures(self) -> tuple[Failed, ...]:
        return tuple(self._failures)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self._notes)

    @property
    def as_read(self) -> State:
        return self._as_read or self

    @property
    def blocked(self) -> dict[int, str]:
        """The blocked issues that no repair is about to see to, each with its reason."""
        return {n: why for n, why in blocks.blocked_issues(self).items() if n not in self.repairing}

    def note(self, line: str) -> None:
        self._notes.append(line)

    def fail(self, failure: Failed) -> None:
        self._failures[failure] = None

    def add(self, action: Action) -> After:
        """Add the action and apply it. Return the `needs` of an action that depends on it."""
        self._actions.append(action)
        self.apply(action)
        return (action.id,)

    def record(self, attempt: Attempt, step: str, rule: str, needs: After = ()) -> After:
        """Add an action that stores the attempt."""
        # A record holds the whole attempt, so it must not run if an earlier one was skipped.
        needs = tuple(dict.fromkeys((*self.recorded(attempt), *needs)))
        record = Record.of(attempt, step, rule, needs)
        self._last_record[attempt.key] = record.id
        return self.add(record)

    def before_any_record(self, attempt: Attempt, action: After) -> None:
        """Store nothing more of the attempt in this wake unless that action has succeeded."""
        [self._last_record[attempt.key]] = action

    def recorded(self, attempt: Attempt) -> After:
        """The `needs` of an action that relies on the attempt being stored as the draft has it."""
        return (self._last_record[attempt.key],) if attempt.key in self._last_record else ()

    def recorded_on(self, issue: int) -> After:
        """Like `recorded`, for all of the issue's attempts."""
        return tuple(id for attempt in self.attempts_on(issue) for id in self.recorded(attempt))

    def mark(
        self, marker: Marker, rule: str, *, present: bool, needs: After = (), notice: str = ""
    ) -> After:
        id = f"{'mark' if present else 'unmark'} {marker.kind} {marker.text}"
        issue = self.settings.board_issue
        mark = Mark(
            id=id,
            rule=rule,
            issue=issue,
            marker=marker,
            present=present,
            needs=needs,
            notice=notice,
        )
        return self.add(mark)

    def post(
        self, topic: Topic, rule: str, issue: int, subject: str, body: str, needs: After = ()
    ) -> After | None:
        """Add a comment, or return None when it must wait for the next wake."""
        if self.comments_left <= 0:
            return None
        id = f"{topic} #{issue} {subject}"
        post = Post(
            id=id, rule=rule, issue=issue, topic=topic, subject=subject, body=body, needs=needs
        )
        return self.add(post)
