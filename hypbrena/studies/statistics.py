"""Intervals and paired tests, over test images and seeds, for the subjects at hand.

Images and seeds are crossed. The bootstrap gives the images' share of the variance. The
seeds add what they differ by beyond that (Obuchowski and Rockette's model), and as they
are few, quantiles are Student's with Satterthwaite's degrees of freedom.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

LEVEL = 0.95


class Sample(NamedTuple):
    """One score of one method.

    Attributes:
        values: The score for each seed, (seeds,).
        shifts: Each one's bootstrap shifts, (seeds, replicates), if there are any.
        units: The number of test images, or of their blocks if those were resampled.
        crossed: If subjects have other blocks, each one's shifts by image and by block,
            free of bias and averaged over seeds, (2, subjects, replicates).
    """

    values: np.ndarray
    shifts: np.ndarray | None = None
    units: int = 0
    crossed: np.ndarray | None = None


class Estimate(NamedTuple):
    """A mean over seeds, their standard deviation, and the mean's interval."""

    value: float
    sd: float | None = None
    low: float | None = None
    high: float | None = None
    seeds: int | None = None


class Difference(NamedTuple):
    """One score less another, its interval, and the two-sided p of no difference."""

    value: float
    low: float
    high: float
    p: float


def unbiased(units: int) -> float:
    """What the Bayesian bootstrap's variance is multiplied by to lose its bias."""
    return (units + 1) / max(1, units - 1)


def _shared(crossed: np.ndarray) -> float:
    """The covariance between subjects that their images show, and their blocks do not.

    With it the variance is Cameron, Gelbach and Miller's, for clusters of two kinds.
    """
    whole = crossed.mean(1) ** 2 - (crossed**2).mean(1) / crossed.shape[1]
    by_image, by_block = whole.mean(1)
    return max(0.0, by_image - by_block)


def _error(*samples: Sample) -> tuple[float, float]:
    """The standard error of a mean, or of one less another, and its degrees of freedom."""
    units = max(2, min(sample.units for sample in samples))
    shifts = [each.shifts.mean(0) for each in samples if each.shifts is not None]
    variance = unbiased(units) * np.mean(np.subtract.reduce(shifts) ** 2)
    if crossed := [each.crossed for each in samples if each.crossed is not None]:
        variance += _shared(np.subtract.reduce(crossed))
    doubt = variance**2 / (units - 1)
    for values, own, *_ in samples:
        if own is not None and (seeds := len(values)) > 1:
            between = values.var(ddof=1) / seeds
            counted = unbiased(units) * own.var(0, ddof=1).mean() / seeds
            if between > counted:
                variance += between - counted
                doubt += between**2 / (seeds - 1)
    freedom = variance**2 / doubt if doubt else units - 1
    return float(np.sqrt(variance)), float(max(1, freedom))


def estimate(sample: Sample) -> Estimate:
    """The interval is Wilson's, for as many trials as would give the same error.

    So it stays between 0 and 1, and has a width even if every image was missed.
    """
    values, shifts, units, _ = sample
    mean, sd = float(values.mean()), float(values.std(ddof=1)) if len(values) > 1 else None
    if shifts is None:
        return Estimate(mean, sd, seeds=len(values))
    error, freedom = _error(sample)
    spread = mean * (1 - mean)
    trials = spread / error**2 if min(spread, error) > 1e-9 else units
    ratio = stdtrit(freedom, (1 + LEVEL) / 2) ** 2 / trials
    centre, half = mean + ratio / 2, np.sqrt(ratio * spread + ratio**2 / 4)
    low, high = np.clip(np.array([centre - half, centre + half]) / (1 + ratio), 0, 1)
    return Estimate(mean, sd, float(low), float(high), len(values))


def difference(first: Sample, second: Sample) -> Difference:
    """`first` less `second`, paired by test image."""
    assert first.shifts is not None
    assert second.shifts is not None
    value = float(first.values.mean() - second.values.mean())
    error, freedom = _error(first, second)
    half = float(stdtrit(freedom, (1 + LEVEL) / 2)) * error
    # With no spread, every unit moved the same way or none moved: the sign test.
    unanimous = 2.0 ** (1 - first.units) if abs(value) > 1e-12 else 1.0
    p = 2 * stdtr(freedom, -abs(value) / error) if error > 1e-12 else unanimous
    return Difference(value, max(-1, value - half), min(1, value + half), float(p))


def holm(p: Sequence[float]) -> list[float]:
    """Holm's adjustment, which holds the level over all the tests together."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(np.array(p)[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1).tolist()
