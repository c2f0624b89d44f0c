"""Z-scoring within scan sessions, and upsampling to a common number of voxels."""

from typing import NamedTuple

import numpy as np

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
        own = {name: row for row, name in enumerate(self.sessions)}
        for session in np.unique(sessions):
            row, trials = own.get(session, -1), sessions == session
            deviation = np.where(self.deviation[row] > 0, self.deviation[row], np.inf)
            scores[trials] = (responses[trials] - self.mean[row]) / deviation
        return scores


def fit_statistics(
    responses: np.ndarray, sessions: np.ndarray, training: np.ndarray
) -> Statistics:
    """The statistics of `responses`, (trials, voxels), over the rows `training`."""
    names, counts = np.unique(sessions[training], return_counts=True)
    names = names[counts >= FEWEST_TRIALS]
    groups = [training[sessions[training] == name] for name in names] + [training]
    mean, deviation = np.empty((2, len(groups), responses.shape[1]))
    for row, trials in enumerate(groups):
        # Measured from the first trial, a constant voxel is exactly 0 throughout.
        first = responses[trials[0]].astype(np.float64)
        sums = np.zeros((2, len(first)))
        for some in np.array_split(trials, 1 + len(trials) * len(first) // 2**17):
            block = responses[some] - first
            sums += block.sum(0), np.einsum("ij,ij->j", block, block)
        shift, squares = sums / len(trials)
        mean[row] = first + shift
        deviation[row] = np.sqrt(np.maximum(squares - shift**2, 0))
    return Statistics(names, mean, deviation)


def upsample(responses: np.ndarray, voxels: int) -> np.ndarray:
    """Interpolate (trials, n) linearly to (trials, voxels), keeping both end voxels."""
    last = responses.shape[1] - 1
    if voxels == last + 1:
        return responses
    weight, left = np.modf(np.linspace(0, last, voxels))
    below = responses.take(left.astype(int), axis=1)
    above = responses.take(np.minimum(left + 1, last).astype(int), axis=1)
    return below + weight.astype(responses.dtype) * (above - below)
