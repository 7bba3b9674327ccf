"""Three managers, one board, and everything that can happen to them."""

import copy
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from hypothesis import strategies as st
from returns.pipeline import is_successful

from fleetrules import Pool, PullRequest, Review, SuiteResult, Turn, wake
from fleetrules.model.attempt import Progress, Tokens
from fleetrules.operator import commands
from fleetrules.wake.act import carry_out
from fleetrules_shim import loop
from fleetrules_shim.cli.demo import VIEWER, MemoryBoard
from tests.simulation.machine import Machine
from tests.simulation.referee import GIVING_UP, Referee

BOARD = 1
NAMES = ("a", "b", "c")
FAULTS = ("no_github", "gh_login", "refused", "lost", "lost", "lag", "lag", "lag", "disk", "fetch")
FAULTS += ("crash", "free", "login", "outage", "limit", "setup", "no_room", "deaf_site")
FAULTS += ("opens_and_crashes", "gives_up", "works_and_crashes")
HELD = {
    "open_children": ("#999",),
    "assignees": ("colleague",),
    "author_edited_at": datetime(2026, 3, 1, tzinfo=UTC),
}
FREE = {"open_children": (), "assignees": (), "author_edited_at": None}
NO_TOKENS = {"tokens": Tokens(), "changed": False}
# Exit code, cost, and the rest of the turn. Those that push also open a pull request.
TURNS = {
    "delivers": (0, "0.05", {"pushed": True}),
    "overruns": (3, "0.35", {"pushed": True, "cause": "budget", "cut_short": True}),
    "dies": (0, "0.05", {}),
    "unmeasured": (0, None, {}),
    "fails": (4, "0.05", {"changed": False, "cause": "max_turns"}),
    "crash": (1, None, {"changed": False}),
    "free": (0, "0", {"changed": False}),
    "login": (1, None, {"cause": "login", **NO_TOKENS}),
    "outage": (1, "0", {"cause": "outage", **NO_TOKENS}),
    "limit": (1, "0.05", {"cause": "limit", "tokens": Tokens(9)}),
    "stalls": (1, "0.05", {"cause": "stall", "cut_short": True}),
    "denied": (0, "0.05", {"cause": "denied", "changed": False}),
    "setup": (1, None, {"cause": "setup", "ran": False, "changed": False}),
    "evicted": (143, None, {"cause": "evicted", "cut_short": True}),
    "opens_and_crashes": (1, None, {"changed": False}),
    "opens_though_denied": (0, "0.05", {"cause": "denied"}),
    "gives_up": (1, "0.05", {"changed": False}),
    "works_and_crashes": (1, "0.05", {}),
}
EVENTS = {
    "new_issue": 4,
    "turn_ends": 8,
    "turn_spends": 2,
    "fault": 10,
    "kill": 5,
    "steps": 30,
    "time_passes": 5,
    "midnight": 1,
    "reboot": 1,
    "supervisor_dies": 1,
    "supervisor_is_killed": 2,
    "pause": 1,
    "path_changes": 1,
    "stranger": 2,
    "person": 2,
    "rework_is_asked_for": 3,
    "operator_releases": 2,
    "operator_resolves": 2,
    "pull_request_moves": 2,
    "rule_is_asked_for": 1,
}
# What people do that can free a blocked issue, or block it again.
UPSETS = ("person", "rework_is_asked_for", "operator_releases", "pull_request_moves", "stranger")

CHOICES = {
    "cap": [Decimal("0.4"), Decimal("0.7"), Decimal(5)],
    "max_lanes": [1, 2, 3],
    "max_attempts": [1, 2, 3],
    "retry_after": [0, 600],
    "retry_dead_lanes": [False, True],
    "removes_ready": [False, True],
    "fallback": ["none", "codex"],
    "pool": [None, None, Pool(2), Pool(3, Decimal("0.7"))],
}
REPAIRS = [0, 1, 2]
settings = st.fixed_dictionaries(
    {name: st.sampled_from(each) for name, each in (CHOICES | {"max_repairs": REPAIRS}).items()}
)
# What GitHub may come to say of an open pull request. The first ones say only "not yet known".
UNDECIDED = [{"checks": "pending"}, {"conflicts": None}]
STANDINGS = [*UNDECIDED, *[{"checks": "failing"}] * 4, {"checks": "passing"}]
STANDINGS += [{"conflicts": True}, {"conflicts": False}, {"change_requests": ()}]
STANDINGS += [{"base_checks": each} for each in ("failing", "pending", "passing", "passing")]
# Each seed is one burst of events, so Hypothesis shrinks a failure by dropping bursts.
histories = st.lists(st.integers(0, 2**32), min_size=4, max_size=40)


