"""When trials were recorded, by their tables, where their files do not tell."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from data_modules.errors import InputError
from data_modules.readers.plain.file_names import entity, session_of
from data_modules.readers.plain.listings import Listing
from data_modules.splits import Since

FASTEST = 0.015
"""Events within so many seconds of each other are numbers, not onsets."""

DENSER = 0.75
"""Parts are separate recordings if together their shortest gap falls below this share."""

_SLOWEST = 40
"""Trials that are mostly further apart than so many seconds are timed in other units."""

LONGEST_TRIAL = 5
"""Onsets that all lie within so many seconds count from their own trial's start."""

_SHORTEST_RUN = 8
"""Onsets that step back more often than once in so many images were sorted or shuffled."""

Rows = np.ndarray


def by_clock(
    listings: Sequence[Listing], seconds: np.ndarray, version: int, strict: bool = False
) -> Iterator[Rows]:
    """The rows of each recording, among those of all the `listings` at `seconds`.

    Args:
        listings: The rows of one subject's files.
        seconds: Their onsets, NaN where there is none.
        version: The rules of the split.
        strict: Whether to refuse onsets that could hide an overlap.
    """
    names, about, tables = list[tuple[str, str]](), list[tuple[object, ...]](), []
    for number, each in enumerate(listings):
        sessions = each.labels("session", session_of(each.file))
        runs = each.labels("run", entity(each.file.name, "run"))
        names += zip(sessions, runs, strict=True)
        shown = zip(each.labels("block"), each.images, strict=True)
        about += ((number, block, image) for block, image in shown)
        tables += [f"column '{each.clock}' of {each.source}"] * len(runs)
    groups = defaultdict(list)
    for row in np.flatnonzero(np.isfinite(seconds)):
        groups[names[row]].append(row)
    labels = np.array(about, str).T
    for rows in map(np.array, groups.values()):
        if version < Since.SORTED_TABLES:
            clocks = _in_version_4(seconds[rows], joined(*labels[:2, rows]))
        else:
            clocks, doubt = _clocks(seconds[rows], *labels[:, rows])
            if doubt and strict:
                raise InputError(
                    f"The {tables[rows[0]]} cannot tell which epochs overlap: {doubt} If "
                    "no epochs overlap, that column may also be removed."
                )
        yield from (rows[own] for own in clocks)


def joined(*labels: np.ndarray) -> np.ndarray:
    """One number for each combination of labels."""
    return np.unique(np.stack(labels, 1), axis=0, return_inverse=True)[1]


def gaps_within(seconds: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """The seconds from each onset to the next in its part, whatever the rows' order."""
    order = np.lexsort((seconds, parts))
    return np.diff(seconds[order])[parts[order][1:] == parts[order][:-1]]


def _rhythmic(gaps: np.ndarray) -> bool:
    """Whether the gaps are alike to a screen's frame or two, apart from some pauses."""
    return bool(np.ptp(np.quantile(gaps, [0.1, 0.7])) <= 2 * FASTEST)


def _clocks(
    seconds: np.ndarray, files: np.ndarray, blocks: np.ndarray, images: np.ndarray
) -> tuple[list[Rows], str]:
    """The rows of each clock of one run, and what is in doubt, if anything.

    A clock may start anew with a block or a file, or where rows in the order of recording
    step back. Laid over one another, separate clocks are denser than any is by itself. So
    the clocks are the largest parts that are no denser than the smallest.
    """
    whole, parts = np.zeros(len(seconds), int), joined(files, blocks)
    back = (np.diff(seconds) < 0) & (files[1:] == files[:-1])
    restarts = np.r_[False, back & (np.diff(parts) == 0)]
    as_recorded = back.sum() * _SHORTEST_RUN <= (images[1:] != images[:-1]).sum()
    runs = (restarts & as_recorded).cumsum()
    runs -= np.maximum.accumulate(runs * np.r_[True, files[1:] != files[:-1]])
    smallest = joined(parts, runs)
    if not (gaps := gaps_within(seconds, smallest)).size:
        gaps = gaps_within(seconds, smallest := whole)
    if not gaps.size:
        return [], ""
    if np.quantile(gaps, 0.05) <= FASTEST:
        counting = gaps.min() > 0 and np.isclose(gaps.min(), np.median(gaps))
        if counting or np.ptp(seconds) <= LONGEST_TRIAL:
            return [], ""
        return [], (
            f"{(gaps <= FASTEST).sum():,} times lie within {FASTEST} s of another. Give "
            "them unrounded, and add a column 'run' if they start anew in each run."
        )
    closest, together = DENSER * gaps[gaps > FASTEST].min(), gaps_within(seconds, whole)
    # Parts with their own images may take turns, so that each is sparser than their sum.
    # Those with a rhythm that their sum lacks do not.
    own_images = len(set(zip(images, smallest, strict=True))) == len(set(images))
    if own_images and (_rhythmic(together) or not _rhythmic(gaps)):
        closest = min(closest, max(FASTEST, np.median(together) / 10))
    chosen = next(
        each
        for each in (whole, joined(blocks, runs), joined(files), parts, smallest)
        if (gaps_within(seconds, each) < closest).sum() <= (gaps < closest).sum()
    )
    order, usual = chosen.argsort(kind="stable"), np.median(gaps_within(seconds, chosen))
    doubt = f"its times are about {usual:,.0f} s apart. Give them in seconds."
    clocks = np.split(order, 1 + np.flatnonzero(np.diff(chosen[order])))
    return clocks, doubt if usual > _SLOWEST else ""


def _in_version_4(seconds: np.ndarray, parts: np.ndarray) -> list[Rows]:
    """The clocks as the splits of stored runs saw them, which the rows' order swayed."""
    rows, steps = np.arange(len(seconds)), np.diff(seconds)
    inner, gaps = steps[parts[1:] == parts[:-1]], np.diff(np.sort(seconds))
    if not (onward := inner[inner > FASTEST]).size:
        return []
    shuffled = (inner < 0).sum() * 20 > len(rows)
    if np.quantile(gaps, 0.05) > FASTEST if shuffled else gaps.min() > 0.6 * onward.min():
        return [rows]
    ordered = np.quantile(steps, 0.25) > FASTEST
    return np.split(rows, 1 + np.flatnonzero(steps < 0)) if ordered else []
