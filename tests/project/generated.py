"""The parts of the docs that are drawn from the code: python -m tests.project.generated"""

import contextlib
import io
import json
import os
import re
from itertools import groupby
from pathlib import Path
from unittest import mock

from fleetrules import Plan, Rules, Snapshot
from fleetrules.agents.causes import CONSEQUENCES
from fleetrules.holds import holds_by_code
from fleetrules.model.attempt import TRANSITIONS
from fleetrules.rules.precedence import resolve
from fleetrules.rules.settings import TABLE, show
from fleetrules_shim.cli.plan import show_plan
from tests.project.schemas import schema_of
from tests.project.types_page import action_types, input_types, plan_types, word_types
from tests.support import build, night

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(header, rows):
    head, *body = (f"| {' | '.join(cells)} |\n" for cells in (header, *rows))
    return "".join([head, "|---" * len(header) + "|\n", *body])


# What a checkout really gets, where that is not the library's default. `test_init.py` checks these.
REAL_DEFAULTS = {
    "repo": "origin's repository",
    "board-issue": "none; `init` finds or makes one",
    "machine": "the host's name",
    "state": "`~/.edda-fleet-manager`; a new folder after `init`",
    "lanes-dir": "`$TMPDIR/edda-lanes`; a new folder after `init`",
    "lane-root": "`~/edda-lanes`; a new folder after `init`",
    "agent": "pi; the one that you name after `init`",
    "runner": "edda; direct after `init`",
    "confinement": "guard; sandbox after `init`, if that works",
    "rules-file": "`docs/fleet/rules.md`",
    "base-branch": "origin's default branch",
    "model": "the agent's own choice",
}
STARTER = resolve(Rules((ROOT / "shim/fleetrules_shim/cli/starter-rules.md").read_text("utf-8")))


def default_of(setting):
    built_in, starter = show(setting.default), show(STARTER.value(setting.name))
    usual = built_in if starter == built_in else f"{built_in}; {starter} after `init`"
    return REAL_DEFAULTS.get(setting.name, usual)


def meaning_of(setting):
    """With the values that it takes, where the default does not show them."""
    words = setting.type.description
    if bounds := re.fullmatch(r"a whole number from (\S+ to \S+)", words):
        return f"{setting.meaning} From {bounds[1]}."
    shape = {"a JSON array": " An array.", "a JSON object": " A table."}
    return setting.meaning + next((shape[start] for start in shape if words.startswith(start)), "")


def settings_table(*scopes):
    def name(setting):
        is_usual = setting.variable == "EDDA_MANAGER_" + setting.name.upper().replace("-", "_")
        marks = "†" if setting.scope == "cap" else "" if is_usual else f", `{setting.variable}`"
        return f"`{setting.name}`{marks}"

    rows = (setting for setting in TABLE.values() if setting.scope in scopes)
    cells = ([name(s), default_of(s), meaning_of(s)] for s in rows)
    return table(["Name", "Default", "Meaning"], cells)


def shared_settings():
    return settings_table("shared", "cap")


def local_settings():
    return settings_table("local", "vital")


def transitions():
    return table(["From", "To", "When"], ([*move, when] for move, when in TRANSITIONS.items()))


def reasons():
    waits = {"operator": "For you", "time": "For time", "board": "For the board"}
    groups = groupby(holds_by_code().values(), key=lambda hold: hold.waits_for)
    return "".join(
        f"- **{waits.get(kind, 'For nothing')}:** {', '.join(map(reason, rows))}.\n"
        for kind, rows in groups
    )


def reason(hold):
    is_plain = hold.words == hold.code.replace("_", " ")
    return f"`{hold.code}`" if is_plain else f"`{hold.code}` ({hold.words})"


def summary_sample():
    return f"```text\n{sample().summary()}```\n"


def consequences():
    halts = {
        "login": "`relogin` alarm; that agent stops",
        "pause": "That model pauses",
        "failing": "Counts toward `dispatch failing`",
        None: "",
    }
    cells = (
        [
            c.words[0].upper() + c.words[1:],
            "yes" if c.uses_attempt else "no",
            c.released,
            halts[c.halt] + ("; `unavailable` alarm" if cause == "no_model" else ""),
        ]
        for cause, c in CONSEQUENCES.items()
    )
    return table(["Cause", "Uses an attempt", "Claim released", "Then"], cells)


def sample():
    running, dead = build.attempt(41, minutes_ago=12), build.attempt(38, minutes_ago=35)
    return build.scene(
        *(running, build.alive(running), build.claimed(running, title="Cache the index")),
        *(dead, build.ended(dead, build.turn("0.17")), build.claimed(dead, title="Port to ARM")),
        build.ready(44, labels=["P0"], title="Fix the login loop"),
        build.ready(42, title="修正日期解析"),
        build.ready(43, title="Drop the old API", blocked_by=("#41",)),
        rules=build.rules("max-lanes = 2"),
        spent=["1.25"],
    ).plan()


def plan_sample():
    with (
        mock.patch.dict(os.environ, COLUMNS="80"),
        contextlib.redirect_stdout(io.StringIO()) as out,
    ):
        show_plan(sample())
    return f"```text\n$ fleetrules plan\n{out.getvalue()}```\n"


def report_sample():
    shown = night.shown(*night.ordinary(), rules=night.WITH_REPAIRS)
    return f"```text\n$ fleetrules report --since 12h\n{shown}```\n"


def short_report_sample():
    shown = night.shown(*night.short(), rules=night.WITH_REPAIRS)
    sections = shown.split("\n\n")[1:-1]  # without the last wake and the totals
    return "```text\n$ fleetrules report\n" + "\n\n".join(sections) + "\n```\n"


def status_sample():
    status = build.scene(*night.short(), build.ready(43, blocked_by=("#41",))).plan().status
    return "".join(f"> {line}".rstrip() + "\n" for line in status.body.split("\n"))


def current():
    """Each generated or partly generated file, as it should be."""
    blocks = (
        shared_settings,
        local_settings,
        transitions,
        consequences,
        plan_sample,
        reasons,
        summary_sample,
        report_sample,
        short_report_sample,
        input_types,
        plan_types,
        action_types,
        word_types,
        status_sample,
    )
    makers = {make.__name__: make for make in blocks}
    files = {
        page: BLOCK.sub(
            lambda found: found[1] + makers[found[2]]() + found[3], page.read_text("utf-8")
        )
        for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    }
    for kind in (Snapshot, Plan):
        path = ROOT / f"docs/schemas/{kind.__name__.lower()}.json"
        files[path] = json.dumps(schema_of(kind), indent=1) + "\n"
    return files


if __name__ == "__main__":
    for path, text in current().items():
        path.write_bytes(text.encode())
