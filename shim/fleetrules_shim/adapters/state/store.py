"""The state folder: one file for each attempt, the markers, and the script's files beside them."""

import json
import os
import socket
from collections.abc import Callable, Collection, Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from fleetrules.formats import script_files
from fleetrules.formats.text import BOM, Scrub, format_time, parse_money, parse_time, redact
from fleetrules.model.attempt import Attempt
from fleetrules.model.lanes import Budget, Cost, Lanes
from fleetrules.model.markers import GhRefusal, Marker, with_marker
from fleetrules.model.trouble import Unknown
from fleetrules.wake.requests import CloseBooks
from fleetrules_shim.adapters.state import recordings
from fleetrules_shim.system import files
from fleetrules_shim.system.files import UnknownError, collecting, fallible, or_default

IDENTITY_FILE = "repository.json"

Row = TypeVar("Row")


@dataclass(frozen=True)
class _Memory:
    """The contents of `fleetrules.json`."""

    repository: str = ""
    markers: tuple[Marker, ...] = ()
    cap: Decimal | None = None
    cap_is_ruled: bool = True

    FORMAT = 2


class FolderStore:
    """The `Store` in a state folder.

    A wake that cannot write the folder sets `unwritable`, which `load` reports as an unknown, so
    that dispatch is withheld.
    """

    def __init__(self, folder: Path, scrub: Scrub = redact) -> None:
        self.folder, self._scrub = folder, scrub
        self.tables = _Tables(folder)
        self.attempts_folder, self.history_folder = folder / "attempts", folder / "history"
        self.status_file = folder / "status-latest.txt"
        self.unwritable: Unknown | None = None
        self._memory_file = folder / "fleetrules.json"
        self._login_file = folder / "needs-operator-gh.sent"

    def create(self, today: date) -> None:
        """Make the files and folders that a lane's start writes, or raise OSError."""
        tables = self.tables
        for table in (tables.dispatched, tables.reaped, tables.collisions, tables.costs(today)):
            if not table.path.exists():
                table.path.touch()
        for folder in (self.attempts_folder, self.folder / "lanes"):
            folder.mkdir(exist_ok=True)
            if not os.access(folder, os.W_OK):
                raise PermissionError(f"{folder} is read-only")

    def repository(self) -> str:
        """The name of the repository that this folder serves; empty until a wake has read it."""
        return or_default(_Memory(), self._memory).repository

    def remember(self, repository: str, cap: Decimal | None = None, is_ruled: bool = True) -> None:
        if memory := or_default(None, self._memory):
            now = replace(memory, repository=repository)
            if cap is not None:
                now = replace(now, cap=cap, cap_is_ruled=is_ruled)
            if now != memory:
                files.write_json(self._memory_file, now)

    def load(self) -> Lanes:
        current = _keys_in(self.attempts_folder)
        attempts, unknowns = _read_attempts(self.attempts_folder, current)
        dispatched, bad_dispatched = self.tables.dispatched.read(self._archived_lanes)
        reaped, bad_reaped = self.tables.reaped.read(self._archived_lanes)
        rows = script_files.inherited_attempts(dispatched, reaped)
        attempts += [a for a in rows if a.key not in current and a.key not in self._history]

        unusable = self.unwritable
        if unusable is None and os.path.isfile(self.folder):
            unusable = Unknown(str(self.folder), "a file stands where the state folder should be")
        problems = [unusable, bad_dispatched, bad_reaped]
        try:
            memory = self._memory()
        except UnknownError as error:
            memory = _Memory()
            problems.append(error.unknown)
        return Lanes(
            attempts=tuple(attempts),
            markers=(*memory.markers, *self._login_marker()),
            last_cap=memory.cap,
            last_cap_was_ruled=memory.cap_is_ruled,
            collisions=tuple(self.tables.collisions.read()[0]),
            last_status=files.text_or_empty(self.status_file).removeprefix(BOM).strip(),
            host=f"{socket.gethostname()}:{self.folder.as_posix()}",
            unknowns=(*unknowns, *dict.fromkeys(filter(None, problems))),
        )

    @cached_property
    def _history(self) -> set[str]:
        """The archived attempts' keys, listed once: only we, who hold the lock, change them."""
        return _keys_in(self.history_folder)

    @cached_property
    def _archived_lanes(self) -> set[str]:
        rows = files.text_or_empty(self.tables.dispatched.path)
        return script_files.archived_lanes(rows, self._history)

    def past_attempts(self) -> tuple[list[Attempt], list[Unknown]]:
        return _read_attempts(self.history_folder, _keys_in(self.history_folder))

    def archived(self, issues: Collection[int]) -> tuple[Attempt, ...]:
        wanted = {f"gh{issue}" for issue in issues}
        keys = {key for key in self._history if key.partition("-")[0] in wanted}
        return tuple(_read_attempts(self.history_folder, keys)[0])

    def budget(self, days: Mapping[date, int | None]) -> Budget:
        costs: list[Cost] = []
        unknowns = []
        for day, issue in days.items():
            amounts, unknown = self.tables.costs(day).read()
            costs += (Cost(day, amount) for amount in amounts)
            unknowns += [replace(unknown, issue=issue)] if unknown else []
        return Budget(tuple(costs), tuple(unknowns))

    @fallible
    def save(self, attempt: Attempt) -> None:
        self.attempts_folder.mkdir(exist_ok=True)
        files.write_json(self.attempts_folder / f"{attempt.key}.json", attempt)

    @fallible
    def archive(self, attempt: Attempt) -> None:
        current = self.attempts_folder / f"{attempt.key}.json"
        if attempt.tried:
            self.mirror([attempt])
            self.history_folder.mkdir(exist_ok=True)
            files.retry_while_in_use(lambda: current.replace(self.history_folder / current.name))
            self._history.add(attempt.key)
        else:  # a claim that came to nothing is no history
            current.unlink(missing_ok=True)

    @fallible
    def book(self, day: date, amount: Decimal) -> None:
        self.tables.costs(day).add(amount)

    @fallible
    def mark(self, marker: Marker, *, present: bool) -> None:
        if marker.kind == "login" and present:
            files.write_atomically(self._login_file, f"{marker.text}\n".encode())
        elif marker.kind == "login":
            self._login_file.unlink(missing_ok=True)
        else:
            stored = self._memory()
            markers = with_marker(stored.markers, marker, present=present)
            files.write_json(self._memory_file, replace(stored, markers=markers))

    @fallible
    def close_books(self, books: CloseBooks) -> tuple[str, ...]:
        if self.unwritable:
            return ()
        warnings = [str(unreadable)] if (unreadable := self.tables.collisions.read()[1]) else []
        self.tables.collisions.include(books.rulings)
        self.mirror(books.attempts)
        line = f"{books.recording.status_line}\n"
        files.write_atomically(self.status_file, line.encode(), durable=False)
        if books.repository:
            self.remember(books.repository, books.cap, books.cap_is_ruled)
        try:
            recordings.save(self.folder, books.recording, self._scrub)
            if books.forget_before:
                self.forget_history(books.forget_before)
        except OSError as error:
            warnings.append(f"could not record or rotate — {files.describe(error)}")
        return tuple(warnings)

    def forget_history(self, before: datetime) -> None:
        horizon = f"{before:%Y%m%d}"
        if not (old := {key for key in self._history if key.partition("-")[2] < horizon}):
            return
        # The rows first: one that outlived its record would be taken for a lane of the script's.
        self.tables.dispatched.drop(lambda row: Attempt(row.issue, row.time).key in old)
        remaining = {row.issue for row in self.tables.dispatched.read()[0]}
        self.tables.reaped.drop(lambda row: row.issue not in remaining and row.time < before)
        for key in old:
            (self.history_folder / f"{key}.json").unlink()
            self._history.remove(key)

    def mirror(self, attempts: Collection[Attempt]) -> None:
        """Bring the script's tables up to date, for people's greps and for going back to it."""
        self._archived_lanes.difference_update(attempt.lane for attempt in attempts)
        rows = [script_files.rows_for(attempt) for attempt in attempts]
        self.tables.dispatched.include([row for row, _ in rows if row], self._archived_lanes)
        self.tables.reaped.include([row for _, row in rows if row], self._archived_lanes)

    def _memory(self) -> _Memory:
        if not os.path.exists(self._memory_file):
            return _Memory()
        with suppress(ValueError, RecursionError):
            match json.loads(files.read_text(self._memory_file)):
                # The usual content needs no codec, so an idle fleet's first request need not wait.
                case {"format_version": 2, "repository": str(name), "markers": [], **rest}:
                    cap = parse_money(str(rest.get("cap")))
                    return _Memory(name, (), cap, rest.get("cap_is_ruled") is not False)
        return files.read_json(_Memory, self._memory_file)

    def _login_marker(self) -> list[Marker]:
        text = or_default(None, lambda: files.read_text(self._login_file))
        if text is None:
            return []
        since = parse_time(text.removeprefix(BOM).strip())
        return [GhRefusal(format_time(since) if since else "")]


