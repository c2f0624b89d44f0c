"""The `hypbrena` command: a light front that imports only what a command needs."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from data_modules.errors import InputError
from hypbrena.cli import terminal

_ON_A_RUN = {
    "validate": "print a finished run's validation scores",
    "test": "print a finished run's test scores",
    "predict": "write the best-matching images for each test response as CSV",
}

OVERRIDES = {
    "data.root": "where the run's data is now",
    "data.images": "where its images are now",
    "data.n_way": "another number of candidates",
    "model.draws": "estimate N-way accuracy from this many random draws",
    "trainer.accelerator": "cpu or cuda",
    "trainer.precision": "32-true, bf16-mixed or 64-true",
}
"""What may be set anew when a finished run is evaluated."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "hypbrena",
        description="Tell which image a person saw from their brain activity.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("fit", add_help=False, help="train a model, then test it")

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

    purpose = "write a small made-up data set in the real layout"
    simulate = commands.add_parser("simulate", help=purpose, description=purpose)
    simulate.add_argument("dataset", choices=["nsd"])
    simulate.add_argument("folder", type=Path, help="a new or empty folder")
    simulate.add_argument("--layout", choices=["raw", "plain"], default="raw")
    for option, default, meaning in (
        ("--subjects", "1,2,5,7", "which of the eight"),
        ("--sessions", 4, "scan sessions a subject"),
        ("--trials", 750, "trials a session"),
        ("--signal", 1.0, "the strength of the image's effect; 0 leaves noise alone"),
        ("--seed", 0, "seeds everything"),
    ):
        meaning += "; default: %(default)s"
        simulate.add_argument(option, type=type(default), default=default, help=meaning)
    return parser


def _simulate(args: argparse.Namespace) -> None:
    from data_modules.simulators.nsd import ALL_SUBJECTS, SimulatedNSD
    from data_modules.subjects import select_subjects

    everyone = [str(n + 1) for n in range(ALL_SUBJECTS)]
    subjects = [int(n) for n in select_subjects(args.subjects, everyone)]
    nsd = SimulatedNSD(subjects, args.sessions, args.trials, args.signal, args.seed)
    nsd.write(args.folder, args.layout)
    terminal.say(f"Wrote simulated NSD in the {args.layout} layout to {args.folder}.")


def _run(argv: Sequence[str]) -> None:
    if argv and argv[0] == "fit":
        from hypbrena.cli.configs import arrange

        arguments = arrange(argv[1:])
        from hypbrena.cli.fit import fit

        return fit(arguments)
    args = _parser().parse_args(argv)
    if args.command == "simulate":
        return _simulate(args)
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
