"""One checkout on this machine: its own settings (variables, `config.toml`) and its folders.

The default folders lie in a home. On Windows, Git Bash has a `$HOME`, which may be anywhere, and a
console has none. So that every shell finds the same folders, a wake notes its home in the
checkout's git folder; without such a note, the likely homes are searched.
"""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from fleetrules.model.rules import RULES_PATH, Assignment
from fleetrules.rules import precedence
from fleetrules.rules.settings import TABLE, Settings
from fleetrules_shim.adapters.state.store import load_identity
from fleetrules_shim.checkout import moves
from fleetrules_shim.checkout.config_file import ConfigFile, notify_command_alone
from fleetrules_shim.system import files, programs
from fleetrules_shim.system.files import UnknownError, or_default
from fleetrules_shim.system.git import common_git_dir

_PLACES = ("HOME", "HOMEDRIVE", "HOMEPATH", "USERPROFILE", "TMPDIR", "TEMP", "TMP")
_HOME_RECORD_VERSION = 1
TWO_STATES_REMEDY = "once no lane runs, rename the folder that the scheduled wakes do not use"
_StateIn = Callable[[Path], Path]  # the state folder that a home would give


class Home(NamedTuple):
    """The user's home, and the folder for receipts, which is None until a wake has noted it."""

    folder: Path
    temporary: Path | None = None


@dataclass(frozen=True)
class LocalConfig:
    """A checkout's folders and settings. The rules and the ledger are not yet applied."""

    checkout: Path
    environ: Mapping[str, str]
    assignments: tuple[Assignment, ...]
    settings: Settings
    state: Path
    receipts: Path
    lane_root: Path
    rules_file: Path
    home: Home
    file: ConfigFile | None = None

    def path(self, setting: str) -> Path:
        """The file that a setting names: below the home for `~/`, else below the checkout."""
        return _place(setting, Path(), self.checkout, self.home.folder, self.environ)

    def program(self, name: str) -> str:
        """What to run for a program that the settings name."""
        return programs.anchored(name, self.checkout, self.environ)


def open_config(
    checkout: Path,
    environ: Mapping[str, str],
    overrides: Sequence[Assignment] = (),
    *,
    entry_needed: bool = True,
) -> LocalConfig:
    """Read the settings.

    Raises UnknownError for a bad repository, board number or identity, and for a lost entry.
    """
    file = ConfigFile()
    given = (*overrides, *file.settings(checkout))
    assignments = (*given, *precedence.from_variables(environ))
    knows_repository = any(each.name == "repo" for each in assignments)
    if entry_needed and not (knows_repository and _is_redirected(assignments)):
        moves.refuse_another_locale(checkout, file)
        moves.refuse_a_lost_entry(checkout, file, environ, knows_repository=knows_repository)
    return replace(make_config(checkout, environ, given), file=file)


def make_config(
    checkout: Path, environ: Mapping[str, str], given: Sequence[Assignment]
) -> LocalConfig:
    assignments = (*given, *precedence.from_variables(environ))
    policy = precedence.resolve_local(assignments)
    if policy.vital:
        raise UnknownError(policy.vital[0].place, policy.vital[0].reason)
    settings = policy.settings
    state_in = _state_finder(settings, checkout, environ)
    if _is_redirected(assignments):
        home = Home(files.home(environ))
    else:
        home = _choose_home(checkout, environ, state_in, settings.repo)

    def place(setting: str, default: Path) -> Path:
        return _place(setting, default, checkout, home.folder, environ)

    temporary = home.temporary or files.temporary_folder(environ)
    return LocalConfig(
        checkout,
        environ,
        assignments,
        settings,
        state=state_in(home.folder),
        receipts=place(settings.lanes_dir, temporary / "edda-lanes"),
        lane_root=place(settings.lane_root, home.folder / "edda-lanes"),
        rules_file=place(settings.rules_file, Path(RULES_PATH)),
        home=home,
    )


def folders_of(checkout: Path, environ: Mapping[str, str], file: ConfigFile) -> LocalConfig:
    """Another checkout's folders. No other setting of it matters, nor any variable of ours."""
    given = [a for a in file.own_settings(checkout) if a.name in ("state", "lanes-dir")]
    return make_config(checkout, {k: v for k, v in environ.items() if k in _PLACES}, given)


def state_folder_for_log(checkout: Path, environ: Mapping[str, str]) -> Path | None:
    """The state folder, if it can be found although other settings are bad, to log them there."""
    variables = {k: v for k, v in environ.items() if k in (*_PLACES, TABLE["state"].variable)}
    with suppress(UnknownError):
        moves.refuse_another_locale(checkout, file := ConfigFile())
        own = file.own_settings(moves.moved_from(checkout, file, environ) or checkout)
        given = [each for each in own if each.name == "state"]
        return make_config(checkout, variables, given).state
    return None


def environment_among_all(
    checkout: Path, environ: Mapping[str, str], file: ConfigFile
) -> dict[str, str]:
    """The variables for one of several checkouts: none replaces its own repository or folders."""
    own = (a.name for a in file.own_settings(checkout) if a.name in precedence.OF_ONE_CHECKOUT)
    replaced = {TABLE[name].variable for name in own}
    return {name: value for name, value in environ.items() if name not in replaced}


def settings_despite_errors(checkout: Path, environ: Mapping[str, str]) -> Settings:
    """The machine's settings that can be read, so that `notify-command` can tell of the rest."""
    try:
        file = ConfigFile()
        saved = file.settings(moves.moved_from(checkout, file, environ) or checkout)
    except UnknownError:
        saved = notify_command_alone(checkout)
    return precedence.resolve_local((*saved, *precedence.from_variables(environ))).settings


