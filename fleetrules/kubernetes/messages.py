"""What passes between a wake and a lane's pod: an order one way, a report the other.

The two sides may be different releases, so both formats carry the codec's version.
"""

from dataclasses import dataclass, replace

from returns.result import Result

from fleetrules.formats.address import without_login
from fleetrules.formats.text import ending_of
from fleetrules.model.actions import Dispatch, lane_spec
from fleetrules.model.attempt import LaneSpec, Progress, Turn
from fleetrules.model.trouble import Unknown
from fleetrules.stored import codec

ORDER_VARIABLE = "FLEETRULES_ORDER"
COMMAND = ("fleetrules", "pod")
ROOT = "/fleetrules"  # a volume, so that any user can write there
CHECKOUT, LANE_ROOT = f"{ROOT}/checkout", f"{ROOT}/lanes"
REPORT_PATH = "/dev/termination-log"
STOPPED_EXIT = 75  # of a pod that was told to stop; the Job remembers it when the pod is gone
# A pod's containers share 12 kB of termination messages, and one that is cut cannot be read.
REPORT_BYTES = 2000


@dataclass(frozen=True, kw_only=True)
class Order(LaneSpec):
    """A lane's spec, with what its pod needs to clone and to write the brief.

    With `in_worktree`, the command runs in the worktree and gets the brief on stdin.
    """

    attempt: str
    origin: str
    in_worktree: bool
    brief: str
    brief_path: str

    FORMAT = 2  # raise it for each field that an older image must not pass over, such as the guard


@dataclass(frozen=True)
class PodReport:
    """A pod's result. It is rewritten during the turn, so a killed pod has said what it spent."""

    turn: Turn | None = None
    progress: Progress | None = None


def order_for(dispatch: Dispatch, origin: str, git_timeout: int) -> Order:
    spec = lane_spec(dispatch, CHECKOUT, git_timeout)
    # The template chose the variables, so all pass; a preset's may also give one a value.
    oversight = replace(spec.oversight, variables=("*", *(spec.oversight.variables or ())))
    return Order(
        **vars(replace(spec, oversight=oversight)),
        attempt=dispatch.attempt.key,
        origin=without_login(origin),
        in_worktree=dispatch.custom,
        brief=dispatch.brief,
        brief_path=dispatch.brief_path,
    )


def order_text(order: Order) -> str:
    """The order as JSON with every `$` escaped, since Kubernetes expands `$(NAME)` and `$$`."""
    return codec.to_json(order, indent=None).replace("$", "\\u0024")


def read_order(text: str) -> Result[Order, Unknown]:
    return codec.from_json(Order, text, ORDER_VARIABLE)


def report_bytes(report: PodReport) -> bytes:
    """The report as JSON, its texts shortened until it fits. Cost and tokens are always kept."""
    for most in (300, 100, 30, 0):
        turn, progress = report.turn, report.progress
        if turn and turn.unpriced:
            turn = replace(turn, unpriced=replace(turn.unpriced, model=turn.unpriced.model[:most]))
        if turn:
            denied = tuple(tool[:most] for tool in turn.denied[: most // 30])
            turn = replace(turn, error=turn.error[:most], model=turn.model[:most], denied=denied)
            refused = tuple(what[:most] for what in turn.refused[: most // 20])
            turn = replace(turn, refused=refused, last_words=ending_of(turn.last_words, most))
            turn = replace(
                turn, left_out=tuple(name[:most] for name in turn.left_out[: most // 10])
            )
        if progress:
            words = progress.activity[: most // 3]
            progress = replace(progress, activity=words, model=progress.model[:most])
            progress = replace(progress, refused=progress.refused[: most // 100])
            if turn:  # which has these too
                progress = replace(progress, quota=(), refused=(), unpriced=None)
        data = codec.to_json(PodReport(turn, progress), indent=None).encode()
        if len(data) <= REPORT_BYTES:
            break
    return data


def read_report(text: str) -> Result[PodReport, Unknown]:
    return codec.from_json(PodReport, text, "the pod's termination message")
