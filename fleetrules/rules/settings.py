"""The table of settings, and their types. The reference in the docs is generated from it."""

import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import Field, dataclass, field, fields
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from fleetrules.formats.text import parse_money
from fleetrules.model.attempt import Price, agent_and_model
from fleetrules.model.board import BRANCH_PATTERN
from fleetrules.model.rules import AgentArguments

VARIABLE_PREFIX = "EDDA_MANAGER_"
# cap: the manager's own rules may lower it. local: only the machine may set it.
# vital: like local, and without a good value the wake cannot even report.
Scope = Literal["shared", "cap", "local", "vital"]

_PLACEHOLDERS = ("issue", "lane", "brief", "cwd", "budget", "timeout", "checkout", "model")
PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z_]+)\}")
_NAME_PATTERN = r"\w[\w.-]{0,63}"
_RATES = ("input", "cached", "output")
_MODEL_PATTERN = r"\w[\w.:/@+\[\]-]{0,199}"


class ValueType(NamedTuple):
    """The type of a setting. `parse` raises ValueError for text that `description` rules out."""

    description: str
    parse: Callable[[str], object]
    is_json: bool = False


class SettingRow(NamedTuple):
    name: str
    type: ValueType
    default: Any
    meaning: str
    scope: Scope
    variable: str


class AgentChoice(NamedTuple):
    agent: str
    model: str = ""

    def __str__(self) -> str:
        return agent_and_model(*self)


def _money(text: str) -> Decimal:
    amount = parse_money(unicodedata.normalize("NFKC", text).removeprefix("$"))
    if amount is None:
        raise ValueError
    return amount


def _positive_money(text: str) -> Decimal:
    if not (amount := _money(text)):
        raise ValueError
    return amount


def _whole_number(least: int, most: int) -> ValueType:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ValueError
        return int(text)

    return ValueType(f"a whole number from {least} to {most:,}", parse)


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError
    return text.lower() == "true"


def _matching(pattern: str, description: str) -> ValueType:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError
        return text

    return ValueType(description, parse)


def _list_of(item: ValueType) -> ValueType:
    def parse(text: str) -> tuple[object, ...]:
        words = [] if text.lower() == "none" else re.split("[,，、]", text)
        return tuple(dict.fromkeys(item.parse(word.strip()) for word in words if word.strip()))

    return ValueType(f"a comma-separated list of {item.description}, or none", parse)


def _json(text: str) -> Any:
    try:
        return json.loads(text, parse_float=Decimal, parse_int=Decimal)
    except (RecursionError, ArithmeticError):
        raise ValueError from None


def _json_items(text: str) -> list[tuple[str, Any]]:
    if not isinstance(found := _json(text), dict):
        raise ValueError
    return sorted(found.items())


def _words(words: object) -> tuple[str, ...]:
    if not isinstance(words, list) or any(not isinstance(w, str) or "\x00" in w for w in words):
        raise ValueError
    return tuple(words)


def _plain_command(text: str) -> tuple[str, ...]:
    words = _words(_json(text))
    if not (words and words[0]):
        raise ValueError
    return words


def _command(text: str) -> tuple[str, ...]:
    words = _plain_command(text)
    if any(name not in _PLACEHOLDERS for word in words for name in PLACEHOLDER.findall(word)):
        raise ValueError
    return words


def _paths(text: str) -> tuple[str, ...]:
    if not all(paths := _words(_json(text))):
        raise ValueError
    return paths


def _agent_arguments(text: str) -> tuple[AgentArguments, ...]:
    return tuple(AgentArguments(agent, _words(words)) for agent, words in _json_items(text))


def _agent_choice(text: str) -> AgentChoice:
    if not (found := re.fullmatch(f"({_NAME_PATTERN})(?::({_MODEL_PATTERN}))?", text)):
        raise ValueError
    return AgentChoice(found[1], found[2] or "")


def _price(model: str, rates: object) -> Price:
    if isinstance(rates, dict) and {"input", "output"} <= rates.keys() <= set(_RATES):
        rates = [rates.get(name, rates["input"]) for name in _RATES]
    if not isinstance(rates, list) or len(rates) != len(_RATES):
        raise ValueError
    return Price(model, *(_money(str(rate)) for rate in rates))


def _prices(text: str) -> tuple[Price, ...]:
    return tuple(_price(model, rates) for model, rates in _json_items(text))


