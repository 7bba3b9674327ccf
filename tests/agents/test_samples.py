"""The readers, on what the real programs printed. `capture.py` has each sample's script."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from fleetrules.agents.presets import PRESETS
from fleetrules.model.attempt import Price, Quota, Tokens
from tests.agents.capture import CASES, DONE, RESET
from tests.agents.model import CACHED, FRESH, OUTPUT
from tests.agents.programs import NO_NAMESPACE
from tests.agents.reading import (
    SAMPLES,
    a_dollar_a_million,
    feed,
    journal,
    meter,
    replayed,
    sample,
    turn_of,
)
from tests.support.build import NOW

each_agent = pytest.mark.parametrize("agent", PRESETS)
ONE_REPLY = Tokens(FRESH, CACHED, OUTPUT)
TWO_REPLIES = Tokens(2 * FRESH, 2 * CACHED, 2 * OUTPUT)


def ended(name, **options):
    code = sample(name)[2]
    return replayed(name, **options).finish(code, NOW, "stall" if code < 0 else None)


def test_every_case_has_its_sample():
    assert {path.stem for path in SAMPLES.iterdir()} == set(CASES)


@each_agent
def test_a_good_turn_has_its_tokens_and_its_cost(agent):
    turn = ended(f"{agent}-ok", price=a_dollar_a_million)
    assert (turn.outcome, turn.cause, turn.error, turn.cut_short) == ("done", None, "", False)
    assert turn.tokens == TWO_REPLIES
    own_figures = {"claude": "0.0186", "opencode": "0.0186", "pi": "0.0224"}
    assert turn.cost == Decimal(own_figures.get(agent, "0.0162"))


@pytest.mark.parametrize(
    ("agent", "model"), [("codex", "gpt-5.1-codex"), ("gemini", "gemini-2.5-pro")]
)
def test_tokens_are_unmeasured_until_the_operator_gives_their_price(agent, model):
    turn = ended(f"{agent}-ok")
    assert (turn.model, turn.tokens, turn.cost) == (model, TWO_REPLIES, None)
    prices = (Price(model, Decimal(10), Decimal(1), Decimal(100)),)
    assert ended(f"{agent}-ok", prices=prices).cost == Decimal("0.072")


@each_agent
def test_the_transcript_has_the_words_the_call_and_its_result(agent):
    remark, call, result, last = (
        line for line in feed(meter(agent), *sample(f"{agent}-ok")[0].split("\n")) if line[0] != "!"
    )
    assert (remark, last) == ("I will run it.", DONE.text)
    assert call.startswith("> ")
    assert call.endswith(": git commit --allow-empty -m 'Fix it'")
    assert result.startswith("  [lane ")


@each_agent
@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("login", "login"),
        ("nokey", "login"),
        ("limit", "limit"),
        ("outage", "outage"),
        ("offline", "outage"),
        ("nomodel", "no_model"),
    ],
)
def test_a_refusal_has_its_cause_a_clean_reason_and_no_tokens(agent, case, cause):
    turn = ended(f"{agent}-{case}")
    if (agent, case) == ("opencode", "offline"):  # it tries again without a word
        cause = "silence"
    assert (turn.cause, turn.tokens) == (cause, Tokens())
    assert turn.outcome != "done"
    assert turn.error
    assert not set(turn.error) & set("{}\n\x1b")


@pytest.mark.parametrize(
    ("name", "cause", "error"),
    [
        ("claude-credit", "login", "Credit balance is too low"),
        ("codex-credit", "login", "Quota exceeded. Check your plan and billing details."),
        ("codex-allowance", "limit", "You’ve hit your usage limit. Try again later."),
        ("gemini-login", "login", "invalid x-api-key"),
        ("opencode-login", "login", "invalid x-api-key"),
        ("pi-login", "login", "401 invalid x-api-key"),
        ("pi-nokey", "login", "No API key found for anthropic."),
    ],
)
def test_the_reason_is_the_programs_own(name, cause, error):
    turn = ended(name)
    assert (turn.outcome, turn.cause, turn.error) == ("crash", cause, error)


@each_agent
def test_a_refusal_after_work_is_not_free(agent):
    turn = ended(f"{agent}-midturn", price=a_dollar_a_million)
    assert turn.cause == "login"
    assert (turn.tokens, turn.cost > 0) == (ONE_REPLY, True)
    assert turn.cut_short == (agent == "codex")  # it gives no totals for a failed turn


@pytest.mark.parametrize("reader", ["claude", "command"])
def test_claudes_own_endings(reader):
    allowance, budget, denied = (
        turn_of(*sample(f"claude-{case}"), reader) for case in ("allowance", "budget", "denied")
    )
    assert (allowance.cause, allowance.resets_at) == ("limit", datetime.fromtimestamp(RESET, UTC))
    assert (budget.outcome, budget.cause, budget.cut_short) == ("budget_exceeded", "budget", False)
    assert budget.cost == Decimal("0.0279")
    assert (denied.outcome, denied.cause, denied.denied) == ("done", "denied", ("Bash(npm test)",))


@pytest.mark.parametrize("agent", ["codex", "opencode"])
def test_a_refused_tool_is_named(agent):
    turn = ended(f"{agent}-denied")
    assert (turn.outcome, turn.cause) == ("done", "denied")
    assert "touch ../outside" in turn.denied[0]


@pytest.mark.parametrize(
    "name", ["codex-login", "codex-limit", "gemini-login", "opencode-login", "opencode-limit"]
)
def test_a_command_that_runs_the_program_has_the_same_cause(name):
    assert turn_of(*sample(name)).cause == name.partition("-")[2]


@each_agent
def test_each_is_seen_to_pass_its_budget_before_its_end(agent):
    reading, over = meter(agent, "0.001", a_dollar_a_million), []
    first, *rest = sample(f"{agent}-ok")[0].split("\n")
    steps = [(reading.read_journal, line) for line in journal(f"{agent}-ok")]
    for read, line in [(reading.read, first), *steps, *((reading.read, line) for line in rest)]:
        read(line)
        over.append(reading.over_budget and not reading.has_ended)
    assert any(over)


@pytest.mark.parametrize("count", ['"many"', str(10**9), str(10**30)])
def test_a_journal_with_a_request_that_cannot_be_read_is_said_to_be_missed(count):
    reading = replayed("codex-ok", price=a_dollar_a_million)
    reading.read_journal(journal("codex-ok")[0].replace(":8000", f":{count}"))
    turn = reading.finish(0, NOW)
    assert (turn.cost, turn.cut_short, turn.journal_missed) == (Decimal("0.0162"), True, True)


@pytest.mark.parametrize("agent", ["codex", "gemini"])
@pytest.mark.parametrize(
    ("old", "new"),
    [("", ""), ("input", "prompt"), ("token", "unit"), (":8000", ':"8000"'), ("{", "")],
)
def test_a_journal_that_has_changed_leaves_the_cost_to_the_totals(agent, old, new):
    reading = replayed(f"{agent}-ok", with_journal=False, price=a_dollar_a_million)
    for line in journal(f"{agent}-ok") * 2:
        reading.read_journal(line.replace(old, new))
    turn = reading.finish(0, NOW)
    assert (turn.tokens, turn.cost, turn.cut_short) == (TWO_REPLIES, Decimal("0.0162"), False)
    assert turn.journal_missed == bool(old)


def test_claudes_message_counts_once_and_is_kept_when_it_dies():
    reading = meter("claude", price=a_dollar_a_million)
    feed(reading, *sample("claude-ok")[0].split("\n")[:3])
    turn = reading.finish(-9, NOW)
    assert (turn.tokens, turn.cost) == (Tokens(FRESH, CACHED, 1), Decimal("0.008001"))
    assert (turn.cause, turn.cut_short) == ("crash", True)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "pi"])
@pytest.mark.parametrize("ended_by", ["stall", "timeout"])
def test_a_turn_that_is_ended_while_it_retries_has_that_cause(agent, ended_by):
    out, err, _ = sample(f"{agent}-limit")
    reading = meter(agent)
    feed(reading, *out.split("\n")[:-1])
    for line in err.split("\n"):
        reading.read_error(line)
    turn = reading.finish(-15, NOW, ended_by)
    assert (turn.outcome, turn.cause, turn.tokens) == ("timeout", "limit", Tokens())


def test_opencodes_bill_is_whole_when_it_leaves_after_a_refused_tool():
    turn = ended("opencode-denied")
    assert (turn.cost, turn.cut_short) == (Decimal("0.0093"), False)


@each_agent
@pytest.mark.parametrize(("case", "code", "cause"), [("ok", 0, None), ("midturn", 1, "login")])
def test_the_last_event_of_a_program_that_lingers_stands(agent, case, code, cause):
    reading = replayed(f"{agent}-{case}", price=a_dollar_a_million)
    assert reading.has_ended
    turn = reading.finish(-15, NOW, "linger")
    assert (turn.exit_code, turn.cause) == (code, cause)
    assert turn.cost == ended(f"{agent}-{case}", price=a_dollar_a_million).cost


@pytest.mark.parametrize(("changed", "cause"), [(False, "sandbox"), (True, None)])
def test_codexs_journal_shows_that_its_sandbox_cannot_start(changed, cause):
    turn = replayed("codex-sandbox").finish(0, NOW, changed=changed)
    assert (turn.cause, turn.error) == (cause, NO_NAMESPACE if cause else "")


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [([NO_NAMESPACE] * 2, "sandbox"), (["README.md", NO_NAMESPACE], None), ([], None)],
)
def test_codexs_sandbox_is_blamed_only_if_it_ran_no_command(outputs, cause):
    items = [{"type": "command_execution", "aggregated_output": output} for output in outputs]
    items.append({"type": "agent_message", "text": NO_NAMESPACE})
    feed(reading := meter("codex"), *({"type": "item.completed", "item": item} for item in items))
    assert reading.finish(0, NOW, changed=False).cause == cause


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_subscriptions_windows_are_read_while_the_turn_runs(agent):
    reading = replayed(f"{agent}-quota")
    soon = reading.progress.quota[0].resets_at
    windows = (
        Quota("five-hour", 85, soon, NOW),
        Quota("weekly", 10, soon + timedelta(days=1), NOW),
    )
    assert reading.progress.quota == reading.finish(0, NOW).quota == windows
    assert ended(f"{agent}-ok").quota == ()


@each_agent
def test_a_turn_keeps_its_last_message(agent):
    assert ended(f"{agent}-ok").last_words == " ".join(DONE.text.split())


@pytest.mark.parametrize(
    ("stdout", "words"),
    [
        ("Working\nWhich zone?\nCost: $0.10", "Which zone?"),
        ('Working\n{\n"cost_usd": 0.1\n}', "Working"),
        ('{"outcome": "done", "result_text": "Which\\n\\u001b[1mzone?"}\nBye', "Which zone?"),
        ("I read the tables. " * 2000 + "Which?", "…" + "I read the tables. " * 15 + "Which?"),
        ("表" * 400 + "？", "…" + "表" * 298 + "？"),
        (f"aws_secret_access_key{' ' * 12}= {'k' * 40}", "aws_secret_access_key = [redacted]"),
        (f"ghp_{'k' * 40} {'x' * 280}", f"[redacted] {'x' * 280}"),
    ],
)
def test_a_commands_last_words_are_one_clean_line(stdout, words):
    assert turn_of(stdout).last_words == words
