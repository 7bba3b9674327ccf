"""What every reader of an agent's output has in common, and what a preset is."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from fleetrules.agents import transcript
from fleetrules.agents.bill import Bill
from fleetrules.agents.causes import cause_of
from fleetrules.agents.events import Documents, Json, parse
from fleetrules.formats.quoting import one_line
from fleetrules.model.turn import TurnCause

_MOST_DENIED = 10
# Lines of stderr that explain nothing: warnings, advice, stack frames and bits of a dumped object.
_NOISE = re.compile(
    r"(?i:warn(ing)?\b|hint:|note:|- |at \S.{0,999}[\d)]( \{)?$|node\.js v|reading prompt from)"
    r'|\W*$|"\w+": |[a-z]\w*: (\d+|undefined|\{(?!").*),?$'
)


class Fault(NamedTuple):
    """Something that went wrong, in the program's words."""

    reason: str
    cause: TurnCause | None = None


def fault(error: str, status: int = 0, kind: str = "") -> Fault:
    """`kind` is the error's code, where the program gives one beside its words."""
    text = transcript.uncoloured(error[:8000])
    cause = cause_of(f"{text} {kind[:200]}".strip(), status or None)
    return Fault(transcript.reason(text) or one_line(kind, 200), cause)


class Reader:
    """Folds one turn's output into a bill and an ending. A preset's reader defines `event`."""

    def __init__(self, bill: Bill) -> None:
        self.bill = bill
        self.answered = False  # the model has said or done something
        self.reported = False  # the program has given its last word, so the bill is whole
        self.failure: Fault | None = None
        self.retrying: Fault | None = None  # what it met since the model last answered
        self.resets_at: datetime | None = None
        self.denied: list[str] = []
        self._complaints: deque[str | Fault] = deque(maxlen=5)
        self._error_documents = Documents()

    def read(self, line: str) -> list[str]:
        return self.event(parse(transcript.uncoloured(line).strip()))

    def event(self, event: Json) -> list[str]:
        raise NotImplementedError

    def read_error(self, line: str) -> None:
        """One line of stderr, stripped and not empty."""
        if not _NOISE.match(line):
            self._complaints.append(line)
        for document in self._error_documents.read(line):
            if document["error"] and (message := transcript.message_of(document)):
                self._complaints.append(fault(message, document["error"]["code"].count))

    def end(self, exit_code: int) -> None:
        """The program has exited by itself."""

    def complaint(self) -> Fault | None:
        """Why it failed by its stderr: of the last lines one that names a cause, else the last."""
        faults = [fault(c) if isinstance(c, str) else c for c in reversed(self._complaints)]
        # It got past an error that it retried, if it went on to say something else.
        final = [*faults[:1], *(f for f in faults[1:] if "retrying" not in f.reason.lower())]
        return next((f for f in final if f.cause), faults[0] if faults else None)

    def hear_model(self) -> None:
        """The model answered, so whatever went wrong before is over."""
        self.answered, self.reported = True, False
        self.failure = self.retrying = self.resets_at = None

    def fail(self, failure: Fault) -> list[str]:
        told = failure in (self.failure, self.retrying)
        self.failure = failure
        return [] if told else transcript.warned(failure.reason)

    def retry(self, trouble: Fault) -> list[str]:
        self.retrying = trouble
        return transcript.warned(trouble.reason)

    def deny(self, tool: str, argument: str = "") -> None:
        name = one_line(tool, 60) + (f"({one_line(argument, 60)})" if argument else "")
        if name and name not in self.denied and len(self.denied) < _MOST_DENIED:
            self.denied.append(name)


@dataclass(frozen=True)
class Preset:
    """An agent's program: how to start it with the brief on stdin, and how to read it.

    `arguments` may hold `{budget}`, and as whole words the `{git_dir}` and `{git_common_dir}` that
    the supervisor fills in. `variables` are patterns for its environment. It is logged in by one
    of `keys`, which are variables, or of `login_files`, which are under the home folder.
    """

    name: str
    arguments: tuple[str, ...]
    reader: Callable[[Bill], Reader]
    variables: tuple[str, ...]
    keys: tuple[str, ...]
    login_files: tuple[str, ...]
    stops_at_budget: bool
    how_to_allow: str
