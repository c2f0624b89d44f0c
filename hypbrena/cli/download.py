"""`hypbrena download`. Nothing that uses the network is loaded before the terms are met."""

import argparse
import shlex
from collections.abc import Iterable
from pathlib import Path

from rich.filesize import decimal

from data_modules.downloads import nsd, things_eeg
from data_modules.downloads.plan import Item, Plan
from data_modules.errors import InputError
from data_modules.subjects import select_subjects
from hypbrena import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `download` a subcommand for each data set."""
    datasets = parser.add_subparsers(dest="dataset", required=True)
    fmri = datasets.add_parser("nsd", help="the Natural Scenes Dataset, with COCO's labels")
    eeg = datasets.add_parser("things-eeg", help="THINGS-EEG2, with its images")
    for dataset in fmri, eeg:
        dataset.add_argument("folder", type=Path, help="what --data.root will be")
        dataset.add_argument("--subjects", required=True, help="such as 1,2,5")
        dataset.add_argument(
            "--accept-terms",
            action="store_true",
            help="without this, the sizes and terms are shown and nothing is downloaded",
        )
        dataset.add_argument(
            "--mirror", metavar="URL", help="a server with the same paths as the real ones"
        )
    fmri.add_argument(
        "--sessions", type=int, default=40, help="only the first so many; default: all"
    )
    fmri.add_argument(
        "--rois", action="store_true", help="add the regions other than nsdgeneral"
    )
    eeg.add_argument(
        "--layout",
        choices=["raw", "official"],
        default="raw",
        help="official is the authors' preprocessed copy of 17 channels; default: raw",
    )


def _subjects(wanted: str, numbers: Iterable[int]) -> list[int]:
    names = [str(number) for number in numbers]
    try:
        return [int(name) for name in select_subjects(wanted, names)]
    except InputError:
        raise InputError(
            f"--subjects is '{wanted}'. Set it to numbers from 1 to {names[-1]}, such as "
            "1,2,5."
        ) from None


def _show(plan: Plan) -> None:
    kinds: dict[str, list[Item]] = {}
    for item in plan.items:
        kinds.setdefault(item.kind, []).append(item)
    rows = [
        [kind, f"{len(items):,}", decimal(int(sum(item.size for item in items)))]
        for kind, items in (kinds | {"total": plan.items}).items()
    ]
    terminal.show_table("The download, at approximate sizes", ["files", "size"], rows)
    for paragraph in plan.terms:
        terminal.say(f"{paragraph}\n")


def run(args: argparse.Namespace) -> None:
    """Show the sizes and the terms and, if those are accepted, fetch the files."""
    if args.dataset == "nsd":
        plan = nsd.plan(_subjects(args.subjects, nsd.SESSIONS), args.sessions, args.rois)
    else:
        plan = things_eeg.plan(_subjects(args.subjects, things_eeg.SUBJECTS), args.layout)
    _show(plan)
    if not args.accept_terms:
        raise InputError(
            "Nothing was downloaded. If you accept the terms above, add --accept-terms."
        )
    from data_modules.downloads.fetch import fetch

    fetch(plan, args.folder, args.mirror)
    terminal.say(f"Done. Use it with --data.root {shlex.quote(str(args.folder))}")
