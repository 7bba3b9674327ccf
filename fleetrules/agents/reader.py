"""What the readers of all agents' output share: events, the transcript and faults."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from math import ceil
from typing import NamedTuple

from fleetrules.agents.bill import Bill, Usage
from fleetrules.agents.causes import cause_of
from fleetrules.agents.environment import GitSettings
from fleetrules.agents.resets import reset_phrase
from fleetrules.formats.text import BOM, one_line, parse_money, split_lines
from fleetrules.model.attempt import Quota, TurnCause
from fleetrules.rules.settings import Settings

# These limit the JSON that we parse: a value takes many times the memory of its text.
_MAX_VALUES = 50_000
_LONGEST_DOCUMENT = 4 << 20
_LINE_OVERHEAD = 64  # the memory that keeping a line costs, besides its text
_MAX_COUNT = 10**10
_LONGEST_SPEECH = 20_000
_RESULT_LINES = 6
_SLICE_LENGTH = 1 << 16
_MAX_DENIED = 10
_MAX_WINDOWS = 4
_MAX_PERCENT = 200  # the last request may take a window past its end
_MAIN_ARGUMENTS = ("command", "file_path", "filePath", "path", "pattern", "query", "url")
_DECODER = json.JSONDecoder(parse_float=Decimal)
_OPENING = re.compile(r"\s*+(?=[{\[])")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_OUTSIDE_STRINGS = re.compile(r"(?:[\s\d{}\[\],:.eE+-]|true|false|null)*+")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b]{0,999}(?:\x07|\x1b\\)|\(B)")
# Lines of stderr that explain nothing: warnings, advice, stack frames and bits of a dumped object.
_NOISE = re.compile(
    r"(?i:warn(ing)?\b|hint:|note:|- |at \S.{0,999}[\d)]( \{)?$|node\.js v|reading prompt from)"
    r'|\W*$|"\w+": |[a-z]\w*: (\d+|undefined|\{(?!").*),?$'
)

# An agent's JSON, read without trusting its shape or its size


class Json:
    """A value from an agent. What is missing, or of another type, reads as empty."""

    def __init__(self, value: object = None) -> None:
        self.value = value

    def __getitem__(self, key: str) -> "Json":
        return Json(self.value.get(key) if isinstance(self.value, dict) else None)

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __iter__(self) -> Iterator["Json"]:
        return map(Json, self.value if isinstance(self.value, list) else ())

    def __bool__(self) -> bool:
        return bool(self.value)

    def items(self) -> list[tuple[str, "Json"]]:
        return [(key, self[key]) for key in self.value] if isinstance(self.value, dict) else []

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def count(self) -> int:
        return self.value if type(self.value) is int and 0 < self.value < _MAX_COUNT else 0

    @property
    def money(self) -> Decimal | None:
        figure = str(self.value) if type(self.value) in (int, Decimal, str) else ""
        return parse_money(figure.removeprefix("$")) if len(figure) < 100 else None

    @property
    def time(self) -> datetime | None:
        """From seconds since 1970."""
        return datetime.fromtimestamp(self.count, UTC) if self.count else None


def counts(*fields: Json) -> list[int] | None:
    """These counts of tokens, a missing one as zero. None if one is absurd, or no number."""
    readable = all(field.count or field.value in (None, 0) for field in fields)
    return [field.count for field in fields] if readable else None


def usage_in(given: Json, *names: str) -> Usage | None:
    """The usage whose four counts have these names, or None if it cannot be read."""
    found = counts(*(given[name] for name in names))
    return None if found is None else Usage(*found)


def parse_event(text: str) -> Json:
    """The object or array that the text starts with; empty if there is none."""
    return next(_parse_all(text), Json())


def _parse_all(text: str) -> Iterator[Json]:
    """Yield each JSON value at the text's start: without line ends, a line can hold several."""
    if not text.startswith(("{", "[")) or _has_too_many_values(text):
        return
    end = 0
    with suppress(ValueError, RecursionError, ArithmeticError):
        while opening := _OPENING.match(text, end):
            value, end = _DECODER.raw_decode(text, opening.end())
            yield Json(value)


def _has_too_many_values(text: str) -> bool:
    """Whether parsing would take too much memory. Commas and brackets in strings do not count."""
    marks = sum(map(text.count, ",[{"))
    strings = islice(_STRING.finditer(text), _MAX_VALUES)
    while marks > _MAX_VALUES and (string := next(strings, None)):
        marks -= sum(text.count(mark, *string.span()) for mark in ",[{")
    return marks > _MAX_VALUES


