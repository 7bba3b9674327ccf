"""Finding a program, and running it with a time limit."""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Literal, NamedTuple

from fleetrules_shim.system.files import WINDOWS, native_path, or_default

# A list of arguments, or the finished command line where Windows needs our own quoting.
Command = list[str] | str
Work = Callable[[], object]
_NO_WINDOW = 0x08000000 if WINDOWS else 0
_NO_ANSWER = re.compile(
    r"(?i)unable to (access 'http|connect)|could not resolve host|connection (refused|reset)"
    r"|was refused - did|timed out|i/o timeout|deadline exceeded|\((ServiceUnavailable|Timeout)\)"
)
_BATCH = (".cmd", ".bat")
# The last line of npm's launcher: a script for node, perhaps with flags, or a program.
_NPM_LAUNCH = re.compile(r'(?:"%_prog%"(?P<flags>[^"\n]*))?"%dp0%\\(?P<target>[^"\n]+)" +%\*\s*\Z')


class Finished(NamedTuple):
    code: int
    out: bytes
    err: str

    @property
    def complaint(self) -> str:
        """The last lines of stderr, or else the exit code."""
        lines = [line.strip() for line in self.err.splitlines() if line.strip()]
        return " ".join(lines[-3:]) or f"exit {self.code}"


class NotRun(OSError):
    """A program could not be started, or did not end in time."""

    def __init__(self, kind: Literal["missing", "unrunnable", "timeout"], detail: str) -> None:
        super().__init__(detail)
        self.kind = kind


class _TimedOut(NotRun, TimeoutError):
    pass


def failure(complaint: str) -> OSError:
    """The error to raise for what git or kubectl has complained of."""
    return ConnectionError(complaint) if _NO_ANSWER.search(complaint) else OSError(complaint)


def run(
    argv: Sequence[str],
    environ: Mapping[str, str],
    timeout: float,
    *,
    cwd: Path | None = None,
    stdin: bytes = b"",
    through_files: bool = False,
) -> Finished:
    """Run a program to its end. Raises NotRun.

    The call waits until every process has closed the program's output. With `through_files` it
    waits only for the program itself.
    """
    with ExitStack() as stack:
        try:
            files = [
                stack.enter_context(tempfile.TemporaryFile()) for _ in range(2) if through_files
            ]
        except OSError as error:
            raise _unrunnable(argv[0], error) from error
        return Started(argv, environ, cwd, files).finish(stdin, timeout)


class Started:
    """A program that waits for its input. It prints to the two `files`, if any. Raises NotRun."""

    def __init__(
        self,
        argv: Sequence[str],
        environ: Mapping[str, str],
        cwd: Path | None = None,
        files: Sequence[IO[bytes]] = (),
    ) -> None:
        self._name, self._files = argv[0], files
        command, pipe = command_for(argv, environ), subprocess.PIPE
        out, err = files or (pipe, pipe)
        try:
            self._process = subprocess.Popen(
                command,
                stdin=pipe,
                stdout=out,
                stderr=err,
                cwd=cwd,
                env=environ,
                creationflags=_NO_WINDOW,
            )
        except (OSError, ValueError) as error:
            raise _unrunnable(self._name, error) from error

    def finish(self, stdin: bytes, timeout: float, meanwhile: Work | None = None) -> Finished:
        """Give it its input, call `meanwhile`, and wait for its end."""
        # In a thread that can be left behind: a grandchild may hold the pipes open after any kill.
        streams: list[bytes] = []
        reader = threading.Thread(
            target=lambda: streams.extend(self._process.communicate(stdin)), daemon=True
        )
        reader.start()
        if meanwhile:
            meanwhile()
        reader.join(timeout)
        if not streams:
            self.end()
            raise _TimedOut("timeout", f"{self._name} did not answer within {timeout:g} s")
        for index, file in enumerate(self._files):
            file.seek(0)
            streams[index] = file.read()
        return Finished(self._process.returncode, streams[0], streams[1].decode(errors="replace"))

    def end(self) -> None:
        from fleetrules_shim.system import processes  # psutil would delay gh's head start

        if self._process.poll() is None:
            processes.end_tree(self._process.pid)


