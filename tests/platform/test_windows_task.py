"""`schedule windows`. No Task Scheduler has read the entry; its command is run as one would."""

import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from fleetrules_shim.cli.main import main


def task_for(folder, capsys):
    (folder / "scripts/fleet").mkdir(parents=True)
    code = main(["schedule", "windows", "--checkout", str(folder)])
    return code, *capsys.readouterr()


def test_the_task_runs_on_battery_and_its_command_wakes(tmp_path, home, capsys, monkeypatch):
    folder, state = tmp_path / "R&D 規則 100%", home / "state"
    monkeypatch.setenv("EDDA_MANAGER_STATE", str(state))
    monkeypatch.setenv("EDDA_REPO", "acme/widgets")
    monkeypatch.setenv("EDDA_BOARD_ISSUE", "1")
    monkeypatch.setenv("EDDA_MANAGER_INTERVAL", "600")
    monkeypatch.setenv("GH_TOKEN", "not-a-real-token")
    code, out, err = task_for(folder, capsys)
    assert (code, out.isascii(), "schtasks /Create" in err, "not-a-real" in out) == (
        0,
        True,
        True,
        False,
    )
    task = {node.tag.partition("}")[2]: node.text for node in ElementTree.fromstring(out).iter()}
    assert (task["DisallowStartIfOnBatteries"], task["StopIfGoingOnBatteries"]) == ("false",) * 2
    assert (task["Interval"], task["MultipleInstancesPolicy"]) == ("PT10M", "IgnoreNew")

    monkeypatch.delenv("EDDA_MANAGER_STATE")
    line = f"{task['Command']} {task['Arguments']}"
    subprocess.run(line if sys.platform == "win32" else shlex.split(line), check=False)
    assert "=== MANAGER TICK EXIT code=1 ===" in (state / "manager.log").read_text("utf-8")
    assert "gh is not on PATH" in (state / "tick.log").read_text("utf-8")


@pytest.mark.parametrize("name", ["%TEMP%", "a%b%c"])
def test_a_path_that_task_scheduler_would_expand_is_refused(tmp_path, capsys, name):
    code, out, err = task_for(tmp_path / name, capsys)
    assert (code, out, "for a variable" in err) == (1, "", True)
