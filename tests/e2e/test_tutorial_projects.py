"""The tutorial's commands make the tests of a real Python and a real Node project run in a lane."""

import json
import os
import re
import shlex
import sys
import zipfile
from importlib.metadata import files, version
from pathlib import Path

import pytest

from tests.support.programs import need, need_sandbox

DOCS = Path(__file__).parents[2] / "docs"
PAGE, FITTING = ((DOCS / f"{name}.md").read_text("utf-8") for name in ("tutorial", "fitting"))
PYTHON, NODE = (shlex.split(line) for line in re.findall(r"(?m)^fleetrules (.*--test .*)", PAGE))
[PASSES] = re.findall(r"(?m)^ok +tests: .*", PAGE)


def python_project(fleet, folder):
    """It has wheels of the pytest that runs here, so that pip needs no network."""
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        with zipfile.ZipFile(folder / f"{name}-{version(name)}-py3-none-any.whl", "w") as wheel:
            for file in files(name):
                if ".." not in file.parts and file.suffix != ".pyc":
                    wheel.write(file.locate(), file)
    (folder / "requirements.txt").write_text("--no-index\n--find-links .\npytest\n")
    (folder / "test_sum.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
    (fleet.bin / "python3").symlink_to(os.path.realpath(sys.executable))
    return folder / "test_sum.py"


def node_project(fleet, folder):
    """Its one dependency is a folder inside it, so that npm needs no network."""
    package = {"name": "app", "dependencies": {"sum": "file:sum"}}
    packages = {"": package, "node_modules/sum": {"resolved": "sum", "link": True}, "sum": {}}
    (folder / "sum").mkdir()
    for name, text in {
        "package.json": json.dumps(package | {"scripts": {"test": "node --test"}}),
        "package-lock.json": json.dumps(
            {"name": "app", "lockfileVersion": 3, "packages": packages}
        ),
        ".npmrc": "offline=true\naudit=false\nupdate-notifier=false\n",
        "sum/package.json": "{}",
        "sum/index.js": "module.exports = (a, b) => a + b\n",
        "sum.test.js": 'require("node:assert")(require("sum")(1, 1) == 2)\n',
    }.items():
        (folder / name).write_text(text)
    for name in ("node", "npm"):
        (fleet.bin / name).symlink_to(need(name))
    return folder / "sum.test.js"


@pytest.fixture(params=["guard", "sandbox"], autouse=True)
def confined(request, fleet):
    if request.param == "sandbox":
        (fleet.bin / "bwrap").symlink_to(need_sandbox())
        (fleet.bin / "env").symlink_to(need("env"))
    fleet.environ["EDDA_MANAGER_CONFINEMENT"] = request.param
    fleet.program("claude", "echo 2.1")


def push(fleet):
    for step in ("add .", "commit -qm Project", "push -q ../origin HEAD:main"):
        fleet.git(fleet.root / "seed", *step.split())


@pytest.mark.parametrize(("make", "words"), [(python_project, PYTHON), (node_project, NODE)])
def test_its_tests_pass_in_a_lane_and_fail_once_broken(fleet, manager, make, words):
    test = make(fleet, fleet.root / "seed")
    push(fleet)
    assert PASSES in (said := manager.cli(*words).out), said
    test.write_text(test.read_text().replace("== 2", "== 3"))
    push(fleet)
    broken = manager.cli("doctor", "--tests")
    assert (broken.code, "test-command fails in a scratch lane" in broken.out) == (1, True)


def test_the_whole_example_gives_the_tests_their_file_and_their_variable(fleet, manager):
    needs_both = "import os\ndef test_it():\n    assert os.getenv('PIP_INDEX_URL') and open('.env')"
    python_project(fleet, fleet.root / "seed").write_text(needs_both)
    push(fleet)
    (manager.checkout / ".env").touch()
    if not (fleet.bin / "cp").exists():
        (fleet.bin / "cp").symlink_to(need("cp"))
    (folder := manager.home / ".config/fleetrules").mkdir(parents=True, exist_ok=True)
    [table] = re.findall(r"```toml\n(.*?)```", FITTING, re.DOTALL)
    (folder / "config.toml").write_text(table.replace("/srv/shop", str(manager.checkout)))
    (folder / "keys.env").touch(mode=0o600)
    (folder / "keys.env").write_text("PIP_INDEX_URL=https://index.invalid/simple\n")
    assert PASSES in (said := manager.cli("doctor", "--tests").out), said
