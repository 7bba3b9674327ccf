"""What a lane's git and gh may do. It stops mistakes, not an agent that sets out to get round it.

Each push and each call of gh loads this module, so it imports nothing else of ours.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

# The text of a file that gh is told to send, where `-` is stdin. None if it cannot be read twice.
ReadFile = Callable[[str], str | None]


class Refusal(NamedTuple):
    """`what` was tried, in a few words. `advice` gives the rule, and what to do instead."""

    what: str
    advice: str

    def __str__(self) -> str:
        return f"fleetrules refused `{self.what}`. {self.advice}"


# git


def check_push(branch: str, ref: str, *, deletes: bool, rewrites: bool) -> Refusal | None:
    """Rule on one ref of a push to origin. `branch` is the lane's own."""
    name = ref.removeprefix("refs/heads/")
    if deletes:
        return Refusal(f"git push --delete {name}", "A lane deletes nothing on origin: leave it.")
    if ref == name or not (name == branch or name.startswith(f"{branch}-")):
        advice = f"A lane pushes only its own branch: `git push origin HEAD:{branch}`."
        return Refusal(f"git push to {name}", advice)
    if rewrites:
        advice = f"A lane rewrites nothing on origin: merge origin/{name}, and push a new commit."
        return Refusal(f"git push --force to {name}", advice)
    return None


# gh


class _Call(NamedTuple):
    arguments: Sequence[str]
    read: ReadFile


_LABEL_FLAGS = ("--label", "-l", "--add-label", "--remove-label")
_FIELD_FLAGS = ("--raw-field", "-f", "--field", "-F")
_RULED_ON = {*_LABEL_FLAGS, *_FIELD_FLAGS, "--method", "-X", "--input", "--approve"}
_SWITCHES = {
    *("--help", "--version", "--web", "--editor", "--draft", "--dry-run", "--no-maintainer-edit"),
    *("--fill", "--fill-first", "--fill-verbose", "--remove-milestone", "--yes"),
    *("--edit-last", "--delete-last", "--create-if-none", "--approve", "--comment"),
    *("--request-changes", "--include", "--paginate", "--silent", "--slurp", "--verbose"),
}
_VIEWED = (
    "alias|attestation|cache|codespace|config|discussion|extension|gist|gpg-key|issue|label|org|pr"
    "|project|release|repo|ruleset|run|secret|ssh-key|variable|workflow"
)
_VIEWING = "view|list|ls|status|diff|checks?|get|watch|download|verify|item-list|field-list"
_LEAVE_IT = "Say in your pull request, or in a comment on the issue, what a person should do."
_NO_OTHER_WRITE = (
    "With gh a lane may read, open, edit and comment on pull requests, and open and comment on"
    f" issues. {_LEAVE_IT}"
)
_NO_VERDICT = f"A lane does not merge, approve or close. {_LEAVE_IT}"
_NO_API_WRITE = (
    "A lane only reads through `gh api`: a GET (add `-X GET` to send fields), or a GraphQL query."
    " To write, use `gh pr create`, `gh pr edit`, `gh pr comment` or `gh issue comment`."
)


def _allowed(call: _Call) -> str:
    return ""


def _without_fleet_labels(call: _Call) -> str:
    labels = ",".join(_values(_parse(call.arguments, "dfwe"), *_LABEL_FLAGS)).lower().split(",")
    if any(label.strip(' "').startswith("fleet:") for label in labels):
        return "Only people and the manager set or remove a `fleet:` label: leave that label out."
    return ""


def _as_a_new_comment(call: _Call) -> str:
    # A lane may share the manager's account, whose last comment is the claim.
    if _values(_parse(call.arguments, "we"), "--edit-last", "--delete-last"):
        return "The last comment may not be yours: post a new one."
    return ""


def _as_a_comment(call: _Call) -> str:
    flags = _parse(call.arguments, "acr")
    has_verdict = _values(flags, "--approve", "-a", "--request-changes", "-r")
    return _NO_VERDICT if has_verdict else ""


def _as_a_read(call: _Call) -> str:
    flags = _parse(call.arguments, "i")
    if re.search(r"(^|/)graphql/?$", _endpoint(flags)):
        queries = list(_queries(flags, call.read))
        if None in queries:
            return "The query could not be checked: give it with `-f query=…`, or in a file."
        return _NO_API_WRITE if any(_writes(query or "") for query in queries) else ""
    return "" if _method(flags) in ("GET", "HEAD") else _NO_API_WRITE


