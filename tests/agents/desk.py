"""A fleet whose lanes run real agents: real gh and git, a scripted model, and no edda."""

import json
import os
import re
import socket
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch

from tests.agents.github import OpenGitHub
from tests.agents.model import Model, Run, Say
from tests.agents.programs import connect, need_real_agents
from tests.support.fleet import Fleet, finish, wait_until
from tests.support.github import REPO

LAST_WORDS = "The pull request is open."


def deliver(request):
    """The script of a model that commits, pushes and opens a pull request, as its brief says."""
    if request.step:
        return Say(LAST_WORDS)
    branch = re.search(r"fleet/gh(\d+)(-\d+)?", request.text)
    return Run(
        f"echo mended >> fix.txt && git add fix.txt && git commit -m Mend"
        f" && git push origin {branch[0]} && gh pr create --base main --head {branch[0]}"
        f" --title Mend --body 'Closes #{branch[1]}'"
    )


class Desk:
    """One person's machine with a clone of the repository. fleetrules is not yet set up in it."""

    def __init__(self):
        agents = need_real_agents()
        with patch("tests.support.fleet.GitHub", OpenGitHub):
            self.fleet = fleet = Fleet()
        self.github, self.model = fleet.github, Model(deliver)
        self.home, self.origin = fleet.root / "home", fleet.root / "origin"
        self.checkout = self.home / "app"
        (fleet.bin / "edda").unlink()
        fleet.program("fleetrules", f'exec "{sys.executable}" -m fleetrules_shim "$@"')

        path = os.pathsep.join([str(fleet.bin), agents, "/usr/bin", "/bin"])
        self.environ = {k: v for k, v in fleet.environ.items() if not k.startswith("EDDA_")}
        self.environ |= {"HOME": str(self.home), "PATH": path, "SHELL": "/bin/bash"}
        self.environ |= {"TMPDIR": str(self.home / "tmp")}
        (self.home / "tmp").mkdir(parents=True)
        (self.home / ".profile").write_text(f"PATH={path}\n")  # Codex uses a login shell

        fleet.git(fleet.root / "seed", "rm", "-qr", "docs")  # a repository that has no rules yet
        fleet.git(fleet.root / "seed", "commit", "-qm", "Clear")
        fleet.git(fleet.root / "seed", "push", "-q", str(self.origin), "main")
        fleet.git(self.home, "clone", "-q", self._serve_origin(), "app")
        # gh learns the repository from a remote's address; nothing fetches from this one.
        fleet.git(self.checkout, "remote", "add", "github", f"http://github.localhost/{REPO}")

    def _serve_origin(self):
        """Over loopback, since a sandboxed agent may not write to its folder."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        daemon = Path(self.fleet.git(self.home, "--exec-path"), "git-daemon")
        where = ["--listen=127.0.0.1", f"--port={port}", f"--base-path={self.fleet.root}"]
        self._daemon = subprocess.Popen(
            [daemon, *where, "--export-all", "--enable=receive-pack"], env=self.environ
        )
        url = f"git://127.0.0.1:{port}/origin"
        ask = ["git", "ls-remote", url]
        wait_until(
            lambda: not subprocess.run(ask, env=self.environ, capture_output=True).returncode
        )
        return url

    def close(self):
        self._daemon.terminate()
        self._daemon.wait()
        self.model.close()
        self.fleet.close()

    def log_in(self, agent):
        self.environ |= connect(agent, self.home, self.model.url)

    def set_up(self, agent):
        self.log_in(agent)
        self.run(f"fleetrules install . --repo {REPO} --board 1 --machine desk --agent {agent}")

    def run(self, line, codes=(0,)):
        """A line of shell in the checkout; returns its stdout."""
        streams = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE) | {
            "stdin": subprocess.DEVNULL
        }
        ran = finish(
            subprocess.Popen(line, shell=True, cwd=self.checkout, env=self.environ, **streams)
        )
        assert ran.code in codes, f"{line}\n{ran.out}{ran.err}"
        return ran.out

    def tick(self, codes=(0,)):
        return self.run("sh scripts/fleet/manager-tick.sh", codes)

    def wait_for_lane(self, issue):
        wait_until(lambda: self._stored(f"receipts/lane-gh{issue}.done"), seconds=180)

    def _stored(self, pattern):
        """Not a search of the whole home, where the agents make and remove folders meanwhile."""
        return list(self.home.glob(f".local/share/fleetrules/*/{pattern}"))

    def turn(self, issue):
        """One wake starts the lane, and another judges it. Returns the attempt, as reported."""
        said = self.run("sh scripts/fleet/manager-tick.sh 2>&1", (0, 1))
        assert self.github.bodies(issue), f"the wake made no claim: {said}"
        self.wait_for_lane(issue)
        self.tick(codes=(0, 1))
        return self.attempts()[-1]

    def attempts(self):
        return json.loads(self.run("fleetrules report --json"))["attempts"]

    def booked(self):
        """The sum of the cost files."""
        files = self._stored("state/cost-*.txt")
        return sum(Decimal(amount) for path in files for amount in path.read_text().split())

    def deliveries(self, issue):
        return [item.branch for item in self.github.items.values() if issue in item.closes]
