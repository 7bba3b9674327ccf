"""What a lane's git and gh may do. It stops mistakes, not an agent that sets out to get round it.

The guard's programs load this module for each call, so it imports nothing else of ours.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

# The text of a file that gh is told to send, where `-` is stdin. None if it cannot be read twice.
ReadFile = Callable[[str], str | None]


class Veto(NamedTuple):
    """`what` was tried, in a few words. `advice` gives the rule, and what to do instead."""

    what: str
    advice: str

    def __str__(self) -> str:
        return f"fleetrules refused `{self.what}`. {self.advice}"


# git


def check_push(branch: str, ref: str, *, deletes: bool, rewrites: bool) -> Veto | None:
    """Rule on one ref of a push to origin. `branch` is the lane's own."""
    name = ref.removeprefix("refs/heads/")
    if deletes:
        return Veto(f"git push --delete {name}", "A lane deletes nothing on origin: leave it.")
    if ref == name or not _is_its_own(name, branch):
        advice = f"A lane pushes only its own branch: `git push origin HEAD:{branch}`."
        return Veto(f"git push to {name}", advice)
    if rewrites:
        advice = (
            f"A lane rewrites nothing on origin: `git pull --no-rebase origin {name}`, then push."
        )
        return Veto(f"git push --force to {name}", advice)
    return None


def _is_its_own(name: str, branch: str) -> bool:
    return name == branch or name.startswith(f"{branch}-")


class Desk(NamedTuple):
    """The lane's repository as its turn began. It `is_shared` if the lane has a linked worktree.

    `branches` and `worktrees` are the names that were there, and `aliases` are git's.
    """

    branch: str
    is_shared: bool = True
    branches: Sequence[str] = ()
    worktrees: Sequence[str] = ()
    aliases: Mapping[str, str] = MappingProxyType({})


GIT_FOLDER = "git"  # below the guard's, so that it can be taken off PATH while our gh stays
GIT_OPTIONS_WITH_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
_NO_STASH = (
    "All worktrees share one stash, so you could take or drop another's work. Commit yours instead"
    " (`git add -A && git commit -m WIP`), and undo that later with `git reset HEAD~`."
)
_NO_REMOTES = (
    "The remotes are set up for you, and others depend on them. Use `origin` as it is, and fetch"
    " from anywhere else by its address: `git fetch URL BRANCH`."
)


def _plain(words: Sequence[str]) -> list[str]:
    return [word for word in words if not word.startswith("-")]


def _has_flag(words: Sequence[str], letters: str, *names: str) -> bool:
    return any(word in names or re.fullmatch(rf"-\w*[{letters}]\w*", word) for word in words)


def _leaves_the_stash(words: Sequence[str], desk: Desk) -> str:
    verb, *rest = words or ["push"]
    by_its_id = verb == "apply" and re.fullmatch("[0-9a-f]{7,64}", "".join(_plain(rest)))
    return "" if verb in ("list", "show", "create") or by_its_id else _NO_STASH


def _leaves_the_remotes(words: Sequence[str], desk: Desk) -> str:
    verb = "".join(_plain(words)[:1])
    if desk.is_shared:
        return "" if verb in ("", "show", "get-url", "update", "prune") else _NO_REMOTES
    return _NO_REMOTES if verb == "set-url" and "--push" in words else ""  # it skips the guard


def _leaves_their_settings(words: Sequence[str], desk: Desk) -> str:
    plain, named = _plain(words), r"(?i)(remote|url)\..*" if desk.is_shared else r"(?i).*\.pushurl"
    keys = [at for at, word in enumerate(plain) if re.fullmatch(named, word)]
    if not keys or any(re.fullmatch(r"(--)?get(-.*)?|-f|--file(=.*)?", word) for word in words):
        return ""
    removes = any(re.fullmatch(r"(--)?(unset(-all)?|remove-section)", word) for word in words)
    return _NO_REMOTES if removes or keys[0] < len(plain) - 1 else ""


def _leaves_branches(names: Sequence[str], desk: Desk) -> str:
    for name in names:
        is_taken = name in desk.branches or name.startswith("fleet/gh")
        if is_taken and not _is_its_own(name, desk.branch):
            return (
                f"All worktrees share the branches, and `{name}` is not yours: leave it."
                f" Name a branch of your own `{desk.branch}-…`."
            )
    return ""


