"""The small values that say what went wrong."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Never, ParamSpec, TypeVar

from returns.primitives.exceptions import UnwrapFailedError
from returns.result import Failure, Result

from fleetrules.model.checked import Checked

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


# What went wrong. It decides how soon a person is told: see `PATIENCE` in `duties/needs.py`.
FailureKind = Literal[
    "mistake",  # in a setting or a file, and we can say what it is
    "program",  # a lane needs it, and it is missing
    "fault",  # this machine, or a program on it, does not work
    "outage",  # GitHub, origin or the cluster does not answer
    "step",  # one step of a wake failed
    "login",  # gh's
    "turn",  # a lane's
]


@dataclass(frozen=True)
class Unknown(Checked):
    """Something that could not be read, and where. Unknown is never taken for empty.

    It withholds all dispatch, unless `issue` confines it to that issue's lane.
    """

    place: str
    reason: str
    issue: int | None = None
    kind: FailureKind = "mistake"

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"

    @property
    def key(self) -> str:
        """What stays the same until it is mended. A line can move, and a program's words vary."""
        file = without_lines(self.place)
        return f"{file}: {without_lines(self.reason)}" if self.kind == "mistake" else file


@dataclass(frozen=True)
class Failed(Checked):
    """One FAILED line. `reason` is stable, so the board hears it once a day.

    `detail` may quote any program, so it stays on this machine. The board gets `cause` in its
    place, which is in our own words. `key` is set where the line is about an `Unknown`, or about a
    step that any issue may meet.
    """

    reason: str
    detail: str = ""
    cause: str = ""
    kind: FailureKind = "step"
    key: str = ""


def without_lines(text: str) -> str:
    """The text without the line and the rule of any place that ends it, or ends a clause of it."""
    return re.sub(r":\d+( \(R\d+\))?(?=$|; )", "", text)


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
