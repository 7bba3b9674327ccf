"""A manager's side of a cluster, without one."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from fleetrules.wake.requests import ask
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.checkout import config
from tests.cluster.shapes import template


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], text=True).strip()


class StandIn:
    """The cluster behind the stand-in for kubectl, and a checkout whose lanes go there."""

    def __init__(self, folder):
        self.checkout, self._file = folder / "checkout", folder / "cluster.json"
        self.template, self.kubectl = folder / "job.json", folder / "bin/kubectl"
        self.template.write_text(json.dumps(template()))
        program = [sys.executable, "-I", "-S", Path(__file__).with_name("kubectl.py"), self._file]
        self.kubectl.parent.mkdir()
        self.kubectl.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, program))} "$@"\n')
        self.kubectl.chmod(0o755)
        lists = {name: [] for name in ("events", "denied", "faults", "requests")}
        self._file.write_text(json.dumps(lists | {"context": "home", "jobs": {}, "pods": {}}))
        git(folder, "init", "-q", "checkout")
        git(self.checkout, "remote", "add", "origin", "https://me:hunter2@example.invalid/a/b")
        self.environ = dict(os.environ, EDDA_MANAGER_JOB_TEMPLATE=str(self.template))
        self.environ["PATH"] += f"{os.pathsep}{self.kubectl.parent}"

    @property
    def local(self):
        return config.open_config(self.checkout, self.environ)

    def site(self, *, writes=True):
        """As a new wake has it."""
        return Machine(self.local, writes=writes).cluster

    def answer(self, request):
        return Machine(self.local, writes=True).run(ask(request))

    def __getitem__(self, key):
        return json.loads(self._file.read_text())[key]

    def __setitem__(self, key, value):
        self._file.write_text(json.dumps(json.loads(self._file.read_text()) | {key: value}))

    def fault(self, on, error="EOF", *, times=1, lands=False, out=""):
        """With `lands`, the request takes effect and only its reply is lost."""
        fault = {"on": on, "error": error, "times": times, "lands": lands, "out": out}
        self["faults"] = [*self["faults"], fault]

    def set_status(self, name, job, pod):
        jobs, head = self["jobs"], {"name": name, "labels": {"fleetrules/job": name}}
        self["jobs"] = jobs | {name: jobs[name] | {"status": job}}
        self["pods"] = self["pods"] | {name: {"metadata": head, "status": pod}}