def _changes_its_own_branch(words: Sequence[str], desk: Desk) -> str:
    names = _plain(words)
    if _has_flag(words, "r", "--remotes"):
        return ""  # only a copy of what origin has
    if _has_flag(words, "dDmM", "--delete", "--move"):
        return _leaves_branches(names, desk)
    if _has_flag(words, "C"):
        return _leaves_branches(names[-1:], desk)
    return _leaves_branches(names[:1], desk) if _has_flag(words, "f", "--force") else ""


def _resets_its_own_branch(words: Sequence[str], desk: Desk) -> str:
    resets = _has_flag(words, "BC", "--force-create")
    return _leaves_branches(_plain(words)[:1], desk) if resets else ""


def _changes_its_own_ref(words: Sequence[str], desk: Desk) -> str:
    ref = next((word for word in words if word.startswith(("refs/", "stash"))), "")
    if ref in ("stash", "refs/stash"):
        return _NO_STASH
    is_a_branch = ref.startswith("refs/heads/")
    return _leaves_branches([ref.removeprefix("refs/heads/")], desk) if is_a_branch else ""


def _leaves_the_stashs_log(words: Sequence[str], desk: Desk) -> str:
    """The stash's entries are its reflog."""
    removes = "".join(words[:1]) in ("delete", "drop", "expire")
    return _NO_STASH if removes and any("stash" in w or w == "--all" for w in words) else ""


def _leaves_other_worktrees(words: Sequence[str], desk: Desk) -> str:
    verb, path, *_ = (*_plain(words), "", "")
    name = re.split(r"[\\/]", path.rstrip("\\/"))[-1]
    if verb in ("remove", "move") and (name in desk.worktrees or re.fullmatch(r"lane-gh\d+", name)):
        return "That worktree is somebody's work, and you did not add it: leave it."
    return ""


class GitRule(NamedTuple):
    """A rule on one of git's verbs. Its check gives the advice, or nothing.

    It is asked only if the arguments hold one of the `signs`, which are a shell's patterns: judging
    starts Python, and most commands must not wait for that. Only a rule that holds `everywhere`
    binds a private clone.
    """

    verb: str
    check: Callable[[Sequence[str], Desk], str]
    signs: tuple[str, ...] = ("",)
    everywhere: bool = False


GIT_RULES = (
    GitRule("stash", _leaves_the_stash),
    GitRule("remote", _leaves_the_remotes, ("add", "rm", "remove", "rename", "set-"), True),
    GitRule("config", _leaves_their_settings, ("remote.", "url."), True),
    GitRule("branch", _changes_its_own_branch, (" -*[dDmMfC]",)),
    GitRule("checkout", _resets_its_own_branch, (" -*B",)),
    GitRule("switch", _resets_its_own_branch, (" -*C", "--force-create")),
    GitRule("update-ref", _changes_its_own_ref),
    GitRule("reflog", _leaves_the_stashs_log, ("delete", "drop", "expire")),
    GitRule("worktree", _leaves_other_worktrees, ("move",)),
)


def git_rules(desk: Desk) -> dict[str, GitRule]:
    return {rule.verb: rule for rule in GIT_RULES if desk.is_shared or rule.everywhere}


def expanded(verb: str, desk: Desk) -> list[str]:
    """The words that an alias stands for. git ignores an alias that has the name of a command."""
    is_an_alias = verb in desk.aliases and all(verb != rule.verb for rule in GIT_RULES)
    return (is_an_alias and desk.aliases[verb].removeprefix("!git ").split()) or [verb]


def git_options(arguments: Sequence[str]) -> Sequence[str]:
    """The arguments before the verb, which may choose another repository."""
    end = 0
    while end < len(arguments) and arguments[end].startswith("-"):
        end += 2 if arguments[end] in GIT_OPTIONS_WITH_A_VALUE else 1
    return arguments[:end]


def check_git(arguments: Sequence[str], desk: Desk) -> Veto | None:
    """Rule on one call of git, supposing that it runs in the lane's repository."""
    first, *rest = arguments[len(git_options(arguments)) :] or [""]
    verb, *words = (*expanded(first, desk), *rest)
    rule = git_rules(desk).get(verb)
    if rule is None or words[:1] in (["-h"], ["--help"]) or not (advice := rule.check(words, desk)):
        return None
    # No further, since an address or a setting's value may hold a password.
    return Veto(" ".join(["git", verb, *words[: 0 if verb == "config" else 1]]), advice)


