"""Decides the effective value of each setting, from all its sources, and reports bad values."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.formats.text import BOM, REDACTED, one_line
from fleetrules.model.rules import Assignment, Rules, Tier
from fleetrules.model.trouble import Unknown
from fleetrules.rules import brief
from fleetrules.rules.settings import (
    PLAIN_COMMAND,
    TABLE,
    VARIABLE_PREFIX,
    SettingRow,
    Settings,
    show,
)

if TYPE_CHECKING:
    from fleetrules.rules.rules_file import RulesFile

MAX_DECISIONS = 1000
LEDGER_PLACE = "the ledger (edda ask)"
_LEDGER_PREFIX = "fleet.manager."
_SETTABLE_BY_LABEL = ("agent", "model", "lane-budget", "lane-timeout")
_RANK = {tier: rank for rank, tier in enumerate(get_args(Tier))}
_RANK["manager"] += 2  # it may lower what `[defaults]` gives, and so comes after that
_MAX_UNKNOWN_NAMES = 20
_BEYOND_THE_MANAGER = "the manager may only lower a cap or add to hold-labels"
_LOCAL_TIERS = ("command", "variable", "config", "default")
OF_ONE_CHECKOUT = ("repo", "board-issue", "state", "lanes-dir", "lane-root")
_OF_THE_POOL = ("max-lanes", "daily-budget")


class LabelSetting(NamedTuple):
    """A valid setting for the issues with one label, written as `lane-budget[size:L]`."""

    name: str  # without the label
    label: str
    value: Any
    assignment: Assignment

    @property
    def place(self) -> str:
        return self.assignment.place


@dataclass
class Policy:
    """The effective settings, where each came from, and what could not be used.

    `unknowns` withhold dispatch, and those also in `vital` stop the wake; `warnings` do neither.
    `overridden` holds the good values that lost to a different one. `by_label` holds the valid
    settings for a label, in the order in which they win.
    """

    settings: Settings = field(default_factory=Settings)
    file: "RulesFile | None" = None
    sources: dict[str, Assignment] = field(default_factory=dict)
    overridden: list[Assignment] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    vital: list[Unknown] = field(default_factory=list)
    warnings: list[Unknown] = field(default_factory=list)
    by_label: list[LabelSetting] = field(default_factory=list)

    def value(self, name: str) -> Any:
        for setting in self.by_label:
            if setting.assignment.name == name:
                return setting.value
        return getattr(self.settings, name.replace("-", "_"))

    def source(self, name: str) -> str:
        return self.sources[name].place if name in self.sources else "default"

    def tier(self, name: str) -> Tier:
        return self.sources[name].tier if name in self.sources else "default"

    def cite(self, name: str) -> str:
        written = self.sources[name].name if name in self.sources else name
        return f"{written} = {show(self.value(name))} ({self.source(name)})"

    def non_defaults(self) -> tuple[tuple[str, str], ...]:
        """The name and the value of each setting that differs from its built-in default."""
        names = (n for n in self.sources if n in TABLE and self.value(n) != TABLE[n].default)
        values = {name: self.value(name) for name in names}
        values |= {setting.assignment.name: setting.value for setting in self.by_label}
        plain = {n: v.normalize() if isinstance(v, Decimal) else v for n, v in values.items()}
        return tuple(sorted((name, show(value)) for name, value in plain.items()))

    def outranked(self) -> tuple[str, ...]:
        """A sentence for each setting of the rules that is outranked, or beyond the manager."""
        found = {w.reason for w in self.warnings if w.reason.endswith(_BEYOND_THE_MANAGER)}
        for loser in (each for each in self.overridden if each.tier in ("operator", "manager")):
            winner, value = self.sources[loser.name], one_line(loser.value, 60)
            # Not the rule's line, or prose above it would make the sentence a new one.
            by = "an operator rule" if winner.tier == "operator" else winner.place
            if winner.tier != "command":
                found.add(f"{loser.name} = {value} has no effect: {by} outranks it")
        return tuple(sorted(found))

    def agents(self) -> list[str]:
        """Every agent that a lane may get, the usual one first."""
        fallbacks = (choice.agent for choice in self.settings.fallback_agents)
        labelled = (setting.value for setting in self.by_label if setting.name == "agent")
        return list(dict.fromkeys((self.settings.agent, *fallbacks, *labelled)))

    def models(self) -> set[str]:
        """Every model that a lane may get. The empty name is the agent's own choice."""
        labelled = [setting for setting in self.by_label if setting.name in ("agent", "model")]
        by_label = {setting.value if setting.name == "model" else "" for setting in labelled}
        return {self.settings.model, *by_label, *(c.model for c in self.settings.fallback_agents)}

    def for_labels(self, labels: Iterable[str]) -> "Policy":
        """The policy for an issue with these labels."""
        chosen = self.by_label and _label_winners(self.by_label, labels, self.settings.agent)
        if not chosen:
            return self
        values = {name.replace("-", "_"): setting.value for name, setting in chosen.items()}
        sources = self.sources | {name: setting.assignment for name, setting in chosen.items()}
        if "model" not in chosen and values.get("agent") not in (None, self.settings.agent):
            values["model"] = ""  # the general `model` is meant for the general `agent`
            sources.pop("model", None)
        return replace(self, settings=replace(self.settings, **values), sources=sources)


