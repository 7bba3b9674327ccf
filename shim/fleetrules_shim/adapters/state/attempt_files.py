"""A folder with one file for each attempt: `attempts/` or `history/`."""

import os
from pathlib import Path

from returns.pipeline import is_successful
from returns.result import Failure, Result

from fleetrules import Attempt, Unknown
from fleetrules_shim.adapters.system import files


def keys_in(folder: Path) -> set[str]:
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return set()
    return {name[:-5] for name in names if name.startswith("gh") and name.endswith(".json")}


def read_attempts(folder: Path) -> tuple[list[Attempt], list[Unknown]]:
    found = [_read_attempt(folder / f"{key}.json") for key in sorted(keys_in(folder))]
    return (
        [result.unwrap() for result in found if is_successful(result)],
        [result.failure() for result in found if not is_successful(result)],
    )


def _read_attempt(path: Path) -> Result[Attempt, Unknown]:
    attempt = files.read_json(Attempt, path)
    if is_successful(attempt) and (key := attempt.unwrap().key) != path.stem:
        return Failure(Unknown(str(path), f"holds the attempt {key}; is it a copy?"))
    return attempt