_MONEY = ValueType("an amount in USD, such as 5 or 0.25", _money)
_POSITIVE_MONEY = ValueType("an amount in USD above zero", _positive_money)
_COUNT = _whole_number(0, 1000)
_POSITIVE_COUNT = _whole_number(1, 1000)
_PERCENT = _whole_number(0, 100)
_SECONDS = _whole_number(0, 10_000_000)
_POSITIVE_SECONDS = _whole_number(1, 100_000)
_ISSUE_NUMBER = _whole_number(1, 999_999_999)
_BOOLEAN = ValueType("true or false", _boolean)
_NAME = _matching(_NAME_PATTERN, "a name of letters, digits, '.', '_' and '-'")
_REPOSITORY = _matching(r"(?a)\w[\w-]*/(?!\.\.?$)[\w.-]+", "a repository, as owner/name")
_PATH = _matching(r"[^\x00-\x1f]+", "a path")
_BRANCH = _matching(f"(?!origin/|refs/){BRANCH_PATTERN}", "a branch's plain name, such as develop")
_GIT_REF = _matching(r"\w[\w./-]*", "a git ref, such as origin/main")
# Quotes and brackets mean that the list was written in another syntax, and would match no label.
_LABELS = _list_of(_matching(r"[^\x00-\x1f\"'\[\]][^\x00-\x1f\"]{0,49}", "labels"))
_NAMES = _list_of(_matching(_NAME_PATTERN, "machine names"))
_LOGINS = _list_of(_matching(r"(?a)[\w-]+(\[bot\])?", "GitHub logins"))
_COMMAND = ValueType(
    "a JSON array of strings, with no placeholders but "
    + ", ".join(f"{{{name}}}" for name in _PLACEHOLDERS),
    _command,
    is_json=True,
)
PLAIN_COMMAND = ValueType("a JSON array of strings", _plain_command, is_json=True)
_RUNNER = _matching("edda|direct", "edda or direct")
_CONFINEMENT = _matching("none|guard|sandbox", "none, guard or sandbox")
_PATHS = ValueType("a JSON array of paths", _paths, is_json=True)
_MODEL = _matching(_MODEL_PATTERN, "a model's name, as its agent spells it")
_AGENT_CHOICES = _list_of(ValueType("agents, each `name` or `name:model`", _agent_choice))
_AGENT_ARGUMENTS = ValueType(
    "a JSON object with an array of strings for each agent", _agent_arguments, is_json=True
)
_PRICES = ValueType(
    'a JSON object with {"input": 1, "cached": 0.1, "output": 4} for each model',
    _prices,
    is_json=True,
)
_VARIABLES = _list_of(_matching(r"[\w*()]+", "variable names, with * for any run of characters"))


def _row(
    kind: ValueType, default: object, meaning: str, scope: Scope = "shared", variable: str = ""
) -> Any:
    return field(default=default, metadata={"row": (kind, meaning, scope, variable)})


