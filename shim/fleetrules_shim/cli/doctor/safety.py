"""`doctor`'s checks of what binds a lane: its confinement, and GitHub's rules for the branch."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from fleetrules.agents.confinement.guard import Desk
from fleetrules.agents.confinement.origin import with_token
from fleetrules.agents.environment import LANE_TOKEN
from fleetrules.agents.presets import PRESETS
from fleetrules.agents.reader import Json, Preset
from fleetrules.formats import log_lines
from fleetrules.operator import doctor, protection
from fleetrules.operator.doctor import Finding
from fleetrules.rules.precedence import Policy
from fleetrules_shim.adapters import confinement
from fleetrules_shim.adapters.github.gh import Gh, GitHubFailed
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.lane import confined, guard
from fleetrules_shim.system import files, programs, sandbox


def check_confinement(machine: Machine, policy: Policy) -> Iterator[Finding]:
    local, settings = machine.local, policy.settings
    if settings.job_template:  # the image decides, and an old one refuses a guarded Job
        yield from doctor.check_level(settings, {"guard": None})
        return
    problems = {
        level: confinement.why_unavailable(local, machine.git, level) for level in doctor.LEVELS
    }
    yield from doctor.check_level(settings, problems)
    for obstacle in confinement.obstacles(local, policy.agents()):
        yield Finding("fail", "confinement", str(obstacle), f"mend {obstacle.place}")
    if problems.get(settings.confinement, True):
        return
    if settings.confinement == "sandbox":
        for preset in without_login_inside(machine, policy):
            message = f"{preset.name} has no login in the sandbox, which hides your own"
            remedy = f"fleetrules sandbox -- {' '.join(preset.login)}  # or set {preset.keys[0]}"
            yield Finding("warn", "confinement", message, remedy)
        places = confinement.places_of(local)
        if confined.signing(machine.git, local.checkout, places, local.environ) is None:
            message = "you sign commits, and lanes will not: signing fails in the sandbox"
            remedy = "list an ssh signing key that has no passphrase in sandbox-read"
            yield Finding("warn", "confinement", message, remedy)
    elif shell := _shell_that_drops_the_guard(machine):
        message = f"a login shell of {shell} puts another gh first on PATH, and that is not guarded"
        yield Finding(
            "warn", "confinement", message, "have its profile append to PATH, not reset it"
        )


def without_login_inside(machine: Machine, policy: Policy) -> Iterator[Preset]:
    """The agents that have neither a key nor a login in the lanes' home."""
    local = machine.local
    for preset in (PRESETS[agent] for agent in policy.agents() if agent in PRESETS):
        folder = sandbox.lanes_home(local.lane_root) / preset.folder.default.removeprefix("~/")
        has_file = any((folder / name).is_file() for name in preset.login_files)
        has_key = any(map(local.environ.get, preset.keys))
        if not (policy.settings.dispatch_command or has_file or has_key):
            yield preset


def _shell_that_drops_the_guard(machine: Machine) -> str:
    """The user's shell, if it finds another gh than the guard's once it has read its profile."""
    local, shell = machine.local, machine.local.environ.get("SHELL", "")
    origin = guard.read_origin(machine.git, local.checkout)
    if not (shell and origin):
        return ""
    with suppress(OSError), tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "fleetrules-guard")
        environ = guard.install(
            folder, local.environ, origin, repository="", desk=Desk(""), refusals=""
        )
        ran = programs.run([shell, "-lc", "command -v gh"], environ, local.settings.gh_timeout)
        return "" if ran.code or folder.name.encode() in ran.out else shell
    return ""


def check_protection(machine: Machine, base: str) -> Iterator[Finding]:
    """Ask GitHub for both kinds of rule on the default branch, and on the base branch."""
    local = machine.local
    listing = files.or_default(None, machine.git.origin(local.checkout).listing)
    if not (listing and listing.default):  # other findings say why
        return
    token = local.environ.get(LANE_TOKEN)
    as_lane = with_token(local.environ, token) if token else local.environ

    def ask(path: str, as_manager: bool) -> Json:
        gh = Gh(local.environ if as_manager else as_lane, local.settings.gh_timeout, machine.clock)
        try:
            reply = gh.api("GET", f"repos/{local.settings.repo}{path}")
        except GitHubFailed as failure:
            return Json({"message": log_lines.github_error(failure.error)})
        return Json(reply and reply.body)

    for branch in dict.fromkeys((listing.default, *listing.branches.keys() & {base})):
        yield protection.check_protection(branch, quote(branch, safe=""), ask)
