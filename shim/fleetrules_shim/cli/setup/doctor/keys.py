"""Whether a scheduled wake will see the keys that this shell has. Only their names are told."""

import shlex
import sys
from collections.abc import Iterator, Set
from pathlib import Path

from returns.pipeline import is_successful

from fleetrules.agents.presets import PRESETS
from fleetrules.agents.reader import Preset
from fleetrules.operator.doctor import Finding
from fleetrules.rules.precedence import Policy
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.system import files
from fleetrules_shim.cli.setup import carrying, env_file


def examine(local: LocalConfig, policy: Policy) -> Iterator[Finding]:
    path = env_file.keys_path()
    kept = env_file.read(path)
    if not is_successful(kept):
        fault = kept.failure()
        exposed = env_file.is_exposed(path)
        remedy = f"chmod 600 {shlex.quote(str(path))}" if exposed else f"mend {fault.place}"
        yield Finding("fail", "keys", str(fault), remedy)
        return
    needs = carrying.needs(local.environ, policy)
    if sys.platform == "win32":  # Task Scheduler gives a task the variables that Windows keeps
        seen, place = _windows_variables(), "Windows' variables for your account"
    else:
        in_file = (name for name, value in kept.unwrap().items() if value)
        seen, place = {*in_file, *needs.carried}, f"{path} (NAME=value, chmod 600)"

    if missing := ", ".join(name for name in needs.withheld if name not in seen):
        message = f"a scheduled wake will not see what only this shell has: {missing}"
        yield Finding("warn", "keys", message, f"add to {place}")
    logs_in_elsewhere = policy.settings.dispatch_command or policy.settings.job_template
    for agent in () if logs_in_elsewhere else policy.agents():
        if not (preset := PRESETS.get(agent)):
            continue
        if login := _login(local, preset, seen):
            yield Finding("ok", "keys", f"a scheduled wake will see {agent}'s {login}")
        elif not any(local.environ.get(key) for key in preset.keys):
            message = f"found no key or login file for {agent}; a keychain may hold its login"
            yield Finding("warn", "keys", message, f"log in to {agent}, or add its key to {place}")


def _login(local: LocalConfig, preset: Preset, seen: Set[str]) -> str | None:
    if key := next((key for key in preset.keys if key in seen), None):
        return key
    folder = local.environ.get(carrying.AGENT_FOLDERS.get(preset.name, ""))
    for name in preset.login_files:
        file = Path(folder, Path(name).name) if folder else files.home(local.environ) / name
        if file.is_file():
            return f"login in {file}"
    return None


if sys.platform == "win32":
    import winreg

    def _windows_variables() -> set[str]:
        machine = r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment"
        places = {winreg.HKEY_CURRENT_USER: "Environment", winreg.HKEY_LOCAL_MACHINE: machine}
        names: set[str] = set()
        for root, place in places.items():
            with winreg.OpenKey(root, place) as key:
                count = winreg.QueryInfoKey(key)[1]
                names |= {winreg.EnumValue(key, index)[0].upper() for index in range(count)}
        return names