# fmt: off
@dataclass(frozen=True)
class Settings:
    """The effective value of every setting."""

    daily_budget: Decimal = _row(_MONEY, Decimal(5),
        "USD that this machine may be charged in one UTC day. R14's amount sets it.", "cap")
    lane_budget: Decimal = _row(_POSITIVE_MONEY, Decimal("0.2"),
        "USD that one turn may spend. The agent is stopped when it passes that.", "cap")
    lane_timeout: int = _row(_POSITIVE_SECONDS, 1800,
        "Seconds that one turn may take.", "cap")
    max_lanes: int = _row(_COUNT, 4,
        "Agents that run at once on this machine. With 0, nothing new starts.", "cap")
    max_open_pulls: int | None = _row(_COUNT, None,
        "No new issue starts while the fleet has this many open pull requests. A running lane"
        " counts as one. Repairs and reworks go on.", "cap")
    max_attempts: int = _row(_POSITIVE_COUNT, 3,
        "Attempts on one issue before it is blocked. With 3, it is also blocked after 6 paid turns"
        " of any kind in 24 hours, or 30 in all.", "cap")
    max_repairs: int = _row(_COUNT, 0,
        "Turns in a row that the fleet may start by itself to make its work fit to merge.", "cap")
    retry_after: int = _row(_SECONDS, 600,
        "Seconds from the end of an attempt to the next one. It doubles each time.")
    retry_dead_lanes: bool = _row(_BOOLEAN, False,
        "Try an issue again by itself when its turn ended without a pull request.")
    base_branch: str = _row(_BRANCH, "",
        "The branch that lanes start from and aim their pull requests at.")
    priority_labels: tuple[str, ...] = _row(_LABELS, ("P0", "P1", "P2"),
        "The order of the queue; within one label, the lowest number goes first.")
    hold_labels: tuple[str, ...] = _row(_LABELS, ("fleet:stale", "needs-operator"),
        "An issue with one of these labels waits. `design` also covers `design:ui`.")
    only_labels: tuple[str, ...] = _row(_LABELS, (),
        "If this is set, only an issue with one of these labels starts.")
    machines: tuple[str, ...] = _row(_NAMES, (),
        "The names of the fleet's machines. The label `lane:<name>` sends an issue to one, and"
        " an alarm is raised if one falls silent.")
    interval: int = _row(_POSITIVE_SECONDS, 300,
        "Seconds between wakes.")
    agent: str = _row(_NAME, "pi",
        "The agent that works on the issues.")
    model: str = _row(_MODEL, "",
        "The model that the agent is told to use.")
    fallback_agents: tuple[AgentChoice, ...] = _row(_AGENT_CHOICES, (),
        "Agents to use, in this order, while the usual one is paused. They are not used after a"
        " refused login.")
    quota_reserve: int = _row(_PERCENT, 0,
        "Percent of a subscription to leave for you. Below that, the agent is paused until its"
        " allowance resets.")
    stall_timeout: int = _row(_SECONDS, 900,
        "Seconds of silence after which a preset's turn is ended. 0 means never.")
    zero_cost_fails: bool = _row(_BOOLEAN, True,
        "Take a turn that cost exactly zero for a dead login (R15). Turn it off for a free model.")
    hold_assigned: bool = _row(_BOOLEAN, False,
        "An issue that is assigned to somebody other than our account waits.")
    hold_parents: bool = _row(_BOOLEAN, True,
        "An issue with an open sub-issue waits.")
    stop_on_close: bool = _row(_BOOLEAN, True,
        "End the lane of an issue that is closed without a delivery. Its work is kept.")
    claim_removes_ready: bool = _row(_BOOLEAN, False,
        "Take `fleet:ready` off an issue when it is claimed, and put it back on its release.")
    trusted_authors: tuple[str, ...] = _row(_LOGINS, (),
        "More logins to trust, besides the fleet's own, owners, members and collaborators.")

    repo: str = _row(_REPOSITORY, "fagemx/edda",
        "The repository whose issues the fleet works on.", "vital", "EDDA_REPO")
    board_issue: int = _row(_ISSUE_NUMBER, 613,
        "The issue that carries the status and the alarms.", "vital", "EDDA_BOARD_ISSUE")
    machine: str = _row(_NAME, "4090",
        "This machine's name in claims. A default name is kept from the first wake on.", "vital")
    role: str = _row(_NAME, "manager",
        "What follows the machine's name in claims, as in `desk/manager`.", "vital")
    state: str = _row(_PATH, "",
        "The state folder.", "vital")
    lanes_dir: str = _row(_PATH, "",
        "The folder of the lanes' logs and receipts.", "vital", "EDDA_LANES_DIR")
    lane_root: str = _row(_PATH, "",
        "The folder of the lanes' working copies.", "vital", "EDDA_LANE_ROOT")
    rules_file: str = _row(_PATH, "",
        "The rules file.", "local", "EDDA_RULES_FILE")
    rules_ref: str = _row(_GIT_REF, "",
        "Read the rules from this git ref, such as `origin/main`, fetched at each wake. No lane"
        " starts if origin has dropped it. A tag or a local branch is never updated.", "local")
    gh_timeout: int = _row(_POSITIVE_SECONDS, 30,
        "Seconds for a call to gh, git or edda. A fetch gets 4 times that, and a checkout 10"
        " times.", "local")
    dispatch_command: tuple[str, ...] = _row(_COMMAND, (),
        "A command of your own to run as the agent.", "local")
    runner: str = _row(_RUNNER, "edda",
        "`direct` starts the agent by its preset, and `edda` through `edda dispatch`.", "local")
    agent_args: tuple[AgentArguments, ...] = _row(_AGENT_ARGUMENTS, (),
        "More arguments for each preset.", "local")
    prices: tuple[Price, ...] = _row(_PRICES, (),
        "USD for a million tokens, for a model that `genai-prices` does not know. `*` is any such"
        " model.", "local")
    lane_env: tuple[str, ...] = _row(_VARIABLES, (),
        "More variables for a lane, besides those that its agent needs. `*` is all.", "local")
    confinement: str = _row(_CONFINEMENT, "guard",
        "`guard` keeps a lane's git and gh to the rules, `sandbox` adds bubblewrap, and `none` has"
        " neither.", "local")
    sandbox_read: tuple[str, ...] = _row(_PATHS, (),
        "More files, folders and sockets that a sandboxed lane may read.", "local")
    sandbox_write: tuple[str, ...] = _row(_PATHS, (),
        "More files and folders that a sandboxed lane may write.", "local")
    setup_command: tuple[str, ...] = _row(_COMMAND, (),
        "Runs in the worktree before each turn, under the lane's timeout.", "local")
    test_command: tuple[str, ...] = _row(_COMMAND, (),
        "Runs the project's tests, both for the agent and after its turn.", "local")
    notify_command: tuple[str, ...] = _row(PLAIN_COMMAND, (),
        "Runs once for each thing that needs a person, with a text and a link on stdin.", "local")
    job_template: str = _row(_PATH, "",
        "A Kubernetes Job manifest. With it, each lane runs as a Job.", "local")

    @property
    def identity(self) -> str:
        return f"{self.machine}/{self.role}"
# fmt: on


def _setting(column: Field[Any]) -> SettingRow:
    kind, meaning, scope, variable = column.metadata["row"]
    variable = variable or VARIABLE_PREFIX + column.name.upper()
    return SettingRow(column.name.replace("_", "-"), kind, column.default, meaning, scope, variable)


TABLE = {setting.name: setting for setting in map(_setting, fields(Settings))}


def show(value: object) -> str:
    """A value as it would be written in a rule."""
    match value:
        case tuple():
            return ", ".join(map(str, value)) or "none"
        case bool():
            return str(value).lower()
        case Decimal():
            return f"{value:f}"
    return "unset" if value in (None, "") else str(value)
