"""A permutation test: are the test responses paired with their images by more than luck?"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

PERMUTATIONS = 9_999
_AT_ONCE = 2**16


class Gallery(NamedTuple):
    """What each pairing of one subject's test responses and images would score.

    Attributes:
        images: The images' names.
        blocks: For each, a number that it shares with those shown in the same parts of
            the recording, whose responses may be alike for that reason alone.
        gains: (responses, images). A pairing scores the mean of its entries, and the true
            one is the diagonal.
    """

    images: tuple[str, ...]
    blocks: tuple[int, ...]
    gains: np.ndarray


def two_way_gains(scores: np.ndarray) -> np.ndarray:
    """The share of the other images that each image beats, for each response."""
    return np.stack([np.sort(row).searchsorted(row) for row in scores]) / (len(scores) - 1)


def auc_gains(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The same for macro AUC, which is linear in the ranks. Both are (images, labels)."""
    n, positives = len(truth), truth.sum(0)
    scored = (positives > 0) & (positives < n)
    ranks = rankdata(logits[:, scored], axis=0) - (n + 1) / 2
    weights = truth[:, scored] / (positives * (n - positives))[scored]
    return 0.5 + n * ranks @ weights.T / scored.sum()


def p_value(folds: Sequence[Iterable[Gallery]]) -> float:
    """The share of random pairings that score at least as well as the true one.

    Images are shuffled within their block, and whole blocks among those of their size.
    Subjects with the same gallery and blocks are shuffled alike. For one split the test is
    exact. Folds are shuffled each by itself, but they are not independent: each trains on
    the others' test data, so a chance likeness between two trials counts twice. The spread
    of the shuffled scores is therefore widened by √2.
    """
    random, true, shuffled = np.random.default_rng(0), 0.0, np.zeros(PERMUTATIONS)
    for fold in folds:
        shared: dict[tuple[tuple[str, ...], tuple[int, ...]], np.ndarray] = {}
        for images, blocks, gains in fold:
            shared[images, blocks] = shared.get((images, blocks), 0) + gains
        for (_, blocks), gains in shared.items():
            true += gains.trace()
            for rows in _by_size(np.array(blocks)):
                steps = 1 + rows.size * PERMUTATIONS // _AT_ONCE
                for part in np.array_split(shuffled, steps):
                    orders = np.tile(np.arange(len(rows)), (len(part), 1))
                    columns = random.permuted(rows[random.permuted(orders, axis=1)], axis=2)
                    part += gains.take(rows * len(gains) + columns).sum((1, 2))
    if len(folds) > 1:
        shuffled += (2**0.5 - 1) * (shuffled - shuffled.mean())
    return (1 + int((shuffled >= true - 1e-9).sum())) / (1 + PERMUTATIONS)


def _by_size(blocks: np.ndarray) -> list[np.ndarray]:
    """For each size of block, the members of all such blocks, (blocks, size)."""
    order = blocks.argsort(kind="stable")
    sizes = np.bincount(blocks)[blocks[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]
