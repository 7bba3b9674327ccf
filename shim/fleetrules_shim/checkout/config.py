"""One checkout on this machine: its own settings (variables, `config.toml`) and its folders."""

import os
import sys
from collections.abc import Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fleetrules.board import identity
from fleetrules.model.rules import RULES_PATH, Assignment
from fleetrules.model.trouble import Unknown
from fleetrules.rules import precedence
from fleetrules.rules.settings import TABLE, Settings
from fleetrules_shim.checkout import defaults, entry, keys, upgrade
from fleetrules_shim.checkout.config_file import ConfigFile, beside_config, notify_command_alone
from fleetrules_shim.checkout.entry import Entry
from fleetrules_shim.checkout.own_files import OwnFiles
from fleetrules_shim.system import files, programs
from fleetrules_shim.system.files import UnknownError
from fleetrules_shim.system.git import own_git_dir

_PLACES = ("HOME", "HOMEDRIVE", "HOMEPATH", "USERPROFILE", "TMPDIR", "TEMP", "TMP")


@dataclass(frozen=True)
class LocalConfig:
    """A checkout's folders and settings. The rules and the ledger are not yet applied.

    `given` are the settings that somebody wrote, and `inferred` those that origin and the host
    supply in place of the script's defaults. Without those in `unset`, no board may be read.
    """

    checkout: Path
    environ: Mapping[str, str]
    given: tuple[Assignment, ...]
    settings: Settings
    file: ConfigFile
    entry: Entry
    home: Path
    temporary: Path
    inferred: tuple[Assignment, ...] = ()
    unset: tuple[str, ...] = ()

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        return (*self.given, *self.inferred)

    @property
    def state(self) -> Path:
        return self.path(self.settings.state or f"~/{upgrade.SCRIPTS_STATE}")

    @property
    def receipts(self) -> Path:
        return self.path(self.settings.lanes_dir or str(self.temporary / "edda-lanes"))

    @property
    def lane_root(self) -> Path:
        return self.path(self.settings.lane_root or "~/edda-lanes")

    @property
    def rules_file(self) -> Path:
        return self.path(self.settings.rules_file or RULES_PATH)

    @property
    def folders(self) -> tuple[Path, ...]:
        return self.state, self.receipts, self.lane_root

    @property
    def is_redirected(self) -> bool:
        """Whether the state is set for this run alone, as the fleet's test suite sets it."""
        return any(a.name == "state" and a.tier != "config" for a in self.given)

    @property
    def not_set_up(self) -> Unknown | None:
        why = identity.not_set_up(str(self.checkout), self.unset, self.settings.repo)
        return why if self.unset else None

    def path(self, setting: str) -> Path:
        """The file that a setting names: below the home for `~/`, else below the checkout."""
        if setting.startswith(("~/", "~\\")):
            return self.home / setting[2:]
        return self.checkout / files.native_path(setting, self.environ)

    def program(self, name: str) -> str:
        """What to run for a program that the settings name."""
        return programs.anchored(name, self.checkout, self.environ)

    def own_files(self) -> OwnFiles:
        return OwnFiles(self.checkout, self.environ)

    def state_in(self, home: Path) -> Path:
        return replace(self, home=home).state

    def with_inferred(self, *inferred: Assignment) -> "LocalConfig":
        """With none, this has the script's defaults."""
        settings = precedence.resolve_local((*self.given, *inferred)).settings
        return replace(self, settings=settings, inferred=inferred, unset=())


def open_config(
    checkout: Path,
    environ: Mapping[str, str],
    overrides: Sequence[Assignment] = (),
    *,
    installing: bool = False,
) -> LocalConfig:
    """Read the settings.

    Raises UnknownError for a bad repository, board number or identity. Unless `installing`, which
    can mend them, it also does for another account's folder and for a table that is lost.
    """
    file = ConfigFile()
    known = load_entry(checkout, file)
    if not installing:
        _refuse_a_lost_table(checkout, known, file, environ)
    local = make_config(checkout, environ, (*overrides, *file.settings(checkout)), file, known)
    for folder in () if installing else local.folders:
        files.refuse_anothers(folder)
    return _with_identity(local)


