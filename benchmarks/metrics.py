"""Scoring random matrices, as the median of nine calls."""

from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from scipy.stats import permutation_test, rankdata
from sklearn.metrics import average_precision_score, hamming_loss, roc_auc_score
from torch import Tensor

from benchmarks.timing import CPU, Timing, clocked
from hypbrena.metrics import LabelScores, NWayRetrieval
from hypbrena.significance import PERMUTATIONS, Gallery, p_value, two_way_gains

DRAWS, LABELS = 30, 80


def _n_way(scores: Tensor, n_way: int) -> object:
    metric = NWayRetrieval(n_way)
    metric.update(scores)
    return metric.compute()


def _drawn(scores: Tensor, n_way: int) -> object:
    """Each query has its own distractors, which both directions share."""
    right, hits = scores.diagonal()[:, None], torch.zeros(2, 2)
    both, top_k = torch.stack([scores, scores.T]), torch.tensor([1, 5])
    for _ in range(DRAWS):
        keys = torch.rand_like(scores).fill_diagonal_(-1)
        drawn = keys.topk(n_way - 1, sorted=False).indices.expand(2, -1, -1)
        rivals = (both.gather(2, drawn) >= right).sum(2)
        hits += (rivals[..., None] < top_k).float().mean(1)
    return hits / DRAWS


def _labels(logits: Tensor, truths: Tensor) -> object:
    metric = LabelScores()
    metric.update(logits, truths)
    return metric.compute()


def _scikit_learn(logits: Tensor, truths: Tensor) -> object:
    x, y = logits.numpy(), truths.numpy()
    return average_precision_score(y, x), roc_auc_score(y, x), hamming_loss(y, x > 0)


def _significance(scores: np.ndarray) -> float:
    return p_value([[Gallery((), (0,) * len(scores), two_way_gains(scores))]])


def _scipy(scores: np.ndarray) -> float:
    gains, rows = rankdata(scores, "min", axis=1), np.arange(len(scores))

    def statistic(columns: np.ndarray, axis: int) -> np.ndarray:
        return gains[rows, columns].mean(axis)

    options = {"permutation_type": "pairings", "n_resamples": PERMUTATIONS}
    return permutation_test([rows], statistic, alternative="greater", **options).pvalue


def measure(sizes: tuple[int, int], scratch: Path) -> Iterator[Timing]:
    """N-way retrieval, the scores of labels and the permutation test."""
    images, n_way = sizes

    def seconds(functions: tuple[Callable, Callable], *given: Any) -> tuple[float, float]:
        ours, theirs = (
            median(clocked(f, *given).seconds for _ in range(9)) for f in functions
        )
        return ours, theirs

    scores = torch.randn(images, images, dtype=torch.float64) + 2 * torch.eye(images)
    found = seconds((_n_way, _drawn), scores, n_way)
    name = f"{n_way}-way retrieval, {images:,} images"
    yield Timing(name, CPU, *found, f"{DRAWS} random draws", 20)
    truths = (torch.rand(images, LABELS).argsort(0) % 10 == 0).long()
    found = seconds((_labels, _scikit_learn), torch.randn(images, LABELS), truths)
    yield Timing(
        f"scores of {LABELS} labels, {images:,} images", CPU, *found, "scikit-learn"
    )
    found = seconds((_significance, _scipy), scores.numpy())
    yield Timing(f"permutation test, {images:,} images", CPU, *found, "SciPy")
