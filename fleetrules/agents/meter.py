"""Follows a turn's output: what it has spent and done, how it ended, and its transcript."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from fleetrules.agents.bill import Bill, PriceLookup
from fleetrules.agents.causes import CAUSE_BY_OUTCOME
from fleetrules.agents.command import CommandReader
from fleetrules.agents.invocation import Followed
from fleetrules.agents.limits import EXIT_CODES, EndedBy
from fleetrules.agents.presets import PRESETS
from fleetrules.agents.reader import Fault, parse_event, text_lines, uncoloured, warning_lines
from fleetrules.agents.resets import ZoneLookup, reset_time
from fleetrules.formats.text import Scrub, ending_of, format_cost, one_line, redact
from fleetrules.model.attempt import Oversight, Progress, Tokens, Turn, TurnCause
from fleetrules.model.board import EPOCH

_OUTCOME_BY_EDDA_EXIT = {2: "timeout", 3: "budget_exceeded", 4: "max_turns"}
_OUTCOME_BY_CAUSE: dict[TurnCause | None, str] = {c: word for word, c in CAUSE_BY_OUTCOME.items()}
_PROVIDER_CAUSES = ("login", "limit", "outage", "no_model", "silence")
_LONGEST_ERROR_LINE = 8000


class Lookups(NamedTuple):
    """What a meter must ask of the world."""

    price: PriceLookup
    zone_named: ZoneLookup
    now: Callable[[], datetime]
    is_worktree: Callable[[str], bool] = lambda _: False
    scrub: Scrub = redact


class Meter:
    """Reads one turn's output line by line. Its memory is bounded, whatever the turn prints.

    A preset's reader takes both its output and its journal. edda prints only a final report, so a
    second reader, with a bill of its own, takes the journal of the agent that edda starts.
    """

    def __init__(
        self,
        oversight: Oversight,
        budget: Decimal,
        lookups: Lookups,
        followed: Followed | None = None,
    ) -> None:
        self._oversight, self._budget, self._zone_named = oversight, budget, lookups.zone_named
        self._scrub, preset = lookups.scrub, PRESETS.get(oversight.reader)
        self._is_preset, self._has_journal = preset is not None, followed is not None
        reader = preset.reader if preset else CommandReader
        self._reader = self._journal = reader(Bill(oversight, lookups.price), lookups.now)
        if followed and not preset:
            self._journal = followed.preset.reader(Bill(oversight, lookups.price), lookups.now)
            self._journal.session, self._journal.is_worktree = followed.session, lookups.is_worktree
        self.is_resumed = False  # its journal has earlier turns, whose cost edda reports again
        self._printed = False
        self._activity = ""

    def read(self, line: str) -> list[str]:
        """Take a line of stdout, and give its lines of the transcript."""
        self._printed = self._printed or bool(line.strip())
        lines = self._reader.read(line)
        if lines:
            self._activity = lines[-1]
        return lines

    def read_error(self, line: str) -> None:
        """Take a line of stderr."""
        last = line.rstrip().rpartition("\r")[2]  # a progress bar writes over itself
        if text := uncoloured(last[:_LONGEST_ERROR_LINE]).strip():
            self._reader.read_error(text)

    @property
    def session(self) -> str:
        """The id by which its journal is found; empty until the program has named it."""
        return self._journal.session

    def owns_journal(self, path: str, first_line: str) -> bool:
        """Whether a file that matches the preset's `journal` is this turn's. Needs the session."""
        return self._journal.owns_journal(path, parse_event(first_line.strip()))

    def read_journal(self, line: str) -> None:
        self._journal.journal_entry(parse_event(line.strip()))

    @property
    def progress(self) -> Progress:
        bill, counted = self._bill, self._counted
        return Progress(
            cost=bill.cost,
            unpriced=bill.unpriced,
            tokens=counted.tokens,
            model=counted.model,
            answered=self._reader.answered or self._journal.answered,
            activity=one_line(self._activity, 200),
            quota=tuple((self._journal.quota | self._reader.quota).values()),
        )

    @property
    def over_budget(self) -> bool:
        return self._bill.spent > self._budget

    @property
    def has_ended(self) -> bool:
        """Whether the program may have said all, and be about to exit.

        A preset prints an event for that. With others it only matters past the budget, and any cost
        that they print may be their last.
        """
        reader = self._reader
        if self._is_preset:
            return reader.has_ended()
        at_work = self._journal.journalled and not self._journal.journal_looks_final
        return self.over_budget and (reader.reported or not at_work)

    @property
    def spends_on(self) -> bool:
        """Whether it has printed a higher cost, after one that was past its budget already."""
        bill = self._reader.bill
        return bill.spent > bill.stated_before > self._budget

    @property
    def _counted(self) -> Bill:
        """The bill that has the tokens and the model."""
        return (self._journal if self._journal.journalled else self._reader).bill

    @property
    def _bill(self) -> Bill:
        """The bill that has the money: of edda's figure and its agent's journal, the higher."""
        stated, counted = self._reader.bill, self._counted
        if stated is counted or (self.is_resumed and not self._journal.journal_has_gaps):
            return counted
        # If we could price none of its tokens, the agent's own price is better than an assumed one.
        at_least = counted.spent if counted.cost else 0
        return stated if stated.cost and stated.cost >= at_least else counted

    def finish(
        self,
        exit_code: int,
        ended_at: datetime,
        ended_by: EndedBy | None = None,
        *,
        changed: bool = True,
    ) -> Turn:
        """The turn as it ended. If we ended it, the program's own exit code means nothing."""
        reader, seen = self._reader, self.progress
        if ended_by == "linger":  # its final report stands
            exit_code, ended_by = int(reader.failure is not None), None
        elif ended_by:
            exit_code = EXIT_CODES[ended_by]
        outcome, failure = self._ending(exit_code, ended_by, changed=changed)
        cause = failure.cause if failure else "denied" if reader.denied else None
        tokens = self._tokens(cause)
        return Turn(
            outcome=outcome,
            exit_code=exit_code,
            ended_at=ended_at,
            cost=seen.cost,
            unpriced=seen.unpriced,
            printed=self._printed,
            changed=changed,
            error=failure.reason if failure else "",
            cause=cause,
            tokens=tokens,
            model=seen.model,
            cut_short=ended_by is not None or self._may_have_spent_more(tokens, cause),
            resets_at=self._reset(failure, ended_at),
            denied=tuple(reader.denied),
            quota=seen.quota,
            journal_missed=self._missed_journal(cause),
            last_words=ending_of(self._scrub(uncoloured(reader.last_message))),
        )

    def _ending(
        self, exit_code: int, ended_by: EndedBy | None, *, changed: bool
    ) -> tuple[str, Fault | None]:
        """The turn's outcome in edda's words, and its failure."""
        outcome, failure = (
            self._ended_by_us(ended_by) if ended_by else self._ended_by_itself(exit_code)
        )
        if failure and failure.cause in ("timeout", "crash") and self._refusal_in_journal:
            failure = self._refusal_in_journal  # edda says only that the turn did not end well
        hidden = None if changed else self._reader.unreported_fault()
        if hidden is None or (failure and failure.cause in _PROVIDER_CAUSES):
            return outcome, failure
        return (outcome if failure else "crash"), hidden

    @property
    def _refusal_in_journal(self) -> Fault | None:
        """The provider's error, if the journal of edda's agent ends with one."""
        trouble = None if self._journal is self._reader else self._journal.retrying
        return trouble if trouble and trouble.cause in _PROVIDER_CAUSES else None

    def _tokens(self, cause: TurnCause | None) -> Tokens | None:
        """The turn's tokens: zero only if it is known to have used none."""
        reader, counted = self._reader, self._counted.tokens
        if counted and counted.total:
            return counted
        if self._bill.is_partial or (self._is_preset and reader.answered):
            return None
        if self._is_preset:
            was_refused = bool(reader.failure) or cause in _PROVIDER_CAUSES
        else:
            was_refused = bool(self._refusal_in_journal) and not self._journal.journal_has_gaps
        return Tokens() if was_refused else counted

    def _may_have_spent_more(self, tokens: Tokens | None, cause: TurnCause | None) -> bool:
        reader, bill = self._reader, self._bill
        if bill.is_partial and (bill.cost is not None or bill.unpriced):
            return True
        if bill is not reader.bill:  # edda's turn, as far as the journal shows it
            was_orderly = reader.bill.cost or cause is None or cause in _PROVIDER_CAUSES
            return self._journal.journal_has_gaps or not was_orderly
        if not (self._is_preset and reader.answered):
            return False
        # The totals stand in for a journal that is lost whole, but may leave out a subagent's.
        some_lost = reader.journalled and reader.journal_has_gaps
        return not reader.reported or some_lost or (bill.cost == 0 and tokens is None)

    def _missed_journal(self, cause: TurnCause | None) -> bool:
        """Whether the model was at work, and the journal did not show all of that."""
        journal = self._journal
        if self._is_preset:
            worked = journal.answered
        else:  # edda also prints a report for an agent that never reached its model
            worked = bool(self._bill.spent) or cause in (None, "timeout", "max_turns")
        was_read = journal.journalled or self._refusal_in_journal
        return self._has_journal and worked and (journal.journal_has_gaps or not was_read)

    def _reset(self, failure: Fault | None, now: datetime) -> datetime | None:
        if failure is None or failure.cause != "limit":
            return None
        return self._reader.resets_at or reset_time(failure.reset, now, self._zone_named)

    def _ended_by_us(self, ended_by: EndedBy) -> tuple[str, Fault]:
        reader = self._reader
        if ended_by == "budget":
            return "budget_exceeded", Fault(f"passed its budget of ${self._budget:f}", "budget")
        trouble = reader.failure or reader.retrying
        if self._is_preset and trouble and trouble.cause in _PROVIDER_CAUSES:
            return "timeout", trouble
        if ended_by == "timeout":
            return "timeout", Fault("ran out of time", "timeout")
        quiet = f"printed nothing for {self._oversight.stall_timeout} s"
        if reader.answered:
            return "timeout", Fault(quiet, "stall")
        return "timeout", Fault(f"{quiet}, and its model never answered", "silence")

    def _ended_by_itself(self, exit_code: int) -> tuple[str, Fault | None]:
        reader = self._reader
        reader.end(exit_code)
        stated = reader.outcome if isinstance(reader, CommandReader) else ""
        if not stated and self._oversight.reader == "edda":
            stated = _OUTCOME_BY_EDDA_EXIT.get(exit_code, "")
        if not exit_code and not reader.failure and stated in ("", "done"):
            return "done", None
        failure = reader.failure or reader.retrying or Fault("")
        if not failure.reason:
            failure = reader.complaint() or failure
        if stated in CAUSE_BY_OUTCOME:
            # A timeout spent waiting for the provider keeps the provider's error as its cause.
            waited = stated == "timeout" and reader.failure and failure.cause
            return stated, failure if waited else failure._replace(cause=CAUSE_BY_OUTCOME[stated])
        outcome = stated or _OUTCOME_BY_CAUSE.get(failure.cause, "crash")
        return outcome, failure._replace(cause=failure.cause or "crash")


# A lane's log as a transcript


def transcribe(lines: Iterable[str], agent: str) -> Iterator[str]:
    """Turn a lane's log into printable lines.

    The log mixes stdout with stderr, and does not say which program wrote it. So a JSON line with a
    `type` is taken for a preset's event, one with an `outcome` for edda's report, the rest for
    text.
    """
    nothing = Lookups(price=lambda *_: None, zone_named=lambda _: None, now=lambda: EPOCH)
    meter = Meter(Oversight(agent), Decimal(0), nothing)
    for line in lines:
        event = parse_event(line.strip())
        if agent in PRESETS and event["type"].text:
            yield from meter.read(line)
        elif event["outcome"].text:
            yield from text_lines(event["result_text"].text)
            yield from warning_lines(event["error"].text)
            cost = format_cost(event["cost_usd"].money)
            yield from text_lines(f"({event['outcome'].text[:40]}, cost {cost})")
        else:
            yield from text_lines(line)