# The first row whose pattern matches gh's command decides. Its check gives the advice, or nothing.
GH_RULES: tuple[tuple[str, Callable[[_Call], str]], ...] = (
    (f"({_VIEWED}) ({_VIEWING})", _allowed),
    ("(help|version|completion|status|browse|search|co)( .*)?", _allowed),
    ("auth (status|token|git-credential)|repo clone|pr (checkout|co)", _allowed),
    ("api( .*)?", _as_a_read),
    ("(pr|issue) (create|new)|pr edit", _without_fleet_labels),
    ("pr ready", _allowed),
    ("(pr|issue) comment", _as_a_new_comment),
    ("pr review", _as_a_comment),
    ("pr merge|(pr|issue) close", lambda _: _NO_VERDICT),
    (".*", lambda _: _NO_OTHER_WRITE),
)


def check_gh(arguments: Sequence[str], read: ReadFile) -> Refusal | None:
    """Rule on one call of gh."""
    flags = _parse(arguments)
    names, words = {name for name, _ in flags if name}, _values(flags, "")
    asks_for_help = bool(names) and names <= {"--help", "-h", "--version"}
    if asks_for_help or not arguments or (not names and re.fullmatch(_VIEWED, " ".join(words))):
        return None
    command = " ".join(_command(arguments))
    check = next(check for pattern, check in GH_RULES if re.fullmatch(pattern, command, re.DOTALL))
    if not (advice := check(_Call(arguments, read))):
        return None
    if check is _as_a_read:
        flags = _parse(arguments, "i")
        command = f"api -X {_method(flags)} {_endpoint(flags)}"
    return Refusal(f"gh {command}", advice)


# Reading gh's arguments as gh does

_Flags = list[tuple[str, str]]  # each flag with its value; a plain word has no name


def _command(arguments: Sequence[str]) -> list[str]:
    """The first two words. While gh looks for them, it takes any flag to have a value."""
    found, words = [], iter(arguments)
    for word in words:
        if not word.startswith("-"):
            found.append(word)
        elif "=" not in word and (word.startswith("--") or len(word) == 2):
            next(words, None)
    return list(filter(None, found))[:2]


def _parse(arguments: Sequence[str], switches: str = "h") -> _Flags:
    """`switches` are the one-letter flags that take no value in this command."""
    flags: _Flags = []
    words = list(reversed(arguments))
    while words and (word := words.pop()) != "--":
        if word.startswith("--"):
            name, has_value, value = word.partition("=")
            wants_value = not has_value and name not in _SWITCHES
        elif word.startswith("-") and word != "-":  # as in `-dlbug`: switches, a flag, its value
            rest = word[1:].lstrip(switches)
            flags += [(f"-{letter}", "") for letter in word[1 : len(word) - len(rest)]]
            if not rest:
                continue
            name, value, wants_value = f"-{rest[0]}", rest[1:].removeprefix("="), len(rest) == 1
        else:
            name, value, wants_value = "", word, False
        # A switch of a later gh must not hide the flag that follows it.
        if wants_value and words and words[-1].partition("=")[0] not in _RULED_ON:
            value = words.pop()
        flags.append((name, value))
    return flags + [("", word) for word in reversed(words)]


def _values(flags: _Flags, *names: str) -> list[str]:
    return [value for name, value in flags if name in names]


def _endpoint(flags: _Flags) -> str:
    return "".join(_values(flags, "")[1:2])


def _method(flags: _Flags) -> str:
    usual = "POST" if _values(flags, *_FIELD_FLAGS, "--input") else "GET"
    return [usual, *_values(flags, "--method", "-X")][-1].upper()


def _queries(flags: _Flags, read: ReadFile) -> Iterator[str | None]:
    """Each GraphQL document that the call may send; None for one that cannot be read."""
    for name, value in flags:
        key, _, text = value.partition("=")
        if name in _FIELD_FLAGS and key == "query":
            yield read(text[1:]) if name in ("--field", "-F") and text.startswith("@") else text
        elif name == "--input":
            try:
                yield str(json.loads(read(value) or "")["query"])
            except (ValueError, LookupError, TypeError, RecursionError):
                yield None


def _writes(document: str) -> bool:
    """Whether a GraphQL document has any operation but queries."""
    bare = re.sub(
        r'"""(?:\\"""|.)*?"""|"(?:\\.|[^"\\])*"|#[^\n\r]*', " ", document, flags=re.DOTALL
    )
    depth, begins_a_definition = 0, True
    for token in re.findall(r"\w+|[{}()]", bare):
        if begins_a_definition and token not in ("query", "fragment", "{"):
            return True
        depth += (token in "{(") - (token in "})")
        begins_a_definition = depth == 0 and token == "}"
    return False
