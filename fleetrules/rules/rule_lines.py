"""The line that R8 adds to the rules file: its wording, its place and its patch."""

import re
from datetime import date
from typing import NamedTuple

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.formats.text import line_end_of
from fleetrules.model.rules import RULES_PATH
from fleetrules.model.trouble import Unknown
from fleetrules.rules.markdown import HEADINGS
from fleetrules.rules.rules_file import RulesFile, parse_rules

_DIFF_CONTEXT = 3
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


def append_rule(text: str, line: str, path: str) -> Result[Appended, Unknown]:
    """The text with `line` at the end of the manager's section, and a patch that does so."""
    parsed = parse_rules(text, path)
    if not is_successful(parsed):
        return Failure(parsed.failure())
    old, end = _LINE.findall(text), line_end_of(text)
    added, at = [line + end], parsed.unwrap().manager_end
    if at is None:
        chinese, english = HEADINGS["manager"]
        heading = chinese if HEADINGS["operator"][0] in text else english
        added, at = [end, f"## {heading}{end}", end, *added], len(old)

    before, after, removed = old[:at], old[at:], []
    if not before[-1].endswith(("\n", "\r")):
        removed = [before.pop()]
        added.insert(0, removed[0] + end)
    diff = _diff(len(before), before[-_DIFF_CONTEXT:], removed, added, after[:_DIFF_CONTEXT])
    longer = "".join([*before, *added, *after])
    # A rule that took the file past its limit would make all the others unreadable.
    reread = parse_rules(longer, path)
    if not is_successful(reread):
        return Failure(reread.failure())
    if _operator_settings(reread.unwrap()) != _operator_settings(parsed.unwrap()):
        return Failure(Unknown(path, "the new rule's markup would change the operator's rules"))
    return Success(Appended(longer, diff))


def _operator_settings(file: RulesFile) -> tuple[list[tuple[str, str]], int]:
    """What an appended rule must not change: the operator's settings, and the number of errors."""
    own = [(a.name, a.value) for a in file.assignments if a.tier == "operator"]
    return own, len(file.unknowns)


def _diff(at: int, lead: list[str], removed: list[str], added: list[str], trail: list[str]) -> str:
    start, context = at - len(lead) + 1, len(lead) + len(trail)
    signed = ((" ", lead), ("-", removed), ("+", added), (" ", trail))
    return (
        f"--- a/{RULES_PATH}\n+++ b/{RULES_PATH}\n"
        f"@@ -{start},{context + len(removed)} +{start},{context + len(added)} @@\n"
    ) + "".join(
        sign + line + ("" if line.endswith(("\n", "\r")) else "\n\\ No newline at end of file\n")
        for sign, lines in signed
        for line in lines
    )
