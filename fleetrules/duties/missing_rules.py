"""Adds a rule where none covers a case (R8): the patch is posted first, then the file changes."""

from dataclasses import replace

from returns.pipeline import is_successful

from fleetrules.duties.draft import After, Draft
from fleetrules.formats import protocol
from fleetrules.formats.text import REDACTED, matches_redacted, one_line
from fleetrules.model.actions import AppendRule
from fleetrules.model.markers import NewRule
from fleetrules.model.rules import Rules
from fleetrules.rules import rule_lines
from fleetrules.state import State

_MAX_RULES_PER_WAKE = 5
_MAX_CASE_LENGTH = 500


# A new rule's line and diff. The diff is None when an interrupted wake has posted the patch.
_Addition = tuple[str, str | None]


def add_rules(draft: Draft) -> None:
    found = _additions(draft.as_read)[0]
    board_issue, settings = draft.settings.board_issue, draft.settings
    for request in draft.survey.lines(board_issue, "request"):
        if len(request.text) > _MAX_CASE_LENGTH:
            case = one_line(request.text, 40)
            draft.note(f"warning: R8 request over {_MAX_CASE_LENGTH} characters ignored: {case}")
    if draft.policy.file is not None:
        lines = [line for line, _ in found]
        for marker in draft.marked(NewRule):
            if marker.text not in lines:  # it was appended after all, or its patch never landed
                draft.mark(marker, "R8", present=False)

    needs: After = ()  # in a chain: each patch has the rule before it as its context
    for line, diff in found:
        case, marker = rule_lines.case_of(line) or line, NewRule(line)
        if diff is not None:
            if draft.comments_left <= 0:
                return
            if not settings.rules_ref:
                needs = draft.mark(marker, "R8", present=True, needs=needs)
            body = protocol.patch(settings.identity, diff)
            needs = draft.post("patch", "R8", board_issue, case, body, needs) or ()
        # While the file is another branch's, the marker stays, and the rule waits for ours.
        if not (settings.rules_ref or draft.rules.read_from):
            id, path = f"append {case}", draft.rules.path
            append = AppendRule(
                id=id, rule="R8", issue=board_issue, needs=needs, path=path, case=case, line=line
            )
            needs = draft.add(append)
            draft.mark(marker, "R8", present=False, needs=needs)


def amended(state: State) -> Rules:
    """The rules that this wake follows: a new one applies in the wake that adds it."""
    return _additions(state)[1]


def _additions(state: State) -> tuple[list[_Addition], Rules]:
    """What this wake adds, and the rules that it then follows."""
    rules, settings = state.rules, state.settings
    if state.policy.file is None or rules.text is None:
        return [], rules
    in_file = state.policy.file.manager_lines
    patched = [line.text for line in state.survey.lines(settings.board_issue, "patch")]
    interrupted = [
        marker.text
        for marker in state.marked(NewRule)
        if marker.text not in in_file and not settings.rules_ref
        if any(matches_redacted(posted, marker.text) for posted in patched)
    ]
    cases = _uncovered_cases(state, [*patched, *in_file])[:_MAX_RULES_PER_WAKE]
    new = [rule_lines.rule_line(state.now.date(), case, settings.identity) for case in cases]

    found, text = [], rules.text
    for line in [*interrupted, *new]:
        appended = rule_lines.append_rule(text, line, rules.path, rules.name)
        if is_successful(appended):
            text, diff = appended.unwrap()
            found.append((line, diff if line in new else None))
    return found, rules if settings.rules_ref or rules.read_from else replace(rules, text=text)


def _uncovered_cases(state: State, known: list[str]) -> list[str]:
    """The cases asked for that have neither a patch on the board nor a line in the file."""
    ours = {line: rule_lines.case_of(line) for line in known}
    done, foreign = set(ours.values()), [line for line, case in ours.items() if case is None]
    patches = state.survey.lines(state.settings.board_issue, "patch")
    hidden = [(p.place, case) for p in patches if REDACTED in (case := ours[p.text] or "")]
    cases = []
    for request in state.survey.lines(state.settings.board_issue, "request"):
        case = one_line(request.text, 2 * _MAX_CASE_LENGTH)
        if case and case not in done and len(case) <= _MAX_CASE_LENGTH:
            done.add(case)
            # A request that was cached before a value became a secret still shows that value.
            if any(
                place > request.place and matches_redacted(posted, case) for place, posted in hidden
            ):
                continue
            if not any(rule_lines.is_foreign_rule_for(line, case) for line in foreign):
                cases.append(case)
    return cases
