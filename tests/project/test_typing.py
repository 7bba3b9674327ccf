import os
import re
import subprocess
import sys
from pathlib import Path

from tests.project.generated import ROOT


def strict_mypy(*files):
    """In a process of its own, since mypy raises the recursion limit for every later test."""
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", *files]
    ran = subprocess.run(command, capture_output=True, text=True)
    return ran.stdout + ran.stderr, ran.returncode


def test_a_match_over_the_actions_is_exhaustive_only_with_every_case(tmp_path, monkeypatch):
    usage = Path(__file__).with_name("typed_usage.py").read_text("utf-8")
    (tmp_path / "whole.py").write_text(usage, "utf-8")
    (tmp_path / "lacking.py").write_text(usage.replace(" | fr.Archive()", ""), "utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MYPYPATH", os.pathsep.join(map(str, (ROOT, ROOT / "shim"))))
    report = strict_mypy("whole.py", "lacking.py")[0]
    [error] = [line for line in report.splitlines() if ": error:" in line]
    assert error.startswith("lacking.py")
    assert '"Archive"' in error


def test_the_manuals_examples_pass_strict_mypy(tmp_path, monkeypatch):
    examples = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text("utf-8"), re.S
    )
    for index, code in enumerate(examples):
        (tmp_path / f"example_{index}.py").write_text(code, "utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MYPYPATH", os.pathsep.join(map(str, (ROOT, ROOT / "shim"))))
    report, code = strict_mypy(".")
    assert (code, len(examples) >= 5) == (0, True), report
