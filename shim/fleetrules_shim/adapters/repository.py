"""Whether a state folder belongs to the repository that is configured."""

from returns.pipeline import is_successful

from fleetrules.formats import log_lines
from fleetrules.model.trouble import Unknown
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.github.board import GitHub
from fleetrules_shim.adapters.system.clock import Clock


def mismatch(local: LocalConfig, served: str, clock: Clock) -> Unknown | None:
    """Attempts are keyed by issue number, so two repositories must not share a state folder.

    Two names may be one repository. If GitHub cannot say, the answer is no, for this once.
    """
    wanted = local.settings.repo
    if not served or served.lower() == wanted.lower():
        return None
    same = GitHub(local, clock, remember=False).is_same_as(served)
    if not is_successful(same):
        why = log_lines.github_error(same.failure())
        reason = f"serves {served}, and GitHub did not say whether that is {wanted} now ({why})"
    elif same.unwrap():
        return None
    else:
        reason = f"serves {served}, not {wanted}; set EDDA_MANAGER_STATE to another folder"
    return Unknown(str(local.state), reason)
