"""Short ways to build the planner's inputs."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from fleetrules import (
    Attempt,
    Board,
    Budget,
    Comment,
    Cost,
    Dispatch,
    Issue,
    Lane,
    Lanes,
    Post,
    PullRequest,
    Record,
    Rules,
    Snapshot,
    Turn,
    Worktree,
)
from fleetrules.agents.causes import diagnose
from fleetrules.facts import capacity
from fleetrules.formats import protocol
from fleetrules.formats.text import format_time
from fleetrules.model.lanes import Run

NOW = datetime(2026, 9, 5, 12, tzinfo=UTC)
BOARD = 613
ME = "4090/manager"
HEAD = "c0ffee" + "0" * 34
STRANGER = {"author": "passer-by", "association": "NONE"}
RULES = """\
# Fleet rules

## Operator rules

- **R1 Claim**: claim first.
- **R14 Budget**: 5 USD a day.
{operator}
## Manager rules

(None yet.)
{manager}"""


def ago(minutes):
    return NOW - timedelta(minutes=minutes)


def rules(*operator, manager=()):
    spans = ("".join(f"- **R90**: `manager.{s}`\n" for s in given) for given in (operator, manager))
    return Rules(RULES.format(**dict(zip(("operator", "manager"), spans, strict=True))))


def said(body, minutes_ago=5, author="operator", association="OWNER"):
    """A comment without an id; `issue` numbers its comments in order."""
    return Comment(0, body, author, association, ago(minutes_ago))


def issue(number, *comments, labels=(), **fields):
    given = (said(comment) if isinstance(comment, str) else comment for comment in comments)
    numbered = tuple(replace(c, id=number * 1000 + i) for i, c in enumerate(given, start=1))
    return Issue(number, fields.pop("title", f"Work {number}"), tuple(labels), numbered, **fields)


def ready(number, *comments, labels=(), **fields):
    return issue(number, *comments, labels=("fleet:ready", *labels), **fields)


def board_issue(*comments, **fields):
    return issue(BOARD, *comments, title="Fleet board", **fields)


def pull(number, branch, files=1, author="operator", association="OWNER", **fields):
    return PullRequest(
        number, branch, changed_files=files, author=author, association=association, **fields
    )


def attempt(number, stage="running", minutes_ago=20, **fields):
    at = ago(minutes_ago)
    defaults = {
        "identity": ME,
        "token": f"token-{number}-{minutes_ago}",
        "budget": Decimal("0.2"),
        "timeout": 1800,
        "worktree": f"/lanes/lane-gh{number}",
        "started_at": None if stage in ("intended", "claimed") else at,
    }
    made = Attempt(number, at, stage, **(defaults | fields))
    if made.judged_at and made.turn and not made.turn.cause:  # judging would have named it
        cause = diagnose(made.turn, zero_cost_fails=bool(made.failed), delivered=False)
        return replace(
            made, turn=replace(made.turn, cause=cause), halted=made.halted or made.excused
        )
    return made


def script_row(number, minutes_ago=20):
    at = ago(minutes_ago)
    return Attempt(number, at, "running", worktree=f"/lanes/lane-gh{number}", started_at=at)


def past_failure(number, minutes_ago, **fields):
    """An attempt that failed, was released, and is over."""
    end = ago(minutes_ago - 1)
    done = {"turn": turn(None, 1, minutes_ago - 1), "judged_at": ago(1440), "ended_at": end}
    return attempt(number, "ended", minutes_ago, **({"ending": "released"} | done | fields))


def claim(of):
    body = f"taking: {ME} at {format_time(of.claimed_at)}" if of.inherited else protocol.claim(of)
    return replace(said(body), created_at=of.claimed_at)


def claimed(of, *comments, **fields):
    return ready(of.issue, claim(of), *comments, labels=["fleet:claimed"], **fields)


def turn(cost="0.05", exit_code=0, minutes_ago=2, **fields):
    outcome = "crash" if exit_code else "done"
    fields = {"seconds": 600} | fields
    return Turn(outcome, exit_code, ago(minutes_ago), cost and Decimal(cost), **fields)


def failed_at_once(cost=None, minutes_ago=0, **fields):
    return turn(cost, 1, minutes_ago, **{"seconds": 1, "changed": False} | fields)


def alive(of):
    return Lane(of.key, alive=True, started_at=of.started_at or of.claimed_at)


def ended(of, result=None, **fields):
    watched = {} if of.inherited else {"alive": False, "started_at": of.started_at}
    fields = {"receipt": True, "turn": result, "worktree": Worktree(HEAD)} | watched | fields
    return Lane(of.key, **fields)


def scene(*things, rules=rules(), spent=(), board=None, **lanes):  # noqa: B008  (it is frozen)
    """A snapshot of these issues, pull requests, attempts and lanes, in any order."""

    def of(kind):
        return tuple(thing for thing in things if isinstance(thing, kind))

    lanes = {"state_folder": "/state", "lane_root": "/lanes"} | lanes
    return Snapshot(
        rules,
        Board(NOW, of(Issue), of(PullRequest), "operator", **(board or {})),
        Lanes(of(Attempt), of(Lane), **lanes),
        Budget(tuple(Cost(NOW.date(), Decimal(amount)) for amount in spent)),
    )


def started(plan):
    return [action.issue for action in plan.actions if isinstance(action, Dispatch)]


def posts(plan, topic=None):
    return [a for a in plan.actions if isinstance(a, Post) and topic in (None, a.topic)]


def recorded(plan, number):
    """An issue's attempt as the plan leaves it."""
    return [a.attempt for a in plan.actions if isinstance(a, Record) and a.issue == number][-1]


def raised(work, *arguments, **named):
    """The OSError that a call into an adapter must raise."""
    try:
        work(*arguments, **named)
    except OSError as error:
        return error
    raise AssertionError(f"{work} raised nothing")


def charge(of, result, progress=None):
    return capacity.charge(Run.of(replace(of, turn=result, progress=progress)))
