"""Gemini CLI. It prints each model's tokens at the end, and tells of retries only on stderr.

Its journal has each reply. Errands on the side, such as choosing a model, show only at the end.
"""

import re
import shlex
from collections.abc import Mapping

from fleetrules.agents import reader
from fleetrules.agents.bill import Usage
from fleetrules.agents.environment import GitSettings, with_git_settings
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

_RETRY = re.compile(r"Attempt \d+ failed(?: with (?:status )?(\d{3}))?")
_WRAPPED = re.compile(r"\[API Error: (.*)\]", re.DOTALL)
# Gemini exits with its provider's HTTP status, of which Unix keeps the low byte.
_STATUS_BY_EXIT = {
    code: status
    for status in (401, 403, 404, 429, 500, 502, 503, 504)
    for code in (status, status % 256)
}
_REFUSED_TOOL = ("policy_violation", "tool_not_registered", "path_not_in_workspace")
_LONGEST_LINE = 2000
_HELPER = re.compile(r"credential\.(.*\.)?helper")
_FOR_A_PUSH = ("credential.", "http.", "url.")
_TOTALS = ("input_tokens", "cached", "output_tokens", "total_tokens")


class _GeminiReader(Reader):
    _lacks_model = False
    _unfinished = ""  # the model's current line, which arrives a few words at a time
    _is_speaking = False  # its last message may go on
    _tool = ""  # the tool that was called last

    def event(self, event: Json) -> list[str]:
        kind = event["type"].text
        if kind == "message" and event["role"].text == "assistant":
            self.hear_model()
            so_far = self.last_message if self._is_speaking else ""
            self.keep_message(so_far + event["content"].text)
            self._is_speaking = self._is_speaking or bool(event["content"].text.strip())
            speech = self._unfinished + event["content"].text
            whole, _, self._unfinished = speech.rpartition("\n")
            if len(self._unfinished) > _LONGEST_LINE:
                whole, self._unfinished = speech, ""
            return reader.text_lines(whole)
        if not kind:
            return []
        rest, self._unfinished, self._is_speaking = self._unfinished, "", False
        return reader.text_lines(rest) + self._other_event(kind, event)

    def owns_journal(self, path: str, first_entry: Json) -> bool:
        is_a_subagents = f"/chats/{self.session}/" in path
        return is_a_subagents or path.endswith(f"-{self.session[:8]}.jsonl")

    def journal_entry(self, entry: Json) -> None:
        if entry["tokens"]:
            self.bill.name_model(entry["model"].text)
            usage = _usage(entry["tokens"], "input", "cached", "output", "total")
            self.count_journalled(usage, entry["model"].text, entry["id"].text)

    def read_error(self, line: str) -> None:
        super().read_error(line)
        self._lacks_model |= "ModelNotFoundError:" in line  # its result does not say so
        if found := _RETRY.match(line):
            trouble = fault(line, int(found[1] or 0))
            if trouble.cause:
                self.retry(trouble)

    def end(self, exit_code: int) -> None:
        status = 404 if self._lacks_model else _STATUS_BY_EXIT.get(exit_code)
        if self.failure and status:
            self.failure = self.failure._replace(cause=fault(self.failure.reason, status).cause)

    def _other_event(self, kind: str, event: Json) -> list[str]:
        match kind:
            case "init":
                self.session = event["session_id"].text[:200]
                self.bill.name_model(event["model"].text)
            case "tool_use":
                self.hear_model()
                self._tool = event["tool_name"].text[:80]
                return reader.call_lines(self._tool, event["parameters"])
            case "tool_result":
                if event["error"]["type"].text in _REFUSED_TOOL:
                    self.deny(self._tool)
                return reader.result_lines(event["output"] or event["error"]["message"])
            case "error":
                return self.retry(fault(event["message"].text))
            case "result":
                return self._result(event)
        return []

    def _result(self, result: Json) -> list[str]:
        stats = result["stats"]
        by_model = [(name, _usage(used, *_TOTALS)) for name, used in stats["models"].items()]
        if by_model:  # in place of a name such as `auto`
            self.bill.name_model(max(by_model, key=lambda account: sum(account[1] or ()))[0])
        self.bill.settle(None, by_model or [("", _usage(stats, *_TOTALS))])
        self.reported = True
        if result["status"].text != "error":
            return []
        kind, message = result["error"]["type"].text, message_of(result)
        wrapped = _WRAPPED.match(message)
        failure = fault(wrapped[1] if wrapped else message, kind=kind)
        if kind == "FatalTurnLimitedError":
            return self.fail(Fault(failure.reason, "max_turns"))
        # The result drops the status that the retries showed.
        earlier = self.retrying or Fault("")
        reason, cause = failure.reason or earlier.reason, failure.cause or earlier.cause
        return self.fail(Fault(reason, cause, failure.reset or earlier.reset))


def _usage(used: Json, *names: str) -> Usage | None:
    """Gemini's thinking tokens are billed as output, but show only in the total."""
    if (found := reader.counts(*(used[name] for name in names))) is None:
        return None
    read, cached, written, total = found
    return Usage(read - cached, cached, 0, max(written, total - read)) if cached <= read else None


def _with_gits_logins(environ: Mapping[str, str], read_settings: GitSettings) -> dict[str, str]:
    """Give git back what a push needs, through two variables that outrank Gemini's own.

    Its shell blanks git's credential helpers and ssh command, and hides the system's settings,
    where Windows and macOS keep their helper and their certificates.
    """
    settings = read_settings()
    visible = {name for scope, name, _ in settings if scope != "system"}
    restored = (
        (name, value)
        for _, name, value in settings
        if _HELPER.fullmatch(name) or (name.startswith(_FOR_A_PUSH) and name not in visible)
    )
    configured = {name: value for _, name, value in settings}.get("core.sshcommand")
    usual = shlex.quote(environ.get("GIT_SSH") or "ssh")
    ssh = environ.get("GIT_SSH_COMMAND") or configured or usual
    return with_git_settings(environ, restored) | {"GIT_SSH_COMMAND": ssh}


PRESET = Preset(
    name="gemini",
    arguments=("--skip-trust", "--yolo", "--output-format", "stream-json"),
    reader=_GeminiReader,
    variables=("GEMINI_*", "GOOGLE_*"),
    keys=("GEMINI_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"),
    unused_keys=("GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),  # only Vertex AI takes these
    folder=SettingsFolder("~/.gemini", "GEMINI_CLI_HOME", ".gemini"),
    login=("gemini",),
    login_files=("oauth_creds.json", "gemini-credentials.json", ".env"),
    settings=("settings.json", "GEMINI.md", "policies", "commands", "agents", "skills"),
    journal=Journal("tmp", "*/chats/*.jsonl"),
    needs_journal=True,
    overrides=_with_gits_logins,
    how_to_allow=(
        "Look at the policies in `~/.gemini`, or add a folder in `agent-args`, as in"
        ' `{"gemini": ["--include-directories", "/srv/data"]}`.'
    ),
)
