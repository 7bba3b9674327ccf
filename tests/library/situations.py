"""Named situations. Each has its plan in `snapshots/<name>.txt`."""

from dataclasses import replace
from decimal import Decimal

from fleetrules import (
    Budget,
    Charge,
    GhRefusal,
    Lane,
    NewRule,
    Pool,
    Repair,
    Rules,
    Stop,
    SuiteResult,
    Unknown,
    Worktree,
)
from fleetrules.board import github_json
from fleetrules.formats import protocol
from fleetrules.formats.text import format_time
from fleetrules.model.attempt import Progress, Quota, Tokens
from fleetrules.model.board import GitHubError
from fleetrules.model.rules import Assignment
from fleetrules.model.trouble import Failed
from fleetrules.rules import rule_lines
from tests.support.build import (
    HEAD,
    ME,
    NOW,
    STRANGER,
    ago,
    alive,
    attempt,
    board_issue,
    claim,
    claimed,
    ended,
    failed_at_once,
    issue,
    past_failure,
    pull,
    ready,
    rules,
    said,
    scene,
    script_row,
    turn,
)

SITUATIONS = {}
RUNNING, OTHER = attempt(7), attempt(8, minutes_ago=19)
INTENDED = attempt(7, "intended", 5)
DEAD = replace(past_failure(7, 60), ending="died", head=HEAD)
RELOGIN, BREAKER = "relogin pi on 4090", "dispatch failing on 4090"


def situation(function):
    SITUATIONS[function.__name__] = function
    return function


def status_of(machine, minutes_ago):
    line = f"in-progress 0 · blocked 0 · needs-operator 0 · cost today $0.00 · wake {format_time(ago(minutes_ago))}"  # noqa: E501
    return said(f"{line} · by {machine}/manager", minutes_ago)


def struck(of):
    return said(next(protocol.struck_comments(protocol.read_comment(claim(of)), "by hand"))[1])


def at_once(number, minutes_ago):
    failure = failed_at_once(minutes_ago=minutes_ago - 1)
    return past_failure(number, minutes_ago, turn=failure, failed_at_once=True, excused=True)


# Assign: R1, R13, R21


@situation
def idle():
    return scene(board_issue())


@situation
def one_ready_issue():
    return scene(ready(7))


@situation
def three_lanes_start_together():
    return scene(ready(7), ready(8), ready(9))


@situation
def claims_live_and_released():
    return scene(
        ready(1, "taking: docs/worker-1 at 2026-09-05T00:00:00Z"),
        ready(2, said("On it.\r\n  taking: somebody", **STRANGER)),
        ready(3, "taking: docs/worker-1\n\nRELEASED — this claim is withdrawn"),
        ready(4, f"taking: {ME} at 2026-09-01T00:00:00Z"),
        ready(5, "~~taking: docs/worker-1~~", labels=["fleet:claimed"]),
        ready(6, "> taking: docs/worker-1\nIs this stale?"),
        rules=rules("max-lanes = 0"),
    )


@situation
def deliveries_hold():
    return scene(
        *(ready(number) for number in (1, 2, 3, 4)),
        pull(91, "feat/gh1-x"),
        pull(92, "x", state="merged", closes=(2,)),
        pull(93, "y", title="Fix (GH-3)", **STRANGER),
        pull(5, "", closes=(4,), repository="acme/other"),
    )


@situation
def priority_then_age():
    labels = {5: ["P0"], 4: ["p1"], 6: ["P2", "P0"]}
    return scene(
        *(ready(n, labels=labels.get(n, [])) for n in range(1, 8)), rules=rules("max-lanes = 1")
    )


@situation
def holds_canary_and_routing():
    return scene(
        ready(1, blocked_by=("#9", "acme/other#2")),
        ready(2, labels=["fleet:stale"]),
        ready(3, labels=["lane:docs", "canary"]),
        ready(4),
        ready(5, labels=["lane:4090", "lane:docs", "canary"]),
        ready(6, labels=["lane:feature", "canary"]),
        issue(7),
        ready(8, state="closed"),
        board_issue(labels=["fleet:ready"]),
        rules=rules("machines = 4090, docs", "only-labels = canary", "max-lanes = 0"),
    )


