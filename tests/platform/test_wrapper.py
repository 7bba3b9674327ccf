"""A PowerShell wrapper like the fleet's, around a whole wake that starts a lane."""

import os
import shlex
import subprocess
from pathlib import Path

from fleetrules_shim.checkout import config
from fleetrules_shim.cli import install
from tests.platform.helpers import PATIENCE, WINDOWS, is_alive, until
from tests.support.programs import need

WRAPPER = """
param($Sh, $UserHome, $Checkout, $Log)
$env:HOME = $UserHome
[Console]::OutputEncoding = [Text.UTF8Encoding]::new($false)
Set-Location -LiteralPath $Checkout
& $Sh (Join-Path $Checkout 'scripts/fleet/manager-tick.sh') 2>&1 | Tee-Object -FilePath $Log -Append
$code = $LASTEXITCODE
Add-Content -LiteralPath $Log -Value "=== MANAGER TICK EXIT code=$code ==="
exit $code
"""
GH = r"""#!/bin/sh
case "$1 $2" in "issue list") printf '7\tA ready issue\n' ;; esac
"""
AGENT = """say('agent'); linger('finish'); print('{"outcome":"done","cost_usd":0.05}')"""


def test_the_wrapper_returns_while_the_lane_runs_on(stage, tmp_path, home):
    pwsh, sh = need("pwsh"), need("sh")
    checkout, stubs, log = tmp_path / "check out", tmp_path / "stubs", tmp_path / "manager.log"
    agent = shlex.join(stage.command(AGENT))
    stubs.mkdir()
    for name, text in {"gh": GH, "edda": f'#!/bin/sh\n[ "$1" != dispatch ] || {agent}\n'}.items():
        (stubs / name).write_bytes(text.encode())
        (stubs / name).chmod(0o755)
    (tmp_path / "wrapper.ps1").write_text(WRAPPER)
    if not WINDOWS:
        (stubs / "dirname").symlink_to(need("dirname"))  # conda-forge's pwsh is a script
    shell_folder = [str(Path(sh).parent)] if WINDOWS else []  # elsewhere it may hold the real gh
    environ = {
        **os.environ,
        "PATH": os.pathsep.join([str(stubs), os.environ["PATH"], *shell_folder]),
        "EDDA_REPO": "example/fleet",
        "EDDA_LANES_DIR": str(tmp_path / "receipts"),
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
    }
    list(install.install_files(config.make_config(checkout, environ, ())))

    # Only the wrapper's HOME leads to the record of Python.
    environ |= {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
    wrapper = subprocess.run(
        [pwsh, "-NoProfile", "-File", tmp_path / "wrapper.ps1", sh, home, checkout, log],
        env=environ,
        input=b"",
        capture_output=True,
        timeout=PATIENCE,
    )

    assert (wrapper.returncode, wrapper.stderr) == (0, b""), wrapper.stdout
    lines = log.read_text(encoding="utf-8").splitlines()
    assert [line for line in lines if "EXIT" in line] == ["=== MANAGER TICK EXIT code=0 ==="]
    assert lines[-1] == "=== MANAGER TICK EXIT code=0 ==="
    assert any(line.startswith("manager-tick: dispatched #7 as lane-gh7") for line in lines)
    assert any(line.startswith("in-progress 1 · blocked 0 · ") for line in lines)

    done = tmp_path / "receipts/lane-gh7.done"
    assert is_alive(stage.process("agent"))
    assert not done.exists()
    stage.cue("finish")
    until(done.exists)
    assert log.read_text(encoding="utf-8").splitlines() == lines
