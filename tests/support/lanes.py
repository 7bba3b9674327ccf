"""A fleet whose lane on #7 runs a script, under the guard or in the sandbox."""

import json

import pytest

from tests.support.fleet import wait_until
from tests.support.programs import need, need_sandbox

COMMIT = "echo $RANDOM >>work && git add work && git commit -qm Work"
PUSH = "push origin HEAD"
both_levels = pytest.mark.parametrize("level", ["guard", "sandbox"])


class Lanes:
    def __init__(self, fleet, manager):
        self.fleet, self.manager, self.origin = fleet, manager, fleet.root / "origin"
        self.folder = manager.lanes / "lane-gh7"
        fleet.github.ready(7)
        self.add_programs("bash", "cat", "env", "sleep", "ls")
        manager.environ |= {
            "EDDA_MANAGER_RETRY_AFTER": "0",
            "EDDA_MANAGER_MAX_ATTEMPTS": "9",
            "EDDA_MANAGER_SANDBOX_WRITE": json.dumps([str(self.origin)]),
        }

    def add_programs(self, *names):
        for name in names:
            if not (self.fleet.bin / name).exists():
                (self.fleet.bin / name).symlink_to(need(name))

    def confine(self, level):
        if level == "sandbox" and not (self.fleet.bin / "bwrap").exists():
            (self.fleet.bin / "bwrap").symlink_to(need_sandbox())
        self.manager.environ["EDDA_MANAGER_CONFINEMENT"] = level

    def start(self, script):
        command = ["bash", "-c", f"{script}\necho 'Cost: $0.01'"]
        self.manager.environ["EDDA_MANAGER_DISPATCH_COMMAND"] = json.dumps(command)
        ran = self.manager.tick()
        assert "dispatched #7" in ran.err, ran.err

    def turn(self, script):
        """One attempt on #7, judged. Returns the agent's output."""
        self.start(script)
        wait_until((self.manager.receipts / "lane-gh7.done").exists)
        self.manager.tick()
        return (self.manager.receipts / "lane-gh7.log").read_text()

    def again(self, script):
        assert self.manager.cli("release", 7).code == 0
        return self.turn(script)

    def branches(self):
        rows = self.fleet.git(self.origin, "for-each-ref", "--format=%(refname:short) %(subject)")
        return rows.splitlines()

    def prune(self):
        self.fleet.github.items[7].state = "CLOSED"
        self.manager.tick()
        shown = json.loads(self.manager.cli("prune", "--json", "--yes").out)
        [row] = (*shown["removable"], *shown["kept"])
        return row["reason"]