@situation
def drain_keeps_reaping():
    row = script_row(7)
    return scene(claimed(row), row, ended(row), ready(8), rules=rules("max-lanes = 0"))


@situation
def lanes_are_full():
    return scene(claimed(RUNNING), RUNNING, alive(RUNNING), ready(8), rules=rules("max-lanes = 1"))


@situation
def lane_folder_is_not_ours():
    return scene(ready(7), foreign_folders=(7,))


@situation
def agent_program_is_missing():
    return scene(ready(7), missing_program="edda")


@situation
def another_agent_program():
    command = (
        '["codex", "exec", "--cd", "{cwd}", "issue {issue} in {lane}: {brief} {budget} {timeout}"]'
    )
    return scene(ready(7), rules=rules().with_setting("dispatch-command", command))


@situation
def claude_gets_a_uuid():
    return scene(ready(7), rules=rules("agent = claude"))


# People


@situation
def parent_waits_for_its_sub_issues():
    return scene(ready(7, open_children=("#8", "acme/other#2")), rules=rules("max-lanes = 0"))


@situation
def assigned_issue_is_left_to_its_assignee():
    issues = (ready(7, assignees=("operator", "colleague")), ready(8, assignees=("Operator",)))
    return scene(*issues, rules=rules("hold-assigned = true", "max-lanes = 0"))


@situation
def hold_label_covers_its_family():
    issues = (ready(7, labels=["needs-operator:auth"]), ready(8, labels=["needs-operators"]))
    return scene(*issues, rules=rules("max-lanes = 0"))


@situation
def stranger_edited_the_body_after_its_approval():
    return scene(
        ready(7, author_edited_at=ago(5), approved_at=ago(60), **STRANGER),
        ready(8, author_edited_at=ago(90), approved_at=ago(60), **STRANGER),
        ready(9, author_edited_at=ago(5), approved_at=ago(60), author="operator"),
        ready(10, author_edited_at=ago(5), **STRANGER),
        rules=rules("max-lanes = 0"),
    )


@situation
def strangers_issue_is_given_as_approved():
    return scene(ready(7, body="<!-- Describe it -->\nThe date is wrong.", **STRANGER))


@situation
def new_rule_waits_while_another_branch_is_checked_out():
    request = board_issue("manager: no rule for nightly warm-up")
    return scene(request, rules=replace(rules(), read_from="main"))


@situation
def strangers_flooded_two_issues():
    return scene(ready(7, blocked_by=(github_json.UNREAD,)), ready(8, comment_count=2500))


@situation
def closing_an_issue_ends_its_lane():
    lanes = (RUNNING, alive(RUNNING), OTHER, alive(OTHER), pull(90, "fleet/gh8"))
    return scene(claimed(RUNNING, state="closed"), claimed(OTHER, state="closed"), *lanes)


@situation
def pull_request_shows_up_after_the_reap():
    return scene(claimed(DEAD, f"blocked: lane died at {HEAD}"), DEAD, pull(90, "fleet/gh7"))


@situation
def issues_are_reopened():
    reaped, archived = replace(DEAD, settled=True), attempt(9, minutes_ago=9000)
    stopped = replace(past_failure(8, 60), ending="closed", head=HEAD, settled=True)
    died = f"blocked: lane died at {HEAD}"
    return scene(claimed(reaped, died), reaped, claimed(stopped), stopped, claimed(archived, died))


@situation
def state_from_a_backup_leaves_the_later_lane_alone():
    later = claim(attempt(7, minutes_ago=3))
    return scene(ready(7, struck(RUNNING), later), RUNNING, ended(RUNNING, receipt=False))


# After a kill


@situation
def killed_after_claiming():
    return scene(
        ready(6, labels=["P0"]), ready(7, claim(INTENDED)), INTENDED, rules=rules("max-lanes = 1")
    )


@situation
def killed_before_the_claim_landed():
    return scene(ready(7), INTENDED)


@situation
def killed_after_losing_the_race():
    return scene(
        ready(7, "taking: docs/manager", claim(INTENDED), labels=["fleet:claimed"]), INTENDED
    )


