"""From a command's options to its checkout."""

import os
from argparse import Namespace
from collections.abc import Sequence

from fleetrules.model.rules import Assignment
from fleetrules_shim.adapters import config
from fleetrules_shim.adapters.machine import Machine
from fleetrules_shim.cli.refusal import Refusal


def open_config(options: Namespace, overrides: Sequence[Assignment] = ()) -> config.LocalConfig:
    checkout = config.find_checkout(options.checkout)
    return config.open_config(checkout, os.environ, overrides)


def open_machine(options: Namespace) -> Machine:
    """For reading. A command that writes does so through the runner, under the wake's lock."""
    machine = Machine(open_config(options), writes=False)
    if wrong := machine.wrong_repository():
        raise Refusal(str(wrong))
    return machine