def _keys_in(folder: Path) -> set[str]:
    """The keys of the attempts in `attempts/` or `history/`."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return set()
    return {name[:-5] for name in names if name.startswith("gh") and name.endswith(".json")}


def _read_attempts(folder: Path, keys: set[str]) -> tuple[list[Attempt], list[Unknown]]:
    attempts: list[Attempt] = []
    unknowns: list[Unknown] = []
    for key in sorted(keys):
        with collecting(unknowns):
            attempt = files.read_json(Attempt, path := folder / f"{key}.json")
            if attempt.key != key:
                raise UnknownError(path, f"holds the attempt {attempt.key}; is it a copy?")
            attempts.append(attempt)
    return attempts, unknowns


# The repository's identity


@dataclass(frozen=True)
class Identity:
    """The repository that a state folder serves, by the id that survives a rename or a transfer.

    `name` is the latest that GitHub gave; `aliases` are earlier ones, in lower case.
    """

    id: int | None = None
    name: str = ""
    aliases: tuple[str, ...] = ()

    def answers_to(self, name: str) -> bool:
        return name.lower() in (self.name.lower(), *self.aliases)

    def current_name(self, configured: str) -> str:
        """The configured repository's name today, which differs after a rename."""
        return self.name if self.answers_to(configured) else configured

    def confirmed(self, repository_id: int | None, name: str, asked_for: str) -> "Identity":
        """The identity after a read, in which GitHub answered `asked_for` with this id and name."""
        aliases = {*self.aliases, self.name.lower(), asked_for.lower()} - {name.lower(), ""}
        return Identity(repository_id, name, tuple(sorted(aliases)))


