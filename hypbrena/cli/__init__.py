"""The `hypbrena` command: a light front that imports only what a command needs."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from data_modules.errors import InputError
from hypbrena.cli import terminal
from hypbrena.cli.download import add_downloads, download
from hypbrena.cli.simulate import add_simulators, simulate

_ON_A_RUN = {
    "validate": "print a finished run's validation scores",
    "test": "print a finished run's test scores",
    "predict": "write the best-matching images or labels for each test response as CSV",
}

OVERRIDES = {
    "data.root": "where the run's data is now",
    "data.images": "where its images are now",
    "data.annotations": "where its label files are now",
    "data.n_way": "another number of candidates",
    "model.draws": "estimate N-way accuracy from this many random draws",
    "trainer.accelerator": "cpu or cuda",
    "trainer.precision": "32-true, bf16-mixed or 64-true",
}
"""What may be set anew when a finished run is evaluated."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "hypbrena", description="Tell which image a person saw from their brain activity."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("fit", add_help=False, help="train a model, then test it")
    commands.add_parser("prepare", add_help=False, help="build fit's caches ahead of time")

    for name, purpose in _ON_A_RUN.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.add_argument("run", type=Path, help="the run's folder")
        command.add_argument(
            "--trust",
            action="store_true",
            help="import the classes outside hypbrena that the run names, which runs code",
        )
        for option, meaning in OVERRIDES.items():
            command.add_argument(f"--{option}", metavar="VALUE", help=meaning)
    predict = commands.choices["predict"]
    predict.add_argument("--out", type=Path, help="default: RUN/predictions.csv")
    predict.add_argument(
        "--top", type=int, default=5, help="matches a response; default: 5"
    )

    purpose = "write a small made-up data set in a real layout"
    add_simulators(commands.add_parser("simulate", help=purpose, description=purpose))
    purpose = "fetch a public data set, after showing its size and terms"
    add_downloads(commands.add_parser("download", help=purpose, description=purpose))
    return parser


def _run(argv: Sequence[str]) -> None:
    if argv and argv[0] in ("fit", "prepare"):
        from hypbrena.cli.configs import arrange

        arguments = arrange(argv[1:])
        from hypbrena.cli.fit import fit, prepare

        return fit(arguments) if argv[0] == "fit" else prepare(arguments)
    args = _parser().parse_args(argv)
    if args.command == "simulate":
        return simulate(args)
    if args.command == "download":
        return download(args)
    from hypbrena.cli.evaluate import evaluate

    return evaluate(args)


def main(argv: Sequence[str] | None = None) -> None:
    """Run a command. A fault that the user can mend ends it with status 2."""
    terminal.calm()
    try:
        _run(sys.argv[1:] if argv is None else argv)
    except (InputError, OSError) as error:
        print(f"hypbrena: error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
