"""Codex. It prints no cost, and tokens only after a successful turn. Its journal has each request.

Each subagent has a journal of its own, and is left out of the printed tokens.
"""

import re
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
from fleetrules.rules.settings import Settings

_RETRY = re.compile(r"Reconnecting\.\.\. \d+/\d+ \((.*)\)", re.DOTALL)
_SHELL = re.compile(r"\S+ -l?c (['\"]?)(.*)\1", re.DOTALL)
_LOG_LINE = re.compile(r"\d{4}-\S+ +(INFO|WARN|ERROR) ")
_MODEL = re.compile(r'Codex initialized with event: .*? model: "([^"]+)"')
_WINDOW_BY_MINUTES = {300: "five-hour", 10080: "weekly"}
_POLICY = "shell_environment_policy"
# The lane's variables are chosen already, and hold the guard and the token. Only Codex's own key
# is kept from its commands.
_SHELL_POLICY = (
    *("inherit=all", "include_only=[]", "ignore_default_excludes=true"),
    "exclude=['OPENAI_API_KEY','CODEX_API_KEY']",
)
_THE_GUARDS = ("PATH", "GIT_CONFIG_PARAMETERS", "GH_TOKEN")
_SANDBOX_REFUSAL = "Read-only file system"
# At the start of a line, or of the output in a result that is JSON.
_SANDBOX_ERROR = re.compile(r'(?:^|"output":")(bwrap: [^\n\\]+)', re.MULTILINE)


class _CodexReader(Reader):
    _sandbox_error = ""
    _ran_a_command = False

    def event(self, event: Json) -> list[str]:
        match event["type"].text:
            case "thread.started":
                self.session = event["thread_id"].text[:200]
            case "item.started" | "item.completed" as stage:
                return self._item(event["item"], done=stage == "item.completed")
            case "error":
                message = event["message"].text[:8000]
                found = _RETRY.fullmatch(message)
                return self.retry(fault(found[1] if found else message))
            case "turn.failed":
                return self.fail(fault(message_of(event)))
            case "turn.completed":
                self.bill.settle(None, [("", _usage(event["usage"]))])
                self.reported, self.retrying = True, None
        return []

    def has_ended(self) -> bool:
        return self.reported or self.failure is not None  # a failed turn ends without totals

    def owns_journal(self, path: str, first_entry: Json) -> bool:
        about = first_entry["payload"]
        parents = (about["session_id"].text, about["parent_thread_id"].text)
        if self.is_worktree(about["cwd"].text):  # edda does not say which thread it has begun
            self.session = about["session_id"].text or about["id"].text or self.session
            return True
        return path.endswith(f"-{self.session}.jsonl") or self.session in parents

    def journal_entry(self, entry: Json) -> None:
        payload = entry["payload"]
        if entry["type"].text == "token_usage_record":
            self.bill.name_model(self.bill.model or payload["model"].text)
            # A subagent's journal may begin with a copy of its parent's.
            so_far = payload["thread_token_usage"]["total_tokens"].count
            request = f"{payload['response_id'].text} {so_far}" if so_far else ""
            self.count_journalled(_usage(payload["usage"]), payload["model"].text, request)
        elif payload["type"].text == "token_count":
            self._read_quota(payload["rate_limits"])
        elif payload["type"].text.endswith("_call_output"):
            # A command that fails at once for lack of a permission is left out of stdout.
            output = payload["output"]
            for text in (output.text, *(block["text"].text for block in output)):
                self._note_sandbox_error(text)

    def unreported_fault(self) -> Fault | None:
        broken = self._sandbox_error and not self._ran_a_command
        return Fault(self._sandbox_error, "sandbox") if broken else None

    def _read_quota(self, limits: Json) -> None:
        # Some models have an allowance of their own, beside the general one.
        allowance = "" if limits["limit_id"].text == "codex" else limits["limit_id"].text[:18]
        for rank in ("primary", "secondary"):
            window = limits[rank]
            name = f"{allowance} {_WINDOW_BY_MINUTES.get(window['window_minutes'].count, rank)}"
            self.note_quota(name, window["used_percent"].money, window["resets_at"].time)

    def _note_sandbox_error(self, output: str) -> bool:
        if found := _SANDBOX_ERROR.search(output[:2000]):
            self._sandbox_error = reader.error_reason(found[1])
        return bool(found)

    def read_error(self, line: str) -> None:
        if not _LOG_LINE.match(line):
            super().read_error(line)
        elif not self.bill.model and (found := _MODEL.search(line)):
            self.bill.name_model(found[1])

    def _item(self, item: Json, *, done: bool) -> list[str]:
        kind = item["type"].text
        if kind in ("error", ""):  # a warning from the program, not an answer from the model
            return reader.warning_lines(item["message"].text)
        self.hear_model()
        if kind == "command_execution":
            return self._command(item, done=done)
        if not done or kind in ("reasoning", "todo_list"):
            return []
        if kind == "agent_message":
            return self.said(item["text"].text)
        if kind == "file_change":
            paths = ", ".join(change["path"].text for change in item["changes"])
            return reader.call_lines("edit", Json(paths))
        return reader.call_lines(item["tool"].text or kind, item["arguments"] or item["query"])

    def _command(self, item: Json, *, done: bool) -> list[str]:
        command = item["command"].text[:2000]
        if found := _SHELL.fullmatch(command):
            command = found[2]
        if not done:
            return reader.call_lines("shell", Json(command))
        status, output = item["status"].text, item["aggregated_output"]
        if not self._note_sandbox_error(output.text) and status != "declined":
            self._ran_a_command = True
        if status == "declined" or (status == "failed" and _SANDBOX_REFUSAL in output.text):
            self.deny("shell", command)
        return reader.result_lines(output)