def open_with_keys(
    checkout: Path,
    environ: MutableMapping[str, str],
    overrides: Sequence[Assignment] = (),
    *,
    installing: bool = False,
) -> LocalConfig:
    """Like `open_config`, and `environ` gains the keys. Only a wake fails for a bad keys file."""
    with suppress(UnknownError):
        keys.load(environ)
    return open_config(checkout, environ, overrides, installing=installing)


def make_config(
    checkout: Path,
    environ: Mapping[str, str],
    saved: Sequence[Assignment],
    file: ConfigFile | None = None,
    known: Entry | None = None,
) -> LocalConfig:
    """The folders that these settings and the variables give. Nothing is inferred."""
    given = (*saved, *precedence.from_variables(environ))
    policy = precedence.resolve_local(given)
    if policy.vital:
        raise UnknownError(policy.vital[0].place, policy.vital[0].reason)
    file = file or ConfigFile(absent=True)
    known = known or load_entry(checkout, file)
    shells = files.home(environ), files.temporary_folder(environ)
    local = LocalConfig(checkout, environ, given, policy.settings, file, known, *shells)
    if local.is_redirected:
        return local
    home, temporary = Path(known.home), known.temporary
    if not os.path.isdir(known.home):
        home, temporary = upgrade.find_folders(checkout, environ, local.state_in)
    return replace(
        local, home=home, temporary=Path(temporary) if os.path.isdir(temporary) else shells[1]
    )


def _with_identity(local: LocalConfig) -> LocalConfig:
    named, found, repository = {a.name for a in local.given}, [], local.settings.repo
    if "repo" not in named:
        repository = defaults.origins_repository(local.checkout, local.environ)
        found += (
            [Assignment("repo", repository, "config", "origin's address")] if repository else []
        )
    if identity.is_the_scripts(repository):
        return local
    if "machine" not in named:
        name = defaults.machine_name(local.state, repository, local.file)
        found.append(Assignment("machine", name, "config", "this host and its state"))
    return replace(
        local.with_inferred(*found), unset=identity.unset(repository, "board-issue" in named)
    )


# The entry


def has_entry(checkout: Path, *, earlier: bool = True) -> bool:
    """With `earlier`, an earlier release's note counts too."""
    folder = own_git_dir(checkout)
    names = (entry.FILE, upgrade.ENTRY_NOTE) if earlier else (entry.FILE,)
    return folder is not None and any(os.path.exists(folder / name) for name in names)


def load_entry(checkout: Path, file: ConfigFile) -> Entry:
    """Raises UnknownError in another encoding, where a saved path with `é` names another folder."""
    known = entry.read_entry(checkout) or upgrade.first_entry(checkout, file)
    encoding = sys.getfilesystemencoding()
    values = (each.value for each in file.own_settings(Path(known.path)))
    if known.encoding != encoding and not "".join((known.path, known.home, *values)).isascii():
        saved = f"{known.path} was saved with paths in {known.encoding}"
        remedy = f"set LC_ALL to a locale with {known.encoding}"
        raise UnknownError(file.path, f"{saved}, and this locale reads {encoding}; {remedy}")
    return known


def moved_from(checkout: Path, known: Entry, file: ConfigFile) -> Path | None:
    """Where the checkout was, if its table is still under that path. None for a copy."""
    old = Path(known.path)
    is_elsewhere = known.listed and not files.same_path(old, checkout) and file.lists(old)
    return old if is_elsewhere and not has_entry(old) else None


def _refuse_a_lost_table(
    checkout: Path, known: Entry, file: ConfigFile, environ: Mapping[str, str]
) -> None:
    """Without its table, a checkout would start from an empty state, and without its cap."""
    remedy = f'run: fleetrules install "{checkout}"'
    if old := moved_from(checkout, known, file):
        why = f"this checkout's table is still {old.as_posix()}, from where it was moved"
        raise UnknownError(file.path, f"{why}; to keep its settings and state, {remedy}")
    if known.listed and not (file.lists(checkout) or environ.get(TABLE["state"].variable)):
        why = f"has no table for this checkout, which is or was copied from {known.path}"
        raise UnknownError(file.path, f"{why}; {remedy} --repo OWNER/NAME --board N")


