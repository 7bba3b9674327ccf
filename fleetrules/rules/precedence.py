"""Whose value of a setting wins, and what is wrong with the others."""

import json
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, NamedTuple, get_args

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.formats.text import BOM, one_line
from fleetrules.model.rules import Assignment, Rules, Tier
from fleetrules.model.trouble import Unknown
from fleetrules.rules import brief
from fleetrules.rules.rules_file import RulesFile, parse_rules
from fleetrules.rules.settings import PLAIN_COMMAND, TABLE, VARIABLE_PREFIX, Setting, Settings, show

# Settings for the issues that carry one label, written as `lane-budget[size:L]`.

SETTABLE = ("agent", "model", "lane-budget", "lane-timeout")


class LabelSetting(NamedTuple):
    """A valid one. `name` is the plain setting's, and `assignment` is how it was written."""

    name: str
    label: str
    value: Any
    assignment: Assignment

    @property
    def place(self) -> str:
        return self.assignment.place


def split_name(written: str) -> tuple[str, str | None]:
    """The plain name and the label, if there is one. A label may itself hold brackets."""
    name, bracket, rest = written.partition("[")
    return (name.strip(), rest[:-1].strip()) if bracket and rest.endswith("]") else (written, None)


def fold_label(label: str) -> str:
    """GitHub ignores a label's case, and the rules file is read with full-width forms narrowed."""
    return unicodedata.normalize("NFKC", label).casefold().strip()


def label_winners(
    ranked: Sequence[LabelSetting], labels: Iterable[str], plain_agent: str
) -> dict[str, LabelSetting]:
    """For each setting, the first of `ranked` that one of these labels selects."""
    carried = set(map(fold_label, labels))
    matching = [setting for setting in ranked if fold_label(setting.label) in carried]
    agents = {
        fold_label(setting.label): setting.value for setting in matching if setting.name == "agent"
    }
    agent = next(iter(agents.values()), plain_agent)
    found: dict[str, LabelSetting] = {}
    for setting in matching:
        # A label that sets both means its model for its own agent, which may have lost.
        if setting.name != "model" or agents.get(fold_label(setting.label), agent) == agent:
            found.setdefault(setting.name, setting)
    return found


# The settings among the decisions that `edda ask` prints.

MAX_DECISIONS = 1000
PLACE = "the ledger (edda ask)"
_PREFIX = "fleet.manager."


def parse_ledger(text: str) -> Result[tuple[Assignment, ...], Unknown]:
    try:
        decisions = json.loads(text.removeprefix(BOM))["decisions"]
        if not isinstance(decisions, list):
            raise TypeError("decisions")
        if len(decisions) >= MAX_DECISIONS:
            reason = f"has {MAX_DECISIONS} decisions or more, so some may have been cut off"
            return Failure(Unknown(PLACE, reason))
        return Success(
            tuple(
                Assignment(
                    key.removeprefix(_PREFIX), _text(row["value"]), "ledger", f"ledger {key}"
                )
                for row in sorted(decisions, key=_decided_at)
                if (key := row["key"]).startswith(_PREFIX)
                and row.get("is_active") is True
                and (row.get("governance") or {}).get("status") == "ratified"
            )
        )
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return Failure(Unknown(PLACE, "did not print an object with a list of decisions"))


def _decided_at(row: dict[str, object]) -> str:
    """Of two settings for different labels, the one that was decided first wins."""
    return str(row.get("ts") or "")


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


# Whose value wins, and what is wrong with the others.

_RANK = {tier: rank for rank, tier in enumerate(get_args(Tier))}
_LOCAL_TIERS = ("command", "variable", "config")


@dataclass
class Policy:
    """The effective settings, where each came from, and what could not be used.

    `unknowns` withhold dispatch, and those also in `vital` stop the wake; `warnings` do neither.
    `overridden` holds the good values that lost to a different one. `by_label` holds the valid
    settings for a label, in the order in which they win.
    """

    settings: Settings = field(default_factory=Settings)
    file: RulesFile | None = None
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

    def cite(self, name: str) -> str:
        written = self.sources[name].name if name in self.sources else name
        return f"{written} = {show(self.value(name))} ({self.source(name)})"

    def agents(self) -> list[str]:
        """Every agent that a lane may get, the usual one first."""
        fallbacks = (choice.agent for choice in self.settings.fallback_agents)
        labelled = (setting.value for setting in self.by_label if setting.name == "agent")
        return list(dict.fromkeys((self.settings.agent, *fallbacks, *labelled)))

    def for_labels(self, labels: Iterable[str]) -> "Policy":
        """The policy for an issue with these labels."""
        if not (
            chosen := self.by_label and label_winners(self.by_label, labels, self.settings.agent)
        ):
            return self
        values = {name.replace("-", "_"): setting.value for name, setting in chosen.items()}
        sources = self.sources | {name: setting.assignment for name, setting in chosen.items()}
        if "model" not in chosen and values.get("agent") not in (None, self.settings.agent):
            values["model"] = ""  # the plain model is the plain agent's
            sources.pop("model", None)
        return replace(self, settings=replace(self.settings, **values), sources=sources)


def from_variables(environ: Mapping[str, str]) -> tuple[Assignment, ...]:
    """The settings among environment variables. An empty variable counts as unset."""
    names = {setting.variable: setting.name for setting in TABLE.values()}
    return tuple(
        Assignment(names.get(variable, variable), value, "variable", variable)
        for variable, value in sorted(environ.items())
        if value.strip() and (variable in names or variable.startswith(VARIABLE_PREFIX))
    )


