"""What the errors in a GraphQL reply mean."""

import re
from typing import Any

from fleetrules.formats.quoting import one_line
from fleetrules.model.board import GitHubError
from fleetrules_shim.adapters.github import queries
from fleetrules_shim.adapters.github.shape import OPTIONAL

Error = dict[str, Any]
_LOGIN_ERRORS = ("FORBIDDEN", "INSUFFICIENT_SCOPES", "UNAUTHENTICATED")
_SCHEMA_CODES = ("undefinedField", "undefinedType", "argumentNotAccepted")
# GitHub's words, then those of GraphQL's reference implementation. Older servers give no code.
_NOT_IN_SCHEMA = (
    r"Field '(?P<field>\w+)' doesn't (exist on type|accept argument '(?P<argument>\w+)')",
    r"Argument '(?P<argument>\w+)' on Field '(?P<field>\w+)' has an invalid value",
    r"Cannot query field .(?P<field>\w+). on type",
    r"Unknown argument .(?P<argument>\w+). on field .\w+\.(?P<field>\w+)",
)


def is_harmless(error: Error) -> bool:
    """One issue or comment that no longer exists, or a link into a repository hidden from us."""
    if str(error.get("message")).startswith("Could not resolve to an Issue"):
        return True  # by its words, since GitHub documents no shape for it
    match error.get("type"), error.get("path"):
        case "NOT_FOUND", ["repository", str()]:
            return True
        case "NOT_FOUND", [str(alias)]:
            return alias != "repository"
        case "NOT_FOUND" | "FORBIDDEN", [*_, str(name), "nodes", int()]:
            return name in queries.NESTED and name != "labels"
    return False


def can_do_without(errors: list[Error]) -> set[str]:
    """The optional fields and arguments that these errors are about."""
    found = (next((n for n in _unknown_names(e) if n in OPTIONAL), None) for e in errors)
    return {name for name in found if name}


def failure(errors: list[Error]) -> GitHubError:
    if not errors:
        return GitHubError("outage", "a reply without data")
    if unknown := next(filter(_unknown_names, errors), None):
        lacking = one_line(str(unknown.get("message")))
        return GitHubError("refused", f"this server is too old, and must be upgraded: {lacking}")
    kind, detail = errors[0].get("type"), one_line(str(errors[0].get("message")))
    if kind == "NOT_FOUND":
        return GitHubError("not_found", detail)
    return GitHubError("login" if kind in _LOGIN_ERRORS else "outage", detail)


def _unknown_names(error: Error) -> list[str]:
    """What the schema lacks, then the fields around it; nothing for any other error."""
    path = error.get("path")
    around = list(map(str, path[::-1])) if isinstance(path, list) else []
    for pattern in _NOT_IN_SCHEMA:
        if found := re.match(pattern, str(error.get("message"))):
            field, argument = found["field"], found.groupdict().get("argument")
            return [f"{field}({argument})", field, *around]
    match error.get("extensions"):
        case {"code": code, **details} if code in _SCHEMA_CODES:
            return [str(details.get("fieldName")), *around]
    return []