def is_paused(checkout: Path) -> bool:
    return (checkout / "FLEET_PAUSE").exists()


def find_checkout(start: Path) -> Path:
    start = start.resolve()
    roots = (folder for folder in (start, *start.parents) if (folder / ".git").exists())
    # An exported copy has no .git, and the fleet's test suite needs none.
    found = start if (start / "scripts/fleet").is_dir() else next(roots, None)
    if found is None or not start.is_dir():
        raise UnknownError(start, "not inside a git checkout")
    return found


def _is_redirected(assignments: Sequence[Assignment]) -> bool:
    """Whether the state is set for this run alone, as the fleet's test suite sets it."""
    return any(a.name == "state" and a.tier != "config" for a in assignments)


def _state_finder(settings: Settings, checkout: Path, environ: Mapping[str, str]) -> _StateIn:
    return lambda home: _place(settings.state, home / moves.DEFAULT_STATE, checkout, home, environ)


def _place(
    setting: str, default: Path, checkout: Path, home: Path, environ: Mapping[str, str]
) -> Path:
    """The path that a setting names, or `default` if the setting is empty."""
    if setting.startswith(("~/", "~\\")):
        return home / setting[2:]
    return checkout / (files.native_path(setting, environ) if setting else default)


# The home


def remember_folders(local: LocalConfig, *, wake: bool = True) -> None:
    """Note the home and the entry in the checkout's git folder, so that no shell loses them.

    `install` passes `wake=False`. Only a wake settles the folder for receipts, since running lanes
    must write theirs where the scheduler's wakes look. An exported copy has no git folder, and
    gets no note.
    """
    home, path = local.home, _record_path(local.checkout)
    if path is None or _is_redirected(local.assignments):
        return
    if local.file:
        moves.write_note(local.checkout, local.file, local.state, may_forget=not wake)
    if wake and not home.temporary:
        home = home._replace(temporary=files.temporary_folder(local.environ))
    if or_default(None, lambda: _read_home_record(local.checkout)) != home:
        record = {
            "home": home.folder.as_posix(),
            "temporary": home.temporary and home.temporary.as_posix(),
        }
        moves.write_record(path, _HOME_RECORD_VERSION, record)


def rival_state_folders(local: LocalConfig) -> list[Path]:
    """Other state folders with attempts on this repository, left by shells with another home."""
    state_in = _state_finder(local.settings, local.checkout, local.environ)
    homes = _used_homes(_other_homes(local.environ, state_in, local.settings.repo), state_in)
    busy = filter(_has_attempts, map(state_in, homes))
    return [state for state in busy if not files.same_path(state, local.state)]


def _choose_home(
    checkout: Path, environ: Mapping[str, str], state_in: _StateIn, repository: str
) -> Home:
    """The noted home or `$HOME`, if wakes have run there; else another home where they have."""
    noted = _read_home_record(checkout)
    if noted and not os.access(noted.folder, os.W_OK):  # gone, or another user's
        noted = None
    named = [noted.folder] if noted else []
    named += [files.home(environ)] if environ.get("HOME") else []
    used = _used_homes(named, state_in) or _used_homes(
        _other_homes(environ, state_in, repository), state_in
    )
    busy = [home for home in used if _has_attempts(state_in(home))]
    if len(busy) > 1:
        first, second = map(state_in, busy[:2])
        raise UnknownError(first, f"holds state, and so does {second}; {TWO_STATES_REMEDY}")
    folder = next(iter(busy or used), noted.folder if noted else files.home(environ))
    if noted and folder == noted.folder and noted.temporary and os.access(noted.temporary, os.W_OK):
        return noted
    return Home(folder)


def _record_path(checkout: Path) -> Path | None:
    common = common_git_dir(checkout)
    return common and common / moves.HOME_RECORD


def _read_home_record(checkout: Path) -> Home | None:
    path = _record_path(checkout)
    found = path and moves.read_record(path, _HOME_RECORD_VERSION, home=str, temporary=str | None)
    if not found:
        return None
    return Home(Path(found["home"]), Path(found["temporary"]) if found["temporary"] else None)


def _other_homes(environ: Mapping[str, str], state_in: _StateIn, repository: str) -> list[Path]:
    """The homes that Git Bash may have had, except those whose state is of another repository."""

    def serves_another(state: Path) -> bool:
        with suppress(OSError, ValueError, RecursionError):
            match json.loads(files.read_bytes(state / "fleetrules.json")):
                case {"repository": str(served)} if served.lower() not in ("", repository.lower()):
                    known = load_identity(state)  # after a rename, two names are one
                    return not (known.answers_to(served) and known.answers_to(repository))
        return False

    return [home for home in files.homes(environ) if not serves_another(state_in(home))]


def _used_homes(homes: Iterable[Path], state_in: _StateIn) -> list[Path]:
    """One home for each state folder that a wake, ours or the script's, has run in."""
    found: list[Path] = []
    for home in homes:
        state = state_in(home)
        again = any(files.same_path(state, state_in(earlier)) for earlier in found)
        if moves.holds_state(state) and not again:
            found.append(home)
    return found


def _has_attempts(state: Path) -> bool:
    with suppress(OSError):
        return (state / "dispatched.tsv").stat().st_size > 0 or any((state / "attempts").iterdir())
    return False