def resolve(rules: Rules) -> Policy:
    policy = Policy(unknowns=[*rules.unknowns, *brief.problems(rules)])
    assignments = list(rules.assignments)
    if rules.text is not None:
        parsed = parse_rules(rules.text, rules.path)
        if is_successful(parsed):
            policy.file = file = parsed.unwrap()
            assignments += file.assignments
            policy.unknowns += file.unknowns
            policy.warnings += [*file.warnings, *_lookalikes(file)]
        else:
            policy.unknowns.append(parsed.failure())
    elif not rules.unknowns:
        policy.unknowns.append(Unknown(rules.path, "could not be read"))
    _apply(policy, assignments)
    return policy


def _lookalikes(file: RulesFile) -> list[Unknown]:
    return [
        Unknown(a.place, f"'{one_line(a.value, 60)}' sets nothing; write manager.{a.name} = ...")
        for a in file.lookalikes
        if a.name in TABLE and TABLE[a.name].scope in ("shared", "cap")
    ]


def resolve_local(assignments: Iterable[Assignment]) -> Policy:
    """The machine's own settings alone, which say where the rules and the board are."""
    policy = Policy()
    _apply(policy, assignments)
    return policy


def parse(assignment: Assignment) -> Result[Any, Unknown]:
    if reason := _fault_in_name(assignment):
        return Failure(Unknown(assignment.place, reason))
    setting, text = TABLE[split_name(assignment.name)[0]], assignment.value.strip()
    try:
        is_tried = assignment.tier == "command"
        return Success(_parse_tried(setting, text) if is_tried else setting.type.parse(text))
    except ValueError:
        name, value = one_line(assignment.name, 80), one_line(assignment.value, 60)
        reason = f"{name} must be {setting.type.description}, not '{value}'"
        return Failure(Unknown(assignment.place, reason))


def _parse_tried(setting: Setting, text: str) -> object:
    """`--set` and `with_setting` may also empty a setting, and give any list as a JSON array."""
    if text in ("", "[]", "{}") and setting.default in ("", ()):
        return setting.default
    if text.startswith("[") and not setting.type.is_json:
        return setting.type.parse(_comma_separated(text))
    return setting.type.parse(text)


def _comma_separated(array: str) -> str:
    items = PLAIN_COMMAND.parse(array) if array != "[]" else ()
    if not isinstance(items, tuple) or any("," in item for item in items):
        raise ValueError
    return ",".join(items)


def _fault_in_name(assignment: Assignment) -> str | None:
    name, label = split_name(assignment.name)
    if name not in TABLE:
        typed = one_line(assignment.name, 60)
        return f"there is no setting {typed}; did you mean {_nearest(assignment)}?"
    if label is not None and name not in SETTABLE:
        return f"{name} cannot be set for a label; only {', '.join(SETTABLE)} can"
    if label == "":
        return f"{name}[] names no label; write one between the brackets"
    if label and assignment.tier == "manager":
        return f"{name}[{one_line(label, 60)}] is ignored: only the operator sets it for a label"
    if TABLE[name].scope in ("local", "vital") and assignment.tier not in _LOCAL_TIERS:
        return f"{name} is machine-local: set it in {TABLE[name].variable} or config.toml"
    return None


def _apply(policy: Policy, assignments: Iterable[Assignment]) -> None:
    values: dict[str, Any] = {}
    for assignment in _ranked(assignments):
        name, parsed = assignment.name, parse(assignment)
        if assignment.tier == "manager":
            _tighten(policy, values, assignment, parsed)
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
        name, label = split_name(written)
        if label:
            policy.by_label.append(LabelSetting(name, label, value, policy.sources[written]))
        else:
            plain[name.replace("-", "_")] = value
    policy.settings = Settings(**plain)


def _ranked(assignments: Iterable[Assignment]) -> list[Assignment]:
    """Highest tier first, then as written. One setting for one label gets one spelling."""
    spellings: dict[tuple[str, str], str] = {}
    ranked = []
    for assignment in sorted(assignments, key=lambda a: _RANK[a.tier]):
        name, label = split_name(assignment.name)
        if label:
            spelling = spellings.setdefault((name, fold_label(label)), f"{name}[{label}]")
            assignment = replace(assignment, name=spelling)
        ranked.append(assignment)
    return ranked


def _tighten(
    policy: Policy, values: dict[str, Any], assignment: Assignment, parsed: Result[Any, Unknown]
) -> None:
    """The manager's own rule: it may add a hold label, or lower a cap that nobody above has set."""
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
    elif winner and winner.tier != "manager":
        if value != current:
            policy.overridden.append(assignment)
    elif TABLE[name].scope == "cap" and value < current:
        values[name], policy.sources[name] = value, assignment
    elif value != current:
        reason = f"{name} is ignored: the manager may only lower a cap or add to hold-labels"
        policy.warnings.append(Unknown(assignment.place, reason))


def _nearest(assignment: Assignment) -> str:
    typed, bracket, label = assignment.name.removeprefix(VARIABLE_PREFIX).partition("[")
    typed = typed.lower().replace("_", "-")[:60]
    [name] = get_close_matches(typed, SETTABLE if bracket else TABLE, n=1, cutoff=0)
    if bracket:
        return f"{name}[{one_line(label, 60).removesuffix(']')}]"
    return f"{TABLE[name].variable} ({name})" if assignment.tier == "variable" else name
