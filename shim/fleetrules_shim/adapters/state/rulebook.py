"""Where the rules come from: the file or a git ref, the ledger, and the machine's own settings."""

import threading
from pathlib import Path, PurePosixPath

from fleetrules.formats.text import decode, encoding_of
from fleetrules.model.rules import MAX_RULES_LENGTH, RULES_PATH, Assignment, Rules
from fleetrules.model.trouble import Unknown
from fleetrules.rules import precedence
from fleetrules_shim.checkout.config import LocalConfig, is_paused
from fleetrules_shim.checkout.own_files import OwnFiles
from fleetrules_shim.system import files, programs
from fleetrules_shim.system.files import UnknownError, or_raise
from fleetrules_shim.system.git import Git, Listing, branch_named_by

_MAX_BYTES = 4 * MAX_RULES_LENGTH
_BRIEF = "brief.md"
_GUARD = "scripts/fleet-claim-issue.sh"


class LocalRuleBook:
    """The `RuleBook` of a checkout. With `fetch` false, `rules-ref` is read as last fetched."""

    def __init__(self, local: LocalConfig, git: Git, *, fetch: bool) -> None:
        self._local, self._git, self._fetch = local, git, fetch
        path, checkout = local.rules_file, local.checkout
        is_inside = path.is_relative_to(checkout)
        self.path_in_repository = path.relative_to(checkout).as_posix() if is_inside else RULES_PATH
        # A patch is posted, so it holds no path of this machine.
        self._name = self.path_in_repository if is_inside or local.settings.rules_ref else path.name
        self._brief_in_repository = str(PurePosixPath(self.path_in_repository).parent / _BRIEF)
        self._brief_file = path.parent / _BRIEF
        self._asking: threading.Thread | None = None
        self._decisions: tuple[Assignment, ...] = ()
        self._ledger_unknowns = [Unknown(precedence.LEDGER_PLACE, "gave no answer")]

    def ask_ledger_early(self) -> None:
        """Ask the ledger in a thread, so that its answer comes while the board is being read."""
        if self._asking is None:
            self._asking = threading.Thread(target=self._ask_ledger, daemon=True)
            self._asking.start()

    def read(self, *, offline: bool) -> Rules:
        local, ref = self._local, self._local.settings.rules_ref
        if not offline:
            self.ask_ledger_early()
        path = f"{ref}:{self.path_in_repository}" if ref else str(local.rules_file)
        brief_path = f"{ref}:{self._brief_in_repository}" if ref else str(self._brief_file)
        unknowns: list[Unknown] = []
        data = text = brief = None
        own, read_from = local.own_files(), ""
        with files.collecting(unknowns):
            if ref:
                data = self.at_ref(ref, fetch=self._fetch and not offline)
            else:
                data = own.require(local.rules_file, _MAX_BYTES)
                read_from = "" if own.is_in_force(local.rules_file, data) else own.own_branch
            text = or_raise(decode(data, path))
        with files.collecting(unknowns):
            # A ref that cannot be read is named once, by the rules.
            if (data is not None or not ref) and (found := self._read_brief(own, ref)) is not None:
                brief = or_raise(decode(found, brief_path))
        guard = files.or_default(None, lambda: own.read(local.checkout / _GUARD, _MAX_BYTES))
        assignments = local.assignments
        if self._asking and not offline:
            self._asking.join()
            assignments += self._decisions
            unknowns += self._ledger_unknowns
        return Rules(
            text,
            path,
            assignments,
            tuple(dict.fromkeys(unknowns)),
            brief=brief,
            brief_path=brief_path,
            has_guard=guard is not None,
            paused=self.is_paused(),
            read_from=read_from,
            name=self._name,
        )

    def is_paused(self) -> bool:
        return is_paused(self._local.checkout)

    @files.fallible
    def append(self, line: str) -> None:
        """Add a rule to the file as it is now, so that an edit made during the wake is kept."""
        from fleetrules.rules import rule_lines  # it loads the Markdown parser

        path, own = self._local.rules_file, self._local.own_files()
        if not own.is_in_force(path, own.require(path, _MAX_BYTES)):
            raise OSError(
                f"another branch was checked out during this wake, with its own {path.name}"
            )
        data = files.read_bytes(path, _MAX_BYTES)  # with its own line ends
        old = or_raise(decode(data, str(path)))
        appended = or_raise(rule_lines.append_rule(old, line, str(path)))
        files.write_atomically(path, appended.text.encode(encoding_of(data)))

    def in_checkout(self) -> bytes:
        return self._local.own_files().require(self._local.rules_file, _MAX_BYTES)

    def at_ref(self, ref: str, *, fetch: bool) -> bytes:
        """The rules file at `ref`. A failed fetch is raised, so no stale copy is used."""
        if fetch:
            with files.failing_at(f"{ref}:{self.path_in_repository}"):
                _fetch_ref(self._git, self._local.checkout, ref)
        return self._read_at_ref(ref, self.path_in_repository)

    def _read_brief(self, own: OwnFiles, ref: str) -> bytes | None:
        """The project's own brief, or None if it has none."""
        if not ref:
            return own.read(self._brief_file, _MAX_BYTES)
        path = self._brief_in_repository
        # If git cannot say, the read goes ahead, and names the fault.
        listed = self._git.try_text(self._local.checkout, "ls-tree", "--full-tree", ref, "--", path)
        return None if listed == "" else self._read_at_ref(ref, path)

    def _read_at_ref(self, ref: str, path: str) -> bytes:
        try:
            return self._git.raw(self._local.checkout, "cat-file", "blob", f"{ref}:{path}")
        except OSError as error:
            why = str(error)
        if "invalid object name" in why.lower():
            why = (
                f"rules-ref is {ref}, which is gone from origin or has yet to be fetched by a wake"
            )
        raise UnknownError(f"{ref}:{path}", why)

    def _ask_ledger(self) -> None:
        unknowns: list[Unknown] = []
        with files.collecting(unknowns):
            self._decisions = _read_ledger(self._local)
        self._ledger_unknowns = unknowns


