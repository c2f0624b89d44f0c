"""Z-scoring within scan sessions, and upsampling to a common number of voxels."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from data_modules.threads import ahead

FEWEST_TRIALS = 20
"""A session with fewer training trials uses the subject's pooled statistics."""


class Statistics(NamedTuple):
    """Each voxel's mean and standard deviation over training trials.

    Attributes:
        sessions: The names of the sessions with statistics of their own.
        mean: (sessions + 1, voxels). The last row is pooled over all sessions.
        deviation: The same shape; 0 for a constant voxel.
    """

    sessions: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray

    def z_score(self, responses: np.ndarray, sessions: np.ndarray) -> np.ndarray:
        """Standardise (trials, voxels) to float32. A constant voxel becomes 0."""
        scores = np.empty(responses.shape, np.float32)
        # A trial at a time, the float64 values stay in the CPU's cache.
        for session in np.unique(sessions):
            row = self._row(session)
            deviation = np.where(self.deviation[row] > 0, self.deviation[row], np.inf)
            for trial in np.flatnonzero(sessions == session):
                np.divide(responses[trial] - self.mean[row], deviation, out=scores[trial])
        return scores

    def relative(self, responses: np.ndarray, sessions: np.ndarray) -> np.ndarray:
        """Each value over its voxel's root mean square; 0 for a constant voxel."""
        rows = list(map(self._row, sessions))
        mean, deviation = self.mean[rows], self.deviation[rows]
        return responses / np.where(deviation > 0, np.hypot(mean, deviation), np.inf)

    def _row(self, session: str) -> int:
        return next(iter(np.flatnonzero(self.sessions == session).tolist()), -1)


def fit_statistics(
    responses: np.ndarray, sessions: np.ndarray, training: np.ndarray
) -> Statistics:
    """The statistics of `responses`, (trials, voxels), over the rows `training`."""
    names, counts = np.unique(sessions[training], return_counts=True)
    names = names[counts >= FEWEST_TRIALS]
    groups = [training[sessions[training] == name] for name in names]
    if len(others := training[~np.isin(sessions[training], names)]):
        groups.append(others)
    means, variances = np.stack([_moments(responses, rows) for rows in groups], 1)
    shares = np.array([[len(rows) / len(training)] for rows in groups])
    mean = means[0] + (shares * (means - means[0])).sum(0)
    variance = (shares * (variances + (means - mean) ** 2)).sum(0)
    return Statistics(
        names,
        np.vstack([means[: len(names)], mean]),
        np.sqrt(np.vstack([variances[: len(names)], variance])),
    )


def _moments(responses: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each voxel's mean and variance over `rows`, as (2, voxels)."""
    # Measured from the first trial, a constant voxel is exactly 0 throughout.
    first = responses[rows[0]].astype(np.float64)

    def sums(some: np.ndarray) -> np.ndarray:
        block = responses[some] - first
        return np.array([block.sum(0), np.einsum("ij,ij->j", block, block)])

    parts = np.array_split(rows, 1 + len(rows) * len(first) // 2**19)
    shift, squares = np.divide(sum(ahead(sums, parts)), len(rows))
    return np.array([first + shift, np.maximum(squares - shift**2, 0)])


def upsample(responses: np.ndarray, voxels: int) -> np.ndarray:
    """Interpolate (trials, n) linearly to (trials, voxels), keeping both end voxels."""
    if voxels == responses.shape[1]:
        return responses
    *sides, weight = _neighbours(responses.shape[1] - 1, voxels)
    # No index wraps, but checking that takes NumPy longer.
    below, above = (responses.take(side, axis=1, mode="wrap") for side in sides)
    above -= below
    above *= weight.astype(responses.dtype)
    return np.add(below, above, out=below)


@lru_cache(16)
def _neighbours(last: int, voxels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The old voxels on either side of each new one, and the weight of the second."""
    weight, left = np.modf(np.linspace(0, last, voxels))
    return left.astype(int), np.minimum(left + 1, last).astype(int), weight
