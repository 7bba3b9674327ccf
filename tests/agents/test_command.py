"""What edda or the operator's command reports: its cost, and why it failed."""

import json
from decimal import Decimal

import pytest

from tests.agents.reading import a_dollar_a_million, feed, meter, turn_of

REPORT = {"type": "result", "result": "a { and a ]", "steps": [{"cost_usd": 9}]}
REPORT |= {"total_cost_usd": 0.25}
TOKEN = "ghp_" + "a" * 36


@pytest.mark.parametrize(
    "stdout",
    [
        json.dumps(REPORT),
        json.dumps([{"type": "system"}, REPORT, {"type": "bye"}]),
        json.dumps(REPORT, indent=2),
        json.dumps([{"type": "system"}, REPORT], indent=0),
        json.dumps(REPORT, indent="\t").replace("\n", "\r\n") + "\r\nbye",
        "an open {\n{\nand words\n{\n" + json.dumps(REPORT, indent=1),
        '{\n"cost_usd":\n0.25\n}',
        '\x1b[1;39m{\x1b[0m"cost_usd"\x1b[0m: \x1b[33m0.25\x1b[0m}',
        '\ufeff{"cost_usd": "0.25"}',
        '{"cost_usd": 9}\n{"cost_usd": 0.25}\n{"level": "info"}\n{"cost_usd": null}',
        '{"cost_usd": 0.25}\nCost: $9',
        '12:00 INFO {"total_cost_usd": 0.25}',
        'the end of a line that came in pieces"},{"total_cost_usd":0.25,"a":1}]',
        'Cost: $9.00\nCost: $0.25\nSession: x\n{"a": 1}',
        "\x1b[32mCost:\x1b[0m \x1b[1m$0.25\x1b[0m\r",
        "working...\rCost: $0.25",
        'the result: {\n  "a": 1,\n  "cost_usd": 0.25\n}',
        '{\n"a": NaN,\n"cost_usd": 0.25\n}',
        '{"a": 1}{"cost_usd": 9} {"cost_usd": 0.25}',
        'INFO {"cost_usd"  :  0.25  }',
        'Cost: $0.25\n{"outcome": "done", "usage": {"input_tokens": 9}}',
        *(f"Cost: $0.25{rest}" for rest in (".", ", 3 turns", " (3 turns)", " USD", "USD", ";")),
        *("Cost: 0.25", "Cost: USD 0.25", "Cost: $ .25", "  Total cost:   $2.5e-1"),
    ],
)
def test_a_cost_is_not_lost_to_its_layout(stdout):
    turn = turn_of(stdout)
    assert (turn.cost, turn.cause) == (Decimal("0.25"), None)


@pytest.mark.parametrize(
    ("stdout", "cost"),
    [
        ("Cost: $1,234.50 in all", "1234.5"),
        ('{"cost_usd":0}', "0"),
        ('{"outcome":"done","cost_usd":1e-5,"new":1}', "0.00001"),
        ('{"cost_usd":1e-400}', "1e-12"),
        ('{"cost_usd":null,"result_text":"Cost: $0.00"}', None),
        ('{"total_cost_usd":0,"usage":{"input_tokens":5}}', None),
        ("Cost: $9.00\nCost: n/a (no usage data reported)", None),
        *((f"Cost: {bad}", None) for bad in ("$0,25", "$0.2.5", "$5k", "€5", "-1", "$0-5", "")),
        *((f'{{"cost_usd":{bad},"outcome":[]}}', None) for bad in ("-1", "NaN", "true", "1e99")),
    ],
)
def test_what_cannot_be_read_is_unmeasured_and_never_zero(stdout, cost):
    assert turn_of(stdout).cost == (cost and Decimal(cost))


def test_a_zero_with_tokens_is_priced():
    report = {"is_error": False, "total_cost_usd": 0, "modelUsage": {"m": {"inputTokens": 5000}}}
    assert turn_of(json.dumps(report), price=a_dollar_a_million).cost == Decimal("0.005")


@pytest.mark.parametrize(
    ("code", "outcome", "cause"),
    [
        (1, "crash", "crash"),
        (2, "timeout", "timeout"),
        (3, "budget_exceeded", "budget"),
        (4, "max_turns", "max_turns"),
    ],
)
def test_eddas_exit_codes_are_only_eddas(code, outcome, cause):
    ours, other = (turn_of("", code=code, reader=reader) for reader in ("edda", "command"))
    assert (ours.outcome, ours.cause) == (outcome, cause)
    assert (other.outcome, other.cause) == ("crash", "crash")


def test_eddas_word_outranks_its_exit_code():
    assert turn_of('{"outcome":"claim_refused"}', "", 2, "edda").outcome == "claim_refused"


REFUSED = '401 {"type":"error","error":{"type":"authentication_error","message":"bad key"}}'


@pytest.mark.parametrize(
    ("stdout", "stderr", "code", "cause", "error"),
    [
        ('{"is_error":true,"result":"bad request"}', "", 0, "crash", "bad request"),
        ('{"is_error":true,"result":"boom"}\n{"msg":"bye"}', "", 0, "crash", "boom"),
        ('{"error":{"message":"boom"}}', "", 0, "crash", "boom"),
        ('{"error":"boom"}', "a warning", 1, "crash", "boom"),
        ('{"error":"boom","cost_usd":1}\nbye', "", 0, "crash", "boom"),
        (json.dumps({"outcome": "crash", "error": REFUSED}), "", 1, "login", "401 bad key"),
        ("", f"{REFUSED}\nthe agent failed", 1, "login", "401 bad key"),
        ("", '{\n "error": {\n  "message": "no",\n  "code": 429\n }\n}', 173, "limit", "no"),
        ("Not logged in · Please run /login", "", 1, "login", "Not logged in · Please run /login"),
        ("", "\x1b[31mboom\x1b[0m\n    at f (a.js:1:2)\nWarning: old\n", 1, "crash", "boom"),
        ("", 'no: {"message":"\\u001b[31mboom"}', 1, "crash", "no: boom"),
        ("", f"error: {REFUSED[4:]}", 1, "login", "error: bad key"),
        ("", "API Error: 429, retrying\nthe build broke", 1, "crash", "the build broke"),
        ("", f"warning\nbad key {TOKEN}\n", 1, "crash", "bad key [redacted]"),
        # The model's words, and the errors of a turn that went well.
        ("I mended the invalid API key message.", "", 1, "crash", ""),
        ('It gives\n{"error":"invalid api key"}\nnow.', "", 1, "crash", ""),
        ('{"error":"invalid api key"}\nCost: $1', "", 0, None, ""),
        ('{"is_error":false,"result":"invalid api key"}', "", 0, None, ""),
        ('{"outcome":"done","result_text":"invalid api key","error":null}', REFUSED, 0, None, ""),
        ('{"level":"warn","error":"cache miss"}', "", 0, None, ""),
        ('{"cost_usd":1}\n{"error":"could not tidy up"}', "", 0, None, ""),
    ],
)
def test_why_it_failed(stdout, stderr, code, cause, error):
    turn = turn_of(stdout, stderr, code)
    assert (turn.cause, turn.error) == (cause, error)
    assert turn.outcome == ("crash" if cause else "done")
    assert turn.tokens is None, "only a preset is known to have used none"


def test_blank_lines_are_no_output():
    assert (turn_of(" \n").printed, turn_of("42").printed) == (False, True)


def test_its_transcript_is_its_output():
    assert feed(meter("command"), "\x1b[1mone\x1b[0m\n", "  two\r\n") == ["one", "  two"]
