"""The guard's programs, which run inside a lane: `gh`, `git`, and git's remote helper for pushes.

They start for each call, with Python's site packages off, so they import only the guard's rules.
`guard.py` writes their launchers and their settings.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

from fleetrules.agents.confinement.guard import (
    GIT_FOLDER,
    Desk,
    Veto,
    check_gh,
    check_git,
    check_push,
    git_options,
)
from fleetrules.formats.address import parse

_PUSHED = " +-*="  # the marks of `git push --porcelain` for a ref that went well
_PUSH = ("push", "--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
_FETCH = (
    *("fetch", "--quiet", "--stdin", "--refmap=", "--no-tags", "--no-write-fetch-head"),
    *("--no-auto-gc", "--recurse-submodules=no"),
)
_FLAG_BY_OPTION = {
    "dry-run": "--dry-run",
    "atomic": "--atomic",
    "push-option": "--push-option={}",
    "cas": "--force-with-lease={}",
    "force-if-includes": "--force-if-includes",
    "pushcert": "--signed={}",
    "depth": "--depth={}",
    "deepen-since": "--shallow-since={}",
    "deepen-not": "--shallow-exclude={}",
    "update-shallow": "--update-shallow",
    "filter": "--filter={}",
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
    # gh must find the repository in origin's address, which a guarded `pushurl` may have rewritten.
    environ = _without(settings["push_urls"]) | _path_without(os.path.dirname(settings_path))
    command = [*settings["gh"], *arguments]
    return subprocess.run(command, input=stdin, env=environ, close_fds=False).returncode


def git(settings_path: str, arguments: list[str]) -> int:
    """Run the real git, unless the rules refuse these arguments in the lane's repository."""
    settings = _load(settings_path)
    real, ours = settings["real_git"], os.path.join(os.path.dirname(settings_path), GIT_FOLDER)
    environ = os.environ | _path_without(ours)
    if refusal := check_git(arguments, Desk(*settings["desk"])):
        ask = (*git_options(arguments), "rev-parse", "--path-format=absolute", "--git-common-dir")
        where = subprocess.run(
            [*real, *ask], stdin=subprocess.DEVNULL, capture_output=True, env=environ
        ).stdout
        with suppress(OSError):  # it is in no repository
            if os.path.samefile(os.fsdecode(where).rstrip("\r\n"), settings["git_folder"]):
                _refuse(refusal, settings)
                return 1
    return subprocess.run([*real, *arguments], env=environ, close_fds=False).returncode


def _path_without(folder: str) -> dict[str, str]:
    """The real program may be a version manager's stub, which looks for it on PATH again."""
    return {"PATH": os.pathsep.join(entry for entry in os.get_exec_path() if entry != folder)}


def remote_helper(settings_path: str, arguments: list[str]) -> int:
    """Speak git's protocol for remote helpers, and have a second git push what is allowed.

    The first git still runs the repository's hooks, and notes what was pushed. A fetch comes
    here only from an address that is a `pushurl` too, and is passed on as it is.
    """
    remote = _Remote(_load(settings_path), name=arguments[0], address=arguments[-1])
    wanted: dict[str, list[str]] = {"push": [], "fetch": []}
    for line in sys.stdin.buffer:
        command, _, rest = os.fsdecode(line).rstrip("\n").partition(" ")
        if command in wanted:
            wanted[command].append(rest)
            continue
        if command == "capabilities":
            answer = ["option", "push", "fetch", ""]
        elif command == "option":
            answer = [remote.set_option(*rest.split(" ", 1))]
        elif command == "list":
            answer = [*remote.list_refs(for_push=rest == "for-push"), ""]
        elif wanted["push"]:
            answer, wanted["push"] = [*remote.send(wanted["push"]), ""], []
        elif wanted["fetch"]:
            remote.fetch([each.partition(" ")[0] for each in wanted["fetch"]])
            answer, wanted["fetch"] = [""], []
        else:
            break
        sys.stdout.buffer.write(os.fsencode("\n".join(answer) + "\n"))
        sys.stdout.buffer.flush()
    return 0


