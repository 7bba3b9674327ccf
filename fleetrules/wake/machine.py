"""Steps are generators that yield requests. This runs them one request at a time."""

from collections.abc import Generator
from typing import Any, Generic, TypeVar

Answer = TypeVar("Answer")
Value = TypeVar("Value")


class Request(Generic[Answer]):
    """Something that only the outside world can do. Its parameter is the type of its answer."""


Steps = Generator[Request[Any], Any, Value]


def ask(request: Request[Answer]) -> Steps[Answer]:
    answer: Answer = yield request
    return answer


class StateMachine(Generic[Value]):
    """`result` is set once there is no next request. To drop a machine is to kill its wake."""

    result: Value

    def __init__(self, steps: Steps[Value]) -> None:
        self._steps = steps
        self._request: Request[Any] | None = None
        self.tell(None)

    def next_request(self) -> Request[Any] | None:
        return self._request

    def tell(self, answer: object) -> None:
        try:
            self._request = self._steps.send(answer)
        except StopIteration as end:
            self._request, self.result = None, end.value
