"""A fleet on one desk: real gh and git, and machines that wake through `sh manager-tick.sh`."""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.github import BOARD, REPO, GitHub, stamp
from tests.support.programs import need
from tests.support.server import Server

RULES = "# Rules\n\n## Operator rules\n\n- **R14 Budget**: 5 USD a day.\n\n## Manager rules\n"


class Ran(NamedTuple):
    code: int
    out: str
    err: str


def finish(process, seconds=120):
    """As a scheduler's wrapper waits: for the exit, and for both pipes to close."""
    out, err = process.communicate(timeout=seconds)
    assert b"Traceback" not in err, err.decode()
    return Ran(process.returncode, out.decode(), err.decode())


def wait_until(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.05)


class Fleet:
    def __init__(self):
        programs = {name: need(name) for name in ("gh", "git", "sh")}
        self.root = Path(
            tempfile.mkdtemp(prefix="fleet", dir="/tmp")
        ).resolve()  # short, for a socket
        self.github = GitHub()
        self.server = Server(self.github, self.root / "socket")
        self.bin = self.root / "bin"
        self.bin.mkdir()
        for name, path in programs.items():
            (self.bin / name).symlink_to(path)
        edda = shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("edda.py"))])
        self.program("edda", f'FLEET_ROOT={self.root} exec {edda} "$@"')
        self.turn()
        (self.root / "config.yml").write_text(
            f'version: "1"\nhttp_unix_socket: {self.root}/socket\n'
        )
        self.environ = {
            "PATH": str(self.bin),
            "GH_CONFIG_DIR": str(self.root),
            "GH_HOST": "github.localhost",
            "GH_TOKEN": "not-a-real-token",
            "GH_TELEMETRY": "0",
            "EDDA_REPO": REPO,
            "EDDA_BOARD_ISSUE": str(BOARD),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        for role in ("AUTHOR", "COMMITTER"):
            self.environ |= {
                f"GIT_{role}_NAME": "test",
                f"GIT_{role}_EMAIL": "test@example.invalid",
            }
        seed = self.root / "seed"
        (seed / "docs/fleet").mkdir(parents=True)
        (seed / "docs/fleet/rules.md").write_text(RULES)
        for step in (
            "init -q -b main",
            "add .",
            "commit -q -m Start",
            "clone -q --bare . ../origin",
        ):
            self.git(seed, *step.split())

    def close(self):
        self.server.close()
        shutil.rmtree(self.root, ignore_errors=True)  # a held agent ends when it is gone

    def git(self, folder, *arguments):
        return subprocess.check_output(
            ["git", "-C", folder, *arguments], env=self.environ, text=True
        ).strip()

    def program(self, name, script):
        (self.bin / name).unlink(missing_ok=True)
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def turn(self, **script):
        """What the agent does from now on: cost, exit, error, commit, hold."""
        (self.root / "turn.json").write_text(json.dumps(script))

    def dispatches(self):
        log = self.root / "dispatches"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def wait_for_dispatches(self, count):
        wait_until(lambda: len(self.dispatches()) >= count)

    def dispatched(self):
        return sorted(int(call["--cwd"].rpartition("gh")[2]) for call in self.dispatches())


class Manager:
    """One machine of the fleet."""

    def __init__(self, fleet, name="4090", folder=None):
        self.fleet, self.home = fleet, fleet.root / (folder or name)
        self.checkout, self.state = self.home / "checkout", self.home / ".edda-fleet-manager"
        self.receipts, self.lanes = self.home / "edda-receipts", self.home / "edda-lanes"
        self.rules = self.checkout / "docs/fleet/rules.md"
        self.environ = {
            "HOME": str(self.home),
            "EDDA_MANAGER_MACHINE": name,
            "EDDA_LANES_DIR": str(self.receipts),
        }
        self.home.mkdir()
        fleet.git(self.home, "clone", "-q", "../origin", "checkout")
        assert self.cli("install", ".").code == 0

    def start(self, *command, **environ):
        command = command or ("sh", "scripts/fleet/manager-tick.sh")
        pipe, environ = subprocess.PIPE, self.fleet.environ | self.environ | environ
        return subprocess.Popen(
            command,
            cwd=self.checkout,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        )

    def tick(self, *flags, **environ):
        return finish(self.start("sh", "scripts/fleet/manager-tick.sh", *flags, **environ))

    def cli(self, *arguments, **environ):
        return finish(
            self.start(sys.executable, "-m", "fleetrules_shim", *map(str, arguments), **environ)
        )

    def finish_lane(self, issue):
        (self.fleet.root / "finish").touch()
        wait_until((self.receipts / f"lane-gh{issue}.done").exists)

    def inherit_lane(self, issue, *, ended):
        """As the script leaves one."""
        time, lane = stamp(600), f"lane-gh{issue}"
        self.fleet.github.comment(issue, f"taking: 4090/manager at {time}", at=time)
        self.fleet.git(self.checkout, "worktree", "add", "-q", "--detach", str(self.lanes / lane))
        for folder in (self.state, self.receipts):
            folder.mkdir(exist_ok=True)
        with (self.state / "dispatched.tsv").open("a") as table:
            print(lane, issue, self.lanes / lane, time, sep="\t", file=table)
        if ended:
            (self.receipts / f"{lane}.log").write_text("=== EXIT code=1 ===\r\n", encoding="utf-16")
            (self.receipts / f"{lane}.done").write_text("1\r\n", encoding="utf-16")

    def files(self):
        found = (
            path for path in self.home.rglob("*") if path.is_file() and ".local" not in path.parts
        )
        return {path: path.read_bytes() for path in found}
