"""Where the rules come from: the file or a git ref, the ledger, and the machine's own settings."""

import os
import threading
from pathlib import Path, PurePosixPath

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from fleetrules.formats.text import decode, encoding_of
from fleetrules.model.rules import RULES_PATH, Assignment, Rules
from fleetrules.model.trouble import Unknown
from fleetrules.rules import precedence, rule_lines, rules_file
from fleetrules_shim.adapters.config import LocalConfig, is_paused
from fleetrules_shim.adapters.system import files, programs
from fleetrules_shim.adapters.system.files import fallible
from fleetrules_shim.adapters.system.git import Git, Listing, Origin, branch_named_by

# Where the rules come from: the file or a git ref, the ledger, and the machine's own settings.

_MAX_BYTES = 4 * rules_file.MAX_CHARACTERS
_BRIEF = "brief.md"
_GUARD = "scripts/fleet-claim-issue.sh"
_Decisions = Result[tuple[Assignment, ...], Unknown]


class LocalRuleBook:
    """With `fetch` false, `rules-ref` is read as the last fetch left it."""

    def __init__(self, local: LocalConfig, git: Git, *, fetch: bool) -> None:
        self._local, self._git, self._fetch = local, git, fetch
        self._asking: threading.Thread | None = None
        self._decisions: _Decisions = Failure(Unknown(precedence.PLACE, "gave no answer"))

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
        fetched = fetch_ref(git, checkout, ref) if fetch else Success(None)
        shown = fetched.bind(lambda _: read_at_ref(git, checkout, ref, path))
        return shown.alt(lambda why: Unknown(f"{ref}:{path}", why))

    def _brief(self, ref: str, *, readable: bool) -> tuple[str, Result[str | None, Unknown]]:
        """Its place, and its text if the project has one."""
        git, checkout = self._git, self._local.checkout
        if ref:
            path = PurePosixPath(self.path_in_repository).with_name(_BRIEF).as_posix()
            place = f"{ref}:{path}"
            if not readable or ref_lacks(git, checkout, ref, path):
                return place, Success(None)
            data = read_at_ref(git, checkout, ref, path).alt(lambda why: Unknown(place, why))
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
    argv = ["edda", "ask", "fleet", "--json", "--limit", str(precedence.MAX_DECISIONS)]
    ran = programs.run(argv, local.environ, local.settings.gh_timeout, cwd=local.checkout)
    if not is_successful(ran):
        missing = ran.failure().kind == "missing"
        return Success(()) if missing else Failure(Unknown(precedence.PLACE, ran.failure().detail))
    finished = ran.unwrap()
    if finished.code == 0:
        return decode(finished.out, precedence.PLACE).bind(precedence.parse_ledger)
    if "not an edda workspace" in finished.err:
        return Success(())
    return Failure(Unknown(precedence.PLACE, finished.complaint))


# Reading files from `rules-ref`, which must never be older than origin's in silence.


def fetch_ref(git: Git, checkout: Path, ref: str) -> Result[object, str]:
    origin, branch = Origin.of(git, checkout), branch_named_by(ref)
    if branch is None:  # a tag, a commit or a local branch: only the first use needs origin
        if git.commit_of(checkout, ref):
            return Success(None)
        tag = f"refs/tags/{ref.removeprefix('refs/').removeprefix('tags/')}"
        is_commit = len(ref) >= 40 and ref.isalnum()
        return origin.fetch(ref if is_commit else f"{tag}:{tag}")
    tip = origin.default_tip() if branch == "HEAD" else origin.tip(branch)
    if is_successful(tip) and tip.unwrap() is None:
        return origin.listing().bind(lambda found: Failure("; ".join(ref_was_dropped(ref, found))))
    return tip


def ref_was_dropped(ref: str, listing: Listing) -> tuple[str, str]:
    """What is wrong with a `rules-ref` that origin does not have, and the remedy."""
    instead = f"origin/{listing.default}" if listing.default else "a branch that origin has"
    return f"rules-ref is {ref}, which is gone from origin", f"set rules-ref to {instead}"


def read_at_ref(git: Git, checkout: Path, ref: str, path: str) -> Result[bytes, str]:
    def explained(why: str) -> str:
        if "invalid object name" not in why.lower():
            return why
        return f"rules-ref is {ref}, which is gone from origin or has yet to be fetched by a wake"

    return git.raw(checkout, "cat-file", "blob", f"{ref}:{path}").alt(explained)


def ref_lacks(git: Git, checkout: Path, ref: str, path: str) -> bool:
    """False when git cannot say, so that the reading names the fault."""
    return git.text(checkout, "ls-tree", "--full-tree", ref, "--", path) == Success("")
