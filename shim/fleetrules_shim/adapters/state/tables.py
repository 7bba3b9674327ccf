"""The script's tab-separated files and cost files, in the state folder."""

from collections.abc import Callable, Collection, Container
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Generic, TypeVar

from returns.pipeline import is_successful

from fleetrules.formats import script_state
from fleetrules.model.trouble import Unknown
from fleetrules_shim.adapters.system import files

Row = TypeVar("Row")


class Table(Generic[Row]):
    """A table with a row that cannot be read is never written to."""

    def __init__(
        self, path: Path, parse: Callable[[list[str]], Row | None], show: Callable[[Row], str] = str
    ) -> None:
        self.path, self._parse, self._show = path, parse, show

    def read(self, skip: Container[str] = ()) -> tuple[list[Row], Unknown | None]:
        text = files.read_text(self.path, optional=True)
        if not is_successful(text):
            return [], text.failure()
        return script_state.parse_table(text.unwrap(), str(self.path), self._parse, skip)

    def add(self, row: Row) -> None:
        if unknown := self.read()[1]:
            raise OSError(str(unknown))
        files.add_lines(self.path, [self._show(row)])

    def include(self, rows: Collection[Row], skip: Container[str] = ()) -> None:
        """Add those that it lacks. None may be of a lane in `skip`."""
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
            files.write_atomically(
                self.path, "".join(f"{self._show(row)}\n" for row in kept).encode()
            )


class Tables:
    def __init__(self, state: Path) -> None:
        self._state = state
        self.dispatched = Table(state / "dispatched.tsv", script_state.dispatched_row)
        self.reaped = Table(state / "reaped.tsv", script_state.reaped_row)
        self.collisions = Table(
            state / "collisions.tsv", script_state.collision_row, lambda row: f"{row[0]}\t{row[1]}"
        )

    def costs(self, day: date) -> Table[Decimal]:
        return Table(self._state / f"cost-{day}.txt", script_state.cost_row, "{:f}".format)

    def create(self, today: date) -> None:
        for table in (self.dispatched, self.reaped, self.collisions, self.costs(today)):
            if not table.path.exists():
                table.path.touch()