def resolve(rules: Rules) -> Policy:
    # The Markdown parser is slow to import, and a wake's first request needs only `resolve_local`.
    from fleetrules.rules.rules_file import parse_rules

    policy = Policy(unknowns=list(rules.unknowns))
    assignments = list(rules.assignments)
    if rules.text is not None:
        parsed = parse_rules(rules.text, rules.path)
        if is_successful(parsed):
            policy.file = file = parsed.unwrap()
            assignments += file.assignments
            policy.unknowns += file.unknowns
            policy.warnings += [*file.warnings, *_lookalike_warnings(file)]
        else:
            policy.unknowns.append(parsed.failure())
    elif not rules.unknowns:
        policy.unknowns.append(Unknown(rules.path, "could not be read"))
    _apply(policy, assignments)
    policy.unknowns += brief.problems(rules, policy.settings.dispatch_command)
    return policy


def resolve_local(assignments: Iterable[Assignment]) -> Policy:
    """The machine's own settings alone, which say where the rules and the board are."""
    policy = Policy()
    _apply(policy, assignments)
    return policy


def without_secrets(rules: Rules) -> Rules:
    """The rules with a placeholder for `notify-command`, whose address is often a password.

    Snapshots are made to be shared, and a plan needs to know only whether the command is valid.
    A misspelt name may stand for that setting too.
    """

    def hidden(given: Assignment) -> Assignment:
        name = _split_name(given.name)[0]
        if name in TABLE and name != "notify-command":
            return given
        is_valid = name in TABLE and is_successful(parse_assignment(given))
        return replace(given, value=json.dumps([REDACTED]) if is_valid else REDACTED)

    return replace(rules, assignments=tuple(map(hidden, rules.assignments)))


def pool_settings(assignments: Iterable[Assignment]) -> tuple[dict[str, Any], list[Unknown]]:
    """The values under `[pool]` by their names in `Pool`, and what is wrong there."""
    values, unknowns = {}, []
    for each in assignments:
        if each.name not in _OF_THE_POOL:
            reason = f"[pool] has only {' and '.join(_OF_THE_POOL)}, not {one_line(each.name, 60)}"
            unknowns.append(Unknown(each.place, reason))
        elif is_successful(parsed := parse_assignment(each)):
            values[each.name.replace("-", "_")] = parsed.unwrap()
        else:
            unknowns.append(parsed.failure())
    return values, unknowns


def _lookalike_warnings(file: "RulesFile") -> list[Unknown]:
    return [
        Unknown(a.place, f"'{one_line(a.value, 60)}' sets nothing; write manager.{a.name} = ...")
        for a in file.lookalikes
        if a.name in TABLE and TABLE[a.name].scope in ("shared", "cap")
    ]


def _split_name(written: str) -> tuple[str, str | None]:
    """Split `name[label]` into the name and the label, if any. A label may hold brackets."""
    name, bracket, rest = written.partition("[")
    return (name.strip(), rest[:-1].strip()) if bracket and rest.endswith("]") else (written, None)


def _fold_label(label: str) -> str:
    """Normalise a label: GitHub ignores case, and the rules lose their full-width forms."""
    return unicodedata.normalize("NFKC", label).casefold().strip()