class Documents:
    """Finds the JSON objects among other lines: on one line or many, alone or in an array."""

    def __init__(self) -> None:
        self._open: list[str] = []
        self._size = self._depth = 0

    @property
    def is_open(self) -> bool:
        """Whether the last line may be a part of an unfinished object."""
        return bool(self._open)

    def read(self, line: str) -> list[Json]:
        """Take one stripped line, and return the objects that it completes."""
        if not (self._open or line.startswith(("{", "["))):
            return []
        found = list(_parse_all(line))
        if (self._open or not any(found)) and (gathered := self._gather(line)):
            found = [gathered]
        return [each for one in found for each in (one, *one) if isinstance(each.value, dict)]

    def _gather(self, line: str) -> Json:
        """Add a line to the unfinished document, and return the document once it is complete."""
        opens = line.startswith(("{", "["))
        if not self._open or (opens and not self._open[-1].endswith(("[", ",", ":"))):
            self._open, self._size, self._depth = [], 0, 0
        self._size += len(line) + _LINE_OVERHEAD
        fits = self._size <= _LONGEST_DOCUMENT and line.count('"') <= _MAX_VALUES
        if not (fits and _OUTSIDE_STRINGS.fullmatch(bare := _STRING.sub("", line))):
            self._open = []
            return Json()
        self._open.append(line)
        self._depth += sum(map(bare.count, "{[")) - sum(map(bare.count, "}]"))
        if self._depth > 0:
            return Json()
        whole, self._open = "".join(self._open), []
        return parse_event(whole)


# The lines of a transcript: what the model said and did, without JSON or terminal codes


def uncoloured(text: str) -> str:
    """Strip terminal codes. It works in slices, since `re.sub` keeps all its pieces in memory."""
    if "\x1b" not in text:
        return text.removeprefix(BOM)
    pieces, start = [], 0
    while start < len(text):
        end = text.find("\x1b[", start + _SLICE_LENGTH)
        end = len(text) if end < 0 else end
        pieces.append(_ESCAPE.sub("", text[start:end], count=_SLICE_LENGTH))
        start = end
    return "".join(pieces).removeprefix(BOM)


def text_lines(text: str) -> list[str]:
    """The transcript's lines for plain text, such as the model's words."""
    lines = split_lines(uncoloured(text[:_LONGEST_SPEECH]))
    indented = ((min(len(line) - len(line.lstrip()), 40), line) for line in lines if line.strip())
    return [" " * indent + one_line(line, 2000) for indent, line in indented]


def call_lines(tool: str, arguments: Json) -> list[str]:
    return [one_line(f"> {tool[:80]}: {main_argument(arguments)}", 400).rstrip(":")]


def main_argument(arguments: Json) -> str:
    """What a tool's call is about, such as its command or its file."""
    named = (arguments[name] for name in _MAIN_ARGUMENTS)
    candidates = (arguments, *named, *(value for _, value in arguments.items()))
    return next((each.text[:2000] for each in candidates if each.text), "")


def result_lines(content: Json) -> list[str]:
    """The first lines of a tool's result, which is a text or a list of text blocks."""
    text = content.text or next((block["text"].text for block in content if "text" in block), "")
    lines = text_lines(text[:4000])
    shown = [f"  {line[:200]}" for line in lines[:_RESULT_LINES]]
    return [*shown, "  …"] if len(lines) > _RESULT_LINES else shown


def warning_lines(error: str) -> list[str]:
    return [f"! {line}"] if (line := error_reason(error)) else []


def error_reason(error: str) -> str:
    """An error as one clean line. Programs wrap a provider's reply, which wraps the message."""
    text = uncoloured(error[:8000])
    for _ in range(3):
        before, brace, rest = text.partition('{"' if '{"' in text else "{\n")
        if not (message := message_of(parse_event(brace + rest))):
            break
        text = f"{before.strip('[ ')} {uncoloured(message)}"
    return one_line(" ".join(text.split()), 200)


def message_of(error: Json) -> str:
    """The words in an error of any of the usual shapes."""
    inner = error["error"]
    places = (inner["message"], inner["data"]["message"], inner, error["message"], error["detail"])
    return next((place.text for place in (error, *places) if place.text), "")


# The base of every reader, and what a preset is


class Fault(NamedTuple):
    """Something that went wrong, in the program's words. `reset` is its phrase for until when."""

    reason: str
    cause: TurnCause | None = None
    reset: str = ""


