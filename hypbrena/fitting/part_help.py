"""The help of a model's part, whose flags `fit`'s parser would show without `model.`."""

import re
from collections.abc import Sequence

from jsonargparse import ArgumentParser

from hypbrena.tasks.network import Network

_FLAG = re.compile(r"--model\.(encoder|space|objective)\.help(=|$)")


def show_part_help(argv: Sequence[str]) -> None:
    """Print it and exit, if `argv` asks for it."""
    for start, flag in enumerate(argv):
        if _FLAG.match(flag):
            parser = ArgumentParser(exit_on_error=False)
            parser.add_class_arguments(Network, "model")
            parser.parse_args(argv[start:])
