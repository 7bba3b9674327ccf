"""How a command gives up: one clear line, and exit 1."""

from typing import TypeVar

from returns.pipeline import is_successful
from returns.result import Result

Value = TypeVar("Value")


class Refusal(Exception):
    pass


def required(result: Result[Value, object]) -> Value:
    if not is_successful(result):
        raise Refusal(str(result.failure()))
    return result.unwrap()
