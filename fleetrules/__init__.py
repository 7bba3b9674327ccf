"""Plans one wake of a fleet's manager: (rules, board, lanes, budget) -> Plan.

The names below are the whole public API. Nothing here reads a file, a clock or the network.
"""

from typing import TYPE_CHECKING

__all__ = [
    "Action",
    "AffectedIssue",
    "AppendRule",
    "Archive",
    "Assignment",
    "Attempt",
    "Backtest",
    "Board",
    "Book",
    "Budget",
    "Cause",
    "Change",
    "ChangedWake",
    "Charge",
    "Claim",
    "Comment",
    "Confirm",
    "Cost",
    "Difference",
    "Dispatch",
    "Edit",
    "EndLane",
    "Ending",
    "Failed",
    "FailureKind",
    "GhRefusal",
    "GitHubError",
    "Issue",
    "Label",
    "Lane",
    "Lanes",
    "Mark",
    "Marker",
    "Need",
    "NeedTopic",
    "NewRule",
    "Outcome",
    "OutcomeState",
    "Oversight",
    "Plan",
    "Pool",
    "Post",
    "PostStatus",
    "Price",
    "Progress",
    "PullRequest",
    "Quota",
    "Reason",
    "Record",
    "Recording",
    "Release",
    "Repair",
    "RepairCause",
    "Resume",
    "Review",
    "Rules",
    "Setting",
    "SettingChange",
    "Snapshot",
    "Stage",
    "Status",
    "Stop",
    "SuiteResult",
    "Terms",
    "Tier",
    "Tokens",
    "Topic",
    "Turn",
    "TurnCause",
    "Unknown",
    "Unpriced",
    "Verdict",
    "Worktree",
    "backtest",
    "board_from_gh",
    "describe",
    "diff",
    "from_json",
    "plan",
    "to_json",
]

if TYPE_CHECKING:
    from fleetrules.board.github_json import board_from_gh
    from fleetrules.difference import Change, Difference, Edit, SettingChange, diff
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
        Outcome,
        OutcomeState,
        Post,
        PostStatus,
        Record,
        Release,
        Topic,
    )
    from fleetrules.model.attempt import (
        Attempt,
        Ending,
        Oversight,
        Price,
        Progress,
        Quota,
        Repair,
        RepairCause,
        Stage,
        SuiteResult,
        Tokens,
        Turn,
        TurnCause,
        Unpriced,
        Worktree,
    )
    from fleetrules.model.board import (
        Board,
        Cause,
        Comment,
        GitHubError,
        Issue,
        PullRequest,
        Review,
    )
    from fleetrules.model.lanes import Budget, Charge, Cost, Lane, Lanes, Pool
    from fleetrules.model.markers import GhRefusal, Marker, Need, NeedTopic, NewRule, Resume, Stop
    from fleetrules.model.plans import Plan, Reason, Status, Terms, Verdict
    from fleetrules.model.rules import Assignment, Rules, Tier
    from fleetrules.model.trouble import Failed, FailureKind, Unknown
    from fleetrules.operator.backtest import AffectedIssue, Backtest, ChangedWake, backtest
    from fleetrules.operator.describe import describe
    from fleetrules.planner import plan
    from fleetrules.snapshot import Recording, Setting, Snapshot
    from fleetrules.stored.codec import from_json, to_json
else:
    # A name is loaded on first use, from the first of these modules that has it. So a wake can
    # send its first request with only the first few, and load the rest while GitHub answers.
    _MODULES = (
        *("model.trouble", "model.attempt", "model.board", "model.markers", "model.lanes"),
        *("model.rules", "model.actions", "model.plans", "stored.codec", "board.github_json"),
        *("planner", "snapshot", "difference", "operator.describe", "operator.backtest"),
    )

    def __getattr__(name: str) -> object:
        for path in _MODULES if name in __all__ else ():
            found = vars(__import__(f"{__name__}.{path}", fromlist=["*"]))
            if name in found:
                return globals().setdefault(name, found[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