def _label_winners(
    ranked: Sequence[LabelSetting], labels: Iterable[str], plain_agent: str
) -> dict[str, LabelSetting]:
    """For each setting's name, the first of `ranked` whose label is among `labels`."""
    carried = set(map(_fold_label, labels))
    matching = [setting for setting in ranked if _fold_label(setting.label) in carried]
    agents = {
        _fold_label(setting.label): setting.value for setting in matching if setting.name == "agent"
    }
    agent = next(iter(agents.values()), plain_agent)
    found: dict[str, LabelSetting] = {}
    for setting in matching:
        # A label that sets both an agent and a model gives its model only if its agent won.
        if setting.name != "model" or agents.get(_fold_label(setting.label), agent) == agent:
            found.setdefault(setting.name, setting)
    return found


# Reading assignments from the environment, and from the decisions that `edda ask` prints


def parse_ledger(text: str) -> Result[tuple[Assignment, ...], Unknown]:
    """The active, ratified `fleet.manager.*` decisions. Oldest first, which wins among labels."""
    try:
        decisions = json.loads(text.removeprefix(BOM))["decisions"]
        if not isinstance(decisions, list):
            raise TypeError("decisions")
        if len(decisions) >= MAX_DECISIONS:
            reason = f"has {MAX_DECISIONS} decisions or more, so some may have been cut off"
            return Failure(Unknown(LEDGER_PLACE, reason))
        oldest_first = sorted(decisions, key=lambda row: str(row.get("ts") or ""))
        return Success(tuple(_from_decision(row) for row in oldest_first if _applies(row)))
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return Failure(Unknown(LEDGER_PLACE, "did not print an object with a list of decisions"))


def _applies(decision: dict[str, Any]) -> bool:
    return (
        decision["key"].startswith(_LEDGER_PREFIX)
        and decision.get("is_active") is True
        and bool((decision.get("governance") or {}).get("status") == "ratified")
    )


def _from_decision(decision: dict[str, Any]) -> Assignment:
    key, value = decision["key"], decision["value"]
    text = value if isinstance(value, str) else json.dumps(value)
    return Assignment(key.removeprefix(_LEDGER_PREFIX), text, "ledger", f"ledger {key}")


def from_variables(environ: Mapping[str, str]) -> tuple[Assignment, ...]:
    """The settings among environment variables. An empty variable counts as unset."""
    names = {setting.variable: setting.name for setting in TABLE.values()}
    return tuple(
        Assignment(names.get(variable, variable), value, "variable", variable)
        for variable, value in sorted(environ.items())
        if value.strip() and (variable in names or variable.startswith(VARIABLE_PREFIX))
    )


# Parsing one assignment, and ranking it against the others


def parse_assignment(assignment: Assignment) -> Result[Any, Unknown]:
    if reason := _fault_in_name(assignment):
        return Failure(Unknown(assignment.place, reason))
    setting, text = TABLE[_split_name(assignment.name)[0]], assignment.value.strip()
    try:
        is_what_if = assignment.tier == "command"
        return Success(_parse_what_if(setting, text) if is_what_if else setting.type.parse(text))
    except ValueError:
        name, value = one_line(assignment.name, 80), one_line(assignment.value, 60)
        reason = f"{name} must be {setting.type.description}, not '{value}'"
        return Failure(Unknown(assignment.place, reason))


def _parse_what_if(setting: SettingRow, text: str) -> object:
    """Parse a value of `--set` or `with_setting`. It may also be empty, or a JSON array."""
    if text in ("", "[]", "{}") and setting.default in ("", (), None):
        return setting.default
    if text.startswith("[") and not setting.type.is_json:
        items = PLAIN_COMMAND.parse(text) if text != "[]" else ()
        if not isinstance(items, tuple) or any("," in item for item in items):
            raise ValueError
        text = ",".join(items)
    return setting.type.parse(text)


def _fault_in_name(assignment: Assignment) -> str | None:
    name, label = _split_name(assignment.name)
    if name not in TABLE:
        typed = one_line(assignment.name, 60)
        return f"there is no setting {typed}; did you mean {_nearest_name(assignment)}?"
    if label is not None and name not in _SETTABLE_BY_LABEL:
        return f"{name} cannot be set for a label; only {', '.join(_SETTABLE_BY_LABEL)} can"
    if label == "":
        return f"{name}[] names no label; write one between the brackets"
    if label and assignment.tier == "manager":
        return f"{name}[{one_line(label, 60)}] is ignored: only the operator sets it for a label"
    if name in OF_ONE_CHECKOUT and assignment.tier == "default":
        return f"{name} cannot be a default; set it for each checkout"
    if TABLE[name].scope in ("local", "vital") and assignment.tier not in _LOCAL_TIERS:
        return f"{name} is machine-local: set it in {TABLE[name].variable} or config.toml"
    return None


