"""The exact chance of a hit among N candidates, which reports get without torch."""

from functools import lru_cache

import numpy as np
from scipy.special import gammaln

TOP_K = (1, 5)


def _log_choose(n: np.ndarray | int, k: np.ndarray | int) -> np.ndarray:
    """The binomial coefficient's logarithm, which is -inf unless `0 <= k <= n`."""
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


@lru_cache(64)
def top_k(others: int, n_way: int) -> np.ndarray:
    """A query's accuracy at each of `TOP_K`, by its number of rivals, (k, others + 1)."""
    met, rivals = np.arange(max(TOP_K))[:, None], np.arange(others + 1)
    ways = _log_choose(rivals, met) + _log_choose(others - rivals, n_way - 1 - met)
    at_most = np.exp(ways - _log_choose(others, n_way - 1)).cumsum(0).round(10).clip(0, 1)
    return at_most[np.subtract(TOP_K, 1)]
