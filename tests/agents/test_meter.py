"""The meter's sums and endings, and that no output can break it."""

import json
import tracemalloc
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetrules.agents.presets import PRESETS
from fleetrules.model.attempt import Price, Tokens
from tests.agents.capture import CASES
from tests.agents.reading import a_dollar_a_million, feed, journal, meter, sample
from tests.support.build import NOW

READERS = [*PRESETS, "edda", "edda:pi", "edda:claude", "edda:codex", "command"]


def reply(cost=0, tokens=1000, model="m", stop="toolUse", **more):
    """One of pi's."""
    usage = {"input": tokens, "cost": {"total": cost}}
    message = {"role": "assistant", "model": model, "usage": usage, "stopReason": stop}
    return {"type": "message_end", "message": message | more}


def test_a_turn_is_over_its_budget_only_past_it():
    reading = meter("pi", "0.2")
    feed(reading, reply(0.1), reply(0.1))
    assert not reading.over_budget
    feed(reading, reply(0.01))
    assert reading.over_budget
    turn = reading.finish(-15, NOW, "budget")
    assert (turn.outcome, turn.cause, turn.cut_short) == ("budget_exceeded", "budget", True)
    assert turn.cost == Decimal("0.21")


@pytest.mark.parametrize(
    ("ended_by", "lines", "cause", "tokens"),
    [
        ("stall", [], "silence", Tokens()),
        ("stall", [reply(0.1)], "stall", Tokens(1000)),
        ("timeout", [], "timeout", None),
        (
            "timeout",
            [reply(0, 0, stop="error", errorMessage="429"), reply(1)],
            "timeout",
            Tokens(1000),
        ),
    ],
)
def test_a_turn_that_we_end(ended_by, lines, cause, tokens):
    reading = meter("pi")
    feed(reading, {"type": "agent_start"}, *lines)
    turn = reading.finish(-15, NOW, ended_by)
    assert (turn.outcome, turn.cause, turn.tokens, turn.cut_short) == (
        "timeout",
        cause,
        tokens,
        True,
    )


def test_a_message_that_writes_a_large_table_keeps_its_cost():
    reading = meter("pi")
    feed(reading, reply(2, content=[{"type": "text", "text": '["a"],' * 30_000}]))
    assert (reading.progress.cost, reading.over_budget) == (2, True)


@pytest.mark.parametrize(
    ("then", "has_ended"),
    [
        ([], True),
        (["auto_retry_start"], False),
        (["compaction_start"], False),
        (["compaction_start", "compaction_end"], True),
        (["turn_start"], False),
    ],
)
def test_pi_has_not_ended_while_it_retries_or_goes_on(then, has_ended):
    reading = meter("pi")
    feed(reading, reply(0, 0, stop="error", errorMessage="529"), *({"type": each} for each in then))
    assert reading.has_ended == has_ended


def test_pis_subagents_and_summaries_are_on_its_bill():
    reading, usage = meter("pi", "0.5"), {"input": 7, "cost": {"total": 0.25}}
    result = {"type": "message_end", "message": {"role": "toolResult", "usage": usage}}
    feed(reading, reply(0.1), result, {"type": "compaction_end", "result": {"usage": usage}})
    assert (reading.progress.cost, reading.over_budget) == (Decimal("0.6"), True)


def test_an_error_that_the_agent_got_past_is_no_failure():
    reading = meter("pi")
    feed(reading, reply(0, 0, stop="error", errorMessage="529 Overloaded"), reply(1, stop="stop"))
    assert reading.finish(0, NOW).cause is None


@pytest.mark.parametrize(("last", "cause"), [("terminated", "outage"), ("bad request", "crash")])
def test_what_pi_retried_in_vain_is_an_outage(last, cause):
    reading, retry = meter("pi"), {"type": "auto_retry_start", "errorMessage": "terminated"}
    first, second = (reply(0, 0, stop="error", errorMessage=e) for e in ("terminated", last))
    feed(reading, first, retry, second)
    assert reading.finish(0, NOW).cause == cause


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("server_error", "outage"),
        ("rate_limit", "limit"),
        ("authentication_failed", "login"),
        ("invalid_request", "crash"),
    ],
)
def test_claudes_kind_of_error_tells_what_its_words_do_not(kind, cause):
    reading, words = meter("claude"), "API Error: something new"
    message = {"model": "<synthetic>", "content": [{"type": "text", "text": words}]}
    feed(reading, {"type": "assistant", "message": message, "error": kind})
    feed(reading, {"type": "result", "is_error": True, "result": words, "total_cost_usd": 0})
    assert reading.finish(1, NOW).cause == cause


def test_a_crash_that_tells_nothing_is_not_known_to_be_free():
    reading = meter("claude")
    feed(reading, "some format that we do not know")
    turn = reading.finish(2, NOW)
    assert (turn.outcome, turn.cause, turn.tokens, turn.cost) == ("crash", "crash", None, None)