@situation
def killed_after_starting_the_lane():
    won = attempt(7, "claimed", 5)
    return scene(ready(7, claim(won)), won, alive(won))


@situation
def killed_while_booking():
    booking = replace(DEAD, turn=turn(), booking=2)
    return scene(claimed(booking), booking, spent=["0.05", "0.05"])


@situation
def killed_while_releasing():
    releasing = attempt(7, "releasing", turn=turn(None, 1), judged_at=ago(1), ended_at=ago(2))
    return scene(ready(7, struck(releasing), labels=["fleet:claimed"]), releasing)


@situation
def claim_not_seen_yet():
    return scene(
        ready(7), ready(8), replace(INTENDED, claim_id=1), attempt(8, "claimed", 11, claim_id=2)
    )


@situation
def claim_landed_late():
    given_up = attempt(7, "ended", 5, started_at=None, ending="unposted")
    return scene(ready(7, claim(given_up)), given_up)


@situation
def leftover_claim_without_money():
    return scene(ready(7, claim(INTENDED)), INTENDED, spent=["5"])


# Reap: R3, R17


@situation
def lane_died():
    left = Worktree(HEAD, ("c0ffee0 Half of it, @all",), ("src/a.py", "`x`\ntaking: me"))
    return scene(claimed(RUNNING), RUNNING, ended(RUNNING, turn(), worktree=left))


@situation
def lane_died_and_was_reaped():
    return scene(claimed(DEAD, f"blocked: lane died at {HEAD}"), DEAD)


@situation
def lanes_end_quietly():
    rows = [script_row(number) for number in (1, 2, 3, 4)]
    return scene(
        *rows,
        *map(ended, rows),
        claimed(rows[0]),
        claimed(rows[1]),
        claimed(rows[2], state="closed"),
        issue(4, state="gone"),
        pull(91, "fleet/gh1"),
        pull(92, "fleet/gh2", state="merged"),
    )


@situation
def delivery_closed_unmerged():
    delivered = replace(DEAD, ending="delivered", pull_request=90)
    return scene(claimed(delivered), delivered, ended(delivered))


@situation
def strangers_neither_end_a_lane_nor_silence_its_reap():
    forged = said("blocked: lane died at 0000000", **STRANGER)
    return scene(claimed(RUNNING, forged), RUNNING, ended(RUNNING), pull(90, "gh7", **STRANGER))


@situation
def lane_lost_in_a_reboot():
    return scene(claimed(RUNNING), RUNNING, ended(RUNNING, receipt=False))


@situation
def lane_outlived_its_supervisor():
    old = attempt(7, minutes_ago=33)
    return scene(claimed(old), old, replace(alive(old), supervised=False))


@situation
def lane_says_it_is_blocked():
    return scene(claimed(RUNNING, "blocked: needs a key"), RUNNING, alive(RUNNING))


@situation
def script_lanes_without_receipts():
    young, overdue, closed, delivered = (
        script_row(1, 60),
        script_row(2, 61),
        script_row(3),
        script_row(4),
    )
    return scene(
        *(young, overdue, closed, delivered),
        *(claimed(young), claimed(overdue), claimed(closed, state="closed"), claimed(delivered)),
        pull(90, "gh4"),
    )


@situation
def torn_receipt_holds_only_its_lane():
    row, torn = script_row(7), Unknown("/receipts/lane-gh7.done:1", "holds no exit code", 7)
    return scene(claimed(row), row, ready(8), unknowns=(torn,))


@situation
def finished_attempts_are_archived():
    recent, old = (replace(past_failure(n, age), settled=True) for n, age in ((1, 2880), (2, 2882)))
    void = attempt(3, "ended", 61, started_at=None, ending="withdrawn")
    return scene(recent, old, void, issue(3))


@situation
def another_machines_reap_is_not_ours():
    theirs = protocol.died(replace(DEAD, identity="docs/manager"), None, "docs/manager", False, "")
    return scene(claimed(RUNNING, theirs), RUNNING, ended(RUNNING))


@situation
def no_reap_while_trust_is_unknown():
    lane = (
        claimed(RUNNING),
        RUNNING,
        ended(RUNNING),
        pull(90, "gh7", author="ci[bot]", association="NONE"),
    )
    return scene(*lane, rules=Rules(""))


