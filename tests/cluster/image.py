"""Images without an engine to build them: this machine's copies of the Dockerfile's parts."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

import fleetrules
import fleetrules_shim
from tests.agents.programs import need_real_agents
from tests.support.programs import need

LANE, PAUSE = "localhost/lane:test", "localhost/pause:test"
PARTS = ("gh", "git", "kubectl")
# What any base image has, as far as the agents and the tests' scripts use it.
_TOOLS = "sh bash cat cp env grep head id ls mkdir mv rm sed sleep touch tr uname"
_PACKAGES = "/opt/fleetrules"
_UNUSED = shutil.ignore_patterns("site-packages", "dist-packages", "test", "config-*", "idlelib")


def load_pause(folder):
    root = _Root(folder / "pause")
    root.program(need("sleep"), "sleep")
    root.load(PAUSE, ["sleep", "infinity"])


def load_lane(folder):
    """It knows no user, and nothing in it can be written but by root."""
    root = _Root(folder / "lane")
    for name in (*PARTS, *_TOOLS.split()):
        root.program(need(name), name)
    root.program(shutil.which("claude", path=need_real_agents()), "claude")
    helpers = subprocess.check_output([need("git"), "--exec-path"], text=True).strip()
    shutil.copytree(helpers, root.at(helpers), symlinks=True)
    _add_fleetrules(root)
    root.load(LANE, ["sh"])


def _add_fleetrules(root):
    python, standard = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    root.file(python)
    shutil.copytree(standard, root.at(standard), ignore=_UNUSED)
    root.libraries(python, *standard.glob("lib-dynload/*.so"))
    for package in (fleetrules, fleetrules_shim):
        shutil.copytree(package.__path__[0], root.at(f"{_PACKAGES}/{package.__name__}"))
    project = Path(fleetrules.__path__[0]).with_name("pyproject.toml").read_text()
    for found in _installed(tomllib.loads(project)["project"]["dependencies"], {}).values():
        for name in found.files:
            if ".." not in name.parts and name.locate().exists():
                root.file(name.locate(), f"{_PACKAGES}/{name}")
                if name.suffix == ".so":
                    root.libraries(name.locate())
    script = root.at("/usr/bin/fleetrules")
    script.write_text(
        f"#!{python} -I\nimport sys\nsys.path.append({_PACKAGES!r})\n"
        "from fleetrules_shim.cli.main import main\nsys.exit(main())\n"
    )
    script.chmod(0o755)


def _installed(requirements, found):
    for wanted in map(Requirement, requirements or ()):
        if wanted.name not in found and (
            not wanted.marker or wanted.marker.evaluate({"extra": ""})
        ):
            found[wanted.name] = metadata.distribution(wanted.name)
            _installed(found[wanted.name].requires, found)
    return found


class _Root:
    def __init__(self, folder):
        self._folder, self._files = folder, folder / "files"
        self.at("/usr/bin/any")
        self.at("/tmp/any").parent.chmod(0o1777)
        self.at("/bin").symlink_to("usr/bin")

    def at(self, path):
        place = self._files / str(path).lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def file(self, source, path=None):
        if not self.at(path or source).exists():
            shutil.copy(source, self.at(path or source))

    def program(self, source, name):
        self.file(source, f"/usr/bin/{name}")
        self.libraries(source)

    def libraries(self, *programs):
        listing = subprocess.run([need("ldd"), *programs], capture_output=True, text=True).stdout
        for library in re.findall(r"(/\S+) \(0x", listing):
            self.file(library, os.path.normpath(library))

    def load(self, name, command):
        """In the format of `docker save`."""
        with tarfile.open(layer := self._folder / "layer", "w") as archive:
            archive.add(self._files, ".")
        with layer.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        settings = {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
            "config": {"Cmd": command, "Env": ["PATH=/usr/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        }
        index = [{"RepoTags": [name], "Config": "settings", "Layers": ["layer"]}]
        (self._folder / "settings").write_text(json.dumps(settings))
        (self._folder / "manifest.json").write_text(json.dumps(index))
        with tarfile.open(whole := self._folder / "image", "w") as archive:
            for part in ("manifest.json", "settings", "layer"):
                archive.add(self._folder / part, part)
        load = [need("ctr"), "--namespace=k8s.io", "images", "import", whole]
        subprocess.run(load, check=True, stdout=subprocess.DEVNULL)
        shutil.rmtree(self._folder)
