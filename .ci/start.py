"""Sets up `.venv` in this checkout, then runs the demo or the tests. It needs only Python and git.

python3 .ci/start.py demo
python3 .ci/start.py test [pytest arguments]
"""

import importlib.util
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = ROOT / (".venv/Scripts/python.exe" if sys.platform == "win32" else ".venv/bin/python")
JOBS = {
    "demo": (".", ["fleetrules_shim", "demo"]),
    # More workers than cores, because the end-to-end tests mostly wait.
    "test": (".[test]", ["pytest", "-q", "-n", "4", "--dist", "worksteal"]),
}


def run(*command: object) -> None:
    if code := subprocess.run([str(word) for word in command], cwd=ROOT).returncode:
        sys.exit(code)


def install(requirement: str) -> None:
    # Debian's Python has no ensurepip without python3-venv; its pip can fill the venv from outside.
    bundled = importlib.util.find_spec("ensurepip") is not None
    if not (bundled or importlib.util.find_spec("pip")):
        sys.exit("This Python has no pip. On Debian or Ubuntu: apt install python3-venv")
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=bundled, symlinks=sys.platform != "win32")
    pip = [PYTHON, "-m", "pip"] if bundled else [sys.executable, "-m", "pip", "--python", PYTHON]
    run(*pip, "install", "--quiet", "--disable-pip-version-check", "--editable", requirement)


def main(job: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036  (this file runs before pip can check)
        sys.exit("fleetrules needs Python 3.11 or later")
    if job not in JOBS:
        sys.exit(__doc__)
    requirement, module = JOBS[job]
    print("Installing into .venv ...", flush=True)
    install(requirement)
    run(PYTHON, "-m", *module, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
