"""One call to `git`."""

import subprocess
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules_shim.adapters.system import gitdirs, programs

# Set by a git hook, these would point every call at the hook's repository.
_UNSET = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
# Nobody is there to answer a prompt, and a look at a worktree must not write its index.
_SET = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}
# Housekeeping visits every worktree, and deletes things.
_NO_HOUSEKEEPING = ("-c", "gc.auto=0", "-c", "maintenance.auto=false")


class Git:
    """One for each wake or command, since `origins` keeps what each origin has answered."""

    def __init__(self, environ: Mapping[str, str], timeout: int) -> None:
        self._environ = {k: v for k, v in environ.items() if k not in _UNSET} | _SET
        self._timeout = timeout
        self.origins: dict[Path, Any] = {}

    def raw(
        self, folder: Path, *arguments: str, timeouts: int = 1, stdin: str = ""
    ) -> Result[bytes, str]:
        """`timeouts` multiplies the timeout."""
        import tempfile  # a steady wake calls no git

        argv = ["git", "-C", str(folder), *_NO_HOUSEKEEPING, *arguments]
        command = programs.command_for(argv, self._environ)
        if not is_successful(command):
            return Failure(command.failure().detail)
        try:
            # Files, not pipes, which a hook's background job would hold open after git's exit.
            with ExitStack() as stack:
                given, out, err = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))
                given.write(stdin.encode())
                given.seek(0)
                process = subprocess.Popen(
                    command.unwrap(),
                    stdin=given,
                    stdout=out,
                    stderr=err,
                    env=self._environ,
                    creationflags=programs.NO_WINDOW,
                )
                if not _ends_within(process, self._timeout * timeouts):
                    return Failure(f"git did not answer within {self._timeout * timeouts} s")
                answer = err if process.returncode else out
                answer.seek(0)
                data = answer.read()
        except (OSError, ValueError) as error:
            return Failure(f"git could not be started: {error}")
        if process.returncode:
            return Failure(
                f"git {arguments[0]}: {_complaint(data) or f'exit {process.returncode}'}"
            )
        return Success(data)

    def text(
        self, folder: Path, *arguments: str, timeouts: int = 1, stdin: str = ""
    ) -> Result[str, str]:
        out = self.raw(folder, *arguments, timeouts=timeouts, stdin=stdin)
        return out.map(lambda data: data.decode(errors="replace").rstrip("\r\n"))

    def lines(self, folder: Path, *arguments: str, stdin: str = "") -> Result[list[str], str]:
        out = self.text(folder, *arguments, stdin=stdin)
        return out.map(lambda text: [line for line in text.split("\n") if line])

    def commit_of(self, folder: Path, ref: str) -> str | None:
        found = self.text(folder, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
        return found.value_or(None)

    def common_dir(self, checkout: Path) -> Result[Path, str]:
        """git itself is asked only about a checkout that lies inside another's folder."""
        if found := gitdirs.common(checkout):
            return Success(found)
        return self.text(checkout, "rev-parse", "--git-common-dir").map(checkout.joinpath)


def _ends_within(process: "subprocess.Popen[bytes]", seconds: float) -> bool:
    waiting = threading.Thread(target=process.wait, daemon=True)  # `wait` with a timeout polls
    waiting.start()
    waiting.join(seconds)
    if not waiting.is_alive():
        return True
    from fleetrules_shim.adapters.system import processes  # psutil is slow to import

    processes.end_tree(process.pid)
    return False


def _complaint(stderr: bytes) -> str:
    """git's last verdict with what led to it, and without the general advice that follows."""
    lines = [line.strip() for line in stderr.decode(errors="replace").splitlines() if line.strip()]
    verdicts = [n for n, line in enumerate(lines, 1) if line.startswith(("fatal:", "error:"))]
    end = verdicts[-1] if verdicts else len(lines)
    listed = lines[end : end + 1] if lines and lines[end - 1].endswith(":") else []
    return " ".join([*lines[:end][-3:], *listed])