def _unrunnable(name: str, error: Exception) -> NotRun:
    return NotRun("unrunnable", f"{name} could not be started: {error}")


def find(name: str, environ: Mapping[str, str]) -> Path | None:
    """The first file of that name on PATH, even if it cannot be run.

    Windows' own search would skip a stub without `.exe`, find the real gh and reach the real board.
    """
    if Path(name).name != name:
        places = [Path(name)]
    else:
        # Never the current folder, which an empty entry means, as does Windows' default path.
        entries = environ.get("PATH", "" if WINDOWS else os.defpath).split(os.pathsep)
        places = [Path(folder, name) for entry in entries if (folder := entry.strip('"'))]
    for place in places:
        for suffix in ("", ".exe", ".com", *_BATCH) if WINDOWS else ("",):
            candidate = Path(f"{place}{suffix}")
            if os.path.isfile(candidate):
                return candidate.absolute()
    return None


def anchored(name: str, checkout: Path, environ: Mapping[str, str]) -> str:
    """A program's name as it is, or its path made absolute: a relative one is the checkout's."""
    name = native_path(name, environ)
    return name if Path(name).name == name else str(checkout / name)


def command_for(argv: Sequence[str], environ: Mapping[str, str]) -> Command:
    """What to give `subprocess` to run this program, be it native, a script or a batch file."""
    name, *arguments = argv
    program = find(name, environ)
    if program is None:
        raise NotRun("missing", f"{name} is not on PATH")
    if WINDOWS and (launched := behind_npm_launcher(program, environ)):
        return [*launched, *arguments]
    if WINDOWS and program.suffix.lower() in _BATCH:
        return _batch_command(program, arguments, environ)
    if program.suffix.lower() in (".exe", ".com") if WINDOWS else os.access(program, os.X_OK):
        return [str(program), *arguments]
    shell = find("sh.exe" if WINDOWS else "sh", environ)
    if shell:
        words = [str(shell), program.as_posix(), *arguments]
        return _quoted(words) if WINDOWS else words
    twin = Path(f"{program}.cmd")  # npm installs each command as both
    if WINDOWS and twin.is_file():
        return _batch_command(twin, arguments, environ)
    raise NotRun("unrunnable", f"{program} is a script, and sh is not on PATH")


def behind_npm_launcher(program: Path, environ: Mapping[str, str]) -> list[str] | None:
    """The command that npm's `.cmd` would run. We run it, since cmd.exe would spoil arguments."""
    launcher = program if program.suffix else program.with_suffix(".cmd")  # npm installs both
    if launcher.suffix.lower() != ".cmd":
        return None
    text = or_default("", lambda: launcher.read_text(encoding="utf-8", errors="replace"))
    found = _NPM_LAUNCH.search(text)
    if not found or ":find_dp0" not in text:
        return None
    target = launcher.parent.joinpath(*found["target"].split("\\"))
    if found["flags"] is None:
        return [str(target)] if target.suffix.lower() == ".exe" else None
    node = find(str(launcher.with_name("node.exe")), environ) or find("node.exe", environ)
    runs_node = node and 'SET "_prog=node"' in text and "@SET " not in text  # it sets no variable
    return [str(node), *found["flags"].split(), str(target)] if runs_node else None


def _batch_command(program: Path, arguments: list[str], environ: Mapping[str, str]) -> Command:
    """The line that runs a batch file. cmd.exe parses it again, so unsafe words are refused."""
    words = [str(program), *arguments]
    if any(character in word for word in words for character in '"%\r\n'):
        reason = f'{program} is a batch file, which cannot safely be given " or % or a line end'
        raise NotRun("unrunnable", reason)
    shell = environ.get("COMSPEC") or Path(os.environ["SYSTEMROOT"], "System32", "cmd.exe")
    return f'"{shell}" /d /v:off /s /c "{_quoted(words)}"'


def _quoted(words: list[str]) -> str:
    """Quote every word: cmd.exe acts on a bare `&`, and Git Bash on a bare `*` or `'`."""
    doubled = (re.sub(r'\\+(?="|\Z)', r"\g<0>\g<0>", word) for word in words)
    return " ".join('"' + word.replace('"', '\\"') + '"' for word in doubled)
