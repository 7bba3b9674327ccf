"""Claude Code. It reports tokens with each message and the cost last, and obeys a budget."""

import re
from datetime import datetime
from fnmatch import fnmatchcase

from fleetrules.agents import reader
from fleetrules.agents.bill import Usage
from fleetrules.agents.reader import (
    Fault,
    Journal,
    Json,
    Preset,
    Reader,
    SettingsFolder,
    fault,
    message_of,
)
from fleetrules.formats.text import one_line
from fleetrules.model.attempt import TurnCause
from fleetrules.rules.settings import Settings

_NO_MODEL = "<synthetic>"  # marks a message from the program itself
_TO_DELIVER = ("git add file", "git commit -m Fix", "git push origin HEAD", "gh pr create --fill")
_NEEDED = {"Bash": _TO_DELIVER, "Edit": ("any file",), "Write": ("any file",)}
_CAUSE_BY_SUBTYPE: dict[str, TurnCause] = {
    "error_max_budget_usd": "budget",
    "error_max_turns": "max_turns",
}
_CAUSE_BY_ERROR: dict[str, TurnCause] = {"rate_limit": "limit", "server_error": "outage"}


class _ClaudeReader(Reader):
    def event(self, event: Json) -> list[str]:
        match event["type"].text, event["subtype"].text:
            case "system", "init":
                self.bill.name_model(event["model"].text)
            case "system", "api_retry":
                status, kind = event["error_status"].count, event["error"].text
                # Without a status, the request never got a reply.
                trouble = fault(f"API Error: {status or 'no connection'} ({kind[:80]})", status)
                return self.retry(trouble)
            case "rate_limit_event", _:
                read_quota(self, event)
                if reset := reset_in(event):
                    self.resets_at, self.retrying = reset, Fault("usage limit reached", "limit")
            case "assistant", _:
                return self._message(event)
            case "user", _:
                results = (block["content"] for block in event["message"]["content"])
                return [line for result in results for line in reader.result_lines(result)]
            case "result", _:
                return read_result(self, event)
        return []

    def owns_journal(self, path: str, first_entry: Json) -> bool:
        if f"/{self.session}/" in path:  # a subagent's, which may work in a folder of its own
            return True
        folder = first_entry["cwd"].text
        return path.endswith(f"/{self.session}.jsonl") and (not folder or self.is_worktree(folder))

    def journal_entry(self, entry: Json) -> None:
        message, model = entry["message"], entry["message"]["model"].text
        if model == _NO_MODEL:
            self._message(entry)
        elif entry["type"].text == "assistant":
            self.retrying = None
            is_its_own = not entry["isSidechain"]
            self.bill.name_model(model if is_its_own else "")
            self.journal_looks_final = is_its_own and message["stop_reason"].text == "end_turn"
            self.count_journalled(_usage(message["usage"]), model, message["id"].text)

    def _message(self, event: Json) -> list[str]:
        message = event["message"]
        if message["model"].text == _NO_MODEL:
            text = " ".join(block["text"].text for block in message["content"])
            status = event["api_error_status"].count or event["apiErrorStatus"].count
            found = fault(text, status, event["error"].text)
            trouble = found._replace(cause=found.cause or _CAUSE_BY_ERROR.get(event["error"].text))
            return self.retry(trouble) if event["error"] else []
        self.hear_model()
        # Each block of a message is a line of its own, with the whole message's tokens.
        usage, model = _usage(message["usage"]), message["model"].text
        self.bill.add(usage, model=model, request=message["id"].text)
        return self.content_lines(message["content"], "tool_use", "input")


def reset_in(event: Json) -> datetime | None:
    """When the usage limit that blocks Claude ends. With paid extra usage, no limit blocks it."""
    limit = event["rate_limit_info"]
    holds = limit["status"].text == "rejected" and not limit["isUsingOverage"]
    return limit["resetsAt"].time if holds else None


def read_quota(reading: Reader, event: Json) -> None:
    """Read how much of a subscription is used. Earlier versions tell only of the fullest window."""
    limit = event["rate_limit_info"]
    for name, window in limit["unifiedWindows"].items() or [(limit["rateLimitType"].text, limit)]:
        if (share := window["utilization"].money) is not None:
            plain_name = name.replace("seven_day", "weekly").replace("_", "-")
            reading.note_quota(plain_name, share * 100, window["resetsAt"].time)