@situation
def a_delivery_that_the_script_noted_stands():
    row = replace(script_row(7), stage="ended", ending="delivered", reaped_at=ago(9))
    return scene(claimed(row), row, ended(row))


@situation
def a_strangers_merge_elsewhere_ends_no_lane():
    theirs = pull(5, "", closes=(7,), state="merged", repository="some/fork", **STRANGER)
    return scene(claimed(RUNNING), RUNNING, ended(RUNNING), theirs)


# Results and other attempts: R15


@situation
def turn_failed_and_changed_nothing():
    return scene(
        claimed(RUNNING), RUNNING, ended(RUNNING, turn(None, 1, changed=False, error="boom"))
    )


@situation
def turn_failed_after_working():
    return scene(claimed(RUNNING), RUNNING, ended(RUNNING, turn("0.21", 3)))


@situation
def turn_printed_nothing():
    return scene(
        claimed(RUNNING), RUNNING, ended(RUNNING, turn(None, printed=False, changed=False))
    )


@situation
def turn_cost_nothing():
    return scene(claimed(RUNNING), RUNNING, ended(RUNNING, turn("0", changed=False)), ready(8))


@situation
def free_turns_are_allowed():
    delivered = (claimed(RUNNING), RUNNING, ended(RUNNING, turn("0")), pull(90, "fleet/gh7"))
    return scene(*delivered, rules=rules("zero-cost-fails = false"))


@situation
def backoff_queue():
    once, twice = past_failure(1, 10), (past_failure(2, 90), past_failure(2, 20))
    return scene(
        ready(1),
        ready(2),
        ready(3),
        once,
        *twice,
        past_failure(3, 11),
        rules=rules("max-lanes = 0"),
    )


@situation
def released_lane_resumes_from_its_commit():
    return scene(ready(7, struck(DEAD), f"blocked: lane died at {HEAD}"), DEAD)


@situation
def dead_lane_is_retried():
    return scene(claimed(RUNNING), RUNNING, ended(RUNNING), rules=rules("retry-dead-lanes = true"))


@situation
def dead_lane_without_its_label_is_retried():
    lane = (ready(7, claim(RUNNING)), RUNNING, ended(RUNNING))
    return scene(*lane, rules=rules("retry-dead-lanes = true"))


@situation
def attempts_run_out():
    return scene(ready(7), *(past_failure(7, age) for age in (300, 200, 100)))


# Real agents: causes, pauses and the meter


def direct(*settings):
    return rules("agent = claude", *settings).with_setting("runner", "direct")


def refused(number, minutes_ago, cause="outage", agent="claude", **fields):
    """An attempt that the agent's provider turned away, and that is over."""
    result = turn(None, 1, minutes_ago - 1, cause=cause, tokens=Tokens(), changed=False, **fields)
    return past_failure(number, minutes_ago, turn=result, agent=agent, excused=True, reason="Busy")


BY_CLAUDE = replace(RUNNING, agent="claude")


def claude_ends(result, *things, settings=()):
    lane = (claimed(BY_CLAUDE), BY_CLAUDE, ended(BY_CLAUDE, result))
    return scene(*lane, *things, rules=direct(*settings))


@situation
def preset_runs_directly():
    return scene(ready(7), rules=direct("model = claude-sonnet-4-5"))


@situation
def agent_has_no_preset():
    return scene(ready(7), rules=rules("agent = aider").with_setting("runner", "direct"))


@situation
def dead_login_halts_its_agent_and_no_fallback_stands_in():
    result = turn("0", 1, cause="login", tokens=Tokens(), error="Invalid API key", changed=False)
    return claude_ends(result, ready(8), settings=["fallback-agents = codex"])


@situation
def usage_limit_pauses_until_its_reset():
    result = turn("0.07", 1, cause="limit", error="You've hit your limit", resets_at=ago(-118))
    return claude_ends(result, ready(8))


@situation
def fallback_stands_in_for_a_paused_agent():
    settings = direct("fallback-agents = gemini, codex:gpt-5.1-codex")
    return scene(ready(8), refused(7, 3), rules=settings, missing_agents=("gemini",))


