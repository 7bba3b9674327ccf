"""The checks before each dispatch that concern the machine: stops, money and slots."""

from fleetrules.duties import breaker, stops
from fleetrules.facts import money, occupancy
from fleetrules.facts.draft import Draft
from fleetrules.facts.holds import Hold
from fleetrules.formats import log_lines
from fleetrules.formats.text import dollars, format_time
from fleetrules.model.attempt import Attempt
from fleetrules.model.trouble import Unknown


class Gate:
    """Whether this machine has room for one more lane. Once closed, it stays closed."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._lanes = len(occupancy.running(draft))
        self._charged = money.tally(draft).charged
        self.closed: Hold | None = None

    def admit(self, attempt: Attempt, *, posts_claim: bool) -> None:
        self._draft.starting.append(attempt)
        self._draft.comments_left -= posts_claim
        self._lanes += 1
        self._charged += attempt.budget

    def check(self) -> Hold | None:
        self.closed = self._stopped() or self._full() or self._no_program()
        return self.closed

    def report(self) -> None:
        cap, charged = self._draft.settings.daily_budget, self._charged
        if charged >= cap:
            if self.closed or not self._draft.starting:
                self._draft.notes.append(log_lines.budget_closed(charged, cap))
        elif self.closed and self.closed.reason == "budget":
            wanted = charged + self._draft.settings.lane_budget
            self._draft.notes.append(log_lines.budget_closed(wanted, cap))

    def _stopped(self) -> Hold | None:
        draft = self._draft
        if unknown := draft.unknown_for(None):
            return Hold("R7", "withheld", str(unknown), "fleetrules doctor")
        if alarm := stops.login_stop(draft):
            evidence = f"stopped by the alarm '{alarm}'"
            return Hold(
                "R11", "stopped", evidence, f'fleetrules resolve "{alarm}"', "zero-cost-fails"
            )
        if breaker.is_tripped(draft):
            trial_at = breaker.next_trial_at(draft)
            if draft.starting or draft.now < trial_at:
                alarm = breaker.alarm(draft)
                when = "under way" if draft.starting else f"due at {format_time(trial_at)}"
                evidence = f"stopped by the alarm '{alarm}'; a trial is {when}"
                return Hold("R11", "stopped", evidence, f'fleetrules resolve "{alarm}"')
        return None

    def _full(self) -> Hold | None:
        settings = self._draft.settings
        if not money.fits(self._draft, self._charged, settings.lane_budget):
            evidence = (
                f"{dollars(self._charged)} is charged today, and {dollars(settings.lane_budget)}"
                f" more would pass the cap of {dollars(settings.daily_budget)}"
            )
            remedy = "wait for 00:00 UTC, or raise the amount in R14"
            return Hold("R14", "budget", evidence, remedy, "daily-budget")
        if self._lanes >= settings.max_lanes:
            evidence = f"{self._lanes} of {settings.max_lanes} lanes are in use"
            return Hold("R1", "no_free_lane", evidence, "wait, or raise max-lanes", "max-lanes")
        return None

    def _no_program(self) -> Hold | None:
        if (program := self._draft.lanes.missing_program) is None:
            return None
        unknown = Unknown(program, "a lane needs this program, and it is not on PATH")
        self._draft.failures.append(log_lines.unknown(unknown))
        return Hold("R7", "withheld", str(unknown), "fleetrules doctor", "dispatch-command")
