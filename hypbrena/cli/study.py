"""`hypbrena study`: its options."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from data_modules.errors import InputError, check_range
from hypbrena.cli import main
from hypbrena.studies.spec import packaged, parse_seeds, read_spec


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the study's own options. Any others are `fit`'s."""
    parser.usage = "%(prog)s NAME|FILE --data.root DIR --out DIR [options] [fit's options]"
    parser.epilog = (
        "Any other option is one of `hypbrena fit`, --config too, and goes to every run. "
        "The same command finishes a study that was interrupted."
    )
    parser.add_argument("study", help=f"a YAML file, or one of {', '.join(packaged())}")
    parser.add_argument("rest", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    _add_options(parser)


def _add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data.root", dest="root", metavar="DIR", help="the data set")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: runs/NAME")
    parser.add_argument(
        "--seeds", "--seed_everything", help="such as 0,1,2, in place of the study's"
    )
    parser.add_argument(
        "--workers", type=int, help="how many runs at a time; default: one for each GPU"
    )
    parser.add_argument(
        "--keep",
        choices=("all", "best", "none"),
        default="all",
        help="which checkpoints a run keeps once it has finished; default: all",
    )
    parser.add_argument(
        "--slurm",
        nargs="*",
        metavar="NAME=VALUE",
        help="submit a job array, with sbatch's options, such as partition=gpu mem=64G",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="list the runs and what they need, and stop"
    )


def _pairs(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """`--name value`, `--name=value`, or a switch alone."""
    rest = ["--config" if word == "-c" else word for word in reversed(words)]
    while rest:
        name, equals, value = rest.pop().partition("=")
        if not name.startswith("--") or name.endswith(("help", "print_config")):
            raise InputError(f"'{name}' is not an option of a study. Write --name value.")
        if not equals:
            value = rest.pop() if rest and not rest[-1].startswith("--") else "true"
        yield name.removeprefix("--"), value


def run(args: argparse.Namespace) -> None:
    """Run it. A failed run ends it with status 1."""
    parser = argparse.ArgumentParser("hypbrena study", add_help=False, allow_abbrev=False)
    _add_options(parser)
    if {"-h", "--help"} & set(args.rest):
        main(["study", "--help"])
    args, others = parser.parse_known_args(args.rest, args)
    pairs = [*_pairs(others), *([("data.root", args.root)] if args.root else [])]
    spec = read_spec(args.study)
    if args.seeds is not None:
        spec = spec._replace(seeds=parse_seeds(args.seeds))
    if args.workers is not None:
        check_range("--workers", args.workers, 1, 256)

    from hypbrena.studies.slurm import slurm_options

    cluster = None if args.slurm is None else slurm_options(args.slurm)

    from hypbrena.studies.command_line import CommandLine
    from hypbrena.studies.dry_run import show_needs
    from hypbrena.studies.earlier_runs import check_folder, check_runs
    from hypbrena.studies.plan import plan
    from hypbrena.studies.runner import run_study

    folder = (args.out or Path("runs", spec.path.stem)).expanduser().absolute()
    planned = plan(spec, CommandLine(pairs), folder, args.keep)
    check_folder(planned.study)
    if args.dry_run:
        check_runs(planned.jobs)
        show_needs(planned.jobs)
    elif not run_study(planned, args.workers, cluster):
        sys.exit(1)