@situation
def subscription_is_down_to_its_reserve():
    windows = Quota("five-hour", 85, ago(-118), ago(2)), Quota("weekly", 10, ago(-5000), ago(2))
    result = turn(quota=windows)
    return claude_ends(result, pull(90, "fleet/gh7"), ready(8), settings=["quota-reserve = 20"])


@situation
def one_lane_tries_after_a_pause():
    return scene(ready(8), ready(9), refused(7, 7), rules=direct())


@situation
def pause_has_lasted_six_hours():
    return scene(ready(8), refused(7, 400), refused(7, 200), refused(7, 5), rules=direct())


def paid_refusal(number, minutes_ago, **fields):
    """An attempt that worked for a while and was then refused, so it cost money and no attempt."""
    result = turn("0.15", 1, minutes_ago - 1, cause="limit", tokens=Tokens(900))
    done = {"turn": result, "excused": True, "booked": True, "reason": "Request too large"}
    return past_failure(number, minutes_ago, **done | fields)


@situation
def issue_was_paid_for_too_often():
    history = (paid_refusal(7, 200), paid_refusal(7, 100))
    return scene(ready(7), *history, rules=rules("max-attempts = 1"))


@situation
def permission_was_denied():
    return claude_ends(turn(cause="denied", denied=("Bash(npm test)",), changed=False))


@situation
def set_up_failed():
    unstarted = turn(None, 1, ran=False, changed=False, cause="setup", error="no lockfile")
    return claude_ends(replace(unstarted, outcome="not_started"))


@situation
def lost_lane_is_charged_what_it_was_seen_to_spend():
    lost = ended(RUNNING, receipt=False, progress=Progress(Decimal("0.31")))
    return scene(claimed(RUNNING), RUNNING, lost)


@situation
def lane_that_says_it_is_blocked_is_not_retried():
    lane = (claimed(RUNNING, "blocked: choose a design"), RUNNING, ended(RUNNING, turn()))
    return scene(*lane, rules=rules("retry-dead-lanes = true"))


@situation
def turn_failed_behind_a_draft():
    return claude_ends(turn(exit_code=1, error="bad request"), pull(90, "fleet/gh7", draft=True))


@situation
def lane_slept_with_its_laptop():
    old = attempt(7, minutes_ago=480)
    return scene(claimed(old), old, alive(old))


@situation
def site_has_no_room():
    young, old = attempt(7, minutes_ago=9), attempt(8, minutes_ago=11)
    waiting = (replace(alive(a), waiting="exceeded quota: pods") for a in (young, old))
    return scene(claimed(young), claimed(old), young, old, *waiting)


@situation
def site_changed_after_the_claim():
    return scene(ready(7, claim(INTENDED)), INTENDED, site="kubernetes")


@situation
def lane_was_evicted():
    return claude_ends(turn(None, 143, cause="evicted", cut_short=True))


@situation
def site_does_not_answer():
    unseen, silent = Lane(RUNNING.key, unknown=True), Unknown("the cluster", "no answer")
    return scene(claimed(RUNNING, state="closed"), RUNNING, unseen, ready(8), unknowns=(silent,))


# Fitting a project, and the operator's day

DELIVERED = replace(DEAD, ending="delivered", pull_request=90, turn=turn(), booked=True)
REWORKING = attempt(7, rework=True, reworked_pull=90, taken_labels=("fleet:rework",))
OURS = pull(90, "fleet/gh7")


def asks_for_rework(of, *comments, **fields):
    return issue(7, claim(of), *comments, labels=["fleet:claimed", "fleet:rework"], **fields)


def rework_ends(result, *things, **fields):
    thread = issue(7, struck(DELIVERED), claim(REWORKING), labels=["fleet:claimed"], **fields)
    return scene(thread, DELIVERED, REWORKING, ended(REWORKING, result), OURS, *things)


@situation
def pool_is_full():
    return scene(ready(7), ready(8), pool=Pool(max_lanes=3, lanes=2))


@situation
def pool_has_spent_its_day():
    charges = (Charge(ago(23 * 60), Decimal("4.70")),)
    return scene(ready(7), ready(8), pool=Pool(daily_budget=Decimal(5), charges=charges))


