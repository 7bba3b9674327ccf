"""Which of the manager's variables a lane gets. Patterns ignore case, as Windows does."""

import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase

LANE_TOKEN = "FLEETRULES_LANE_GH_TOKEN"
GH_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
# Reads git's settings in their order, each as its scope, its name and its value.
GitSettings = Callable[[], list[tuple[str, str, str]]]

TELEMETRY_REFUSALS = (
    *("DO_NOT_TRACK", "DISABLE_ERROR_REPORTING", "OTEL_SDK_DISABLED", "*DISABLE_TELEMETRY"),
    *("*_TELEMETRY_DISABLED", "*_TELEMETRY_OPTOUT", "*_NO_TELEMETRY", "*_NO_ANALYTICS"),
)
WINDOWS_OWN = (
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "OS", "PSMODULEPATH"),
    *("USERPROFILE", "USERNAME", "USERDOMAIN", "HOMEDRIVE", "HOMEPATH", "COMPUTERNAME"),
    *("APPDATA", "LOCALAPPDATA", "PROGRAMDATA", "ALLUSERSPROFILE", "PUBLIC"),
    *("PROGRAMFILES*", "PROGRAMW6432", "COMMONPROGRAM*", "PROCESSOR_*", "NUMBER_OF_PROCESSORS"),
)
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY")
CERTIFICATES = (
    *("SSL_CERT_*", "GIT_SSL_CA*", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)
_ALWAYS_PASSED = (
    *TELEMETRY_REFUSALS,
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "XDG_*"),
    *("LANG", "LANGUAGE", "LC_*", "TMPDIR", "TEMP", "TMP"),
    *PROXIES,
    *CERTIFICATES,
    *("GIT_*", "GCM_*", "EMAIL", "GNUPGHOME", "SSH_*"),
    *("GH_*", "GITHUB_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "DBUS_SESSION_BUS_ADDRESS"),  # keyring
    *("MSYS", "MSYSTEM", *WINDOWS_OWN),
)
# These would send the agent's work to another repository or folder. A git hook has them set.
_NEVER_PASSED = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_PREFIX"),
    *("GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES"),
    *("GIT_NAMESPACE", "GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_QUARANTINE_PATH"),
    *("GIT_CONFIG", "OLDPWD"),
    "EDDA_MANAGER_NOTIFY_COMMAND",  # and this one may hold a webhook
)

# For the agents that can use any provider. Not `*_API_KEY`: most such keys are no model's.
USUAL_KEYS = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_OAUTH_TOKEN", "OPENAI_API_KEY", "AZURE_OPENAI_API_KEY"),
    *("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "OPENROUTER_API_KEY", "XAI_API_KEY"),
    *("MISTRAL_API_KEY", "DEEPSEEK_API_KEY", "GROQ_API_KEY", "CEREBRAS_API_KEY"),
    *("FIREWORKS_API_KEY", "TOGETHER_API_KEY", "DEEPINFRA_API_KEY", "MOONSHOT_API_KEY"),
    *("KIMI_API_KEY", "MINIMAX_API_KEY", "ZAI_API_KEY", "ZHIPU_API_KEY", "DASHSCOPE_API_KEY"),
    *("AI_GATEWAY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK", "COPILOT_GITHUB_TOKEN", "HF_TOKEN"),
)
EVERY_PROVIDER = (
    *("ANTHROPIC_*", "OPENAI_*", "AZURE_OPENAI_*", "GEMINI_*", "GOOGLE_*", "OPENCODE_API_KEY"),
    *("MINIMAX_*", "XIAOMI_*", "CLOUDFLARE_API_KEY", "CLOUDFLARE_ACCOUNT_ID"),
    *(key for key in USUAL_KEYS if not key.startswith(("ANTHROPIC", "OPENAI", "GEMINI", "GOOGLE"))),
)


def lane_environment(environ: Mapping[str, str], patterns: Iterable[str] | None) -> dict[str, str]:
    """A lane's variables: those that any program needs, and those that `patterns` match.

    `None` matches all. A pattern `NAME=value` sets a default for that variable.
    """
    wanted = ["*"] if patterns is None else [*_ALWAYS_PASSED, *patterns]
    defaults = dict(pattern.split("=", 1) for pattern in wanted if "=" in pattern)
    return defaults | {
        name: value
        for name, value in environ.items()
        if name.upper() not in _NEVER_PASSED and matches(name, wanted)
    }


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)


def git_parameters(settings: Iterable[tuple[str, str]]) -> str:
    """git's settings as `GIT_CONFIG_PARAMETERS` takes them, which is in no other quoting."""
    return " ".join("'" + f"{name}={value}".replace("'", "'\\''") + "'" for name, value in settings)


def git_config_text(settings: Iterable[tuple[str, str]]) -> str:
    """git's settings as a file."""

    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'

    lines = []
    for name, value in settings:
        section, *middle, key = name.split(".")
        heading = f"{section} {quoted('.'.join(middle))}" if middle else section
        lines.append(f"[{heading}]\n\t{key} = {quoted(value)}\n")
    return "".join(lines)


def with_git_settings(
    environ: Mapping[str, str], settings: Iterable[tuple[str, str]]
) -> dict[str, str]:
    """The variables with git settings that outrank those of any file or of `GIT_CONFIG_COUNT`."""
    both = f"{environ.get('GIT_CONFIG_PARAMETERS', '')} {git_parameters(settings)}"
    return {**environ, "GIT_CONFIG_PARAMETERS": both.strip()}
