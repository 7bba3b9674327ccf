"""A folder with one file for each attempt: `attempts/` or `history/`."""

import os
from pathlib import Path

from returns.pipeline import is_successful
from returns.result import Failure, Result

from fleetrules import Attempt, Unknown
from fleetrules_shim.adapters.system import files


def names_in(folder: Path) -> list[str]:
    try:
        return [n for n in os.listdir(folder) if n.startswith("gh") and n.endswith(".json")]
    except (FileNotFoundError, NotADirectoryError):
        return []


def read_attempts(folder: Path) -> tuple[list[Attempt], list[Unknown]]:
    found = [_read_attempt(folder / name) for name in sorted(names_in(folder))]
    return (
        [result.unwrap() for result in found if is_successful(result)],
        [result.failure() for result in found if not is_successful(result)],
    )


def _read_attempt(path: Path) -> Result[Attempt, Unknown]:
    attempt = files.read_json(Attempt, path)
    if is_successful(attempt) and (key := attempt.unwrap().key) != path.stem:
        return Failure(Unknown(str(path), f"holds the attempt {key}; is it a copy?"))
    return attempt
