"""The real supervisor, driven as a wake drives it."""

import os
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import psutil

from fleetrules.model.actions import Dispatch
from fleetrules.model.attempt import Attempt, Oversight
from fleetrules.wake.observe import lane_from_sighting
from fleetrules_shim.adapters.local import LocalSite
from fleetrules_shim.checkout import config
from fleetrules_shim.lane.supervisor.records import LaneFiles
from fleetrules_shim.system.git import Git
from tests.platform.helpers import PATIENCE, until

NOW = datetime(2026, 9, 5, 17, 18, 26, tzinfo=UTC)
RESULT = """print('{"outcome":"done","cost_usd":0.05}', flush=True)"""
FAMILY = "spawn('child'); orphan('orphan'); say('agent'); linger()"


class Lane:
    """Issue 7's lane, in folders whose names need care."""

    def __init__(self, stage, root):
        checkout, self.worktree = root / "check out", root / "lanes/lane-gh7"
        for folder in (checkout, self.worktree):
            folder.mkdir(parents=True)
        folders = {"EDDA_MANAGER_STATE": str(root / "state"), "EDDA_LANES_DIR": str(root / "logs")}
        self.environ = {**os.environ, **folders}
        self.local = config.make_config(checkout, self.environ, ())
        self.site = LocalSite(self.local, Git(self.environ, PATIENCE))
        self.log, self.done = root / "logs/lane-gh7.log", root / "logs/lane-gh7.done"
        self.attempt = Attempt(7, NOW, "claimed", token="t", budget=Decimal("0.2"), timeout=600)
        self._stage = stage

    @property
    def files(self):
        return LaneFiles(self.local.state, self.attempt.key)

    def prepare(self, agent, oversight=None, **changes):
        """`agent` is code for the actor, or a whole command."""
        self.attempt = replace(self.attempt, worktree=str(self.worktree), **changes)
        dispatch = Dispatch(
            id="dispatch-7",
            issue=7,
            rule="R1",
            attempt=self.attempt,
            command=tuple(self._stage.command(agent) if isinstance(agent, str) else agent),
            custom=True,
            oversight=oversight or Oversight(),
            brief="規則\n",
            brief_path=str(self.local.state / f"brief-{self.attempt.key}.md"),
        )
        self.site.prepare(dispatch, classic=True).unwrap()
        return dispatch

    def launch(self, agent, oversight=None, **changes):
        assert self.site.launch(self.prepare(agent, oversight, **changes), NOW).unwrap() == NOW

    def look(self):
        seen, unknown = lane_from_sighting(self.attempt, self.site.sight([self.attempt])[0])
        assert unknown is None
        return seen

    def finished(self):
        until(self.done.exists)
        until(lambda: self.look().alive is False)
        return self.look()

    def record(self):
        return self.files.read_record()

    def supervisor(self):
        return psutil.Process(self.record().processes[0][0])

    def lines(self):
        return list(filter(None, self.log.read_text(encoding="utf-8").splitlines()))