def _apply(policy: Policy, assignments: Iterable[Assignment]) -> None:
    values: dict[str, Any] = {}
    for assignment in _with_few_unknown_names(_ranked(assignments)):
        name, parsed = assignment.name, parse_assignment(assignment)
        if assignment.tier == "manager":
            _apply_managers_rule(policy, values, assignment, parsed)
        elif not is_successful(parsed):
            policy.unknowns.append(parsed.failure())
            if name in TABLE and name not in policy.sources:
                # It still outranks the tiers below: a typo must not let a looser value through.
                policy.sources[name] = assignment
                if TABLE[name].scope == "vital" and assignment.tier in _LOCAL_TIERS:
                    policy.vital.append(parsed.failure())
        elif (winner := policy.sources.setdefault(name, assignment)) is assignment:
            values[name] = parsed.unwrap()
        elif name in values and values[name] != parsed.unwrap():
            if winner.tier == assignment.tier:
                reason = f"{name} has another value at {winner.place}; keep one"
                policy.unknowns.append(Unknown(assignment.place, reason))
            else:
                policy.overridden.append(assignment)
    plain = {}
    for written, value in values.items():
        name, label = _split_name(written)
        if label:
            policy.by_label.append(LabelSetting(name, label, value, policy.sources[written]))
        else:
            plain[name.replace("-", "_")] = value
    policy.settings = Settings(**plain)


def _with_few_unknown_names(ranked: Iterable[Assignment]) -> Iterator[Assignment]:
    """Leave out all but the first few, since each gets a search for its nearest name and a line."""
    unknown = 0
    for assignment in ranked:
        is_known = _split_name(assignment.name)[0] in TABLE
        unknown += not is_known
        if is_known or unknown <= _MAX_UNKNOWN_NAMES:
            yield assignment


def _ranked(assignments: Iterable[Assignment]) -> list[Assignment]:
    """Sort by tier, highest first, and give all spellings of one `name[label]` the same name."""
    spellings: dict[tuple[str, str], str] = {}
    ranked = []
    for assignment in sorted(assignments, key=lambda a: _RANK[a.tier]):
        name, label = _split_name(assignment.name)
        if label:
            spelling = spellings.setdefault((name, _fold_label(label)), f"{name}[{label}]")
            assignment = replace(assignment, name=spelling)
        ranked.append(assignment)
    return ranked


def _apply_managers_rule(
    policy: Policy, values: dict[str, Any], assignment: Assignment, parsed: Result[Any, Unknown]
) -> None:
    """Apply a manager's rule, which may only add a hold label or lower a cap nobody else set."""
    if not is_successful(parsed):
        policy.warnings.append(parsed.failure())
        return
    name, value = assignment.name, parsed.unwrap()
    current, winner = values.get(name, TABLE[name].default), policy.sources.get(name)
    if name == "hold-labels":
        if added := tuple(label for label in value if label not in current):
            values[name] = current + added
            place = f"{policy.source(name)} and {assignment.place}"
            policy.sources[name] = Assignment(name, show(values[name]), "manager", place)
    elif winner and winner.tier not in ("manager", "default"):
        if value != current:
            policy.overridden.append(assignment)
    elif TABLE[name].scope == "cap" and (current is None or value < current):
        values[name], policy.sources[name] = value, assignment
    elif value != current:
        reason = f"{name} is ignored: {_BEYOND_THE_MANAGER}"
        policy.warnings.append(Unknown(assignment.place, reason))


def _nearest_name(assignment: Assignment) -> str:
    typed, bracket, label = assignment.name.removeprefix(VARIABLE_PREFIX).partition("[")
    typed = typed.lower().replace("_", "-")[:60]
    [name] = get_close_matches(typed, _SETTABLE_BY_LABEL if bracket else TABLE, n=1, cutoff=0)
    if bracket:
        return f"{name}[{one_line(label, 60).removesuffix(']')}]"
    return f"{TABLE[name].variable} ({name})" if assignment.tier == "variable" else name
