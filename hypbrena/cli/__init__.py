"""The `hypbrena` command: a light front that imports only what a command needs."""

import argparse
import errno
import re
import sys
from collections.abc import Sequence
from importlib import import_module

from data_modules.errors import InputError
from hypbrena import terminal
from hypbrena.fitting import import_libraries

_COMMANDS = {
    "fit": ("fit", "train a model, then test it"),
    "prepare": ("fit", "build fit's caches ahead of time"),
    "validate": ("evaluate", "print a finished run's validation scores"),
    "test": ("evaluate", "print a finished run's test scores"),
    "predict": ("evaluate", "write each test response's best images or labels as CSV"),
    "retrieve": ("retrieve", "rank any folder of images for new responses"),
    "inspect": ("inspect", "describe a data set, and list all its problems"),
    "study": ("study", "run a grid of experiments, and tabulate it"),
    "report": ("report", "write the report of a run, a study, or several runs"),
    "dashboard": ("dashboard", "save a Weights & Biases dashboard for a project's runs"),
    "simulate": ("simulate", "write a small made-up data set in a real layout"),
    "download": ("download", "fetch a public data set, after showing its size and terms"),
}
"""Each command's module, with `add_arguments(parser)` and `run(args)`, and its purpose.

Such a module imports torch only inside `run`, so that help is quick. `fit` has a parser
of its own.
"""

_NEED_LIGHTNING = ("evaluate", "retrieve", "study")

_ELSEWHERE = (
    ". Check the permissions. To write elsewhere, give --out, work on a copy of the run, "
    "or move the cache with HYPBRENA_CACHE."
)


def _attached(argv: Sequence[str]) -> list[str]:
    """With `--window -0.1,0.3` as one word, or the parser takes the value for an option."""
    words: list[str] = []
    for word in argv:
        if re.match(r"-[\d.]|null$", word) and re.fullmatch("--[^=]+", "".join(words[-1:])):
            word = f"{words.pop()}={word}"
        words.append(word)
    return words


def _run(argv: Sequence[str]) -> None:
    front = argparse.ArgumentParser(
        "hypbrena", description="Tell which image a person saw from their brain activity."
    )
    commands = front.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, purpose) in _COMMANDS.items():
        commands.add_parser(name, help=purpose)
    if not argv or argv[0] not in _COMMANDS:
        front.parse_args(argv)
    command, *options = _attached(argv)
    module_name, purpose = _COMMANDS[command]
    if module_name == "fit":
        from hypbrena.fitting.configs import arrange

        arguments = arrange(options)
        import_libraries()
        getattr(import_module("hypbrena.fitting.fit"), command)(arguments)
        return
    module = import_module(f"hypbrena.cli.{module_name}")
    parser = argparse.ArgumentParser(f"hypbrena {command}", description=purpose)
    parser.set_defaults(command=command)
    module.add_arguments(parser)
    args = parser.parse_args(options)
    if module_name in _NEED_LIGHTNING:
        import_libraries()
    module.run(args)


def main(argv: Sequence[str] | None = None) -> None:
    """Run a command. A fault that the user can mend ends it with status 2."""
    terminal.calm()
    try:
        _run(sys.argv[1:] if argv is None else argv)
    except (InputError, OSError) as error:
        barred = getattr(error, "errno", None) in (errno.EACCES, errno.EPERM, errno.EROFS)
        print(f"hypbrena: error: {error}{_ELSEWHERE * barred}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
