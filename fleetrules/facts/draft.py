"""A plan in the making: the inputs, as they will stand once the actions so far have run.

The duties run in turn over one draft. Each reads it, and adds actions through it, which also
updates its view: `record` changes an attempt, `mark` a marker, `post` spends a comment. So a later
duty sees the slot that a reap has freed, and the status counts what the plan will bring about.

Adding an action returns its id, to be put in the `needs` of whatever must not run without it. An
id says what is done to what (`claim #7`), so the same deed has the same id in every plan. That is
how the follow-up knows what the wake has tried already, and how two plans are compared.
"""

from collections.abc import Iterable
from datetime import UTC, timedelta

from fleetrules.facts.survey import Survey
from fleetrules.formats import log_lines
from fleetrules.formats.protocol import Line
from fleetrules.model.actions import Action, Mark, Post, Record, Topic
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board
from fleetrules.model.budget import Budget
from fleetrules.model.lanes import Lanes, Marker, lane_finder
from fleetrules.model.rules import Rules
from fleetrules.model.trouble import Failed, Unknown
from fleetrules.settings.precedence import resolve

MAX_COMMENTS = 40  # twelve wakes of these stay within GitHub's 500 an hour
MAX_CLOCK_SKEW = timedelta(minutes=10)
Needs = tuple[str, ...]


class Draft:
    def __init__(self, rules: Rules, board: Board, lanes: Lanes, budget: Budget) -> None:
        self.rules, self.board, self.lanes, self.budget = rules, board, lanes, budget
        self.lane = lane_finder(lanes)
        self.policy = resolve(rules)
        self.settings = self.policy.settings
        self.survey = Survey(board, self.settings)
        self.now = board.taken_at.astimezone(UTC).replace(microsecond=0)
        self.clock_is_sound = abs(board.clock_skew) <= MAX_CLOCK_SKEW
        clock = () if self.clock_is_sound else (_wrong_clock(board),)
        self.unknowns = sorted(
            {*self.policy.unknowns, *lanes.unknowns, *budget.unknowns, *clock},
            key=lambda unknown: (unknown.place, unknown.reason, unknown.issue or 0),
        )

        self.actions: list[Action] = []
        self.failures: list[Failed] = [log_lines.unknown(unknown) for unknown in self.unknowns]
        self.notes: list[str] = [f"warning: {warning}" for warning in self.policy.warnings]
        self.comments_left = MAX_COMMENTS - 1  # one is kept for the day's first status
        self.markers = set(lanes.markers)
        self.open_alarms = list(self.survey.open_alarms())
        self.struck: set[tuple[int, int]] = set()  # the places of the claims that we release
        self.starting: list[Attempt] = []  # what this wake dispatches
        self.ended_now: set[int] = set()  # issues whose attempt this wake ends

        self._citations: dict[str, str] = {}
        self._last_record: dict[str, str] = {}
        self._attempts: dict[int, list[Attempt]] = {}
        for attempt in sorted(lanes.attempts, key=lambda a: (a.issue, a.claimed_at)):
            self._attempts.setdefault(attempt.issue, []).append(attempt)

    def attempts(self) -> list[Attempt]:
        return [attempt for history in self._attempts.values() for attempt in history]

    def attempts_on(self, issue: int) -> list[Attempt]:
        """Oldest first."""
        return self._attempts.get(issue, [])

    def live_claims(self, issue: int) -> list[Line]:
        claims = self.survey.lines(issue, "claim")
        return [line for line in claims if line.place not in self.struck] if self.struck else claims

    def live_claims_of(self, attempt: Attempt) -> list[Line]:
        live = self.live_claims(attempt.issue)
        return [line for line in self.survey.claims_of(attempt) if line in live]

    def unknown_for(self, issue: int | None) -> Unknown | None:
        """What is unknown about one issue's lane; with None, what withholds all dispatch."""
        return next((unknown for unknown in self.unknowns if unknown.issue == issue), None)

    def cite(self, setting: str) -> str:
        if setting not in self._citations:
            self._citations[setting] = self.policy.cite(setting)
        return self._citations[setting]

    def add(self, action: Action) -> Needs:
        """Returns what an action that depends on this one must need."""
        self.actions.append(action)
        return (action.id,)

    def record(self, attempt: Attempt, step: str, rule: str, needs: Needs = ()) -> Needs:
        history = self._attempts.setdefault(attempt.issue, [])
        times = [known.claimed_at for known in history]
        if attempt.claimed_at in times:
            history[times.index(attempt.claimed_at)] = attempt
        else:
            history.append(attempt)
        # A record holds the whole attempt, so it must not run if an earlier one was skipped.
        needs = tuple(dict.fromkeys((*self.recorded(attempt), *needs)))
        self._last_record[attempt.key] = id = f"record {attempt.key} {step}"
        return self.add(Record(id=id, rule=rule, issue=attempt.issue, attempt=attempt, needs=needs))

    def recorded(self, attempt: Attempt) -> Needs:
        """What must have run for the stored attempt to be as the draft has it."""
        return (self._last_record[attempt.key],) if attempt.key in self._last_record else ()

    def mark(self, marker: Marker, rule: str, *, present: bool, needs: Needs = ()) -> Needs:
        (self.markers.add if present else self.markers.discard)(marker)
        id = f"{'mark' if present else 'unmark'} {marker.kind} {marker.text}"
        issue = self.settings.board_issue
        return self.add(
            Mark(id=id, rule=rule, issue=issue, marker=marker, present=present, needs=needs)
        )

    def marked(self, kind: str) -> list[Marker]:
        return sorted(marker for marker in self.markers if marker.kind == kind)

    def post(
        self,
        topic: Topic,
        rule: str,
        issue: int,
        subject: str,
        body: str,
        needs: Iterable[str] = (),
    ) -> Needs | None:
        """Add a comment, or return None when it must wait for the next wake."""
        if self.comments_left <= 0:
            return None
        self.comments_left -= 1
        id = f"{topic} #{issue} {subject}"
        return self.add(
            Post(
                id=id,
                rule=rule,
                issue=issue,
                topic=topic,
                subject=subject,
                body=body,
                needs=(*needs,),
            )
        )


def _wrong_clock(board: Board) -> Unknown:
    minutes = round(abs(board.clock_skew) / timedelta(minutes=1))
    side = "ahead of" if board.clock_skew > timedelta() else "behind"
    return Unknown("this machine's clock", f"it is {minutes} minutes {side} GitHub's; set it")
