"""A lane's log as a transcript. The log mixes stdout with stderr, and does not say who wrote it."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from fleetrules.agents import transcript
from fleetrules.agents.events import Json, parse
from fleetrules.agents.meter import Meter
from fleetrules.agents.presets import PRESETS
from fleetrules.formats.text import measured
from fleetrules.model.turn import Oversight


def transcribe(lines: Iterable[str], agent: str) -> Iterator[str]:
    """Printable lines. Every preset's events have a `type`; what is no event is shown as it is."""
    meter = Meter(Oversight(agent), Decimal(0), lambda *_: None) if agent in PRESETS else None
    for line in lines:
        event = parse(line.strip())
        if meter and event["type"].text:
            yield from meter.read(line)
        elif event["outcome"].text:
            yield from _eddas_report(event)
        else:
            yield from transcript.said(line)


def _eddas_report(report: Json) -> list[str]:
    ending = f"{report['outcome'].text[:40]}, cost {measured(report['cost_usd'].money)}"
    return [
        *transcript.said(report["result_text"].text),
        *transcript.warned(report["error"].text),
        *transcript.said(f"({ending})"),
    ]
