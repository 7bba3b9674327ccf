"""The makers' own programs: where ours are, and how each is pointed at the scripted model."""

import json
import os
import socket

import pytest

# `.ci/agents` sets this to its install of them, once it has cut the network off.
AGENT_PATH = os.environ.get("FLEETRULES_AGENT_PATH", "")
KEY = "made-up-key-for-a-scripted-model"
NO_NAMESPACE = "bwrap: setting up uid map: Permission denied"


def need_real_agents():
    """The PATH that has them, or a skip."""
    if not AGENT_PATH:
        pytest.skip("real agents run only under .ci/agents, in a network that has only loopback")
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "an agent could reach its maker"
    return AGENT_PATH


def connect(agent, home, url):
    """Write the agent's settings under `home`, and return the variables that log it in."""
    variables, files = _LOGINS[agent](url)
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return variables


def refuse_namespaces(folder):
    """Put a `bwrap` into this folder that fails as it does on stock Ubuntu 24.04."""
    (folder / "bwrap").write_text(
        '#!/bin/sh\n[ "$1" = --help ] && { echo --argv0 --perms --as-pid-1; exit; }\n'
        f"echo '{NO_NAMESPACE}' >&2; exit 1\n"
    )
    (folder / "bwrap").chmod(0o755)


def _claude(url):
    quick = {"CLAUDE_CODE_MAX_RETRIES": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url} | quick, {}


def _codex(url):
    settings = f"""
        model_provider = "scripted"
        check_for_update_on_startup = false
        [analytics]
        enabled = false
        [sandbox_workspace_write]
        exclude_slash_tmp = true  # the checkout is there, and the sandbox must not cover it
        [model_providers.scripted]
        name = "scripted"
        base_url = "{url}/v1"
        env_key = "OPENAI_API_KEY"
        request_max_retries = 0
        stream_max_retries = 1
    """
    return {"OPENAI_API_KEY": KEY}, {".codex/config.toml": settings}


def _pi(url):
    files = {
        ".pi/agent/models.json": {"providers": {"anthropic": {"baseUrl": url}}},
        ".pi/agent/settings.json": {"retry": {"maxRetries": 1, "baseDelayMs": 10}},
    }
    return {"ANTHROPIC_API_KEY": KEY, "PI_OFFLINE": "1", "PI_TELEMETRY": "0"}, files


def _gemini(url):
    settings = {
        "general": {"enableAutoUpdate": False, "maxAttempts": 2},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    }
    variables = {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url}
    return variables, {".gemini/settings.json": settings}


def _opencode(url):
    downloads = ("AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "MODELS_FETCH")
    settings = {"provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}}}
    variables = {"ANTHROPIC_API_KEY": KEY} | {f"OPENCODE_DISABLE_{n}": "1" for n in downloads}
    return variables, {".config/opencode/opencode.json": settings}


_LOGINS = {"claude": _claude, "codex": _codex, "pi": _pi, "gemini": _gemini, "opencode": _opencode}
