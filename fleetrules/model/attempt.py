"""An attempt (one claim of ours and all that came of it) and its turn (one run of the agent).

The attempt is the unit of state. It is stored before each effect, so a wake that is killed leaves
a record of what it was about to do, and the next wake compares that record with the board and the
lane and goes on from there. `TRANSITIONS` lists every move; the docs are drawn from it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, Self

from fleetrules.model.checked import Checked
from fleetrules.model.trouble import Failed

Stage = Literal["intended", "claimed", "running", "judged", "releasing", "ended"]
Ending = Literal["unposted", "withdrawn", "released", "died", "delivered", "merged", "closed"]

TRANSITIONS: dict[tuple[Stage, Stage], str] = {
    ("intended", "claimed"): "the claim is on the board and won",
    ("intended", "releasing"): "the claim lost, or the issue can no longer start",
    ("intended", "ended"): "the claim never reached the board",
    ("claimed", "running"): "the supervisor recorded itself",
    ("claimed", "judged"): "the lane could not be started",
    ("claimed", "releasing"): "the issue can no longer start",
    ("running", "judged"): "the supervisor left a result",
    ("running", "releasing"): "the operator released a lane that had ended",
    ("running", "ended"): "a receipt without a result: reaped, or ended quietly",
    ("judged", "releasing"): "the turn failed and changed nothing, or the operator released it",
    ("judged", "ended"): "reaped, or ended quietly",
    ("releasing", "ended"): "the claim is struck through and the label is off",
    ("ended", "releasing"): "a standing claim is given up",
}

MOST_NAMED = 10  # of a worktree's commits, and of its changed files
STOPPED = "stopped by the operator"  # an attempt's `reason`

# Why a turn failed. `agents/causes.py` says what follows from each.
TurnCause = Literal[
    "login",  # refused, no key, or no credit
    "limit",  # a usage or rate limit
    "outage",  # the provider's, or no network
    "no_model",  # the provider does not have the model
    "silence",  # a stall before any output of the model
    "evicted",  # the site took the lane away
    "unplaced",  # the site never found room for the lane
    "setup",
    "sandbox",  # the agent's own sandbox cannot start on this machine
    "budget",
    "timeout",
    "stall",
    "max_turns",
    "denied",  # the agent was refused a tool
    "free",  # it delivered, and reported a cost of exactly zero
    "crash",
]


# What can keep our work from being merged. `facts/repair.py` has a row for each.
RepairCause = Literal["unfinished", "tests", "conflicts", "checks", "review"]


@dataclass(frozen=True)
class Repair(Checked):
    """Why the manager itself asked for a turn.

    `reviewed_at` is when a person had last asked for changes, from which repairs are counted.
    """

    causes: tuple[RepairCause, ...] = ()
    reviewed_at: datetime | None = None


@dataclass(frozen=True)
class Tokens(Checked):
    """What a model read and wrote. `input` leaves out what was `cached`."""

    input: int = 0
    cached: int = 0
    output: int = 0

    @property
    def total(self) -> int:
        return self.input + self.cached + self.output


@dataclass(frozen=True)
class Unpriced(Checked):
    """A turn's tokens that have no price, as USD at the assumed rate. That is charged, not booked.

    `model` is the first such model, and is empty if the agent does not name it.
    """

    model: str
    assumed: Decimal


@dataclass(frozen=True)
class Quota(Checked):
    """How much of one window of a subscription was used, as an agent's program said `read_at`."""

    window: str
    used_percent: int
    resets_at: datetime
    read_at: datetime


@dataclass(frozen=True)
class Progress(Checked):
    """What a turn has been seen to do so far. A turn that is stopped leaves only this.

    `answered` is whether the model has said anything, and `changed` whether the worktree has moved.
    `activity` is the transcript's last line.
    """

    cost: Decimal | None = None
    tokens: Tokens | None = None
    model: str = ""
    answered: bool = False
    activity: str = ""
    active_at: datetime | None = None
    changed: bool = False
    quota: tuple[Quota, ...] = ()
    refused: tuple[str, ...] = ()
    unpriced: Unpriced | None = None


@dataclass(frozen=True)
class SuiteResult(Checked):
    """The result of `test-command`. It stands while origin's branch is at one of `heads`.

    A pass stands only for the commit that was tested, and for none if files were left uncommitted.
    """

    passed: bool
    heads: tuple[str, ...] = ()

    @property
    def word(self) -> str:
        return "passed" if self.passed else "failed"