def load_identity(state: Path) -> Identity:
    return or_default(Identity(), lambda: files.read_json(Identity, state / IDENTITY_FILE))


def save_identity(state: Path, identity: Identity) -> None:
    with suppress(OSError):  # a state folder that cannot be written is reported elsewhere
        files.write_json(state / IDENTITY_FILE, identity)


# The script's files


class Table(Generic[Row]):
    """One of the script's files of rows. If a row cannot be read, the file is never written."""

    def __init__(
        self, path: Path, parse: Callable[[list[str]], Row | None], show: Callable[[Row], str] = str
    ) -> None:
        self.path, self._parse, self._show = path, parse, show

    def read(self, skip: Container[str] = ()) -> tuple[list[Row], Unknown | None]:
        try:
            text = files.read_text(self.path, optional=True)
        except UnknownError as error:
            return [], error.unknown
        return script_files.parse_table(text, str(self.path), self._parse, skip)

    def add(self, row: Row) -> None:
        if unknown := self.read()[1]:
            raise OSError(str(unknown))
        files.add_lines(self.path, [self._show(row)])

    def include(self, rows: Collection[Row], skip: Container[str] = ()) -> None:
        """Add the rows that the table lacks. No row may be of a lane in `skip`."""
        if not rows:
            return
        known, unknown = self.read(skip)
        shown = set(map(self._show, known))
        missing = [line for line in dict.fromkeys(map(self._show, rows)) if line not in shown]
        if missing and not unknown:
            files.add_lines(self.path, missing)

    def drop(self, unwanted: Callable[[Row], bool]) -> None:
        rows, unknown = self.read()
        if unknown:
            raise OSError(str(unknown))
        kept = [row for row in rows if not unwanted(row)]
        if len(kept) < len(rows):
            text = "".join(f"{self._show(row)}\n" for row in kept)
            files.write_atomically(self.path, text.encode())


class _Tables:
    """The script's tab-separated files and cost files."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self.dispatched = Table(state / "dispatched.tsv", script_files.dispatched_row)
        self.reaped = Table(state / "reaped.tsv", script_files.reaped_row)
        self.collisions = Table(
            state / "collisions.tsv", script_files.collision_row, lambda row: f"{row[0]}\t{row[1]}"
        )

    def costs(self, day: date) -> Table[Decimal]:
        return Table(self._state / f"cost-{day}.txt", script_files.cost_row, "{:f}".format)