@situation
def fleet_waits_for_its_reviewers():
    red = replace(OURS, checks="failing", conflicts=True, review="changes_requested")
    refused = replace(DELIVERED, turn=turn(denied=("Bash(npm test)",)))
    two = rules("max-open-pulls = 2")
    return scene(claimed(refused), refused, red, ready(8), ready(9), rules=two)


@situation
def rework_is_asked_for_on_the_pull_request_with_an_answer():
    thread = claimed(DELIVERED, said("Use local time.", author="colleague", association="MEMBER"))
    return scene(thread, DELIVERED, replace(OURS, labels=("fleet:rework",)))


@situation
def labels_pick_agent_and_budget_and_the_queue_keeps_its_order():
    by_label = ("lane-budget[size:L] = 3", "agent[size:L] = claude", "lane-budget[size:XL] = 6")
    issues = (ready(7, labels=["size:L"]), ready(8, labels=["size:L"]), ready(9))
    return scene(*issues, ready(6, labels=["size:XL"]), rules=rules(*by_label))


@situation
def project_has_its_own_brief_and_set_up():
    own = replace(rules(), brief='Fix #{issue} on {branch}. Answer {"ok": true}.\n')
    return scene(ready(7), rules=own.with_setting("setup-command", ["cp", "{checkout}/.env", "."]))


@situation
def rework_of_our_open_pull_request():
    return scene(asks_for_rework(DELIVERED), DELIVERED, OURS)


@situation
def rework_after_a_merge_starts_afresh():
    archived = attempt(7, minutes_ago=9000)
    return scene(asks_for_rework(archived), replace(OURS, state="merged"))


@situation
def rework_never_takes_over_anothers_work():
    theirs = issue(8, "taking: docs/manager", labels=["fleet:rework"])
    colleagues = pull(91, "feat/gh7-mine", author="colleague", association="MEMBER")
    return scene(asks_for_rework(DELIVERED), DELIVERED, OURS, colleagues, theirs)


@situation
def rework_pushed_nothing():
    return rework_ends(turn())


@situation
def rework_that_uses_no_attempt_gets_its_label_back():
    return rework_ends(turn(None, 1, cause="outage", tokens=Tokens(), changed=False))


@situation
def ready_label_follows_the_claim():
    lane = replace(RUNNING, taken_labels=("fleet:ready",))
    failing = (issue(7, claim(lane)), lane, ended(lane, turn(None, 1, changed=False)))
    return scene(*failing, ready(8), rules=rules("claim-removes-ready = true"))


@situation
def operator_is_told_what_needs_a_person():
    lanes = (claimed(RUNNING), RUNNING, ended(RUNNING), claimed(OTHER), OTHER)
    ringing = rules().with_setting("notify-command", ["ring"])
    return scene(*lanes, ended(OTHER, turn("0")), rules=ringing)


# Budget: R7, R14


@situation
def budget_spent():
    return scene(ready(7), spent=["2.50", "2.50"])


@situation
def budget_counts_running_and_unmeasured_lanes():
    return scene(
        claimed(OTHER),
        OTHER,
        alive(OTHER),
        past_failure(6, 30),
        ready(9),
        ready(10),
        spent=["4.40"],
    )


@situation
def budget_after_midnight():
    late = attempt(7, minutes_ago=12 * 60 + 1)
    return scene(claimed(late), late, ended(late, turn("4.90")), pull(90, "gh7"), ready(8))


@situation
def cost_file_is_torn():
    torn = Unknown("/state/cost-2026-09-05.txt:2", "cannot read the row")
    delivered = (claimed(RUNNING), RUNNING, ended(RUNNING, turn()), pull(90, "gh7"))
    return replace(scene(*delivered, ready(8)), budget=Budget(unknowns=(torn,)))


# Collisions: R2


@situation
def collision():
    pulls = (pull(90, "gh7-a", 3), pull(91, "gh7-b", 7), pull(92, "x", 7, closes=(7,)))
    return scene(issue(7), *pulls, pull(93, "gh7-c", 200, **STRANGER))