@dataclass(frozen=True)
class Turn(Checked):
    """What one run of the agent came to. `cost` and `tokens` are None when nothing measured them.

    `cut_short` says that it may have spent more than `cost`. `error` is the program's own reason,
    `resets_at` the end that it stated for a limit, and `denied` the tools that it was refused.
    With `journal_missed`, its program's journal was absent or in an unknown format, so the turn
    could not be stopped at its budget, and only its final totals are priced. `refused` is what the
    guard did not let its git and gh do. `last_words` are the end of the agent's last message.
    `left_out` are the files that its pod did not save, since they may hold a secret.
    """

    outcome: str  # in edda's words, such as `done`, `crash` or `timeout`
    exit_code: int
    ended_at: datetime
    cost: Decimal | None = None
    seconds: int = 0
    ran: bool = True  # false if the agent could not be started
    printed: bool = True
    changed: bool = True  # its worktree
    error: str = ""
    cause: TurnCause | None = None
    tokens: Tokens | None = None
    model: str = ""
    cut_short: bool = False
    resets_at: datetime | None = None
    denied: tuple[str, ...] = ()
    pushed: bool = False  # to its branch; known only for a rework or a repair
    journal_missed: bool = False
    quota: tuple[Quota, ...] = ()
    refused: tuple[str, ...] = ()
    last_words: str = ""
    left_out: tuple[str, ...] = ()
    unpriced: Unpriced | None = None
    committed: bool = False
    tests: SuiteResult | None = None  # if `test-command` ran after it

    def without_its_words(self) -> Self:
        return replace(self, error="", denied=(), refused=(), last_words="", left_out=())


@dataclass(frozen=True)
class Worktree(Checked):
    """A lane's worktree: its HEAD, and the names of the work that exists nowhere else.

    `pushed` counts its other commits, which are on origin and not yet on the base branch. The two
    lists hold only the first few names, and the last two fields count the rest.
    """

    head: str
    unpushed: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    pushed: int = 0
    more_unpushed: int = 0
    more_changed: int = 0

    @property
    def unpushed_count(self) -> int:
        return len(self.unpushed) + self.more_unpushed

    @property
    def changed_count(self) -> int:
        return len(self.changed) + self.more_changed


@dataclass(frozen=True)
class Attempt(Checked):
    """One claim of ours, keyed by its issue and the time in its `taking:` line.

    An attempt without a `token` is a row that the shell script left in `dispatched.tsv`.
    """

    issue: int
    claimed_at: datetime
    stage: Stage = "intended"
    identity: str = ""  # `machine/role`, as its claim has it
    token: str = ""  # in the claim's text, so that we find the claim even if GitHub's reply is lost
    budget: Decimal = Decimal(0)  # USD
    timeout: int = 0  # seconds
    worktree: str = ""  # the path of its lane's folder
    claim_id: int | None = None  # of the comment that holds its claim
    started_at: datetime | None = None  # when its lane started
    turn: Turn | None = None
    judged_at: datetime | None = None  # when a wake decided whether its turn had failed
    failed: Failed | None = None
    failed_at_once: bool = False  # within three seconds, and without changing anything
    booking: int | None = None  # how often the cost file holds this amount once ours is in it
    booked: bool = False  # its cost is in the day's cost file
    ending: Ending | None = None
    ended_at: datetime | None = None
    reaped_at: datetime | None = None  # when a wake looked for its pull request
    head: str | None = None  # the commit at which its lane stopped
    pull_request: int | None = None  # the one that it delivered
    excused: bool = False  # the machine or provider was at fault, so it uses no attempt
    cleared: bool = False  # by `fleetrules release`
    settled: bool = False  # nothing on the board can change it any more
    title: str = ""  # the issue's, for views that do not read the board
    agent: str = ""  # with `dispatch-command`, the name of that command's program
    model: str = ""
    site: str = ""  # where its lane runs; empty for this machine
    rework: bool = False  # `fleet:rework` asked for it
    generation: int = 1  # each rework after a merge gets a branch of its own
    reworked_pull: int | None = None  # our open pull request, which it is to push to
    earlier_pulls: tuple[str, ...] = ()  # merged before this attempt, so not its delivery
    taken_labels: tuple[str, ...] = ()  # removed with the claim; they may have to be put back
    progress: Progress | None = None  # kept only for a lane that left no result
    halted: bool = False  # the machine has been halted for its failure
    reason: str = ""  # why it did not deliver, in the agent's own words where there are any
    resumed_at: datetime | None = None  # when the operator ended the pause that it had caused
    tryout: bool = False  # the turn of `doctor --try`, which has no claim and works on no issue
    turned_down: int | None = None  # its pull request, which was closed unmerged
    labelled_pull: int | None = None  # which had `fleet:rework`, if the issue did not
    lost_ready: bool = False  # it kept `fleet:ready`, since a stranger had edited the body
    work: Worktree | None = None  # as its lane left it
    base: str = ""  # the branch that its work is to be merged into; empty for origin's default
    repair: Repair | None = None
    reworked_head: str = ""  # where `reworked_pull` stood before this attempt
    reap_owed: bool = False  # it ended undelivered, and the comment waits while a repair may follow

    FORMAT = 2

    @cached_property
    def key(self) -> str:
        return f"gh{self.issue}-{self.claimed_at:%Y%m%dT%H%M%SZ}"

    @property
    def lane(self) -> str:
        return lane_name(self.issue)

    @property
    def branch(self) -> str:
        return f"fleet/gh{self.issue}" + (f"-{self.generation}" if self.generation > 1 else "")

    @property
    def keeps_worktree(self) -> bool:
        """Whether the worktree outlives the lane, as it does only on this machine."""
        return not self.site

    @property
    def follows_a_delivery(self) -> bool:
        return bool(self.reworked_pull or self.earlier_pulls)

    @property
    def inherited(self) -> bool:
        """Whether the shell script started this attempt."""
        return not self.token

    @property
    def tried(self) -> bool:
        """Whether the attempt got as far as starting a lane, or failing to start one."""
        return self.started_at is not None or self.turn is not None

    @property
    def pending(self) -> bool:
        """Whether the attempt's claim has yet to be used or released."""
        return self.stage in ("intended", "claimed") and not self.tried

    @property
    def abandoned_unstarted(self) -> bool:
        """Whether the attempt is being given up before its lane started, so none may start now."""
        return self.started_at is None and not self.pending and self.stage != "ended"

    @property
    def cost(self) -> Decimal | None:
        """What the attempt was measured to spend, or None if nothing measured it."""
        spender = self.turn or self.progress
        return spender.cost if spender else None

    def without_its_words(self) -> Self:
        """A copy without what its lane printed or named, from which a comment can be made."""
        turn = self.turn and self.turn.without_its_words()
        reason = self.reason if self.reason == STOPPED else ""
        return replace(self, turn=turn, reason=reason, progress=None, work=None)

    def moved(self, stage: Stage, **changes: Any) -> Self:
        """A copy at another stage. A move that `TRANSITIONS` does not list raises ValueError."""
        if stage != self.stage and (self.stage, stage) not in TRANSITIONS:
            raise ValueError(f"{self.key} cannot go from {self.stage} to {stage}")
        return replace(self, stage=stage, **changes)


