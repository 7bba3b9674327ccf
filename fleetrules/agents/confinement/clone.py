"""Which of git's settings a private clone takes from the checkout, and which of the lane's stay."""

import re
from collections.abc import Iterable

from fleetrules.agents.confinement.origin import Setting

# What a commit, a checkout or a fetch depends on. No login is among them.
INHERITED = (
    r"(user|author|committer)\.(name|email)|filter\..*|pull\.(rebase|ff)"
    r"|branch\.fleet/.*\.(remote|merge)|core\.(autocrlf|eol|filemode|symlinks|ignorecase)"
    r"|remote\.origin\.(fetch|promisor|partialclonefilter)"
)
SPARSE = r"core\.sparsecheckout(cone)?"
SIGNING = r"(commit|tag)\.gpgsign|gpg\..*|user\.signingkey"
# How the operator reaches origin. Only our own first checkout has them, before any lane has run.
ACCESS = r"(credential|http|url|ssh|protocol|lfs)\..*|core\.(sshcommand|askpass)"
# What a lane may have set that names no program and no further settings.
_HARMLESS = (
    rf"{SPARSE}|index\.sparse|core\.(repositoryformatversion|filemode|logallrefupdates)"
    r"|extensions\.(objectformat|refstorage|worktreeconfig)|branch\..+\.(remote|merge)"
    r"|submodule\.(.+\.)?(url|active)|remote\.(?!origin\.).+\.(url|fetch)"
)
_HARMLESS_BELOW = rf"{_HARMLESS}|core\.(bare|worktree)|remote\.origin\.(url|fetch)"


def matching(pattern: str, settings: Iterable[tuple[str, str, str]]) -> list[Setting]:
    return [(name, value) for _, name, value in settings if re.fullmatch(pattern, name)]


def harmless(settings: Iterable[tuple[str, str, str]], *, is_nested: bool) -> list[Setting]:
    """The lane's settings that the operator's own git may safely obey."""
    kept = matching(_HARMLESS_BELOW if is_nested else _HARMLESS, settings)
    return [each for each in kept if "".join(each).isprintable()]


def signs(settings: Iterable[Setting]) -> bool:
    return dict(settings).get("commit.gpgsign", "").lower() in ("true", "yes", "on", "1")
