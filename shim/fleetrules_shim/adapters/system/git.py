"""One call to `git`."""

from collections.abc import Mapping
from pathlib import Path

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


class Git:
    def __init__(self, environ: Mapping[str, str], timeout: int) -> None:
        self._environ = {k: v for k, v in environ.items() if k not in _UNSET} | _SET
        self._timeout = timeout
        self._fetched: Result[str, str] | None = None

    def raw(self, folder: Path, *arguments: str, timeouts: int = 1) -> Result[bytes, str]:
        """`timeouts` multiplies the timeout."""
        argv = ["git", "-C", str(folder), *arguments]
        ran = programs.run(argv, self._environ, self._timeout * timeouts)
        if not is_successful(ran):
            return Failure(ran.failure().detail)
        finished = ran.unwrap()
        if finished.code:
            return Failure(f"git {arguments[0]}: {finished.complaint}")
        return Success(finished.out)

    def text(self, folder: Path, *arguments: str, timeouts: int = 1) -> Result[str, str]:
        out = self.raw(folder, *arguments, timeouts=timeouts)
        return out.map(lambda data: data.decode(errors="replace").rstrip("\r\n"))

    def common_dir(self, checkout: Path) -> Result[Path, str]:
        """git itself is asked only about a checkout that lies inside another's folder."""
        if found := gitdirs.common(checkout):
            return Success(found)
        return self.text(checkout, "rev-parse", "--git-common-dir").map(checkout.joinpath)

    def fetch_once(self, checkout: Path) -> Result[str, str]:
        """Every branch of origin, even in a single-branch clone."""
        if self._fetched is None:
            branches = "+refs/heads/*:refs/remotes/origin/*"
            self._fetched = self.text(checkout, "fetch", "--quiet", "origin", branches, timeouts=4)
        return self._fetched
