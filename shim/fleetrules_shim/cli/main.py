"""The `fleetrules` command. Each module of verbs registers its own flags."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from fleetrules.formats.text import one_line, scrubber
from fleetrules_shim.adapters.system import files
from fleetrules_shim.cli import acting, logs, looking, pod, trying
from fleetrules_shim.cli.refusal import Refusal
from fleetrules_shim.cli.setup import env_file
from fleetrules_shim.cli.setup import verbs as setup
from fleetrules_shim.cli.verbs import Verbs
from fleetrules_shim.tick import describe_bug

_VERB_MODULES = (setup, trying, looking, logs, acting, pod)  # in the order of --help


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows pipe would use the ANSI code page
            stream.reconfigure(encoding="utf-8", errors="replace")
    options = build_parser().parse_args(argv)
    try:
        env_file.load(options)
        code: int = options.run(options)
    except BrokenPipeError:  # as in `fleetrules plan | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    except Refusal as refusal:
        return _give_up(str(refusal))
    except OSError as error:
        return _give_up(files.describe(error))
    except Exception as error:
        return _give_up(f"internal error: {describe_bug(error)}")
    return code


def _give_up(reason: str) -> int:
    print(f"fleetrules: {one_line(scrubber(os.environ)(reason), 1000)}", file=sys.stderr)
    return 1


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fleetrules",
        description="The manager of a fleet of AI coding agents. Run it inside the checkout.",
        epilog="example: fleetrules plan",
        allow_abbrev=False,
    )
    verbs = Verbs(parser)
    for module in _VERB_MODULES:
        module.register(verbs)
    return parser
