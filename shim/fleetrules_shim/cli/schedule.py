"""`schedule`: scheduler entries that wake the manager and let its lanes outlive the wake."""

import html
import json
import os
import plistlib
import re
import shlex
import subprocess
import sys
import zlib
from argparse import ArgumentParser, Namespace
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from fleetrules.formats.text import scrubber
from fleetrules.kubernetes import manifest
from fleetrules.rules import precedence
from fleetrules.rules.settings import TABLE
from fleetrules_shim.adapters.kubernetes.site import read_origin, read_template
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.checkout import config, keys
from fleetrules_shim.checkout.config import LocalConfig
from fleetrules_shim.checkout.finding import find_checkout
from fleetrules_shim.cli.common import Refusal, print_json
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.cli.tick import command_for
from fleetrules_shim.cli.variables import left_behind, wake_variables
from fleetrules_shim.system.files import require_utf8

_KINDS = ("systemd", "launchd", "cron", "windows", "kubernetes")
_OF_THE_SYSTEM = {"darwin": "launchd", "linux": "systemd", "win32": "windows"}
_WAKE_LIMIT = 1800  # seconds, as for the fleet's Windows task
_LONGEST_CRON_LINE = 990  # Debian's cron refuses a command of about 1,000 bytes
# By default a task does not start on battery, and runs at a low priority that its lanes inherit.
_WINDOWS_TASK = """\
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>Wake the fleet's manager</Description></RegistrationInfo>
  <Triggers>
    <TimeTrigger>
      <StartBoundary>2020-01-01T00:00:00</StartBoundary>
      <Repetition><Interval>PT{minutes}M</Interval></Repetition>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="Author"><LogonType>InteractiveToken</LogonType></Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <StartWhenAvailable>true</StartWhenAvailable>
    <ExecutionTimeLimit>PT{limit}M</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>{program}</Command>
      <Arguments>{arguments}</Arguments>
    </Exec>
  </Actions>
</Task>
"""


def schedule_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--json")
    parser.add_argument("kind", nargs="?", choices=_KINDS, help="default: this system's own")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the files there instead")
    volume = "for kubernetes: the class of the state's volume, where there is no default"
    parser.add_argument("--storage-class", default="", metavar="NAME", help=volume)


def schedule(options: Namespace) -> int:
    kind = options.kind or _OF_THE_SYSTEM.get(sys.platform, "cron")
    # Without the keys file, which must not be copied into the entry.
    local = config.open_config(find_checkout(options.checkout), os.environ)
    machine = Machine(local, writes=False)
    policy = machine.policy(offline=False)
    interval = policy.settings.interval
    if kind == "kubernetes":
        return _schedule_in_cluster(options, machine, interval)
    needed, keys_file = wake_variables(machine.local.environ, policy), keys.keys_path()
    kept = keys.read(keys_file)
    if kind == "launchd":  # it gives each job its own, which changes with every boot
        needed.public.pop("SSH_AUTH_SOCK", None)
    entries, variables = _scheduler_files(kind, machine.local, needed.public, interval)
    notes = [f"a wake reads its keys from {keys_file}: NAME=value lines, for you alone (chmod 600)"]
    carried = {*needed.public, *needed.secret_names, *kept}
    if left := left_behind(machine.local.environ, policy, carried):
        notes.append(
            f"only this shell gives an agent these; add any that it needs: {', '.join(left)}"
        )
    if missing := [name for name in needed.secret_names if name not in kept]:
        notes.append(f"set in this shell, and not yet in that file: {', '.join(missing)}")
    if variables:
        keys.write(Path(variables.name), variables.text)
        notes.append(f"wrote {variables.name}, since the entry has no room for the variables")
    if kind == "windows":
        file = Path(options.out or "") / entries[0].name
        notes.append(f'register it with: schtasks /Create /TN {file.stem} /XML "{file}"')
    if kind == "launchd":
        notes.append(f"start it with: launchctl bootstrap gui/$(id -u) {entries[0].name}")
    if options.json:
        files = [entry._asdict() for entry in entries]
        print_json(files=files, keys_file=str(keys_file), missing_keys=missing, left_behind=left)
        return 0
    print(*notes, sep="\n", file=sys.stderr)  # stdout is for the scheduler
    for entry in entries:
        if options.out and kind != "cron":
            _write_into(options.out, entry)
        else:
            print(f"# {entry.name}\n{entry.text}" if len(entries) > 1 else entry.text.rstrip())
    return 0


class _File(NamedTuple):
    """A file to be written. `name` says where it goes."""

    name: str
    text: str


def _write_into(folder: Path, file: _File) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / Path(file.name).name
    target.write_bytes(file.text.encode())
    print(f"wrote {target}")


