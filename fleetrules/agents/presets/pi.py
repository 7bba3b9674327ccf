"""pi. Each message has its cost. It exits with 0 even when its provider refused."""

from fleetrules.agents.bill import Usage
from fleetrules.agents.environment import EVERY_PROVIDER, USUAL_KEYS
from fleetrules.agents.reader import (
    Fault,
    Journal,
    Json,
    Preset,
    Reader,
    SettingsFolder,
    fault,
    result_lines,
    usage_in,
)

_FAILED = ("error", "aborted")


class _PiReader(Reader):
    _retried = ""  # the last error that pi retried
    _said_last = False  # its latest message called no tool

    def event(self, event: Json) -> list[str]:
        kind, message = event["type"].text, event["message"]
        # A subagent's tokens come with its tool's result, and a summary's with its end.
        if kind == "message_end" and message["role"].text == "toolResult" and message["usage"]:
            self._charge(message["usage"])
        elif kind == "compaction_end" and event["result"]["usage"]:
            self._charge(event["result"]["usage"])
        elif kind == "entry_appended" and event["entry"]["usage"]:  # such as warming the cache
            self._charge(event["entry"]["usage"], event["entry"]["model"].text)
        match kind:
            case "message_update":
                self.hear_model()
            case "message_end" if message["role"].text == "assistant":
                return self._message(message)
            case "auto_retry_start":
                self._retried, self.reported = fault(event["errorMessage"].text).reason, False
            case "turn_start" | "tool_execution_start" | "compaction_start":
                self.reported = self.between_requests = False  # whatever looked like its end
            case "compaction_end" | "agent_settled":
                self.reported = self._said_last and not event["willRetry"]
            case "tool_execution_end":
                return result_lines(event["result"]["content"])
        return []

    def end(self, exit_code: int) -> None:
        """An error that pi retried is an outage: pi retries only errors known to be temporary."""
        super().end(exit_code)
        if self.failure and not self.failure.cause and self.failure.reason == self._retried:
            self.failure = self.failure._replace(cause="outage")

    def owns_journal(self, path: str, first_entry: Json) -> bool:
        # Other repositories have lanes of the same name.
        return first_entry["id"].text == self.session and self.is_worktree(first_entry["cwd"].text)

    def journal_entry(self, entry: Json) -> None:
        about = entry["message"] or entry  # a summary, or warming the cache, is no message
        used, stop = about["usage"], about["stopReason"].text
        is_reply = about["role"].text == "assistant"
        if is_reply:
            self.bill.name_model(about["model"].text)
            self.journal_looks_final = stop == "stop"
            self.retrying = _fault(about) if stop == "error" else None
        if _usage(used) != Usage() or used["cost"]["total"] or (is_reply and stop not in _FAILED):
            cost = used["cost"]["total"].money
            self.count_journalled(_usage(used), about["model"].text, entry["id"].text, cost)

    def _message(self, message: Json) -> list[str]:
        stop = message["stopReason"].text
        self.bill.name_model(message["model"].text)
        if self._charge(message["usage"]) or message["content"]:
            self.hear_model()
        self.reported = self._said_last = stop != "toolUse"
        self.between_requests = True
        lines = self.content_lines(message["content"], "toolCall", "arguments")
        if stop in _FAILED:
            lines += self.fail(_fault(message))
        return lines

    def _charge(self, used: Json, model: str = "") -> bool:
        """Put a request on the bill. Returns whether it used anything."""
        self.bill.add(_usage(used), model=model, reported=self.cost_in(used["cost"]["total"]))
        return _usage(used) != Usage()


def _fault(reply: Json) -> Fault:
    """pi passes its provider's error on, which begins with the HTTP status if there was one."""
    text = reply["errorMessage"].text or reply["stopReason"].text
    return fault(text, 404 if text.startswith("404") else 0)


def _usage(used: Json) -> Usage | None:
    return usage_in(used, "input", "cacheRead", "cacheWrite", "output")


PRESET = Preset(
    name="pi",
    arguments=("-p", "--mode", "json"),
    reader=_PiReader,
    variables=("PI_*", *EVERY_PROVIDER),
    keys=USUAL_KEYS,
    folder=SettingsFolder("~/.pi/agent", "PI_CODING_AGENT_DIR"),
    journal=Journal("sessions", "*.jsonl", "PI_CODING_AGENT_SESSION_DIR"),
    login=("pi",),
    login_files=("auth.json",),
    settings=("settings.json", "models.json", "AGENTS.md", "extensions", "prompts", "skills"),
    how_to_allow="pi asks for no permission: look at its extensions, and at `agent-args`.",
)