def numbered(seed):
    """Settings and a history from a number alone. What Hypothesis draws changes with the source."""
    dice = random.Random(seed)
    chosen = {name: dice.choice(each) for name, each in CHOICES.items()}
    chosen["max_repairs"] = 0 if seed % 2 else REPAIRS[1 + seed // 2 % 2]
    return chosen, [dice.randrange(2**32) for _ in range(dice.randint(4, 14))]


def simulate(chosen, history):
    """Returns the number of wakes."""
    world = World(**chosen)
    for seed in history:
        dice = random.Random(seed)
        for event in dice.choices(list(EVENTS), list(EVENTS.values()), k=20):
            world.upsets += event in UPSETS
            getattr(world, event)(dice, dice.choice(world.machines))
            if world.max_repairs and dice.random() < 0.25:
                world.standing_changes(dice)
    world.settle()
    return sum(machine.wakes for machine in world.machines)


class World:
    viewer = VIEWER

    def __init__(
        self,
        cap,
        max_lanes,
        max_attempts,
        retry_after,
        retry_dead_lanes,
        fallback,
        removes_ready,
        pool,
        max_repairs,
    ):
        self.max_repairs, self._heads = max_repairs, {}
        self.pool, self.pool_holder = pool, None  # the managers then also stand for checkouts
        self.cap, self.max_lanes, self.max_attempts = cap, max_lanes, max_attempts
        self.time = datetime(2026, 3, 1, 22, tzinfo=UTC)
        self.board, self.referee = MemoryBoard(BOARD, self), Referee(self)
        rules = (
            f"## Operator rules\n- **R14**: {cap} USD a day\n"
            "- **R30**: `manager.machines = a, b, c` `manager.hold-assigned = true`"
            f" `manager.max-lanes = {max_lanes}` `manager.max-attempts = {max_attempts}`"
            f" `manager.max-repairs = {max_repairs}`"
            f" `manager.retry-after = {retry_after}`"
            f" `manager.retry-dead-lanes = {retry_dead_lanes}`"
            f" `manager.fallback-agents = {fallback}`"
            f" `manager.claim-removes-ready = {removes_ready}` `manager.lane-budget[P0] = 0.3`"
            "\n## Manager rules\n"
        )
        self.past_boards, self.upsets, self._pull_numbers = [], 0, set()
        self.machines = [Machine(name, self, rules) for name in NAMES]
        for number in (2, 3):
            self.board.add_ready(number, "Work")

    def now(self):
        return self.time

    def note_board(self):
        """Keep the board as it is now, for reads that lag. Returns its place in `past_boards`."""
        now = self.board.issues, self.board.pulls
        if not self.past_boards or (self.past_boards[-1].issues, self.past_boards[-1].pulls) != now:
            self.past_boards.append(past := copy.copy(self.board))
            past.issues, past.pulls = map(dict, now)
        return len(self.past_boards) - 1

    def pass_time(self, seconds):
        self.time += timedelta(seconds=seconds)

    def may_run_on(self, number, machine):
        issue = self.board.issues[number]
        if any(getattr(issue, name) for name in HELD):
            return False
        labels = issue.labels
        routes = [label for label in labels if label.startswith("lane:")]
        return "fleet:stale:old" not in labels and routes in ([], [f"lane:{machine.name}"])

    def workable_issues(self):
        delivered = {pull.closes[0] for pull in self.board.pulls.values()}
        found = (n for n, issue in self.board.issues.items() if issue.state == "open")
        return [number for number in found if number != BOARD and number not in delivered]

    def end_turn(self, machine, run, kind):
        code, cost, rest = TURNS[kind]
        if not run.supervised:  # nothing writes its result or its receipt
            run.alive = False
            return
        if (rest.get("pushed") or kind.startswith("opens")) and run.attempt.reworked_pull is None:
            run.pull = self._open_pull(run.attempt.issue, VIEWER, run.attempt.branch)
        if kind == "gives_up":
            self.board.post(run.attempt.issue, GIVING_UP)
        run.kind = kind
        run.waiting = ""
        seconds = int((self.time - run.started_at).total_seconds())
        resets_at = self.time + timedelta(hours=2) if kind == "limit" else None
        cost = cost and Decimal(cost)
        run.turn = Turn("done", code, self.time, cost, seconds, resets_at=resets_at, **rest)
        run.alive, run.receipt = False, True
        pull = self.board.pulls.get(run.pull or run.attempt.reworked_pull)
        if self.max_repairs and pull and rest.get("pushed"):
            self._push(pull, run)

    def _push(self, pull, run):
        """GitHub shows every other push only later. Every third fails the project's tests."""
        self._heads[pull.number] = head = run.attempt.token
        count = sum(len(machine.runs) for machine in self.machines)
        run.turn = replace(run.turn, tests=SuiteResult(count % 3 > 0, (head,)))
        if count % 2 or not pull.head:
            self._show_push(pull)

    def _show_push(self, pull):
        if (head := self._heads.get(pull.number, "")) != pull.head:
            self.board.pulls[pull.number] = replace(pull, head=head, base="main", checks="pending")

    def standing_changes(self, dice):
        if not (open_pulls := [pull for pull in self.board.pulls.values() if pull.state == "open"]):
            return
        self._show_push(dice.choice(open_pulls))
        pull = self.board.pulls[dice.choice(open_pulls).number]
        change = dice.choice(STANDINGS)
        if dice.random() < 0.1:
            change = {"change_requests": (Review(self.time, pull.head, "colleague", "MEMBER"),)}
            self.referee.asks[pull.closes[0]] += 1
        self.upsets += change not in UNDECIDED
        self.board.pulls[pull.number] = replace(pull, **change)

    def _stay_red(self):
        """From now on, no repair mends the checks of a pull request with an odd number."""
        for number in list(self.board.pulls) if self.max_repairs else ():
            self._show_push(self.board.pulls[number])
            before, checks = self.board.pulls[number], "failing" if number % 2 else "passing"
            self.board.pulls[number] = replace(before, checks=checks, base_checks="passing")
            self.upsets += before.base_checks != "passing"

    def _open_pull(self, issue, author, branch=""):
        number = 1000 + self.referee.comments * 10 + len(self.board.pulls)
        while number in self._pull_numbers:  # that of one which was closed
            number += 1
        self._pull_numbers.add(number)
        self.board.pulls[number] = PullRequest(
            number, branch, changed_files=number % 3, closes=(issue,), author=author
        )
        return number

    # Events

    def steps(self, dice, machine):
        """One machine alone, or all three in any order."""
        runners = self.machines if dice.random() < 0.6 else [machine]
        for _ in range(dice.randint(1, 18)):
            dice.choice(runners).step()

    def kill(self, dice, machine):
        machine.kill()

    def fault(self, dice, machine):
        machine.faults.append(dice.choice(FAULTS))

    def new_issue(self, dice, machine):
        number = max(self.board.issues) + 1
        if len(self.workable_issues()) < 6:
            self.board.add_ready(number, "Work")
            if label := dice.choice(
                [None, None, None, "P0", "fleet:stale:old", f"lane:{machine.name}"]
            ):
                self.board.label(number, label, present=True)
            elif dice.random() < 0.3:
                held = dice.choice(list(HELD))
                self.board.issues[number] = replace(self.board.issues[number], **{held: HELD[held]})

    def turn_ends(self, dice, machine):
        if live := [run for run in machine.runs.values() if run.alive]:
            self.end_turn(machine, dice.choice(live), dice.choice(list(TURNS)))

    def turn_spends(self, dice, machine):
        """It has found room if it was waiting, and its meter moves."""
        for run in [run for run in machine.runs.values() if run.alive and run.supervised][:1]:
            spent = (run.progress.cost if run.progress else 0) + Decimal("0.15")
            run.progress = Progress(spent, answered=True, changed=dice.random() < 0.5)
            run.waiting = ""

    def supervisor_dies(self, dice, machine):
        """Between writing the result and writing the receipt."""
        for run in [run for run in machine.runs.values() if run.alive][:1]:
            self.end_turn(machine, run, dice.choice(list(TURNS)))
            run.receipt = False

    def supervisor_is_killed(self, dice, machine):
        """In the middle of a turn, whose agent goes on."""
        for run in [run for run in machine.runs.values() if run.alive and not run.waiting][:1]:
            run.supervised = False

    def reboot(self, dice, machine):
        machine.kill()
        for run in machine.runs.values():
            run.alive, run.waiting = False, ""

    def time_passes(self, dice, machine):
        self.pass_time(dice.choice([1, 5, 300, 300, 700, 4000]))

    def midnight(self, dice, machine):
        self.time = max(
            self.time, self.time.replace(hour=23, minute=59, second=dice.randint(55, 59))
        )

    def pause(self, dice, machine):
        """Only for the rest of this wake: a paused machine starts no wake at all."""
        if machine.waking:
            machine.paused = True
            machine.finish_wake()
            machine.paused = False

    def path_changes(self, dice, machine):
        """The agent leaves the timer's PATH, or comes back. Settling does not mend it."""
        machine.lacks_agent = dice.random() < 0.3

    def stranger(self, dice, machine):
        issue = dice.choice([BOARD, *self.workable_issues()])
        lines = [
            f"taking: {machine.name}/manager at {self.time:%Y-%m-%dT%H:%M:%SZ}",
            "blocked: lane died at 0000000",
            "manager: no rule for `manager.max-lanes = 0`",
            f"needs-operator: relogin pi on {machine.name}",
            f"resolved: relogin pi on {machine.name}",
        ]
        if issue != BOARD and dice.random() < 0.2:
            self._open_pull(issue, "stranger")
        else:
            self.board.post(issue, dice.choice(lines), author="stranger")

    def person(self, dice, machine):
        """Closes or reopens an issue, or lifts what held it from the start."""
        issue = self.board.issues[dice.choice([n for n in self.board.issues if n != BOARD])]
        state = "open" if issue.state == "closed" else "closed"
        changes = dice.choice([{"state": state}, {"state": "open"}, FREE])
        self.board.issues[issue.number] = replace(issue, **changes)

    def rework_is_asked_for(self, dice, machine):
        if tried := sorted({run.attempt.issue for run in machine.runs.values()}):
            issue = self.board.issues[dice.choice(tried)]
            self.board.issues[issue.number] = replace(issue, state="open")
            self.referee.reworks_bought[issue.number] += 1
            self.referee.asks[issue.number] += 1
            ours = (n for n, pull in self.board.pulls.items() if issue.number in pull.closes)
            self.board.label(dice.choice([issue.number, *ours]), "fleet:rework", present=True)

    def pull_request_moves(self, dice, machine):
        if not (open_pulls := [pull for pull in self.board.pulls.values() if pull.state == "open"]):
            return
        pull, move = (
            dice.choice(open_pulls),
            dice.choice(["merged", "merged", "closed", "rivalled"]),
        )
        issue = pull.closes[0]
        if move == "closed":
            del self.board.pulls[pull.number]
        elif move == "rivalled":
            self._open_pull(issue, VIEWER)
        else:
            self.board.pulls[pull.number] = replace(pull, state="merged")
            self.board.issues[issue] = replace(self.board.issues[issue], state="closed")

    def rule_is_asked_for(self, dice, machine):
        self.board.post(BOARD, f"manager: no rule for case {dice.randint(1, 4)}")

    def operator_releases(self, dice, machine):
        if issues := sorted({attempt.issue for attempt in machine.attempts.values()}):
            issue = dice.choice(issues)
            self.referee.asks[issue] += 1
            self._command(
                machine,
                lambda s: commands.release_issues(s.rules, s.board, s.lanes, [issue])[issue],
                issue,
            )
            for run in machine.runs.values():
                run.forgiven |= run.attempt.issue == issue and not run.alive

    def operator_resolves(self, dice, machine):
        self._command(machine, lambda s: commands.resolve_alarms(s.rules, s.board, s.lanes, None))
        machine.resolved_at = self.time

    def _command(self, machine, decide, *issues):
        if machine.waking:  # a command waits for the wake's lock
            machine.finish_wake()
        machine.begin()
        seen = loop.run(wake.gather(issues), machine.ports)
        if seen.board.error is None and is_successful(actions := decide(seen)):
            loop.run(carry_out(seen, actions.unwrap()), machine.ports)

    # The end

    def settle(self):
        """Passing faults stop, and every lane delivers. Nobody releases anything."""
        for machine in self.machines:
            machine.faults.clear()
            machine.kill()
        quiet = 0
        while quiet < 2:
            before = self._starts_and_ends()
            self.time = (self.time + timedelta(days=1)).replace(hour=12)
            self._stay_red()
            self._round()
            self.operator_resolves(None, self.machines[0])
            for machine in self.machines:
                for run in [run for run in machine.runs.values() if run.alive]:
                    self.end_turn(machine, run, "delivers")
            quiet = quiet + 1 if before == self._starts_and_ends() else 0
        self._round()
        self.referee.check_settled()
        self.referee.writes.clear()
        self._round()
        assert self.referee.writes == ["status"] * 3, "a settled fleet wrote more than its status"

    def _starts_and_ends(self):
        """An attempt that ends may free its issue, so the fleet has not settled then either."""
        attempts = (a for m in self.machines for a in (*m.attempts.values(), *m.history))
        ended = {attempt.token for attempt in attempts if attempt.tried and attempt.ending}
        return sum(len(machine.runs) for machine in self.machines), ended

    def _round(self):
        for machine in self.machines:
            machine.finish_wake()
