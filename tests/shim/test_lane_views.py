"""`logs`, and what `lanes` and `report` show of a turn."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from rich.cells import cell_len

from fleetrules.agents.meter import transcribe
from fleetrules.model.attempt import Attempt, Progress, Tokens, Turn
from fleetrules.model.lanes import Lane, Lanes
from fleetrules.operator import report
from fleetrules.operator.agenda import agenda
from fleetrules_shim.checkout import config
from fleetrules_shim.cli.report import Reading, show_lanes, show_report
from fleetrules_shim.lane.supervisor.records import Receipts, read_latest_turn

NOW = datetime(2026, 9, 5, 17, 18, 26, tzinfo=UTC)
EARLIER = b"an earlier turn\n\n=== EXIT code=1 ===\n"
NASTY = "[red]x[/red] \x1b[2J\x9b2J" + "很長的標題" * 30
ATTEMPT = Attempt(7, NOW, "running", token="t", started_at=NOW, title=NASTY, agent="claude")


@pytest.fixture
def receipts(checkout):
    folder = config.open_config(checkout, os.environ).receipts
    folder.mkdir(parents=True)
    return Receipts(folder, "lane-gh7")


def test_logs_shows_only_the_latest_turn_and_as_text(cli, receipts):
    receipts.log.write_bytes(EARLIER)
    assert cli("logs", 7) == (0, "", "lane-gh7 has printed nothing in this turn\n")
    turn = b"\x1b[31mred\x1b[0m\x1b]0;title\x07\x08 \xff\n"
    receipts.log.write_bytes(EARLIER + turn)
    assert cli("logs", 7)[1] == "red  \ufffd\n"
    receipts.write("0", "=== EXIT code=0 ===")
    assert json.loads(cli("logs", 7, "--json")[1])["lines"][1:] == ["=== EXIT code=0 ==="]


def test_raw_is_the_bytes(cli, receipts):
    receipts.log.write_bytes(EARLIER + b"\x1b[31mred\r\n\n")
    assert cli("logs", 7, "--raw")[1] == "\x1b[31mred\r\n\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_log_of_the_scripts_reads_too(cli, receipts, encoding):
    report = '{"outcome":"done","result_text":"Fixed.\\nPushed.","cost_usd":0.05}'
    text = f"old\r\n=== EXIT code=1 ===\r\n{report}\r\n=== EXIT code=0 ===\r\n"
    receipts.log.write_bytes(text.encode(encoding))
    receipts.done.write_text("0")
    assert (
        cli("logs", 7, "--follow")[1]
        == "Fixed.\nPushed.\n(done, cost $0.05)\n=== EXIT code=0 ===\n"
    )


def test_an_issue_without_a_log_gets_one_clear_line(cli, checkout):
    code, out, err = cli("logs", 7)
    assert (code, out, err.count("\n"), "#7 has no log" in err) == (1, "", 1, True)


def test_following_goes_on_past_the_cap_until_the_receipt(receipts):
    receipts.log.write_bytes(EARLIER + b"one\n")
    pieces = read_latest_turn(receipts, lambda: True)
    assert next(pieces) == b"one\n"
    with receipts.log.open("ab") as log:
        log.write(b"two\n")
    receipts.log.rename(f"{receipts.log}.1")
    receipts.write("0", "=== EXIT code=0 ===")
    assert b"".join(pieces) == b"two\n\n=== EXIT code=0 ===\n"
    assert b"".join(read_latest_turn(receipts, bool)).startswith(b"one\ntwo\n")


def test_a_presets_events_become_a_transcript_and_its_stderr_stays():
    said = {"type": "assistant", "message": {"content": [{"type": "text", "text": "Done."}]}}
    lines = ['{"type":"unheard of"}', "a warning", json.dumps(said)]
    assert list(transcribe(lines, "claude")) == ["a warning", "Done."]


def shown(capsys):
    out = capsys.readouterr().out
    assert out.replace("\n", "").isprintable()
    assert max(map(cell_len, out.splitlines())) <= 80
    return out.splitlines()


def test_lanes_shows_the_title_the_spend_and_the_last_activity(cli, capsys):
    progress = Progress(Decimal("0.42"), activity=f"> Bash: {NASTY}", active_at=NOW)
    rows = report.current_lanes(
        Lanes((ATTEMPT,), (Lane(ATTEMPT.key, alive=True, progress=progress),))
    )
    show_lanes(rows, NOW + timedelta(minutes=3), ())
    _, lane, activity = shown(capsys)
    assert lane.startswith("lane-gh7  running  3 min  claude  $0.42  [red]x[/red]")
    assert activity.startswith("  3 min ago: > Bash: [red]x")
    assert (rows[0].cost, rows[0].spent) == (None, Decimal("0.42"))


def test_report_shows_the_agent_its_tokens_and_its_reason(cli, capsys):
    turn = Turn("crash", 1, NOW, error="no such\nmodel", tokens=Tokens(1200, 30, 4), model="opus")
    stopped = replace(ATTEMPT, issue=8, stage="ended", progress=Progress(Decimal(3)))
    found = report.build_report(lanes := Lanes((replace(ATTEMPT, turn=turn), stopped)))
    show_report(Reading(found, agenda(found, lanes)), NOW)
    lines = shown(capsys)
    assert (lines[3][:17], lines[4]) == ("  #7 · crashed · ", "    no such model")
    assert lines[5].startswith("  #8 · stopped · $3.00 · ")
    assert lines[-1] == "  claude · 2 attempts · $3.00 + n/a · 1,234 tokens · opus"