def fault(error: str, status: int = 0, kind: str = "") -> Fault:
    """Build a `Fault` from an error's text, its HTTP status and its error code (`kind`)."""
    text = uncoloured(error[:8000])
    cause = cause_of(f"{text} {kind[:200]}".strip(), status or None)
    return Fault(error_reason(text) or one_line(kind, 200), cause, reset_phrase(text))


def most_telling(*candidates: Fault | None) -> Fault | None:
    """The first fault that has a known cause, else the first of all."""
    faults = [each for each in candidates if each]
    return next((each for each in faults if each.cause), faults[0] if faults else None)


class Reader:
    """Reads one turn's output, to fill in its bill and its failure.

    A subclass defines `event`, which takes a line of JSON and returns lines of the transcript.
    It calls `hear_model` at any output of the model, `bill.add` for each request, and `fail` for an
    error that ends the turn. It sets `reported` once no further cost can come: without that, the
    turn counts as cut short, and is charged at least its budget.
    """

    def __init__(self, bill: Bill, now: Callable[[], datetime]) -> None:
        self.bill, self._now = bill, now
        self.answered = False  # the model has said or done something
        self.reported = False  # the program has made its final report, so the bill is complete
        self.failure: Fault | None = None
        self.retrying: Fault | None = None  # an error that the program is retrying
        self.resets_at: datetime | None = None
        self.denied: list[str] = []
        self.last_message = ""
        self.quota: dict[str, Quota] = {}  # the latest reading of each window
        self.session = ""  # the program's id for this turn, by which its journal is found
        self.is_worktree: Callable[[str], bool] = lambda _: False  # set if edda started it
        self.journalled = False  # its journal has shown a request
        self.journal_has_gaps = False  # it has noted one in a way that we cannot read
        self.journal_looks_final = False  # the latest request in it ended the model's turn
        self.between_requests = False  # its latest request is billed, and no other has begun
        self._complaints: deque[str | Fault] = deque(maxlen=5)
        self._error_documents = Documents()

    def read(self, line: str) -> list[str]:
        return self.event(parse_event(uncoloured(line).strip()))

    def event(self, event: Json) -> list[str]:
        raise NotImplementedError

    def owns_journal(self, path: str, first_entry: Json) -> bool:
        """Whether a journal is this session's, or a subagent's of it."""
        raise NotImplementedError

    def journal_entry(self, entry: Json) -> None:
        raise NotImplementedError

    def count_journalled(
        self, usage: Usage | None, model: str, request: str, reported: Decimal | None = None
    ) -> None:
        """Bill a request from the journal. One that cannot be read is left to the final totals."""
        if reported or (usage and usage.prompt and not usage.is_absurd_for_one_request):
            self.answered = self.journalled = True
            self.bill.add(usage, model=model, request=request, reported=reported)
        else:
            self.journal_has_gaps = True

    def read_error(self, line: str) -> None:
        """One line of stderr, stripped and not empty."""
        if not _NOISE.match(line):
            self._complaints.append(line)
        for document in self._error_documents.read(line):
            if document["error"] and (message := message_of(document)):
                self._complaints.append(fault(message, document["error"]["code"].count))

    def has_ended(self) -> bool:
        return self.reported

    def end(self, exit_code: int) -> None:
        """Called once the program has exited by itself."""
        self.reported |= self.between_requests and not exit_code

    def unreported_fault(self) -> Fault | None:
        """The fault that kept a turn from changing anything, though its program reported none."""
        return None

    def complaint(self) -> Fault | None:
        """The likeliest reason for a failure among the last lines of stderr."""
        faults = [fault(c) if isinstance(c, str) else c for c in reversed(self._complaints)]
        # A retried error was overcome, unless it is the last line.
        earlier = [each for each in faults[1:] if "retrying" not in each.reason.lower()]
        return most_telling(*faults[:1], *earlier)

    def cost_in(self, figure: Json) -> Decimal | None:
        """A cost that the program reports. One that cannot be read leaves the turn unmeasured."""
        if figure.money is None and figure.value is not None:
            self.bill.note_unreadable()
        return figure.money

    def said(self, message: str) -> list[str]:
        """Keep a message from the model, and return its lines of the transcript."""
        self.keep_message(message)
        return text_lines(message)

    def keep_message(self, message: str) -> None:
        """Keep the end of the message, which is where an agent asks its question."""
        self.last_message = message.lstrip()[-_LONGEST_SPEECH:] or self.last_message

    def content_lines(self, blocks: Json, call_type: str, arguments_key: str) -> list[str]:
        """The transcript's lines for a message, whose blocks are texts and tool calls."""
        lines = []
        for block in blocks:
            if block["type"].text == call_type:
                lines += call_lines(block["name"].text, block[arguments_key])
            else:
                lines += self.said(block["text"].text)
        return lines

    def hear_model(self) -> None:
        """Note that the model answered, which clears any earlier error."""
        self.answered, self.reported, self.between_requests = True, False, False
        self.failure = self.retrying = self.resets_at = None

    def fail(self, failure: Fault) -> list[str]:
        """Record the turn's failure. Returns its transcript line, unless that was shown before."""
        told = failure in (self.failure, self.retrying)
        self.failure = failure
        return [] if told else warning_lines(failure.reason)

    def retry(self, trouble: Fault) -> list[str]:
        self.retrying = trouble
        return warning_lines(trouble.reason)

    def note_quota(self, window: str, percent: Decimal | None, resets_at: datetime | None) -> None:
        """Keep a reading of a subscription, if it is whole and can be true."""
        name = one_line(window, 30)
        has_room = name in self.quota or len(self.quota) < _MAX_WINDOWS
        if name and resets_at and percent is not None and percent <= _MAX_PERCENT and has_room:
            self.quota[name] = Quota(name, ceil(round(percent, 2)), resets_at, self._now())

    def deny(self, tool: str, argument: str = "") -> None:
        name = one_line(tool, 60) + (f"({one_line(argument, 60)})" if argument else "")
        if name and name not in self.denied and len(self.denied) < _MAX_DENIED:
            self.denied.append(name)


