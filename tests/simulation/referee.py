"""The invariants, checked against the simulation's own truth and not the planner's records."""

import re
from collections import Counter
from datetime import timedelta

from fleetrules import Cost
from fleetrules.model.attempt import Tokens

GIVING_UP = "blocked: which database?"
RELEASED = ("fails", "crash", "free", "login", "outage", "limit", "setup", "evicted")


class Referee:
    def __init__(self, world):
        self.world = world
        self.writes = []
        self._said, self._meddled_with = {}, set()
        self.reworks_bought, self.rung = Counter(), {}
        self.asks = Counter()  # for a turn: by the label, `release` or a review

    @property
    def comments(self):
        return sum(issue.comment_count for issue in self.world.board.issues.values())

    def on_launch(self, machine, attempt, now):
        world = self.world
        live = [
            (other, run) for other in world.machines for run in other.runs.values() if run.alive
        ]
        assert all(run.attempt.issue != attempt.issue for _, run in live), (
            "two live lanes for one issue"
        )
        assert sum(other is machine for other, _ in live) < world.max_lanes, "too many lanes"
        assert None not in machine.reads, "a failed read started a lane"
        assert world.may_run_on(attempt.issue, machine), "an issue ran on the wrong machine"
        assert not _is_halted(machine, attempt.agent, now), "a halted agent was started"
        if attempt.rework:
            assert self._reworks_used(attempt.issue) < self.reworks_bought[attempt.issue], (
                "one label bought two turns"
            )
        if attempt.repair:
            repairs = sum(
                bool(run.attempt.repair) and key not in machine.excused
                for key, run in machine.runs.items()
                if run.attempt.issue == attempt.issue
            )
            bound = world.max_repairs * (1 + self.asks[attempt.issue])
            assert repairs < bound, "the repairs passed their bound"
        assert _paid_turns(machine, attempt.issue, now) < 2 * world.max_attempts, (
            "an issue's spending grew, and nobody was told"
        )
        today = [run for run in machine.runs.values() if run.started_at.date() == now.date()]
        charged = sum(_charge(machine, run) for run in today)
        assert charged + attempt.budget <= world.cap, "a dispatch passed the cap"
        if pool := world.pool:
            assert len(live) < pool.max_lanes, "the pool was passed: its lanes"
            runs = (run for other in world.machines for run in other.runs.values())
            recent = (run for run in runs if now - run.started_at < timedelta(days=1))
            charged = sum(_charge(machine, run) for run in recent)
            fits = pool.daily_budget is None or charged + attempt.budget <= pool.daily_budget
            assert fits, "the pool was passed: its budget"

    def _reworks_used(self, issue):
        return sum(
            key not in machine.excused
            for machine in self.world.machines
            for key, run in machine.runs.items()
            if run.attempt.issue == issue and run.attempt.rework
        )

    def on_notice(self, machine, text, issue):
        """A need is told again only after something has happened to it."""

        def happened(board):
            comments = board.issues[issue].comments if issue in board.issues else ()
            # A rival's claim lifts the need while it stands, so its release counts too.
            return [c.body for c in comments if "taking:" in c.body], self.world.upsets

        if issue != 1:
            now, rung = happened(self.world.board), self.rung.get((machine, issue))
            assert rung != now, f"told twice: {text}"
            self.rung[machine, issue] = happened(machine.board_at_waking)  # a wake may sleep

    def on_save(self, machine, before, attempt):
        """A turn's fate does not depend on which wake sees it: the turn alone foretells it."""
        run = machine.runs.get(attempt.key)
        if not (run and run.kind and before and attempt.judged_at):
            return
        # A person closed the issue, and the turn ended by itself just as we were ending it.
        overtaken = before.ending == "closed" and before.judged_at is None
        if machine.lagged or attempt.cleared or overtaken or not self._only_its_lane_has_acted(run):
            self._meddled_with.add(attempt.token)
        if attempt.token in self._meddled_with:
            return
        turn, complaint = run.turn, f"a turn's fate depends on the wake: {run.kind}, {attempt}"
        released = run.kind in RELEASED or (run.kind.startswith("opens") and not run.pull)
        released &= run.kind != "opens_though_denied"
        if before.judged_at is None:
            succeeded = run.kind in ("delivers", "dies", "unmeasured")
            succeeded |= run.kind == "opens_though_denied" and bool(run.pull)
            assert (attempt.failed is None) == succeeded, complaint
            at_once = released and not turn.changed and turn.seconds <= 3
            assert attempt.failed_at_once == at_once, complaint
        if before.stage == "judged" and attempt.stage != "judged":
            assert (attempt.stage == "releasing") == released, complaint
        assert released or not attempt.halted, complaint

    def _only_its_lane_has_acted(self, run):
        """Whether the issue's pull requests and `blocked:` lines are as the turn left them."""
        board, attempt = self.world.board, run.attempt
        pulls = {
            number
            for number, pull in board.pulls.items()
            if attempt.issue in pull.closes and pull.name not in attempt.earlier_pulls
            if number != attempt.reworked_pull or pull.state == "merged"
        }
        said = [
            comment
            for comment in board.issues[attempt.issue].comments
            if comment.body == GIVING_UP and comment.created_at >= attempt.claimed_at
        ]
        return pulls == {run.pull} - {None} and len(said) == (run.kind == "gives_up")

    def on_wake_ending(self, machine):
        assert not any(run.alive for run in machine.orphans), "an agent outlived its supervisor"

    def on_booking(self, machine):
        assert not Counter(machine.costs) - _measured(machine), "a turn was charged twice"

    def on_write(self, machine, what):
        assert not machine.reads or machine.reads[0] is not None, "a failed read caused a write"
        self.writes.append(what)

    def on_post(self, machine, issue, body):
        """GitHub has no lock, so two machines may both say a thing that neither had yet seen."""
        key = (issue, *self._meaning(machine, issue, body))
        for speaker, comments_before in self._said.get(key, ()):
            unseen = speaker is not machine and comments_before >= machine.reads[0]
            assert unseen, f"said twice: {body}"
        self._said.setdefault(key, []).append((machine, self.comments))
        # An alarm may be raised again once resolved, and the other way round.
        for said, undone in (
            ("resolved: ", "needs-operator: "),
            ("needs-operator: ", "resolved: "),
        ):
            if body.startswith(said):
                self._said.pop((issue, undone + body.partition("\n")[0].removeprefix(said)), None)

    def _meaning(self, machine, issue, body):
        first = body.partition("\n")[0]
        if first.startswith("in-progress"):
            return "status", machine.name, re.search(r"wake (.{10})", first)[1]
        if first.startswith("manager-tick: FAILED"):
            return first.partition(" — ")[0], self.world.time.date()
        if first.startswith("manager: R8"):
            return ("patch", re.search(r"^\+- \S+ (.*?) —", body, re.MULTILINE)[1])
        if first.startswith("blocked:"):
            return first, machine.name, _starts(machine, issue)
        return (first,)

    def check_settled(self):
        """Once faults have stopped and the fleet has had its time."""
        world = self.world
        for machine in world.machines:
            assert Counter(machine.costs) == _measured(machine), "a cost was never booked"
        tokens = [run.attempt.token for machine in world.machines for run in machine.runs.values()]
        for number in world.workable_issues():
            claims = [
                c for c in world.board.issues[number].comments if c.body.startswith("taking:")
            ]
            for claim in claims:
                ours = claim.author == world.viewer
                assert not ours or any(token in claim.body for token in tokens), "an orphaned claim"
            for machine in [] if claims or self._awaits_a_rework(number) else world.machines:
                gave_up = (
                    machine.lacks_agent or _attempts_used(machine, number) >= world.max_attempts
                )
                gave_up |= any(need.issue == number for need in machine.needs)
                assert gave_up or not world.may_run_on(number, machine), f"#{number} never started"

            if world.board.issues[number].has_label("fleet:ready"):
                assert self._was_shown_why(number, claims), f"#{number} stalls in silence"
        for pull in world.board.pulls.values():
            if pull.state == "open" and pull.checks == "failing":
                self._check_red(pull)

    def _check_red(self, pull):
        """A lane's pull request that stays red ends with one need, unless people have held it."""
        world, [number] = self.world, pull.closes
        issue, makers = world.board.issues[number], []
        for machine in world.machines:
            if any(run.pull == pull.number for run in machine.runs.values()):
                makers.append(machine)
        others = [p for p in world.board.pulls.values() if number in p.closes and p != pull]
        claims = (c for c in issue.comments if c.body.startswith("taking:"))
        for machine in makers if issue.state == "open" and not others else ():
            is_anothers = any(
                c.author != world.viewer or f" {machine.name}/" not in c.body for c in claims
            )
            is_archived = any(a.issue == number for a in machine.history)
            if world.may_run_on(number, machine) and not (is_anothers or is_archived):
                told = sum(need.issue == number for need in machine.needs)
                assert told == 1 or machine.is_failing, (
                    f"#{pull.number} stays red with {told} needs"
                )

    def _was_shown_why(self, number, claims):
        """It is a need, or the status lists it as held by what people themselves put on it."""
        world, issue = self.world, self.world.board.issues[number]
        if any(need.issue == number for machine in world.machines for need in machine.needs):
            return True
        able = [machine for machine in world.machines if world.may_run_on(number, machine)]
        if able and not claims:
            return any(machine.is_failing for machine in able)
        claimants = [m for m in able if any(f"taking: {m.name}/" in c.body for c in claims)]
        if issue.has_label("fleet:rework") and any(m.is_failing for m in claimants):
            return True  # only that machine can take the rework, and it has said what it lacks
        theirs = [claim for claim in claims if claim.author != world.viewer]
        is_held_by_people = theirs or not (claims or issue.author_edited_at)
        statuses = (c.body for c in world.board.issues[1].comments if c.body[:3] == "in-")
        return is_held_by_people and any(
            re.search(rf"#{number}\b| and \d+ more", s) for s in statuses
        )

    def _awaits_a_rework(self, number):
        """A rework that fails leaves an issue without `fleet:ready` to a person, who is told."""
        needs = (need for machine in self.world.machines for need in machine.needs)
        told = any(need.issue == number and "fleet:rework" in need.remedy for need in needs)
        # A limit in guarantees.md: nothing says that an archived rework took the label.
        archived = (a for machine in self.world.machines for a in machine.history)
        told |= any(
            a.issue == number and a.rework and "fleet:ready" in a.taken_labels for a in archived
        )
        return told and not self.world.board.issues[number].has_label("fleet:ready")


