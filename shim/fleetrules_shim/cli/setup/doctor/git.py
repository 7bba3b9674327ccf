"""The checkout and its origin."""

from collections.abc import Iterator

from fleetrules.checkup import Finding
from fleetrules.formats.text import decode, split_lines
from fleetrules_shim.adapters.machine import Machine


def examine(machine: Machine) -> Iterator[Finding]:
    local = machine.local
    origin = machine.git.text(local.checkout, "remote", "get-url", "origin").value_or(None)
    if origin is None:
        yield Finding(
            "fail", "checkout", "it has no origin to fetch from", "git remote add origin URL"
        )
    yield from _rules_against_origin(machine)


def _rules_against_origin(machine: Machine) -> Iterator[Finding]:
    """As of the last fetch. Line ends may differ: git converts them."""
    rulebook, ref = machine.rulebook, machine.local.settings.rules_ref
    theirs = rulebook.at_ref(ref or "origin/HEAD", fetch=False).lash(
        lambda _: rulebook.at_ref("origin/main", fetch=False)
    )
    local, origin = (
        data.bind(lambda content: decode(content, "")).map(split_lines).value_or(None)
        for data in (rulebook.in_checkout(), theirs)
    )
    path = rulebook.path_in_repository
    if local is not None and origin is None:
        yield Finding(
            "warn", "rules", f"origin has no {path}", f"git add {path}, then commit and push"
        )
    elif local is not None and local != origin:
        remedy = f"git diff {ref or 'origin/HEAD'} -- {path}"
        yield Finding("warn", "rules", f"{path} differs from origin's (R25)", remedy)
