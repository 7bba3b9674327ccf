"""Scheduler entries that wake the manager and let its lanes outlive the wake."""

import plistlib
import shlex
import sys
import zlib
from typing import NamedTuple

from fleetrules_shim.adapters.config import LocalConfig

KINDS = ("systemd", "launchd", "cron")
_WAKE_LIMIT = 1800  # seconds, as for the fleet's Windows task
# A scheduler has none of the shell's variables. These say where things are; none is a secret.
_CARRIED = ("PATH", "HOME", "TMPDIR", "XDG_CONFIG_HOME", "GH_CONFIG_DIR", "GH_HOST")


class Entry(NamedTuple):
    """One file of the scheduler's. `name` is where it goes."""

    name: str
    text: str


def entries(kind: str, local: LocalConfig, interval: int) -> list[Entry]:
    """Raises ValueError for what this scheduler cannot express."""
    name = f"fleetrules-{zlib.crc32(local.checkout.as_posix().encode(errors='replace')):08x}"
    command = [sys.executable, "-E", "-P", "-m", "fleetrules_shim", "tick"]
    command += [
        "--checkout",
        str(local.checkout),
        "--log",
        str(local.state / "manager.log"),
    ]
    settings = [a.place for a in local.assignments if a.tier == "variable"]
    environ = {key: local.environ[key] for key in (*_CARRIED, *settings) if local.environ.get(key)}
    if any("\n" in word for word in (*command, *environ.values())):
        raise ValueError("a path or a variable holds a line end")
    make = {"systemd": _systemd, "launchd": _launchd, "cron": _cron}[kind]
    return make(name, command, environ, interval)


def _systemd(name: str, command: list[str], environ: dict[str, str], interval: int) -> list[Entry]:
    def word(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'

    # Through env, because systemd refuses a program whose own path holds a quote or a backslash.
    start = " ".join(word(part).replace("$", "$$") for part in ("/usr/bin/env", *command))
    service = [
        "[Unit]",
        "Description=One wake of the fleet's manager",
        "",
        "[Service]",
        "Type=oneshot",
        "# Lanes must outlive the wake that starts them.",
        "KillMode=process",
        f"TimeoutStartSec={_WAKE_LIMIT}",
        *(f"Environment={word(f'{key}={value}')}" for key, value in environ.items()),
        f"ExecStart={start}",
    ]
    timer = [
        "[Unit]",
        "Description=Wake the fleet's manager",
        "",
        "[Timer]",
        "OnActiveSec=10",
        f"OnUnitActiveSec={interval}",
        "AccuracySec=5",
        "",
        "[Install]",
        "WantedBy=timers.target",
    ]
    return [
        Entry(f"~/.config/systemd/user/{name}.{suffix}", "\n".join(lines) + "\n")
        for suffix, lines in (("service", service), ("timer", timer))
    ]


def _launchd(name: str, command: list[str], environ: dict[str, str], interval: int) -> list[Entry]:
    job = {
        "Label": name,
        "ProgramArguments": command,
        "EnvironmentVariables": environ,
        "StartInterval": interval,
        "RunAtLoad": True,
        "AbandonProcessGroup": True,
    }
    return [Entry(f"~/Library/LaunchAgents/{name}.plist", plistlib.dumps(job).decode())]


def _cron(_: str, command: list[str], environ: dict[str, str], interval: int) -> list[Entry]:
    minutes = max(1, interval // 60)  # never less often than asked, or others would call us silent
    when = f"*/{minutes} * * * *" if minutes < 60 else f"0 */{min(minutes // 60, 23)} * * *"
    line = shlex.join(["env", *(f"{key}={value}" for key, value in environ.items()), *command])
    return [Entry("crontab -e", f"{when} " + line.replace("%", "\\%") + " >/dev/null 2>&1\n")]
