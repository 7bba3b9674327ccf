"""Everything that a plan can ask for. Each action carries the exact text that it writes."""

from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Literal

from fleetrules.model.attempt import Attempt, LaneSpec, Oversight
from fleetrules.model.markers import Marker
from fleetrules.model.trouble import Failed


@dataclass(frozen=True, kw_only=True)
class _Step:
    """What all actions share. An action on `issue` runs only if every id in `needs` succeeded."""

    id: str
    rule: str
    issue: int
    needs: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Claim(_Step):
    """Post our `taking:` comment."""

    body: str
    attempt: Attempt
    type: Literal["claim"] = "claim"


@dataclass(frozen=True, kw_only=True)
class Confirm(_Step):
    """Wait, read the board again, and succeed only if our claim won and the issue is still free."""

    attempt: Attempt
    type: Literal["confirm"] = "confirm"


@dataclass(frozen=True, kw_only=True)
class Dispatch(_Step):
    """Start a lane. With `custom`, the command runs in the worktree, the brief on its stdin."""

    attempt: Attempt
    command: tuple[str, ...]
    custom: bool
    brief: str
    brief_path: str
    oversight: Oversight = field(default_factory=Oversight)
    type: Literal["dispatch"] = "dispatch"


@dataclass(frozen=True, kw_only=True)
class Label(_Step):
    """Put a label on, or take it off."""

    name: str
    present: bool
    type: Literal["label"] = "label"


@dataclass(frozen=True, kw_only=True)
class Release(_Step):
    """Edit a claim so that it is struck through."""

    comment_id: int
    body: str
    type: Literal["release"] = "release"


Topic = Literal["reap", "give_up", "collision", "patch", "alarm", "resolve", "failure"]


@dataclass(frozen=True, kw_only=True)
class Post(_Step):
    """Post a comment. `subject` is the one line that says what about."""

    topic: Topic
    subject: str
    body: str
    type: Literal["post"] = "post"


@dataclass(frozen=True, kw_only=True)
class PostStatus(_Step):
    """Edit today's status comment, or post it if `comment_id` is None."""

    comment_id: int | None
    body: str
    type: Literal["status"] = "status"


@dataclass(frozen=True, kw_only=True)
class AppendRule(_Step):
    """Add `line` to the manager's section of the rules file."""

    path: str
    case: str
    line: str
    type: Literal["append_rule"] = "append_rule"


@dataclass(frozen=True, kw_only=True)
class EndLane(_Step):
    """End whatever is left of a lane's processes, and write its terminal receipt."""

    attempt: Attempt
    why: str
    type: Literal["end_lane"] = "end_lane"

    @classmethod
    def of(cls, attempt: Attempt, rule: str, why: str) -> "EndLane":
        return cls(
            id=f"end {attempt.key}", rule=rule, issue=attempt.issue, attempt=attempt, why=why
        )


@dataclass(frozen=True, kw_only=True)
class Record(_Step):
    """Store an attempt."""

    attempt: Attempt
    type: Literal["record"] = "record"

    @classmethod
    def of(cls, attempt: Attempt, step: str, rule: str, needs: tuple[str, ...] = ()) -> "Record":
        """`step` makes the action's id unique."""
        id = f"record {attempt.key} {step}"
        return cls(id=id, rule=rule, issue=attempt.issue, attempt=attempt, needs=needs)


@dataclass(frozen=True, kw_only=True)
class Archive(_Step):
    """Move an attempt out of the wake's sight, into the history that `report` reads."""

    attempt: Attempt
    type: Literal["archive"] = "archive"


@dataclass(frozen=True, kw_only=True)
class Book(_Step):
    """Add a measured cost to a day's cost file."""

    day: date
    amount: Decimal
    type: Literal["book"] = "book"


@dataclass(frozen=True, kw_only=True)
class Mark(_Step):
    """Store a marker, or clear it. `notify-command` is then told the `notice`, if there is one."""

    marker: Marker
    present: bool
    notice: str = ""
    type: Literal["mark"] = "mark"


Action = (
    Claim
    | Confirm
    | Dispatch
    | Label
    | Release
    | Post
    | PostStatus
    | AppendRule
    | EndLane
    | Record
    | Archive
    | Book
    | Mark
)


OutcomeState = Literal["done", "failed", "skipped"]


@dataclass(frozen=True)
class Outcome:
    """What came of the action with this id. `comment_id` is that of a comment that it posted."""

    action: str
    state: OutcomeState
    comment_id: int | None = None
    failed: Failed | None = None


def lane_spec(dispatch: Dispatch, checkout: str, git_timeout: int) -> LaneSpec:
    attempt = dispatch.attempt
    return LaneSpec(
        lane=attempt.lane,
        branch=attempt.branch,
        base=attempt.base,
        worktree=attempt.worktree,
        checkout=checkout,
        command=dispatch.command,
        budget=attempt.budget,
        timeout=attempt.timeout,
        git_timeout=git_timeout,
        oversight=dispatch.oversight,
    )
