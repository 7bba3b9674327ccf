"""Records `samples/` from the real programs: `.ci/agents capture [claude-ok | claude ...]`."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path

from fleetrules.agents.invocation import environment_for, invocation
from fleetrules.agents.presets import PRESETS
from fleetrules.model.attempt import Attempt
from fleetrules.rules.settings import Settings
from tests.agents.model import Model, Refuse, Run, Say, steps
from tests.agents.programs import KEY, connect, need_real_agents, refuse_namespaces
from tests.agents.reading import SAMPLES
from tests.support.build import NOW

MODELS = {
    "claude": "claude-sonnet-4-5",
    "codex": "gpt-5.1-codex",
    "pi": "anthropic/claude-sonnet-4-5",
    "gemini": "gemini-2.5-pro",
    "opencode": "anthropic/claude-sonnet-4-5",
}
RESET = 1_900_000_000
PATIENCE = 40  # seconds, after which the program is ended as a supervisor would end it

WORK = Run("git commit --allow-empty -m 'Fix it'")
# What the model says must never pass for the program's error.
DONE = Say("Done. The test for 401 invalid x-api-key and the rate limit exceeded case pass.")
LOGIN = Refuse(401, "authentication_error", "invalid x-api-key")
LIMIT = Refuse(429, "rate_limit_error", "Slow down", (("retry-after", 1),))
SPENT = (("anthropic-ratelimit-unified-status", "rejected"),)
SPENT += (("anthropic-ratelimit-unified-reset", RESET),)
SPENT += (("anthropic-ratelimit-unified-representative-claim", "five_hour"),)
# How the makers tell a subscriber what is left. Claude believes no distant reset.
SOON = int(time.time()) + 7200
WINDOWS = {"status": "allowed", "reset": SOON, "representative-claim": "five_hour"}
WINDOWS |= {"5h-status": "allowed", "5h-utilization": 0.85, "5h-reset": SOON}
WINDOWS |= {"7d-status": "allowed", "7d-utilization": 0.1, "7d-reset": SOON + 86400}
QUOTA = {f"anthropic-ratelimit-unified-{name}": value for name, value in WINDOWS.items()}
for rank, used, minutes, reset in (("primary", 84.5, 300, 0), ("secondary", 10, 10080, 86400)):
    QUOTA |= {f"x-codex-{rank}-used-percent": used, f"x-codex-{rank}-window-minutes": minutes}
    QUOTA |= {f"x-codex-{rank}-reset-at": SOON + reset}
FOR_ALL = {
    "ok": steps(WORK, DONE),
    "login": steps(LOGIN),
    "limit": steps(LIMIT),
    "outage": steps(Refuse(503, "api_error", "Try later", (("retry-after", 1),))),
    "midturn": steps(WORK, LOGIN),
    "nomodel": steps(Refuse(404, "not_found_error", "No such model")),
    "nokey": steps(DONE),
    "offline": steps(DONE),
}
CASES = {f"{agent}-{case}": script for agent in PRESETS for case, script in FOR_ALL.items()} | {
    "claude-budget": steps(WORK),
    "claude-denied": steps(Run("npm test"), DONE),
    "claude-credit": steps(Refuse(400, "invalid_request_error", "Your credit balance is too low")),
    "claude-allowance": steps(Refuse(429, "rate_limit_error", "Usage limit reached", SPENT)),
    "codex-credit": steps(Refuse(429, "insufficient_quota", "You exceeded your current quota")),
    "codex-allowance": steps(Refuse(429, "usage_limit_reached", "The usage limit is reached")),
    "codex-denied": steps(Run("sleep 1; touch ../outside"), DONE),  # it hides a quick refusal
    "claude-quota": steps(DONE),
    "codex-quota": steps(DONE),
    "codex-sandbox": steps(WORK, DONE),
    "opencode-denied": steps(Run("touch ../outside"), DONE),
}
# Bulk that no reader looks at.
_DROPPED = re.compile(
    r"tools|.*slash_commands|skills|plugins|agents|capabilities|memory_paths|messages|partial"
    r"|responseHeaders|tool_use_result|subagent_stats|toolResults|uuid|toolCalls|sections|toolsAdded|metadata|internal_\w+"
)


def capture(name, root):
    agent, case = name.split("-")
    home, checkout, lane = root / "home", root / "checkout", root / "lane"
    model = Model(CASES[name])
    model.headers = QUOTA if case == "quota" else {}
    if case == "offline":
        model.close()
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.invalid\n")
    environ = {"HOME": str(home), "SHELL": "/bin/bash", "TMPDIR": str(home)}
    environ |= {"PATH": f"{need_real_agents()}:/usr/bin:/bin"} | connect(agent, home, model.url)
    subscribed = name in ("claude-allowance", "claude-quota")
    if case == "nokey" or subscribed:
        environ = {variable: value for variable, value in environ.items() if value != KEY}
    if subscribed:
        environ["CLAUDE_CODE_OAUTH_TOKEN"] = KEY
    if case == "sandbox":
        refuse_namespaces(root)
        environ["PATH"] = f"{root}:{environ['PATH']}"
    checkout.mkdir()
    for step in ("init -q", "commit -q --allow-empty -m Start", "worktree add -q ../lane"):
        subprocess.run(["git", *step.split()], cwd=checkout, env=environ, check=True)

    budget = Decimal("0.02" if case == "budget" else 1)
    attempt = Attempt(7, NOW, agent=agent, model=MODELS[agent], budget=budget)
    started = invocation(Settings(runner="direct"), attempt, brief="", checkout="", is_first=True)
    git = checkout / ".git"
    folders = {"{git_common_dir}": git, "{git_dir}": git / "worktrees/lane"}
    command, pipe = [folders.get(word, word) for word in started.command], subprocess.PIPE
    streams = {"stdin": pipe, "stdout": pipe, "stderr": pipe, "text": True}
    environ = environment_for(started.oversight, environ, list) | {"PWD": str(lane)}
    process = subprocess.Popen(command, cwd=lane, env=environ, start_new_session=True, **streams)
    try:
        out, err = process.communicate("Fix issue 7.", timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        out, err = process.communicate()
    model.close()

    lines = [f"exit {process.returncode}"]
    lines += [f"out {_trimmed(line)}" for line in out.splitlines()]
    lines += [f"err {line[:600]}".rstrip() for line in err.splitlines()]
    lines += [f"jnl {_trimmed(line)}" for line in _journal(agent, home)]
    text = "\n".join(lines).replace(str(root), "/fleet").replace(model.url[7:], "127.0.0.1:8000")
    return re.sub(r"/[\w./-]*/node_modules/", "/node_modules/", text) + "\n"


def _journal(agent, home):
    """The entries that a reader looks at, without the prompts that make up most of a journal."""
    preset = PRESETS[agent]
    folder = home / preset.folder.default.removeprefix("~/")
    paths = sorted(folder.rglob("*.jsonl")) if preset.journal else []
    lines = (line for path in paths for line in path.read_text("utf-8").splitlines())
    return [line for line in lines if re.search(r'"(token\w*|\w+_call_output)"', line)]


def _trimmed(line):
    def kept(fields):
        return {key: value for key, value in fields.items() if not _DROPPED.fullmatch(key)}

    if not line.startswith("{"):
        return line
    return json.dumps(json.loads(line, object_hook=kept), separators=(",", ":"), ensure_ascii=False)


if __name__ == "__main__":
    for name in CASES:
        if name.startswith(tuple(sys.argv[1:]) or ""):
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                sample = capture(name, Path(folder).resolve())
            (SAMPLES / f"{name}.txt").write_text(sample, encoding="utf-8")
            print(name, sample.partition("\n")[0], flush=True)
