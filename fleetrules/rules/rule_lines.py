"""The line that R8 adds to the rules file: its wording, its place and its patch."""

import difflib
import re
from datetime import date
from typing import NamedTuple

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.formats.text import line_end_of
from fleetrules.model.trouble import Unknown
from fleetrules.rules.markdown import HEADINGS
from fleetrules.rules.rules_file import RulesFile, parse_rules

_ENDS, _NO_LINE_END = ("\n", "\r"), "\n\\ No newline at end of file\n"
_DATED = re.compile(r"- \d{4}-\d\d-\d\d (.*)")
_OUR_RULE = re.compile(r"(.*?) — added by \S+ under R8; case: \1; reason: ")
# The script's lines go on with who added them, after punctuation or a word or two.
_AFTER_CASE = re.compile(r"\s*($|[（(：:；;，,。—–|\[]|-+ |\. )|\s+(added |appended )?by ")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class Appended(NamedTuple):
    text: str
    diff: str


def rule_line(day: date, case: str, identity: str) -> str:
    return (
        f"- {day} {case} — added by {identity} under R8; case: {case}; reason: no rule covered it"
    )


def case_of(line: str) -> str | None:
    """The case of a line that `rule_line` wrote."""
    found = (dated := _DATED.match(line)) and _OUR_RULE.match(dated[1])
    return found[1] if found else None


def is_foreign_rule_for(line: str, case: str) -> bool:
    """Whether a line that the script or a person wrote is about exactly this case."""
    dated = _DATED.match(line)
    return bool(dated and dated[1].startswith(case) and _AFTER_CASE.match(dated[1], len(case)))


def append_rule(text: str, line: str, path: str, name: str = "") -> Result[Appended, Unknown]:
    """The text with `line` at the end of the manager's section, and a patch that does so.

    The patch calls the file `name`, if that is given.
    """
    parsed = parse_rules(text, path)
    if not is_successful(parsed):
        return Failure(parsed.failure())
    old, end = _LINE.findall(text), line_end_of(text)
    added, at = [line + end], parsed.unwrap().manager_end
    if at is None:
        chinese, english = HEADINGS["manager"]
        heading = chinese if HEADINGS["operator"][0] in text else english
        added, at = [end, f"## {heading}{end}", end, *added], len(old)

    last = old[at - 1] if old[at - 1].endswith(_ENDS) else old[at - 1] + end
    new = [*old[: at - 1], last, *added, *old[at:]]
    longer = "".join(new)
    # A rule that took the file past its limit would make all the others unreadable.
    reread = parse_rules(longer, path)
    if not is_successful(reread):
        return Failure(reread.failure())
    if _operator_settings(reread.unwrap()) != _operator_settings(parsed.unwrap()):
        return Failure(Unknown(path, "the new rule's markup would change the operator's rules"))
    diff = difflib.unified_diff(old, new, f"a/{name or path}", f"b/{name or path}")
    patch = "".join(each if each.endswith(_ENDS) else each + _NO_LINE_END for each in diff)
    return Success(Appended(longer, patch))


def _operator_settings(file: RulesFile) -> tuple[list[tuple[str, str]], int]:
    """What an appended rule must not change: the operator's settings, and the number of errors."""
    own = [(a.name, a.value) for a in file.assignments if a.tier == "operator"]
    return own, len(file.unknowns)