def read_result(reading: Reader, result: Json) -> list[str]:
    """Read Claude's final report. A `dispatch-command` that runs Claude prints one too."""
    names = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
    by_model = [
        (model, reader.usage_in(used, *names)) for model, used in result["modelUsage"].items()
    ]
    if by_model and not reading.bill.model:
        reading.bill.name_model(by_model[0][0])
    if not by_model and "input_tokens" in result["usage"]:
        by_model = [("", _usage(result["usage"]))]
    reading.bill.settle(reading.cost_in(result["total_cost_usd"]), by_model)
    reading.reported = True
    for denial in result["permission_denials"]:
        reading.deny(denial["tool_name"].text, reader.main_argument(denial["tool_input"]))
    subtype = result["subtype"].text
    if result["is_error"].value is not True and not subtype.startswith("error"):
        reading.failure = None
        reading.said(result["result"].text)  # a subagent may have spoken later
        return []
    text = "; ".join(error.text for error in result["errors"]) or result["result"].text
    kind = f"{result['api_error_type'].text} {result['api_error'].text}".strip()
    failure = fault(text or message_of(result), result["api_error_status"].count, kind)
    cause = _CAUSE_BY_SUBTYPE.get(subtype, failure.cause)
    if not cause and reading.retrying and reading.retrying.reason == failure.reason:
        cause = reading.retrying.cause  # the result repeats the words, but not their kind
    return reading.fail(Fault(failure.reason or reader.error_reason(subtype), cause, failure.reset))


def _usage(usage: Json) -> Usage | None:
    names = ("input", "cache_read_input", "cache_creation_input", "output")
    return reader.usage_in(usage, *(f"{name}_tokens" for name in names))


def _obstacle(theirs: Json, ours: Settings) -> str:
    """An `ask` or `deny` rule outranks all that we can pass, and a lane has nobody to ask."""
    if any(
        word.startswith("--setting-sources") for word in dict(ours.agent_args).get("claude", ())
    ):
        return ""
    for kind in ("ask", "deny"):
        for rule in theirs["permissions"][kind]:
            tool, _, pattern = rule.text.removesuffix(")").partition("(")
            pattern = re.sub(r"[ :]\*$", "*", pattern) or "*"
            if any(fnmatchcase(needed, pattern) for needed in _NEEDED.get(tool, ())):
                return (
                    f"its `{kind}` rule {one_line(rule.text, 80)} would keep every lane from"
                    " delivering; remove it, or set CLAUDE_CONFIG_DIR in keys.env to other settings"
                )
    return ""


def _allowing(command: str) -> tuple[str, ...]:
    shells = ("Bash", "PowerShell")
    return "--allowedTools", *(f"{sh}({command}{more})" for sh in shells for more in ("", " *"))


PRESET = Preset(
    name="claude",
    arguments=("-p", "--output-format", "stream-json", "--verbose", "--max-budget-usd", "{budget}"),
    permissions=(
        *("--allowedTools", "Bash(git *)", "Bash(gh *)"),
        *("PowerShell(git *)", "PowerShell(gh *)"),  # its first shell on Windows
        *("--permission-mode", "acceptEdits"),
    ),
    in_sandbox=("--permission-mode", "bypassPermissions"),
    sandbox_variables=("IS_SANDBOX=1",),  # or it refuses that mode to root
    settings=(
        *("settings.json", "CLAUDE.md", "agents", "commands", "rules", "skills"),
        *("hooks", "scripts"),
    ),
    obstacle=_obstacle,
    reader=_ClaudeReader,
    variables=("ANTHROPIC_*", "CLAUDE_*"),
    keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    outranking_key="ANTHROPIC_API_KEY",
    folder=SettingsFolder("~/.claude", "CLAUDE_CONFIG_DIR"),
    journal=Journal("projects", "*.jsonl"),
    login=("claude", "auth", "login"),
    login_files=(".credentials.json",),
    allowing_flag="--allowedTools",
    allowing=_allowing,
    how_to_allow=(
        'Allow it in `agent-args`, as in `{"claude": ["--allowedTools", "Bash(npm test)"]}`.'
        " An `ask` or `deny` rule in Claude's own settings outranks that."
    ),
)
