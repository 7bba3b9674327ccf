"""What is counted of a turn through edda, of a command, and of tokens without a price."""

import json
from decimal import Decimal

import pytest

from fleetrules.agents.causes import diagnose
from fleetrules.model.attempt import Price, Unpriced
from tests.agents.reading import a_dollar_a_million, feed, meter
from tests.support.build import NOW, attempt, charge

FREE = (Price("*", Decimal(0), Decimal(0), Decimal(0)),)
LANE = attempt(7, budget=Decimal(1))


def pi_message(cost, tokens=1000, stop="toolUse"):
    usage = {"input": tokens, "cost": {"total": cost}}
    return {"role": "assistant", "model": "new", "stopReason": stop, "usage": usage}


def pi_under_edda(*messages):
    reading = meter("edda:pi")
    for number, message in enumerate(messages):
        reading.read_journal(
            json.dumps({"type": "message", "id": f"m{number}", "message": message})
        )
    return reading


@pytest.mark.parametrize(
    ("outcome", "stated", "error", "cost", "charged"),
    [
        ("done", 0.12, "", "0.12", "0.12"),
        ("done", 0.3, "", "0.3", "0.3"),
        ("done", 0.06, "", "0.12", "0.12"),
        ("done", None, "", "0.12", "0.12"),
        ("timeout", None, "", "0.12", "1"),
        ("crash", None, "agent exited", "0.12", "1"),
        ("crash", None, "API Error: 529 Overloaded", "0.12", "0.12"),
    ],
)
def test_eddas_report_and_the_journal_make_one_cost(outcome, stated, error, cost, charged):
    reading = pi_under_edda(pi_message(0.06), pi_message(0.06), pi_message(0, 0, "error"))
    feed(reading, {"outcome": outcome, "cost_usd": stated, "error": error})
    turn = reading.finish(int(outcome != "done"), NOW)
    assert (turn.cost, charge(LANE, turn)) == (Decimal(cost), Decimal(charged))
    assert (turn.tokens.total, turn.model, turn.journal_missed) == (2000, "new", False)


def test_a_journal_that_is_absent_or_has_changed_is_noted_and_eddas_cost_stands():
    for reading in (pi_under_edda(), pi_under_edda({"role": "assistant", "spent": 3})):
        feed(reading, {"outcome": "done", "cost_usd": 0.05})
        turn = reading.finish(0, NOW)
        assert (turn.cost, turn.journal_missed) == (Decimal("0.05"), True)


@pytest.mark.parametrize(("stop", "may_leave"), [("toolUse", False), ("stop", True)])
def test_under_edda_only_a_last_reply_may_pass_the_budget(stop, may_leave):
    reading = pi_under_edda(pi_message(1.5, stop=stop))
    assert (reading.over_budget, reading.has_ended) == (True, may_leave)


def test_pi_is_charged_for_warming_its_cache_on_stdout_and_in_its_journal():
    entry = {"type": "usage", "id": "w", "usage": {"cacheRead": 50_000, "cost": {"total": 0.015}}}
    feed(direct := meter("pi"), {"type": "entry_appended", "entry": entry})
    (under_edda := pi_under_edda()).read_journal(json.dumps(entry))
    assert direct.progress.cost == under_edda.progress.cost == Decimal("0.015")


def test_a_command_spends_on_once_it_prints_a_second_cost_past_its_budget():
    reading, seen = meter("command"), []
    for cost in ("0.50", "1.50", "1.50", "2.50"):
        feed(reading, f"Cost: ${cost}")
        seen.append((reading.over_budget, reading.spends_on))
    assert seen == [(False, False), (True, False), (True, False), (True, True)]


def test_a_command_that_prints_such_a_cost_and_exits_has_finished():
    feed(reading := meter("command"), "Cost: $1.50")
    turn = reading.finish(0, NOW)
    assert (turn.outcome, turn.cost, turn.cut_short) == ("done", Decimal("1.50"), False)


def pi_says(reading, *messages):
    feed(reading, *({"type": "message_end", "message": message} for message in messages))
    return reading


def test_tokens_without_a_price_are_charged_and_stopped_but_not_measured():
    turn = pi_says(meter("pi"), pi_message(0, 2000)).finish(0, NOW)
    assert (turn.cost, turn.unpriced) == (None, Unpriced("new", Decimal("0.01")))
    assert charge(LANE, turn) == Decimal("0.01")
    for reading in (
        pi_says(meter("pi"), pi_message(0, 300_000)),
        pi_under_edda(pi_message(0, 300_000)),
    ):
        assert (reading.over_budget, charge(LANE, None, reading.progress)) == (True, Decimal("1.5"))


def test_priced_and_unpriced_requests_add_up():
    turn = pi_says(meter("pi"), pi_message(0.06), pi_message(0, 2000)).finish(0, NOW)
    assert (turn.cost, charge(LANE, turn)) == (Decimal("0.06"), Decimal("0.07"))


def test_an_absurd_count_beside_unpriced_tokens_is_charged_the_budget():
    turn = pi_says(meter("pi"), pi_message(0, 2000), pi_message(0, 10**9)).finish(0, NOW)
    assert charge(LANE, turn) == LANE.budget


def test_one_price_covers_every_unknown_model_even_one_without_a_name():
    step = {"reason": "stop", "cost": 0, "tokens": {"input": 10**6}}
    feed(reading := meter("opencode", prices=FREE), {"type": "step_finish", "part": step})
    turn = reading.finish(0, NOW)
    assert (turn.cost, turn.unpriced, charge(LANE, turn)) == (0, None, 0)


def test_it_leaves_a_known_model_its_price():
    reading = pi_says(meter("pi", price=a_dollar_a_million, prices=FREE), pi_message(0))
    assert reading.progress.cost == Decimal("0.001")


def test_a_local_model_is_free_though_the_table_knows_its_name():
    named = (Price("desk/new", Decimal(0), Decimal(0), Decimal(0)),)
    for model, prices in (("ollama/new", FREE), ("desk/new", named)):
        reading = meter("pi", price=a_dollar_a_million, prices=prices, model=model)
        assert pi_says(reading, pi_message(0)).progress.cost == 0


def refusal(words):
    return pi_message(0, 0, "error") | {"errorMessage": words}


@pytest.mark.parametrize(
    ("words", "outcome", "cause"),
    [("404 Not Found", "crash", "no_model"), ("429 Slow down", "timeout", "limit")],
)
def test_under_edda_a_refusal_before_any_token_has_its_cause_and_is_free(words, outcome, cause):
    feed(reading := pi_under_edda(refusal(words)), {"outcome": outcome, "cost_usd": None})
    turn = reading.finish(1, NOW, changed=False)
    assert (turn.cause, charge(LANE, turn), turn.journal_missed) == (cause, 0, False)


@pytest.mark.parametrize(
    ("words", "cause"),
    [("404 status code (no body)", "no_model"), ("400 Prompt is too long", "crash"), ("", "login")],
)
def test_a_free_failure_is_a_dead_login_only_if_no_status_says_otherwise(words, cause):
    turn = pi_says(meter("pi"), refusal(words)).finish(0, NOW, changed=False)
    assert diagnose(turn, zero_cost_fails=True, delivered=False) == cause


def test_a_commands_own_404_is_no_retired_model():
    feed(reading := meter("command"), {"error": {"code": 404, "message": "Bucket not found"}})
    assert reading.finish(1, NOW).cause == "crash"
