"""Whose value wins, and what is wrong with the others."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, get_args

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.formats.quoting import one_line
from fleetrules.formats.rules_file import RulesFile, parse_rules
from fleetrules.model.rules import Assignment, Rules, Tier
from fleetrules.model.trouble import Unknown
from fleetrules.settings.table import TABLE, VARIABLE_PREFIX, Settings, show

_RANK = {tier: rank for rank, tier in enumerate(get_args(Tier))}
_LOCAL_TIERS = ("command", "variable", "config")


@dataclass
class Policy:
    """The effective settings, where each came from, and what could not be used.

    `unknowns` withhold dispatch, and those also in `vital` stop the wake; `warnings` do neither.
    `overridden` holds the good values that lost to a different one.
    """

    settings: Settings = field(default_factory=Settings)
    file: RulesFile | None = None
    sources: dict[str, Assignment] = field(default_factory=dict)
    overridden: list[Assignment] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    vital: list[Unknown] = field(default_factory=list)
    warnings: list[Unknown] = field(default_factory=list)

    def value(self, name: str) -> Any:
        return getattr(self.settings, name.replace("-", "_"))

    def source(self, name: str) -> str:
        return self.sources[name].place if name in self.sources else "default"

    def cite(self, name: str) -> str:
        return f"{name} = {show(self.value(name))} ({self.source(name)})"


def from_variables(environ: Mapping[str, str]) -> tuple[Assignment, ...]:
    """The settings among environment variables. An empty variable counts as unset."""
    names = {setting.variable: setting.name for setting in TABLE.values()}
    return tuple(
        Assignment(names.get(variable, variable), value, "variable", variable)
        for variable, value in sorted(environ.items())
        if value.strip() and (variable in names or variable.startswith(VARIABLE_PREFIX))
    )


def resolve(rules: Rules) -> Policy:
    policy = Policy(unknowns=list(rules.unknowns))
    assignments = list(rules.assignments)
    if rules.text is not None:
        parsed = parse_rules(rules.text, rules.path)
        if is_successful(parsed):
            policy.file = file = parsed.unwrap()
            assignments += file.assignments
            policy.unknowns += file.unknowns
            policy.warnings += file.warnings
        else:
            policy.unknowns.append(parsed.failure())
    elif not rules.unknowns:
        policy.unknowns.append(Unknown(rules.path, "could not be read"))
    _apply(policy, assignments)
    return policy


def resolve_local(assignments: Iterable[Assignment]) -> Policy:
    """The machine's own settings alone, which say where the rules and the board are."""
    policy = Policy()
    _apply(policy, assignments)
    return policy


def parse(assignment: Assignment) -> Result[Any, Unknown]:
    name, place = assignment.name, assignment.place
    setting = TABLE.get(name)
    if setting is None:
        reason = f"there is no setting {one_line(name, 60)}; did you mean {_nearest(assignment)}?"
        return Failure(Unknown(place, reason))
    if setting.scope in ("local", "vital") and assignment.tier not in _LOCAL_TIERS:
        reason = f"{name} is machine-local: set it in {setting.variable} or config.toml"
        return Failure(Unknown(place, reason))
    try:
        return Success(setting.type.parse(assignment.value.strip()))
    except ValueError:
        value = one_line(assignment.value, 60)
        return Failure(Unknown(place, f"{name} must be {setting.type.description}, not '{value}'"))


def _apply(policy: Policy, assignments: Iterable[Assignment]) -> None:
    values: dict[str, Any] = {}
    for assignment in sorted(assignments, key=lambda a: (_RANK[a.tier], a.place, a)):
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
    policy.settings = Settings(**{name.replace("-", "_"): value for name, value in values.items()})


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
    typed = assignment.name.removeprefix(VARIABLE_PREFIX).lower().replace("_", "-")[:60]
    [name] = get_close_matches(typed, TABLE, n=1, cutoff=0)
    return f"{TABLE[name].variable} ({name})" if assignment.tier == "variable" else name
