"""Reads the output of edda or of `dispatch-command`: any text, with a report somewhere in it."""

import re
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal

from fleetrules.agents import reader
from fleetrules.agents.bill import Bill
from fleetrules.agents.presets.claude import read_quota, read_result, reset_in
from fleetrules.agents.reader import Fault, Json, Reader, fault, message_of
from fleetrules.formats.text import parse_money

_OUTCOMES = ("done", "crash", "timeout", "budget_exceeded", "max_turns", "claim_refused")
_COST_KEYS = ("cost_usd", "total_cost_usd")
_REPORT_KEYS = (*_COST_KEYS, "outcome", "is_error")
_LOG_KEYS = ("level", "severity", "msg")
_COST_LINE = re.compile(r"(?:^|\r) {0,99}(?:Cost|Total cost):([^\r]{0,200})")
# Nothing may touch the figure: `0,05` or `5k` is unreadable, not cut short.
_AMOUNT = re.compile(
    r"\s*(?:US\$|USD ?|\$ ?)?(?>([1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?|\d*\.?\d+(?:[eE][-+]?\d+)?))"
    r"(?:USD)?(?![.,'-]?\d|\w)",
    re.ASCII,
)
_FIELD = r'"(?:total_)?cost_usd"\s{0,99}:\s{0,99}([\d.eE+-]{1,40})\s{0,99}'
# An object's last member may have a line to itself.
_COST_FIELD = re.compile(rf"{_FIELD}[,}}]|^{_FIELD}$")
# Claude prints these errors on stdout, where any other text may be the model's own words.
_REFUSAL = re.compile(
    r"API Error: |(Invalid API key|Not logged in|You've hit your [\w -]+) ·"
    r"|Credit balance is too low$"
)


class CommandReader(Reader):
    """Takes the cost from the last JSON object that has one, else from the last `Cost:` line."""

    def __init__(self, bill: Bill, now: Callable[[], datetime]) -> None:
        super().__init__(bill, now)
        self.outcome = ""  # in edda's words, if the report has one
        self._documents = reader.Documents()
        self._json_cost: Decimal | None = None
        self._line_cost: Decimal | None = None
        self._fragment_cost: Decimal | None = None
        self._logged_error: Fault | None = None  # the latest error among the JSON events
        self._final_error: Fault | None = None  # an error that no output has followed
        self._last_line = ""

    def read(self, line: str) -> list[str]:
        if text := reader.uncoloured(line).strip():
            self.answered, self._last_line, self._final_error = True, text[:2000], None
            objects = self._documents.read(text)
            for each in objects:
                self.event(each)
            if not objects:
                self._read_text(text)
        return reader.text_lines(line)

    def event(self, event: Json) -> list[str]:
        error = _error_in(event)
        self.resets_at = reset_in(event) or self.resets_at
        read_quota(self, event)
        if any(key in event for key in _REPORT_KEYS):
            self._read_report(event, error)
        elif error:
            self._logged_error = error
            if not self.reported and not any(key in event for key in _LOG_KEYS):
                self._final_error = error
        return []

    def end(self, exit_code: int) -> None:
        self.failure = self.failure or self._final_error

    def complaint(self) -> Fault | None:
        refusal = fault(self._last_line) if _REFUSAL.match(self._last_line) else None
        return reader.most_telling(refusal, self._logged_error, super().complaint())

    def _read_report(self, report: Json, error: Fault | None) -> None:
        self.reported = True
        if report["outcome"].text in _OUTCOMES:
            self.outcome, self.failure = report["outcome"].text, None
        if "is_error" in report or "usage" in report or report["type"].text == "result":
            read_result(self, report)
        if error and self.outcome != "done" and report["is_error"].value is not False:
            self.failure = self.failure if self.failure and self.failure.cause else error
        self._logged_error = error
        self.said(report["result_text"].text)
        costs = (report[key].money for key in _COST_KEYS)
        self._json_cost = next((cost for cost in costs if cost is not None), self._json_cost)
        if self._json_cost is not None:
            self.bill.settle(self._json_cost)
        elif self._line_cost is not None:  # a report with only tokens leaves that cost in force
            self.bill.restate(self._line_cost)

    def _read_text(self, text: str) -> None:
        self._logged_error = None  # JSON amid prose may have been the model's example
        if not (self.reported or self._documents.is_open or _COST_LINE.match(text)):
            self.keep_message(text)
        if "ost" not in text:  # "Cost" or "cost"; far quicker than the patterns on a flood
            return
        before = self._line_cost, self._fragment_cost
        for line in _COST_LINE.finditer(text):
            amount = _AMOUNT.match(line[1])
            self._line_cost = parse_money(amount[1].replace(",", "")) if amount else None
        # JSON behind a prefix, or too long to parse.
        for field in _COST_FIELD.finditer(text):
            self._fragment_cost = parse_money(field[1] or field[2])
        if self._json_cost is None and before != (self._line_cost, self._fragment_cost):
            self.bill.restate(self._fragment_cost if self._line_cost is None else self._line_cost)


def _error_in(event: Json) -> Fault | None:
    error = event["error"]
    if not (message := message_of(event) if error else ""):
        return None
    status = error["code"].count or error["data"]["statusCode"].count
    status = 0 if status == 404 else status  # of its own; only its words can mean a model
    return fault(message, status, f"{error['type'].text} {error['code'].text}")
