"""What a ranking scores, and what guessing would. Reports use this without torch."""

from typing import Any

import numpy as np

from hypbrena.n_way import TOP_K, top_k

DIRECTIONS = ("brain_to_image", "image_to_brain")


def ranks(scores: Any, xp: Any = np) -> Any:
    """The right item's rank from 1, (directions, queries). Ties count against it.

    `scores` is (brains, images), with the right pairs on the diagonal, as an array of
    the library `xp`.
    """
    right = scores.diagonal()
    return xp.stack([(scores >= right[:, None]).sum(1), (scores >= right).sum(0)])


def accuracies(found: np.ndarray, n_way: int, draws: int) -> np.ndarray:
    """Each query's values from a gallery's `ranks`, (the names of `chance`, queries)."""
    rivals, others = found - 1, found.shape[1] - 1
    hits = [_hits(own, others, n_way, draws) for own in rivals]
    return np.vstack([*hits, 1 - rivals[0] / others])


def _hits(rivals: np.ndarray, others: int, n_way: int, draws: int) -> np.ndarray:
    if not draws:
        return top_k(others, n_way)[:, rivals]
    size, random = (draws, len(rivals)), np.random.default_rng(0)
    met = random.hypergeometric(rivals, others - rivals, n_way - 1, size)
    return np.stack([(met < k).mean(0) for k in TOP_K])


def chance(n_way: int) -> dict[str, float]:
    """What guessing scores, under the names that `NWayRetrieval` gives."""
    hits = {f"{d}_top{k}": min(1, k / n_way) for d in DIRECTIONS for k in TOP_K}
    return hits | {"two_way": 0.5}


def random_average_precision(shares: Any, n: int) -> Any:
    """The mean AP of all rankings of `n` images. It exceeds the positives' `shares`."""
    positives, harmonic = shares * n, float((1 / np.arange(1, n + 1)).sum())
    return (positives - 1 + (n - positives) * harmonic / n) / (n - 1)
