"""The guard's two programs, which run inside a lane: `gh`, and git's remote helper for pushes.

They start for each call, with Python's site packages off, so they import only the guard's rules.
`adapters/confinement/guard.py` writes their launchers and their settings.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

from fleetrules.agents.confinement.guard import Refusal, check_gh, check_push, repository_at

_PUSHED = " +-*="  # the marks of `git push --porcelain` for a ref that went well
_PUSH = ("push", "--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
_FLAG_BY_OPTION = {
    "dry-run": "--dry-run",
    "atomic": "--atomic",
    "push-option": "--push-option={}",
    "cas": "--force-with-lease={}",
    "force-if-includes": "--force-if-includes",
    "pushcert": "--signed={}",
}


def gh(settings_path: str, arguments: list[str]) -> int:
    """Run the real gh, unless the rules refuse these arguments."""
    settings = _load(settings_path)
    stdin: bytes | None = None

    def read(name: str) -> str | None:
        nonlocal stdin
        if name in ("-", "/dev/stdin"):
            stdin = sys.stdin.buffer.read() if stdin is None else stdin
            return stdin.decode(errors="replace")
        if os.path.isfile(name):  # what we read from a pipe would never reach gh
            with suppress(OSError), open(name, errors="replace", encoding="utf-8") as file:
                return file.read()
        return None

    if refusal := check_gh(arguments, read):
        _refuse(refusal, settings)
        return 1
    # The real one may be a version manager's stub, which looks for gh on PATH again.
    path = (entry for entry in os.get_exec_path() if entry != os.path.dirname(settings_path))
    environ = os.environ | {"PATH": os.pathsep.join(path)}
    command = [*settings["gh"], *arguments]
    return subprocess.run(command, input=stdin, env=environ, close_fds=False).returncode


def remote_helper(settings_path: str, arguments: list[str]) -> int:
    """Speak git's protocol for remote helpers, and have a second git push what is allowed.

    The first git still runs the repository's hooks, and notes what was pushed.
    """
    push = _Push(_load(settings_path), address=arguments[-1])
    wanted: list[str] = []
    for line in sys.stdin.buffer:
        command, _, rest = os.fsdecode(line).rstrip("\n").partition(" ")
        if command == "push":
            wanted.append(rest)
            continue
        if command == "capabilities":
            answer = ["option", "push", ""]
        elif command == "option":
            answer = [push.set_option(*rest.split(" ", 1))]
        elif command == "list":
            answer = [*push.list_refs(), ""]
        elif wanted:
            answer, wanted = [*push.send(wanted), ""], []
        else:
            break
        sys.stdout.buffer.write(os.fsencode("\n".join(answer) + "\n"))
        sys.stdout.buffer.flush()
    return 0


class _Push:
    def __init__(self, settings: dict[str, Any], address: str) -> None:
        self._settings, self._address = settings, address
        # git sends us any address that only begins like origin's, too.
        self._is_origin = repository_at(address) in settings["origin"]
        unguarded = os.environ.get("GIT_CONFIG_PARAMETERS", "").replace(settings["git"], "")
        self._environ = os.environ | {"GIT_CONFIG_PARAMETERS": unguarded.strip()}
        self._flags: list[str] = []
        self._commits: dict[str, str] = {}

    def set_option(self, name: str, value: str = "") -> str:
        if name not in _FLAG_BY_OPTION:
            return "unsupported"
        if value != "false" and not (name == "cas" and self._is_origin):
            self._flags.append(_FLAG_BY_OPTION[name].format(value.strip('"')))
        return "ok"

    def list_refs(self) -> list[str]:
        code, rows = self._git("ls-remote", "--refs", "--heads", "--tags", self._address)
        if code:
            sys.exit(code)
        self._commits = {ref: commit for commit, ref in rows}
        return [f"{commit} {ref}" for ref, commit in self._commits.items()]

    def send(self, refspecs: list[str]) -> list[str]:
        """Push what is allowed, and return the protocol's line for each ref."""
        refs = {refspec.rpartition(":")[2]: refspec for refspec in refspecs}
        refused = [ref for ref, refspec in refs.items() if self._refuses(refspec)]
        errors = dict.fromkeys(refs, "not pushed") | dict.fromkeys(refused, "refused by fleetrules")
        allowed = [refspec for ref, refspec in refs.items() if ref not in refused]
        if self._is_origin:  # origin may have moved since it was listed
            allowed = [refspec.removeprefix("+") for refspec in allowed]
        if allowed and not (refused and "--atomic" in self._flags):
            _, rows = self._git(*_PUSH, *self._flags, self._address, *allowed)
            for mark, refspec, summary in (row for row in rows if len(row) == 3):
                errors[refspec.rpartition(":")[2]] = "" if mark in _PUSHED else summary
        return [f"error {ref} {error}" if error else f"ok {ref}" for ref, error in errors.items()]

    def _refuses(self, refspec: str) -> bool:
        if not self._is_origin:
            return False
        source, _, ref = refspec.removeprefix("+").rpartition(":")
        old = self._commits.get(ref)
        rewrites = bool(old and source and self._git("merge-base", "--is-ancestor", old, source)[0])
        refusal = check_push(self._settings["branch"], ref, deletes=not source, rewrites=rewrites)
        if refusal:
            _refuse(refusal, self._settings)
        return refusal is not None

    def _git(self, *words: str) -> tuple[int, list[list[str]]]:
        """git's exit code, and its output as rows of fields. What it says goes to the agent."""
        ran = subprocess.run(["git", *words], input=b"", stdout=subprocess.PIPE, env=self._environ)
        return ran.returncode, [line.split("\t") for line in os.fsdecode(ran.stdout).splitlines()]


def _load(path: str) -> dict[str, Any]:
    with open(path, "rb") as file:
        settings: dict[str, Any] = json.load(file)
    return settings


def _refuse(refusal: Refusal, settings: dict[str, Any]) -> None:
    """Tell the agent, and note it for the supervisor."""
    sys.stderr.buffer.write(f"{refusal}\n".encode(errors="replace"))
    sys.stderr.buffer.flush()
    with suppress(OSError), open(settings["refusals"], "ab") as file:
        file.write(f"{' '.join(refusal.what.split())[:300]}\n".encode(errors="replace"))
