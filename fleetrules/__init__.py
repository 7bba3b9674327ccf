"""Plans one wake of a fleet's manager: (rules, board, lanes, budget) -> Plan.

The names below are the whole public API. Nothing here reads a file, a clock or the network.
"""

from typing import TYPE_CHECKING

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
    "Issue",
    "Label",
    "Lane",
    "Lanes",
    "Mark",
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

if TYPE_CHECKING:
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
    from fleetrules.model.board import Board, Comment, Issue, PullRequest
    from fleetrules.model.budget import Budget, Cost
    from fleetrules.model.difference import Difference, diff
    from fleetrules.model.lanes import Lane, Lanes, Worktree
    from fleetrules.model.plans import Plan, Status, Verdict
    from fleetrules.model.rules import Rules
    from fleetrules.model.trouble import Unknown
    from fleetrules.model.turn import Turn
    from fleetrules.planner import plan
    from fleetrules.snapshot import Snapshot
else:
    # Loaded on first use, cheapest first: a tool that only needs the types loads no planner.
    _MODULES = (
        *(
            "model.trouble",
            "model.board",
            "model.rules",
            "model.budget",
            "model.turn",
            "model.attempt",
        ),
        *("model.lanes", "model.actions", "model.plans", "model.difference"),
        *("formats.codec", "formats.github_json", "planner", "snapshot"),
    )

    def __getattr__(name: str) -> object:
        for module in _MODULES if name in __all__ else ():
            names = vars(__import__(f"{__name__}.{module}", fromlist=["*"]))
            if name in names:
                return globals().setdefault(name, names[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
