"""Where the rules come from: the file or a git ref, the ledger, and the machine's own settings."""

import os
import threading
from pathlib import PurePosixPath

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.formats import ledger, rule_lines, rules_file
from fleetrules.formats.text import decode, encoding_of
from fleetrules.model.rules import RULES_PATH, Assignment, Rules
from fleetrules.model.trouble import Unknown
from fleetrules_shim.adapters.config import LocalConfig, is_paused
from fleetrules_shim.adapters.state import rules_ref
from fleetrules_shim.adapters.system import files, programs
from fleetrules_shim.adapters.system.failing import fallible
from fleetrules_shim.adapters.system.git import Git

_MAX_BYTES = 4 * rules_file.MAX_CHARACTERS
_BRIEF = "brief.md"
_GUARD = "scripts/fleet-claim-issue.sh"
_Decisions = Result[tuple[Assignment, ...], Unknown]


class LocalRuleBook:
    """With `fetch` false, `rules-ref` is read as the last fetch left it."""

    def __init__(self, local: LocalConfig, git: Git, *, fetch: bool) -> None:
        self._local, self._git, self._fetch = local, git, fetch
        self._asking: threading.Thread | None = None
        self._decisions: _Decisions = Failure(Unknown(ledger.PLACE, "gave no answer"))

    def ask_ledger_early(self) -> None:
        """So that its answer comes while the board is being read."""
        if self._asking is None:
            self._asking = threading.Thread(target=self._ask_ledger, daemon=True)
            self._asking.start()

    def read(self, *, offline: bool) -> Rules:
        local = self._local
        decisions: _Decisions = Success(())
        if not offline:
            self.ask_ledger_early()
        ref = local.settings.rules_ref
        path = f"{ref}:{self.path_in_repository}" if ref else str(local.rules_file)
        data = self.at_ref(ref, fetch=self._fetch and not offline) if ref else self.in_checkout()
        text = data.bind(lambda content: decode(content, path))
        # A ref that cannot be read is named once, by the rules.
        brief_path, brief = self._brief(ref, readable=not ref or is_successful(data))
        if self._asking and not offline:
            self._asking.join()
            decisions = self._decisions
        unknowns = tuple(
            result.failure() for result in (text, brief, decisions) if not is_successful(result)
        )
        return Rules(
            text.value_or(None),
            path,
            (*local.assignments, *decisions.value_or(())),
            unknowns,
            brief=brief.unwrap() if is_successful(brief) else None,
            brief_path=brief_path,
            has_guard=os.path.isfile(local.checkout / _GUARD),
        )

    def is_paused(self) -> bool:
        return is_paused(self._local.checkout)

    @fallible
    def append(self, line: str) -> None:
        """To the file as it is now, which keeps an edit that was made during the wake."""
        path, data = self._local.rules_file, self.in_checkout()
        text = data.bind(lambda content: decode(content, str(path)))
        appended = text.bind(lambda old: rule_lines.append_rule(old, line, str(path)))
        if not is_successful(appended):
            raise OSError(str(appended.failure()))
        files.write_atomically(path, appended.unwrap().text.encode(encoding_of(data.unwrap())))

    @property
    def path_in_repository(self) -> str:
        path, checkout = self._local.rules_file, self._local.checkout
        return (
            path.relative_to(checkout).as_posix() if path.is_relative_to(checkout) else RULES_PATH
        )

    def in_checkout(self) -> Result[bytes, Unknown]:
        return files.read_bytes(self._local.rules_file, _MAX_BYTES)

    def at_ref(self, ref: str, *, fetch: bool) -> Result[bytes, Unknown]:
        git, checkout, path = self._git, self._local.checkout, self.path_in_repository
        fetched = rules_ref.fetch(git, checkout, ref) if fetch else Success(None)
        shown = fetched.bind(lambda _: rules_ref.read(git, checkout, ref, path))
        return shown.alt(lambda why: Unknown(f"{ref}:{path}", why))

    def _brief(self, ref: str, *, readable: bool) -> tuple[str, Result[str | None, Unknown]]:
        """Its place, and its text if the project has one."""
        git, checkout = self._git, self._local.checkout
        if ref:
            path = PurePosixPath(self.path_in_repository).with_name(_BRIEF).as_posix()
            place = f"{ref}:{path}"
            if not readable or rules_ref.lacks(git, checkout, ref, path):
                return place, Success(None)
            data = rules_ref.read(git, checkout, ref, path).alt(lambda why: Unknown(place, why))
        else:
            file = self._local.rules_file.parent / _BRIEF
            place = str(file)
            if not os.path.lexists(file):
                return place, Success(None)
            data = files.read_bytes(file, _MAX_BYTES)
        return place, data.bind(lambda content: decode(content, place))

    def _ask_ledger(self) -> None:
        self._decisions = _ask(self._local)


def _ask(local: LocalConfig) -> _Decisions:
    """No edda, or no workspace, is an empty ledger. Any other failure is an unknown one."""
    argv = ["edda", "ask", "fleet", "--json", "--limit", str(ledger.MAX_DECISIONS)]
    ran = programs.run(argv, local.environ, local.settings.gh_timeout, cwd=local.checkout)
    if not is_successful(ran):
        missing = ran.failure().kind == "missing"
        return Success(()) if missing else Failure(Unknown(ledger.PLACE, ran.failure().detail))
    finished = ran.unwrap()
    if finished.code == 0:
        return decode(finished.out, ledger.PLACE).bind(ledger.parse_ledger)
    if "not an edda workspace" in finished.err:
        return Success(())
    return Failure(Unknown(ledger.PLACE, finished.complaint))