class _Remote:
    def __init__(self, settings: dict[str, Any], name: str, address: str) -> None:
        self._settings, self._name, self._address = settings, name, address
        # git sends us any address that only begins like origin's, too.
        self._is_origin = parse(address).repository in settings["origin"]
        self._environ = _without(settings["git"])
        self._flags: list[str] = []
        self._commits: dict[str, str] = {}
        self._has_lease = False

    def set_option(self, name: str, value: str = "") -> str:
        if name == "deepen-relative":  # which follows `depth`
            self._flags = [flag.replace("--depth=", "--deepen=") for flag in self._flags]
        elif name not in _FLAG_BY_OPTION:
            return "unsupported"
        elif name == "cas" and self._is_origin:
            self._has_lease = True
        elif value != "false":
            self._flags.append(_FLAG_BY_OPTION[name].format(value.strip('"')))
        return "ok"

    def list_refs(self, *, for_push: bool) -> list[str]:
        which = ("--refs", "--heads", "--tags") if for_push else ("--symref",)
        code, rows = self._git("ls-remote", *which, self._address)
        if code:
            sys.exit(code)
        # A symbolic ref is listed twice. Its target comes first, and is the one to keep.
        self._commits = {ref: commit.replace("ref: ", "@") for commit, ref in reversed(rows)}
        return [f"{commit} {ref}" for ref, commit in reversed(self._commits.items())]

    def fetch(self, commits: list[str]) -> None:
        """Get the objects, by the remote's name, which a partial clone needs. No ref is written."""
        source, wanted = self._name.removeprefix("lane::"), "\n".join(commits)
        if code := self._git(*_FETCH, *self._flags, source, stdin=wanted)[0]:
            sys.exit(code)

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
                errors[refspec.rpartition(":")[2]] = (
                    "" if mark in _PUSHED else _in_gits_words(summary)
                )
        return [f"error {ref} {error}" if error else f"ok {ref}" for ref, error in errors.items()]

    def _refuses(self, refspec: str) -> bool:
        if not self._is_origin:
            return False
        source, _, ref = refspec.removeprefix("+").rpartition(":")
        # A push that is merely behind is left to git, which tells the agent to fetch.
        old = self._commits.get(ref) if refspec.startswith("+") or self._has_lease else None
        rewrites = bool(old and source and self._git("merge-base", "--is-ancestor", old, source)[0])
        branch = Desk(*self._settings["desk"]).branch
        refusal = check_push(branch, ref, deletes=not source, rewrites=rewrites)
        if refusal:
            _refuse(refusal, self._settings)
        return refusal is not None

    def _git(self, *words: str, stdin: str = "") -> tuple[int, list[list[str]]]:
        """git's exit code, and its output as rows of fields. What it says goes to the agent."""
        command, pipe = ["git", *words], subprocess.PIPE
        ran = subprocess.run(command, input=stdin.encode(), stdout=pipe, env=self._environ)
        return ran.returncode, [line.split("\t") for line in os.fsdecode(ran.stdout).splitlines()]


def _in_gits_words(summary: str) -> str:
    """git gives its own advice only for the exact words of the protocol."""
    known = {"(fetch first)": "fetch first", "(non-fast-forward)": "non-fast forward"}
    return known.get(summary.removeprefix("[rejected] "), summary)


def _without(git_settings: str) -> dict[str, str]:
    """Our variables, less some of the guard's git settings."""
    rest = os.environ.get("GIT_CONFIG_PARAMETERS", "").replace(git_settings, "")
    return os.environ | {"GIT_CONFIG_PARAMETERS": rest.strip()}


def _load(path: str) -> dict[str, Any]:
    with open(path, "rb") as file:
        settings: dict[str, Any] = json.load(file)
    return settings


def _refuse(refusal: Veto, settings: dict[str, Any]) -> None:
    """Tell the agent, and note it for the supervisor."""
    sys.stderr.buffer.write(f"{refusal}\n".encode(errors="replace"))
    sys.stderr.buffer.flush()
    with suppress(OSError), open(settings["refusals"], "ab") as file:
        file.write(f"{' '.join(refusal.what.split())[:300]}\n".encode(errors="replace"))
