"""How a run's scores would move with another sample of test images.

This is the Bayesian bootstrap: each replicate gives each image a random weight. The
weight follows the image's name, so subjects, seeds and methods that share test images
are resampled together. No weight is zero, so a rare label never drops out. The images of
one run or block share a weight, since their responses share its offset.
"""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_modules.errors import reading
from hypbrena.ranking import accuracies, chance, ranks
from hypbrena.runs.folder import Run
from hypbrena.significance import two_way_gains
from hypbrena.studies.statistics import Sample, unbiased

REPLICATES = 1000

Shifts = dict[str, np.ndarray]
"""By metric, each replicate's distance from the score itself, (REPLICATES,)."""


class Resampled(NamedTuple):
    """One subject's test in one run.

    Attributes:
        images: The images' names.
        units: Those that have a weight of their own: one for each block, or all.
        shifts: The scores' shifts.
        by_image: The same with a weight for each image, and free of bias.
    """

    images: frozenset[str]
    units: frozenset[str]
    shifts: Shifts
    by_image: Shifts

    def among(self, units: frozenset[str], metric: str) -> np.ndarray:
        """Its shifts as part of a mean over all `units`, whose bias is corrected later."""
        return self.shifts[metric] * np.sqrt(
            unbiased(len(self.units)) / unbiased(len(units))
        )


@lru_cache(maxsize=16)
def image_weights(names: tuple[str, ...]) -> np.ndarray:
    """(REPLICATES, images). Each replicate's weights sum to 1."""
    seeds = (int.from_bytes(hashlib.sha256(name.encode()).digest()[:16]) for name in names)
    drawn = [np.random.default_rng(seed).standard_exponential(REPLICATES) for seed in seeds]
    weights = np.stack(drawn, 1)
    return weights / weights.sum(1, keepdims=True)


def image_values(scores: np.ndarray, n_way: int) -> dict[str, np.ndarray]:
    """Each image's part in `NWayRetrieval`'s scores, whose mean they are."""
    found = ranks(scores)
    values = dict(zip(chance(n_way), accuracies(found, n_way, 0), strict=True))
    # Two-way accuracy is a mean over pairs, in which an image is also a distractor.
    as_rival = (scores >= scores.diagonal()[:, None]).sum(0)
    lost = (found[0] + as_rival - 2) / (len(scores) - 1)
    return values | {"two_way": 1 - lost + lost.mean() / 2}


def label_scores(logits: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Shifts:
    """mAP, AUC and the Hamming loss under each row of `weights`, (rows, images)."""
    weights, precisions, areas = weights.astype(np.float32), [], []
    for scores, present in zip(logits.T, truth.T, strict=True):
        if present.all() or not present.any():
            continue
        own, positives = scores[present], weights[:, present]
        total = positives.sum(1)
        hits = positives @ (own[:, None] >= own)
        precisions.append(
            (positives * hits / (weights @ (scores[:, None] >= own))).sum(1) / total
        )
        below = (
            (1 + np.sign(own - scores[:, None]).astype(np.float32)) * ~present[:, None] / 2
        )
        areas.append((positives * (weights @ below)).sum(1) / (total * (1 - total)))
    wrong = ((logits > 0) != truth).mean(1)
    return {
        "map": np.mean(precisions, 0),
        "auc": np.mean(areas, 0),
        "hamming": weights @ wrong,
    }


def label_shifts(logits: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Shifts:
    """For (image, label) logits."""
    replicates = label_scores(logits, truth.astype(bool), weights)
    return {name: own - own.mean() for name, own in replicates.items()}


def resample(run: Path, subject: str, n_way: int) -> Resampled | None:
    """From the run's stored scores, or its folds'. None if it has none."""
    folders = sorted(path.parent for path in run.glob("folds/*/results.json")) or [run]
    paths = [path for f in folders if (path := Run(f).scores(subject)).exists()]
    galleries = [_read(path, n_way) for path in paths]
    return pooled(galleries) if galleries else None


def _read(path: Path, n_way: int) -> Resampled:
    remedy = "Restore it from a copy."
    with reading(path, "a run's score matrix", remedy), np.load(path) as stored:
        names, units = stored["images"].tolist(), stored.get("units", stored["images"])
        return resampled(
            names, units.tolist(), stored["scores"], stored.get("truth"), n_way
        )


def resampled(
    names: Sequence[str],
    units: Sequence[str],
    scores: np.ndarray,
    truth: np.ndarray | None,
    n_way: int,
) -> Resampled:
    """One gallery, whose images take their `units`' weights. `truth` is for labels."""
    shifts = _shifts(units, scores, truth, n_way)
    single = shifts if units == names else _shifts(names, scores, truth, n_way)
    by_image = {name: own * np.sqrt(unbiased(len(names))) for name, own in single.items()}
    return Resampled(frozenset(names), frozenset(units), shifts, by_image)


def _shifts(
    units: Sequence[str], scores: np.ndarray, truth: np.ndarray | None, n_way: int
) -> Shifts:
    weights = image_weights(tuple(units))
    if truth is not None:
        return label_shifts(scores, truth, weights)
    values = image_values(scores, n_way)
    if len(set(units)) == 2:
        # Each pair across two blocks would count for both, and leave them no spread.
        values["two_way"] = two_way_gains(scores).diagonal()
    return {name: weights @ (own - own.mean()) for name, own in values.items()}


def pooled(folds: Sequence[Resampled]) -> Resampled:
    """The mean over folds.

    Each trains on the others' test data, so a chance likeness between two trials counts
    twice. As in `significance.p_value`, the shifts are therefore widened by √2.
    """
    images = frozenset[str]().union(*(fold.images for fold in folds))
    units = frozenset[str]().union(*(fold.units for fold in folds))
    sizes = np.array([len(fold.images) for fold in folds])
    shares = np.sqrt(min(2, len(folds))) * sizes / sizes.sum()
    shifts = {
        name: shares @ np.stack([fold.among(units, name) for fold in folds])
        for name in folds[0].shifts
    }
    by_image = {
        name: shares @ np.stack([fold.by_image[name] for fold in folds]) for name in shifts
    }
    return Resampled(images, units, shifts, by_image)


def over_subjects(
    values: np.ndarray, tests: Sequence[Sequence[Resampled]], metric: str
) -> Sample:
    """A mean over subjects, with its `values` by seed and `tests` by seed and subject."""
    units = frozenset[str]().union(*(each.units for each in tests[0]))
    shifts = np.array([[each.among(units, metric) for each in own] for own in tests])
    crossed = None
    if any(each.units not in (units, each.images) for each in tests[0]):
        by_image = [[each.by_image[metric] for each in own] for own in tests]
        crossed = np.mean([by_image, shifts * np.sqrt(unbiased(len(units)))], 1)
    return Sample(values, shifts.mean(1), len(units), crossed)
