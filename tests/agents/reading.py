"""Feeds a meter as the supervisor does."""

import json
from decimal import Decimal
from pathlib import Path

from fleetrules.agents.invocation import followed
from fleetrules.agents.meter import Lookups, Meter
from fleetrules.model.attempt import LaneSpec, Oversight
from fleetrules_shim.lane.supervisor.turn import zone_named
from tests.support.build import NOW

SAMPLES = Path(__file__).with_name("samples")
WORKTREE, SESSION = "/lanes/lane-gh7", "lane-gh7"


def no_price(model, usage):
    return None


def a_dollar_a_million(model, usage):
    return Decimal(sum(usage)) / 1_000_000


def meter(reader, budget="1", price=no_price, **oversight):
    """`reader` may be `edda:AGENT`, which starts that agent in `WORKTREE` as `SESSION`."""
    reader, _, agent = reader.partition(":")
    spec = LaneSpec(
        lane="lane-gh7",
        worktree=WORKTREE,
        command=("edda", "--agent", agent, "--session-id", SESSION),
        budget=Decimal(budget),
        timeout=60,
        git_timeout=60,
        oversight=Oversight(reader, **oversight),
    )
    lookups = Lookups(price, zone_named, lambda: NOW, WORKTREE.__eq__)
    return Meter(spec.oversight, spec.budget, lookups, followed(spec))


def feed(meter, *lines):
    """Lines of stdout, each a text or a value to print as JSON. Returns the transcript."""
    texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
    return [shown for text in texts for shown in meter.read(text)]


def turn_of(stdout, stderr="", code=0, reader="command", **options):
    reading = meter(reader, **options)
    feed(reading, *stdout.split("\n"))
    for line in stderr.split("\n"):
        reading.read_error(line)
    return reading.finish(code, NOW)


def sample(name):
    """The stdout, the stderr and the exit code of a real program; see `capture.py`."""
    first, *lines = (SAMPLES / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    out, err = ("\n".join(x[4:] for x in lines if x.startswith(tag)) for tag in ("out", "err"))
    return out, err, int(first.removeprefix("exit "))


def journal(name):
    lines = (SAMPLES / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line[4:] for line in lines if line.startswith("jnl")]


def replayed(name, with_journal=True, **options):
    """A meter that has read a sample, which the program did not get to end."""
    out, err, _ = sample(name)
    reading = meter(name.partition("-")[0], **options)
    feed(reading, *out.split("\n"))
    for line in err.split("\n"):
        reading.read_error(line)
    for line in journal(name) if with_journal else ():
        reading.read_journal(line)
    return reading
