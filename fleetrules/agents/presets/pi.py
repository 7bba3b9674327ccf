"""pi. Each message has its cost. It exits with 0 even when its provider refused."""

from fleetrules.agents.bill import Usage
from fleetrules.agents.environment import EVERY_PROVIDER, USUAL_KEYS
from fleetrules.agents.reader import (
    Folder,
    Json,
    Preset,
    Reader,
    fault,
    result_lines,
    usage_in,
)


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
        match kind:
            case "message_update":
                self.hear_model()
            case "message_end" if message["role"].text == "assistant":
                return self._message(message)
            case "auto_retry_start":
                self._retried, self.reported = fault(event["errorMessage"].text).reason, False
            case "turn_start" | "tool_execution_start" | "compaction_start":
                self.reported = False  # it goes on after what looked like its last message
            case "compaction_end" | "agent_settled":
                self.reported = self._said_last and not event["willRetry"]
            case "tool_execution_end":
                return result_lines(event["result"]["content"])
        return []

    def end(self, exit_code: int) -> None:
        """An error that pi retried is an outage: pi retries only errors known to be temporary."""
        if self.failure and not self.failure.cause and self.failure.reason == self._retried:
            self.failure = self.failure._replace(cause="outage")

    def _message(self, message: Json) -> list[str]:
        stop = message["stopReason"].text
        self.bill.name_model(message["model"].text)
        if self._charge(message["usage"]) or message["content"]:
            self.hear_model()
        self.reported = self._said_last = stop != "toolUse"
        lines = self.content_lines(message["content"], "toolCall", "arguments")
        if stop in ("error", "aborted"):
            lines += self.fail(fault(message["errorMessage"].text or stop))
        return lines

    def _charge(self, used: Json) -> bool:
        """Put a request on the bill. Returns whether it used anything."""
        usage = usage_in(used, "input", "cacheRead", "cacheWrite", "output")
        self.bill.add(usage, reported=self.cost_in(used["cost"]["total"]))
        return usage != Usage()


PRESET = Preset(
    name="pi",
    arguments=("-p", "--mode", "json"),
    reader=_PiReader,
    variables=("PI_*", *EVERY_PROVIDER),
    keys=USUAL_KEYS,
    folder=Folder("~/.pi/agent", "PI_CODING_AGENT_DIR"),
    login=("pi",),
    login_files=("auth.json",),
    settings=("settings.json", "models.json", "AGENTS.md", "extensions", "prompts", "skills"),
    how_to_allow="pi asks for no permission: look at its extensions, and at `agent-args`.",
)