# gh


class _Call(NamedTuple):
    arguments: Sequence[str]
    read: ReadFile


_LABEL_FLAGS = ("--label", "-l", "--add-label", "--remove-label")
_FIELD_FLAGS = ("--raw-field", "-f", "--field", "-F")
_WAITING_FLAGS = ("--blocking", "--parent")  # an issue waits for its blockers and its sub-issues
_RULED_ON = {
    *_LABEL_FLAGS,
    *_WAITING_FLAGS,
    *_FIELD_FLAGS,
    "--method",
    "-X",
    "--input",
    "--approve",
}
_SWITCHES = {
    *("--help", "--version", "--web", "--editor", "--draft", "--dry-run", "--no-maintainer-edit"),
    *("--fill", "--fill-first", "--fill-verbose", "--remove-milestone", "--yes"),
    *("--edit-last", "--delete-last", "--create-if-none", "--approve", "--comment"),
    *("--request-changes", "--include", "--paginate", "--silent", "--slurp", "--verbose"),
}
_VIEWED = (
    "alias|attestation|cache|codespace|config|discussion|extension|gist|gpg-key|issue|label|org|pr"
    "|project|release|repo|ruleset|run|secret|ssh-key|variable|workflow|agent-tasks?|agents?|skills?"
)
_VIEWING = (
    "view|list|ls|status|diff|checks?|get|watch|download|verify|verify-asset|item-list|field-list"
    "|read-file|read-dir|search|preview|logs|trusted-root"
)
_DEEPER = "repo (autolink|deploy-key|gitignore|license)"  # these take a third word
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


def _without_steering_the_fleet(call: _Call) -> str:
    flags = _parse(call.arguments, "dfwe")
    if _values(flags, *_WAITING_FLAGS):
        return "That would make another issue wait: leave it out, and name that issue in the body."
    labels = ",".join(_values(flags, *_LABEL_FLAGS)).lower().split(",")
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
    (f"({_VIEWED}|{_DEEPER}) ({_VIEWING})", _allowed),
    ("(help|version|completion|status|browse|search|licenses|co)( .*)?", _allowed),
    ("auth (status|token|git-credential)|repo clone|pr (checkout|co)", _allowed),
    ("api( .*)?", _as_a_read),
    ("(pr|issue) (create|new)|pr edit", _without_steering_the_fleet),
    ("pr ready", _allowed),
    ("(pr|issue) comment", _as_a_new_comment),
    ("pr review", _as_a_comment),
    ("pr merge|(pr|issue) close", lambda _: _NO_VERDICT),
    (".*", lambda _: _NO_OTHER_WRITE),
)


def check_gh(arguments: Sequence[str], read: ReadFile) -> Veto | None:
    """Rule on one call of gh."""
    flags = _parse(arguments)
    names, words = {name for name, _ in flags if name}, _values(flags, "")
    asks_for_help = bool(names) and names <= {"--help", "-h", "--version"}
    if (
        asks_for_help
        or not arguments
        or (not names and re.fullmatch(f"{_VIEWED}|{_DEEPER}", " ".join(words)))
    ):
        return None
    command = " ".join(_command(arguments))
    check = next(check for pattern, check in GH_RULES if re.fullmatch(pattern, command, re.DOTALL))
    if not (advice := check(_Call(arguments, read))):
        return None
    if check is _as_a_read:
        flags = _parse(arguments, "i")
        command = f"api -X {_method(flags)} {_endpoint(flags)}"
    return Veto(f"gh {command}", advice)


# Reading gh's arguments as gh does

_Flags = list[tuple[str, str]]  # each flag with its value; a plain word has no name


def _command(arguments: Sequence[str]) -> list[str]:
    """The words that name it. While gh looks for them, it takes any flag to have a value."""
    found, words = [], iter(arguments)
    for word in words:
        if not word.startswith("-"):
            found.append(word)
        elif "=" not in word and (word.startswith("--") or len(word) == 2):
            next(words, None)
    found = list(filter(None, found))
    return found[: 3 if re.fullmatch(_DEEPER, " ".join(found[:2])) else 2]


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