def _is_halted(machine, agent, now):
    """By a limit that was judged before this wake, and that no later lane or person has ended."""
    peers = machine.world.machines if machine.world.pool else [machine]
    runs = [run for peer in peers for run in peer.runs.values() if run.attempt.agent == agent]
    resolved = [peer.resolved_at for peer in peers if peer.resolved_at]
    return any(
        run.turn.resets_at > now and all(other.started_at < run.turn.ended_at for other in runs)
        for run in machine.runs.values()
        if run.attempt.agent == agent and run.attempt.key in machine.judged
        if run.turn and run.turn.resets_at and all(at < run.turn.ended_at for at in resolved)
    )


def _paid_turns(machine, issue, now):
    """Within a day, and since the operator last released the issue."""
    runs = (run for run in machine.runs.values() if run.attempt.issue == issue and not run.forgiven)
    recent = (run for run in runs if now - run.started_at < timedelta(days=1))
    return sum(_charge(machine, run) > 0 for run in recent)


def _starts(machine, issue):
    runs = sum(run.attempt.issue == issue for run in machine.runs.values())
    return runs + machine.failed_starts.count(issue)


def _attempts_used(machine, issue):
    """At most: the provider's and the site's faults use none."""
    turns = [run.turn for run in machine.runs.values() if run.attempt.issue == issue]
    free = ("login", "limit", "outage", "evicted", "unplaced")
    return _starts(machine, issue) - sum(bool(turn and turn.cause in free) for turn in turns)


def _charge(machine, run):
    """An overrun that came after the wake's last look is the agent's doing, not the dispatch's."""
    budget, turn, seen = run.attempt.budget, run.turn, run.seen_by.get(machine.name)
    if turn is None:
        return max(budget, seen.progress.cost) if seen and seen.progress else budget
    if not turn.ran or turn.tokens == Tokens():
        return 0
    cost = budget if turn.cost is None else max(turn.cost, budget * turn.cut_short)
    return cost if seen and seen.turn else min(cost, budget)


def _measured(machine):
    spenders = (
        (run, run.turn or (not run.alive and run.progress)) for run in machine.runs.values()
    )
    return Counter(
        Cost(run.started_at.date(), spender.cost)
        for run, spender in spenders
        if spender and spender.cost is not None
    )
