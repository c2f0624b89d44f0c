"""Which single trials must leave their split: the rejected and the overlapping."""

import logging
from collections import Counter

import numpy as np

from data_modules.errors import InputError, listed
from data_modules.readers.base import UNUSED, Timing, Trials
from data_modules.splits import SPLITS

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


def overlaps(spans: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of `spans`, (n, 2) with both ends included, touch one of `others`."""
    begun = np.searchsorted(np.sort(others[:, 0]), spans[:, 1], "right")
    ended = np.searchsorted(np.sort(others[:, 1]), spans[:, 0], "left")
    return begun > ended


def final_sides(
    table: Trials, planned: list[str], timing: Timing | None, seen_only: bool
) -> list[str]:
    """Each trial's split, or why it has none.

    A test trial never gives way to another. Validation gives way to the test, so that
    the choice of weights has seen no test sample, and training gives way to both.

    Args:
        table: One subject's trials.
        planned: Their splits so far.
        timing: When they were recorded, if that is known.
        seen_only: Whether to evaluate only images that have training trials.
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
            raise InputError(
                f"{table.source} leaves {left} images in the split '{side}', which needs "
                f"2. Left out: {listed(f'{n:,} {why}' for why, n in counts.items())}. "
                f"{'. '.join(remedies) or 'Check the onsets, --data.reject and the runs'}."
            )
    if (lost := counts[OVERLAPPING["train"]]) > planned.count("train") / 2:
        log.warning(
            f"{table.source} loses {lost:,} of {planned.count('train'):,} training epochs. "
            f"{_REMEDY}."
        )
    return list(sides)