def remember(local: LocalConfig, branch: str | None) -> None:
    """Store the entry, for the checkout as it is now."""
    now = local.entry._replace(
        path=local.checkout.resolve().as_posix(),
        encoding=sys.getfilesystemencoding(),
        listed=local.file.lists(local.checkout) or (local.is_redirected and local.entry.listed),
        branch=branch,
    )
    entry.write_entry(local.checkout, now)


def settle(local: LocalConfig, *, is_real: bool = False) -> None:
    """Keep what a wake has found, so that every later one finds the same from any shell.

    `is_real` says that gh is known to be no stub, so this is not the fleet's test suite.
    """
    if local.file.path.parent.exists():
        files.make_private(local.file.path.parent)
    if local.file.lists(local.checkout) and not (flag := woken_flag(local.state)).exists():
        flag.touch()
    if any(each.name == "machine" for each in local.inferred):
        defaults.keep_machine_name(local.state, local.settings.machine)
    if local.is_redirected and not is_real:
        return
    # An idle wake from a console, which has no `$HOME`, must not hide the scheduler's state.
    if not local.is_redirected and (local.environ.get("HOME") or upgrade.has_attempts(local.state)):
        home, temporary = local.home.as_posix(), local.temporary.as_posix()
        local = replace(local, entry=local.entry._replace(home=home, temporary=temporary))
    remember(local, local.own_files().installed_branch)


def woken_flag(state: Path) -> Path:
    """An empty file by which a pool tells a state folder that is gone from one that is unused."""
    return beside_config("woken", state)


# Other checkouts, and one whose settings cannot be used


def folders_of(checkout: Path, environ: Mapping[str, str], file: ConfigFile) -> LocalConfig:
    """Another checkout's folders. No other setting of it matters, nor any variable of ours."""
    saved = [
        a for a in file.own_settings(checkout) if a.name in ("state", "lanes-dir", "lane-root")
    ]
    return make_config(checkout, {k: v for k, v in environ.items() if k in _PLACES}, saved, file)


def environment_among_all(
    checkout: Path, environ: Mapping[str, str], file: ConfigFile
) -> dict[str, str]:
    """The variables for one of several checkouts: none replaces its own repository or folders."""
    saved = files.or_default((), lambda: file.own_settings(checkout))  # its wake names the mistake
    replaced = {TABLE[a.name].variable for a in saved if a.name in precedence.OF_ONE_CHECKOUT}
    return {name: value for name, value in environ.items() if name not in replaced}


def state_folder_for_log(checkout: Path, environ: Mapping[str, str]) -> Path | None:
    """The state folder, if it can be found although other settings are bad, to log them there."""
    variables = {k: v for k, v in environ.items() if k in (*_PLACES, TABLE["state"].variable)}
    with suppress(UnknownError):
        saved = [each for each in _saved_wherever(checkout) if each.name == "state"]
        files.refuse_anothers(state := make_config(checkout, variables, saved).state)
        return state
    return None


def settings_despite_errors(checkout: Path, environ: Mapping[str, str]) -> Settings:
    """The machine's settings that can be read, so that `notify-command` can tell of the rest."""
    try:
        saved = _saved_wherever(checkout)
    except UnknownError:
        saved = notify_command_alone(checkout)
    return precedence.resolve_local((*saved, *precedence.from_variables(environ))).settings


def _saved_wherever(checkout: Path) -> tuple[Assignment, ...]:
    file = ConfigFile()
    return file.settings(moved_from(checkout, load_entry(checkout, file), file) or checkout)


def is_paused(checkout: Path) -> bool:
    return (checkout / "FLEET_PAUSE").exists()
