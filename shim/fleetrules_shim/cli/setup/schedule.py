"""Scheduler entries that wake the manager and let its lanes outlive the wake."""

import os
import plistlib
import shlex
import sys
import zlib
from typing import NamedTuple

from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.cli.setup import env_file

KINDS = ("systemd", "launchd", "cron", "kubernetes")
WAKE_LIMIT = 1800  # seconds, as for the fleet's Windows task
_LONGEST_CRON_LINE = 990  # Debian's cron refuses a command of about 1,000 bytes


class Entry(NamedTuple):
    """One file of the scheduler's. `name` is where it goes."""

    name: str
    text: str


class Schedule(NamedTuple):
    """`variables` is a file that the entries need, where they have no room for the variables."""

    entries: list[Entry]
    variables: Entry | None = None


def make(kind: str, local: LocalConfig, environ: dict[str, str], interval: int) -> Schedule:
    """`environ` holds no secret. Raises ValueError for what this scheduler cannot express."""
    name = f"fleetrules-{zlib.crc32(local.checkout.as_posix().encode(errors='replace')):08x}"
    command = [sys.executable, "-E", "-P", "-m", "fleetrules_shim", "tick"]
    command += ["--checkout", str(local.checkout), "--log", str(local.state / "manager.log")]
    keys = ["--env-file", str(env_file.keys_path())]
    for place, word in (*(("a path", word) for word in (*command, *keys)), *environ.items()):
        if "\n" in word or "\r" in word:
            raise ValueError(f"{place} holds a line end, which a scheduler cannot carry")
    write = {"systemd": _systemd, "launchd": _launchd, "cron": _cron}[kind]
    entries = write(name, [*command, *keys], environ, interval)
    if kind != "cron" or _fits_cron(entries):
        return Schedule(entries)

    beside = Entry(str(env_file.keys_path().with_name(f"{name}.env")), env_file.text_of(environ))
    entries = _cron(name, [*command, "--env-file", beside.name, *keys], {}, interval)
    if not _fits_cron(entries):
        raise ValueError("the paths of the checkout and its state are too long for a cron line")
    return Schedule(entries, beside)


def _fits_cron(entries: list[Entry]) -> bool:
    return len(os.fsencode(entries[0].text)) <= _LONGEST_CRON_LINE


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
        f"TimeoutStartSec={WAKE_LIMIT}",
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


def cron_times(interval: int) -> str:
    minutes = max(1, interval // 60)  # never less often than asked, or others would call us silent
    return f"*/{minutes} * * * *" if minutes < 60 else f"0 */{min(minutes // 60, 23)} * * *"


def _cron(_: str, command: list[str], environ: dict[str, str], interval: int) -> list[Entry]:
    when = cron_times(interval)
    line = shlex.join(["env", *(f"{key}={value}" for key, value in environ.items()), *command])
    return [Entry("crontab -e", f"{when} " + line.replace("%", "\\%") + " >/dev/null 2>&1\n")]