def _scheduler_files(
    kind: str, local: LocalConfig, environ: dict[str, str], interval: int
) -> tuple[list[_File], _File | None]:
    """The scheduler's files, and a file of variables if they have no room for them.

    `environ` must hold no secret. Refuse what this scheduler cannot express.
    """
    name = f"fleetrules-{zlib.crc32(local.checkout.as_posix().encode(errors='replace')):08x}"
    command = [*command_for(local.checkout), "--log", str(local.state / "manager.log")]
    keys_flag = ["--env-file", str(keys.keys_path())]
    for place, word in (*(("a path", word) for word in (*command, *keys_flag)), *environ.items()):
        if "\n" in word or "\r" in word:
            raise Refusal(f"{place} holds a line end, which a scheduler cannot carry")
        require_utf8(word)
    if kind in ("systemd", "launchd"):
        write = _systemd if kind == "systemd" else _launchd
        return write(name, [*command, *keys_flag], environ, interval), None

    variables = _File(str(keys.keys_path().with_name(f"{name}.env")), keys.text_of(environ))
    with_file = [*command, "--env-file", variables.name, *keys_flag]
    if kind == "windows":
        return [_File(f"{name}.xml", _windows_task(with_file, interval))], variables
    for words, inline, file in (
        ([*command, *keys_flag], environ, None),
        (with_file, {}, variables),
    ):
        if len(os.fsencode(line := _cron_line(words, inline, interval))) <= _LONGEST_CRON_LINE:
            return [_File("crontab -e", line)], file
    raise Refusal("the paths of the checkout and its state are too long for a cron line")


def _systemd(name: str, command: list[str], environ: dict[str, str], interval: int) -> list[_File]:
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
        _File(f"~/.config/systemd/user/{name}.{suffix}", "\n".join(lines) + "\n")
        for suffix, lines in (("service", service), ("timer", timer))
    ]


def _launchd(name: str, command: list[str], environ: dict[str, str], interval: int) -> list[_File]:
    job = {
        "Label": name,
        "ProgramArguments": command,
        "EnvironmentVariables": environ,
        "StartInterval": interval,
        "RunAtLoad": True,
        "AbandonProcessGroup": True,
        "ProcessType": "Interactive",  # or launchd throttles the wake, and every lane with it
    }
    return [_File(f"~/Library/LaunchAgents/{name}.plist", plistlib.dumps(job).decode())]


def _windows_task(command: list[str], interval: int) -> str:
    """In ASCII with no declaration, so that it reads the same in any encoding."""
    python, arguments = Path(command[0]), subprocess.list2cmdline(command[1:])
    if (windowless := python.with_name("pythonw.exe")).exists():
        python = windowless
    if found := re.search(r"%[^%\s]+%", f"{python} {arguments}"):
        raise Refusal(f"a path holds {found[0]}, which Task Scheduler would take for a variable")
    task = _WINDOWS_TASK.format(
        minutes=max(1, interval // 60),
        limit=_WAKE_LIMIT // 60,
        program=html.escape(f'"{python}"', quote=False),
        arguments=html.escape(arguments, quote=False),
    )
    return task.encode("ascii", "xmlcharrefreplace").decode()


def _cron_times(interval: int) -> str:
    minutes = max(1, interval // 60)  # rounded down: a late manager looks dead to the others
    return f"*/{minutes} * * * *" if minutes < 60 else f"0 */{min(minutes // 60, 23)} * * *"


def _cron_line(command: list[str], environ: dict[str, str], interval: int) -> str:
    line = shlex.join(["env", *(f"{key}={value}" for key, value in environ.items()), *command])
    escaped = line.replace("%", "\\%")
    return f"{_cron_times(interval)} {escaped} >/dev/null 2>&1\n"


def _schedule_in_cluster(options: Namespace, machine: Machine, interval: int) -> int:
    """Print the manifests that run this checkout's manager in the lanes' namespace."""
    local = machine.local
    if not local.settings.job_template:
        raise Refusal("set job-template first: the manager gets its namespace and image from it")
    template, origin = read_template(local), read_origin(local, machine.git)
    settings, cron = _settings_for_cluster(local), _cron_times(interval)
    made = manifest.manager_manifests(
        template,
        settings,
        origin,
        cron=cron,
        wake_limit=_WAKE_LIMIT,
        storage_class=options.storage_class,
    )
    name, text = f"{manifest.MANAGER_NAME}.json", json.dumps(made, indent=2) + "\n"
    if options.json:
        print_json(files=[{"name": name, "text": text}])
        return 0
    print(
        f"it wakes as {local.settings.identity} with a state of its own, so let this machine's"
        " lanes end, and then wake it no more",
        file=sys.stderr,
    )
    if not options.storage_class:
        print(
            "where no storage class is the default, as on EKS, give --storage-class",
            file=sys.stderr,
        )
    if options.out:
        _write_into(options.out, _File(name, text))
    else:
        print(text, end="")
    return 0


def _settings_for_cluster(local: LocalConfig) -> dict[str, str]:
    """This machine's settings, for the manager's pod. Refuse one that the pod cannot be given."""
    policy, scrub = precedence.resolve_local(local.assignments), scrubber(local.environ)
    if policy.unknowns:
        raise Refusal(str(policy.unknowns[0]))
    carried = {}
    for given in (*policy.sources.values(), *(each.assignment for each in policy.by_label)):
        if given.name in manifest.PATHS_IN_CLUSTER:
            continue
        fault = ""
        if given.name not in TABLE:
            fault = "has no variable to carry it; move it into the rules"
        elif scrub(given.value) != given.value:
            fault = "holds a secret, which belongs in a Secret"
        elif given.name == "rules-file" and _is_outside_checkout(given.value):
            fault = "must be a path inside the checkout"
        if fault:
            raise Refusal(f"{given.place}: for a manager in the cluster, {given.name} {fault}")
        carried[given.name] = given.value
    return carried


def _is_outside_checkout(path: str) -> bool:
    return bool(PureWindowsPath(path).anchor) or path.startswith(("~", ".."))