@situation
def collision_is_ruled_again_only_when_one_joins():
    ruling = "R2 collision: keep #90 (3 files) over: #91 (1 files) #92 (1 files)"
    return scene(
        issue(7, ruling),
        issue(8, ruling.replace("#9", "#8")),
        *(pull(90, "gh7-a", 3), pull(91, "gh7-b", 50)),
        *(pull(80, "gh8-a", 3), pull(83, "gh8-b", 3)),
    )


# Missing rules: R8


@situation
def missing_rules_are_added_and_followed():
    asked = (
        "manager: no rule for flaky work, `manager.hold-labels = flaky`",
        "manager: no rule for lane",
    )
    ignored = ("```\nmanager: no rule for fenced\n```", said("manager: no rule for x", **STRANGER))
    return scene(board_issue(*asked, asked[0], *ignored), ready(7, labels=["flaky"]))


def _patched(case):
    line = rule_lines.rule_line(NOW.date(), case, ME)
    diff = rule_lines.append_rule(rules().text, line, "rules.md").unwrap().diff
    return line, board_issue(f"manager: no rule for {case}", protocol.patch(ME, diff))


@situation
def removed_rule_stays_removed():
    return scene(_patched("warm-up")[1])


@situation
def killed_between_patch_and_append():
    line, board = _patched("warm-up")
    return scene(board, markers=(NewRule(line),))


@situation
def rules_from_origin_get_only_the_patch():
    asked = board_issue("manager: no rule for warm-up")
    return scene(asked, rules=rules().with_setting("rules-ref", "origin/main"))


# Settings


@situation
def precedence_is_cited():
    given = (
        Assignment("max-lanes", "0", "ledger", "ledger fleet.manager.max-lanes"),
        Assignment("max-lanes", "3", "variable", "EDDA_MANAGER_MAX_LANES"),
    )
    own = ("hold-labels = flaky", "lane-timeout = 9000")
    return scene(
        ready(7),
        ready(8, labels=["flaky"]),
        rules=replace(rules("max-lanes = 2", manager=own), assignments=given),
    )


@situation
def mistyped_setting():
    return scene(ready(7), rules=rules("max-lane = 1"))


@situation
def rules_are_missing():
    return scene(ready(7), rules=Rules(None, unknowns=(Unknown("rules.md", "No such file"),)))


@situation
def clock_is_wrong():
    old, row = attempt(8, minutes_ago=480), script_row(9, 480)
    lanes = (claimed(old), old, alive(old), claimed(row), row)
    return scene(ready(7), *lanes, board={"github_time": ago(475)})


# Alarms: R11


@situation
def login_refused():
    last = status_of("4090", 5).body.replace("progress 0", "progress 2")
    return scene(
        RUNNING, alive(RUNNING), board={"error": GitHubError("login", "HTTP 401")}, last_status=last
    )


@situation
def outage():
    return scene(board={"error": GitHubError("outage", "HTTP 502")})


@situation
def login_recovered():
    return scene(board_issue(), markers=(GhRefusal("2026-09-05T09:00:00Z"),))


@situation
def stop_holds_while_its_alarm_is_open():
    return scene(board_issue(f"needs-operator: {RELOGIN}"), ready(7), markers=(Stop(RELOGIN),))


@situation
def stop_is_lifted_when_resolved():
    board = board_issue(f"needs-operator: {RELOGIN}", f"resolved: {RELOGIN}")
    return scene(board, ready(7), markers=(Stop(RELOGIN),), rules=rules("max-lanes = 0"))


@situation
def breaker_trips():
    crash = turn(None, 1, changed=False, seconds=1)
    failing = [(claimed(a), a, ended(a, crash)) for a in (RUNNING, OTHER)]
    return scene(*failing[0], *failing[1], ready(9))


@situation
def breaker_tries_one_lane_after_an_hour():
    tripped = (board_issue(f"needs-operator: {BREAKER}"), at_once(7, 62), at_once(8, 61))
    return scene(*tripped, ready(7), ready(8), ready(9), markers=(Stop(BREAKER, cause="failing"),))


