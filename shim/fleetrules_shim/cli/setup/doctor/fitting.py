"""What fails only when it is first needed: `notify-command`, and the label for a rework."""

from collections.abc import Iterator
from contextlib import suppress

from fleetrules import Snapshot
from fleetrules.board.github_json import Node
from fleetrules.model.board import REWORK_LABEL
from fleetrules.operator import doctor
from fleetrules.operator.doctor import Finding
from fleetrules_shim.adapters import notifier
from fleetrules_shim.adapters.github.gh import Gh, GitHubFailed
from fleetrules_shim.adapters.github.graphql import Ask, Batches, Shape, Stub
from fleetrules_shim.adapters.machine import Machine


def examine(machine: Machine, snapshot: Snapshot) -> Iterator[Finding]:
    if lack := notifier.missing_program(machine.local):
        yield Finding("warn", "programs", lack.reason, f"install it, or mend {lack.place}")
    if not snapshot.board.error and not snapshot.board.classic:
        yield from _rework_label(machine, snapshot)


def _rework_label(machine: Machine, snapshot: Snapshot) -> Iterator[Finding]:
    """`gh issue edit --add-label`, which we advise for these issues, refuses an unknown label."""
    issues = doctor.open_to_rework(snapshot.rules, snapshot.board, snapshot.lanes)
    if not issues:
        return
    settings = machine.local.settings
    gh = Gh(machine.local.environ, settings.gh_timeout, machine.clock)
    batches, found = Batches(gh, settings.repo, machine.clock, Shape()), list[Node | None]()
    batches.ask(Ask(lambda _: f'label(name:"{REWORK_LABEL}"){{name}}', found.append))
    with suppress(GitHubFailed, Stub):  # the look at the repository says that labels are unreadable
        batches.drain()
    if found == [None]:
        message = f"there is no {REWORK_LABEL} label, which would give #{issues[0]} one more turn"
        remedy = f"gh label create {REWORK_LABEL} --repo {batches.full_name}"
        yield Finding("warn", "labels", message, remedy)