def lane_name(issue: int) -> str:
    return f"lane-gh{issue}"


def agent_and_model(agent: str, model: str | None) -> str:
    """As `fallback-agents` names the two."""
    return f"{agent}:{model}" if model else agent


def read_branch(branch: str) -> tuple[int, int] | None:
    """The issue and the generation of a lane's branch, as `Attempt.branch` writes it."""
    found = re.fullmatch(r"fleet/gh([0-9]{1,9})(?:-([0-9]{1,3}))?", branch)
    return (int(found[1]), int(found[2] or 1)) if found else None


# How a turn is supervised


@dataclass(frozen=True)
class Price:
    """USD for a million tokens of one model."""

    model: str
    input: Decimal
    cached: Decimal
    output: Decimal

    def __str__(self) -> str:
        return f"{self.model}: {self.input:f}/{self.cached:f}/{self.output:f}"


@dataclass(frozen=True)
class Oversight:
    """How the supervisor is to run and watch a turn.

    `reader` is `edda`, `command` or a preset's name. `variables` are the patterns of the agent's
    environment; None is all of it. `setup` runs first and `tests` last. With `counts_pushes`, the
    turn says whether it `pushed` to the lane's branch. `repository` is the one that the lane's gh
    is to use. `confinement` is `none`, `guard` or `sandbox`.
    """

    reader: str = "edda"
    model: str = ""
    stall_timeout: int = 0
    prices: tuple[Price, ...] = ()
    variables: tuple[str, ...] | None = None
    setup: tuple[str, ...] = ()
    counts_pushes: bool = False
    repository: str = ""
    confinement: str = "none"
    tests: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class LaneSpec:
    """What a supervisor needs to run one turn, at any site.

    A local lane's job file and a pod's order are this, with the fields that only their site
    needs. A supervisor may be of another release, so give a new field a default.
    """

    lane: str
    branch: str = ""
    base: str = ""
    worktree: str
    checkout: str = ""
    command: tuple[str, ...]
    budget: Decimal
    timeout: int
    git_timeout: int
    oversight: Oversight = field(default_factory=Oversight)

    def with_programs(self, locate: Callable[[str], str]) -> Self:
        """The same, with `locate` applied to the agent's program and to set-up's."""
        command, setup = (
            words and (locate(words[0]), *words[1:])
            for words in (self.command, self.oversight.setup)
        )
        return replace(self, command=command, oversight=replace(self.oversight, setup=setup))