class SettingsFolder(NamedTuple):
    """Where a program keeps its login and its sessions: `default`, unless `variable` moves it."""

    default: str
    variable: str
    subfolder: str = ""  # of the folder that the variable names

    def path(self, environ: Mapping[str, str]) -> str:
        moved = environ.get(self.variable)
        return f"{moved}/{self.subfolder}" if moved else self.default


class Journal(NamedTuple):
    """The files in which a program notes each request. A `*` in `pattern` also crosses folders.

    They are in a `subfolder` of the program's own, unless `variable` names another place.
    """

    subfolder: str
    pattern: str
    variable: str = ""


@dataclass(frozen=True)
class Preset:
    """An agent's program: how to start it with the brief on stdin, and how to read it.

    `permissions` follow its `arguments`, unless `agent-args` has one of the `permission_flags`,
    which the program takes only once. Both may hold `{budget}`, and as whole words the `{git_dir}`
    and `{git_common_dir}` that the supervisor fills in. `variables` are patterns for its
    environment. It is logged in by one of `keys`, which are variables, or of `login_files`, which
    are in its `folder` once a person has run the command `login`. `unused_keys` look like a login
    and are none. An `outranking_key` is paid for by the token, and is used even when another login
    is a subscription's.

    Its `journal` is followed when edda starts it, and always if it `needs_journal`, because it
    prints no tokens until its end. `overrides` gives the variables that it needs changed, from the
    lane's variables and a way to read the worktree's git settings.

    `under_guard` are more arguments for a confined lane. In our sandbox, `in_sandbox` replaces its
    `permissions`, it also gets `sandbox_variables`, and it can read the operator's `settings`:
    files and folders in its `settings_folder`, if that is not its `folder`. If its own sandbox
    `hides_keyring`, it gets gh's token. `obstacle` reads the first of its `settings`, with ours,
    and says what in it would waste a turn or switch the guard off.
    """

    name: str
    arguments: tuple[str, ...]
    reader: type[Reader]
    variables: tuple[str, ...]
    keys: tuple[str, ...]
    folder: SettingsFolder
    login_files: tuple[str, ...]
    login: tuple[str, ...]
    how_to_allow: str
    permissions: tuple[str, ...] = ()
    permission_flags: tuple[str, ...] = ()
    unused_keys: tuple[str, ...] = ()
    outranking_key: str = ""
    journal: Journal | None = None
    needs_journal: bool = False
    allowing_flag: str = ""  # takes the name of a tool that it was refused
    allowing: Callable[[str], tuple[str, ...]] | None = None  # arguments that allow a command
    under_guard: tuple[str, ...] = ()
    in_sandbox: tuple[str, ...] = ()
    sandbox_variables: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    settings_folder: SettingsFolder | None = None
    hides_keyring: bool = False
    obstacle: Callable[[Json, Settings], str] | None = None
    overrides: Callable[[Mapping[str, str], GitSettings], dict[str, str]] | None = None
