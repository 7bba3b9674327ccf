"""The one table of settings. The reference in the docs is generated from it."""

from dataclasses import dataclass, field, fields
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from fleetrules.model.turn import Price
from fleetrules.settings import values
from fleetrules.settings.values import AgentArguments, AgentChoice, ValueType

VARIABLE_PREFIX = "EDDA_MANAGER_"
# cap: the manager's own rules may lower it. local: only the machine may set it.
# vital: local, and without a good value the wake cannot even report.
Scope = Literal["shared", "cap", "local", "vital"]


class Setting(NamedTuple):
    name: str
    type: ValueType
    default: Any
    meaning: str
    scope: Scope
    variable: str


def _row(
    kind: ValueType, default: object, meaning: str, scope: Scope = "shared", variable: str = ""
) -> Any:
    return field(default=default, metadata={"row": (kind, default, meaning, scope, variable)})


# fmt: off
@dataclass(frozen=True)
class Settings:
    """The effective value of every setting."""

    daily_budget: Decimal = _row(values.MONEY, Decimal(5),
        "The most that this machine may be charged in one UTC day. R14's amount sets it.", "cap")
    lane_budget: Decimal = _row(values.POSITIVE_MONEY, Decimal("0.2"),
        "What one attempt may spend, and is charged until its cost is measured.", "cap")
    lane_timeout: int = _row(values.POSITIVE_SECONDS, 1800,
        "Seconds that one turn may take.", "cap")
    max_lanes: int = _row(values.COUNT, 4,
        "Lanes that run at once on this machine. 0 drains it; reaping and reporting go on.", "cap")
    max_attempts: int = _row(values.POSITIVE_COUNT, 3,
        "Attempts on one issue by this machine, before it waits for `fleetrules release`.", "cap")
    retry_after: int = _row(values.SECONDS, 600,
        "Seconds from the end of an attempt to the next one. It doubles each time.")
    retry_dead_lanes: bool = _row(values.BOOLEAN, False,
        "Release the claim of a reaped lane without waiting for the operator.")
    priority_labels: tuple[str, ...] = _row(values.LABELS, ("P0", "P1", "P2"),
        "The order of the queue; within one label, the lowest number goes first.")
    hold_labels: tuple[str, ...] = _row(values.LABELS, ("fleet:stale", "needs-operator"),
        "An issue with one of these, or one of its family (`name:…`), waits.")
    only_labels: tuple[str, ...] = _row(values.LABELS, (),
        "A canary: when set, only an issue with one of these starts.")
    machines: tuple[str, ...] = _row(values.NAMES, (),
        "The fleet's machines. `lane:<one of these>` routes an issue, and silence is noticed.")
    interval: int = _row(values.POSITIVE_SECONDS, 300,
        "Seconds between wakes, for `schedule` and for noticing silence.")
    agent: str = _row(values.NAME, "pi",
        "The agent that edda runs, or the preset under `runner = direct`.")
    model: str = _row(values.MODEL, "",
        "Passed to the agent, also through edda.")
    fallback_agents: tuple[AgentChoice, ...] = _row(values.AGENT_CHOICES, (),
        "Tried in order while the agent is paused; never for a dead login (R11).")
    stall_timeout: int = _row(values.SECONDS, 900,
        "Seconds of silence after which a preset's turn is ended; 0 never.")
    zero_cost_fails: bool = _row(values.BOOLEAN, True,
        "Take a turn that cost exactly zero for a dead login (R15). Turn it off for a free model.")
    hold_assigned: bool = _row(values.BOOLEAN, False,
        "An issue that is assigned to somebody other than our account waits.")
    hold_parents: bool = _row(values.BOOLEAN, True,
        "An issue with an open sub-issue waits.")
    stop_on_close: bool = _row(values.BOOLEAN, True,
        "End the lane of an issue that is closed without a delivery. Its work is kept.")
    claim_removes_ready: bool = _row(values.BOOLEAN, False,
        "Take `fleet:ready` off with our claim, and put it back with our release.")
    trusted_authors: tuple[str, ...] = _row(values.LOGINS, (),
        "Trusted besides the account itself, owners, members and collaborators.")

    repo: str = _row(values.REPOSITORY, "fagemx/edda",
        "The repository whose issues are the board.", "vital", "EDDA_REPO")
    board_issue: int = _row(values.ISSUE_NUMBER, 613,
        "The issue that carries status and alarms.", "vital", "EDDA_BOARD_ISSUE")
    machine: str = _row(values.NAME, "4090",
        "The first half of the identity (R9). Give each machine its own.", "vital")
    role: str = _row(values.NAME, "manager",
        "The second half of the identity.", "vital")
    state: str = _row(values.PATH, "",
        "The state folder; else `$HOME/.edda-fleet-manager`.", "vital")
    lanes_dir: str = _row(values.PATH, "",
        "The receipts folder; else `$TMPDIR/edda-lanes`.", "vital", "EDDA_LANES_DIR")
    lane_root: str = _row(values.PATH, "",
        "The folder of the worktrees; else `$HOME/edda-lanes`.", "vital", "EDDA_LANE_ROOT")
    rules_file: str = _row(values.PATH, "",
        "The rules; else `docs/fleet/rules.md` in the checkout.", "local", "EDDA_RULES_FILE")
    rules_ref: str = _row(values.GIT_REF, "",
        "Read the rules from this git ref, as origin has it now. `origin/main` gives R25.", "local")
    gh_timeout: int = _row(values.POSITIVE_SECONDS, 30,
        "Seconds for a call to gh, git or edda; 4 times that to fetch, 10 to check out.", "local")
    dispatch_command: tuple[str, ...] = _row(values.COMMAND, (),
        "Runs in place of `edda dispatch`: in the worktree, no shell, the brief on stdin.", "local")
    runner: str = _row(values.RUNNER, "edda",
        "`direct` runs the agent's preset in place of `edda dispatch`.", "local")
    agent_args: tuple[AgentArguments, ...] = _row(values.AGENT_ARGUMENTS, (),
        "More arguments for each preset.", "local")
    prices: tuple[Price, ...] = _row(values.PRICES, (),
        "USD for a million tokens, for a model that `genai-prices` does not know.", "local")
    lane_env: tuple[str, ...] | None = _row(values.VARIABLES, None,
        "More variables for a lane. Until it is set, edda and a command get all.", "local")
    setup_command: tuple[str, ...] = _row(values.COMMAND, (),
        "Runs in the worktree before each turn, under the lane's timeout.", "local")
    notify_command: tuple[str, ...] = _row(values.PLAIN_COMMAND, (),
        "Runs once for each thing that needs a person, with a text and a link on stdin.", "local")
    job_template: str = _row(values.PATH, "",
        "A Kubernetes Job manifest. With it, each lane runs as a Job.", "local")

    @property
    def identity(self) -> str:
        return f"{self.machine}/{self.role}"
# fmt: on


def _table() -> dict[str, Setting]:
    table = {}
    for column in fields(Settings):
        kind, default, meaning, scope, variable = column.metadata["row"]
        name, variable = (
            column.name.replace("_", "-"),
            variable or VARIABLE_PREFIX + column.name.upper(),
        )
        table[name] = Setting(name, kind, default, meaning, scope, variable)
    return table


TABLE = _table()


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
