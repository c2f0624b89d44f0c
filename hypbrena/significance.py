"""A permutation test: are the test responses paired with their images by more than luck?"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

PERMUTATIONS = 9_999
_AT_ONCE = 2**22


class Gallery(NamedTuple):
    """What each pairing of one subject's test responses and images would score.

    Attributes:
        images: The images' names.
        gains: (responses, images). A pairing scores the mean of its entries, and the true
            one is the diagonal.
    """

    images: tuple[str, ...]
    gains: np.ndarray


def two_way_gains(scores: np.ndarray) -> np.ndarray:
    """The share of the other images that each image beats, for each response."""
    return (rankdata(scores, "min", axis=1) - 1) / (len(scores) - 1)


def auc_gains(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The same for macro AUC, which is linear in the ranks. Both are (images, labels)."""
    n, positives = len(truth), truth.sum(0)
    scored = (positives > 0) & (positives < n)
    ranks = rankdata(logits[:, scored], axis=0) - (n + 1) / 2
    weights = truth[:, scored] / (positives * (n - positives))[scored]
    return 0.5 + n * ranks @ weights.T / scored.sum()


def p_value(folds: Sequence[Iterable[Gallery]]) -> float:
    """The share of random pairings that score at least as well as the true one.

    Subjects with the same gallery are shuffled alike. For one split the test is exact.
    Folds are shuffled each by itself, but they are not independent: each trains on the
    others' test data, so a chance likeness between two trials counts twice. The spread of
    the shuffled scores is therefore widened by √2.
    """
    random, true, shuffled = np.random.default_rng(0), 0.0, np.zeros(PERMUTATIONS)
    for fold in folds:
        shared: dict[tuple[str, ...], np.ndarray] = {}
        for images, gains in fold:
            shared[images] = shared.get(images, 0) + gains - gains.mean()
        for gains in shared.values():
            true += gains.trace()
            rows = np.arange(len(gains))
            for part in np.array_split(shuffled, 1 + len(rows) * PERMUTATIONS // _AT_ONCE):
                columns = random.permuted(np.tile(rows, (len(part), 1)), axis=1)
                part += gains[rows, columns].sum(1)
    spread = 2**0.5 if len(folds) > 1 else 1
    return (1 + int((spread * shuffled >= true - 1e-9).sum())) / (1 + PERMUTATIONS)
