"""Inside an adapter a failure is an OSError. At its port it becomes a `Result`."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from returns.result import Failure, Result, Success

from fleetrules_shim.adapters.system.files import describe

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def fallible(work: Callable[Arguments, Value]) -> Callable[Arguments, Result[Value, str]]:
    @wraps(work)
    def attempted(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result[Value, str]:
        try:
            return Success(work(*arguments, **named))
        except OSError as error:
            return Failure(describe(error))

    return attempted
