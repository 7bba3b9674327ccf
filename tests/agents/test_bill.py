"""What a turn is billed: each request by its length, totals at the base rate, no absurd figure."""

from decimal import Decimal

import pytest

from fleetrules import Attempt, from_json, to_json
from fleetrules.agents.bill import Bill, Usage
from fleetrules.model.attempt import Oversight, Price, Tokens, Turn
from tests.agents.reading import a_dollar_a_million, feed, meter
from tests.support.build import NOW, charge

ATTEMPT = Attempt(7, NOW, budget=Decimal(2))


def double_when_long(model, usage):
    return a_dollar_a_million(model, usage) * (2 if usage.input > 200_000 else 1)


@pytest.mark.parametrize(
    ("requests", "totals", "cost"),
    [
        ([150_000, 150_000], {"m": 300_000}, "0.3"),
        ([300_000], {"m": 300_000}, "0.6"),
        ([], {"m": 300_000}, "0.3"),
        ([300_000], {"m": 300_000, "router": 250_000}, "0.85"),
        ([300_000], {"another name for m": 310_000}, "0.61"),
        ([300_000, 100_000], {"": 100_000}, "0.7"),  # these totals leave out a subagent
    ],
)
@pytest.mark.parametrize("totals_first", [False, True])
def test_requests_have_their_own_rate_and_the_rest_the_base(requests, totals, cost, totals_first):
    bill = Bill(Oversight(model="m"), double_when_long)
    steps = [lambda count=count: bill.add(Usage(count)) for count in requests]
    settle = [lambda: bill.settle(None, [(model, Usage(n)) for model, n in totals.items()])]
    for step in settle + steps if totals_first else steps + settle:
        step()
    assert (bill.cost, bill.is_partial) == (Decimal(cost), False)
    assert bill.tokens == Tokens(max(sum(requests), sum(totals.values())))


def pi(usage):
    message = {"role": "assistant", "model": "m", "stopReason": "stop", "usage": usage}
    return {"type": "message_end", "message": message | {"content": [{"text": "Done."}]}}


def endings(figure):
    yield "pi", pi({"input": figure, "output": 5})
    yield "pi", pi({"input": 5, "cost": {"total": figure}})
    yield "claude", {"type": "result", "usage": {"input_tokens": figure, "output_tokens": 5}}
    yield "claude", {"type": "result", "usage": {"input_tokens": 5}, "total_cost_usd": figure}
    yield "codex", {"type": "turn.completed", "usage": {"input_tokens": figure, "output_tokens": 5}}
    yield "gemini", {"type": "result", "stats": {"input_tokens": figure, "output_tokens": 5}}
    yield "opencode", {"type": "step_finish", "part": {"tokens": {"input": figure, "output": 5}}}
    yield "opencode", {"type": "step_finish", "part": {"tokens": {"input": 5}, "cost": figure}}


@pytest.mark.parametrize("figure", [10**11, 10**30, 1e300, -5, "many", [5], {"all": 5}], ids=str)
def test_an_absurd_figure_is_unmeasured_and_can_be_stored(figure):
    for agent, event in endings(figure):
        reading = meter(agent, model="m", price=a_dollar_a_million)
        feed(reading, event)
        turn = reading.finish(0, NOW)
        assert charge(ATTEMPT, turn) == ATTEMPT.budget, event
        assert (turn.cost or 0) < 1
        assert from_json(Turn, to_json(turn)).unwrap() == turn


def test_an_absurd_sum_is_unmeasured_and_still_ends_the_turn():
    reading = meter("pi", prices=(Price("m", *[Decimal(1_000_000)] * 3),))
    working = pi({"input": 9 * 10**7})
    working["message"]["stopReason"] = "toolUse"
    feed(reading, *[working] * 200)
    assert reading.over_budget
    assert reading.finish(0, NOW).cost is None


def test_an_answer_that_shows_no_tokens_is_not_free():
    reading = meter("pi")
    feed(reading, pi({"input": 0, "cost": {"total": 0}}))
    assert charge(ATTEMPT, reading.finish(0, NOW)) == ATTEMPT.budget


@pytest.mark.parametrize("cause", ["limit", "crash", "silence"])
@pytest.mark.parametrize("cost", [None, Decimal(0)])
@pytest.mark.parametrize(("changed", "charged"), [(False, 0), (True, 2)])
def test_a_turn_without_tokens_is_free_only_if_it_changed_nothing(cause, cost, changed, charged):
    turn = Turn("crash", 1, NOW, cost, changed=changed, cause=cause, tokens=Tokens())
    assert charge(ATTEMPT, turn) == charged
