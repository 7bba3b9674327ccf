"""The supervisor finds a turn's own journals, and follows them however they are written."""

import json
import os
from decimal import Decimal

import pytest

from fleetrules.agents.presets import PRESETS
from fleetrules.model.attempt import Oversight, Price
from fleetrules_shim.lane.supervisor.journal import Journals
from tests.agents.reading import SESSION, WORKTREE, a_dollar_a_million, feed, meter
from tests.platform.helpers import posix_only
from tests.support.build import NOW

ID = "0123abcd-0000-4000-8000-000000000007"
DAY = "sessions/2026/09/05"


def request(tokens=1000):
    usage = {"model": "home-made", "usage": {"input_tokens": tokens}}
    return json.dumps({"type": "token_usage_record", "payload": usage}) + "\n"


def reply(id, tokens=1000):
    return json.dumps({"id": id, "model": "m", "tokens": {"input": tokens}}) + "\n"


def about(session):
    return json.dumps({"type": "session_meta", "payload": {"session_id": session}}) + "\n"


class Following:
    def __init__(self, agent, folder):
        self.folder, self.meter = folder, meter(agent, price=a_dollar_a_million)
        journal = PRESETS[agent.removeprefix("edda:")].journal
        self.journals = Journals(folder / journal.subfolder, journal.pattern, self.meter)

    def write(self, name, text, mode="a"):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / name).open(mode) as file:
            file.write(text)

    def tokens(self, last_time=True):
        self.journals.read_on(last_time=last_time)
        return self.meter.progress.tokens and self.meter.progress.tokens.total


def test_codex_is_charged_for_its_subagents_and_for_no_other_session(tmp_path):
    codex = Following("codex", tmp_path)
    codex.write(f"{DAY}/rollout-1-{ID}.jsonl", request(1))
    assert codex.tokens() is None, "it has yet to name its session"
    feed(codex.meter, {"type": "thread.started", "thread_id": ID})
    codex.write(f"{DAY}/rollout-2-other.jsonl", about("other") + request(10))
    codex.write("sessions/2026/09/06/rollout-3-child.jsonl", about(ID)[:20])
    (tmp_path / DAY / "rollout-4-folder.jsonl").mkdir()
    assert codex.tokens() == 1
    codex.write("sessions/2026/09/06/rollout-3-child.jsonl", about(ID)[20:] + request(100))
    assert codex.tokens() == 101


def test_geminis_reply_counts_once_though_it_is_torn_repeated_or_written_anew(tmp_path):
    gemini, chats = Following("gemini", tmp_path), "tmp/lane-gh7-1/chats"
    own = f"{chats}/session-2026-{ID[:8]}.jsonl"
    feed(gemini.meter, {"type": "init", "session_id": ID})
    gemini.write(own, reply("a", 1) * 3 + reply("b", 10)[:15])
    assert gemini.tokens(last_time=False) == 1
    gemini.write(own, reply("b", 10)[15:])
    gemini.write(f"{chats}/{ID}/child.jsonl", reply("c", 100))
    gemini.write(f"{chats}/session-2026-ffffffff.jsonl", reply("d", 5))
    assert gemini.tokens() == 111
    gemini.write(own, reply("b", 10) + reply("e", 1000), "w")
    assert gemini.tokens() == 1111
    (tmp_path / own).unlink()
    assert gemini.tokens() == 1111


def pi_session(folder=WORKTREE, id=SESSION):
    return json.dumps({"type": "session", "id": id, "cwd": folder}) + "\n"


def pi_reply(id, tokens):
    message = {"role": "assistant", "usage": {"input": tokens, "cost": {"total": tokens / 100}}}
    return json.dumps({"type": "message", "id": id, "message": message}) + "\n"


def test_pi_under_edda_is_charged_for_no_other_repositorys_lane(tmp_path):
    pi = Following("edda:pi", tmp_path)
    pi.write(f"sessions/a/1_{SESSION}.jsonl", pi_session("/other/lane-gh7") + pi_reply("a", 100))
    pi.write(f"sessions/b/2_{SESSION}0.jsonl", pi_session(id=f"{SESSION}0") + pi_reply("b", 10))
    pi.write(f"sessions/b/3_{SESSION}.jsonl", pi_session() + pi_reply("c", 1))
    assert pi.tokens() == 1


