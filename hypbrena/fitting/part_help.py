"""The help of a model's part, whose flags `fit`'s parser would show without `model.`."""

import re
from collections.abc import Sequence

from jsonargparse import ArgumentParser

from data_modules.errors import InputError
from hypbrena.tasks.network import Network

_FLAG = re.compile(r"--model\.(encoder|space|objective)\.help(=|$)")


def show_part_help(argv: Sequence[str]) -> None:
    """Print it and exit, if `argv` asks for it."""
    for start, flag in enumerate(argv):
        if _FLAG.match(flag):
            if "=" not in flag and not argv[start + 1 :]:
                raise InputError(f"{flag} needs the name of a class after it.")
            parser = ArgumentParser(exit_on_error=False)
            parser.add_class_arguments(Network, "model")
            parser.parse_args(argv[start:])
