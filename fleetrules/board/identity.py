"""Which repository, board and machine a manager has when its settings do not say.

The built-in defaults are those of the script's own fleet. Anywhere else they would claim a
stranger's issues, or post on whichever issue has the number 613.
"""

import re
from collections.abc import Collection, Container
from itertools import chain, count

from fleetrules.formats import address
from fleetrules.model.trouble import Unknown
from fleetrules.rules.settings import Settings

SCRIPTS_MACHINE = Settings().machine


def is_the_scripts(repository: str) -> bool:
    return repository.lower() == Settings().repo


def repository_of(origin: str, gh_hosts: Collection[str] = ()) -> str:
    """`owner/name` in origin's address, or nothing if that is no GitHub address."""
    found = address.parse(origin)
    host, name = found.host.lower(), found.name.lower()
    if not (host and re.fullmatch(r"[\w.-]+/[\w.-]+", name)):
        return ""
    # A name without a dot is an alias in the user's ssh settings.
    known = "github" in host or "." not in host or host in (h.partition(":")[0] for h in gh_hosts)
    return name if known else ""


def name_of_host(host: str, taken: Container[str | None] = ()) -> str:
    name = re.sub(r"[^a-z0-9_-]+", "-", host.lower().partition(".")[0]).strip("-_")[:40] or "desk"
    numbered = (f"{name}-{number}" for number in count(2))
    return next(each for each in chain([name], numbered) if each not in taken)


def unset(repository: str, has_board: bool) -> tuple[str, ...]:
    """The settings that a wake needs and lacks, in any repository but the script's."""
    known = {"repo": repository, "board-issue": has_board}
    return tuple(name for name in known if not known[name])


def not_set_up(checkout: str, lacking: Container[str], repository: str) -> Unknown:
    if "repo" in lacking:
        why, flags = "origin names no repository on GitHub", " --repo OWNER/NAME"
    else:
        why, flags = f"no board issue is set for {repository}", ""
    return Unknown(checkout, f"{why}; run: fleetrules init --agent NAME{flags}")
