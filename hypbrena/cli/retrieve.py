"""`hypbrena retrieve`: ranked images for new responses, as a table and a picture."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from data_modules.errors import InputError, check_range
from hypbrena import terminal
from hypbrena.cli.evaluate import add_run

if TYPE_CHECKING:
    from hypbrena.runs.folder import Run
    from hypbrena.runs.rankings import Ranking


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_run(parser)
    parser.add_argument(
        "--responses",
        type=Path,
        required=True,
        help="an array, NIfTI betas, epochs, a recording, or a subject's folder",
    )
    for option, kind, meaning in (
        ("gallery", Path, "a folder of candidate images; none for a label run"),
        ("subject", str, "whose responses they are, if the run has several subjects"),
        ("trials", Path, "their table: gives sessions, and averages an image's trials"),
        ("split", str, "keep only the train, val or test trials of that table"),
        ("backbone", str, "where the run's backbone is now, or file:GALLERY_FEATURES.npz"),
        ("out", Path, "the CSV file, or a folder; default: RUN/retrieved/"),
    ):
        parser.add_argument(f"--{option}", type=kind, help=meaning)
    parser.add_argument("--top", type=int, default=5, help="matches a response; default: 5")


def run(args: argparse.Namespace) -> None:
    """Rank, and write both files."""
    check_range("--top", args.top, 1)
    path = _new_file(args.out or args.run / "retrieved", args.responses)
    from hypbrena.decoder import Decoder
    from hypbrena.report.figures.sheet import write_sheet
    from hypbrena.runs.rankings import write_rankings

    decoder = Decoder(args.run, args.subject, args.trust, args.backbone)
    responses = decoder.embed_responses(args.responses, args.trials, args.split)
    gallery = decoder.gallery(args.gallery) if args.gallery else None
    found = decoder.rank(responses, gallery, args.top)
    simulated = decoder.results["simulated"]
    write_rankings(path, found, gallery is None, simulated, "response")
    write_sheet(path.with_suffix(".png"), found, gallery, simulated)
    kind = f"{len(gallery.distinct):,} images" if gallery else "the labels"
    model = ", with a model of simulated data" * simulated
    terminal.say(f"Ranked {kind} for {len(found):,} responses{model}.")
    if gallery:
        _show_accuracy(found, len(gallery.distinct), decoder.run, args.split)
    terminal.say(f"The matches are in {path} and {path.with_suffix('.png')}")


def _new_file(out: Path, responses: Path) -> Path:
    """A CSV file's name that, like its picture's, no file has."""

    def is_free(path: Path) -> bool:
        return not (path.exists() or path.with_suffix(".png").exists())

    if out.suffix.casefold() != ".csv":
        stem = responses.resolve().name.partition(".")[0]
        names = (f"{stem}.csv" if i == 1 else f"{stem}-{i}.csv" for i in count(1))
        return next(filter(is_free, (out / name for name in names)))
    if not is_free(out):
        raise InputError(f"{out} or its picture exists already. Give --out a new name.")
    return out


def _show_accuracy(
    found: Sequence[Ranking], candidates: int, run: Run, side: str | None
) -> None:
    known = {each.shown: each.rank_of_shown for each in found if each.rank_of_shown}
    if not known and not found[0].shown.startswith("row "):
        terminal.say(
            f"The gallery has none of the images shown, such as {found[0].shown}, so there "
            "is no accuracy to tell."
        )
    if not known or candidates < 2:
        return
    top1, top5 = (100 * fmean(rank <= k for rank in known.values()) for k in (1, 5))
    two_way = 100 * fmean(1 - (rank - 1) / (candidates - 1) for rank in known.values())
    terminal.say(
        f"For the {len(known):,} whose image is in the gallery: top-1 {top1:.1f} % "
        f"(chance {100 / candidates:.1f}), top-5 {top5:.1f} %, two-way {two_way:.1f} %."
    )
    split = run.split()
    seen = sum(split.get(name) in ("train", "val") for name in known)
    if seen and not (side or "").casefold().startswith("test"):
        terminal.say(
            f"{seen:,} of those images were used in training or validation, so these are "
            "not test scores."
            + " --split test keeps the test trials alone."
            * (seen < len(known))
        )
