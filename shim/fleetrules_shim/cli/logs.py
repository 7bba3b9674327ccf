"""`logs`: a lane's latest turn, while it runs or afterwards."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator

from fleetrules.agents.meter import transcribe
from fleetrules.formats.text import scrubber
from fleetrules.model.attempt import Attempt, lane_name
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.cli.common import Refusal, open_machine, print_json
from fleetrules_shim.cli.flags import add_flags
from fleetrules_shim.lane.supervisor import records
from fleetrules_shim.lane.supervisor.output import Lines
from fleetrules_shim.system.files import or_default


def logs_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--checkout", "--json", "issue")
    parser.add_argument("--follow", "-f", action="store_true", help="go on until the turn ends")
    parser.add_argument("--raw", action="store_true", help="the bytes, terminal codes and all")


def logs(options: Namespace) -> int:
    if options.json and (options.raw or options.follow):
        raise Refusal("--json goes with neither --raw nor --follow")
    machine = open_machine(options)
    attempt = _latest_attempt(machine, options.issue)
    pieces = _turn_bytes(machine, options.issue, attempt, follow=options.follow)
    if options.raw:
        for piece in pieces:
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()
        return 0
    agent, scrub = attempt.agent if attempt else "", scrubber(os.environ)
    lines = map(scrub, transcribe(_lines(pieces), agent))
    if options.json:
        print_json(issue=options.issue, lane=lane_name(options.issue), agent=agent, lines=[*lines])
        return 0
    line = None
    for line in lines:
        print(line, flush=options.follow)
    if line is None:
        print(f"{lane_name(options.issue)} has printed nothing in this turn", file=sys.stderr)
    return 0


def _latest_attempt(machine: Machine, issue: int) -> Attempt | None:
    def latest(attempts: Iterable[Attempt]) -> Attempt | None:
        ran = (attempt for attempt in attempts if attempt.issue == issue and attempt.tried)
        return max(ran, key=lambda attempt: attempt.claimed_at, default=None)

    return latest(machine.store.load().attempts) or latest(machine.store.past_attempts()[0])


def _turn_bytes(
    machine: Machine, issue: int, attempt: Attempt | None, *, follow: bool
) -> Iterator[bytes]:
    """The output of the lane's latest turn: from its pod if that is there, else from its log."""
    on_cluster = attempt and attempt.site and machine.cluster.live_log(attempt, follow=follow)
    if on_cluster:
        return on_cluster
    receipts = records.Receipts(machine.local.receipts, lane_name(issue))
    if not receipts.log.exists():
        raise Refusal(f"#{issue} has no log on this machine: {receipts.log} does not exist")

    def may_still_run() -> bool:
        if attempt is None or attempt.inherited:
            return True  # we know none of its processes, so only its receipt ends the wait
        lane_files = records.LaneFiles(machine.local.state, attempt.key)
        record = or_default(None, lane_files.read_record)
        return bool(record and records.recorded_processes(lane_files, record))

    return records.read_latest_turn(receipts, lambda: follow and may_still_run())


def _lines(pieces: Iterable[bytes]) -> Iterator[str]:
    """Split output into lines. NULs and BOMs are dropped: the script's logs mix in UTF-16."""
    lines = Lines()
    for piece in pieces:
        yield from lines.take(piece.replace(b"\x00", b"").replace(b"\xff\xfe", b""))
    yield from lines.rest()