def test_of_a_session_that_pi_resumes_only_this_turn_counts(tmp_path):
    name = f"sessions/a/1_{SESSION}.jsonl"
    Following("edda:pi", tmp_path).write(name, pi_session() + pi_reply("a", 500))
    pi = Following("edda:pi", tmp_path)
    pi.write(name, pi_reply("b", 7))
    assert pi.tokens() == 7
    feed(pi.meter, {"outcome": "done", "cost_usd": 5.07})
    assert (pi.meter.over_budget, pi.meter.finish(0, NOW).cost) == (False, Decimal("0.07"))


def test_claude_under_edda_is_charged_once_for_each_reply_and_for_its_subagents(tmp_path):
    def block(id, tokens, model="m"):
        message = {"id": id, "model": model, "usage": {"input_tokens": tokens}}
        return json.dumps({"type": "assistant", "message": message}) + "\n"

    claude = Following("edda:claude", tmp_path)
    claude.write(f"projects/a/{SESSION}.jsonl", block("a", 1) * 3 + block("x", 0, "<synthetic>"))
    claude.write(f"projects/a/{SESSION}/subagents/agent-1.jsonl", block("b", 10))
    claude.write("projects/a/other.jsonl", block("c", 100))
    claude.write(f"projects/b/{SESSION}.jsonl", '{"cwd": "/other"}\n' + block("d", 1000))
    assert (claude.tokens(), claude.meter.finish(0, NOW).journal_missed) == (11, False)


def test_codex_under_edda_is_known_by_its_folder(tmp_path):
    def begins(id, folder):
        return json.dumps({"type": "session_meta", "payload": {"id": id, "cwd": folder}}) + "\n"

    Following("edda:codex", tmp_path).write(f"{DAY}/rollout-0.jsonl", begins("old", WORKTREE))
    codex = Following("edda:codex", tmp_path)
    codex.write(f"{DAY}/rollout-0.jsonl", request(1000))
    codex.write(f"{DAY}/rollout-1.jsonl", begins("other", "/other") + request(100))
    codex.write(f"{DAY}/rollout-2.jsonl", begins(ID, WORKTREE) + request(1))
    codex.write(f"{DAY}/rollout-3.jsonl", about(ID) + request(10))
    assert codex.tokens() == 11


@posix_only
def test_a_link_or_a_fifo_in_place_of_a_journal_is_passed_over(tmp_path):
    codex = Following("codex", tmp_path)
    feed(codex.meter, {"type": "thread.started", "thread_id": ID})
    codex.write("private", request(10))
    codex.write(f"{DAY}/rollout-1-{ID}.jsonl", request(1))
    (tmp_path / DAY / f"rollout-2-{ID}.jsonl").symlink_to(tmp_path / "private")
    os.mkfifo(tmp_path / DAY / f"rollout-3-{ID}.jsonl")
    assert codex.tokens() == 1


@pytest.mark.parametrize("keeps_journal", [True, False])
def test_a_turn_that_only_writes_its_journal_is_active_until_its_budget(
    lane, tmp_path, price_table, keeps_journal
):
    lane.environ["CODEX_HOME"] = str(tmp_path)
    path = tmp_path / DAY / (f"rollout-1-{ID}.jsonl" if keeps_journal else "elsewhere")
    path.parent.mkdir(parents=True)
    opening = json.dumps({"type": "thread.started", "thread_id": ID})
    working = json.dumps({"type": "item.started", "item": {"type": "reasoning"}})
    agent = f"""
        print({opening!r}, {working!r}, sep="\\n", flush=True)
        while True:
            with open({str(path)!r}, "a") as file:
                file.write({request()!r})
            time.sleep(0.5)
    """
    prices = (Price("home-made", *[Decimal(20)] * 3),)
    lane.launch(agent, Oversight("codex", stall_timeout=3, prices=prices))
    turn = lane.finished().turn
    assert (turn.cause, turn.journal_missed) == (
        "budget" if keeps_journal else "stall",
        not keeps_journal,
    )
