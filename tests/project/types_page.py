"""The page of the library's types: each one's docstring and fields, as its source has them."""

import ast
import inspect
import re
from dataclasses import is_dataclass
from typing import Literal, get_args, get_origin, get_type_hints

import fleetrules
from fleetrules import Action, Plan, Snapshot


def within(*roots):
    """These dataclasses and those inside them, outer ones first."""
    found = list(roots)
    for kind in found:
        inner = get_type_hints(kind).values() if is_dataclass(kind) else get_args(kind)
        found += [each for each in dict.fromkeys(inner) if each not in found]
    return [kind for kind in found if is_dataclass(kind)]


def rows(kind):
    source = inspect.getsource(kind)
    for node in ast.parse(source).body[0].body:
        if isinstance(node, ast.AnnAssign):
            comment = source.splitlines()[node.end_lineno - 1].partition("  # ")[2]
            default = ast.unparse(node.value) if node.value else ""
            default = re.sub(r"field\(default_factory=(\w+)\)", r"\1()", default)
            if isinstance(node.value, ast.Name):  # a constant
                default = repr(str(getattr(inspect.getmodule(kind), default)))
            cells = (node.target.id, ast.unparse(node.annotation), default)
            spans = (cell and f"`{cell}`".replace("|", "\\|") for cell in cells)
            yield *spans, comment[:1].upper() + comment[1:]


def section(kind):
    fields = list(rows(kind))
    width = 4 if any(note for *_, note in fields) else 3
    lines = (("Field", "Type", "Default", "Meaning"), ("---",) * 4, *fields)
    table = "".join(f"| {' | '.join(cells[:width])} |\n" for cells in lines)
    return f"### {kind.__name__}\n\n{inspect.getdoc(kind)}\n\n{table}"


def sections(kinds, but=()):
    return "\n".join(section(kind) for kind in kinds if kind not in but) + "\n"


def input_types():
    return sections(within(Snapshot))


def action_types():
    return sections(within(*get_args(Action)), but=within(Snapshot))


def plan_types():
    return sections(within(Plan, fleetrules.Outcome), but=within(Snapshot, *get_args(Action)))


def word_types():
    public = {name: getattr(fleetrules, name) for name in fleetrules.__all__}
    return "".join(
        f"- `{name}`: {', '.join(f'`{word}`' for word in get_args(kind))}.\n"
        for name, kind in public.items()
        if get_origin(kind) is Literal
    )
