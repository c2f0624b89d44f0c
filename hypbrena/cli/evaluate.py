"""`hypbrena validate`, `test` and `predict`: their options."""

import argparse
from pathlib import Path

PLACES = {
    "data.root": "where the run's data is now",
    "data.images": "where its images are now",
    "data.annotations": "where its label files are now",
    "data.backbone": "its backbone, with the place where that one's files are now",
}
OVERRIDES = PLACES | {
    "data.n_way": "another number of candidates",
    "model.draws": "estimate N-way accuracy from this many random draws",
    "trainer.accelerator": "cpu or cuda",
    "trainer.precision": "32-true, bf16-mixed or 64-true",
}
"""What may be set anew when a finished run is evaluated."""


def add_run(parser: argparse.ArgumentParser) -> None:
    """Add what every command on a finished run takes."""
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument(
        "--trust",
        action="store_true",
        help="import the classes outside hypbrena that the run names, which runs code",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of one of the three commands."""
    add_run(parser)
    for option, meaning in OVERRIDES.items():
        parser.add_argument(f"--{option}", metavar="VALUE", help=meaning)
    if parser.get_default("command") == "predict":
        parser.add_argument("--out", type=Path, help="default: RUN/predictions.csv")
        parser.add_argument(
            "--top", type=int, default=5, help="matches a response; default: 5"
        )


def run(args: argparse.Namespace) -> None:
    """Run it."""
    from hypbrena.fitting.rescore import evaluate

    changed = {key: value for key in OVERRIDES if (value := getattr(args, key))}
    evaluate(args, changed, only_moved=changed.keys() <= PLACES.keys())
