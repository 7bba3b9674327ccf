"""Which repository a state folder serves, by the id that a rename or a transfer leaves alone."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fleetrules_shim.adapters.system import files

FILE_NAME = "repository.json"


@dataclass(frozen=True)
class Identity:
    """`name` is the latest that GitHub gave; `aliases` are earlier ones, in lower case."""

    id: int | None = None
    name: str = ""
    aliases: tuple[str, ...] = ()

    def answers_to(self, name: str) -> bool:
        return name.lower() in (self.name.lower(), *self.aliases)

    def confirmed(self, repository_id: int | None, name: str, asked_for: str) -> "Identity":
        aliases = {*self.aliases, self.name.lower(), asked_for.lower()} - {name.lower(), ""}
        return Identity(repository_id, name, tuple(sorted(aliases)))


def load(state: Path) -> Identity:
    return files.read_json(Identity, state / FILE_NAME).value_or(Identity())


def save(state: Path, identity: Identity) -> None:
    with suppress(OSError):  # a state folder that cannot be written is reported elsewhere
        files.write_json(state / FILE_NAME, identity)
