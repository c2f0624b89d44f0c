"""Which single trials must leave their split: the rejected and the overlapping."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from data_modules.errors import InputError, listed
from data_modules.readers.base import SPLITS, UNUSED, Timing, Trials

log = logging.getLogger(__name__)

OVERLAPPING = {
    "val": "validation epochs that overlap test epochs",
    "train": "training epochs that overlap validation or test epochs",
}
UNSEEN = "trials of images that training lacks"

_REMEDY = (
    "Epochs that overlap another split's are dropped, so shorten --data.window and "
    "--data.baseline, or split by runs or blocks that have images of their own"
)
_CHECK = "Check the onsets and --data.reject, or remove a run that has no usable trials"


def _runs_of(table: Trials, rows: np.ndarray, files: Sequence[Path]) -> str:
    """A sentence that names the runs of these trials, if they have any."""
    names = []
    for run in dict.fromkeys(np.array(table.runs)[rows] if table.runs else ()):
        number, *_, own = run.split("/")
        alone = sum(other.startswith(f"{number}/") for other in set(table.runs or ())) == 1
        file = files[int(number)].name if files else ""
        names.append(file if alone and file else f"run {own}" + f" of {file}" * bool(file))
    return f"Its trials are from {listed(names)}. " if names else ""


def overlaps(spans: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of `spans`, (n, 2) with both ends included, touch one of `others`."""
    begun = np.searchsorted(np.sort(others[:, 0]), spans[:, 1], "right")
    ended = np.searchsorted(np.sort(others[:, 1]), spans[:, 0], "left")
    return begun > ended


def final_sides(
    table: Trials,
    planned: list[str],
    timing: Timing | None,
    seen_only: bool,
    files: Sequence[Path] = (),
    fold: int | None = None,
) -> list[str]:
    """Each trial's split, or why it has none.

    A test trial never gives way to another. Validation gives way to the test, so that
    the choice of weights has seen no test sample, and training gives way to both.

    Args:
        table: One subject's trials.
        planned: Their splits so far.
        timing: When they were recorded, if that is known.
        seen_only: Whether to evaluate only images that have training trials.
        files: The subject's files of responses, for messages.
        fold: The fold, likewise.
    """
    if not timing and not seen_only:
        return planned
    sides, images = np.array(planned, object), np.array(table.images)
    if timing:
        faults = np.array(timing.faults, object)
        sides = np.where(faults != "", faults, sides)
        held = sides == "test"
        for side, reason in OVERLAPPING.items():
            sides[(sides == side) & overlaps(timing.spans, timing.spans[held])] = reason
            held |= sides == side
    if seen_only:
        unseen = ~np.isin(images, images[sides == "train"])
        sides[unseen & ((sides == "val") | (sides == "test"))] = UNSEEN
    counts = Counter(side for side in sides if side not in (*SPLITS, UNUSED))
    for side in SPLITS:
        if side in planned and (left := len(set(images[sides == side]))) < 2:
            remedies = [_REMEDY] * bool(counts.keys() & OVERLAPPING.values())
            remedies += ["If runs show different images, set --data.folds to a number"] * (
                UNSEEN in counts
            )
            runs = _runs_of(table, np.array(planned) == side, files)
            raise InputError(
                f"{table.source} leaves {left} images in the split '{side}'"
                f"{f' of fold {fold}' * bool(fold)}, which needs 2. {runs}"
                f"Left out: {listed(f'{n:,} {why}' for why, n in counts.items())}. "
                f"{'. '.join(remedies) or _CHECK}."
            )
    if (lost := counts[OVERLAPPING["train"]]) > planned.count("train") / 2:
        log.warning(
            f"{table.source} loses {lost:,} of {planned.count('train'):,} training epochs. "
            f"{_REMEDY}."
        )
    return list(sides)