@pytest.mark.parametrize(
    ("options", "tokens", "cost"),
    [
        ({"price": a_dollar_a_million}, 1000, Decimal("0.001")),
        ({"prices": (Price("local/m", *map(Decimal, "500")),)}, 1000, Decimal("0.005")),
        (
            {"model": "alias", "prices": (Price("alias", *map(Decimal, "700")),)},
            1000,
            Decimal("0.007"),
        ),
        ({"prices": (Price("another", *map(Decimal, "500")),)}, 1000, None),
        ({}, 0, 0),
    ],
)
def test_a_reported_zero_stands_only_without_tokens(options, tokens, cost):
    reading = meter("pi", **options)
    feed(reading, reply(0, tokens, stop="stop"))
    assert reading.finish(0, NOW).cost == cost


def test_a_last_report_of_nothing_does_not_wipe_what_was_seen():
    reading = meter("claude", price=a_dollar_a_million)
    empty = {"type": "result", "subtype": "error_during_execution", "total_cost_usd": 0}
    feed(reading, *sample("claude-ok")[0].split("\n")[:3], empty | {"usage": {"input_tokens": 0}})
    turn = reading.finish(1, NOW)
    assert (turn.cost, turn.error) == (Decimal("0.008001"), "error_during_execution")


def test_speech_in_pieces_is_joined_and_loses_its_terminal_codes():
    pieces = ("The \x1b[1mfix\x1b[0m", " is in.\nAll", " pass.")
    lines = [{"type": "message", "role": "assistant", "content": piece} for piece in pieces]
    reading = meter("gemini")
    assert feed(reading, *lines, {"type": "result"}) == ["The fix is in.", "All pass."]
    assert reading.progress.activity == "All pass."


def check(reading, lines):
    for line in lines:
        assert all(text.isascii() <= text.isprintable() for text in reading.read(line))
        reading.read_error(line)
        if reading.session:
            reading.owns_journal("a/b.jsonl", line)
            reading.read_journal(line)
    for code, ended_by in ((0, None), (1, None), (-9, "stall")):
        turn = reading.finish(code, NOW, ended_by)
        assert turn.cost is None or turn.cost >= 0
        assert "\n" not in turn.error
        assert turn.cause or not code
        (turn.error + turn.model + "".join(turn.denied) + reading.progress.activity).encode()


@pytest.mark.parametrize("reader", READERS)
@given(st.lists(st.text(st.characters()) | st.text('{}[]":,1e.\\ \r\x1b') | st.just("Cost: $1")))
def test_no_text_breaks_a_reader(reader, lines):
    check(meter(reader), lines)


def mutants(value):
    """The value with each of its parts in turn replaced by something unexpected."""
    yield from (None, True, -1, 10**30, 1e300, "\ud800\n", [], [7], {"a": []})
    if isinstance(value, dict):
        yield from (value | {key: each} for key in value for each in mutants(value[key]))
    elif isinstance(value, list) and value:
        yield from ([each] for each in mutants(value[0]))


@pytest.mark.parametrize("agent", PRESETS)
def test_no_field_of_another_type_breaks_a_reader(agent):
    lines = (x for name in CASES if name.startswith(agent) for x in sample(name)[0].splitlines())
    kinds = {(event["type"], event.get("subtype")): event for event in map(json.loads, lines)}
    assert len(kinds) > 3
    for event in kinds.values():
        for mutant in mutants(event):
            for reader in (agent, "command"):
                check(meter(reader, price=a_dollar_a_million), [json.dumps(mutant)])


@pytest.mark.parametrize("agent", ["codex", "gemini"])
def test_no_field_of_another_type_breaks_a_journals_reader(agent):
    opening = sample(f"{agent}-ok")[0].partition("\n")[0]
    for entry in map(json.loads, journal(f"{agent}-ok")[:3]):
        for mutant in mutants(entry):
            check(meter(agent, price=a_dollar_a_million), [opening, json.dumps(mutant)])


@pytest.mark.parametrize(("agent", "kind"), [("pi", "message_end"), ("claude", "assistant")])
def test_nor_that_of_a_journal_under_edda(agent, kind):
    events = map(json.loads, sample(f"{agent}-ok")[0].splitlines())
    *_, last = (event for event in events if event["type"] == kind)  # its journal has the same
    for mutant in mutants(last):
        check(meter(f"edda:{agent}", price=a_dollar_a_million), [json.dumps(mutant)])


@pytest.mark.parametrize("reader", ["claude", "command"])
@pytest.mark.parametrize(
    "piece", ["[", "{},", "1.5,", '"a",', '"\\', "\x1b[mab", "\x1b]", "1", "\rCost:"], ids=ascii
)
def test_the_longest_line_takes_little_memory(reader, piece):
    line, reading = "[" + piece * (2**22 // len(piece)) + "0]", meter(reader)
    tracemalloc.start()
    reading.read(line)
    reading.read_error(line)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * 2**20


def test_many_messages_leave_nothing_behind():
    reading = meter("claude", price=a_dollar_a_million)
    tracemalloc.start()
    for number in range(20_000):
        message = {"id": f"{number:0150}", "model": "m", "usage": {"input_tokens": 1}}
        feed(reading, {"type": "assistant", "message": message})
        reading.read_error(f"{number:0900}")
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert (reading.progress.tokens, kept < 3_000_000) == (Tokens(20_000), True)
