"""The code spans that set a setting, and whatever looks like one and has no effect."""

import re

from fleetrules.formats.findings import Findings
from fleetrules.formats.pieces import Piece
from fleetrules.formats.quoting import one_line
from fleetrules.formats.rule_rows import Row, narrow
from fleetrules.formats.withdrawn import Standing
from fleetrules.model.rules import Assignment, split_setting

_PREFIX = re.compile(r"\s*+manager\.", re.IGNORECASE)
_WITHOUT_SIGN = re.compile(r"(\w++-[\w-]++(?:\[.{0,60}?\])?)[\s:]++(\S.*)")
_NAME = r"([a-z][\w-]{0,40}+)(?:\[.{0,60}?\])?"
_ANYWHERE = re.compile(rf"(?<![a-z0-9_.-])manager\.{_NAME}[`*\s]{{0,9}}=", re.IGNORECASE)
# With no prefix, another prefix or a colon. Only the table of settings can tell if it is ours.
_LOOKALIKE = re.compile(
    rf"(?:(?<![\w.-])|EDDA_MANAGER_|(?<=\.)){_NAME} ?=|manager\.{_NAME}[: ]+\S", re.IGNORECASE
)
_WHY_NOT: dict[Standing, str] = {
    "doubtful": "is between marks that may withdraw it; mend or remove them",
    "indented": "is in a code block that has no fence; unindent it to set it, or fence it",
}


def read(row: Row, found: Findings) -> None:
    for piece, standing in row.parts:
        if piece.kind == "code" and standing != "withdrawn":
            _read_span(narrow(piece.text), standing, row, found)
    if "manager." in narrow(row.raw).lower():
        _name_the_rest(row, found)


def _read_span(span: str, standing: Standing, row: Row, found: Findings) -> None:
    prefix = _PREFIX.match(span)
    proper = prefix and split_setting(span[prefix.end() :])
    unsigned = prefix and _WITHOUT_SIGN.match(span, prefix.end())
    if proper:
        name, value = proper
    elif unsigned:
        name, value = unsigned[1], unsigned[2].strip()
    else:
        if row.section and standing == "shown" and (like := _LOOKALIKE.search(span)):
            name = (like[1] or like[2]).lower().replace("_", "-").removeprefix("edda-manager-")
            found.lookalikes.append(Assignment(name, span, row.section, row.place(found.path)))
        return
    if standing == "loosely struck":
        found.warn(row, f"{one_line(name, 60)} is taken as struck through, so it is ignored")
    elif standing == "shown" and row.section and proper:
        found.assignments.append(Assignment(name, value, row.section, row.place(found.path)))
    else:
        fault = f"has no effect; write it as manager.{one_line(f'{name} = {value}', 120)}"
        _report(row, name, _WHY_NOT.get(standing, fault), found)


def _name_the_rest(row: Row, found: Findings) -> None:
    """Outside a code span, in a code block, or in a part of the line that GitHub drops."""
    shown = "".join(
        _unless_read(piece) for piece, standing in row.parts if standing in ("shown", "doubtful")
    )
    every = " ".join(piece.text for piece, _ in row.parts)
    kept = {name.lower() for name in _ANYWHERE.findall(narrow(every))}
    dropped = [name for name in _ANYWHERE.findall(narrow(row.raw)) if name.lower() not in kept]
    for names, fault in (
        (_ANYWHERE.findall(narrow(shown)), "has no effect; put name and value in one code span"),
        (_ANYWHERE.findall(row.text("indented")), _WHY_NOT["indented"]),
        (
            dropped if not _continues_a_span(row) else [],
            "does not show on GitHub, so it has no effect",
        ),
    ):
        if names:
            _report(row, names[0], fault, found)
            return


def _unless_read(piece: Piece) -> str:
    """A span with a sign has been read; one without may be half of a setting."""
    if piece.kind != "code":
        return piece.text
    return "`" if "=" in narrow(piece.text) else f"`{piece.text}`"


def _continues_a_span(row: Row) -> bool:
    return row.number != row.block_start and row.raw.count("`") % 2 == 1


def _report(row: Row, name: str, fault: str, found: Findings) -> None:
    name = one_line(name, 60)
    if row.cut_off:
        found.refuse(row, f"{name} is below an underlined heading that ends the operator's section")
    elif row.section is None:
        found.warn(row, f"{name} is outside both sections, so it is ignored")
    else:
        (found.refuse if row.section == "operator" else found.warn)(row, f"{name} {fault}")
