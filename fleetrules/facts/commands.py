"""Which program the operator's `setup-command` needs, as far as can be told before a claim."""

import re

from fleetrules.settings.table import Settings
from fleetrules.settings.values import PLACEHOLDER


def setup_program(settings: Settings) -> str | None:
    """A relative path is the checkout's. One like `{cwd}/setup` exists only once a lane does."""
    if not settings.setup_command:
        return None
    program = re.sub(r"^\{checkout\}[\\/]", "./", settings.setup_command[0])
    return None if PLACEHOLDER.search(program) else program
