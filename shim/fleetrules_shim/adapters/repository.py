"""Whether a state folder belongs to the repository that is configured."""

from fleetrules.model.trouble import Unknown
from fleetrules_shim.adapters.config import LocalConfig
from fleetrules_shim.adapters.system.clock import Clock


def mismatch(local: LocalConfig, served: str, clock: Clock) -> Unknown | None:
    """Attempts are keyed by issue number, so two repositories must not share a state folder."""
    wanted = local.settings.repo
    if served and served.lower() != wanted.lower():
        reason = f"serves {served}, not {wanted}; set EDDA_MANAGER_STATE to another folder"
        return Unknown(str(local.state), reason)
    return None
