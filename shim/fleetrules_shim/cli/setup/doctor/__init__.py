"""`doctor`: looks at the machine, and adds what the library finds in a snapshot."""

from fleetrules.operator import doctor
from fleetrules.operator.doctor import Finding
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.cli.setup.doctor import fitting, git, github
from fleetrules_shim.cli.setup.doctor import machine as this_machine


def examine(machine: Machine) -> list[Finding]:
    findings = this_machine.examine(machine)
    if wrong := machine.wrong_repository():
        return [
            *findings,
            Finding("fail", "folders", str(wrong), "fleetrules install . --repo OWNER/NAME"),
        ]
    snapshot = machine.gather()
    found = doctor.examine(snapshot.rules, snapshot.board, snapshot.lanes, snapshot.budget)
    if git.awaits_fetch(machine):  # which a look may not do
        message = f"{snapshot.rules.path} cannot be checked before the next wake has fetched it"
        found = (finding for finding in found if finding.topic != "rules")
        findings.append(Finding("warn", "rules", message, "git fetch origin"))
    findings += found
    findings += fitting.examine(machine, snapshot)
    if machine.local.settings.job_template:
        from fleetrules_shim.cli.setup.doctor import cluster

        findings += cluster.examine(machine, told=snapshot.lanes.unknowns)
    if snapshot.board.error is None and not snapshot.board.classic:
        findings += github.examine(machine)
    return [*findings, *git.examine(machine)]
