"""What one subject's responses are like: finite, varying and reliable."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from data_modules.errors import fault, listed
from data_modules.preparation.fmri import fit_statistics
from data_modules.readers.base import Trials

Crop = Callable[[np.ndarray], np.ndarray]
"""From some trials' responses to the channels and times in use."""

FEWEST_IMAGES = 8
MOST_TRIALS, MOST_VALUES = 4096, 4096
"""Beyond these, reliability is taken from a seeded sample of the images and values."""

_CHUNK = 2**20
_ROUNDING = 1e-10


class Reliability(NamedTuple):
    """How alike an image's responses are from one showing to the next.

    Attributes:
        values: The reliability of each voxel, or channel and time, that varies.
        repeats: The number of trials of whose mean that holds.
        images: The number of images that it was taken over.
    """

    values: np.ndarray
    repeats: int
    images: int

    def percentiles(self, *percents: float) -> list[float]:
        """Over the voxels, or the channels and times."""
        return np.percentile(self.values, percents).tolist()


def scan(
    blocks: Sequence[np.ndarray], sources: Sequence[Path], crop: Crop, training: np.ndarray
) -> np.ndarray:
    """Report values that are not finite, and mark those that no training trial changes.

    Args:
        blocks: The responses, as the reader gives them.
        sources: The file of each block, for messages.
        crop: What is used of them.
        training: (trials,), true for the training trials.

    Returns:
        In the shape of one cropped response, true where it is constant.
    """
    first, done = None, 0
    constant = np.ones(crop(blocks[0][:1]).shape[1:], bool)
    step = max(1, _CHUNK // blocks[0][0].size)
    for block, source in zip(blocks, sources, strict=False):
        rows: list[int] = []
        columns = np.zeros(len(constant), bool)
        for start in range(0, len(block), step):
            chunk = crop(np.asarray(block[start : start + step]))
            if not (finite := np.isfinite(chunk)).all():
                lacking = np.asarray(~np.atleast_3d(finite).all(2))
                rows += (start + np.flatnonzero(lacking.any(1))).tolist()
                columns |= lacking.any(0)
            if constant.any() and len(own := chunk[training[done : done + len(chunk)]]):
                first = own[0] if first is None else first
                constant &= (own == first).all(0)
            done += len(chunk)
        if rows:
            kind = "voxels" if constant.ndim == 1 else "channels"
            fault(
                f"{source} has NaN or infinite values in {len(rows):,} of {len(block):,} "
                f"rows ({listed(rows)}) and {columns.sum():,} of {len(columns):,} {kind} "
                f"({listed(np.flatnonzero(columns))}), counted from 0. Drop or fill the "
                f"trials or {kind} that lack data."
            )
    return constant & (first is not None)


def split_half(
    blocks: Sequence[np.ndarray], trials: Trials, crop: Crop, training: np.ndarray
) -> Reliability | None:
    """Split-half reliability over the training images; None if too few are repeated.

    Trials are z-scored by session. For each value, `r` is the correlation over images of
    the mean of the odd repeats with that of the even ones, and the reliability is
    Spearman-Brown's `2r / (1 + r)`, or `2r / (1 - r)` below 0, which keeps it from -1 to 1.
    All images give the same even number of repeats, their first. `r` is a partial
    correlation, without the levels of the sessions, runs and blocks that both halves share.
    """
    shown = defaultdict(list)
    for row in np.flatnonzero(training).tolist():
        shown[trials.images[row]].append(row)
    counts = sorted(len(rows) for rows in shown.values() if len(rows) > 1)
    if len(counts) < FEWEST_IMAGES:
        return None
    typical = min(counts[len(counts) // 2], counts[-FEWEST_IMAGES])
    repeats = min(typical, MOST_TRIALS // FEWEST_IMAGES) // 2 * 2
    trials_of = np.array([own[:repeats] for own in shown.values() if len(own) >= repeats])
    random = np.random.default_rng(0)
    chosen = np.sort(random.permutation(len(trials_of))[: MOST_TRIALS // repeats])
    rows = trials_of[chosen].ravel()
    columns = np.sort(random.permutation(crop(blocks[0][:1]).size)[:MOST_VALUES])

    sample = _gather(blocks, rows, crop, columns)
    sample = sample[:, np.isfinite(sample).all(0)]
    sessions = np.array(trials.sessions)[rows]
    statistics = fit_statistics(sample, sessions, np.arange(len(rows)))
    scores = statistics.z_score(sample, sessions)
    halves = scores.reshape(len(rows) // repeats, repeats // 2, 2, sample.shape[1]).mean(1)
    levels = _shared_levels(trials, trials_of[chosen])
    odd, even = (half - levels @ (levels.T @ half) for half in halves.swapaxes(0, 1))
    scale = np.linalg.norm(odd, axis=0) * np.linalg.norm(even, axis=0)
    r = (odd * even).sum(0)[scale > _ROUNDING] / scale[scale > _ROUNDING]
    return Reliability(2 * r / (1 + abs(r)), repeats, len(odd)) if r.size else None


def _shared_levels(trials: Trials, rows: np.ndarray) -> np.ndarray:
    """An orthonormal basis, (images, n), of what parts' levels add to both halves.

    `rows` is (images, repeats). Parts that hold so few images that their levels would
    take most of the images' differences with them are left in.
    """
    images = len(rows)
    design = np.ones((images, 1))
    for parts in filter(None, (trials.sessions, trials.runs, trials.blocks)):
        names, part = np.unique(np.array(parts)[rows], return_inverse=True)
        counts = np.zeros((2, images, len(names)), np.int16)
        image, repeat = np.indices(rows.shape)
        np.add.at(counts, (repeat % 2, image, part.reshape(rows.shape)), 1)
        shared = counts.sum(0, np.int16) * counts.all(0)
        wider = np.unique(np.hstack([design, shared[:, shared.any(0)]]), axis=1)
        if images - wider.shape[1] >= max(images / 4, FEWEST_IMAGES / 2):
            design = wider
    return orth(design)


def _gather(
    blocks: Sequence[np.ndarray], rows: np.ndarray, crop: Crop, columns: np.ndarray
) -> np.ndarray:
    """Those rows of the joined blocks and those columns, read in the files' order."""
    sample = np.empty((len(rows), len(columns)), np.result_type(blocks[0], np.float32))
    starts = np.cumsum([0, *map(len, blocks)])
    for place in rows.argsort():
        block = starts.searchsorted(rows[place], "right") - 1
        trial = np.asarray(blocks[block])[rows[place] - starts[block]]
        sample[place] = crop(trial[None]).take(columns)
    return sample
