"""Plans one wake of a fleet's manager: (rules, board, lanes, budget) -> Plan.

The names below are the whole public API. Nothing here reads a file, a clock or the network.
"""

from fleetrules.formats.codec import from_json, to_json
from fleetrules.formats.github_json import board_from_gh
from fleetrules.model.actions import (
    Action,
    AppendRule,
    Archive,
    Book,
    Claim,
    Confirm,
    Dispatch,
    EndLane,
    Label,
    Mark,
    Post,
    PostStatus,
    Record,
    Release,
)
from fleetrules.model.attempt import Attempt
from fleetrules.model.board import Board, Comment, GitHubError, Issue, PullRequest
from fleetrules.model.budget import Budget, Cost
from fleetrules.model.difference import Difference, diff
from fleetrules.model.lanes import Lane, Lanes, Marker, Worktree
from fleetrules.model.plans import Plan, Status, Verdict
from fleetrules.model.rules import Rules
from fleetrules.model.trouble import Failed, Unknown
from fleetrules.model.turn import Turn
from fleetrules.planner import plan
from fleetrules.snapshot import Snapshot

__all__ = [
    "Action",
    "AppendRule",
    "Archive",
    "Attempt",
    "Board",
    "Book",
    "Budget",
    "Claim",
    "Comment",
    "Confirm",
    "Cost",
    "Difference",
    "Dispatch",
    "EndLane",
    "Failed",
    "GitHubError",
    "Issue",
    "Label",
    "Lane",
    "Lanes",
    "Mark",
    "Marker",
    "Plan",
    "Post",
    "PostStatus",
    "PullRequest",
    "Record",
    "Release",
    "Rules",
    "Snapshot",
    "Status",
    "Turn",
    "Unknown",
    "Verdict",
    "Worktree",
    "board_from_gh",
    "diff",
    "from_json",
    "plan",
    "to_json",
]
