"""Another process for a test: `python actor.py FOLDER CODE` runs CODE with these names at hand."""

import os
import subprocess
import sys
import time
from pathlib import Path

folder = Path(sys.argv[1])


def say(name, value=None):
    """Tell the test something: by default, who we are."""
    partial = folder / f"{name}.{os.getpid()}"
    partial.write_text(str(os.getpid() if value is None else value), encoding="utf-8")
    partial.replace(folder / name)


def linger(cue="over"):
    """Until the cue, or the test's end. The limit is for a test run that was killed."""
    give_up = time.monotonic() + 300
    while time.monotonic() < give_up and not any((folder / c).exists() for c in (cue, "over")):
        time.sleep(0.05)


def command(code):
    return [sys.executable, __file__, str(folder), code]


def spawn(name):
    """A child that lingers and holds our streams. Returns once it has said who it is."""
    subprocess.Popen(command(f"say({name!r}); linger()"), stdout=sys.stdout, stderr=sys.stderr)
    linger(name)


def orphan(name):
    """The same, but its parent is gone, so that no walk down the tree finds it."""
    subprocess.run(command(f"spawn({name!r})"), stdout=sys.stdout, stderr=sys.stderr, check=True)


exec(sys.argv[2])