@situation
def breaker_resets_when_a_lane_changes_something():
    working = replace(alive(RUNNING), progress=Progress(changed=True))
    tripped = (board_issue(f"needs-operator: {BREAKER}"), at_once(5, 90), at_once(6, 89))
    return scene(
        *tripped, claimed(RUNNING), RUNNING, working, markers=(Stop(BREAKER, cause="failing"),)
    )


@situation
def other_machines_fall_silent_and_return():
    statuses = (
        status_of("docs", 11),
        status_of("mac", 10),
        status_of("stray", 99),
        status_of("4090", 99),
    )
    board = board_issue("needs-operator: manager on mac silent", *statuses)
    return scene(board, rules=rules("machines = 4090, docs, mac, new"))


@situation
def a_slow_clock_is_not_silence():
    slow, ahead = (
        replace(status_of(*s), updated_at=ago(m))
        for s, m in ((("docs", 12), 5), (("mac", -9000), 11))
    )
    return scene(board_issue(slow, ahead), rules=rules("machines = 4090, docs, mac"))


@situation
def breaker_trips_on_free_crashes_when_those_are_allowed():
    failure = failed_at_once("0", 2, cause="crash")
    free = (past_failure(n, 5, failed_at_once=True, turn=failure, booked=True) for n in (7, 8))
    return scene(*free, rules=rules("zero-cost-fails = false"))


@situation
def excused_failures_do_not_double_the_backoff():
    return scene(ready(7), *(past_failure(7, age, excused=True) for age in (200, 100, 5)))


@situation
def board_issue_nearly_full():
    return scene(board_issue(comment_count=2300))


@situation
def alarms_are_counted_once():
    return scene(
        board_issue(
            *["needs-operator: relogin claude on docs"] * 2,
            *("needs-operator: disk full", "resolved: disk full"),
            "~~needs-operator: struck~~",
            said("needs-operator: forged", **STRANGER),
            said("resolved: relogin claude on docs", **STRANGER),
        )
    )


@situation
def failures_are_told_once_a_day():
    def failed(number):
        reason = Failed(f"dispatch for #{number} exited non-zero", "exit 1")
        return replace(past_failure(number, 30), failed=reason, judged_at=ago(29))

    told = [protocol.failure(failed(number).failed, ME) for number in (7, 8)]
    return scene(board_issue(said(told[0], 20), said(told[1], 13 * 60)), failed(7), failed(8))


# The status


@situation
def thousand_ready_issues():
    spent = replace(past_failure(1, 30), turn=turn("0.12"), booked=True, budget=Decimal(1))
    return scene(
        *map(ready, range(1000, 2000)), spent, spent=["0.12"], rules=rules("max-lanes = 0")
    )


@situation
def classic_mode():
    row = script_row(8)
    return scene(ready(7), claimed(row), row, ended(row), board={"classic": True})


# Repairs

REPAIRING = rules("max-repairs = 2")
RED = replace(OURS, head="b" * 40, base="main", checks="failing", base_checks="passing")


def repaired(minutes_ago, **fields):
    """A repair that pushed to our pull request."""
    done = {"ending": "delivered", "pull_request": 90, "reworked_pull": 90}
    done |= {"turn": turn(minutes_ago=minutes_ago - 1, pushed=True), "repair": Repair(("checks",))}
    return past_failure(7, minutes_ago, **done | fields)


@situation
def red_and_conflicting_pull_request_is_repaired_before_new_work():
    things = claimed(DELIVERED), DELIVERED, replace(RED, conflicts=True), ready(3)
    return scene(*things, rules=rules("max-repairs = 2", "max-lanes = 1"))


@situation
def unfinished_work_is_repaired_and_not_reaped():
    lane = ended(RUNNING, turn(committed=True, tests=SuiteResult(passed=False)))
    given = REPAIRING.with_setting("test-command", ["npm", "test"])
    return scene(claimed(RUNNING), RUNNING, lane, rules=given, board={"default_branch": "main"})


@situation
def pull_request_that_stays_red_needs_a_person():
    first, last = repaired(40), repaired(30)
    return scene(claimed(last), DELIVERED, first, last, RED, rules=REPAIRING)


@situation
def red_base_holds_repairs():
    return scene(
        claimed(DELIVERED), DELIVERED, replace(RED, base_checks="failing"), rules=REPAIRING
    )