def _read_ledger(local: LocalConfig) -> tuple[Assignment, ...]:
    """The ledger's settings: none without edda or a workspace. Any other failure is raised."""
    argv = ["edda", "ask", "fleet", "--json", "--limit", str(precedence.MAX_DECISIONS)]
    local.own_files().refuse_anothers_program(argv)
    try:
        ran = programs.run(argv, local.environ, local.settings.gh_timeout, cwd=local.checkout)
    except programs.NotRun as error:
        if error.kind == "missing":
            return ()
        raise files.error_at(precedence.LEDGER_PLACE, error) from error
    if ran.code == 0:
        return or_raise(decode(ran.out, precedence.LEDGER_PLACE).bind(precedence.parse_ledger))
    if "not an edda workspace" in ran.err:
        return ()
    raise UnknownError(precedence.LEDGER_PLACE, ran.complaint, "fault")


def _fetch_ref(git: Git, checkout: Path, ref: str) -> None:
    """Bring `rules-ref` up to date with origin."""
    origin, branch = git.origin(checkout), branch_named_by(ref)
    if branch is None:  # a tag, a commit or a local branch: only the first use needs origin
        if not git.commit_of(checkout, ref):
            tag = f"refs/tags/{ref.removeprefix('refs/').removeprefix('tags/')}"
            is_commit = len(ref) >= 40 and ref.isalnum()
            origin.fetch(ref if is_commit else f"{tag}:{tag}")
    elif (origin.default_tip() if branch == "HEAD" else origin.tip(branch)) is None:
        raise OSError("; ".join(ref_was_dropped(ref, origin.listing())))


def ref_was_dropped(ref: str, listing: Listing) -> tuple[str, str]:
    """What is wrong with a `rules-ref` that origin does not have, and the remedy."""
    instead = f"origin/{listing.default}" if listing.default else "a branch that origin has"
    return f"rules-ref is {ref}, which is gone from origin", f"set rules-ref to {instead}"
