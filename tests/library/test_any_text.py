"""No text crashes a parser, or the plan that follows."""

import json

from hypothesis import given
from hypothesis import strategies as st
from returns.pipeline import is_successful
from returns.result import Result

from fleetrules import Comment, Plan, Rules, Snapshot, board_from_gh, from_json, to_json
from fleetrules.formats import protocol, script_files
from fleetrules.formats.text import decode, quote
from fleetrules.rules import precedence
from tests.library.situations import SITUATIONS
from tests.support.build import NOW, board_issue, pull, ready, scene

# Pure noise never gets past a parser's first check, so it is mixed with the words that matter.
WORDS = [
    *(
        "\n",
        "\r\n",
        " ",
        "\t",
        "`",
        "```",
        "~~",
        "<!--",
        "-->",
        "\ufeff",
        "\ud800",
        "{",
        "}",
        '"',
        ",",
    ),
    *(
        "## Operator rules\n",
        "## 管理者自訂\n",
        "- **R14** ",
        "5",
        "９",
        "²",
        "1e999",
        "9" * 30,
        " USD",
        "$",
    ),
    *("`manager.", "max-lanes", "daily-budget", "hold-labels", " = ", "lane-gh7\t7\t", "gh7"),
    *(
        "taking: ",
        "4090/manager at ",
        "0001-01-01T00:00:00+05:00",
        "2026-09-05T00:00:00Z",
        "blocked: ",
    ),
    *(
        "needs-operator: ",
        "resolved: ",
        "manager: no rule for ",
        "R2 collision: #",
        "+- 2026-09-05 ",
    ),
    *("manager: R8 rule appended by ", "manager-tick: FAILED ", "Cost: $", '{"cost_usd":'),
    "in-progress 1 · blocked 0 · needs-operator 0 · cost today $0.00 · wake ",
]
texts = st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=25).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)


@given(texts)
def test_any_rules(text):
    plan = scene(
        ready(7), board_issue("manager: no rule for x"), rules=Rules(f"## Operator rules\n{text}")
    ).plan()
    assert plan.verdict(7).reason in ("dispatch", "withheld", "budget", "no_free_lane")
    assert bool(plan.failures) == (plan.verdict(7).reason == "withheld")


@given(texts, texts, texts)
def test_any_comment_title_or_branch(on_issue, on_board, title):
    plan = scene(
        ready(7, on_issue, title=title), board_issue(on_board), pull(9, title, title=title)
    ).plan()
    assert [line.kind for line in protocol.read_comment(Comment(1, plan.status.body))] == ["status"]
    assert is_successful(from_json(Plan, to_json(plan).encode().decode()))


@given(texts)
def test_any_quotation_is_no_protocol_line(text):
    assert not protocol.read_comment(Comment(1, f"x {quote(text)}"))


@given(texts, st.binary())
def test_any_receipt_or_state_file(text, data):
    assert isinstance(script_files.parse_done(data, "x"), Result)
    assert isinstance(decode(data, "x"), Result)
    assert script_files.has_exit_line([b"\n=== EXIT ", data])
    for row in (script_files.dispatched_row, script_files.reaped_row, script_files.cost_row):
        rows, unknown = script_files.parse_table(text, "x", row)
        assert rows or unknown or not text.removeprefix("\ufeff").strip()


@given(texts | values.map(json.dumps))
def test_any_json(text):
    assert not is_successful(from_json(Snapshot, text))
    assert isinstance(precedence.parse_ledger(text), Result)
    assert isinstance(board_from_gh(text, text, taken_at=NOW), Result)


@given(
    st.sampled_from(["lane_died", "breaker_trips", "killed_between_patch_and_append"]),
    st.data(),
    values,
)
def test_a_snapshot_with_any_value_anywhere_is_refused_or_planned(name, data, value):
    document = node = json.loads(to_json(SITUATIONS[name]()))
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key]):
            break
        node = node[key]
    node[key] = value
    loaded = from_json(Snapshot, json.dumps(document), "x.json")
    assert loaded.unwrap().plan().status.line if is_successful(loaded) else loaded.failure().reason
