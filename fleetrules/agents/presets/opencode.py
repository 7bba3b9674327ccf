"""opencode. Each step has its cost. It retries in silence, and works in `$PWD`."""

import json
from collections.abc import Mapping
from contextlib import suppress

from fleetrules.agents import reader
from fleetrules.agents.bill import Usage
from fleetrules.agents.environment import EVERY_PROVIDER, USUAL_KEYS, GitSettings
from fleetrules.agents.reader import Json, Preset, Reader, SettingsFolder, fault, message_of

_REFUSALS = ("The user rejected permission", "The user has specified a rule")


class _OpencodeReader(Reader):
    def event(self, event: Json) -> list[str]:
        part = event["part"]
        match event["type"].text:
            case "step_start":
                self.hear_model()
            case "text":
                self.answered = True
                return self.said(part["text"].text)
            case "tool_use":
                self.answered = True
                tool, state = part["tool"].text, part["state"]
                if state["error"].text.startswith(_REFUSALS):
                    self.deny(tool, reader.main_argument(state["input"]))
                result = reader.result_lines(state["output"] or state["error"])
                return reader.call_lines(tool, state["input"]) + result
            case "step_finish":
                self.bill.add(_usage(part["tokens"]), reported=self.cost_in(part["cost"]))
                self.answered, self.reported = True, part["reason"].text != "tool-calls"
                self.between_requests = True
            case "error":
                error, data = event["error"], event["error"]["data"]
                kind = f"{error['name'].text} {data['responseBody'].text}"
                message = message_of(event) or error["name"].text
                self.reported = True
                return self.fail(fault(message, data["statusCode"].count, kind))
        return []


def _usage(tokens: Json) -> Usage | None:
    cache, thought = tokens["cache"], tokens["reasoning"]
    found = reader.counts(tokens["input"], cache["read"], cache["write"], tokens["output"], thought)
    return None if found is None else Usage(found[0], found[1], found[2], sum(found[3:]))


def _without_subagents(environ: Mapping[str, str], _: GitSettings) -> dict[str, str]:
    """Deny the tool `task`, since opencode prints nothing of what a subagent spends."""
    rules: dict[str, object] = {}
    with suppress(ValueError, RecursionError):  # opencode ignores such a value too
        given = json.loads(environ.get("OPENCODE_PERMISSION", "{}"))
        rules = given if isinstance(given, dict) else {"*": given}
    rules.pop("task", None)  # the last rule that matches wins
    return {"OPENCODE_PERMISSION": json.dumps(rules | {"task": "deny"})}


PRESET = Preset(
    name="opencode",
    arguments=("run", "--format", "json"),
    reader=_OpencodeReader,
    variables=("OPENCODE_*", *EVERY_PROVIDER),
    keys=(*USUAL_KEYS, "OPENCODE_API_KEY"),
    folder=SettingsFolder("~/.local/share/opencode", "XDG_DATA_HOME", "opencode"),
    login=("opencode", "auth", "login"),
    login_files=("auth.json",),
    overrides=_without_subagents,
    sandbox_variables=('OPENCODE_PERMISSION={"external_directory": "allow"}',),
    settings=("opencode.json", "opencode.jsonc", "AGENTS.md", "agents", "commands", "skills"),
    settings_folder=SettingsFolder("~/.config/opencode", "XDG_CONFIG_HOME", "opencode"),
    how_to_allow="Allow it under `permission` in the repository's `opencode.json`.",
)
