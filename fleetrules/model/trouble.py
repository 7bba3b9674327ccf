"""The small values that say what went wrong."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Never, ParamSpec, TypeVar

from returns.primitives.exceptions import UnwrapFailedError
from returns.result import Failure, Result

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Unknown:
    """Something that could not be read, and where. Unknown is never taken for empty.

    It withholds all dispatch, unless `issue` confines it to that issue's lane.
    """

    place: str
    reason: str
    issue: int | None = None

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


@dataclass(frozen=True)
class Failed:
    """One FAILED line. `reason` is stable, so the board hears it once a day.

    `detail` may quote any program, so it stays on this machine. The board gets `cause` in its
    place, which is in our own words.
    """

    reason: str
    detail: str = ""
    cause: str = ""


def explains_failure(
    function: Callable[Arguments, Result[Value, Unknown]],
) -> Callable[Arguments, Result[Value, Unknown]]:
    """Decorate a public function so that `unwrap()` on its failure names the place and reason."""

    @functools.wraps(function)
    def explained(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result[Value, Unknown]:
        return function(*args, **kwargs).lash(_Failure)

    return explained


class _Failure(Failure[Any]):  # type: ignore[misc]  # `returns` has no other way to give a message
    __slots__ = ()
    __hash__ = Failure.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Failure) and bool(other.failure() == self.failure())

    def unwrap(self) -> Never:
        error = UnwrapFailedError(self)
        error.args = (str(self.failure()),)
        raise error