def _usage(given: Json) -> Usage | None:
    """Codex counts cached tokens in `input_tokens`, and reasoning in `output_tokens`."""
    names = ("input", "cached_input", "cache_write_input", "output")
    usage = reader.usage_in(given, *(f"{name}_tokens" for name in names))
    if usage is None:
        return None
    return usage._replace(input=max(0, usage.input - usage.cache_read - usage.cache_write))


def _obstacle(theirs: Json, ours: Settings) -> str:
    policy = theirs[_POLICY]
    if ours.confinement == "none":
        return ""
    if replaced := [name for name in _THE_GUARDS if name in policy["set"]]:
        return f"`{_POLICY}.set` replaces {replaced[0]}, which the guard needs; remove that"
    patterns = (pattern.text.upper() for pattern in policy["exclude"])
    trims = (
        policy["inherit"].text in ("core", "none")
        or policy["include_only"]
        or policy["ignore_default_excludes"].value is False  # those include `*TOKEN*`
        or any(fnmatchcase(name, pattern) for pattern in patterns for name in _THE_GUARDS)
    )
    if trims and ours.runner != "direct":
        return (
            f"`{_POLICY}` drops the guard's variables, and through edda we cannot override it;"
            " remove it, or run: fleetrules install . --agent codex"
        )
    return ""


PRESET = Preset(
    name="codex",
    arguments=("exec", "--json", *(w for s in _SHELL_POLICY for w in ("-c", f"{_POLICY}.{s}"))),
    permissions=(
        *("--sandbox", "workspace-write"),
        *("-c", "sandbox_workspace_write.network_access=true"),
        # A worktree's index and objects lie outside it, where the sandbox would forbid a commit.
        *("--add-dir", "{git_common_dir}", "--add-dir", "{git_dir}"),
    ),
    permission_flags=("--sandbox", "-s"),
    in_sandbox=("--sandbox", "danger-full-access"),
    under_guard=("-c", "allow_login_shell=false"),  # a profile would reset PATH
    settings=(
        "config.toml",
        "AGENTS.md",
        "prompts",
        "rules",
        "agents",
        "skills",
        "hooks.json",
        "hooks",
    ),
    hides_keyring=True,
    obstacle=_obstacle,
    reader=_CodexReader,
    variables=("OPENAI_*", "CODEX_*", "RUST_LOG=error,codex_exec=info"),
    keys=("CODEX_API_KEY",),
    unused_keys=("OPENAI_API_KEY",),
    folder=SettingsFolder("~/.codex", "CODEX_HOME"),
    login=("codex", "login"),
    login_files=("auth.json",),
    journal=Journal("sessions", "*/rollout-*.jsonl"),
    needs_journal=True,
    how_to_allow=(
        'Let it write to a folder in `agent-args`, as in `{"codex": ["--add-dir", "/var/cache"]}`.'
    ),
)
