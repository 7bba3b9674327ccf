"""The board and the rules as our own actions have left them, without reading them again."""

from collections.abc import Iterable
from dataclasses import replace

from fleetrules.formats import rule_lines
from fleetrules.model.actions import Action, AppendRule, Claim, Label, Outcome, Post, Release
from fleetrules.model.board import Board, Comment, Issue
from fleetrules.model.rules import Rules

Ran = Iterable[tuple[Action, Outcome]]


def board_after(board: Board, ran: Ran) -> Board:
    issues = {issue.number: issue for issue in board.issues}
    for action, outcome in ran:
        # A label whose reply was lost may be on; a release must then take it off.
        perhaps = isinstance(action, Label) and action.present and outcome.state == "failed"
        if (outcome.state == "done" or perhaps) and action.issue in issues:
            issues[action.issue] = _issue_after(board, issues[action.issue], action, outcome)
    return replace(board, issues=tuple(issues.values()))


def _issue_after(board: Board, issue: Issue, action: Action, outcome: Outcome) -> Issue:
    match action:
        case Claim() | Post():
            id = outcome.comment_id or max((c.id for c in issue.comments), default=0) + 1
            if all(comment.id != id for comment in issue.comments):
                now = board.github_time or board.taken_at
                new = Comment(id, action.body, board.viewer, "OWNER", now)
                return replace(issue, comments=(*issue.comments, new))
        case Release():
            return with_comment_body(issue, action.comment_id, action.body)
        case Label():
            return with_label(issue, action.name, present=action.present)
    return issue


def with_comment_body(issue: Issue, comment_id: int, body: str) -> Issue:
    comments = (replace(c, body=body) if c.id == comment_id else c for c in issue.comments)
    return replace(issue, comments=tuple(comments))


def with_label(issue: Issue, name: str, *, present: bool) -> Issue:
    others = tuple(label for label in issue.labels if label.lower() != name.lower())
    return replace(issue, labels=(*others, name) if present else others)


def rules_after(rules: Rules, ran: Ran) -> Rules:
    for action, outcome in ran:
        if isinstance(action, AppendRule) and outcome.state == "done" and rules.text is not None:
            appended = rule_lines.append_rule(rules.text, action.line, rules.path)
            rules = replace(rules, text=appended.map(lambda done: done.text).value_or(rules.text))
    return rules
